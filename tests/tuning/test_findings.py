"""What the tuning finds: smoothness, fine structure and interactions, from any seed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import wave

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor, KernelMarginClassifier
from sklearn_kmargin._tuning import Sample, tune


def test_smoothness_and_ridge_follow_the_target():
    rng = np.random.default_rng(0)
    X = np.sort(rng.normal(size=(300, 1)), axis=0)
    smooth = AutoKernelRegressor().fit(X, np.sin(2 * X[:, 0]) + 1e-3 * rng.normal(size=300))
    steps = np.sqrt(np.diff(X[:, 0], prepend=X[0, 0])) * rng.normal(size=300)
    assert smooth.kernel_ in ("matern52", "rbf")
    assert smooth.lam_ < 2e-4
    assert AutoKernelRegressor().fit(X, np.cumsum(steps)).kernel_ == "matern12"


def test_a_fold_learns_its_scales_from_other_rows():
    (X, y), groups = wave(120, n_features=10, noise=0.1), np.arange(10)
    sample = Sample(
        X, y[:, None] / y.std(), np.ones(120), False, groups, 0 * groups - 1, 0 * groups
    )
    tuned = tune(sample, "rbf", np.random.default_rng(0))
    assert_array_equal(np.sort(np.concatenate([fold.rows for fold in tuned.folds])), range(120))
    for gamma, _ in (tuned.scales, *(fold.scales for fold in tuned.folds)):
        assert gamma[0] > 20 * gamma[1:].max()


@pytest.mark.parametrize("weak", [0.0, 0.05])
def test_idle_columns_are_dropped_and_weak_ones_kept(weak):
    """A block of rows shows next to nothing of effects this weak. All rows together do."""
    X, y = wave(4000, n_features=12)
    truth = 2 * (X[:, 1] > 0.3) + weak * X[:, 2:].sum(axis=1)
    model = AutoKernelRegressor().fit(X[:3000], (y + truth)[:3000])
    assert np.std(model.predict(X[3000:]) - (y + truth)[3000:]) < 0.32
    is_used = (model.gamma_ > 0) | (model.linear_weight_ > 0)
    if weak:
        assert model.feature_importances_[2:].min() > 0.01
    else:
        assert is_used.mean() < 0.5


def test_a_kernel_that_suits_only_neighbourhoods_is_narrowed():
    """With the width that local blocks choose here, the error is 0.146."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(12_000, 3))
    y = np.sin(4 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + 0.1 * rng.normal(size=len(X))
    model = AutoKernelRegressor(random_state=3).fit(X[:2000], y[:2000])
    assert np.std(model.predict(X[2000:]) - y[2000:]) < 0.12


def test_a_flag_too_rare_for_the_blocks_is_kept():
    X, y = wave(1500, n_features=4)
    flags = np.arange(1500)[:, None] // 4 == np.arange(8)
    model = AutoKernelRegressor().fit(np.hstack([X, flags]), y + 2 * X[:, 1])
    sources, scales = model.preprocessor_[0].sources_, model.gamma_ + model.linear_weight_
    assert not scales.all()
    assert scales[sources >= 4].all()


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
