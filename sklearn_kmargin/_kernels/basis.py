"""Greedy bases by randomly pivoted Cholesky, and the features that they span.

Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky: practical approximation of a kernel
matrix with few entry evaluations". A model's basis also ranks the draws by how much they explain,
after Smola and Schölkopf, "Sparse greedy matrix approximation for machine learning".
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._utils import linalg
from .._utils.arrays import Floats, Indices, chunks, largest, row_squares
from .._utils.memory import require_memory
from .features import FeatureGram, Features, weighted_moments
from .gram import Gram

_PIVOTS_PER_ROUND = 96
# For a model's basis: this many are drawn for each pivot, and judged on this many other rows.
_DRAWS_PER_PIVOT, _SCORING_ROWS = 4, 1024
# A row whose share of its diagonal is smaller than this is in the span, up to rounding.
_IN_SPAN = 1e-12
# Among candidates drawn together, one must keep this share of its residual to be taken.
_INDEPENDENT = 0.1


class LowRank(NamedTuple):
    """K is about factor @ factor.T + diag(remainder), and exactly so on the pivots."""

    pivots: Indices
    factor: Floats
    remainder: Floats


def pivoted_cholesky(
    gram: Gram, max_rank: int, rng: np.random.Generator, draws_per_pivot: int = 1
) -> LowRank:
    """Draw pivots in proportion to what is unexplained, and keep the draws that explain most."""
    rows, diagonal = np.arange(gram.size), np.maximum(gram.diagonal, 0)
    factor, remainder = np.empty((gram.size, max_rank)), diagonal.copy()
    pivots = np.empty(max_rank, np.int64)
    rank = 0
    while rank < max_rank and (unexplained := remainder.sum()) > 0:
        draws = rng.random(_PIVOTS_PER_ROUND * draws_per_pivot) * unexplained
        drawn = np.unique(np.searchsorted(np.cumsum(remainder), draws).clip(max=gram.size - 1))
        if draws_per_pivot > 1:
            drawn = _greatest_gains(gram, drawn, factor[:, :rank], remainder, rng)
        known = factor[drawn, :rank]
        chosen, corner = _independent(gram.matrix(drawn, drawn) - known @ known.T, diagonal[drawn])
        if not len(chosen):
            remainder[drawn] = 0  # only rounding made them look new
            continue
        chosen = chosen[: max_rank - rank]
        new, count = drawn[chosen], len(chosen)

        # Pieces keep the temporary columns small beside the factor, and let Ctrl-C through.
        for part in chunks(gram.size, 2048):
            columns = gram.matrix(rows[part], new)
            linalg.add_product(columns, factor[part, :rank], known[chosen], -1.0, transpose_b=True)
            factor[part, rank : rank + count] = linalg.whiten(columns, corner[:count, :count])
            remainder[part] -= row_squares(columns)
        pivots[rank : rank + count] = new
        remainder[new] = 0
        remainder[remainder <= _IN_SPAN * diagonal] = 0
        rank += count
    return LowRank(pivots[:rank], factor[:, :rank], remainder)


def _greatest_gains(
    gram: Gram, drawn: Indices, factor: Floats, remainder: Floats, rng: np.random.Generator
) -> Indices:
    """The draws that explain most of other rows. Drawing alone favours lone, outlying rows."""
    sample = rng.choice(gram.size, min(gram.size, _SCORING_ROWS), replace=False)
    residual = gram.matrix(drawn, sample)
    linalg.add_product(residual, factor[drawn], factor[sample], -1.0, transpose_b=True)
    residual[drawn[:, None] == sample] = 0
    gain = row_squares(residual) / np.maximum(remainder[drawn], 1e-300)
    return drawn[np.argsort(-gain, kind="stable")[:_PIVOTS_PER_ROUND]]


def _independent(residual: Floats, diagonal: Floats) -> tuple[Indices, Floats]:
    """The candidates that are not near copies of each other, and their Cholesky factor."""
    usable = np.flatnonzero(residual.diagonal() > _IN_SPAN * diagonal)
    if not len(usable):
        return usable, np.empty((0, 0))
    scale = np.sqrt(residual.diagonal()[usable])
    correlation = residual[np.ix_(usable, usable)] / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1.0)  # or rounding would pick the first pivot
    corner, order, count, _ = dpstrf(correlation, tol=_INDEPENDENT, lower=True)
    order = order[:count] - 1
    return usable[order], np.ascontiguousarray(np.tril(corner[:count, :count]) * scale[order, None])


class BasisFeatures(Features):
    """Coordinates in the span of some rows: Phi = K[:, basis] @ inv(factor).T, never stored."""

    def __init__(
        self, gram: Gram, basis: Indices, factor: Floats, rows: Indices | None = None
    ) -> None:
        self._gram, self.basis, self._factor = gram, basis, factor
        self._rows = np.arange(gram.size) if rows is None else rows
        self.size, self.rank = len(self._rows), len(basis)

    def take(self, rows: Indices) -> Features:
        return BasisFeatures(self._gram, self.basis, self._factor, self._rows[rows])

    def extended(self, gram: Gram, places: Indices) -> "BasisFeatures":
        """The same coordinates for all rows of a larger matrix, which has ours at `places`."""
        return BasisFeatures(gram, places[self.basis], self._factor)

    def _values(self, rows: Indices) -> Floats:
        return self._gram.matrix(self._rows[rows], self.basis)

    def block(self, rows: Indices) -> Floats:
        return linalg.whiten(self._values(rows), self._factor)

    def squares_bound(self) -> float:
        return self._gram.largest_entry

    def moments(self, rows: Indices, weight: Floats) -> tuple[Floats, Floats]:
        # Whitening the sums in place of each row halves the work, but squares the conditioning.
        squares = self._factor.diagonal() ** 2
        top = largest(squares)
        is_safe = self.rank and 1e-4 * top < squares.min() and weight.sum() * top < 1e8
        if len(rows) < 2 * self.rank or not is_safe:
            return super().moments(rows, weight)
        second, first = weighted_moments(
            self._values, self.rank, rows, weight, self.rows_per_block()
        )
        second = linalg.whiten(linalg.whiten(second, self._factor).T.copy(), self._factor)
        return second, linalg.triangular_solve(self._factor, first)

    def expansion(self, weights: Floats) -> Floats:
        """The coefficients on the basis rows of the function with these weights."""
        return linalg.triangular_solve(self._factor, weights, transpose=True)

    def weights(self, expansion: Floats) -> Floats:
        return expansion @ self._factor

    def apply(self, weights: Floats, rows: Indices) -> Floats:
        return self._gram.product(self.expansion(weights).T, self.basis, self._rows[rows]).T

    def collect(self, coef: Floats, rows: Indices) -> Floats:
        sums = self._gram.product(coef, self._rows[rows], self.basis)
        return linalg.triangular_solve(self._factor, sums.T).T


def choose_basis(gram: Gram, n_basis: int, rng: np.random.Generator) -> BasisFeatures:
    """At most `n_basis` rows, chosen from a subsample when there are many."""
    n = gram.size
    n_basis = min(n_basis, n)
    n_candidates = min(n, max(4 * n_basis, 4096))
    n_bytes = 8.0 * n_basis * (n_candidates + 3 * n_basis)
    require_memory(n_bytes, f"n_basis={n_basis}", "Lower n_basis.")
    candidates, rank = np.sort(rng.choice(n, n_candidates, replace=False)), -1
    while True:
        pivots, factor, _ = pivoted_cholesky(gram.take(candidates), n_basis, rng, _DRAWS_PER_PIVOT)
        features = BasisFeatures(gram, candidates[pivots], np.tril(factor[pivots]))
        if features.rank == n_basis or n_candidates == n or features.rank <= rank:
            return features
        # The subsample is spanned, but it may have missed rare rows that are not.
        rank = features.rank
        remainder = gram.diagonal - FeatureGram(features).diagonal
        outside = np.flatnonzero(remainder > 100 * _IN_SPAN * gram.diagonal)
        if not len(outside):
            return features
        farthest = outside[np.argsort(-remainder[outside])[: n_candidates - rank]]
        candidates = np.union1d(features.basis, farthest)
