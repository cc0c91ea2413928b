"""How the useful values of lam move with the scale of the kernel, the targets and the weights."""

import math

import numpy as np
from scipy.sparse import issparse

from .._kernels import Kernel
from .._model import Targets
from .._utils.arrays import Floats, Matrix
from .._utils.checks import warn
from ..losses import Loss


def in_half_decades(unit: float) -> float:
    """The unit, rounded toward 1."""
    return float(10 ** (math.trunc(2 * math.log10(unit) * (1 + 1e-9)) / 2))


def kernel_unit(kernel: Kernel, X: Matrix, weight: Floats, fit_intercept: bool) -> float:
    if kernel.function == "linear" and fit_intercept and not issparse(X):
        X = X - np.average(X, axis=0, weights=weight)  # the intercept takes the mean
    return float(np.average(np.abs(kernel.gram(X).diagonal), weights=weight)) or 1.0


def weight_unit(targets: Targets) -> float:
    """The mean weight's power of ten. It is 1 near 1, so that counts act as repeated rows do."""
    power = math.floor(math.log10(targets.weight[targets.live].mean()) + 1e-9)
    return 1.0 if power == -1 else 10.0**power


def cost_power(loss: Loss, centre: float, scale: float) -> float:
    """The power with which a cost grows far from the target."""
    y = np.full(2, centre)
    with np.errstate(all="ignore"):
        near, far = np.abs(loss.derivative(y, y + scale * np.array([1e3, 2e3])))
        return float(np.round(np.log2(far / near), 2) + 1)


def cost_unit(loss: Loss, centre: float, scale: float) -> float:
    """How a cost's curvature changes with the targets' scale: scale^(p - 2) for a power p."""
    with np.errstate(all="ignore"):
        unit = np.power(scale, cost_power(loss, centre, scale) - 2)
        # Huber's cost is a parabola on targets that are small against its delta.
        probes = centre + scale * np.geomspace(0.01, 4, 32)
        bend = loss.curvature(np.full(len(probes), centre), probes).max()
    if loss.differentiable and 0 < bend < unit:
        return float(bend)
    return float(unit) if 0 < unit < math.inf else 1.0


def warn_of_unlike_units(units: list[float]) -> None:
    """`units` holds the `cost_unit` of each of several targets, which are to share one lam."""
    if max(units) > 10 * min(units):
        warn(
            "With this loss the right lam depends on a target's unit, and these targets would need "
            f"values {max(units) / min(units):.3g} times apart, so one lam will fit some of them "
            "badly. Scale the targets alike, as TransformedTargetRegressor can, or fit them apart."
        )
