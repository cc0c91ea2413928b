"""An approximate inverse of K + diag(ridge), in time and memory that are linear in the rows.

A low-rank factor F takes the part of K that reaches far, and a linear part as it is. What that
leaves is local. So each group of close rows is conditioned on the nearest rows before it, and on no
others (Vecchia, "Estimation and model identification for continuous spatial processes"). That gives
a sparse matrix W, for which W' W is about the inverse of the remainder plus the ridge.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from ..._kernels import Gram, pivoted_cholesky
from ..._utils import linalg
from ..._utils.arrays import Floats, Indices, Mask, Matrix, Precision, chunks, row_squares, spaced
from ..._utils.parallel import run_each
from ..._utils.partition import along_principal_axis, compact_parts, greatest
from .systems import RidgeSystem, factorise, single_error

# A row needs no neighbours if its remainder is at most this share of its ridge.
_NEGLIGIBLE = 0.1
# A group's neighbours are chosen from this many groups: those nearest to as many of its rows.
_CHOICE = 28
_LANDMARKS = 64  # rows that give a user's kernel its coordinates
# The relative error that float32 may add to the inverse.
_ACCURACY = 0.02


class Split(NamedTuple):
    """K = factor @ factor.T + a remainder, which is what the leading columns leave of `gram`."""

    gram: Gram
    factor: Floats
    rank: int  # the number of those columns; the others are a linear part
    remainder: Floats  # its diagonal

    @classmethod
    def of(cls, gram: Gram, rank: int, most_linear: float) -> "Split":
        """A linear part with more columns than `most_linear` is treated like the rest of K."""
        linear = gram.linear_part
        linear = linear if linear and linear.rank <= most_linear else None
        gram = gram.joint_part if linear else gram
        _, own, remainder = pivoted_cholesky(gram, rank, np.random.default_rng(0))
        factor = np.hstack([own, linear.block(np.arange(gram.size))]) if linear else own
        return cls(gram, factor, own.shape[1], remainder)

    def is_local(self, ridge: Floats) -> Mask:
        """Which rows need neighbours."""
        return self.remainder > _NEGLIGIBLE * ridge

    def take(self, rows: Indices) -> "Split":
        return Split(self.gram.take(rows), self.factor[rows], self.rank, self.remainder[rows])


class Band(NamedTuple):
    """The rows of W for one group, which are zero but in these columns."""

    columns: Indices
    values: Matrix


def precision_for(gram: Gram, rows: Indices, ridge: Floats) -> Precision:
    return np.float32 if single_error(gram, rows, ridge) <= _ACCURACY else np.float64


def bands(
    split: Split, rows: Indices, ridge: Floats, is_curved: Mask, size: int, dtype: Precision
) -> Iterator[Band]:
    """W for these rows, in groups of up to `size` that have as many neighbours.

    `ridge` and `is_curved` cover all of the Gram matrix. Only curved rows serve as neighbours.
    """
    gram, own, remainder = split.gram, split.factor[:, : split.rank], split.remainder
    typical = np.where(is_curved, ridge, np.median(ridge[rows[is_curved[rows]]]))
    is_local, is_curved = split.is_local(typical)[rows], is_curved[rows]
    for part in chunks(len(alone := rows[~is_local]), 2048):
        roots = (ridge[alone[part]] + remainder[alone[part]]) ** -0.5
        yield Band(alone[part], sparse.diags_array(roots, dtype=dtype))
    if not is_local.any():
        return

    def conditioned(group: Indices, around: Indices) -> Band:
        """The last rows of the inverse Cholesky factor on the group and its neighbours."""
        columns = np.append(_nearest(gram.joint_part, group, around, size), group)
        block, known = gram.matrix(columns, columns, dtype), own[columns].astype(dtype, copy=False)
        if dtype is np.float32:  # far below its rounding, but it keeps out slow subnormal numbers
            block += 1e-10 * float(block[0, 0])
        linalg.add_product(block, known, known, -1.0, transpose_b=True)
        linalg.add_to_diagonal(block, ridge[columns])
        root = factorise(block, np.abs(gram.diagonal[columns]), 0.0)
        last = np.eye(len(columns), len(group), len(group) - len(columns), dtype, order="F")
        return Band(columns, linalg.triangular_solve(root, last, transpose=True).T)

    tiers = is_curved & ~is_local, is_curved & is_local, ~is_curved & is_local
    groups = _groups(_coordinates(gram.joint_part), size, *(rows[tier] for tier in tiers))
    while batch := list(islice(groups, 8)):
        yield from run_each(conditioned, batch, arguments=lambda pair: pair)


def cosines(gram: Gram, rows: Indices, others: Indices, dtype: Precision) -> Floats:
    """Between rows in the kernel's space; in float32 only where the kernel allows it."""
    values = gram.matrix(rows, others, dtype if gram.allows_single else np.float64)
    own, theirs = (np.abs(gram.diagonal[some]).clip(min=1e-100) for some in (rows, others))
    if (own != 1).any() or (theirs != 1).any():
        values /= np.sqrt(own)[:, None]
        values /= np.sqrt(theirs)
    return values


