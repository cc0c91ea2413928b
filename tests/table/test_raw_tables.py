"""Tables as users hold them give the result of clean ones, or an error that names the column."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from samples import wave
from scipy import sparse
from sklearn import config_context
from sklearn.metrics import r2_score

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor
from sklearn_kmargin.preprocessing import TableEncoder

pytestmark = pytest.mark.filterwarnings("error")

START = datetime.datetime(2020, 1, 1)


def mixed_columns(n=150):
    """Plain lists, with None where a value is missing, and a target that needs every column."""
    rng = np.random.default_rng(0)
    size, days = rng.normal(size=n), rng.integers(1000, size=n)
    colour, is_new = rng.integers(4, size=n), rng.integers(2, size=n)
    has_size = rng.uniform(size=n) > 0.15
    y = np.where(has_size, size, 2) + days / 300 + np.array([1, -1, 0.5, 0])[colour] + is_new
    columns = {
        "size": [value if known else None for value, known in zip(size, has_size, strict=True)],
        "day": [START + datetime.timedelta(int(day)) for day in days],
        "colour": [("blue", "green", "red", None)[index] for index in colour],
        "is_new": [bool(flag) for flag in is_new],
    }
    return columns, y + 0.05 * rng.normal(size=n)


@pytest.fixture(scope="module")
def mixed():
    columns, y = mixed_columns()
    frame = pd.DataFrame(columns)
    return frame, y, AutoKernelRegressor().fit(frame, y)


def test_every_kind_of_column_is_used(mixed):
    frame, _, model = mixed
    assert model.loo_score_ > 0.98
    assert model.feature_importances_.shape == (4,)
    assert model.feature_importances_.min() > 0.01
    encoded = model.preprocessor_.transform(frame)
    assert len(model.gamma_) == encoded.shape[1] == len(model.preprocessor_.get_feature_names_out())
    assert_array_equal(model.estimator_.predict(encoded), model.predict(frame))


FORMS = {
    "polars": pl.DataFrame,
    "polars_types": lambda columns: pl.DataFrame(columns).cast(
        {"colour": pl.Categorical, "day": pl.Date}
    ),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "category": lambda columns: pd.DataFrame(columns).astype(
        {"colour": "category", "day": "M8[s]"}
    ),
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "arrow": pa.table,
    "arrow_batch": pa.record_batch,
    "arrow_dictionary": lambda columns: pa.table(
        columns | {"colour": pa.array(columns["colour"]).dictionary_encode()}
    ),
    "arrow_in_pandas": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "periods": lambda columns: pd.DataFrame(columns).assign(
        day=lambda frame: frame["day"].dt.to_period("D")
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_container_does_not_matter(mixed, form):
    frame, y, model = mixed
    other = form(mixed_columns()[0])
    assert_array_equal(model.predict(other), model.predict(frame))
    assert_array_equal(*(TableEncoder().fit_transform(table, y) for table in (other, frame)))


def test_a_saved_model_holds_no_objects_of_other_libraries():
    columns, y = mixed_columns()
    frame = pd.DataFrame(columns).assign(note=[f"a {i % 11} or {i % 13}" for i in range(150)])
    frame["day"] = frame["day"].dt.tz_localize("Asia/Tokyo")
    model = AutoKernelRegressor().fit(frame, y)
    data = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith("sklearn_kmargin.") and "._" not in name for name in trusted)
    assert b"sklearn." not in pickle.dumps(model)
    assert_array_equal(skops.io.loads(data, trusted=trusted).predict(frame), model.predict(frame))


def test_rows_as_lists_and_frames_as_global_output(mixed):
    frame, y, model = mixed
    rows = [list(row) for row in zip(*mixed_columns()[0].values(), strict=True)]
    with config_context(transform_output="pandas"):
        assert_array_equal(AutoKernelRegressor().fit(rows, y).predict(rows), model.predict(frame))


def test_an_unseen_category_is_a_missing_one(mixed):
    frame, _, model = mixed
    unseen, missing = frame[:3].assign(colour="mauve"), frame[:3].assign(colour=np.nan)
    assert_array_equal(model.predict(unseen), model.predict(missing))


@pytest.mark.parametrize("declared", [[1], ["code"], [False, True]])
def test_numbers_can_be_declared_categories(declared):
    X, y = wave(80, noise=0.1)
    frame = pd.DataFrame({"x": X[:, 0], "code": np.arange(80) % 4})
    y = y + np.array([0, 3, -2, 1])[frame["code"]]
    model = AutoKernelRegressor(categorical_features=declared).fit(frame, y)
    named = frame.astype({"code": str})
    assert_array_equal(*(model.predict(frame[:3].assign(code=new)) for new in ("new", 7)))
    assert_array_equal(model.predict(frame), AutoKernelRegressor().fit(named, y).predict(named))


@pytest.mark.parametrize("declared", [[4], ["weight"], [True], "all", [0.5]])
def test_a_wrong_declaration_is_refused(mixed, declared):
    with pytest.raises(ValueError, match="categorical_features"):
        AutoKernelRegressor(categorical_features=declared).fit(*mixed[:2])


def test_units_origins_and_row_order_drop_out():
    X, y = wave(450, noise=0.1)
    X[:, 1] = np.exp(2 * X[:, 1])
    X[:, 2] = X[:, 2].round()
    order = np.random.default_rng(0).permutation(len(y))
    moved = X * [1e-30, 1e6, 0.3] + [0, -5e6, 1e4]
    model = AutoKernelRegressor().fit(X, y)
    other = AutoKernelRegressor().fit(moved[order], 1e3 * y[order] + 7)
    assert_allclose((other.predict(moved) - 7) / 1e3, model.predict(X), atol=1e-5)
    assert_allclose((other.loo_prediction_ - 7) / 1e3, model.loo_prediction_[order], atol=1e-5)


def test_the_order_of_the_columns_drops_out(mixed):
    frame, y, model = mixed
    backwards = frame.iloc[:, ::-1]
    other = AutoKernelRegressor().fit(backwards, y)
    assert_array_equal(other.predict(backwards), model.predict(frame))
    assert_allclose(other.feature_importances_[::-1], model.feature_importances_)


def test_useless_columns_change_nothing():
    X, y = wave(80, noise=0.1)
    frame = pd.DataFrame(X, columns=list("abc"))
    padded = frame.assign(id=[f"row {i}" for i in range(80)], same=3.0, gaps=np.nan, void=None)
    model = AutoKernelRegressor().fit(padded, y)
    assert_array_equal(model.feature_importances_[3:], 0)
    assert model.feature_kinds_.tolist() == 3 * ["number"] + 4 * ["ignored"]
    expected = AutoKernelRegressor().fit(frame, y).predict(frame)
    assert_allclose(
        model.predict(padded.assign(same=1e9, gaps="text", void=START)), expected, atol=1e-6
    )


@pytest.mark.parametrize("column", [[f"row {i}" for i in range(80)], [1.0] * 80])
def test_a_table_of_nothing_useful_gives_the_mean(column):
    frame, y = pd.DataFrame({"only": column}), wave(80, noise=0.1)[1]
    with pytest.warns(UserWarning, match="No column of X can be used"):
        model = AutoKernelRegressor().fit(frame, y)
    assert_allclose(model.predict(frame), y.mean(), atol=1e-3)
    assert model.feature_kinds_.tolist() == ["ignored"]
    assert model.feature_importances_.tolist() == [0]


def test_many_categories_are_learnt_without_leaking_the_target():
    rng = np.random.default_rng(0)
    shop, noise = rng.integers(200, size=2600), rng.integers(400, size=2600)
    y = rng.normal(size=200)[shop] + 0.5 * rng.normal(size=2600)
    frame = pd.DataFrame({"shop": shop, "noise": noise}).astype(str)
    model = AutoKernelRegressor().fit(frame[:600], y[:600])
    assert len(model.gamma_) < 100  # of nearly 500 labels
    assert model.score(frame[600:], y[600:]) > 0.5
    assert model.loo_score_ == pytest.approx(model.score(frame[600:], y[600:]), abs=0.08)


def test_skewed_columns_and_wild_entries_do_no_harm():
    X, y = wave(300, noise=0.1)
    X[:, 0] = np.exp(3 * X[:, 0])
    X[0] = 1e15
    assert AutoKernelRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.93


def test_narrow_sparse_input_gives_the_dense_result():
    X, y = wave(80, noise=0.1)
    X[X < 0] = 0
    found = AutoKernelRegressor().fit(sparse.csc_array(X), y).predict(sparse.coo_matrix(X))
    assert_array_equal(found, AutoKernelRegressor().fit(X, y).predict(X))


def test_wide_sparse_input_stays_sparse():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    words = np.c_[
        rng.integers(8, size=(200, 4)) + 6 * y[:, None], rng.integers(2**16, size=(200, 6))
    ]
    X = sparse.csr_matrix((np.ones(2000, int), words.ravel(), np.arange(201) * 10), (200, 2**16))
    model = AutoKernelClassifier().fit(X[:150], y[:150])
    assert sparse.issparse(model.preprocessor_.transform(X))
    assert model.score(X[150:], y[150:]) > 0.9


def test_sparse_columns_that_the_fit_never_saw_have_no_unit():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    words = np.c_[y, 2 + rng.integers(20_000, size=(200, 5))]
    X = sparse.csr_array((np.ones(1200), words.ravel(), np.arange(201) * 6), (200, 20_002))
    small, large = (AutoKernelRegressor().fit(unit * X[:100], y[:100]) for unit in (1, 100))
    assert large.score(100 * X[100:], y[100:]) > 0.95
    assert_allclose(large.predict(100 * X[100:].toarray()), small.predict(X[100:]))


def test_ten_rows_and_a_class_of_one():
    X = np.r_[np.zeros(5), np.full(4, 5.0), 10][:, None] + wave(10)[0] / 5
    y = np.array(list("aaaaabbbbc"))
    model = AutoKernelClassifier().fit(X, y)
    assert_array_equal(model.predict(X[:9]), y[:9])
    assert model.loo_score_ == pytest.approx(0.9)
    assert r2_score(X[:, 0], AutoKernelRegressor().fit(X, X[:, 0]).predict(X)) > 0.95


def test_a_constant_target():
    X, _ = wave(80, noise=0.1)
    model = AutoKernelRegressor().fit(X, np.full(80, 0.1))
    assert_allclose(model.predict_interval(X), 0.1)
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(size=np.inf), "'size'.*infinity"),
        (lambda frame: frame.assign(size="large"), "'size'.*numbers"),
        (lambda frame: frame.assign(day=3.0), "'day'.*held times"),
        (lambda frame: frame.assign(day="31/12/2020"), "'day'.*held dates"),
        (lambda frame: frame.assign(size=START), "'size'.*held numbers"),
        (lambda frame: frame.assign(size=[[1.0]] * len(frame)), "'size'.*holds a list"),
        (lambda frame: frame.assign(colour=[["red"]] * len(frame)), "'colour'.*holds a list"),
        (lambda frame: pa.table(frame).select([3, 1, 2, 0]), "same order"),
        (lambda frame: frame.drop(columns="colour"), "colour"),
        (lambda frame: frame.rename(columns={"size": "bulk"}), "bulk"),
    ],
)
def test_bad_new_rows_are_refused_by_column(mixed, change, message):
    frame, _, model = mixed
    with pytest.raises((ValueError, TypeError), match=message):
        model.predict(change(frame))


def test_a_refused_fit_names_the_cause_and_loses_nothing():
    X, y = wave(80, noise=0.1)
    model = AutoKernelRegressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=r"Column 2 .*infinity"):
        model.fit(X * [1, 1, np.inf], y)
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(X, np.r_[np.nan, y[1:]])
    assert_array_equal(model.predict(X), before)
