"""One cell's clone of the caller's estimator: its parameters, its fit, and its warnings."""

import re
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline

from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats
from .._utils.checks import Note, warn
from .._utils.progress import Tick
from .._utils.threads import serial_blas


class Job(NamedTuple):
    """All that a worker is sent for one cell."""

    estimator: BaseEstimator
    params: dict[str, Any]
    X: Any
    y: Floats
    weight: Floats | None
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


def _without_searches(estimator: BaseEstimator) -> BaseEstimator:
    if isinstance(estimator, Pipeline):
        *earlier, (name, last) = estimator.steps
        return Pipeline([*earlier, (name, _without_searches(last))])
    return _without_searches(estimator.estimator) if _is_search(estimator) else estimator


def _fitted(estimator: BaseEstimator, job: Job) -> tuple[BaseEstimator, list[Note]]:
    model = clone(estimator)
    with recorded_warnings() as notes, serial_blas():
        if job.weight is None:
            model.fit(job.X, job.y)
        else:
            head, last, _ = split_pipeline(model)
            X = job.X if head is None else head.fit_transform(job.X, job.y)
            last.fit(X, job.y, sample_weight=job.weight)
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
    model, notes = _fitted(_without_searches(estimator), job)
    return model, [(message, FitFailedWarning), *notes]


@contextmanager
def recorded_warnings() -> Iterator[list[Note]]:
    """Hold back warnings. The filters are process-wide, so only the main thread touches them."""
    notes: list[Note] = []
    if threading.current_thread() is not threading.main_thread():
        yield notes
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield notes
    notes += [(str(warning.message), warning.category) for warning in caught]


def warn_once_each(notes: Sequence[Note], n_cells: int) -> None:
    """One warning for all those that differ only in their numbers."""
    alike: dict[Note, list[str]] = defaultdict(list)
    for message, category in notes:
        alike[re.sub(r"\d[\d.e+-]*", "", message), category].append(message)
    for (_, category), messages in alike.items():
        count = f" (Warnings like this: {len(messages)}, from {n_cells} cells.)"
        warn(messages[0] + (count if n_cells > 1 else ""), category)
