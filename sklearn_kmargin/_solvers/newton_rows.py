"""Newton steps in the coefficients of the rows: direct when few are curved, else matrix-free."""

import math
from collections.abc import Callable

import numpy as np

from .._kernels import pivoted_cholesky
from .._kernels.basis import LowRank
from .._utils import linalg
from .._utils.arrays import Floats, Indices, Precision, chunks, largest
from .._utils.threads import memory_share
from .newton_step import Point
from .problem import Problem, Settings, Unbounded
from .systems import RowSystem

_DIRECT_ROWS = 1200
_MAX_ITERATIONS = 1000


class RowSpace:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.gram = problem, problem.gram
        n = len(problem.y)
        n_floats = settings.cache_bytes * memory_share() / 16
        self.max_direct = max(64, min(_DIRECT_ROWS, math.sqrt(n_floats)))
        self.max_rank = max(8, int(min(n_floats / n, n / 3, 3000)))
        self.single = self.gram.allows_single and n > self.max_direct
        self.low_rank: LowRank | None = None
        self.wanted_rank = min(self.max_rank, int(2.5 * math.sqrt(n)))
        self.built_rank = self.n_curved = 0
        self.forcing = 0.25  # the share of its mismatch that a step may leave
        self.noise = 0.0  # the variance of rounding errors in the values

    @property
    def dtype(self) -> Precision:
        return np.float32 if self.single else np.float64

    def begin(self, coef: Floats, weights: Floats | None, intercept: float) -> Point:
        self.noise = 0.0
        return Point(coef, np.empty(0), intercept, self.gram.apply(coef, self.problem.rows))

    def inner(self, a: Point, b: Point) -> float:
        return float(a.coef @ b.values)

    def tighten(self) -> bool:
        if self.n_curved <= self.max_direct or self.forcing < 1e-7:
            return False
        self.forcing /= 30
        self.single = self.single and self.forcing > 1e-4
        return True

    def recomputed(self, point: Point, accuracy: float) -> Point:
        if math.sqrt(self.noise) <= accuracy:
            return point
        error = self.gram.single_error(point.coef) if self.single else math.inf
        if error > accuracy / 2:
            return self.begin(point.coef, None, point.intercept)
        self.noise = error**2
        return point._replace(values=self.gram.apply(point.coef, self.problem.rows, np.float32))

    def is_cheap(self, work: float) -> bool:
        n = len(self.problem.y)
        return self.n_curved**3 / 3 + 2 * n * self.n_curved * self.gram.work_per_entry <= work

    def step(
        self, point: Point, wanted: Floats, curvature: Floats, accuracy: float
    ) -> tuple[Point, float]:
        gram, rows = self.gram, self.problem.rows
        is_curved = curvature > 1e-10 * curvature.max()
        curved, flat = rows[is_curved], rows[~is_curved]
        self.n_curved = len(curved)
        dtype = self.dtype if len(curved) > self.max_direct else np.float64

        # Flat rows go straight to their coefficient, and nearly flat ones start from it.
        gap = wanted - point.coef
        jump = np.where(is_curved & (curvature * gram.diagonal > 1e-3), 0.0, gap)
        values, intercept = gram.apply(jump, rows, dtype), 0.0
        coef = jump.copy()
        if len(curved):
            ridge = 1 / curvature[curved]
            mismatch = (gap - jump)[curved] * ridge
            total = -(point.coef + jump).sum()
            goal = self.forcing * max(accuracy, math.sqrt(np.mean(mismatch**2)))
            change, product, intercept = self.solve(
                curved, ridge, mismatch - values[curved], total, goal, dtype
            )
            coef[curved] += change
            values[curved] += product
            values[flat] += gram.product(change, curved, flat, dtype)
        self.noise += self.problem.rounding(coef) ** 2
        if dtype is np.float32:
            self.noise += gram.single_error(coef) ** 2
            self.single = self.noise < (0.05 * self.problem.scale) ** 2
        return Point(coef, point.weights, intercept, values), 0.0

    def solve(
        self, rows: Indices, ridge: Floats, rhs: Floats, total: float, goal: float, dtype: Precision
    ) -> tuple[Floats, Floats, float]:
        """x, K x and b with (K + diag(ridge)) x + b = rhs, and sum(x) = total for an intercept.

        By conjugate gradients, projected onto that sum. With an exact factor for preconditioner
        they amount to one solve and its refinement.
        """
        gram, balanced = self.gram, self.problem.fit_intercept
        is_direct = len(rows) <= self.max_direct
        precondition: Callable[[Floats], Floats]
        if is_direct:
            precondition = RowSystem(gram, rows, ridge, False).solve
        else:
            precondition = self.low_rank_inverse(rows, ridge)
        goal = min(goal, 1e-6 * self.problem.scale) if is_direct else goal
        x, product, residual, intercept = np.zeros(len(rows)), np.zeros(len(rows)), rhs, 0.0
        if balanced:
            ones = precondition(np.ones(len(rows)))
            ones /= ones.sum()
            # The preconditioner's own answer is the start, as it can meet the sum at no cost.
            x = precondition(rhs - ones @ rhs)
            x += (total - x.sum()) * ones
            product = gram.symmetric_product(x, rows, dtype)
            residual = rhs - product - ridge * x

        direction, energy_before = np.zeros(len(rows)), math.inf
        for iteration in range(4 if is_direct else _MAX_ITERATIONS):
            if balanced:
                level = float(ones @ residual)
                residual, intercept = residual - level, intercept + level
            if (iteration or balanced) and largest(residual) <= goal:
                break
            scaled = precondition(residual)
            if balanced:
                scaled -= scaled.sum() * ones
            energy = float(residual @ scaled)
            if not energy > 0:
                break
            direction = scaled + energy / energy_before * direction
            image = gram.symmetric_product(direction, rows, dtype)
            bend = direction @ (image + ridge * direction)
            if not bend > 0:
                if not gram.is_semidefinite:
                    raise Unbounded
                self.single = False
                break
            length, energy_before = energy / bend, energy
            x, product = x + length * direction, product + length * image
            residual = residual - length * (image + ridge * direction)
        if iteration > 20:
            self.wanted_rank = min(self.max_rank, 2 * self.wanted_rank)
        return x, product, intercept

    def low_rank_inverse(self, rows: Indices, ridge: Floats) -> Callable[[Floats], Floats]:
        """The inverse of a low-rank factor plus its diagonal remainder, by Woodbury's identity."""
        if self.low_rank is None or self.wanted_rank > self.built_rank:
            self.low_rank, self.built_rank = None, self.wanted_rank
            self.low_rank = pivoted_cholesky(self.gram, self.wanted_rank, np.random.default_rng(0))
        floor = 1e-11 * np.abs(self.gram.diagonal[rows])
        root = 1 / np.sqrt(ridge + self.low_rank.remainder[rows] + floor)
        rank = len(self.low_rank.pivots)
        factor, core = np.empty((len(rows), rank)), np.eye(rank)
        for part in chunks(len(rows), 4096):
            np.multiply(self.low_rank.factor[rows[part]], root[part, None], out=factor[part])
            linalg.add_gram(core, factor[part], of_columns=True)
        if not linalg.cholesky(core):
            return lambda residual: residual / (ridge + np.abs(self.gram.diagonal[rows]))

        def apply(residual: Floats) -> Floats:
            scaled = root * residual
            return root * (scaled - factor @ linalg.cholesky_solve(core, scaled @ factor))

        return apply
