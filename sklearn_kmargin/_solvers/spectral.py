"""Squared error at every lam from one eigendecomposition."""

import math

import numpy as np
from scipy.linalg import eigh

from .._utils.arrays import Floats
from ..losses._forms import Box
from .problem import Problem, Solution, Stop


def is_ridge(box: Box | None) -> bool:
    """Whether the cost is a plain parabola."""
    return box is not None and not box.epsilon and box.upper[0] == -box.lower[0] == math.inf


class Spectrum:
    """K + diag(ridge) for all ridges proportional to 1 / weight."""

    def __init__(self, problem: Problem) -> None:
        root = np.sqrt(problem.weight)
        self._gram = problem.gram.matrix(problem.rows, problem.rows)
        self._values, vectors = eigh(root[:, None] * self._gram * root, driver="evd")
        self._vectors = root[:, None] * vectors
        self._squares = self._vectors**2

    def solve(self, problem: Problem, box: Box, tol: float) -> Solution | None:
        """The solution with its leverages, or None if it is not accurate enough."""
        shifted = self._values + box.ridge[0] * problem.weight[0]
        if shifted[0] <= 1e-11 * shifted[-1]:
            return None

        def divide(rhs: Floats) -> Floats:
            return self._vectors @ (rhs @ self._vectors / shifted)

        coef, inverse_diagonal = divide(box.target - problem.centre), self._squares @ (1 / shifted)
        intercept = problem.centre
        if problem.fit_intercept:
            ones = divide(np.ones(len(coef)))
            level = coef.sum() / ones.sum()
            coef, intercept = coef - level * ones, intercept + level
            inverse_diagonal -= ones**2 / ones.sum()
        fitted = self._gram @ coef + intercept
        violation = 2 * float(np.abs(box.target - fitted - box.ridge * coef).max())
        if not (violation <= tol and inverse_diagonal.min() > 0):
            return None
        solution = Solution(coef, float(intercept), fitted, Stop.CONVERGED, violation, 1)
        solution.leverage = 1 / inverse_diagonal - box.ridge
        return solution
