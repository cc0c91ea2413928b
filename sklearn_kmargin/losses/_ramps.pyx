"""Sums of ramps, the form that every built-in cost takes. `Ramp` in _forms.py names the fields."""

from libc.math cimport INFINITY, exp, fabs, isinf, log1p, pow, sqrt

import numpy as np

cdef enum:
    POWER, HUBER, SOFTPLUS

cdef struct Ramp:
    double shape, parameter, weight, slope, slope_y, offset, offset_y

cdef struct Ramps:
    const Ramp* terms
    Py_ssize_t count

cdef struct Local:
    double slope, curvature


cdef inline Ramps as_ramps(const double[:, ::1] table) noexcept nogil:
    return Ramps(<const Ramp*>&table[0, 0], table.shape[0])


cdef inline double side(const Ramp* ramp, double y) noexcept nogil:
    return ramp.slope + ramp.slope_y * y


cdef inline double argument(const Ramp* ramp, double y, double t) noexcept nogil:
    return (side(ramp, y) * t + ramp.offset_y * y) + ramp.offset


cdef inline double raised(double u, double power) noexcept nogil:
    if power == 0:
        return 1
    if power == 1:
        return u
    return sqrt(u) if power == 0.5 else pow(u, power)


cdef double value_at(Ramps ramps, double y, double t) noexcept nogil:
    cdef double total = 0, u, p
    cdef const Ramp* ramp
    for k in range(ramps.count):
        ramp = &ramps.terms[k]
        u, p = argument(ramp, y, t), ramp.parameter
        if ramp.shape == SOFTPLUS:
            total += ramp.weight * (max(u, 0.0) + log1p(exp(-fabs(u))))
        elif not u <= 0:
            if ramp.shape == POWER:
                total += ramp.weight * u * raised(u, p - 1)
            else:
                total += ramp.weight * (u * u / (2 * p) if u < p else u - p / 2)
    return total


cdef Local local_at(Ramps ramps, double y, double t) noexcept nogil:
    cdef Local total = Local(0, 0)
    cdef double u, p, slope, curvature, decay
    cdef const Ramp* ramp
    for k in range(ramps.count):
        ramp = &ramps.terms[k]
        u, p = argument(ramp, y, t), ramp.parameter
        if ramp.shape == SOFTPLUS:
            decay = exp(-fabs(u))
            slope = (1 if u > 0 else decay) / (1 + decay)
            curvature = decay / ((1 + decay) * (1 + decay))
        elif u < 0:
            continue
        elif u == 0:
            # Half of the one-sided curvature, so that two ramps back to back make a parabola.
            if ramp.shape == HUBER or p == 2:
                total.curvature += ramp.weight * (0.5 / p if ramp.shape == HUBER else 1)
            continue
        elif ramp.shape == POWER:
            slope = p * raised(u, p - 1)
            curvature = (p - 1) * slope / u
        else:
            slope, curvature = (u / p, 1 / p) if u < p else (1.0, 0.0)
        total.slope += ramp.weight * slope * side(ramp, y)
        if curvature:  # an infinite weight times zero is still flat
            total.curvature += ramp.weight * curvature
    return total


cdef Local envelope_at(Ramps ramps, double y, double v, double tau) noexcept nogil:
    """Derivatives at v of min over s of c(s) + (s - v)^2 / (2 tau)."""
    cdef Local local = local_at(ramps, y, v)
    cdef double s = v, excess = tau * local.slope  # s + tau c'(s) - v rises with slope >= 1
    cdef double low = min(v, v - excess), high = max(v, v - excess)
    cdef double knot, hair, before, after, newton, last_step = INFINITY
    cdef const Ramp* ramp

    # A power just above 1 turns within one rounding error, so each knot is treated as a kink.
    for k in range(ramps.count):
        ramp = &ramps.terms[k]
        knot = -argument(ramp, y, 0) / side(ramp, y)
        hair = 1e-15 * (fabs(y) + fabs(knot) + fabs(v))
        if ramp.shape != POWER or ramp.parameter >= 2 or not low - hair <= knot <= high + hair:
            continue
        before = knot - hair - v + tau * local_at(ramps, y, knot - hair).slope
        after = knot + hair - v + tau * local_at(ramps, y, knot + hair).slope
        if before <= 0 <= after:
            return Local((v - knot) / tau, 1 / tau)
        if before > 0:
            low, high = max(low, knot - hair - before), min(high, knot - hair)
        else:
            low, high = max(low, knot + hair), min(high, knot + hair - after)

    for _ in range(200):
        newton = s - excess / (1 + tau * local.curvature)
        if low <= s <= high and min(fabs(excess), high - low) <= 4e-16 * (fabs(s) + fabs(v)):
            break
        if not (low <= newton <= high and fabs(newton - s) < last_step / 2):
            newton = (low + high) / 2
        last_step, s = fabs(newton - s), newton
        local = local_at(ramps, y, s)
        excess = s - v + tau * local.slope
        if excess > 0:
            high = s
        else:
            low = s

    if isinf(local.curvature):
        return Local((v - s) / tau, 1 / tau)
    if tau * local.curvature > 1:  # where the cost bends sharply, s pins the slope badly
        local.slope = (v - s) / tau
    return Local(local.slope, local.curvature / (1 + tau * local.curvature))


cdef inline bint is_plain(const Ramp* ramp) noexcept nogil:
    """Whether it needs no branch on the sign of u, which would be mispredicted throughout."""
    return ramp.shape == POWER and ramp.parameter in (1, 2) and not isinf(ramp.weight)


def value(const double[:, ::1] table, const double[:] y, const double[:] t):
    cdef double[::1] out = np.zeros(t.shape[0])
    cdef Ramp ramp
    cdef double u
    with nogil:
        for k in range(table.shape[0]):
            ramp = as_ramps(table).terms[k]
            if is_plain(&ramp):
                for i in range(t.shape[0]):
                    u = max(argument(&ramp, y[i], t[i]), 0.0)
                    out[i] += ramp.weight * u * (u if ramp.parameter == 2 else 1)
            else:
                for i in range(t.shape[0]):
                    out[i] += value_at(Ramps(&ramp, 1), y[i], t[i])
    return out.base


def slopes(const double[:, ::1] table, const double[:] y, const double[:] t):
    cdef double[::1] out = np.zeros(t.shape[0])
    cdef Ramp ramp
    cdef double u, slope
    with nogil:
        for k in range(table.shape[0]):
            ramp = as_ramps(table).terms[k]
            if is_plain(&ramp):
                for i in range(t.shape[0]):
                    u = argument(&ramp, y[i], t[i])
                    slope = 2 * max(u, 0.0) if ramp.parameter == 2 else <double>(not u <= 0)
                    out[i] += ramp.weight * slope * side(&ramp, y[i])
            else:
                for i in range(t.shape[0]):
                    out[i] += local_at(Ramps(&ramp, 1), y[i], t[i]).slope
    return out.base


def derivatives(const double[:, ::1] table, const double[:] y, const double[:] t, double tau=0):
    """Slopes and curvatures, of the Moreau envelope if tau > 0, as an array of shape (2, n)."""
    cdef double[:, ::1] out = np.empty((2, t.shape[0]))
    cdef Ramps ramps = as_ramps(table)
    cdef Local local
    with nogil:
        for i in range(t.shape[0]):
            local = envelope_at(ramps, y[i], t[i], tau) if tau else local_at(ramps, y[i], t[i])
            out[0, i], out[1, i] = local.slope, local.curvature
    return out.base
