"""Leverages in time and memory that are linear in the rows.

A row's leverage is the variance that a Gaussian process leaves at it, given the other curved rows
with their ridges as noise. The kernel is split into a low-rank part that all rows share, and a
remainder. Far rows speak only about the shared part, and their remainder counts as noise (Snelson
and Ghahramani, "Local and global sparse Gaussian process approximations"). A row whose remainder
matters gets a neighbourhood too, within which the kernel is exact.
"""

import math

import numpy as np

from .._kernels import BasisFeatures, Features, Gram, LinearFeatures, pivoted_cholesky
from .._solvers import Unbounded
from .._utils import linalg
from .._utils.arrays import Floats, Indices, Precision, chunks, row_squares
from .._utils.parallel import run_each
from .neighbourhoods import greatest, neighbourhoods

# The rank of the shared part and the rows that a cell borrows. Large fits can afford the most.
_RANKS, _BORROWED_ROWS = (128, 192), (192, 320)
# A row needs no neighbourhood if its remainder is at most this share of its residual.
_NEGLIGIBLE = 0.05
# Each doubling of a neighbourhood lowers the log leverage by about this share of the last fall.
_DECAY = 0.55


def local_leverages(
    gram: Gram, ridge: Floats, rows: Indices, fit_intercept: bool, cache_bytes: float
) -> Floats:
    """The leverages of `rows`, which hold all that are curved. The others' ridge is infinite."""
    size = np.count_nonzero(np.isfinite(ridge))
    rank = int(np.clip(size / 64, *_RANKS))
    # A kernel that was made in float32 needs more jitter. An indefinite one has no shared part.
    for attempt in (rank, 1e-10), (rank, 1e-6):
        try:
            return _Process(gram, ridge, rows, fit_intercept, cache_bytes, *attempt).leverages()
        except Unbounded:
            continue
    return _Process(gram, ridge, rows, fit_intercept, cache_bytes, 0, 1e-6).leverages()


def _factor(matrix: Floats) -> Floats:
    if matrix.size and not linalg.cholesky(matrix):
        raise Unbounded
    return matrix


def _shared_part(
    gram: Gram, curved: Indices, rank: int, jitter: float, rng: np.random.Generator
) -> Features:
    if not rank:
        return LinearFeatures(np.empty((gram.size, 0)))
    sample = np.sort(rng.choice(curved, min(len(curved), 4 * rank), replace=False))
    pivots, _, remainder = pivoted_cholesky(gram.take(sample), rank, rng)
    basis = sample[pivots]
    # With a little noise the pivots keep a remainder, by which they too find their neighbours.
    corner = gram.matrix(basis, basis)
    linalg.add_to_diagonal(corner, 0.05 * np.median(remainder) + jitter * corner.diagonal())
    return BasisFeatures(gram, basis, _factor(corner))


