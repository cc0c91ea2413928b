"""Left-out error of kernel ridge regression on one block of rows, and its gradient.

With B the map from targets to coefficients, the residuals of a part of the rows, left out whole,
are its coefficients over its diagonal block of B (for single rows, Rasmussen and Williams,
"Gaussian Processes for Machine Learning", 5.4.2). A forecast leaves out the last part of the first
rows, whose B comes from a corner of the same factor.

The error's derivative by the kernel matrix is left right' + right left', with a column for each
target, and one more for each target and part. The latter are added up, with random signs, in a few
probes (Hutchinson, "A stochastic estimator of the trace of the influence matrix for Laplacian
smoothing splines"). They scatter the derivative less than the choice of the block's rows does.

It is all one call, since threads that keep asking for the GIL are slower than one. BLAS sees a
row-major array as its transpose, so a row of `left` is a column above.
"""

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack
from scipy_blas_int cimport blas_int

import numpy as np


cdef extern from "profiles.h" namespace "km" nogil:
    int widest_isa()
    void profile_row[T](
        int isa, int profile, const double* norms, const double* dots, T* values, T* slopes,
        int64_t count
    )


cdef int isa = widest_isa()
cdef uint64_t HASH = 0x9E3779B97F4A7C15  # its multiples of the squares have random first bits


cdef void add_products(
    floating* rows, blas_int m, blas_int depth, blas_int stride, floating beta, floating* out
) noexcept nogil:
    """One triangle of the m x m matrix out = beta out + rows rows'."""
    cdef floating one = 1
    stride = max(stride, 1)
    if floating is float:
        blas.ssyrk("L", "T", &m, &depth, &one, rows, &stride, &beta, out, &m)
    else:
        blas.dsyrk("L", "T", &m, &depth, &one, rows, &stride, &beta, out, &m)


cdef void times_triangle(
    char* side, char* trans, blas_int m, blas_int k, floating alpha, floating* triangle,
    floating* out, blas_int n
) noexcept nogil:
    if floating is float:
        blas.strmm(side, "L", trans, "N", &m, &k, &alpha, triangle, &n, out, &n)
    else:
        blas.dtrmm(side, "L", trans, "N", &m, &k, &alpha, triangle, &n, out, &n)


cdef bint factorise(floating* matrix, blas_int m) noexcept nogil:
    cdef blas_int info = 0
    if m == 1:
        matrix[0] = sqrt(max(matrix[0], 1e-30))
    elif floating is float:
        lapack.spotrf("L", &m, matrix, &m, &info)
    else:
        lapack.dpotrf("L", &m, matrix, &m, &info)
    return info == 0


cdef void solve(floating* factor, blas_int m, floating* out, blas_int t, blas_int n) noexcept nogil:
    cdef blas_int j, info
    if m == 1:
        for j in range(t):
            out[j * n] /= factor[0] * factor[0]
    elif floating is float:
        lapack.spotrs("L", &m, &t, factor, &m, out, &n, &info)
    else:
        lapack.dpotrs("L", &m, &t, factor, &m, out, &n, &info)


cdef void invert(floating* factor, blas_int m, blas_int n) noexcept nogil:
    """By halves, since matrix products run three times as fast as LAPACK's routine."""
    cdef blas_int info, top = m // 16 * 8
    cdef floating* corner = factor + top + top * n
    if m > 32:
        invert(factor, top, n)
        invert(corner, m - top, n)
        times_triangle[floating]("R", "N", m - top, top, -1, factor, factor + top, n)
        times_triangle[floating]("L", "N", m - top, top, 1, corner, factor + top, n)
    elif floating is float:
        lapack.strtri("L", "N", &m, factor, &n, &info)
    else:
        lapack.dtrtri("L", "N", &m, factor, &n, &info)


cdef double total(floating* values, blas_int m) noexcept nogil:
    cdef blas_int i
    cdef double found = 0
    for i in range(m):
        found += values[i]
    return found


cdef void to_coefficients(
    floating* root, blas_int m, blas_int n, floating* level, floating* out, blas_int count
) noexcept nogil:
    """Multiply by B of the first m rows: their inverse, less its part along `level`, if given."""
    cdef blas_int i, j
    cdef floating share
    times_triangle[floating]("L", "N", m, count, 1, root, out, n)
    times_triangle[floating]("L", "T", m, count, 1, root, out, n)
    for j in range(count if level else 0):
        share = total(out + j * n, m)
        for i in range(m):
            out[j * n + i] -= share * level[i]


