"""Costs for real targets, in terms of the residual y - t."""

from math import inf

from .._utils.arrays import Floats
from .._utils.checks import check_number
from ._base import REGRESSION, RampLoss, inferred, public_loss
from ._forms import HUBER, POWER, Box, Ramp, tube_box, tube_ramps


@public_loss
class EpsilonInsensitive(RampLoss):
    """``max(0, abs(y - t) - epsilon) ** power``.

    Parameters
    ----------
    epsilon : float, default=0.1
        The tube's half-width, in the units of y. At 0 the cost is ``abs(y - t) ** power``.
    power : float, default=1
        At least 1. The cost is differentiable above 1.
    """

    tasks = (REGRESSION,)
    differentiable = inferred(lambda loss: bool(loss.power > 1))
    partially_insensitive = inferred(lambda loss: bool(loss.epsilon > 0))

    def __init__(self, epsilon: float = 0.1, power: float = 1) -> None:
        self.epsilon = epsilon
        self.power = power

    def _check_parameters(self) -> None:
        check_number("EpsilonInsensitive's epsilon", self.epsilon, at_least=0)
        check_number("EpsilonInsensitive's power", self.power, at_least=1)

    def _own_ramps(self) -> list[Ramp]:
        return tube_ramps(POWER, self.power, self.epsilon)

    def _box(self, y: Floats) -> Box | None:
        if self.power == 1:
            return tube_box(y, -1.0, 1.0, 0.0, self.epsilon)
        return tube_box(y, -inf, inf, 0.5, self.epsilon) if self.power == 2 else None


@public_loss
class Huber(RampLoss):
    """Zero inside a tube, quadratic for the next `delta`, and linear with slope 1 beyond.

    Parameters
    ----------
    delta : float, default=1
        The width of the quadratic part, in the units of y.
    epsilon : float, default=0
        The tube's half-width, in the units of y.
    """

    tasks = (REGRESSION,)
    differentiable = True
    partially_insensitive = inferred(lambda loss: bool(loss.epsilon > 0))

    def __init__(self, delta: float = 1, epsilon: float = 0) -> None:
        self.delta = delta
        self.epsilon = epsilon

    def _check_parameters(self) -> None:
        check_number("Huber's delta", self.delta, above=0)
        check_number("Huber's epsilon", self.epsilon, at_least=0)

    def _own_ramps(self) -> list[Ramp]:
        return tube_ramps(HUBER, self.delta, self.epsilon)

    def _box(self, y: Floats) -> Box | None:
        return tube_box(y, -1.0, 1.0, float(self.delta), self.epsilon)


@public_loss
class SquaredError(RampLoss):
    """``(y - t) ** 2``: kernel ridge for targets, the least-squares machine for classes."""

    differentiable = True
    partially_insensitive = False

    def _own_ramps(self) -> list[Ramp]:
        return tube_ramps(POWER, 2.0, 0.0)

    def _box(self, y: Floats) -> Box | None:
        return tube_box(y, -inf, inf, 0.5, 0.0)


@public_loss
class Pinball(RampLoss):
    """``max(q (y - t), (q - 1) (y - t))``, which makes t estimate the quantile q.

    Parameters
    ----------
    quantile : float, default=0.5
        Strictly between 0 and 1.
    """

    tasks = (REGRESSION,)
    differentiable = False
    partially_insensitive = False

    def __init__(self, quantile: float = 0.5) -> None:
        self.quantile = quantile

    def _check_parameters(self) -> None:
        check_number("Pinball's quantile", self.quantile, above=0, below=1)

    def _own_ramps(self) -> list[Ramp]:
        return tube_ramps(POWER, 1.0, 0.0, under=self.quantile, over=1 - self.quantile)

    def _box(self, y: Floats) -> Box | None:
        return tube_box(y, self.quantile - 1.0, float(self.quantile), 0.0, 0.0)
