"""Exported self-tuning estimators prepare raw tables as we do, and cells route rows as we do."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import (
    AutoKernelClassifier,
    AutoKernelRegressor,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    svm,
)
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor
from sklearn_kmargin.losses import Pinball
from sklearn_kmargin.preprocessing import TableEncoder

pytest.importorskip("onnxruntime")

from onnx_checks import assert_agrees, run, to_onnx


def numbers(n=100):
    """Rows with gaps, a skewed column and an offset; their targets; and wilder rows to predict."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2 * n, 4))
    y = (np.sin(X[:, 0]) + X[:, 1] + X[:, 2] * X[:, 3] / 3)[:n]
    X[:, 1], X[:, 2] = np.exp(3 * X[:, 1]), X[:, 2] + 1e3
    X[::7, 0] = X[n::5] = np.nan
    X[-2], X[-1] = 1e30, -1e30
    return X[:n], y, X


def classes(y, n_classes):
    return y.argsort().argsort() * n_classes // len(y)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_regressor_on_numbers_with_gaps(n_targets):
    X, y, new = numbers()
    model = AutoKernelRegressor().fit(X, y if n_targets == 1 else np.column_stack([y, y**2]))
    assert {"bent", "missing", "step"} < set(model.preprocessor_[0].column_kinds_)
    assert_agrees(model, np.vstack([new, np.full(4, 1e250)]))
    assert_agrees(model, new.astype(np.float32), atol=1e-3, target_opset=13)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_on_numbers_with_gaps(n_classes):
    X, y, new = numbers()
    model = AutoKernelClassifier().fit(X, np.array(["x", "y y", "é"])[classes(y, n_classes)])
    assert_agrees(model, new)
    # The last two rows have chances near 1e-16, whose logarithms are decided by rounding.
    assert_agrees(model, new[:-2], raw=True)


def test_frames_with_categories_of_every_kind():
    _, y, new = numbers(300)
    rng = np.random.default_rng(1)
    words = np.array(["red", "Red", "a b", "é\n漢", "None", None], object)
    frame = pd.DataFrame(
        {
            "size (m²)": new[:, 0],
            "colour": words[np.arange(600) % 6],
            "count": rng.integers(5, size=600),
            "flag": rng.random(600) < 0.5,
            "town": [f"town {code}" for code in rng.integers(160, size=600)],
            "code": rng.integers(160, size=600) / 4,
            "grade": rng.integers(3, size=600) + 2**60,
            "kind": rng.integers(3, size=600),
        }
    )
    frame.loc[500:520, ["colour", "town", "code", "grade", "kind"]] = "new", "new", 0.1, 7, -1
    frame.loc[521:530, "code"] = np.nan
    y += (frame["colour"] == "red")[:300] + frame["code"][:300] / 20 + frame["grade"][:300] % 4
    y += frame["kind"][:300] + frame["town"][:300].str.len()
    categorical = ["colour", "town", "code", "grade", "kind"]
    model = AutoKernelRegressor(kernel="rbf", categorical_features=categorical).fit(frame[:300], y)
    assert {"level", "mean", "frequency"} < set(model.preprocessor_[0].column_kinds_)
    assert_encodes(model.preprocessor_[0], frame)
    assert_agrees(model, frame)
    with pytest.raises(TypeError, match="'colour' must be a StringTensorType"):
        to_onnx(model, frame.assign(colour=1.0))


def assert_encodes(encoder, frame, fed=None):
    fed = frame if fed is None else fed
    [rows] = run(to_onnx(encoder, fed), fed).values()
    assert_allclose(rows, encoder.transform(frame), 0, 1e-9)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([0.1, 0.2], np.float32([0.1, 0.2])),
        (["01067", "80331"], [1067, 80331]),
        (["01067", "80331"], [1067.0, 80331.0]),
        ([1067, 80331], ["1067", " 80331"]),
        (["true", "false"], [True, False]),
        (["red", "dark blue"], ["RED ", "Dark Blue"]),
    ],
    ids=repr,
)
def test_labels_in_another_spelling(before, after):
    known = pd.DataFrame({"kind": before})
    encoder = TableEncoder(categorical_features=[0]).fit(pd.concat([known] * 5))
    assert_array_equal(encoder.transform(known).sum(axis=0), [1, 1])
    assert_encodes(encoder, known, pd.DataFrame({"kind": after}))


def test_jumps():
    X = np.random.default_rng(0).random((600, 2))
    encoder = TableEncoder().fit(X, 1.0 * (X[:, 0] > 0.3))
    X[::9] = np.nan
    assert "jump" in encoder.column_kinds_
    assert_encodes(encoder, X)


def test_labels_that_a_warm_start_added():
    frames = [pd.DataFrame({"x": np.arange(30.0), "kind": list(k) * 6}) for k in ("ababa", "abcde")]
    model = AutoKernelRegressor(warm_start=True)
    for frame in frames:
        model.fit(frame, frame["kind"].map(ord) + frame["x"] / 9)
    assert_encodes(model.preprocessor_[0], frames[1])


