"""The optimality conditions, which hold for a solution of any cost from any solver."""

import numpy as np

from .._utils.arrays import Floats, largest
from .problem import Costs


def is_optimal(
    costs: Costs,
    coef: Floats,
    fitted: Floats,
    distance: float,
    *,
    slack: float = 1e-14,
    without: int | None = None,
) -> bool:
    """Whether each coefficient matches a slope of its cost within `distance` of its fitted value.

    With an intercept, the coefficients must also sum to zero. They may miss by `slack` times the
    largest of them. The row `without` takes no part in the problem.
    """
    if costs.fit_intercept and abs(coef.sum()) > 1e-7 * np.abs(coef).sum():
        return False
    (low, high), miss = costs.coef_range(fitted, distance), slack * largest(coef)
    matches = (low - miss <= coef) & (coef <= high + miss)
    if without is not None:
        matches[without] = True
    return bool(matches.all())
