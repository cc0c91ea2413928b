"""The estimator under search: a kernel machine, after a head of Pipeline steps or alone."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from .._estimators import KernelMachine
from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Indices


def machine_of(estimator: BaseEstimator) -> KernelMachine:
    model = split_pipeline(estimator).last
    if not isinstance(model, KernelMachine):
        raise TypeError(
            "estimator must be a KernelMarginClassifier, a KernelMarginRegressor, or a Pipeline "
            f"that ends in one; got {type(model).__name__}. For SVC or SVR, use these with "
            'loss="hinge" or loss="epsilon_insensitive" and lam = 1 / C.'
        )
    return model


def configured(estimator: BaseEstimator, params: dict[str, Any]) -> BaseEstimator:
    return clone(estimator).set_params(**clone(params, safe=False))


def take_rows(estimator: BaseEstimator, X: Any, rows: Indices, train: Indices) -> Any:
    """Rows of X; of a precomputed kernel, their values against the training rows."""
    if get_tags(estimator).input_tags.pairwise:
        return np.asarray(X)[np.ix_(rows, train)]
    return _safe_indexing(X, rows)


@contextmanager
def machine_removed(pipeline: BaseEstimator) -> Iterator[Any]:
    """The Pipeline itself as a transformer, so that its `memory` and its routing still apply."""
    _, model, prefix = split_pipeline(pipeline)
    name = prefix.removesuffix("__")
    try:
        yield pipeline.set_params(**{name: "passthrough"})
    finally:
        pipeline.set_params(**{name: model})


def fit_head(estimator: BaseEstimator, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """Fit a Pipeline's earlier steps in place, and return X as its machine sees it."""
    if split_pipeline(estimator).head is None:
        return X
    with machine_removed(estimator) as head:
        return head.fit_transform(X, y, **params)


def learns_from_targets(estimator: BaseEstimator) -> bool:
    """Whether a step before the machine, or a part of one, needs y."""
    if (head := split_pipeline(estimator).head) is None:
        return False
    parts = [part for part in head.get_params().values() if isinstance(part, BaseEstimator)]
    return any(map(_needs_targets, parts))


def _needs_targets(step: BaseEstimator) -> bool:
    # SelectKBest's tags allow for score functions without y, and a user's step seldom has tags.
    y = inspect.signature(step.fit).parameters.get("y") if hasattr(step, "fit") else None
    demands_y = y is not None and y.default is y.empty
    return demands_y or hasattr(step, "score_func") or get_tags(step).target_tags.required
