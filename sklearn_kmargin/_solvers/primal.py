"""The primal solver: Newton's method with a line search, for any convex cost.

A cost with a kink, or with unbounded curvature, is replaced by its Moreau envelope around the
last coefficients. Repeating that is the proximal method of multipliers, whose limit is the
optimum of the cost itself: the smoothing need not shrink to nothing, and leaves no bias.
"""

import math
from collections.abc import Callable

import numpy as np

from .._utils.arrays import Floats, largest
from .._utils.threads import checkpoint
from .newton_features import FeatureSpace
from .newton_rows import RowSpace
from .newton_step import Point, Space
from .problem import Problem, Settings, Solution, Start, Stop, Unbounded

_MAX_STEPS = 1000
_PLAIN_STEPS = 60  # after which a cost that claims to be smooth is smoothed anyway
_STEPS_PER_STAGE = 40
_SHARPENING = 0.2
_EXACT = 1e-11


def solve_primal(problem: Problem, settings: Settings, start: Start | None) -> Solution:
    features = problem.gram.features
    space: Space
    if features is not None and features.rank < len(problem.y):
        space = FeatureSpace(problem, features)
    else:
        space = RowSpace(problem, settings)
    with np.errstate(over="ignore", invalid="ignore"):  # trial steps may overflow a steep cost
        return _Newton(problem, settings, space, start).run()


def _root(function: Callable[[float], float], at_zero: float, slack: float) -> float:
    """A length in [0, 1] at which a rising function, negative at 0, is near but not above 0."""
    low, at_low, high, at_high = 0.0, at_zero, 1.0, function(1.0)
    if at_high <= -1e-3 * slack * at_zero:
        return 1.0
    for iteration in range(100):
        length = low + (high - low) * at_low / (at_low - at_high)
        if iteration % 2 or not low < length < high:
            # The root may be orders of magnitude below 1.
            length = math.sqrt(max(low, 1e-3 * high) * high)
        value = function(length)
        if slack * at_zero <= value <= -1e-3 * slack * at_zero:
            return length
        if value < 0:
            low, at_low = length, value
        else:
            high, at_high = length, value if math.isfinite(value) else math.inf
        if high - low <= 1e-15 * high:
            break
    return low


