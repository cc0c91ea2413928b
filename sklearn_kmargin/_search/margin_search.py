"""Kowalczyk's rule: the fewest margin errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing, indexable

from .._estimators.access import has_own_fit
from .._utils.checks import warn
from .._utils.saving import keep_arguments, public
from .base import PathSearch
from .criteria import Criterion, MarginErrors
from .descent import LIMIT, NO_LOSS, descend, overfitting
from .docstrings import with_search_docs
from .engine import Engine
from .grids import Grid
from .lattice import Lattice, Survey
from .results import near_best
from .steps import machine_of

_ADVICE = "KernelSearchCV selects by prediction error instead."


@public("sklearn_kmargin")
@with_search_docs
class MarginErrorSearchCV(PathSearch):
    """Choose the candidate with the fewest leave-one-out margin errors, at one fit each.

    On noisy data the margin errors keep falling long after predictions have turned worse. So the
    default path ends before that happens, and a given grid gets a warning if its winner clearly
    overfits. Only lam is searched by default; :class:`KernelSearchCV` also finds the width.

    Parameters
    ----------
    <estimator>
    param_grid : dict, list of dicts or None, default=None
        None walks down from lam = 1e2 in half decades, and ends before the prediction loss is a
        standard error above its best, or from 1e-3 on where the count stops clearly falling. That
        loss is from ``loo="local"`` or the folds. Above 3,000 rows it is taken on a sample, and
        only the end of the path is fitted on all rows. Where it cannot be had, as for an
        indefinite kernel, the path goes to 1e-3.

        A grid is as in GridSearchCV, and is evaluated whole, up to a million candidates. If it has
        no lam, it gets 1e-3 to 1e2. Default values move with the scale of the kernel, the target
        and the weights where the cost needs it. Costs must be partially insensitive.
    cv : int, splitter, iterable or None, default=None
        None scores by minus ``loo_margin_error_``. Otherwise margin errors are counted on
        held-out folds.
    <options>

    Attributes
    ----------
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_kmargin import KernelMarginRegressor, MarginErrorSearchCV
    >>> search = MarginErrorSearchCV(KernelMarginRegressor(epsilon=50))
    >>> search = search.fit(*load_diabetes(return_X_y=True))
    >>> search.best_score_ == -search.loo_margin_error_
    True
    """

    _score_name = "Negative margin-error rate"

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Any = None,
        *,
        cv: Any = None,
        refit: bool = True,
        rule: str = "best",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        keep_arguments(self, locals())

    def _criterion(self, engine: Engine) -> Criterion:
        return MarginErrors(engine.holds_out)

    def _walk(self, grid: Grid, engine: Engine) -> tuple[Survey, Sequence[str]]:
        lattice = Lattice(grid, is_wide=False)
        survey, self._path_end_ = descend(lattice, engine, self._criterion(engine))
        return survey, ["lam"] if self._path_end_["reason"] in (NO_LOSS, LIMIT) else []

    def _review_winner(self, grid: Grid, engine: Engine) -> None:
        path = grid.path_of(self.best_index_)
        if has_own_fit(machine_of(path.estimator)):  # it may count on one call a candidate
            return
        if found := overfitting(engine, path, self.best_lam_):
            warn(
                f"The candidate with the fewest margin errors, at lam={self.best_lam_:.3g}, "
                f"overfits: its prediction loss is {found[1] - 1:.0%} above that at "
                f"lam={found[0]:.3g}. With param_grid=None the path ends before that. {_ADVICE}"
            )

    def _edge_advice(self) -> str:
        if is_classifier(self):
            return f"On noisy classes the count keeps falling with lam. {_ADVICE}"
        return f"Widen the grid, or the tube (epsilon). {_ADVICE}"

    def _review_grid(self, grid: Grid, y: Any) -> None:
        losses = grid.losses()
        # Targets without any spread get a tube of no width, through no choice of the caller's.
        is_constant = not is_classifier(self) and np.ptp(y) == 0
        for loss in losses:
            if not (loss.partially_insensitive or is_constant):
                raise ValueError(
                    f"The loss {loss!r} is not partially insensitive: every row is a margin "
                    f"error, whatever lam is. {_ADVICE}"
                )
        if len(losses) > 1:
            warn(
                "The grid changes the loss or its tube (epsilon), and with it what a margin "
                f"error is: a wider tube always wins. {_ADVICE}"
            )

    def _review_result(self, X: Any) -> None:
        scores = self.cv_results_["mean_test_score"]
        if len(near_best(scores)) == np.count_nonzero(~np.isnan(scores)) > 1:
            warn(f"All candidates tie on margin errors, so the largest lam was taken. {_ADVICE}")
        if self.refit and is_classifier(self) and self._predicts_one_class(X):
            warn(f"The candidate with the fewest margin errors predicts one class. {_ADVICE}")

    def _predicts_one_class(self, X: Any) -> bool:
        n_rows = X.shape[0] if hasattr(X, "shape") else 0
        if n_rows > 1000:  # a sample usually settles it
            sample = _safe_indexing(indexable(X)[0], np.arange(0, n_rows, n_rows // 200))
            if len(np.unique(self.predict(sample))) > 1:
                return False
        return len(np.unique(self.predict(X))) == 1
