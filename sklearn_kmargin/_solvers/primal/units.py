"""The centre and unit of the predictions, for a user's cost that does not predict y itself.

A Poisson deviance, say, predicts log y. The mean of y is then a start at which the cost overflows,
and a tolerance in units of y is no tolerance at all.
"""

import math
from dataclasses import replace

import numpy as np

from ...losses._links import Link
from ..problem import Problem, Settings
from .lines import first_distance

_SEARCH = 1e-100, 1e100, 1e-6  # the range of distances, and their precision


def in_own_units(problem: Problem, settings: Settings) -> tuple[Problem, Settings]:
    """The same problem, centred on the best constant and with the tolerance in that unit."""
    y, derivative, share = problem.y, problem.loss.derivative, problem.weight / problem.weight.sum()

    def slope(constant: float) -> float:
        return float(share @ derivative(y, np.full(len(y), constant)))

    if problem.loss._link is not Link.IDENTITY:  # the caller knows the units then
        return problem, settings
    with np.errstate(all="ignore"):
        if _is_least_near_the_targets(problem) or math.isnan(at_zero := slope(0.0)):
            return problem, settings
        way = -math.copysign(1.0, at_zero)
        best = way * first_distance(lambda length: not way * slope(way * length) < 0, *_SEARCH)
        if math.isinf(best):
            return problem, settings
        # The unit is the move that adds as much slope as the rows have at the best constant.
        typical = float(share @ np.abs(derivative(y, np.full(len(y), best))))
        unit = first_distance(
            lambda h: not slope(best + h) - slope(best - h) < 2 * typical, *_SEARCH
        )
    scale = max(unit, 1e-6 * abs(best))
    if not 0 < scale < math.inf or problem.scale < scale < 1e3 * problem.scale:
        scale = problem.scale  # the finer unit, unless it is beyond all reason
    moved = replace(problem, centre=best if problem.fit_intercept else 0.0, scale=scale)
    return moved, settings._replace(tol=settings.tol * (scale / problem.scale))


def _is_least_near_the_targets(problem: Problem) -> bool:
    """Whether each row's cost falls toward its target. Class labels always count as such."""
    y, derivative, step = problem.y, problem.loss.derivative, problem.scale / 8
    if (np.abs(y) == 1).all():
        return True
    return bool((derivative(y, y - step) <= 0).all() and (derivative(y, y + step) >= 0).all())
