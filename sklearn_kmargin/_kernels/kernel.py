"""A kernel function, and the Gram operators that it gives for training and for prediction."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks
from . import _arrays
from .embedding import Embedding, row_sums
from .features import FeatureGram, LinearFeatures
from .fused import FusedGram
from .gram import Gram
from .stored import CachedGram, CallableGram, PrecomputedGram

KERNEL_NAMES = (
    "rbf",
    "poly",
    "linear",
    "laplacian",
    "sigmoid",
    "matern12",
    "matern32",
    "matern52",
    "precomputed",
)

# Cheaper entries are recomputed about as fast as memory could deliver them.
_WORTH_CACHING = 150
_SMALL_PROBLEM = 1024
# Sparse rows are made dense a block at a time only if they are this narrow.
_EXPLICIT_SPARSE_FEATURES = 1024
_PREDICTION_BYTES = 2**25


class Kernel(NamedTuple):
    function: str | Callable[..., Matrix]
    gamma: float | Floats = 1.0  # an array holds one value a feature, for WIDTH_KERNELS
    degree: int = 3
    coef0: float = 0.0

    def _fused(self, X: Matrix) -> FusedGram:
        return FusedGram(Embedding(str(self.function), self.gamma, self.degree, self.coef0, X))

    def gram(self, X: Matrix, cache_bytes: float = 0) -> Gram:
        """The Gram matrix of the rows of X, which may keep `cache_bytes` of itself."""
        if self.function == "precomputed":
            return PrecomputedGram(X)
        if self.function == "linear" and not (
            sparse.issparse(X) and X.shape[1] > _EXPLICIT_SPARSE_FEATURES
        ):
            X = X.astype(np.float64) if sparse.issparse(X) else np.ascontiguousarray(X, np.float64)
            return FeatureGram(LinearFeatures(X))
        if callable(self.function):
            return CachedGram(CallableGram(self.function, X), cache_bytes)
        gram = self._fused(X)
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


def scale_gamma(X: Matrix, weight: Floats) -> float:
    """1 / (n_features * X.var()), with each row counted as often as its weight says."""
    d = X.shape[1]
    share = weight / (weight.sum() * d)
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            values = X.data.astype(np.float64)
            mean = share @ row_sums(values, X.indptr)
            zeros = d - np.diff(X.indptr)
            variance = share @ (row_sums((values - mean) ** 2, X.indptr) + zeros * mean**2)
        else:
            # Sums about a point inside the data do not cancel, as sums about zero could.
            X = np.ascontiguousarray(X)
            origin = float(np.sort(X[np.argmax(weight)])[d // 2])
            mean, mean_square = _arrays.row_moments(X, origin) @ share
            variance = mean_square - mean**2
        gamma = 1 / (d * variance) if variance > 0 else 1.0
    vanishes = variance <= 0 and 0 < abs(X).max() < 1e-100
    if vanishes or not (np.isfinite(variance) and np.isfinite(gamma)):
        raise ValueError(
            'gamma="scale" cannot be computed: the variance of X overflows or underflows. '
            "Scale the features."
        )
    return float(gamma)
