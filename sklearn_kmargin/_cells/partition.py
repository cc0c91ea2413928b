"""A binary tree of hyperplanes that cuts rows into cells of bounded size, in O(n log n).

Each cut is across the direction in which a sample of the rows spreads most, at the place that
leaves a whole number of equally full cells on either side.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks, largest

_SAMPLE_ROWS = 512
_POWER_STEPS = 8
# A direction keeps its largest entries only, so that the tree stays small for wide sparse data.
_DIRECTION_ENTRIES = 1024
_TILT = 1e-3
_BLOCK_VALUES = 2**16


class Partition(NamedTuple):
    """A node is the index of a cut, or `~cell`. The root is cut 0, if there is any cut."""

    # Added to every direction, so that only identical rows tie.
    tilt: Floats
    # One row for each cut.
    columns: Indices
    weights: Floats
    thresholds: Floats
    children: Indices

    def route(self, X: Matrix) -> Iterator[tuple[int, Indices]]:
        """The cells that rows of X fall in, each with those rows in ascending order."""
        pending = [(0 if len(self.thresholds) else ~0, np.arange(X.shape[0]))]
        while pending:
            node, rows = pending.pop()
            if node < 0:
                yield ~node, rows
                continue
            heights = _heights(X, rows, self.tilt, self.columns[node], self.weights[node])
            is_above = heights > self.thresholds[node]
            sides = zip(self.children[node].tolist(), (~is_above, is_above), strict=True)
            pending += [(child, rows[side]) for child, side in sides if side.any()]


def split(
    X: Matrix, rows: Indices, cell_size: int, rng: np.random.Generator
) -> tuple[Partition, list[Indices]]:
    """The tree and each cell's rows. Only a heap of identical rows can exceed `cell_size`."""
    n_features = X.shape[1]
    tilt = rng.standard_normal(n_features) * (_TILT / np.sqrt(n_features))
    cells: list[Indices] = []
    columns, weights, thresholds = [], [], []
    children: list[list[int]] = []
    pending = [(rows, [0], 0)]  # with the place where the parent notes this node
    while pending:
        rows, siblings, side = pending.pop()
        threshold = None
        if (n_cells := -(-len(rows) // cell_size)) > 1:
            sample = np.sort(rng.choice(rows, min(len(rows), _SAMPLE_ROWS), replace=False))
            direction = _widest_direction(X[sample], rng)
            heights = _heights(X, rows, tilt, *direction)
            threshold = _threshold(heights, len(rows) * (n_cells // 2) // n_cells)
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


def _widest_direction(sample: Matrix, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """The largest entries of the first principal axis, roughly; zero if the rows are all alike."""
    sample = sample.astype(np.float64)
    sample /= largest(sample.data if sparse.issparse(sample) else sample) or 1.0
    mean = np.asarray(sample.mean(axis=0)).ravel()
    axis, scores = np.zeros(len(mean)), rng.standard_normal(sample.shape[0])
    for _ in range(_POWER_STEPS):
        axis = sample.T @ scores - mean * scores.sum()
        axis /= np.linalg.norm(axis) or 1.0
        scores = sample @ axis - mean @ axis
    n_dropped = max(0, len(axis) - _DIRECTION_ENTRIES)
    columns = np.argpartition(np.abs(axis), n_dropped)[n_dropped:].copy()
    return columns, axis[columns]


def _heights(X: Matrix, rows: Indices, tilt: Floats, columns: Indices, weights: Floats) -> Floats:
    direction = tilt.copy()
    direction[columns] += weights
    heights = np.empty(len(rows))
    if sparse.issparse(X):
        for part in chunks(len(rows), 16 * _BLOCK_VALUES / (1 + X.nnz / X.shape[0])):
            heights[part] = X[rows[part]] @ direction
    else:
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
