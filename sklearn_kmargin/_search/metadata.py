"""Who gets which of a search's extra fit arguments, with metadata routing and without."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats, Indices, rows_of
from .emphasis import Emphasis
from .steps import machine_removed


class Metadata(NamedTuple):
    n_rows: int
    head: dict[str, Any]  # for the Pipeline's earlier steps
    weight: Floats | None  # for the machine
    scoring: dict[str, Any]
    splitting: dict[str, Any]
    emphasis: Emphasis = Emphasis()

    def take(self, rows: Indices) -> "Metadata":
        def part(value: Any) -> Any:
            return rows_of(value, rows, self.n_rows)

        head = {name: part(value) for name, value in self.head.items()}
        scoring = {name: part(value) for name, value in self.scoring.items()}
        return Metadata(len(rows), head, part(self.weight), scoring, {}, self.emphasis)


def has_own_requests(search: BaseEstimator) -> bool:
    """Whether ``set_fit_request`` or its like was called on the search itself."""
    return "_metadata_request" in vars(search)


def is_routed(search: BaseEstimator) -> bool:
    return get_config()["enable_metadata_routing"] and not has_own_requests(search)


def _checked(weight: Any, n_rows: int) -> Floats | None:
    return None if weight is None else check_weights(weight, n_rows)


def by_name(estimator: BaseEstimator, n_rows: int, params: dict[str, Any]) -> Metadata:
    """Without routing, `sample_weight` is for the machine and the score, and `step__name` for a
    step of the Pipeline.
    """
    params, (head, _, prefix) = dict(params), split_pipeline(estimator)
    splitting = {"groups": params.pop("groups")} if "groups" in params else {}
    shared = _checked(params.pop("sample_weight", None), n_rows)
    weight = _checked(params.pop(f"{prefix}sample_weight", shared), n_rows)
    steps = () if head is None else tuple(f"{name}__" for name, _ in estimator.steps)
    if unknown := [
        name for name in params if name.startswith(prefix) or not name.startswith(steps)
    ]:
        raise TypeError(f"fit got unexpected keyword arguments {unknown}.")
    return Metadata(n_rows, params, weight, _as_argument(shared), splitting)


def by_request(search: BaseEstimator, n_rows: int, params: dict[str, Any]) -> Metadata:
    """With routing, each part gets what it requests. The default score is weighted as the fit."""
    if not params:
        return Metadata(n_rows, {}, None, {}, {})
    routed = process_routing(search, "fit", **params)
    head, model, _ = split_pipeline(search.estimator)
    weight = _checked(_requested(model, "fit", params).get("sample_weight"), n_rows)
    head_params = {}
    if head is not None:
        with machine_removed(clone(search.estimator)) as transformer:
            head_params = _requested(transformer, "fit_transform", params)
    scoring = dict(routed["scorer"]["score"]) if "scorer" in routed else _as_argument(weight)
    splitting = dict(routed["splitter"]["split"]) if "splitter" in routed else {}
    return Metadata(n_rows, head_params, weight, scoring, splitting)


def _as_argument(weight: Floats | None) -> dict[str, Any]:
    return {} if weight is None else {"sample_weight": weight}


def _requested(consumer: BaseEstimator, method: str, params: dict[str, Any]) -> dict[str, Any]:
    router = MetadataRouter(owner="the search")
    router.add(consumer=consumer, method_mapping=MethodMapping().add(caller="fit", callee=method))
    return dict(router.route_params(caller="fit", params=params)["consumer"][method])
