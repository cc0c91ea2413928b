"""The primal solver on hard problems: links, outlying targets, many features and little memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import targets
from scipy import optimize, sparse, special
from sklearn.base import is_classifier
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import Huber, Loss, Pinball


class Poisson(Loss):
    def value(self, y, t):
        return 2 * (special.xlogy(y, y) - y * t - y + np.exp(t))

    def derivative(self, y, t):
        return 2 * (np.exp(t) - y)


class Tweedie(Loss):
    """Far from zero its terms overflow, and a zero count makes that NaN."""

    def value(self, y, t):
        return 4 * (y * np.exp(-t / 2) + np.exp(t / 2) - 2 * np.sqrt(y))

    def derivative(self, y, t):
        return 2 * (np.exp(t / 2) - y * np.exp(-t / 2))


class Gamma(Loss):
    def value(self, y, t):
        return 2 * (t - np.log(y) + y * np.exp(-t) - 1)

    def derivative(self, y, t):
        return 2 * (1 - y * np.exp(-t))


class Absolute(Loss):
    def value(self, y, t):
        return np.abs(y - t)

    def derivative(self, y, t):
        return np.sign(t - y)


def counts(n, top):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, rng.poisson(top ** ((np.sin(X[:, 0]) + 1) / 2)).astype(float)


def noisy_classes(n, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    return X, np.sign(X[:, 0] + rng.normal(size=n))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("loss", "top", "shift"),
    [(Poisson(), 1e4, 0), (Poisson(), 1e7, 0), (Poisson(), 30, 1e4), (Tweedie(), 1e4, 0)],
)
def test_a_cost_with_a_log_link_reaches_its_optimum(loss, top, shift, fit_intercept):
    X, y = counts(200, top)
    y += shift
    model = KernelMarginRegressor(loss=loss, gamma=0.3, fit_intercept=fit_intercept).fit(X, y)
    coef, t = model.dual_coef_[0], model.predict(X)
    assert_allclose(t, rbf_kernel(X, gamma=0.3) @ coef + model.intercept_, atol=1e-8)
    assert (loss.derivative(y, t - 1e-3) <= -coef).all()
    assert (loss.derivative(y, t + 1e-3) >= -coef).all()
    assert not fit_intercept or abs(coef.sum()) < 1e-6 * np.abs(coef).sum()


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_identical_rows_of_both_classes_are_not_separable(solver):
    model = KernelMarginClassifier(0.01, loss="hard_margin", kernel="linear", solver=solver)
    with pytest.raises(ValueError, match="not separable"):
        model.fit(np.full((4, 1), 0.03), [0, 1, 1, 0])


def test_poisson_regression_agrees_with_a_general_optimiser():
    X, y = counts(1500, 1e4)
    design, penalised = np.column_stack([X, np.ones(len(y))]), np.array([1, 1, 1, 0])

    def gradient(w):
        return Poisson().derivative(y, design @ w) @ design + penalised * w

    expected = optimize.root(gradient, [0, 0, 0, np.log(y.mean())], tol=1e-12).x
    model = KernelMarginRegressor(loss=Poisson(), kernel="linear").fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_unit_of_y_only_shifts_a_fit_of_gamma_deviance(unit):
    X, y = counts(200, 1e3)
    plain, scaled = (KernelMarginRegressor(loss=Gamma()).fit(X, k * (y + 1)) for k in (1, unit))
    assert_allclose(scaled.predict(X), plain.predict(X) + np.log(unit), atol=1e-6)


@pytest.mark.parametrize("loss", ["absolute_error", Huber(), Huber() + Pinball(0.3), Absolute()])
@pytest.mark.parametrize(
    ("n", "options"),
    [(1200, {"kernel": "linear"}), (1200, {"n_basis": 20}), (150, {"solver": "primal"})],
)
def test_an_outlying_target_counts_as_any_other_on_its_side(loss, n, options):
    X, y = targets(n)
    model, predictions = KernelMarginRegressor(loss=loss, random_state=0, **options), []
    for y[0] in (10, 1e8):
        predictions.append(model.fit(X, y).predict(X))
    assert_allclose(*predictions, atol=model.tol * y[1:].std())


def test_a_quantile_on_a_basis_has_a_small_gap_on_precise_targets():
    X, y = targets(1500, noise=0.003)
    model = KernelMarginRegressor(1e-3, loss=Pinball(0.9), n_basis=100, random_state=0).fit(X, y)
    assert model.dual_gap_ < 1e-6
    residual = y - model.predict(X)
    assert np.mean(residual > 1e-7) <= 0.1 <= np.mean(residual > -1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("loss", "lam"), [("hinge", 1), ("squared_hinge", 1e-4), ("hinge", 1e4)])
def test_the_steps_do_not_grow_with_the_features(loss, lam, fit_intercept):
    X, y = noisy_classes(500, 170)
    model = KernelMarginClassifier(lam, loss=loss, kernel="linear", fit_intercept=fit_intercept)
    expected = model.set_params(solver="dual").fit(X, y).coef_
    assert_allclose(model.set_params(solver="primal").fit(X, y).coef_, expected, atol=1e-6)
    assert model.n_iter_[0] < 55


@pytest.mark.parametrize(
    "model",
    [
        KernelMarginClassifier(loss="log_loss"),
        KernelMarginClassifier(loss="log_loss", n_basis=150),
        KernelMarginRegressor(10, loss="squared_error"),
    ],
)
def test_a_fit_keeps_to_cache_size(model):
    X, y = noisy_classes(6000, 5)
    y = y if is_classifier(model) else X[:, :2] ** 2  # several targets share conjugate gradients
    tracemalloc.start()
    model.set_params(cache_size=10).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20 + 8 * X.nbytes


@pytest.mark.parametrize(
    ("loss", "seed"), [("log_loss", 0), ("squared_hinge", 0), ("squared_hinge", 1)]
)
def test_a_hessian_from_a_sample_that_misses_rare_columns_changes_nothing(loss, seed):
    """These are enough rows and columns for the Hessian to be that of a sample, and be reused."""
    X, y = noisy_classes(30_000, 450, seed)
    X[:, 5:] *= 30 * (np.random.default_rng(seed + 1).random((30_000, 445)) < 3e-4)
    X = sparse.csr_array(X)
    model = KernelMarginClassifier(0.01, loss=loss, kernel="linear", tol=1e-9).fit(X, y)
    expected = model.decision_function(X)
    assert_allclose(model.loss_.derivative(y, expected) @ X, -0.01 * model.coef_[0], atol=1e-5)
    assert_allclose(model.set_params(tol=1e-3).fit(X, y).decision_function(X), expected, atol=1e-3)