class _Process:
    """The shared part, with what all curved rows say about its weights and the intercept."""

    def __init__(
        self,
        gram: Gram,
        ridge: Floats,
        rows: Indices,
        fit_intercept: bool,
        cache_bytes: float,
        rank: int,
        jitter: float,
    ) -> None:
        self._gram, self._rows, self._fit_intercept = gram, rows, fit_intercept
        self._rng, self._curved = np.random.default_rng(0), np.isfinite(ridge).nonzero()[0]
        prior = np.abs(gram.diagonal)
        floor = jitter * (prior + np.median(prior[self._curved])) + 1e-100
        self._ridge = ridge + floor
        self._shared = shared = _shared_part(gram, self._curved, rank, jitter, self._rng)

        is_stored = 8 * gram.size * shared.rank <= cache_bytes / 4
        stored = np.empty((gram.size if is_stored else 0, shared.rank))
        self._remainder, self._noise = np.zeros(gram.size), np.full(gram.size, np.inf)
        self._precision = np.diag([1.0] * shared.rank + [0.0] * fit_intercept)
        for part in chunks(len(rows), 2048):
            some = rows[part]
            design = self._design(some)
            remainder = gram.diagonal[some] - row_squares(design[:, : shared.rank])
            if rank and (remainder < -100 * floor[some]).any():
                raise Unbounded
            self._remainder[some] = np.abs(remainder)
            self._noise[some] = self._ridge[some] + self._remainder[some]
            if is_stored:
                stored[some] = design[:, : shared.rank]
            self._add_evidence(self._precision, some, design, 1.0)
        if is_stored:
            self._shared = LinearFeatures(stored)
        is_coarse = np.median(self._remainder[rows]) > 1e-4 and gram.allows_single
        self._dtype: Precision = np.float32 if is_coarse else np.float64

    def _design(self, rows: Indices) -> Floats:
        block = self._shared.block(rows)
        return np.column_stack([block, np.ones(len(rows))]) if self._fit_intercept else block

    def _add_evidence(self, precision: Floats, rows: Indices, design: Floats, sign: float) -> None:
        weighted = design / np.sqrt(self._noise[rows])[:, None]
        linalg.add_gram(precision, weighted, sign, of_columns=True)

    def leverages(self) -> Floats:
        rows, factor = self._rows, _factor(self._precision.copy())
        variance = np.empty(len(rows))
        for part in chunks(len(rows), 2048):
            variance[part] = row_squares(linalg.whiten(self._design(rows[part]), factor))
        own_share, remainder = variance / self._noise[rows], self._remainder[rows]
        leverage = np.zeros(self._gram.size)
        leverage[rows] = variance / np.maximum(1 - own_share, 0.5) + remainder

        # A straight row's residual is about as large as the largest of a curved row.
        ridge = self._ridge[rows]
        ridge = np.where(np.isfinite(ridge), ridge, np.median(self._ridge[self._curved]))
        needy = rows[(own_share > 0.5) | (remainder > _NEGLIGIBLE * (ridge + leverage[rows]))]

        def refine(cell: Indices, around: Indices) -> None:
            is_curved = np.isfinite(self._ridge[cell])
            own, straight = cell[is_curved], cell[~is_curved]
            borrowed = self._most_telling(cell, around[~np.isin(around, own)])
            leverage[np.append(own, straight)] = self._within(own, straight, borrowed)

        cells = list(neighbourhoods(self._gram, needy, self._curved, self._rng))
        run_each(refine, cells, arguments=lambda pair: pair)
        return leverage[rows]

    def _most_telling(self, cell: Indices, around: Indices) -> Indices:
        """The rows around a cell that say most about its remainders, in descending order."""
        dtype = self._dtype
        told = self._gram.matrix(cell, around, dtype)
        own: Floats = self._shared.block(cell).astype(dtype, copy=False)
        told -= own @ self._shared.block(around).astype(dtype, copy=False).T
        told *= (self._noise[around] ** -0.5).astype(dtype)
        np.square(told, out=told)
        # Each row of the cell has one vote, and a large share of it counts for most.
        told *= 1 / (told.sum(axis=1, keepdims=True) + np.finfo(dtype).tiny)
        votes = np.einsum("ij,ij->j", told, told)
        count = int(np.clip(len(self._curved) / 32, *_BORROWED_ROWS))
        chosen = greatest(votes, min(count, len(around) - 1))  # a far row holds the intercept
        return around[chosen[np.argsort(-votes[chosen], kind="stable")]]

    def _within(self, own: Indices, straight: Indices, borrowed: Indices) -> Floats:
        """The leverages of a cell's curved rows, and then of its straight rows."""
        n_first = len(borrowed) // 2
        near = np.concatenate([borrowed[:n_first], own, borrowed[n_first:]])
        rows, size = np.append(near, straight), len(near)
        design, far = self._design(rows), self._precision.copy()
        self._add_evidence(far, near, design[:size], -1.0)
        # The covariance that the far rows leave: the remainder, and their doubt about the rest.
        covariance = self._gram.matrix(rows, rows)
        linalg.add_gram(covariance, design[:, : self._shared.rank], -1.0)
        linalg.add_gram(covariance, linalg.whiten(design, _factor(far)))
        linalg.add_to_diagonal(covariance[:size, :size], self._ridge[near])
        factor = _factor(covariance[:size, :size])

        # A factor's leading part is that of the leading rows, so two sizes cost no more than one.
        units = linalg.whiten(np.eye(len(own), size - n_first), factor[n_first:, n_first:])
        cross = linalg.whiten(covariance[size:, :size], factor)
        with_half, with_all = (
            np.append(
                1 / row_squares(units[:, : end - n_first]) - self._ridge[own],
                covariance.diagonal()[size:] - row_squares(cross[:, :end]),
            ).clip(min=1e-300)
            for end in (n_first + len(own), size)
        )
        # The leverage would go on falling if the neighbourhood went on doubling.
        doublings = math.log2(len(self._curved) / size)
        still_to_fall = _DECAY * (1 - _DECAY**doublings) / (1 - _DECAY)
        return with_all * np.clip(with_all / with_half, 0.5, 1) ** still_to_fall
