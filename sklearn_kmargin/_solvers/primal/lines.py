"""The primal solver's searches along a line."""

import math
from collections.abc import Callable

from scipy.optimize import bisect

from ..._utils.arrays import Floats, largest
from ..problem import Costs


def root(function: Callable[[float], float], at_zero: float, slack: float) -> float:
    """A length in [0, 1] at which a rising function, negative at 0, is near but not above 0."""
    low, at_low, high, at_high = 0.0, at_zero, 1.0, function(1.0)
    if at_high <= -1e-3 * slack * at_zero:
        return 1.0
    for iteration in range(100):
        length = low + (high - low) * at_low / (at_low - at_high)
        if iteration % 2 or not low < length < high:
            # The root may be orders of magnitude below 1.
            length = math.sqrt(max(low, 1e-3 * high) * high)
        value = function(length)
        if slack * at_zero <= value <= -1e-3 * slack * at_zero:
            return length
        if value < 0:
            low, at_low = length, value
        else:
            high, at_high = length, value if math.isfinite(value) else math.inf
        if high - low <= 1e-15 * high:
            break
    return low


def first_distance(is_past: Callable[[float], bool], near: float, far: float, rtol: float) -> float:
    """The least distance from which on a condition holds: 0 if before `near`, inf if past `far`."""
    if is_past(near):
        return 0.0
    if not is_past(far):
        return math.inf
    log = bisect(lambda x: is_past(near * math.exp(x)) - 0.5, 0, math.log(far / near), xtol=rtol)
    return near * math.exp(log)


def intercept_room(costs: Costs, coef: Floats, fitted: Floats, least: float) -> float:
    """How far the intercept can move, in the direction of `least`, with every row staying optimal.

    Zero if it cannot move as far as `least`, or if nothing stops it.
    """
    slack = 1e-9 * largest(coef)

    def is_too_far(distance: float) -> bool:
        slope = costs.loss.derivative(costs.y, fitted + math.copysign(distance, least))
        return not largest(coef + costs.cost_weight * slope) <= slack

    room = first_distance(is_too_far, abs(least), 1e9 * costs.scale, 1e-14)
    return room if room < math.inf else 0.0
