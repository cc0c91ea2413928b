"""Fits of many rounds, held to the optimality conditions under another library's kernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from references import classes, meets_optimality_conditions, name_of, named, uneven_weights
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginClassifier

pytestmark = [pytest.mark.threads, pytest.mark.filterwarnings("error")]


@pytest.mark.parametrize(("lam", "fit_intercept"), [(1.0, False), (0.003, True)])
@pytest.mark.parametrize(
    "cost", named("hinge", "squared_hinge", "tube", "squared_tube", "huber"), ids=name_of
)
def test_blocks_solved_during_a_product_meet_tol_and_repeat(cost, lam, fit_intercept):
    """At the small lam, float32 errors outgrow tol on the way, and most rows are parked."""
    (X, y), weight = cost.data(2600, n_features=4), uneven_weights(2600)
    model = cost.machine(lam=lam, gamma=0.3, fit_intercept=fit_intercept, tol=1e-3)
    with threadpool_limits(2, "openmp"):
        first = model.fit(X, y, weight).dual_coef_
        assert_array_equal(model.fit(X, y, weight).dual_coef_, first)
    assert meets_optimality_conditions(model, X, y, weight)


def test_a_fit_that_is_cut_off_between_rounds_knows_its_errors():
    X, y = classes(2600, n_features=4)
    model = KernelMarginClassifier(0.01, max_iter=3)
    with threadpool_limits(2, "openmp"), pytest.warns(UserWarning, match="max_iter"):
        model.fit(X, y)
    assert_array_equal(model.margin_errors_, np.flatnonzero(y * model.decision_function(X) < 1))


@pytest.mark.parametrize("n_columns", [40, 600])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "chi2", "poly"])
def test_sparse_rows_with_few_columns_and_with_many(kernel, n_columns):
    """A block spreads out the first kind, and computes its rows as they are needed."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, n_columns), density=4 / n_columns, random_state=rng).toarray()
    y = np.sign(X @ rng.normal(size=n_columns) + 0.1)
    model = KernelMarginClassifier(0.1, kernel=kernel, gamma=0.3, degree=2, coef0=1.0)
    assert meets_optimality_conditions(model.fit(X, y), X, y)


@pytest.mark.parametrize("decimals", [0, 1])
def test_a_wide_kernel_on_rows_with_many_copies_meets_a_tight_tol(decimals):
    """Large coefficients cancel here, and copies repeat each other's float32 errors."""
    (cost,) = named("huber_tube")
    X, y = cost.data(2300, n_features=2, seed=240)
    model = cost.machine(lam=0.002, gamma=0.022, fit_intercept=False, tol=1e-5)
    assert meets_optimality_conditions(model.fit(X.round(decimals), y), X.round(decimals), y)
