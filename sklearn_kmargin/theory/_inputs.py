"""Checks of the arguments that several of the functions take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from .._estimators import KernelMachine
from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats
from .._utils.checks import check_number
from .._utils.saving import public

public_result = public("sklearn_kmargin.theory")


def check_values(name: str, values: ArrayLike, **limits: Any) -> Floats:
    """A number or an array of them, all finite and within `check_number`'s limits."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or an array of numbers, got {values!r}.")
    if not array.size:
        raise ValueError(f"{name} is empty.")
    for extreme in (array.min(), array.max()):
        check_number(name, extreme.item(), **limits)
    return array.astype(np.float64)


def check_vector(name: str, values: ArrayLike, **limits: Any) -> Floats:
    array = check_values(name, values, **limits)
    if array.ndim > 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {array.shape}.")
    return np.atleast_1d(array)


def machine_for_refits(estimator: BaseEstimator, X: Any, y: Any) -> tuple[KernelMachine, Any]:
    """A warm-starting clone of the machine in `estimator`, and X as that machine sees it."""
    head, model, _ = split_pipeline(clone(getattr(estimator, "best_estimator_", estimator)))
    if not isinstance(model, KernelMachine):
        raise TypeError(
            "estimator must be a KernelMarginClassifier, a KernelMarginRegressor, a Pipeline that "
            f"ends in one, or a fitted search over one; got {type(model).__name__}."
        )
    model.set_params(warm_start=True, loo=None, verbose=False)
    return model, X if head is None else head.fit_transform(X, y)
