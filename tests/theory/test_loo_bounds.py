"""The two leave-one-out bounds, against refits without each row."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.svm import SVC
from sklearn_kmargin.theory import jaakkola_haussler_bound, joachims_bound

X, y = make_moons(120, noise=0.3, random_state=0)


def small_problem(seed):
    """Few rows and a wide range of settings, which is where careless bounds fail."""
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 12)
    labels = np.append([0, 0, 1, 1], rng.integers(2, size=n - 4))
    rows = rng.normal(size=(n, 2)) + rng.uniform(0, 2) * labels[:, None]
    weight = rng.uniform(0.3, 3, n) if seed % 2 else np.ones(n)
    return (
        rows,
        labels,
        weight,
        {"lam": 10 ** rng.uniform(-1, 1.5), "gamma": 10 ** rng.uniform(-1, 0)},
    )


def misclassified_when_left_out(model, rows, labels, weight):
    wrong = []
    for i in range(len(labels)):
        rest = np.arange(len(labels)) != i
        refit = clone(model).fit(rows[rest], labels[rest], weight[rest])
        if (2 * labels[i] - 1) * refit.decision_function(rows[[i]])[0] <= 0:
            wrong.append(i)
    return wrong


@pytest.mark.parametrize(
    ("bound", "loss", "n_problems"),
    [
        (jaakkola_haussler_bound, "hinge", 15),
        (jaakkola_haussler_bound, "squared_hinge", 15),
        (jaakkola_haussler_bound, "log_loss", 10),
        (joachims_bound, "hinge", 40),
        (joachims_bound, "squared_hinge", 15),
        (joachims_bound, "hard_margin", 10),
    ],
)
def test_no_error_is_missed(bound, loss, n_problems):
    n_errors = n_cleared = 0
    for seed in range(n_problems):
        rows, labels, weight, params = small_problem(seed)
        model = KernelMarginClassifier(loss=loss, fit_intercept=bound is joachims_bound, **params)
        model.fit(rows, labels, weight)
        if (
            loss == "hinge"
            and model.fit_intercept
            and set(model.support_) == set(model.margin_errors_)
        ):
            with pytest.raises(ValueError, match="every support vector is at its bound"):
                bound(model, rows, labels, weight)
            continue
        result = bound(model, rows, labels, weight)
        wrong = misclassified_when_left_out(model, rows, labels, weight)
        assert set(wrong) <= set(result.rows)
        assert result.rate == pytest.approx(weight[result.rows].sum() / weight.sum())
        n_errors, n_cleared = n_errors + len(wrong), n_cleared + len(labels) - len(result.rows)
    assert min(n_errors, n_cleared) >= n_problems / 2


@pytest.mark.parametrize(
    ("loss", "fit_intercept", "factor"),
    [("hinge", False, None), ("hinge", True, 1), ("squared_hinge", True, 2)],
)
def test_the_rows_are_those_of_the_formula(loss, fit_intercept, factor):
    gram = rbf_kernel(X, gamma=2)
    model = KernelMarginClassifier(2, loss=loss, kernel="precomputed", fit_intercept=fit_intercept)
    margin, alpha = (2 * y - 1) * model.fit(gram, y).decision_function(gram), np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    if fit_intercept:
        expected = 2 * alpha * np.ptp(gram) + factor * np.maximum(0, 1 - margin) >= 1
        assert_array_equal(joachims_bound(model, gram, y).rows, np.flatnonzero(expected))
    else:
        result = jaakkola_haussler_bound(model, gram, y)
        assert_array_equal(result.rows, np.flatnonzero(margin <= alpha))


def test_a_pipeline_that_ends_in_svc_with_rows_of_no_weight():
    weight, scaled = np.arange(120) >= 20, StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), SVC(C=0.5, class_weight={0: 2}))
    result = joachims_bound(pipeline.fit(X, y, svc__sample_weight=weight), X, y, weight)
    model = KernelMarginClassifier(2, loss="hinge", class_weight={0: 2}).fit(scaled[20:], y[20:])
    expected = joachims_bound(model, scaled[20:], y[20:])
    assert_array_equal(result.rows, expected.rows + 20)
    assert result.rate == expected.rate


@pytest.mark.parametrize(
    ("bound", "params", "match"),
    [
        (jaakkola_haussler_bound, {}, "with an intercept"),
        (joachims_bound, {"fit_intercept": False}, "without an intercept"),
        (joachims_bound, {"loss": "log_loss"}, "not for LogLoss"),
        (joachims_bound, {"n_basis": 10}, "n_basis"),
        (joachims_bound, {"kernel": "sigmoid", "loss": "hinge"}, "semi-definite"),
    ],
)
def test_settings_without_a_bound_are_refused(bound, params, match):
    with pytest.raises(ValueError, match=match):
        bound(KernelMarginClassifier(**params).fit(X, y), X, y)


def test_other_models_and_other_data_are_refused():
    model = KernelMarginClassifier().fit(X, y)
    for data in (X[::-1], y[::-1]), (X[:50], y[:50]), (X, y + 1), (X, y, np.full(120, 2)):
        with pytest.raises(ValueError, match="fitted on"):
            joachims_bound(model, *data)
    with pytest.raises(ValueError, match="two classes"):
        joachims_bound(model.fit(X, np.arange(120) % 3), X, np.arange(120) % 3)
    with pytest.raises(TypeError, match="KernelMarginRegressor"):
        joachims_bound(KernelMarginRegressor().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        joachims_bound(KernelMarginClassifier(), X, y)
