"""Steinwart's rule: train on one half, validate the clipped loss on the other."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable

from .._estimators.access import call_fit
from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline, through_head
from .._utils.arrays import Floats
from .._utils.checks import check_flag, check_option, warn
from .._utils.saving import keep_arguments, public
from .base import PathSearch
from .criteria import ClippedLoss, Criterion
from .docstrings import with_search_docs
from .engine import Engine
from .folds import Fold, evenly_by_class
from .grids import Grid
from .metadata import Metadata
from .steps import fit_head, machine_of


def _training_size(n_rows: int) -> int:
    return n_rows // 2 + 1


@public("sklearn_kmargin")
@with_search_docs
class HoldoutSearchCV(PathSearch):
    """Train on ``m = n // 2 + 1`` rows, and choose by the clipped loss on the others.

    This is the adaptive rule of Steinwart's "Approximation Theoretical Questions for SVMs". His
    own procedure is ``shuffle=False, final_fit="half"`` on an estimator without an intercept.
    The score is minus the estimator's own cost, at predictions clipped to [-1, 1] or to the range
    of the targets. Log loss is not clipped, and the hard margin is scored by the hinge. Class
    weights, outliers in y and several targets count as in :class:`KernelSearchCV`.

    Parameters
    ----------
    <estimator>
    param_grid : dict, list of dicts or None, default=None
        As in GridSearchCV. A grid without lam gets ``lam = 2 m lambda``, with lambda in about
        half decades from ``n ** -2`` to 1. With None, the kernel's width, if it has one, is
        searched too.
    shuffle : bool, default=True
        Whether to split at random, each class in proportion. Otherwise the first rows train.
    random_state : int, RandomState or None, default=None
        Seeds the split.
    final_fit : {"all", "half"}, default="all"
        Whether the winner is fitted on all rows, with the same lam, or on the training half.
        Either way, indices such as ``support_`` count all rows.
    <options>

    Attributes
    ----------
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_kmargin import HoldoutSearchCV, KernelMarginClassifier
    >>> X, y = make_moons(300, noise=0.2, random_state=0)
    >>> HoldoutSearchCV(KernelMarginClassifier(), random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    _score_name = "Negative clipped loss"

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Any = None,
        *,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        final_fit: str = "all",
        refit: bool = True,
        rule: str = "best",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        keep_arguments(self, locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("shuffle", self.shuffle)
        check_option("final_fit", self.final_fit, ("all", "half"))
        head, last, _ = split_pipeline(self.estimator)
        is_pairwise = any(get_tags(each).input_tags.pairwise for each in (last, self.estimator))
        if self.final_fit == "half" and head is not None and is_pairwise:
            raise ValueError(
                'final_fit="half" cannot fit a Pipeline with a precomputed kernel. Use "all".'
            )

    def _criterion(self, engine: Engine) -> Criterion:
        return ClippedLoss(held_out=True)

    def _default_lams(self, n_rows: int) -> Floats:
        net = np.geomspace(n_rows**-2.0, 1, math.ceil(4 * math.log10(n_rows)) + 1)
        return 2 * _training_size(n_rows) * net

    def _grid_to_sweep(self, grid: Grid) -> Any:
        return grid.gamma_grid() if self.param_grid is None else self.param_grid

    def _review_grid(self, grid: Grid, y: Any) -> None:
        if len(grid.losses()) > 1:
            warn(
                "The grid changes the loss or its tube (epsilon), and each candidate is scored by "
                "its own: a wider tube always wins. KernelSearchCV scores all alike."
            )

    def _folds(self, X: Any, y: Any, metadata: Metadata) -> list[Fold]:
        n = len(y)
        if n < 3:
            raise ValueError(f"HoldoutSearchCV needs at least 3 rows, got n_samples={n}.")
        order = (
            check_random_state(self.random_state).permutation(n) if self.shuffle else np.arange(n)
        )
        if self.shuffle and is_classifier(self):
            order = order[evenly_by_class(y[order])]
        train, test = np.split(order, [_training_size(n)])
        return [Fold(np.sort(train), np.sort(test))]

    def _refit(self, X: Any, y: Floats, metadata: Metadata, folds: list[Fold]) -> None:
        if self.final_fit == "all":
            super()._refit(X, y, metadata, folds)
            return
        best, (train, test, _) = self.best_estimator_, folds[0]
        if split_pipeline(best).head is not None:
            (X,) = indexable(X)
            fit_head(best, _safe_indexing(X, train), y[train], metadata.take(train).head)
            X = through_head(best, X)[1]
        # Zero weights leave out the other half, yet keep the caller's row numbers.
        weight = check_weights(metadata.weight, len(y))
        weight[test] = 0
        call_fit(machine_of(best), X, y, weight, metadata.groups)
