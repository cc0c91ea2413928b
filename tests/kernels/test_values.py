"""Kernel values against scikit-learn's, on every instruction set that this machine runs."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from kernel_checks import assert_operator, thinned
from numpy.testing import assert_allclose, assert_array_equal
from references import classes, meets_optimality_conditions, output, targets
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.metrics.pairwise import additive_chi2_kernel, pairwise_kernels, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._kernels import (
    WIDTH_KERNELS,
    FeatureGram,
    Kernel,
    _tiles,
    choose_basis,
    pivoted_cholesky,
    scale_gamma,
)

pytestmark = pytest.mark.threads
SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5}
NAMES = [
    "rbf",
    "laplacian",
    "poly",
    "sigmoid",
    "linear",
    "cosine",
    "chi2",
    "additive_chi2",
    *SMOOTHNESS,
]
every_kernel = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(params=_tiles.INSTRUCTION_SETS)
def instruction_set(request):
    before = _tiles.instruction_set()
    _tiles.use_instruction_set(request.param)
    yield
    _tiles.use_instruction_set(before)


on_every_instruction_set = pytest.mark.usefixtures("instruction_set")


def expected_matrix(kernel, X, Z):
    name, gamma = kernel.function, kernel.gamma
    if name in SMOOTHNESS:
        with np.errstate(divide="ignore"):
            return Matern(1 / np.sqrt(2 * gamma), nu=SMOOTHNESS[name])(X, Z)
    if np.ndim(gamma):
        return np.exp(-cdist(X, Z, "sqeuclidean" if name == "rbf" else "cityblock", w=gamma))
    params = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(X, Z, kernel.function, filter_params=True, **params)


def admissible(name, X):
    return np.abs(X) if "chi2" in name else X


def widened(rows, width):
    """The same rows in CSR form, with their columns spread over a larger width."""
    step, rows = width // rows.shape[1], sparse.csr_array(rows)
    arrays = rows.data, rows.indices.astype(np.int64) * step, rows.indptr
    return sparse.csr_array(arrays, shape=(rows.shape[0], width))


def cross_matrix(kernel, centres, X, dtype=np.float64):
    """K[centres, X], as prediction computes it."""
    sources = np.arange(centres.shape[0])
    ((_, cross),) = kernel.cross_grams(centres, sources, X, 0, 2**30)
    return cross.matrix(sources, np.arange(X.shape[0]), dtype)


@on_every_instruction_set
@every_kernel
def test_dense_rows_of_sizes_around_the_tile_widths(name):
    rng = np.random.default_rng(0)
    sizes = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 49, 63, 65, 127, 129, 257]
    for n, d in zip(sizes, [1, 2, 3, 17, 4, 65, 300] * 3, strict=False):
        X, kernel = admissible(name, rng.standard_normal((n, d))), Kernel(name, 0.7 / d, 3, 0.5)
        assert_operator(kernel.gram(X), expected_matrix(kernel, X, X))


@on_every_instruction_set
@every_kernel
@pytest.mark.parametrize(("d", "density"), [(5, 0.5), (60, 0.1), (2000, 0.005)])
def test_sparse_rows(name, d, density):
    X, kernel = admissible(name, thinned(67, d, density)), Kernel(name, 0.1, 2, 0.5)
    X[1:, 0] += 3  # a full column among the thin ones
    K = expected_matrix(kernel, X, X)
    for rows in X, sparse.csr_array(X):
        assert_operator(kernel.gram(rows), K)
    part = np.arange(3, 60, 2)
    assert_operator(kernel.gram(sparse.csr_array(X)).take(part), K[np.ix_(part, part)])


@on_every_instruction_set
@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("density", [1.0, 0.2])
def test_threads_share_the_work_correctly(n_threads, density):
    X, kernel = thinned(701, 20, density), Kernel("rbf", 0.05)
    with threadpool_limits(n_threads, "openmp"):
        assert_operator(kernel.gram(X), expected_matrix(kernel, X, X))


@on_every_instruction_set
@pytest.mark.parametrize(("name", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_distances_survive_offsets_scales_and_far_clusters(name, metric, layout):
    X = thinned(40, 20, 0.2)
    offset, clusters = X + 1.7e9 * (np.arange(20) == 3), X + 1e6 * (np.arange(40) % 2)[:, None]
    for rows in offset, clusters, 1e100 * X, 1e-100 * X:
        distances = cdist(rows, rows, metric)
        gamma = 1 / np.median(distances[::2, ::2])
        found = Kernel(name, gamma).gram(layout(rows)).matrix(np.arange(40), np.arange(40))
        assert_allclose(found, np.exp(-gamma * distances), atol=1e-8)


@on_every_instruction_set
def test_the_exponential_is_accurate_down_to_underflow():
    X = np.append(0, np.geomspace(1e-12, 2000, 500))[:, None]
    found = Kernel("laplacian").gram(X).matrix(np.array([0]), np.arange(501))[0]
    assert_allclose(found, np.exp(-X[:, 0]), rtol=1e-12, atol=1e-300)


@on_every_instruction_set
@pytest.mark.parametrize(("d", "density"), [(3, 1.0), (37, 1.0), (300, 0.05)])
@pytest.mark.parametrize("n_copied", [1, 20])  # rare and common near pairs take different paths
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_matern12_keeps_its_digits_for_equal_and_nearly_equal_rows(d, density, n_copied, layout):
    rng, kernel, rows = np.random.default_rng(0), Kernel("matern12", 2 / d), np.arange(160)
    nudges = np.repeat([0, 0, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1], 20)[:, None]
    X = np.tile(thinned(20, d, density)[::-1], (8, 1)) * (
        1 + nudges * rng.standard_normal((160, d))
    )
    is_other = rows % 20 >= n_copied
    X[is_other] = thinned(160, d, density, seed=1)[is_other]
    K, gram = expected_matrix(kernel, X, X), kernel.gram(layout(X))
    assert_operator(gram, K)
    assert_allclose(cross_matrix(kernel, layout(X[:50]), layout(X)), K[:50], atol=1e-12)
    assert_allclose(cross_matrix(kernel, layout(X), layout(X[40:43])), K[:, 40:43], atol=1e-12)
    for coef in np.eye(160)[::10]:
        error = gram.product(coef, rows, rows, np.float32) - coef @ K
        assert np.abs(error).max() <= gram.single_error(coef) < 1e-4


@on_every_instruction_set
@pytest.mark.parametrize("name", WIDTH_KERNELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_beyond_the_range_of_floats_is_far_from_all(name, dtype):
    X = thinned(20, 12, 1.0)
    for repeats, layout in product([1, 6], [np.asarray, sparse.csr_array]):
        far = np.outer([1e5, 1e30, 1e200] * repeats, X[1])
        assert not cross_matrix(Kernel(name), layout(X), layout(far), dtype).any()


@pytest.mark.parametrize("name", WIDTH_KERNELS)
@pytest.mark.parametrize(("density", "width"), [(1, None), (0.2, None), (0.2, 30), (0.2, 300_000)])
def test_one_gamma_for_each_feature(name, density, width):
    X, X_new = thinned(45, 30, density), thinned(20, 30, density, seed=1)
    X[:, -5:] = 0  # columns that only new rows use
    X[1:, 1] += 3
    gamma = np.random.default_rng(0).random(30) / 10 * (np.arange(30) % 4 > 0)
    K, K_new = (expected_matrix(Kernel(name, gamma), X, Z) for Z in (X, X_new))
    if width:
        X, X_new, gamma = widened(X, width), widened(X_new, width), gamma.repeat(width // 30)
    assert_operator(Kernel(name, gamma).gram(X), K)
    for m in 2, 20:
        found = cross_matrix(Kernel(name, gamma), X, X_new[-m:])
        assert_allclose(found, K_new[:, -m:], atol=1e-12)


@pytest.mark.parametrize("kernel", [Kernel("poly", np.ones(3)), Kernel("rbf", np.ones(2))])
def test_an_array_of_gammas_must_suit_the_kernel_and_the_rows(kernel):
    with pytest.raises(ValueError, match="one value for each of the 3 features"):
        kernel.gram(np.eye(3))


@pytest.mark.parametrize("name", SMOOTHNESS)
@pytest.mark.parametrize("d", [4, 20])
def test_a_matern_fit_with_copied_rows_equals_that_of_scikit_learns_kernel(name, d):
    X = thinned(60, d, 1.0)[np.arange(150) % 60]
    y = np.sin(X[:, 0]) + np.arange(150) / 150
    model = KernelMarginRegressor(kernel=name, gamma=0.125, tol=1e-8)
    expected = clone(model).set_params(kernel=Matern(2.0, nu=SMOOTHNESS[name])).fit(X, y)
    assert_allclose(model.fit(X, y).predict(X), expected.predict(X), atol=1e-7)


@pytest.mark.parametrize("name", [*WIDTH_KERNELS, "chi2"])
@pytest.mark.parametrize(("d", "gamma"), [(3, 0.3), (3, 10.0), (200, 0.005), (40, 1.0)])
def test_the_float32_error_estimate_holds(name, d, gamma):
    rng, rows = np.random.default_rng(0), np.arange(500)
    X, coef = admissible(name, rng.standard_normal((500, d))), rng.standard_normal(500)
    gram = Kernel(name, gamma).gram(X)
    error = gram.product(coef, rows, rows, np.float32) - gram.product(coef, rows, rows)
    assert np.abs(error).max() <= gram.single_error(coef)


@on_every_instruction_set
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])
def test_a_whole_fit(name):
    for model, (X, y) in [
        (KernelMarginClassifier(loss="hinge", kernel=name), classes(1031)),
        (KernelMarginRegressor(kernel=name, fit_intercept=False), targets(203)),
    ]:
        assert meets_optimality_conditions(model.fit(X, y), X, y)
        single = output(model, X.astype(np.float32))
        assert single.dtype == np.float32
        assert_allclose(single, output(model, X), atol=1e-3)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("width", [30, 3000, 1_000_000])
def test_a_sparse_fit_equals_the_dense_fit(name, width):
    X, X_new = thinned(45, 30, 0.2), thinned(20, 30, 0.3, seed=1)
    X[:, -5:] = 0  # columns that only new rows use
    y = np.arange(45) % 3

    model = KernelMarginClassifier(kernel=name, gamma=0.2)
    dense, thin = clone(model).fit(X, y), model.fit(widened(X, width), y)
    assert_array_equal(thin.support_, dense.support_)
    assert sparse.issparse(thin.support_vectors_)
    assert_allclose(output(thin, widened(X_new, width)), output(dense, X_new), atol=1e-8)


@pytest.mark.parametrize(
    "layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
def test_sparse_and_dense_rows_mix_between_fit_and_predict(layout):
    X, y = thinned(40, 30, 0.2), targets(40)[1]
    dense, thin = KernelMarginRegressor().fit(X, y), KernelMarginRegressor().fit(layout(X), y)
    assert thin.gamma_ == pytest.approx(1 / (30 * X.var()))
    for found in dense.predict(layout(X)), thin.predict(X), thin.predict(layout(X)):
        assert_allclose(found, dense.predict(X), atol=1e-9)


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_callable_precomputed_and_gaussian_process_kernels_equal_the_built_in(loss):
    (X, y), (X_new, _) = classes(45, n_classes=3), classes(20, seed=1)
    model = KernelMarginClassifier(loss=loss, gamma=0.5)
    expected = output(model.fit(X, y), X_new)
    for kernel in RBF(1.0), lambda A, B: rbf_kernel(A, B, 0.5):
        assert_allclose(
            output(model.set_params(kernel=kernel).fit(X, y), X_new), expected, atol=1e-8
        )
    model.set_params(kernel="precomputed").fit(rbf_kernel(X, X, 0.5), y)
    assert_allclose(output(model, rbf_kernel(X_new, X, 0.5)), expected, atol=1e-8)


def test_a_gaussian_process_kernel_can_be_tuned_in_a_grid():
    grid = {"kernel__length_scale": [0.01, 2.0, 1000.0]}
    search = GridSearchCV(KernelMarginRegressor(kernel=Matern()), grid, cv=3).fit(*targets(90))
    assert search.best_params_ == {"kernel__length_scale": 2.0}


def test_a_mild_sigmoid_kernel_is_svcs():
    X, y = classes(100)
    shared = {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5}
    ours = KernelMarginClassifier(loss="hinge", **shared).fit(X, y)
    assert_allclose(output(ours, X), output(SVC(tol=1e-8, **shared).fit(X, y), X), atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "log_loss", "squared_error"])
@pytest.mark.filterwarnings("ignore:The kernel is not positive definite")
def test_an_indefinite_sigmoid_kernel_ends_with_a_sensible_model(loss):
    X, y = classes(150)
    model = KernelMarginClassifier(loss=loss, kernel="sigmoid").fit(X, y)
    assert model.score(*classes(500, seed=1)) > 0.65


@on_every_instruction_set
@every_kernel
def test_a_rows_values_do_not_depend_on_its_batch(name):
    X, X_new = (admissible(name, thinned(n, 37, 0.2, seed=n)) for n in (131, 40))
    kernel, sources = Kernel(name, 0.1, 3, 0.5), np.arange(131)[::-2]
    K, coef = expected_matrix(kernel, X, X_new), thinned(3, len(sources), 1.0)
    for fitted, new in product([np.asarray, sparse.csr_array], repeat=2):
        for m in 1, 2, 8, 40:
            ((_, cross),) = kernel.cross_grams(fitted(X), np.arange(131), new(X_new[:m]), 0, 2**30)
            assert_allclose(cross.matrix(sources, np.arange(m)), K[sources, :m], atol=1e-12)
            found = cross.product(coef, sources, np.arange(m))
            assert_allclose(found, coef @ K[sources, :m], atol=1e-11)


@pytest.mark.parametrize("name", ["cosine", "chi2"])
@pytest.mark.parametrize("width", [30, 300_000])
def test_cosine_and_chi2_fits_equal_those_on_scikit_learns_matrices(name, width):
    X, X_new = np.abs(thinned(60, 30, 0.2)), np.abs(thinned(40, 30, 0.3, seed=1))
    X[:, -5:] = 0  # columns that only new rows use
    y, kernel = X[:, :15].sum(axis=1), Kernel(name, 0.2)
    model = KernelMarginRegressor(kernel="precomputed", tol=1e-9)
    expected = model.fit(expected_matrix(kernel, X, X), y).predict(
        expected_matrix(kernel, X_new, X)
    )
    model.set_params(kernel=name, gamma=0.2)
    assert_allclose(model.fit(X, y).predict(X_new), expected, atol=1e-7)
    found = model.fit(widened(X, width), y).predict(widened(X_new, width))
    assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_the_cosine_ignores_the_size_of_a_row(layout):
    X = thinned(30, 20, 0.3)
    scaled = layout(X * np.geomspace(1e-300, 1e300, 30)[:, None])
    assert_operator(Kernel("cosine").gram(scaled), expected_matrix(Kernel("cosine"), X, X))


@pytest.mark.parametrize("name", ["chi2", "laplacian"])
def test_large_sparse_values_do_not_cancel(name):
    X = np.abs(thinned(40, 20, 0.2))
    X[::3, 0] = 1e12
    K = np.exp(additive_chi2_kernel(X) if name == "chi2" else -cdist(X, X, "cityblock"))
    for rows in X, sparse.csr_array(X):
        assert_operator(Kernel(name).gram(rows), K)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_chi2_refuses_negative_values(layout):
    X, y = targets(30)
    model = KernelMarginRegressor(kernel="chi2", gamma=1.0).fit(layout(np.abs(X)), y)
    for attempt in [
        lambda: clone(model).fit(layout(X), y),
        lambda: model.predict(layout(X)),
        lambda: model.predict(layout(-np.abs(X[:1]))),
        lambda: scale_gamma(layout(X), np.ones(30), "chi2"),
    ]:
        with pytest.raises(ValueError, match="chi-squared kernel: X contains negative values"):
            attempt()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    arrays(float, (12, 3), elements=st.just(0.0) | st.floats(1e-9, 1e9)),
    arrays(int, 12, elements=st.integers(0, 4)).filter(np.any),
    st.sampled_from([0, 1e9]),
)
def test_the_scale_of_chi2_is_the_mean_distance_between_repeated_rows(X, weight, offset):
    X = X + offset
    mean = -additive_chi2_kernel(X.repeat(weight, axis=0)).mean()
    for rows in X, sparse.csr_array(X):
        found = scale_gamma(rows, weight.astype(float), "chi2")
        assert found == pytest.approx(1 / mean if mean else 1, rel=1e-8, abs=0)


def test_a_thin_linear_kernel_has_the_moments_of_its_rows():
    X, rows, weight = thinned(90, 200, 0.01), np.arange(0, 90, 2), np.arange(45.0)
    part = Kernel("linear").gram(sparse.csr_array(X)).take(np.arange(90)[::-1])
    second, first = part.features.moments(rows, weight)
    assert_allclose(second, X[::-1][rows].T * weight @ X[::-1][rows], atol=1e-12)
    assert_allclose(first, weight @ X[::-1][rows], atol=1e-12)


def test_cached_and_low_rank_operators():
    X, kernel = thinned(1100, 70, 1.0), Kernel("rbf", 0.01)
    K = expected_matrix(kernel, X, X)
    for n_bytes in 2**20, 2**24:
        assert_operator(kernel.gram(X, n_bytes), K)
    features = choose_basis(kernel.gram(X[:200]), 80, np.random.default_rng(0))
    columns = K[:200, features.basis]
    assert_operator(
        FeatureGram(features), columns @ np.linalg.solve(columns[features.basis], columns.T)
    )


def test_a_low_rank_factor_needs_little_memory_beside_itself():
    gram = Kernel("rbf", 0.1).gram(thinned(30_000, 10, 1.0))
    tracemalloc.start()
    factor = pivoted_cholesky(gram, 100, np.random.default_rng(0)).factor
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * factor.nbytes


@on_every_instruction_set
@pytest.mark.parametrize("density", [1.0, 0.1])
def test_a_linear_part_in_blocks_and_products(density):
    X, weight = thinned(301, 40, density), np.arange(40) % 3 / 10
    gamma = np.where(np.arange(40) < 20, 0.05, 0)
    K = rbf_kernel(X * np.sqrt(gamma), gamma=1.0) + (X * weight) @ X.T
    gram, rows = Kernel("rbf", gamma, linear_weight=weight).gram(X), np.arange(0, 301, 2)
    assert_operator(gram, K)
    assert_operator(part := gram.take(rows), K[np.ix_(rows, rows)])
    every, coef = np.arange(len(rows)), np.random.default_rng(0).standard_normal(len(rows))
    features, joint = part.linear_part.block(every), part.joint_part.matrix(every, every)
    assert_allclose(joint + features @ features.T, K[np.ix_(rows, rows)], atol=1e-12)
    error = coef @ (part.matrix(every, every, np.float32) - K[np.ix_(rows, rows)])
    assert np.abs(error).max() <= part.single_error(coef)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("tol", [1e-3, 1e-4, 3e-5, 1e-5])
def test_float32_predictions_stay_within_tol_beside_remote_vectors(tol, n_classes):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((300, 60)) * rng.pareto(2, (300, 1))).astype(np.float32)
    model = KernelMarginClassifier(0.1, loss="hinge", gamma=1 / 60, tol=tol)
    model.fit(X, np.arange(300) % n_classes)
    assert_allclose(model.decision_function(X), model.decision_function(X.astype(float)), 0, tol)


@pytest.mark.parametrize("kernel", ["rbf", RBF(8.0)], ids=["built in", "callable"])
def test_the_cache_leaves_room_where_memory_is_short(kernel, free_memory):
    X, rows = np.random.default_rng(0).standard_normal((1500, 64)), np.arange(1500)
    free_memory(6e6)
    tracemalloc.start()
    gram = Kernel(kernel, 1 / 128).gram(X, cache_bytes=1e9)
    found = gram.product(np.ones(1500), rows, rows, np.float32)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 4e6  # the whole matrix takes 9e6 bytes in float32
    assert_allclose(found, rbf_kernel(X, gamma=1 / 128).sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("gamma", [0.003, 0.02, 0.1])
def test_float32_errors_do_not_add_up_under_a_wide_kernel(gamma, is_sorted):
    """Coefficients whose sign follows the place bring out any error that is smooth."""
    X = np.random.default_rng(0).normal(size=(6000, 1))
    X = np.sort(X, axis=0) if is_sorted else X
    coef, rows, gram = np.sign(np.sin(3 * X[:, 0])), np.arange(6000), Kernel("rbf", gamma).gram(X)
    expected = coef @ np.exp(-gamma * (X - X[::20, 0]) ** 2)
    error = gram.product(coef, rows, rows[::20].copy(), np.float32) - expected
    assert np.abs(error).max() <= gram.single_error(coef)
