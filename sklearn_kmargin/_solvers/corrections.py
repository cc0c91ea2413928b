"""Solves a box problem for its difference from known coefficients, with the dual solver.

The difference sums to zero whatever the known coefficients sum to. Only rows near the margin take
part, and only those that move cost a kernel product, so a run of similar problems is cheap.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import Gram
from .._utils.arrays import EPS, Floats, Indices, largest
from .._utils.threads import checkpoint
from ..losses import Loss
from ..losses._forms import Box
from .dual import _smo
from .problem import Problem, Settings, Solution, Stop
from .run import solve

# Problems are solved to this share of their unit where the optimum itself is asked for.
EXACT = 1e-10
_ALL = slice(0, None)
_BLOCK_HALVES, _FACTORISED_HALVES = 1024, 2000
_STEPS_PER_HALF = 10
_MAX_PASSES = 30


class Function(NamedTuple):
    """Coefficients, and K @ coef in float64."""

    coef: Floats
    values: Floats

    def toward(self, other: "Function", share: float) -> "Function":
        step = other.coef - self.coef, other.values - self.values
        return Function(self.coef + share * step[0], self.values + share * step[1])


class Conditions(NamedTuple):
    """The optimality conditions, half by half. They hold when no `rise` exceeds any `fall`."""

    coef: Floats
    gradient: Floats
    rise: Floats  # the gain per unit of raising the coefficient
    fall: Floats  # the loss per unit of lowering it

    @property
    def violation(self) -> float:
        return float(self.rise.max() - self.fall.min())

    def level(self, side: slice = _ALL) -> float:
        """The intercept: that of the free halves, or the middle of its range, or its only end."""
        rise, fall = self.rise[side], self.fall[side]
        if len(free := rise[rise == fall]):
            return float(free.sum()) / len(free)
        ends = [end for end in (rise.max(), fall.min()) if math.isfinite(end)]
        return float(sum(ends) / len(ends))


class _Task(NamedTuple):
    price: float
    level: float  # about the intercept
    violation: float
    unit: float
    goal: float
    may_step: bool


class _BoxCost(Loss):
    """The cost whose dual is a box with bounds of its own for each row. Its y is a row's number."""

    differentiable = False
    partially_insensitive = False

    def __init__(self, box: Box) -> None:
        self.box = box

    def _box(self, y: ArrayLike) -> Box:
        return self.box.take(np.asarray(y, np.int64))

    def value(self, y: ArrayLike, t: ArrayLike) -> Floats:
        box = self._box(y)
        residual = box.target - t
        excess = np.maximum(np.abs(residual) - box.epsilon, 0)
        return excess * np.where(residual > 0, box.upper, -box.lower)

    def derivative(self, y: ArrayLike, t: ArrayLike) -> Floats:
        box = self._box(y)
        residual = box.target - t
        return -np.where(residual > 0, box.upper, box.lower) * (np.abs(residual) > box.epsilon)


