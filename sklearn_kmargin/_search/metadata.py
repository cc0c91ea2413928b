"""Who gets which of a search's extra fit arguments, with metadata routing and without."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats, Indices, rows_of
from .._utils.leave_out import LeaveOut
from .steps import machine_removed
from .weighting import Weighting


class Metadata(NamedTuple):
    n_rows: int
    head: dict[str, Any]  # for the Pipeline's earlier steps
    weight: Floats | None  # for the machine
    scoring: dict[str, Any]
    splitting: dict[str, Any]
    groups: LeaveOut | None = None  # for the machine
    weighting: Weighting = Weighting()

    @property
    def labels(self) -> Indices | None:
        """Each row's group, if the machine leaves out groups."""
        return None if self.groups is None else self.groups.labels

    def take(self, rows: Indices) -> "Metadata":
        def part(value: Any) -> Any:
            return rows_of(value, rows, self.n_rows)

        head = {name: part(value) for name, value in self.head.items()}
        scoring = {name: part(value) for name, value in self.scoring.items()}
        groups = None if self.groups is None else self.groups.take(rows)
        return Metadata(len(rows), head, part(self.weight), scoring, {}, groups, self.weighting)


def has_own_requests(search: BaseEstimator) -> bool:
    """Whether ``set_fit_request`` or its like was called on the search itself."""
    return "_metadata_request" in vars(search)


def is_routed(search: BaseEstimator) -> bool:
    return get_config()["enable_metadata_routing"] and not has_own_requests(search)


def _checked(weight: Any, n_rows: int) -> Floats | None:
    return None if weight is None else check_weights(weight, n_rows)


def distribute(search: BaseEstimator, n_rows: int, params: dict[str, Any]) -> Metadata:
    """`groups` go to the splitter if there is one, and else to the machine.

    A LeaveOut, which is what cells pass, is for the machine in either case.
    """
    params, has_splitter = dict(params), vars(search).get("cv") is not None
    groups = params.pop("groups", None)
    labels = groups.labels if isinstance(groups, LeaveOut) else groups
    if labels is not None and (
        has_splitter
        or (is_routed(search) and search.get_metadata_routing().consumes("fit", ["groups"]))
    ):
        params["groups"] = labels
    if is_routed(search):
        metadata = _by_request(search, n_rows, params)
    else:
        metadata = _by_name(search.estimator, n_rows, params)
    if metadata.groups is None and (isinstance(groups, LeaveOut) or not has_splitter):
        return metadata._replace(groups=_checked_groups(groups, n_rows))
    return metadata


def _checked_groups(groups: Any, n_rows: int) -> LeaveOut | None:
    return None if groups is None else LeaveOut.of_groups(groups, n_rows)


def _by_name(estimator: BaseEstimator, n_rows: int, params: dict[str, Any]) -> Metadata:
    """`sample_weight` is for the machine and the score, and `step__name` for a Pipeline's step."""
    head, _, prefix = split_pipeline(estimator)
    splitting = {"groups": params.pop("groups")} if "groups" in params else {}
    groups = _checked_groups(params.pop(f"{prefix}groups", None), n_rows)
    shared = _checked(params.pop("sample_weight", None), n_rows)
    weight = _checked(params.pop(f"{prefix}sample_weight", shared), n_rows)
    steps = () if head is None else tuple(f"{name}__" for name, _ in estimator.steps)
    if unknown := [
        name for name in params if name.startswith(prefix) or not name.startswith(steps)
    ]:
        raise TypeError(f"fit got unexpected keyword arguments {unknown}.")
    return Metadata(n_rows, params, weight, _as_argument(shared), splitting, groups)


def _by_request(search: BaseEstimator, n_rows: int, params: dict[str, Any]) -> Metadata:
    """With routing, each part gets what it requests. The default score is weighted as the fit."""
    if not params:
        return Metadata(n_rows, {}, None, {}, {})
    routed = process_routing(search, "fit", **params)
    head, model, _ = split_pipeline(search.estimator)
    requested = _requested(model, "fit", params)
    weight = _checked(requested.get("sample_weight"), n_rows)
    head_params = {}
    if head is not None:
        with machine_removed(clone(search.estimator)) as transformer:
            head_params = _requested(transformer, "fit_transform", params)
    scoring = dict(routed["scorer"]["score"]) if "scorer" in routed else _as_argument(weight)
    splitting = dict(routed["splitter"]["split"]) if "splitter" in routed else {}
    groups = _checked_groups(requested.get("groups"), n_rows)
    return Metadata(n_rows, head_params, weight, scoring, splitting, groups)


def _as_argument(weight: Floats | None) -> dict[str, Any]:
    return {} if weight is None else {"sample_weight": weight}


def _requested(consumer: BaseEstimator, method: str, params: dict[str, Any]) -> dict[str, Any]:
    router = MetadataRouter(owner="the search")
    router.add(consumer=consumer, method_mapping=MethodMapping().add(caller="fit", callee=method))
    return dict(router.route_params(caller="fit", params=params)["consumer"][method])
