"""Sequential minimal optimisation on one block of the dual problem."""

from cython cimport floating
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from sklearn_kmargin._kernels._tiles cimport Block
from sklearn_kmargin._solvers._box cimport (
    Part, as_part, ceiling, fall_offset, floor, rise_offset, side_of, snap_all,
)

import numpy as np

# Steps go past their minimum, which damps the zigzag between rows that are alike. That comes from
# the kernel, so this share counts only for the kernel's part of the curvature, not the ridge's.
cdef double OVERSHOOT = 0.4


cdef extern from "scans.h" namespace "km" nogil:
    cdef cppclass Slopes[T]:
        T* gradient
        T* rise
        T* fall
        T* diagonal
        int64_t count

    cdef struct Choice:
        int64_t row
        double slope

    Choice update_and_choose[T](int isa, const Slopes[T]& slopes, const T* up, const T* down,
                                T step)
    Choice choose_partner[T](int isa, const Slopes[T]& slopes, Choice first, const T* row)


def slopes(box, const double[::1] coef, const double[::1] gradient, const int64_t[::1] rows):
    """Each row's gain per unit of rising and loss per unit of falling, shape (2, n), and the
    largest gain and least loss. At the optimum the intercept lies between those two.
    """
    cdef const double[::1] lower = box.lower, upper = box.upper
    cdef double epsilon = box.epsilon, top = -INFINITY, bottom = INFINITY, a
    cdef double[:, ::1] out = np.empty((2, rows.shape[0]))
    cdef int64_t i, row
    # `rise_offset` and `fall_offset` as tables, since their branches are mispredicted throughout.
    cdef double[4] rise = [-epsilon, epsilon, -INFINITY, -INFINITY]
    cdef double[4] fall = [epsilon, -epsilon, INFINITY, INFINITY]
    with nogil:
        for i in range(rows.shape[0]):
            row = rows[i]
            a = coef[row]
            out[0, i] = gradient[row] + rise[(a < 0) + 2 * (a >= upper[row])]
            out[1, i] = gradient[row] + fall[(a > 0) + 2 * (a <= lower[row])]
            top, bottom = max(top, out[0, i]), min(bottom, out[1, i])
    return out.base, top, bottom


def ends_by_sign(box, const double[::1] coef, const double[::1] gradient, const int64_t[::1] rows):
    """The largest gain and least loss among the positive boxes, and among the negative ones."""
    cdef const double[::1] lower = box.lower, upper = box.upper
    cdef double[2] top = [-INFINITY, -INFINITY], bottom = [INFINITY, INFINITY]
    cdef double[2] barred = [0, INFINITY]
    cdef int64_t i, row
    cdef int side
    with nogil:
        for i in range(rows.shape[0]):
            row = rows[i]
            side = upper[row] <= 0
            top[side] = max(top[side], gradient[row] - barred[coef[row] >= upper[row]])
            bottom[side] = min(bottom[side], gradient[row] + barred[coef[row] <= lower[row]])
    return (top[0], bottom[0]), (top[1], bottom[1])


def snap(box, double[::1] coef, double distance):
    """Put free coefficients that rounding left this close to a bound, or to zero, onto it."""
    snap_all(as_part(box, coef, coef, coef, 0), coef.shape[0], distance)


def optimise(
    Block block, box, const double[::1] diagonal, double[::1] coef, double[::1] gradient,
    int n_sums, double level, double scale, double goal, int64_t max_steps, double max_gain,
):
    """Improve `coef` in place until the violation is at most `goal`.

    Returns the number of steps, which is `max_steps` if it did not get there. Otherwise `gradient`
    is brought up to date, with the rounding errors of that many steps in the block's precision.

    `n_sums` is that of `Part`. The slopes lie within about `scale` of `level`; they are
    worked on relative to that, so float32 is precise enough at any stage.
    """
    cdef Part part = as_part(box, diagonal, coef, gradient, n_sums)
    cdef double[::1] work = np.empty(WORK_ROWS * block.padded_size)
    cdef int64_t n_steps
    with nogil:
        if block.single:
            n_steps = run(<float*>&work[0], block, part, level, scale, goal, max_steps, max_gain)
        else:
            n_steps = run(&work[0], block, part, level, scale, goal, max_steps, max_gain)
    return n_steps


