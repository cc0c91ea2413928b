"""Adaptive intervals and prediction sets cover what they claim, on new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor

NOISES = {
    "by_place": lambda X: 0.05 + 0.5 * np.abs(X[:, 1]),
    "by_target": lambda X: 0.1 * np.exp(X[:, 0]),
    "even": lambda X: np.full(len(X), 0.3),
}


def draw(noise, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, 2 * X[:, 0] + noise(X) * rng.normal(size=n)


def covers(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


@pytest.mark.parametrize("kernel", ["rbf", "linear", rbf_kernel])
@pytest.mark.parametrize("name", NOISES)
def test_adaptive_intervals_cover_at_every_level_of_noise(name, kernel):
    model = KernelMarginRegressor(loss="squared_error", kernel=kernel, loo="approx")
    model.fit(*draw(NOISES[name], 1200, 0))
    X, y = draw(NOISES[name], 4000, 1)
    adaptive, constant = (model.predict_interval(X, width=w) for w in ("adaptive", "constant"))
    is_covered = covers(adaptive, y)
    assert 0.87 < is_covered.mean() < 0.93
    by_noise = is_covered[NOISES[name](X).argsort()].reshape(4, -1).mean(axis=1)
    assert by_noise.min() > 0.83
    ratio = np.ptp(adaptive, axis=1).mean() / np.ptp(constant, axis=1).mean()
    assert ratio < (1.04 if name == "even" else 0.95)


def test_adaptive_intervals_follow_units_and_containers():
    X, y = draw(NOISES["by_place"], 200, 0)

    def intervals(X, y, **settings):
        model = KernelMarginRegressor(loo="approx", **settings).fit(X, y)
        return model.predict_interval(X, width="adaptive")

    expected = intervals(X, y)
    assert_allclose(intervals(1000 * X + 1e6, 5 * y + 7), 5 * expected + 7, atol=1e-5)
    assert_allclose(intervals(sparse.csr_array(X), y), expected, atol=1e-6)
    assert_allclose(
        intervals(rbf_kernel(X), y, kernel="precomputed"), intervals(X, y, kernel=rbf_kernel), 1e-5
    )
    assert_allclose(intervals(X, np.full(200, 3.0)), 3)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "settings",
    [{"loo": "approx"}, {"probability": True}, {"loo": "approx", "class_weight": {0: 4.0}}],
    ids=str,
)
def test_sets_cover_and_hold_the_prediction(settings, n_classes):
    X, y = make_blobs(5000, centers=n_classes, cluster_std=2.5, random_state=0)
    model = KernelMarginClassifier(**settings).fit(X[:1000], y[:1000])
    X, y, rows = X[1000:], y[1000:], np.arange(4000)
    best = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)  # the true model of blobs
    for coverage in (0.9, 0.97):
        sets = model.predict_set(X, coverage)
        assert sets.dtype == bool
        assert sets[rows, model.predict(X)].all()
        assert sets[rows, y].mean() == pytest.approx(coverage, abs=0.025)
        assert sets.sum() < 1.15 * (best >= np.quantile(best[rows, y], 1 - coverage)).sum()
    assert_array_equal(model.predict_set(X, 0.1).sum(axis=1), 1)


def test_sets_are_the_same_whether_or_not_loo_values_are_kept():
    X, y = make_blobs(200, centers=4, cluster_std=3, random_state=0)
    model, weight = KernelMarginClassifier(probability=True), 1.0 * (y != 2)
    sets = model.fit(X, y, weight).predict_set(X)
    assert_array_equal(model.set_params(loo="approx").fit(X, y, weight).predict_set(X), sets)
    assert not sets[:, 2].any()


def test_sets_name_what_they_need():
    X, y = make_blobs(12, centers=2, random_state=0)
    with pytest.raises(ValueError, match=r"loo.*probability=True"):
        KernelMarginClassifier().fit(X, y).predict_set(X)
    with pytest.warns(UserWarning, match="12 rows are too few"):
        KernelMarginClassifier(loo="approx").fit(X, y).predict_set(X, 0.99)


@pytest.mark.parametrize("n_points", [1, 3, 40])
def test_adaptive_intervals_cover_where_rows_share_their_features(n_points):
    rng = np.random.default_rng(0)
    X, y = rng.integers(n_points, size=(4600, 1)) * 1.0, rng.exponential(size=4600)
    model = KernelMarginRegressor(loss="squared_error", loo="approx").fit(X[:600], y[:600])
    intervals = model.predict_interval(X[600:], 0.8, width="adaptive")
    assert covers(intervals, y[600:]).mean() == pytest.approx(0.8, abs=0.04)
