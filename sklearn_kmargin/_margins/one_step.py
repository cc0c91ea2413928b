"""Leave-one-out values from one Newton step, which is exact if no other row changes its role.

At a kink the curvature is infinite, and the step becomes the span rule (Opper and Winther,
"Gaussian process classification and SVM: mean field results and leave-one-out estimator").
"""

import numpy as np

from .._solvers import Problem, Solution, Unbounded
from .._solvers.systems import DenseSystem, LowRankSystem
from .._utils.arrays import Floats, chunks
from .._utils.memory import require_memory
from .._utils.threads import memory_share
from .counts import on_margin, resolution

# Keeps repeated rows on a kink from making the system singular; each then stands in for the other.
_JITTER = 1e-11


def require_room_for_loo(n_rows: int) -> None:
    require_memory(
        9.0 * n_rows**2 / memory_share(),
        f"Leave-one-out on {n_rows} support vectors",
        "Select with cv=5 instead, or fit with n_basis.",
    )


def flexibility(problem: Problem, solution: Solution, tol: float) -> Floats:
    """1 / (weighted curvature) of each row: zero on a kink, infinite where the cost is straight."""
    coef, fitted, box = solution.coef, solution.fitted, problem.box
    distance = resolution(problem, solution.violation, tol)
    if box is not None:
        curved = (coef > box.lower) & (coef < box.upper) & ((coef != 0) | (box.epsilon == 0))
        ridge = np.where(curved, box.ridge, np.inf)
    else:
        low, high = problem.coef_range(fitted, distance)
        curvature = problem.cost_weight * problem.loss.curvature(problem.y, fitted)
        with np.errstate(divide="ignore", over="ignore"):
            ridge = 1 / curvature
            secant = 2 * distance / (high - low)
        turns = (secant < 0.1 * ridge) & (low < coef) & (coef < high)
        ridge[turns] = secant[turns] if problem.loss.differentiable else 0.0
    if not problem.loss.differentiable and solution.violation < 1e-7 * problem.scale:
        # An idle copy of a row on the margin takes over from it.
        ridge[on_margin(problem, fitted, distance)[1] & (coef == 0)] = 0.0
    return ridge


def one_step_values(problem: Problem, solution: Solution, tol: float) -> Floats:
    """Each row's fitted value without it."""
    return solution.fitted - solution.coef * leverages(problem, solution, tol)


def leverages(problem: Problem, solution: Solution, tol: float) -> Floats:
    """How far each fitted value falls, per unit of its row's coefficient that is taken away."""
    if solution.leverage is not None:
        return solution.leverage
    gram, ridge = problem.gram, flexibility(problem, solution, tol) + solution.shift
    curved = (ridge < 1e100).nonzero()[0]
    straight = np.setdiff1d(solution.coef.nonzero()[0], curved, assume_unique=True)
    # With no other curved row to say where the intercept goes, it is held.
    leverage, ridge = gram.diagonal.copy(), ridge[curved]
    if not len(curved):
        return leverage
    system: DenseSystem | LowRankSystem
    try:
        if gram.features is not None and len(curved) > gram.features.rank + 1:
            if not ridge.all():
                ridge = np.maximum(ridge, 1e-8 * gram.diagonal[curved].mean() + 1e-100)
            system = LowRankSystem(gram.features, curved, 1 / ridge, problem.fit_intercept)
            leverage[straight] = system.variance_at(straight)
        else:
            require_room_for_loo(len(curved))
            jitter = 0.0 if ridge.all() else _JITTER
            system = DenseSystem(gram, curved, ridge, problem.fit_intercept, jitter)
            for part in chunks(len(straight), max(256, 2**21 / len(curved))):
                rows = straight[part]
                leverage[rows] = system.variance(gram.matrix(rows, curved), gram.diagonal[rows])
    except Unbounded:
        raise ValueError(
            "The one-step leave-one-out formula needs a positive definite kernel, and this "
            'one is not. Use loo="exact", or select with cv=5.'
        ) from None
    if len(curved) > problem.fit_intercept:
        # The subtraction cancels for a row that outweighs all others in curvature.
        leverage[curved] = np.maximum(1 / np.maximum(system.inverse_diagonal(), 1e-100) - ridge, 0)
    return leverage
