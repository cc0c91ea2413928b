"""Cutting rows into compact parts of bounded size, by halving them along a line."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .arrays import Floats, Indices, Mask, Matrix, chunks, largest
from .threads import checkpoint

# Where some rows lie on the line across which they are to be cut.
Heights: TypeAlias = Callable[[Indices], Floats]

AXIS_ROWS = 512  # enough to find the direction in which rows spread most
_POWER_STEPS = 8


def greatest(values: Floats, count: int) -> Indices:
    """The positions of the `count` greatest values, in no order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(-values, count)[:count]


def rows_below_cut(n_rows: int, size: int) -> int:
    """The cut that leaves a whole number of equally full parts on either side; 0 if none is due."""
    n_parts = -(-n_rows // size)
    return n_rows * (n_parts // 2) // n_parts


def compact_parts(
    rows: Indices, size: int, heights: Heights, is_wanted: Mask | None = None
) -> Iterator[Indices]:
    """The fewest equal parts of at most `size` rows. Parts that follow each other lie close.

    With `is_wanted`, a mask over all rows, only the parts that hold such a row are made.
    """
    pending = [rows]
    while pending:
        checkpoint()
        rows = pending.pop()
        if not (cut := rows_below_cut(len(rows), size)):
            yield rows
            continue
        sides = np.split(rows[np.argsort(heights(rows), kind="stable")], [cut])[::-1]
        pending += [np.sort(side) for side in sides if is_wanted is None or is_wanted[side].any()]


def along_principal_axis(X: Matrix, scales: Floats | None, rng: np.random.Generator) -> Heights:
    """Heights for the rows of X, with each column multiplied by its scale."""

    def heights(rows: Indices) -> Floats:
        sample = X[rng.choice(rows, min(len(rows), AXIS_ROWS), replace=False)]
        axis, (columns, entries) = np.zeros(X.shape[1]), principal_axis(sample, scales, rng)
        axis[columns] = entries if scales is None else entries * scales[columns]
        parts = [X[rows[part]] @ axis for part in chunks(len(rows), 2**14)]
        return np.concatenate(parts).astype(np.float32)  # or rounding would order rows that tie

    return heights


def principal_axis(
    sample: Matrix, scales: Floats | None, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """The columns in use and, roughly, the first principal axis of the scaled rows in them.

    The axis is zero if the rows are all alike.
    """
    n_rows, n_features = sample.shape
    if sparse.issparse(sample):  # only the columns in use take any time
        used, indices = np.unique(sample.indices, return_inverse=True)
        values = sample.data * (1.0 if scales is None else scales[sample.indices])
        sample = sparse.csr_array((values, indices, sample.indptr), (n_rows, max(len(used), 1)))
    else:
        used, sample = np.arange(n_features), sample * (1.0 if scales is None else scales)
    sample = sample.astype(np.float64)
    sample /= largest(sample.data if sparse.issparse(sample) else sample) or 1.0
    mean = np.asarray(sample.mean(axis=0)).ravel()
    axis, scores = np.zeros(len(mean)), rng.standard_normal(n_rows)
    for _ in range(_POWER_STEPS):
        axis = sample.T @ scores - mean * scores.sum()
        axis /= np.linalg.norm(axis) or 1.0
        scores = sample @ axis - mean @ axis
    return used.astype(np.int64), axis[: len(used)]
