"""The widths of intervals, calibrated on the leave-one-out residuals of all cells together."""

from typing import NamedTuple

import numpy as np

from .._model.coverage import constant_widths, surprise_table
from .._utils.arrays import Floats, Indices

# A cell's scale is drawn toward that of all cells, as if by this many more rows.
_PRIOR_ROWS = 5
# Larger residuals count as this quantile in a scale, so that a gross target cannot set it.
_CAP = 0.98


def _tables(sizes: Floats, weight: Floats) -> Floats:
    return np.array([surprise_table(column, weight) for column in sizes.T])


class Widths(NamedTuple):
    tables: Floats  # of the residuals' sizes, one for each target
    scales: Floats  # their usual size, by cell and target
    scaled_tables: Floats  # of the sizes in units of that

    @classmethod
    def of(cls, sizes: Floats, weight: Floats, cells: list[Indices]) -> "Widths":
        rows, counts = np.concatenate(cells), np.array([len(each) for each in cells])
        sizes, weight = sizes[rows], weight[rows]
        capped = np.minimum(sizes, np.quantile(sizes, _CAP, axis=0, method="lower"))
        usual = np.where(capped.any(axis=0), capped.mean(axis=0), 1.0)
        sums = np.add.reduceat(capped, counts.cumsum() - counts) + _PRIOR_ROWS * usual
        n_rows = counts[:, None] + _PRIOR_ROWS
        # A row is measured by a scale in which it has no part, as a new row will be.
        without = (sums.repeat(counts, axis=0) - capped) / (n_rows - 1).repeat(counts, axis=0)
        return cls(_tables(sizes, weight), sums / n_rows, _tables(sizes / without, weight))

    def by_cell(self, coverage: float, is_adaptive: bool) -> Floats:
        """The half-width for each cell and target."""
        if is_adaptive:
            return self.scales * constant_widths(self.scaled_tables, coverage)
        return np.broadcast_to(constant_widths(self.tables, coverage), self.scales.shape)
