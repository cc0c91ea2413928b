"""A search's scores along lam, or over lam and gamma."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._estimators.pipelines import split_pipeline
from .._search.base import PathSearch
from .._search.results import magnitude, neighbours
from .._utils.arrays import Floats
from .._utils.checks import check_flag, check_option
from .._utils.saving import public
from ._axes import as_typed, axes_or_new, legend

_CHOSEN_STYLE = {
    "marker": "*",
    "markersize": 16,
    "color": "crimson",
    "markeredgecolor": "white",
    "linestyle": "none",
    "zorder": 3,
}


@public("sklearn_kmargin.plotting")
class SearchPathDisplay:
    """A search's score along lam with its standard error, or a heat map over lam and gamma.

    Make one with :meth:`from_estimator`. The parameters are kept as attributes. After a walk, the
    heat map is blank where the search did not go.

    Parameters
    ----------
    lams : array-like of shape (n_lams,)
        Ascending values of lam.
    scores : array-like of shape (n_lams,) or (n_gammas, n_lams)
        Mean scores; NaN where there is none.
    standard_errors : array-like of the shape of `scores`
        Their standard errors.
    chosen : tuple of int
        The index of the chosen candidate in `scores`.
    gammas : array-like of shape (n_gammas,), default=None
        Ascending values of gamma, if `scores` has a row for each. Of one gamma a feature, the mean.
    score_name : str, default="Score"
        The label of the scores.
    end_reason : str, default=None
        Why the path ends at its smallest lam, if a walk decided that.
    prediction_loss : array-like of shape (2, n_points), default=None
        Values of lam, and the prediction loss that the walk saw at each.

    Attributes
    ----------
    line_, band_ : matplotlib Artist or None
        The path and its band of one standard error; None in a heat map.
    mesh_, colorbar_ : matplotlib Artist or None
        The heat map and its scale; None in a path.
    end_, loss_line_ : matplotlib Line2D or None
        The mark on the path's end, and the prediction loss, which has axes of its own.
    chosen_ : matplotlib Line2D
        The mark on the chosen candidate.
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin import KernelMarginClassifier, KernelSearchCV
    >>> from sklearn_kmargin.plotting import SearchPathDisplay
    >>> search = KernelSearchCV(KernelMarginClassifier()).fit(*load_iris(return_X_y=True))
    >>> display = SearchPathDisplay.from_estimator(search)
    >>> bool(display.scores[display.chosen] == search.best_score_)
    True
    """

    def __init__(
        self,
        *,
        lams: ArrayLike,
        scores: ArrayLike,
        standard_errors: ArrayLike,
        chosen: tuple[int, ...],
        gammas: ArrayLike | None = None,
        score_name: str = "Score",
        end_reason: str | None = None,
        prediction_loss: ArrayLike | None = None,
    ) -> None:
        self.lams = np.asarray(lams)
        self.scores = np.asarray(scores)
        self.standard_errors = np.asarray(standard_errors)
        self.chosen = chosen
        self.gammas = None if gammas is None else np.asarray(gammas)
        self.score_name = score_name
        self.end_reason = end_reason
        self.prediction_loss = None if prediction_loss is None else np.asarray(prediction_loss)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        kind: str = "auto",
        negate_score: bool = False,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted search. Parameters that are not shown are held at the chosen values.

        Parameters
        ----------
        estimator : estimator
            A fitted search of this package, or a Pipeline that ends in one.
        kind : {"auto", "path", "heatmap"}, default="auto"
            ``"auto"`` draws a heat map if gamma was searched, and the path otherwise.
        negate_score : bool, default=False
            Whether to show minus the score, such as a loss or the margin-error rate.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for a path, or ``pcolormesh`` for a heat map.

        Returns
        -------
        display : SearchPathDisplay
            The values and their artists.
        """
        search = split_pipeline(estimator).last
        if not isinstance(search, PathSearch):
            raise TypeError(
                "estimator must be a KernelSearchCV, MarginErrorSearchCV or HoldoutSearchCV, or a "
                f"Pipeline that ends in one; got {type(search).__name__}."
            )
        check_is_fitted(search, "cv_results_")
        results, prefix = search.cv_results_, split_pipeline(search.estimator).prefix
        params, best, names = results["params"], search.best_index_, [f"{prefix}lam"]
        gamma = f"{prefix}gamma"
        if magnitude(params[best].get(gamma)) is not None:
            shown = neighbours(params, best, [gamma, *names])
            if len({magnitude(params[index][gamma]) for index in shown}) > 1:
                names.insert(0, gamma)

        shown = neighbours(params, best, names)
        sizes = ([np.mean(params[index][name]) for index in shown] for name in names)
        ticks, cells = zip(*(np.unique(each, return_inverse=True) for each in sizes), strict=True)
        end = vars(search).get("_path_end_")  # why a walk down lam ended, and the losses it watched
        scores, errors = np.full((2, *map(len, ticks)), np.nan)
        scores[cells] = results["mean_test_score"][shown]
        errors[cells] = results["sem_test_score"][shown]
        display = cls(
            lams=ticks[-1],
            scores=scores,
            standard_errors=errors,
            chosen=tuple(int(along[shown.index(best)]) for along in cells),
            gammas=ticks[0] if len(ticks) == 2 else None,
            score_name=search._score_name,
            end_reason=end["reason"] if end else None,
            prediction_loss=[end["lams"], end["losses"]] if end and end["lams"] else None,
        )
        return display.plot(ax, kind=kind, negate_score=negate_score, **kwargs)

    def plot(
        self, ax: Any = None, *, kind: str = "auto", negate_score: bool = False, **kwargs: Any
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        kind : {"auto", "path", "heatmap"}, default="auto"
            ``"auto"`` draws a heat map if there are `gammas`. A path is at the chosen gamma.
        negate_score : bool, default=False
            Whether to show minus the score.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for a path, or ``pcolormesh`` for a heat map.

        Returns
        -------
        display : SearchPathDisplay
            This display.
        """
        check_option("kind", kind, ("auto", "path", "heatmap"))
        check_flag("negate_score", negate_score)
        if kind == "heatmap" and self.gammas is None:
            raise ValueError('kind="heatmap" needs a search over several numbers for gamma.')
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        self.line_ = self.band_ = self.mesh_ = self.colorbar_ = self.end_ = self.loss_line_ = None
        sign, label = (-1, _negated(self.score_name)) if negate_score else (1, self.score_name)
        if kind == "path" or self.gammas is None:
            self._draw_path(sign, label, kwargs)
        else:
            self._draw_heatmap(self.gammas, sign, label, kwargs)
        self.ax_.set_xlabel("lam")
        return self

    def _draw_path(self, sign: int, label: str, style: dict[str, Any]) -> None:
        ax, row, column = self.ax_, self.chosen[:-1], self.chosen[-1]
        scores, errors, lam = sign * self.scores[row], self.standard_errors[row], self.lams[column]
        shown = ~np.isnan(scores)
        (self.line_,) = ax.plot(self.lams[shown], scores[shown], ".-", **style)
        self.band_ = ax.fill_between(
            self.lams[shown],
            (scores - errors)[shown],
            (scores + errors)[shown],
            color=self.line_.get_color(),
            alpha=0.2,
            linewidth=0,
            label="± 1 standard error",
        )
        (self.chosen_,) = ax.plot(lam, scores[column], label=self._chosen_label(), **_CHOSEN_STYLE)
        ax.set(xscale="log", ylabel=label)
        as_typed([ax.yaxis.label])
        legend(ax, self._draw_end())

    def _draw_end(self) -> list[Any]:
        """Returns what the legend cannot find on the main axes."""
        if self.end_reason is not None:
            label = f"path ends: {self.end_reason}"
            self.end_ = self.ax_.axvline(self.lams[0], color="0.3", linestyle=":", label=label)
        if self.prediction_loss is None:
            return []
        twin = self.ax_.twinx()
        (self.loss_line_,) = twin.plot(
            *self.prediction_loss, "--", c="0.5", label="prediction loss"
        )
        twin.set_ylabel("Prediction loss", color="0.4")
        # The main axes stay on top, and the ones that pyplot draws on next.
        self.ax_.set(zorder=twin.get_zorder() + 1, facecolor="none")
        self.ax_.get_figure().sca(self.ax_)
        return [self.loss_line_]

    def _draw_heatmap(self, gammas: Floats, sign: int, label: str, style: dict[str, Any]) -> None:
        ax, (row, column) = self.ax_, self.chosen
        # The worst quarter shares one colour, or it would use up the scale.
        floor = np.quantile(self.scores[np.isfinite(self.scores)], 0.25)
        limit = {} if "norm" in style else {"vmin" if sign > 0 else "vmax": sign * floor}
        style = {"cmap": "viridis" if sign > 0 else "viridis_r", **limit, **style}
        self.mesh_ = ax.pcolormesh(sign * self.scores, **style)
        self.colorbar_ = self.figure_.colorbar(
            self.mesh_, ax=ax, label=label, extend="min" if sign > 0 else "max"
        )
        bar = self.colorbar_.ax
        as_typed([bar.xaxis.label, bar.yaxis.label])
        best = np.nanargmax(self.scores)
        rows, columns = np.nonzero(
            self.scores >= self.scores.flat[best] - np.nan_to_num(self.standard_errors.flat[best])
        )
        ax.plot(columns + 0.5, rows + 0.5, "k.", label="within 1 standard error of the best")
        (self.chosen_,) = ax.plot(
            column + 0.5, row + 0.5, label=self._chosen_label(), **_CHOSEN_STYLE
        )
        for axis, values in (ax.xaxis, self.lams), (ax.yaxis, gammas):
            places = np.arange(0, len(values), -(-len(values) // 8))
            axis.set_ticks(places + 0.5, [f"{value:.3g}" for value in values[places]])
        ax.set_ylabel("gamma")
        ax.legend(loc="best", fontsize="small", framealpha=0.9)

    def _chosen_label(self) -> str:
        gamma = "" if self.gammas is None else f", gamma = {self.gammas[self.chosen[0]]:.3g}"
        return f"chosen: lam = {self.lams[self.chosen[-1]]:.3g}{gamma}"


def _negated(name: str) -> str:
    if name.startswith("Negative "):
        return name.removeprefix("Negative ").capitalize()
    return f"Negative {name.lower()}"
