"""Every solver reaches the optimum: by cvxpy on small problems, by its conditions on large ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    COST,
    COSTS,
    classes,
    coefficients,
    features_of,
    kernel_matrix,
    meets_optimality_conditions,
    name_of,
    named,
    objective,
    optimum,
    output,
    targets,
    uneven_weights,
    values,
    with_copies,
)
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._estimators.access import model_of
from sklearn_kmargin._kernels import Kernel
from sklearn_kmargin._solvers import Stack
from sklearn_kmargin.losses import EpsilonInsensitive, HardMargin, Hinge


def with_solvers(costs):
    cases = [pytest.param(c, s, id=f"{c.name}-{s}") for c in costs for s in c.solvers]
    return pytest.mark.parametrize(("cost", "solver"), cases)


@pytest.mark.parametrize("cost", COSTS, ids=name_of)
@pytest.mark.parametrize(
    ("kernel", "lam", "fit_intercept"),
    [("rbf", 0.05, True), ("poly", 3.0, False), ("linear", 0.5, True)],
)
def test_every_solver_agrees_with_cvxpy_at_the_default_tol(cost, kernel, lam, fit_intercept):
    X, y = with_copies(*cost.data(30), 4)
    weight = uneven_weights(len(y))
    settings = {"kernel": kernel, "lam": lam, "fit_intercept": fit_intercept, "tol": 1e-3}
    first, *others = [cost.machine(solver=s, **settings).fit(X, y, weight) for s in cost.solvers]
    best = optimum(cost, features_of(kernel_matrix(first, X, X)), y, lam, weight, fit_intercept)
    for model in first, *others:
        assert objective(cost, model, X, y, weight) == pytest.approx(best, rel=1e-6)
        assert model.dual_gap_ < 1e-6
        assert_allclose(output(model, X + 0.3), output(first, X + 0.3), atol=1e-6)


@pytest.mark.parametrize("power", [1 + 1e-9, 1.001, 1.05, 1.2])
@pytest.mark.parametrize("lam", [0.01, 1.0])
def test_powers_just_above_one_converge(power, lam):
    for model, (X, y) in [
        (KernelMarginClassifier(lam, loss=Hinge(power), tol=1e-8), classes(60)),
        (KernelMarginRegressor(lam, loss=EpsilonInsensitive(0.2, power), tol=1e-8), targets(60)),
        (KernelMarginRegressor(lam, loss=EpsilonInsensitive(0, power), tol=1e-8), targets(60)),
    ]:
        assert meets_optimality_conditions(model.fit(X, y), X, y)
        assert_array_equal(model.support_, model.margin_errors_)


@pytest.mark.parametrize("cost", [c for c in COSTS if "dual" not in c.traits], ids=name_of)
def test_the_dual_solver_names_the_one_that_can(cost):
    with pytest.raises(ValueError, match=r'solver="dual" cannot fit .* solver="primal"'):
        cost.machine(solver="dual").fit(*cost.data(10))


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_the_hard_margin_refuses_classes_that_overlap(solver):
    X, y = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), [0, 0, 1, 1]
    with pytest.raises(ValueError, match="not separable"):
        KernelMarginClassifier(loss="hard_margin", kernel="linear", solver=solver).fit(X, y)


def test_the_hard_margin_can_be_one_term_of_a_sum():
    X, y = classes(30, noise=0)
    model = KernelMarginClassifier(5.0, loss=HardMargin() + Hinge(2, -1), tol=1e-7).fit(X, y)
    assert (y * model.decision_function(X)).min() == pytest.approx(1)
    assert meets_optimality_conditions(model, X, y)


@with_solvers(
    named("hinge", "squared_hinge", "hard_margin", "hinge_1.5", "log_loss", "user_kinked")
    + named("tube", "huber_tube", "squared_error", "pinball")
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_problem_larger_than_the_cache_is_solved_to_tol(cost, solver, fit_intercept):
    X, y = cost.data(1100)
    weight = uneven_weights(len(y))
    model = cost.machine(solver=solver, fit_intercept=fit_intercept, tol=1e-3, cache_size=1)
    assert meets_optimality_conditions(model.fit(X, y, weight), X, y, weight)


@with_solvers(named("hinge", "squared_tube"))
def test_a_tol_beyond_float32_is_met(cost, solver):
    X, y = cost.data(1100)
    model = cost.machine(solver=solver, tol=1e-9, cache_size=1).fit(X, y)
    assert meets_optimality_conditions(model, X, y)


@with_solvers(named("hinge", "squared_tube"))
@pytest.mark.parametrize("kernel", ["rbf", lambda X, Z: rbf_kernel(X, Z, 0.01)], ids=["rbf", "own"])
def test_a_costly_kernel_whose_rows_are_partly_cached_is_solved_to_tol(cost, solver, kernel):
    X, y = cost.data(1100, n_features=70)
    model = cost.machine(solver=solver, kernel=kernel, gamma=0.01, tol=1e-3, cache_size=4)
    assert meets_optimality_conditions(model.fit(X, y), X, y)


@pytest.mark.parametrize(
    "cost", named("hinge", "squared_hinge", "log_loss", "tube", "pinball"), ids=name_of
)
def test_the_linear_kernel_on_many_rows_is_solved_to_tol(cost):
    X, y = cost.data(3000, n_features=8)
    model = cost.machine(kernel="linear", tol=1e-3).fit(X + 3, y)
    assert meets_optimality_conditions(model, X + 3, y)
    assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-6)


@with_solvers(named("hinge", "squared_tube", "log_loss"))
def test_a_warm_start_from_another_problem_reaches_the_same_optimum(cost, solver):
    X, y = cost.data(60)
    warm = cost.machine(solver=solver, lam=0.01, warm_start=True).fit(*cost.data(60, seed=1))
    warm.set_params(lam=0.5).fit(X, y)
    assert_allclose(output(warm, X), output(cost.machine(lam=0.5).fit(X, y), X), atol=1e-6)


# -c*(-slope) of each cost, for slope = lam * coef.
DUAL_TERMS = {
    "hinge": lambda y, s: y * s,
    "squared_hinge": lambda y, s: y * s - s**2 / 4,
    "hinge_1.5": lambda y, s: y * s - 4 / 27 * np.abs(s) ** 3,
    "log_loss": lambda y, s: -xlogy(y * s, y * s) - xlogy(1 - y * s, 1 - y * s),
    "tube": lambda y, s: y * s - 0.3 * np.abs(s),
}


def independent_gap(cost, model, X, y):
    coef = coefficients(model, len(y))
    norm = coef @ (values(model, X) - model.intercept_[0])
    dual = DUAL_TERMS[cost.name](y, model.lam * coef).sum() - model.lam / 2 * norm
    return 1 - dual / objective(cost, model, X, y)


@with_solvers(named(*DUAL_TERMS))
def test_dual_gap_is_the_relative_duality_gap(cost, solver):
    X, y = cost.data(1500)
    model = cost.machine(solver=solver, lam=0.3, tol=0.03, cache_size=1).fit(X, y)
    assert model.dual_gap_ == pytest.approx(independent_gap(cost, model, X, y), rel=0.05, abs=1e-6)


def test_an_unfinished_fit_warns_and_reports_its_gap():
    cost = COST["hinge"]
    X, y = cost.data(1100)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = cost.machine(max_iter=2, cache_size=1, solver="dual").fit(X, y)
    assert model.dual_gap_ > 0.01
    assert model.dual_gap_ == pytest.approx(independent_gap(cost, model, X, y), rel=1e-6)


@pytest.mark.parametrize("solver", ["dual", "primal"])
@pytest.mark.parametrize("loss", ["pinball", "squared_error"])
def test_a_constant_target_has_no_support_vectors(loss, solver):
    X = np.random.default_rng(0).standard_normal((30, 3))
    model = KernelMarginRegressor(loss=loss, solver=solver).fit(X, np.full(30, 0.1))
    assert (len(model.support_), model.train_margin_error_, model.dual_gap_) == (0, 0, 0)
    np.testing.assert_allclose(model.predict(X), 0.1, atol=1e-9)


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_targets_on_the_edge_of_the_tube_need_no_support_vectors(power):
    X, y = np.random.default_rng(7).standard_normal((8, 3)).round(), [0, -1, -1, -1, 0, 1, 0, -1]
    model = KernelMarginRegressor(
        loss=EpsilonInsensitive(1, power), kernel="linear", solver="primal"
    )
    with pytest.warns(UserWarning, match="inside the tube"):
        model.fit(X, y)
    np.testing.assert_allclose(model.predict(X), 0, atol=model.tol)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "huber_hinge"])
@pytest.mark.parametrize("lam", [0.01, 1, 100])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_pairs_solved_together_equal_pairs_fitted_alone(loss, lam, kernel):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(6), [3, 5, 5, 9, 14, 20]))
    X = (rng.standard_normal((6, 4))[y] + rng.standard_normal((len(y), 4))).round(1)
    X[-3:] = X[:3]
    options = {"loss": loss, "kernel": kernel, "gamma": 0.3}
    together = KernelMarginClassifier(lam, **options).fit(X, y)

    errors = set()
    for index, (first, second) in enumerate(zip(*np.triu_indices(6, 1), strict=True)):
        rows = np.flatnonzero((y == first) | (y == second))
        alone = KernelMarginClassifier(lam, **options).fit(X[rows], y[rows] == first)
        np.testing.assert_allclose(
            model_of(together).evaluate(X)[:, index], alone.decision_function(X), atol=1e-7
        )
        errors.update(rows[alone.margin_errors_])
    # Copies on a hinge's margin can share their coefficient in any way.
    assert errors ^ set(together.margin_errors_) <= {0, 1, 2, *range(len(y) - 3, len(y))}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_that_mirrors_shared_rows_equals_the_plain_one(dtype):
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((1500, 4)), rng.standard_normal(1500) * (rng.random(1500) < 0.8)
    targets = rng.permutation(1500)[:1100]
    found = Kernel("rbf", 0.3).gram(X).apply(coef, targets, dtype)
    expected = coef @ rbf_kernel(X, X[targets], gamma=0.3)
    assert_allclose(found, expected, atol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("cost", named("hinge", "squared_hinge", "squared_tube"), ids=name_of)
def test_many_rounds_in_float32_at_a_small_lam_meet_tol(cost):
    X, y = cost.data(2500)
    model = cost.machine(lam=0.01, tol=1e-3, solver="dual").fit(X, y)
    assert meets_optimality_conditions(model, X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_bulk_test_of_independence_agrees_with_the_rank(fit_intercept):
    rng = np.random.default_rng(0)
    X, members, among = (
        rng.standard_normal((12, 4)),
        rng.integers(12, size=600),
        rng.random(600) < 0.7,
    )
    stack = Stack(
        gram=Kernel("linear").gram(X),
        members=members,
        bounds=np.arange(0, 601, 6),
        y=np.ones(600),
        weight=np.ones(600),
        lam=1.0,
        loss=Hinge(),
        fit_intercept=fit_intercept,
    )
    features = np.column_stack([X, np.full(12, fit_intercept)])
    chosen = [members[stack.part(i)][among[stack.part(i)]] for i in range(100)]
    expected = [
        not len(rows) or np.linalg.matrix_rank(features[rows]) == len(rows) for rows in chosen
    ]
    assert 10 < sum(expected) < 90
    assert_array_equal(stack.plainly_independent(among), expected)


@pytest.mark.filterwarnings("ignore:Every target lies inside the tube")
def test_a_warm_start_that_loses_all_support_vectors_centres_the_intercept():
    (cost,) = named("huber_tube")
    X, y = cost.data(6, 173)
    model = cost.machine(kernel="poly", lam=0.3, tol=1e-4, warm_start=True)
    assert len(model.fit(X, y, [1, 1, 1, 0, 1, 1]).support_)
    kept = y[[0, 2, 5]]
    assert not len(model.fit(X, y, [1, 0, 1, 0, 0, 1]).support_)
    assert model.intercept_[0] == pytest.approx((kept.min() + kept.max()) / 2)
