"""Picks a solver from what the cost can do and the problem's shape."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import TypeAlias

import numpy as np

from .._kernels import ShiftedGram
from .._utils.arrays import EPS, largest, spaced
from .dual import solve_dual
from .optimality import is_optimal
from .primal import solve_primal
from .problem import Problem, Settings, Solution, Start, Stop, Unbounded
from .ridge import Ridges, suits_a_factor
from .spectral import is_ridge
from .units import in_own_units

SOLVER_NAMES = ("auto", "dual", "primal")

_FEW_ROWS = 1000
# With fewer rows than this for each feature, the dual problem is well enough conditioned.
_ROWS_PER_FEATURE = 2.2
# For one target, conjugate gradients repay their preconditioner from this size and tolerance on.
_ITERATIVE_ROWS, _ITERATIVE_TOL = 8000, 1e-5


Solver: TypeAlias = Callable[[Problem, Settings, Start | None], Solution]


def solve(problem: Problem, settings: Settings, start: Start | None = None) -> Solution:
    if is_ridge(problem.box) and _suits_the_ridge_solver(problem, settings):
        return solve_ridges([problem], [settings], [start] if start else [])[0]
    if problem.box is None:
        problem, settings = in_own_units(problem, settings)
    return _finished(problem, settings, _solve_any_cost(problem, settings, start))


def solve_ridges(
    problems: Sequence[Problem],
    settings: Sequence[Settings],
    starts: Sequence[Start] = (),
) -> list[Solution]:
    """Solve problems with plain squared error together, for little more than the cost of one.

    They share `gram`, `weight`, `lam` and `fit_intercept`, and their settings differ only in
    `tol`. `starts` has a guess for each, or is empty.
    """
    found: Sequence[Solution | None] = [None] * len(problems)
    if settings[0].solver == "auto":
        with suppress(Unbounded):  # the general solvers know what to do with such a kernel
            found = Ridges(problems, settings).solve(starts)
    solutions = []
    for problem, own, solution, start in zip_longest(problems, settings, found, starts):
        if solution is None or solution.stop is not Stop.CONVERGED:
            second = _solve_any_cost(problem, own, start)
            if solution is None or not solution.violation < second.violation:
                solution = second
        solutions.append(_finished(problem, own, solution))
    return solutions


def _suits_the_ridge_solver(problem: Problem, settings: Settings) -> bool:
    """Whether it is faster for one target than decomposition, or Newton steps in the weights."""
    if settings.solver != "auto" or problem.gram.features is not None:
        return False
    n = len(problem.y)
    if suits_a_factor(problem, settings):
        # Otherwise decomposition may stop at tol, and sooner.
        return settings.with_leverage or n**3 / 3 <= settings.finish_work
    return n >= _ITERATIVE_ROWS and settings.tol <= _ITERATIVE_TOL * problem.scale


def _solve_any_cost(problem: Problem, settings: Settings, start: Start | None) -> Solution:
    box, features, n = problem.box, problem.gram.features, len(problem.y)
    if settings.solver == "dual" and box is None:
        raise ValueError(
            f'solver="dual" cannot fit {problem.loss!r}: it takes costs that are piecewise linear '
            'or quadratic with a single margin. Use solver="primal" or "auto".'
        )
    has_few_features = settings.solver == "auto" and features is not None and features.rank < n
    is_tall = features is not None and n > max(_FEW_ROWS, _ROWS_PER_FEATURE * features.rank)
    if box is None or settings.solver == "primal" or (has_few_features and is_tall):
        solution = _solve_or_shift(solve_primal, problem, settings, start)
    else:
        solution = _solve_or_shift(solve_dual, problem, settings, start)
        if has_few_features and solution.stop in (Stop.ROUNDING, Stop.STALLED):
            # Weights stay accurate where the coefficients of the rows cancel.
            second = _solve_or_shift(solve_primal, problem, settings, None)
            solution = second if second.violation < solution.violation else solution
    return solution


def _finished(problem: Problem, settings: Settings, solution: Solution) -> Solution:
    features = problem.gram.features
    _drop_rounding(problem, solution, settings.tol)
    if features is not None and solution.weights is None:
        support = solution.coef.nonzero()[0]
        solution.weights = features.collect(solution.coef[support], support)
    return solution


def _drop_rounding(problem: Problem, solution: Solution, tol: float) -> None:
    """Where a constant fits every row, coefficients are mere rounding and no support vectors."""
    distance = 1e-10 * problem.scale + 8 * EPS * abs(solution.intercept)
    if solution.stop is Stop.STALLED:  # as Newton steps do, on their way to nothing
        distance = max(distance, tol / 10)
    if largest(solution.fitted - solution.intercept) > distance or not solution.coef.any():
        return
    flat = np.full(len(problem.y), solution.intercept)
    if is_optimal(problem, np.zeros(len(flat)), flat, 4 * distance):
        solution.coef, solution.fitted, solution.weights = np.zeros(len(flat)), flat, None
        solution.stop, solution.violation = Stop.CONVERGED, 8 * distance


def _solve_or_shift(
    solver: Solver, problem: Problem, settings: Settings, start: Start | None
) -> Solution:
    try:
        return solver(problem, settings, start)
    except Unbounded:
        if np.isinf(problem.loss.value(problem.y, np.zeros(len(problem.y)))).any():
            raise ValueError(
                "The classes are not separable with this kernel, so the hard margin has no "
                'solution. Use a soft margin (loss="hinge", or a finite C) or a richer kernel.'
            ) from None
    solution = _solve_shifted(solver, problem, settings)
    if problem.gram.is_semidefinite:  # so only rounding made it look otherwise
        solution.violation += 2 * solution.shift * largest(solution.coef)
        solution.stop, solution.shift = Stop.ROUNDING, 0.0
    return solution


def _solve_shifted(solver: Solver, problem: Problem, settings: Settings) -> Solution:
    """Make an indefinite kernel's problem convex by adding to the diagonal."""
    n = len(problem.y)
    sample = problem.rows[spaced(n, 400)]
    spectrum = np.linalg.eigvalsh(problem.gram.matrix(sample, sample)) * n / len(sample)
    shift = max(-1.1 * spectrum[0], 1e-13 * largest(spectrum), 1e-100)
    while shift < 1e200:
        try:
            shifted = replace(problem, gram=ShiftedGram(problem.gram, shift))
            solution = solver(shifted, settings, None)
        except Unbounded:
            shift *= 4
            continue
        solution.fitted -= shift * solution.coef
        solution.shift = shift
        return solution
    raise ValueError("The kernel is not positive definite, and no shift of its diagonal helps.")
