"""The primal solver's searches along a line."""

import math
from collections.abc import Callable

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


def intercept_room(costs: Costs, coef: Floats, fitted: Floats, least: float) -> float:
    """How far the intercept can move, in the direction of `least`, with every row staying optimal.

    Zero if it cannot move as far as `least`, or if nothing stops it.
    """
    slack = 1e-9 * largest(coef)

    def allows(change: float) -> bool:
        slope = costs.loss.derivative(costs.y, fitted + change)
        return largest(coef + costs.cost_weight * slope) <= slack

    if not allows(least):
        return 0.0
    near, far = least, least + math.copysign(costs.scale, least)
    while allows(far):
        if abs(far) > 1e9 * costs.scale:
            return 0.0
        near, far = far, 4 * far
    for _ in range(52):
        middle = (near + far) / 2
        near, far = (middle, far) if allows(middle) else (near, middle)
    return abs(near)
