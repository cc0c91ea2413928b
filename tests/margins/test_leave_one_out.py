"""`loo="exact"` and `loo="approx"` against n real refits."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    COST,
    COSTS,
    classes,
    kernel_matrix,
    name_of,
    named,
    output,
    refit_outputs,
    refits,
    targets,
    uneven_weights,
    values,
    with_copies,
)
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import accuracy_score, r2_score
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.preprocessing import KernelCenterer, scale

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._margins import refits as exact

pytestmark = pytest.mark.filterwarnings("ignore:.*copies of other rows")

BOXED = named("hinge", "squared_hinge", "huber_hinge", "hard_margin") + named(
    "tube", "squared_tube", "huber_tube", "absolute", "pinball"
)
both_methods = pytest.mark.parametrize("loo", ["approx", "exact"])


def left_out(model):
    return getattr(model, "loo_decision_function_", model.loo_prediction_)


def assert_equals_refits(model, X, y, weight=None):
    expected = refit_outputs(model, X, y, weight)
    assert_allclose(left_out(model.fit(X, y, weight)), expected, atol=1e-6)


def count_warm_refits(model, X, y):
    """Or more. Each ends by asking the kernel for the one row that it left out."""

    def single_rows_asked_for(loo):
        asked, too_small_for_the_matrix = [], 8 * len(y) ** 2 / 2**20

        def kernel(A, B):
            asked.extend(rows.tobytes() for rows in (A, B) if len(rows) == 1)
            return np.exp(-model.gamma * cdist(A, B, "sqeuclidean"))

        params = {"kernel": kernel, "loo": loo, "cache_size": too_small_for_the_matrix}
        clone(model).set_params(**params).fit(X, y)
        return Counter(asked)

    return len(single_rows_asked_for("exact") - single_rows_asked_for(None))


@pytest.mark.parametrize("cost", [c for c in COSTS if c.name != "user_sum"], ids=name_of)
def test_exact_equals_real_refits(cost):
    model = cost.machine(lam=0.2, loo="exact", tol=1e-3)
    assert_equals_refits(model, *cost.data(12), uneven_weights(12))


@pytest.mark.parametrize("cost", BOXED, ids=name_of)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_generic_data_is_left_out_by_homotopy_alone(cost, fit_intercept):
    model = cost.machine(lam=0.1, loo="exact", fit_intercept=fit_intercept)
    assert_equals_refits(model, *cost.data(30), uneven_weights(30))
    assert not count_warm_refits(model, *cost.data(200))


@pytest.mark.parametrize("cost", BOXED, ids=name_of)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_exact_equals_real_refits_on_degenerate_data(cost, kernel):
    X, y = with_copies(*cost.data(14, n_features=2), 5)
    X = np.round(X) if cost.formula else X
    assert_equals_refits(cost.machine(lam=0.3, loo="exact", kernel=kernel), X, np.round(y))


@pytest.mark.parametrize("cost", named("hinge", "tube"), ids=name_of)
@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_copies_of_rows_do_not_stop_the_homotopy(cost, solver):
    X, y = with_copies(*cost.data(30), 12)
    model = cost.machine(lam=0.1, loo="exact", solver=solver).fit(X, y)
    assert not count_warm_refits(model, X, y)
    assert_allclose(
        left_out(model), refit_outputs(model.set_params(solver="dual"), X, y), atol=1e-6
    )


@pytest.mark.parametrize("cost", named("hinge", "squared_tube"), ids=name_of)
def test_warm_refits_stand_in_for_the_homotopy(cost, monkeypatch, capsys):
    monkeypatch.setattr(exact, "HOMOTOPY_ROWS", 0)
    model = cost.machine(lam=0.1, loo="exact")
    assert_equals_refits(model, *cost.data(25))
    assert count_warm_refits(model, *cost.data(25)) >= (n_support := len(model.support_))
    model.set_params(verbose=True).fit(*cost.data(25))
    assert f"{n_support}/{n_support}" in capsys.readouterr().err.rsplit("leave-one-out")[-1]
    assert n_support < 25


@pytest.mark.parametrize(
    ("loss", "loo"), [("hinge", "exact"), ("squared_hinge", "exact"), ("squared_error", "approx")]
)
def test_many_classes_equal_real_refits(loss, loo):
    (X, y), weight = classes(20, n_classes=4), uneven_weights(20)
    model = KernelMarginClassifier(0.3, loss=loss, gamma=0.5, loo=loo, class_weight={"c": 2.0})
    labels = np.array(list("abcd"))[y]
    assert_equals_refits(model, X, labels, weight)
    assert_array_equal(model.loo_prediction_, model.classes_[left_out(model).argmax(axis=1)])
    score = accuracy_score(labels, model.loo_prediction_, sample_weight=weight)
    assert model.loo_score_ == pytest.approx(score)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_approx_is_exact_for_squared_error(kernel, fit_intercept):
    (X, y), weight = with_copies(*targets(15), 4), uneven_weights(19)
    model = COST["squared_error"].machine(kernel=kernel, fit_intercept=fit_intercept, loo="approx")
    assert_equals_refits(model, X + 1, y, weight)
    score = r2_score(y, model.loo_prediction_, sample_weight=weight)
    assert model.loo_score_ == pytest.approx(score)


@pytest.mark.parametrize("cost", BOXED, ids=name_of)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_approx_is_exact_where_no_other_row_changes_its_role(cost, kernel):
    X, y = cost.data(30, n_features=3 if kernel == "rbf" else 12)
    model = cost.machine(lam=0.5, loo="approx", kernel=kernel).fit(X, y)

    def roles(fit, rows):
        t = values(fit, X[rows])
        return [np.sign(cost.loss.derivative(y[rows], t + shift)) for shift in (-1e-7, 1e-7)] + [
            cost.loss.curvature(y[rows], t) > 0
        ]

    n_checked = 0
    for row, fit in enumerate(refits(model, X, y)):
        rest = np.arange(30) != row
        if np.array_equal(roles(fit, rest), roles(model, rest)):
            assert left_out(model)[row] == pytest.approx(output(fit, X[[row]])[0], abs=1e-6)
            n_checked += 1
    assert n_checked


@pytest.mark.parametrize(
    "cost", named("log_loss", "hinge_3", "network_3", "user_tube"), ids=name_of
)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_approx_is_one_newton_step(cost, kernel):
    (X, y), weight = cost.data(25), uneven_weights(25)
    model = cost.machine(lam=0.5, loo="approx", kernel=kernel).fit(X, y, weight)
    K, t = kernel_matrix(model, X, X), values(model, X)
    slope, bend = (weight * f(y, t) / 0.5 for f in (cost.loss.derivative, cost.loss.curvature))
    for row in range(25):
        # In the coefficients and b: coef + bend * (change of t) + slope = 0, without this row.
        others = np.arange(25) != row
        d, design = bend * others, np.column_stack([K, np.ones(25)])
        system = np.vstack([np.eye(25, 26) + d[:, None] * design, np.append(np.ones(25), 0)])
        solution = np.linalg.solve(system, np.append(d * t - slope * others, 0))
        assert left_out(model)[row] == pytest.approx(design[row] @ solution, abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "lam", "median", "most"),
    [
        ("squared_hinge", 1.0, 0.001, 0.008),
        ("squared_hinge", 0.1, 0.002, 0.12),
        ("hinge", 1.0, 0.012, 0.24),
        ("squared_epsilon_insensitive", 1.0, 0.001, 0.027),
        ("squared_epsilon_insensitive", 0.1, 0.002, 0.15),
        ("epsilon_insensitive", 1.0, 0.021, 0.21),
    ],
)
def test_approx_is_close_on_real_data(loss, lam, median, most):
    if "hinge" in loss:
        model, (X, y) = KernelMarginClassifier(lam, loss=loss), load_breast_cancer(return_X_y=True)
    else:
        model = KernelMarginRegressor(lam, loss=loss, epsilon=0.25)
        X, y = map(scale, load_diabetes(return_X_y=True))
    X = scale(X)
    approx, truth = (left_out(model.set_params(loo=m).fit(X, y)) for m in ("approx", "exact"))
    errors = np.abs(approx - truth)[model.support_]
    assert np.median(errors) < median
    assert np.quantile(errors, 0.95) < most


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_approx_lets_a_copy_stand_in_for_a_row_on_the_margin(solver):
    X, y = with_copies(*classes(12, noise=0), 12)
    assert_equals_refits(COST["hard_margin"].machine(loo="approx", solver=solver), X, y)


@both_methods
@pytest.mark.parametrize("cost", named("hinge", "squared_tube"), ids=name_of)
def test_a_row_without_weight_gets_the_models_own_value(cost, loo):
    X, y = cost.data(30)
    model = cost.machine(loo=loo).fit(X, y, np.arange(30) >= 8)
    rest = cost.machine(loo=loo).fit(X[8:], y[8:])
    assert_allclose(left_out(model), np.append(output(rest, X[:8]), left_out(rest)), atol=1e-9)
    assert model.loo_score_ == pytest.approx(rest.loo_score_)


@both_methods
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("probability", [False, True])
def test_the_only_row_of_a_class_is_an_error(loo, n_classes, probability):
    X, _ = classes(15)
    y = np.arange(15) % (n_classes - 1)
    X[0], y[0] = 9, 7
    model = KernelMarginClassifier(0.01, gamma=0.5, loo=loo, probability=probability).fit(X, y)
    assert model.loo_prediction_[0] != 7
    assert np.isfinite(model.loo_decision_function_).all()
    assert 0 in model.support_


def test_clipping_applies_to_left_out_predictions():
    X, y = targets(20)
    free, clipped = (
        KernelMarginRegressor(1e-3, kernel="poly", loo="approx", clip=clip).fit(X, y)
        for clip in (False, True)
    )
    assert np.abs(free.loo_prediction_).max() > np.abs(y).max()
    assert_array_equal(clipped.loo_prediction_, free.loo_prediction_.clip(y.min(), y.max()))


@pytest.mark.parametrize("loss", ["squared_error", "squared_epsilon_insensitive"])
def test_a_factor_that_does_not_fit_is_refused_with_the_way_out(loss, free_memory):
    free_memory(3e5)
    X, y = targets(400)
    model = KernelMarginRegressor(loss=loss, loo="approx")
    with pytest.raises(MemoryError, match=r'loo="local".*cv=5.*n_basis'):
        model.fit(X, y)
    assert not hasattr(model, "support_")
    assert model.set_params(n_basis=20, random_state=0).fit(X, y).loo_score_ > 0


@pytest.mark.filterwarnings("ignore:The kernel matrix is not positive")
@both_methods
@pytest.mark.parametrize("cost", named("hinge", "squared_tube", "squared_error"), ids=name_of)
def test_a_conditionally_definite_kernel_gives_the_results_of_the_centred_one(cost, loo):
    X = np.random.default_rng(0).dirichlet(np.ones(8), 100)
    y = np.sin(9 * X[:, 0]) + targets(100)[1] / 5
    y, K = y > 0.5 if cost.has_classes else y, additive_chi2_kernel(X)
    ours, centred = (
        cost.machine(lam=0.1, kernel="precomputed", loo=loo).fit(matrix, y)
        for matrix in (K, KernelCenterer().fit_transform(K))
    )
    assert_allclose(left_out(ours), left_out(centred), atol=1e-6)
    assert ours.loo_margin_error_bounds_ == centred.loo_margin_error_bounds_


def test_many_classes_need_no_table_of_all_rows_and_pairs():
    X, y = classes(400, n_classes=100)
    model = KernelMarginClassifier(loss="squared_error", gamma=0.5, loo="approx", cache_size=8)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(y) * len(model.intercept_)
    refit = clone(model).set_params(loo=None).fit(X[:-1], y[:-1])
    assert_allclose(left_out(model)[-1], output(refit, X[-1:])[0], atol=1e-6)


@pytest.mark.parametrize(("loo", "rtol"), [("approx", 0.1), ("exact", 1e-5)])
def test_counts_are_left_out_in_their_own_units(loo, rtol):
    X, log_mean = targets(25)
    y = np.random.default_rng(0).poisson(20 * np.exp(log_mean))
    model = KernelMarginRegressor(30, loss="poisson", gamma=0.5, tol=1e-7, loo=loo).fit(X, y)
    assert_allclose(model.loo_prediction_, refit_outputs(model, X, y), rtol=rtol)
    assert model.loo_score_ == pytest.approx(r2_score(y, model.loo_prediction_))
