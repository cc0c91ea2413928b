"""Who gets which of `fit`'s extra arguments, with metadata routing and without."""

from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from .clones import layers

# The cells hand these to the model themselves, unless the estimator's parts request metadata.
_OWN = ("sample_weight", "groups")


def _fit_router(owner: str, estimator: BaseEstimator) -> MetadataRouter:
    mapping = MethodMapping().add(caller="fit", callee="fit")
    return MetadataRouter(owner=owner).add(estimator=estimator, method_mapping=mapping)


def routing(owner: str, own: MetadataRequest, estimator: BaseEstimator) -> Any:
    """The estimator's requests, and those that were made on the cells themselves."""
    request, model = MetadataRequest(owner=owner), get_routing_for_object(layers(estimator)[-1])
    alias = own.score.requests.get("sample_weight")
    if alias is None and isinstance(model, MetadataRequest):
        alias = model.score.requests.get("sample_weight")
    request.score.add_request(param="sample_weight", alias=alias)
    asked = {name: own.fit.requests.get(name) for name in _OWN}
    asked = {name: alias for name, alias in asked.items() if alias is not None}
    for name, alias in asked.items():
        request.fit.add_request(param=name, alias=alias)
    if asked and not get_routing_for_object(estimator).consumes("fit", asked):
        return request
    return _fit_router(owner, estimator).add_self_request(request)


def weight_and_routed(
    owner: str, estimator: BaseEstimator, weight: Any, groups: Any, params: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The weights that the last step gets, and what the clones' `fit` takes, if that is routed."""
    if not get_config()["enable_metadata_routing"]:
        if params:
            raise TypeError(
                f"fit got unexpected keyword arguments {list(params)}. To pass them on to the "
                "estimator, use sklearn.set_config(enable_metadata_routing=True)."
            )
        return weight, {}
    params = {name: value for name, value in params.items() if value is not None}
    own = {
        name: value for name, value in zip(_OWN, (weight, groups), strict=True) if value is not None
    }
    requested = get_routing_for_object(estimator).consumes("fit", own)
    if not (params or requested):
        return weight, {}
    params |= {name: value for name, value in own.items() if name != "groups" or name in requested}
    router = _fit_router(owner, estimator)
    router.validate_metadata(method="fit", params=params)
    routed = router.route_params(caller="fit", params=params)["estimator"]["fit"]
    last = _fit_router(owner, layers(estimator)[-1]).route_params(caller="fit", params=params)
    return last["estimator"]["fit"].get("sample_weight"), dict(routed)
