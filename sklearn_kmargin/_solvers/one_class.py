"""The one-class dual: minimise a'Ka / 2 with 0 <= a <= weight and sum(a) = nu * sum(weight).

It is solved as a correction to a feasible guess, which puts the weight on the most outlying rows.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import Gram
from .._utils.arrays import Floats, Precision, largest
from .._utils.progress import silent
from ..losses._forms import Box
from .corrections import EXACT, Corrector, Function
from .problem import Settings, Solution

# A larger problem ranks its rows by a loose fit to one row in `_THINNING`.
_PILOT_ROWS, _THINNING = 500, 6


class OneClassSolution(NamedTuple):
    solution: Solution
    tol: float  # what it was solved to
    scale: float  # the size of the scores, or of their terms if those cancel
    vanishes: bool  # whether f cannot be told from zero


def solve_one_class(
    gram: Gram, weight: Floats, nu: float, settings: Settings, is_exact: bool
) -> OneClassSolution:
    """If `is_exact`, it goes on past `settings.tol` to rounding."""
    corrector, function = _guess(gram, weight, nu, settings)
    tol = math.inf
    while True:
        # Scores grow with nu, the weights and the kernel. At extremes of these, tol follows them.
        coef, total = function.coef, float(function.coef.sum())
        terms = float(coef @ np.sqrt(np.abs(gram.diagonal))) ** 2 / total or total
        unit = max(abs(float(coef @ function.values)) / total, 1e-6 * terms)
        needed = settings.tol * max(min(1.0, unit), 1e-6 * unit)
        if needed > tol / 2:
            break
        tol = needed
        function = corrector.solve(function, 0.0, unit, min(tol, EXACT * unit) if is_exact else tol)
    solution = corrector.solution(function, 0.0, tol)
    vanishes = solution.is_regular and largest(function.values) <= 1e-7 * terms
    return OneClassSolution(solution, tol, terms if vanishes else unit, vanishes)


def _guess(gram: Gram, weight: Floats, nu: float, settings: Settings) -> tuple[Corrector, Function]:
    zeros = np.zeros(len(weight))
    coef = _fill(weight, nu * float(weight.sum()), _rough_scores(gram, weight, nu, settings))
    corrector = Corrector(gram, Box(zeros, zeros, weight, zeros, 0.0), settings)
    return corrector, Function(coef, gram.apply(coef, np.arange(len(coef))))


def _rough_scores(gram: Gram, weight: Floats, nu: float, settings: Settings) -> Floats:
    """Values that are low for the rows that are likely to be outliers."""
    every = np.arange(len(weight))
    rows = every[::_THINNING]
    coef = weight[rows]
    if len(weight) > _PILOT_ROWS:
        corrector, guess = _guess(gram.take(rows), coef, nu, settings._replace(tick=silent))
        unit = largest(guess.values) or 1.0
        coef = corrector.solve(guess, 0.0, unit, 1e-3 * unit).coef
    dtype: Precision = np.float32 if gram.allows_single else np.float64
    return gram.product(coef[coef > 0], rows[coef > 0], every, dtype)


def _fill(weight: Floats, total: float, scores: Floats) -> Floats:
    """Give the rows their full weight, from the lowest score up, until the total is spent."""
    order, coef = np.argsort(scores, kind="stable"), np.zeros(len(weight))
    spent, slack = weight[order].cumsum(), 1e-12 * total
    left = total - (spent - weight[order])
    coef[order] = np.select([spent <= total + slack, left > slack], [weight[order], left], 0.0)
    return coef
