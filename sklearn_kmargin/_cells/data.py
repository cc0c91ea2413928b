"""What the caller gave to `fit`, and each cell's part of it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from .._estimators.inputs import check_weights
from .._utils.arrays import Floats, Indices, Matrix, rows_of
from .._utils.leave_out import LeaveOut
from .clones import CellData, check_takes_groups
from .heaps import Cell
from .metadata import weight_and_routed


class CheckedRows(NamedTuple):
    """X as numbers, and as the clones get it."""

    values: Matrix
    frame: Any  # the caller's data frame, if a Pipeline may want its column names

    def take(self, rows: Indices) -> Any:
        return self.values[rows] if self.frame is None else _safe_indexing(self.frame, rows)


class FitData(NamedTuple):
    X: CheckedRows
    y: Floats
    weight: Floats
    is_weighted: bool  # whether the clones get the weights
    leave_out: LeaveOut
    routed: dict[str, Any]  # all of the clones' keyword arguments, if metadata is routed

    @classmethod
    def of(
        cls,
        cells: BaseEstimator,
        X: CheckedRows,
        y: Floats,
        weight: Any,
        groups: Any,
        params: dict[str, Any],
    ) -> "FitData":
        leave_out, routed = LeaveOut.of_groups(groups, len(y)), dict[str, Any]()
        if groups is not leave_out:  # our own estimators pass a LeaveOut, and route nothing
            weight, routed = weight_and_routed(
                type(cells).__name__, cells.estimator, weight, groups, params
            )
        checked = check_weights(weight, len(y))
        if leave_out.labels is not None and "groups" not in routed:
            check_takes_groups(cells.estimator)
            if not np.ptp(leave_out.labels[checked > 0]):
                raise ValueError(
                    "All rows with weight lie in one group. Without it there is nothing to fit."
                )
        return cls(X, y, checked, weight is not None, leave_out, routed)

    def part(self, cell: Cell) -> CellData:
        rows, _, runs, targets = cell
        if runs is not None:
            y = runs.y if targets is None else targets
            return CellData(self.X.take(runs.firsts), y, runs.weight, LeaveOut(), {})
        routed = {name: rows_of(value, rows, len(self.y)) for name, value in self.routed.items()}
        leave_out = self.leave_out.take(rows)
        if leave_out.labels is not None and not np.ptp(leave_out.labels):
            leave_out = LeaveOut()  # of one group, only single rows can be left out
            routed.pop("groups", None)
        y = self.y[rows] if targets is None else targets
        weight = self.weight[rows] if self.is_weighted else None
        return CellData(self.X.take(rows), y, weight, leave_out, routed)
