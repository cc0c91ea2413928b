"""What skl2onnx asks for each estimator: its outputs, their types, and the nodes that fill them.

Its ensembles call a converter without its parser, so converters rely on nothing that one did.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _apply_zipmap, _parse_sklearn
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_proto_type,
)
from skl2onnx.common.utils_classifier import get_label_classes
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from .._auto import AutoKernelClassifier, AutoKernelRegressor
from .._calibration import ClassCalibration
from .._estimators import KernelMarginClassifier, KernelMarginRegressor
from .._estimators.pipelines import split_pipeline
from .._search import HoldoutSearchCV, KernelSearchCV, MarginErrorSearchCV
from .._utils.arrays import Floats
from ..cells import CellwiseClassifier, CellwiseRegressor
from ..kernel_ridge import KernelRidge
from ..preprocessing import TableEncoder
from ..svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from ._cells import Cells, answer_width, cell_answers
from ._encoder import encoded
from ._ensembles import ensemble_of, wants_raw_scores
from ._graph import INT64, Graph, Tensor
from ._machines import expansion_in, has_probabilities, machine_answers, scores_pairs
from ._readout import curved, probabilities, winners
from ._released import prepared
from ._tables import Inputs

_MACHINES = KernelMarginClassifier, KernelMarginRegressor
_DROP_INS = SVC, NuSVC, SVR, NuSVR, OneClassSVM, KernelRidge
_SEARCHES = HoldoutSearchCV, KernelSearchCV, MarginErrorSearchCV
_SELF_TUNING = AutoKernelClassifier, AutoKernelRegressor
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
}


def register() -> None:
    def add(kind: type, *functions: Any, **keywords: Any) -> None:
        update_registered_converter(kind, f"KMargin{kind.__name__}", *functions, **keywords)

    for kind in *_MACHINES, *_DROP_INS, CellwiseClassifier, CellwiseRegressor, *_SELF_TUNING:
        options = _CLASSIFIER_OPTIONS if issubclass(kind, ClassifierMixin) else None
        add(kind, _set_types, _convert, parser=_parse, options=options)
    for search in _SEARCHES:
        add(search, _set_types, _convert_search, parser=_parse_search, options=_CLASSIFIER_OPTIONS)
    add(TableEncoder, _set_encoded_type, _convert_encoder)


# ---- Outputs and their types. ----


def _parse(scope: Any, model: BaseEstimator, inputs: Any, custom_parsers: Any = None) -> list[Any]:
    check_is_fitted(model)
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    kinds = _outputs(scope, model, inputs)
    if not is_classifier(model):
        for name, kind in kinds.items():
            operator.outputs.append(scope.declare_local_variable(name, kind))
        return list(operator.outputs)

    defaults = {"zipmap": True, "output_class_labels": False, "raw_scores": False}
    options = scope.get_options(model, defaults)
    label = scope.declare_local_variable("label", kinds["label"])
    scores = scope.declare_local_variable("probabilities", kinds["probabilities"])
    is_binary_svm = isinstance(model, SVC | NuSVC) and len(model.classes_) == 2
    is_swapped = is_binary_svm and not (options["raw_scores"] or has_probabilities(model))
    is_swapped = is_swapped and ensemble_of(scope, model) is None
    operator.outputs.append(label)
    operator.outputs.append(_negated_into(scope, scores) if is_swapped else scores)
    may_zip = has_probabilities(model) and not scores_pairs(model, options["raw_scores"])
    if not (may_zip and options["zipmap"]):
        extra = [_class_labels(scope, model)] if options["output_class_labels"] else []
        return [label, scores, *extra]
    if options["output_class_labels"]:
        raise RuntimeError("Option 'output_class_labels' is not compatible with option 'zipmap'.")
    if options["zipmap"] != "columns" and isinstance(scores.type, DoubleTensorType):
        cast = scope.declare_local_operator("SklearnCast")  # ZipMap takes float32 only
        cast.inputs = [scores]
        scores = scope.declare_local_variable("rounded", FloatTensorType(scores.type.shape))
        cast.outputs.append(scores)
    return list(_apply_zipmap(options["zipmap"], scope, model, scores.type, [label, scores]))


def _negated_into(scope: Any, scores: Any) -> Any:
    """scikit-learn's SVC is exported with its two scores swapped, so the drop-ins are too.

    This is a step of its own, because ensembles need each class's score in that class's column.
    """
    operator = scope.declare_local_operator("SklearnMultiply")
    operator.operand = -1
    operator.inputs = [scope.declare_local_variable("scores", type(scores.type)(scores.type.shape))]
    operator.outputs.append(scores)
    return operator.inputs[0]


def _class_labels(scope: Any, classifier: BaseEstimator) -> Any:
    operator = scope.declare_local_operator("SklearnClassLabels")
    operator.classes = labels = _labels(scope, classifier)
    kind = StringTensorType if labels.dtype == object else Int64TensorType
    operator.outputs.append(scope.declare_local_variable("class_labels", kind([len(labels)])))
    return operator.outputs[0]


def _labels(scope: Any, classifier: BaseEstimator) -> Floats:
    """The classes as ONNX holds them: strings as objects, and all others as int64."""
    classes = np.asarray(get_label_classes(scope, classifier))
    if all(isinstance(label, str) for label in classes):
        return classes.astype(object)
    if classes.dtype.kind not in "biuf" or (classes.astype(np.int64) != classes).any():
        raise TypeError(
            f"ONNX labels are strings or int64, and these classes are neither: {classes!r}. "
            'Export with options={"nocl": True} to get their places in classes_.'
        )
    return classes.astype(np.int64)


def _real_type(inputs: Sequence[Any]) -> Any:
    kinds = {type(variable.type) for variable in inputs}
    # skl2onnx answers an array of integers in float32, but a frame's integers ask for no rounding.
    is_single = DoubleTensorType not in kinds and (FloatTensorType in kinds or len(inputs) == 1)
    return FloatTensorType if is_single else DoubleTensorType


def _outputs(scope: Any, estimator: BaseEstimator, inputs: Sequence[Any]) -> dict[str, Any]:
    """The names and types that skl2onnx gives to the outputs of such an estimator."""
    real, n = _real_type(inputs), inputs[0].get_first_dimension()
    if is_outlier_detector(estimator):
        return {"label": Int64TensorType([n, 1]), "scores": real([n, 1])}
    if not is_classifier(estimator):
        return {"variable": real([n, _n_targets(estimator)])}
    labels, raw = _labels(scope, estimator), scope.get_options(estimator).get("raw_scores", False)
    width = len(labels) * (len(labels) - 1) // 2 if scores_pairs(estimator, raw) else len(labels)
    label = StringTensorType if labels.dtype == object else Int64TensorType
    return {"label": label([n]), "probabilities": real([n, width])}


def _n_targets(regressor: BaseEstimator) -> int:
    if isinstance(regressor, _SEARCHES):
        return _n_targets(split_pipeline(regressor.best_estimator_).last)
    if isinstance(regressor, _SELF_TUNING):
        return _n_targets(regressor.estimator_)
    if isinstance(regressor, Cells):
        return answer_width(regressor)
    return expansion_in(regressor).layout.n_outputs


def _set_types(operator: Any) -> None:
    kinds = _outputs(operator.scope_inst, operator.raw_operator, operator.inputs).values()
    for variable, kind in zip(operator.outputs, kinds, strict=True):
        variable.type = kind


# ---- Nodes. ----


def _convert(scope: Any, operator: Any, container: Any) -> None:
    estimator, graph = operator.raw_operator, Graph(scope, container)
    raw = is_classifier(estimator) and wants_raw_scores(scope, container, estimator)
    answers = _table_answers(Inputs(graph, operator.inputs, estimator), estimator, raw)
    *labels, values = operator.outputs
    if is_classifier(estimator):
        chosen, answers = answers.take(0).cast(INT64), answers.part(1)
        graph.op("Gather", _labels(scope, estimator), chosen, output=labels[0].full_name)
    elif is_outlier_detector(estimator):
        graph.op("Where", answers > 0.0, 1, -1, output=labels[0].full_name)
    graph.op("Cast", answers, to=guess_proto_type(values.type), output=values.full_name)


def _answers(x: Tensor, estimator: BaseEstimator, raw: bool) -> Tensor:
    return (cell_answers if isinstance(estimator, Cells) else machine_answers)(x, estimator, raw)


def _table_answers(table: Inputs, estimator: BaseEstimator, raw: bool) -> Tensor:
    if not isinstance(estimator, _SELF_TUNING):
        return _answers(table.numbers(), estimator, raw)
    encoder = vars(estimator)["_encoder_"]
    rows = (encoded if isinstance(encoder, TableEncoder) else prepared)(table, encoder)
    answers = _answers(rows, estimator.estimator_, raw=True)
    if not is_classifier(estimator):
        return answers
    curve = ClassCalibration.of_state(vars(estimator)["_calibration_"]).curve
    n_classes = len(estimator.classes_)
    scores = curved(answers.part(1), curve, n_classes)
    return scores.graph.join([winners(scores), scores if raw else probabilities(scores, n_classes)])


def _set_encoded_type(operator: Any) -> None:
    check_is_fitted(encoder := operator.raw_operator)
    shape = [operator.inputs[0].get_first_dimension(), len(encoder.sources_)]
    operator.outputs[0].type = DoubleTensorType(shape)


def _convert_encoder(scope: Any, operator: Any, container: Any) -> None:
    encoder, graph = operator.raw_operator, Graph(scope, container)
    rows = encoded(Inputs(graph, operator.inputs, encoder), encoder)
    graph.op("Identity", rows, output=operator.outputs[0].full_name)


# ---- A search is exported as its best estimator. ----


def _best_of(search: BaseEstimator, options: dict[str, Any], *holders: Any) -> BaseEstimator:
    """The best estimator, whose last step gets the options."""
    if not search.refit:
        raise ValueError(f"Exporting a {type(search).__name__} to ONNX needs refit=True.")
    check_is_fitted(search, "best_estimator_")
    last = split_pipeline(search.best_estimator_).last
    for holder in holders if options else ():
        holder.add_options(id(last), options)
    return search.best_estimator_


def _parse_search(
    scope: Any, model: BaseEstimator, inputs: Any, custom_parsers: Any = None
) -> list[Any]:
    best = _best_of(model, scope.get_options(model), scope)
    return _parse_sklearn(scope, best, inputs, custom_parsers=custom_parsers)


def _convert_search(scope: Any, operator: Any, container: Any) -> None:
    """For a search inside one of scikit-learn's ensembles, which has declared the outputs."""
    search, options = operator.raw_operator, {}
    if is_classifier(search):
        raw = wants_raw_scores(scope, container, search) or not has_probabilities(search)
        options = {"zipmap": False, "output_class_labels": False, "raw_scores": raw}
    results = _parse_sklearn(scope, _best_of(search, options, scope, container), operator.inputs)
    for result, output in zip(results, operator.outputs, strict=True):
        name = scope.get_unique_operator_name("Identity")
        container.add_node("Identity", result.full_name, output.full_name, name=name)
