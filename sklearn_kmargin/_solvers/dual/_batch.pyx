"""Many small dual problems in one call, on squares of one stored Gram matrix.

With many classes and few rows, the Python around each pair would take far longer than its solve.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t

from sklearn_kmargin._kernels._tiles cimport Block
from sklearn_kmargin._solvers.dual cimport _smo
from sklearn_kmargin._solvers.dual._active_set cimport OPTIMAL, ActiveSet
from sklearn_kmargin._solvers._box cimport (
    Part, as_part, fall_offset, is_free, rise_offset, snapped,
)

import numpy as np

# The columns of the summary. An intercept may be anything from LOWEST to HIGHEST.
cdef enum:
    VIOLATION, LOWEST, HIGHEST

cdef double EPS = 2.0 ** -52


def solve_all(
    const double[:, ::1] matrix, const int64_t[::1] rows, const int64_t[::1] bounds, box,
    double[::1] coef, double[::1] gradient, bint zero_sum, double tol,
):
    """Take the feasible `coef` of each problem, bounds[i] to bounds[i + 1], to its optimum.

    Fills `gradient`. Returns for each problem its violation, which is infinite if it was not
    solved, and the ends of its optimal intercept.
    """
    cdef const double[::1] target = box.target
    cdef double[:, ::1] summary = np.full((bounds.shape[0] - 1, 3), np.inf)
    cdef Block block = Block(np.diff(bounds).max(), np.float64)
    cdef double[::1] diagonal = np.empty(block.size)
    cdef Part whole = as_part(box, diagonal, coef, gradient, zero_sum), part = whole
    cdef double[::1] work = np.empty(_smo.WORK_ROWS * block.padded_size)
    cdef ActiveSet method = ActiveSet(block)
    cdef int64_t i, j, first
    with nogil:
        for i in range(summary.shape[0]):
            first = bounds[i]
            part.lower, part.upper = whole.lower + first, whole.upper + first
            part.ridge = whole.ridge + first
            part.coef, part.gradient = whole.coef + first, whole.gradient + first
            block.gather(matrix, rows[first:bounds[i + 1]])
            for j in range(block.size):
                diagonal[j] = matrix[rows[first + j], rows[first + j]]
            solve(block, method, part, &target[first], &work[0], tol, &summary[i, 0])
    if method.interruption is not None:
        raise method.interruption
    return summary.base


def summary_of(box, double[::1] coef, double[::1] gradient, bint zero_sum):
    """One problem's violation, and the ends of its optimal intercept."""
    cdef double[::1] summary = np.empty(3)
    summarise(as_part(box, coef, coef, gradient, zero_sum), coef.shape[0], 0, &summary[0])
    return summary.base


def are_definite(
    const double[:, ::1] matrix, const int64_t[::1] rows, const int64_t[::1] bounds,
    bint is_lifted, double margin,
):
    """Whether each square's eigenvalues exceed `margin` times its largest diagonal entry.

    If `is_lifted`, that entry is first added to all of the square's.
    """
    cdef unsigned char[::1] found = np.zeros(bounds.shape[0] - 1, np.uint8)
    cdef double[:, ::1] factor = np.empty((np.diff(bounds).max() + 1,) * 2)
    cdef int64_t problem, i, j, k, first, size
    cdef double top, value
    with nogil:
        for problem in range(found.shape[0]):
            first, size, top = bounds[problem], bounds[problem + 1] - bounds[problem], 0
            for i in range(size):
                top = max(top, matrix[rows[first + i], rows[first + i]])
            for i in range(size):
                for j in range(i + 1):
                    factor[i, j] = matrix[rows[first + i], rows[first + j]] + is_lifted * top
            # Cholesky's method, written out since a call to LAPACK costs more at this size.
            found[problem] = True
            for i in range(size):
                for j in range(i + 1):
                    value = factor[i, j] - (i == j) * margin * top
                    for k in range(j):
                        value -= factor[i, k] * factor[j, k]
                    factor[i, j] = value * factor[j, j] if j < i else value
                if not factor[i, i] > 0:
                    found[problem] = False
                    break
                factor[i, i] = 1 / sqrt(factor[i, i])
    return found.base.view(bool)


cdef void solve(
    Block block, ActiveSet method, Part part, const double* target, double* work, double tol,
    double* summary,
) noexcept nogil:
    cdef int64_t i, size = block.size
    cdef double rounding, largest_coef = 0, largest_entry = 1e-100
    for i in range(size):
        largest_entry = max(largest_entry, fabs(part.diagonal[i]))
    # Whatever gains more than this is unbounded or close to it, and needs the full solver.
    cdef double max_gain = 1e9 / largest_entry
    cdef double max_work = min(30.0 * size * size * size + 1e6, 1e9)
    cdef int64_t max_steps = 20 * size + 100

    refresh(block, part, target)
    _smo.run(work, block, part, 0.0, 1.0, min(tol, 1e-3), max_steps, max_gain)
    rounding = refresh(block, part, target) * sqrt(largest_entry) + 4 * EPS
    if method.run(part, 16 * rounding, max_work, max_gain) != OPTIMAL:
        return
    for i in range(size):
        largest_coef = max(largest_coef, fabs(part.coef[i]))
    for i in range(size):
        part.coef[i] = snapped(
            part.coef[i], part.lower[i], part.upper[i], part.epsilon,
            min(1e-11 * largest_coef, 1e-6 * tol / largest_entry),
        )
    rounding = refresh(block, part, target) * sqrt(largest_entry) + 4 * EPS
    summarise(part, size, 4 * rounding, summary)


cdef double refresh(Block block, Part part, const double* target) noexcept nogil:
    """Recompute the gradient. Returns its rounding error over the root of K's largest entry."""
    cdef int64_t i, j
    cdef double a, squares = 0
    cdef const double* row
    for i in range(block.size):
        part.gradient[i] = target[i] - part.ridge[i] * part.coef[i]
    for i in range(block.size):
        a, row = part.coef[i], <const double*>block.row(i)
        if a != 0:
            squares += a * a * fabs(part.diagonal[i])
            for j in range(block.size):
                part.gradient[j] -= a * row[j]
    return 4 * EPS * sqrt(squares)


cdef void summarise(Part p, int64_t size, double rounding, double* summary) noexcept nogil:
    cdef double top = -INFINITY, bottom = INFINITY, total = 0, rise
    cdef int64_t i, n_free = 0
    if not p.n_sums:
        top = bottom = 0
    for i in range(size):
        rise = p.gradient[i] + rise_offset(p.coef[i], p.upper[i], p.epsilon)
        top = max(top, rise)
        bottom = min(bottom, p.gradient[i] + fall_offset(p.coef[i], p.lower[i], p.epsilon))
        if is_free(p.coef[i], p.lower[i], p.upper[i], p.epsilon):
            total, n_free = total + rise, n_free + 1
    summary[VIOLATION] = max(top - bottom, rounding)
    if not p.n_sums:
        summary[LOWEST] = summary[HIGHEST] = 0
    elif n_free:
        summary[LOWEST] = summary[HIGHEST] = total / n_free
    else:
        summary[LOWEST], summary[HIGHEST] = min(top, bottom) - rounding, bottom + rounding
