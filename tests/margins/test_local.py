"""`loo="local"` against `loo="approx"`, and both against refits where problems count as large."""

import tracemalloc
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import COSTS, classes, name_of, named, targets, uneven_weights
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel, rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._margins import kinks, local, one_step
from sklearn_kmargin._model import training

pytestmark = pytest.mark.filterwarnings("ignore:.*(copies of other rows|not positive semi)")


def small_thresholds():
    """Makes a few hundred rows take the ways of many thousand."""
    patches = ExitStack()
    for module, name, value in [
        (one_step, "_CHEAP_ROWS", 60),
        (one_step, "_FEWEST_ROWS", 60),
        (local, "_NEIGHBOURS", 64),
        (kinks, "_SMALL_PROBLEM", 0),
        (kinks, "_NEAR_ROWS", 24),
        (training, "_SMALL_FIT", 0),
    ]:
        patches.enter_context(mock.patch.object(module, name, value))
    return patches


@pytest.fixture
def as_if_large():
    with small_thresholds():
        yield


def residual(model, X, y, weight=None):
    model.fit(X, y, weight)
    if hasattr(model, "classes_"):
        return np.linalg.norm(np.maximum(1 - y * model.loo_decision_function_, 0))
    return np.linalg.norm(y - model.loo_prediction_)


def assert_near_approx(model, *data):
    ours, whole = (residual(model.set_params(loo=loo), *data) for loo in ("local", "approx"))
    assert ours != whole, "no neighbourhoods were used"
    assert 0.98 < ours / whole < 1.05


def gaussian(gamma):
    return lambda X, Z: np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


def ridge(lam=0.1, **params):
    return KernelMarginRegressor(lam, **{"loss": "squared_error", "gamma": 0.5, **params})


@pytest.mark.parametrize("cost", named("hinge", "log_loss", "squared_tube"), ids=name_of)
def test_one_neighbourhood_gives_approx(cost):
    ours, whole = (cost.machine(loo=loo).fit(*cost.data(300)) for loo in ("local", "approx"))
    name = "loo_decision_function_" if cost.has_classes else "loo_prediction_"
    assert_array_equal(getattr(ours, name), getattr(whole, name))


@pytest.mark.parametrize("gamma", [0.02, 0.3, 2.0])
def test_wide_and_narrow_kernels_at_the_true_thresholds(gamma):
    assert_near_approx(ridge(gamma=gamma, cache_size=16), *targets(1500, n_features=5))


@pytest.mark.parametrize(
    "params",
    [
        {"gamma": np.array([2.0, 0.1, 0.3])},
        {"kernel": "matern12"},
        {"kernel": "matern52"},
        {"kernel": "laplacian"},
        {"kernel": "poly", "degree": 5, "gamma": 0.2},
        {"kernel": "sigmoid", "gamma": 0.02, "coef0": 0.0, "lam": 5.0},
        {"kernel": rbf_kernel},
        {"fit_intercept": False},
        {"linear_weight": 0.5},
        {"cache_size": 0.05},
    ],
    ids=lambda params: str(params)[:28],
)
def test_every_kernel(params, as_if_large):
    assert_near_approx(ridge(**params), *targets(400))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_precomputed_kernel(dtype, as_if_large):
    X, y = targets(400, n_features=1)
    assert_near_approx(ridge(kernel="precomputed"), rbf_kernel(X.astype(dtype)), y)


def test_a_conditionally_definite_kernel(as_if_large):
    X = np.random.default_rng(0).dirichlet(np.ones(8), 400)
    model = ridge(kernel="precomputed")
    assert_near_approx(model, additive_chi2_kernel(X), np.sin(9 * X[:, 0]) + targets(400)[1] / 5)


def test_sparse_rows(as_if_large):
    X, y = targets(400, n_features=5)
    assert_near_approx(ridge(), sparse.csr_array(X * (X > 0)), y)


