"""Exported estimators have the outputs and options of scikit-learn's own, and compose like them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as their_svm
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
    svm,
)
from sklearn_kmargin.onnx import register_converters

pytest.importorskip("onnxruntime")

from onnx_checks import assert_agrees, by_class, run, session_of, to_onnx
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

X, y = (part[::2] for part in load_iris(return_X_y=True))
X32 = X.astype(np.float32)
NAMES = np.array(["a b", 'é"\n漢', "a_b"])


def signature(exported):
    return [(each.name, each.type) for each in exported.graph.output]


@pytest.mark.parametrize("labels", [y, NAMES[y], y > 0], ids=["int", "str", "bool"])
@pytest.mark.parametrize(
    "options",
    [None, {"zipmap": False}, {"zipmap": "columns"}, {"nocl": True}, {"raw_scores": True}],
    ids=str,
)
def test_outputs_are_those_of_logistic_regression(labels, options):
    ours = KernelMarginClassifier(loss="log_loss").fit(X, labels)
    theirs = LogisticRegression(C=0.1).fit(X, labels)
    exported = [to_onnx(model, X32, options=options) for model in (ours, theirs)]
    assert signature(exported[0]) == signature(exported[1])
    assert len(next(iter(run(exported[0], X32).values()))) == len(X)


@pytest.mark.parametrize(
    ("name", "targets", "options"),
    [
        ("SVC", y, None),
        ("SVC", y > 1, None),
        ("SVC", y > 1, {"raw_scores": True}),
        ("NuSVC", y, {"output_class_labels": True}),
        ("SVR", y, None),
        ("OneClassSVM", None, None),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_drop_ins_export_as_the_originals_do(name, targets, options):
    # skl2onnx takes scikit-learn 1.9's default, probability="deprecated", for true.
    params = {"tol": 1e-7} | ({"probability": False} if "SVC" in name else {})
    models = [getattr(module, name)(**params).fit(X, targets) for module in (svm, their_svm)]
    ours, theirs = (to_onnx(model, X32, options=options) for model in models)
    assert signature(ours) == signature(theirs)
    new = X32 + np.float32(0.05)
    expected = session_of(theirs, check=False).run(None, {"X": new})
    for found, wanted in zip(run(ours, new).values(), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-3)


@pytest.mark.parametrize(
    "labels",
    [NAMES[y], NAMES.astype(object)[y], y > 0, y.astype(np.uint8), y * 2**60 - 1, y - 1.0],
    ids=["str", "object", "bool", "uint8", "large", "float"],
)
def test_labels_are_kept(labels):
    model = KernelMarginClassifier(probability=True).fit(X, labels)
    zipped = run(to_onnx(model, X), X)
    assert_array_equal(zipped["output_label"], model.predict(X))
    chances = [
        [row[label] for label in model.classes_.tolist()] for row in zipped["output_probability"]
    ]
    assert_allclose(chances, model.predict_proba(X), atol=1e-7)
    listed = run(to_onnx(model, X, options={"zipmap": False, "output_class_labels": True}), X)
    assert_array_equal(listed["class_labels"], model.classes_)


def test_columns_of_probabilities_keep_float64():
    model = svm.SVC(probability=True).fit(X, y)
    outputs = run(to_onnx(model, X, options={"zipmap": "columns"}), X)
    assert_allclose([outputs[f"i{c}"] for c in range(3)], model.predict_proba(X).T, 0, 1e-9)


def test_integer_input_and_final_types():
    counts = (10 * X).astype(np.int64)
    model = KernelMarginRegressor().fit(counts, y)
    assert_agrees(model, counts, atol=1e-6)
    exported = convert_sklearn(
        model,
        initial_types=[("rows", DoubleTensorType([None, None]))],
        final_types=[("answer", FloatTensorType([None, 1]))],
    )
    assert_allclose(run(exported, 1.0 * counts)["answer"][:, 0], model.predict(counts), atol=1e-6)


def test_a_frame_has_an_input_for_each_column_matched_by_name():
    frame = pd.DataFrame(X, columns=["a b", "a_b", "label", "1 é/漢"])
    frame["n"] = np.arange(len(X)) % 3
    model = KernelMarginClassifier().fit(frame, y)
    assert_agrees(model, frame)
    backwards = frame[frame.columns[::-1]]
    _, scores = run(to_onnx(model, backwards), backwards).values()
    assert_allclose(scores, model.decision_function(frame), 0, 1e-9)


def test_pipelines():
    model = make_pipeline(StandardScaler(), svm.SVC(probability=True)).fit(X, NAMES[y])
    assert_agrees(model, X)
    assert_agrees(model, X32, atol=1e-3)
    frame = pd.DataFrame(X, columns=list("abcd"))
    columns = ColumnTransformer([("some", StandardScaler(), ["d", "a"])])
    assert_agrees(make_pipeline(columns, KernelMarginRegressor()).fit(frame, y), frame)


@pytest.mark.parametrize("search", [KernelSearchCV, MarginErrorSearchCV, HoldoutSearchCV])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_searches_alone_around_and_inside_pipelines(search):
    machine, grid = KernelMarginClassifier(probability=True), {"lam": [0.1, 1]}
    around = search(make_pipeline(StandardScaler(), machine), {"kernelmarginclassifier__lam": [1]})
    assert_agrees(around.fit(X, NAMES[y]), X, raw=True)
    assert list(run(to_onnx(around, X), X)) == ["output_label", "output_probability"]
    assert_agrees(make_pipeline(StandardScaler(), search(machine, grid)).fit(X, y), X)
    assert_agrees(search(KernelMarginRegressor(), grid).fit(X, y), X)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_inside_the_meta_estimators_of_scikit_learn():
    assert_agrees(GridSearchCV(svm.SVC(probability=True), {"C": [1, 9]}, cv=2).fit(X, y), X)
    search = KernelSearchCV(KernelMarginClassifier(loss="log_loss"), {"lam": [1.0]})
    for inner in search, search.estimator:
        assert_agrees(OneVsRestClassifier(inner).fit(X, y), X32, atol=1e-5)
    by_scores = OneVsRestClassifier(svm.SVC()).fit(X, y)
    assert_array_equal(run(to_onnx(by_scores, X32), X32)["output_label"], by_scores.predict(X32))
    assert_agrees(GridSearchCV(svm.SVC(), {"C": [1, 9]}, cv=2).fit(X, y > 1), X)
    search = KernelSearchCV(KernelMarginRegressor(), {"lam": [1.0]})
    assert_agrees(VotingRegressor([("a", svm.SVR()), ("b", search)]).fit(X, y), X32, atol=1e-5)


def test_options_by_step_name_and_by_class():
    model = make_pipeline(StandardScaler(), svm.SVC(probability=True)).fit(X, y > 0)
    wanted = {"zipmap": False, "raw_scores": True}
    for options in {f"svc__{k}": v for k, v in wanted.items()}, {svm.SVC: wanted}:
        found = run(to_onnx(model, X, options=options), X)["probabilities"]
        assert_allclose(found, by_class(model.decision_function(X)), 0, 1e-9)


def test_refusals_name_their_cause():
    model = KernelMarginClassifier(probability=True).fit(X, y)
    with pytest.raises(NotImplementedError, match="callable kernel rbf_kernel"):
        to_onnx(svm.SVR(kernel=rbf_kernel).fit(X, y), X)
    with pytest.raises(ValueError, match="target_opset=13"):
        to_onnx(model, X, target_opset=12)
    with pytest.raises(ValueError, match="fitted on 4 features"):
        to_onnx(model, X[:, :3])
    with pytest.raises(TypeError, match="'text' holds strings"):
        to_onnx(model, initial_types=[("text", StringTensorType([None, 4]))])
    with pytest.raises(RuntimeError, match="not compatible with option 'zipmap'"):
        to_onnx(model, X, options={"output_class_labels": True})
    with pytest.raises(RuntimeError, match="'Exp' is black listed"):
        to_onnx(model, X, black_op={"Exp"})
    with pytest.raises(TypeError, match="strings or int64"):
        to_onnx(svm.SVC().fit(X, y.astype(np.uint64) + np.uint64(2**63)), X)
    with pytest.raises(ValueError, match="refit=True"):
        to_onnx(KernelSearchCV(model, refit=False), X)
    for unfitted in svm.SVC(), KernelMarginRegressor(), KernelSearchCV(model):
        with pytest.raises(NotFittedError):
            to_onnx(unfitted, X)


def test_a_model_too_large_for_a_file_is_refused(lower):
    size = to_onnx(svm.SVR().fit(X, y), X).ByteSize()
    lower(onnx_file_bytes=500)
    with pytest.raises(ValueError, match=r"2 GiB.*n_basis"):
        to_onnx(svm.SVR().fit(X, y), X)
    lower(onnx_file_bytes=size)
    to_onnx(svm.SVR().fit(X, y), X)
    with pytest.raises(ValueError, match="2 GiB"):
        to_onnx(VotingRegressor([(name, svm.SVR()) for name in "abc"]).fit(X, y), X)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match=r"sklearn_kmargin\[onnx\]"):
        register_converters()


def test_importing_the_package_leaves_onnx_alone():
    code = "import sys, sklearn_kmargin.onnx; assert not {'onnx', 'skl2onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
