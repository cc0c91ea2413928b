"""Inputs that once gave a wrong answer without a word, each with its right result."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_estimator import WITH_CELLS, base_data, for_each, values
from numpy.testing import assert_allclose, assert_array_equal
from samples import wave
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.preprocessing import KernelCenterer

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.cells import CellwiseRegressor
from sklearn_kmargin.svm import SVC, SVR, NuSVR

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "pinball", "epsilon_insensitive"])
@pytest.mark.parametrize("wild", [1e8, -1e30])
def test_one_wild_target_leaves_a_robust_fit_as_it_is(loss, wild):
    (X, y), new = wave(2000), wave(500, seed=1)
    clean = KernelMarginRegressor(loss=loss).fit(X, y)
    y[0] = wild
    model = KernelMarginRegressor(loss=loss).fit(X, y)
    assert model.score(*new) > clean.score(*new) - 0.005 > 0.75
    assert model.epsilon_ == pytest.approx(clean.epsilon_, rel=0.01)


@pytest.mark.parametrize("n", [12, 3000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: rng.exponential(size=n),
        lambda rng, n: rng.lognormal(size=n),
        lambda rng, n: rng.standard_t(3, n),
        lambda rng, n: (np.arange(n) % 30 == 0) * rng.gamma(2, size=n),
        lambda rng, n: np.exp(-200 * np.linspace(0, 1, n) ** 2),
    ],
)
def test_ordinary_targets_get_a_tenth_of_their_standard_deviation(draw, n):
    y = draw(np.random.default_rng(0), n)
    model = KernelMarginRegressor(kernel="linear").fit(wave(n)[0], y)
    assert model.epsilon_ == pytest.approx(0.1 * y.std())


def test_a_heavy_tailed_target_is_fitted_to_the_precision_of_its_bulk():
    (X, _), new = wave(2000), wave(500, seed=1)[0]
    y = np.sin(2 * X[:, 0]) + 0.1 * np.random.default_rng(2).standard_t(0.6, 2000)
    model = KernelMarginRegressor(loss="epsilon_insensitive").fit(X, y)
    assert np.median(np.abs(model.predict(new) - np.sin(2 * new[:, 0]))) < 0.08


@pytest.mark.parametrize(
    "model",
    [
        SVR(C=10),
        KernelMarginRegressor(1e-3),
        KernelMarginRegressor(0.1, loss="absolute_error"),
        KernelMarginClassifier(0.01, loss="hinge"),
        KernelMarginClassifier(1e-4),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n", [200, 1500])
def test_margin_error_on_the_training_rows_is_the_fits_own_count(model, n):
    X, y = base_data(model, n, n_classes=3, n_features=20)
    model = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
    assert model.margin_error(X, y) == model.train_margin_error_
    assert model.margin_error(sparse.csr_array(X[::-1]), y[::-1]) == model.train_margin_error_


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [KernelMarginRegressor(loo="approx"), SVC(probability=True)], ids=repr
)
def test_leave_one_out_warns_of_copied_rows(model, hold):
    X, y = base_data(model, 150)
    for rows in (np.arange(450) % 150, np.random.default_rng(0).integers(150, size=150)):
        with pytest.warns(UserWarning, match="copies.*sample_weight.*groups"):
            model.fit(hold(X[rows]), y[rows])
    rows = np.arange(180) % 150
    model.fit(hold(X[rows]), y[rows])


def test_repeated_measurements_are_no_copies():
    X, y = wave(150)
    assert KernelMarginRegressor(loo="approx").fit(X[np.arange(150) % 10], y).loo_score_ < 0.5


def test_a_kernels_white_noise_is_named_with_the_lam_that_stands_for_it():
    X, y = wave(60)
    model = KernelMarginRegressor(loss="squared_error", fit_intercept=False)
    with pytest.warns(UserWarning, match=r"lam=1\.2 has the same effect"):
        model.set_params(kernel=RBF(0.3) + WhiteKernel(0.1)).fit(X, y)
    noisy = KernelRidge(alpha=0.5, kernel="precomputed").fit(model.kernel(X), y)
    assert_allclose(
        model.set_params(lam=1.2, kernel=RBF(0.3)).fit(X, y).dual_coef_[0],
        noisy.dual_coef_,
        atol=1e-8,
    )


@pytest.mark.parametrize(
    "model",
    [
        KernelMarginRegressor(loo="approx"),
        KernelMarginRegressor(loss="epsilon_insensitive", loo="exact"),
        KernelMarginClassifier(loss="log_loss", loo="approx"),
        KernelMarginClassifier(probability=True, loo="approx"),
    ],
    ids=repr,
)
def test_a_conditionally_definite_kernel_gives_the_results_of_the_centred_one(model):
    X, y = base_data(model, 100, n_classes=3)
    X = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
    centred = KernelCenterer().fit_transform(additive_chi2_kernel(X))
    expected = clone(model).set_params(kernel="precomputed").fit(centred, y)
    found = clone(model).set_params(kernel=additive_chi2_kernel).fit(X, y)
    assert_allclose(values(found, X), values(expected, centred), atol=1e-5)
    assert found.loo_score_ == pytest.approx(expected.loo_score_, abs=1e-6)


DATES = np.datetime64("2020-01-01", "s") + np.arange(60)[:, None] * np.timedelta64(1, "D")
HOLDERS = {
    "array": lambda dates: dates,
    "list": lambda dates: [list(row) for row in dates],
    "durations": lambda dates: dates - np.datetime64("2019-01-01"),
    "pandas": lambda dates: pd.DataFrame({"day": dates[:, 0]}),
    "polars": lambda dates: pl.DataFrame({"day": dates[:, 0], "one": np.ones(len(dates))}),
}


@for_each(WITH_CELLS, "regressor", "svr", "regression_search", "cell_regressor")
@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_dates_mean_the_same_in_any_unit_and_nat_is_refused(make, hold):
    in_ns, y = DATES.astype("M8[ns]"), np.sin(np.arange(60) / 5)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = make().fit(hold(in_ns), y)
    assert_allclose(model.predict(hold(DATES.astype("M8[ms]"))), model.predict(hold(in_ns)))
    in_ns[3] = np.datetime64("NaT", "ns")
    for call in (model.predict, lambda X: make().fit(X, y)):
        with pytest.raises(ValueError, match="NaT"):
            call(hold(in_ns))


def test_a_missing_duration_is_no_target():
    with pytest.raises(ValueError, match="y contains NaT"):
        KernelMarginRegressor().fit(np.eye(3), np.array([1, 2, "NaT"], "m8[s]"))


@pytest.mark.parametrize("make", [SVC, KernelMarginClassifier])
def test_sparse_rows_keep_sparse_weights(make):
    rng, y = np.random.default_rng(0), np.arange(100) % 20
    entries = rng.random(2000), (np.arange(2000) // 20, rng.integers(2**17, size=2000))
    X = sparse.csr_array(entries, shape=(100, 2**17))
    tracemalloc.start()
    model = make(kernel="linear").fit(X, y)
    predicted, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert len(pickle.dumps(model)) < 2e6
    used = np.unique(X.indices)
    narrow = make(kernel="linear").fit(X[:, used].toarray(), y)
    assert_array_equal(predicted, narrow.predict(X[:, used]))
    assert sparse.issparse(model.coef_) == (make is SVC)
    assert_allclose(sparse.csr_array(model.coef_[:, used]).toarray(), narrow.coef_, atol=1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_empty_sparse_columns_take_no_memory(kernel):
    rng = np.random.default_rng(0)
    entries = rng.random(600), (np.arange(600) // 10, rng.integers(2**27, size=600))
    X, y = sparse.csr_array(entries, shape=(60, 2**27)), rng.normal(size=60)
    tracemalloc.start()
    model = KernelMarginRegressor(kernel=kernel, gamma=0.1, loo="approx").fit(X, y)
    model.predict_interval(X, width="adaptive")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_cells_of_nu_machines_have_no_leave_one_out_rate():
    X, y = wave(100)
    model = CellwiseRegressor(NuSVR(), cell_size=50, random_state=0).fit(X, y)
    assert model.margin_error(X, y) == pytest.approx(model.train_margin_error_)
    assert not hasattr(model, "loo_margin_error_")


def test_a_class_of_one_row_is_improbable_elsewhere():
    X = wave(300)[0]
    X[0] = 9
    model = KernelMarginClassifier(0.1, probability=True).fit(X, np.arange(300) == 0)
    assert np.median(model.predict_proba(X)[:, 1]) == pytest.approx(1 / 300, rel=0.2)
    assert_array_equal(model.predict(X[:2]), [True, False])
