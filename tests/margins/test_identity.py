"""Support vectors, margin errors and leave-one-out margin errors, against n real refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    COST,
    KINKED,
    SMOOTH,
    classes,
    has_cost,
    name_of,
    named,
    refit_errors,
    targets,
    uneven_weights,
    values,
    with_copies,
)

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import Huber

solvers = pytest.mark.parametrize("solver", ["dual", "primal"])

pytestmark = pytest.mark.filterwarnings("ignore:.*of the rows are copies")


def assert_identity(model, X, y, weight=None):
    left_out = refit_errors(model.fit(X, y, weight), X, y, weight)
    assert_array_equal(model.support_, left_out)
    assert_array_equal(model.margin_errors_, left_out)
    assert_array_equal(np.flatnonzero(has_cost(model, X, y)), left_out)
    rate = np.average(np.isin(np.arange(len(y)), left_out), weights=weight)
    rates = model.train_margin_error_, model.loo_margin_error_, *model.loo_margin_error_bounds_
    assert_allclose(rates, rate)
    assert model.margin_error(X, y, weight) == pytest.approx(rate)


def assert_bracket(model, X, y):
    """Returns the refits' rate."""
    rate = len(refit_errors(model.fit(X, y), X, y)) / len(y)
    low, high = model.loo_margin_error_bounds_
    assert low <= rate <= high
    assert model.set_params(loo="exact").fit(X, y).loo_margin_error_ == rate
    return rate


@pytest.mark.parametrize("cost", SMOOTH, ids=name_of)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_three_sets_are_one_for_a_differentiable_cost(cost, fit_intercept):
    X, y = with_copies(*cost.data(14, n_features=2), 3)
    model = cost.machine(lam=0.1, fit_intercept=fit_intercept, tol=1e-3)
    assert_identity(model, X, y, uneven_weights(len(y)))
    assert (len(model.support_) < len(y)) == ("sparse" in cost.traits)


@pytest.mark.parametrize("cost", named("squared_hinge", "huber_hinge", "hinge_3"), ids=name_of)
def test_the_three_sets_are_one_for_three_weighted_classes(cost):
    X, y = with_copies(*classes(18, n_features=1, n_classes=3, noise=0.1), 2)
    model = cost.machine(lam=0.05, class_weight={0: 3.0})
    assert_identity(model, X, y, uneven_weights(len(y)))
    assert len(model.support_) < len(y)


@pytest.mark.parametrize("cost", named("squared_hinge", "squared_tube"), ids=name_of)
def test_the_three_sets_are_one_with_more_rows_than_dimensions(cost):
    X, y = cost.data(25)
    assert_identity(cost.machine(kernel="linear"), np.round(X), y)


@pytest.mark.parametrize("cost", [c for c in KINKED if "user" not in c.name], ids=name_of)
def test_a_kinked_cost_on_generic_data_has_a_certain_count(cost):
    X, y = cost.data(15)
    model = cost.machine(lam=0.2).fit(X, y)
    assert_array_equal(model.support_, refit_errors(model, X, y))
    assert model.loo_margin_error_bounds_ == (model.loo_margin_error_,) * 2


@pytest.mark.parametrize("cost", named("hinge", "hard_margin", "tube", "pinball"), ids=name_of)
@solvers
def test_copies_of_rows_on_the_margin_part_the_bounds(cost, solver):
    model = cost.machine(lam=0.1, solver=solver)
    assert_bracket(model, *with_copies(*cost.data(10), 5))
    assert np.diff(model.loo_margin_error_bounds_) > 0


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@solvers
def test_a_copied_row_leaves_only_itself_in_doubt(kernel, solver):
    X, y = classes(20)
    model = COST["hinge"].machine(lam=0.01, kernel=kernel, solver=solver).fit(X, y)
    copied, n_support = model.support_[0], len(model.support_)
    assert_bracket(model, np.vstack([X, X[copied]]), np.append(y, y[copied]))
    assert model.loo_margin_error_bounds_[0] == (n_support - 1) / 21


@pytest.mark.parametrize("cost", named("hinge", "tube"), ids=name_of)
@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_hold_on_integer_data(cost, seed):
    X, y = cost.data(20, seed, n_features=2)
    assert_bracket(cost.machine(kernel="linear"), np.round(X), np.round(y))


@pytest.mark.parametrize("cost", named("hinge", "tube"), ids=name_of)
@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_hold_with_no_free_support_vector(cost, seed):
    assert_bracket(cost.machine(lam=100.0), *cost.data(14, seed))