def test_text_is_refused_by_name_and_an_ignored_column_may_be_anything():
    frame = pd.DataFrame({"note": [f"a {i % 5} or {i % 7}" for i in range(35)], "same": "x"})
    with pytest.raises(NotImplementedError, match="'note' of X holds free text"):
        to_onnx(TableEncoder().fit(frame), frame)
    with pytest.warns(UserWarning, match="No column"):
        assert_encodes(TableEncoder().fit(frame[["same"]]), frame[["same"]])


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "+05:30"])
def test_the_calendar_is_that_of_the_fits_zone(zone):
    frame = pd.DataFrame({"when": pd.date_range("1969", "1982", freq="2999min", tz=zone)})
    around_changes = pd.date_range("1980-04-06", "1980-09-29", freq="h", tz=zone)
    new = pd.DataFrame({"when": [*around_changes[:9], *around_changes[-30:], None]})
    encoder, new = TableEncoder().fit(frame), pd.concat([frame, new])
    assert_encodes(encoder, new, (new - pd.Timestamp(0, tz=zone)) / pd.Timedelta(seconds=1))


@pytest.mark.parametrize("name", ["auto_classifier", "auto_regressor", "auto_regressor_categories"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_models_that_an_earlier_release_saved(name):
    pytest.importorskip("sklearn", "1.9")  # they hold its transformers, which older ones cannot run
    path = Path(__file__).parents[1] / "saved" / f"{name}.format2.pkl"
    model, calls = pickle.loads(path.read_bytes())
    X = calls[0][1][0]
    assert_agrees(model, X if X.dtype.kind == "f" else pd.DataFrame(X).infer_objects())


def test_times_are_fed_as_seconds():
    days = np.arange(60)
    frame = pd.DataFrame({"when": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    model = AutoKernelRegressor(kernel="matern32").fit(frame, np.sin(days / 9) + days % 2 / 9)
    seconds = (frame - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    found = run(to_onnx(model, seconds), seconds)["variable"]
    assert_allclose(found[:, 0], model.predict(frame), 0, 1e-9)


def test_a_fit_on_wide_sparse_rows():
    X = sparse.random_array((60, 1500), density=0.01, format="csr", random_state=0)
    new = 2 * X.toarray()
    new[0, 0] = np.nan
    assert_agrees(AutoKernelClassifier().fit(X, np.arange(60) % 2), new)


@pytest.mark.parametrize("loss", [Pinball(0.9), "poisson"], ids=str)
def test_other_tuned_costs(loss):
    X, y, new = numbers(60)
    model = AutoKernelRegressor(loss=loss, kernel="matern32").fit(X, np.exp(y / 2))
    assert_agrees(model, new[:-2])


@pytest.mark.parametrize(
    ("kind", "cells"),
    [(AutoKernelRegressor, CellwiseRegressor), (AutoKernelClassifier, CellwiseClassifier)],
)
def test_self_tuning_estimators_on_cells(kind, cells):
    X, y, new = numbers()
    model = kind(kernel="matern12").fit(X, y := classes(y, 4))
    model.estimator_ = cells(model.estimator_, 40, random_state=0)  # as on very many rows
    model.estimator_.fit(model.preprocessor_.transform(X), y)
    assert_agrees(model, new)


def stripes(n_classes):
    """Classes along a line, so that cells see one, two or more of them."""
    rng = np.random.default_rng(0)
    new = rng.random((240, 2)) * [9, 1]
    X = new[:120]
    return X, classes(X[:, 0] + (X[:, 0] > 5) * rng.standard_normal(120), n_classes), new


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "machine", [KernelMarginClassifier(probability=True), svm.SVC()], ids=["chances", "votes"]
)
def test_cells_that_see_some_of_the_classes(machine, n_classes):
    X, y, new = stripes(n_classes)
    model = CellwiseClassifier(machine, cell_size=20, random_state=0).fit(X, y)
    seen = {1 if each is None else len(each.classes_) for each in model.estimators_}
    assert seen >= ({1, 2} if n_classes == 2 else {1, 2, 4})
    assert_agrees(model, new)
    assert_agrees(model, new, raw=True)


@pytest.mark.parametrize("cell_size", [50, 500])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_cells_of_searches_and_of_several_targets(cell_size):
    X, _, new = stripes(2)
    search = KernelSearchCV(KernelMarginRegressor(), {"lam": [0.1, 1]})
    for estimator, y in (search, np.sin(X[:, 0])), (search.estimator, np.sin(X)):
        assert_agrees(CellwiseRegressor(estimator, cell_size, random_state=0).fit(X, y), new)


def test_cells_of_other_estimators_are_refused():
    X, y, _ = stripes(2)
    model = CellwiseRegressor(make_pipeline(StandardScaler(), svm.SVR()), 100).fit(X, y)
    with pytest.raises(NotImplementedError, match="Cells that hold a Pipeline"):
        to_onnx(model, X)
