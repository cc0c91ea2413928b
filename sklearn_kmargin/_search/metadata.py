"""Who gets which of a search's extra fit arguments, with metadata routing and without."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats, Indices


class Metadata(NamedTuple):
    n_rows: int
    head: dict[str, Any]  # for the Pipeline's earlier steps
    weight: Floats | None  # for the machine
    scoring: dict[str, Any]
    splitting: dict[str, Any]

    def take(self, rows: Indices) -> "Metadata":
        def part(value: Any) -> Any:
            is_per_row = np.iterable(value) and not isinstance(value, str | dict)
            return (
                _safe_indexing(value, rows) if is_per_row and len(value) == self.n_rows else value
            )

        head = {name: part(value) for name, value in self.head.items()}
        scoring = {name: part(value) for name, value in self.scoring.items()}
        return Metadata(len(rows), head, part(self.weight), scoring, {})


def _checked(weight: Any, n_rows: int) -> Floats | None:
    return None if weight is None else check_weights(weight, n_rows)


def by_name(estimator: Any, n_rows: int, params: dict[str, Any]) -> Metadata:
    """Without routing, `sample_weight` is for the machine and the score, and `step__name` for a
    step of the Pipeline.
    """
    params, (head, _, prefix) = dict(params), split_pipeline(estimator)
    splitting = {"groups": params.pop("groups")} if "groups" in params else {}
    shared = _checked(params.pop("sample_weight", None), n_rows)
    weight = _checked(params.pop(f"{prefix}sample_weight", shared), n_rows)
    steps = [name for name, _ in head.steps] if head is not None else []
    if unknown := [name for name in params if name.split("__")[0] not in steps]:
        raise TypeError(f"fit got unexpected keyword arguments {unknown}.")
    return Metadata(
        n_rows, params, weight, {} if shared is None else {"sample_weight": shared}, splitting
    )


def by_request(search: Any, n_rows: int, params: dict[str, Any]) -> Metadata:
    routed = process_routing(search, "fit", **params)
    head, model, _ = split_pipeline(search.estimator)
    router = MetadataRouter(owner=type(search).__name__)
    router.add(model=model, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    if head is not None:
        mapping = MethodMapping().add(caller="fit", callee="fit_transform")
        router.add(head=head, method_mapping=mapping)
    steps = (
        router.route_params(caller="fit", params=dict(routed["estimator"]["fit"])) if params else {}
    )

    weight = _checked(steps["model"]["fit"].get("sample_weight") if steps else None, n_rows)
    scoring = {} if weight is None else {"sample_weight": weight}
    if getattr(search, "scoring", None) is not None:
        scoring = dict(routed["scorer"]["score"])
    splitting = dict(routed["splitter"]["split"]) if getattr(search, "cv", None) is not None else {}
    head_params = dict(steps["head"]["fit_transform"]) if "head" in steps else {}
    return Metadata(n_rows, head_params, weight, scoring, splitting)
