"""Leverages in time and memory that are linear in the rows.

A row's leverage is the variance that a Gaussian process leaves at it, given the other curved rows
with their ridges as noise. The kernel is split into a low-rank part that all rows share, and a
remainder. Far rows speak only about the shared part, and their remainder counts as noise (Snelson
and Ghahramani, "Local and global sparse Gaussian process approximations"). A row whose remainder
matters gets a neighbourhood too, within which the kernel is exact.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._kernels import BasisFeatures, Features, Gram, LinearFeatures, pivoted_cholesky
from .._solvers import Unbounded
from .._utils import linalg
from .._utils.arrays import Floats, Indices, Precision, chunks, row_squares
from .._utils.parallel import run_each
from .neighbourhoods import greatest, neighbourhoods


class _Effort(NamedTuple):
    rank: int  # of the shared part
    n_around: int  # the rows that a cell chooses from
    n_borrowed: int  # those that it takes
    jitter: float = 1e-10


_EFFORTS = _Effort(64, 2048, 192), _Effort(128, 2048, 256), _Effort(192, 4096, 512)
# A fit in which one row of the kernel takes this many operations can afford to skip the first.
_COSTLY_ROW = 4e5
# The next effort is made if extrapolation takes more than this share off the residuals.
_DOUBTFUL = 0.18
# A row needs no neighbourhood if its remainder is at most this share of its residual.
_NEGLIGIBLE = 0.05
# Rows outside a neighbourhood repeat each other, so their effect grows only as a logarithm. With
# this factor, measured on real data, the leverages are seldom too low.
_NOVELTY = 1.15
_BLOCK_ROWS = 2048


def local_leverages(
    gram: Gram, ridge: Floats, coef: Floats, fit_intercept: bool, cache_bytes: float
) -> Floats:
    """The leverages of the rows that are curved, with a finite ridge, or have a coefficient."""
    is_curved = np.isfinite(ridge)
    rows = (is_curved | (coef != 0)).nonzero()[0]

    def attempt(effort: _Effort) -> tuple[Floats, Floats]:
        return _Process(gram, ridge, rows, fit_intercept, cache_bytes, effort).leverages()

    def with_effort(effort: _Effort) -> tuple[Floats, Floats]:
        # A kernel that was made in float32 needs more jitter. An indefinite one shares no part.
        for jitter in effort.jitter, 1e-6:
            with suppress(Unbounded):
                return attempt(effort._replace(jitter=jitter))
        return attempt(effort._replace(rank=0, jitter=1e-6))

    def residual(leverage: Floats) -> float:
        return float(np.linalg.norm(coef[is_curved] * (ridge + leverage)[is_curved]))

    is_costly = is_curved.sum() * gram.work_per_entry > _COSTLY_ROW
    for effort in _EFFORTS[1:] if is_costly else _EFFORTS:
        found, extrapolated = with_effort(effort)
        if residual(extrapolated) >= (1 - _DOUBTFUL) * residual(found):
            break
    return extrapolated


def _factor(matrix: Floats) -> Floats:
    if matrix.size and not linalg.cholesky(matrix):
        raise Unbounded
    return matrix


def _shared_part(
    gram: Gram, curved: Indices, effort: _Effort, rng: np.random.Generator
) -> Features:
    nothing = LinearFeatures(np.empty((gram.size, 0)))
    if not effort.rank:
        return nothing
    sample = np.sort(rng.choice(curved, min(len(curved), 16 * effort.rank), replace=False))
    pivots, _, remainder = pivoted_cholesky(gram.take(sample), effort.rank, rng)
    basis = sample[pivots]
    # With a little noise the pivots keep a remainder, by which they too find their neighbours.
    corner = gram.matrix(basis, basis)
    linalg.add_to_diagonal(corner, 0.05 * np.median(remainder) + effort.jitter * corner.diagonal())
    return BasisFeatures(gram, basis, _factor(corner)) if len(basis) else nothing


class _Process:
    """The shared part, with what all curved rows say about its weights and the intercept."""

    def __init__(
        self,
        gram: Gram,
        ridge: Floats,
        rows: Indices,
        fit_intercept: bool,
        cache_bytes: float,
        effort: _Effort,
    ) -> None:
        self._gram, self._rows, self._effort = gram, rows, effort
        self._fit_intercept, self._rng = fit_intercept, np.random.default_rng(0)
        self._curved, prior = np.isfinite(ridge).nonzero()[0], np.abs(gram.diagonal)
        floor = effort.jitter * (prior + np.median(prior[self._curved])) + 1e-100
        self._ridge = ridge + floor
        self._shared = self._rough = shared = _shared_part(gram, self._curved, effort, self._rng)

        is_stored = 12 * gram.size * shared.rank <= cache_bytes / 4
        stored = np.zeros((gram.size if is_stored else 0, shared.rank))
        self._remainder, self._noise = np.zeros(gram.size), np.full(gram.size, np.inf)
        self._precision = np.diag([1.0] * shared.rank + [0.0] * fit_intercept)
        for part in chunks(len(rows), _BLOCK_ROWS):
            some = rows[part]
            design = self._design(some)
            remainder = gram.diagonal[some] - row_squares(design[:, : shared.rank])
            if shared.rank and (remainder < -100 * floor[some]).any():
                raise Unbounded
            self._remainder[some] = np.abs(remainder)
            self._noise[some] = self._ridge[some] + self._remainder[some]
            self._add_evidence(self._precision, some, design, 1.0)
            if is_stored:
                stored[some] = design[:, : shared.rank]
        # To choose neighbours float32 will do, unless its rounding drowns the remainder.
        is_coarse = gram.allows_single and np.median(self._remainder[rows]) > 1e-4
        self._dtype: Precision = np.float32 if is_coarse else np.float64
        if is_stored:
            self._shared = LinearFeatures(stored)
            self._rough = LinearFeatures(stored.astype(self._dtype, copy=False))

    def _design(self, rows: Indices) -> Floats:
        block = self._shared.block(rows)
        return np.column_stack([block, np.ones(len(rows))]) if self._fit_intercept else block

    def _add_evidence(self, precision: Floats, rows: Indices, design: Floats, sign: float) -> None:
        weighted = design / np.sqrt(self._noise[rows])[:, None]
        linalg.add_gram(precision, weighted, sign, of_columns=True)

    def leverages(self) -> tuple[Floats, Floats]:
        """As found, and extrapolated to the rows that the neighbourhoods lack."""
        variance, factor = np.zeros(self._gram.size), _factor(self._precision.copy())
        for part in chunks(len(self._rows), _BLOCK_ROWS):
            some = self._rows[part]
            variance[some] = row_squares(linalg.whiten(self._design(some), factor))
        own_share = variance / self._noise
        found = variance / np.maximum(1 - own_share, 0.5) + self._remainder
        extrapolated = found.copy()

        # A straight row's residual is at least about that of a curved row.
        is_curved = np.isfinite(self._ridge)
        ridge = np.where(is_curved, self._ridge, np.median(self._ridge[self._curved]))
        is_needy = (own_share > 0.5) | (self._remainder > _NEGLIGIBLE * (ridge + found))

        def refine(cell: Indices, around: Indices) -> None:
            own, straight = cell[is_curved[cell]], cell[~is_curved[cell]]
            cell = np.append(own, straight)
            borrowed, unheard = self._most_telling(cell, around[~np.isin(around, own)])
            with_half, found[cell] = self._within(own, straight, borrowed)
            # The rows that were not borrowed would lower the leverage as the last ones did.
            last_fall = np.clip(found[cell] / with_half, 0.5, 1)
            extrapolated[cell] = found[cell] * last_fall ** np.minimum(
                _NOVELTY * np.log1p(unheard), 4
            )

        # The fewer rows are needy, the further each can afford to look.
        needy = is_needy.nonzero()[0]
        n_around = int(self._effort.n_around * min(len(self._rows) / (len(needy) + 1), 4))
        cells = list(neighbourhoods(self._gram, needy, self._curved, n_around, self._rng))
        run_each(refine, cells, arguments=lambda pair: pair)
        return found, extrapolated

    def _most_telling(self, cell: Indices, around: Indices) -> tuple[Indices, Floats]:
        """The rows around a cell that say most about its remainders, in descending order.

        Also how much the others say about each row, over what the second half of these say.
        """
        dtype = self._dtype
        told = self._gram.matrix(cell, around, dtype)
        own: Floats = self._rough.block(cell).astype(dtype, copy=False)
        told -= own @ self._rough.block(around).astype(dtype, copy=False).T
        told *= (self._noise[around] ** -0.5).astype(dtype)
        np.square(told, out=told)
        # Each row of the cell has one vote, and a large share of it counts for most.
        told *= 1 / (told.sum(axis=1, keepdims=True) + np.finfo(dtype).tiny)
        votes = np.einsum("ij,ij->j", told, told)
        # At least one row stays far, to hold the intercept.
        chosen = greatest(votes, max(0, min(self._effort.n_borrowed, len(around) - 1)))
        chosen = chosen[np.argsort(-votes[chosen], kind="stable")]
        groups = np.zeros((2, len(around)), dtype)
        groups[0], groups[0, chosen], groups[1, chosen[len(chosen) // 2 :]] = 1, 0, 1
        by_others, by_second_half = groups @ told.T
        return around[chosen], by_others / (by_second_half + 1e-9)

    def _within(self, own: Indices, straight: Indices, borrowed: Indices) -> list[Floats]:
        """The leverages of a cell's rows, given the first half of the borrowed rows, and all."""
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
        return [
            np.append(
                1 / row_squares(units[:, : end - n_first]) - self._ridge[own],
                covariance.diagonal()[size:] - row_squares(cross[:, :end]),
            ).clip(min=1e-300)
            for end in (n_first + len(own), size)
        ]