cdef int64_t run(
    floating* work, Block block, Part part, double level, double scale, double goal,
    int64_t max_steps, double max_gain,
) noexcept nogil:
    cdef const double* lower = part.lower
    cdef const double* upper = part.upper
    cdef const double* ridge = part.ridge
    cdef double* coef = part.coef
    cdef double* gradient = part.gradient
    cdef double epsilon = part.epsilon, gap, bend, step = 0, room_i, room_j, gain = 0
    # A bend that rounding could have made must not send a step far off.
    cdef double size_ij, distance, resolution = 1e-6 if floating is float else 1e-13
    cdef int64_t size = block.size, i, j, k, n_steps = 0
    cdef Slopes[floating] s
    s.count = (size // 32 + 1) * 32
    s.gradient, s.diagonal = work, work + s.count
    cdef floating* zeros = work + 2 * s.count
    # The rows of two sums take turns. Each sum has offsets of its own, which shut the others out.
    cdef floating* offsets = work + 3 * s.count
    cdef int side, n_sides = max(part.n_sums, 1), n_solved = 0
    cdef const floating* row_i = zeros
    cdef const floating* row_j = zeros
    cdef Choice first, second
    cdef bint is_above
    # Each row's gradient is kept relative to the tube's nearer edge, where it is small.
    cdef double* reference = <double*>(work + 7 * s.count)

    memset(zeros, 0, s.count * sizeof(floating))
    for side in range(n_sides):
        s.rise, s.fall = offsets + 2 * side * s.count, offsets + (2 * side + 1) * s.count
        for k in range(s.count):
            s.rise[k], s.fall[k] = -INFINITY, INFINITY
        for k in range(size):
            if side_of(&part, k) != side:
                continue
            is_above = side == 0 if n_sides == 2 else gradient[k] > level
            reference[k] = epsilon if is_above else -epsilon
            s.gradient[k] = (gradient[k] - level - reference[k]) / scale
            s.rise[k] = (rise_offset(coef[k], upper[k], epsilon) + reference[k]) / scale
            s.fall[k] = (fall_offset(coef[k], lower[k], epsilon) + reference[k]) / scale
            s.diagonal[k] = part.diagonal[k] + ridge[k]
    for k in range(size, s.count):
        s.gradient[k], s.diagonal[k] = 0, 0
    if not part.n_sums:
        # A free row with no kernel: paired with it, any other row moves alone.
        s.gradient[size], s.rise[size], s.fall[size] = -level / scale, 0, 0

    side = 0
    while n_steps < max_steps and n_solved < n_sides:
        side = n_sides - 1 - side
        s.rise, s.fall = offsets + 2 * side * s.count, offsets + (2 * side + 1) * s.count
        first = update_and_choose(block.isa, s, row_i, row_j, <floating>(step / scale))
        step, n_solved = 0, n_solved + 1
        if first.slope == -INFINITY:
            continue
        i = first.row
        row_i = <const floating*>block.row(i) if i < size else zeros
        second = choose_partner(block.isa, s, first, row_i)
        if second.slope * scale <= goal:
            continue
        n_solved = 0
        j = second.row
        row_j = <const floating*>block.row(j) if j < size else zeros

        gap = (first.slope - (s.gradient[j] + s.fall[j])) * scale
        size_ij = (part.diagonal[i] if i < size else 0) + (part.diagonal[j] if j < size else 0)
        distance = max(size_ij - 2 * row_i[j], resolution * fabs(size_ij), 1e-100)
        bend = distance + (ridge[i] if i < size else 0) + (ridge[j] if j < size else 0)
        room_i = ceiling(coef[i], upper[i], epsilon) - coef[i] if i < size else INFINITY
        room_j = coef[j] - floor(coef[j], lower[j], epsilon) if j < size else INFINITY
        step = min((1 + OVERSHOOT * distance / bend) * gap / bend, room_i, room_j)
        if not step > 0:
            return max_steps
        if i < size:
            coef[i] = ceiling(coef[i], upper[i], epsilon) if step == room_i else coef[i] + step
            s.gradient[i] -= ridge[i] * step / scale
            s.rise[i] = (rise_offset(coef[i], upper[i], epsilon) + reference[i]) / scale
            s.fall[i] = (fall_offset(coef[i], lower[i], epsilon) + reference[i]) / scale
        if j < size:
            coef[j] = floor(coef[j], lower[j], epsilon) if step == room_j else coef[j] - step
            s.gradient[j] += ridge[j] * step / scale
            s.rise[j] = (rise_offset(coef[j], upper[j], epsilon) + reference[j]) / scale
            s.fall[j] = (fall_offset(coef[j], lower[j], epsilon) + reference[j]) / scale
        gain += step * (gap - step * bend / 2)
        if gain > max_gain:
            return max_steps
        n_steps += 1
    if n_steps == max_steps:
        return max_steps
    for k in range(size):
        gradient[k] = s.gradient[k] * scale + reference[k] + level
    return n_steps
