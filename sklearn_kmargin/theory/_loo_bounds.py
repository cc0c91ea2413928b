"""Bounds on the leave-one-out misclassification rate, from one fit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._estimators import KernelMarginClassifier
from .._estimators.access import check_new, check_y, machine_in, model_of
from .._estimators.inputs import check_weights
from .._estimators.pipelines import through_head
from .._kernels import Gram
from .._solvers import Problem, is_optimal
from .._utils.arrays import Floats, Indices, Mask, chunks
from .._utils.threads import serial_blas
from ..losses import HardMargin, Hinge
from ._inputs import public_result

# A row that meets a condition to within rounding counts.
_ROUNDING = 1e-9
_BLOCK_ENTRIES = 2**21


@public_result
class LooBound(NamedTuple):
    """The result of :func:`jaakkola_haussler_bound` and :func:`joachims_bound`.

    Attributes
    ----------
    rate : float
        The share of `rows`, weighted by `sample_weight`: at least the leave-one-out error rate.
    rows : ndarray
        Ascending indices of the rows that may be misclassified when left out. No other row is.
    """

    rate: float
    rows: Indices


class _Fit(NamedTuple):
    """A two-class fit, over the rows that have weight."""

    problem: Problem
    rows: Indices
    sample_weight: Floats
    alpha: Floats  # the sizes of the coefficients
    margin: Floats  # y times the decision value
    is_error: Mask

    def bound(self, is_flagged: Mask) -> LooBound:
        y = self.problem.y
        is_alone = np.where(y > 0, np.sum(y > 0), np.sum(y < 0)) == 1  # in its class
        is_flagged = is_flagged | is_alone
        rate = np.average(is_flagged, weights=self.sample_weight)
        return LooBound(float(rate), self.rows[is_flagged])


def _recover_fit(estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any) -> _Fit:
    check_is_fitted(estimator)
    outer, X = through_head(estimator, X)
    model = machine_in(outer)
    if not isinstance(model, KernelMarginClassifier):
        raise TypeError(
            "estimator must be a KernelMarginClassifier or this package's SVC, or a Pipeline or "
            f"search that ends in one; got {type(outer).__name__}."
        )
    expansion = model_of(model).expansion
    kernel = expansion.kernel
    if len(model.classes_) != 2:
        raise ValueError(f"The bound is for two classes, but the fit has {len(model.classes_)}.")
    if expansion.has_basis:
        raise ValueError("The bound does not hold with n_basis: it needs each row's coefficient.")
    if kernel.function == "sigmoid" or (kernel.function == "poly" and kernel.coef0 < 0):
        raise ValueError("The bound needs a positive semi-definite kernel, and this one is not.")

    X = check_new(outer, X)
    y, weight = check_y(model, y, X.shape[0]), check_weights(sample_weight, X.shape[0])
    mismatch = ValueError(
        "The model is not the optimum for this X, y and sample_weight. Pass those that it was "
        "fitted on, and make sure that the fit converged."
    )
    if model.support_.max(initial=0) >= len(y) or not np.isin(y, model.classes_).all():
        raise mismatch
    is_positive = y == model.classes_[1]
    cost_weight = weight * model.class_weight_[is_positive.astype(int)]
    rows, signs = cost_weight.nonzero()[0], np.where(is_positive, 1.0, -1.0)
    coef, is_error = np.zeros(len(y)), np.zeros(len(y), bool)
    coef[model.support_], is_error[model.margin_errors_] = model.dual_coef_[0], True
    fitted = model_of(model).evaluate(X)[rows, 0]
    gram = kernel.gram(X).take(rows)
    problem = Problem(
        gram=gram,
        y=signs[rows],
        weight=cost_weight[rows],
        lam=model.lam,
        loss=model.loss_,
        fit_intercept=model.fit_intercept,
    )
    if not is_optimal(problem, coef[rows], fitted, 2 * expansion.tol + _ROUNDING, slack=_ROUNDING):
        raise mismatch
    return _Fit(problem, rows, weight[rows], np.abs(coef[rows]), problem.y * fitted, is_error[rows])


def jaakkola_haussler_bound(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> LooBound:
    """Jaakkola and Haussler's bound: the rows with ``y t - abs(alpha) * k(x, x) <= 0``.

    Here t is a row's raw decision value and alpha its coefficient. The bound holds for every
    convex cost, but only without an intercept; a fit with one is refused. It assumes two classes,
    a positive semi-definite kernel and a converged fit, and holds gamma and the weights fixed.

    Parameters
    ----------
    estimator : estimator
        A fitted KernelMarginClassifier with ``fit_intercept=False``, or a Pipeline or search that
        ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows that it was fitted on.
    y : array-like of shape (n_samples,)
        Their labels.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.

    Returns
    -------
    LooBound
        The named pair ``(rate, rows)``.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_kmargin import KernelMarginClassifier
    >>> from sklearn_kmargin.theory import jaakkola_haussler_bound
    >>> X, y = make_moons(200, noise=0.3, random_state=0)
    >>> model = KernelMarginClassifier(fit_intercept=False, loo="exact").fit(X, y)
    >>> 1 - model.loo_score_ <= jaakkola_haussler_bound(model, X, y).rate <= model.loo_margin_error_
    True
    """
    fit = _recover_fit(estimator, X, y, sample_weight)
    if fit.problem.fit_intercept:
        raise ValueError(
            "Jaakkola and Haussler's bound does not hold with an intercept. Fit with "
            "fit_intercept=False, or use joachims_bound."
        )
    return fit.bound(fit.margin - fit.alpha * fit.problem.gram.diagonal <= _ROUNDING)


def joachims_bound(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> LooBound:
    """Joachims's bound: the rows with ``2 * abs(alpha) * R2 + max(0, 1 - y t) >= 1``.

    Here t is a row's raw decision value, alpha its coefficient, and R2 the largest entry of the
    Gram matrix less the smallest. The bound is for the hinge or the hard margin, with an intercept.
    For the squared hinge it is applied to ``K + lam / 2 * I``, which doubles the second term. It
    assumes two classes, a positive semi-definite kernel and a converged fit, and holds gamma and
    the weights fixed. It is often several times the true rate.

    For the hinge, Joachims must also assume a free support vector, one below its bound, in the fit
    and in each refit. A fit without one is refused. The refits are not assumed: a row also counts
    if the free support vectors have too little room to take over twice its coefficient, which
    happens only where they are few.

    Parameters
    ----------
    estimator : estimator
        A fitted KernelMarginClassifier or SVC, or a Pipeline or search that ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows that it was fitted on.
    y : array-like of shape (n_samples,)
        Their labels.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.

    Returns
    -------
    LooBound
        The named pair ``(rate, rows)``.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_kmargin import KernelMarginClassifier
    >>> from sklearn_kmargin.theory import joachims_bound
    >>> X, y = make_moons(200, noise=0.3, random_state=0)
    >>> model = KernelMarginClassifier(loss="hinge", loo="exact").fit(X, y)
    >>> 1 - model.loo_score_ <= joachims_bound(model, X, y).rate <= model.loo_margin_error_
    True
    """
    fit = _recover_fit(estimator, X, y, sample_weight)
    problem = fit.problem
    if not problem.fit_intercept:
        raise ValueError(
            "Joachims's bound does not hold without an intercept. Use jaakkola_haussler_bound."
        )
    if problem.loss not in (Hinge(), Hinge(power=2), HardMargin()):
        raise ValueError(
            f"Joachims's bound is for the hinge, the squared hinge and the hard margin, not for "
            f"{problem.loss!r}. Without an intercept, jaakkola_haussler_bound takes any cost."
        )
    is_unsure = _lacks_room(fit) if problem.loss == Hinge() else np.zeros(len(fit.rows), bool)
    factor = 2 * _spread(problem.gram)
    if problem.loss == Hinge(power=2):
        factor += 0.5 / problem.cost_weight.min()  # the most that this cost adds to the diagonal
    shortfall = np.maximum(0, 1 - fit.margin)
    return fit.bound(is_unsure | (fit.alpha * factor + shortfall >= 1 - _ROUNDING))


def _spread(gram: Gram) -> float:
    rows = np.arange(gram.size)
    with serial_blas():
        parts = chunks(gram.size, _BLOCK_ENTRIES / gram.size)
        smallest = min(gram.matrix(rows[part], rows[part.start :]).min() for part in parts)
    return float(gram.diagonal.max() - smallest)


def _lacks_room(fit: _Fit) -> Mask:
    """The rows whose absence could push the intercept further than Joachims's bound allows.

    That takes every free coefficient running to a bound: up in the row's own class, down in the
    other. Comparing the two fits' optimality conditions shows that the bound still holds if those
    moves add up to twice the row's own coefficient.
    """
    is_free, y = (fit.alpha > 0) & ~fit.is_error, fit.problem.y
    if not is_free.any():
        raise ValueError(
            "Joachims's bound does not hold here: every support vector is at its bound. Lower lam, "
            "or use the squared hinge."
        )
    up, down = is_free * (fit.problem.cost_weight - fit.alpha), is_free * fit.alpha
    room = np.where(y > 0, np.where(y > 0, up, down).sum(), np.where(y < 0, up, down).sum()) - up
    return (fit.alpha > 0) & (room < 2 * fit.alpha)
