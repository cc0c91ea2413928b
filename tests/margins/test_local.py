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
from sklearn.metrics.pairwise import additive_chi2_kernel, rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._kernels import Kernel, _tiles
from sklearn_kmargin._margins import kinks, local, neighbourhoods
from sklearn_kmargin._model import left_out, training
from sklearn_kmargin._utils import memory

pytestmark = pytest.mark.filterwarnings("ignore:.*(copies of other rows|not positive semi)")


def small_thresholds():
    """Makes a few hundred rows take the ways of many thousand."""
    patches = ExitStack()
    for module, name, value in [
        (left_out, "CHEAP_ROWS", 60),
        (local, "_EFFORTS", (local._Effort(24, 200, 64), local._Effort(48, 300, 96))),
        (neighbourhoods, "_CELL_ROWS", 24),
        (neighbourhoods, "_MOST_CENTRES", 6),
        (kinks, "_SMALL_PROBLEM", 0),
        (kinks, "_NEAR_ROWS", 24),
        (kinks, "_BATCH_ROWS", 48),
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


def ridge(lam=0.1, **params):
    return KernelMarginRegressor(lam, **{"loss": "squared_error", "gamma": 0.5, **params})


@pytest.mark.parametrize("cost", named("hinge", "log_loss", "squared_tube"), ids=name_of)
def test_one_neighbourhood_gives_approx(cost):
    ours, whole = (cost.machine(loo=loo).fit(*cost.data(300)) for loo in ("local", "approx"))
    name = "loo_decision_function_" if cost.has_classes else "loo_prediction_"
    assert_array_equal(getattr(ours, name), getattr(whole, name))


@pytest.mark.parametrize("gamma", [0.02, 0.3, 2.0])
def test_wide_and_narrow_kernels_at_the_true_thresholds(gamma):
    assert_near_approx(ridge(gamma=gamma), *targets(1500, n_features=5))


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
    monkeypatch.setattr(kinks, "CHEAP_ROWS", 0)  # or refits would replace the steps
    model = cost.machine(lam=0.3, gamma=1.5, tol=1e-3)
    assert_near_approx(model, *cost.data(400), uneven_weights(400))


def test_class_pairs(as_if_large):
    X, y = classes(600, n_classes=3)
    ours, whole = (KernelMarginClassifier(loo=loo).fit(X, y) for loo in ("local", "approx"))
    assert np.mean(ours.loo_prediction_ == whole.loo_prediction_) > 0.98


def test_neighbours_are_found_where_most_kernel_values_underflow(as_if_large):
    X = np.random.default_rng(0).permutation(800)[:, None] / 1.0
    y = np.sin(X[:, 0] / 2) + targets(800)[1] / 10
    assert_near_approx(ridge(0.01, gamma=0.2), X, y)


@pytest.mark.parametrize(("n_distinct", "gamma"), [(1, 1.0), (3, 1.0), (200, 1.0), (400, 1e9)])
def test_rows_that_are_all_alike_or_all_unlike(n_distinct, gamma, as_if_large):
    X, y = targets(400)
    assert_near_approx(ridge(gamma=gamma), X[np.arange(400) % n_distinct], y)


def test_the_same_bits_every_time(as_if_large):
    first, second = (ridge(loo="local").fit(*targets(400)).loo_prediction_ for _ in range(2))
    assert_array_equal(first, second)


def leverages_of(n, cache_bytes=1e9):
    gram = Kernel("rbf", 20.0).gram(targets(n)[0])
    return local.local_leverages(gram, np.full(n, 0.1), np.ones(n), True, cache_bytes)


def test_kernel_values_grow_like_the_rows(as_if_large):
    evaluate, counts = _tiles.evaluate, []

    def counted(formula, sources, source_rows, targets, target_rows, begin, end, *rest, **outputs):
        counts[-1] += len(source_rows) * (end - begin)
        evaluate(formula, sources, source_rows, targets, target_rows, begin, end, *rest, **outputs)

    with mock.patch.object(_tiles, "evaluate", counted), mock.patch.object(local, "_DOUBTFUL", 1):
        for n in 1000, 4000:
            counts.append(0)
            leverages_of(n)
    assert counts[1] < 6 * counts[0]


def test_the_shared_part_is_stored_only_if_the_cache_has_room(as_if_large):
    peaks, results = [], []
    with mock.patch.object(local, "_BLOCK_ROWS", 100):
        for cache_bytes in 1e9, 1e5:
            tracemalloc.start()
            results.append(leverages_of(2000, cache_bytes))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < peaks[0] - 8 * 2000 * 24
    assert_allclose(np.mean(results[0]), np.mean(results[1]), rtol=1e-3)


def test_no_room_for_one_factor_stops_neither_local_values_nor_probabilities(monkeypatch):
    X, y = classes(1300)
    model = KernelMarginClassifier(loss="squared_error", probability=True, cache_size=8)
    expected = model.set_params(loo="approx").fit(X, y).predict_proba(X)
    monkeypatch.setattr(memory, "_ALWAYS_GRANTED", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 1.2e7)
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