class Corrector:
    """Minimises a'Ka / 2 - target'a + price |a|_1 within the box, keeping sum(a) as it is.

    A coefficient that may take either sign is split into two *halves*, so that the price is linear
    in each. The price may be negative where none is split.
    """

    def __init__(self, gram: Gram, box: Box, settings: Settings) -> None:
        self.gram, self.box, self.settings = gram, box, settings
        rising, falling = (box.upper > 0).nonzero()[0], (box.lower < 0).nonzero()[0]
        self.rows = np.concatenate([rising, falling])
        self.sides = slice(0, len(rising)), slice(len(rising), len(self.rows))
        self.sign = np.repeat([1.0, -1.0], [len(rising), len(falling)])
        self.lower = np.where(self.sign > 0, 0.0, box.lower[self.rows])
        self.upper = np.where(self.sign > 0, box.upper[self.rows], 0.0)
        self._sizes = np.abs(gram.diagonal) * gram.largest_entry
        self.n_rounds = 0
        self.stop = Stop.CONVERGED  # of the last solve

    @property
    def is_cut_off(self) -> bool:
        return self.n_rounds >= (self.settings.max_iter or math.inf)

    def rounding(self, function: Function) -> float:
        """About how far float64 can be trusted in the optimality conditions."""
        spread = math.sqrt(self._sizes @ function.coef**2)
        return 16 * EPS * (spread + largest(function.values))

    def conditions(self, function: Function, price: float) -> Conditions:
        coef = np.minimum(np.maximum(function.coef[self.rows], self.lower), self.upper)
        gradient = (self.box.target - function.values)[self.rows] - price * self.sign
        rise = np.where(coef < self.upper, gradient, -np.inf)
        return Conditions(coef, gradient, rise, np.where(coef > self.lower, gradient, np.inf))

    def gap(self, function: Function, price: float, intercept: float) -> tuple[float, float]:
        """The duality gap, and the rows' summed cost."""
        coef, gradient, _, _ = self.conditions(function, price)
        residual = gradient - intercept
        costs = np.maximum(self.lower * residual, self.upper * residual)
        return float((costs - coef * residual).sum()), float(costs.sum())

    def solve(
        self, function: Function, price: float, unit: float, goal: float, side: slice = _ALL
    ) -> Function:
        """Move the halves on this side, or all, until their violation is at most `goal`.

        The fitted values are of about the size of `unit`.
        """
        least, n_fruitless, may_step = math.inf, 0, True
        for _ in range(_MAX_PASSES):
            checkpoint()
            conditions = self.conditions(function, price)
            rise, fall = conditions.rise[side], conditions.fall[side]
            top, bottom = float(rise.max()), float(fall.min())
            violation, n_fruitless = top - bottom, n_fruitless + (top - bottom >= least)
            if violation <= goal or self.is_cut_off or n_fruitless == 4:
                break
            if violation <= (rounding := self.rounding(function)):
                break
            least = min(least, violation)
            # These halves could pair with another now, or after a change as large as that needs.
            is_near = (rise >= bottom - violation / 2) | (fall <= top + violation / 2)
            near = is_near.nonzero()[0] + side.start
            # A second pass suggests that plain steps in float32 are not up to this problem.
            task = _Task(price, (top + bottom) / 2, violation, unit, max(goal, rounding), may_step)
            function, may_step = self._correct(function, conditions, near, task), False
            if self.stop in (Stop.STALLED, Stop.ROUNDING):
                break
        return function

    def _correct(
        self, function: Function, conditions: Conditions, near: Indices, task: _Task
    ) -> Function:
        if task.price >= 0 and not function.coef.any():  # no shift, so nothing need be split
            box = self.box._replace(target=self.box.target - task.level, epsilon=task.price)
            coef = self._solve_box(self.gram, box, task)
        else:
            halves = conditions.coef.copy()
            now, lower, upper = halves[near], self.lower[near], self.upper[near]
            target = conditions.gradient[near] - task.level
            box = Box(target, lower - now, upper - now, np.zeros(len(near)), 0.0)
            step = self._solve_box(self.gram.take(self.rows[near]), box, task)
            # A sum with rounding in it would leave a coefficient just off its bound.
            slack = 4 * EPS * np.abs(step)
            moved = np.where(step <= box.lower + slack, lower, now + step)
            halves[near] = np.where(step >= box.upper - slack, upper, moved)
            coef = np.bincount(self.rows, halves, len(function.coef))
        change = self.gram.apply(coef - function.coef, np.arange(len(coef)))
        return Function(coef, function.values + change)

    def _solve_box(self, gram: Gram, box: Box, task: _Task) -> Floats:
        n, cap, is_fine = gram.size, self.settings.max_iter, task.goal <= 1e-7 * task.unit
        if task.may_step and n <= _BLOCK_HALVES and not is_fine:
            return self._step(gram, box, task)
        problem = Problem(
            gram=gram,
            y=np.arange(n, dtype=np.float64),
            weight=np.ones(n),
            lam=1.0,
            loss=_BoxCost(box),
            fit_intercept=True,
            scale=task.unit,
        )
        settings = self.settings._replace(solver="dual", max_iter=cap and cap - self.n_rounds)
        if is_fine and n <= _FACTORISED_HALVES:
            # Coordinate steps get near, and the active-set method does the rest.
            settings = settings._replace(tol=1e-4 * task.unit, finish_work=math.inf)
        else:
            settings = settings._replace(tol=task.goal, finish_work=0.0)
        solution = solve(problem, settings)
        self.n_rounds, self.stop = self.n_rounds + solution.n_iter, solution.stop
        return solution.coef

    def _step(self, gram: Gram, box: Box, task: _Task) -> Floats:
        """One round of the dual solver, without the checks around it, which take longer here."""
        n, goal = gram.size, 0.8 * task.goal
        block = gram.block(np.arange(n), np.float32 if gram.allows_single else np.float64)
        coef, limits = np.zeros(n), (goal, _STEPS_PER_HALF * n + 100, math.inf)
        _smo.optimise(
            block, box, gram.diagonal, coef, box.target, True, 0.0, task.violation, *limits
        )
        _smo.snap(box, coef, 1e-11 * largest(coef))
        self.n_rounds, self.stop = self.n_rounds + 1, Stop.CONVERGED
        self.settings.tick()
        return coef

    def solution(self, function: Function, price: float, tol: float) -> Solution:
        conditions, rounding = self.conditions(function, price), self.rounding(function)
        violation, intercept = max(conditions.violation, rounding), conditions.level()
        stop = Stop.CONVERGED
        if violation > tol:
            is_rounding = violation <= 4 * rounding or self.stop is Stop.ROUNDING
            stop = Stop.ROUNDING if is_rounding else Stop.STALLED
            stop = Stop.MAX_ITER if self.is_cut_off else stop
        fitted = function.values + intercept
        return Solution(function.coef, intercept, fitted, stop, violation, max(1, self.n_rounds))
