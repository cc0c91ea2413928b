"""Leave-one-out values from one Newton step, which is exact if no other row changes its role.

At a kink the curvature is infinite, and the step becomes the span rule (Opper and Winther,
"Gaussian process classification and SVM: mean field results and leave-one-out estimator").
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Gram
from .._solvers import (
    Costs,
    DenseSystem,
    LowRankSystem,
    Problem,
    Settings,
    Solution,
    Solutions,
    Unbounded,
)
from .._solvers.linear.systems import factor_accuracy
from .._utils.arrays import Floats, chunks
from .._utils.memory import fits_in_memory, require_memory
from .._utils.threads import memory_share
from .centring import centred, definite_form
from .counts import on_margin, resolution
from .local import local_leverages

# One factor of this many curved rows is as cheap as neighbourhoods. One of the fewest is always
# granted its memory.
_CHEAP_ROWS, _FEWEST_ROWS = 2500, 1024


class Steps(NamedTuple):
    values: Floats
    leverage: Floats  # how far each fitted value falls, per unit of coefficient that is taken away
    error: float  # that neighbourhoods put in the residuals, as a share of those


class Indefinite(ValueError):
    """The kernel is too far from positive definite for a Newton step."""


def cheap_rows(cache_bytes: float, times: float = 1.0) -> float:
    """The most rows of a factor that nobody asked for, if it may have `times` the usual number."""
    return max(_FEWEST_ROWS, min(times * _CHEAP_ROWS, math.sqrt(cache_bytes / 9)))


def factor_bytes(n_rows: int) -> float:
    return 9.0 * n_rows**2 / memory_share()


def require_room_for_loo(n_rows: int) -> None:
    require_memory(
        factor_bytes(n_rows),
        f"Leave-one-out on {n_rows} support vectors",
        'Use loo="local", which needs no such matrix. Or select with cv=5, or fit with n_basis.',
    )


def jitter(ridge: Floats) -> float:
    """Keeps repeated rows on a kink from making a system singular. Each stands in for the other."""
    return 0.0 if ridge.all() else 1e-11


def inverse_curvature(
    costs: Costs, coef: Floats, fitted: Floats, violation: Any, tol: float
) -> Floats:
    """1 / (weighted curvature) of each row: zero on a kink, infinite where the cost is straight."""
    distance, box = resolution(costs, violation, tol), costs.box
    if box is not None:
        curved = (coef > box.lower) & (coef < box.upper) & ((coef != 0) | (box.epsilon == 0))
        ridge = np.where(curved, box.ridge, np.inf)
    else:
        low, high = costs.coef_range(fitted, distance)
        curvature = costs.cost_weight * costs.loss.curvature(costs.y, fitted)
        with np.errstate(divide="ignore", over="ignore"):
            ridge = 1 / curvature
            secant = 2 * distance / (high - low)
        turns = (secant < 0.1 * ridge) & (low < coef) & (coef < high)
        ridge[turns] = secant[turns] if costs.loss.differentiable else 0.0
    if not costs.loss.differentiable and np.any(is_exact := violation < 1e-7 * costs.scale):
        # An idle copy of a row on the margin takes over from it.
        ridge[on_margin(costs, fitted, distance)[1] & (coef == 0) & is_exact] = 0.0
    return np.where(ridge < 1e100, ridge, np.inf)


def inverse_curvatures(solutions: Solutions, tol: float) -> Floats:
    """`inverse_curvature` for every entry of a stack."""
    stack = solutions.stack
    return inverse_curvature(
        stack, solutions.coef, solutions.fitted, stack.spread(solutions.violation), tol
    )


def is_gentle(costs: Costs) -> bool:
    """Whether the cost has no kink, and no straight part beyond a bend."""
    return costs.loss.differentiable and not (costs.box and costs.box.is_bounded)


def steps(
    problem: Problem, solution: Solution, ridge: Floats, settings: Settings, factor_rows: float
) -> Steps:
    """The steps of rows that have these inverse curvatures.

    Beyond `factor_rows` curved rows the leverages come from neighbourhoods, not from one factor.
    """
    ridge, coef = np.where(ridge < 1e100, ridge, np.inf), solution.coef
    fit_intercept, n_curved = problem.fit_intercept, int(np.isfinite(ridge).sum())

    def stepped(leverage: Floats, error: float = 0.0) -> Steps:
        return Steps(solution.fitted - coef * leverage, leverage, error)

    def under(gram: Gram) -> Steps:
        if n_curved > factor_rows and not _suits_its_features(gram, n_curved):
            n_bytes = settings.cache_bytes * memory_share()
            if found := local_leverages(gram, ridge, coef, fit_intercept, n_bytes, factor_rows):
                return stepped(*found)
        accuracy = factor_accuracy(problem, settings.tol)
        return stepped(_from_one_factor(gram, ridge, coef, fit_intercept, accuracy))

    if solution.leverage is not None:
        return stepped(solution.leverage)
    gram = definite_form(problem.gram, fit_intercept)
    with suppress(Unbounded):
        return under(gram)
    if fit_intercept and gram is problem.gram and not gram.is_semidefinite:
        with suppress(Unbounded):
            return under(centred(gram))
    raise Indefinite(
        "The one-step leave-one-out formula needs a positive definite kernel, and this one is "
        'not. A machine can refit with loo="exact", and a search can hold rows out with cv=5.'
    )


def _suits_its_features(gram: Gram, n_curved: int) -> bool:
    """Whether explicit features bound the size of one factor, and there is room for it."""
    if gram.features is None:
        return False
    return n_curved > gram.features.rank + 1 or fits_in_memory(factor_bytes(n_curved))


def with_floor(ridge: Floats, gram: Gram) -> Floats:
    """The ridge of each row, never zero, since a system in the weights needs its reciprocal."""
    if ridge.all():
        return ridge
    return np.maximum(ridge, 1e-8 * gram.diagonal[np.isfinite(ridge)].mean() + 1e-100)


def _from_one_factor(
    gram: Gram, ridges: Floats, coef: Floats, fit_intercept: bool, accuracy: float
) -> Floats:
    curved = np.isfinite(ridges).nonzero()[0]
    straight = (np.isinf(ridges) & (coef != 0)).nonzero()[0]
    # With no other curved row to say where the intercept goes, it is held.
    leverage, ridge = gram.diagonal.copy(), ridges[curved]
    if not len(curved):
        return leverage
    system: DenseSystem | LowRankSystem
    if gram.features is not None and len(curved) > gram.features.rank + 1:
        ridge = with_floor(ridges, gram)[curved]
        system = LowRankSystem(gram.features, curved, 1 / ridge, fit_intercept)
        leverage[straight] = system.variance_at(straight)
    else:
        require_room_for_loo(len(curved))
        system = DenseSystem(gram, curved, ridge, fit_intercept, jitter(ridge), accuracy)
        for part in chunks(len(straight), max(256, 2**21 / len(curved))):
            some = straight[part]
            leverage[some] = system.variance(gram.matrix(some, curved), gram.diagonal[some])
    if len(curved) > fit_intercept:
        leverage[curved] = system.leverage(ridge)
    return leverage
