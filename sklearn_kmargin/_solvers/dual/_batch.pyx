"""The small dual problems of a stack, each solved from start to end without the interpreter.

With many classes and few rows, the Python around each pair would take far longer than its solve.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t

from sklearn_kmargin._kernels._tiles cimport Block
from sklearn_kmargin._solvers.dual cimport _smo
from sklearn_kmargin._solvers.dual._active_set cimport OPTIMAL, ActiveSet
from sklearn_kmargin._solvers._box cimport (
    Part, as_part, fall_offset, is_free, rise_offset, side_of, snap_all,
)

import numpy as np

cdef extern from "scans.h" namespace "km" nogil:
    void subtract_row[T](int isa, double* gradient, double coef, const T* row, int64_t count)

# The columns of the summary. An intercept may be anything from LOWEST to HIGHEST.
cdef enum:
    VIOLATION, LOWEST, HIGHEST, MARGIN, N_COLUMNS

cdef enum:
    MAX_STAGES = 8

cdef double EPS = 2.0 ** -52


cdef class Batch:
    """Solves the problems of a stack into `coef` and `gradient`.

    `summary` has a row for each: its violation, which is infinite while it is not solved, the ends
    of its optimal intercept, and its margin.
    """

    cdef readonly object summary
    cdef double[:, ::1] _summary
    cdef const int64_t[::1] rows, bounds
    cdef const double[::1] target
    cdef Part whole
    cdef double tol
    cdef object owners

    def __init__(self, stack, coef, gradient, double tol):
        self.rows, self.bounds, self.target = stack.members, stack.bounds, stack.box.target
        self.owners, self.tol = (stack.box, coef, gradient), tol
        self.whole = as_part(stack.box, coef, coef, gradient, stack.fit_intercept)
        self._summary = self.summary = np.full((len(stack), N_COLUMNS), np.inf)

    cdef Part part(self, int64_t index, const double* diagonal) noexcept nogil:
        cdef int64_t first = self.bounds[index]
        cdef Part* p = &self.whole
        return Part(p.lower + first, p.upper + first, p.ridge + first, diagonal, p.coef + first,
                    p.gradient + first, p.epsilon, p.n_sums)

    def solve_on_matrix(self, const double[:, ::1] matrix, int64_t begin, int64_t end):
        """Take these problems to their optimum, each on its square of the whole Gram matrix."""
        cdef Block block = Block(np.diff(self.bounds[begin:end + 1]).max(), np.float64)
        cdef double[::1] diagonal = np.empty(block.size)
        cdef double[::1] work = np.empty(_smo.WORK_ROWS * block.padded_size)
        cdef ActiveSet method = ActiveSet(block)
        cdef int64_t i, j, first
        with nogil:
            for i in range(begin, end):
                first = self.bounds[i]
                block.gather(matrix, self.rows[first:self.bounds[i + 1]])
                for j in range(block.size):
                    diagonal[j] = matrix[self.rows[first + j], self.rows[first + j]]
                solve_to_rounding(block, method, self.part(i, &diagonal[0]), &self.target[first],
                                  &work[0], self.tol, &self._summary[i, 0])
        if method.interruption is not None:
            raise method.interruption

    def solve_block(
        self, int64_t index, Block block, const double[::1] diagonal, const double[::1] noise,
        double nu,
    ):
        """Solve one problem to `tol` on its float32 block, whose errors count as violation.

        `diagonal` and `noise` go by the Gram matrix's rows. With `nu` above 0 the cost must be the
        hinge. The solution is then that of the lam that has this nu, which is the margin.
        """
        cdef double[:, ::1] work = np.empty((1 + _smo.WORK_ROWS, block.padded_size))
        cdef const int64_t* rows = &self.rows[self.bounds[index]]
        cdef double* summary = &self._summary[index, 0]
        cdef Part part = self.part(index, &work[0, 0])
        cdef double squares = 0, margin
        cdef int64_t i
        with nogil:
            for i in range(block.size):
                work[0, i] = diagonal[rows[i]]
            if nu:
                start_at_nu(&part, block.size, nu)
            margin = solve_to_tol(block, &part, &self.target[self.bounds[index]],
                                  <float*>&work[1, 0], self.tol, summary)
            for i in range(block.size):
                squares += (part.coef[i] * noise[rows[i]]) ** 2
            summary[VIOLATION] += 2 * sqrt(squares)
            summary[MARGIN] = margin
            if nu and margin > 0:
                divide_by_margin(part, block.size, &self.target[self.bounds[index]], summary)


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


cdef void solve_to_rounding(
    Block block, ActiveSet method, Part part, const double* target, double* work, double tol,
    double* summary,
) noexcept nogil:
    cdef int64_t size = block.size
    cdef double rounding, largest_entry = largest(part.diagonal, size) + 1e-100
    # Whatever gains more than this is unbounded or close to it, and needs the full solver.
    cdef double max_gain = 1e9 / largest_entry
    cdef double max_work = min(30.0 * size * size * size + 1e6, 1e9)
    cdef int64_t max_steps = 20 * size + 100

    refresh(block, part, target)
    _smo.run(work, block, part, 0.0, 1.0, min(tol, 1e-3), max_steps, max_gain)
    rounding = refresh(block, part, target) * sqrt(largest_entry) + 4 * EPS
    if method.run(part, 16 * rounding, max_work, max_gain) != OPTIMAL:
        return
    snap_all(part, size, min(1e-11 * largest(part.coef, size), 1e-6 * tol / largest_entry))
    rounding = refresh(block, part, target) * sqrt(largest_entry) + 4 * EPS
    summarise(part, size, 4 * rounding, summary)


cdef double solve_to_tol(
    Block block, Part* part, const double* target, float* work, double tol,
    double* summary,
) noexcept nogil:
    """Returns the margin, which is 1 unless each sign's sum is kept. `tol` is a share of it."""
    cdef int64_t size = block.size, steps_left = 20 * size + 1000
    cdef double margin = 1, goal, max_gain = 1e9 / (largest(part.diagonal, size) + 1e-100)
    for _ in range(MAX_STAGES):
        refresh(block, part[0], target)
        if part.n_sums == 2:
            part.epsilon = balancing_price(part[0], size)
            margin = 1 - part.epsilon
        summarise(part[0], size, 0, summary)
        if summary[VIOLATION] <= 0.75 * tol * margin:
            return margin
        # Steps in float32 gain four digits at a time, and the margin is not known from afar.
        goal = max(0.7 * tol * margin, (3e-3 if part.n_sums == 2 else 1e-4) * summary[VIOLATION])
        steps_left -= _smo.run(work, block, part[0], (summary[LOWEST] + summary[HIGHEST]) / 2,
                               summary[VIOLATION], goal, steps_left, max_gain)
        if not steps_left:
            break
        snap_all(part[0], size, 1e-11 * min(tol, largest(part.coef, size)))
    summary[VIOLATION] = INFINITY
    return margin


