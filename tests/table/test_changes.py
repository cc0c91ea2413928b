"""Which date orders the rows, and tables that have outgrown the encoding of a warm start."""

import warnings

import numpy as np
import pandas as pd
import pytest

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor


def orders(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=n), "day": pd.date_range("2022-01-01", periods=n)})
    return X, np.sin(X["size"]) + 0.2 * rng.normal(size=n), rng.random(n)


def test_the_date_of_a_rare_event_does_not_order_the_rows():
    X, y, chance = orders(500)
    X["day"] = X["day"].where(chance < 0.25)
    labels = (chance < 0.22) | (y > 0.7)
    model = AutoKernelClassifier().fit(X[:200], labels[:200])
    assert model.leave_out_ == "rows"
    assert model.score(X[200:], labels[200:]) > 0.8


@pytest.mark.parametrize("kind", ["event", "two values"])
def test_a_later_date_that_gives_no_order_does_not_hide_one_that_does(kind):
    X, y, chance = orders(60)
    later = X["day"] + pd.Timedelta(days=100)
    X["other"] = (
        later.where(chance < 0.85) if kind == "event" else later[59 * (chance < 0.5)].to_numpy()
    )
    assert AutoKernelRegressor().fit(X, y).time_feature_ == 1


def test_a_date_with_many_gaps_gives_the_order_only_if_named_and_then_with_a_warning():
    X, y, _ = orders(60)
    few, many = (X.assign(day=X["day"].mask(X.index % step == 0)) for step in (4, 3))
    assert AutoKernelRegressor().fit(few, y).leave_out_ == "time"
    assert AutoKernelRegressor().fit(many, y).leave_out_ == "rows"
    with pytest.warns(UserWarning, match="33% of the rows have no time"):
        assert AutoKernelRegressor(time_feature="day").fit(many, y).leave_out_ == "time"


@pytest.mark.parametrize(
    ("first", "later", "change"),
    [
        ([0], [0, 1], "was ignored"),
        (["no"], ["no", "yes"], "was ignored"),
        ([1, 2, 3], [1, 2, 3, np.nan], "had no gaps"),
        (list("ab"), list("abcdef"), "has 4 new labels"),
        (list("abc"), list("abcde"), "has 2 new labels"),
        (["a", "b", None], ["a", "b", "c", None], "has 1 new label"),
        (list("abc"), [*"abc" * 19, "d", "e"], None),
        ([0], [1], None),
        ([0], [[1, 2], [3]], None),
        ([f"A{i}" for i in range(60)], [f"B{i}" for i in range(60)], None),
        ([1, 2, np.nan], [1, np.nan], None),
        (list("abc"), list("abcd"), None),
    ],
)
def test_a_warm_start_names_a_column_that_has_outgrown_its_encoding(first, later, change):
    X, y, _ = orders(60)
    first, later = (X[["size"]].assign(offer=(each * 60)[:60]) for each in (first, later))
    model = AutoKernelRegressor(warm_start=True).fit(first, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(later, y)
    assert [f"'offer' of X {change}" in str(each.message) for each in caught] == [True] * bool(
        change
    )


@pytest.mark.parametrize("X", [{"size": 1.0}, [{"size": 1.0}]])
def test_dicts_are_refused_with_a_cure(X):
    with pytest.raises(TypeError, match="Make a frame"):
        AutoKernelRegressor().fit(X, [1.0])
