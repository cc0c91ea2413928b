"""Categories: other spellings, lost columns, numbers as text, and any number of labels."""

import datetime
import enum
import tracemalloc
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor
from sklearn_kmargin.preprocessing import TableEncoder

pytestmark = pytest.mark.filterwarnings("error")

Colour = enum.Enum("Colour", "RED GREEN")
IDS = [uuid.UUID(int=7), uuid.UUID(int=8)]


def shop(labels, repeats=10):
    column = pd.concat([pd.Series(labels)] * repeats, ignore_index=True)
    return pd.DataFrame({"size": np.arange(len(column)) / 7, "kind": column})


def fitted(labels):
    return TableEncoder(categorical_features=["kind"]).fit(shop(labels))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["01067", "80331"], [1067, 80331]),
        (["01067", "80331"], [1067.0, 80331.0]),
        ([1067, 80331], ["01067", " 80331"]),
        (["true", "false"], [True, False]),
        ([True, False], [1, 0]),
        (["red", "dark blue"], [" RED", "Dark  Blue "]),
        (["é", "ß"], ["e\u0301", "SS"]),
        ([0.1, 0.2], np.float32([0.1, 0.2])),
        ([0.1, 0.2], np.float32([0.1, 0.2]).astype(float)),
        (np.float32([0.1, 0.2]), [0.1, 0.2]),
        (["1.50", "2.00"], [1.5, 2.0]),
        ([Decimal("1.50"), Decimal("2.00")], [1.5, 2.0]),
        ([2**60 + 1, 2**60 + 2], [str(2**60 + 1), str(2**60 + 2)]),
        ([b"a", b"b"], ["a", "b"]),
        (IDS, [str(each).upper() for each in IDS]),
        (["2020-01-01", "2020-01-02T00:00"], pd.date_range("2020", periods=2)),
        ([datetime.timedelta(1), datetime.timedelta(2)], pd.to_timedelta([1, 2], "D")),
    ],
    ids=repr,
)
def test_a_label_is_known_in_another_spelling(before, after):
    encoder = fitted(before)
    assert (encoder.column_kinds_ == "level").sum() == 2
    assert_array_equal(encoder.transform(shop(after)), encoder.transform(shop(before)))


def test_labels_that_the_fit_told_apart_stay_apart():
    encoder = fitted(["red", "Red", "1", "01"])
    rows = encoder.transform(shop(["red", "Red", "1", "01", "RED"], 1))
    levels = rows[:, encoder.column_kinds_ == "level"]
    assert_array_equal(levels @ levels.T, np.diag([1, 1, 1, 1, 0]))
    with pytest.warns(UserWarning, match="'kind'.*leading zeros"):
        encoder.transform(shop([1, 1]))
    with pytest.warns(UserWarning, match="'kind'.*last digits"):
        fitted([7, 2**53 + 1]).transform(shop([7.0, 2.0**53]))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([3, 1, 2] * 9).dictionary_encode(),
        pl.Series(list("cab") * 9, dtype=pl.Enum(list("cba"))),
        pd.Series(pd.cut([3, 1, 2] * 9, 3)),
        pd.Series([*IDS, None] * 9),
        pa.array([*IDS, None] * 9),
        pd.Series([*Colour, None] * 9),
    ],
    ids=["dictionary", "enum", "intervals", "uuid", "arrow_uuid", "python_enum"],
)
def test_other_types_of_categories(column):
    make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    table = make[type(column).__module__.split(".")[0]]({"kind": column})
    rows = (encoder := TableEncoder()).fit_transform(table)
    assert encoder.feature_kinds_.tolist() == ["category"]
    assert len(np.unique(rows, axis=0)) == 3
    assert_array_equal(rows[:3], rows[3:6])
    assert_array_equal(encoder.transform(table), rows)


@pytest.mark.parametrize(
    "change", [{"kind": "other"}, {"kind": None}, {"size": np.nan}, {"size": None}], ids=str
)
def test_a_lost_column_is_named(change):
    encoder, batch = fitted(list("abcd")), shop(list("abcd"))
    with pytest.warns(UserWarning, match=f"'{next(iter(change))}'.*40 of 40 rows"):
        encoder.transform(batch.assign(**change))
    encoder.transform(batch[:2].assign(**change))
    encoder.transform(pd.concat([batch, batch[:15].assign(**change)]))


def test_new_labels_are_no_surprise_in_new_groups():
    frame = shop([f"site {index}" for index in range(12)], 5)
    model = AutoKernelRegressor().fit(frame, np.sin(frame["size"]), groups=frame["kind"])
    assert model.score(frame.assign(kind="new"), np.sin(frame["size"])) > 0.9


def test_a_label_that_was_read_as_a_gap_is_named():
    with pytest.warns(UserWarning, match="'kind'.*'NA'.*keep_default_na"):
        fitted(["EU", "NA", "SA"]).transform(shop(["EU", None, "SA"]))


AMOUNTS = np.random.default_rng(0).integers(1000, 99_000, size=60)
DAYS = pd.date_range("2020-01-01", periods=60)


