"""A kernel function, and the Gram operators that it gives for training and for prediction."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, chunks
from .._utils.threads import thread_count
from .embedding import WIDE, Embedding, column_centres
from .features import FeatureGram, LinearFeatures
from .forms import BuiltIn, built_in, columns_in_use, dot_product
from .fused import WIDEST_STRIP, DotProductGram, FusedGram
from .gram import Gram
from .pairwise import PairwiseGram, suits_pairs
from .remembered import KnownRows, RememberedGram
from .stored import CachedGram, CallableGram, PrecomputedGram, room_for_cache
from .summed import SumGram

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
    linear_weight: float | Floats = 0.0  # adds sum_j w_j x_j z_j to a built-in kernel
    origin: Floats | None = None  # subtracted from x and z in that sum and in the linear kernel

    @property
    def has_linear_part(self) -> bool:
        """Whether `linear_weight` adds a second kernel. The linear kernel just absorbs it."""
        return self.function != "linear" and bool(np.count_nonzero(self.linear_weight))

    @property
    def dot_weight(self) -> float | Floats:
        """The factor on x_j z_j: `linear_weight`, and one more in the linear kernel."""
        return self.linear_weight + (self.function == "linear")

    @property
    def joint_columns(self) -> Indices | None:
        """The columns that the kernel reads outside its linear part, or None for all."""
        return columns_in_use(self.gamma)

    def joint_rows(self, X: Matrix) -> Matrix:
        """X without the columns whose gamma is 0."""
        return X if self.joint_columns is None else self._built_in(X).selected(X)

    def centred(self, X: Matrix, rows: Indices) -> "Kernel":
        """With an origin amid these rows, which is better conditioned. An intercept absorbs it."""
        if sparse.issparse(X) and (self.function == "linear" or X.shape[1] > WIDE):
            return self
        has_dot_product = self.function == "linear" or self.has_linear_part
        return self._replace(origin=column_centres(X, rows)) if has_dot_product else self

    def features(self, X: Matrix) -> Matrix:
        """The rows whose plain dot products are the linear kernel's values."""
        if self.origin is not None:
            X = (X.toarray() if sparse.issparse(X) else X) - self.origin
        X = X.astype(np.float64) if sparse.issparse(X) else np.ascontiguousarray(X, np.float64)
        return scaled_columns(X, np.sqrt(self.dot_weight)) if np.any(self.linear_weight) else X

    def _built_in(self, X: Matrix) -> BuiltIn:
        if self.function == "linear":
            return dot_product(self.dot_weight, self.origin)
        return built_in(str(self.function), self.gamma, self.degree, self.coef0, X.shape[1])

    def _linear_part(self, X: Matrix) -> DotProductGram:
        return DotProductGram(Embedding(dot_product(self.linear_weight, self.origin), X))

    def gram(self, X: Matrix, cache_bytes: float = 0) -> Gram:
        """The Gram matrix of the rows of X, which may keep `cache_bytes` of itself."""
        joint = self._joint_gram(X, cache_bytes)
        return SumGram(joint, self._linear_part(X)) if self.has_linear_part else joint

    def _joint_gram(self, X: Matrix, cache_bytes: float) -> Gram:
        if self.function == "precomputed":
            return PrecomputedGram(X)
        if callable(self.function):
            if (whole := 8 * X.shape[0] ** 2) <= room_for_cache(whole, cache_bytes):
                return RememberedGram(KnownRows(CallableGram(self.function, X)))
            return CachedGram(CallableGram(self.function, X), cache_bytes)
        if self.function == "linear" and not sparse.issparse(X):
            return FeatureGram(LinearFeatures(self.features(X)))
        gram = _fused(self._built_in(X), X)
        if self.function == "linear" and X.shape[1] <= _EXPLICIT_SPARSE_FEATURES:
            gram.features = LinearFeatures(self.features(X))
        if isinstance(gram, DotProductGram):
            return gram
        if cache_bytes and gram.work_per_entry >= _WORTH_CACHING and gram.size > _SMALL_PROBLEM:
            return CachedGram(gram, cache_bytes)
        return gram

    def cross_grams(
        self, centres: Matrix, columns: Indices, X: Matrix, bytes_per_row: float, n_bytes: float
    ) -> Iterator[tuple[slice, Gram]]:
        """Cut X into pieces, and give the operator K[centres, piece] for each.

        A precomputed X holds the centres' values in `columns`. Without a linear part, the centres
        may be their `joint_rows`. The caller needs `bytes_per_row` for its own results, and all
        of a piece must fit in `n_bytes`.
        """
        if self.has_linear_part:
            linear, joint = self._linear_part(centres), self._replace(linear_weight=0.0)
            bytes_per_row += 32 * X.size / X.shape[0]
            for rows, cross in joint.cross_grams(centres, columns, X, bytes_per_row, n_bytes):
                yield rows, SumGram(cross, linear.against(X[rows]))
            return
        against: Callable[[Matrix], Gram]
        if self.function == "precomputed":
            width, against = len(columns), partial(CallableGram, _select_columns, columns)
        elif callable(self.function):
            width, against = 1, partial(CallableGram, self.function, centres)
        else:
            kernel = self._built_in(X)
            centres = kernel.selected(centres)
            has_room = X.shape[0] * (bytes_per_row + 8 * centres.shape[0]) <= n_bytes
            if suits_pairs(centres, X.shape[0]) and has_room and kernel.origin is None:
                yield slice(0, X.shape[0]), PairwiseGram(kernel, centres, X)
                return
            fused = _fused(kernel, centres)
            stays_sparse = sparse.issparse(X) and fused.is_sparse
            width, against = X.nnz / X.shape[0] if stays_sparse else centres.shape[1], fused.against
        n_rows = min(n_bytes / 2, _PREDICTION_BYTES) / (32 * width + bytes_per_row)
        # Threads share out a piece in strips, and none should wait for an odd one.
        even = WIDEST_STRIP * thread_count()
        for rows in chunks(X.shape[0], n_rows // even * even or n_rows):
            yield rows, against(X if rows.stop - rows.start == X.shape[0] else X[rows])


def _fused(kernel: BuiltIn, X: Matrix) -> FusedGram:
    embedding = Embedding(kernel, X)
    return DotProductGram(embedding) if embedding.form.is_dot_product else FusedGram(embedding)


def scaled_columns(X: Matrix, factors: float | Floats) -> Matrix:
    """A new dense or CSR matrix, each of whose columns is that of X times its factor."""
    if not sparse.issparse(X):
        return X * factors
    values = X.data * np.broadcast_to(factors, X.shape[1:])[X.indices]
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def _select_columns(values: Floats, columns: Indices) -> Floats:
    return values[:, columns]