@pytest.mark.parametrize(
    "cost", named("hinge", "squared_hinge", "log_loss", "tube", "huber", "pinball"), ids=name_of
)
def test_every_kind_of_cost_with_weights(cost, as_if_large, monkeypatch):
    monkeypatch.setattr(kinks, "_LEAST_WORK", 0)  # or refits would replace the steps
    model = cost.machine(lam=0.3, gamma=1.5, tol=1e-3)
    assert_near_approx(model, *cost.data(400), uneven_weights(400))


def test_class_pairs(as_if_large):
    X, y = classes(600, n_classes=3)
    ours, whole = (KernelMarginClassifier(loo=loo).fit(X, y) for loo in ("local", "approx"))
    assert np.mean(ours.loo_prediction_ == whole.loo_prediction_) > 0.98


@pytest.mark.parametrize("kernel", ["rbf", gaussian(0.2)])
def test_neighbours_are_found_where_most_kernel_values_underflow(kernel, as_if_large):
    X = np.random.default_rng(0).permutation(800)[:, None] / 1.0
    y = np.sin(X[:, 0] / 2) + targets(800)[1] / 10
    assert_near_approx(ridge(0.01, kernel=kernel, gamma=0.2), X, y)


@pytest.mark.parametrize(("n_distinct", "gamma"), [(1, 1.0), (3, 1.0), (200, 1.0), (400, 1e9)])
def test_rows_that_are_all_alike_or_all_unlike(n_distinct, gamma, as_if_large):
    X, y = targets(400)
    assert_near_approx(ridge(gamma=gamma), X[np.arange(400) % n_distinct], y)


def test_outliers_in_a_linear_part(as_if_large):
    X, y = targets(300)
    X[:5] *= 1e4
    assert_near_approx(ridge(1.0, linear_weight=30.0), X, y)


def test_the_same_bits_every_time(as_if_large):
    first, second = (ridge(loo="local").fit(*targets(400)).loo_prediction_ for _ in range(2))
    assert_array_equal(first, second)


def levels(n, n_levels=100):
    """Each level of a category has its own line, which only its own rows tell of."""
    rng = np.random.default_rng(0)
    level, x = rng.integers(0, n_levels, n), rng.standard_normal(n)
    slope, height = rng.standard_normal((2, n_levels))[:, level]
    X = np.column_stack([np.eye(n_levels)[level], x])
    return X, slope * x + height + 0.2 * rng.standard_normal(n)


def main_effects(n):
    """Three columns for the kernel, and 200 steps on others for the linear part alone."""
    X, y = targets(n, n_features=13)
    steps = (X[:, 3:, None] > np.linspace(-2, 2, 20)).reshape(n, -1)
    return np.hstack([X[:, :3], steps]), y + np.abs(X[:, 3:]).sum(axis=1) / 3


HARD = {
    "levels": (ridge(2e-3, kernel="matern52", gamma=0.02), levels(1500, 60)),
    "many features": (ridge(1e-3, gamma=0.002), targets(1500, n_features=40)),
    "main effects": (
        ridge(gamma=np.repeat([0.5, 0], [3, 200]), linear_weight=np.repeat([0, 0.05], [3, 200])),
        main_effects(1500),
    ),
}


@pytest.mark.parametrize("case", HARD)
def test_values_stay_near_where_neighbours_are_not_enough(case, monkeypatch):
    monkeypatch.setattr(one_step, "_CHEAP_ROWS", 0)
    model, (X, y) = HARD[case]
    ours, whole = (model.set_params(loo=m).fit(X, y).loo_prediction_ for m in ("local", "approx"))
    assert np.linalg.norm(ours - whole) < 0.12 * np.linalg.norm(y - whole)
    assert np.linalg.norm(y - ours) == pytest.approx(np.linalg.norm(y - whole), rel=0.04)


