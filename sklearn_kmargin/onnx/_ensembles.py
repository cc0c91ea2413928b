"""What scikit-learn's meta-estimators want from a classifier of ours that they hold.

skl2onnx tells their members by the option `raw_scores`, which a Pipeline or a search in between
drops. So the converter finds the meta-estimator itself, among the operators of the graph.
"""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import Pipeline

from ._machines import has_probabilities


def _chain(model: BaseEstimator) -> list[BaseEstimator]:
    """The model, and those inside it whose answers it passes on unchanged."""
    if isinstance(model, Pipeline):
        return [model, *_chain(model[-1])]
    return [model, *(_chain(model.best_estimator_) if hasattr(model, "best_estimator_") else ())]


def _members(model: BaseEstimator) -> list[BaseEstimator]:
    if isinstance(model, CalibratedClassifierCV):
        return [each.estimator for each in model.calibrated_classifiers_]
    final = [model.final_estimator_] if isinstance(model, StackingClassifier) else []
    return [*getattr(model, "estimators_", ()), *final]


def _models(scope: Any) -> Iterator[BaseEstimator]:
    models = (operator.raw_operator for operator in scope.operators.values())
    return (each for each in models if isinstance(each, BaseEstimator) and is_classifier(each))


def ensemble_of(scope: Any, classifier: BaseEstimator) -> tuple[BaseEstimator, int] | None:
    """The meta-estimator that takes this classifier's answers, and its place among the members."""
    for model in _models(scope):
        for place, member in enumerate(_members(model)):
            if member is not None and any(each is classifier for each in _chain(member)):
                return model, place
    return None


def _has_option(scope: Any, container: Any, model: BaseEstimator) -> bool:
    # Options that are given by name reach only the scope, and some ensembles' only the container.
    tables = [each.options or {} for each in (scope, container)]
    given = (table.get(key) or {} for table in tables for key in (id(model), type(model)))
    return any(options.get("raw_scores") for options in given)


def wants_raw_scores(scope: Any, container: Any, classifier: BaseEstimator) -> bool:
    """Whether the classifier must give its decision function, and not its probabilities."""
    if (found := ensemble_of(scope, classifier)) is None:
        holders = [m for m in _models(scope) if any(each is classifier for each in _chain(m))]
        return any(_has_option(scope, container, each) for each in (classifier, *holders))
    ensemble, place = found
    if isinstance(ensemble, CalibratedClassifierCV | OneVsOneClassifier):
        raw = True
    elif isinstance(ensemble, StackingClassifier) and place < len(ensemble.estimators_):
        raw = ensemble.stack_method_[place] == "decision_function"
    else:
        takes_it = isinstance(
            ensemble, OneVsRestClassifier | BaggingClassifier | StackingClassifier
        )
        raw = takes_it and _has_option(scope, container, ensemble)
    if cure := _cure(ensemble, place, raw, has_probabilities(classifier)):
        raise NotImplementedError(
            f"skl2onnx would export this {type(ensemble).__name__} with other answers than its "
            f"own. {cure}."
        )
    return raw


def _cure(ensemble: BaseEstimator, place: int, raw: bool, has_chances: bool) -> str | None:
    """For the cases that skl2onnx gets wrong, whatever the members are."""
    by_chances, has_two = has_chances and not raw, len(ensemble.classes_) == 2
    use_chances = "Fit its members with probability=True, and export it without raw_scores"
    if isinstance(ensemble, CalibratedClassifierCV) and ensemble.method != "sigmoid":
        return 'Use method="sigmoid", or probability=True in place of the wrapper'
    if isinstance(ensemble, OneVsRestClassifier):  # it compares scores with 1/2
        if ensemble.multilabel_:
            return None if by_chances else use_chances
        if has_two and not (raw or has_chances):
            return 'Export it with options={"raw_scores": True}'
    if isinstance(ensemble, BaggingClassifier) and raw:  # it takes the label from the mean score
        return use_chances
    is_stacked = isinstance(ensemble, StackingClassifier) and place < len(ensemble.estimators_)
    return use_chances if is_stacked and raw and has_two else None  # it passes on both columns
