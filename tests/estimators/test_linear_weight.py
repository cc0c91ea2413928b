"""`linear_weight` against the same kernel, precomputed by scikit-learn, and against refits."""

import pickle
import tracemalloc

import numpy as np
import pytest
from every_estimator import values
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor

GAMMA, WEIGHT = np.array([0.5, 0.2, 0, 0, 0.1, 0]), np.array([0.3, 0, 2, 0.5, 0.1, 0])
WIDTHS = {"rbf": np.inf, "matern12": 0.5, "matern32": 1.5, "matern52": 2.5}
CLASS_LOSSES = "squared_hinge", "hinge", "huber_hinge", "hard_margin", "log_loss", "squared_error"
TARGET_LOSSES = (
    "squared_epsilon_insensitive",
    "epsilon_insensitive",
    "huber",
    "absolute_error",
    "squared_error",
    "pinball",
)


def table(n, seed=0):
    """Non-negative rows with zeros, and a target that is partly linear in them."""
    rng = np.random.default_rng(seed)
    X = 2 * rng.random((n, 6)) * (rng.random((n, 6)) < [1, 0.8, 0.3, 1, 0.6, 0.5])
    return X, np.sin(3 * X[:, 0]) + X[:, 2] - X[:, 3] + 0.3 * rng.standard_normal(n)


NEW = table(40, seed=1)[0]


def with_targets(model, n=60, n_classes=2):
    X, y = table(n)
    return X, y.argsort().argsort() * n_classes // n if is_classifier(model) else y


def kernel_values(model, X, Z):
    name, gamma = model.kernel, model.gamma
    if name in WIDTHS:
        joint = Matern(1.0, nu=WIDTHS[name])(X * np.sqrt(2 * gamma), Z * np.sqrt(2 * gamma))
    elif name == "laplacian":
        joint = pairwise_kernels(X * gamma, Z * gamma, name, gamma=1.0)
    else:
        shape = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0}
        joint = pairwise_kernels(X, Z, name, filter_params=True, **shape)
    return joint + (X * model.linear_weight) @ Z.T


def assert_equals_precomputed(model, X, y, weight=None, container=np.asarray, atol=1e-5):
    twin = clone(model).set_params(kernel="precomputed", gamma=1.0, linear_weight=0.0)
    twin.fit(kernel_values(model, X, X), y, weight)
    model.fit(container(X), y, weight)
    expected = values(twin, kernel_values(model, NEW, X))
    for rows in slice(None), slice(1):  # many rows go through tiles, and few through pairs
        for form in np.asarray, sparse.csr_array:
            assert_allclose(values(model, form(NEW[rows])), expected[rows], atol=atol)
    return twin


def assert_optimal(model, X, y, tol):
    """Each coefficient is the cost's slope at some value within `tol` of the fitted one."""
    coef = np.zeros(len(y))
    coef[model.support_] = model.dual_coef_[0]
    fitted = kernel_values(model, X, X) @ coef + model.intercept_[0]
    for side in -1, 1:
        slope = model.loss_.derivative(y, fitted + side * tol)
        assert (side * (slope + model.lam * coef) >= -1e-12).all()


def machine(kind, **params):
    return kind(**{"lam": 0.5, "gamma": GAMMA, "linear_weight": WEIGHT, "tol": 1e-7, **params})


