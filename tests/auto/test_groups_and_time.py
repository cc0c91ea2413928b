"""Rows in groups and rows in time: the model's own score and error bars hold on new ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor

both = pytest.mark.parametrize("cls", [AutoKernelClassifier, AutoKernelRegressor])
DAY = pd.Timestamp("2020-01-01")


def as_task(cls, y):
    return (y > np.median(y)).astype(int) if cls is AutoKernelClassifier else y


def customers(cls, n_groups, size, seed=0):
    """The last two columns name the customer, whose own effect no new one shares."""
    rng, groups = np.random.default_rng(seed), np.arange(n_groups).repeat(size)
    traits, x = rng.normal(size=(n_groups, 3))[groups], rng.normal(size=len(groups))
    y = 1.5 * np.sin(2 * x) + traits[:, 0] + 0.1 * rng.normal(size=len(x))
    return np.column_stack([x, traits[:, 1:]]), as_task(cls, y), groups


def demand(cls, n, seed=0):
    """A weekly pattern and the weather, on a level that wanders and returns."""
    rng, dates = np.random.default_rng(seed), DAY + pd.to_timedelta(np.arange(n), "D")
    drift = np.convolve(rng.normal(size=n + 9), np.ones(10), "valid") / np.sqrt(10)
    weather = rng.normal(size=n)
    y = 2.0 * (dates.day_of_week >= 5) + weather + 0.7 * drift + 0.05 * rng.normal(size=n)
    return pd.DataFrame({"weather": weather, "date": dates}), as_task(cls, y)


def assert_honest(model, X, y, slack=0.08):
    assert model.loo_score_ < model.score(X, y) + slack
    if is_classifier(model):
        assert model.predict_set(X)[np.arange(len(y)), y].mean() > 0.84
        assert log_loss(y, model.predict_proba(X)) < 0.6
    else:
        low, high = model.predict_interval(X).T
        assert np.mean((low <= y) & (y <= high)) > 0.82


@both
@pytest.mark.parametrize(("n_groups", "size"), [(150, 5), (40, 40)])
def test_new_groups_are_as_hard_as_the_model_says(cls, n_groups, size):
    X, y, groups = customers(cls, n_groups, size)
    model = cls().fit(X, y, groups=groups)
    assert (model.leave_out_, model.time_feature_) == ("groups", None)
    # With 40 groups, chance alone moves the score by a tenth.
    assert_honest(model, *customers(cls, 1000, 2, seed=1)[:2], slack=0.08 if size == 5 else 0.15)
    assert model.feature_importances_[0] > 0.6


@both
def test_forecasts_are_as_hard_as_the_model_says(cls):
    X, y = demand(cls, 900)
    model = cls().fit(X[:700], y[:700])
    assert (model.leave_out_, model.time_feature_) == ("time", 1)
    assert_honest(model, X[700:], y[700:])
    by_rows = cls(time_feature=None).fit(X[:700], y[:700])
    assert (by_rows.leave_out_, by_rows.time_feature_) == ("rows", None)


@both
@pytest.mark.parametrize("scheme", ["groups", "time"])
def test_cells_and_bases_are_honest_too(cls, scheme, lower):
    lower(exact_rows=400, cell_rows=(300, 300))
    if scheme == "groups":
        X, y, groups = customers(cls, 150, 4)
        model, new = cls().fit(X, y, groups=groups), customers(cls, 1000, 2, seed=1)[:2]
    else:
        X, y = demand(cls, 1200)
        model, new = cls().fit(X[:600], y[:600]), (X[600:], y[600:])
    assert hasattr(model.estimator_, "estimators_") or model.estimator_.n_basis
    assert_honest(model, *new)


def test_a_forecast_never_sees_its_own_time_or_a_later_one():
    X, y = demand(AutoKernelRegressor, 400)
    X["date"] = DAY + pd.to_timedelta(np.arange(400) // 40, "D")
    model = AutoKernelRegressor().fit(X, y)
    rows, machine = model.preprocessor_.transform(X), clone(model.estimator_).set_params(loo=None)
    for start in (120, 360):
        forecast = machine.set_params(tol=1e-8).fit(rows[:start], y[:start]).predict(rows)
        assert_allclose(model.loo_prediction_[start:][:40], forecast[start:][:40], atol=1e-3)


def test_intervals_widen_beyond_the_horizon_that_was_checked():
    X, y = demand(AutoKernelRegressor, 400)
    later = X.iloc[[399, 399]].assign(date=DAY + pd.to_timedelta([406, 406 + 7 * 156], "D"))
    near, far = np.diff(AutoKernelRegressor().fit(X, y).predict_interval(later, width="constant"))
    assert far > 1.2 * near


@pytest.mark.parametrize("dates", ["birthday", "mostly missing", "two days", "some missing"])
@pytest.mark.filterwarnings("error")
def test_dates_that_give_no_order_do_no_harm(dates):
    rng = np.random.default_rng(0)
    x, days = rng.normal(size=900), rng.integers(2 if dates == "two days" else 20_000, size=900)
    share_missing = {"mostly missing": 0.9, "some missing": 0.2}.get(dates, 0)
    days = np.where(rng.uniform(size=900) < share_missing, np.nan, days)
    X = pd.DataFrame({"x": x, "date": DAY - pd.to_timedelta(days, "D")})
    y = np.sin(2 * x) + 0.3 * rng.normal(size=900)
    model, plain = (AutoKernelRegressor().fit(T[:400], y[:400]) for T in (X, X[["x"]]))
    assert model.score(X[400:], y[400:]) > plain.score(X[["x"]][400:], y[400:]) - 0.02
    assert_honest(model, X[400:], y[400:])


def test_the_time_column_is_the_latest_date_or_the_one_that_is_named():
    X, y = demand(AutoKernelRegressor, 60)
    X = X.assign(born=X["date"][::-1].to_numpy() - pd.Timedelta(days=9000), week=np.arange(60) // 7)
    for given, position in (("from_dtype", 1), ("born", 2), ("week", 3), (3, 3)):
        assert AutoKernelRegressor(time_feature=given).fit(X, y).time_feature_ == position
    assert AutoKernelRegressor().fit(X, y, groups=X["week"]).leave_out_ == "groups"


def test_weights_and_several_targets_work_under_both_schemes():
    X, y = demand(AutoKernelRegressor, 120)
    Y, counts = np.column_stack([y, X["weather"] ** 2]), np.arange(120) % 3
    origin = np.random.default_rng(0).permutation(np.arange(120).repeat(counts))
    for groups in (None, np.arange(120) % 17):
        weighted = AutoKernelRegressor().fit(X, Y, counts, groups)
        repeated = AutoKernelRegressor().fit(
            X.iloc[origin], Y[origin], groups=None if groups is None else groups[origin]
        )
        assert_array_equal(repeated.loo_prediction_, weighted.loo_prediction_[origin])
        assert weighted.predict_quantiles(X, [0.3, 0.7]).shape == (120, 2, 2)


@pytest.mark.parametrize("scheme", ["groups", "time"])
def test_other_costs_work_under_both_schemes(scheme):
    X, y, groups = customers(None, 350, 2) if scheme == "groups" else (*demand(None, 700), None)
    y, groups = np.exp(y / 3), None if groups is None else groups[:300]
    usual, *others = (
        AutoKernelRegressor(loss=loss).fit(X[:300], y[:300], groups=groups).score(X[300:], y[300:])
        for loss in ("squared_error", "absolute_error", "poisson")
    )
    assert min(others) > usual - 0.12  # chance alone parts them by up to a tenth


def test_a_huge_group_and_a_class_that_lives_in_one_group():
    X, y, groups = customers(AutoKernelClassifier, 60, 5)
    groups[:200], y[groups == 59] = 0, 2
    model = AutoKernelClassifier().fit(X, y, groups=groups)
    assert 2 not in model.loo_prediction_[y == 2]
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.loo_score_ > 0.6


@both
def test_bad_groups_and_times_are_named(cls):
    X, y = demand(cls, 40)
    halves = np.arange(40) // 20
    for params, arguments, match in (
        ({}, {"groups": np.zeros(40)}, "1 group"),
        ({}, {"groups": halves[1:]}, "groups has shape"),
        ({}, {"groups": np.where(halves, 1.0, np.nan)}, "groups has missing"),
        ({}, {"groups": pd.array([*"ab" * 19, "a", None], "string")}, "groups has missing"),
        (
            {},
            {"groups": np.arange(40) % 2, "sample_weight": np.arange(40) % 2},
            "one of the groups",
        ),
        ({"time_feature": "date"}, {"groups": halves}, "not as both"),
        ({"time_feature": "nope"}, {}, "time_feature"),
    ):
        with pytest.raises(ValueError, match=match):
            cls(**params).fit(X, y, **arguments)


def test_groups_pass_through_pipelines_with_routing_on_or_off():
    X, y, groups = customers(AutoKernelRegressor, 20, 3)
    pipeline = make_pipeline(StandardScaler(), AutoKernelRegressor())
    assert pipeline.fit(X, y, autokernelregressor__groups=groups)[-1].leave_out_ == "groups"
    with config_context(enable_metadata_routing=True):
        for expected in ("rows", "groups"):
            how = {"cv": GroupKFold(2), "params": {"groups": groups}, "return_estimator": True}
            found = cross_validate(pipeline, X, y, **how)["estimator"]
            assert [each[-1].leave_out_ for each in found] == [expected] * 2
            pipeline[-1].set_fit_request(groups=True)


@pytest.mark.parametrize("copies", ["rounded", "with an id"])
def test_near_copies_are_named_and_groups_cure_them(copies):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 3))
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=1300)
    if copies == "rounded":
        train, origin = np.vstack([X[:300], X[:300].astype(np.float32)]), np.arange(600) % 300
    else:
        X, origin = np.column_stack([X, np.arange(1300)]), np.arange(900) % 300
        train = np.column_stack([X[origin, :3], np.arange(900)])
    with pytest.warns(UserWarning, match="near-copies.*groups"):
        AutoKernelRegressor().fit(train, y[origin])
    model = AutoKernelRegressor().fit(train, y[origin], groups=origin)
    assert model.score(X[300:], y[300:]) > 0.78
    assert_honest(model, X[300:], y[300:])


@pytest.mark.parametrize("scheme", ["groups", "time"])
def test_a_precise_target_is_fitted_precisely(scheme):
    X = np.random.default_rng(0).uniform(-2, 2, size=(800, 2))
    y, groups = np.sin(X[:, 0]), np.arange(300) // 3 if scheme == "groups" else None
    model = AutoKernelRegressor(time_feature=1 if scheme == "time" else None)
    assert np.std(model.fit(X[:300], y[:300], groups=groups).predict(X) - y) < 1e-3


@both
def test_two_groups_are_enough(cls):
    X, y, groups = customers(cls, 2, 30)
    assert np.isfinite(cls().fit(X, y, groups=groups).loo_score_)
