"""Thresholds at which the target jumps, as at a tariff's band. No smooth kernel can fit those.

An additive model takes out what varies smoothly. Its residuals are scanned along each column, and
the likeliest place is tested as a regression discontinuity: a step beside a local parabola. Only
overwhelming evidence counts, so the few choices that are made tell a row nothing of its own target.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from .._utils.arrays import Floats, Indices, spaced
from .folds import Supervision
from .numbers import ROUNDING, varies
from .reading import Reading
from .scaling import MOST_STEPS, knots

_MOST_ROWS, _MOST_COLUMNS, _MOST_TARGETS, _MOST_JUMPS = 8000, 24, 3, 16
_N_RAMPS, _FEW_ROWS = 8, 10
# In standard errors. Of the thousands of places in a table, chance brings none so far.
_CERTAIN = 5.0
# A window of fewer rows could not reach that even without noise.
_SHORTEST_WINDOW = 128


class Jump(NamedTuple):
    position: int
    threshold: float


class _Sorted(NamedTuple):
    """A column's known values in ascending order, and their rows."""

    x: Floats
    rows: Indices


class _Additive:
    """A ridge regression on ramps, the labels' means and jumps, fitted to a sample of the rows."""

    def __init__(self, sample: Reading, columns: dict[int, _Sorted], y: Floats) -> None:
        self._sample, self._y, self._means = sample, y, []
        self._knots = {position: knots(each.x, _N_RAMPS) for position, each in columns.items()}
        self._gapped = [position for position, each in columns.items() if len(each.x) < len(y)]
        for position in (j for j in sample.used if j in sample.labels):
            bins, size = sample.places(position) + 1, len(sample.labels[position]) + 1
            counts = np.bincount(bins, minlength=size)
            # A rare label's mean would be little but its rows' own targets.
            means = np.bincount(bins, y, size) / np.where(counts < _FEW_ROWS, np.inf, counts)
            self._means.append((position, means))
        self.jumps: list[Jump] = []
        self._basis = self.basis(sample)
        self._gram = self._basis @ self._basis.T
        self._solve()

    def basis(self, reading: Reading) -> Floats:
        """A row for each function, the jumps last."""
        parts = [np.ones(len(reading.rows))]
        parts += [means[reading.places(position) + 1] for position, means in self._means]
        parts += [np.isnan(reading.column(position)) for position in self._gapped]
        for position, ends in self._knots.items():
            x = np.fmin(np.fmax(reading.column(position), ends[:-1, None]), ends[1:, None])
            parts += list((x - ends[:-1, None]) / np.diff(ends)[:, None])
        return np.array(parts + [reading.column(j) > threshold for j, threshold in self.jumps])

    def _solve(self) -> None:
        system = self._gram + 0.01 * np.eye(len(self._gram))
        self.weights = solve(system, self._basis @ self._y, assume_a="pos")
        self.residuals = self._y - self.weights @ self._basis

    def add(self, jump: Jump) -> None:
        self.jumps.append(jump)
        self._basis = np.vstack([self._basis, self._sample.column(jump.position) > jump.threshold])
        self._gram = np.pad(self._gram, (0, 1))
        self._gram[-1] = self._gram[:, -1] = self._basis @ self._basis[-1]
        self._solve()

    def partial_residuals(self, position: int) -> Floats:
        """With this column's ramps put back, whose corners a parabola could not follow."""
        counts = [len(ends) - 1 for ends in self._knots.values()]
        index = list(self._knots).index(position)
        start = len(self._basis) - len(self.jumps) - sum(counts[index:])
        own = slice(start, start + counts[index])
        return self.residuals + self.weights[own] @ self._basis[own]


def _can_cut(x: Floats) -> Floats:
    """Between each of these ascending values and the next."""
    return np.diff(x) > ROUNDING * np.abs(x[1:])


