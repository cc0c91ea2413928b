"""The kernel's parameters: their checks, and the `Kernel` that they mean for some data."""

import copy
import math
from typing import Any

import numpy as np

from .._kernels import KERNEL_NAMES, WIDTH_KERNELS, Kernel, scale_gamma
from .._utils.arrays import Floats, Matrix
from .._utils.checks import check_number, check_option


def check_kernel(given: Kernel) -> None:
    function, gamma, degree, coef0, linear_weight = given[:5]
    if not callable(function) or isinstance(function, type):
        check_option("kernel", function, KERNEL_NAMES, also="a callable k(X, Z)")
    if isinstance(gamma, str):
        check_option("gamma", gamma, ("scale", "auto"), also="a number")
    elif np.iterable(gamma) and function in WIDTH_KERNELS:
        _check_by_feature("gamma", gamma)
    elif np.iterable(gamma):
        raise TypeError(
            f"gamma must be a number for kernel={function!r}. One gamma a feature needs one of "
            f"{WIDTH_KERNELS}."
        )
    else:
        check_number("gamma", gamma, at_least=0)
    check_number("degree", degree, at_least=0, below=2**31, integer=True)
    check_number("coef0", coef0)
    if np.iterable(linear_weight):
        _check_by_feature("linear_weight", linear_weight)
    else:
        check_number("linear_weight", linear_weight, at_least=0)
    if (callable(function) or function == "precomputed") and np.any(np.asarray(linear_weight)):
        raise ValueError(
            "linear_weight needs a built-in kernel. To a callable or precomputed one, add "
            "(X * linear_weight) @ Z.T yourself."
        )


def _check_by_feature(name: str, given: Any) -> None:
    values = np.asarray(given)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, or one number a feature; got {given!r}.")
    for extreme in (values.min(), values.max()):
        check_number(name, extreme.item(), at_least=0)


def _for_features(name: str, given: Any, X: Matrix) -> float | Floats:
    if not np.iterable(given):
        return float(given)
    values = np.array(given, np.float64)
    if values.shape != X.shape[1:]:
        width = math.prod(X.shape[1:])
        raise ValueError(f"{name} has {len(values)} values, but X has {width} features.")
    return values


def resolve_kernel(given: Kernel, X: Matrix, weight: Floats) -> Kernel:
    function, gamma, degree, coef0, linear_weight = given[:5]
    if isinstance(gamma, str):
        uses_gamma = not callable(function) and function not in ("linear", "cosine", "precomputed")
        is_scaled = gamma == "scale" and uses_gamma
        gamma = scale_gamma(X, weight, function) if is_scaled else 1 / math.prod(X.shape[1:])
    gamma = _for_features("gamma", gamma, X)
    linear_weight = _for_features("linear_weight", linear_weight, X)
    return Kernel(detached(function), gamma, int(degree), float(coef0), linear_weight)


def detached(function: Any) -> Any:
    """A kernel for a fitted model, which a later `set_params` must not reach into."""
    return copy.deepcopy(function) if hasattr(function, "get_params") else function
