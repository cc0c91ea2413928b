"""Over awkward data and settings, every fit ends, and either meets tol or says that it did not."""

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from hypothesis import event, example, given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import (
    EpsilonInsensitive,
    HardMargin,
    Hinge,
    Huber,
    HuberHinge,
    LogLoss,
    Pinball,
    SquaredError,
)

DUAL_FOR_CLASSES = [Hinge(), Hinge(2), HuberHinge(), HardMargin(), SquaredError()]
PRIMAL_FOR_CLASSES = [LogLoss(), Hinge(1.5), Hinge(1.05), Hinge(3), Hinge() + 2 * Hinge(2, 0.5)]


def costs_for_targets(scale):
    tube = 0.2 * scale
    dual = [EpsilonInsensitive(tube), EpsilonInsensitive(tube, 2), Huber(scale, tube)]
    primal = [EpsilonInsensitive(0, 1.3), EpsilonInsensitive(tube, 3), Pinball(0.3) + Huber(scale)]
    return [*dual, Pinball(0.8), SquaredError()], primal


@dataclass
class Case:
    model: object
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    is_sparse: bool


decades = st.integers(-6, 6).map(lambda exponent: 10.0**exponent)


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n, d = draw(st.sampled_from([4, 7, 20, 45, 130])), draw(st.sampled_from([1, 2, 5, 30]))
    X = rng.normal(size=(n, d)) + draw(st.sampled_from([0, 3]))
    if draw(st.booleans()):
        X = X.round() * (rng.random((n, d)) < 0.3 + 1 / d)
    if draw(st.booleans()):
        X[n // 2 :] = X[rng.integers(n // 2, size=n - n // 2)]
    signal = X[:, 0] + draw(st.sampled_from([0, 0.5, 5])) * rng.normal(size=n)

    if n_classes := draw(st.sampled_from([0, 0, 2, 2, 3])):
        y = np.argsort(np.argsort(signal)) * n_classes // n
        kind, dual, primal = KernelMarginClassifier, DUAL_FOR_CLASSES, PRIMAL_FOR_CLASSES
    else:
        scale = draw(decades)
        y, kind, (dual, primal) = scale * signal, KernelMarginRegressor, costs_for_targets(scale)
    loss = draw(st.sampled_from(dual + primal))
    weight = draw(
        st.sampled_from([np.ones(n), rng.integers(4, size=n) * 1.0, 10 ** rng.uniform(-2, 2, n)])
    )
    weight[[np.argmin(y), np.argmax(y)]] = 1
    model = kind(
        draw(decades),
        loss=loss,
        kernel=draw(st.sampled_from(["rbf", "linear", "poly", "laplacian"])),
        gamma=draw(st.sampled_from(["scale", "auto"])),
        fit_intercept=draw(st.booleans()),
        solver=draw(st.sampled_from(["auto", "primal", "dual" if loss in dual else "auto"])),
        cache_size=draw(st.sampled_from([1024, 0.1])),  # the small one forces the large-scale paths
    )
    if model.kernel != "linear":
        model.linear_weight = draw(st.sampled_from([0.0, 0.0, 0.1]))
    return Case(model, X * draw(decades), y, weight, draw(st.booleans()))


def gram_matrix(model, X):
    X = X.astype(np.longdouble)
    if model.kernel == "poly":
        return (model.gamma_ * X @ X.T + model.coef0) ** model.degree
    distances = np.abs(X[:, None] - X) ** (2 if model.kernel == "rbf" else 1)
    return np.exp(-model.gamma_ * distances.sum(axis=2))


def problems(case):
    """The rows, targets, coefficients and index of each problem that the fit solved."""
    model, y, live = case.model, case.y, case.weight > 0
    coef = np.zeros((len(model.dual_coef_), len(y)))
    coef[:, model.support_] = model.dual_coef_
    if isinstance(model, KernelMarginRegressor):
        yield live, y, coef[0], 0
    elif len(model.classes_) == 2:
        yield live, 2.0 * y - 1, coef[0], 0
    else:
        for index, (a, b) in enumerate([(0, 1), (0, 2), (1, 2)]):
            if live[y == a].any() and live[y == b].any():
                pair = (y == a) * coef[b - 1] + (y == b) * coef[a]
                yield live & ((y == a) | (y == b)), np.where(y == a, 1.0, -1.0), pair, index


def absolute_tol(case):
    model, weight = case.model, case.weight
    tol = model.tol
    if isinstance(model, KernelMarginRegressor):
        spread = np.sqrt(np.cov(case.y, aweights=weight, ddof=0))
        tol *= spread if np.ptp(case.y[weight > 0]) else 1
    return tol


def values_of(case, coef, index):
    if case.model.kernel == "linear":
        return case.X @ case.model.coef_[index]
    linear = case.X @ np.atleast_2d(case.model.linear_coef_)[index]
    return (gram_matrix(case.model, case.X) @ coef).astype(float) + linear


def meets_tol(case, tol):
    """The optimality conditions, in extended precision."""
    model, weight = case.model, case.weight
    for rows, y, coef, index in problems(case):
        f = values_of(case, coef, index)
        fitted, y, coef = (f + model.intercept_[index])[rows], y[rows], coef[rows]
        slope = -coef * model.lam / weight[rows]
        slack = 1e-9 * np.abs(slope).max()
        low, high = (model.loss.derivative(y, fitted + change) for change in (-tol, tol))
        if not ((low - slack <= slope) & (slope <= high + slack)).all():
            return False
        if model.fit_intercept and abs(coef.sum()) > 1e-6 * np.abs(coef).sum():
            return False
    return True


def has_earned_a_warning(case):
    """The fit misses the solvers' own goal, tol / 2 on each side, or float64 cannot show that."""
    model, tol = case.model, absolute_tol(case)
    kernel = case.X @ case.X.T if model.kernel == "linear" else gram_matrix(model, case.X)
    kernel = kernel + model.linear_weight * case.X @ case.X.T
    terms = np.abs(model.dual_coef_).sum() * np.abs(kernel).max()
    return not meets_tol(case, tol / 2) or 64 * np.finfo(float).eps * terms > tol


def has_a_tiny_objective(case):
    """Errors of the size of tol would make up the whole objective, so a large gap may remain."""
    model = case.model
    for rows, y, coef, index in problems(case):
        f = values_of(case, coef, index)
        fitted, tol = f[rows] + model.intercept_[index], absolute_tol(case)
        costs = np.array([model.loss.value(y[rows], fitted + error) for error in (0, -tol, tol)])
        costs[np.isinf(costs)] = 0  # the hard margin's price of an error is its coefficient
        cost, worst = (case.weight[rows] @ each / model.lam for each in (costs[0], costs.max(0)))
        if cost + coef @ f / 2 < max(worst - cost, np.abs(coef).sum() * tol):
            return True
    return False


def check(case):
    model, X = case.model, sparse.csr_array(case.X) if case.is_sparse else case.X
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("error", RuntimeWarning)
        try:
            model.fit(X, case.y, case.weight)
        except ValueError as error:
            if isinstance(model.loss, HardMargin) and "not separable" in str(error):
                return "not separable"
            raise
    assert np.isfinite(model.predict(X)).all()
    low, high = model.loo_margin_error_bounds_
    assert 0 <= low <= high <= 1
    if said := [str(each.message) for each in caught if each.category is ConvergenceWarning]:
        is_about_the_gap = "duality gap is still" in said[0]
        if has_earned_a_warning(case):
            return "warned"
        assert is_about_the_gap
        assert has_a_tiny_objective(case)
        return "gap excused"
    assert meets_tol(case, absolute_tol(case))
    assert low <= model.loo_margin_error_ <= high
    if model.loss.differentiable:
        np.testing.assert_array_equal(model.support_, model.margin_errors_)
    return "met tol"


# Found by a long run: coefficients of 1e-27 matter under kernel values of 1e30.
HUGE_KERNEL = Case(
    KernelMarginRegressor(
        1000.0, loss=EpsilonInsensitive(200.0), kernel="poly", gamma=0.2, solver="primal"
    ),
    1e5 * np.array([[0, 0], [2, -2], [0, 1], [1, 0], [0, 0], [1, 0], [-1, 0]]),
    np.array(
        [
            285.63069421,
            2304.92867083,
            249.60014542,
            1070.31865063,
            -119.34760446,
            1415.77927425,
            -439.62018418,
        ]
    ),
    np.array([4.61400608, 1.0, 0.53652476, 16.67978285, 0.31282042, 0.14918456, 1.0]),
    is_sparse=False,
)


def test_every_fit_ends_and_meets_tol_or_warns():
    outcomes = Counter()

    @given(cases())
    @example(HUGE_KERNEL)
    def run(case):
        event(outcome := check(case))
        outcomes[outcome] += 1

    run()
    # The cases span twelve decades of lam and of X, and some are beyond float64.
    assert outcomes["gap excused"] <= 1 + 0.003 * outcomes.total(), outcomes
    assert outcomes["warned"] + outcomes["gap excused"] <= 0.06 * outcomes.total(), outcomes
    assert outcomes["met tol"] >= 0.85 * outcomes.total(), outcomes
