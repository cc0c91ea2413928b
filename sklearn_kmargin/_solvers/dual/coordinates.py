"""Dual coordinate descent, for a dot product of sparse rows.

It keeps the weight vector, so a step costs one row's nonzeros (Hsieh, Chang, Lin, Keerthi and
Sundararajan, "A dual coordinate descent method for large-scale linear SVM"). The intercept is the
multiplier of sum(coef) = 0, which an augmented Lagrangian meets only in the limit. So the result is
a start, which decomposition confirms, or finishes where the problem is badly conditioned.
"""

import math

import numpy as np

from ..._utils.threads import checkpoint
from ..problem import Problem, Settings, Start
from . import _coordinates
from .decomposition import feasible

_MAX_PASSES = 300  # over all rows
_PENALTY = 0.03  # on sum(coef), as a share of the mean diagonal


def descend_coordinates(problem: Problem, settings: Settings, start: Start | None) -> Start:
    X, box, n = problem.gram.sparse_rows, problem.box, len(problem.y)
    assert X is not None
    assert box is not None
    coef, intercept, weights = np.zeros(n), problem.centre, np.zeros(X.shape[1])
    if start is not None:
        coef = feasible(box, start.coef, problem.fit_intercept)
        intercept, weights = start.intercept * problem.fit_intercept, coef @ X
    diagonal, rng = problem.gram.diagonal, np.random.default_rng(0)
    penalty = _PENALTY * float(diagonal.mean()) * problem.fit_intercept
    rows, clearance, n_visits = problem.rows, math.inf, 0
    while n_visits < _MAX_PASSES * n:
        checkpoint()
        rows, is_whole = rng.permutation(rows), len(rows) == n
        state = coef, weights, rows, intercept
        n_kept, worst, intercept = _coordinates.sweep(
            X.indptr, X.indices, X.data, box, diagonal, *state, penalty, clearance
        )
        excess = penalty * float(coef.sum())
        intercept, n_visits = intercept + excess, n_visits + max(len(rows), n // 20)
        rows, clearance = rows[:n_kept], worst
        if max(worst, abs(excess)) <= 0.4 * settings.tol:
            if is_whole:
                break
            rows = problem.rows
    return Start(coef, intercept)
