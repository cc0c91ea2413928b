"""The one-class dual: minimise a'Ka / 2 with 0 <= a <= weight and sum(a) = nu * sum(weight).

It is solved as a correction to a feasible guess, which puts the weight on the most outlying rows.
"""

import numpy as np

from .._kernels import Gram
from .._utils.arrays import Floats
from .._utils.progress import silent
from ..losses._forms import Box
from .corrections import EXACT, Corrector, Function
from .problem import Settings, Solution

# A larger problem ranks its rows by a loose fit to one row in `_THINNING`.
_PILOT_ROWS, _THINNING = 500, 6


def solve_one_class(
    gram: Gram, weight: Floats, nu: float, settings: Settings, is_exact: bool
) -> Solution:
    """If `is_exact`, it goes on past `settings.tol` to rounding."""
    n, total = len(weight), nu * float(weight.sum())
    coef = _fill(weight, total, _rough_scores(gram, weight, nu, settings))
    function = Function(coef, gram.apply(coef, np.arange(n)))
    corrector = Corrector(gram, Box(np.zeros(n), np.zeros(n), weight, np.zeros(n), 0.0), settings)
    unit = float(np.abs(function.values).mean()) or 1.0
    goal = min(settings.tol, EXACT * unit) if is_exact else settings.tol
    return corrector.solution(corrector.solve(function, 0.0, unit, goal), 0.0, settings.tol)


def _rough_scores(gram: Gram, weight: Floats, nu: float, settings: Settings) -> Floats:
    """Values that are low for the rows that are likely to be outliers."""
    every = np.arange(len(weight))
    rows = every[::_THINNING]
    coef = weight[rows]
    if len(weight) > _PILOT_ROWS:
        tol = 1e-4 * nu * float(coef.sum()) * gram.largest_entry + 1e-300
        loose = settings._replace(tol=tol, tick=silent)
        coef = solve_one_class(gram.take(rows), coef, nu, loose, False).coef
    return gram.product(coef[coef > 0], rows[coef > 0], every)


def _fill(weight: Floats, total: float, scores: Floats) -> Floats:
    """Give the rows their full weight, from the lowest score up, until the total is spent."""
    order, coef = np.argsort(scores, kind="stable"), np.zeros(len(weight))
    spent, slack = weight[order].cumsum(), 1e-12 * total
    left = total - (spent - weight[order])
    coef[order] = np.select([spent <= total + slack, left > slack], [weight[order], left], 0.0)
    return coef
