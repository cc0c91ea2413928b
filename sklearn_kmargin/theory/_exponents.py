"""The quantities in Steinwart's rates, estimated from data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import check_random_state

from .._estimators import KernelMachine, KernelMarginRegressor
from .._estimators.access import check_data, kernel_of, model_of
from .._kernels import Gram
from .._utils.arrays import EPS, Floats, Mask
from .._utils.checks import check_number
from .._utils.memory import require_memory
from .._utils.threads import serial_blas
from ..losses import HardMargin
from ._inputs import check_vector, machine_for_refits, public_result

_FEWEST_ROWS = 20


def _log_slope(x: Floats, y: Floats) -> float:
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def _check_enough(n_rows: int) -> None:
    if n_rows < _FEWEST_ROWS:
        raise ValueError(f"An exponent needs at least {_FEWEST_ROWS} rows, got {n_rows}.")


@public_result
class KernelSpectrum(NamedTuple):
    """The result of :func:`kernel_spectrum`.

    Attributes
    ----------
    eigenvalues : ndarray
        Those of the Gram matrix over its size, in descending order.
    decay : float
        The i-th falls as ``i ** -decay``. It is infinite for a kernel of low rank.
    p : float
        ``1 / decay``, at most 1. At 0 any positive p will do; at 1 the data show no rate.
    """

    eigenvalues: Floats
    decay: float
    p: float


def kernel_spectrum(
    X: Any,
    kernel: str | Callable[..., Any] = "rbf",
    *,
    gamma: str | float = "scale",
    degree: int = 3,
    coef0: float = 1.0,
    max_samples: int = 2000,
    random_state: int | np.random.RandomState | None = None,
) -> KernelSpectrum:
    """The eigenvalues of a kernel's integral operator, their decay, and the entropy exponent p.

    Eigenvalues that fall as ``i ** (-1 / p)`` give entropy numbers that fall as
    ``i ** (-1 / (2 * p))``. This assumes such a power law, and fits it to the eigenvalues
    from number n / 100 to number n / 10, since a sample of n rows estimates later ones poorly.
    A Gaussian kernel's eigenvalues fall faster than any power, so its p shrinks as rows are added.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Independent rows, or their square Gram matrix with ``kernel="precomputed"``.
    kernel : str or callable, default="rbf"
        As in :class:`~sklearn_kmargin.KernelMarginRegressor`.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's coefficient.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    max_samples : int, default=2000
        The most rows to use; the time grows with the cube of their number.
    random_state : int, RandomState or None, default=None
        Seeds their choice.

    Returns
    -------
    KernelSpectrum
        The named tuple ``(eigenvalues, decay, p)``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin.theory import kernel_spectrum
    >>> X = np.linspace(0, 1, 1000)[:, None]
    >>> round(kernel_spectrum(X, "laplacian", gamma=1.0).p, 1)
    0.5
    """
    check_number("max_samples", max_samples, at_least=_FEWEST_ROWS, integer=True)
    model = KernelMarginRegressor(kernel=kernel, gamma=gamma, degree=degree, coef0=coef0)
    function, X = kernel_of(model, X)
    rows = np.arange(X.shape[0])
    _check_enough(len(rows))
    if len(rows) > max_samples:
        rows = np.sort(check_random_state(random_state).choice(rows, max_samples, replace=False))
    n = len(rows)
    require_memory(16.0 * n * n, "The spectrum", "Lower max_samples.")
    with serial_blas():
        matrix = function.gram(X).matrix(rows, rows)
    eigenvalues = eigvalsh(matrix, overwrite_a=True)[::-1] / n
    if eigenvalues[-1] < -1e-5 * eigenvalues[0]:
        raise ValueError("The kernel is not positive semi-definite, so it has no entropy exponent.")
    # Negative eigenvalues show the size of the rounding errors.
    noise = max(n * EPS * eigenvalues[0], -10 * eigenvalues[-1])
    eigenvalues = np.maximum(eigenvalues, 0)
    rank, last = int(np.count_nonzero(eigenvalues > noise)), max(10, n // 10)
    if rank < 3 or (rank < last and eigenvalues[rank - 1] > 1e4 * noise):  # a cliff, not a slope
        return KernelSpectrum(eigenvalues, math.inf, 0.0)
    last = min(last, rank)
    index = np.geomspace(max(2, last / 10), last, 50).round().astype(int)
    decay = max(0.0, -_log_slope(index, eigenvalues[index - 1]))
    return KernelSpectrum(eigenvalues, decay, 1 / max(decay, 1.0))


@public_result
class ApproximationError(NamedTuple):
    """The result of :func:`approximation_error`.

    Attributes
    ----------
    lams : ndarray
        Values of `lam` for all n rows, ascending. Steinwart's lambda is ``lams / (2 * n)``.
    errors : ndarray
        The estimate of A at each.
    beta : float
        In [0, 1]: A grows as ``lambda ** beta``. NaN if the data show no such stretch.
    bayes_risk : float
        The value that was used for the smallest possible risk.
    """

    lams: Floats
    errors: Floats
    beta: float
    bayes_risk: float


def approximation_error(
    estimator: BaseEstimator,
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    bayes_risk: float | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> ApproximationError:
    """Steinwart's ``A(lambda)``, the least ``lambda * ||f||^2`` plus excess risk, and its exponent.

    The estimator is fitted on two random halves. Its objective is too low on a fit's own half and
    about as much too high on the other, so A comes from their mean. The slope of A is ``||f||^2``,
    which gives beta without the Bayes risk; it is taken as the inner product of the two fits, in
    which their noise cancels. This assumes independent rows, and a power law that already holds at
    the smallest lambdas that the sample resolves. It is an estimate, and no bound.

    Parameters
    ----------
    estimator : estimator
        A KernelMarginRegressor or a KernelMarginClassifier for two classes, a Pipeline that ends
        in one, or a fitted search over one. Its kernel and loss are used; `lam` and class weights
        are not. Steinwart's own setting has ``fit_intercept=False``.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows.
    y : array-like of shape (n_samples,)
        Targets.
    lams : array-like or None, default=None
        Values of `lam` for all n rows. None is 16 values with lambda from ``0.1 / n`` to 1, which
        suits a kernel and a loss of about unit size.
    bayes_risk : float or None, default=None
        The smallest possible mean loss, if known. None takes the smallest held-out mean loss,
        which is too large, so that `errors` are too small by a constant, and cut off at 0.
    random_state : int, RandomState or None, default=None
        Seeds the split.

    Returns
    -------
    ApproximationError
        The named tuple ``(lams, errors, beta, bayes_risk)``.
    """
    model, X = machine_for_refits(estimator, X, y)
    rows, targets, _ = check_data(model, X, y, None)
    if targets.ndim > 1:
        raise ValueError(f"approximation_error takes one target, but y has {targets.shape[1]}.")
    n = len(targets)
    _check_enough(n)
    grid = np.geomspace(0.2, 2 * n, 16) if lams is None else check_vector("lams", lams, above=0)
    grid = np.unique(grid)
    if bayes_risk is not None:
        check_number("bayes_risk", bayes_risk, at_least=0)
    order = check_random_state(random_state).permutation(n)
    if is_classifier(model):
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) != 2 or np.bincount(labels).min() < 2:
            raise ValueError("approximation_error needs two classes, each with at least 2 rows.")
        model.set_params(class_weight=None, probability=False)
        targets, order = 2.0 * labels - 1, order[np.argsort(labels[order], kind="stable")]
    gram = _fix_scales(model, rows, targets, float(grid[-1]))
    is_first = np.zeros(n, bool)
    is_first[order[::2]] = True

    lambdas, halves = grid / (2 * n), (is_first, ~is_first)
    models = [clone(model) for _ in halves]
    objective, held_out, slope = np.empty((3, len(grid)))
    for i in reversed(range(len(grid))):
        first, second = (
            _fit_half(each, rows, targets, gram, half, lambdas[i])
            for each, half in zip(models, halves, strict=True)
        )
        objective[i] = (first.objective + second.objective) / 2
        held_out[i] = (first.held_out + second.held_out) / 2
        slope[i] = first.coef @ second.values
    floor = float(held_out.min() if bayes_risk is None else bayes_risk)
    beta = _growth(lambdas, lambdas * slope, int(held_out.argmin()))
    return ApproximationError(grid, np.maximum(objective - floor, 0), beta, floor)


def _fix_scales(model: KernelMachine, X: Any, y: Floats, lam: float) -> Gram:
    """Give the model the gamma and the tube of all rows, and return their Gram matrix."""
    fitted = clone(model).set_params(lam=lam).fit(X, y)
    if isinstance(fitted.loss_, HardMargin):
        raise ValueError("The hard margin has an infinite risk, and no approximation error.")
    model.set_params(gamma=fitted.gamma_, loss=fitted.loss_)
    if not is_classifier(model):
        model.set_params(epsilon="scale")
    return model_of(fitted).expansion.kernel.gram(X)


class _Half(NamedTuple):
    coef: Floats
    values: Floats  # of f, at all rows
    objective: float  # on all rows
    held_out: float


def _fit_half(
    model: KernelMachine, X: Any, y: Floats, gram: Gram, half: Mask, lambda_: float
) -> _Half:
    # Zero weights leave out the other half, yet keep the rows' numbers.
    model.set_params(lam=float(2 * half.sum() * lambda_)).fit(X, y, sample_weight=half)
    coef = np.zeros(len(y))
    coef[model.support_] = model.dual_coef_[0]
    with serial_blas():
        values = gram.apply(coef, np.arange(len(y)))
    costs = model.loss_.value(y, values + model.intercept_[0])
    return _Half(coef, values, lambda_ * coef @ values + costs.mean(), costs[~half].mean())


def _growth(lambdas: Floats, penalty: Floats, best: int) -> float:
    """The exponent of `penalty`, from the lambda that predicts best to well before it levels off.

    Below that lambda the fits follow the noise, and toward the peak f shrinks to nothing.
    """
    peak = best + int(penalty[best:].argmax())
    stop = max(best + 3, int(np.searchsorted(lambdas, lambdas[peak] / 10, side="right")))
    used = np.arange(max(0, min(best, len(lambdas) - 3)), min(stop, len(lambdas)))
    if len(used) < 3 or penalty[used].min() <= 0:
        return math.nan
    return float(np.clip(_log_slope(lambdas[used], penalty[used]), 0, 1))


@public_result
class MarginExponents(NamedTuple):
    """The result of :func:`margin_exponents`.

    Attributes
    ----------
    margin : float
        alpha: the share of rows within t of the boundary grows as ``t ** alpha``.
    margin_noise : float
        beta: with each row weighted by ``abs(2 * P(y = 1 | x) - 1)``, it grows as ``t ** beta``.
        NaN if neither labels nor probabilities were given.
    """

    margin: float
    margin_noise: float


def margin_exponents(
    distances: ArrayLike,
    y: ArrayLike | None = None,
    *,
    probabilities: ArrayLike | None = None,
    fraction: float = 0.25,
) -> MarginExponents:
    """The margin and margin-noise exponents, from distances to the decision boundary.

    It assumes that both power laws hold over the nearest `fraction` of the rows, and that the
    boundary is the best possible one. The exponents do not change under a smooth distortion of the
    distances, so a good model's `decision_function` on held-out rows can stand in for them. Large
    values mean a gap between the classes.

    Parameters
    ----------
    distances : array-like of shape (n_samples,)
        Each row's distance to the boundary. With `y` they must be signed, and positive on the side
        of the greater label.
    y : array-like of shape (n_samples,), default=None
        Labels of two classes. Near the boundary labels say little, so this takes many rows.
    probabilities : array-like of shape (n_samples,), default=None
        ``P(y = 1 | x)`` for each row, if known, in place of `y`.
    fraction : float, default=0.25
        The share of rows to use. Less gives less bias and more noise.

    Returns
    -------
    MarginExponents
        The named pair ``(margin, margin_noise)``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin.theory import margin_exponents
    >>> x = np.linspace(-1, 1, 10_000)
    >>> [round(value, 1) for value in margin_exponents(x, probabilities=(1 + x) / 2)]
    [1.0, 2.0]
    """
    signed = check_vector("distances", distances)
    check_number("fraction", fraction, above=0, at_most=1)
    sizes = np.abs(signed)
    _check_enough(len(sizes))
    radius = np.quantile(sizes, fraction)
    is_near = sizes <= radius
    if not radius or np.count_nonzero(is_near) < 3:
        raise ValueError("Too few rows lie near the boundary but not on it. Raise fraction.")
    depth = sizes[is_near] / radius

    def exponent(weight: Floats) -> float:
        # Mass that grows as t ** a on [0, 1] has its mean at a / (a + 1).
        outward, inward = weight @ depth, weight @ (1 - depth)
        if outward <= 0:
            raise ValueError(
                "Near the boundary the classes do not follow the sign of the distances. It must be "
                "positive for the greater label; otherwise use more rows, or raise fraction."
            )
        return float(outward / inward) if inward > 0 else math.inf

    clarity = _clarity(signed, y, probabilities)
    margin = exponent(np.ones(len(depth)))
    return MarginExponents(margin, math.nan if clarity is None else exponent(clarity[is_near]))


def _clarity(signed: Floats, y: Any, probabilities: Any) -> Floats | None:
    """For each row abs(2 * P(y = 1 | x) - 1), or something with that mean."""
    if y is None and probabilities is None:
        return None
    if y is not None and probabilities is not None:
        raise ValueError("Pass y or probabilities, not both.")
    name, shape = ("probabilities", np.shape(probabilities)) if y is None else ("y", np.shape(y))
    if shape != signed.shape:
        raise ValueError(f"{name} must have the distances' shape {signed.shape}, got {shape}.")
    if y is None:
        return np.abs(2 * check_vector(name, probabilities, at_least=0, at_most=1) - 1)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) != 2:
        raise ValueError(f"y must have two classes, got {len(classes)}.")
    if signed.min() >= 0 or signed.max() <= 0:
        raise ValueError("With y, distances must be signed, but all lie on one side of 0.")
    return (2 * labels - 1) * np.sign(signed)
