"""The curve that corrects probabilities, and sets that cover each class."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, log_softmax, logit

from sklearn_kmargin import AutoKernelClassifier, KernelMarginClassifier
from sklearn_kmargin._calibration import calibrate_classes
from sklearn_kmargin._utils.leave_out import LeaveOut
from sklearn_kmargin.cells import CellwiseClassifier
from sklearn_kmargin.svm import SVC


def calibrated(scores, labels, leave_out=None):
    return calibrate_classes(scores, labels, np.ones(len(labels)), leave_out or LeaveOut())


def test_the_curve_finds_the_link_of_the_squared_hinge():
    rng = np.random.default_rng(0)
    p = rng.beta(0.5, 0.5, 20_000)
    scores, labels = 2.6 * (2 * p - 1), (rng.random(20_000) < p).astype(int)
    found = expit(calibrated(scores, labels).scores(scores))
    assert np.abs(found - p).mean() < 0.01 < 0.025 < np.abs(expit(scores) - p).mean()


def test_on_few_rows_the_sigmoid_stays():
    scores = np.array([-2.0, -1, -0.5, 0.5, 1, 2])
    found = calibrated(scores, (scores > 0).astype(int)).scores(scores)
    assert np.abs(expit(found) - expit(scores)).max() < 0.08


def test_only_forecasts_calibrate():
    rng, leave_out = np.random.default_rng(0), LeaveOut.of_times(np.arange(3000.0))
    p = rng.uniform(0.05, 0.95, 3000)
    labels = (rng.random(3000) < p).astype(int)
    scores = np.where(np.arange(3000) < 900, 9 * (2 * labels - 1), logit(p))
    assert np.abs(expit(calibrated(scores, labels, leave_out).scores(logit(p))) - p).max() < 0.05


@settings(max_examples=25)
@given(st.integers(2, 300), st.sampled_from([2, 3, 9]), st.sampled_from([0, 1e-12, 1, 40]))
def test_the_curve_keeps_the_order_of_any_scores(n, n_classes, spread):
    rng = np.random.default_rng(n)
    scores, labels = spread * rng.normal(size=(n, n_classes)), rng.integers(n_classes, size=n)
    new = 9 * np.sort(rng.normal(size=(50, n_classes)), axis=int(n_classes > 2))
    scores, new = (s[:, 0] if n_classes == 2 else log_softmax(s, axis=1) for s in (scores, new))
    found = calibrated(scores, labels).scores(new)
    assert (np.diff(found) >= 0).all()
    assert (np.diff(found) <= 8.001 * np.diff(new)).all()
    if n_classes > 2:
        assert_allclose(np.exp(found).sum(axis=1), 1)


def test_a_class_without_weight_stays_impossible_under_a_flat_curve():
    rng = np.random.default_rng(0)
    scores = np.column_stack([5 * rng.normal(size=(500, 2)), np.full(500, -60)])
    scores = log_softmax(scores, axis=1).clip(min=np.log(1e-15))
    calibration = calibrated(scores, rng.integers(2, size=500))
    assert np.exp(calibration.scores(scores))[:, 2].max() < 1e-12
    assert not calibration.sets(scores, 0.9, per_class=True)[:, 2].any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("n_values", "seeds"), [(3, [37, 70, 105, 121]), (2, range(12))])
def test_rounding_noise_does_not_sway_the_sigmoid(n_values, seeds):
    for seed in seeds:
        X, y = 1.0 * np.random.default_rng(seed).integers(n_values, size=(6, 2)), np.arange(6) % 3
        dense, sparse_ = (
            SVC(kernel="linear", probability=True).fit(form(X), y)
            for form in (np.asarray, sparse.csr_array)
        )
        assert_allclose(dense.predict_proba(X), sparse_.predict_proba(X), atol=1e-6)
        assert_allclose(dense.predict_proba(X + 1e-6), dense.predict_proba(X), atol=1e-3)


def with_rare_class(n, n_classes, seed):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(n) < 0.12, 0, rng.integers(1, n_classes, n))
    return rng.normal(size=(n, 3)) + np.eye(3)[y], y


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (KernelMarginClassifier(3, loo="approx"), 3),
        (KernelMarginClassifier(3, probability=True, class_weight={0: 1.5}), 2),
        (CellwiseClassifier(KernelMarginClassifier(3, loo="approx"), 400, random_state=0), 3),
        (AutoKernelClassifier(), 2),
    ],
    ids=["votes", "probabilities", "cells", "self-tuning"],
)
def test_sets_by_class_cover_a_rare_class(model, n_classes):
    model.fit(*with_rare_class(1200, n_classes, 0))
    X, y = with_rare_class(8000, n_classes, 1)
    plain, by_class = (model.predict_set(X, 0.85, per_class=flag) for flag in (False, True))
    assert plain[y == 0, 0].mean() < 0.65
    assert by_class[y == 0, 0].mean() == pytest.approx(0.85, abs=0.08)
    assert by_class[y == 1, 1].mean() == pytest.approx(0.85, abs=0.04)
    assert by_class.any(axis=1).all()


def test_a_class_with_too_few_rows_is_in_every_set_and_one_without_weight_in_none():
    X, y = with_rare_class(100, 3, 0)
    y[:3], weight = 3, y != 0
    model = KernelMarginClassifier(loo="approx").fit(X, y, weight)
    with pytest.warns(UserWarning, match=r"classes at \[3\]"):
        sets = model.predict_set(X, per_class=True)
    assert_array_equal([sets[:, 0].any(), sets[:, 1].all(), sets[:, 3].all()], [0, 0, 1])


def test_a_rare_class_keeps_its_rows_when_the_others_are_sampled():
    rng = np.random.default_rng(0)
    y = np.arange(60_000) < 40
    X = rng.normal(size=(60_000, 1)) + y[:, None]
    model = KernelMarginClassifier(loss="log_loss", kernel="linear", loo="approx").fit(X, y)
    sets = model.predict_set(rng.normal(1, size=(4000, 1)), per_class=True)
    assert 0.8 < sets[:, 1].mean() < 0.98


def test_sets_cover_new_groups():
    (X_new, y_new), groups, shares = with_rare_class(1000, 3, 99), np.arange(100).repeat(3), []
    for seed in range(8):
        X, y = with_rare_class(100, 3, seed)
        X, y = X[groups] + 0.01 * np.random.default_rng(0).normal(size=(300, 3)), y[groups]
        model = KernelMarginClassifier(0.3, gamma=1.0, probability=True).fit(X, y, groups=groups)
        shares.append(model.predict_set(X_new)[np.arange(1000), y_new].mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.03)
