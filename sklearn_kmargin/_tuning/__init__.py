"""One scale for each feature, the kernel's smoothness and the ridge, from leave-one-out error."""

from .blocks import Sample, local_rows
from .objective import KERNELS
from .stages import Fold, Tuned, tune

__all__ = ["KERNELS", "Fold", "Sample", "Tuned", "local_rows", "tune"]
