"""Kernel values as blocks and matrix-free products. Solvers see only the `Gram` interface."""

from .basis import BasisFeatures, choose_basis, pivoted_cholesky
from .features import FeatureGram, Features, LinearFeatures
from .forms import WIDTH_KERNELS
from .gram import Gram, ShiftedGram
from .kernel import KERNEL_NAMES, Kernel
from .scale import scale_gamma

__all__ = [
    "KERNEL_NAMES",
    "WIDTH_KERNELS",
    "BasisFeatures",
    "FeatureGram",
    "Features",
    "Gram",
    "Kernel",
    "LinearFeatures",
    "ShiftedGram",
    "choose_basis",
    "pivoted_cholesky",
    "scale_gamma",
]
