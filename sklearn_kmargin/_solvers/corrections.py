"""Solves a box problem for its difference from known coefficients, with the dual solver.

The difference sums to zero whatever the known coefficients sum to. Only rows near the margin take
part, and only those that move cost a kernel product, so a run of similar problems is cheap.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import Gram
from .._utils.arrays import EPS, Floats, Indices, Mask
from ..losses import Loss
from ..losses._forms import Box
from .choose import solve
from .problem import Problem, Settings, Solution, Stop

# Problems are solved to this share of their unit where the optimum itself is asked for.
EXACT = 1e-10
_FACTORISED_HALVES = 2000
_MAX_PASSES = 30


class Function(NamedTuple):
    """Coefficients, and K @ coef in float64."""

    coef: Floats
    values: Floats

    def toward(self, other: "Function", share: float) -> "Function":
        step = other.coef - self.coef, other.values - self.values
        return Function(self.coef + share * step[0], self.values + share * step[1])


class Conditions(NamedTuple):
    """The gain per unit of raising each half, and the loss per unit of lowering it."""

    rise: Floats
    fall: Floats

    def take(self, halves: Mask | Indices) -> "Conditions":
        return Conditions(self.rise[halves], self.fall[halves])

    @property
    def violation(self) -> float:
        return float(self.rise.max() - self.fall.min())

    @property
    def level(self) -> float:
        """The intercept: that of the free halves, or the middle of its range, or its only end."""
        if (free := self.rise == self.fall).any():
            return float(self.rise[free].mean())
        ends = [end for end in (self.rise.max(), self.fall.min()) if math.isfinite(end)]
        return float(sum(ends) / len(ends))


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
        self.is_positive = np.arange(len(self.rows)) < len(rising)
        self.sign = np.where(self.is_positive, 1.0, -1.0)
        self.lower = np.where(self.is_positive, 0.0, box.lower[self.rows])
        self.upper = np.where(self.is_positive, box.upper[self.rows], 0.0)
        self.n_rounds = 0
        self.stop = Stop.CONVERGED  # of the last solve

    @property
    def is_cut_off(self) -> bool:
        return self.n_rounds >= (self.settings.max_iter or math.inf)

    def rounding(self, function: Function) -> float:
        """About how far float64 can be trusted in the optimality conditions."""
        spread = math.sqrt(function.coef @ function.coef) * self.gram.largest_entry
        return 16 * EPS * (spread + float(np.abs(function.values).max()))

    def _halves(self, function: Function, price: float) -> tuple[Floats, Floats]:
        """The coefficient and the gradient of each half."""
        gradient = (self.box.target - function.values)[self.rows] - price * self.sign
        return np.clip(function.coef[self.rows], self.lower, self.upper), gradient

    def conditions(self, function: Function, price: float) -> Conditions:
        coef, gradient = self._halves(function, price)
        return Conditions(
            np.where(coef < self.upper, gradient, -np.inf),
            np.where(coef > self.lower, gradient, np.inf),
        )

    def solve(
        self, function: Function, price: float, unit: float, goal: float, among: Mask | None = None
    ) -> Function:
        """Move the halves `among`, or all, until their violation is at most `goal`.

        The fitted values are of about the size of `unit`.
        """
        halves = np.arange(len(self.rows)) if among is None else among.nonzero()[0]
        least, n_fruitless = math.inf, 0
        for _ in range(_MAX_PASSES):
            rise, fall = conditions = self.conditions(function, price).take(halves)
            violation, rounding = conditions.violation, self.rounding(function)
            n_fruitless += violation >= least
            if violation <= max(goal, rounding) or self.is_cut_off or n_fruitless == 4:
                break
            least = min(least, violation)
            # These halves could pair with another now, or after a change as large as that needs.
            near = (rise >= fall.min() - violation / 2) | (fall <= rise.max() + violation / 2)
            function = self._correct(function, price, halves[near], unit, max(goal, rounding))
            if self.stop in (Stop.STALLED, Stop.ROUNDING):
                break
        return function

    def _correct(
        self, function: Function, price: float, near: Indices, unit: float, goal: float
    ) -> Function:
        if price >= 0 and not function.coef.any():  # nothing is shifted, so nothing need be split
            coef = self._solve_box(self.gram, self.box._replace(epsilon=price), unit, goal)
        else:
            halves, gradient = self._halves(function, price)
            now, lower, upper = halves[near], self.lower[near], self.upper[near]
            target = gradient[near] - np.median(gradient[near])
            box = Box(target, lower - now, upper - now, np.zeros(len(near)), 0.0)
            step = self._solve_box(self.gram.take(self.rows[near]), box, unit, goal)
            # A sum with rounding in it would leave a coefficient just off its bound.
            slack = 4 * EPS * np.abs(step)
            at_bounds = [step <= box.lower + slack, step >= box.upper - slack]
            halves[near] = np.select(at_bounds, [lower, upper], now + step)
            coef = np.bincount(self.rows, halves, len(function.coef))
        change = self.gram.apply(coef - function.coef, np.arange(len(coef)))
        return Function(coef, function.values + change)

    def _solve_box(self, gram: Gram, box: Box, unit: float, goal: float) -> Floats:
        n, cap = gram.size, self.settings.max_iter
        problem = Problem(
            gram=gram,
            y=np.arange(n, dtype=np.float64),
            weight=np.ones(n),
            lam=1.0,
            loss=_BoxCost(box),
            fit_intercept=True,
            scale=unit,
        )
        settings = self.settings._replace(solver="dual", max_iter=cap and cap - self.n_rounds)
        if goal > 1e-7 * unit or n > _FACTORISED_HALVES:
            settings = settings._replace(tol=goal, finish_work=0.0)
        else:  # coordinate steps get near, and the active-set method does the rest
            settings = settings._replace(tol=1e-4 * unit, finish_work=math.inf)
        solution = solve(problem, settings)
        self.n_rounds, self.stop = self.n_rounds + solution.n_iter, solution.stop
        return solution.coef

    def solution(self, function: Function, price: float, tol: float) -> Solution:
        conditions, rounding = self.conditions(function, price), self.rounding(function)
        violation, intercept = max(conditions.violation, rounding), conditions.level
        stop = Stop.CONVERGED
        if violation > tol:
            is_rounding = violation <= 4 * rounding or self.stop is Stop.ROUNDING
            stop = Stop.ROUNDING if is_rounding else Stop.STALLED
            stop = Stop.MAX_ITER if self.is_cut_off else stop
        fitted = function.values + intercept
        return Solution(function.coef, intercept, fitted, stop, violation, max(1, self.n_rounds))
