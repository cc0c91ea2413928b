"""BLAS and LAPACK on contiguous vectors and column-major factors, with sizes passed by value.

Callers keep their own integer types, whichever width SciPy's build gives to `blas_int`.
"""

from scipy.linalg.cython_blas cimport daxpy, ddot, drot, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from scipy_blas_int cimport blas_int


cdef inline void add_multiple(blas_int n, double alpha, const double* x, double* y) noexcept nogil:
    """y += alpha * x."""
    cdef blas_int one = 1
    daxpy(&n, &alpha, <double*>x, &one, y, &one)


cdef inline double dot(blas_int n, const double* x, const double* y) noexcept nogil:
    cdef blas_int one = 1
    return ddot(&n, <double*>x, &one, <double*>y, &one)


cdef inline void rotate(blas_int n, double* x, double* y, double c, double s) noexcept nogil:
    """x, y = c * x + s * y, c * y - s * x."""
    cdef blas_int one = 1
    drot(&n, x, &one, y, &one, &c, &s)


cdef inline void solve_lower(
    blas_int n, double* factor, blas_int stride, double* x, bint transposed
) noexcept nogil:
    cdef blas_int one = 1
    dtrsv("L", "T" if transposed else "N", "N", &n, factor, &stride, x, &one)


cdef inline bint factorise_lower(blas_int n, double* matrix, blas_int stride) noexcept nogil:
    """Overwrite the lower triangle with its Cholesky factor; False if it has none."""
    cdef blas_int info = 0
    dpotrf("L", &n, matrix, &stride, &info)
    return info == 0


cdef inline bint factorise_panel(
    blas_int n, blas_int width, double* matrix, blas_int stride
) noexcept nogil:
    """The first `width` columns of `factorise_lower`, leaving the rest ready for the same."""
    cdef blas_int rest = n - width
    cdef double one = 1, minus_one = -1
    cdef double* below = matrix + width
    if not factorise_lower(width, matrix, stride):
        return False
    if rest:
        dtrsm("R", "L", "T", "N", &rest, &width, &one, matrix, &stride, below, &stride)
        dsyrk("L", "N", &rest, &width, &minus_one, below, &stride, &one,
              below + <Py_ssize_t>width * stride, &stride)
    return True
