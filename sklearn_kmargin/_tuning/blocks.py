"""The rows that are tuned on, and their division into blocks small enough to factorise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks, row_squares

_AXIS_ROWS = 400
_POWER_STEPS = 6


class Sample(NamedTuple):
    """Encoded rows with columns of about unit spread. Sparse rows share one scale."""

    X: Matrix
    # Standardised targets, or a column of -1 and +1 for each class. Shape (n, t).
    Y: Floats
    weight: Floats
    has_classes: bool
    # For each column, the number of the scale that it uses, or -1 if it is constant.
    groups: Indices


class Block(NamedTuple):
    """A few hundred rows, which are fitted apart from all others."""

    rows: Indices
    X: Floats
    Y: Floats
    weight: Floats
    has_classes: bool
    groups: Indices


def make_block(sample: Sample, rows: Indices, unit: float = 1.0) -> Block:
    X, used = sample.X[rows], sample.groups >= 0
    if sparse.issparse(X):
        # One scale sees distances only, and these few dense columns have the same ones.
        values, vectors = np.linalg.eigh((X @ X.T).toarray())
        X, groups = vectors * np.sqrt(np.maximum(values, 0)), np.zeros(len(rows), np.int64)
    else:
        X, groups = X[:, used], sample.groups[used]
    X = np.ascontiguousarray(unit * (X - X.mean(axis=0)))
    return Block(rows, X, sample.Y[rows], sample.weight[rows], sample.has_classes, groups)


def telling_rows(sample: Sample, count: int, rng: np.random.Generator) -> Indices:
    """Random rows in random order. Rare classes and unusual targets get a better chance."""
    n = len(sample.Y)
    if count >= n:
        return rng.permutation(n)
    surprise = row_squares(sample.Y - sample.Y.mean(axis=0))
    chance = surprise + (surprise.mean() or 1.0)
    return rng.permutation(rng.choice(n, count, replace=False, p=chance / chance.sum()))


def deal(rows: Indices, size: int) -> list[Indices]:
    """The fewest equal parts of at most `size` rows."""
    return np.array_split(rows, -(-len(rows) // size))


def local_rows(
    sample: Sample, scales: Floats, size: int, n_parts: int, rng: np.random.Generator
) -> list[Indices]:
    """At most `n_parts` disjoint neighbourhoods, which keep the density of the whole sample.

    The scaled rows are cut across their widest direction, and only those sides are cut again
    that hold one of a few random rows.
    """
    n = len(sample.Y)
    is_wanted = np.full(n, n <= size * n_parts)
    is_wanted[telling_rows(sample, min(n, 2 * n_parts), rng)] = True
    parts, pending = [], [np.arange(n)]
    while pending:
        rows = pending.pop()
        if (n_leaves := -(-len(rows) // size)) == 1:
            parts.append(rows)
            continue
        some = rng.choice(rows, min(len(rows), _AXIS_ROWS), replace=False)
        axis = _widest_axis(sample.X[some], scales, rng)
        heights = np.concatenate([sample.X[rows[part]] @ axis for part in chunks(len(rows), 2**14)])
        # Rounding must not decide the order of rows that tie.
        order = np.argsort(heights.astype(np.float32), kind="stable")
        sides = np.split(rows[order], [len(rows) * (n_leaves // 2) // n_leaves])
        pending += [np.sort(side) for side in sides if is_wanted[side].any()]
    return [parts[index] for index in rng.permutation(len(parts))[:n_parts]]


def _widest_axis(X: Matrix, scales: Floats, rng: np.random.Generator) -> Floats:
    """Roughly the first principal axis of the scaled rows, as weights on the unscaled columns."""
    axis, heights = np.zeros(X.shape[1]), rng.standard_normal(X.shape[0])
    for _ in range(_POWER_STEPS):
        axis = scales**2 * (X.T @ (heights - heights.mean()))
        axis /= np.linalg.norm(axis) or 1.0
        heights = X @ axis
    return axis
