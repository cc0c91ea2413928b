"""Seeing through Pipelines and searches to the estimator at their end."""

from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline


class Parts(NamedTuple):
    head: Pipeline | None  # the earlier steps themselves, not copies
    last: BaseEstimator
    prefix: str  # of the last step's parameters


def split_pipeline(estimator: BaseEstimator) -> Parts:
    steps, prefix = [], ""
    while isinstance(estimator, Pipeline):
        *earlier, (name, estimator) = estimator.steps
        steps += [(prefix.replace("__", ".") + label, step) for label, step in earlier]
        prefix += f"{name}__"
    return Parts(Pipeline(steps) if steps else None, estimator, prefix)


def through_head(estimator: BaseEstimator, X: Any) -> tuple[BaseEstimator, Any]:
    """The last step of a fitted Pipeline or search, and X as that step sees it."""
    while True:
        head, estimator, _ = split_pipeline(estimator)
        for _, step in head.steps if head is not None else ():
            if step is not None and not isinstance(step, str):
                X = step.transform(X)
        if not hasattr(estimator, "best_estimator_"):
            return estimator, X
        estimator = estimator.best_estimator_
