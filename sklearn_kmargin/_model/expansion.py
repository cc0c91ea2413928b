"""A fitted function f + b for each output: made from solutions, and evaluated at new rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels import BasisFeatures, Kernel, LinearFeatures
from .._kernels.centred import CentredGram
from .._kernels.kernel import scaled_columns
from .._solvers import Solutions, Start
from .._utils.arrays import Floats, Indices, Matrix, chunks, narrowed
from .._utils.memory import require_memory
from .layout import Layout
from .training import Training

_PIECE_VALUES = 2**19


class Expansion(NamedTuple):
    kernel: Kernel
    layout: Layout
    support: Indices
    vectors: Matrix  # the rows in `support`
    dual_coef: Floats
    intercept: Floats
    weights: Matrix | None  # of the features if the kernel is linear, dense or sparse
    has_basis: bool
    tol: float
    cache_bytes: float
    # The weights of a linear part, like `weights`. The linear kernel has them in `weights` itself.
    linear_coef: Matrix | None = None
    joint_vectors: Matrix | None = None  # the kernel's `joint_rows` of `vectors`, if they are kept

    def pieces(self, X: Matrix, allow_float32: bool) -> Iterator[tuple[slice, Floats]]:
        """The raw values of X, a column for each output, in pieces that keep memory bounded."""
        n, layout, cache_bytes = X.shape[0], self.layout, self.cache_bytes
        width, bytes_per_row = math.ceil(X.size / n), 64 * layout.n_outputs
        if self.weights is not None or not len(self.support):
            for rows in chunks(n, min(cache_bytes / 2, 2**25) / (16 * width + bytes_per_row)):
                yield rows, self._dot(X[rows], self.weights) + self.intercept
            return
        if callable(self.kernel.function):
            bytes_per_row += 16 * (width + len(self.support))  # its argument and its result
        joint = self.kernel
        if self.linear_coef is not None:
            joint, bytes_per_row = joint._replace(linear_weight=0.0), bytes_per_row + 16 * width
        vectors = self.vectors if self.joint_vectors is None else self.joint_vectors
        grams = joint.cross_grams(vectors, self.support, X, bytes_per_row, cache_bytes)
        may_round, is_single = allow_float32 and X.dtype == np.float32, None
        for rows, cross in grams:
            if may_round and is_single is None:
                # A few remote vectors make most of the error, so only those need float64.
                is_single = cross.single_sources(self.dual_coef, self.tol / 2)
            values = layout.expand(self.dual_coef, cross, rows.stop - rows.start, is_single)
            if self.linear_coef is not None:
                values = values + self._dot(X[rows], self.linear_coef)
            yield rows, values + self.intercept

    def _dot(self, X: Matrix, weights: Matrix | None) -> Floats:
        if weights is None:  # there are no support vectors
            return np.zeros((X.shape[0], self.layout.n_outputs))
        if not (sparse.issparse(X) and sparse.issparse(weights)):
            return X @ weights.T
        narrow, columns = narrowed(X)
        return (narrow @ narrowed(weights, columns)[0].T).toarray()

    def reordered(self, order: Indices) -> "Expansion":
        """The same function, with its support vectors in another order."""
        labels = self.layout.labels
        return self._replace(
            layout=self.layout._replace(labels=None if labels is None else labels[order]),
            support=self.support[order],
            vectors=self.vectors[order] if self.vectors.shape[0] else self.vectors,
            dual_coef=self.dual_coef.take(order, axis=1),
            joint_vectors=None,
        )

    def starts(self, training: Training) -> list[Start]:
        """This function as a first guess for another fit, if it has that fit's shape."""
        n, parts = len(training.targets.y), training.targets.subproblems
        features, kernel = training.gram.features, training.kernel
        if self.layout.n_outputs != len(parts.constants) or self.support.max(initial=0) >= n:
            return []
        if isinstance(features, BasisFeatures):
            basis = training.targets.live[features.basis]
            if self.layout.labels is not None or not np.array_equal(np.sort(basis), self.support):
                return []

        def start(output: int, rows: Indices) -> Start:
            coef, intercept = np.zeros(n), float(self.intercept[output])
            columns, values = self.layout.of_output(self.dual_coef, output)
            coef[self.support[columns]] = values
            if isinstance(features, BasisFeatures):
                return Start(np.zeros(len(rows)), intercept, features.weights(coef[basis]))
            if kernel.origin is not None:
                intercept += float(coef @ training.X @ (kernel.dot_weight * kernel.origin))
            return Start(coef[rows], intercept)

        return list(map(start, parts.outputs, np.split(parts.rows, parts.bounds[1:-1])))