@pytest.mark.parametrize(
    "model",
    [machine(KernelMarginClassifier, loss=loss) for loss in CLASS_LOSSES]
    + [machine(KernelMarginRegressor, loss=loss) for loss in TARGET_LOSSES],
    ids=lambda model: model.loss,
)
def test_every_cost(model):
    X, y = with_targets(model)
    weight = np.arange(len(y)) % 4
    twin = assert_equals_precomputed(model.set_params(loo="approx"), X, y, weight, atol=1e-4)
    assert_array_equal(model.margin_errors_, twin.margin_errors_)
    assert model.loo_margin_error_bounds_ == twin.loo_margin_error_bounds_
    assert_allclose(model.loo_prediction_, twin.loo_prediction_, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.filterwarnings("ignore:The kernel matrix is not positive")  # sigmoid
@pytest.mark.parametrize(
    "kernel", [*WIDTHS, "laplacian", "poly", "linear", "cosine", "chi2", "sigmoid"]
)
def test_every_kernel(kernel, fit_intercept, container):
    gamma = GAMMA if kernel in (*WIDTHS, "laplacian") else 0.02
    model = machine(KernelMarginRegressor, kernel=kernel, gamma=gamma, coef0=0.0, lam=2.0)
    X, y = table(50)
    assert_equals_precomputed(model.set_params(fit_intercept=fit_intercept), X, y, None, container)
    vectors = X[model.support_]
    assert_allclose(model.linear_coef_, model.dual_coef_ @ vectors * WEIGHT, atol=1e-6)
    by_formula = kernel_values(model, NEW, vectors) @ model.dual_coef_[0] + model.intercept_[0]
    assert_allclose(model.predict(NEW), by_formula, atol=1e-6)


@pytest.mark.parametrize(
    "params",
    [
        {"solver": "primal"},
        {"solver": "dual"},
        {"loo": "exact"},
        {"loo": "local"},
        {"probability": True},
        {"n_basis": 12, "random_state": 0},
        {"linear_weight": 0.7, "gamma": 0.4},
        {"gamma": np.zeros(6)},
        {"kernel": "linear", "gamma": 1.0, "loss": "hinge"},
    ],
    ids=str,
)
def test_several_classes_with_every_option(params):
    model = machine(KernelMarginClassifier, **params)
    twin = assert_equals_precomputed(model, *with_targets(model, n_classes=3), atol=1e-4)
    assert model.linear_coef_.shape == (3, 6)
    if model.loo:
        assert_allclose(model.loo_decision_function_, twin.loo_decision_function_, atol=1e-4)


def test_several_targets():
    X, y = table(50)
    model = machine(KernelMarginRegressor, loss="squared_error")
    assert_equals_precomputed(model, X, np.column_stack([y, y**2]))
    assert_allclose(model.linear_coef_, model.dual_coef_ @ model.support_vectors_ * WEIGHT, 0, 1e-9)


@pytest.mark.parametrize("loss", ["squared_hinge", "log_loss"])
def test_fits_in_float32_meet_tol(loss):
    model = machine(KernelMarginClassifier, loss=loss, kernel="matern32", lam=0.05, tol=1e-3)
    X, y = with_targets(model, 1300)
    model.set_params(linear_weight=30 * WEIGHT, cache_size=8).fit(X, y)
    assert_optimal(model, X, 2 * y - 1, model.tol)
    rounded = NEW.astype(np.float32)
    assert values(model, rounded).dtype == np.float32
    assert_allclose(values(model, rounded), values(model, rounded.astype(float)), atol=1e-3)


@settings(max_examples=settings().max_examples // 10)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([3, 10, 60]),
    d=st.sampled_from([1, 2, 25]),
    size=st.sampled_from([1e-12, 1e-2, 1.0, 1e4]),
    loss=st.sampled_from(TARGET_LOSSES),
    container=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_matrix]),
    fit_intercept=st.booleans(),
)
def test_any_mix_of_the_two_parts_is_optimal(seed, n, d, size, loss, container, fit_intercept):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n, d)) * (rng.random((n, d)) < rng.random()), rng.standard_normal(n)
    gamma, weight = rng.random((2, d)) * (rng.random((2, d)) < 0.5)
    model = machine(KernelMarginRegressor, gamma=gamma, linear_weight=size * weight, tol=1e-3)
    model.set_params(loss=loss, fit_intercept=fit_intercept).fit(container(X), y)
    assert_optimal(model, X, y, model.tol * y.std())


