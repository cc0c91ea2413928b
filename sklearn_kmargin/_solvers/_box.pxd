# Which way a coefficient of the dual problem can move, how far, and at what price.

from libc.math cimport INFINITY


# Some rows of the dual problem, with gradient = target - (K + diag(ridge)) @ coef.
cdef struct Part:
    const double* lower
    const double* upper
    const double* ridge
    const double* diagonal
    double* coef
    double* gradient
    double epsilon
    # With 1, sum(coef) is kept. With 2, each box has one sign, and each sign's sum is kept.
    int n_sums


cdef inline Part as_part(
    box, const double[::1] diagonal, double[::1] coef, double[::1] gradient, int n_sums
) except *:
    cdef const double[::1] lower = box.lower, upper = box.upper, ridge = box.ridge
    return Part(&lower[0], &upper[0], &ridge[0], &diagonal[0], &coef[0], &gradient[0],
                box.epsilon, n_sums)


cdef inline int side_of(const Part* part, Py_ssize_t row) noexcept nogil:
    """Which of the sums the row counts in."""
    return part.n_sums == 2 and part.upper[row] <= 0


cdef inline double rise_offset(double a, double upper, double epsilon) noexcept nogil:
    """Add this to the gradient for the gain per unit of raising a."""
    if a >= upper:
        return -INFINITY
    return epsilon if a < 0 else -epsilon


cdef inline double fall_offset(double a, double lower, double epsilon) noexcept nogil:
    """Add this to the gradient for the loss per unit of lowering a."""
    if a <= lower:
        return INFINITY
    return -epsilon if a > 0 else epsilon


cdef inline double ceiling(double a, double upper, double epsilon) noexcept nogil:
    """Where the slope of a rising coefficient next changes."""
    return 0 if epsilon > 0 and a < 0 else upper


cdef inline double floor(double a, double lower, double epsilon) noexcept nogil:
    return 0 if epsilon > 0 and a > 0 else lower


cdef inline bint is_free(double a, double lower, double upper, double epsilon) noexcept nogil:
    return lower < a < upper and (a != 0 or epsilon == 0)


cdef inline double snapped(
    double a, double lower, double upper, double epsilon, double distance
) noexcept nogil:
    """A coefficient that rounding left within `distance` of a bound or of zero, put onto it."""
    cdef double above = ceiling(a, upper, epsilon), below = floor(a, lower, epsilon)
    if not is_free(a, lower, upper, epsilon):
        return a
    if min(above - a, a - below) > min(distance, 1e-6 * (above - below)):
        return a
    return above if above - a < a - below else below


cdef inline void snap_all(Part p, Py_ssize_t size, double distance) noexcept nogil:
    for i in range(size):
        if p.coef[i]:
            p.coef[i] = snapped(p.coef[i], p.lower[i], p.upper[i], p.epsilon, distance)
