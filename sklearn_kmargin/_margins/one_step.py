"""Leave-one-out values from one Newton step, which is exact if no other row changes its role.

At a kink the curvature is infinite, and the step becomes the span rule (Opper and Winther,
"Gaussian process classification and SVM: mean field results and leave-one-out estimator").
"""

import math
from contextlib import suppress

import numpy as np

from .._kernels import Gram
from .._solvers import Problem, Settings, Solution, Unbounded
from .._solvers.systems import DenseSystem, LowRankSystem
from .._utils.arrays import Floats, Indices, chunks
from .._utils.memory import require_memory
from .._utils.threads import memory_share
from .centring import centred, definite_form
from .counts import on_margin, resolution
from .local import local_leverages

# Keeps repeated rows on a kink from making the system singular; each then stands in for the other.
_JITTER = 1e-11


def require_room_for_loo(n_rows: int) -> None:
    require_memory(
        9.0 * n_rows**2 / memory_share(),
        f"Leave-one-out on {n_rows} support vectors",
        'Use loo="local", which needs no such matrix. Or select with cv=5, or fit with n_basis.',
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


def one_step_values(problem: Problem, solution: Solution, settings: Settings) -> Floats:
    """Each row's fitted value without it."""
    return solution.fitted - solution.coef * leverages(problem, solution, settings)


def leverages(
    problem: Problem, solution: Solution, settings: Settings, whole_rows: float = math.inf
) -> Floats:
    """How far each fitted value falls, per unit of its row's coefficient that is taken away.

    Beyond `whole_rows` curved rows they come from neighbourhoods, and not from one factor.
    """
    if solution.leverage is not None:
        return solution.leverage
    ridge = flexibility(problem, solution, settings.tol) + solution.shift
    ridge[~(ridge < 1e100)] = np.inf
    fit_intercept, n_curved = problem.fit_intercept, np.count_nonzero(np.isfinite(ridge))
    rows = (np.isfinite(ridge) | (solution.coef != 0)).nonzero()[0]

    def under(gram: Gram) -> Floats:
        # With no other curved row to say where the intercept goes, it is held.
        leverage = gram.diagonal.copy()
        if gram.features is None and n_curved > whole_rows:
            n_bytes = settings.cache_bytes * memory_share()
            leverage = local_leverages(gram, ridge, solution.coef, fit_intercept, n_bytes)
        elif n_curved:
            _fill_from_one_factor(leverage, gram, ridge, rows, fit_intercept)
        return leverage

    gram = definite_form(problem.gram, fit_intercept)
    with suppress(Unbounded):
        return under(gram)
    if fit_intercept and gram is problem.gram and not gram.is_semidefinite:
        with suppress(Unbounded):
            return under(centred(gram))
    raise ValueError(
        "The one-step leave-one-out formula needs a positive definite kernel, and this one is "
        'not. A machine can refit with loo="exact", and a search can hold rows out with cv=5.'
    )


def _fill_from_one_factor(
    leverage: Floats, gram: Gram, ridge: Floats, rows: Indices, fit_intercept: bool
) -> None:
    curved, straight = rows[np.isfinite(ridge[rows])], rows[np.isinf(ridge[rows])]
    ridge = ridge[curved]
    system: DenseSystem | LowRankSystem
    if gram.features is not None and len(curved) > gram.features.rank + 1:
        if not ridge.all():
            ridge = np.maximum(ridge, 1e-8 * gram.diagonal[curved].mean() + 1e-100)
        system = LowRankSystem(gram.features, curved, 1 / ridge, fit_intercept)
        leverage[straight] = system.variance_at(straight)
    else:
        require_room_for_loo(len(curved))
        system = DenseSystem(gram, curved, ridge, fit_intercept, 0.0 if ridge.all() else _JITTER)
        for part in chunks(len(straight), max(256, 2**19 / len(curved))):
            some = straight[part]
            leverage[some] = system.variance(gram.matrix(some, curved), gram.diagonal[some])
    if len(curved) > fit_intercept:
        # The subtraction cancels for a row that outweighs all others in curvature.
        leverage[curved] = np.maximum(1 / np.maximum(system.inverse_diagonal(), 1e-100) - ridge, 0)
