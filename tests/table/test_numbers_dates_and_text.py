"""Rounding, time zones, the calendar, and words."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor
from sklearn_kmargin.preprocessing import TableEncoder

pytestmark = pytest.mark.filterwarnings("error")

NOISE = np.random.default_rng(0).normal(size=50)


@parametrize_with_checks([TableEncoder()])
@pytest.mark.filterwarnings("ignore")
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (0.19 + 1e-15 * NOISE, "ignored"),
        (np.where(NOISE > 0, 0.19, np.float32(0.19).item()), "ignored"),
        (np.float32(0.19) + np.float32(2e-8 * NOISE), "ignored"),
        (1.7e9 + NOISE, "number"),
        (1e15 + (NOISE > 0), "number"),
        (1e-20 * NOISE, "number"),
    ],
    ids=["double", "mixed", "single", "timestamps", "counter", "small"],
)
def test_rounding_is_no_variation(column, kind):
    assert TableEncoder().fit(np.c_[NOISE, column]).feature_kinds_[1] == kind


def test_rounding_gets_no_step_of_its_own():
    rates = np.where(NOISE > 0, 0.19, 0.07)[:, None] + 1e-16 * NOISE[::-1, None]
    encoder = TableEncoder().fit(rates)
    assert_allclose(encoder.transform(np.float32(rates)), encoder.transform(rates), atol=1e-6)


def test_float32_that_is_too_coarse_for_a_column_is_named():
    frame = pd.DataFrame({"stamp": 1.7e9 + 100 * NOISE, "x": NOISE})
    with pytest.warns(UserWarning, match="'stamp'.*float32"):
        TableEncoder().fit(frame).transform(frame.astype(np.float32))


def test_steps_rise_from_0_to_1_between_quantiles():
    encoder = TableEncoder().fit(np.arange(170.0)[:, None])
    steps = encoder.transform([[-5.0], [84.5], [1e9]])[:, encoder.column_kinds_ == "step"]
    assert_allclose(steps.sum(axis=1), [0, 8, 16], atol=0.1)
    assert (encoder.joint_groups_[encoder.column_kinds_ == "step"] == -1).all()


@pytest.mark.parametrize("n", [1500, 20_000])
def test_jumps_are_placed_between_the_rows_on_either_side(n):
    rng = np.random.default_rng(0)
    X = rng.random((n, 3))
    X[:, 2] = X[:, 0] + 0.1 * X[:, 2]  # it all but shares the first column's jump
    truth = np.c_[X[:, 0] > 0.37, X[:, 1] > 0.2, X[:, 1] > 0.9]
    y = truth @ [1, -2, 1] + np.sin(6 * X[:, 0]) + 0.1 * rng.normal(size=n)
    rows = (encoder := TableEncoder()).fit_transform(X, y)
    found = rows[:, encoder.column_kinds_ == "jump"]
    assert sorted(found.sum(axis=0)) == sorted(truth.sum(axis=0))


@pytest.mark.parametrize(
    "target",
    [
        lambda x, rng: rng.normal(size=len(x)),
        lambda x, rng: rng.standard_cauchy(len(x)),
        lambda x, rng: rng.random(len(x)) < 0.02,
        lambda x, rng: np.sin(20 * x) + 0.01 * rng.normal(size=len(x)),
        lambda x, rng: np.abs(x - 0.4),
    ],
    ids=["noise", "outliers", "rare_class", "steep", "kink"],
)
def test_other_targets_get_no_jumps(target):
    for rng in map(np.random.default_rng, range(4)):
        X = rng.random((2000, 5))
        assert "jump" not in TableEncoder().fit(X, target(X[:, 0], rng)).column_kinds_


def test_differences_between_groups_are_no_jumps():
    rng, groups = np.random.default_rng(0), np.arange(600) % 30
    X, y = rng.random((30, 2))[groups], rng.normal(size=30)[groups] + rng.normal(0, 0.01, 600)
    model = AutoKernelRegressor(kernel="rbf").fit(X, y, groups=groups)
    assert "jump" not in model.preprocessor_[0].column_kinds_


COUNTS = list(range(0, 500, 10))


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"x": pl.Series(COUNTS, dtype=pl.Int128)}),
        pl.DataFrame({"x": pl.Series(COUNTS).cast(pl.Duration("ns"))}),
        pa.table({"x": pa.array(COUNTS, pa.duration("ns"))}),
        pa.table({"x": np.float16(COUNTS)}),
        pd.DataFrame({"x": [Decimal(count) / 8 for count in COUNTS]}),
        pd.DataFrame({"x": pd.arrays.SparseArray(COUNTS)}),
        pd.DataFrame({"x": [datetime.time(count // 60, count % 60) for count in COUNTS]}),
        pd.DataFrame({("a", "b"): COUNTS}),
    ],
    ids=["int128", "polars_ns", "arrow_ns", "half", "decimal", "sparse", "clock", "two_levels"],
)
def test_other_types_of_numbers(table):
    expected = TableEncoder().fit_transform(np.c_[COUNTS])
    assert_allclose(TableEncoder().fit(table).transform(table), expected, atol=1e-9)


def hours(zone):
    """They span both changes of the clocks."""
    return pd.DataFrame({"when": pd.date_range("2021-03", "2021-11-15", freq="7h", tz=zone)})


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "Europe/Berlin", "dateutil/Europe/Berlin", "-03:30"]
)
def test_dates_are_read_on_the_clocks_of_the_fit(zone):
    if zone.startswith("dateutil"):  # pandas 3.0 cannot make such dates with dateutil 4
        pytest.importorskip("pandas", "3.1")
    frame = hours(zone)
    clocks = frame.assign(when=frame["when"].dt.tz_localize(None))
    utc = frame.assign(when=frame["when"].dt.tz_convert("UTC"))
    encoder, expected = TableEncoder().fit(frame), TableEncoder().fit_transform(clocks)
    for table in frame, clocks, utc, pa.table(utc), pl.DataFrame(utc), frame.astype(str):
        assert_array_equal(encoder.transform(table), expected)
    assert_array_equal(TableEncoder().fit_transform(frame.astype(object)), expected)
    with pytest.raises(ValueError, match=r"'when'.*time zone"):
        TableEncoder().fit(clocks).transform(frame)


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("min", 600, set()),
        ("h", 100, {"hour"}),
        ("D", 100, {"weekday"}),
        ("13h", 900, {"hour", "weekday", "season"}),
        ("7D", 100, {"season"}),
        ("MS", 40, {"season"}),
        ("YS", 40, set()),
    ],
)
def test_a_date_gives_the_cycles_that_it_can_tell(step, count, cycles):
    frame = pd.DataFrame({"t": pd.date_range("2020", periods=count, freq=step)})
    encoder = TableEncoder().fit(frame)
    names = encoder.get_feature_names_out()[encoder.column_kinds_ == "cycle"]
    assert {name.split("_")[1] for name in names} == cycles


def test_weekday_and_hour_are_learnt_from_one_timestamp():
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2020") + pd.to_timedelta(np.sort(rng.integers(5000, size=600)), "h")
    y = np.where(when.day_of_week < 5, np.cos(when.hour * np.pi / 6), 2) + rng.normal(0, 0.1, 600)
    frame = pd.DataFrame({"when": when})
    assert AutoKernelRegressor().fit(frame[:400], y[:400]).score(frame[400:], y[400:]) > 0.9


@pytest.mark.parametrize(
    ("time_feature", "message"),
    [("then", "not a column"), (7, "not a column"), ("kind", "labels"), ("same", "two distinct")],
)
def test_a_column_that_cannot_order_the_rows_is_refused(time_feature, message):
    frame = pd.DataFrame({"x": NOISE, "kind": np.where(NOISE > 0, "a", "b"), "same": 1})
    with pytest.raises(ValueError, match=f"time_feature.*{message}"):
        AutoKernelRegressor(time_feature=time_feature).fit(frame, NOISE)


def messages(n, glue=" "):
    """Most of the evidence is spread over rare words."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    words = [chr(0x4E00 + index) if not glue else f"w{index}" for index in range(600)]
    chances = np.exp(np.outer([-1, 1], rng.normal(size=600)) / 2) / np.arange(30, 630)
    chances /= chances.sum(axis=1, keepdims=True)
    texts = [glue.join(rng.choice(words, 10, p=chances[label])) for label in y]
    return pd.DataFrame({"text": texts, "x": y + rng.normal(size=n)}), y


def test_text_does_as_well_as_a_pipeline_made_by_hand():
    X, y = messages(1500)
    columns = make_column_transformer((TfidfVectorizer(), "text"), remainder="passthrough")
    by_hand = make_pipeline(columns, LinearSVC()).fit(X[:500], y[:500]).score(X[500:], y[500:])
    model = AutoKernelClassifier().fit(X[:500], y[:500])
    assert model.feature_kinds_.tolist() == ["text", "number"]
    assert model.score(X[500:], y[500:]) > by_hand - 0.01
    assert model.loo_score_ == pytest.approx(model.score(X[500:], y[500:]), abs=0.05)
    assert_array_equal(*(model.predict_proba(X[:2].assign(text=new)) for new in (None, "Que?")))
    with pytest.warns(UserWarning, match="'text'.*20 of 20 rows"):
        model.predict(X[:20].assign(text="In another language"))


@pytest.mark.parametrize("glue", [" ", ""], ids=["spaced", "unspaced"])
def test_text_alone_is_enough(glue):
    X, y = messages(500, glue)
    X = X[["text"]].astype(str if glue else "category")
    assert AutoKernelClassifier().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.75
