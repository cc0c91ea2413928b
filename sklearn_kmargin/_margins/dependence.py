"""Which rows' kernel functions are combinations of others', so that coefficients can be traded."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._solvers import Problem
from .._utils.arrays import Floats, Indices

# The rank of a larger block costs too much to find.
_RANK_TEST_ROWS = 2000


def spanning(block: Floats, fit_intercept: bool) -> Indices:
    """Independent rows of a kernel block that span all of its rows, in ascending order."""
    if fit_intercept:
        block = block + (block.diagonal().mean() or 1.0)
    _, pivots, rank, _ = dpstrf(block, tol=1e-11 * max(block.diagonal().max(), 0))
    return np.sort(pivots[:rank]).astype(np.int64) - 1


def irreplaceable(problem: Problem, rows: Indices) -> Indices:
    """Those of `rows` that are known not to be combinations of the others."""
    if _are_independent(problem, rows):
        return rows
    # Mostly a few copies are to blame, and copies agree on a random function.
    coef = np.random.default_rng(0).random(len(rows)) / len(rows)
    values = problem.gram.product(coef, rows, rows)
    order = np.argsort(values)
    is_new = np.diff(values[order], prepend=-np.inf) > 1e-14 * problem.largest_entry
    if is_new.all() or not _are_independent(problem, rows[order[is_new]]):
        return rows[:0]
    return rows[order[is_new & np.append(is_new[1:], True)]]


def _are_independent(problem: Problem, rows: Indices) -> bool:
    if not len(rows):
        return True
    if (known := problem.gram.independent(rows)) is not None:
        return known
    if len(rows) > _RANK_TEST_ROWS:
        return False
    return len(spanning(problem.gram.matrix(rows, rows), problem.fit_intercept)) == len(rows)
