"""An active-set method for one block of the dual problem, in float64.

It minimises over the free coefficients by a Cholesky factor, stops at the first bound in the way,
and frees the worst violators once no bound is. Unlike coordinate steps it ends at the optimum
itself, and does not slow down when the kernel is badly conditioned.
"""

cimport cython
from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memmove

from sklearn_kmargin._kernels._tiles cimport Block
from sklearn_kmargin._solvers._box cimport (
    Part, as_part, ceiling, fall_offset, floor, is_free, rise_offset, side_of,
)
from sklearn_kmargin._utils._vector_blas cimport (
    add_multiple, dot, factorise_panel, rotate, solve_lower,
)

import numpy as np

from sklearn_kmargin._utils import threads

cdef double WORK_PER_LOOK = 2e9

# The rows of `whitened`.
cdef enum:
    SLOPES, ALL_ROWS, SECOND_SIDE


def optimise(
    Block block, box, diagonal, coef, gradient, int n_sums,
    double goal, double max_work, double max_gain,
):
    """Improve `coef` and `gradient` in place until the violation is at most `goal`."""
    cdef ActiveSet method = ActiveSet(block)
    cdef Part part = as_part(box, diagonal, coef, gradient, n_sums)
    cdef Outcome outcome
    with nogil:
        outcome = method.run(part, goal, max_work, max_gain)
    if method.interruption is not None:
        raise method.interruption
    return outcome


cdef double typical_size(const double* values, int count) noexcept nogil:
    """The mean size, without the values that are far above the mean of the rest."""
    cdef double limit = INFINITY, mean = 0, total
    cdef int i, n_kept
    while True:
        total, n_kept = 0, 0
        for i in range(count):
            if 0 < fabs(values[i]) <= limit:
                total, n_kept = total + fabs(values[i]), n_kept + 1
        if n_kept == 0 or total / n_kept == mean:
            return mean
        mean = total / n_kept
        limit = min(30.0, 1 + n_kept / 2.0) * mean


