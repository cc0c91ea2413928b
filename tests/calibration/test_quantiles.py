"""Quantiles and asymmetric intervals, against the distributions that made the data."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from sklearn_kmargin import AutoKernelRegressor, KernelMarginRegressor

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
LAWS = {
    "skewed": lambda x: stats.expon(2 * x, 0.2 + x),
    "skew_turns": lambda x: stats.beta(0.5 + 4 * x, 4.5 - 4 * x),
    "counts": lambda x: stats.poisson(np.exp(3 * x - 1)),
}


def ridge(**params):
    return KernelMarginRegressor(**{"loss": "squared_error", "loo": "approx"} | params)


def draw(law, n, seed):
    X = np.random.default_rng(seed).uniform(size=(n, 2))
    return X, 1.0 * LAWS[law](X[:, 0]).rvs(random_state=seed + 100)


def covered(ends, y):
    return np.mean((ends[:, 0] <= y) & (y <= ends[:, 1]))


@pytest.mark.parametrize("spread", [lambda x: np.exp(0.7 * x), lambda x: 0.3 + abs(x), np.sign])
def test_intervals_follow_a_column_that_sets_only_the_noise(spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 8))
    noise = 0.3 * np.abs(spread(X[:, -1]))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + noise * rng.normal(size=len(X))
    ends = AutoKernelRegressor().fit(X[:2000], y[:2000]).predict_interval(X[2000:])
    is_far = X[2000:, -1] > 1
    assert covered(ends[is_far], y[2000:][is_far]) == pytest.approx(0.9, abs=0.05)
    assert np.ptp(ends, axis=1).mean() < 1.15 * 2 * stats.norm.ppf(0.95) * noise.mean()


@pytest.mark.parametrize("law", LAWS)
def test_quantiles_are_nearly_as_good_as_the_true_ones(law):
    X, y = draw(law, 6000, 1)
    found = ridge().fit(*draw(law, 1200, 0)).predict_quantiles(X, LEVELS)
    for level, ours in zip(LEVELS, found.T, strict=True):
        best = mean_pinball_loss(y, LAWS[law](X[:, 0]).ppf(level), alpha=level)
        assert mean_pinball_loss(y, ours, alpha=level) < 1.12 * best
        assert np.mean(y < ours) - 0.04 < level < np.mean(y <= ours) + 0.04
    assert found.min() >= 0


def test_each_tail_of_a_self_tuned_interval_misses_its_share():
    X, y = draw("skewed", 4000, 1)
    low, high = AutoKernelRegressor().fit(*draw("skewed", 700, 0)).predict_interval(X).T
    assert 0.03 < np.mean(y < low) < 0.07
    assert 0.03 < np.mean(y > high) < 0.07


@settings(max_examples=25)
@given(
    st.integers(2, 200),
    st.sampled_from([1, 2, 5, 1000]),
    st.sampled_from([1, 2, 1000]),
    st.sampled_from([None, 2, 7]),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_quantiles_never_cross_and_keep_the_sign(n, n_points, n_targets, n_groups):
    rng = np.random.default_rng(n)
    X, y = 1.0 * rng.integers(n_points, size=(n, 2)), -1.0 * rng.integers(n_targets, size=n) ** 3
    groups = n_groups and np.arange(n) % n_groups
    model, levels = ridge().fit(X, y, rng.uniform(0.1, 9, n), groups), rng.uniform(1e-4, 1, 30)
    found = model.predict_quantiles(3 * rng.normal(size=(20, 2)), levels)[:, levels.argsort()]
    assert np.isfinite(found).all()
    assert (np.diff(found) >= 0).all()
    assert found.max() <= 0


@pytest.mark.parametrize("n_points", [1, 3, 40])
def test_rows_with_equal_features_do_not_give_their_residuals_away(n_points):
    rng = np.random.default_rng(0)
    X, y = 1.0 * rng.integers(n_points, size=(5000, 1)), rng.normal(size=5000)
    ends = ridge().fit(X[:1000], y[:1000]).predict_quantiles(X[1000:], [0.1, 0.9])
    assert covered(ends, y[1000:]) == pytest.approx(0.8, abs=0.04)


def test_quantiles_stay_inside_a_scale_with_a_floor_and_a_ceiling():
    X, y = draw("skewed", 300, 0)
    found = ridge().fit(X, y.clip(1, 3)).predict_quantiles(X, [0.01, 0.99])
    assert (found.min(), found.max()) == (1, 3)


def test_several_targets_are_separate_fits_in_their_own_units():
    X, y = draw("skewed", 150, 0)
    both = ridge().fit(X, np.column_stack([y, 100 * y])).predict_quantiles(X, LEVELS)
    alone = ridge().fit(X, y).predict_quantiles(X, LEVELS)
    assert_allclose(both[:, 0], alone, atol=1e-6)
    assert_allclose(both[:, 1], 100 * alone, atol=1e-4)


def test_quantiles_say_what_they_lack():
    X, y = draw("skewed", 30, 0)
    with pytest.raises(ValueError, match="predict_quantiles needs a fit with loo"):
        ridge(loo=None).fit(X, y).predict_quantiles(X, LEVELS)
    model = ridge().fit(X, y)
    for bad in ([], [0], [0.5, 1], [50], [np.nan], [[0.5]], "median", None):
        with pytest.raises(ValueError, match="quantiles must be"):
            model.predict_quantiles(X, bad)
    with pytest.warns(UserWarning, match="30 rows are too few"):
        model.predict_quantiles(X, [0.999])
    assert model.predict_quantiles(X.astype(np.float32), 0.5).dtype == np.float32


def test_a_released_model_asks_for_a_refit():
    path = Path(__file__).parent.with_name("saved") / "cell_regressor.format2.pkl"
    model = pickle.loads(path.read_bytes())[0]
    with pytest.raises(ValueError, match="again"):
        model.predict_quantiles(np.zeros((1, model.n_features_in_)), LEVELS)


# ---- Groups and time. ----


def clinics(n_groups, size, seed):
    """The features tell the groups apart, and each group has its own level and its own noise."""
    rng, groups = np.random.default_rng(seed), np.arange(n_groups).repeat(size)
    X = rng.normal(size=(n_groups, 4))[groups] + 0.01 * rng.normal(size=(len(groups), 4))
    level, noise = rng.normal(size=(2, n_groups))[:, groups]
    return X, level + 0.2 * np.exp(noise / 2) * rng.normal(size=len(X)), groups


def test_intervals_cover_new_groups_although_few_were_seen():
    X_new, y_new, _ = clinics(1500, 1, 99)
    shares = []
    for seed in range(12):
        X, y, groups = clinics(25, 8, seed)
        model = ridge().fit(X, y, groups=groups)
        ends = model.predict_interval(X_new, 0.8), model.predict_quantiles(X_new, [0.1, 0.9])
        ends += (model.predict_interval(X_new, 0.8, width="adaptive"),)
        shares.append([covered(each, y_new) for each in ends])
    assert_allclose(np.mean(shares, axis=0), 0.8, atol=0.05)


def test_many_rows_in_few_groups_are_too_few():
    X, y, groups = clinics(4, 50, 0)
    with pytest.warns(UserWarning, match=r"200 rows, which in their groups are worth \d indep"):
        ridge().fit(X, y, groups=groups).predict_interval(X)


def test_forecast_intervals_widen_with_the_drift_beyond_the_checked_horizon():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=1000)
    table = pd.DataFrame({"day": days, "x": rng.normal(size=1000)})
    growth = []
    for errors in rng.normal(size=400), rng.normal(size=400).cumsum():
        model = AutoKernelRegressor().fit(table[:400], table.x[:400] + errors)
        near, far = (
            np.ptp(model.predict_interval(table[rows], width="constant"), axis=1)
            for rows in (slice(400, 435), slice(900, 1000))
        )
        assert_array_equal(np.ptp(near).round(9), 0)
        assert (np.diff(far) > 0).all()
        growth.append(far.mean() / near.mean())
    assert 1 < growth[0] < 2 < 3 < growth[1]
