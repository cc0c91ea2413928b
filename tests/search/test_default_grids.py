"""Default grids follow the rows' offsets and units, a linear part, and the log link."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import wave
from scipy import sparse
from search_data import IGNORE_EDGES, LAMS, TARGET, TWO, X, scores
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)
from sklearn_kmargin.losses import Tweedie

pytestmark = pytest.mark.filterwarnings(IGNORE_EDGES)
Regressor = KernelMarginRegressor
COUNTS = np.random.default_rng(0).poisson(np.exp(1 + X[:, 0])) * 1.0


def with_outlier(rows):
    rows = rows.copy()
    rows[0, 1] = 1e6
    return rows


@pytest.mark.parametrize("search", [KernelSearchCV(None), HoldoutSearchCV(None, random_state=0)])
@pytest.mark.parametrize(
    ("params", "change"),
    [
        ({}, lambda rows: rows + np.array([0, 2020, 0])),
        ({}, lambda rows: sparse.csr_array(rows + np.array([0, 2020, 0]))),
        ({}, with_outlier),
        ({"kernel": "laplacian"}, lambda rows: 1e-4 * rows),
        ({"kernel": "laplacian"}, lambda rows: 1e6 * rows),
        ({"kernel": "matern32", "gamma": "auto"}, lambda rows: 1e3 * rows),
        ({"kernel": "chi2", "gamma": 1.0}, lambda rows: 1e-6 * (rows + 6)),
        ({"gamma": [1.0, 1.0, 0.0]}, lambda rows: 1e4 * rows),
    ],
)
def test_a_search_does_not_start_on_a_plateau_of_gamma(search, params, change):
    (rows, y), (new, truth) = wave(200), wave(500, seed=1)
    search = clone(search).set_params(estimator=Regressor(loss="squared_error", **params))
    assert search.fit(change(rows), y).score(change(new), truth) > 0.68


def test_a_narrow_kernel_of_the_callers_is_kept_if_rows_have_neighbours():
    rows = np.linspace(0, 1, 100)[:, None]
    search = HoldoutSearchCV(Regressor(gamma=1e4), random_state=0).fit(
        rows, np.sin(90 * rows[:, 0])
    )
    assert_allclose(np.unique(search.cv_results_["param_gamma"]), 1e4 * 4.0 ** np.arange(-3, 3))


@pytest.mark.parametrize("change", [with_outlier, lambda rows: sparse.csr_array(rows + 2020)])
def test_an_outlier_or_an_offset_does_not_carry_lam_away(change):
    model = Regressor(kernel="linear", loss="squared_error")
    search = KernelSearchCV(model, {}, refit=False).fit(change(X), TARGET)
    assert search.cv_results_["param_lam"].min() < 1


def test_linear_weight_in_a_grid_equals_precomputed_kernels():
    weights = [0.0, 0.5, np.array([2.0, 0.0, 0.1])]
    search = KernelSearchCV(KernelMarginClassifier(gamma=0.3, tol=1e-8))
    search.set_params(param_grid={"linear_weight": weights, "lam": LAMS}).fit(X, TWO)
    stored = KernelSearchCV(KernelMarginClassifier(kernel="precomputed", tol=1e-8), {"lam": LAMS})
    grams = [rbf_kernel(X, gamma=0.3) + (X * weight) @ X.T for weight in weights]
    expected = np.transpose([scores(stored.fit(gram, TWO)) for gram in grams])
    assert_allclose(scores(search), expected.ravel(), rtol=1e-5)
    assert_array_equal(search.linear_coef_, search.best_estimator_.linear_coef_)


@pytest.mark.parametrize(("n_features", "lowest"), [(3, 1e-3), (60, 1e2)])
def test_lam_follows_a_linear_part_only_if_that_can_overfit(n_features, lowest):
    rows, y = wave(100, n_features)
    search = KernelSearchCV(Regressor(loss="squared_error", linear_weight=2e3), {}).fit(rows, y)
    assert search.cv_results_["param_lam"].min() == pytest.approx(lowest)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_a_tweedie_cost_is_scored_by_its_deviance(power):
    model, y = Regressor(loss=Tweedie(power), loo="approx", tol=1e-7), COUNTS + (power == 2)
    search = KernelSearchCV(model, {"lam": LAMS}).fit(X, y)
    fits = [clone(model).set_params(lam=lam).fit(X, y) for lam in LAMS]
    expected = [mean_tweedie_deviance(y, fit.loo_prediction_, power=power) for fit in fits]
    assert_allclose(-scores(search), expected, rtol=1e-4)

    search = HoldoutSearchCV(model, {"lam": [0.3]}, shuffle=False, final_fit="half").fit(X, y)
    predicted = search.predict(X[31:]).clip(y[:31].min(), y[:31].max())
    deviance = mean_tweedie_deviance(y[31:], predicted, power=power)
    assert search.best_score_ == pytest.approx(-deviance / 2, rel=1e-4)


def test_all_candidates_are_scored_alike():
    model = Regressor(loss=Tweedie(1.5), loo="approx")
    search = KernelSearchCV(model, {"lam": [1], "loss__power": [1.0, 1.9]}).fit(X, COUNTS)
    deviance = mean_tweedie_deviance(COUNTS, search.loo_prediction_, power=1.5)
    assert search.best_score_ == pytest.approx(-deviance)
    search.set_params(param_grid={"lam": [1], "loss": ["poisson", "squared_error"]}).fit(X, COUNTS)
    assert search.best_score_ == pytest.approx(-np.mean((COUNTS - search.loo_prediction_) ** 2))


@pytest.mark.parametrize("search", [KernelSearchCV(None), HoldoutSearchCV(None, random_state=0)])
@pytest.mark.parametrize(("loss", "unit"), [("poisson", 1e-8), ("tweedie", 1e8)])
def test_lam_follows_the_unit_of_tweedie_targets(search, loss, unit):
    search = clone(search).set_params(estimator=Regressor(loss=loss)).fit(X, unit * COUNTS)
    assert np.median(np.abs(np.log(search.predict(X) / unit) - 1 - X[:, 0])) < 0.25


def test_several_tweedie_targets_count_alike():
    search = KernelSearchCV(Regressor(loss="gamma"), {"lam": LAMS})
    y = np.column_stack([COUNTS + 1, np.exp(TARGET / 10)])
    alone = [
        scores(search.fit(X, one)) / mean_tweedie_deviance(one, one.mean() + 0 * one, power=2)
        for one in y.T
    ]
    assert_allclose(scores(search.fit(X, y)), np.mean(alone, axis=0), rtol=1e-3)


def test_a_deviance_has_no_margin_errors_to_count():
    with pytest.raises(ValueError, match="not partially insensitive"):
        MarginErrorSearchCV(Regressor(loss="poisson")).fit(X, COUNTS)
