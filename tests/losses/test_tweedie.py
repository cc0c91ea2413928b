"""The Tweedie deviance, and its fits on zeros, huge counts and any unit of y."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import coefficients, deviance, features_of, objective, optimum, values
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.losses import SquaredError, Tweedie

every_power = pytest.mark.parametrize("power", [1, 1.5, 2])


def amounts(n, power, level=1.0):
    """Counts, which are often zero at a low level. The gamma deviance gets none that are."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, rng.poisson(level * np.exp(np.sin(2 * X[:, 0]))) + 0.5 * (power == 2)


@pytest.mark.parametrize("power", [1, 1.01, 1.5, 1.99, 2])
def test_value_is_half_of_scikit_learns_deviance_and_has_its_slopes(power):
    (X, y), loss, h = amounts(30, power), Tweedie(power), 1e-6
    t = X[:, 1]
    expected = [
        mean_tweedie_deviance([a], [b], power=power) for a, b in zip(y, np.exp(t), strict=True)
    ]
    assert_allclose(2 * loss.value(y, t), expected, atol=1e-11)
    for function, slope in ((loss.value, loss.derivative), (loss.derivative, loss.curvature)):
        assert_allclose(slope(y, t), (function(y, t + h) - function(y, t - h)) / (2 * h), atol=1e-6)


def test_value_keeps_its_digits_at_huge_counts_and_is_never_nan():
    assert_allclose(Tweedie(1).value(1e15, np.log(1e15) + 1e-6), 500, rtol=1e-6)
    y, t = np.array([[0.0], [3]]), np.array([-1e4, 1e4])
    for method in (Tweedie().value, Tweedie().derivative, Tweedie().curvature):
        assert not np.isnan(method(y, t)).any()


@every_power
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_fit_reaches_the_optimum_of_cvxpy(power, fit_intercept):
    (X, y), cost, weight = amounts(40, power), deviance(power), np.linspace(0.3, 3, 40)
    model = cost.machine(lam=0.3, fit_intercept=fit_intercept).fit(X, y, weight)
    least = optimum(cost, features_of(rbf_kernel(X, gamma=0.5)), y, 0.3, weight, fit_intercept)
    assert_allclose(objective(cost, model, X, y, weight), least, atol=1e-5)
    assert model.dual_gap_ < 1e-6


@every_power
def test_the_linear_kernel_gives_scikit_learns_glm(power):
    X, y = amounts(300, power)
    glm = TweedieRegressor(power=power, alpha=2 / 300, link="log", tol=1e-10).fit(X, y)
    model = KernelMarginRegressor(2.0, loss=Tweedie(power), kernel="linear").fit(X, y)
    assert_allclose(model.coef_.ravel(), glm.coef_, atol=1e-6)
    assert_allclose(model.intercept_, glm.intercept_, atol=1e-6)


@every_power
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_y_only_shifts_the_fit(power, unit):
    X, y = amounts(100, power)
    plain, scaled = (
        KernelMarginRegressor(k ** (2 - power), loss=Tweedie(power)).fit(X, k * y)
        for k in (1.0, unit)
    )
    assert_allclose(values(scaled, X), values(plain, X) + np.log(unit), atol=1e-6)


@every_power
@pytest.mark.parametrize("kind", ["rare", "huge", "one_huge", "constant"])
@pytest.mark.parametrize(("n", "lam"), [(150, 1e-3), (1250, 1.0)])
def test_awkward_counts_are_fitted_to_tol(power, kind, n, lam):
    X, y = amounts(n, power, {"rare": 0.02, "huge": 1e6}.get(kind, 1))
    y[0] = 1e7 if kind == "one_huge" else y[0]
    y = np.full(n, 7.0) if kind == "constant" else y
    model = KernelMarginRegressor(lam, loss=Tweedie(power)).fit(X, y)
    t, slope = values(model, X), -lam * coefficients(model, n)
    assert (model.loss.derivative(y, t - 1e-3) <= slope).all()
    assert (model.loss.derivative(y, t + 1e-3) >= slope).all()
    assert abs(slope.sum()) <= 1e-6 * np.abs(slope).sum()


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (Tweedie(), [1, -2, 3], "no negative target, but y holds -2"),
        (2 * Tweedie(1) + Tweedie(2), [1, 0, 3], "needs positive targets"),
        (Tweedie(1), [0, 0, 0], "all zero"),
        (Tweedie(2.5), [1, 2, 3], "from 1 to 2"),
        (Tweedie() + SquaredError(), [1, 2, 3], "cannot be added"),
    ],
)
def test_what_cannot_be_fitted_is_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        KernelMarginRegressor(loss=loss).fit(np.eye(3), y)
