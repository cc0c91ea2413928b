"""The distribution of scaled residuals, whose skew may change with the prediction.

Near a bound of the target, residuals can only point away from it. So each of a few knots in the
prediction has its own distribution, in which the rows with similar predictions count most.
"""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats
from .._utils.leave_out import LeaveOut
from .conformal import Ranking, design_effect

_ROWS_PER_KNOT, _MOST_KNOTS = 250, 12
# All rows together count as this many more in each knot's distribution.
_PRIOR_ROWS = 50
# In units of the residuals' size. A left-out prediction shrinks away from its own target, a little,
# and among rows with equal features closer knots would read the residual off that.
_LEAST_GAP = 0.25


class Shape(NamedTuple):
    residuals: Floats  # ascending
    weight: Floats
    design_effect: float
    predicted: Floats
    knots: Floats

    @classmethod
    def of(
        cls,
        residuals: Floats,
        scale: Floats,
        predicted: Floats,
        weight: Floats,
        leave_out: LeaveOut,
    ) -> "Shape":
        scaled = residuals / scale
        order, effect = scaled.argsort(), design_effect(scaled, leave_out)
        n_knots = int(np.clip(len(order) / effect / _ROWS_PER_KNOT, 1, _MOST_KNOTS))
        knots: list[float] = []
        for rows in np.array_split(predicted.argsort(), n_knots):
            middle = predicted[rows[len(rows) // 2]]
            if not knots or middle - knots[-1] > _LEAST_GAP * np.median(scale[rows]):
                knots.append(middle)
        return cls(scaled[order], weight[order], effect, predicted[order], np.array(knots))

    def quantiles(self, predicted: Floats, levels: Floats) -> Floats:
        """A new residual falls below the k-th of n others with probability k / (n + 1)."""
        n_independent = len(self.residuals) / self.design_effect
        if (
            min(levels.min(), 1 - levels.max()) * (n_independent + 1) < 0.5 - 1e-9
        ):  # twice the misses
            Ranking(*self[:3]).warn_of_few(f"quantiles from {levels.min():g} to {levels.max():g}")
        found = np.zeros((len(predicted), len(levels)))
        for tent in np.eye(len(self.knots)):
            if not (shares := np.interp(predicted, self.knots, tent)).any():
                continue
            nearness = np.interp(self.predicted, self.knots, tent) + _PRIOR_ROWS / n_independent
            n = nearness.sum() ** 2 / (nearness @ nearness) / self.design_effect
            weight = self.weight * nearness
            ranks = n * (weight.cumsum() - weight / 2) / weight.sum() + 0.5
            found += shares[:, None] * np.interp(levels, ranks / (n + 1), self.residuals)
        return found
