cimport cython
from libc.stdint cimport int64_t

from sklearn_kmargin._kernels._tiles cimport Block
from sklearn_kmargin._solvers._box cimport Part

cpdef enum Outcome:
    OPTIMAL, UNFINISHED, INDEFINITE


@cython.final
cdef class ActiveSet:
    cdef Block block
    cdef Part part
    cdef int size, n_free
    cdef double lift, jitter, work, unit_error
    # The work at which to look for Ctrl-C next, and the exception if there was one.
    cdef double next_look
    cdef object interruption
    # By row: the coefficients that the gradient reflects, and who is free or wants to be.
    cdef double[::1] applied, violation
    cdef unsigned char[::1] is_member
    # By position among the free rows: the row, its range, and its step.
    cdef int64_t[::1] free
    cdef double[::1] low, high, step
    # The upper triangle U, row-major, with U'U = K + diag(ridge) + lift on the free rows.
    cdef double[:, ::1] factor
    # The slopes and the normals of the kept sums, divided by U'. They follow the factor as rows
    # leave, so that a step takes one triangular solve.
    cdef double[:, ::1] whitened

    cdef Outcome run(self, Part part, double goal, double max_work, double max_gain) noexcept nogil
    cdef bint may_go_on(self, double max_work) noexcept nogil
    cdef bint factorise_all(self) noexcept nogil
    cdef void measure_rounding(self) noexcept nogil
    cdef void enter(self, int64_t row, double direction) noexcept nogil
    cdef double slope_of(self, int p) noexcept nogil
    cdef double damping(self, int64_t row) noexcept nogil
    cdef bint factorise(self, int n_factored) noexcept nogil
    cdef int count_sums(self) noexcept nogil
    cdef double trust(self, int p) noexcept nogil
    cdef void levels(self, double* level, double* trust) noexcept nogil
    cdef void whiten(self) noexcept nogil
    cdef void project(self, int which, int normal) noexcept nogil
    cdef void newton_step(self) noexcept nogil
    cdef double descend(self, double max_work) noexcept nogil
    cdef void leave(self, int gone) noexcept nogil
    cdef void update_gradient(self) noexcept nogil
    cdef double free_violators(self, double goal) noexcept nogil
    cdef double error(self, int64_t row) noexcept nogil
    cdef double rise(self, int64_t row) noexcept nogil
    cdef double fall(self, int64_t row) noexcept nogil
