"""The drop-in KernelRidge, against scikit-learn's."""

import inspect
import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge as theirs
from sklearn.datasets import load_diabetes
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import minmax_scale
from sklearn.tests import test_kernel_ridge as their_tests
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_kmargin.kernel_ridge import KernelRidge

ROWS, TARGET = load_diabetes(return_X_y=True)
ROWS = minmax_scale(ROWS)
X, y, NEW = ROWS[:300], TARGET[:300], ROWS[300:]
Y = np.column_stack([y, 1e-6 * np.log(y), X[:, 2] ** 2])
WEIGHT = np.random.default_rng(0).integers(0, 4, len(y)) / 2


def laplace(x, z, width=1.0):
    return np.exp(-abs(x - z).sum() / width)


def assert_agrees(params, X, y, new, weight=None):
    ours = KernelRidge(**params).fit(X, y, weight)
    with warnings.catch_warnings(action="ignore"):
        expected = theirs.KernelRidge(**params).fit(X, y, weight)
    assert ours.dual_coef_.shape == expected.dual_coef_.shape
    assert ours.predict(new).shape == expected.predict(new).shape
    assert np.abs((ours.predict(new) - expected.predict(new)) / y.std(axis=0)).max() < 1e-6
    return ours, expected


def test_the_signature_is_that_of_scikit_learn():
    ours, expected = (inspect.signature(c).parameters for c in (KernelRidge, theirs.KernelRidge))
    described = [[(p.name, p.kind, p.default) for p in each.values()] for each in (ours, expected)]
    assert described[0] == described[1]


@pytest.mark.parametrize("name", [name for name in vars(their_tests) if name.startswith("test_")])
def test_scikit_learns_own_tests_pass(name, monkeypatch):
    monkeypatch.setattr(their_tests, "KernelRidge", KernelRidge)
    test = getattr(their_tests, name)
    cases = [[case] for mark in getattr(test, "pytestmark", ()) for case in mark.args[1]]
    for arguments in cases or [[]]:
        test(*arguments)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [KernelRidge(), KernelRidge(kernel="rbf"), KernelRidge(kernel="precomputed")]
)
def test_every_estimator_check_passes(estimator, check):
    check(estimator)


KERNELS = [
    {},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": 2, "alpha": 1e-4},
    {"kernel": "laplacian", "alpha": 0.01},
    {"kernel": "poly"},
    {"kernel": "polynomial", "degree": 2.5, "gamma": 0.5},
    {"kernel": "polynomial", "degree": 2.0, "coef0": 0},
    {"kernel": "sigmoid"},
    {"kernel": "cosine"},
    {"kernel": "chi2", "gamma": 0.3},
    {"kernel": Matern(2.0)},
]


@pytest.mark.parametrize("params", KERNELS, ids=str)
@pytest.mark.parametrize(("y", "weight"), [(y, None), (y[:, None], 2.5), (Y, WEIGHT)])
def test_every_kernel_agrees(params, y, weight):
    ours, expected = assert_agrees(params, X, y, NEW, weight)
    sizes = np.abs(expected.dual_coef_).max(axis=0)
    assert_allclose(ours.dual_coef_ / sizes, expected.dual_coef_ / sizes, atol=1e-7)
    assert_array_equal(ours.X_fit_, X)


@pytest.mark.parametrize("params", KERNELS, ids=str)
def test_every_kernel_agrees_when_solved_by_iteration(params, lower, free_memory):
    lower(ridge_cache_bytes=15 * len(X) ** 2)
    free_memory(3 * len(X) ** 2)  # no room for the whole matrix
    assert_agrees(params, X, Y, NEW, WEIGHT + 0.5)


def test_iterations_that_would_be_slow_give_way_to_a_factor(lower):
    lower(ridge_cache_bytes=1e5)
    assert_agrees({"kernel": "rbf", "alpha": 1e-6}, X, y, NEW)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "cosine", "poly"])
@pytest.mark.parametrize("width", [10, 2000])
def test_sparse_rows_agree(kernel, width):
    rows = sparse.random(120, width, density=2 / width**0.8, format="csc", random_state=0)
    assert_agrees({"kernel": kernel, "alpha": 0.1}, rows[:100], Y[:100], rows[100:], WEIGHT[:100])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_each_target_has_its_own_alpha(kernel):
    assert_agrees({"kernel": kernel, "alpha": [0.1, 3, 0.1]}, X, Y, NEW, WEIGHT)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_matrix])
