"""The rows that are tuned on, and their division into blocks small enough to factorise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Mask, Matrix, row_squares
from .._utils.leave_out import LeaveOut
from .._utils.partition import along_principal_axis, compact_parts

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
    joint: Floats
    linear: Floats
    linear_squares: Floats  # by column
    Y: Floats
    weight: Floats
    has_classes: bool
    joint_groups: Indices
    linear_groups: Indices
    leave_out: LeaveOut
    is_scored: Mask


def make_block(sample: Sample, rows: Indices, units: Floats) -> Block:
    """The centred rows, with each column in the unit of its scale."""
    leave_out = sample.leave_out.take(rows)
    is_scored = np.ones(len(rows), bool)
    if leave_out.labels is not None and not np.ptp(leave_out.labels):
        leave_out, is_scored = LeaveOut(), ~is_scored  # no other rows to predict these from
    elif leave_out.labels is not None and leave_out.kind == "time":
        order = leave_out.labels.argsort(kind="stable")
        is_scored = leave_out.like_new_rows(len(rows)) & (leave_out.labels > leave_out.labels.min())
        rows, leave_out, is_scored = rows[order], leave_out.take(order), is_scored[order]

    X, every_groups = sample.X[rows], [sample.joint_groups, sample.linear_groups]
    if sparse.issparse(X):
        # Sparse columns share their scales, which see inner products only. These have the same.
        values, vectors = np.linalg.eigh((X @ X.T).toarray())
        X = vectors * np.sqrt(np.maximum(values, 0))
        every_groups = [np.full(len(rows), groups.max()) for groups in every_groups]
    else:
        X = _on_grid(X)
    varies = np.ptp(X, axis=0) > 0
    X -= X.mean(axis=0)

    def part(groups: Indices) -> tuple[Floats, Indices]:
        used = (varies & (groups >= 0)).nonzero()[0]
        return X.take(used, axis=1) * units[groups[used]], groups[used]

    (joint, joint_groups), (linear, linear_groups) = map(part, every_groups)
    return Block(
        rows,
        joint,
        linear,
        row_squares(linear.T),
        _on_grid(sample.Y[rows]),
        _on_grid(sample.weight[rows]).clip(min=2.0**-20),
        sample.has_classes,
        joint_groups,
        linear_groups,
        leave_out,
        is_scored,
    )


def _on_grid(values: Floats) -> Floats:
    """A descent amplifies rounding, so the traces of a change of unit are rounded off first."""
    return np.rint(values * 2.0**20) * 2.0**-20


def usual_units(sample: Sample, rows: Indices) -> Floats:
    """The value of each scale where nothing is known.

    The joint kernel then sees two rows at a squared distance of 1 on average, and each scale of the
    linear part has an equal share of its prior variance.
    """
    block = make_block(sample, rows, np.ones(len(sample.kinds)))
    variances = np.bincount(block.linear_groups, block.linear_squares, len(sample.kinds))
    # A rare flag would otherwise get a huge weight.
    variances = (
        np.maximum(variances / len(rows), 0.25)
        * max(1, np.count_nonzero(sample.kinds))
        / _LINEAR_VARIANCE
    )
    joint_variance = 2 * max(block.joint.var(axis=0).sum(), 0.01)
    return np.where(sample.kinds == 0, joint_variance, variances) ** -0.5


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
    """At most `n_parts` disjoint neighbourhoods, which keep the density of the whole sample."""
    n = len(sample.Y)
    is_wanted = np.full(n, n <= size * n_parts)
    is_wanted[telling_rows(sample, min(n, 2 * n_parts), rng)] = True
    heights = along_principal_axis(sample.X, scales, rng)
    parts = list(compact_parts(np.arange(n), size, heights, is_wanted))
    return [parts[index] for index in rng.permutation(len(parts))[:n_parts]]
