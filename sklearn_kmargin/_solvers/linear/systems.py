"""The linear system (K + diag(ridge)) a + b = r, where sum(a) is fixed if there is an intercept b.

It gives the primal solver its Newton steps, leave-one-out its leverages, and the Gaussian process
its variance. A form says how to divide by K + diag(ridge), and the base class adds the intercept.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ..._kernels import Features, Gram
from ..._utils import linalg
from ..._utils.arrays import Floats, Indices, chunks, row_squares
from ..problem import Costs, Unbounded, is_ridge

# Up to these sizes a factor takes too little time to matter: one that serves an approximation, and
# one that would otherwise give exact results.
_SINGLE_ROWS, _EXACT_ROWS = 400, 1200


class RidgeSystem(ABC):
    size: int
    fit_intercept: bool

    @abstractmethod
    def divide(self, rhs: Floats) -> Floats:
        """inv(K + diag(ridge)) @ rhs, as if there were no intercept.

        `rhs` is a vector, or a matrix with one right-hand side in each row.
        """

    def inverse_diagonal(self) -> Floats:
        """How much each a_i changes per unit of r_i, with the intercept free to follow."""
        raise TypeError(f"{type(self).__name__} is only a preconditioner.")

    def leverage(self, ridge: Floats) -> Floats:
        """How far each fitted value falls, per unit of its a_i that is taken away."""
        # The subtraction cancels for a row that outweighs all others.
        return np.maximum(1 / np.maximum(self.inverse_diagonal(), 1e-100) - ridge, 0)

    @cached_property
    def divided_ones(self) -> Floats:
        return self.divide(np.ones(self.size))

    @cached_property
    def shares(self) -> Floats:
        """The weight of each r_i in the intercept. They sum to one."""
        return self.divided_ones / self.divided_ones.sum()

    def solve(self, rhs: Floats, total: float = 0.0) -> tuple[Floats, float]:
        """a and b. With an intercept sum(a) is `total`; without one b is 0."""
        coef, intercept = self.solve_each(rhs[None], total)
        return coef[0], float(intercept[0])

    def solve_each(self, rhs: Floats, total: float = 0.0) -> tuple[Floats, Floats]:
        """`solve` for each row of a matrix."""
        if not self.fit_intercept:
            return self.divide(rhs), np.zeros(len(rhs))
        # Taking the level out first keeps a large common offset from cancelling in a.
        level = rhs @ self.shares
        coef = self.divide(rhs - level[:, None])
        missing = total - coef.sum(axis=1)
        return coef + missing[:, None] * self.shares, level - missing / self.divided_ones.sum()

    def _with_intercept(self, diagonal: Floats) -> Floats:
        """`inverse_diagonal`, from the diagonal of inv(K + diag(ridge))."""
        return diagonal - self.divided_ones * self.shares if self.fit_intercept else diagonal


def factorise(matrix: Floats, scale: Floats, jitter: float) -> Floats:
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


def factor_accuracy(costs: Costs, tol: float) -> float:
    """The relative error that a factor may have. Only under squared error are its results exact."""
    if not is_ridge(costs.box):
        return 4 * tol / costs.scale
    return 0.0 if len(costs.y) <= _EXACT_ROWS else tol / costs.scale / 4


def single_error(gram: Gram, rows: Indices, ridge: Floats) -> float:
    """The relative error that a factor in float32 would put in the inverse, generously."""
    if not (gram.allows_single and gram.is_semidefinite and ridge.max() < 1e30):
        return math.inf
    # An error E in K changes inv[i, i] by v' E v, for the column v of the inverse. Rounding errors
    # add up there like noise, and v' diag(ridge) v is at most inv[i, i].
    weights = np.zeros(gram.size)
    weights[rows] = 1 / np.maximum(ridge, 1e-100)
    in_kernel = gram.single_error(weights) / math.sqrt(len(rows))
    return float(in_kernel + 2.0**-23 * gram.largest_entry * weights.max())


def suits_single(gram: Gram, rows: Indices, ridge: Floats, accuracy: float) -> bool:
    """Whether a factor in float32 is worth having, and gives the inverse to this accuracy."""
    return len(rows) > _SINGLE_ROWS and single_error(gram, rows, ridge) <= accuracy


class DenseSystem(RidgeSystem):
    """The system over some rows of a Gram matrix, by a Cholesky factor.

    `accuracy` is the relative error that its leverages may have. Where float32 is sure to meet
    that, a large factor takes half the time and memory.
    """

    def __init__(
        self,
        gram: Gram,
        rows: Indices,
        ridge: Floats,
        fit_intercept: bool,
        jitter: float = 0.0,
        accuracy: float = 0.0,
    ) -> None:
        self.is_single = suits_single(gram, rows, ridge, accuracy)
        matrix = gram.matrix(rows, rows, np.float32 if self.is_single else np.float64)
        diagonal = np.abs(gram.diagonal[rows])
        self.size, self.fit_intercept = len(rows), fit_intercept
        # With sum(a) fixed, a constant added to K changes no a, and can make the matrix definite.
        self._lift = float(diagonal.mean()) if fit_intercept and not ridge.all() else 0.0
        if self._lift:
            matrix += self._lift
        elif self.is_single:  # far below its rounding, but it keeps out slow subnormal numbers
            matrix += 1e-10 * float(diagonal.mean())
        self._diagonal = matrix.diagonal().copy()
        linalg.add_to_diagonal(matrix, ridge)
        self._factor = factorise(matrix, diagonal + self._lift, jitter)

    def divide(self, rhs: Floats) -> Floats:
        return linalg.cholesky_solve(self._factor, rhs.T).T

    def solve_each(self, rhs: Floats, total: float = 0.0) -> tuple[Floats, Floats]:
        coef, intercept = super().solve_each(rhs, total)
        return coef, intercept + self._lift * total

    def kernel_product(self, coef: Floats) -> Floats:
        """coef @ K for a matrix `coef`, from the triangle that the factor left as it was."""
        out = coef * self._diagonal
        for part in chunks(self.size, 128):
            corner = np.triu(self._factor[part, part], 1)
            beside, rest = self._factor[part, part.stop :], slice(part.stop, None)
            out[:, part] += coef[:, part] @ (corner + corner.T) + coef[:, rest] @ beside.T
            out[:, rest] += coef[:, part] @ beside
        return out - self._lift * coef.sum(axis=1, keepdims=True)

    def inverse(self) -> Floats:
        """The whole matrix of which `inverse_diagonal` is the diagonal."""
        root = linalg.whiten(np.eye(self.size, dtype=self._factor.dtype), self._factor)
        inverse = np.zeros_like(root)
        linalg.add_product(inverse, root, root, transpose_b=True)
        return inverse - np.outer(self.divided_ones, self.shares) if self.fit_intercept else inverse

    def inverse_diagonal(self) -> Floats:
        return self._with_intercept(linalg.inverse_diagonal(self._factor))

    def variance(self, cross: Floats, prior: Floats) -> Floats:
        """What the rows leave of the `prior` variance at other points.

        `cross` is K[points, rows], and is overwritten.
        """
        cross += self._lift
        variance = prior + self._lift
        if self.fit_intercept:
            variance += (1 - cross @ self.divided_ones) ** 2 / self.divided_ones.sum()
        cross = cross.astype(self._factor.dtype, copy=False)
        return np.maximum(variance - row_squares(linalg.whiten(cross, self._factor)), 0)


class LowRankSystem(RidgeSystem):
    """The system for K = Phi Phi' and ridge = 1 / curvature, by Woodbury's identity.

    It factorises H = Phi' diag(curvature) Phi + I, which has one row for each feature. The
    intercept is a last feature that is always 1 and has no penalty.
    """

    def __init__(
        self,
        features: Features,
        rows: Indices,
        curvature: Floats,
        fit_intercept: bool,
        n_bytes: float = math.inf,
    ) -> None:
        """Blocks of features keep to about `n_bytes`, unless that would make them very short."""
        self.size, self.fit_intercept = len(rows), fit_intercept
        self._features, self._rows, self._curvature = features, rows, curvature
        rank, height = features.rank, features.rows_per_block()
        matrix, sums = np.eye(rank + fit_intercept), np.zeros(rank)
        # Left alone, `moments` holds two of its own blocks at a time.
        affordable = max(256, n_bytes / (8 * rank + 8))
        for part in chunks(
            len(rows), min(height, affordable) if affordable < 2 * height else math.inf
        ):
            second, first = features.moments(rows[part], curvature[part])
            matrix[:rank, :rank] += second
            sums += first
            del second
        if fit_intercept:
            matrix[rank] = matrix[:, rank] = np.append(sums, curvature.sum())
        self._factor = factorise(matrix, matrix.diagonal().copy(), 0.0)

    def divide(self, rhs: Floats) -> Floats:
        features, rows, rank = self._features, self._rows, self._features.rank
        gradient = features.collect(self._curvature * rhs, rows)
        weights = linalg.cholesky_solve(self._factor[:rank, :rank], gradient.T)
        return self._curvature * (rhs - features.apply(weights, rows).T)

    def inverse_diagonal(self) -> Floats:
        curvature = self._curvature
        return curvature * np.maximum(1 - curvature * self.variance_at(self._rows), 1e-12)

    def divide_weights(self, rhs: Floats) -> Floats:
        """inv(H) @ rhs."""
        return linalg.cholesky_solve(self._factor, rhs)

    def variance(self, block: Floats) -> Floats:
        """phi' inv(H) phi for each row phi of `block`, which may be overwritten."""
        if self.fit_intercept:
            block = np.column_stack([block, np.ones(len(block))])
        return row_squares(linalg.whiten(block, self._factor))

    def variance_at(self, rows: Indices) -> Floats:
        variance = np.empty(len(rows))
        for part in chunks(len(rows), self._features.rows_per_block()):
            variance[part] = self.variance(self._features.block(rows[part]))
        return variance
