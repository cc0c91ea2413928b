"""`n_basis`: the exact optimum within the span of a few rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    COST,
    COSTS,
    basis_features,
    classes,
    has_cost,
    kernel_matrix,
    name_of,
    named,
    objective,
    optimum,
    output,
    pair_values,
    refit_errors,
    refit_outputs,
    targets,
    uneven_weights,
)
from scipy import sparse
from sklearn.metrics import log_loss

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import Hinge


@pytest.mark.parametrize("cost", COSTS, ids=name_of)
def test_a_basis_as_large_as_the_rank_gives_the_exact_fit(cost):
    (X, y), weight = cost.data(40), uneven_weights(40)
    exact = cost.machine(kernel="poly", degree=2).fit(X, y, weight)
    model = cost.machine(kernel="poly", degree=2, n_basis=25, random_state=0).fit(X, y, weight)
    assert len(model.support_) == 10  # the monomials of three features, up to degree 2
    assert_allclose(output(model, X + 0.3), output(exact, X + 0.3), atol=1e-6)
    assert_array_equal(model.margin_errors_, exact.margin_errors_)
    assert model.loo_margin_error_ == pytest.approx(exact.loo_margin_error_)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_many_classes_share_a_full_basis_and_get_the_exact_fit(kernel, loss):
    X, y = classes(40, n_classes=4)
    model = KernelMarginClassifier(0.3, loss=loss, kernel=kernel)
    expected = pair_values(model.fit(X, y), X + 0.3), model.decision_function(X + 0.3)
    model.set_params(n_basis=1000, random_state=0).fit(X, y)
    assert model.dual_coef_.shape == (6, len(model.support_))
    assert_allclose(pair_values(model, X + 0.3), expected[0], atol=1e-6)
    assert_allclose(model.decision_function(X + 0.3), expected[1], atol=1e-6)


def test_a_rare_direction_is_found_among_many_rows():
    X, y = targets(30_000)
    X[1:, 2], y[0] = 0, 50
    model = KernelMarginRegressor(loss="squared_error", kernel="linear")
    expected = model.fit(X, y).coef_
    assert_allclose(model.set_params(n_basis=5, random_state=0).fit(X, y).coef_, expected)


@pytest.mark.parametrize(
    "cost", named("hinge", "kinked_sum", "log_loss", "tube", "pinball"), ids=name_of
)
@pytest.mark.parametrize("n", [100, 1200])
def test_the_fit_is_the_optimum_in_the_span_of_its_basis(cost, n):
    X, y = cost.data(n)
    model = cost.machine(lam=0.1, n_basis=12, random_state=0, tol=1e-3).fit(X, y)
    assert len(model.support_) == 12
    best = optimum(cost, basis_features(model, X), y, 0.1)
    assert objective(cost, model, X, y) == pytest.approx(best, rel=1e-6)
    assert_array_equal(model.margin_errors_, np.flatnonzero(has_cost(model, X, y)))


def test_error_falls_toward_the_exact_fits_as_the_basis_grows():
    (X, y), (X_new, y_new) = targets(800), targets(1000, seed=1)
    errors = [
        1 - KernelMarginRegressor(n_basis=m, random_state=0).fit(X, y).score(X_new, y_new)
        for m in (5, 20, 80, 250, None)
    ]
    assert errors[0] > errors[1] > errors[2] > errors[3]
    assert errors[3] == pytest.approx(errors[4], rel=0.005)


@pytest.mark.parametrize(
    ("name", "loo"),
    [
        ("squared_error", "approx"),
        ("hinge", "exact"),
        ("squared_tube", "exact"),
        ("hinge_3", "exact"),
    ],
)
def test_rows_are_left_out_with_the_basis_held_fixed(name, loo):
    cost = COST[name]
    X, y = cost.data(30)
    model = cost.machine(lam=0.2, n_basis=6, random_state=0, loo=loo).fit(X, y)
    features, linear = basis_features(model, X), cost.machine(lam=0.2, kernel="linear")
    found = model.loo_decision_function_ if cost.has_classes else model.loo_prediction_
    assert_allclose(found, refit_outputs(linear, features, y), atol=1e-6)
    assert model.loo_margin_error_ == len(refit_errors(linear, features, y)) / 30
    assert_allclose(model.margin_error_interval(), linear.fit(features, y).margin_error_interval())


def test_intervals_and_probabilities_are_calibrated():
    X_new, y_new = targets(3000, seed=1)
    model = KernelMarginRegressor(n_basis=40, loo="approx", random_state=0).fit(*targets(2000))
    low, high = model.predict_interval(X_new).T
    assert 0.88 < np.mean((low <= y_new) & (y_new <= high)) < 0.92

    (X, y), (X_new, y_new) = (classes(600, seed, n_classes=3) for seed in (0, 1))
    fits = (KernelMarginClassifier(probability=True, n_basis=m, random_state=0) for m in (60, None))
    sparse_fit, exact = (log_loss(y_new, fit.fit(X, y).predict_proba(X_new)) for fit in fits)
    assert sparse_fit == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_read_only_memory_map_gives_the_same_fit(tmp_path, dtype):
    X, y = targets(300)
    np.save(tmp_path / "X.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = KernelMarginRegressor(n_basis=20, random_state=0)
    expected = model.fit(X.astype(dtype), y).predict(mapped)
    assert_array_equal(model.fit(mapped, y).predict(mapped), expected)
    assert not np.shares_memory(model.support_vectors_, mapped)


def test_sparse_and_precomputed_input_give_the_same_fit():
    X, y = targets(100)
    model = KernelMarginRegressor(n_basis=15, random_state=0, gamma=0.5).fit(X, y)
    expected, K = model.predict(X), kernel_matrix(model, X, X)
    assert_allclose(model.fit(sparse.csr_array(X), y).predict(X), expected, atol=1e-8)
    assert_allclose(
        model.set_params(kernel="precomputed").fit(K, y).predict(K), expected, atol=1e-8
    )


def test_the_seed_picks_the_basis_among_the_rows_with_weight():
    X, y = targets(2000)  # of a few rows, every seed draws them all
    first, again, other = (
        KernelMarginRegressor(n_basis=10, random_state=seed).fit(X, y, np.arange(2000) >= 1000)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first.dual_coef_, again.dual_coef_)
    assert set(first.support_) != set(other.support_)
    assert first.support_.min() >= 1000


@pytest.mark.parametrize("seed", range(3))
def test_rows_can_be_left_out_where_the_curvature_is_huge(seed):
    X = (2 * np.random.default_rng(seed).normal(size=(400, 1))).round()
    y = X[:, 0] > 0
    model = KernelMarginClassifier(0.01, loss=Hinge(1.01), loo="approx")
    exact = model.fit(X, y).loo_score_
    model.set_params(n_basis=150, random_state=0)
    assert model.fit(X, y).loo_score_ == pytest.approx(exact, abs=0.05)
