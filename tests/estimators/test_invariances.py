"""Units, weights and an outlier change only what they should, on small and large problems."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor

pytestmark = pytest.mark.filterwarnings("error")
few_examples = settings(max_examples=int(os.environ.get("KMARGIN_EXAMPLES", 300)) // 12)

LINEAR = ["epsilon_insensitive", "absolute_error", "pinball"]
SQUARED = ["squared_epsilon_insensitive", "squared_error"]
FOR_CLASSES = ["hinge", "squared_hinge", "huber_hinge", "log_loss"]
decades = st.integers(-8, 8).map(lambda exponent: 10.0**exponent)


@st.composite
def cases(draw, losses):
    """Above 1,000 rows the solvers stop at tol, and a small cache makes them work in pieces."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    X = rng.normal(size=(draw(st.sampled_from([90, 1100])), draw(st.sampled_from([2, 8]))))
    y, loss = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=len(X)), draw(st.sampled_from(losses))
    model = (KernelMarginClassifier if loss in FOR_CLASSES else KernelMarginRegressor)(
        draw(st.sampled_from([0.1, 1.0, 10.0])),
        loss=loss,
        kernel=draw(st.sampled_from(["rbf", "matern32", "laplacian", "linear"])),
        cache_size=draw(st.sampled_from([1024, 2])),
        n_basis=draw(st.sampled_from([None, None, 30])),
        random_state=0,
    )
    if loss in FOR_CLASSES:
        y = np.digitize(y, draw(st.sampled_from([[0], [-0.5, 0.5]])))
    weight = draw(st.sampled_from([np.ones(len(X)), rng.uniform(0.5, 3, len(X))]))
    return model, X, y, weight


def raw(model, X):
    if isinstance(model, KernelMarginRegressor):
        return model.predict(X)
    scores = model.decision_function(X)
    return scores if scores.ndim == 1 else model.intercept_


@few_examples
@given(cases(LINEAR + SQUARED), decades)
def test_predictions_follow_the_unit_of_y(case, unit):
    model, X, y, weight = case
    lam = model.lam / unit if model.loss in LINEAR else model.lam
    scaled = clone(model).set_params(lam=lam).fit(X, unit * (y + 100), weight)
    assert_allclose(scaled.predict(X) / unit - 100, model.fit(X, y, weight).predict(X), atol=0.02)


@few_examples
@given(cases([*LINEAR, *SQUARED, "huber", *FOR_CLASSES]), decades)
def test_only_the_ratio_of_the_weights_to_lam_counts(case, factor):
    model, X, y, weight = case
    scaled = clone(model).set_params(lam=factor * model.lam).fit(X, y, factor * weight)
    assert_allclose(raw(scaled, X), raw(model.fit(X, y, weight), X), atol=0.02)


@few_examples
@given(cases([*LINEAR, "huber"]), st.sampled_from([1e4, -1e8, 1e15]))
def test_how_far_an_outlier_lies_does_not_matter_to_a_robust_cost(case, wild):
    model, X, y, weight = case
    y[0] = 20 * np.sign(wild)
    near = clone(model).set_params(epsilon=0.1 if model.loss in ("huber", LINEAR[0]) else "scale")
    expected = near.fit(X, y, weight).predict(X)
    y[0] = wild
    assert_allclose(near.fit(X, y, weight).predict(X), expected, atol=0.02)
    assert model.fit(X, y, weight).epsilon_ < 0.11 * y[1:].std() * 1.2


@few_examples
@given(cases([*LINEAR, *SQUARED, "huber", *FOR_CLASSES]), st.booleans())
def test_margin_error_on_the_training_rows_is_the_fits_own_count(case, has_copies):
    model, X, y, weight = case
    if has_copies:
        X[-20:], y[-20:] = X[:20], y[:20]
    model.fit(X, y, weight)
    assert model.margin_error(X, y, weight) == pytest.approx(model.train_margin_error_, abs=1e-12)


@pytest.mark.parametrize("loss", ["absolute_error", "pinball"])
def test_a_copy_of_a_row_on_the_kink_keeps_its_own_verdict(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 8))
    y, weight = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=1100), rng.uniform(0.5, 3, 1100)
    X[-20:], y[-20:] = X[:20], y[:20]
    model = KernelMarginRegressor(0.1, loss=loss).fit(X, y, weight)
    share = weight[model.margin_errors_].sum() / weight.sum()
    assert model.margin_error(X, y, weight) == pytest.approx(share, abs=1e-12)
