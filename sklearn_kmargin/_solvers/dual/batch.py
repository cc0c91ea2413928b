"""The problems of a stack, with next to no Python around each.

A problem that is left with a violation above tol is for the general solvers.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..._utils.arrays import Floats
from ..._utils.parallel import run_each
from ..._utils.threads import checkpoint
from ..stack import Solutions
from ._batch import Batch

_ENTRIES_PER_JOB = 500_000


def solve_on_matrix(solutions: Solutions, matrix: Floats, tol: float) -> None:
    """Solve each problem to rounding, on its square of the whole Gram matrix."""

    def solve_some(batch: Batch, begin: int, end: int) -> None:
        batch.solve_on_matrix(matrix, begin, end)

    _solve_in_jobs(solutions, tol, solve_some, _ENTRIES_PER_JOB)


def solve_by_blocks(solutions: Solutions, tol: float, nu: float = 0.0) -> Floats:
    """Solve each problem to `tol` as one block, in float32. Its errors count as violation.

    Given `nu`, each hinge is solved at the lam that has this nu. Returns these over the stack's.
    """
    stack, gram = solutions.stack, solutions.stack.gram
    diagonal, noise = gram.diagonal, gram.single_noise

    def solve_some(batch: Batch, begin: int, end: int) -> None:
        for index in range(begin, end):
            rows = stack.members[stack.part(index)]
            batch.solve_block(index, gram.block(rows, np.float32), diagonal, noise, nu)

    return _solve_in_jobs(solutions, tol, solve_some, 20 * _ENTRIES_PER_JOB)


def _solve_in_jobs(
    solutions: Solutions, tol: float, solve_some: Callable[[Batch, int, int], None], entries: int
) -> Floats:
    stack, box, gradient = solutions.stack, solutions.stack.box, solutions.fitted
    assert box is not None
    batch = Batch(stack, solutions.coef, gradient, tol)

    def run(ends: tuple[int, int]) -> None:
        checkpoint()
        solve_some(batch, *ends)

    job = np.cumsum(stack.lengths**2) // entries
    run_each(run, list(pairwise([0, *(np.diff(job).nonzero()[0] + 1), len(stack)])))
    violation, low, high, margin = batch.summary.T
    with np.errstate(invalid="ignore", over="ignore"):  # what failed is solved again
        solutions.violation[:] = np.where(np.isfinite(violation + low + high), violation, np.inf)
        solutions.intercept[:] = (low + high) / 2
        fitted = np.subtract(box.target, gradient, out=solutions.fitted)
        fitted += stack.spread(solutions.intercept)
        if box.ridge[0]:
            fitted -= box.ridge * solutions.coef
    solutions.intercept_range[low < high] = batch.summary[low < high, 1:3]
    return margin
