"""Sparse text, many classes and a linear part, held to the optimality conditions."""

from itertools import combinations

import numpy as np
import pytest
from references import (
    classes,
    coefficients,
    meets_optimality_conditions,
    name_of,
    named,
    output,
    pair_values,
)
from scipy import sparse

from sklearn_kmargin import KernelMarginClassifier

pytestmark = pytest.mark.threads


@pytest.mark.parametrize(("fit_intercept", "lam"), [(True, 1.0), (True, 100.0), (False, 0.3)])
@pytest.mark.parametrize(
    "cost", named("hinge", "huber_hinge", "log_loss", "squared_tube", "pinball"), ids=name_of
)
def test_the_linear_kernel_on_wide_sparse_rows(cost, fit_intercept, lam):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1100, 1500), density=0.005, random_state=rng).tocsr()
    y = X @ rng.normal(size=1500) + 0.5
    y, weight = np.sign(y) if cost.has_classes else y, rng.uniform(0.5, 2, 1100)
    model = cost.machine(lam=lam, kernel="linear", fit_intercept=fit_intercept, tol=1e-3)
    assert meets_optimality_conditions(model.fit(X, y, weight), X, y, weight)
    model.set_params(warm_start=True, lam=1.1 * lam)
    assert meets_optimality_conditions(model.fit(X, y, weight), X, y, weight)


@pytest.mark.parametrize(
    ("loss", "lam", "fit_intercept"),
    [("hinge", 1.0, True), ("squared_hinge", 1.0, False), ("squared_hinge", 1e-3, True)],
)
def test_every_pair_of_many_classes_meets_tol(loss, lam, fit_intercept):
    """At the small lam, float32 is not precise enough for some of the pairs."""
    X, y = classes(1100, n_classes=5, noise=0.3)
    model = KernelMarginClassifier(lam, loss=loss, fit_intercept=fit_intercept).fit(X, y)
    values, coef = pair_values(model, X), np.zeros((4, len(y)))
    coef[:, model.support_] = model.dual_coef_
    for t, (a, b) in zip(values.T, combinations(range(5), 2), strict=True):
        rows, sign = (y == a) | (y == b), np.where(y == a, 1.0, -1.0)
        slope = -lam * np.where(y == a, coef[b - 1], coef[a])[rows]
        low, high = (model.loss_.derivative(sign, t + shift)[rows] for shift in (-1e-3, 1e-3))
        assert ((low - 1e-12 <= slope) & (slope <= high + 1e-12)).all()
        assert not fit_intercept or abs(slope.sum()) < 1e-9 * np.abs(slope).sum()


@pytest.mark.parametrize("lam", [0.5, 6.0])
@pytest.mark.parametrize(
    "cost", named("squared_hinge", "log_loss", "squared_error", "squared_tube"), ids=name_of
)
def test_a_linear_part_on_many_rows(cost, lam):
    (X, y), gamma = cost.data(2100, n_features=12), np.repeat([0.5, 0.0], [3, 9])
    model = cost.machine(lam=lam, kernel="matern12", gamma=gamma, linear_weight=0.2, tol=1e-3)
    t, slope = output(model.fit(X, y), X), -lam * coefficients(model, len(y))
    assert (cost.loss.derivative(y, t - 1e-3) <= slope).all()
    assert (cost.loss.derivative(y, t + 1e-3) >= slope).all()
    assert abs(slope.sum()) < 1e-7 * np.abs(slope).sum()