cdef void start_at_nu(Part* part, int64_t size, double nu) noexcept nogil:
    """Give each sign half of nu times all the weight, on its first rows."""
    cdef double total = 0, bound
    cdef double[2] left
    cdef int side
    part.n_sums = 2
    for i in range(size):
        total += part.upper[i] - part.lower[i]
    left[0] = left[1] = nu * total / 2
    for i in range(size):
        side, bound = side_of(part, i), part.upper[i] - part.lower[i]
        if left[side] > 1e-12 * total:
            bound = bound if left[side] >= bound - 1e-12 * total else left[side]
            part.coef[i], left[side] = -bound if side else bound, left[side] - bound


cdef double balancing_price(Part p, int64_t size) noexcept nogil:
    """The price of |coef| at which both signs ask for the same intercept."""
    cdef double[2] top = [-INFINITY, -INFINITY], bottom = [INFINITY, INFINITY]
    cdef int side
    for i in range(size):
        side = side_of(&p, i)
        top[side] = max(top[side], p.gradient[i] + rise_offset(p.coef[i], p.upper[i], 0))
        bottom[side] = min(bottom[side], p.gradient[i] + fall_offset(p.coef[i], p.lower[i], 0))
    # A sign whose rows are all at a bound makes this infinite, and so is left unsolved.
    return (top[0] + bottom[0] - top[1] - bottom[1]) / 4


cdef void divide_by_margin(
    Part part, int64_t size, const double* target, double* summary
) noexcept nogil:
    cdef double margin = summary[MARGIN]
    for i in range(size):
        part.coef[i] /= margin
        part.gradient[i] = target[i] - (target[i] - part.gradient[i]) / margin
    for i in range(MARGIN):
        summary[i] /= margin


cdef double largest(const double* values, int64_t size) noexcept nogil:
    cdef double found = 0
    for i in range(size):
        found = max(found, fabs(values[i]))
    return found


cdef double refresh(Block block, Part part, const double* target) noexcept nogil:
    """Recompute the gradient. Returns its rounding error over the root of K's largest entry."""
    cdef int64_t i
    cdef double a, squares = 0
    for i in range(block.size):
        part.gradient[i] = target[i] - part.ridge[i] * part.coef[i]
    for i in range(block.size):
        a = part.coef[i]
        if a == 0:
            continue
        squares += a * a * fabs(part.diagonal[i])
        if block.single:
            subtract_row(block.isa, part.gradient, a, <const float*>block.row(i), block.size)
        else:
            subtract_row(block.isa, part.gradient, a, <const double*>block.row(i), block.size)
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
