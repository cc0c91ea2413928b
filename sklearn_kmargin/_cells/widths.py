"""One width of interval for each cell, calibrated on the residuals of all cells together."""

from typing import NamedTuple

import numpy as np

from .._calibration.conformal import Ranking
from .._utils.arrays import Floats, Indices

# A cell's scale is drawn toward that of all cells, as if by this many more rows.
_PRIOR_ROWS = 5
# Larger residuals count as this quantile in a scale, so that an outlier cannot set it.
_CAP = 0.98


class Widths(NamedTuple):
    scales: Floats  # the residuals' usual size, by cell and target
    scaled_tables: (
        Floats  # for each target, the ascending sizes in units of that, and their weights
    )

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
        tables = [np.stack([each, weight])[:, each.argsort()] for each in (sizes / without).T]
        return cls(sums / n_rows, np.array(tables))

    def by_cell(self, coverage: float) -> Floats:
        """The half-width for each cell and target."""
        return self.scales * [
            Ranking(*table).finite_bound(coverage) for table in self.scaled_tables
        ]
