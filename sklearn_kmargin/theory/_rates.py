"""The formulas of Steinwart's "Approximation Theoretical Questions for SVMs"."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.arrays import Floats
from .._utils.checks import check_number
from ._inputs import check_values, public_result


@public_result
class LearningRate(NamedTuple):
    """The result of :func:`learning_rate`. Both exponents are positive.

    Attributes
    ----------
    rate_exponent : float
        The excess risk falls as ``n ** -rate_exponent``.
    lambda_exponent : float
        It does so if Steinwart's lambda falls as ``n ** -lambda_exponent``.
    """

    rate_exponent: float
    lambda_exponent: float


def _capacity_exponent(p: float, theta: float) -> float:
    check_number("p", p, above=0, below=1)
    check_number("theta", theta, at_least=0, at_most=1)
    return 2 - p - theta + theta * p


def _steinwart_lambda(lam: ArrayLike, n_samples: ArrayLike) -> tuple[Floats, Floats]:
    """His lambda, and n as an array."""
    n = check_values("n_samples", n_samples, at_least=1)
    return check_values("lam", lam, above=0) / (2 * n), n


def _plain(values: Floats) -> float | Floats:
    return values if np.ndim(values) else float(values)


def learning_rate(beta: float, p: float, theta: float) -> LearningRate:
    """The best rate that :func:`oracle_bound` gives, and the lambda that reaches it.

    It assumes what that bound does, and a Lipschitz loss such as the hinge.

    Parameters
    ----------
    beta : float
        In (0, 1]: the approximation error is at most ``c * lambda ** beta``. See
        :func:`approximation_error`.
    p : float
        In (0, 1): the i-th entropy number is at most ``a * i ** (-1 / (2 * p))``. See
        :func:`kernel_spectrum`.
    theta : float
        In [0, 1]: the exponent of the variance bound. 0 always holds; 1 holds for squared error,
        and for the hinge if no x has class probabilities near one half.

    Returns
    -------
    LearningRate
        The named pair ``(rate_exponent, lambda_exponent)``.

    Examples
    --------
    >>> from sklearn_kmargin.theory import learning_rate
    >>> learning_rate(beta=1, p=0.5, theta=0)
    LearningRate(rate_exponent=0.5, lambda_exponent=0.5)
    """
    check_number("beta", beta, above=0, at_most=1)
    exponent = min(2 / (beta + 1), 1 / (beta * _capacity_exponent(p, theta) + p))
    return LearningRate(float(beta * exponent), float(exponent))


def lam_schedule(
    n_samples: ArrayLike, beta: float, p: float, theta: float, *, constant: float = 1.0
) -> float | Floats:
    """The lam that reaches :func:`learning_rate`: ``2 * n * constant * n ** -lambda_exponent``.

    It assumes what that rate does. The theory gives the exponent alone, so choose `constant` by a
    search at one size, and use the schedule to move to another.

    Parameters
    ----------
    n_samples : int or array-like
        The number of training rows.
    beta : float
        As in :func:`learning_rate`.
    p : float
        As in :func:`learning_rate`.
    theta : float
        As in :func:`learning_rate`.
    constant : float, default=1.0
        The factor on Steinwart's lambda.

    Returns
    -------
    float or ndarray
        `lam` for the estimators of this package.

    Examples
    --------
    >>> from sklearn_kmargin.theory import lam_schedule
    >>> lam_schedule(10_000, beta=1, p=0.5, theta=0)
    200.0
    """
    n = check_values("n_samples", n_samples, at_least=1)
    check_number("constant", constant, above=0)
    return _plain(2 * constant * n ** (1 - learning_rate(beta, p, theta).lambda_exponent))


def oracle_bound(
    n_samples: ArrayLike,
    lam: ArrayLike,
    approximation_error: ArrayLike,
    *,
    p: float,
    theta: float,
    constant: float,
    entropy_constant: ArrayLike = 1.0,
    variance_constant: float = 2.0,
    loss_bound: ArrayLike | None = None,
    confidence: float = 0.95,
) -> float | Floats:
    """Steinwart's oracle inequality: a bound on the excess risk of the clipped machine.

    With ``lambda = lam / (2 n)`` and ``tau = -log(1 - confidence)``, it is::

        9 A + K (a^(2p) / (lambda^p n))^(1 / (2 - p - theta + theta p))
            + 3 (72 V tau / n)^(1 / (2 - theta)) + 30 B tau / n

    It assumes independent rows, no intercept, a kernel bounded by 1, and a convex loss that is at
    most 1 at the prediction 0, has its minimum in [-1, 1], and is 1-Lipschitz there. K is not
    known, so the result shows how the terms trade off, and is no numerical guarantee.

    Parameters
    ----------
    n_samples : int or array-like
        The number of training rows. Array arguments broadcast.
    lam : float or array-like
        The estimator's `lam`.
    approximation_error : float or array-like
        A: the approximation error function at lambda. With `loss_bound`, it is instead
        ``lambda * ||f0||^2`` plus the excess risk of any one function f0.
    p : float
        In (0, 1): the i-th entropy number is at most ``a * i ** (-1 / (2 * p))``.
    theta : float
        In [0, 1]: the second moment of the excess loss is at most V times its mean to this power.
    constant : float
        K.
    entropy_constant : float or array-like, default=1.0
        a, at least 1. For the Gaussian kernel see :func:`gaussian_entropy_bound`.
    variance_constant : float, default=2.0
        V, at least 2.
    loss_bound : float, array-like or None, default=None
        B, at least 1: the largest loss of f0. None gives the refined form of the inequality, in
        which ``B = 1 + 2 * sqrt(A / lambda)``.
    confidence : float, default=0.95
        The probability with which the inequality holds.

    Returns
    -------
    float or ndarray
        The right-hand side.
    """
    lambda_, n = _steinwart_lambda(lam, n_samples)
    error = check_values("approximation_error", approximation_error, at_least=0)
    a = check_values("entropy_constant", entropy_constant, at_least=1)
    check_number("constant", constant, above=0)
    check_number("variance_constant", variance_constant, at_least=2)
    check_number("confidence", confidence, above=0, below=1)
    if loss_bound is None:
        largest_loss = 1 + 2 * np.sqrt(error / lambda_)
    else:
        largest_loss = check_values("loss_bound", loss_bound, at_least=1)
    tau, root = -math.log1p(-confidence), 1 / _capacity_exponent(p, theta)
    capacity = constant * (a ** (2 * p) / (lambda_**p * n)) ** root
    deviation = 3 * (72 * variance_constant * tau / n) ** (1 / (2 - theta))
    return _plain(9 * error + capacity + deviation + 30 * largest_loss * tau / n)


def gaussian_entropy_bound(
    gamma: ArrayLike,
    n_features: int,
    p: float,
    *,
    index: ArrayLike = 1,
    epsilon: float = 0.01,
    constant: float = 1.0,
) -> float | Floats:
    """Steinwart and Scovel's bound on the entropy numbers of the Gaussian kernel.

    With ``sigma = sqrt(gamma)``, one over the width, it is::

        c sigma^((1 - p) (1 + epsilon) d / (2 p)) i^(-1 / (2 p))

    It assumes that x lies in a compact set, and is meant for widths no larger than that set. It
    holds for every distribution there, and so cannot see that data fill fewer than d dimensions.

    Parameters
    ----------
    gamma : float or array-like
        The rbf kernel's `gamma`. Array arguments broadcast.
    n_features : int
        The dimension d.
    p : float
        Any number in (0, 1).
    index : int or array-like, default=1
        Which entropy number, i. At 1 the result is the `entropy_constant` of :func:`oracle_bound`.
    epsilon : float, default=0.01
        Any positive number.
    constant : float, default=1.0
        c, which is at least 1, depends on `epsilon` and `p`, and is not known.

    Returns
    -------
    float or ndarray
        The bound.
    """
    sigma = np.sqrt(check_values("gamma", gamma, above=0))
    i = check_values("index", index, at_least=1)
    check_number("n_features", n_features, at_least=1, integer=True)
    check_number("p", p, above=0, below=1)
    check_number("epsilon", epsilon, above=0)
    check_number("constant", constant, at_least=1)
    return _plain(constant * (sigma ** ((1 - p) * (1 + epsilon) * n_features) / i) ** (0.5 / p))


def gaussian_approximation_bound(
    gamma: ArrayLike,
    n_features: int,
    margin_noise_exponent: float,
    *,
    lam: ArrayLike,
    n_samples: ArrayLike,
    norm_constant: float = 1.0,
    noise_constant: float = 1.0,
) -> float | Floats:
    """Steinwart and Scovel's bound on the approximation error of the Gaussian kernel.

    With ``sigma = sqrt(gamma)``, one over the width, and ``lambda = lam / (2 n)``, it is::

        c1 lambda sigma^d + c2 sigma^-beta

    It assumes the hinge loss, two classes, and x in a compact set. The function that reaches it is
    bounded by 1, so it goes with ``loss_bound=2`` in :func:`oracle_bound`.

    Parameters
    ----------
    gamma : float or array-like
        The rbf kernel's `gamma`. Array arguments broadcast.
    n_features : int
        The dimension d.
    margin_noise_exponent : float
        beta, which is positive. See :func:`margin_exponents`.
    lam : float or array-like
        The estimator's `lam`.
    n_samples : int or array-like
        The number of rows that `lam` is meant for.
    norm_constant : float, default=1.0
        c1, which depends on d and on the set, and is not known.
    noise_constant : float, default=1.0
        c2, which depends on d and on the distribution, and is not known.

    Returns
    -------
    float or ndarray
        The bound.
    """
    sigma = np.sqrt(check_values("gamma", gamma, above=0))
    lambda_, _ = _steinwart_lambda(lam, n_samples)
    check_number("n_features", n_features, at_least=1, integer=True)
    check_number("margin_noise_exponent", margin_noise_exponent, above=0)
    check_number("norm_constant", norm_constant, above=0)
    check_number("noise_constant", noise_constant, above=0)
    norm_term = norm_constant * lambda_ * sigma**n_features
    return _plain(norm_term + noise_constant * sigma**-margin_noise_exponent)
