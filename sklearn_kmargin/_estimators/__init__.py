"""The scikit-learn face of the solvers: validate, encode, call down, store."""

from .classifier import KernelMarginClassifier
from .machine import KernelMachine
from .regressor import KernelMarginRegressor

__all__ = ["KernelMachine", "KernelMarginClassifier", "KernelMarginRegressor"]
