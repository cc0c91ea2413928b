"""Picks a solver from what the cost can do and the problem's shape."""

from dataclasses import replace

import numpy as np

from .._kernels import ShiftedGram
from .dual import solve_dual
from .primal import solve_primal
from .problem import Problem, Settings, Solution, Start, Stop, Unbounded

SOLVER_NAMES = ("auto", "dual", "primal")

_FEW_ROWS = 1000


class NotSeparable(ValueError):
    pass


def solve(problem: Problem, settings: Settings, start: Start | None = None) -> Solution:
    try:
        solution = _solve_convex(problem, settings, start)
    except Unbounded:
        flat = np.zeros(len(problem.y))
        if np.isinf(problem.loss.value(problem.y, flat)).any():
            raise NotSeparable(
                "The classes are not separable with this kernel, so the hard margin has no "
                'solution. Use a soft margin (loss="hinge", or a finite C) or a richer kernel.'
            ) from None
        solution = _solve_shifted(problem, settings)
    features = problem.gram.features
    if features is not None and solution.weights is None:
        support = solution.coef.nonzero()[0]
        solution.weights = features.collect(solution.coef[support], support)
    return solution


def _solve_convex(problem: Problem, settings: Settings, start: Start | None) -> Solution:
    box, features, n = problem.box, problem.gram.features, len(problem.y)
    if settings.solver == "dual" and box is None:
        raise ValueError(
            f'solver="dual" cannot fit {problem.loss!r}: it takes costs that are piecewise linear '
            'or quadratic with a single margin. Use solver="primal" or "auto".'
        )
    if box is None or settings.solver == "primal":
        return solve_primal(problem, settings, start)
    has_few_features = settings.solver == "auto" and features is not None and features.rank < n
    if has_few_features and n > _FEW_ROWS:
        return solve_primal(problem, settings, start)
    solution = solve_dual(problem, box, settings, start)
    if has_few_features and solution.stop in (Stop.ROUNDING, Stop.STALLED):
        # Weights stay accurate where the coefficients of the rows cancel.
        second = solve_primal(problem, settings, None)
        return second if second.violation < solution.violation else solution
    return solution


def _solve_shifted(problem: Problem, settings: Settings) -> Solution:
    """Make an indefinite kernel's problem convex by adding to the diagonal."""
    n = len(problem.y)
    sample = problem.rows[:: -(-n // 400)]
    spectrum = np.linalg.eigvalsh(problem.gram.matrix(sample, sample)) * n / len(sample)
    shift = max(-1.1 * spectrum[0], 1e-6 * np.abs(spectrum).max(), 1e-100)
    while shift < 1e200:
        try:
            shifted = replace(problem, gram=ShiftedGram(problem.gram, shift))
            solution = _solve_convex(shifted, settings, None)
        except Unbounded:
            shift *= 4
            continue
        solution.fitted -= shift * solution.coef
        solution.shift = shift
        return solution
    raise ValueError("The kernel is not positive definite, and no shift of its diagonal helps.")
