"""The self-tuning regressor."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, _safe_indexing

from .._estimators import KernelMarginRegressor
from .._estimators.inputs import check_targets
from .._model.spread import centre_and_spread
from .._search.units import cost_unit, warn_of_unlike_units
from .._tuning import Sample, Tuned
from .._utils.arrays import Floats, Indices
from .._utils.checks import warn
from .._utils.progress import Tick
from .._utils.recording import recorded_warnings
from .._utils.saving import public
from ..cells import CellwiseRegressor
from ..losses import Loss, SquaredError
from .base import AutoKernel, Rows, Task
from .columns import Table
from .docstrings import with_shared_docs
from .lam import walk_lam
from .merging import Merged
from .targets import shifted_costs, tamed, view_of_cost

_N_FOLDS = 4
# Targets are wild if this share of the rows, at either end, makes up nearly all of the variance.
_WILD_SHARE = 0.01
# Other costs than the square ask for the bulk of the targets, so the tuning sees only that.
_OUTSIDE_BULK = 0.1


def _spread(y: Floats) -> Floats:
    return np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0)


def _held_out(machine: BaseEstimator, rows: Rows) -> Floats:
    """By real folds, since one step from the full fit says little about a cost with a kink."""
    folds, predicted = np.arange(len(rows.y)) % _N_FOLDS, np.empty(rows.y.shape)
    for fold in np.unique(folds):
        machine.fit(*rows.take((folds != fold).nonzero()[0]))
        predicted[folds == fold] = machine.predict(rows.X[folds == fold])
    return predicted


@public("sklearn_kmargin")
@with_shared_docs
class AutoKernelRegressor(RegressorMixin, AutoKernel):
    """A kernel regressor that takes a raw table and tunes itself.

    <method>

    Several targets get one setting, for which each counts in units of its own spread.

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        Any cost that :class:`KernelMarginRegressor` takes. ``"absolute_error"`` ignores wild
        targets, and :class:`~sklearn_kmargin.losses.Pinball` gives a tuned quantile. Its machine
        is fitted to y plus the constant that brings held-out rows to the stated level.
    <kernel>
    <running>

    Attributes
    ----------
    <attributes>
    loo_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Each row's prediction without it. <left_out>
    loo_score_ : float
        The R squared of `loo_prediction_`, averaged over the targets.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_kmargin import AutoKernelRegressor
    >>> X, y = make_friedman1(300, n_features=8, noise=0.5, random_state=0)
    >>> model = AutoKernelRegressor().fit(X, y)
    >>> model.loo_score_ > 0.97
    True
    >>> bool(model.feature_importances_[5:].sum() < 0.01)  # the last three columns are noise
    True
    >>> model.predict_interval(X[:3]).shape
    (3, 2)
    """

    def __init__(
        self,
        *,
        loss: str | Loss = "squared_error",
        kernel: str = "auto",
        categorical_features: Any = "from_dtype",
        cache_size: float = 1024,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.loss = loss
        self.kernel = kernel
        self.categorical_features = categorical_features
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _machine(self) -> KernelMarginRegressor:
        return KernelMarginRegressor(loss=self.loss, cache_size=self.cache_size)

    def _cells(self, machine: BaseEstimator, **params: Any) -> BaseEstimator:
        return CellwiseRegressor(machine, **params)

    def _read_task(self, y: Any, weight: Floats) -> Task:
        y = check_targets(self, y, len(weight), several=True)
        codes = y.reshape(len(y), -1)
        live = codes[weight > 0]
        if len(y) == 1:
            raise ValueError("Tuning needs at least 2 rows, but there is 1 sample.")
        with recorded_warnings():
            # A few targets are enough for the machine to check and resolve its parameters.
            some = np.quantile(live[:, 0], np.linspace(0.1, 0.9, 9), method="lower")
            loss = self._machine().fit(np.eye(len(some)), some).loss_
        if self._is_tuned_for(loss) and (tamed(live, _WILD_SHARE).std(0) < 0.3 * live.std(0)).any():
            warn(
                "A few wild values make up over nine tenths of the variance of y, and squared "
                'error follows them. If they are mistakes, use loss="absolute_error"; if y spans '
                "orders of magnitude, fit its logarithm."
            )
        if live.shape[1] > 1:
            bulks = [centre_and_spread(column, weight[weight > 0]) for column in live.T]
            warn_of_unlike_units([cost_unit(loss, *bulk) for bulk in bulks if bulk[1]] or [1.0])
        self._shift_ = np.zeros(())
        return Task(y, codes, weight, np.ones(len(y)), loss, np.empty(0, np.int64))

    def _bulk(self, task: Task, rows: Indices) -> Floats:
        share = _WILD_SHARE if self._is_tuned_for(task.loss) else _OUTSIDE_BULK
        return tamed(task.codes[rows], share)

    def _tuning_targets(self, task: Task, rows: Indices) -> Floats:
        y = self._bulk(task, rows)
        return (y - np.median(y, axis=0)) / _spread(y)

    def _is_tuned_for(self, loss: Loss) -> bool:
        return type(loss) is SquaredError

    def _tune(
        self, task: Task, merged: Merged, sample: Sample, rng: np.random.Generator, tick: Tick
    ) -> tuple[Tuned, float]:
        first, lam = super()._tune(task, merged, sample, rng, tick)
        if self._is_tuned_for(task.loss) or not first.residuals.any():
            return first, lam
        rows, bulk = first.rows, self._bulk(task, merged.rows)
        y, spread = task.codes[merged.rows[rows]], _spread(bulk)
        fitted = bulk[rows] - spread * first.residuals
        view = view_of_cost(task.loss, y, fitted, first.residuals, spread)
        Y = np.hstack([sample.Y[rows] - first.residuals + view.residuals, view.leanings])
        sample = sample._replace(X=sample.X[rows], Y=Y, weight=sample.weight[rows])
        second, _ = super()._tune(task, merged, sample, rng, tick)
        return second.renumbered(rows), second.ridge * view.lam_per_ridge

    def _search_lam(
        self, machine: BaseEstimator, guess: float, trials: list[Rows], loss: Loss
    ) -> float:
        y = tamed(np.concatenate([rows.y for rows in trials]), _WILD_SHARE)
        y, weight = y.reshape(len(y), -1), np.concatenate([rows.weight for rows in trials])
        shifts = {}

        def cost(lam: float) -> float:
            machine.set_params(lam=lam)
            predicted = np.concatenate([_held_out(machine, rows) for rows in trials])
            shifts[lam], costs = shifted_costs(loss, y, predicted.reshape(y.shape), weight)
            # In a geometric mean the targets' units drop out.
            return float(np.exp(np.log(costs + 1e-300).mean()))

        lam = walk_lam(cost, guess)
        # A fit is drawn toward its own rows, so on new ones a quantile falls short of its level.
        self._shift_ = shifts[lam].reshape(trials[0].y.shape[1:])
        return lam

    def _machine_targets(self, y: Any) -> Any:
        return (
            check_targets(self, y, len(y), several=True) + self._shift_ if self._shift_.any() else y
        )

    def _left_out(self, estimator: BaseEstimator) -> Floats:
        return estimator.loo_prediction_

    def _store_left_out(self, task: Task, merged: Merged, values: Floats, table: Table) -> None:
        y = self._machine_targets(task.y[merged.rows])
        # The machine's intervals rest on its own residuals, which the tuning has made too small.
        honest, own = (
            np.quantile(np.abs(y - left_out), [0.7, 0.8, 0.9], axis=0).sum(axis=0)
            for left_out in (values, self.estimator_.loo_prediction_)
        )
        self._widening_ = np.maximum(1.0, honest / np.where(own > 0, own, np.inf))
        self.loo_prediction_ = values[merged.places]
        if len(unused := (merged.places < 0).nonzero()[0]):
            X = self.preprocessor_.transform(_safe_indexing(table, unused))
            self.loo_prediction_[unused] = self.estimator_.predict(X)
        self.loo_score_ = float(r2_score(task.y, self.loo_prediction_, sample_weight=task.weight))

    def predict(self, X: Table) -> Floats:
        """The prediction for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            float64.
        """
        X = self._encoded(X)
        return self.estimator_.predict(X)

    def predict_interval(
        self, X: Table, coverage: float = 0.9, *, width: str = "adaptive"
    ) -> Floats:
        """Intervals for new targets, from the leave-one-out residuals.

        They cover about the stated share of new rows on average, which is measured, not proved,
        and does not hold for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new targets that the intervals should hold.
        width : {"adaptive", "constant"}, default="adaptive"
            Whether the width follows the local size of the residuals.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            Lower and upper ends.
        """
        X = self._encoded(X)
        ends = self.estimator_.predict_interval(X, coverage, width=width)
        outwards = ends - ends.mean(axis=-1, keepdims=True)
        return ends + (self._widening_ - 1)[..., None] * outwards - self._shift_[..., None]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
