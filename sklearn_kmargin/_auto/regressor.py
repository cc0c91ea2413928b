"""The self-tuning regressor."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from .._calibration import TargetCalibration, calibrate_targets
from .._estimators import KernelMarginRegressor
from .._estimators.access import targets_of
from .._estimators.inputs import check_targets
from .._kernels import Kernel
from .._search.units import cost_unit, warn_of_unlike_units
from .._table import as_table, times_of
from .._utils.arrays import Floats, Matrix
from .._utils.checks import warn
from .._utils.saving import keep_arguments, public
from ..losses import Loss, SquaredError
from ..losses._links import Link
from .base import AutoKernel
from .costs import WILD_SHARE, tamed
from .docstrings import with_shared_docs
from .reading import Goal, Prepared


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
    >>> bool(model.feature_importances_[5:].max() < 0.02)  # the last three columns are noise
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
        time_feature: str | int | None = "from_dtype",
        warm_start: bool = False,
        cache_size: float = 1024,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        keep_arguments(self, locals())

    def _goal(self, y: Any, weight: Floats) -> Goal:
        given, y = y, check_targets(self, y, len(weight), several=True)
        if (dtype := np.asarray(given).dtype).kind in "mM":
            warn(
                f"y holds times, which are taken as counts of their unit ({dtype}), and so are the "
                "predictions. Convert y to numbers first, as y.dt.total_seconds() does."
            )
        if len(y) == 1:
            raise ValueError("Tuning needs at least 2 rows, but there is 1 sample.")
        machine = KernelMarginRegressor(loss=self.loss, cache_size=self.cache_size)
        targets, codes = targets_of(machine, y, weight), y.reshape(len(y), -1)
        each, live = targets.columns or [targets], codes[weight > 0]
        loss = each[0].loss
        if (
            type(loss) is SquaredError
            and (tamed(live, WILD_SHARE).std(0) < 0.3 * live.std(0)).any()
        ):
            warn(
                "A few wild values make up over nine tenths of the variance of y, and squared "
                'error follows them. If they are mistakes, use loss="absolute_error"; if y spans '
                'orders of magnitude, use loss="gamma" or fit its logarithm.'
            )
        if len(each) > 1:
            varied = [one for one in each if np.ptp(one.subproblems.y)]
            warn_of_unlike_units([cost_unit(loss, one.centre, one.scale) for one in varied] or [1])
        self._link_ = str(loss._link)
        return Goal(y, codes, weight, machine, loss)

    def _calibrate(self, prepared: Prepared, goal: Goal, left_out: Floats) -> Floats:
        rows, metric = prepared.rows, Kernel(self.kernel_, self.gamma_)
        # Sparse columns share their scales, so none of them is passed over.
        tuned = None if issparse(rows.X) else (prepared.encoder.joint_groups_ >= 0).nonzero()[0]
        self._calibration_ = calibrate_targets(
            metric, rows.X, rows.y, left_out, rows.weight, rows.leave_out, prepared.times, tuned
        ).state()
        return left_out

    def _store_left_out(self, goal: Goal, answers: Floats) -> None:
        self.loo_prediction_ = answers
        self.loo_score_ = float(r2_score(goal.y, answers, sample_weight=goal.weight))

    def _answers(self, X: Matrix) -> Floats:
        return self.estimator_.predict(X)

    def _explained_answers(self, X: Matrix) -> Floats:
        return Link(self._link_).to_raw(self._answers(X))

    def _margin_error(self, X: Matrix, y: Any, sample_weight: Any) -> float:
        if self._shift_.any():
            y = check_targets(self, y, len(y), several=True) + self._shift_
        return super()._margin_error(X, y, sample_weight)

    def _times(self, X: Any) -> Floats | None:
        if self.time_feature_ is None:
            return None
        return times_of(self._encoder_, as_table(X), self.time_feature_)

    def predict(self, X: Any) -> Floats:
        """The prediction for each row.

        <table_rows>

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            float64.
        """
        return self._answers(self._encoded(X))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, width: str = "adaptive") -> Floats:
        """Intervals for new targets, from the left-out residuals.

        They cover about the stated share of new rows on average, which is measured, not proved,
        and does not hold for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new targets that the intervals should hold.
        width : {"adaptive", "constant"}, default="adaptive"
            ``"adaptive"`` runs between two of `predict_quantiles`, so it follows the local size and
            skew of the residuals. ``"constant"`` is symmetric. Under time both widen for rows
            beyond the horizon that was checked.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            Lower and upper ends.
        """
        rows = self._encoded(X)
        if not hasattr(self, "_calibration_"):  # format 2 widened the machine's own intervals
            ends = self.estimator_.predict_interval(rows, coverage, width=width)
            outwards = ends - ends.mean(axis=-1, keepdims=True)
            return (
                ends
                + (vars(self)["_widening_"] - 1)[..., None] * outwards
                - self._shift_[..., None]
            )
        calibration = TargetCalibration.of_state(self._calibration_)
        return calibration.intervals(rows, self._answers(rows), coverage, width, self._times(X))

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> Floats:
        """Quantiles of each row's target, from the local spread and skew of left-out residuals.

        They never cross. Their levels hold on average, which is measured, not proved.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        quantiles : array-like of shape (n_quantiles,)
            Levels between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_targets, n_quantiles)
            In the order of `quantiles`.
        """
        rows = self._encoded(X)
        if not hasattr(self, "_calibration_"):
            raise ValueError("This model was saved without quantiles. Fit it again.")
        calibration = TargetCalibration.of_state(self._calibration_)
        return calibration.quantiles(rows, self._answers(rows), quantiles, self._times(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
