"""What a clone is given of its cell, which matters for a heap of more identical rows than fit.

On identical rows every kernel is constant, so a basis of one row spans all that a machine can fit.
Other estimators get runs of neighbouring targets, each as one row with the run's weight.
"""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices

# The mean of a run is exact for a cost that is quadratic across it, so short runs lose little.
_LEAST_RUNS = 1000


class Runs(NamedTuple):
    firsts: Indices  # each run's first row, among the caller's
    y: Floats
    weight: Floats
    places: Indices  # the run of each of the cell's rows


class Cell(NamedTuple):
    rows: Indices
    has_one_basis_row: bool = False
    runs: Runs | None = None
    # In place of targets that are all zero, to which no log link can be fitted.
    targets: Floats | None = None

    def spread(self, values: Floats) -> Floats:
        """A value for each of the cell's rows, from one for each row that its clone was given."""
        return values if self.runs is None else values[self.runs.places]

    def chosen(self, indices: Indices) -> Indices:
        """The caller's rows that go with these of the clone's."""
        return self.rows[indices if self.runs is None else np.isin(self.runs.places, indices)]


def runs_of(rows: Indices, y: Floats, weight: Floats, size: int, has_classes: bool) -> Runs:
    """About `size` runs, so that a search can still make folds. No run mixes classes."""
    y, weight, n = y[rows], weight[rows], len(rows)
    table = (np.unique(y, return_inverse=True)[1] if has_classes else y).reshape(n, -1)
    order = np.lexsort(table.T[::-1])
    gaps = np.abs(np.diff(table[order], axis=0)).max(axis=1)
    starts = gaps.nonzero()[0] + 1
    if not has_classes:  # the widest gaps keep rare and outlying targets apart
        size = max(size, _LEAST_RUNS)
        starts = starts[np.argsort(-gaps[starts - 1], kind="stable")[: size // 2]]
    n_even = min(n, max(1, size - len(starts)))
    starts = np.union1d(starts, np.arange(n_even) * n // n_even)
    # The runs stand in the order of their first rows, since sorted targets would mislead folds.
    firsts, places = np.minimum.reduceat(order, starts), np.empty(n, np.int64)
    places[order] = firsts.argsort().argsort().repeat(np.diff(starts, append=n))
    firsts.sort()
    totals, targets = np.bincount(places, weight), y[firsts]
    if not has_classes:
        offsets = (y - targets[places]).reshape(n, -1)
        shifts = [np.bincount(places, weight * column) / totals for column in offsets.T]
        targets = targets + np.column_stack(shifts).reshape(targets.shape)
    return Runs(rows[firsts], targets, totals, places)
