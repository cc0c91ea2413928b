"""A fitted search stands in for its best estimator."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._estimators.access import margins_of
from .._estimators.pipelines import split_pipeline, through_head
from .._utils.arrays import Floats, Mask
from .._utils.checks import check_number
from .metadata import is_routed
from .steps import machine_of

# These come from a Pipeline as a whole, and all other fitted attributes from its machine.
_OF_THE_INPUT = {"n_features_in_", "feature_names_in_"}


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _passes_on(name: str) -> Callable[["PassesOnWinner"], bool]:
    def check(search: "PassesOnWinner") -> bool:
        if not search.refit:
            raise AttributeError(f"{name} needs refit=True; or fit best_params_ yourself.")
        getattr(split_pipeline(vars(search).get("best_estimator_", search.estimator)).last, name)
        return True

    return check


class PassesOnWinner:
    estimator: BaseEstimator
    refit: bool

    def __getattr__(self, name: str) -> Any:
        if "best_estimator_" in vars(self) and _is_fitted_attribute(name):
            best = self.best_estimator_
            return getattr(best if name in _OF_THE_INPUT else split_pipeline(best).last, name)
        return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        machine = split_pipeline(vars(self).get("best_estimator_")).last
        passed_on = filter(_is_fitted_attribute, {*dir(machine), *_OF_THE_INPUT})
        return [*super().__dir__(), *(name for name in passed_on if hasattr(self, name))]

    def _call(self, method: str, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        model, X = through_head(self.best_estimator_, X)
        return getattr(model, method)(X, *args, **kwargs)

    @available_if(_passes_on("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        """Call the best estimator's ``predict``."""
        return self._call("predict", X, **params)

    @available_if(_passes_on("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Call the best estimator's ``decision_function``."""
        return self._call("decision_function", X)

    @available_if(_passes_on("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Call the best estimator's ``predict_proba``."""
        return self._call("predict_proba", X)

    @available_if(_passes_on("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Floats:
        """Call the best estimator's ``predict_log_proba``."""
        return self._call("predict_log_proba", X)

    @available_if(_passes_on("predict_interval"))
    def predict_interval(self, X: Any, coverage: float = 0.9, **params: Any) -> Floats:
        """Call the best estimator's ``predict_interval``, which needs its ``loo`` to be set."""
        return self._call("predict_interval", X, coverage, **params)

    @available_if(_passes_on("predict_quantiles"))
    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> Floats:
        """Call the best estimator's ``predict_quantiles``, which needs its ``loo`` to be set."""
        return self._call("predict_quantiles", X, quantiles)

    @available_if(_passes_on("predict_set"))
    def predict_set(self, X: Any, coverage: float = 0.9, **params: Any) -> Mask:
        """Call the best estimator's ``predict_set``, which needs its ``loo`` or ``probability``."""
        return self._call("predict_set", X, coverage, **params)

    @available_if(_passes_on("margin_error"))
    def margin_error(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Call the best estimator's ``margin_error``."""
        return self._call("margin_error", X, y, sample_weight)

    @available_if(_passes_on("margin_error_interval"))
    def margin_error_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The best estimator's interval, widened so that it holds for all candidates at once.

        After a walk, those are all the candidates that it could have reached.
        """
        check_is_fitted(self, "best_estimator_")
        check_number("confidence", confidence, above=0, below=1)
        # Only a walk stores this number.
        delta = (1 - confidence) / vars(self).get("_n_reachable_", len(self.cv_results_["params"]))
        return margins_of(machine_of(self.best_estimator_)).interval(delta)

    @available_if(_passes_on("score"))
    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> float:
        """The best estimator's accuracy or R squared, or `scoring` if the search has one.

        `params` are for metadata routing.
        """
        check_is_fitted(self, "best_estimator_")
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        scorer = self._scorer()
        if params and is_routed(self):
            routed = process_routing(self, "score", **params)
            params = routed["estimator" if scorer is None else "scorer"]["score"]
        elif scorer is None:
            return self._call("score", X, y, **params)
        if scorer is None:
            return self.best_estimator_.score(X, y, **params)
        return float(scorer(self.best_estimator_, X, y, **params))

    def _scorer(self) -> Any:
        return None
