"""What each encoded column adds to a machine's raw values, to first order and in closed form.

The linear part is a sum over the columns already. The joint part depends on them through the
squared distance to each support vector, which is such a sum too. So a column gets the change in its
own term of that distance, from an average row to this one, times the kernel's slope halfway.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier

from .._estimators.access import model_of
from .._model.layout import comes_first, pair_tables
from .._utils.arrays import Floats, Indices, Matrix


class Moments(NamedTuple):
    """Of each encoded column, over the training rows."""

    mean: Floats
    square: Floats

    @classmethod
    def of(cls, X: Matrix, weight: Floats) -> "Moments":
        share = weight / weight.sum()
        if sparse.issparse(X):
            return cls(share @ X, share @ X.power(2))
        return cls(share @ X, np.einsum("i,ij,ij->j", share, X, X))


def machines_in(estimator: BaseEstimator) -> list[BaseEstimator]:
    return [each for each in getattr(estimator, "estimators_", [estimator]) if each is not None]


def first_order(
    estimator: BaseEstimator, X: Matrix, answers: Floats, moments: Moments
) -> Iterator[tuple[Indices, int, Floats]]:
    """Some rows of X, a column of their `answers`, and the terms of that answer by encoded column.

    A row is explained by its own cell. A cell says nothing of the classes that it has not seen.
    """
    has_cells = hasattr(estimator, "estimators_")
    cells = estimator.apply(X) if has_cells else np.zeros(X.shape[0], np.int64)
    for cell in np.unique(cells):
        machine = estimator.estimators_[cell] if has_cells else estimator
        if machine is None:
            continue
        rows, outputs = (cells == cell).nonzero()[0], np.arange(answers.shape[1])
        chances = None
        if is_classifier(estimator) and len(outputs) > 1:
            outputs = estimator.classes_.searchsorted(machine.classes_)
            chances = np.exp(answers[np.ix_(rows, outputs)])
        for output, terms in zip(outputs, _terms(machine, X[rows], moments, chances), strict=True):
            yield rows, int(output), terms


def _slope(kernel: str, squares: Floats) -> Floats:
    """The kernel's derivative by the squared distance, in which gamma is included."""
    if kernel == "rbf":
        return -np.exp(-squares)
    twice_nu = {"matern12": 1, "matern32": 3, "matern52": 5}[kernel]
    r = np.sqrt(2 * twice_nu * np.maximum(squares, 1e-12))
    return np.exp(-r) * (-1 / r if twice_nu == 1 else -3.0 if twice_nu == 3 else -5 / 3 * (1 + r))


def _terms(
    machine: BaseEstimator, X: Matrix, moments: Moments, chances: Floats | None
) -> Iterator[Floats]:
    """For each of the machine's outputs, or if there are `chances` for each of its classes."""
    gamma = np.broadcast_to(machine.gamma_, X.shape[1])
    joint = gamma.nonzero()[0]
    gamma, Z = gamma[joint], machine.support_vectors_[:, joint]
    rows = X.toarray() if sparse.issparse(X) else X
    moves = rows - moments.mean
    own, mean, square = rows[:, joint], moments.mean[joint], moments.square[joint]
    squares = Z.power(2) if sparse.issparse(Z) else Z**2
    halfway = (Z @ (-gamma * (own + mean)).T).T + squares @ gamma
    slopes = _slope(machine.kernel, halfway + ((own**2 + square) @ gamma / 2)[:, None])
    by_total, by_vector = gamma * (own**2 - square), -2 * gamma * (own - mean)
    for coef, linear in _coefficients(machine, chances):
        terms, weights = moves * linear, slopes * coef
        terms[:, joint] += by_total * weights.sum(axis=1, keepdims=True) + by_vector * (weights @ Z)
        yield terms


def _coefficients(
    machine: BaseEstimator, chances: Floats | None
) -> Iterator[tuple[Floats, Floats]]:
    """Those of the support vectors and of the linear part.

    A class's log-probability moves with its log-odds against each rival, as far as that rival is
    probable. So for classes they are a mixture of the pairs', and differ from row to row.
    """
    coef, labels = machine.dual_coef_, model_of(machine).expansion.layout.labels
    linear = machine.linear_coef_
    if chances is None:
        yield from zip(coef, linear, strict=True)
        return
    n_classes = chances.shape[1]
    pairs_of, signs = pair_tables(n_classes)[2], np.where(comes_first(n_classes), 1.0, -1.0)
    if labels is not None:  # from SVC's layout to a row for each pair
        places = pairs_of[labels].T.ravel(), np.tile(np.arange(len(labels)), len(coef))
        coef = sparse.csr_array((coef.ravel(), places), (math.comb(n_classes, 2), len(labels)))
    # An average row has every class alike, and a lone pair favours its second class.
    halfway = (chances + 1 / n_classes) / (-2 if n_classes == 2 else 2)
    for label, pairs in enumerate(pairs_of):
        mixture = signs[label] * np.delete(halfway, label, axis=1)
        yield mixture @ coef[pairs], mixture @ linear[pairs]
