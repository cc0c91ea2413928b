"""Plain squared error, for one target or several: the ridge system, solved once for all."""

import math
from collections.abc import Sequence

import numpy as np

from ..._kernels import Features
from ..._utils.arrays import EPS, Floats, Precision
from ..plan import Method
from ..problem import Problem, Settings, Solution, Start, Stop
from .iterative import MAX_STEPS, LinearSolver
from .systems import LowRankSystem, RidgeSystem, factor_accuracy, suits_single

# Products in float32 can shrink a residual by about this factor before it must be recomputed.
_SINGLE_GAIN = 1e-4
_REFINEMENTS = 4


class Ridges:
    """Problems with squared error that differ only in their targets and tolerances."""

    def __init__(self, problems: Sequence[Problem], settings: Sequence[Settings]) -> None:
        boxes = [problem.box for problem in problems if problem.box is not None]
        self.problems, self.problem, self.settings = problems, problems[0], settings[0]
        self.gram, self.rows, self.ridge = self.problem.gram, self.problem.rows, boxes[0].ridge
        self.tols = np.array([each.tol for each in settings])
        self.shares = self.problem.weight / self.problem.weight.sum()
        # Taking the level out first keeps a large common offset from cancelling later.
        targets = np.array([box.target for box in boxes])
        self.offsets = targets[:, 0] + self.level(targets - targets[:, :1])
        if not self.problem.fit_intercept:
            self.offsets[:] = 0
        self.targets = targets - self.offsets[:, None]

    def solve(self, method: Method, starts: Sequence[Start] = ()) -> list[Solution]:
        """Raises `Unbounded` if the matrix turns out not to be positive definite."""
        features, fit_intercept = self.gram.features, self.problem.fit_intercept
        n_bytes = self.settings.own_bytes
        system: RidgeSystem
        if method is Method.CONJUGATE_GRADIENTS:
            return self.iteratively(LinearSolver(self.gram, fit_intercept, n_bytes, 0), starts)
        if method is Method.NORMAL_EQUATIONS and features is not None:
            system = LowRankSystem(features, self.rows, 1 / self.ridge, fit_intercept, n_bytes)
            solutions = self.in_features(features, system)
        else:
            accuracy = min(map(factor_accuracy, self.problems, self.tols))
            solver = LinearSolver(self.gram, fit_intercept, n_bytes, math.inf, accuracy)
            is_single = suits_single(self.gram, self.rows, self.ridge, accuracy)
            goals = (0.05 if is_single else 1e-3) * self.tols
            found = solver.solve(self.rows, self.ridge, self.targets, goals)
            system, solutions = solver.system, self.solutions(found.coef, found.product, 0.0, 1)
        if self.settings.with_leverage and len(self.rows) > fit_intercept:
            leverage = system.leverage(self.ridge)
            for solution in solutions:
                solution.leverage = leverage
        return solutions

    def level(self, residual: Floats) -> Floats:
        """The best intercept for each row of residuals."""
        return residual @ self.shares if self.problem.fit_intercept else np.zeros(len(residual))

    def residuals(self, coef: Floats, values: Floats) -> tuple[Floats, Floats]:
        """What the system leaves over at the best intercepts, and those intercepts."""
        residual = self.targets - values - self.ridge * coef
        level = self.level(residual)
        return residual - level[:, None], level

    def in_features(self, features: Features, system: LowRankSystem) -> list[Solution]:
        """Newton steps in the weights, which stay accurate where the rows' coefficients cancel."""
        rank, count = features.rank, len(self.targets)
        weights = np.zeros((count, rank + system.fit_intercept))
        fitted = np.zeros_like(self.targets)
        for n_steps in range(1, 2 + _REFINEMENTS):
            coef = (self.targets - fitted) / self.ridge
            gradient = features.collect(coef, self.rows) - weights[:, :rank]
            if system.fit_intercept:
                gradient = np.column_stack([gradient, coef.sum(axis=1)])
            step = system.divide_weights(gradient.T).T
            change = (features.apply(step.T[:rank], self.rows) + step.T[rank:].sum(axis=0)).T
            weights, fitted = weights + step, fitted + change
            violations = 2 * np.abs(change).max(axis=1)
            if n_steps > 1 and (violations <= self.tols).all():
                break
        coef, intercepts = (self.targets - fitted) / self.ridge, weights[:, rank:].sum(axis=1)
        solutions = []
        for i, offset in enumerate(self.offsets):
            violation = max(float(violations[i]), 16 * EPS * (self.problems[i].scale + abs(offset)))
            stop = Stop.CONVERGED if violation <= self.tols[i] else Stop.ROUNDING
            found = coef[i], float(intercepts[i] + offset), fitted[i] + offset
            solutions.append(Solution(*found, stop, violation, 1, weights[i, :rank]))
        return solutions

    def begin(self, starts: Sequence[Start]) -> tuple[Floats, Floats]:
        """The best multiple of each start, and its values."""
        coef = np.array([start.coef for start in starts])
        if not coef.any():
            return np.zeros_like(self.targets), np.zeros_like(self.targets)
        coef /= np.abs(coef).max(axis=1, keepdims=True) + 1e-300
        if self.problem.fit_intercept:
            coef -= coef.sum(axis=1, keepdims=True) * self.shares
        values = self.gram.symmetric_product(coef, self.rows)
        bends = np.einsum("ti,ti->t", coef, values + self.ridge * coef)
        lengths = np.einsum("ti,ti->t", coef, self.targets) / np.where(bends > 0, bends, np.inf)
        return lengths[:, None] * coef, lengths[:, None] * values

    def iteratively(self, solver: LinearSolver, starts: Sequence[Start]) -> list[Solution]:
        """Conjugate gradients in float32, restarted from residuals in float64."""
        gram, tols = self.gram, self.tols
        coef, values = self.begin(starts)
        dtype: Precision = np.float32 if gram.allows_single else np.float64
        doubts, before = np.zeros(len(coef)), np.full(len(coef), np.inf)
        n_steps, max_steps = 0, self.settings.max_iter or MAX_STEPS
        # Behind the pace that would just meet max_iter, the caller had better try another way.
        span = math.log(max(self.problem.scale / tols[0], 1))
        pace, is_late = span / max_steps if self.settings.max_iter else 0, False
        while n_steps < max_steps and not is_late:
            residual = self.residuals(coef, values)[0]
            sizes = np.abs(residual).max(axis=1)
            is_open = 2 * (sizes + doubts) > tols
            if not is_open.any():
                break
            if not (sizes < before / 2)[is_open].any():
                if dtype is np.float64:
                    break
                dtype = np.float64
            self.settings.tick(f"violation {2 * sizes[0] / self.problem.scale:.1e}")
            gain = _SINGLE_GAIN if dtype is np.float32 else 1e-13
            goals = np.maximum(0.4 * tols, gain * sizes)[is_open]
            posed = self.rows, self.ridge, residual[is_open]
            step = solver.solve(*posed, goals, dtype, max_steps - n_steps, pace=pace)
            coef[is_open] += step.coef
            values[is_open] += step.product
            doubts[is_open] += [
                gram.single_error(change) if dtype is np.float32 else self.problem.rounding(change)
                for change in step.coef
            ]
            if (stale := doubts > 0.1 * tols).any():
                values[stale] = gram.symmetric_product(coef[stale], self.rows)
                doubts[stale] = 0
            n_steps, before, is_late = n_steps + max(1, step.n_steps), sizes, step.is_late
        return self.solutions(coef, values, doubts, max(1, n_steps))

    def solutions(
        self, coef: Floats, values: Floats, doubts: Floats | float, n_steps: int
    ) -> list[Solution]:
        residual, level = self.residuals(coef, values)
        violations, intercepts = 2 * (np.abs(residual).max(axis=1) + doubts), level + self.offsets
        solutions = []
        for i, problem in enumerate(self.problems):
            rounding = 4 * problem.rounding(coef[i])
            violation = max(float(violations[i]), rounding)
            if violation <= self.tols[i]:
                stop = Stop.CONVERGED
            elif violation <= 100 * rounding:
                stop = Stop.ROUNDING
            else:
                stop = Stop.MAX_ITER if n_steps == self.settings.max_iter else Stop.STALLED
            found = coef[i], float(intercepts[i]), values[i] + intercepts[i]
            solutions.append(Solution(*found, stop, violation, n_steps))
        return solutions
