"""The distribution of scaled residuals, whose skew may change with the prediction."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats
from .._utils.leave_out import LeaveOut
from .conformal import Ranking, design_effect


class Shape(NamedTuple):
    residuals: Floats  # ascending
    weight: Floats
    design_effect: float

    @classmethod
    def of(
        cls, residuals: Floats, predicted: Floats, weight: Floats, leave_out: LeaveOut
    ) -> "Shape":
        order = residuals.argsort()
        return cls(residuals[order], weight[order], design_effect(residuals, leave_out))

    def quantiles(self, predicted: Floats, levels: Floats) -> Floats:
        n = len(self.residuals) / self.design_effect
        if min(levels.min(), 1 - levels.max()) * (n + 1) < 1 - 1e-9:
            Ranking(*self).warn_of_few(f"quantiles from {levels.min():g} to {levels.max():g}")
        places = (self.weight.cumsum() - self.weight / 2) / self.weight.sum()
        found = np.interp(levels, (places * n + 0.5) / (n + 1), self.residuals)
        return np.tile(found, (len(predicted), 1))
