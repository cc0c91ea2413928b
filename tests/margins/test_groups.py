"""Left-out groups and stretches of time against real refits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import COST, classes, name_of, named, output, targets, uneven_weights
from samples import clouds
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._margins import one_step, refits
from sklearn_kmargin._utils.leave_out import LeaveOut

both_schemes = pytest.mark.parametrize("kind", ["groups", "time"])


def scheme_of(kind, n, n_groups=15, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "time":
        return LeaveOut.of_times(rng.integers(0, n, n).astype(float))
    return LeaveOut.of_groups(rng.integers(0, n_groups, n), n)


def left_out(model):
    return getattr(model, "loo_decision_function_", model.loo_prediction_)


def refitted(model, X, y, scheme, weight=None):
    """Each row's output from a fit made from scratch on the rows that it may know of."""
    model, labels, parts = clone(model).set_params(loo=None), scheme.labels, []
    for label in np.unique(labels):
        is_forecast = scheme.kind == "time" and label >= scheme.first_forecast
        rest, held = labels < label if is_forecast else labels != label, labels == label
        columns = rest if model.kernel == "precomputed" else slice(None)
        model.fit(X[rest][:, columns], y[rest], None if weight is None else weight[rest])
        parts.append(output(model, X[held][:, columns]))
    return np.concatenate(parts)[np.argsort(np.argsort(labels, kind="stable"))]


def assert_equals_refits(model, X, y, scheme, weight=None):
    found = left_out(model.fit(X, y, weight, groups=scheme))
    assert_allclose(found, refitted(model, X, y, scheme, weight), atol=1e-5)


def some_zero(n):
    return uneven_weights(n) * (np.arange(n) % 7 > 0)


