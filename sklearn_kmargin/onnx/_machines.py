"""The answers of a fitted machine or drop-in, for rows in float64.

A regressor's answers are a column for each target. A classifier's are the place of the predicted
class, and then its probabilities if it has any and `raw` is false, or else its scores.
"""

import numpy as np
from sklearn.base import BaseEstimator

from .._estimators.access import machine_in, model_of
from .._kernels import Kernel
from .._model import ClassReadout, Expansion, TargetReadout
from ..kernel_ridge import KernelRidge
from ..losses._links import Link
from ._expansion import raw_values, values_per_row
from ._graph import Tensor
from ._readout import combined, probabilities, winners

_LARGEST_EXPONENT = 709.0  # as in `Link.to_target`


def expansion_in(estimator: BaseEstimator) -> Expansion:
    """The fitted function, if its kernel can be exported."""
    machine = machine_in(estimator)
    expansion = estimator._as_expansion() if machine is None else model_of(machine).expansion
    function = expansion.kernel.function
    if isinstance(estimator, KernelRidge):
        fitted = vars(estimator)["_kernel_"]
        if callable(function) and not callable(fitted["function"]):  # a degree that is no integer
            gamma = 1 / estimator.n_features_in_ if fitted["gamma"] is None else fitted["gamma"]
            kernel = Kernel("poly", gamma, fitted["degree"], fitted["coef0"])
            return expansion._replace(kernel=kernel)
        function = fitted["function"]
    if callable(function):
        raise NotImplementedError(
            f"The callable kernel {getattr(function, '__name__', function)} cannot be exported to "
            'ONNX, which runs no Python. Use a built-in kernel, or kernel="precomputed".'
        )
    return expansion


def _readout_in(estimator: BaseEstimator) -> ClassReadout | TargetReadout | None:
    machine = machine_in(estimator)
    return None if machine is None else model_of(machine).readout


def has_probabilities(classifier: BaseEstimator) -> bool:
    """Whether it has the method, and was fitted so that this works."""
    readout = _readout_in(classifier)
    lacks_sigmoids = isinstance(readout, ClassReadout) and readout.sigmoids is None
    return hasattr(classifier, "predict_proba") and not lacks_sigmoids


def scores_pairs(classifier: BaseEstimator, raw: bool) -> bool:
    """Whether the answers have a column for each pair of classes, and not for each class."""
    is_by_pair = getattr(classifier, "decision_function_shape", None) == "ovo"
    return (
        is_by_pair and len(classifier.classes_) > 2 and (raw or not has_probabilities(classifier))
    )


def machine_answers(x: Tensor, estimator: BaseEstimator, raw: bool) -> Tensor:
    expansion, readout = expansion_in(estimator), _readout_in(estimator)
    width, work = expansion.layout.n_outputs, values_per_row(expansion)
    if isinstance(readout, ClassReadout):
        width = 1 + (width if scores_pairs(estimator, raw) else len(readout.classes))

    def answer(rows: Tensor) -> Tensor:
        values = raw_values(rows, expansion)
        if isinstance(readout, ClassReadout):
            return _classified(values, estimator, readout, raw)
        if readout is None:
            return values
        if readout.link is Link.LOG:
            values = values.clip(-np.inf, _LARGEST_EXPONENT).op("Exp")
        return values.clip(*readout.target_range) if readout.clip else values

    return x.graph.in_blocks(answer, x, width, work)


def _classified(
    values: Tensor, classifier: BaseEstimator, readout: ClassReadout, raw: bool
) -> Tensor:
    n_classes, sigmoids = len(readout.classes), readout.sigmoids
    values = values if sigmoids is None else values * sigmoids[0] + sigmoids[1]
    scores = combined(values, readout)
    breaks_ties = getattr(classifier, "break_ties", True)
    by_votes_alone = n_classes > 2 and not breaks_ties and sigmoids is None
    chosen = winners(scores.op("Round") if by_votes_alone else scores)
    if scores_pairs(classifier, raw):
        scores = values
    elif has_probabilities(classifier) and not raw:
        scores = probabilities(scores, n_classes)
    return values.graph.join([chosen, scores])
