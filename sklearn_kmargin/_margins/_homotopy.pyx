"""Follows the exact solution of the dual problem while one coefficient is taken to zero.

Between the moments at which some row joins or leaves the free set, everything moves linearly
(Cauwenberghs and Poggio, "Incremental and Decremental Support Vector Machine Learning"). Each row
has one quantity that moves: its coefficient if it is free, else its residual. The tableau holds
the response of all of those to the quantities that the full fit holds still. Rows that have
switched sides enter through the inverse of a small square of the tableau.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, isfinite
from libc.stdint cimport int64_t

from sklearn_kmargin._solvers._box cimport ceiling, fall_offset, floor, is_free, rise_offset
from sklearn_kmargin._utils._vector_blas cimport add_multiple

import numpy as np

# About a hundredth of a second.
cdef double WORK_PER_REPORT = 2e7


@cython.final
cdef class Homotopy:
    cdef const double[:, ::1] tableau
    cdef const double[::1] lower, upper, full_coef, full_residual
    cdef const unsigned char[::1] full_free
    cdef double epsilon, slack, work
    cdef object may_go_on
    cdef int size, n_switched, n_free
    cdef bint zero_sum
    cdef double[::1] value, low, high, rate, drive, column, response
    cdef unsigned char[::1] free
    cdef int64_t[::1] switched
    cdef double[:, ::1] inverse

    def __init__(self, tableau, box, coef, residual, free, zero_sum, slack):
        """The tableau is swept on the `free` rows. Residuals may overstep by `slack`.

        A `free` row that is at a bound is one that may rise from it.
        """
        self.zero_sum = zero_sum
        self.full_free, self.slack = free.view(np.uint8), slack
        self.tableau, self.full_coef, self.full_residual = tableau, coef, residual
        self.lower, self.upper, self.epsilon = box.lower, box.upper, box.epsilon
        self.size = len(coef)
        self.value, self.low, self.high, self.rate, self.drive, self.column, self.response = (
            np.empty((7, self.size))
        )
        self.free, self.switched = np.empty(self.size, np.uint8), np.empty(self.size, np.int64)
        self.inverse = np.empty((min(self.size, 400), min(self.size, 400)))

    def leave_out(self, const int64_t[::1] rows, double[:, ::1] out, may_go_on):
        """Write each refit's coefficients to `out`. Degenerate ones fail, so check them all.

        `may_go_on` is often told the work done since its last call. It can decline, or raise.
        """
        self.may_go_on, self.work = may_go_on, 0
        out[:, :] = NAN
        with nogil:
            for i in range(rows.shape[0]):
                if not self.follow(rows[i], &out[i, 0]):
                    out[i, 0] = NAN
                    break
        self.report()

    cdef int report(self) except -1 with gil:
        work, self.work = self.work, 0
        return bool(self.may_go_on(work))

    cdef void hold(self, int64_t row, double a, double residual) noexcept nogil:
        self.free[row], self.value[row] = False, residual
        self.low[row] = -fall_offset(a, self.lower[row], self.epsilon)
        self.high[row] = -rise_offset(a, self.upper[row], self.epsilon)

    cdef void release(self, int64_t row, double a, double direction) noexcept nogil:
        self.free[row], self.value[row] = True, a
        self.low[row] = a if direction > 0 else floor(a, self.lower[row], self.epsilon)
        self.high[row] = a if direction < 0 else ceiling(a, self.upper[row], self.epsilon)

    cdef int follow(self, int64_t left_out, double* coef) except -1 nogil:
        """Returns whether to go on to the next row."""
        cdef int64_t row, event
        cdef double remaining = 1, length, room, slack, lost = self.full_coef[left_out]
        cdef bint was_free
        self.n_free = 0
        for row in range(self.size):
            coef[row] = self.full_coef[row]
            if self.full_free[row]:
                was_free = is_free(coef[row], self.lower[row], self.upper[row], self.epsilon)
                self.release(row, coef[row], 0 if was_free else 1)
                self.n_free += 1
            else:
                self.hold(row, coef[row], self.full_residual[row])
        self.n_switched, was_free = 0, self.free[left_out]
        self.free[left_out], self.low[left_out], self.high[left_out] = False, -INFINITY, INFINITY
        coef[left_out] = 0
        if lost == 0 or (was_free and not self.retire(left_out, lost, coef)):
            return True

        for _ in range(4 * self.inverse.shape[0]):
            self.work += (self.size + 8.0 * self.n_switched) * (self.n_switched + 16)
            if self.work > WORK_PER_REPORT and not self.report():
                return False
            self.find_rates(left_out, lost, was_free)
            length, event = remaining, -1
            for row in range(self.size):
                room = self.value[row] + length * self.rate[row]
                if self.low[row] <= room <= self.high[row]:
                    continue
                # A copy of a free row moves by rounding alone, and to free it would be singular.
                slack = 0 if self.free[row] else self.slack
                if max(room - self.high[row], self.low[row] - room) > slack and self.rate[row] != 0:
                    room = self.high[row] if self.rate[row] > 0 else self.low[row]
                    room = max(0.0, (room - self.value[row]) / self.rate[row])
                    if room < length:
                        length, event = room, row
            add_multiple(self.size, length, &self.rate[0], &self.value[0])
            remaining -= length
            if event < 0:
                break
            if self.free[event]:
                # A free row's residual is epsilon on the side of its coefficient.
                room = self.epsilon if self.high[event] > 0 else -self.epsilon
                coef[event] = self.high[event] if self.rate[event] > 0 else self.low[event]
                self.hold(event, coef[event], room)
                if not self.retire(event, lost, coef):
                    return True
            elif not self.admit(event, coef[event], self.rate[event]):
                return True
        for row in range(self.size):
            if self.free[row]:
                coef[row] = self.value[row]
        return True

    cdef bint admit(self, int64_t row, double a, double direction) noexcept nogil:
        self.release(row, a, direction)
        self.n_free += 1
        return self.switch(row)

    cdef bint retire(self, int64_t row, double lost, const double* coef) noexcept nogil:
        """Switch a row that was free and is now held.

        If it was the last, the intercept first slides until another row can take its place.
        """
        cdef int64_t other, heir = -1
        cdef double room, least = INFINITY
        if self.zero_sum and self.n_free == 1:
            for other in range(self.size):
                room = (self.high[other] if lost > 0 else self.low[other]) - self.value[other]
                room = room if lost > 0 else -room
                if room < least and other != row:
                    least, heir = room, other
            if heir < 0:
                return False
            for other in range(self.size):
                self.value[other] += least if lost > 0 else -least
            if not self.admit(heir, coef[heir], lost):
                return False
        self.n_free -= 1
        return self.switch(row)

    cdef void find_rates(self, int64_t left_out, double lost, bint was_free) noexcept nogil:
        """Drive the switched rows so that their old moving quantities now stand still."""
        cdef int p, q, n = self.n_switched
        cdef double factor
        for p in range(self.size):
            self.rate[p] = 0 if was_free else lost * self.tableau[left_out, p]
        for p in range(n):
            self.column[p] = lost if self.switched[p] == left_out else self.rate[self.switched[p]]
        for p in range(n):
            self.drive[p] = 0
            for q in range(n):
                self.drive[p] += self.inverse[p, q] * self.column[q]
            factor = -self.drive[p]
            add_multiple(self.size, factor, &self.tableau[self.switched[p], 0], &self.rate[0])
        for p in range(n):
            factor = 1 if self.free[self.switched[p]] else -1
            self.rate[self.switched[p]] = factor * self.drive[p]

    cdef bint switch(self, int64_t row) noexcept nogil:
        """Border the inverse with this row, or take the row out if it switches back."""
        cdef int p, q, n = self.n_switched
        cdef double pivot = self.tableau[row, row]
        for p in range(n):
            if self.switched[p] == row:
                return self.switch_back(p)
            self.column[p] = self.tableau[row, self.switched[p]]
        for p in range(n):
            self.response[p] = 0
            for q in range(n):
                self.response[p] += self.inverse[p, q] * self.column[q]
            pivot -= self.column[p] * self.response[p]
        if n == self.inverse.shape[0] or not isfinite(1 / pivot):
            return False
        self.response[n] = -1
        for p in range(n + 1):
            self.inverse[p, n] = self.inverse[n, p] = 0
        self.add_outer(n + 1, 1 / pivot)
        self.switched[n], self.n_switched = row, n + 1
        return True

    cdef bint switch_back(self, int gone) noexcept nogil:
        cdef int p, last = self.n_switched - 1
        if not fabs(self.inverse[gone, gone]) > 0:
            return False
        for p in range(last + 1):
            self.response[p] = self.inverse[gone, p]
        self.add_outer(last + 1, -1 / self.response[gone])
        for p in range(last + 1):
            self.inverse[gone, p] = self.inverse[last, p]
        for p in range(last):
            self.inverse[p, gone] = self.inverse[p, last]
        self.switched[gone], self.n_switched = self.switched[last], last
        return True

    cdef void add_outer(self, int n, double scale) noexcept nogil:
        for p in range(n):
            for q in range(n):
                self.inverse[p, q] += scale * self.response[p] * self.response[q]
