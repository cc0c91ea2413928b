"""Table preparation, and the two estimators that tune themselves."""

from .classifier import AutoKernelClassifier
from .regressor import AutoKernelRegressor

__all__ = ["AutoKernelClassifier", "AutoKernelRegressor"]
