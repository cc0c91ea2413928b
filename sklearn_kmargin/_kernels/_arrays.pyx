"""Loops over arrays that NumPy would need several passes or a large copy for."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport M_LN2, M_SQRT2, expm1, ldexp
from libc.stdint cimport int64_t
from libc.string cimport memset

from sklearn_kmargin._utils._openmp cimport team_size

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
    """(X - centre) * scale in float64, and each of its rows' sum of squares."""
    cdef int64_t i, j
    cdef double[:, ::1] out = np.empty((X.shape[0], X.shape[1]))
    cdef double[::1] squares = np.empty(X.shape[0])
    for i in prange(X.shape[0], nogil=True, num_threads=team_size(n_threads), schedule="static"):
        for j in range(X.shape[1]):
            out[i, j] = (X[i, j] - centre[j]) * scale[j]
        squares[i] = sum_of_squares(&out[i, 0], X.shape[1])
    return out.base, squares.base


cdef inline double sum_of_squares(const double* values, int64_t count) noexcept nogil:
    """In four parts, so that no addition waits for the one before."""
    cdef double[4] parts = [0, 0, 0, 0]
    cdef int64_t i, k
    for i in range(count // 4):
        for k in range(4):
            parts[k] += values[4 * i + k] * values[4 * i + k]
    for i in range(count - count % 4, count):
        parts[0] += values[i] * values[i]
    return (parts[0] + parts[1]) + (parts[2] + parts[3])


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


cdef enum:
    # The integral below is sampled from t = 2^-16 to t = 2^40, for values of at most 1.
    FIRST_OCTAVE = -16
    N_OCTAVES = 56


def mean_chi_squared(
    const double[::1] values, const double[::1] shares, const int64_t[::1] starts, int64_t n_rows
):
    """The mean of (x - z)^2 / (x + z) over all pairs of rows, summed over some CSC columns.

    `shares` holds the weight of each value's row. The weights of all `n_rows` rows sum to 1.
    """
    cdef int64_t j, count
    cdef double total = 0
    with nogil:
        for j in range(starts.shape[0] - 1):
            count = starts[j + 1] - starts[j]
            total += column_chi_squared(
                &values[starts[j]], &shares[starts[j]], count, count < n_rows
            )
    return total


cdef double column_chi_squared(
    const double* values, const double* shares, int64_t count, bint has_zeros
) noexcept nogil:
    """One column's mean, to about nine digits, in time linear in its values.

    As 1 / (x + z) is the integral of exp(-t x) exp(-t z) over t > 0, the mean over pairs is the
    integral of 2 (m0 m2 - m1^2), where mk is the mean of (x - lowest)^k exp(-t x) over the rows.
    The trapezoid rule in log t needs only two points an octave for that.
    """
    cdef double moments[N_OCTAVES][2][3]
    cdef double* m
    cdef double drop[2]
    cdef double highest = 0, lowest = 0 if has_zeros else values[0], zero_share = 1
    cdef double x, excess, decayed, term, total = 0
    cdef int64_t i
    cdef int octave, half
    for i in range(count):
        highest, lowest = max(highest, values[i]), min(lowest, values[i])
        zero_share -= shares[i]
    if highest == lowest:
        return 0
    zero_share = max(zero_share, 0) if has_zeros else 0

    memset(moments, 0, sizeof(moments))
    for i in range(count):
        x, excess = ldexp(values[i] / highest, FIRST_OCTAVE), (values[i] - lowest) / highest
        # Doubling t squares exp(-t x). Keeping its difference from 1 preserves the digits.
        drop[0], drop[1] = expm1(-x), expm1(-M_SQRT2 * x)
        for octave in range(N_OCTAVES):
            for half in range(2):
                m, decayed = moments[octave][half], shares[i] * (1 + drop[half])
                m[0] += decayed
                m[1] += decayed * excess
                m[2] += decayed * excess * excess
                drop[half] *= 2 + drop[half]
            if drop[0] < -1 + 1e-15:
                break

    for octave in range(N_OCTAVES):
        for half in range(2):
            m = moments[octave][half]
            term = ldexp((m[0] + zero_share) * m[2] - m[1] * m[1], FIRST_OCTAVE + octave)
            total += term * M_SQRT2 if half else term
            if octave == 0 and half == 0:
                total += term / (M_SQRT2 - 1)  # the integrand is constant for smaller t
    return M_LN2 * total * highest


ctypedef fused result:
    float
    double


def gather(
    const floating[:, ::1] matrix, const int64_t[::1] rows, const int64_t[::1] columns,
    result[:, ::1] out, const int64_t[::1] out_rows, int n_threads,
):
    """out[out_rows, :len(columns)] = matrix[rows][:, columns]."""
    cdef int64_t i, j
    for i in prange(rows.shape[0], nogil=True, num_threads=team_size(n_threads), schedule="static"):
        for j in range(columns.shape[0]):
            out[out_rows[i], j] = <result>matrix[rows[i], columns[j]]


def combine_rows(
    const floating[:, ::1] matrix, const int64_t[::1] rows, const double[::1] coef, int n_threads
):
    """coef @ matrix[rows], summed in float64."""
    cdef int64_t n = matrix.shape[1], share = (n + n_threads - 1) // n_threads
    cdef int part
    cdef double[::1] out = np.zeros(n)
    for part in prange(n_threads, nogil=True, num_threads=team_size(n_threads), schedule="static"):
        add_rows(matrix, rows, coef, &out[0], part * share, min(n, (part + 1) * share))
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
