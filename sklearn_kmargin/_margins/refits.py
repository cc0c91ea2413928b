"""Exact leave-one-out values, from refits of only those rows whose absence changes the fit."""

import math

import numpy as np

from .._solvers import Problem, Settings, Solution, Start, Stop, is_ridge, solve
from .._utils.arrays import Floats, Indices
from .._utils.memory import fits_in_memory
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from .centring import definite_form
from .one_step import steps
from .removals import Removals

HOMOTOPY_ROWS = 12_000
# Refits that nobody asked for may take about a fifth of a second, counted in kernel values. Each
# call of a solver takes as long as this many, however small its problem.
_SPARE_ENTRIES, _ENTRIES_PER_CALL = 4e7, 3e5


def affordable_refits(sizes: Indices) -> int:
    """How often problems of these sizes can be solved again in a moment."""
    return int(_SPARE_ENTRIES / (_ENTRIES_PER_CALL + np.sum(sizes**2.0)))


def refit_values(
    problem: Problem, solution: Solution, rows: Indices, settings: Settings, tick: Tick
) -> tuple[Floats, int]:
    """The fitted values, with each of `rows` replaced by its value without it.

    Also returns how many refits did not converge.
    """
    values, box, n = solution.fitted.copy(), problem.box, len(problem.y)
    if box is not None and is_ridge(box) and solution.is_regular:
        return steps(problem, solution, box.ridge, settings, math.inf).values, 0
    if (
        box is not None
        and solution.is_regular
        and n <= HOMOTOPY_ROWS
        and fits_in_memory(40.0 * n * n)
    ):
        gram = definite_form(problem.gram, problem.fit_intercept)
        gradient = box.target - box.ridge * solution.coef - solution.fitted
        allowed = min(settings.tol, max(1e-8 * problem.scale, 2 * solution.violation))
        removals = Removals(gram, box, solution.coef, gradient, problem.fit_intercept, allowed)
        values[rows] += removals.changes(rows, tick)
        rows = rows[np.isnan(values[rows])]
    values[rows], n_failed = solved_values(problem, solution, rows, settings, tick)
    return values, n_failed


def solved_values(
    problem: Problem, solution: Solution, rows: Indices, settings: Settings, tick: Tick
) -> tuple[Floats, int]:
    """The value of each of `rows` from a warm fit without it, and how many did not converge."""

    def refit(row: int) -> tuple[float, bool]:
        rest = np.delete(problem.rows, row)
        start = Start(solution.coef[rest], solution.intercept, solution.weights)
        result = solve(problem.take(rest), settings._replace(tick=silent), start)
        target, features = np.array([row]), problem.gram.features
        if features is not None and result.weights is not None:
            value = features.apply(result.weights, target)
        else:
            value = problem.gram.apply(np.insert(result.coef, row, 0.0), target)
        tick()
        return value[0] + result.intercept, result.stop is not Stop.CONVERGED

    results = run_each(refit, list(rows), n_rows=len(problem.y))
    return np.array([value for value, _ in results]), sum(failed for _, failed in results)
