"""Costs for classes y = -1 or +1, in terms of u = 1 - y t."""

from math import inf

from .._utils.arrays import Floats
from .._utils.checks import check_number
from ._base import CLASSIFICATION, inferred, public_loss
from ._forms import HUBER, POWER, SOFTPLUS, Box, Ramp, margin_box, margin_ramp
from ._ramp_loss import RampLoss


@public_loss
class Hinge(RampLoss):
    """``max(0, 1 - y t - shift) ** power``.

    Parameters
    ----------
    power : float, default=1
        At least 1. The cost is differentiable above 1.
    shift : float, default=0
        How far the margin is moved toward the decision boundary. Beyond 1, some misclassified
        rows cost nothing.
    """

    tasks = (CLASSIFICATION,)
    differentiable = inferred(lambda loss: bool(loss.power > 1))
    partially_insensitive = True

    def __init__(self, power: float = 1, shift: float = 0) -> None:
        self.power = power
        self.shift = shift

    def _check_parameters(self) -> None:
        check_number("Hinge's power", self.power, at_least=1)
        check_number("Hinge's shift", self.shift)

    def _own_ramps(self) -> list[Ramp]:
        return [margin_ramp(POWER, self.power, 1 - self.shift)]

    def _box(self, y: Floats) -> Box | None:
        if self.power == 1:
            return margin_box(y, 1.0, 0.0, 1 - self.shift)
        return margin_box(y, inf, 0.5, 1 - self.shift) if self.power == 2 else None


@public_loss
class HuberHinge(RampLoss):
    """The hinge with its corner rounded: quadratic in ``1 - y t`` up to `delta`, linear beyond.

    Parameters
    ----------
    delta : float, default=0.5
        The width of the quadratic part. The cost tends to the hinge as it shrinks.
    """

    tasks = (CLASSIFICATION,)
    differentiable = True
    partially_insensitive = True

    def __init__(self, delta: float = 0.5) -> None:
        self.delta = delta

    def _check_parameters(self) -> None:
        check_number("HuberHinge's delta", self.delta, above=0)

    def _own_ramps(self) -> list[Ramp]:
        return [margin_ramp(HUBER, self.delta)]

    def _box(self, y: Floats) -> Box | None:
        return margin_box(y, 1.0, float(self.delta))


@public_loss
class HardMargin(RampLoss):
    """Zero where ``y t >= 1`` and infinite elsewhere, so the classes must be separable."""

    tasks = (CLASSIFICATION,)
    differentiable = False
    partially_insensitive = True

    def _own_ramps(self) -> list[Ramp]:
        return [margin_ramp(POWER, 1.0, weight=inf)]

    def _box(self, y: Floats) -> Box | None:
        return margin_box(y, inf)


@public_loss
class LogLoss(RampLoss):
    """``log(1 + exp(-y t))``: kernel logistic regression. Every row is a support vector."""

    tasks = (CLASSIFICATION,)
    differentiable = True
    partially_insensitive = False

    def _own_ramps(self) -> list[Ramp]:
        return [margin_ramp(SOFTPLUS, 0.0, margin=0.0)]
