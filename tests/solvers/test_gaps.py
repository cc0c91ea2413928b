"""A fit without a warning has a small duality gap, and a warning gives the true cause."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import (
    COST,
    basis_features,
    classes,
    coefficients,
    kernel_matrix,
    name_of,
    named,
    objective,
    optimum,
    output,
    uneven_weights,
)
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from sklearn_kmargin import KernelMarginClassifier, svm

SMALL_GAP = 0.01
# For each cost, -c*(-s) at s = lam * coef / weight, and the range of s (of y * s for classes).
DUALS = {
    "hinge": (lambda y, s: y * s, 0, 1),
    "squared_hinge": (lambda y, s: y * s - s**2 / 4, 0, np.inf),
    "huber_hinge": (lambda y, s: y * s - 0.2 * s**2, 0, 1),
    "log_loss": (lambda y, s: -xlogy(y * s, y * s) - xlogy(1 - y * s, 1 - y * s), 0, 1),
    "tube": (lambda y, s: y * s - 0.3 * np.abs(s), -1, 1),
    "squared_tube": (lambda y, s: y * s - 0.3 * np.abs(s) - s**2 / 4, -np.inf, np.inf),
    "huber": (lambda y, s: y * s - 0.15 * s**2, -1, 1),
    "pinball": (lambda y, s: y * s, -0.2, 0.8),
}


def true_gap(cost, model, X, y, weight=1.0):
    """The relative gap, from the documented attributes and scikit-learn's kernels."""
    term, low, high = DUALS[cost.name]
    coef, sign = coefficients(model, len(y)), y if cost.has_classes else 1
    slope = model.lam * coef / weight
    assert_allclose(np.clip(sign * slope, low, high), sign * slope, atol=1e-9)
    assert not model.fit_intercept or abs(coef.sum()) <= 1e-7 * np.abs(coef).sum()
    vectors = model.support_vectors_
    norm = model.dual_coef_[0] @ kernel_matrix(model, vectors, vectors) @ model.dual_coef_[0]
    dual = np.sum(weight * term(y, sign * np.clip(sign * slope, low, high))) - model.lam / 2 * norm
    return 1 - dual / objective(cost, model, X, y, weight)


