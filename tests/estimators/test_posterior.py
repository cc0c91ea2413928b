"""`return_std` against scikit-learn's Gaussian process."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import targets, uneven_weights
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.losses import SquaredError

NEW = 1.5 * np.random.default_rng(9).standard_normal((25, 3))


def ridge(**params):
    return KernelMarginRegressor(**{"lam": 0.4, "loss": "squared_error", "gamma": 0.5, **params})


@pytest.mark.parametrize(
    ("kernel", "prior"),
    [("rbf", RBF(1.0)), ("linear", DotProduct(0.0, "fixed")), (Matern(2.0), Matern(2.0))],
    ids=["rbf", "linear", "matern"],
)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_mean_and_sd_are_the_gaussian_processs(kernel, prior, fit_intercept):
    (X, y), weight = targets(50), uneven_weights(50)
    X, y, noise = X + 0.5, y + 2, 0.2 / weight
    if fit_intercept:
        prior = prior + ConstantKernel(1e6)
    amplitude = y @ np.linalg.solve(prior(X) + np.diag(noise), y) / (50 - fit_intercept)
    process = GaussianProcessRegressor(amplitude * prior, alpha=amplitude * noise, optimizer=None)
    model = ridge(kernel=kernel, fit_intercept=fit_intercept).fit(X, y, weight)
    assert_allclose(
        model.predict(NEW, return_std=True),
        process.fit(X, y).predict(NEW, return_std=True),
        atol=2e-5 if fit_intercept else 1e-9,
    )


def test_the_amplitude_maximises_the_likelihood():
    X, y = targets(50)
    far = np.full((1, 3), 1e3)
    amplitude = ridge(fit_intercept=False).fit(X, y).predict(far, return_std=True)[1][0] ** 2

    def likelihood(a):
        process = GaussianProcessRegressor(a * RBF(1.0), alpha=0.2 * a, optimizer=None)
        return process.fit(X, y).log_marginal_likelihood_value_

    assert likelihood(amplitude) > max(likelihood(0.99 * amplitude), likelihood(1.01 * amplitude))


def test_sd_scales_with_the_target_and_ignores_its_offset():
    X, y = targets(40)
    plain, moved = (ridge().fit(X, t).predict(NEW, return_std=True)[1] for t in (y, 50 * y + 1e4))
    assert_allclose(moved, 50 * plain, rtol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_equivalent_fits_give_the_same_sd(kernel):
    X, y = targets(40)
    expected = ridge(kernel=kernel).fit(X[10:], y[10:]).predict(NEW, return_std=True)
    weightless = ridge(kernel=kernel).fit(X, y, np.arange(40) >= 10)
    doubled = ridge(kernel=kernel, lam=0.8, loss=2 * SquaredError()).fit(X[10:], y[10:])
    from_sparse = ridge(kernel=kernel).fit(sparse.csr_array(X[10:]), y[10:])
    in_pieces = ridge(kernel=kernel, cache_size=0.005).fit(X[10:], y[10:])
    for model in weightless, doubled, from_sparse, in_pieces:
        for rows in NEW, sparse.csr_array(NEW):
            assert_allclose(model.predict(rows, return_std=True), expected, atol=1e-9)


@pytest.mark.parametrize(
    "params", [{"loss": "huber"}, {"n_basis": 5}, {"kernel": "precomputed"}], ids=str
)
def test_sd_is_refused_where_there_is_none(params):
    X, y = targets(10)
    with pytest.raises(ValueError, match="return_std needs"):
        ridge(**params).fit(X @ X.T, y).predict(X @ X.T, return_std=True)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "matern52"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_covariance_is_that_of_a_gaussian_process(kernel, fit_intercept):
    (X, y), new = targets(30), targets(7, seed=1)[0]
    model = KernelMarginRegressor(
        0.2, loss="squared_error", kernel=kernel, gamma=0.5, fit_intercept=fit_intercept
    ).fit(X, y)
    prior = {"rbf": RBF(1.0), "linear": DotProduct(0.0, "fixed"), "matern52": Matern(1.0, nu=2.5)}[
        kernel
    ]
    prior = prior + ConstantKernel(1e6) if fit_intercept else prior  # nearly flat
    process = GaussianProcessRegressor(prior, alpha=0.1, optimizer=None).fit(X, y)
    amplitude = y @ process.alpha_ / (30 - fit_intercept)
    expected = amplitude * process.predict(new, return_cov=True)[1]
    assert_allclose(model.predict(new, return_cov=True)[1], expected, atol=1e-6)
    noisy = model.predict(new, return_cov=True, include_noise=True)[1]
    assert_allclose(noisy, expected + 0.1 * amplitude * np.eye(7), atol=1e-6)
    assert_allclose(model.predict(new, True, include_noise=True)[1] ** 2, noisy.diagonal())


@pytest.mark.parametrize(("cache_size", "n_factors"), [(1024, 1), (0.01, 8)])
def test_the_factor_is_kept_while_it_fits_and_shared_by_threads(cache_size, n_factors):
    X, y = targets(200)
    sizes = []

    def kernel(X, Z):
        sizes.append(len(X) * len(Z))
        return RBF(1.0)(X, Z)

    model = ridge(kernel=kernel, cache_size=cache_size).fit(X, y)
    sizes.clear()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: model.predict(X[[i]], True)[1][0], range(8)))
    assert sizes.count(len(X) ** 2) == n_factors
    assert_allclose(found, model.predict(X[:8], True)[1])
    assert_allclose(
        model.fit(X[:50], y[:50]).predict(X, True),
        clone(model).fit(X[:50], y[:50]).predict(X, True),
    )


@pytest.mark.parametrize(
    "asked", [{"return_std": True, "return_cov": True}, {"include_noise": True}]
)
def test_arguments_that_make_no_sense_together_are_refused(asked):
    model = KernelMarginRegressor(loss="squared_error").fit(*targets(9))
    with pytest.raises(ValueError, match=r"return_std.*return_cov"):
        model.predict(targets(2)[0], **asked)