cdef void fill_kernel(
    double[:, ::1] joint, floating[:, ::1] linear, int profile, floating[:, ::1] gram,
    floating[:, ::1] slope, double[:, ::1] scratch
) noexcept nogil:
    """The kernel with its linear part, and the joint part's derivative by the squared distance.

    Distances are always taken in float64, since close rows lose their digits to cancellation.
    """
    cdef blas_int i, n = joint.shape[0], d = joint.shape[1], p = linear.shape[1]
    cdef double* norms = &scratch[n, 0]
    add_products[double](&joint[0, 0], n, d, d, 0, &scratch[0, 0])
    for i in range(n):
        norms[i] = scratch[i, i]
    for i in range(n):
        memset(&gram[i, 0], 0, i * sizeof(floating))
        profile_row(isa, profile, &norms[i], &scratch[i, i], &gram[i, i], &slope[i, i], n - i)
    add_products[floating](&linear[0, 0], n, p, p, 1, &gram[0, 0])


cdef void column_gradients(
    floating[:, :, ::1] sides, floating[:, ::1] slope, floating[:, ::1] Z, floating[:, ::1] linear,
    floating[:, ::1] G, floating[:, ::1] mixed, floating[:, ::1] seen, double[::1] out
) noexcept nogil:
    """With G = left right' + right left', a joint column z gets the sum of G slope (z_i - z_j)^2.

    A linear one gets z'Gz. Z has the joint columns, and ones, which give the sums of rows.
    """
    cdef blas_int i, j, n = G.shape[0], d = Z.shape[1], p = linear.shape[1]
    cdef blas_int k = sides.shape[1], both = 2 * k, stride = max(p, 1)
    cdef floating zero = 0, one = 1
    cdef floating* left = &sides[0, 0, 0]
    cdef floating* g = &G[0, 0]
    cdef floating* z = &linear[0, 0]
    cdef floating* s = &seen[0, 0]
    if floating is float:
        blas.ssyr2k("L", "N", &n, &k, &one, left, &n, left + k * n, &n, &zero, g, &n)
        blas.sgemm("N", "N", &p, &both, &n, &one, z, &stride, left, &n, &zero, s, &stride)
    else:
        blas.dsyr2k("L", "N", &n, &k, &one, left, &n, left + k * n, &n, &zero, g, &n)
        blas.dgemm("N", "N", &p, &both, &n, &one, z, &stride, left, &n, &zero, s, &stride)
    for i in range(n):
        G[i, i] = 0
        for j in range(i + 1, n):
            G[i, j] *= slope[i, j]
    if floating is float:
        blas.ssymm("R", "L", &d, &n, &one, g, &n, &Z[0, 0], &d, &zero, &mixed[0, 0], &d)
    else:
        blas.dsymm("R", "L", &d, &n, &one, g, &n, &Z[0, 0], &d, &zero, &mixed[0, 0], &d)
    for i in range(n):
        for j in range(d - 1):
            out[j] += 4 * Z[i, j] * (<double>mixed[i, d - 1] * Z[i, j] - mixed[i, j])
    for i in range(k):
        for j in range(p):
            out[d - 1 + j] += 4 * seen[i, j] * seen[k + i, j]


