"""The linear system of a weighted ridge problem, factorised over rows or over features.

It is the Newton system of the primal solver, and the source of leave-one-out leverages and of
the Gaussian-process variance.
"""

import numpy as np

from .._kernels import Features, Gram
from .._utils import linalg
from .._utils.arrays import Floats, Indices, chunks, row_squares
from .problem import Unbounded


def _factorise(matrix: Floats, scale: Floats, jitter: float) -> Floats:
    """Cholesky in place, with as little as it takes of `scale` added to the diagonal."""
    diagonal = matrix.diagonal().copy()
    while jitter < 1e-4:
        np.fill_diagonal(matrix, diagonal + jitter * scale + 1e-200)
        if linalg.cholesky(matrix):
            return matrix
        # The upper triangle is untouched, so it restores the lower.
        for part in chunks(len(matrix), 256):
            corner = np.triu(matrix[part, part], 1)
            matrix[part, part] = corner + corner.T
            matrix[part, : part.start] = matrix[: part.start, part].T
        jitter = max(100 * jitter, 1e-14)
    raise Unbounded


class RowSystem:
    """A = K[rows, rows] + diag(ridge), bordered by ones if there is an intercept."""

    def __init__(
        self, gram: Gram, rows: Indices, ridge: Floats, fit_intercept: bool, jitter: float = 0.0
    ) -> None:
        matrix = gram.matrix(rows, rows)
        diagonal = np.abs(gram.diagonal[rows])
        self.fit_intercept = fit_intercept
        # The bordered system is blind to a constant added to K, and that can make A definite.
        self._lift = float(diagonal.mean()) if fit_intercept and not ridge.all() else 0.0
        if self._lift:
            matrix += self._lift
        linalg.add_to_diagonal(matrix, ridge)
        self._factor = _factorise(matrix, diagonal + self._lift, jitter)
        self.solved_ones = self.solve(np.ones(len(rows)))

    def solve(self, rhs: Floats) -> Floats:
        """inv(A) @ rhs, without the border."""
        return linalg.cholesky_solve(self._factor, rhs)

    def inverse(self) -> Floats:
        """The rows' block of the bordered matrix's inverse."""
        root = linalg.whiten(np.eye(len(self._factor)), self._factor)
        inverse = np.zeros_like(root)
        linalg.add_product(inverse, root, root, transpose_b=True)
        if self.fit_intercept:
            inverse -= np.outer(self.solved_ones, self.solved_ones / self.solved_ones.sum())
        return inverse

    def inverse_diagonal(self) -> Floats:
        diagonal = linalg.inverse_diagonal(self._factor)
        if self.fit_intercept:
            diagonal -= self.solved_ones**2 / self.solved_ones.sum()
        return diagonal

    def variance(self, cross: Floats, prior: Floats) -> Floats:
        """What the rows leave of the variance at other points. Overwrites K[points, rows]."""
        cross += self._lift
        variance = prior + self._lift
        if self.fit_intercept:
            variance += (1 - cross @ self.solved_ones) ** 2 / self.solved_ones.sum()
        return np.maximum(variance - row_squares(linalg.whiten(cross, self._factor)), 0)


class FeatureSystem:
    """H = Phi' diag(curvature) Phi + I over `rows`, with a last, unpenalised column of ones."""

    def __init__(
        self, features: Features, rows: Indices, curvature: Floats, fit_intercept: bool
    ) -> None:
        self.fit_intercept = fit_intercept
        matrix, sums = features.moments(rows, curvature)
        linalg.add_to_diagonal(matrix, 1.0)
        if fit_intercept:
            matrix = np.block([[matrix, sums[:, None]], [sums, curvature.sum()]])
        self._factor = _factorise(matrix, matrix.diagonal().copy(), 0.0)

    def solve(self, rhs: Floats) -> Floats:
        return linalg.cholesky_solve(self._factor, rhs)

    def variance(self, block: Floats) -> Floats:
        """phi' inv(H) phi for each row phi of features, which may be overwritten."""
        if self.fit_intercept:
            block = np.column_stack([block, np.ones(len(block))])
        return row_squares(linalg.whiten(block, self._factor))
