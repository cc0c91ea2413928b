"""Kernels with an explicit feature map, whose products take time linear in the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from .._utils import linalg
from .._utils.arrays import Floats, Indices, Matrix, Precision, chunks, row_squares
from .embedding import overflow_error
from .gram import BLOCK_ENTRIES, Gram

# Below this density, a product of sparse matrices beats BLAS on their dense copies.
_THIN = 0.03
# From this rank on, copying one triangle of a matrix is cheaper than computing it.
_WORTH_MIRRORING = 64


class Features(ABC):
    """A matrix Phi of shape (size, rank), so that f = Phi @ weights and ||f|| = |weights|."""

    size: int
    rank: int

    @abstractmethod
    def take(self, rows: Indices) -> "Features": ...

    @abstractmethod
    def block(self, rows: Indices) -> Floats:
        """Phi[rows], as a new C-contiguous array."""

    @abstractmethod
    def apply(self, weights: Floats, rows: Indices) -> Floats:
        """Phi[rows] @ weights, for a vector or a matrix."""

    @abstractmethod
    def collect(self, coef: Floats, rows: Indices) -> Floats:
        """coef @ Phi[rows], for a vector or a matrix."""

    def squares_bound(self) -> float | None:
        """A bound on the rows' squared norms, where that is far cheaper than the norms."""
        return None

    def moments(self, rows: Indices, weight: Floats) -> tuple[Floats, Floats]:
        """Phi' diag(weight) Phi and weight @ Phi, over some rows."""
        return weighted_moments(self.block, self.rank, rows, weight, self.rows_per_block())

    def rows_per_block(self) -> int:
        return max(256, 16 * BLOCK_ENTRIES // max(self.rank, 1))


def weighted_moments(
    block_of: Callable[[Indices], Floats], width: int, rows: Indices, weight: Floats, step: int
) -> tuple[Floats, Floats]:
    second, first = np.zeros((width, width)), np.zeros(width)
    for part in chunks(len(rows), step):
        root, block = np.sqrt(weight[part]), block_of(rows[part])
        block *= root[:, None]
        linalg.add_gram(second, block, of_columns=True)
        first += root @ block
    return second + np.tril(second, -1).T, first


class LinearFeatures(Features):
    """The columns of X themselves."""

    def __init__(self, X: Matrix) -> None:
        self._X = X
        self.size, self.rank = X.shape

    def take(self, rows: Indices) -> Features:
        return LinearFeatures(self._X[rows])

    def block(self, rows: Indices) -> Floats:
        return self._X[rows].toarray() if sparse.issparse(self._X) else self._X[rows]

    def _worth_gathering(self, rows: Indices) -> bool:
        return 4 * len(rows) < self.size

    def apply(self, weights: Floats, rows: Indices) -> Floats:
        return self._X[rows] @ weights if self._worth_gathering(rows) else (self._X @ weights)[rows]

    def collect(self, coef: Floats, rows: Indices) -> Floats:
        if self._worth_gathering(rows):
            return coef @ self._X[rows]
        spread = np.zeros((*coef.shape[:-1], self.size))
        spread[..., rows] = coef
        return spread @ self._X

    def moments(self, rows: Indices, weight: Floats) -> tuple[Floats, Floats]:
        if not (sparse.issparse(self._X) and self._X.nnz < _THIN * self.size * self.rank):
            return super().moments(rows, weight)
        second = np.zeros((self.rank, self.rank))
        for part in chunks(len(rows), 8 * self.rows_per_block()):
            block = sparse.csr_array(self._X[rows[part]])
            second += (block.T @ block.multiply(weight[part, None])).toarray()
        return second, self.collect(weight, rows)


class RowsOf(Features):
    """Some rows of other features, which are not copied."""

    def __init__(self, base: Features, rows: Indices) -> None:
        self._base, self._rows = base, rows
        self.size, self.rank = len(rows), base.rank

    def take(self, rows: Indices) -> Features:
        return RowsOf(self._base, self._rows[rows])

    def block(self, rows: Indices) -> Floats:
        return self._base.block(self._rows[rows])

    def apply(self, weights: Floats, rows: Indices) -> Floats:
        return self._base.apply(weights, self._rows[rows])

    def collect(self, coef: Floats, rows: Indices) -> Floats:
        return self._base.collect(coef, self._rows[rows])

    def moments(self, rows: Indices, weight: Floats) -> tuple[Floats, Floats]:
        return self._base.moments(self._rows[rows], weight)


class FeatureGram(Gram):
    """K = Phi @ Phi.T."""

    features: Features
    is_semidefinite = True

    def __init__(self, features: Features) -> None:
        self.features, self.size = features, features.size
        self.work_per_entry = 2.0 * features.rank + 2

    @cached_property
    def diagonal(self) -> Floats:
        rows, out = np.arange(self.size), np.empty(self.size)
        for part in chunks(self.size, self.features.rows_per_block()):
            out[part] = row_squares(self.features.block(rows[part]))
        if not out.max() < 1e150:
            raise overflow_error()
        return out

    @property
    def largest_entry(self) -> float:
        return self.features.squares_bound() or super().largest_entry

    def take(self, rows: Indices) -> Gram:
        return FeatureGram(self.features.take(rows))

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        step = self.features.rows_per_block()
        out[:, : len(targets)] = 0
        if self.features.rank >= _WORTH_MIRRORING and np.array_equal(sources, targets):
            return self._fill_symmetric(out, sources)
        for right in chunks(len(targets), step):
            columns = self.features.block(targets[right])
            for left in chunks(len(sources), step):
                rows = self.features.block(sources[left])
                linalg.add_product(out[left, right], rows, columns, transpose_b=True)

    def _fill_symmetric(self, out: Floats, rows: Indices) -> None:
        parts = list(chunks(len(rows), self.features.rows_per_block()))
        for index, right in enumerate(parts):
            columns = self.features.block(rows[right])
            linalg.add_gram(out[right, right], columns)
            for left in parts[index + 1 :]:
                block = self.features.block(rows[left])
                linalg.add_product(out[left, right], block, columns, transpose_b=True)
        for part in chunks(len(rows), 64):
            out[: part.start, part] = out[part, : part.start].T
            out[part, part] = np.tril(out[part, part]) + np.tril(out[part, part], -1).T

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        return self.features.apply(self.features.collect(coef, sources).T, targets).T
