"""A classifier's margins over two features, or a regressor's tube over one."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import bisect
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from .._estimators.access import check_new, check_y, machine_in, model_of
from .._estimators.pipelines import split_pipeline, through_head
from .._model import ClassReadout, Expansion, Model, TargetReadout
from .._utils.arrays import Floats, Indices
from .._utils.checks import check_number, warn
from .._utils.saving import public
from ..losses import Loss
from ._axes import as_typed, axes_or_new, legend

# The part of the data's range that is shown beyond it, on each side, for classes.
_BORDER = 0.08
_MARKERS = "os^Dv"
# No margin or tube is this many times as wide as the targets are large.
_FAR = 1e6


@public("sklearn_kmargin.plotting")
class MarginDisplay:
    """A classifier's margins or a regressor's tube, with the support vectors ringed.

    A class's margin, dashed in its colour, encloses where its rows cost nothing. A cost that is
    not partially insensitive has no margin or tube. Make a display with :meth:`from_estimator`.
    The parameters are kept as attributes.

    Parameters
    ----------
    X : ndarray of shape (n_samples, 2) for classes, or (n_samples, 1)
        The rows to show.
    y : ndarray of shape (n_samples,)
        Their targets.
    support : ndarray of shape (n_support,)
        The indices of the rows to ring.
    grid : ndarray of shape (n_features, n_points)
        The points along each feature at which the model was evaluated.
    response : ndarray of shape (n_classes, n_points, n_points) or (n_points,)
        Each class's lead over the others, positive where it is predicted, with the second feature
        along the rows; or the regressor's prediction.
    margins : ndarray of shape (n_classes, n_points, n_points) or (2, n_points), default=None
        For each class, values that are zero on its margin; or the tube's lower and upper edge.
    classes : ndarray of shape (n_classes,), default=None
        The labels. None means regression.
    xlabel, ylabel : str, default=None
        The labels of the axes.

    Attributes
    ----------
    response_ : list of matplotlib Artist
        The region of each class, or the line of predictions.
    margins_ : list of matplotlib Artist
        The margins that are in view, or the tube.
    points_ : list of matplotlib PathCollection
        The rows, one collection for each class.
    support_ : matplotlib PathCollection
        The rings.
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_kmargin import KernelMarginClassifier
    >>> from sklearn_kmargin.plotting import MarginDisplay
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> display = MarginDisplay.from_estimator(KernelMarginClassifier(0.1).fit(X, y), X, y)
    >>> len(display.margins_)
    2
    """

    def __init__(
        self,
        *,
        X: Floats,
        y: Floats,
        support: Indices,
        grid: Floats,
        response: Floats,
        margins: Floats | None = None,
        classes: Floats | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> None:
        self.X = X
        self.y = y
        self.support = support
        self.grid = grid
        self.response = response
        self.margins = margins
        self.classes = classes
        self.xlabel = xlabel
        self.ylabel = ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        grid_resolution: int = 300,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted model over its training rows.

        Parameters
        ----------
        estimator : estimator
            A fitted KernelMarginClassifier, KernelMarginRegressor, or SVC or SVR of this package,
            or a Pipeline or search that ends in one.
        X : {array-like, sparse matrix} of shape (n_samples, 2) for classes, or (n_samples, 1)
            The training rows, as they were passed to ``fit``.
        y : array-like of shape (n_samples,)
            Their targets.
        grid_resolution : int, default=300
            The number of points along each feature at which to evaluate the model.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``scatter`` for the rows.

        Returns
        -------
        display : MarginDisplay
            The values and their artists.
        """
        check_number("grid_resolution", grid_resolution, at_least=2, integer=True)
        check_is_fitted(split_pipeline(estimator).last)
        last, seen = through_head(estimator, X)
        if (machine := machine_in(last)) is None:
            raise TypeError(
                "estimator must be a KernelMarginClassifier, a KernelMarginRegressor, an SVC or "
                "SVR from sklearn_kmargin.svm, or a Pipeline or a search with refit=True that ends "
                f"in one; got {type(last).__name__}."
            )
        model = model_of(machine)
        has_classes = isinstance(model.readout, ClassReadout)
        rows = _dense(check_array(X, accept_sparse=True, dtype=np.float64, input_name="X"))
        _check_drawable(model, rows.shape[1])
        names = [str(name) for name in getattr(X, "columns", ())]
        if not has_classes:
            names = [*(names or ["x"]), str(getattr(y, "name", None) or "y")]
        xlabel, ylabel = names or ("feature 0", "feature 1")

        span = np.ptp(rows, axis=0)
        border = np.where(span > 0, span * _BORDER if has_classes else 0.0, 0.5)
        grid = np.linspace(rows.min(axis=0) - border, rows.max(axis=0) + border, grid_resolution).T
        mesh = np.array(np.meshgrid(*grid))
        points = through_head(estimator, _like(X, mesh.reshape(len(grid), -1)))[1]
        values = model.evaluate(check_new(last, points))
        if has_classes:
            response, margins = _class_surfaces(model, values, mesh.shape[1:])
        else:
            response, margins = model.readout.predictions(values), _tube(model, values[:, 0])
        display = cls(
            X=rows,
            y=check_y(machine, y, len(rows)),
            support=_support_among(model.expansion, check_new(last, seen)),
            grid=grid,
            response=response,
            margins=margins,
            classes=getattr(machine, "classes_", None),
            xlabel=xlabel,
            ylabel=ylabel,
        )
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``scatter`` for the rows.

        Returns
        -------
        display : MarginDisplay
            This display.
        """
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        self.response_: list[Any] = []
        self.margins_: list[Any] = []
        self.points_: list[Any] = []
        style = {"s": 16, "linewidths": 0, "zorder": 3, **kwargs}
        if self.classes is None:
            places = np.column_stack([self.X, self.y])
            self._draw_tube(style)
        else:
            places = self.X
            self._draw_classes(self.classes, style)
        self.support_ = ax.scatter(
            *places[self.support].T,
            s=3.5 * np.max(style["s"]),
            facecolors="none",
            edgecolors="0.15",
            linewidths=0.7,
            zorder=3,
            label=f"support vectors ({len(self.support)})" if len(self.support) else None,
        )
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel)
        as_typed([ax.xaxis.label, ax.yaxis.label])
        legend(ax, () if self.classes is None else self.points_, fontsize="small", framealpha=0.9)
        return self

    def _draw_tube(self, style: dict[str, Any]) -> None:
        ax, (x,) = self.ax_, self.grid
        self.response_ += ax.plot(x, self.response, color="C1", zorder=4, label="prediction")
        if self.margins is not None:
            tube = ax.fill_between(x, *self.margins, color="C1", alpha=0.25, lw=0, label="tube")
            self.margins_.append(tube)
        self.points_.append(ax.scatter(self.X[:, 0], self.y, **{"color": "C0", **style}))

    def _draw_classes(self, classes: Floats, style: dict[str, Any]) -> None:
        ax = self.ax_
        for index, (label, lead) in enumerate(zip(classes, self.response, strict=True)):
            colour = f"C{index}"
            levels = [0, max(lead.max(), 0) + 1]
            self.response_.append(ax.contourf(*self.grid, lead, levels, colors=colour, alpha=0.13))
            if _crosses_zero(lead):
                ax.contour(*self.grid, lead, [0], colors="0.2", linewidths=1)
            if self.margins is not None and _crosses_zero(margin := self.margins[index]):
                self.margins_.append(
                    ax.contour(*self.grid, margin, [0], colors=colour, linestyles="dashed")
                )
            # Colours repeat after ten classes, so the marker changes then.
            own = {"color": colour, "marker": _MARKERS[index // 10 % 5], "label": str(label)}
            self.points_.append(ax.scatter(*self.X[self.y == label].T, **own | style))
            self.points_[-1].set_label((own | style)["label"])  # scatter renames an empty one
        if self.margins_:
            ax.plot([], [], "--", color="0.4", label="margins")


def _dense(X: Any) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def _crosses_zero(values: Floats) -> bool:
    return bool(values.min() < 0 < values.max())


def _like(X: Any, columns: Floats) -> Any:
    """Rows with these columns, in a data frame if X is one."""
    if hasattr(X, "columns"):
        return type(X)(dict(zip(X.columns, columns, strict=True)))
    return columns.T


def _check_drawable(model: Model, n_features: int) -> None:
    if model.expansion.kernel.function == "precomputed":
        raise ValueError("A precomputed kernel cannot be evaluated between the rows to draw it.")
    if isinstance(model.readout, TargetReadout) and (n := model.expansion.layout.n_outputs) > 1:
        raise ValueError(
            f"MarginDisplay draws one target, but the model has {n}. Fit the one to be drawn by "
            "itself, which gives the same curve."
        )
    if n_features != (2 if isinstance(model.readout, ClassReadout) else 1):
        raise ValueError(
            "MarginDisplay draws a classifier of 2 features or a regressor of 1, but X has "
            f"{n_features}."
        )


def _support_among(expansion: Expansion, X: Any) -> Indices:
    """`support_`, if X holds the rows that it refers to."""
    support = expansion.support
    if support.max(initial=0) < X.shape[0] and np.allclose(
        _dense(X[support]), _dense(expansion.vectors)
    ):
        return support
    warn("X is not the training data, in its order, so no support vectors are marked.")
    return support[:0]


def _end_of_zero_cost(loss: Loss, y: float, inside: float, outside: float) -> float:
    """The prediction at which target y starts to cost, between one that is free and one not."""

    def side(t: float) -> float:
        return 1.0 if loss.value(np.array([y]), np.array([t]))[0] > 0 else -1.0

    if side(inside) == side(outside):
        return inside if side(inside) > 0 else outside
    return float(bisect(side, inside, outside, xtol=1e-18 * abs(outside)))


def _tube(model: Model[TargetReadout], values: Floats) -> Floats | None:
    if not model.loss.partially_insensitive:
        return None
    far = _FAR * (float(np.abs(model.readout.target_range).max()) or 1.0)
    return np.stack([values - _end_of_zero_cost(model.loss, 0.0, 0.0, end) for end in (far, -far)])


def _class_surfaces(
    model: Model[ClassReadout], values: Floats, shape: tuple[int, ...]
) -> tuple[Floats, Floats | None]:
    scores = model.readout.scores(values).T
    scores = np.stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    second, first = np.sort(scores, axis=0)[-2:]
    leads = scores - np.where(scores == first, second, first)

    margins = np.empty(leads.shape)
    for index, label in enumerate(model.readout.classes):
        signs, own = model.readout.own_values(values, np.full(len(values), label))
        margins[index] = (signs * own).min(axis=1)
        if model.readout.sigmoids is None:
            # Votes jump at a border, which would draw a staircase. The pair's value does not.
            leads[index] = np.sign(leads[index]) * np.abs(own).min(axis=1)
    leads, margins = leads.reshape(-1, *shape), margins.reshape(-1, *shape)
    if not model.loss.partially_insensitive:
        return leads, None
    is_free = model.loss.value(np.ones(1), np.ones(1))[0] == 0
    return leads, margins - _end_of_zero_cost(model.loss, 1.0, 1.0 if is_free else _FAR, -_FAR)
