"""The rows that are tuned on, and their division into blocks small enough to factorise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, row_squares
from .._utils.leave_out import LeaveOut
from .._utils.partition import along_principal_axis, compact_parts

BLOCK_ROWS = 256
# The linear part's usual variance, as a share of the noise's.
_LINEAR_VARIANCE = 0.3


class Sample(NamedTuple):
    """Encoded rows, whose joint columns have about unit spread."""

    X: Matrix
    # Standardised targets, or a column of -1 and +1 for each class. Shape (n, t).
    Y: Floats
    weight: Floats
    has_classes: bool
    # For each column, the number of the scale that it has in the joint kernel, and of that in the
    # linear part, which are numbered on from the first. It is -1 where the column takes no part.
    joint_groups: Indices
    linear_groups: Indices
    # For each scale its kind: 0 in the joint kernel, and from 1 on in the linear part.
    kinds: Indices
    leave_out: LeaveOut = LeaveOut()

    def take(self, rows: Indices) -> "Sample":
        return self._replace(
            X=self.X[rows],
            Y=self.Y[rows],
            weight=self.weight[rows],
            leave_out=self.leave_out.take(rows),
        )


class Block(NamedTuple):
    """A few hundred rows, which are fitted apart from all others."""

    rows: Indices
    X: Floats  # centred
    Y: Floats
    weight: Floats
    has_classes: bool
    # The rows between two cuts are left out together. Those before the first are not scored.
    cuts: Indices
    is_time: bool
    # The joint kernel's columns and then the linear part's, with their scales' numbers and their
    # sums of squares.
    n_joint: int
    columns: Indices
    groups: Indices
    squares: Floats
    units: Floats  # of the scales


def make_block(sample: Sample, rows: Indices, units: Floats) -> Block:
    (kind, labels, first_forecast), cuts = sample.leave_out.take(rows), np.arange(len(rows) + 1)
    if labels is not None:
        rows, labels = rows[labels.argsort(kind="stable")], np.sort(labels)
        cuts = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
        if kind == "time" or len(cuts) == 2:  # the first part has no others to be predicted from
            cuts = cuts[1:][cuts[1:] >= labels.searchsorted(first_forecast)]

    X, groups = sample.X[rows], np.array([sample.joint_groups, sample.linear_groups])
    if sparse.issparse(X):
        # Sparse columns share their scales, which see inner products only. These have the same.
        values, vectors = np.linalg.eigh((X @ X.T).toarray())
        X = np.multiply(vectors, np.sqrt(np.maximum(values, 0)), order="C")
        groups = groups.max(axis=1, keepdims=True).repeat(len(rows), axis=1)
    else:
        X = _on_grid(X)
    X -= X.mean(axis=0)
    squares = row_squares(X.T)
    is_used = (groups >= 0) & (squares > 0)
    part, columns = is_used.nonzero()
    Y, weight = _on_grid(sample.Y[rows]), _on_grid(sample.weight[rows]).clip(min=2.0**-20)
    used = int(np.sum(part == 0)), columns.copy(), groups[is_used], squares[columns]
    return Block(rows, X, Y, weight, sample.has_classes, cuts, kind == "time", *used, units)


def _on_grid(values: Floats) -> Floats:
    """A descent amplifies rounding, so the traces of a change of unit are rounded off first."""
    values = np.multiply(values, 2.0**20, order="C")
    return np.multiply(np.rint(values, out=values), 2.0**-20, out=values)


def usual_units(sample: Sample, rows: Indices) -> Floats:
    """The value of each scale where nothing is known.

    The joint kernel then sees two rows at a squared distance of 1 on average, and each scale of the
    linear part has an equal share of its prior variance.
    """
    block, is_linear = make_block(sample, rows, np.ones(len(sample.kinds))), sample.kinds > 0
    variances = np.bincount(block.groups, block.squares / len(rows), len(is_linear))
    joint = 2 * max(variances[~is_linear].sum(), 0.01)
    # A rare flag would otherwise get a huge weight.
    linear = np.maximum(variances, 0.25) * is_linear.sum() / _LINEAR_VARIANCE
    return np.where(is_linear, linear, joint) ** -0.5


def telling_rows(sample: Sample, count: int, rng: np.random.Generator) -> Indices:
    """Random rows in random order. Rare classes and unusual targets get a better chance."""
    n = len(sample.Y)
    if count >= n:
        return rng.permutation(n)
    surprise = row_squares(sample.Y - sample.Y.mean(axis=0))
    waits = rng.exponential(size=n) / (surprise + (surprise.mean() or 1.0))
    return rng.permutation(np.sort(waits.argpartition(count)[:count]))


def deal(rows: Indices, size: int) -> list[Indices]:
    """The fewest equal parts of at most `size` rows."""
    return np.array_split(rows, -(-len(rows) // size))


def local_rows(
    sample: Sample, scales: Floats, size: int, n_parts: int, rng: np.random.Generator
) -> list[Indices]:
    """At most `n_parts` disjoint neighbourhoods, which keep the density of the whole sample."""
    n = len(sample.Y)
    is_wanted = np.full(n, n <= size * n_parts)
    is_wanted[telling_rows(sample, min(n, 2 * n_parts), rng)] = True
    heights = along_principal_axis(sample.X, scales, rng)
    parts = list(compact_parts(np.arange(n), size, heights, is_wanted))
    return [parts[index] for index in rng.permutation(len(parts))[:n_parts]]
