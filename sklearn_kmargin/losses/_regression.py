"""Costs for real targets."""

from math import inf

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from .._utils.arrays import Floats
from .._utils.checks import check_number
from ._base import REGRESSION, Loss, as_vectors, inferred, public_loss
from ._forms import HUBER, POWER, Box, Ramp, tube_box, tube_ramps
from ._links import Link
from ._ramp_loss import RampLoss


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


@public_loss
class Tweedie(Loss):
    """Half the Tweedie deviance of y at the mean ``exp(t)``, for counts, claims and amounts.

    The machine's f(x) + b is the logarithm of its prediction. Pass an exposure as
    ``sample_weight``, with y per unit of exposure. The cost grows with the unit of y to the power
    ``2 - power``, and so does the ``lam`` that gives the same fit.

    Parameters
    ----------
    power : float, default=1.5
        From 1 (Poisson) to 2 (gamma). Targets must not be negative, and at 2 not zero either.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin.losses import Tweedie
    >>> Tweedie(power=1).value([0, 2], np.log([3, 2])).round(6)
    array([3., 0.])
    """

    tasks = (REGRESSION,)
    differentiable = True
    partially_insensitive = False
    _own_link = Link.LOG

    def __init__(self, power: float = 1.5) -> None:
        self.power = power

    def _check_parameters(self) -> None:
        check_number("Tweedie's power", self.power)
        if not 1 <= self.power <= 2:
            raise ValueError(f"Tweedie's power must be from 1 to 2, got {self.power!r}.")

    def _check_targets(self, y: Floats) -> None:
        if (least := np.min(y, initial=inf)) < 0:
            raise ValueError(f"The loss {self!r} takes no negative target, but y holds {least:g}.")
        if least == 0 and self.power == 2:
            raise ValueError(
                "The gamma deviance, Tweedie(power=2), needs positive targets, but y holds 0. "
                'A lower power allows zeros: use loss="tweedie" or "poisson".'
            )

    def _exponentials(self, y: ArrayLike, t: ArrayLike) -> tuple[Floats, Floats]:
        """mean ** (2 - power) and y * mean ** (1 - power), which is 0 for y = 0 at any t."""
        self._check_parameters()
        y, t, shape = as_vectors(y, t)
        with np.errstate(over="ignore"):
            terms = np.exp([(2 - self.power) * t, Link.LOG.to_raw(y) + (1 - self.power) * t])
        return terms[0].reshape(shape), terms[1].reshape(shape)

    def value(self, y: ArrayLike, t: ArrayLike) -> Floats:
        self._check_parameters()
        (y, t, shape), rising = as_vectors(y, t), 2 - self.power
        with np.errstate(all="ignore"):
            # In terms of log(mean / y) nothing cancels at large y, and the powers 1 and 2 need no
            # formulas of their own.
            error = t - np.log(y)
            relative = error * (exprel(rising * error) - exprel((1 - self.power) * error))
            cost = np.where(y == 0, np.exp(rising * t) / rising, y**rising * relative)
        return np.maximum(cost, 0).reshape(shape)

    def derivative(self, y: ArrayLike, t: ArrayLike) -> Floats:
        rising, falling = self._exponentials(y, t)
        return rising - falling

    def curvature(self, y: ArrayLike, t: ArrayLike) -> Floats:
        rising, falling = self._exponentials(y, t)
        return (2 - self.power) * rising + (self.power - 1) * falling
