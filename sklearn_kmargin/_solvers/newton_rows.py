"""Newton steps in the coefficients of the rows: direct when few are curved, else matrix-free."""

import math

import numpy as np

from .._kernels import LinearFeatures, pivoted_cholesky
from .._kernels.basis import LowRank
from .._utils.arrays import Floats, Indices, Precision
from .._utils.threads import memory_share
from .iterative import IterativeSystem
from .newton_step import Point
from .problem import Problem, Settings
from .systems import DenseSystem, LowRankSystem, RidgeSystem

_DIRECT_ROWS = 1200
_MAX_ITERATIONS = 1000


class RowSpace:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.gram = problem, problem.gram
        n = len(problem.y)
        # Half of the memory is the kernel's own cache.
        self.n_bytes = settings.cache_bytes * memory_share() / 2
        n_floats = self.n_bytes / 8
        self.max_direct = max(64, min(_DIRECT_ROWS, math.sqrt(n_floats)))
        # The factor leaves room for blocks of itself, and for a few squares of its rank.
        self.max_rank = max(8, int(min(0.7 * n_floats / n, math.sqrt(n_floats) / 5, n / 3, 3000)))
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
        """x, K x and b with (K + diag(ridge)) x + b = rhs, and sum(x) = total for an intercept."""
        gram, is_direct = self.gram, len(rows) <= self.max_direct
        nearby: RidgeSystem
        if is_direct:
            nearby = DenseSystem(gram, rows, ridge, self.problem.fit_intercept)
            goal = min(goal, 1e-6 * self.problem.scale)
        else:
            nearby = self.low_rank_system(rows, ridge)
        found = IterativeSystem(gram, rows, ridge, nearby).descend(
            rhs[None], goal, dtype, 4 if is_direct else _MAX_ITERATIONS, total=total
        )
        self.single = self.single and not found.is_blocked
        if found.n_steps > 20:
            self.wanted_rank = min(self.max_rank, 2 * self.wanted_rank)
        return found.coef[0], found.product[0], float(found.intercept[0])

    def low_rank_system(self, rows: Indices, ridge: Floats) -> RidgeSystem:
        """The system with K replaced by a low-rank factor plus what that leaves of the diagonal."""
        if self.low_rank is None or self.wanted_rank > self.built_rank:
            self.low_rank, self.built_rank = None, self.wanted_rank
            self.low_rank = pivoted_cholesky(self.gram, self.wanted_rank, np.random.default_rng(0))
        ridge = ridge + self.low_rank.remainder[rows] + 1e-11 * np.abs(self.gram.diagonal[rows])
        features = LinearFeatures(self.low_rank.factor)
        return LowRankSystem(
            features, rows, 1 / ridge, self.problem.fit_intercept, self.n_bytes / 6
        )
