"""The two forms in which a cost can describe itself to the solvers."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices

POWER, HUBER, SOFTPLUS = range(3)


class Ramp(NamedTuple):
    """weight * shape(u), with u = (slope + slope_y * y) * t + offset + offset_y * y.

    POWER is max(0, u)^parameter, HUBER is quadratic up to `parameter` and linear beyond, and
    SOFTPLUS is log(1 + e^u). The factor of t is 1 or -1.
    """

    shape: int
    parameter: float
    weight: float = 1.0
    slope: float = 0.0
    slope_y: float = 0.0
    offset: float = 0.0
    offset_y: float = 0.0


def margin_ramp(shape: int, parameter: float, margin: float = 1.0, weight: float = 1.0) -> Ramp:
    """A ramp in u = margin - y t."""
    return Ramp(shape, parameter, weight, slope_y=-1.0, offset=margin)


def tube_ramps(
    shape: int, parameter: float, epsilon: float, under: float = 1.0, over: float = 1.0
) -> list[Ramp]:
    """Ramps in y - t - epsilon and t - y - epsilon, weighted by `under` and `over`."""
    return [
        Ramp(shape, parameter, under, slope=-1.0, offset=-epsilon, offset_y=1.0),
        Ramp(shape, parameter, over, slope=1.0, offset=-epsilon, offset_y=-1.0),
    ]


class Box(NamedTuple):
    """A cost whose conjugate is piecewise quadratic, which makes the dual problem

    minimise a'Ka / 2 - target'a + epsilon |a|_1 + sum(ridge a^2) / 2,  lower <= a <= upper.
    """

    target: Floats
    lower: Floats
    upper: Floats
    ridge: Floats
    epsilon: float

    @property
    def is_bounded(self) -> bool:
        """Whether the coefficients have two limits, which holds for all rows or for none."""
        return bool(np.isfinite(self.upper[0] - self.lower[0]))

    def scaled(self, weight: Floats | float) -> "Box":
        """The box of `weight` times the cost."""
        lower, upper = self.lower * weight, self.upper * weight
        return Box(self.target, lower, upper, self.ridge / weight, self.epsilon)

    def take(self, rows: Indices | slice) -> "Box":
        return Box(
            self.target[rows], self.lower[rows], self.upper[rows], self.ridge[rows], self.epsilon
        )

    def penalty(self, coef: Floats) -> Floats:
        """Each row's term of the dual objective, apart from a'Ka / 2."""
        return coef * (0.5 * self.ridge * coef - self.target) + self.epsilon * np.abs(coef)


def margin_box(y: Floats, bound: float, ridge: float = 0.0, margin: float = 1.0) -> Box:
    reach = bound * y
    lower, upper = np.minimum(reach, 0.0), np.maximum(reach, 0.0)
    return Box(margin * y, lower, upper, np.full(len(y), ridge), 0.0)


def tube_box(y: Floats, lower: float, upper: float, ridge: float, epsilon: float) -> Box:
    n = len(y)
    return Box(y, np.full(n, lower), np.full(n, upper), np.full(n, ridge), float(epsilon))
