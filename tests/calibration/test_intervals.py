"""The interval for the true margin-error rate, and the intervals for new targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import COST, classes, targets, uneven_weights, with_copies
from scipy.special import betainc
from scipy.stats import binom

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._margins.intervals import risk_bounds


@pytest.mark.parametrize(
    ("n", "k", "delta", "expected"),
    [
        (100, 10, 0.05, (0.03513249, 0.21630156)),
        (1000, 100, 0.05, (0.07062082, 0.13408938)),
        (2000, 500, 1e-6, (0.19555050, 0.30916845)),
        (1000, 0, 0.05, (0, 0.00535578)),
    ],
)
def test_reference_values(n, k, delta, expected):
    assert_allclose(risk_bounds(n, k, delta), expected, atol=6e-9)


@pytest.mark.parametrize(("n", "k"), [(2, 1), (30, 1), (30, 29), (500, 250), (20_000, 7000)])
@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-12])
def test_the_ends_solve_the_equation_in_its_beta_form(n, k, delta):
    low, high = risk_bounds(n, k, delta)
    assert 0 <= low < k / n < high <= 1
    for e in [end for end in (low, high) if 1e-6 < end < 1 - 1e-6]:
        left = delta / 3 * betainc(k + 1, n - k, e) + delta / 6 * betainc(k + 1, 4 * n + 1 - k, e)
        assert left == pytest.approx((1 + delta / (6 * n)) * n * e * binom.pmf(k, n, e), rel=1e-6)


@pytest.mark.parametrize("n", [1, 2, 50, 5000])
def test_the_interval_rises_with_the_count_from_zero_to_one(n):
    ends = np.array([risk_bounds(n, k, 0.05) for k in np.unique(np.linspace(0, n, 9, dtype=int))])
    assert (np.diff(ends, axis=0) >= 0).all()
    assert ends[0, 0] == 0
    assert ends[-1, 0] < ends[-1, 1] == 1


def test_the_estimator_counts_its_support_vectors_among_the_rows_with_weight():
    model = KernelMarginClassifier(0.1).fit(*classes(100), 2.0 * (np.arange(100) >= 20))
    assert_allclose(model.margin_error_interval(0.9), risk_bounds(80, len(model.support_), 0.1))


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (KernelMarginClassifier(0.1, kernel="linear"), np.sign),
        (KernelMarginClassifier(0.3, loss="hinge", gamma=0.1), np.sign),
        (KernelMarginRegressor(0.3, epsilon=0.3, gamma=0.1), np.tanh),
    ],
)
def test_the_interval_covers_the_true_rate(model, label):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 4))
    y = label(X[:, 0] + 0.3 * rng.standard_normal(8000))
    n_covered = 0
    for rows in np.arange(6000).reshape(60, 100):
        low, high = model.fit(X[rows], y[rows]).margin_error_interval(0.9)
        n_covered += low <= model.margin_error(X[6000:], y[6000:]) <= high
        assert high - low < 1 / 3  # so that covering means something
    assert n_covered >= 0.9 * 60


def test_an_uncertain_count_gives_only_an_upper_end():
    model = COST["hinge"].machine(lam=0.1).fit(*with_copies(*classes(30), 10))
    fewest, most = model.loo_margin_error_bounds_
    assert fewest < most
    assert_allclose(model.margin_error_interval(), (0, risk_bounds(40, round(40 * most), 0.05)[1]))


def test_the_interval_refuses_unequal_weights_and_a_bad_confidence():
    model = KernelMarginClassifier().fit(*classes(20), uneven_weights(20))
    with pytest.raises(ValueError, match="sample_weight"):
        model.margin_error_interval()
    with pytest.raises(ValueError, match="confidence"):
        model.fit(*classes(20)).margin_error_interval(95)


@pytest.mark.parametrize(("coverage", "rank"), [(0.9, 36), (0.5, 20), (0.91, 37), (0.975, 39)])
def test_the_half_width_is_the_conformal_rank_of_the_left_out_residuals(coverage, rank):
    X, y = targets(39)
    model = KernelMarginRegressor(loo="approx").fit(X, y)
    half_width = np.sort(np.abs(y - model.loo_prediction_))[rank - 1]
    expected = model.predict(X)[:, None] + [-half_width, half_width]
    assert_array_equal(model.predict_interval(X, coverage), expected)


@pytest.mark.parametrize("loss", ["squared_epsilon_insensitive", "epsilon_insensitive", "huber"])
def test_prediction_intervals_cover_as_stated(loss):
    X_new, y_new = targets(1000, seed=99)
    covered = []
    for seed in range(15):
        model = KernelMarginRegressor(loss=loss, loo="approx").fit(*targets(200, seed))
        low, high = model.predict_interval(X_new).T
        covered.append(np.mean((low <= y_new) & (y_new <= high)))
    assert 0.88 < np.mean(covered) < 0.92


def test_prediction_intervals_follow_the_rows_with_weight():
    X, y = targets(200)
    y[100:] += 5 * np.random.default_rng(1).standard_normal(100)
    model = KernelMarginRegressor(loo="approx", gamma=0.5, epsilon=0.1)
    expected = np.diff(model.fit(X[:100], y[:100]).predict_interval(X[:1]))
    for slight in 0, 1e-6:
        model.fit(X, y, np.where(np.arange(200) < 100, 1, slight))
        assert_allclose(np.diff(model.predict_interval(X[:1])), expected, rtol=1e-3)


def test_prediction_intervals_say_what_they_lack():
    X, y = targets(5)
    model = KernelMarginRegressor(loo="approx").fit(X, y)
    with pytest.warns(UserWarning, match="too few"):
        assert np.isfinite(model.predict_interval(X)).all()
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 1.0)
    with pytest.raises(ValueError, match="needs a fit with loo"):
        model.set_params(loo=None).fit(X, y).predict_interval(X)
