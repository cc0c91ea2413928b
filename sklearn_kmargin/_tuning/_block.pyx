"""The passes over one block's square matrices that leave-one-out error and its gradient need.

Matrices are row-major, and symmetric ones live in the upper triangle, which is Fortran's lower.
"""

from libc.stdint cimport int64_t
from scipy.linalg.cython_blas cimport dsymm, dsyr2k, dsyrk, dtrmm
from scipy.linalg.cython_lapack cimport dlauum, dpotrf, dtrtri
from scipy_blas_int cimport blas_int

import numpy as np


cdef extern from "profiles.h" namespace "km" nogil:
    int widest_isa()
    void profile_row(
        int isa, int profile, double norm, const double* norms, double* values, double* slopes,
        int64_t count
    )


cdef int isa = widest_isa()
cdef double ZERO = 0, ONE = 1, TWO = 2, MINUS_ONE = -1


def fill_kernel(const double[:, ::1] rows, int profile, double[:, ::1] gram, double[:, ::1] slope):
    """The kernel of the rows, and its derivative by their squared distance."""
    cdef blas_int i, n = rows.shape[0], d = rows.shape[1]
    cdef double[::1] norms = np.empty(n)
    with nogil:
        dsyrk("L", "T", &n, &d, &ONE, <double*>&rows[0, 0], &d, &ZERO, &gram[0, 0], &n)
        for i in range(n):
            norms[i] = gram[i, i]
        for i in range(n):
            profile_row(isa, profile, norms[i], &norms[i], &gram[i, i], &slope[i, i], n - i)


cdef void invert_triangle(double* factor, blas_int n, blas_int stride) noexcept nogil:
    """By halves, since matrix products run three times as fast as LAPACK's routine."""
    cdef blas_int info, top = n // 16 * 8, rest = n - top
    if n <= 32:
        dtrtri("L", "N", &n, factor, &stride, &info)
        return
    cdef double* below = factor + top
    cdef double* corner = below + top * stride
    invert_triangle(factor, top, stride)
    invert_triangle(corner, rest, stride)
    dtrmm("R", "L", "N", "N", &rest, &top, &MINUS_ONE, factor, &stride, below, &stride)
    dtrmm("L", "L", "N", "N", &rest, &top, &ONE, corner, &stride, below, &stride)


def invert_with_intercept(double[:, ::1] matrix):
    """Overwrite M, in both triangles, with the map from targets to coefficients that sum to 0.

    That is inv(M) less its part along the ones. False if M is not positive definite.
    """
    cdef blas_int i, j, info, one = 1, n = matrix.shape[0]
    cdef double[::1] ones = np.ones(n), sums = np.empty(n)
    cdef double share, total = 0
    with nogil:
        dpotrf("L", &n, &matrix[0, 0], &n, &info)
    if info:
        return False
    with nogil:
        invert_triangle(&matrix[0, 0], n, n)
        dlauum("L", &n, &matrix[0, 0], &n, &info)
        dsymm("L", "L", &n, &one, &ONE, &matrix[0, 0], &n, &ones[0], &n, &ZERO, &sums[0], &n)
        for i in range(n):
            total += sums[i]
        for i in range(n):
            share = sums[i] / total
            for j in range(i):
                matrix[i, j] = matrix[j, i]
            for j in range(i, n):
                matrix[i, j] -= share * sums[j]
    return True


def pull_on_columns(
    double[:, ::1] inverse,
    const double[::1] factors,
    const double[:, ::1] left,
    const double[:, ::1] right,
    const double[:, ::1] slope,
    const double[:, ::1] rows,
    double[:, ::1] work,
):
    """The diagonal of G, and for each column z of the rows the sum of G * slope * (z_i - z_j)^2.

    G is 2 C'C - left right' - right left', where C is the inverse with its rows times `factors`.
    The inverse is overwritten.
    """
    cdef blas_int i, j, kept = 0, n = rows.shape[0], d = rows.shape[1], t = left.shape[1]
    cdef double[::1] diagonal = np.empty(n), sums = np.zeros(n), pull = np.zeros(d)
    cdef double[:, ::1] mixed = np.empty((n, d))
    cdef double total
    with nogil:
        for i in range(n):
            if factors[i] != 0:
                for j in range(n):
                    inverse[kept, j] = factors[i] * inverse[i, j]
                kept += 1
        dsyr2k("L", "T", &n, &t, &MINUS_ONE, <double*>&left[0, 0], &t, <double*>&right[0, 0], &t,
               &ZERO, &work[0, 0], &n)
        dsyrk("L", "N", &n, &kept, &TWO, &inverse[0, 0], &n, &ONE, &work[0, 0], &n)
        for i in range(n):
            diagonal[i], work[i, i], total = work[i, i], 0, 0
            for j in range(i + 1, n):
                work[i, j] *= slope[i, j]
                sums[j] += work[i, j]
                total += work[i, j]
            sums[i] += total
        dsymm("R", "L", &d, &n, &ONE, &work[0, 0], &n, <double*>&rows[0, 0], &d, &ZERO,
              &mixed[0, 0], &d)
        for i in range(n):
            for j in range(d):
                pull[j] += 2 * rows[i, j] * (sums[i] * rows[i, j] - mixed[i, j])
    return np.asarray(diagonal), np.asarray(pull)