def expansion_of(training: Training, solutions: Solutions) -> Expansion:
    targets, kernel, parts = training.targets, training.kernel, training.targets.subproblems
    outputs, rows, coef = _terms(training, solutions)
    is_used = np.zeros(len(targets.y), bool)
    is_used[rows] = True
    support, columns = is_used.nonzero()[0], (is_used.cumsum() - 1)[rows]

    has_basis, n_outputs = training.options.n_basis is not None, len(parts.constants)
    layout = Layout(n_outputs, n_outputs)
    if n_outputs > 1 and not (has_basis or targets.columns):
        layout = Layout(n_outputs, int(targets.y.max()), targets.y[support])
    dual_coef, intercept = np.zeros((layout.n_rows, len(support))), parts.constants.copy()
    dual_coef[layout.rows_for(outputs, columns), columns] = coef
    intercept[parts.outputs], weights = solutions.intercept, None
    if isinstance(training.gram, CentredGram):
        offsets = training.gram.offsets[targets.live.searchsorted(rows)]
        intercept -= np.bincount(outputs, coef * offsets, n_outputs)
    if kernel.function == "linear" or kernel.has_linear_part:
        weights = _linear_weights(training, solutions, outputs, rows, coef)
        if kernel.origin is not None:
            intercept -= weights @ kernel.origin
    if not (np.isfinite(dual_coef).all() and np.isfinite(intercept).all()):
        raise ValueError("The coefficients overflow. Scale the data, or raise lam (lower C).")
    vectors = np.empty((0, 0)) if kernel.function == "precomputed" else training.X[support]
    return Expansion(
        kernel=kernel._replace(origin=None),
        layout=layout,
        support=support,
        vectors=vectors,
        dual_coef=dual_coef,
        intercept=intercept,
        weights=None if kernel.has_linear_part else weights,
        has_basis=has_basis,
        tol=training.tol,
        cache_bytes=training.options.cache_bytes,
        linear_coef=weights if kernel.has_linear_part else None,
    )


def compact(weights: Matrix) -> Matrix:
    """Sparse weights stay sparse if most columns are unused; otherwise dense ones are faster."""
    is_thin = 8 * weights.nnz < math.prod(weights.shape)
    return sparse.csr_array(weights) if is_thin else weights.toarray()


def _terms(training: Training, solutions: Solutions) -> tuple[Indices, Indices, Floats]:
    """The output, training row and coefficient of every term of the expansion."""
    parts, features = training.targets.subproblems, training.gram.features
    if not isinstance(features, BasisFeatures):
        used = solutions.coef != 0
        return parts.entry_outputs()[used], parts.rows[used], solutions.coef[used]
    weights = np.array([solutions[index].weights for index in range(len(parts.outputs))])
    rows = np.tile(training.targets.live[features.basis], len(weights))
    return parts.outputs.repeat(features.rank), rows, features.expansion(weights.T).T.ravel()


def _linear_weights(
    training: Training, solutions: Solutions, outputs: Indices, rows: Indices, coef: Floats
) -> Matrix:
    """The weights of the columns in the kernel's dot product, be that a part of it or all."""
    parts, X, kernel = training.targets.subproblems, training.X, training.kernel
    shape = len(parts.constants), X.shape[1]
    terms = sparse.csr_array((coef, (outputs, rows)), (shape[0], X.shape[0]))
    has_own_weights = isinstance(training.gram.features, LinearFeatures)
    if sparse.issparse(X) and kernel.origin is None and not has_own_weights:
        if X.shape[1] <= X.nnz:
            return compact(scaled_columns(terms @ X, kernel.dot_weight))
        narrow, columns = narrowed(X)  # or the product would take time for every empty column
        sums = terms @ narrow
        sums = sparse.csr_array((sums.data, columns[sums.indices], sums.indptr), shape)
        return compact(scaled_columns(sums, kernel.dot_weight))
    require_memory(8.0 * shape[0] * shape[1], "coef_", "Use fewer features or classes.")
    # A solver's own weights stay accurate where the coefficients of the rows cancel.
    known = {
        parts.outputs[index]: solution.weights
        for index, solution in solutions.unbatched.items()
        if has_own_weights and solution.weights is not None
    }
    weights = np.zeros(shape)
    if len(known) < len(parts.outputs):
        weights = _centred_sums(terms, X, kernel.origin) * kernel.dot_weight
    for output, own in known.items():
        weights[output] = own * np.sqrt(kernel.dot_weight)
    return weights


def _centred_sums(terms: Matrix, X: Matrix, origin: Floats | None) -> Floats:
    """terms @ (X - origin), without a copy of X."""
    total = np.zeros((terms.shape[0], X.shape[1]))
    if sparse.issparse(X):
        total += (terms @ X).toarray()
        if origin is not None:
            full = origin.nonzero()[0]
            total[:, full] = _centred_sums(terms, X[:, full].toarray(), origin[full])
        return total
    origin = np.zeros(X.shape[1]) if origin is None else origin
    if X.size <= _PIECE_VALUES:  # slicing the terms would take longer than the product
        return terms @ (X - origin)
    by_row = terms.tocsc()
    for part in chunks(len(X), _PIECE_VALUES / X.shape[1]):
        total += by_row[:, part] @ (X[part] - origin)
    return total
