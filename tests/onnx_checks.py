"""Exports an estimator, runs it in onnxruntime, and compares the results with its own."""

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.base import is_classifier

from sklearn_kmargin.onnx import register_converters

register_converters()


def session_of(exported, check=True):
    if check:
        onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def run(exported, X):
    """The outputs by name. A frame is fed column by column, with "" for a missing string."""
    session = session_of(exported)
    if hasattr(X, "columns"):
        columns = [X[name] if X[name].dtype.kind in "biuf" else X[name].fillna("") for name in X]
        arrays = [column.to_numpy()[:, None] for column in columns]
    else:
        arrays = [X]
    feed = {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def by_class(scores):
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def assert_agrees(model, X, atol=1e-9, raw=False, **arguments):
    if is_classifier(model):
        raw = raw or not hasattr(model, "predict_proba")
        arguments["options"] = {"zipmap": False, "raw_scores": raw}
    outputs = run(exported := to_onnx(model, X, **arguments), X)
    if is_classifier(model):
        assert_array_equal(outputs["label"], model.predict(X))
        found = outputs["probabilities"]
        expected = by_class(model.decision_function(X)) if raw else model.predict_proba(X)
    else:
        found, expected = outputs["variable"], model.predict(X).reshape(len(X), -1)
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=0, atol=atol, equal_nan=False)
    return exported
