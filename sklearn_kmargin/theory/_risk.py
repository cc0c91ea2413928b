"""What the number of support vectors says about new rows."""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor

from .._estimators.access import held_notes
from .._estimators.regressor import TUBE_LOSSES
from .._margins.intervals import risk_bounds
from .._utils.arrays import Floats
from .._utils.checks import check_number, warn
from ..losses import Loss
from ._inputs import check_vector, machine_for_refits, public_result


def risk_interval(n_samples: int, n_support: int, confidence: float = 0.95) -> tuple[float, float]:
    """Campi and Garatti's interval for the true margin-error rate.

    It assumes independent rows from one distribution, settings that were fixed before seeing
    them, and that the support vectors are exactly the leave-one-out margin errors, as they are
    for a differentiable cost. If they only include those, just the upper end holds. After choosing
    among G settings, pass ``1 - (1 - confidence) / G``.

    Parameters
    ----------
    n_samples : int
        The number of training rows.
    n_support : int
        The number of support vectors among them.
    confidence : float, default=0.95
        The least probability with which the interval holds the true rate.

    Returns
    -------
    low, high : float
        For classes, `high` bounds the misclassification rate too; `low` does not.

    Examples
    --------
    >>> from sklearn_kmargin.theory import risk_interval
    >>> [round(end, 3) for end in risk_interval(1000, 100)]
    [0.071, 0.134]
    """
    check_number("n_samples", n_samples, at_least=1, integer=True)
    check_number("n_support", n_support, at_least=0, integer=True)
    check_number("confidence", confidence, above=0, below=1)
    if n_support > n_samples:
        raise ValueError(f"n_support must be at most n_samples={n_samples}, got {n_support}.")
    return risk_bounds(int(n_samples), int(n_support), 1 - confidence)


@public_result
class NoiseTail(NamedTuple):
    """The result of :func:`noise_tail`; each array is in the order of `epsilons`.

    Attributes
    ----------
    epsilons : ndarray
        The half-widths of the tubes.
    probability : ndarray
        The share of support vectors at each.
    low : ndarray
        The lower end of the interval for the chance that a new row lies outside that tube.
    high : ndarray
        Its upper end.
    """

    epsilons: Floats
    probability: Floats
    low: Floats
    high: Floats


def noise_tail(
    estimator: BaseEstimator, X: Any, y: ArrayLike, epsilons: ArrayLike, *, confidence: float = 0.95
) -> NoiseTail:
    """Kowalczyk's estimate of ``P(abs(noise) > epsilon)``: the support vectors' share at that tube.

    It assumes ``y = f(x) + noise``, with noise that is independent of x. What it measures is the
    chance that a *prediction* misses by more than epsilon, which is noise plus fitting error. So it
    overstates the tails of the noise, most with few rows or many features, and the band is for
    that chance of a miss, not for the noise alone.

    Parameters
    ----------
    estimator : estimator
        A KernelMarginRegressor whose loss has a tube, a Pipeline that ends in one, or a fitted
        search over one. A clone is fitted for each epsilon, started from the next wider one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows.
    y : array-like of shape (n_samples,)
        Targets.
    epsilons : array-like
        Half-widths, in the units of y.
    confidence : float, default=0.95
        That of the band at each epsilon alone, on the terms of :func:`risk_interval`.

    Returns
    -------
    NoiseTail
        The named tuple ``(epsilons, probability, low, high)``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin import KernelMarginRegressor
    >>> from sklearn_kmargin.theory import noise_tail
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (1000, 1))
    >>> y = np.sin(X[:, 0]) + rng.uniform(-1, 1, 1000)
    >>> noise_tail(KernelMarginRegressor(), X, y, [0.2, 0.5]).probability.round(1)
    array([0.8, 0.5])
    """
    widths = check_vector("epsilons", epsilons, at_least=0)
    check_number("confidence", confidence, above=0, below=1)
    model, X = machine_for_refits(estimator, X, y)
    if not is_regressor(model):
        raise TypeError(f"noise_tail needs a regressor, got {type(model).__name__}.")
    loss = model.loss
    if not ("epsilon" in loss.get_params() if isinstance(loss, Loss) else loss in TUBE_LOSSES):
        raise ValueError(
            f"noise_tail needs a loss with a tube, but {loss!r} has no epsilon. Use one of "
            f"{TUBE_LOSSES}."
        )
    table = np.empty((3, len(widths)))
    for index in np.argsort(-widths):
        width = float(widths[index])
        if isinstance(loss, Loss):
            model.set_params(loss=copy.copy(loss).set_params(epsilon=width), epsilon="scale")
        else:
            model.set_params(epsilon=width)
        with held_notes(model) as notes:
            model.fit(X, y)
        # A tube that holds every target is an answer here, and no cause for a warning.
        for note in notes if len(model.support_) else ():
            warn(*note)
        table[:, index] = model.loo_margin_error_, *model.margin_error_interval(confidence)
    return NoiseTail(widths, *table)