@cython.final
cdef class ActiveSet:
    def __init__(self, Block block):
        self.block = block
        self.free, self.is_member = np.empty(block.size, np.int64), np.empty(block.size, np.uint8)
        self.low, self.high, self.step, self.violation, self.applied = np.empty((5, block.size))
        self.whitened = np.empty((3, block.size))
        self.factor = np.empty((block.size, block.size + 8))  # only what is used gets touched

    cdef Outcome run(self, Part part, double goal, double max_work, double max_gain) noexcept nogil:
        cdef int i, n_factored = 0, fruitless = 0
        cdef double gain, total = 0
        self.part, self.size, self.n_free = part, self.block.size, 0
        self.lift, self.jitter, self.work, self.unit_error = 0, 1e-13, 0, 0
        self.next_look = WORK_PER_LOOK
        for i in range(self.size):
            self.applied[i], self.is_member[i] = part.coef[i], False
            if is_free(part.coef[i], part.lower[i], part.upper[i], part.epsilon):
                self.enter(i, 0)
        if part.n_sums:
            # With sum(coef) fixed, a constant added to K changes nothing but its rank.
            self.lift = typical_size(part.diagonal, self.size)
        while self.may_go_on(max_work) and fruitless < 4 and total <= max_gain:
            if not self.factorise(n_factored):
                return INDEFINITE
            gain = self.descend(max_work)
            n_factored = self.n_free
            self.update_gradient()
            self.measure_rounding()
            if self.free_violators(goal) <= goal:
                return OPTIMAL
            total += gain
            fruitless = 0 if gain > 1e-15 * total else fruitless + 1
        return UNFINISHED

    cdef void measure_rounding(self) noexcept nogil:
        cdef double squares = 0
        for i in range(self.size):
            squares += fabs(self.part.diagonal[i]) * self.part.coef[i] * self.part.coef[i]
        self.unit_error = max(self.unit_error, 2e-15 * sqrt(squares))

    cdef double error(self, int64_t row) noexcept nogil:
        """This much of a row's slope could be all rounding. An outlier has more than others."""
        return self.unit_error * sqrt(fabs(self.part.diagonal[row]))

    cdef void enter(self, int64_t row, double direction) noexcept nogil:
        cdef int p = self.n_free
        cdef double a = self.part.coef[row], epsilon = self.part.epsilon
        self.low[p] = a if direction > 0 else floor(a, self.part.lower[row], epsilon)
        self.high[p] = a if direction < 0 else ceiling(a, self.part.upper[row], epsilon)
        self.free[p], self.is_member[row] = row, True
        self.n_free += 1

    cdef double slope_of(self, int p) noexcept nogil:
        cdef double side = 1 if self.high[p] > 0 else -1
        return self.part.gradient[self.free[p]] - side * self.part.epsilon

    cdef double damping(self, int64_t row) noexcept nogil:
        return self.jitter * (fabs(self.part.diagonal[row]) + self.lift) + 1e-100

    cdef bint factorise(self, int n_factored) noexcept nogil:
        """Extend the factor to all free rows, column by column if only a few are new."""
        cdef int p, q, stride = self.factor.shape[1]
        cdef const double* row
        cdef double pivot
        if self.n_free == n_factored:
            return True
        if 24 * (self.n_free - n_factored) <= n_factored:
            for p in range(n_factored, self.n_free):
                row = <const double*>self.block.row(self.free[p])
                for q in range(p + 1):
                    self.step[q] = row[self.free[q]] + self.lift
                solve_lower(p, &self.factor[0, 0], stride, &self.step[0], False)
                pivot = self.step[p] + self.part.ridge[self.free[p]]
                pivot -= dot(p, &self.step[0], &self.step[0])
                self.step[p] = sqrt(max(pivot, 0.0) + self.damping(self.free[p]))
                for q in range(p + 1):
                    self.factor[q, p] = self.step[q]
                self.work += 4.0 * p * p
                if not self.may_go_on(INFINITY):
                    return False
            return True
        while self.jitter < 1e-5 and self.may_go_on(INFINITY):
            for p in range(self.n_free):
                row = <const double*>self.block.row(self.free[p])
                for q in range(p, self.n_free):
                    self.factor[p, q] = row[self.free[q]] + self.lift
                self.factor[p, p] += self.part.ridge[self.free[p]] + self.damping(self.free[p])
            self.work += 20.0 * self.n_free * self.n_free
            if self.factorise_all():
                return True
            self.jitter *= 100
        return False

    cdef bint factorise_all(self) noexcept nogil:
        """A large factor is made in panels, with a chance to be interrupted between them."""
        cdef int first = 0, width, rest = self.n_free, stride = self.factor.shape[1]
        while rest and self.may_go_on(INFINITY):
            width = rest if rest <= 1500 else 256 if rest <= 4000 else 96
            if not factorise_panel(rest, width, &self.factor[first, first], stride):
                return False
            self.work += (<double>rest ** 3 - <double>(rest - width) ** 3) / 3
            first, rest = first + width, rest - width
        return rest == 0

    cdef bint may_go_on(self, double max_work) noexcept nogil:
        if self.work >= self.next_look:
            self.next_look = self.work + WORK_PER_LOOK
            with gil:
                try:
                    threads.checkpoint()  # any Python call also runs the signal handlers
                except BaseException as error:
                    self.interruption = error
        return self.interruption is None and self.work < max_work

    cdef int count_sums(self) noexcept nogil:
        """How many of the kept sums have a free row."""
        if self.part.n_sums == 2:
            for p in range(1, self.n_free):
                if side_of(&self.part, self.free[p]) != side_of(&self.part, self.free[0]):
                    return 2
        return min(self.part.n_sums, 1)

    cdef double trust(self, int p) noexcept nogil:
        """An outlying row's slope is the least exact, and its coefficient the dearest to move."""
        return 1 / (fabs(self.part.diagonal[self.free[p]]) + self.lift + 1e-100)

    cdef void levels(self, double* level, double* trust) noexcept nogil:
        """For each side, the mean slope of its free rows, and the sum of their trust."""
        cdef int p, side
        level[0] = level[1] = trust[0] = trust[1] = 0
        for p in range(self.n_free):
            side = side_of(&self.part, self.free[p])
            level[side] += self.trust(p) * self.slope_of(p) * (self.part.n_sums > 0)
            trust[side] += self.trust(p)
        for side in range(2):
            level[side] = level[side] / trust[side] if trust[side] else 0

    cdef void whiten(self) noexcept nogil:
        cdef double[2] level, trust
        cdef int p, side
        self.levels(level, trust)  # which would cost the slopes their digits
        for p in range(self.n_free):
            side = side_of(&self.part, self.free[p])
            self.whitened[SLOPES, p] = self.slope_of(p) - level[side]
            self.whitened[ALL_ROWS, p], self.whitened[SECOND_SIDE, p] = 1, side
        for p in range(1 + self.part.n_sums):
            solve_lower(self.n_free, &self.factor[0, 0], self.factor.shape[1],
                        &self.whitened[p, 0], False)

    cdef void project(self, int which, int normal) noexcept nogil:
        cdef double* values = &self.whitened[which, 0]
        cdef const double* across = &self.whitened[normal, 0]
        cdef int n = self.n_free
        add_multiple(n, -dot(n, across, values) / dot(n, across, across), across, values)

    cdef void newton_step(self) noexcept nogil:
        """Set `step`, and take each sum's common level out of the slopes."""
        cdef int p, side, n = self.n_free, n_sums = self.count_sums()
        cdef double[2] excess = [0, 0], trust = [0, 0]
        if n_sums == 2:
            self.project(SECOND_SIDE, ALL_ROWS)
        for p in range(n_sums):
            self.project(SLOPES, ALL_ROWS + p)
        memmove(&self.step[0], &self.whitened[SLOPES, 0], n * 8)
        solve_lower(n, &self.factor[0, 0], self.factor.shape[1], &self.step[0], True)
        # The step keeps the sums already, but for rounding.
        for p in range(n if n_sums else 0):
            side = side_of(&self.part, self.free[p])
            excess[side], trust[side] = excess[side] + self.step[p], trust[side] + self.trust(p)
        for p in range(n if n_sums else 0):
            side = side_of(&self.part, self.free[p])
            self.step[p] -= excess[side] * (self.trust(p) / trust[side])
        self.work += 16.0 * n * n + 1000

    cdef double descend(self, double max_work) noexcept nogil:
        """Move to the minimum over the free rows, dropping those that meet a bound."""
        cdef int p, blocker
        cdef int64_t row
        cdef double length, room, gain = 0
        if self.n_free:
            self.whiten()
        while self.n_free > self.count_sums() and self.may_go_on(2 * max_work):
            self.newton_step()
            length, blocker = 1, -1
            for p in range(self.n_free):
                if self.step[p] != 0:
                    room = self.high[p] if self.step[p] > 0 else self.low[p]
                    room = (room - self.part.coef[self.free[p]]) / self.step[p]
                    if room < length:
                        length, blocker = room, p
            for p in range(self.n_free):
                row = self.free[p]
                gain += length * (1 - length / 2) * self.whitened[SLOPES, p] ** 2
                self.part.coef[row] += length * self.step[p]
                self.part.coef[row] = min(max(self.part.coef[row], self.low[p]), self.high[p])
                self.whitened[SLOPES, p] *= 1 - length
            if blocker < 0:
                break
            self.part.coef[self.free[blocker]] = (
                self.high[blocker] if self.step[blocker] > 0 else self.low[blocker]
            )
            self.leave(blocker)
        return gain

    cdef void leave(self, int gone) noexcept nogil:
        """Delete a column of the factor, and rotate it back into a triangle."""
        cdef int p, k, count, n = self.n_free - 1
        cdef double c, s, radius, upper, lower
        self.is_member[self.free[gone]] = False
        for p in range(n + 1):
            count = max(gone, p - 1)
            memmove(&self.factor[p, count], &self.factor[p, count] + 1, (n - count) * 8)
        for p in range(gone, n):
            radius = hypot(self.factor[p, p], self.factor[p + 1, p])
            c, s, count = self.factor[p, p] / radius, self.factor[p + 1, p] / radius, n - p
            rotate(count, &self.factor[p, p], &self.factor[p + 1, p], c, s)
            for k in range(1 + self.part.n_sums):
                upper, lower = self.whitened[k, p], self.whitened[k, p + 1]
                self.whitened[k, p] = c * upper + s * lower
                self.whitened[k, p + 1] = c * lower - s * upper
            self.free[p] = self.free[p + 1]
            self.low[p], self.high[p] = self.low[p + 1], self.high[p + 1]
        self.n_free = n

    cdef void update_gradient(self) noexcept nogil:
        cdef double change
        for row in range(self.size):
            change = self.applied[row] - self.part.coef[row]
            if change != 0:
                add_multiple(
                    self.size, change, <const double*>self.block.row(row), &self.part.gradient[0]
                )
                self.part.gradient[row] += change * self.part.ridge[row]
                self.applied[row] = self.part.coef[row]
                self.work += 8.0 * self.size

    cdef double free_violators(self, double goal) noexcept nogil:
        """Free the worst of the rows that want to move, and return the violation."""
        cdef double[2] top = [-INFINITY, -INFINITY], bottom = [INFINITY, INFINITY]
        cdef double[2] level, trust
        cdef double rise, fall, violation
        cdef int64_t row, worst
        cdef int side
        if not self.part.n_sums:
            top[0] = bottom[0] = 0
        for row in range(self.size):
            side = side_of(&self.part, row)
            top[side] = max(top[side], self.rise(row))
            bottom[side] = min(bottom[side], self.fall(row))
        violation = max(top[0] - bottom[0], top[1] - bottom[1])
        if violation <= goal:
            return violation
        self.levels(level, trust)
        for side in range(self.part.n_sums):
            if not trust[side]:
                level[side] = (top[side] + bottom[side]) / 2
        for row in range(self.size):
            side = side_of(&self.part, row)
            rise, fall = self.rise(row) - level[side], level[side] - self.fall(row)
            if self.is_member[row] or not (rise > goal / 4 or fall > goal / 4):
                self.violation[row] = 0
            else:
                self.violation[row] = rise if rise > fall else -fall
        # Freeing every violator at once would mostly be undone, one costly bound at a time.
        for _ in range(8 + self.n_free // 8):
            worst = 0
            for row in range(self.size):
                if fabs(self.violation[row]) > fabs(self.violation[worst]):
                    worst = row
            if self.violation[worst] == 0:
                break
            self.enter(worst, self.violation[worst])
            self.violation[worst] = 0
        return violation

    cdef double rise(self, int64_t row) noexcept nogil:
        cdef Part* p = &self.part
        return p.gradient[row] + rise_offset(p.coef[row], p.upper[row], p.epsilon) - self.error(row)

    cdef double fall(self, int64_t row) noexcept nogil:
        cdef Part* p = &self.part
        return p.gradient[row] + fall_offset(p.coef[row], p.lower[row], p.epsilon) + self.error(row)
