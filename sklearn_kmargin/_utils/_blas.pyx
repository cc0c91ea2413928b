"""Level-3 BLAS on row-major views, in place, split over our own OpenMP threads.

BLAS itself is held at one thread meanwhile: two pools that take turns spin against each other.
All operands of a call are float64, or all float32.
A row-major matrix is its own transpose to Fortran, which swaps the operands below.
"""

from cython cimport floating
from cython.parallel cimport prange
from scipy.linalg.cython_blas cimport dgemm, dsyrk, sgemm, ssyrk
from scipy.linalg.cython_lapack cimport dpotrf, spotrf

from scipy_blas_int cimport blas_int
from sklearn_kmargin._utils._openmp cimport team_size


cdef enum:
    NARROW = 8  # columns, at which halving ends
    TILE_ROWS = 128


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


cdef inline View corner(View matrix, int row, int column, int rows, int columns) noexcept nogil:
    return View(<char*>at(matrix, row, column), rows, columns, matrix.stride, matrix.itemsize)


cdef inline int first_half(int size) noexcept nogil:
    return (size + NARROW) // (2 * NARROW) * NARROW


cdef void substitute(View rows, View factor, floating* first_row) noexcept nogil:
    """Forward substitution in a tile, which is transposed so that the loops can be vectorised."""
    cdef floating tile[NARROW][TILE_ROWS]
    cdef floating entry
    cdef Py_ssize_t i, j, k, stride = rows.stride
    for i in range(rows.rows):
        for j in range(rows.columns):
            tile[j][i] = first_row[i * stride + j]
    for j in range(rows.columns):
        for k in range(j):
            entry = (<floating*>at(factor, j, k))[0]
            for i in range(rows.rows):
                tile[j][i] -= entry * tile[k][i]
        entry = 1 / (<floating*>at(factor, j, j))[0]
        for i in range(rows.rows):
            tile[j][i] *= entry
    for i in range(rows.rows):
        for j in range(rows.columns):
            first_row[i * stride + j] = tile[j][i]


cdef void divide_rows(View rows, View factor) noexcept nogil:
    """By halves, which leaves most of the work to gemm. OpenBLAS's trsm is half as fast."""
    cdef int half = first_half(rows.columns), rest = rows.columns - half, first = 0
    cdef View left, right, tile
    if rows.columns > NARROW:
        left, right = corner(rows, 0, 0, rows.rows, half), corner(rows, 0, half, rows.rows, rest)
        divide_rows(left, factor)
        product_panel(right, -1, left, corner(factor, half, 0, rest, half), True, 0, rows.rows)
        divide_rows(right, corner(factor, half, half, rest, rest))
        return
    while first < rows.rows:
        tile = corner(rows, first, 0, min(TILE_ROWS, rows.rows - first), rows.columns)
        if rows.itemsize == 4:
            substitute(tile, factor, <float*>tile.data)
        else:
            substitute(tile, factor, <double*>tile.data)
        first += TILE_ROWS


def divide(rows, factor, int n_threads):
    """rows <- rows @ inv(factor).T, for a lower triangular factor."""
    cdef View rows_ = view(rows, rows), factor_ = view(factor, rows)
    cdef int first, height = panel_height(rows_.rows, n_threads), count = rows_.rows
    for first in prange(0, count, height, nogil=True, num_threads=team_size(n_threads)):
        divide_rows(corner(rows_, first, 0, min(height, count - first), rows_.columns), factor_)


cdef bint cholesky(View a) noexcept nogil:
    """By halves too, for the sake of `divide_rows`."""
    cdef blas_int info
    cdef int half = first_half(a.rows), rest = a.rows - half
    cdef View below, last
    if a.rows > 4 * NARROW:
        below, last = corner(a, half, 0, rest, half), corner(a, half, half, rest, rest)
        if not cholesky(corner(a, 0, 0, half, half)):
            return False
        divide_rows(below, a)
        gram_panel(last, -1, below, False, 0, rest)
        return cholesky(last)
    if a.itemsize == 4:
        spotrf("U", &a.rows, <float*>a.data, &a.stride, &info)
    else:
        dpotrf("U", &a.rows, <double*>a.data, &a.stride, &info)
    return info == 0


def factorise(matrix):
    """Overwrite the lower triangle with its Cholesky factor; False if it has none."""
    cdef View a = view(matrix, matrix)
    cdef bint is_definite
    with nogil:
        is_definite = cholesky(a)
    return is_definite
