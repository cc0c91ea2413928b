"""One cell's clone of the caller's estimator: its parameters and its fit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats
from .._utils.checks import Note, warn
from .._utils.progress import Tick
from .._utils.recording import recorded_warnings
from .._utils.threads import serial_blas


class Job(NamedTuple):
    """All that a worker is sent for one cell."""

    estimator: BaseEstimator
    params: dict[str, Any]
    X: Any
    y: Floats
    weight: Floats | None
    routed: dict[str, Any]  # all of fit's keyword arguments, if metadata is routed
    is_scarce: bool  # so few rows, or so few of a class, that a search may be unable to split them


def _is_search(estimator: BaseEstimator) -> bool:
    return hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")


def layers(estimator: BaseEstimator) -> list[BaseEstimator]:
    """The estimator and those inside it, through Pipelines and searches, down to the model."""
    if isinstance(estimator, Pipeline):
        return [estimator, *layers(estimator.steps[-1][1])]
    if _is_search(estimator):
        return [estimator, *layers(getattr(estimator, "best_estimator_", estimator.estimator))]
    return [estimator]


def params_named(estimator: BaseEstimator, name: str) -> dict[str, Any]:
    """The parameters with this name, at any depth."""
    params = estimator.get_params()
    return {key: value for key, value in params.items() if key.rpartition("__")[2] == name}


def has_steps(estimator: BaseEstimator) -> bool:
    return any(split_pipeline(layer).head is not None for layer in layers(estimator))


def last_params(estimator: BaseEstimator, **params: Any) -> dict[str, Any]:
    """Parameters of the model at the end, under the names that `set_params` takes for them."""
    outer = layers(estimator)[:-1]
    names = [each.steps[-1][0] if isinstance(each, Pipeline) else "estimator" for each in outer]
    return {"__".join([*names, name]): value for name, value in params.items()}


def metric_of(estimator: BaseEstimator, n_features: int) -> Floats | None:
    """The factor on each column of X in the kernel's distances, if they differ. At most 1."""
    gamma = np.asarray(getattr(layers(estimator)[-1], "gamma", None))
    if has_steps(estimator) or gamma.shape != (n_features,) or gamma.dtype.kind not in "iuf":
        return None
    is_valid = gamma.min() >= 0 and 0 < gamma.max() < np.inf  # if not, the clones will say so
    return np.sqrt(gamma / gamma.max(), dtype=np.float64) if is_valid else None


def _weight_name(estimator: BaseEstimator) -> str:
    """The argument of `fit` that takes weights to the model at the end, without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_name(last)}"
    if _is_search(estimator) and not has_fit_parameter(estimator, "sample_weight"):
        return _weight_name(estimator.estimator)
    return "sample_weight"


def _without_searches(estimator: BaseEstimator) -> BaseEstimator:
    if isinstance(estimator, Pipeline):
        *earlier, (name, last) = estimator.steps
        return Pipeline([*earlier, (name, _without_searches(last))])
    return _without_searches(estimator.estimator) if _is_search(estimator) else estimator


def _still_routed(plain: BaseEstimator, routed: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were not for a search alone."""
    wanted = get_routing_for_object(plain).consumes("fit", routed) if routed else ()
    return {name: routed[name] for name in wanted} if isinstance(plain, Pipeline) else {}


def _fitted(estimator: BaseEstimator, job: Job) -> tuple[BaseEstimator, list[Note]]:
    model = clone(estimator)
    with recorded_warnings() as notes, serial_blas():
        if job.routed or job.weight is None:
            model.fit(job.X, job.y, **job.routed)
        else:
            with config_context(enable_metadata_routing=False):
                model.fit(job.X, job.y, **{_weight_name(model): job.weight})
    return model, notes


def fit_clone(job: Job, tick: Tick) -> tuple[BaseEstimator, list[Note]]:
    result = _fitted_or_plain(job)
    tick()
    return result


def _fitted_or_plain(job: Job) -> tuple[BaseEstimator, list[Note]]:
    estimator = clone(job.estimator).set_params(**job.params)
    try:
        return _fitted(estimator, job)
    except ValueError as error:
        if not (job.is_scarce and any(map(_is_search, layers(estimator)))):
            raise
        message = (
            "The search failed in a cell with few rows, or few of a class, which got the "
            f"search's estimator as it is. The search said: {error}"
        )
    plain = _without_searches(estimator)
    model, notes = _fitted(plain, job._replace(routed=_still_routed(plain, job.routed)))
    return model, [(message, FitFailedWarning), *notes]


def warn_once_each(notes: Sequence[Note], n_cells: int) -> None:
    """One warning for all those that differ only in their numbers."""
    alike: dict[Note, list[str]] = defaultdict(list)
    for message, category in notes:
        alike[re.sub(r"\d[\d.e+-]*", "", message), category].append(message)
    for (_, category), messages in alike.items():
        count = f" (Warnings like this: {len(messages)}, from {n_cells} cells.)"
        warn(messages[0] + (count if n_cells > 1 else ""), category)
