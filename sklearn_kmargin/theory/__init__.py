"""Bounds, rates, and estimates of the quantities in them. Each function says what it assumes.

`lam` is always in this package's units. Steinwart's lambda for n rows is ``lam / (2 * n)``, and
his Gaussian kernel of width ``1 / sigma`` has ``gamma = sigma ** 2``.
"""

from ._exponents import (
    ApproximationError,
    KernelSpectrum,
    MarginExponents,
    approximation_error,
    kernel_spectrum,
    margin_exponents,
)
from ._loo_bounds import LooBound, jaakkola_haussler_bound, joachims_bound
from ._rates import (
    LearningRate,
    gaussian_approximation_bound,
    gaussian_entropy_bound,
    lam_schedule,
    learning_rate,
    oracle_bound,
)
from ._risk import NoiseTail, noise_tail, risk_interval

__all__ = [
    "ApproximationError",
    "KernelSpectrum",
    "LearningRate",
    "LooBound",
    "MarginExponents",
    "NoiseTail",
    "approximation_error",
    "gaussian_approximation_bound",
    "gaussian_entropy_bound",
    "jaakkola_haussler_bound",
    "joachims_bound",
    "kernel_spectrum",
    "lam_schedule",
    "learning_rate",
    "margin_exponents",
    "noise_tail",
    "oracle_bound",
    "risk_interval",
]
