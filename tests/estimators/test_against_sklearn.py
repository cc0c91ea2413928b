"""Where scikit-learn solves the same problem, the answers are the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import classes, pair_values, targets, uneven_weights
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.svm import SVC, SVR, LinearSVC

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import Pinball

kernels = pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
NEW = np.random.default_rng(9).standard_normal((40, 3))
# libsvm keeps its kernel values in float32.
LIBSVM_ERROR = 1e-4


@kernels
@pytest.mark.parametrize("n_classes", [2, 4])
def test_hinge_is_svc(kernel, n_classes):
    X, y = classes(80, n_classes=n_classes)
    shared = {"kernel": kernel, "gamma": 0.3, "coef0": 1.0, "class_weight": {1: 2.0}}
    weight = uneven_weights(80)
    ours = KernelMarginClassifier(0.5, loss="hinge", **shared).fit(X, y, weight)
    theirs = SVC(C=2, tol=1e-9, break_ties=True, **shared).fit(X, y, weight)
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW), atol=LIBSVM_ERROR)
    assert_array_equal(ours.predict(NEW), theirs.predict(NEW))
    order = np.argsort(theirs.support_)
    assert_array_equal(ours.support_, theirs.support_[order])
    assert_allclose(ours.dual_coef_, theirs.dual_coef_[:, order], atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=LIBSVM_ERROR)
    by_pair = theirs.set_params(decision_function_shape="ovo").decision_function(NEW)
    assert_allclose(pair_values(ours, NEW).squeeze(), by_pair, atol=1e-3)
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=LIBSVM_ERROR)


def test_scale_and_balanced_weights_are_svcs():
    X, y = classes(90, n_classes=3)
    X, y = 3 * X + 1, y == 0
    ours = KernelMarginClassifier(loss="hinge", class_weight="balanced").fit(X, y)
    theirs = SVC(class_weight="balanced", tol=1e-9).fit(X, y)
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW), atol=LIBSVM_ERROR)


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_an_intercept_that_is_not_unique_is_svcs_midpoint(solver):
    X, y = classes(40)
    ours = KernelMarginClassifier(100.0, loss="hinge", solver=solver).fit(X, y)
    assert_allclose(ours.intercept_, SVC(C=0.01, tol=1e-9).fit(X, y).intercept_, atol=1e-6)


@kernels
def test_the_linear_tube_is_svr(kernel):
    (X, y), weight = targets(80), uneven_weights(80)
    shared = {"kernel": kernel, "gamma": 0.3, "coef0": 1.0, "epsilon": 0.2}
    ours = KernelMarginRegressor(2.0, loss="epsilon_insensitive", **shared).fit(X, y, weight)
    theirs = SVR(C=0.5, tol=1e-9, **shared).fit(X, y, weight)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=LIBSVM_ERROR)
    assert_array_equal(ours.support_, theirs.support_)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "laplacian"])
def test_squared_error_without_intercept_is_kernel_ridge(kernel):
    (X, y), weight = targets(80), uneven_weights(80)
    shared = {"kernel": kernel, "gamma": 0.3}
    ours = KernelMarginRegressor(0.2, loss="squared_error", fit_intercept=False, **shared)
    expected = KernelRidge(0.1, **shared).fit(X, y, weight).predict(NEW)
    assert_allclose(ours.fit(X, y, weight).predict(NEW), expected, atol=1e-9)


def test_squared_error_with_the_linear_kernel_is_ridge():
    (X, y), weight = targets(80), uneven_weights(80)
    ours = KernelMarginRegressor(6.0, loss="squared_error", kernel="linear").fit(X + 5, y, weight)
    assert_allclose(ours.predict(NEW), Ridge(3.0).fit(X + 5, y, weight).predict(NEW), atol=1e-9)


def test_log_loss_with_the_linear_kernel_is_logistic_regression():
    X, y = classes(80)
    ours = KernelMarginClassifier(0.5, loss="log_loss", kernel="linear").fit(X, y)
    theirs = LogisticRegression(C=2, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-8)


def test_squared_hinge_with_the_linear_kernel_is_linear_svc():
    X, y = classes(80)
    ours = KernelMarginClassifier(0.5, kernel="linear", fit_intercept=False).fit(X, y)
    theirs = LinearSVC(C=2, fit_intercept=False, tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_pinball_with_next_to_no_penalty_is_quantile_regression():
    X, y = targets(81)
    ours = KernelMarginRegressor(1e-4, loss=Pinball(0.8), kernel="linear").fit(X, y)
    theirs = QuantileRegressor(quantile=0.8, alpha=0).fit(X, y)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-6)


def test_clip_keeps_predictions_in_the_range_of_the_targets():
    X, y = targets(40)
    free, clipped = (KernelMarginRegressor(kernel="poly", clip=c).fit(X, y) for c in (False, True))
    assert np.abs(free.predict(9 * NEW)).max() > np.abs(y).max()
    assert_array_equal(clipped.predict(9 * NEW), free.predict(9 * NEW).clip(y.min(), y.max()))
