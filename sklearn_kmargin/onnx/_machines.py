"""The answers of a fitted machine or drop-in, for rows in float64.

A regressor's answers are a column for each target. A classifier's are the place of the predicted
class, and then its probabilities if it has any and `raw` is false, or else its scores.
"""

from sklearn.base import BaseEstimator, is_classifier

from .._estimators.access import machine_in, model_of
from .._model import ClassReadout, Model
from ._expansion import check_exportable, raw_values, values_per_row
from ._graph import Tensor
from ._readout import calibrated, combined, probabilities, winners


def model_in(estimator: BaseEstimator) -> Model:
    machine = machine_in(estimator)
    assert machine is not None
    return model_of(machine)


def has_probabilities(classifier: BaseEstimator) -> bool:
    """Whether it has the method, and was fitted so that this works."""
    is_calibrated = not machine_in(classifier) or model_in(classifier).readout.sigmoids is not None
    return is_calibrated and hasattr(classifier, "predict_proba")


def scores_pairs(classifier: BaseEstimator, raw: bool) -> bool:
    """Whether the answers have a column for each pair of classes, and not for each class."""
    is_by_pair = getattr(classifier, "decision_function_shape", None) == "ovo"
    return (
        is_by_pair and len(classifier.classes_) > 2 and (raw or not has_probabilities(classifier))
    )


def machine_answers(x: Tensor, estimator: BaseEstimator, raw: bool) -> Tensor:
    model = model_in(estimator)
    expansion, readout = model.expansion, model.readout
    check_exportable(expansion.kernel)
    width, work = expansion.layout.n_outputs, values_per_row(expansion)
    if is_classifier(estimator):
        width = 1 + (width if scores_pairs(estimator, raw) else len(readout.classes))

    def answer(rows: Tensor) -> Tensor:
        values = raw_values(rows, expansion)
        if is_classifier(estimator):
            return _classified(values, estimator, readout, raw)
        return values.clip(*readout.target_range) if readout.clip else values

    return x.graph.in_blocks(answer, x, width, work)


def _classified(
    values: Tensor, classifier: BaseEstimator, readout: ClassReadout, raw: bool
) -> Tensor:
    n_classes, values = len(readout.classes), calibrated(values, readout)
    scores = combined(values, readout)
    breaks_ties = getattr(classifier, "break_ties", True)
    by_votes_alone = n_classes > 2 and not breaks_ties and readout.sigmoids is None
    chosen = winners(scores.op("Round") if by_votes_alone else scores)
    if scores_pairs(classifier, raw):
        scores = values
    elif has_probabilities(classifier) and not raw:
        scores = probabilities(scores, n_classes)
    return values.graph.join([chosen, scores])