def fits_in_silence(model, *data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    return not caught


@settings(max_examples=max(1, settings().max_examples // 8))
@given(
    cost=st.sampled_from(named(*DUALS)),
    n=st.sampled_from([60, 1100]),
    kernel=st.sampled_from(["rbf", "poly", "linear"]),
    unit=st.sampled_from([0.3, 1, 5]),
    lam=st.sampled_from([1e-3, 0.1, 10]),
    noise=st.sampled_from([0.0, 0.1]),
    cache_size=st.sampled_from([2, 1024]),
    fit_intercept=st.booleans(),
    is_weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_a_fit_without_a_warning_has_a_small_gap(
    cost, n, kernel, unit, lam, noise, cache_size, fit_intercept, is_weighted, seed
):
    X, y = cost.data(n, seed, noise=noise)
    X, weight = unit * X, uneven_weights(n, seed) if is_weighted else np.ones(n)
    model = cost.machine(
        kernel=kernel, lam=lam, tol=1e-3, cache_size=cache_size, fit_intercept=fit_intercept
    )
    if fits_in_silence(model, X, y, weight):
        gap = true_gap(cost, model, X, y, weight)
        assert gap < SMALL_GAP
        assert model.dual_gap_ == pytest.approx(gap, rel=0.2, abs=5e-4)
    else:
        assert (kernel, unit) == ("poly", 5), "An ordinary fit gave a warning."


def test_two_rare_classes_far_out_under_a_polynomial_kernel_leave_no_gap():
    X, y = classes(3000, n_features=4, n_classes=3, noise=0)
    X[:4, 1:3], y[:4] = [[90, 3], [95, -2], [-2, 80], [3, 85]], [3, 3, 4, 4]
    assert svm.SVC(kernel="poly", C=10).fit(X, y).dual_gap_ < SMALL_GAP


@pytest.mark.parametrize("n", [200, 2500])
@pytest.mark.parametrize("unit", [3, 100, 1e4])
def test_separable_classes_under_a_large_kernel_leave_no_gap(n, unit):
    cost = COST["hinge"]
    X, y = classes(n, noise=0)
    X = unit * (X + y[:, None])
    model = cost.machine(kernel="poly", lam=0.01, tol=1e-3, cache_size=2).fit(X, y)
    assert max(model.dual_gap_, true_gap(cost, model, X, y)) < SMALL_GAP


def test_a_gap_that_max_iter_leaves_open_is_said():
    X, y = classes(2500, noise=0)
    options = {"loss": "hinge", "lam": 1e-6, "gamma": 0.5, "cache_size": 1, "tol": 1e-3}
    n_iter = KernelMarginClassifier(**options).fit(X, y).n_iter_[0]
    with pytest.warns(ConvergenceWarning, match="gap is .*max_iter"):
        KernelMarginClassifier(max_iter=n_iter - 1, **options).fit(X, y)


@pytest.mark.parametrize(("n", "lam"), [(100, 1e3), (100, 0.01), (1200, 1e3), (1200, 0.01)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_pinball_on_a_basis_reports_the_gap_that_it_has(n, lam, has_ties):
    cost = COST["pinball"]
    X, y = cost.data(n)
    y = y.round() if has_ties else y
    model = cost.machine(lam=lam, n_basis=8, random_state=0, tol=1e-3).fit(X, y)
    features = basis_features(model, X)
    weights = np.linalg.lstsq(features, model.predict(X) - model.intercept_[0])[0]
    reached = cost.loss.value(y, model.predict(X)).sum() + lam / 2 * weights @ weights
    assert 1 - optimum(cost, features, y, lam) / reached - 1e-7 <= model.dual_gap_ < 1e-4


@pytest.mark.parametrize("solver", ["auto", "primal"])
@pytest.mark.parametrize("n", [30, 1200])
def test_pinball_through_every_target_has_no_gap_to_speak_of(n, solver):
    X = np.random.default_rng(0).standard_normal((n, 3))
    model = COST["pinball"].machine(kernel="linear", n_basis=3, solver=solver, tol=1e-3)
    assert model.fit(1e6 * X, X[:, 0]).dual_gap_ < SMALL_GAP
    assert_allclose(model.predict(1e6 * X), X[:, 0], atol=1e-9)


@pytest.mark.parametrize("n", [80, 1200])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_warning_about_one_huge_entry_gives_the_true_cause(loss, n):
    X, y = classes(n)
    X[0, 0] = -1e12 * y[0]
    with pytest.warns(ConvergenceWarning, match="Rounding errors .* outliers in X") as caught:
        KernelMarginClassifier(loss=loss, kernel="linear", solver="dual").fit(X, y)
    assert float(re.search(r"violated by (\S+),", str(caught[0].message))[1]) >= 1e-3


def test_a_warning_never_quotes_a_violation_within_tol():
    X, y = classes(80)
    X[0, 0] = 1e12 * y[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = KernelMarginClassifier(kernel="linear").fit(X, y)
    assert caught or model.dual_gap_ < SMALL_GAP
    for message in (str(warning.message) for warning in caught):
        assert "outliers in X" in message
        assert all(float(found) >= 1e-3 for found in re.findall(r"violated by (\S+),", message))


@pytest.mark.parametrize("cost", named("absolute", "huber", "pinball", "tube"), ids=name_of)
@pytest.mark.parametrize("n", [200, 1300])
def test_the_size_of_an_outlying_target_does_not_matter_to_a_robust_cost(cost, n):
    X, y = cost.data(n)
    model = cost.machine(lam=0.1, tol=1e-4, cache_size=4, solver="dual")
    far, farther = (model.fit(X, np.r_[first, y[1:]]).predict(X) for first in (50, 1e8))
    assert_allclose(farther, far, atol=2e-3)


@pytest.mark.parametrize("cost", named("hinge", "squared_hinge", "hard_margin"), ids=name_of)
@pytest.mark.parametrize("n", [200, 1300])
def test_an_outlying_row_beyond_the_margin_leaves_the_others_as_they_were(cost, n):
    X, y = cost.data(n)
    model = cost.machine(kernel="linear", fit_intercept=False, solver="dual", tol=1e-5)
    expected = output(model.fit(X, y), X)
    model.fit(np.vstack([X, [1e12, 0, 0]]), np.append(y, 1))
    assert_allclose(output(model, X), expected, atol=1e-3)
