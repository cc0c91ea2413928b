"""The cellwise regressor."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, get_tags

from .._estimators.inputs import check_targets
from .._estimators.pipelines import through_head
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import check_number, check_option
from .._utils.saving import public
from .base import Cellwise, Rows
from .clones import layers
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
    mean the same everywhere. y may have several targets if `estimator` takes them.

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

    def _encode(self, y: Floats, weight: Floats) -> Indices:
        return weight.nonzero()[0]

    def _group_sizes(self, y: Floats) -> Indices:
        return np.array([len(y)])

    def _is_settled(self, y: Floats) -> bool:
        return len(y) == 1

    def _cell_left_out(self, cell: int, own: Floats | None, y: Floats) -> Floats:
        return y if own is None else own

    def _store_left_out(self, data: Rows, y: Floats, weight: Floats, cells: list[Cell]) -> None:
        if not self._clones_leave_out("loo_prediction_"):
            return
        values = np.empty(y.shape)
        self._fill_left_out(values, "loo_prediction_", self._predict_cell, data, y, cells)
        self.loo_prediction_, live = values, weight > 0
        self.loo_score_ = float(r2_score(y[live], values[live], sample_weight=weight[live]))
        sizes = np.abs(y - values).reshape(len(y), -1)
        self._widths_ = Widths.of(sizes, weight, [cell.rows for cell in cells])._asdict()

    def predict(self, X: Matrix) -> Floats:
        """The prediction for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            float32 for float32 input, else float64.
        """
        data = self._check_new(X)
        out = np.empty((data.values.shape[0], *self._constants_.shape[1:]), data.values.dtype)
        return self._gather(data, self._predict_cell, out)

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
            and is calibrated on all cells.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            Lower and upper ends.
        """
        data = self._check_new(X)
        check_number("coverage", coverage, above=0, below=1)
        check_option("width", width, ("constant", "adaptive"))
        if not hasattr(self, "_widths_"):
            raise ValueError(
                'predict_interval needs a fit whose estimator has loo="approx", "local" or '
                '"exact". A model that was saved by version 0.1 must be fitted again.'
            )
        is_adaptive, shape = width == "adaptive", self._constants_.shape[1:]
        half_widths = Widths(**self._widths_).by_cell(coverage, is_adaptive).reshape(-1, *shape)
        least_rows = round(_MISSES_TO_CALIBRATE / (1 - coverage))

        def intervals(cell: int, X: Any) -> Floats:
            model = self.estimators_[cell]
            # A cell above the size limit is a single point, so one width is all that it can have.
            may_vary = least_rows <= self._n_used_[cell] <= self.cell_size
            if is_adaptive and may_vary and hasattr(layers(model)[-1], "predict_interval"):
                model, X = through_head(model, X)
                return model.predict_interval(X, coverage, width=width)
            centre = self._predict_cell(cell, X)
            return np.stack([centre - half_widths[cell], centre + half_widths[cell]], axis=-1)

        return self._gather(
            data, intervals, np.empty((data.values.shape[0], *shape, 2), data.values.dtype)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            model = layers(self.estimator)[-1]
            tags.target_tags.multi_output = get_tags(model).target_tags.multi_output
        return tags