def test_a_callable_gets_each_pair_of_rows_once(hold):
    calls = []

    def counted(x, z, width):
        calls.append(x.shape)
        return laplace(x, z, width)

    params = {"kernel": counted, "kernel_params": {"width": 3.0}, "alpha": [1, 2, 3]}
    KernelRidge(**params).fit(hold(X[:12]), Y[:12])
    assert calls == [hold(X)[0].shape] * (12 * 13 // 2)
    assert_agrees(params, hold(X[:12]), Y[:12], hold(NEW[:3]))


def test_a_precomputed_kernel_agrees_with_zero_weights():
    assert_agrees({"kernel": "precomputed"}, rbf_kernel(X), Y, rbf_kernel(NEW, X), WEIGHT)


@pytest.mark.parametrize(
    "params", [{"kernel": "additive_chi2"}, {"kernel": "sigmoid", "gamma": 1, "alpha": 0.01}]
)
def test_an_indefinite_system_is_solved_and_named(params):
    with pytest.warns(UserWarning, match="not positive definite"):
        assert_agrees(params, X, Y, NEW, WEIGHT)


def test_a_kernel_that_is_not_used_as_given_is_named():
    with pytest.warns(UserWarning, match="white noise of 0.1"):
        KernelRidge(kernel=Matern() + WhiteKernel(0.1)).fit(X, y)
    with pytest.warns(UserWarning, match="not symmetric"):
        KernelRidge(1000, kernel="precomputed").fit(rbf_kernel(X[:50], NEW[:50]), y[:50])


def test_alpha_zero_interpolates():
    model, _ = assert_agrees({"kernel": "laplacian", "alpha": 0}, X, y, NEW)
    assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("kernel", ["laplacian", "additive_chi2"])
def test_alpha_zero_gives_copies_of_a_row_their_weighted_mean(kernel):
    model, rows = KernelRidge(0, kernel=kernel), np.tile(X[:20], (2, 1))
    with pytest.warns(UserWarning, match="Singular matrix"):
        model.fit(rows, y[:40], np.repeat([1, 3], 20))
    assert_allclose(model.predict(X[:20]), (y[:20] + 3 * y[20:40]) / 4, rtol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_alpha_zero_with_a_linear_kernel_is_least_squares(kernel):
    rows, new = (X, NEW) if kernel == "linear" else (X @ X.T, NEW @ X.T)
    with pytest.warns(UserWarning, match="Singular matrix"):
        model = KernelRidge(0, kernel=kernel).fit(rows, y)
    assert_allclose(model.predict(new), NEW @ np.linalg.lstsq(X, y, rcond=None)[0], rtol=1e-7)
    assert_allclose(model.dual_coef_, np.linalg.pinv(X @ X.T, 1e-12) @ y, atol=1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_predictions_follow_the_unit_of_y(kernel, unit):
    plain, scaled = (KernelRidge(kernel=kernel).fit(X, k * y).predict(NEW) for k in (1, unit))
    assert_allclose(scaled / unit, plain, rtol=1e-9)


def test_a_shifted_column_changes_nothing_for_rbf():
    model, shift = KernelRidge(kernel="rbf"), 1.7e9 * (np.arange(10) == 0)
    expected = model.fit(X, y).predict(NEW)
    assert_allclose(model.fit(X + shift, y).predict(NEW + shift), expected, rtol=1e-6)


def test_float32_comes_back_where_it_does_in_scikit_learn():
    rows = X.astype(np.float32)
    for target in (y, y.astype(np.float32)):
        ours, expected = (
            c(kernel="rbf").fit(rows, target) for c in (KernelRidge, theirs.KernelRidge)
        )
        assert ours.predict(rows).dtype == expected.predict(rows).dtype


@pytest.mark.parametrize(
    ("params", "weight", "message"),
    [
        ({"alpha": -1}, None, "alpha"),
        ({"alpha": [1, 2]}, None, "alpha has 2 values, but y has 3"),
        ({"alpha": "1"}, None, "alpha"),
        ({"gamma": "scale"}, None, "gamma"),
        ({"kernel": "gauss"}, None, "kernel"),
        ({"kernel": "precomputed"}, None, "square"),
        ({"kernel": "poly", "degree": 1.5, "coef0": -9}, None, "no integer"),
        ({"kernel": "poly", "degree": 900, "gamma": 9}, None, "overflow"),
        ({"kernel": np.minimum}, None, "two rows"),
        ({"kernel": lambda x, z: np.nan}, None, "NaN"),
        ({"kernel_params": 3}, None, "kernel_params"),
        ({}, -WEIGHT, "sample_weight"),
    ],
)
def test_a_failed_fit_names_its_cause_and_loses_nothing(params, weight, message):
    model = KernelRidge(kernel="rbf").fit(X[:50, :4], y[:50])
    before = model.predict(NEW[:, :4])
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**params).fit(X, Y, weight)
    assert_array_equal(model.predict(NEW[:, :4]), before)


@pytest.mark.parametrize("params", [{}, {"kernel": "poly", "degree": 1.5}, {"kernel": laplace}])
def test_a_pickle_names_only_public_paths_and_owns_its_rows(params):
    rows = X[:30].copy()
    model = KernelRidge(**params).fit(rows, Y[:30])
    expected = model.predict(NEW)
    rows[:] = 0
    saved = pickle.dumps(model)
    assert saved.count(b"sklearn_kmargin") == saved.count(b"sklearn_kmargin.kernel_ridge") == 1
    assert_array_equal(pickle.loads(saved).predict(NEW), expected)


def test_large_data_needs_no_square_matrix():
    rows = np.random.default_rng(0).normal(size=(6000, 3))
    target = np.sin(2 * rows[:, 0])
    tracemalloc.start()
    model = KernelRidge(0.1, kernel="rbf").fit(rows, target)
    fitted = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2
    assert_allclose(fitted + 0.1 * model.dual_coef_, target, atol=1e-7)
