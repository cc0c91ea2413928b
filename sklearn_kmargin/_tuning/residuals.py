"""Left-out residuals of kernel ridge regression from one factorisation, for each way to leave out.

Each function overwrites the matrix K + ridge. Beside the residuals it returns the chain rule: from
half the derivative of an error by the residuals to the factors of its derivative by that matrix.
For single rows, see Rasmussen and Williams, "Gaussian Processes for Machine Learning", 5.4.2.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, solve_triangular

from .._utils.arrays import Floats, Indices
from .._utils.leave_out import LeaveOut
from . import _block


class Factors(NamedTuple):
    """The matrix 2 squared' squared - left right' - right left'."""

    squared: Floats
    left: Floats
    right: Floats


Residuals = tuple[Floats, Callable[[Floats], Factors]]


def left_out_residuals(matrix: Floats, Y: Floats, leave_out: LeaveOut) -> Residuals:
    """Raises LinAlgError if rounding has left the matrix indefinite."""
    if leave_out.labels is None:
        return _of_rows(matrix, Y)
    if leave_out.kind == "groups":
        return _of_groups(matrix, Y, leave_out.labels)
    return _of_forecasts(matrix, Y, leave_out.labels)


def _factorised(matrix: Floats) -> Floats:
    if not _block.factorise(matrix):
        raise LinAlgError
    return matrix


def _of_rows(matrix: Floats, Y: Floats) -> Residuals:
    """With B the map from targets to coefficients, a residual is a coefficient over B_ii."""
    _block.invert_with_intercept(inverse := _factorised(matrix))
    diagonal = np.maximum(inverse.diagonal(), np.finfo(Y.dtype).tiny)[:, None]
    coef = inverse @ Y
    residuals = coef / diagonal

    def chain(by_residuals: Floats) -> Factors:
        shares = by_residuals / diagonal
        sizes = (shares * residuals).sum(axis=1)
        used = (sizes > 0).nonzero()[0]
        return Factors(np.sqrt(sizes[used, None]) * inverse[used], inverse @ shares, coef)

    return residuals, chain


def _of_groups(matrix: Floats, Y: Floats, labels: Indices) -> Residuals:
    """A group's residuals are its coefficients over its diagonal block of B."""
    _block.invert_with_intercept(inverse := _factorised(matrix))
    is_same = labels == labels[:, None]
    blocks = _factorised(inverse * is_same).T, True
    coef = inverse @ Y
    residuals = cho_solve(blocks, coef, check_finite=False)

    def chain(by_residuals: Floats) -> Factors:
        shares = cho_solve(blocks, by_residuals, check_finite=False)
        within = (shares @ residuals.T) * is_same
        return Factors(inverse[:0], inverse, coef @ shares.T - inverse @ within.T)

    return residuals, chain


def _of_forecasts(matrix: Floats, Y: Floats, stretches: Indices) -> Residuals:
    """For rows in the order of time, each from the earlier stretches.

    With L the Cholesky factor, a stretch's residuals are its diagonal block of L times its part of
    inv(L) Y. Taking differences from the first row removes the intercept.
    """
    first, stretches = matrix[0, 1:], stretches[1:]
    differences = np.triu(matrix[1:, 1:]) - first - (first - matrix[0, 0])[:, None]
    factor = np.triu(_factorised(differences)).T
    innovations = solve_triangular(factor, Y[1:] - Y[0], lower=True, check_finite=False)
    blocks = factor * (stretches == stretches[:, None])

    def by_stretch(values: Floats, compare: np.ufunc) -> Floats:
        """For each stretch, inv(L') times the values of some rows, with the first row put back."""
        kept = compare(stretches[:, None], np.unique(stretches))[..., None] * values[:, None]
        solved = solve_triangular(factor.T, kept.reshape(len(kept), -1), check_finite=False)
        return np.vstack([-solved.sum(axis=0), solved])

    def chain(by_residuals: Floats) -> Factors:
        own = by_stretch(blocks.T @ by_residuals[1:], np.equal)
        return Factors(matrix[:0], own, by_stretch(innovations, np.less))

    return np.vstack([0 * Y[0], blocks @ innovations]), chain
