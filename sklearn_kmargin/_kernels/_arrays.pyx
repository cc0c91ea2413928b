"""Single passes over arrays that NumPy would need several passes or a large copy for."""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int64_t

import numpy as np


def shift_to_csr(const floating[:, ::1] X, const double[::1] centre, const double[::1] scale):
    """(X - centre) * scale, as the values, columns and indptr of a CSR matrix."""
    cdef int64_t n = X.shape[0], d = X.shape[1], i, j, count = 0
    cdef int64_t[::1] indptr = np.zeros(n + 1, np.int64)
    with nogil:
        for i in range(n):
            for j in range(d):
                count += X[i, j] != centre[j]
            indptr[i + 1] = count
    # One spare entry lets the loop write first and decide after, with no branch to mispredict.
    cdef double[::1] values = np.empty(count + 1)
    cdef int64_t[::1] columns = np.empty(count + 1, np.int64)
    with nogil:
        count = 0
        for i in range(n):
            for j in range(d):
                values[count], columns[count] = (X[i, j] - centre[j]) * scale[j], j
                count += X[i, j] != centre[j]
    return values.base[:count], columns.base[:count], indptr.base


def shift(
    const floating[:, ::1] X, const double[::1] centre, const double[::1] scale, int n_threads
):
    """(X - centre) * scale, in float64."""
    cdef int64_t i, j
    cdef double[:, ::1] out = np.empty((X.shape[0], X.shape[1]))
    for i in prange(X.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for j in range(X.shape[1]):
            out[i, j] = (X[i, j] - centre[j]) * scale[j]
    return out.base


def row_moments(const floating[:, ::1] X, double origin):
    """Each row's sum of x - origin and of its square, as an array of shape (2, n)."""
    cdef int64_t i, j
    cdef double total, squares, x
    cdef double[:, ::1] out = np.empty((2, X.shape[0]))
    with nogil:
        for i in range(X.shape[0]):
            total = squares = 0
            for j in range(X.shape[1]):
                x = X[i, j] - origin
                total += x
                squares += x * x
            out[0, i], out[1, i] = total, squares
    return out.base


ctypedef fused result:
    float
    double


def gather(
    const floating[:, ::1] matrix, const int64_t[::1] rows, const int64_t[::1] columns,
    result[:, ::1] out, const int64_t[::1] out_rows, int n_threads,
):
    """out[out_rows, :len(columns)] = matrix[rows][:, columns]."""
    cdef int64_t i, j
    for i in prange(rows.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for j in range(columns.shape[0]):
            out[out_rows[i], j] = <result>matrix[rows[i], columns[j]]


def combine_rows(
    const floating[:, ::1] matrix, const int64_t[::1] rows, const double[::1] coef, int n_threads
):
    """coef @ matrix[rows], summed in float64."""
    cdef int64_t n = matrix.shape[1], share = (n + n_threads - 1) // n_threads
    cdef int thread
    cdef double[::1] out = np.zeros(n)
    for thread in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        add_rows(matrix, rows, coef, &out[0], thread * share, min(n, (thread + 1) * share))
    return out.base


cdef void add_rows(
    const floating[:, ::1] matrix, const int64_t[::1] rows, const double[::1] coef,
    double* out, int64_t begin, int64_t end,
) noexcept nogil:
    cdef int64_t i = 0, j, k
    cdef const floating* row[4]
    cdef double c[4]
    # Four rows at a time, since the traffic to `out` would otherwise be the limit.
    while i < rows.shape[0]:
        for k in range(4):
            row[k] = &matrix[rows[min(i + k, rows.shape[0] - 1)], 0]
            c[k] = coef[i + k] if i + k < rows.shape[0] else 0
        for j in range(begin, end):
            out[j] += c[0] * row[0][j] + c[1] * row[1][j] + c[2] * row[2][j] + c[3] * row[3][j]
        i += 4
