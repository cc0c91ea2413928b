"""The passes over one block's square matrices that left-out error and its gradient need.

Matrices are row-major, and symmetric ones live in the upper triangle, which is Fortran's lower.
"""

from cython cimport floating
from libc.stdint cimport int64_t
from scipy.linalg.cython_blas cimport dsymm, dsyr2k, dsyrk, dtrmm, ssymm, ssyr2k, ssyrk, strmm
from scipy.linalg.cython_lapack cimport dlauum, dpotrf, dtrtri, slauum, spotrf, strtri
from scipy_blas_int cimport blas_int

import numpy as np


cdef extern from "profiles.h" namespace "km" nogil:
    int widest_isa()
    void profile_row(
        int isa, int profile, double norm, const double* norms, double* values, double* slopes,
        int64_t count
    )


cdef int isa = widest_isa()


cdef void add_squares(
    char* trans, blas_int depth, floating alpha, floating* a, blas_int stride,
    floating beta, floating* out, blas_int n
) noexcept nogil:
    if floating is float:
        ssyrk("L", trans, &n, &depth, &alpha, a, &stride, &beta, out, &n)
    else:
        dsyrk("L", trans, &n, &depth, &alpha, a, &stride, &beta, out, &n)


cdef void symmetric_product(
    floating* matrix, blas_int n, floating* columns, blas_int d, floating* out
) noexcept nogil:
    cdef floating one = 1, zero = 0
    if floating is float:
        ssymm("R", "L", &d, &n, &one, matrix, &n, columns, &d, &zero, out, &d)
    else:
        dsymm("R", "L", &d, &n, &one, matrix, &n, columns, &d, &zero, out, &d)


def fill_kernel(
    double[:, ::1] joint,
    floating[:, ::1] linear,
    int profile,
    floating[:, ::1] gram,
    floating[:, ::1] slope,
):
    """The kernel with its linear part, and the joint part's derivative by the squared distance.

    Distances are always taken in float64, since close rows lose their digits to cancellation.
    """
    cdef blas_int i, j, n = joint.shape[0], d = joint.shape[1], p = linear.shape[1]
    cdef double[:, ::1] dots = np.empty((n, n))
    cdef double[::1] norms = np.empty(n), slopes = np.empty(n)
    with nogil:
        add_squares[double]("T", d, 1, &joint[0, 0], max(d, 1), 0, &dots[0, 0], n)
        for i in range(n):
            norms[i] = dots[i, i]
        for i in range(n):
            profile_row(isa, profile, norms[i], &norms[i], &dots[i, i], &slopes[i], n - i)
            for j in range(i, n):
                gram[i, j], slope[i, j] = <floating>dots[i, j], <floating>slopes[j]
        add_squares[floating]("T", p, 1, &linear[0, 0], max(p, 1), 1, &gram[0, 0], n)


def factorise(floating[:, ::1] matrix):
    """Overwrite M with the upper triangular U of M = U'U. False if M is not positive definite."""
    cdef blas_int info, n = matrix.shape[0]
    with nogil:
        if floating is float:
            spotrf("L", &n, &matrix[0, 0], &n, &info)
        else:
            dpotrf("L", &n, &matrix[0, 0], &n, &info)
    return info == 0


cdef void invert_triangle(floating* factor, blas_int n, blas_int stride) noexcept nogil:
    """By halves, since matrix products run three times as fast as LAPACK's routine."""
    cdef blas_int info, top = n // 16 * 8, rest = n - top
    cdef floating one = 1, minus_one = -1
    if n <= 32:
        if floating is float:
            strtri("L", "N", &n, factor, &stride, &info)
        else:
            dtrtri("L", "N", &n, factor, &stride, &info)
        return
    cdef floating* below = factor + top
    cdef floating* corner = below + top * stride
    invert_triangle(factor, top, stride)
    invert_triangle(corner, rest, stride)
    if floating is float:
        strmm("R", "L", "N", "N", &rest, &top, &minus_one, factor, &stride, below, &stride)
        strmm("L", "L", "N", "N", &rest, &top, &one, corner, &stride, below, &stride)
    else:
        dtrmm("R", "L", "N", "N", &rest, &top, &minus_one, factor, &stride, below, &stride)
        dtrmm("L", "L", "N", "N", &rest, &top, &one, corner, &stride, below, &stride)


