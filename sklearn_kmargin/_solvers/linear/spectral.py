"""Squared error at every lam from one eigendecomposition."""

import numpy as np

from ..._utils.arrays import Floats
from ..._utils.linalg import eigh
from ...losses._forms import Box
from ..optimality import is_optimal
from ..problem import Problem, Solution, Stop
from .systems import RidgeSystem


class Spectrum:
    """The eigendecomposition of K with its rows and columns scaled by the weights' roots."""

    def __init__(self, problem: Problem) -> None:
        root = np.sqrt(problem.weight)
        self.matrix = problem.gram.matrix(problem.rows, problem.rows)
        self.values, vectors = eigh(root[:, None] * self.matrix * root)
        self.vectors = root[:, None] * vectors
        self.squares = self.vectors**2

    def solve(self, problem: Problem, box: Box, tol: float) -> Solution | None:
        """The solution with its leverages, or None if it is not accurate enough."""
        system = SpectralSystem(self, box.ridge[0] * problem.weight[0], problem.fit_intercept)
        if system.values[0] <= 1e-11 * system.values[-1]:
            return None
        (coef, intercept), inverse_diagonal = system.solve(box.target), system.inverse_diagonal()
        fitted = self.matrix @ coef + intercept
        if not (is_optimal(problem, coef, fitted, tol / 2) and inverse_diagonal.min() > 0):
            return None
        violation = 2 * float(np.abs(box.target - fitted - box.ridge * coef).max())
        solution = Solution(coef, intercept, fitted, Stop.CONVERGED, violation, 1)
        solution.leverage = 1 / inverse_diagonal - box.ridge
        return solution


class SpectralSystem(RidgeSystem):
    """The system for ridge = shift / weight, which needs no new factor for another shift."""

    def __init__(self, spectrum: Spectrum, shift: float, fit_intercept: bool) -> None:
        self.size, self.fit_intercept = len(spectrum.values), fit_intercept
        self._spectrum, self.values = spectrum, spectrum.values + shift

    def divide(self, rhs: Floats) -> Floats:
        return (rhs @ self._spectrum.vectors / self.values) @ self._spectrum.vectors.T

    def inverse_diagonal(self) -> Floats:
        return self._with_intercept(self._spectrum.squares @ (1 / self.values))
