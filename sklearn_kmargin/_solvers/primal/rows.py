"""Newton steps in the coefficients of the rows: direct when few are curved, else matrix-free."""

import math

import numpy as np

from ..._utils.arrays import Floats, Precision
from ..linear.iterative import LinearSolver
from ..problem import Problem, Settings
from .step import Point

_DIRECT_ROWS = 1200


class RowSpace:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.gram, n, n_bytes = (
            problem,
            problem.gram,
            len(problem.y),
            settings.own_bytes,
        )
        self.max_direct = max(64, min(_DIRECT_ROWS, math.sqrt(n_bytes / 8)))
        self.solver = LinearSolver(self.gram, problem.fit_intercept, n_bytes, self.max_direct)
        self.single = self.gram.allows_single and n > self.max_direct
        self.n_curved = 0
        self.forcing = 0.5  # the share of its mismatch that a step may leave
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

    def confirms(self) -> bool:
        return True  # the optimality conditions show every error of the coefficients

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
        total = -float((point.coef + jump).sum()) if self.problem.fit_intercept else 0.0
        if len(curved) > self.max_direct:
            # A few rows make up the sum, which spares the iterations a whole product.
            count = min(len(curved), max(64, int(np.count_nonzero(jump))))
            few = np.argpartition(curvature, -count)[-count:]
            jump[few], total = jump[few] + total / count, 0.0
        coef, values, intercept = jump.copy(), gram.apply(jump, rows, dtype), 0.0
        if len(curved):
            ridge = 1 / curvature[curved]
            mismatch = (gap - jump)[curved] * ridge
            goal = self.forcing * max(accuracy, math.sqrt(np.mean(mismatch**2)))
            if len(curved) <= self.max_direct:
                goal = min(goal, 1e-6 * self.problem.scale)
            found = self.solver.solve(
                curved, ridge, (mismatch - values[curved])[None], goal, dtype, total=total
            )
            self.single, intercept = self.single and not found.is_blocked, float(found.intercept[0])
            coef[curved] += found.coef[0]
            values[curved] += found.product[0]
            values[flat] += gram.product(found.coef[0], curved, flat, dtype)
        self.noise += self.problem.rounding(coef) ** 2
        if dtype is np.float32:
            self.noise += gram.single_error(coef) ** 2
            self.single = self.single and self.noise < (0.05 * self.problem.scale) ** 2
        return Point(coef, point.weights, intercept, values), 0.0
