"""Systems that are near (K + diag(ridge)) a + b = r and cheap to solve.

A low-rank factor takes the part of K that reaches far, and a linear part as it is. What that leaves
is local. If it is small beside the ridge, its diagonal stands in for it. Otherwise each group of
close rows is conditioned on the nearest rows before it, and on no others (Vecchia, "Estimation and
model identification for continuous spatial processes").
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels import Gram, LinearFeatures, pivoted_cholesky
from ..._utils import linalg
from ..._utils.arrays import Floats, Indices, chunks, row_squares
from ..._utils.partition import between_poles, compact_parts
from .systems import LowRankSystem, RidgeSystem, factorise

_GROUP, _NEIGHBOURS = 64, 192
_RANK_PER_ROOT, _MAX_RANK = 2.0, 3000  # the first is per root of the number of rows
# Without neighbours, the steps grow as the digits to be gained times the root of the remainder over
# the ridge. From this product on, neighbours save more than they cost.
_WORTH_NEIGHBOURS = 1.4
# Keeps the rounding errors of K - factor @ factor.T from making it indefinite.
_JITTER = 1e-11


class Preconditioners:
    """Makes preconditioners for one Gram matrix, in about `n_bytes`. They share their factor."""

    def __init__(self, gram: Gram, fit_intercept: bool, n_bytes: float) -> None:
        self._fit_intercept, self._n_bytes = fit_intercept, n_bytes
        n, n_floats, linear = gram.size, n_bytes / 8, gram.linear_part
        # The factor leaves room for blocks of itself, and for a few squares of its rank.
        self._room = 0.7 * n_floats / n
        self._max_rank = max(8, int(min(self._room, math.sqrt(n_floats) / 5, _MAX_RANK)))
        self._linear = linear if linear and 2 * linear.rank <= self._max_rank else None
        self._gram = gram.joint_part if self._linear else gram
        self._max_rank = min(self._max_rank // (2 if self._linear else 1), max(8, n // 3))
        # Products with sparse rows are so cheap that little work on a preconditioner is repaid.
        self._is_cheap = gram.sparse_rows is not None
        rank = 8 if self._is_cheap else math.ceil(_RANK_PER_ROOT * math.sqrt(n))
        self._rank = min(self._max_rank, rank)
        self._factorise()
        # Where the last doubling of the rank halved the remainder, one more beats neighbours.
        later = self._factor[:, self._own_rank // 2 : self._own_rank]
        self._is_smooth = bool(row_squares(later).sum() > self._remainder.sum())

    def _factorise(self) -> None:
        self._factor: Floats = np.empty((0, 0))  # makes room for the new one
        every = np.arange(self._gram.size)
        _, factor, self._remainder = pivoted_cholesky(
            self._gram, self._rank, np.random.default_rng(0)
        )
        self._own_rank = factor.shape[1]
        self._factor = np.hstack([factor, self._linear.block(every)]) if self._linear else factor

    def strengthen(self) -> None:
        """Double the rank, if there is room and anything is left to explain."""
        self._is_smooth = False
        if self._own_rank == self._rank < self._max_rank:
            self._rank = min(self._max_rank, 2 * self._rank)
            self._factorise()

    def make(self, rows: Indices, ridge: Floats, digits: float) -> RidgeSystem:
        """A preconditioner that repays its cost while the residual loses this many digits."""
        gram = self._gram
        ridge = ridge + _JITTER * np.abs(gram.diagonal[rows])

        def is_slow() -> bool:
            return digits * math.sqrt(np.mean(self._remainder[rows] / ridge)) > _WORTH_NEIGHBOURS

        if self._is_smooth and is_slow():
            self.strengthen()
        factor, remainder = self._factor, self._remainder[rows]
        # Where memory is short, the groups shrink.
        share = min(1.0, (self._room - factor.shape[1]) / (_GROUP + _NEIGHBOURS))
        if is_slow() and share > 1 / 8 and not self._is_cheap:
            by_row = np.zeros(gram.size)
            by_row[rows] = ridge
            own = factor[:, : self._own_rank]
            pairs = _neighbourhoods(gram, rows, by_row, share)
            groups = [_conditioned(gram, own, by_row, *pair) for pair in pairs]
            return _VecchiaSystem(groups, factor, rows, self._fit_intercept)
        curvature, n_bytes = 1 / (ridge + remainder), self._n_bytes / 6
        return LowRankSystem(LinearFeatures(factor), rows, curvature, self._fit_intercept, n_bytes)


class _Group(NamedTuple):
    """Some rows of a sparse matrix W, for which W' W is about the remainder's inverse."""

    columns: Indices
    values: Floats


class _VecchiaSystem(RidgeSystem):
    """The system for factor @ factor.T + inv(W' W), by Woodbury's identity."""

    def __init__(
        self, groups: list[_Group], factor: Floats, rows: Indices, fit_intercept: bool
    ) -> None:
        self.size, self.fit_intercept = len(rows), fit_intercept
        self._groups, self._factor, self._rows = groups, factor, rows
        core = np.eye(factor.shape[1])
        for part in chunks(len(groups), 8):
            whitened = np.vstack([values @ factor[columns] for columns, values in groups[part]])
            linalg.add_gram(core, whitened, of_columns=True)
        core += np.tril(core, -1).T
        self._core = factorise(core, core.diagonal().copy(), 0.0)

    def _precision(self, sides: Floats) -> Floats:
        out = np.zeros(sides.shape)
        for columns, values in self._groups:
            out[columns] += values.T @ (values @ sides[columns])
        return out

    def divide(self, rhs: Floats) -> Floats:
        sides = np.zeros((len(self._factor), *rhs.shape[:-1]))
        sides[self._rows] = rhs.T
        weights = linalg.cholesky_solve(self._core, (self._precision(sides).T @ self._factor).T)
        return np.ascontiguousarray(self._precision(sides - self._factor @ weights)[self._rows].T)


def _neighbourhoods(
    gram: Gram, rows: Indices, ridge: Floats, share: float
) -> list[tuple[Indices, Indices]]:
    """Groups of close rows, each with the earlier rows that are nearest to any of its own."""
    gram, count = gram.joint_part, int(share * _NEIGHBOURS)
    lengths = np.sqrt(np.abs(gram.diagonal)) + 1e-150
    is_unit = gram.allows_single and np.allclose(lengths, 1)

    def cosines(some: Indices, others: Indices) -> Floats:
        if is_unit:
            return gram.matrix(some, others, np.float32)
        return gram.matrix(some, others) / lengths[some, None] / lengths[others]

    def remoteness(pole: int, others: Indices) -> Floats:
        return np.log(np.maximum(cosines(np.array([pole]), others)[0], 1e-30)) ** 2

    def nearest(group: Indices, earlier: Indices) -> Indices:
        if len(earlier) <= count:
            return earlier
        # Each row measures in units of its own least distance, so that one in a sparse region gets
        # as many neighbours as one in a dense region.
        closeness = cosines(group, earlier)
        closeness -= 1
        noise = ridge[group] / (lengths[group] ** 2 + ridge[group])
        unit = np.abs(closeness.max(axis=1)) + noise + 1e-6
        closeness *= (1 / unit).astype(closeness.dtype)[:, None]
        return earlier[np.argpartition(closeness.max(axis=0), -count)[-count:]]

    heights = between_poles(remoteness, np.random.default_rng(0))
    groups = list(compact_parts(rows, int(share * _GROUP), heights))
    order, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
    return [(group, nearest(group, order[:at])) for group, at in zip(groups, starts, strict=False)]


def _conditioned(
    gram: Gram, factor: Floats, ridge: Floats, rows: Indices, neighbours: Indices
) -> _Group:
    """The last rows of the inverse Cholesky factor of the remainder on these few rows."""
    columns = np.concatenate([neighbours, rows])
    block, known = gram.matrix(columns, columns), factor[columns]
    block -= known @ known.T
    linalg.add_to_diagonal(block, ridge[columns])
    root = factorise(block, np.abs(gram.diagonal[columns]), 0.0)
    last = np.eye(len(columns), len(rows), -len(neighbours))
    return _Group(columns, linalg.triangular_solve(root, last, transpose=True).T)