def invert_with_intercept(floating[:, ::1] matrix):
    """Overwrite M's factor, in both triangles, with the map from targets to coefficients.

    They sum to 0, so that map is inv(M) less its part along the ones.
    """
    cdef blas_int i, j, info, n = matrix.shape[0]
    cdef floating[::1] ones = np.ones_like(matrix[0]), sums = np.empty_like(matrix[0])
    cdef floating share, total = 0
    with nogil:
        invert_triangle(&matrix[0, 0], n, n)
        if floating is float:
            slauum("L", &n, &matrix[0, 0], &n, &info)
        else:
            dlauum("L", &n, &matrix[0, 0], &n, &info)
        symmetric_product(&matrix[0, 0], n, &ones[0], 1, &sums[0])
        for i in range(n):
            total += sums[i]
        for i in range(n):
            share = sums[i] / total
            for j in range(i):
                matrix[i, j] = matrix[j, i]
            for j in range(i, n):
                matrix[i, j] -= share * sums[j]


def column_gradients(
    floating[:, ::1] squared,
    floating[:, ::1] left,
    floating[:, ::1] right,
    floating[:, ::1] slope,
    floating[:, ::1] joint,
    floating[:, ::1] linear,
):
    """From the gradient G by the kernel matrix, its diagonal and the gradients by the columns.

    G is 2 squared' squared - left right' - right left'. A joint column z gets the sum of
    G * slope * (z_i - z_j)^2, and a linear one z'Gz.
    """
    cdef blas_int i, j, n = joint.shape[0], d = joint.shape[1], p = linear.shape[1]
    cdef blas_int t = left.shape[1]
    cdef floating[:, ::1] G = np.empty_like(slope)
    cdef floating[:, ::1] mixed = np.empty_like(joint), mixed_linear = np.empty_like(linear)
    cdef double[::1] diagonal = np.empty(n), sums = np.zeros(n)
    cdef double[::1] by_joint = np.zeros(d), by_linear = np.zeros(p)
    cdef floating zero = 0, minus_one = -1
    with nogil:
        if floating is float:
            ssyr2k(
                "L", "T", &n, &t, &minus_one, &left[0, 0], &t, &right[0, 0], &t, &zero, &G[0, 0], &n
            )
        else:
            dsyr2k(
                "L", "T", &n, &t, &minus_one, &left[0, 0], &t, &right[0, 0], &t, &zero, &G[0, 0], &n
            )
        add_squares[floating]("N", squared.shape[0], 2, &squared[0, 0], n, 1, &G[0, 0], n)
        if p:
            symmetric_product(&G[0, 0], n, &linear[0, 0], p, &mixed_linear[0, 0])
        for i in range(n):
            for j in range(p):
                by_linear[j] += linear[i, j] * mixed_linear[i, j]
            diagonal[i], G[i, i] = G[i, i], 0
            for j in range(i + 1, n):
                G[i, j] *= slope[i, j]
                sums[j] += G[i, j]
            sums[i] += row_sum(&G[i, i], n - i)
        if d:
            symmetric_product(&G[0, 0], n, &joint[0, 0], d, &mixed[0, 0])
        for i in range(n):
            for j in range(d):
                by_joint[j] += 2 * joint[i, j] * (sums[i] * joint[i, j] - mixed[i, j])
    return np.asarray(diagonal), np.asarray(by_joint), np.asarray(by_linear)


cdef inline double row_sum(floating* values, blas_int n) noexcept nogil:
    """In four strands, which do not wait for each other."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef blas_int i
    for i in range(0, n - 3, 4):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
    for i in range(n - n % 4, n):
        a += values[i]
    return a + b + c + d
