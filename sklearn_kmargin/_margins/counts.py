"""Which rows are margin errors, in the fit and when they are left out.

A row with positive cost in the fit has positive cost when left out, or the refit would be a better
fit. A row without a coefficient leaves the fit as it is, unless it bounds the intercept. For a
differentiable cost nothing lies between the two (Kowalczyk, Lemma 2.3).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._solvers import Problem, Solution
from .._utils.arrays import Floats, Indices, Mask

# The rank of a larger block costs too much to find, and the bounds stay apart.
_RANK_TEST_ROWS = 2000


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
    is_smooth = problem.loss.differentiable
    if is_smooth and solution.is_regular:
        errors = certain = support
    else:
        distance = resolution(problem, solution, tol)
        costless, near = on_margin(problem, solution.fitted, distance)
        if is_smooth:
            errors = certain = ~costless | (near & support)
        else:
            low, high = problem.coef_range(solution.fitted, distance)
            at_bound = np.abs(solution.coef) >= (1 - 1e-9) * np.where(solution.coef > 0, high, -low)
            errors, certain = ~costless | (near & support & at_bound), ~costless
            is_pinned = solution.is_regular and solution.intercept_range is None
            if is_pinned and _independent(problem, near.nonzero()[0]):
                certain = certain | support

    possible = movable = support | certain
    if solution.intercept_range is not None:
        possible, movable = possible.copy(), movable.copy()
        for end, sign in zip(solution.intercept_range, (-1, 1), strict=True):
            bounding = _bounding(problem, solution, end, sign, tol)
            movable[bounding] = True
            if len(bounding):  # of rows tied for an end, the others still hold it
                possible[bounding[np.argmax(problem.weight[bounding])]] = True
    return MarginRows(support, errors, certain, possible, movable)


def _bounding(problem: Problem, solution: Solution, end: float, sign: int, tol: float) -> Indices:
    """The rows without a coefficient that stop the intercept at one end of its range."""
    if np.isinf(end):
        return problem.rows[:0]
    beyond = end - solution.intercept + 2 * sign * resolution(problem, solution, tol)
    slope = problem.loss.derivative(problem.y, solution.fitted + beyond)
    return ((sign * slope > 0) & (solution.coef == 0)).nonzero()[0]


def _independent(problem: Problem, rows: Indices) -> bool:
    """Whether the rows on the margin determine their coefficients uniquely."""
    if not len(rows):
        return True
    if (known := problem.gram.independent(rows)) is not None:
        return known
    if len(rows) > _RANK_TEST_ROWS:
        return False
    block = problem.gram.matrix(rows, rows)
    if problem.fit_intercept:
        block += block.diagonal().mean() or 1.0
    return bool(dpstrf(block, tol=1e-11 * max(block.diagonal().max(), 0))[2] == len(rows))


def refit_errors(
    problem: Problem, solution: Solution, rows: MarginRows, left_out: Floats, tol: float
) -> Mask:
    """The margin errors among exact leave-one-out values. A row on the margin is none."""
    costless, _ = on_margin(problem, left_out, resolution(problem, solution, tol))
    return rows.certain | (rows.movable & ~costless)
