"""The problems of a stack, with next to no Python around each.

A problem that is left with a violation above tol is for the general solvers.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..._utils.arrays import Floats, largest
from ..._utils.parallel import run_each
from ..._utils.threads import checkpoint
from ..stack import Solutions
from . import _batch, _smo

_ENTRIES_PER_JOB = 500_000


def solve_on_matrix(solutions: Solutions, matrix: Floats, tol: float) -> None:
    """Solve each problem to rounding, on its square of the whole Gram matrix."""
    stack = solutions.stack

    def solve_some(first: int, stop: int, gradient: Floats) -> Floats:
        bounds, box = stack.bounds[first : stop + 1], stack.box
        assert box is not None
        return _batch.solve_all(
            matrix, stack.members, bounds, box, solutions.coef, gradient, stack.fit_intercept, tol
        )

    _solve_in_jobs(solutions, solve_some, _ENTRIES_PER_JOB)


def solve_by_blocks(solutions: Solutions, tol: float) -> None:
    """Solve each problem to `tol` as one block, in float32. Its errors count as violation."""
    stack, n_sums = solutions.stack, int(solutions.stack.fit_intercept)

    def solve_one(index: int, all_gradients: Floats) -> Floats:
        assert stack.box is not None
        part, max_steps = stack.part(index), 20 * stack.lengths[index] + 1000
        gram, box = stack.gram.take(stack.members[part]), stack.box.take(part)
        coef, gradient = solutions.coef[part], all_gradients[part]
        block, gradient[:] = gram.block(np.arange(gram.size), np.float32), box.target
        limits = 0.7 * tol, max_steps, 1e9 / stack.gram.largest_entry
        n_steps = _smo.optimise(
            block, box, gram.diagonal, coef, gradient, n_sums, 0.0, stack.scale, *limits
        )
        _smo.snap(box, coef, 1e-11 * min(tol, largest(coef)))
        summary = _batch.summary_of(box, coef, gradient, n_sums)
        # The steps' rounding errors add up like noise.
        drift = 2.0**-23 * math.sqrt(n_steps) * (stack.scale + largest(gradient))
        error = math.hypot(gram.single_error(coef), 4 * drift)
        summary[0] += 2 * error if n_steps < max_steps else math.inf
        return summary

    def solve_some(first: int, stop: int, gradient: Floats) -> Floats:
        return np.array([solve_one(index, gradient) for index in range(first, stop)])

    _solve_in_jobs(solutions, solve_some, 40 * _ENTRIES_PER_JOB)


def _solve_in_jobs(
    solutions: Solutions, solve_some: Callable[[int, int, Floats], Floats], entries: int
) -> None:
    """`solve_some` fills in the coefficients and gradients of a range of problems.

    It returns the violation of each, and the ends of its optimal intercept.
    """
    stack, box, gradient = solutions.stack, solutions.stack.box, np.empty(len(solutions.coef))
    assert box is not None

    def run(ends: tuple[int, int]) -> Floats:
        checkpoint()
        return solve_some(*ends, gradient)

    job = np.cumsum(stack.lengths**2) // entries
    ends = [0, *(np.diff(job).nonzero()[0] + 1), len(stack)]
    summary = np.concatenate(run_each(run, list(pairwise(ends))))
    violation, low, high = summary.T
    solutions.violation[:] = np.where(np.isfinite(summary).all(axis=1), violation, np.inf)
    with np.errstate(invalid="ignore", over="ignore"):  # what failed is solved again
        solutions.intercept[:] = (low + high) / 2
        fitted = np.subtract(box.target, gradient, out=solutions.fitted)
        fitted += stack.spread(solutions.intercept)
        if box.ridge[0]:
            fitted -= box.ridge * solutions.coef
    solutions.intercept_range[low < high] = summary[low < high, 1:]
