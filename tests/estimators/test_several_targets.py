"""Several targets equal separate fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from sklearn_kmargin import AutoKernelRegressor, KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin.svm import SVR

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(70, 3)), RNG.normal(size=(9, 3))
UNITS = np.array([1, 1000, 0.01])
Y = (np.sin(X) + 0.2 * RNG.normal(size=X.shape) + [0, 50, -3]) * UNITS
WEIGHT = RNG.integers(4, size=70)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "squared_error", "clip": True},
        {"loss": "squared_error", "kernel": "linear", "loo": "exact"},
        {"loss": "squared_error", "solver": "primal", "fit_intercept": False},
        {"loss": "epsilon_insensitive", "kernel": "matern32", "loo": "exact"},
        {"loss": "huber", "n_basis": 12, "random_state": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_several_targets_equal_separate_fits(settings, hold):
    model = KernelMarginRegressor(0.3, **{"loo": "approx", **settings})
    alone = [clone(model).fit(hold(X), y, WEIGHT) for y in Y.T]
    model = pickle.loads(pickle.dumps(model.fit(hold(X), pd.DataFrame(Y), WEIGHT)))

    def assert_as_alone(get):
        assert_allclose(
            get(model), np.stack([get(each) for each in alone], 1), rtol=1e-5, atol=1e-9
        )

    assert_as_alone(lambda each: each.predict(NEW))
    assert_as_alone(lambda each: each.loo_prediction_)
    assert_as_alone(lambda each: each.predict_interval(NEW))
    assert_allclose(model.epsilon_, [each.epsilon_ for each in alone])
    assert model.loo_score_ == pytest.approx(np.mean([each.loo_score_ for each in alone]))
    for name in ("support_", "margin_errors_"):
        union = np.unique(np.concatenate([getattr(each, name) for each in alone]))
        assert_array_equal(getattr(model, name), union)
    assert model.margin_error(X, Y, WEIGHT) == pytest.approx(model.train_margin_error_)
    assert model.dual_coef_.shape == (3, len(model.support_))
    assert model.intercept_.shape == model.n_iter_.shape == (3,)
    assert_as_alone(lambda each: each.predict_interval(NEW, width="adaptive"))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_target_has_its_own_posterior(kernel):
    model = KernelMarginRegressor(loss="squared_error", kernel=kernel)
    y = np.column_stack([Y, np.full(70, 2.0)])
    alone = [clone(model).fit(X, column) for column in y.T]
    model.fit(X, y)
    for asked in ({"return_std": True, "include_noise": True}, {"return_cov": True}):
        expected = np.stack([each.predict(NEW, **asked)[1] for each in alone], -1)
        assert_allclose(model.predict(NEW, **asked)[1], expected, rtol=1e-6, atol=1e-12)


def test_a_warm_start_serves_each_target():
    model = KernelMarginRegressor(warm_start=True).fit(X, Y)
    expected = KernelMarginRegressor(0.5).fit(X, Y).predict(NEW)
    assert_allclose(model.set_params(lam=0.5).fit(X, Y).predict(NEW), expected, rtol=1e-6)
    assert model.fit(X, Y[:, 0]).predict(NEW).shape == (9,)


def test_bad_targets_are_refused_and_a_warning_names_its_target():
    model = KernelMarginRegressor().fit(X, Y)
    with pytest.raises(ValueError, match="y has 2 targets, but the fit had 3"):
        model.margin_error(X, Y[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, np.where(Y > 5e4, np.nan, Y))
    with pytest.raises(ValueError, match="1d array"):
        SVR().fit(X, Y)
    with pytest.warns(UserWarning, match="Target 2: Every target lies inside the tube"):
        model.set_params(epsilon=0.2).fit(X, Y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        AutoKernelRegressor,
        lambda loss: KernelSearchCV(KernelMarginRegressor(loss=loss), {"lam": [1]}),
    ],
)
def test_tuning_says_when_no_one_lam_suits_all_targets(make):
    with pytest.warns(UserWarning, match="Scale the targets"):
        make(loss="pinball").fit(X, Y)
    make(loss="pinball").fit(X, Y / UNITS)
    make(loss="squared_error").fit(X, Y)
