"""The scales of the kernel and of its linear part, its smoothness and the ridge, from arrays."""

from .blocks import Sample, deal, local_rows
from .folds import N_FOLDS, could_overfit
from .objective import KERNELS
from .stages import Scales, Tuned, tune

__all__ = [
    "KERNELS",
    "N_FOLDS",
    "Sample",
    "Scales",
    "Tuned",
    "could_overfit",
    "deal",
    "local_rows",
    "tune",
]
