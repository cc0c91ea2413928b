"""Level-3 BLAS on row-major views, in place, split over our own OpenMP threads.

BLAS itself is held at one thread meanwhile: two pools that take turns spin against each other.
All operands of a call are float64, or all float32.
A row-major matrix is its own transpose to Fortran, which swaps the operands below.
"""

from cython cimport floating
from cython.parallel cimport prange
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrsm, sgemm, ssyrk, strsm
from scipy.linalg.cython_lapack cimport dpotrf, spotrf

from scipy_blas_int cimport blas_int
from sklearn_kmargin._utils._openmp cimport team_size


cdef struct View:
    char* data
    blas_int rows, columns, stride, itemsize


cdef View typed_view(const floating[:, :] matrix) except *:
    cdef Py_ssize_t itemsize = sizeof(floating)
    if matrix.shape[1] > 1 and matrix.strides[1] != itemsize:
        raise ValueError("Expected contiguous rows.")
    cdef Py_ssize_t stride = max(matrix.strides[0] // itemsize, matrix.shape[1], 1)
    return View(<char*>&matrix[0, 0], matrix.shape[0], matrix.shape[1], stride, itemsize)


cdef View view(matrix, like) except *:
    return typed_view[float](matrix) if like.itemsize == 4 else typed_view[double](matrix)


cdef inline void* at(View matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix.data + (row * matrix.stride + column) * matrix.itemsize


cdef void gemm(
    char* op_a, char* op_b, blas_int m, blas_int n, blas_int k, double alpha,
    void* a, blas_int a_stride, void* b, blas_int b_stride, View out, blas_int row,
) noexcept nogil:
    cdef double one = 1
    cdef float one_ = 1, alpha_ = alpha
    if out.itemsize == 4:
        sgemm(op_a, op_b, &m, &n, &k, &alpha_, <float*>a, &a_stride, <float*>b, &b_stride,
              &one_, <float*>at(out, row, 0), &out.stride)
    else:
        dgemm(op_a, op_b, &m, &n, &k, &alpha, <double*>a, &a_stride, <double*>b, &b_stride,
              &one, <double*>at(out, row, 0), &out.stride)


cdef int panel_height(int rows, int n_panels) noexcept:
    return max(32, ((rows + n_panels - 1) // n_panels + 7) // 8 * 8)


cdef void product_panel(
    View out, double alpha, View a, View b, bint transpose_b, blas_int first, blas_int height
) noexcept nogil:
    gemm("T" if transpose_b else "N", "N", out.columns, height, a.columns, alpha,
         b.data, b.stride, at(a, first, 0), a.stride, out, first)


def add_product(out, double alpha, a, b, bint transpose_b, int n_threads):
    """out += alpha * a @ b, or a @ b.T."""
    cdef View out_ = view(out, out), a_ = view(a, out), b_ = view(b, out)
    cdef int first, height = panel_height(out_.rows, n_threads), rows = out_.rows
    for first in prange(0, rows, height, nogil=True, num_threads=team_size(n_threads)):
        product_panel(out_, alpha, a_, b_, transpose_b, first, min(height, rows - first))


cdef void gram_panel(
    View out, double alpha, View a, bint of_columns, blas_int first, blas_int height
) noexcept nogil:
    cdef double one = 1
    cdef float one_ = 1, alpha_ = alpha
    cdef blas_int depth = a.rows if of_columns else a.columns
    cdef void* panel = at(a, 0, first) if of_columns else at(a, first, 0)
    cdef char* op = "N" if of_columns else "T"
    if out.itemsize == 4:
        ssyrk("U", op, &height, &depth, &alpha_, <float*>panel, &a.stride,
              &one_, <float*>at(out, first, first), &out.stride)
    else:
        dsyrk("U", op, &height, &depth, &alpha, <double*>panel, &a.stride,
              &one, <double*>at(out, first, first), &out.stride)
    if first:
        gemm(op, "T" if of_columns else "N", first, height, depth, alpha,
             a.data, a.stride, panel, a.stride, out, first)


def add_gram(out, double alpha, a, bint of_columns, int begin, int end, int n_threads):
    """Rows begin..end of the lower triangle of out += alpha * a @ a.T, or a.T @ a."""
    cdef View out_ = view(out, out), a_ = view(a, out)
    cdef int height = panel_height(end - begin, 1 if n_threads == 1 else 3 * n_threads)
    cdef int first, panel, n_panels = (end - begin + height - 1) // height
    # Longest panels first, for balance. Each has one writer, so the order changes no bit.
    for panel in prange(n_panels, nogil=True, num_threads=team_size(n_threads), schedule="dynamic"):
        first = begin + (n_panels - 1 - panel) * height
        gram_panel(out_, alpha, a_, of_columns, first, min(height, end - first))


cdef void divide_panel(View rows, View factor, blas_int first, blas_int height) noexcept nogil:
    cdef double one = 1
    cdef float one_ = 1
    if rows.itemsize == 4:
        strsm("L", "U", "T", "N", &rows.columns, &height, &one_, <float*>factor.data,
              &factor.stride, <float*>at(rows, first, 0), &rows.stride)
    else:
        dtrsm("L", "U", "T", "N", &rows.columns, &height, &one, <double*>factor.data,
              &factor.stride, <double*>at(rows, first, 0), &rows.stride)


def divide(rows, factor, int n_threads):
    """rows <- rows @ inv(factor).T, for a lower triangular factor."""
    cdef View rows_ = view(rows, rows), factor_ = view(factor, rows)
    cdef int first, height = panel_height(rows_.rows, n_threads), count = rows_.rows
    for first in prange(0, count, height, nogil=True, num_threads=team_size(n_threads)):
        divide_panel(rows_, factor_, first, min(height, count - first))


def factorise(matrix):
    """Overwrite the lower triangle with its Cholesky factor; False if it has none."""
    cdef View a = view(matrix, matrix)
    cdef blas_int info
    with nogil:
        if a.itemsize == 4:
            spotrf("U", &a.rows, <float*>a.data, &a.stride, &info)
        else:
            dpotrf("U", &a.rows, <double*>a.data, &a.stride, &info)
    return info == 0
