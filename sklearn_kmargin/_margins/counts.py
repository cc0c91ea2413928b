"""Which rows are margin errors, in the fit and when they are left out.

A row with positive cost in the fit has positive cost when left out, or the refit would be a better
fit. A row without a coefficient leaves the fit as it is, unless it bounds the intercept. For a
differentiable cost nothing lies between the two (Kowalczyk, Lemma 2.3).
"""

from typing import NamedTuple

import numpy as np

from .._solvers import Problem, Solution
from .._utils.arrays import Floats, Indices, Mask
from .dependence import irreplaceable


class MarginRows(NamedTuple):
    support: Mask
    errors: Mask  # in the fit
    certain: Mask  # to be errors when left out
    possible: Mask
    movable: Mask  # their absence may change the fit


def resolution(problem: Problem, solution: Solution, tol: float) -> float:
    """How close to the margin a fitted value must be to count as on it."""
    return max(
        min(1.01 * solution.violation, tol), 1e-9 * problem.scale + 1e-14 * abs(problem.centre)
    )


def on_margin(problem: Problem, fitted: Floats, distance: float) -> tuple[Mask, Mask]:
    """The rows that have zero cost somewhere within `distance`, and those that also have more."""
    loss, y = problem.loss, problem.y
    before, after = loss.derivative(y, fitted - distance), loss.derivative(y, fitted + distance)
    steepest = np.maximum(np.abs(before), np.abs(after))
    reaches_zero = (before <= 0) & (after >= 0) & (loss.value(y, fitted) <= 2 * steepest * distance)
    return reaches_zero, reaches_zero & (steepest > 0)


def margin_rows(problem: Problem, solution: Solution, tol: float) -> MarginRows:
    support = solution.coef != 0
    is_smooth, distance = problem.loss.differentiable, resolution(problem, solution, tol)
    ends = _intercept_range(problem, solution, distance)
    if is_smooth and solution.is_regular:
        errors = certain = support
    else:
        costless, near = on_margin(problem, solution.fitted, distance)
        if is_smooth:
            errors = certain = ~costless | (near & support)
        else:
            low, high = problem.coef_range(solution.fitted, distance)
            at_bound = np.abs(solution.coef) >= (1 - 1e-9) * np.where(solution.coef > 0, high, -low)
            errors, certain = ~costless | (near & support & at_bound), ~costless
            if solution.is_regular and ends is None:
                # A refit in which the row had no cost would solve the full problem without it.
                loose = near if problem.box else near | _on_kink(problem, solution.fitted, distance)
                needed = irreplaceable(problem, loose.nonzero()[0])
                certain[needed] |= support[needed]

    possible = movable = support | certain
    if ends is not None:
        possible, movable = possible.copy(), movable.copy()
        for end, sign in zip(ends, (-1, 1), strict=True):
            bounding = _bounding(problem, solution, end, sign, distance)
            movable[bounding] = True
            if len(bounding):  # of rows tied for an end, the others still hold it
                possible[bounding[np.argmax(problem.weight[bounding])]] = True
    return MarginRows(support, errors, certain, possible, movable)


def _on_kink(problem: Problem, fitted: Floats, distance: float) -> Mask:
    """The rows at which the slope rises about as much within `distance` as within more."""
    (low, high), (lower, higher) = (problem.coef_range(fitted, k * distance) for k in (1, 4))
    with np.errstate(invalid="ignore"):  # a hard margin's slope is infinite
        return 2 * (high - low) > higher - lower + 1e-9 * np.abs(high)


def _intercept_range(
    problem: Problem, solution: Solution, distance: float
) -> tuple[float, float] | None:
    """The optimal intercepts, unless a support vector pins the one there is."""
    if solution.intercept_range is not None or not problem.fit_intercept:
        return solution.intercept_range
    coef, (low, high) = solution.coef, problem.coef_range(solution.fitted, distance)
    if not solution.is_regular or ((low < coef) & (coef < high) & (coef != 0)).any():
        return None
    return solution.intercept, solution.intercept


def _bounding(
    problem: Problem, solution: Solution, end: float, sign: int, distance: float
) -> Indices:
    """The rows without a coefficient that stop the intercept at one end of its range."""
    if np.isinf(end):
        return problem.rows[:0]
    beyond = end - solution.intercept + 2 * sign * distance
    slope = problem.loss.derivative(problem.y, solution.fitted + beyond)
    return ((sign * slope > 0) & (solution.coef == 0)).nonzero()[0]


def refit_errors(
    problem: Problem, solution: Solution, rows: MarginRows, left_out: Floats, tol: float
) -> Mask:
    """The margin errors among exact leave-one-out values. A row on the margin is none."""
    costless, _ = on_margin(problem, left_out, resolution(problem, solution, tol))
    return rows.certain | (rows.movable & ~costless)
