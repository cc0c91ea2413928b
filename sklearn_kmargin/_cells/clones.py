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

from .._estimators.access import groups_argument, machine_in, share_kernel
from .._estimators.pipelines import split_pipeline
from .._search.base import PathSearch
from .._utils.arrays import Floats
from .._utils.checks import Note, warn
from .._utils.leave_out import LeaveOut
from .._utils.progress import Tick
from .._utils.recording import recorded_warnings
from .._utils.threads import serial_blas

# The share of its weight with which a column of the linear part counts in the cuts.
_TIE_BREAK = 1e-6


class Local(NamedTuple):
    """What answers for one cell."""

    model: BaseEstimator | None  # the fitted clone, or None if the rows left nothing to fit
    constant: Any  # the answer in that case
    n_rows: int
    cell: int

    def predict(self, X: Any) -> Floats:
        return self.constant if self.model is None else self.model.predict(X)


class CellData(NamedTuple):
    X: Any
    y: Floats
    weight: Floats | None
    leave_out: LeaveOut
    routed: dict[str, Any]  # all of fit's keyword arguments, if metadata is routed


class Job(NamedTuple):
    """All that a worker is sent for one cell."""

    estimator: BaseEstimator
    params: dict[str, Any]
    data: CellData
    # So few rows, rows of a class, or groups, that a search may be unable to split them.
    is_scarce: bool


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


def _by_feature(model: BaseEstimator, name: str, n_features: int) -> Floats | None:
    """A valid parameter as a value for each feature. Of an invalid one the clones will speak."""
    value = np.asarray(getattr(model, name, None))
    is_valid = value.shape in ((), (n_features,)) and value.dtype.kind in "iuf"
    return value if is_valid and value.min() >= 0 and value.max() < np.inf else None


def metric_of(estimator: BaseEstimator, n_features: int) -> Floats | None:
    """The factor on each column of X in the kernel's distances, if they differ. At most 1.

    Columns of the linear part only break ties: rows that differ in them are no heap of copies.
    """
    model = layers(estimator)[-1]
    gamma, linear = (_by_feature(model, name, n_features) for name in ("gamma", "linear_weight"))
    if has_steps(estimator) or gamma is None or not (gamma.ndim and gamma.any()):
        return None
    squares = gamma if linear is None else np.where(gamma > 0, gamma, _TIE_BREAK * linear)
    return np.sqrt(squares / squares.max(), dtype=np.float64)


def share_kernels(clones: Sequence[BaseEstimator | None]) -> None:
    """Let the clones keep one copy of each kernel parameter that has a value for every feature."""
    found = (machine_in(layers(each)[-1]) for each in clones if each is not None)
    machines = [machine for machine in found if machine is not None]
    for machine in machines[1:]:
        share_kernel(machine, machines[0])


def uses_left_out(estimator: BaseEstimator) -> bool:
    """Whether anything in the estimator leaves out single rows, if it is given no groups."""
    *outer, model = layers(estimator)
    is_searched = any(
        isinstance(each, PathSearch) and getattr(each, "cv", 0) is None for each in outer
    )
    machine = model if machine_in(model) is model else None
    return bool(is_searched or getattr(machine, "loo", None) or getattr(machine, "probability", 0))


def has_foreign_search(estimator: BaseEstimator) -> bool:
    return any(_is_search(each) and not isinstance(each, PathSearch) for each in layers(estimator))


def _groups_argument(estimator: BaseEstimator, leave_out: LeaveOut) -> dict[str, Any]:
    """What takes the groups to the outermost search, or else to the model, without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in _groups_argument(last, leave_out).items()}
    if isinstance(estimator, PathSearch) or machine_in(estimator) is estimator:
        return groups_argument(estimator, leave_out)
    return groups_argument(estimator, leave_out.labels)


def check_takes_groups(estimator: BaseEstimator) -> None:
    """Groups that were passed must not be ignored in silence."""
    *outer, model = layers(estimator)
    if not (any(map(_is_search, outer)) or has_fit_parameter(model, "groups")):
        raise TypeError(f"groups were given, but {type(model).__name__}.fit takes none.")
    if has_foreign_search(estimator) and uses_left_out(model):
        warn(
            "This search gives groups to its splitter alone, so the leave-one-out values, "
            "intervals and probabilities go by rows. Use KernelSearchCV."
        )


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


def _fitted(model: BaseEstimator, data: CellData) -> tuple[BaseEstimator, list[Note]]:
    named = dict(data.routed)
    if not named:
        named = {} if data.weight is None else {_weight_name(model): data.weight}
        named |= _groups_argument(model, data.leave_out)
    elif data.leave_out.labels is not None and "groups" not in named:
        layers(model)[-1].set_fit_request(groups=True)  # no part asked, but the caller gave them
        named["groups"] = data.leave_out.labels
    routing = {"enable_metadata_routing": bool(data.routed)} if named else {}
    with recorded_warnings() as notes, serial_blas(), config_context(**routing):
        model.fit(data.X, data.y, **named)
    return model, notes


def fit_clone(job: Job, tick: Tick) -> tuple[BaseEstimator, list[Note]]:
    def fresh() -> BaseEstimator:
        return clone(job.estimator).set_params(**job.params)

    try:
        model, notes = _fitted(fresh(), job.data)
    except ValueError as error:
        if not (job.is_scarce and any(map(_is_search, layers(job.estimator)))):
            raise
        message = (
            "The search failed in a cell with few rows or groups, or few of a class, which got "
            f"the search's estimator as it is. The search said: {error}"
        )
        plain = _without_searches(fresh())
        routed = _still_routed(plain, job.data.routed)
        model, notes = _fitted(plain, job.data._replace(routed=routed))
        notes = [(message, FitFailedWarning), *notes]
    tick()
    return model, notes


def warn_once_each(notes: Sequence[Note], n_cells: int) -> None:
    """One warning for all those that differ only in their numbers."""
    alike: dict[Note, list[str]] = defaultdict(list)
    for message, category in notes:
        alike[re.sub(r"\d[\d.e+-]*", "", message), category].append(message)
    for (_, category), messages in alike.items():
        count = f" (Warnings like this: {len(messages)}, from {n_cells} cells.)"
        warn(messages[0] + (count if n_cells > 1 else ""), category)
