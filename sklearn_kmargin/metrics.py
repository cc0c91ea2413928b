"""Scorers."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ._estimators.pipelines import through_head

__all__ = ["neg_margin_error"]


def neg_margin_error(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Minus the share of rows with positive cost. Pass it as ``scoring=neg_margin_error``.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator of this package, or a Pipeline or search that ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows.
    y : array-like of shape (n_samples,)
        Their targets.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows in the share.

    Returns
    -------
    float
        Between -1 and 0; greater is better.
    """
    model, X = through_head(estimator, X)
    if not hasattr(model, "margin_error"):
        raise TypeError(
            f"neg_margin_error needs an estimator with a margin_error method, got {model!r}."
        )
    return -float(model.margin_error(X, y, sample_weight=sample_weight))