def clustered(n, n_groups, seed=0):
    """Each group lies in one place and has an offset of its own, which no other row can know."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, n_groups, n)
    X = rng.standard_normal((n_groups, 4))[groups] + 0.2 * rng.standard_normal((n, 4))
    offsets = rng.standard_normal(n_groups)[groups]
    return X, X[:, 0] + 0.7 * offsets + 0.3 * rng.standard_normal(n), groups


@both_schemes
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", ["matern32", "linear"])
def test_squared_error_equals_refits(kind, fit_intercept, kernel):
    X, y = targets(90)
    model = COST["squared_error"].machine(lam=0.1, loo="approx", kernel=kernel)
    model.set_params(fit_intercept=fit_intercept)
    assert_equals_refits(model, X, y + 50, scheme_of(kind, 90), some_zero(90))


@both_schemes
def test_pairs_in_which_a_row_takes_no_part_lose_its_group_too(kind):
    X, y = classes(120, n_classes=4)
    for name, loo in ("least_squares", "approx"), ("squared_hinge", "exact"):
        model = COST[name].machine(lam=0.1, loo=loo)
        assert_equals_refits(model, X, y, scheme_of(kind, 120), some_zero(120))
        assert model.loo_score_ == pytest.approx(
            accuracy_score(y, model.loo_prediction_, sample_weight=some_zero(120))
        )


@both_schemes
@pytest.mark.parametrize("name", ["squared_error", "squared_tube"])
def test_several_targets_equal_refits(kind, name):
    X, y = targets(60)
    Y, model = np.column_stack([y, 3 * X[:, 1] - y]), COST[name].machine(lam=0.3, loo="approx")
    assert_equals_refits(model, X, Y, scheme_of(kind, 60, 8))
    assert model.loo_score_ == pytest.approx(r2_score(Y, model.loo_prediction_))


@both_schemes
@pytest.mark.parametrize(
    "cost", named("hinge", "hard_margin", "user_exponential", "tube", "pinball"), ids=name_of
)
def test_exact_equals_refits_and_the_machine_stays(kind, cost):
    (X, y), weight = cost.data(48), some_zero(48)
    model = cost.machine(lam=0.2, loo="exact")
    assert_equals_refits(model, X, y, scheme_of(kind, 48, 12), weight)
    plain = clone(model).fit(X, y, weight)
    for name in "dual_coef_", "margin_errors_", "loo_margin_error_", "loo_margin_error_bounds_":
        assert_array_equal(getattr(model, name), getattr(plain, name))


@both_schemes
@pytest.mark.parametrize("is_definite", [True, False])
def test_precomputed_kernels(kind, is_definite):
    X, y = targets(60)
    K = rbf_kernel(X) if is_definite else -euclidean_distances(X)
    model = COST["squared_error"].machine(kernel="precomputed", loo="approx")
    assert_equals_refits(model, K, y, scheme_of(kind, 60), some_zero(60))


@both_schemes
def test_a_basis_is_held_fixed(kind):
    (X, y), weight, scheme = targets(80), some_zero(80), scheme_of(kind, 80)
    model = COST["squared_error"].machine(n_basis=9, random_state=0, loo="approx")
    model.fit(X, y, weight, groups=scheme)
    cross = rbf_kernel(X, model.support_vectors_, gamma=0.5)
    features = np.linalg.solve(np.linalg.cholesky(cross[model.support_]), cross.T).T
    linear = COST["squared_error"].machine(kernel="linear")
    assert_allclose(model.loo_prediction_, refitted(linear, features, y, scheme, weight), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_huge_group_among_groups_of_one_row(kernel):
    X, y = targets(320)
    scheme = LeaveOut.of_groups(np.minimum(np.arange(320), 12), 320)
    model = COST["squared_error"].machine(kernel=kernel, loo="approx")
    assert_equals_refits(model, sparse.csr_array(X), y, scheme)


def test_groups_of_one_row_are_rows():
    X, y = classes(60)
    model = KernelMarginClassifier(loo="approx", probability=True)
    expected = clone(model).fit(X, y).loo_decision_function_
    assert_allclose(model.fit(X, y, groups=np.arange(60)).loo_decision_function_, expected)


@pytest.mark.parametrize("loo", ["approx", "exact", "local"])
@pytest.mark.parametrize("loss", ["squared_hinge", "squared_error", "log_loss"])
def test_a_class_that_lives_in_one_group_is_never_predicted_for_it(loo, loss):
    X, y = classes(90, n_classes=3, noise=0.0)
    groups = np.where(y == 2, 99, np.arange(90) % 14)
    model = KernelMarginClassifier(loss=loss, loo=loo, probability=True).fit(X, y, groups=groups)
    assert not (model.loo_prediction_[y == 2] == 2).any()
    assert np.mean((model.loo_prediction_ == y)[y < 2]) > 0.8
    assert model.score(X, y) > 0.9


def test_a_class_that_appears_late_is_not_forecast_before():
    X, y = classes(100, noise=0.0)
    scheme = LeaveOut.of_times(np.where(y > 0, 30, 0) + np.arange(100) % 30.0)
    model = KernelMarginClassifier(loo="approx").fit(X, y, groups=scheme)
    first = scheme.labels[y > 0].min()
    assert (model.loo_prediction_[scheme.labels == first] == -1).all()
    assert (model.loo_prediction_[scheme.labels > first + 1] == 1).mean() > 0.8


def test_early_rows_without_weight_are_no_past():
    X, y = targets(50)
    scheme, weight = LeaveOut.of_times(np.arange(50.0)), (np.arange(50) >= 20) * 1.0
    model = COST["squared_error"].machine(loo="approx").fit(X, y, weight, groups=scheme)
    expected = refitted(model, X, y, scheme._replace(first_forecast=5), weight)
    assert_allclose(model.loo_prediction_, expected, atol=1e-6)


def test_weight_in_one_group_only_is_refused():
    groups = np.arange(30) % 3
    with pytest.raises(ValueError, match="All rows with weight lie in one group"):
        KernelMarginRegressor(loo="approx").fit(*targets(30), 1.0 * (groups == 1), groups=groups)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    "cost",
    named("squared_hinge", "hinge", "log_loss", "squared_tube", "tube", "huber"),
    ids=name_of,
)
def test_steps_are_near_refits_and_leak_nothing(cost, kernel):
    X, y, groups = clustered(160, 20)
    y, scheme = np.sign(y) if cost.has_classes else y, LeaveOut.of_groups(groups, 160)
    model = cost.machine(lam=0.3, gamma=0.2, kernel=kernel, loo="approx", tol=1e-4)
    found, expected = left_out(model.fit(X, y, groups=groups)), refitted(model, X, y, scheme)
    assert np.linalg.norm(found - expected) < 0.2 * np.linalg.norm(y - expected)
    assert cost.loss.value(y, found).sum() > 0.93 * cost.loss.value(y, expected).sum()


@both_schemes
@pytest.mark.parametrize("loo", ["approx", "exact"])
def test_counts_are_left_out_in_their_own_units(kind, loo):
    X, log_mean, groups = clustered(120, 15)
    y = np.random.default_rng(0).poisson(5 * np.exp(log_mean / 2))
    scheme = LeaveOut.of_groups(groups, 120) if kind == "groups" else scheme_of(kind, 120)
    model = KernelMarginRegressor(loss="poisson", gamma=0.2, loo=loo).fit(X, y, groups=scheme)
    expected, allowed = refitted(model, X, y, scheme), 0.1 if loo == "approx" else 1e-3
    assert np.linalg.norm(model.loo_prediction_ - expected) < allowed * np.linalg.norm(y - expected)
    assert model.loo_score_ == pytest.approx(r2_score(y, model.loo_prediction_))


def test_counts_that_all_lie_in_one_group_get_a_mean_of_nothing():
    groups = np.arange(40) % 4
    model = KernelMarginRegressor(loss="poisson", loo="approx")
    model.fit(targets(40)[0], 3.0 * (groups == 0), groups=groups)
    assert model.loo_prediction_[groups == 0].max() < 1e-9 < model.loo_prediction_[groups > 0].min()


@pytest.fixture
def as_if_large(monkeypatch):
    """No factor is cheap, and ten refits are all that can be afforded."""
    monkeypatch.setattr(one_step, "_CHEAP_ROWS", 0)
    monkeypatch.setattr(one_step, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(refits, "_SPARE_ENTRIES", 0)


@pytest.mark.parametrize("cost", named("squared_error", "squared_hinge"), ids=name_of)
def test_folds_are_near_single_groups_even_beside_a_huge_one(cost, as_if_large):
    X, y, groups = clustered(500, 100)
    y, groups = np.sign(y) if cost.has_classes else y, np.minimum(groups, 50)
    local, exact = (
        left_out(cost.machine(gamma=0.1, tol=1e-4, loo=loo).fit(X, y, groups=groups))
        for loo in ("local", "exact")
    )
    assert_allclose(local[groups == 50], exact[groups == 50], atol=1e-3)
    assert 0 < np.linalg.norm(local - exact) < 0.15 * np.linalg.norm(y - exact)
    assert np.linalg.norm(y - local) == pytest.approx(np.linalg.norm(y - exact), rel=0.04)


def test_no_fold_takes_a_whole_class_away(as_if_large):
    X, y = clouds([6] * 8, gap=8.0, n_features=2)
    model = KernelMarginClassifier(0.1, gamma=0.05, loo="local")
    for seed in range(4):
        groups = np.random.default_rng(seed).permutation(16).repeat(3)
        assert model.fit(X, y, groups=groups).loo_score_ == 1


@settings(max_examples=max(1, settings().max_examples // 30))
@given(
    cost=st.sampled_from(named("squared_error", "least_squares", "squared_hinge", "tube")),
    kind=st.sampled_from(["groups", "time"]),
    kernel=st.sampled_from([{}, {"kernel": "linear"}, {"linear_weight": 0.3}]),
    fit_intercept=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_a_rows_value_knows_nothing_of_the_labels_that_left(
    cost, kind, kernel, fit_intercept, seed
):
    (X, y), scheme = cost.data(50, seed), scheme_of(kind, 50, 8, seed)
    label = scheme.labels[0]
    is_forecast = kind == "time" and label >= scheme.first_forecast
    has_left, held = (
        scheme.labels >= label if is_forecast else scheme.labels == label,
        scheme.labels == label,
    )
    model = cost.machine(lam=0.1, loo="approx", fit_intercept=fit_intercept, **kernel)
    first, second = (
        left_out(model.fit(X, one, groups=scheme)) for one in (y, np.where(has_left, -y, y))
    )
    assert_allclose(first[held], second[held], atol=1e-4)


def test_a_large_factor_equals_refits_to_tol():
    X, y, groups = clustered(1400, 3)
    scheme = LeaveOut.of_groups(groups, 1400)
    model = KernelMarginRegressor(loss="squared_error", kernel="matern32", gamma=0.2, loo="approx")
    expected = refitted(clone(model).set_params(tol=1e-6), X, y, scheme)
    assert_allclose(model.fit(X, y, groups=scheme).loo_prediction_, expected, atol=2e-3)


def test_probabilities_hold_for_new_groups():
    X, y, groups = clustered(1600, 160)
    y, known = y > 0, groups < 40
    model = KernelMarginClassifier(lam=0.1, gamma=0.5, probability=True)
    by_rows, by_groups = (
        log_loss(y[~known], model.fit(X[known], y[known], groups=each).predict_proba(X[~known]))
        for each in (None, groups[known])
    )
    assert by_groups < by_rows - 0.03
