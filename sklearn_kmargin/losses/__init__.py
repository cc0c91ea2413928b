"""Costs c(y, t) of predicting t for the target y. Subclass `Loss` to add your own."""

from ._base import Loss, LossSum
from ._classification import HardMargin, Hinge, HuberHinge, LogLoss
from ._regression import EpsilonInsensitive, Huber, Pinball, SquaredError, Tweedie

__all__ = [
    "EpsilonInsensitive",
    "HardMargin",
    "Hinge",
    "Huber",
    "HuberHinge",
    "LogLoss",
    "Loss",
    "LossSum",
    "Pinball",
    "SquaredError",
    "Tweedie",
]