def _places_to_test(x: Floats, residuals: Floats) -> list[tuple[int, int]]:
    """For windows of several half-widths, the cut with the most contrast between its sides."""
    sums, found = np.append(0, residuals.cumsum()), []
    cuts = 1 + np.flatnonzero(_can_cut(x))
    reach = max(len(x) // 4, _SHORTEST_WINDOW // 2)
    while 2 * reach >= _SHORTEST_WINDOW and len(cuts):
        # Ramps leave a jump's trace only near it.
        low, high = (cuts - reach // 4).clip(min=0), (cuts + reach // 4).clip(max=len(x))
        contrast = np.abs(sums[high] - 2 * sums[cuts] + sums[low])
        if contrast.max() > (_CERTAIN - 2) * residuals.std() * np.sqrt(reach // 2):
            found.append((int(cuts[contrast.argmax()]), reach))
        reach //= 4
    return found


def _evidence(x: Floats, y: Floats, units: Indices, cut: int, reach: int) -> tuple[float, float]:
    """For a jump near this cut: how many standard errors it measures, and its threshold."""
    start = int(x.searchsorted(x[max(cut - reach, 0)]))
    stop = int(x.searchsorted(x[min(cut + reach, len(x)) - 1], "right"))
    x, y, units, cut = x[start:stop], y[start:stop], units[start:stop], cut - start
    vectors, sizes, _ = np.linalg.svd(np.vander((x - x[cut]) / np.ptp(x), 3), full_matrices=False)
    parabolas = vectors[:, sizes > 1e-6 * sizes[0]]

    def rest(values: Floats) -> Floats:
        return values - values @ parabolas @ parabolas.T

    y, cuts = rest(y), 1 + np.flatnonzero(_can_cut(x))
    cuts = cuts[np.abs(cuts - cut) <= reach // 4]
    norms = cuts - (parabolas.cumsum(axis=0)[cuts - 1] ** 2).sum(axis=1)
    gains = y.cumsum()[cuts - 1] ** 2 / norms.clip(min=1e-6)
    cut, gain = cuts[gains.argmax()], gains.max()
    threshold = x[cut - 1] + (x[cut] - x[cut - 1]) / 2

    # A steep but smooth rise is fitted better by a ramp, of one width or another.
    halves = reach // np.array([2, 4, 8, 16, 32])
    low, high = x[(cut - halves).clip(min=0), None], x[(cut + halves).clip(max=len(x)) - 1, None]
    ramps = rest((x.clip(low, high) - low) / (high - low))
    ramp_gains = (ramps @ y) ** 2 / (ramps**2).sum(axis=1).clip(min=1e-6)
    if ramp_gains.max() > gain + 4 * (y @ y - gain) / len(y):
        return 0.0, threshold
    # The sandwich estimate: neither an outlier nor a group of rows can make a jump by itself.
    scores = np.bincount(units, rest((x > threshold).astype(float)) * y)
    return abs(scores.sum()) / (np.linalg.norm(scores) or 1.0), threshold


def _refined(model: _Additive, index: int, x: Floats, reading: Reading, y: Floats) -> Jump:
    """The best threshold for a jump of the fitted height, among all rows near the sample's."""
    position, threshold = model.jumps[index]
    cut, values = int(x.searchsorted(threshold)), reading.column(position)
    near = np.flatnonzero(
        (values >= x[max(cut - 16, 0)]) & (values <= x[min(cut + 16, len(x) - 1)])
    )
    near = near[values[near].argsort(kind="stable")]
    if len(near) > _MOST_ROWS:  # so many are tied that little is left to refine
        return model.jumps[index]
    values, height = values[near], model.weights[index - len(model.jumps)]
    residuals = y[near] - model.weights @ model.basis(reading.take(near))
    residuals += height * (values > threshold)
    costs = (residuals**2 - (residuals - height) ** 2).cumsum()[:-1]
    best = np.where(_can_cut(values), costs, np.inf).argmin()
    return Jump(position, values[best] + (values[best + 1] - values[best]) / 2)


def _strongest(columns: dict[int, _Sorted], y: Floats) -> dict[int, _Sorted]:
    def strength(column: _Sorted) -> float:
        bins = column.x.searchsorted(column.x) * 16 // len(column.x)
        sums = np.bincount(bins, y[column.rows])
        return float(np.sum(sums**2 / np.bincount(bins).clip(min=1)))

    if len(columns) <= _MOST_COLUMNS:
        return columns
    return dict(sorted(columns.items(), key=lambda item: -strength(item[1]))[:_MOST_COLUMNS])


def find_jumps(reading: Reading, positions: list[int], supervision: Supervision) -> list[Jump]:
    """In these columns of numbers, whose order breaks ties."""
    rows, labels = spaced(len(reading.rows), _MOST_ROWS), supervision.leave_out.labels
    sample = reading.take(rows)
    units = np.arange(len(sample.rows)) if labels is None else labels[rows]
    # Each unit adds at most 1 to the square of the evidence. Stretches of time are too few.
    if len(units) < _SHORTEST_WINDOW or len(np.unique(units)) <= _CERTAIN**2:
        return []
    columns = {}
    for position in positions:
        x = sample.column(position)
        order = x.argsort(kind="stable")[: np.sum(~np.isnan(x))]
        if varies(x[order]):
            columns[position] = _Sorted(x[order], order)
    # A column of few values is resolved by its steps.
    fine = {j for j, each in columns.items() if _can_cut(each.x).sum() > MOST_STEPS}
    n_targets, jumps = min(supervision.Y.shape[1], _MOST_TARGETS), set()
    for y in supervision.widest_targets(n_targets).T if fine else ():
        strongest = _strongest(columns, y[rows])
        model, hopeful = _Additive(sample, strongest, y[rows]), [j for j in strongest if j in fine]
        while hopeful and len(model.jumps) < _MOST_JUMPS // n_targets:
            found = {j: _best_jump(model, j, columns[j], units) for j in hopeful}
            best = max(found, key=lambda position: found[position][0])
            if found[best][0] < _CERTAIN:
                break
            model.add(Jump(best, found[best][1]))
            hopeful = [j for j in hopeful if found[j][0] > _CERTAIN / 2]
        for index, jump in enumerate(model.jumps):
            jumps.add(_refined(model, index, columns[jump.position].x, reading, y))
    return sorted(jumps)


def _best_jump(
    model: _Additive, position: int, column: _Sorted, units: Indices
) -> tuple[float, float]:
    x, rows = column
    if not (places := _places_to_test(x, model.residuals[rows])):
        return 0.0, 0.0
    y = model.partial_residuals(position)[rows]
    return max(_evidence(x, y, units[rows], *place) for place in places)
