"""A binary tree of hyperplanes that cuts rows into cells of bounded size, in O(n log n).

Each cut is across the direction in which a sample of the rows spreads most, at the place that
leaves a whole number of equally full cells on either side.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks
from .._utils.partition import AXIS_ROWS, principal_axis, rows_below_cut

# A direction keeps its largest entries only, so that the tree stays small for wide sparse data.
_DIRECTION_ENTRIES = 1024
_TILT = 1e-3
_TILT_ENTRIES = 4096
_BLOCK_VALUES = 2**16


class Partition(NamedTuple):
    """A node is the index of a cut, or `~cell`. The root is cut 0, if there is any cut."""

    # Added to every direction, so that only identical rows tie. See `_tilt_at` for wide X.
    tilt: Floats
    # One row for each cut. Spare entries name the column after the last.
    columns: Indices
    weights: Floats
    thresholds: Floats
    children: Indices

    def route(self, X: Matrix, rows: Indices, root: int = 0) -> Iterator[tuple[int, Indices]]:
        """The cells under `root` that these rows of X fall in, each with its rows in order."""
        pending = [(root if len(self.thresholds) else ~0, rows)]
        while pending:
            node, rows = pending.pop()
            if node < 0:
                yield ~node, rows
                continue
            heights = _heights(X, rows, self.tilt, self.columns[node], self.weights[node])
            is_above = heights > self.thresholds[node]
            sides = zip(self.children[node].tolist(), (~is_above, is_above), strict=True)
            pending += [(child, rows[side]) for child, side in sides if side.any()]

    def sibling(self, node: int) -> int:
        """The node on the other side of the cut above this one."""
        [[cut, side]] = np.argwhere(self.children == node)
        return int(self.children[cut, 1 - side])

    def around(self, cell: int) -> Iterator[int]:
        """The other cells, from those that the last cut parted from it to those of the first."""
        node = ~cell
        while node and len(self.thresholds):
            pending = [self.sibling(node)]
            while pending:
                if (other := pending.pop()) < 0:
                    yield ~other
                else:
                    pending += self.children[other].tolist()
            node = int(np.argwhere(self.children == node)[0, 0])


def split(
    X: Matrix, rows: Indices, cell_size: int, rng: np.random.Generator, metric: Floats | None
) -> tuple[Partition, list[Indices]]:
    """The tree and each cell's rows. Only a heap of identical rows can exceed `cell_size`.

    Distances are measured with each column multiplied by its entry in `metric`.
    """
    n_features = X.shape[1]
    tilt = rng.standard_normal(min(n_features, _TILT_ENTRIES)) * (_TILT / np.sqrt(n_features))
    if metric is not None:
        tilt = _tilt_at(tilt, np.arange(n_features)) * metric
    cells: list[Indices] = []
    columns, weights, thresholds = [], [], []
    children: list[list[int]] = []
    pending = [(rows, [0], 0)]  # with the place where the parent notes this node
    while pending:
        rows, siblings, side = pending.pop()
        threshold = None
        if n_below := rows_below_cut(len(rows), cell_size):
            sample = np.sort(rng.choice(rows, min(len(rows), AXIS_ROWS), replace=False))
            direction = _widest_direction(X[sample], rng, metric)
            heights = _heights(X, rows, tilt, *direction)
            threshold = _threshold(heights, n_below)
        if threshold is None:
            siblings[side] = ~len(cells)
            cells.append(rows)
            continue
        siblings[side] = len(children)
        columns.append(direction[0])
        weights.append(direction[1])
        thresholds.append(threshold)
        children.append([0, 0])
        is_above = heights > threshold
        pending += [(rows[is_above], children[-1], 1), (rows[~is_above], children[-1], 0)]
    return Partition(tilt, *map(np.array, (columns, weights, thresholds, children))), cells


def are_alike(X: Matrix, rows: Indices, metric: Floats | None) -> bool:
    """Whether rows are identical, and do not merely tie because their sums were rounded."""
    for part in chunks(len(rows), 16 * _BLOCK_VALUES / (1 + X.size / X.shape[0])):
        differs = X[rows[part]] != X[np.full_like(rows[part], rows[0])]
        columns = differs.nonzero()[1]
        if len(columns) if metric is None else metric[columns].any():
            return False
    return True


def _widest_direction(
    sample: Matrix, rng: np.random.Generator, metric: Floats | None
) -> tuple[Indices, Floats]:
    """The largest entries of the first principal axis, roughly; zero if the rows are all alike."""
    n_features, (used, axis) = sample.shape[1], principal_axis(sample, metric, rng)
    n_dropped = max(0, len(used) - _DIRECTION_ENTRIES)
    kept = np.argpartition(np.abs(axis), n_dropped)[n_dropped : len(used)]
    weights = axis[kept] * (1.0 if metric is None else metric[used[kept]])
    spare = 0, min(n_features, _DIRECTION_ENTRIES) - len(kept)
    columns = np.pad(used[kept].astype(np.int64), spare, constant_values=n_features)
    return columns, np.pad(weights, spare)


def _tilt_at(tilt: Floats, columns: Indices) -> Floats:
    """Wide data goes round the tilt again, each lap with a factor unrelated to the others'."""
    laps, places = np.divmod(columns, len(tilt))
    return tilt[places] * np.cos(laps)