def test_support_vectors_are_the_margin_errors_of_refits():
    model = machine(KernelMarginClassifier)
    X, y = with_targets(model, 40)
    X[1, GAMMA > 0] = X[0, GAMMA > 0]  # only the linear part tells these two apart
    errors = [
        i
        for i, others in enumerate(~np.eye(len(y), dtype=bool))
        if clone(model).fit(X[others], y[others]).margin_error(X[[i]], y[[i]])
    ]
    assert 0 < len(errors) < len(y)
    assert_array_equal(model.fit(X, y).support_, errors)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_posterior(kernel, container):
    gamma = GAMMA if kernel == "rbf" else 1.0
    model = machine(KernelMarginRegressor, loss="squared_error", kernel=kernel, gamma=gamma)
    X, y = table(50)
    function = lambda X, Z: kernel_values(model, X, Z)  # noqa: E731
    twin = clone(model).set_params(kernel=function, gamma=1.0, linear_weight=0.0).fit(X, y)
    model.fit(container(X), y)
    for form in np.asarray, sparse.csr_array:
        for asked in {"return_std": True}, {"return_cov": True}:
            found, expected = model.predict(form(NEW), **asked), twin.predict(NEW, **asked)
            assert_allclose(found[1], expected[1], atol=1e-8)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_intercept_absorbs_the_origin_of_a_column(container):
    (X, y), shift = table(50), np.array([0, 0, 0, 1.7e9, 0, 0])
    model = machine(KernelMarginRegressor, loss="squared_error")
    expected = clone(model).fit(X, y).predict(NEW, return_std=True)
    found = model.fit(container(X + shift), y).predict(NEW + shift, return_std=True)
    assert_allclose(found, expected, atol=1e-5)


def test_a_warm_start_begins_at_the_last_fit():
    model = machine(KernelMarginClassifier, loss="log_loss", warm_start=True)
    X, y = with_targets(model)
    cold = model.fit(X + 5, y).n_iter_[0]
    assert model.fit(X + 5, y).n_iter_[0] <= 2 < cold


def test_wide_sparse_rows_stay_sparse():
    X, y = table(50)
    narrow = machine(KernelMarginRegressor, gamma=0.3, linear_weight=0.5).fit(X, y)

    def widened(X):
        X = sparse.csr_array(X)
        return sparse.csr_array((X.data, X.indices * 10**7, X.indptr), (X.shape[0], 10**8))

    tracemalloc.start()
    found = clone(narrow).fit(widened(X), y).predict(widened(NEW))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, narrow.predict(NEW), atol=1e-6)
    assert peak < 1e7


def test_a_saved_model_holds_its_vectors_once():
    X, y = table(300)
    model = machine(KernelMarginRegressor).fit(X, y)
    plain = machine(KernelMarginRegressor, gamma=GAMMA + 1e-9).fit(X, y)
    assert len(pickle.dumps(model)) < len(pickle.dumps(plain)) + 500
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), model.predict(NEW))


def test_without_weights_there_is_no_linear_part():
    X, y = table(30)
    assert_array_equal(KernelMarginRegressor().fit(X, y).linear_coef_, np.zeros((1, 6)))
    assert not hasattr(KernelMarginRegressor(kernel="precomputed").fit(X @ X.T, y), "linear_coef_")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"linear_weight": -1.0}, "linear_weight must be at least 0"),
        ({"linear_weight": [1, np.nan, 0, 0, 0, 0]}, "linear_weight must be finite"),
        ({"linear_weight": [1.0, 2.0]}, "linear_weight has 2 values, but X has 6"),
        ({"linear_weight": "scale"}, "linear_weight must be a number"),
        ({"linear_weight": 1e300}, "overflow"),
        ({"linear_weight": 1.0, "kernel": Matern()}, "needs a built-in kernel"),
    ],
)
def test_bad_weights_are_refused(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        KernelMarginRegressor(**params).fit(*table(30))
