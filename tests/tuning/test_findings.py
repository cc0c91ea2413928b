"""What the tuning finds: smoothness, fine structure and interactions, from any seed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor, KernelMarginClassifier
from sklearn_kmargin._tuning import Sample, tune


def sample_of(X, y):
    Y, groups = ((y - y.mean()) / y.std())[:, None], np.arange(X.shape[1])
    return Sample(X, Y, np.ones(len(y)), False, groups, 0 * groups - 1, 0 * groups)


def test_smoothness_and_ridge_follow_the_target():
    rng = np.random.default_rng(0)
    X = np.sort(rng.normal(size=(300, 1)), axis=0)
    smooth = tune(sample_of(X, np.sin(2 * X[:, 0]) + 1e-3 * rng.normal(size=300)), None, rng)
    steps = np.sqrt(np.diff(X[:, 0], prepend=X[0, 0])) * rng.normal(size=300)
    brownian = tune(sample_of(X, np.cumsum(steps)), None, rng)
    assert smooth.kernel in ("matern52", "rbf")
    assert smooth.ridge < 1e-4
    assert brownian.kernel == "matern12"


def test_a_fold_learns_its_scales_from_other_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 10))
    tuned = tune(sample_of(X, np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=120)), "rbf", rng)
    assert_array_equal(np.sort(np.concatenate([fold.rows for fold in tuned.folds])), range(120))
    for gamma, _ in (tuned.scales, *(fold.scales for fold in tuned.folds)):
        assert gamma[0] > 20 * gamma[1:].max()


@pytest.mark.parametrize("seed", range(2))
def test_a_fast_wave_in_one_column_is_found(seed):
    X = np.random.default_rng(seed).uniform(size=(2500, 5))
    y = np.sin(20 * X[:, 0])
    model = AutoKernelRegressor(random_state=seed).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.97


@pytest.mark.parametrize("seed", [2, 3])
def test_an_interaction_without_main_effects_is_found(seed):
    X = np.random.default_rng(seed).normal(size=(2500, 20))
    y = np.sign(X[:, 0] * X[:, 1])
    model = AutoKernelRegressor(random_state=seed).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.9


def test_weak_main_effects_on_a_rare_class_beat_an_untuned_machine():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 25))
    log_odds = -3.5 + 1.2 * (X[:, 0] > 0.5) + 0.7 * X[:, 1] + 0.4 * np.abs(X[:, 2])
    y = rng.logistic(size=6000) < log_odds
    tuned, untuned = (
        np.corrcoef(model.fit(X[:2000], y[:2000]).decision_function(X), log_odds)[0, 1]
        for model in (AutoKernelClassifier(), KernelMarginClassifier())
    )
    assert tuned > max(untuned, 0.8)