@pytest.mark.parametrize(
    ("labels", "form"),
    [
        *(
            ([pattern.format(amount) for amount in AMOUNTS], "numbers")
            for pattern in ("{:,}", "${:.2f}", "{},5", "{}%", "{} kg", "({:,.2f})", "{:e}", "{} €")
        ),
        (["?", *map(str, AMOUNTS)], "numbers"),
        *(
            (DAYS.strftime(form), "dates")
            for form in ("%Y-%m-%d", "%d/%m/%Y %H:%M", "%d-%b-%y", "%B %d, %Y")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
@pytest.mark.parametrize("repeats", [1, 3])
def test_numbers_and_dates_as_text_are_named(labels, form, repeats):
    with pytest.warns(UserWarning, match=f"'kind'.*read as .*{form}.*Convert it"):
        TableEncoder().fit(shop(labels, repeats))


@pytest.mark.parametrize("pattern", ["{:06}", "A{}", "row {}", "10.0.{0}.{0}", "{}"])
def test_codes_are_not_taken_for_numbers(pattern):
    labels = [pattern.format(code) for code in range(60)]
    assert TableEncoder().fit(shop(labels, 3)).feature_kinds_[1] == "category"
    assert TableEncoder().fit(shop(labels, 1)).feature_kinds_[1] == "ignored"


def test_copies_of_rows_do_not_disguise_an_identifier():
    frame = shop([f"id{index}" for index in range(60)], 1)
    assert TableEncoder().fit(pd.concat([frame] * 3)).feature_kinds_[1] == "ignored"


@pytest.mark.parametrize("n_labels", [2, 30])
def test_labels_that_determine_the_other_columns_are_no_identifiers(n_labels):
    code = np.arange(120) % n_labels
    frame = pd.DataFrame({"code": [f"c{i}" for i in code], "name": [f"n{i}" for i in code]})
    for table in frame, frame[["code"]]:
        assert set(TableEncoder().fit(table, code % 2).feature_kinds_) == {"category"}
    encoder = TableEncoder().fit(frame.assign(area=code**2), np.sin(np.arange(120)))
    assert encoder.feature_kinds_.tolist() == ["category", "category", "number"]


def test_each_of_many_labels_can_have_its_own_slope():
    rng = np.random.default_rng(0)
    code, x = rng.integers(140, size=2000), rng.normal(size=2000)
    frame, y = pd.DataFrame({"code": code.astype(str), "x": x}), rng.normal(size=140)[code] * x
    y += 0.1 * rng.normal(size=2000)
    model = AutoKernelRegressor(kernel="rbf").fit(frame[:1000], y[:1000])
    assert model.score(frame[1000:], y[1000:]) > 0.9


def test_many_labels_can_determine_many_classes():
    code = np.random.default_rng(0).integers(140, size=700)
    frame = pd.DataFrame({"code": code.astype(str)})
    model = AutoKernelClassifier(kernel="rbf").fit(frame, code % 20)
    assert model.score(frame, code % 20) > 0.97


def test_a_labels_mean_target_does_not_give_a_rows_own_away():
    """Not even to a model that has the label too, and so looks within it."""
    rng = np.random.default_rng(0)
    code, y = np.arange(600) % 60, rng.normal(size=600)
    encoder = TableEncoder(categorical_features=[0])
    rows = encoder.fit_transform(code[:, None], y)
    means = rows[:, encoder.column_kinds_ == "mean"].reshape(10, 60)
    within = [(each - each.mean(axis=0)).ravel() for each in (means, y.reshape(10, 60))]
    assert np.corrcoef(within)[0, 1] ** 2 < 0.15  # ten plain folds give 0.5
    assert abs(np.corrcoef(means.ravel(), y)[0, 1]) < 0.1


def test_many_large_categories_need_little_memory():
    X = np.random.default_rng(0).integers(120, size=(2000, 60))
    tracemalloc.start()
    rows = TableEncoder(categorical_features=range(60)).fit_transform(X, X[:, 0] / 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.shape[1] < 1000
    assert peak < 2 * rows.nbytes


def test_a_warm_start_learns_a_new_label_in_the_same_columns():
    effects = {"a": 0.0, "b": 2.0, "c": 1.0, "d": -2.0}
    first, later = shop(list("abc"), 20), shop(list("Abcd"), 15)
    y = [np.sin(each["size"]) + each["kind"].str.lower().map(effects) for each in (first, later)]
    model = AutoKernelRegressor(warm_start=True).fit(first, y[0])
    before, rows = model.preprocessor_, model.preprocessor_.transform(first)
    assert model.fit(later, y[1]).loo_score_ > 0.95
    assert model.score(later, y[1]) > 0.95
    assert_array_equal(model.preprocessor_.transform(first), rows)
    assert not before.transform(later[3:4])[:, before[0].column_kinds_ == "level"].any()
    with pytest.raises(ValueError, match="'size'"):
        model.fit(later.assign(size="large"), y[1])
