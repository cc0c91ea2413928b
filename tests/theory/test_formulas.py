"""The formulas and estimates, where the answer is known."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, theory
from sklearn_kmargin.losses import Huber


@pytest.mark.parametrize(
    ("n", "k", "delta", "ends"),
    [
        (100, 10, 0.05, (0.03513249, 0.21630156)),
        (1000, 100, 0.05, (0.07062082, 0.13408938)),
        (2000, 500, 1e-6, (0.19555050, 0.30916845)),
        (1000, 0, 0.05, (0, 0.00535578)),
    ],
)
def test_risk_interval_matches_roots_found_in_high_precision(n, k, delta, ends):
    assert_allclose(theory.risk_interval(n, k, 1 - delta), ends, atol=1e-8)


def noisy_sine(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (n, 1))
    return X, np.sin(X[:, 0]) + 0.3 * rng.normal(size=n)


def test_risk_interval_is_the_estimators_own():
    model = KernelMarginRegressor(epsilon=0.4).fit(*noisy_sine(100))
    assert theory.risk_interval(100, len(model.support_), 0.9) == model.margin_error_interval(0.9)
    assert theory.risk_interval(50, 50)[1] == 1


def test_noise_tail_finds_gaussian_noise():
    epsilons = 0.3 * np.array([1, 0.5, 2, 1.645])
    tail = theory.noise_tail(KernelMarginRegressor(), *noisy_sine(1500), epsilons)
    truth = 2 * norm.sf(epsilons / 0.3)
    assert_allclose(tail.probability, truth, atol=0.03)
    assert (tail.low < truth).all()
    assert (truth < tail.high).all()


@pytest.mark.filterwarnings("error")
def test_noise_tail_equals_separate_fits_and_leaves_its_estimator_alone():
    X, y = noisy_sine(120)
    pipeline = make_pipeline(StandardScaler(), KernelMarginRegressor(loss=Huber(0.5, 0.1)))
    tail = theory.noise_tail(pipeline, X, y, [0.2, 50, 0.5], confidence=0.8)
    for i in (0, 2):
        model = KernelMarginRegressor(loss=Huber(0.5, tail.epsilons[i]))
        model.fit(StandardScaler().fit_transform(X), y)
        assert tail.probability[i] == len(model.support_) / 120
        assert (tail.low[i], tail.high[i]) == theory.risk_interval(120, len(model.support_), 0.8)
    assert tail.probability[1] == 0
    assert pipeline[-1].loss == Huber(0.5, 0.1)
    assert not hasattr(pipeline[-1], "support_")


# ---- Steinwart's formulas. ----


@pytest.mark.parametrize(
    ("beta", "p", "theta"), [(1, 0.5, 0), (0.5, 0.3, 1), (0.2, 0.1, 0.5), (0.7, 0.9, 0.4)]
)
def test_learning_rate_is_that_of_the_minimised_oracle_bound(beta, p, theta):
    sizes, lambdas = np.array([[1e60], [1e120]]), np.logspace(-240, 0, 24_001)
    bounds = theory.oracle_bound(
        sizes, 2 * sizes * lambdas, lambdas**beta, p=p, theta=theta, constant=1
    )
    observed = [
        math.log10(pair[0] / pair[1]) / 60
        for pair in (bounds.min(axis=1), lambdas[bounds.argmin(axis=1)])
    ]
    rate = theory.learning_rate(beta, p, theta)
    assert_allclose(rate, observed, atol=2e-3)
    lams = theory.lam_schedule(sizes, beta, p, theta, constant=3)
    assert_allclose(lams / (2 * sizes), 3 * sizes**-rate.lambda_exponent)
    assert b"sklearn_kmargin.theory._" not in pickle.dumps(rate)


def test_both_forms_of_the_oracle_bound_by_hand():
    # lambda = 0.01 and tau = 2.
    shared = {"p": 0.5, "theta": 1, "constant": 5, "entropy_constant": 3, "variance_constant": 4}
    shared["confidence"] = 1 - math.exp(-2)
    common = 9 * 0.04 + 5 * 3 / (0.1 * 1000) + 3 * 72 * 4 * 2 / 1000
    general = theory.oracle_bound(1000, 20, 0.04, loss_bound=7, **shared)
    assert general == pytest.approx(common + 30 * 7 * 2 / 1000)
    refined = theory.oracle_bound(1000, 20, 0.04, **shared)
    assert refined == pytest.approx(common + 60 * 2 / 1000 * 2 + 30 * 2 / 1000)
    assert type(refined) is float


def test_gaussian_bounds_by_hand():
    entropy = theory.gaussian_entropy_bound([1, 4], 2, 0.25, index=3, epsilon=1, constant=5)
    assert_allclose(entropy, [5 / 9, 5 * 2**6 / 9])
    error = theory.gaussian_approximation_bound(
        4, 3, 2, lam=2, n_samples=100, norm_constant=5, noise_constant=7
    )
    assert error == pytest.approx(5 * 0.01 * 2**3 + 7 / 2**2)


# ---- Their quantities, from data. ----

ORDERS = np.arange(1, 401)


def cosines(n, seed=0):
    """An orthonormal basis for uniform x, at n random points."""
    x = np.random.default_rng(seed).uniform(size=(n, 1))
    return np.sqrt(2) * np.cos(np.pi * x * ORDERS)


@pytest.mark.parametrize("decay", [1.5, 2, 4])
def test_kernel_spectrum_finds_a_chosen_one(decay):
    features = cosines(900) * ORDERS ** (-decay / 2)
    spectrum = theory.kernel_spectrum(
        features @ features.T, "precomputed", max_samples=600, random_state=0
    )
    assert len(spectrum.eigenvalues) == 600
    assert_allclose(spectrum.eigenvalues[:5], ORDERS[:5] ** -float(decay), rtol=0.15)
    assert spectrum.decay == pytest.approx(decay, rel=0.06)
    assert spectrum.p == 1 / spectrum.decay


def test_kernel_spectrum_of_named_kernels():
    X = np.random.default_rng(0).normal(size=(400, 1))
    # For a standard normal x and gamma = 1/2 the eigenvalues fall by the golden ratio squared.
    golden = (math.sqrt(5) - 1) / 2
    spectrum = theory.kernel_spectrum(X, gamma=0.5)
    assert_allclose(spectrum.eigenvalues[:3], golden ** np.array([1, 3, 5]), rtol=0.1)
    assert 0 < spectrum.p < 0.2
    assert theory.kernel_spectrum(X, "poly")[1:] == (math.inf, 0)
    assert theory.kernel_spectrum(np.arange(50.0)[:, None], gamma=100).p == 1


@pytest.mark.parametrize("beta", [0.3, 0.6, 2.5])
def test_approximation_error_matches_its_closed_form(beta):
    n, basis = 1000, cosines(1000)
    rng = np.random.default_rng(1)
    # Equal signs would pile the target up in a spike at 0, which few rows see.
    spectrum, target = ORDERS**-2.0, ORDERS ** (-0.5 - beta) * rng.choice([-1, 1], len(ORDERS))
    y = basis @ target + 0.1 * rng.normal(size=n)
    model = KernelMarginRegressor(kernel="precomputed", loss="squared_error", fit_intercept=False)
    gram = (basis * spectrum) @ basis.T
    result = theory.approximation_error(model, gram, y, bayes_risk=0.01, random_state=0)
    lambdas = result.lams[:, None] / (2 * n)
    exact = (target**2 * lambdas / (lambdas + spectrum)).sum(axis=1)
    assert_allclose(result.errors, exact, rtol=0.15, atol=0.002)
    assert result.beta == pytest.approx(min(beta, 1), abs=0.1)


def test_approximation_error_of_the_hinge_on_a_line():
    # For f = w x the objective is lambda w^2 + 1 / (2 w), whose minimum grows as lambda^(1/3).
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 1))
    model = KernelMarginClassifier(kernel="linear", loss="hinge")
    lams = 6000 * np.geomspace(1e-4, 0.1, 7)
    result = theory.approximation_error(model, X, X[:, 0] > 0, lams, random_state=0)
    exact = 0.75 * (4 * lams / 6000) ** (1 / 3)
    assert_allclose(result.errors + result.bayes_risk, exact, rtol=0.15)
    assert 0 < result.bayes_risk < exact[0]
    assert result.beta == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize("boundary", ["straight", "circle"])
@pytest.mark.parametrize("noise_power", [0, 1])
def test_margin_exponents_of_a_uniform_square(boundary, noise_power):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200_000, 2))
    distances = X[:, 0] if boundary == "straight" else np.hypot(*X.T) - 0.6
    eta = (1 + np.sign(distances) * np.minimum(1, 3 * np.abs(distances)) ** noise_power) / 2
    y = np.where(rng.uniform(size=len(X)) < eta, "yes", "no")
    expected = 1, 1 + noise_power
    assert_allclose(theory.margin_exponents(distances, probabilities=eta), expected, rtol=0.03)
    assert_allclose(theory.margin_exponents(distances, y), expected, rtol=0.1)


def test_margin_exponent_of_rows_that_avoid_the_boundary():
    exponents = theory.margin_exponents(np.linspace(0, 1, 5000) ** (1 / 3))
    assert exponents.margin == pytest.approx(3, rel=0.01)
    assert math.isnan(exponents.margin_noise)


LINE = np.linspace(-1, 1, 40)
DATA = LINE[:, None], LINE > 0


@pytest.mark.parametrize(
    ("function", "arguments", "error", "match"),
    [
        (theory.risk_interval, (10, 11), ValueError, "n_support"),
        (theory.risk_interval, (10, 0.5), TypeError, "n_support"),
        (theory.risk_interval, (10, 1, 95), ValueError, "confidence"),
        (theory.noise_tail, (KernelMarginClassifier(), *DATA, [1]), TypeError, "regressor"),
        (
            theory.noise_tail,
            (KernelMarginRegressor(loss="pinball"), *DATA, [1]),
            ValueError,
            "tube",
        ),
        (theory.noise_tail, (KernelMarginRegressor(), *DATA, [-1]), ValueError, "epsilons"),
        (theory.noise_tail, (StandardScaler(), *DATA, [1]), TypeError, "StandardScaler"),
        (theory.learning_rate, (1.5, 0.5, 0), ValueError, "beta"),
        (theory.learning_rate, (1, 1, 0), ValueError, "p must"),
        (theory.learning_rate, (1, 0.5, -1), ValueError, "theta"),
        (theory.lam_schedule, ([10, np.nan], 1, 0.5, 0), ValueError, "n_samples"),
        (theory.gaussian_entropy_bound, ("scale", 2, 0.5), TypeError, "gamma"),
        (theory.kernel_spectrum, (1 - np.eye(30), "precomputed"), ValueError, "semi-definite"),
        (theory.kernel_spectrum, (np.eye(5),), ValueError, "at least 20 rows"),
        (
            theory.approximation_error,
            (KernelMarginClassifier(), DATA[0], np.arange(40) % 3),
            ValueError,
            "two classes",
        ),
        (
            theory.approximation_error,
            (KernelMarginClassifier(loss="hard_margin"), *DATA),
            ValueError,
            "hard margin",
        ),
        (theory.margin_exponents, (LINE, LINE < 0), ValueError, "greater label"),
        (theory.margin_exponents, (abs(LINE), LINE > 0), ValueError, "signed"),
        (theory.margin_exponents, (LINE, LINE[1:] > 0), ValueError, "shape"),
        (theory.margin_exponents, (0 * LINE,), ValueError, "fraction"),
    ],
)
def test_bad_arguments_are_named(function, arguments, error, match):
    with pytest.raises(error, match=match):
        function(*arguments)
