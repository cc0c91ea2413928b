"""Probabilities from log loss, and from a sigmoid on the leave-one-out values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import classes, uneven_weights, values
from samples import clouds
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.svm import SVC

from sklearn_kmargin import KernelMarginClassifier
from sklearn_kmargin._calibration.sigmoids import couple


@pytest.mark.parametrize(
    "params",
    [{"loss": "log_loss"}, {"probability": True}, {"probability": True, "loss": "hinge"}],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_predictions_scores_and_probabilities_agree(params, n_classes):
    X, y = classes(200, n_classes=7, noise=1.5)
    y = np.minimum(y, n_classes - 1)
    model = KernelMarginClassifier(class_weight="balanced", **params).fit(X, y)
    p, scores = model.predict_proba(X), model.decision_function(X)
    assert_allclose(p.sum(axis=1), 1)
    assert_array_equal(model.predict(X), p.argmax(axis=1))
    assert_allclose(model.predict_log_proba(X), np.log(p))
    assert_allclose(scores, np.log(p[:, 1] / p[:, 0]) if n_classes == 2 else np.log(p), atol=1e-12)


def test_log_loss_gives_the_sigmoid_of_its_raw_values():
    X, y = classes(50)
    model = KernelMarginClassifier(loss="log_loss").fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], expit(values(model, X)))


@pytest.mark.parametrize("loo", ["approx", "exact"])
def test_the_sigmoid_is_platts_on_the_left_out_values(loo):
    (X, y), weight = classes(80), uneven_weights(80)
    raw = KernelMarginClassifier(loo=loo, class_weight={1: 2.0}).fit(X, y, weight)
    target, total = np.where(y > 0, 41 / 42, 1 / 42), weight * np.where(y > 0, 2, 1)
    platt = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(
        np.tile(raw.loo_decision_function_, 2)[:, None],
        np.repeat([1, 0], 80),
        np.append(total * target, total * (1 - target)),
    )
    expected = platt.predict_proba(raw.decision_function(X)[:, None])
    errors = raw.margin_errors_
    model = raw.set_params(probability=True).fit(X, y, weight)
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)
    assert_array_equal(model.margin_errors_, errors)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_is_that_of_cross_validated_calibration(n_classes):
    (X, y), (X_new, y_new) = (classes(n, n, n_classes=n_classes) for n in (400, 3000))
    ours = KernelMarginClassifier(probability=True).fit(X, y)
    theirs = CalibratedClassifierCV(SVC(), ensemble=False).fit(X, y)
    ours, theirs = (log_loss(y_new, model.predict_proba(X_new)) for model in (ours, theirs))
    assert ours < 1.02 * theirs


def test_class_weights_set_the_prior():
    X, y = classes(400, n_classes=8, noise=1.5)
    y = y == 7
    plain, balanced = (
        KernelMarginClassifier(probability=True, class_weight=weights).fit(X, y).predict_proba(X)
        for weights in (None, "balanced")
    )
    assert plain[:, 1].mean() == pytest.approx(1 / 8, abs=0.02)
    assert (balanced[y, 1].mean() + balanced[~y, 1].mean()) / 2 == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("params", [{"loss": "log_loss"}, {"probability": True}], ids=str)
def test_a_class_without_weight_has_no_probability(params):
    X, y = classes(60, n_classes=3)
    model = KernelMarginClassifier(gamma=0.5, **params)
    p = model.fit(X, y, y != 1).predict_proba(X)
    assert p[:, 1].max() < 1e-9
    assert_allclose(p[:, [0, 2]], model.fit(X[y != 1], y[y != 1]).predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("sizes", [(2, 2, 2), (1, 1), (1, 3, 3), (2, 2)], ids=str)
def test_a_handful_of_rows_gets_probabilities_that_point_the_right_way(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = 5 * np.eye(3)[y] + 0.1 * np.random.default_rng(0).standard_normal((len(y), 3))
    p = KernelMarginClassifier(0.1, probability=True).fit(X, y).predict_proba(X)
    assert_array_equal(p.argmax(axis=1), y)


def test_probabilities_exist_only_where_they_were_asked_for():
    model = KernelMarginClassifier()
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model.fit(*classes(20)), "predict_log_proba")


def test_coupling_recovers_consistent_probabilities():
    scores = 2 * np.random.default_rng(0).standard_normal((3000, 7))
    first, second = np.triu_indices(7, 1)
    assert_allclose(couple(scores[:, first] - scores[:, second], 7), softmax(scores, 1), atol=1e-12)


def test_coupling_minimises_the_disagreement_of_the_pairs():
    log_odds = 2 * np.random.default_rng(0).standard_normal(6)
    first, second = np.triu_indices(4, 1)
    best = minimize(
        lambda p: np.sum((expit(-log_odds) * p[first] - expit(log_odds) * p[second]) ** 2),
        np.full(4, 0.25),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    assert_allclose(couple(log_odds[None], 4)[0], best.x, atol=1e-6)


@pytest.mark.parametrize("loo", [None, "exact"])
@pytest.mark.parametrize("sizes", [(110, 90), (100, 100), (60, 60, 60), (600, 600)], ids=str)
@pytest.mark.parametrize(
    "params",
    [{"loss": "hinge", "gamma": 0.002}, {"loss": "hinge", "lam": 1e3}, {"lam": 1e5}],
    ids=str,
)
def test_calibration_keeps_the_accuracy_of_a_very_smooth_model(params, sizes, loo):
    data, new = clouds(sizes, 2), clouds([10 * size for size in sizes], 2, seed=1)
    raw = KernelMarginClassifier(**params).fit(*data)
    loo = loo if sum(sizes) < 1000 else None
    calibrated = KernelMarginClassifier(probability=True, loo=loo, **params).fit(*data)
    assert calibrated.score(*new) > max(raw.score(*new) - 0.03, 0.7)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("sizes", [(2, 40), (3, 100), (2, 2, 30), (4, 4)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_calibration_does_not_give_up_a_tiny_class(sizes, loss, seed):
    X, y = clouds(sizes, 4, seed=seed)
    raw, calibrated = (
        balanced_accuracy_score(y, model.fit(X, y).predict(X))
        for model in (KernelMarginClassifier(0.2, loss=loss, probability=p) for p in (False, True))
    )
    assert calibrated >= raw - 0.1


def test_a_model_of_noise_gets_the_shares_of_the_classes():
    (X, y), (X_new, _) = clouds((240, 60), 0), clouds((500,), 0, seed=1)
    p = KernelMarginClassifier(0.01, probability=True).fit(X, y).predict_proba(X_new)
    assert np.abs(p[:, 1] - 0.2).mean() < 0.05
