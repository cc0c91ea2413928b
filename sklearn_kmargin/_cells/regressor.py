"""The cellwise regressor."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, get_tags

from .._calibration import TargetCalibration, calibrate_targets
from .._calibration.targets import check_interval
from .._estimators.access import machine_in, targets_of
from .._estimators.inputs import check_targets
from .._estimators.pipelines import through_head
from .._kernels import Kernel
from .._utils.arrays import Floats, Matrix
from .._utils.saving import public
from .._utils.threads import serial_blas
from ..losses._links import Link
from .base import Cellwise
from .clones import Local, layers, metric_of
from .data import CheckedRows, FitData
from .docstrings import with_shared_docs
from .heaps import Cell
from .widths import Widths

# A cell can place its own quantile if this many of its rows lie beyond it.
_MISSES_TO_CALIBRATE = 10


@public("sklearn_kmargin.cells")
@with_shared_docs
class CellwiseRegressor(RegressorMixin, Cellwise):
    """Cut space into cells of bounded size, and fit a clone of a regressor in each.

    <method>

    So ``epsilon="scale"`` gives each cell its own tube. Give a number if a margin error should
    mean the same everywhere. y may have several targets if `estimator` takes them. Under a log
    link, a cell whose targets are all zero predicts as if it had seen half of a usual positive one.

    Parameters
    ----------
    estimator : regressor
        Any regressor, Pipeline or search. Where a search fails in a cell with very few rows, that
        cell gets the search's estimator as it is, with a warning.
    <parameters>

    Attributes
    ----------
    estimators_ : list
        The fitted clone of each cell, or None for a cell with one row, whose target it predicts.
    <attributes>

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin import KernelMarginRegressor
    >>> from sklearn_kmargin.cells import CellwiseRegressor
    >>> X = np.linspace(0, 60, 3000)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> model = CellwiseRegressor(KernelMarginRegressor(), cell_size=300).fit(X, y)
    >>> len(model.estimators_), model.score(X, y) > 0.98
    (10, True)
    """

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_targets(self, y, n_rows, get_tags(self).target_tags.multi_output)

    def _has_log_link(self, data: FitData) -> bool:
        machine = machine_in(layers(self.estimator)[-1])
        return (
            machine is not None and targets_of(machine, data.y, data.weight).loss._link is Link.LOG
        )

    def _prepared(self, cells: list[Cell], data: FitData) -> list[Cell]:
        """Under a log link, a cell without one positive target predicts half of a usual one."""
        y, weight = data.y, data.weight
        are_zero = [~y[cell.rows].any(axis=0) for cell in cells]
        if not (np.any(are_zero) and self._has_log_link(data)):
            return cells
        usual = weight @ y / np.count_nonzero(y[weight > 0], axis=0)

        def filled(cell: Cell, is_zero: Any) -> Cell:
            rate = usual / 2 / (weight[cell.rows].sum() + usual / 2 / np.average(y, 0, weight))
            own = y[cell.rows] if cell.runs is None else cell.runs.y
            return cell._replace(targets=np.where(is_zero, rate, own)) if is_zero.any() else cell

        return list(map(filled, cells, are_zero))

    def _store_left_out(self, data: FitData, cells: list[Cell]) -> None:
        if not self._clones_leave_out("loo_prediction_"):
            return
        X, y, weight, values = data.X.values, data.y, data.weight, np.empty(data.y.shape)
        self._fill_left_out(values, "loo_prediction_", data, cells)
        self.loo_prediction_, live = values, weight > 0
        self.loo_score_ = float(r2_score(y[live], values[live], sample_weight=weight[live]))
        metric = metric_of(self.estimator, X.shape[1])
        kernel = Kernel("rbf", 1.0 if metric is None else metric**2)
        with serial_blas():
            calibration = calibrate_targets(kernel, X, y, values, weight, data.leave_out)
        self._calibration_ = calibration.state()
        # One cell may hold too few groups to tell how wide its intervals should be.
        if data.leave_out.labels is None:
            sizes = np.abs(y - values).reshape(len(y), -1)
            self._widths_ = Widths.of(sizes, weight, [cell.rows for cell in cells])._asdict()

    def _upgrade(self, saved_format: int) -> None:
        if hasattr(self, "_widths_"):
            self._widths_ = dict(self._widths_)
            tables = self._widths_.pop("tables")
            self._calibration_ = TargetCalibration.of_format_2(tables, None).state()

    def _predict(self, data: CheckedRows) -> Floats:
        out = np.empty((data.values.shape[0], *self._constants_.shape[1:]), data.values.dtype)
        return self._gather(data, Local.predict, out)

    def _calibration(self, method: str) -> TargetCalibration:
        if not hasattr(self, "_calibration_"):
            raise ValueError(
                f'{method} needs a fit whose estimator has loo="approx", "local" or "exact". A '
                "model that was saved by version 0.1 must be fitted again."
            )
        return TargetCalibration.of_state(self._calibration_)

    def predict(self, X: Matrix) -> Floats:
        """The prediction for each row.

        <rows>

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            float32 for float32 input, else float64.
        """
        return self._predict(self._check_new(X))

    def predict_interval(
        self, X: Matrix, coverage: float = 0.9, *, width: str = "constant"
    ) -> Floats:
        """Intervals for new targets, from the leave-one-out residuals; needs clones with `loo`.

        They cover about the stated share of new rows on average, which is measured, not proved,
        and does not hold for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new targets that the intervals should hold.
        width : {"constant", "adaptive"}, default="constant"
            ``"constant"`` gives one width, from the residuals of all cells together. With
            ``"adaptive"`` each cell gives its clone's adaptive intervals. One with fewer than
            ``10 / (1 - coverage)`` rows has one width, which follows the size of its residuals
            and is calibrated on all cells. With `groups`, one rule for the width is fitted to the
            residuals of all cells.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            Lower and upper ends.
        """
        data = self._check_new(X)
        check_interval(coverage, width)
        calibration = self._calibration("predict_interval")
        if width == "adaptive" and hasattr(self, "_widths_"):
            ends = self._intervals_by_cell(data, coverage)
        else:
            ends = calibration.symmetric_intervals(
                data.values, self._predict(data), coverage, width
            )
        loss = getattr(self._models()[0], "loss_", None)
        link = getattr(loss[0] if isinstance(loss, list) else loss, "_link", None)
        return ends.clip(min=0) if link is Link.LOG else ends

    def _intervals_by_cell(self, data: CheckedRows, coverage: float) -> Floats:
        shape = self._constants_.shape[1:]
        half_widths = Widths(**self._widths_).by_cell(coverage).reshape(-1, *shape)
        least_rows = round(_MISSES_TO_CALIBRATE / (1 - coverage))

        def intervals(local: Local, X: Any) -> Floats:
            # A cell above the size limit is a single point, so one width is all that it can have.
            may_vary = least_rows <= local.n_rows <= self.cell_size
            if may_vary and hasattr(layers(local.model)[-1], "predict_interval"):
                model, X = through_head(local.model, X)
                return model.predict_interval(X, coverage, width="adaptive")
            centre, half = local.predict(X), half_widths[local.cell]
            return np.stack([centre - half, centre + half], axis=-1)

        ends = np.empty((data.values.shape[0], *shape, 2), data.values.dtype)
        return self._gather(data, intervals, ends)

    def predict_quantiles(self, X: Matrix, quantiles: ArrayLike) -> Floats:
        """Quantiles of new targets, from the residuals of all cells; needs clones with `loo`.

        They follow the spread and the skew of the leave-one-out residuals at similar rows and
        predictions, and never cross. Their levels are measured on average, not proved for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        quantiles : array-like of shape (n_quantiles,)
            Levels above 0 and below 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_targets, n_quantiles)
            In the order of `quantiles`.
        """
        data = self._check_new(X)
        calibration = self._calibration("predict_quantiles")
        return calibration.quantiles(data.values, self._predict(data), quantiles)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            model = layers(self.estimator)[-1]
            tags.target_tags.multi_output = get_tags(model).target_tags.multi_output
        return tags
