"""Exact leave-one-out values, from refits of only those rows whose absence changes the fit."""

import numpy as np

from .._solvers import Problem, Settings, Solution, Start, Stop, Unbounded, _smo, is_optimal, solve
from .._solvers.spectral import is_ridge
from .._solvers.systems import DenseSystem
from .._utils import linalg
from .._utils.arrays import Floats, Indices, chunks
from .._utils.memory import fits_in_memory
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from ..losses._forms import Box
from ._homotopy import Homotopy
from .dependence import spanning
from .one_step import one_step_values

HOMOTOPY_ROWS = 12_000


def refit_values(
    problem: Problem, solution: Solution, rows: Indices, settings: Settings, tick: Tick
) -> tuple[Floats, int]:
    """The fitted values, with each of `rows` replaced by its value without it.

    Also returns how many refits did not converge.
    """
    values, box, n = solution.fitted.copy(), problem.box, len(problem.y)
    if is_ridge(box) and solution.is_regular:
        return one_step_values(problem, solution, settings), 0
    if (
        box is not None
        and solution.is_regular
        and n <= HOMOTOPY_ROWS
        and fits_in_memory(40.0 * n * n)
    ):
        values[rows] = _follow(problem, box, solution, rows, settings.tol, tick)
        rows = rows[np.isnan(values[rows])]

    def refit(row: int) -> bool:
        rest = np.delete(problem.rows, row)
        start = Start(solution.coef[rest], solution.intercept, solution.weights)
        result = solve(problem.take(rest), settings._replace(tick=silent), start)
        target, features = np.array([row]), problem.gram.features
        if features is not None and result.weights is not None:
            value = features.apply(result.weights, target)
        else:
            value = problem.gram.apply(np.insert(result.coef, row, 0.0), target)
        values[row] = value[0] + result.intercept
        tick()
        return result.stop is not Stop.CONVERGED

    return values, sum(run_each(refit, list(rows), n_rows=n))


def _tableau(problem: Problem, box: Box, matrix: Floats, free: Indices) -> Floats:
    """K + diag(ridge), swept on the free rows and the intercept."""
    system = DenseSystem(problem.gram, free, box.ridge[free], problem.fit_intercept, 1e-13)
    held = np.setdiff1d(problem.rows, free, assume_unique=True)
    inverse, cross = system.inverse(), matrix[held].take(free, axis=1)
    corner = matrix[held].take(held, axis=1)
    linalg.add_to_diagonal(corner, box.ridge[held])
    if problem.fit_intercept:
        # Let each held row's change be balanced at no cost first; the sweep does the rest.
        share = system.shares
        pull = matrix[free].take(free, axis=1) @ share + box.ridge[free] * share
        reach = cross @ share
        corner += share @ pull - reach[:, None] - reach
    response = np.zeros_like(cross)
    linalg.add_product(response, cross, inverse)
    linalg.add_product(corner, response, cross, -1.0, transpose_b=True)
    if problem.fit_intercept:
        response += share
    order = np.argsort(np.concatenate([free, held]))
    return np.block([[-inverse, response.T], [response, corner]])[order].take(order, axis=1)


def _follow(
    problem: Problem, box: Box, solution: Solution, rows: Indices, tol: float, tick: Tick
) -> Floats:
    """Leave-one-out values by homotopy, or NaN where its result is not optimal."""
    coef, values = solution.coef, np.full(len(rows), np.nan)
    gradient = box.target - box.ridge * coef - solution.fitted
    slopes = _smo.slopes(box, coef, gradient, problem.rows)[0]
    free = (slopes[0] == slopes[1]).nonzero()[0]
    matrix = problem.gram.matrix(problem.rows, problem.rows)
    if not box.ridge[free].all():
        # Rows that others can stand in for are held, until those others reach a bound.
        free = free[spanning(matrix[np.ix_(free, free)], problem.fit_intercept)]
    if not len(free):
        return values
    is_free = np.isin(problem.rows, free)
    try:
        tableau = _tableau(problem, box, matrix, free)
    except Unbounded:
        return values
    allowed = min(tol, max(1e-8 * problem.scale, 2 * solution.violation))

    def follow(part: slice) -> None:
        refits = np.empty((part.stop - part.start, len(coef)))
        Homotopy(tableau, box, coef, gradient, is_free, allowed / 100).leave_out(rows[part], refits)
        refits[~np.isfinite(refits).all(axis=1)] = 0
        sums = np.zeros_like(refits)
        linalg.add_product(sums, refits, matrix)
        for i, row in enumerate(rows[part]):
            intercept = _intercept(problem, box, refits[i], sums[i], row, allowed)
            values[part.start + i] = sums[i, row] + intercept
            if not np.isnan(intercept):
                tick()

    run_each(follow, list(chunks(len(rows), max(4, min(64, 1e8 / len(coef) ** 2)))))
    return values


def _intercept(
    problem: Problem, box: Box, coef: Floats, values: Floats, left_out: int, allowed: float
) -> float:
    """The intercept of a refit whose f has these `values`, or NaN if the refit is not optimal."""
    gradient, intercept = box.target - box.ridge * coef - values, 0.0
    _smo.snap(box, coef, 1e-11 * float(np.abs(coef).max()))
    if problem.fit_intercept:
        others = np.concatenate([problem.rows[:left_out], problem.rows[left_out + 1 :]])
        intercept = sum(_smo.slopes(box, coef, gradient, others)[1:]) / 2
    is_solved = np.isfinite(intercept) and is_optimal(
        problem, coef, values + intercept, allowed / 2, without=left_out
    )
    return intercept if is_solved else np.nan
