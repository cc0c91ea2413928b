"""How the useful values of lam and gamma move with the scale of the rows, targets and weights."""

import math

import numpy as np
from scipy.sparse import diags_array, issparse
from scipy.spatial.distance import pdist, squareform

from .._kernels import Kernel
from .._model import Targets
from .._utils.arrays import Floats, Indices, Matrix, narrowed, spaced
from .._utils.checks import warn
from ..losses import Loss
from ..losses._links import Link

# A median over the pairs of this many rows is as exact as a grid needs it.
_SAMPLE_ROWS = 100
# Between typical rows, a kernel's exponent is about 2 under gamma="scale" on standardised columns.
# This many times more or less, the score hardly changes with gamma.
_USUAL_EXPONENT, _PLATEAU = 2.0, 16.0


def in_half_decades(unit: float) -> float:
    """The unit, rounded toward 1."""
    return float(10 ** (math.trunc(2 * math.log10(unit) * (1 + 1e-9)) / 2))


def _sample(weight: Floats) -> Indices:
    live = weight.nonzero()[0]
    return live[spaced(len(live), _SAMPLE_ROWS)]


def _typical(distances: Floats) -> float:
    """The median between rows that differ, or 0 if none do."""
    distances = distances[distances > 0]
    return float(np.median(distances)) if len(distances) else 0.0


def kernel_unit(kernel: Kernel, X: Matrix, weight: Floats, fit_intercept: bool) -> float:
    """The mean of k(x, x), unless most of that comes from outliers or from a shared offset."""
    if kernel.function == "linear" and fit_intercept and not issparse(X):
        kernel = kernel._replace(origin=np.average(X, axis=0, weights=weight))
    gram, rows = kernel.gram(X), _sample(weight)
    sizes = np.abs(gram.diagonal)
    mean, typical = float(np.average(sizes, weights=weight)), _typical(sizes[rows])
    if fit_intercept:  # it takes what all rows have in common
        block = gram.matrix(rows, rows)
        typical = _typical((block.diagonal() + block.diagonal()[:, None]) / 2 - block)
    return min(mean, 100 * typical or mean) or 1.0


def linear_part_factor(
    kernel: Kernel, X: Matrix, weight: Floats, fit_intercept: bool, joint_unit: float
) -> float:
    """By how much `linear_weight` moves the useful lam.

    A linear part of few columns cannot overfit, however large it is, so lam still goes by the
    joint part. With half as many columns as rows it can, and lam goes by the sum of both.
    """
    scales = np.broadcast_to(np.sqrt(kernel.linear_weight), X.shape[1])
    size = kernel_unit(Kernel("linear"), X @ diags_array(scales), weight, fit_intercept)
    power = min(1.0, 2 * int(np.count_nonzero(scales)) / int(np.count_nonzero(weight)))
    return float((1 + size / joint_unit) ** power)


def _exponents(kernel: Kernel, X: Matrix) -> Floats:
    """Gamma times the distance that the kernel goes by, for all pairs of rows."""
    if kernel.function == "chi2":
        rows = np.arange(X.shape[0])
        return -kernel.gamma * Kernel("additive_chi2").gram(X).matrix(rows, rows)
    is_manhattan = kernel.function == "laplacian"
    scales = np.broadcast_to(kernel.gamma if is_manhattan else np.sqrt(kernel.gamma), X.shape[1])
    if issparse(X):
        X, columns = narrowed(X)
        X, scales = X.toarray(), scales[columns] if len(columns) else scales[:1]
    return squareform(pdist(X * scales, "cityblock" if is_manhattan else "sqeuclidean"))


def gamma_factor(kernel: Kernel, X: Matrix, weight: Floats, is_chosen: bool) -> float:
    """A power of two that takes gamma off a plateau, where it would show a search no way to go.

    "scale" lands on one if columns have unlike means or outliers, or for the Laplacian kernel in
    most units. A narrow kernel that `is_chosen` by the caller stays, if rows have neighbours in it.
    """
    exponents = _exponents(kernel, X[_sample(weight)].astype(np.float64))
    typical = _typical(exponents)
    if not 0 < typical < math.inf or 1 / _PLATEAU <= typical / _USUAL_EXPONENT <= _PLATEAU:
        return 1.0
    nearest = np.where(exponents > 0, exponents, np.inf).min(axis=1)
    if is_chosen and np.median(nearest) < _PLATEAU * _USUAL_EXPONENT < typical:
        return 1.0
    return 2.0 ** round(math.log2(_USUAL_EXPONENT / typical))


def weight_unit(targets: Targets) -> float:
    """The mean weight's power of ten. It is 1 near 1, so that counts act as repeated rows do."""
    power = math.floor(math.log10(targets.weight[targets.live].mean()) + 1e-9)
    return 1.0 if power == -1 else 10.0**power


def cost_power(loss: Loss, centre: float, scale: float) -> float:
    """The power with which a cost grows far from the target. A deviance counts as a square."""
    if loss._link is Link.LOG:
        return 2.0
    y = np.full(2, centre)
    with np.errstate(all="ignore"):
        near, far = np.abs(loss.derivative(y, y + scale * np.array([1e3, 2e3])))
        return float(np.round(np.log2(far / near), 2) + 1)


def cost_unit(loss: Loss, centre: float, scale: float) -> float:
    """How a cost's curvature changes with the targets' scale: scale^(p - 2) for a power p."""
    if loss._link is Link.LOG:  # the centre is the logarithm of the mean target
        return float(loss.curvature(np.exp([centre]), np.array([centre]))[0])
    with np.errstate(all="ignore"):
        unit = np.power(scale, cost_power(loss, centre, scale) - 2)
        # Huber's cost is a parabola on targets that are small against its delta.
        probes = centre + scale * np.geomspace(0.01, 4, 32)
        curvature = loss.curvature(np.full(len(probes), centre), probes).max()
    if loss.differentiable and 0 < curvature < unit:
        return float(curvature)
    return float(unit) if 0 < unit < math.inf else 1.0


def warn_of_unlike_units(units: list[float]) -> None:
    """`units` holds the `cost_unit` of each of several targets, which are to share one lam."""
    if max(units) > 10 * min(units):
        warn(
            "With this loss the right lam depends on a target's unit, and these targets would need "
            f"values {max(units) / min(units):.3g} times apart, so one lam will fit some of them "
            "badly. Scale the targets alike, as TransformedTargetRegressor can, or fit them apart."
        )
