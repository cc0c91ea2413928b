"""The duality gap, and solving on where it is still large at the tolerance.

The tolerance bounds each fitted value's error. That says little of the objective where the
objective is tiny, as it is for well separated classes under a large kernel or a small lam.
"""

from dataclasses import replace

import numpy as np

from .._utils.arrays import Floats
from .problem import Costs, Problem, Settings, Solution, Stop
from .run import solve

_MAX_REFINEMENTS = 8
# Shares of the targets' spread: rounding in a fitted value, and what no use of it could notice.
_LAST_BITS, _RESOLUTION = 4e-15, 1e-7


def gap_goal(relative_tol: float) -> float:
    """The relative gap that a fit works toward."""
    return max(5 * relative_tol, 1e-6)


def gap_limit(relative_tol: float) -> float:
    """The relative gap that a fit may not keep in silence."""
    return max(10 * relative_tol, 1e-2)


def gap_terms(
    costs: Costs, coef: Floats, fitted: Floats, intercept: float | Floats, violation: float | Floats
) -> tuple[Floats, Floats]:
    """Each row's term of the duality gap, and of the primal objective."""
    weight = costs.cost_weight
    # A support vector that rounding happened to leave without cost may have some when predicted.
    cost = weight * costs.loss.value(costs.y, fitted - np.sign(coef) * (_LAST_BITS * costs.scale))
    if (is_inside := np.isinf(cost)).any():  # a hard margin, which is met to within the tolerance
        moved = weight * costs.loss.value(costs.y, fitted + 2 * violation * costs.y)
        cost[is_inside] = np.where(np.isinf(moved), 0, moved)[is_inside]
    with np.errstate(over="ignore", invalid="ignore"):
        if costs.box is not None:
            conjugate = costs.box.penalty(coef)
        else:
            reach = np.minimum(2 * violation, 1e3 * costs.scale)
            ends = fitted - reach, fitted + reach
            conjugate = weight * costs.loss._conjugate(costs.y, -coef / weight, *ends)
        return cost + conjugate + coef * fitted, cost + coef * (fitted - intercept) / 2


def least_objectives(costs: Costs, coef: Floats, fitted: Floats) -> Floats:
    """Each row's share of the least objective that a gap can be measured against.

    Where a model passes through its targets, the objective can be as small as the cost of
    rounding them. A gap relative to that would be large however exact the fit.
    """
    near, at = (fitted - np.sign(coef) * (d * costs.scale) for d in (_RESOLUTION, 0))
    with np.errstate(invalid="ignore"):
        rise = costs.loss.value(costs.y, near) - costs.loss.value(costs.y, at)
    return costs.cost_weight * np.where(np.isfinite(rise), np.abs(rise), 0)


def relative_gap(problem: Problem, solution: Solution) -> float:
    gap, objective = gap_terms(
        problem, solution.coef, solution.fitted, solution.intercept, solution.violation
    )
    return float(abs(gap.sum()) / (abs(objective.sum()) + 1e-300))


def close_gap(problem: Problem, settings: Settings, solution: Solution, gap: float) -> Solution:
    """Solve on from a solution that meets the tolerance, for as long as its gap is large."""
    goal, tol = gap_goal(settings.tol / problem.scale), settings.tol
    best = latest = solution
    least_gap, n_iter = gap, solution.n_iter
    for _ in range(_MAX_REFINEMENTS):
        rounds_left = settings.max_iter and settings.max_iter - n_iter
        if least_gap <= goal or (rounds_left is not None and rounds_left <= 0):
            break
        # The gap falls at least in step with the violation, once it is well below one.
        shrinkage = 1e-3 if gap > 0.5 else 0.2 * goal / gap
        tol = max(shrinkage * min(tol, latest.violation), 1e-15 * problem.scale)
        latest = solve(problem, settings._replace(tol=tol, max_iter=rounds_left), latest.start)
        gap, n_iter = relative_gap(problem, latest), n_iter + latest.n_iter
        # Short of the tighter tolerance, it may still be well within the one that was asked for.
        error = 2 * latest.violation + 8 * problem.rounding(latest.coef)
        if gap < least_gap and not latest.shift and (latest.is_regular or error <= settings.tol):
            best, least_gap = latest, gap
        if not latest.is_regular or tol <= 1e-15 * problem.scale:
            break
    if least_gap > goal and relative_gap(problem, clear := _cleared(problem, best)) < least_gap:
        best = clear if clear.violation <= settings.tol else best
    return replace(best, stop=Stop.CONVERGED, n_iter=n_iter)


def _cleared(problem: Problem, solution: Solution) -> Solution:
    """Stretch a separating function, so that no rounding leaves a row inside its margin."""
    box, step = problem.box, 2 * solution.violation + 8 * _LAST_BITS
    if box is None or (box.lower * (box.upper > 0) < 0).any():
        return solution
    coef = (1 + step) * solution.coef
    if ((coef < box.lower) | (coef > box.upper)).any():
        return solution
    return replace(
        solution,
        coef=coef,
        intercept=(1 + step) * solution.intercept,
        fitted=(1 + step) * solution.fitted,
        weights=None if solution.weights is None else (1 + step) * solution.weights,
        violation=solution.violation + 2 * step,
    )
