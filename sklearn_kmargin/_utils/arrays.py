"""Array types, and cutting work into pieces."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from .threads import checkpoint

Floats: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
# A dense or sparse matrix; scipy.sparse has no annotations.
Matrix: TypeAlias = Any
Precision: TypeAlias = type[np.float32] | type[np.float64]

EPS = float(np.finfo(np.float64).eps)


def chunks(total: int, size: float) -> Iterator[slice]:
    """Slices that cover range(total), with a chance to be interrupted between them."""
    step = max(1, int(min(size, total)))
    for begin in range(0, total, step):
        checkpoint()
        yield slice(begin, min(total, begin + step))


def spaced(total: int, count: int) -> slice:
    """At most `count` of `total` rows, at equal steps from the first."""
    return slice(None, None, -(-total // count))


def rows_of(value: Any, rows: Indices, n_rows: int) -> Any:
    """These rows' part of an argument that has a value for every row; any other as it is."""
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return _safe_indexing(value, rows) if shape[:1] == (n_rows,) else value


def largest(values: Floats) -> float:
    """The largest magnitude, or 0 if there are no values."""
    return float(np.abs(values).max()) if values.size else 0.0


def row_squares(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->i", matrix, matrix)


def narrowed(X: Matrix, columns: Indices | None = None) -> tuple[Matrix, Indices]:
    """Some ascending columns of a CSR matrix, by default those in use; and those columns.

    Unlike SciPy's indexing and products, this takes no time for the columns that are empty.
    """
    if X.shape[1] <= X.nnz:  # a table of all columns is faster than searching
        if columns is None:
            columns = np.bincount(X.indices, minlength=X.shape[1]).nonzero()[0]
        table = np.full(X.shape[1], -1, X.indices.dtype)
        table[columns] = np.arange(len(columns))
        is_kept = (places := table[X.indices]) >= 0
    else:
        columns = np.unique(X.indices) if columns is None else columns
        places = columns.searchsorted(X.indices)
        is_kept = np.append(columns, -1)[places] == X.indices
    arrays = X.data.copy(), places, X.indptr.copy()
    if not is_kept.all():
        arrays = X.data[is_kept], places[is_kept], np.append(0, is_kept.cumsum())[X.indptr]
    return sparse.csr_array(arrays, shape=(X.shape[0], max(1, len(columns)))), columns