@pytest.mark.parametrize("kernel", ["rbf", gaussian(0.1)])
def test_the_mean_error_is_corrected(kernel, as_if_large):
    model, (X, y) = ridge(0.02, kernel=kernel, gamma=0.1), targets(700, n_features=8)
    ours, whole = (model.set_params(loo=m).fit(X, y).loo_prediction_ for m in ("local", "approx"))
    assert np.linalg.norm(ours - whole) > 0.03 * np.linalg.norm(y - whole)
    assert np.linalg.norm(y - ours) == pytest.approx(np.linalg.norm(y - whole), rel=0.015)


def test_values_that_stay_off_get_a_warning(as_if_large, monkeypatch):
    monkeypatch.setattr(local, "_NEIGHBOURS", 32)
    model = ridge(1e-3, gamma=0.002, loo="local", cache_size=1)
    with pytest.warns(UserWarning, match=r'residuals off by about \d+%.*loo="approx"'):
        model.fit(*targets(800, n_features=34))


def test_a_check_among_the_nearest_rows_serves_all(as_if_large, monkeypatch):
    monkeypatch.setattr(local, "_CHECKED_NEIGHBOURHOODS", 4)
    assert_near_approx(ridge(gamma=1.0), *targets(1200))


def test_a_check_among_the_nearest_rows_sees_what_all_rows_get_wrong(as_if_large, monkeypatch):
    monkeypatch.setattr(local, "_CHECKED_NEIGHBOURHOODS", 6)
    assert_near_approx(ridge(2e-3, kernel="matern52", gamma=0.02), *levels(1500, 40))


def test_kernel_values_grow_like_the_rows_and_no_square_is_held(as_if_large, monkeypatch):
    monkeypatch.setattr(local, "_CHECKED_NEIGHBOURHOODS", 4)
    counts = []

    def counted(X, Z):
        counts[-1] += len(X) * len(Z)
        return gaussian(5)(X, Z)

    for n in 500, 2000:
        for loo in None, "local":
            counts.append(0)
            ridge(1.0, kernel=counted, loo=loo, tol=0.1, cache_size=1).fit(*targets(n))
    assert counts[3] - counts[2] < 8 * (counts[1] - counts[0])
    tracemalloc.start()
    ridge(1.0, gamma=5.0, loo="local", cache_size=1, tol=0.01).fit(*targets(2000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 3


def test_no_room_for_one_factor_stops_neither_local_values_nor_probabilities(free_memory):
    X, y = classes(1300)
    model = KernelMarginClassifier(loss="squared_error", probability=True, cache_size=8)
    expected = model.set_params(loo="approx").fit(X, y).predict_proba(X)
    free_memory(1.2e7)
    with pytest.raises(MemoryError, match=r'loo="local".*cv=5.*n_basis'):
        model.fit(X, y)
    for loo in "local", None:
        assert_allclose(model.set_params(loo=loo).fit(X, y).predict_proba(X), expected, atol=0.01)


# Without a dual form every refit is a run of the primal solver, so those costs get fewer rows.
BUILT_IN = [cost for cost in COSTS if not cost.name.startswith("user")]


@settings(max_examples=max(1, settings().max_examples // 50), phases=[Phase.generate])
@given(
    cost=st.sampled_from(BUILT_IN),
    kernel=st.sampled_from([{}, {"gamma": 0.003}, {"kernel": "linear"}, {"n_basis": 12}]),
    lam=st.sampled_from([0.1, 1.0, 5.0]),
    fit_intercept=st.booleans(),
    is_weighted=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_steps_score_near_refits(cost, kernel, lam, fit_intercept, is_weighted, seed):
    n = 300 if "dual" in cost.traits else 160
    data = *cost.data(n, seed), uneven_weights(n, seed) if is_weighted else None
    model = cost.machine(lam=lam, fit_intercept=fit_intercept, tol=1e-4, random_state=0, **kernel)
    if cost.formula is None:  # a hard margin needs every row's own kernel function, or a plane
        model.set_params(n_basis=None, gamma=0.5)
    exact = model.set_params(loo="exact").fit(*data).loo_score_
    with small_thresholds():
        for loo in "approx", "local":
            score = model.set_params(loo=loo).fit(*data).loo_score_
            assert score == pytest.approx(exact, abs=0.05)