@solvers
def test_huber_with_a_loose_intercept_has_more_errors_than_support_vectors(solver):
    X, y = np.arange(4.0)[:, None], np.array([-3, 3, 0.4, -0.4])
    model = KernelMarginRegressor(100.0, loss=Huber(1, 0.5), gamma=1.0, solver=solver)
    assert assert_bracket(model, X, y) == 1
    assert_array_equal(model.support_, [0, 1])
    assert model.loo_margin_error_bounds_ == (0.5, 1)


@solvers
@pytest.mark.filterwarnings("ignore:Every target lies inside the tube")
def test_a_tube_that_holds_every_target_has_up_to_two_errors(solver):
    X, y = np.arange(5.0)[:, None], np.array([-0.9, 0, 0.1, 0.2, 1.0])
    model = KernelMarginRegressor(epsilon=1.0, gamma=1.0, solver=solver)
    assert assert_bracket(model, X, y) == 0.4
    assert model.loo_margin_error_bounds_ == (0, 0.4)
    assert len(model.support_) == 0
    assert_allclose(model.intercept_, 0.05, atol=1e-7)


@solvers
@pytest.mark.filterwarnings("ignore:Every target lies inside the tube")
def test_a_tube_that_just_holds_every_target_is_held_by_the_outermost(solver):
    X, y = np.arange(5.0)[:, None], np.array([0.0, 1, 0, -1, 0])
    model = KernelMarginRegressor(loss="epsilon_insensitive", epsilon=1.0, gamma=1.0, solver=solver)
    assert assert_bracket(model, X, y) == 0.4


@solvers
def test_the_hinges_margin_errors_leave_out_its_free_support_vectors(solver):
    X, y = classes(60)
    model = COST["hinge"].machine(lam=0.2, solver=solver).fit(X, y)
    assert_array_equal(model.margin_errors_, np.flatnonzero(y * values(model, X) < 1 - 1e-7))
    at_bound = np.isclose(np.abs(model.dual_coef_[0]), 5)
    assert 0 < at_bound.sum() < len(at_bound)
    assert_array_equal(model.margin_errors_, model.support_[at_bound])


@solvers
def test_a_row_on_the_margin_at_its_bound_is_a_margin_error(solver):
    model = KernelMarginClassifier(2.0, loss="hinge", kernel="linear", solver=solver)
    model.fit([[-1.0], [1.0], [3.0]], [0, 1, 1])
    assert_allclose(model.dual_coef_, [[-0.5, 0.5]])
    assert_array_equal(model.margin_errors_, [0, 1])


@solvers
def test_the_hard_margin_has_no_margin_errors(solver):
    model = COST["hard_margin"].machine(solver=solver).fit(*classes(40, noise=0))
    assert len(model.margin_errors_) == model.train_margin_error_ == 0
    assert model.loo_margin_error_ == len(model.support_) / 40 > 0


@pytest.mark.parametrize("cost", named("squared_hinge", "hinge", "tube_1.5", "tube"), ids=name_of)
def test_margin_errors_of_a_rough_fit_are_right_outside_tol(cost):
    X, y = cost.data(1500)
    model = cost.machine(tol=0.01, cache_size=1).fit(X, y)
    t, is_error = values(model, X), np.isin(np.arange(1500), model.margin_errors_)
    excess = 1 - y * t if cost.has_classes else (np.abs(y - t) - 0.3) / y.std()
    assert is_error[excess > 0.01].all()
    assert not is_error[excess < -0.01].any()
    if "smooth" in cost.traits:
        assert_array_equal(model.margin_errors_, model.support_)


def test_rows_without_weight_count_nowhere():
    X, y = targets(40)
    model = KernelMarginRegressor().fit(X, y, np.arange(40) >= 10)
    rest = KernelMarginRegressor().fit(X[10:], y[10:])
    assert_array_equal(model.margin_errors_, rest.margin_errors_ + 10)
    assert model.loo_margin_error_ == rest.loo_margin_error_


def test_margin_error_counts_new_rows_with_positive_cost():
    (X, y), (X_new, y_new) = classes(60, n_classes=4), classes(50, seed=1, n_classes=4)
    model, weight = KernelMarginClassifier(0.02).fit(X, y), uneven_weights(50)
    expected = np.average(has_cost(model, X_new, y_new), weights=weight)
    assert model.margin_error(X_new, y_new, weight) == pytest.approx(expected)
    assert np.average(model.predict(X_new) != y_new, weights=weight) <= expected < 1
    assert model.margin_error(X_new, y_new + 10) == 1
