"""Systems that are near (K + diag(ridge)) a + b = r and cheap to solve.

Each has a low-rank part of K. If the remainder is small beside the ridge, its diagonal stands in
for it, and otherwise Vecchia's approximation.
"""

import math

import numpy as np

from ..._kernels import Gram, LinearFeatures
from ..._utils.arrays import Floats, Indices, row_squares
from .systems import LowRankSystem, RidgeSystem
from .vecchia import Split, VecchiaSystem, bands, precision_for

_NEIGHBOURS = 192
_RANK_PER_ROOT, _MAX_RANK = 2.0, 3000  # the first is per root of the number of rows
# Without neighbours, the steps grow as the digits to be gained times the root of the remainder over
# the ridge. From this product on, neighbours save more than they cost.
_WORTH_NEIGHBOURS = 1.4
# Keeps the rounding errors of K - factor @ factor.T from making it indefinite.
_JITTER = 1e-11


class Preconditioners:
    """Makes preconditioners for one Gram matrix, in about `n_bytes`. They share their factor."""

    def __init__(self, gram: Gram, fit_intercept: bool, n_bytes: float) -> None:
        self._gram, self._fit_intercept, self._n_bytes = gram, fit_intercept, n_bytes
        n, n_floats, linear = gram.size, n_bytes / 8, gram.linear_part
        # The factor leaves room for blocks of itself, and for a few squares of its rank.
        self._room = 0.7 * n_floats / n
        width = max(8, int(min(self._room, math.sqrt(n_floats) / 5, _MAX_RANK)))
        self._most_linear = width // 2
        has_linear = linear is not None and linear.rank <= self._most_linear
        self._max_rank = min(width // 2 if has_linear else width, max(8, n // 3))
        # Products with sparse rows are so cheap that little work on a preconditioner is repaid.
        self._is_cheap = gram.sparse_rows is not None
        rank = 8 if self._is_cheap else math.ceil(_RANK_PER_ROOT * math.sqrt(n))
        self._rank = min(self._max_rank, rank)
        self._split = split = Split.of(gram, self._rank, self._most_linear)
        # Where the last doubling of the rank halved the remainder, one more beats neighbours.
        later = split.factor[:, split.rank // 2 : split.rank]
        self._is_smooth = bool(row_squares(later).sum() > split.remainder.sum())

    def strengthen(self) -> None:
        """Double the rank, if there is room and anything is left to explain."""
        self._is_smooth = False
        if self._split.rank == self._rank < self._max_rank:
            self._rank = min(self._max_rank, 2 * self._rank)
            del self._split  # makes room for the new one
            self._split = Split.of(self._gram, self._rank, self._most_linear)

    def make(self, rows: Indices, ridge: Floats, digits: float) -> RidgeSystem:
        """A preconditioner that repays its cost while the residual loses this many digits."""
        ridge = ridge + _JITTER * np.abs(self._split.gram.diagonal[rows])

        def is_slow() -> bool:
            ratio = np.mean(self._split.remainder[rows] / ridge)
            return digits * math.sqrt(ratio) > _WORTH_NEIGHBOURS

        if self._is_smooth and is_slow():
            self.strengthen()
        _, factor, _, remainder = self._split
        # Where memory is short, the groups shrink.
        size = int(min(_NEIGHBOURS, (self._room - factor.shape[1]) / 2))
        if is_slow() and size > _NEIGHBOURS / 8 and not self._is_cheap:
            by_row = np.zeros(len(factor))
            by_row[rows] = ridge
            dtype = precision_for(self._split.gram, rows, ridge)
            root = bands(self._split, rows, by_row, np.ones(len(factor), bool), size, dtype)
            return VecchiaSystem(factor, root, rows, self._fit_intercept)
        curvature, n_bytes = 1 / (ridge + remainder[rows]), self._n_bytes / 6
        return LowRankSystem(LinearFeatures(factor), rows, curvature, self._fit_intercept, n_bytes)