def block_errors(
    block, double[::1] scales, double ridge, int profile, double knee, int n_probes,
    floating[:, :, ::1] squares
):
    """The residuals, the weighted errors, and their sum's derivatives by the logarithms of `scales`
    and of the ridge. Those need probes. None if rounding has left the matrix indefinite.

    `scales` are for the first of the block's `columns`. `squares` has room for three matrices.
    """
    cdef double[:, ::1] X = block.X, Y = block.Y
    cdef double[::1] weight = block.weight
    cdef int64_t[::1] columns = block.columns, cuts = block.cuts
    cdef bint has_classes = block.has_classes, is_time = block.is_time
    cdef blas_int n = Y.shape[0], t = Y.shape[1], d = block.n_joint, p = len(scales) - d
    # The parts come in runs that are left out of the same rows: one run, or one for each forecast.
    cdef blas_int n_parts = len(cuts) - 1, length = 1 if is_time else max(n_parts, 1)
    cdef blas_int k = min(n_probes, t * length), width = max(n_parts // length, 1) * (t + k)
    dtype = np.float32 if floating is float else np.float64
    residuals, by_row, by_scales = np.empty((n, t)), np.empty(n), np.array([0.0] * (d + p))
    cdef double[:, ::1] R = residuals, joint = np.empty((n, d)), scratch = np.empty((n + 1, n))
    cdef double[::1] errors = by_row, gradient = by_scales
    cdef floating[:, ::1] linear = np.empty((n, p), dtype), seen = np.empty((2 * width, p), dtype)
    cdef floating[:, ::1] Z = np.empty((n, d + 1), dtype), mixed = np.empty((n, d + 1), dtype)
    cdef floating[:, ::1] found = np.empty((t + 1, n), dtype)
    cdef floating[:, :, ::1] sides = np.empty((2, width, n), dtype)
    cdef floating[:, ::1] slope = squares[1], G = squares[2], inverse = squares[0]
    cdef floating* root = &inverse[0, 0]
    cdef floating* corner = &G[0, 0]
    cdef floating* level = &found[t, 0]
    cdef floating* left
    cdef floating* right
    cdef blas_int i, j, run, part, first, m, end, probe
    cdef uint64_t term
    cdef double size, square, softening, balance, by_ridge = 0
    with nogil:
        for i in range(n):
            for j in range(d):
                Z[i, j] = joint[i, j] = X[i, columns[j]] * scales[j]
            for j in range(p):
                linear[i, j] = X[i, columns[d + j]] * scales[d + j]
            Z[i, d], errors[i] = 1, 0
        memset(&R[0, 0], 0, n * t * sizeof(double))
        memset(&sides[0, 0, 0], 0, 2 * width * n * sizeof(floating))
        fill_kernel(joint, linear, profile, inverse, slope, scratch)
        for i in range(n):
            inverse[i, i] += ridge / weight[i]
        if not factorise(root, n):
            with gil:
                return None
        invert(root, n, n)

        for run in range(n_parts // length):
            # The coefficients of the run's rows go to the right.
            end = cuts[(run + 1) * length]
            left, right = &sides[0, run * (t + k), 0], &sides[1, run * (t + k), 0]
            for i in range(end):
                level[i] = 1
                for j in range(t):
                    right[j * n + i] = Y[i, j]
            to_coefficients[floating](root, end, n, NULL, level, 1)
            size = total(level, end)
            for i in range(end):
                level[i] /= size
            to_coefficients(root, end, n, level, right, t)

            for part in range(run * length, (run + 1) * length):
                # The part's block of B gives its residuals, and those its errors.
                first, m = cuts[part], cuts[part + 1] - cuts[part]
                add_products[floating](&inverse[first, first], m, end - first, n, 0, corner)
                for i in range(m):
                    for j in range(i, m):
                        corner[i * m + j] -= size * level[first + i] * level[first + j]
                    for j in range(t):
                        found[j, first + i] = right[j * n + first + i]
                if not factorise(corner, m):
                    with gil:
                        return None
                solve(corner, m, &found[0, first], t, n)
                for i in range(first, first + m):
                    square = 0
                    for j in range(t):
                        if not (has_classes and found[j, i] * Y[i, j] < 0):  # beyond the margin
                            R[i, j], square = found[j, i], square + <double>found[j, i] ** 2
                    softening = sqrt(1 + square / knee)
                    errors[i] = 2 * weight[i] * square / (1 + softening)
                    for j in range(t):
                        left[j * n + i] = -weight[i] / softening * R[i, j]
                # The errors' slopes go back through that block, to the left and into the probes.
                solve(corner, m, left + first, t, n)
                for j in range(t if k else 0):
                    term = part * t + j
                    # Factors of like size keep the products of different terms small.
                    balance = corner[0] if term * term * HASH >> 63 else -corner[0]
                    probe = (t + term % k) * n
                    for i in range(first, first + m):
                        left[probe + i] = -left[j * n + i] * balance
                        right[probe + i] = (found[j, i] if m > 1 else R[i, j]) / balance
            if k:
                to_coefficients(root, end, n, level, left, t + k)
                to_coefficients(root, end, n, level, right + t * n, k)

        if k:
            column_gradients(sides, slope, Z, linear, G, mixed, seen, gradient)
            for j in range(width):
                for i in range(n):
                    by_ridge += sides[0, j, i] * sides[1, j, i] / weight[i]
    return residuals, by_row, by_scales, 2 * ridge * by_ridge
