"""Carries out a plan, and copes with a kernel that is not positive definite."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from .._kernels import ShiftedGram
from .._utils.arrays import EPS, largest, spaced
from .dual._smo import slopes
from .dual.coordinates import descend_coordinates
from .dual.decomposition import solve_dual
from .linear.ridge import Ridges
from .optimality import is_optimal
from .plan import Method, Plan, plan
from .primal.newton import solve_primal
from .primal.units import in_own_units
from .problem import Problem, Settings, Solution, Start, Stop, Unbounded

_FOR_RIDGES = Method.CHOLESKY, Method.NORMAL_EQUATIONS, Method.CONJUGATE_GRADIENTS


def solve(problem: Problem, settings: Settings, start: Start | None = None) -> Solution:
    if problem.box is None:
        problem, settings = in_own_units(problem, settings)
    return solve_targets([problem], [settings], [start] if start else [])[0]


def solve_targets(
    problems: Sequence[Problem], settings: Sequence[Settings], starts: Sequence[Start] = ()
) -> list[Solution]:
    """Solve problems that differ only in y and `tol`. With squared error they cost about as one.

    `starts` has a guess for each, or is empty.
    """
    chosen = plan(problems[0], settings[0], n_targets=len(problems))
    rest: Plan | None = chosen
    found: Sequence[Solution] = []
    if chosen.method in _FOR_RIDGES:
        rest = chosen.fallback
        with suppress(Unbounded):  # the general solvers know what to do with such a kernel
            found = Ridges(problems, settings).solve(chosen.method, starts)
    return [
        _finished(problem, own, _follow(rest, problem, own, start, solution))
        for problem, own, start, solution in zip_longest(problems, settings, starts, found)
    ]


def _follow(
    chosen: Plan | None,
    problem: Problem,
    settings: Settings,
    start: Start | None,
    best: Solution | None,
) -> Solution:
    """The best solution of a plan and its fallbacks, which run while `best` is short of tol."""
    while chosen and (best is None or best.stop is not Stop.CONVERGED):
        found = _solve_or_shift(chosen.method, problem, settings, start)
        best = found if best is None or not best.violation < found.violation else best
        chosen, start = None if found.stop is Stop.MAX_ITER else chosen.fallback, None
    assert best is not None
    return best


def _run(method: Method, problem: Problem, settings: Settings, start: Start | None) -> Solution:
    if method is Method.COORDINATE_DESCENT:
        return solve_dual(problem, settings, descend_coordinates(problem, settings, start))
    if method is Method.DECOMPOSITION:
        return solve_dual(problem, settings, start)
    return solve_primal(problem, settings, start, method)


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
    is_done = solution.stop is not Stop.STALLED and not solution.coef.any()
    if is_done or largest(solution.fitted - solution.intercept) > distance:
        return
    flat = np.full(len(problem.y), solution.intercept)
    if is_optimal(problem, np.zeros(len(flat)), flat, 4 * distance):
        solution.coef, solution.fitted, solution.weights = np.zeros(len(flat)), flat, None
        solution.stop, solution.violation = Stop.CONVERGED, 8 * distance
        if problem.fit_intercept and (box := problem.box):
            # They pinned the intercept to an end of its optimal interval.
            _, low, high = slopes(box, solution.coef, box.target, problem.rows)
            if -np.inf < low < high < np.inf:
                solution.intercept, solution.intercept_range = (low + high) / 2, (low, high)
                solution.fitted[:] = solution.intercept


def _solve_or_shift(
    method: Method, problem: Problem, settings: Settings, start: Start | None
) -> Solution:
    try:
        return _run(method, problem, settings, start)
    except Unbounded:
        if np.isinf(problem.loss.value(problem.y, np.zeros(len(problem.y)))).any():
            raise ValueError(
                "The classes are not separable with this kernel, so the hard margin has no "
                'solution. Use a soft margin (loss="hinge", or a finite C) or a richer kernel.'
            ) from None
    solution = _solve_shifted(method, problem, settings)
    if problem.gram.is_semidefinite:  # so only rounding made it look otherwise
        solution.violation += 2 * solution.shift * largest(solution.coef)
        solution.stop, solution.shift = Stop.ROUNDING, 0.0
    return solution


def _solve_shifted(method: Method, problem: Problem, settings: Settings) -> Solution:
    """Make an indefinite kernel's problem convex by adding to the diagonal."""
    n = len(problem.y)
    is_dual = method in (Method.DECOMPOSITION, Method.COORDINATE_DESCENT)
    method = Method.DECOMPOSITION if is_dual else Method.NEWTON_IN_ROWS
    sample = problem.rows[spaced(n, 400)]
    spectrum = np.linalg.eigvalsh(problem.gram.matrix(sample, sample)) * n / len(sample)
    shift = max(-1.1 * spectrum[0], 1e-13 * largest(spectrum), 1e-100)
    while shift < 1e200:
        try:
            shifted = replace(problem, gram=ShiftedGram(problem.gram, shift))
            solution = _run(method, shifted, settings, None)
        except Unbounded:
            shift *= 4
            continue
        solution.fitted -= shift * solution.coef
        solution.shift = shift
        return solution
    raise ValueError("The kernel is not positive definite, and no shift of its diagonal helps.")
