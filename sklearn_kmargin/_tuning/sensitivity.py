"""How much a tuned function changes along each column."""

import numpy as np
from scipy.linalg import solve

from .._kernels import Kernel
from .._utils.arrays import Floats, row_squares, spaced

_ROWS, _TARGETS = 500, 16
_NUDGE = 1e-4


def mean_squared_slopes(X: Floats, Y: Floats, kernel: str, gamma: Floats, ridge: float) -> Floats:
    """By column of X, for kernel ridge on a sample of the rows, summed over the columns of Y.

    A scale alone says how sharply the function bends along a column, and so misses a straight line.
    """
    rows = np.arange(len(X))[spaced(len(X), _ROWS)]
    Z, Y, everything = X[rows] * np.sqrt(gamma), Y[rows], np.arange(len(rows))
    Z, Y = Z - Z.mean(axis=0), Y - Y.mean(axis=0)
    matrix, nudged = (
        Kernel(kernel, factor).gram(Z).matrix(everything, everything) for factor in (1, 1 + _NUDGE)
    )
    # Each kernel is a function of the squared distance, which a larger gamma stretches.
    squares = row_squares(Z) + row_squares(Z)[:, None] - 2 * Z @ Z.T
    is_apart = squares > 1e-9 * squares.max()
    decay = np.divide(nudged - matrix, _NUDGE * squares, out=np.zeros_like(matrix), where=is_apart)

    matrix[everything, everything] += max(ridge, 1e-6)
    varied = np.argsort(-Y.var(axis=0).round(9), kind="stable")[:_TARGETS]
    total = np.zeros(X.shape[1])
    for coef in solve(matrix, Y[:, varied], assume_a="pos").T:
        pull = decay * coef
        total += row_squares((pull.sum(axis=1)[:, None] * Z - pull @ Z).T)
    return 4 * gamma * total / len(rows)
