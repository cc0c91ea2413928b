"""The statements of Kowalczyk, "Sparsity of data representation of optimal kernel machine and
leave-one-out estimator"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    COSTS,
    classes,
    coefficients,
    has_cost,
    kernel_matrix,
    name_of,
    named,
    output,
    refit_errors,
    refits,
    values,
)

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import Hinge, HuberHinge

powers_and_sums = pytest.mark.parametrize(
    "cost", named("squared_hinge", "hinge_1.5", "smooth_sum", "tube_1.5"), ids=name_of
)


@powers_and_sums
def test_theorem_2_2_the_expansion_is_unique(cost):
    X, y = cost.data(25)
    model = cost.machine(lam=0.1).fit(X, y)
    coef, order = coefficients(model, 25), np.random.default_rng(0).permutation(25)
    elsewhere = cost.machine(lam=10.0, solver="primal", warm_start=True).fit(X[order], y[order])
    elsewhere.set_params(lam=0.1).fit(X[order], y[order])
    assert_allclose(coefficients(elsewhere, 25), coef[order], atol=1e-6)
    f = output(model, X) - model.intercept_
    assert_allclose(np.linalg.solve(kernel_matrix(model, X, X), f), coef, atol=1e-8)


@powers_and_sums
def test_equation_7_a_coefficient_is_the_slope_of_its_cost(cost):
    X, y = cost.data(25)
    model = cost.machine(lam=0.1).fit(X, y)
    slope = cost.loss.derivative(y, values(model, X))
    assert_allclose(coefficients(model, 25), -slope / 0.1, atol=1e-6)


@powers_and_sums
def test_lemma_2_3_a_support_vector_has_cost_with_and_without_it(cost):
    X, y = cost.data(20, seed=1)
    model = cost.machine(lam=0.1).fit(X, y)
    assert 0 < len(model.support_) < 20
    assert_array_equal(model.support_, np.flatnonzero(has_cost(model, X, y)))
    assert_array_equal(model.support_, refit_errors(model, X, y))


@powers_and_sums
def test_corollary_2_4_every_support_vector_is_sensitive(cost):
    X, y = cost.data(20, seed=2)
    model = cost.machine(lam=0.1).fit(X, y)
    changes = [np.abs(output(fit, X) - output(model, X)).max() for fit in refits(model, X, y)]
    assert_array_equal(np.flatnonzero(np.array(changes) > 1e-7), model.support_)


@powers_and_sums
def test_corollary_2_5_the_leave_one_out_rate_is_the_share_of_support_vectors(cost):
    X, y = cost.data(20, seed=3)
    model = cost.machine(lam=0.3, kernel="poly").fit(X, y)
    rate = len(refit_errors(model, X, y)) / 20
    assert rate == len(model.support_) / 20 == model.margin_error(X, y) == model.loo_margin_error_


def simulate(model, label, n=20, n_runs=200):
    """Rates of each run: true with n - 1 rows, empirical and support with n, and wrong signs."""
    rng, rates = np.random.default_rng(0), []
    for _ in range(n_runs):
        X = rng.standard_normal((n + 200, 2))
        y = label(X[:, 0] + 0.3 * rng.standard_normal(len(X)))
        model.fit(X[: n - 1], y[: n - 1])
        true, wrong = model.margin_error(X[n:], y[n:]), np.mean(model.predict(X[n:]) != y[n:])
        model.fit(X[:n], y[:n])
        rates.append([true, model.margin_error(X[:n], y[:n]), len(model.support_) / n, wrong])
    return np.transpose(rates)


@pytest.fixture(scope="module")
def class_rates():
    return simulate(KernelMarginClassifier(0.1, gamma=0.2), np.sign)


def test_theorem_2_6_the_three_expectations_agree(class_rates):
    tube_rates = simulate(KernelMarginRegressor(0.1, epsilon=0.4, gamma=0.2), np.tanh)
    for true, empirical, support, _ in class_rates, tube_rates:
        assert_array_equal(empirical, support)
        standard_error = np.std(true - support) / np.sqrt(len(true))
        assert abs(true.mean() - support.mean()) < 3 * standard_error < 0.04
        assert 0.1 < true.mean() < 0.9


@pytest.mark.parametrize("cost", COSTS, ids=name_of)
def test_corollary_2_7_sparsity_needs_a_partially_insensitive_cost(cost):
    model = cost.machine(lam=0.1).fit(*cost.data(40, n_features=2))
    assert (len(model.support_) < 40) == cost.loss.partially_insensitive


def test_corollary_2_8_the_share_of_support_vectors_bounds_misclassification(class_rates):
    true, _, support, wrong = class_rates
    assert (wrong <= true).all()
    assert 0 < wrong.mean() < support.mean()


def test_section_3_huber_tends_to_the_hinge():
    X, y = classes(40)
    hinge = KernelMarginClassifier(0.3, loss=Hinge()).fit(X, y)
    distances = []
    for delta in 10.0 ** -np.arange(1, 7):
        huber = KernelMarginClassifier(0.3, loss=HuberHinge(delta)).fit(X, y)
        distances.append(np.abs(output(huber, X) - output(hinge, X)).max())
    assert (np.diff(np.log10(distances)) < -0.5).all()
    assert distances[-1] < 1e-5
    assert_array_equal(huber.margin_errors_, hinge.support_)
