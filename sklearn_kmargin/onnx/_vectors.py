"""Constant rows in a graph, such as support vectors, and their sums against new rows."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix
from ._graph import Graph, Tensor

# Below this share of nonzeros, looking them up is faster than a dense product, and far smaller.
_SPARSE_DENSITY = 0.03

Term = Callable[[Tensor, Tensor], Tensor]


def is_thin(vectors: Matrix) -> bool:
    return sparse.issparse(vectors) and vectors.nnz < _SPARSE_DENSITY * math.prod(vectors.shape)


def as_float64(vectors: Matrix) -> Matrix:
    """A CSR matrix if that is worth it, and otherwise an array."""
    if is_thin(vectors):
        return sparse.csr_array(vectors, dtype=np.float64)
    return np.asarray(vectors.toarray() if sparse.issparse(vectors) else vectors, np.float64)


class DenseVectors:
    def __init__(self, graph: Graph, vectors: Floats) -> None:
        self._vectors = graph.constant(vectors)

    def rows(self, indices: Tensor) -> Tensor:
        return self._vectors.take(indices, axis=0)

    def products(self, x: Tensor) -> Tensor:
        """The dot product of each row of x with each vector."""
        return x.dot_rows(self._vectors)

    def sums(self, x: Tensor, term: Term) -> Tensor:
        """For each row of x and each vector, the sum of `term` over the features."""
        # onnxruntime broadcasts fastest along a long last axis.
        return term(x.unsqueeze(2), self._vectors.op("Transpose")).sum(keepdims=False)


class SparseVectors:
    """The same for a CSR matrix. ONNX has no sparse product, so entries are looked up in x."""

    def __init__(self, graph: Graph, vectors: Matrix) -> None:
        self._graph, self._n_features = graph, vectors.shape[1]
        self._counts, self._spare = np.diff(vectors.indptr), int(vectors.nnz)
        self._bounds = graph.constant(vectors.indptr.astype(np.int64))
        # A spare entry, a zero in the column after the last, pads rows to a common length.
        self._columns = graph.constant(
            np.append(vectors.indices, vectors.shape[1]).astype(np.int64)
        )
        self._values = graph.constant(np.append(vectors.data, 0.0))

    def _entries(self, rows: Tensor | Indices, length: int) -> tuple[Tensor, Tensor]:
        """The columns and values of these rows, each of shape (rows, length)."""
        rows = self._graph.constant(rows).unsqueeze(1)
        places = self._bounds.take(rows, axis=0) + np.arange(max(length, 1))
        places = (places < self._bounds.take(rows + 1, axis=0)).where(places, self._spare)
        return self._columns.take(places, axis=0), self._values.take(places, axis=0)

    def rows(self, indices: Tensor) -> Tensor:
        shape = self._graph.join([indices.op("Shape"), [self._n_features + 1]], axis=0)
        entries = self._entries(indices, self._counts.max())
        padded = self._graph.op("Expand", 0.0, shape).op("ScatterElements", *entries, axis=1)
        return padded.part(0, self._n_features)

    def _over_entries(self, x: Tensor, term: Term) -> Tensor:
        # Rows of similar length are taken together, so that padding at most doubles the work.
        sizes = np.frexp(self._counts)[1]
        groups = [(sizes == size).nonzero()[0] for size in np.unique(sizes)]
        x, parts = x.op("Pad", [0, 0, 0, 1]), []
        for rows in groups:
            columns, values = self._entries(rows, self._counts[rows].max())
            parts.append(term(x.take(columns), values).sum(axis=2, keepdims=False))
        return self._graph.join(parts).take(np.concatenate(groups).argsort())

    def products(self, x: Tensor) -> Tensor:
        return self._over_entries(x, lambda x, z: x * z)

    def sums(self, x: Tensor, term: Term) -> Tensor:
        zero = self._graph.constant(0.0)
        return term(x, zero).sum() + self._over_entries(x, lambda x, z: term(x, z) - term(x, zero))


def held_in(graph: Graph, vectors: Matrix) -> DenseVectors | SparseVectors:
    return (SparseVectors if sparse.issparse(vectors) else DenseVectors)(graph, vectors)
