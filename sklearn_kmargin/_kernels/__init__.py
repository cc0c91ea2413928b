"""Kernel values as blocks and matrix-free products. Solvers see only the `Gram` interface."""

from .basis import BasisFeatures, choose_basis, pivoted_cholesky
from .features import FeatureGram, Features, LinearFeatures
from .gram import Gram, ShiftedGram
from .kernel import KERNEL_NAMES, Kernel, scale_gamma

__all__ = [
    "KERNEL_NAMES",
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