def _coordinates(gram: Gram) -> Matrix:
    """The kernel's own. For a user's kernel, the distances from some rows that its values imply."""
    if (points := gram.points) is not None:
        return points
    rows = np.arange(gram.size)
    nearness = np.abs(cosines(gram, rows, rows[spaced(gram.size, _LANDMARKS)], np.float64))
    return np.sqrt(-np.log(nearness.clip(1e-300, 1)))


def _groups(
    points: Matrix, size: int, alone: Indices, curved: Indices, straight: Indices
) -> Iterator[tuple[Indices, Indices]]:
    """Groups of the `curved` rows and then of the `straight` ones, each with the rows around it.

    Those are taken from the rows that are `alone`, and from earlier groups of curved rows.
    """
    heights = along_principal_axis(points, None, np.random.default_rng(0))
    first, middle, last = (
        list(compact_parts(rows, size, heights)) if len(rows) else []
        for rows in (alone, curved, straight)
    )
    sources = first + middle
    sizes = np.array([len(group) for group in sources])
    means = (1 / sizes).repeat(sizes), np.concatenate(sources), np.append(0, sizes.cumsum())
    centres = sparse.csr_array(means, (len(sources), points.shape[0])) @ points
    squares = row_norms(centres, squared=True)
    for index, group in enumerate(middle + last, len(first)):
        some = points[group[spaced(len(group), _CHOICE)]]
        distances = (squares - 2 * safe_sparse_dot(some, centres.T, dense_output=True))[:, :index]
        lags = (distances - distances.min(axis=1, keepdims=True, initial=np.inf)).min(axis=0)
        yield group, np.concatenate([group[:0], *(sources[i] for i in greatest(-lags, _CHOICE))])


def _nearest(gram: Gram, group: Indices, around: Indices, count: int) -> Indices:
    if len(around) <= count:
        return around
    # Each row measures in units of its own least distance, so that one in a sparse region gets as
    # many neighbours as one in a dense region, unless all rows are far from it.
    distance = np.abs(cosines(gram, group, around, np.float32))
    distance += 1e-20
    distance = np.reciprocal(distance, out=distance)
    distance -= 1
    distance *= 1 / distance.min(axis=1, keepdims=True).clip(1e-6, 10)
    return around[greatest(-distance.min(axis=0), count)]


class VecchiaInverse:
    """The inverse of `VecchiaSystem` on all rows, as W' W - O O', which gives its `diagonal`.

    That takes one pass over W. So `root` need not be a list, unless `apply` is called.
    """

    def __init__(self, factor: Floats, root: Iterable[Band], fit_intercept: bool) -> None:
        (n, rank), self._root = factor.shape, root
        self.diagonal, self._outer = np.zeros(n), np.zeros((n, rank + fit_intercept), factor.dtype)
        # The intercept is one more column of the factor, with a flat prior.
        core = np.diag([1.0] * rank + [0.0] * fit_intercept)
        for columns, values in root:
            shared = np.ones((len(columns), len(core)), factor.dtype)
            shared[:, :rank] = factor[columns]
            whitened = values @ shared
            linalg.add_gram(core, whitened.astype(np.float64, copy=False), of_columns=True)
            self._outer[columns] += values.T @ whitened
            self.diagonal[columns] += (values * values).sum(axis=0)
        linalg.whiten(self._outer, _root_of(core).astype(factor.dtype))
        self.diagonal -= row_squares(self._outer)

    def apply(self, rhs: Floats) -> Floats:
        """The product with each row of a matrix."""
        sides = np.ascontiguousarray(rhs.T, self._outer.dtype)
        image = _precision(self._root, sides) - self._outer @ (self._outer.T @ sides)
        return np.ascontiguousarray(image.T, np.float64)


def _precision(root: Iterable[Band], sides: Floats) -> Floats:
    """W' W @ sides, in the precision of the sides."""
    out = np.zeros_like(sides)
    for columns, values in root:
        values = values.astype(sides.dtype, copy=False)
        out[columns] += values.T @ (values @ sides[columns])
    return out


def _root_of(core: Floats) -> Floats:
    core += np.tril(core, -1).T
    return factorise(core, core.diagonal().copy(), 0.0)


class VecchiaSystem(RidgeSystem):
    """The system for factor @ factor.T + inv(W' W) on some rows, by Woodbury's identity."""

    def __init__(
        self, factor: Floats, root: Iterable[Band], rows: Indices, fit_intercept: bool
    ) -> None:
        self.size, self.fit_intercept = len(rows), fit_intercept
        self._root, self._factor, self._rows = list(root), factor, rows
        core = np.eye(factor.shape[1])
        for columns, values in self._root:
            linalg.add_gram(core, values @ factor[columns], of_columns=True)
        self._core = _root_of(core)

    def divide(self, rhs: Floats) -> Floats:
        sides = np.zeros((len(self._factor), *rhs.shape[:-1]))
        sides[self._rows] = rhs.T
        weights = linalg.cholesky_solve(
            self._core, (_precision(self._root, sides).T @ self._factor).T
        )
        return np.ascontiguousarray(
            _precision(self._root, sides - self._factor @ weights)[self._rows].T
        )
