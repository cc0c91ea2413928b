"""The regressor's deviances, against scikit-learn's generalised linear models and refits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline

from sklearn_kmargin import KernelMarginRegressor

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
NEW = np.random.default_rng(1).standard_normal((30, 3))


def claims(loss, n=80):
    """Rows, their claims per unit of exposure, and the exposure."""
    rng = np.random.default_rng(0)
    X, exposure = rng.standard_normal((n, 3)), rng.uniform(0.3, 2, n)
    mean = np.exp(0.5 + np.sin(X[:, 0]) + 0.3 * X[:, 1])
    if loss == "gamma":
        return X, rng.gamma(3, mean / 3), exposure
    return X, rng.poisson(mean * exposure) / exposure, exposure


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("loss", POWERS)
def test_it_is_the_glm_on_the_kernels_features(loss, kernel, fit_intercept):
    X, y, exposure = claims(loss)
    shared = {"fit_intercept": fit_intercept, "tol": 1e-9}
    model = KernelMarginRegressor(2.0, loss=loss, kernel=kernel, gamma=0.5, **shared)
    glm = TweedieRegressor(
        power=POWERS[loss], alpha=2.0 / exposure.sum(), solver="newton-cholesky", **shared
    )
    features = Nystroem(gamma=0.5, n_components=len(y)) if kernel == "rbf" else None
    peer = make_pipeline(features, glm).fit(X, y, tweedieregressor__sample_weight=exposure)
    assert_allclose(model.fit(X, y, exposure).predict(NEW), peer.predict(NEW), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(NEW), peer.predict(NEW), rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("loss", POWERS)
def test_predictions_follow_the_unit_of_y(loss, unit):
    X, y, _ = claims(loss)
    scaled = KernelMarginRegressor(unit ** (2 - POWERS[loss]), loss=loss).fit(X, unit * y)
    expected = KernelMarginRegressor(loss=loss).fit(X, y).predict(NEW)
    assert_allclose(scaled.predict(NEW), unit * expected, rtol=2e-3)
    assert_allclose(scaled.predict(NEW.astype(np.float32)), unit * expected, rtol=2e-3)


@pytest.mark.parametrize(("loo", "rtol"), [("exact", 1e-4), ("approx", 0.1), ("local", 0.1)])
def test_left_out_predictions_are_in_the_units_of_y(loo, rtol):
    X, y, _ = claims("poisson", 40)
    model = KernelMarginRegressor(3.0, loss="poisson", gamma=0.2, tol=1e-6)
    expected = cross_val_predict(model, X, y, cv=LeaveOneOut())
    model.set_params(loo=loo).fit(X, y)
    assert_allclose(model.loo_prediction_, expected, rtol=rtol)
    assert model.loo_score_ == pytest.approx(r2_score(y, model.loo_prediction_))


def test_several_targets_are_separate_fits():
    X, y, _ = claims("poisson")
    Y, model = np.column_stack([y, 50 * y[::-1]]), KernelMarginRegressor(loss="poisson")
    each = [clone(model).set_params(loo="approx").fit(X, column) for column in Y.T]
    model.set_params(loo="approx").fit(X, Y)
    assert_allclose(model.predict(NEW).T, [one.predict(NEW) for one in each])
    assert_allclose(model.loo_prediction_.T, [one.loo_prediction_ for one in each])


def test_clip_is_in_the_units_of_y():
    X, y, _ = claims("gamma")
    model = KernelMarginRegressor(loss="gamma", kernel="linear", clip=True).fit(X, y)
    prediction = model.predict(100 * NEW)
    assert (prediction.min(), prediction.max()) == (y.min(), y.max())


@pytest.mark.filterwarnings("error")
def test_a_constant_target_is_predicted():
    assert_allclose(KernelMarginRegressor(loss="poisson").fit(NEW, [7] * 30).predict(NEW), 7)


def test_targets_outside_the_domain_are_refused():
    X, y, _ = claims("poisson")
    for loss, bad, message in [
        ("poisson", y - 1, "no negative target"),
        ("gamma", y, "needs positive targets"),
        ("tweedie", 0 * y, "all zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            KernelMarginRegressor(loss=loss).fit(X, bad)
    with pytest.raises(ValueError, match="no negative target"):
        KernelMarginRegressor(loss="poisson").fit(X, y).margin_error(X, y - 1)
