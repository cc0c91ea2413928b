"""Leave-one-out values where the cost has a kink, or bends nearly as sharply.

A Newton step lets the rows on the kink absorb any change, and no other row. That fails if they are
few, or pin down every direction of the model. So the kink is spread over the rows near it, and
if a check finds the steps off, the most doubtful rows are refitted, within a budget.
"""

import math

import numpy as np

from .._solvers import Problem, Settings, Solution, slopes
from .._utils.arrays import Floats, Indices, Mask, chunks
from .._utils.partition import greatest
from .._utils.progress import silent
from ..losses._forms import Box
from .centring import definite_form
from .checks import still_doubtful
from .one_step import Steps, inverse_curvature, is_gentle, steps
from .refits import affordable_refits, solved_values
from .removals import Removals

# The rows beside a kink that can take up a change: it is spread over them, and refits move them.
_NEAR_ROWS = 64
_CHECKS = 8
# A problem this small is refitted whole. A larger one may spend on refits about as many
# multiplications as its fit did, or as a fit of a few thousand rows does.
_SMALL_PROBLEM, _WORK_PER_ROW, _LEAST_WORK = 256, 5e4, 1e8


def stepped_values(
    problem: Problem, solution: Solution, movable: Mask, settings: Settings, factor_rows: float
) -> Steps:
    """The values of one Newton step, with refits in the place of those that cannot be trusted."""
    coef, box, is_smooth = solution.coef, problem.box, problem.loss.differentiable
    ridge = inverse_curvature(problem, coef, solution.fitted, solution.violation, settings.tol)
    if is_gentle(problem) or not (solution.is_regular and coef.any()):
        return steps(problem, solution, ridge + solution.shift, settings, factor_rows)
    if is_sharp := not is_smooth or np.isfinite(ridge).sum() < min(_NEAR_ROWS, len(coef) / 3):
        ridge = _softened(problem, solution, ridge)
    found, rows = steps(problem, solution, ridge, settings, factor_rows), movable.nonzero()[0]
    values, weight = found.values, problem.weight[rows]
    refits = _Refits(problem, solution, settings)

    def refit(places: Indices) -> Floats:
        stepped, refitted = values[rows[places]], refits.values(rows[places])
        values[rows[places]] = np.where(np.isnan(refitted), stepped, refitted)
        return weight[places] * (values[rows[places]] - stepped) ** 2

    if box and is_sharp and len(coef) <= _SMALL_PROBLEM:
        refit(np.arange(len(rows)))
        return found
    # Where the intercept is an interval, any removal may send it to an end.
    moves = np.abs(values - solution.fitted)[rows] + np.ptp(solution.intercept_range or 0)

    def residuals() -> float:
        return weight @ (problem.y - values)[rows] ** 2

    refit(still_doubtful(weight * moves**2, refit, residuals, _CHECKS))
    return found


def _softened(problem: Problem, solution: Solution, ridge: Floats) -> Floats:
    """Each row's ridge from the secant of the slope, over a window that more rows reach into.

    Given many rows, the width makes no difference: more rows are curved, and each is less so.
    """
    coef = solution.coef
    # A bound that is far beyond all coefficients says nothing about what a row would absorb.
    most = 4 * np.abs(coef[coef != 0]).mean()

    def secant(width: float) -> Floats:
        low, high = problem.coef_range(solution.fitted, width)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * width / np.fmin(high - low, most).clip(min=0)

    n_joining = np.clip(np.count_nonzero(ridge > ridge.min()) // 4, 1, _NEAR_ROWS)
    narrow, wide = 1e-9 * problem.scale, 4 * problem.scale
    while wide > 1.05 * narrow:
        width = math.sqrt(narrow * wide)
        if np.count_nonzero(secant(width) < ridge / 2) < n_joining:
            narrow = width
        else:
            wide = width
    return secant(wide)


class _Refits:
    """Refits without one row each, for as long as one budget lasts."""

    def __init__(self, problem: Problem, solution: Solution, settings: Settings) -> None:
        self._problem, self._solution, self._settings = problem, solution, settings
        n = len(problem.y)
        self._is_small = n <= _SMALL_PROBLEM
        self._work = math.inf if self._is_small else max(_LEAST_WORK, _WORK_PER_ROW * n)
        # At a kink a solver takes as long as it does elsewhere on several times the rows.
        is_solved = self._is_small or problem.box is None
        self._n_solves = affordable_refits(np.array([4 * n])) if is_solved else 0

    def values(self, rows: Indices) -> Floats:
        """Those of as many of `rows` as can be afforded, first to last; then NaN."""
        problem, solution, values = self._problem, self._solution, np.full(len(rows), np.nan)
        if problem.box is not None and len(rows):
            values = solution.fitted[rows] + self._changes(problem.box, rows)
        left = np.isnan(values).nonzero()[0][: self._n_solves]
        self._n_solves -= len(left)
        values[left], _ = solved_values(problem, solution, rows[left], self._settings, silent)
        return values

    def _changes(self, box: Box, rows: Indices) -> Floats:
        """By the homotopy, in which only the rows near the kink may move."""
        problem, coef, changes = self._problem, self._solution.coef, np.full(len(rows), np.nan)
        gradient = box.target - box.ridge * coef - self._solution.fitted
        rise, fall = slopes(box, coef, gradient, problem.rows)[0]
        # A fit that stopped at tol is the very optimum for targets that differ by that much.
        gradient -= np.maximum(rise, 0) + np.minimum(fall, 0)
        n_free = int(np.count_nonzero(is_free := rise == fall))
        count = len(coef) if self._is_small else n_free + max(_NEAR_ROWS, n_free)
        near = np.union1d(*(greatest(np.where(is_free, np.inf, s), count) for s in (rise, -fall)))
        gram = definite_form(problem.gram, problem.fit_intercept)
        for part in chunks(len(rows), len(near)):
            members = np.union1d(near, rows[part])
            if 3 * Removals.setup_work(len(members), n_free) > self._work:
                break
            removals = Removals(
                gram.take(members),
                box.take(members),
                coef[members],
                gradient[members],
                problem.fit_intercept,
                max(self._settings.tol, 1e-8 * problem.scale),
            )
            changes[part] = removals.changes(members.searchsorted(rows[part]), budget=self._work)
            self._work -= removals.work
        return changes