def _direction_at(wanted: Indices, tilt: Floats, columns: Indices, weights: Floats) -> Floats:
    order = columns.argsort()
    found = order[columns[order].searchsorted(wanted).clip(max=len(order) - 1)]
    return _tilt_at(tilt, wanted) + np.where(columns[found] == wanted, weights[found], 0.0)


def _whole_direction(n_features: int, tilt: Floats, columns: Indices, weights: Floats) -> Floats:
    whole = tilt if len(tilt) == n_features else _tilt_at(tilt, np.arange(n_features))
    direction = np.append(whole, 0.0)
    direction[columns] += weights
    return direction[:-1]


def _sparse_heights(block: Matrix, tilt: Floats, columns: Indices, weights: Floats) -> Floats:
    if block.shape[1] <= block.nnz:
        return block @ _whole_direction(block.shape[1], tilt, columns, weights)
    # With a column for each nonzero, the same sums are made in the same order.
    direction = np.append(_direction_at(block.indices, tilt, columns, weights), 0.0)
    entries = block.data, np.arange(block.nnz), block.indptr
    return sparse.csr_array(entries, (block.shape[0], len(direction))) @ direction


def _heights(X: Matrix, rows: Indices, tilt: Floats, columns: Indices, weights: Floats) -> Floats:
    heights = np.empty(len(rows))
    if sparse.issparse(X):
        for part in chunks(len(rows), 16 * _BLOCK_VALUES / (1 + X.nnz / X.shape[0])):
            heights[part] = _sparse_heights(X[rows[part]], tilt, columns, weights)
    else:
        direction = _whole_direction(X.shape[1], tilt, columns, weights)
        for part in chunks(len(rows), _BLOCK_VALUES / X.shape[1]):
            # Unlike BLAS, einsum rounds a row the same way wherever it stands in the block.
            block = np.ascontiguousarray(X[rows[part]], np.float64)
            heights[part] = np.einsum("ij,j->i", block, direction)
    if not np.isfinite(heights).all():
        raise ValueError("The values of X are so large that their sums overflow. Scale X.")
    return heights


def _threshold(heights: Floats, n_below: int) -> float | None:
    """The middle of the gap that leaves nearest to `n_below` under it; None if there is no gap."""
    pivot = np.partition(heights, n_below)[n_below]
    under, over = heights[heights < pivot], heights[heights > pivot]
    if not (len(under) or len(over)):
        return None
    under_is_nearer = n_below - len(under) <= len(heights) - len(over) - n_below
    if not len(over) or (len(under) and under_is_nearer):
        low, high = under.max(), pivot
    else:
        low, high = pivot, over.min()
    middle = low / 2 + high / 2
    return float(middle if middle < high else low)