class _Newton:
    def __init__(
        self, problem: Problem, settings: Settings, space: Space, start: Start | None
    ) -> None:
        self.problem, self.settings, self.space = problem, settings, space
        flat = Start(np.zeros(len(problem.y)), problem.centre)
        self.point = self.begin(flat)
        self.flat_objective = self.objective(self.point)
        if (
            start is not None
            and not self.objective(warm := self.begin(start)) > self.flat_objective
        ):
            self.point = warm
        self.anchor = self.point.coef
        self.slip = 0.0  # how far the last stage left the fitted values from the cost's own
        # A gentler turn needs less smoothing, and so fewer stages to be rid of it.
        power = problem.loss._lowest_power()
        self.smoothing = self.first_smoothing() * 400 ** (1 - power) if power < 2 else 0.0

    def begin(self, start: Start) -> Point:
        intercept = start.intercept if self.problem.fit_intercept else 0.0
        return self.space.begin(start.coef, start.weights, intercept)

    def objective(self, point: Point) -> float:
        cost = self.problem.cost_weight @ self.problem.loss.value(self.problem.y, point.fitted)
        return float(cost + self.space.inner(point, point) / 2)

    def first_smoothing(self) -> float:
        """Enough to round a kink over about the spread of the targets."""
        problem = self.problem
        slopes = np.abs(problem.loss.derivative(problem.y, np.full(len(problem.y), problem.centre)))
        if np.isinf(slopes).any():
            return 0.1 * problem.largest_entry * float(problem.cost_weight.mean()) + 1e-100
        return 0.5 * problem.scale / (float(np.median(slopes[slopes > 0])) if slopes.any() else 1.0)

    def wanted(self, fitted: Floats) -> tuple[Floats, Floats]:
        """The coefficients that these fitted values call for, and how fast that changes."""
        weight = self.problem.cost_weight
        if self.smoothing:
            fitted = fitted - self.smoothing * self.anchor / weight
        slope, curvature = self.problem.loss._envelope(self.problem.y, fitted, self.smoothing)
        return -weight * slope, weight * curvature

    def run(self) -> Solution:
        problem, settings, space = self.problem, self.settings, self.space
        # The intercept moves all rows at once, so between two rows the violation can double.
        tol = settings.tol / 2
        goal, best, n_since_best = tol, None, 0
        n_steps = n_in_stage = n_stuck = 0
        while n_steps < (settings.max_iter or _MAX_STEPS) and n_since_best < 12 and n_stuck < 6:
            checkpoint()
            wanted, curvature = self.linearise()
            step, error = space.step(self.point, wanted, curvature, goal)
            n_steps, n_in_stage = n_steps + 1, n_in_stage + 1
            settings.tick(f"step {largest(step.fitted) / problem.scale:.1e}")
            if not np.isfinite(step.values).all():
                break

            # Only a full step gives rows without cost a coefficient of exactly zero.
            full = self.point.moved(step)
            if error <= goal and self.is_optimal(full, goal):
                self.point = full = space.recomputed(full, goal / 4)
                while error <= goal and self.is_optimal(full, goal):
                    best, n_since_best = (full, goal), -1
                    if goal <= _EXACT * problem.scale or not space.is_cheap(settings.finish_work):
                        return self.solution(full, goal, Stop.CONVERGED, n_steps)
                    goal = max(goal / 30, _EXACT * problem.scale)
                length = 1.0
            else:
                length = self.line_search(step, wanted)
                # Errors gathered in the values must stay small against the steps still to come.
                accuracy = max(goal / 4, 0.02 * largest(step.fitted))
                moved = space.recomputed(self.point.moved(step, length), accuracy)
                if not self.objective(moved) <= 1e3 * self.flat_objective + 1e-300:
                    break  # the step was all rounding
                self.point = moved
            n_since_best += best is not None
            self.check_bounded()

            # A long step that is cut very short has met a kink, and that is progress.
            reach = largest(step.fitted)
            is_stuck = reach <= 1e-3 * goal or length * reach <= 1e-15 * problem.scale
            if (is_stuck or length < 0.02) and space.tighten():
                continue
            # While a hard margin is unmet the anchor grows, even if nothing else moves.
            n_stuck = n_stuck + 1 if is_stuck and (best or self.flat_objective < math.inf) else 0
            if self.smoothing:
                if self.next_stage(full.coef, length, is_stuck or n_in_stage >= _STEPS_PER_STAGE):
                    n_in_stage = 0
            elif n_steps == _PLAIN_STEPS or n_stuck == 3:
                self.anchor, self.smoothing, n_stuck = self.point.coef, self.first_smoothing(), 0

        if best is not None:
            return self.solution(*best, Stop.CONVERGED, n_steps)
        point = space.recomputed(self.point, 0.0)
        violation = tol
        while violation < 1e6 * problem.scale and not self.is_optimal(point, violation):
            violation *= 2
        stop = Stop.MAX_ITER if n_steps == settings.max_iter else Stop.STALLED
        return self.solution(point, violation, stop, n_steps)

    def linearise(self) -> tuple[Floats, Floats]:
        wanted, curvature = self.wanted(self.point.fitted)
        if self.problem.fit_intercept and not curvature.any():
            # With no curvature Newton says nothing of the intercept, so minimise over it.
            self.point = self.point._replace(intercept=self.point.intercept + self.balance(wanted))
            wanted, curvature = self.wanted(self.point.fitted)
        if not (np.isfinite(wanted).all() and np.isfinite(curvature).all()):
            raise ValueError(
                f"The slope or curvature of {self.problem.loss!r} is not finite on this data. "
                "Scale the target, or raise lam."
            )
        return wanted, curvature

    def balance(self, wanted: Floats) -> float:
        """The change of intercept at which the wanted coefficients sum to zero."""
        excess, fitted = float(wanted.sum()), self.point.fitted
        if abs(excess) <= 1e-13 * np.abs(wanted).sum():
            return 0.0
        reach = math.copysign(self.problem.scale, excess)

        def slope(length: float) -> float:
            return -float(self.wanted(fitted + length * reach)[0].sum()) / excess

        while slope(1.0) < -1e-9 and abs(reach) < 1e100:
            reach *= 4
        return reach * _root(slope, -1.0, 1e-9)

    def line_search(self, step: Point, wanted: Floats) -> float:
        fitted, change = self.point.fitted, step.fitted
        along, across = self.space.inner(step, self.point), self.space.inner(step, step)
        at_zero = along - wanted @ change
        # Near the optimum the slope is all rounding, and the full step is right.
        if abs(at_zero) <= 1e-14 * (np.abs(wanted) @ (np.abs(change) + np.abs(step.values))):
            return 1.0
        if at_zero > 0:
            return 0.0

        def slope(length: float) -> float:
            return float(
                along + length * across - self.wanted(fitted + length * change)[0] @ change
            )

        return _root(slope, float(at_zero), 0.05)

    def next_stage(self, newton_coef: Floats, length: float, is_forced: bool) -> bool:
        """Move the anchor and sharpen the envelope, once this stage is solved well enough."""
        wanted = self.wanted(self.point.fitted)[0]
        surprise, progress = (
            np.linalg.norm(wanted - newton_coef),
            np.linalg.norm(wanted - self.anchor),
        )
        is_solved = length > 0.5 and surprise <= 0.1 * progress
        if not (is_solved or is_forced):
            return False
        # Sharpening speeds up the stages but slows the steps within each, so it waits for a need.
        problem, slip_before = self.problem, self.slip
        self.slip = self.smoothing * largest((wanted - self.anchor) / problem.cost_weight)
        self.anchor = wanted
        floor = 1e-11 * problem.largest_entry * float(problem.cost_weight.max())
        if self.slip > _SHARPENING * slip_before and self.smoothing > min(
            floor, 1e-6 * problem.scale
        ):
            self.smoothing *= _SHARPENING
        return True

    def is_optimal(self, point: Point, distance: float) -> bool:
        low, high = self.problem.coef_range(point.fitted, distance)
        coef = point.coef
        slack = 1e-14 * largest(coef)
        if self.problem.fit_intercept and abs(coef.sum()) > 1e-7 * np.abs(coef).sum():
            return False
        return bool(((low - slack <= coef) & (coef <= high + slack)).all())

    def check_bounded(self) -> None:
        norm = self.space.inner(self.point, self.point)
        rounding = 1e-6 * np.abs(self.point.coef) @ np.abs(self.point.values)
        if norm < -rounding and not self.problem.gram.is_semidefinite:
            raise Unbounded
        # As in the dual solver: a hard margin too narrow for float64 to tell from none.
        reached = (np.abs(self.anchor).sum() - norm / 2) * self.problem.largest_entry
        if math.isinf(self.flat_objective) and reached > 1e11:
            raise Unbounded

    def room(self, coef: Floats, fitted: Floats, sign: float, precision: float) -> float:
        """How far the intercept can move one way with every row staying optimal."""
        problem, slack = self.problem, 1e-9 * largest(coef)

        def allows(distance: float) -> bool:
            slope = problem.loss.derivative(problem.y, fitted + sign * distance)
            return largest(coef + problem.cost_weight * slope) <= slack

        if not allows(precision):
            return 0.0
        low, high = precision, problem.scale + precision
        while allows(high):
            if high > 1e9 * problem.scale:
                return 0.0
            low, high = high, 4 * high
        for _ in range(52):
            middle = (low + high) / 2
            low, high = (middle, high) if allows(middle) else (low, middle)
        return low

    def solution(self, point: Point, violation: float, stop: Stop, n_steps: int) -> Solution:
        problem, coef, intercept = self.problem, point.coef, point.intercept
        intercept_range = None
        if stop is Stop.CONVERGED:
            coef = np.clip(coef, *problem.coef_range(point.fitted, violation))
            if not len(point.weights) and 8 * problem.rounding(coef) > self.settings.tol:
                stop = Stop.ROUNDING
            if problem.fit_intercept:
                precision = max(2 * violation, 1e-7 * problem.scale)
                below, above = (self.room(coef, point.fitted, sign, precision) for sign in (-1, 1))
                if below or above:
                    intercept_range = intercept - below, intercept + above
                    intercept += (above - below) / 2
                    coef = -problem.cost_weight * problem.loss.derivative(
                        problem.y, point.values + intercept
                    )
        weights = point.weights if isinstance(self.space, FeatureSpace) else None
        fitted = point.values + intercept
        return Solution(coef, intercept, fitted, stop, violation, n_steps, weights, intercept_range)
