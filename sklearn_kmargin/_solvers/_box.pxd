# Which way a coefficient of the dual problem can move, how far, and at what price.

from libc.math cimport INFINITY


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
