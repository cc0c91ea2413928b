"""A kernel function, and the Gram operators that it gives for training and for prediction."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks
from .._utils.threads import memory_share
from .embedding import Embedding
from .features import FeatureGram, LinearFeatures
from .forms import BuiltIn, built_in
from .fused import DotProductGram, FusedGram
from .gram import Gram
from .pairwise import PairwiseGram, suits_pairs
from .remembered import KnownRows, RememberedGram
from .stored import CachedGram, CallableGram, PrecomputedGram

KERNEL_NAMES = (
    "rbf",
    "poly",
    "linear",
    "laplacian",
    "sigmoid",
    "cosine",
    "chi2",
    "matern12",
    "matern32",
    "matern52",
    "precomputed",
)

# Entries that take fewer operations than this are recomputed as fast as a cache delivers them.
_WORTH_CACHING = 150
# A problem with no more rows than this is solved from one block, which a cache would only copy.
_SMALL_PROBLEM = 1024
# Solvers that work on explicit features form a dense matrix of them, so sparse rows offer their
# columns as features only up to this many.
_EXPLICIT_SPARSE_FEATURES = 1024
_PREDICTION_BYTES = 2**25


class Kernel(NamedTuple):
    """A kernel by its name or as a callable k(X, Z), with its parameters."""

    function: str | Callable[..., Matrix]
    gamma: float | Floats = 1.0  # an array holds one value a feature, for WIDTH_KERNELS
    degree: int = 3
    coef0: float = 0.0

    def _built_in(self, X: Matrix) -> BuiltIn:
        return built_in(str(self.function), self.gamma, self.degree, self.coef0, X.shape[1])

    def _fused(self, X: Matrix) -> FusedGram:
        embedding = Embedding(self._built_in(X), X)
        return DotProductGram(embedding) if embedding.form.is_dot_product else FusedGram(embedding)

    def gram(self, X: Matrix, cache_bytes: float = 0) -> Gram:
        """The Gram matrix of the rows of X, which may keep `cache_bytes` of itself."""
        if self.function == "precomputed":
            return PrecomputedGram(X)
        if callable(self.function):
            if 8 * X.shape[0] ** 2 <= cache_bytes * memory_share():
                return RememberedGram(KnownRows(CallableGram(self.function, X)))
            return CachedGram(CallableGram(self.function, X), cache_bytes)
        if self.function == "linear" and not sparse.issparse(X):
            return FeatureGram(LinearFeatures(np.ascontiguousarray(X, np.float64)))
        gram = self._fused(X)
        if self.function == "linear" and X.shape[1] <= _EXPLICIT_SPARSE_FEATURES:
            gram.features = LinearFeatures(X.astype(np.float64))
        if isinstance(gram, DotProductGram):
            return gram
        if cache_bytes and gram.work_per_entry >= _WORTH_CACHING and gram.size > _SMALL_PROBLEM:
            return CachedGram(gram, cache_bytes)
        return gram

    def cross_grams(
        self, centres: Matrix, columns: Indices, X: Matrix, bytes_per_row: float, n_bytes: float
    ) -> Iterator[tuple[slice, Gram]]:
        """Cut X into pieces, and give the operator K[centres, piece] for each.

        A precomputed X holds the centres' values in `columns`. The caller needs `bytes_per_row`
        for its own results, and all of a piece must fit in `n_bytes`.
        """
        if self.function == "precomputed":
            width = len(columns)
        elif callable(self.function):
            width = 1
        elif suits_pairs(centres, X.shape[0]) and (
            X.shape[0] * (bytes_per_row + 8 * centres.shape[0]) <= n_bytes
        ):
            yield slice(0, X.shape[0]), PairwiseGram(self._built_in(X), centres, X)
            return
        else:
            fused = self._fused(centres)
            stays_sparse = sparse.issparse(X) and fused.is_sparse
            width = X.nnz / X.shape[0] if stays_sparse else X.shape[1]
        n_rows = min(n_bytes / 2, _PREDICTION_BYTES) / (32 * width + bytes_per_row)
        for rows in chunks(X.shape[0], n_rows):
            piece = X if rows.stop - rows.start == X.shape[0] else X[rows]
            if self.function == "precomputed":
                yield rows, CallableGram(_select_columns, columns, piece)
            elif callable(self.function):
                yield rows, CallableGram(self.function, centres, piece)
            else:
                yield rows, fused.against(piece)


def _select_columns(values: Floats, columns: Indices) -> Floats:
    return values[:, columns]
