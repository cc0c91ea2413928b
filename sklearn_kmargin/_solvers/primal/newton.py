"""The primal solver: Newton's method with a line search, for any convex cost.

A cost with a kink, or with unbounded curvature, is replaced by its Moreau envelope around the
last coefficients. Repeating that is the proximal method of multipliers, whose limit is the
optimum of the cost itself: the smoothing need not shrink to nothing, and leaves no bias.
"""

import math
from dataclasses import replace

import numpy as np

from ..._utils.arrays import Floats, largest
from ..._utils.threads import checkpoint
from ..optimality import is_optimal
from ..plan import Method
from ..problem import Problem, Settings, Solution, Start, Stop, Unbounded
from .features import FeatureSpace
from .interior import InteriorPoint
from .lines import intercept_room, root
from .rows import RowSpace
from .step import Point, Space

_MAX_STEPS = 1000
_PLAIN_STEPS = 60  # after which a cost that claims to be smooth is smoothed anyway
_STEPS_PER_STAGE = 40
_SHARPENING = 0.2
_EXACT = 1e-11
# The steps that Newton's method gets before the interior-point method takes over: with a smooth
# cost, which mostly needs fewer, and with a kinked one from a start that may be the optimum.
_SMOOTH_TRIAL, _WARM_TRIAL = 12, 3
_NEAR_SMOOTHING = 1e-4  # the share of the first smoothing that suits a start near the optimum


def solve_primal(
    problem: Problem, settings: Settings, start: Start | None, method: Method
) -> Solution:
    features = problem.gram.features
    space: Space
    if features is not None and method is not Method.NEWTON_IN_ROWS:
        space = FeatureSpace(problem, features, settings)
    else:
        space = RowSpace(problem, settings)
    with np.errstate(over="ignore", invalid="ignore"):  # trial steps may overflow a steep cost
        return _Newton(problem, settings, space, start, method).run()


class _Newton:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        space: Space,
        start: Start | None,
        method: Method,
    ) -> None:
        self.problem, self.settings, self.space = problem, settings, space
        flat = Start(np.zeros(len(problem.y)), problem.centre)
        self.point = self.begin(flat)
        self.flat_objective = self.objective(self.point)
        if start and self.objective(warm := self.begin(start)) <= self.flat_objective:
            self.point = warm
        self.anchor = self.point.coef
        self.slip = 0.0  # how far the last stage left the fitted values from the cost's own
        # A gentler turn needs less smoothing, and so fewer stages to be rid of it.
        power = problem.loss._lowest_power()
        self.smoothing = self.first_smoothing() * 400 ** (1 - power) if power < 2 else 0.0
        self.trial_steps: float = math.inf
        if method is Method.INTERIOR_POINT:
            self.trial_steps = _SMOOTH_TRIAL if power >= 2 else _WARM_TRIAL if start else 0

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
            if n_steps >= self.trial_steps and best is None:
                n_steps += self.cross_the_interior((settings.max_iter or _MAX_STEPS) - n_steps)
                n_in_stage = n_stuck = 0
                continue
            wanted, curvature = self.linearise()
            step, error = space.step(self.point, wanted, curvature, goal)
            n_steps, n_in_stage = n_steps + 1, n_in_stage + 1
            settings.tick(f"step {largest(step.fitted) / problem.scale:.1e}")
            if not np.isfinite(step.values).all():
                break

            # A cheap problem goes on past tol, toward rounding, for as long as that keeps working.
            # Only a full step gives rows without cost a coefficient of exactly zero.
            full = self.point.moved(step)
            if error <= goal and self.is_optimal(full, goal) and space.confirms():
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

    def cross_the_interior(self, max_steps: int) -> int:
        """Move near the optimum by the interior-point method. Returns the steps that it took."""
        interior, self.trial_steps = InteriorPoint(self.problem, self.settings), math.inf
        point = self.begin(interior.run(max_steps))
        if interior.is_near or self.objective(point) < self.objective(self.point):
            self.point, self.anchor = point, point.coef
            self.smoothing *= _NEAR_SMOOTHING if interior.is_near else 1
        return interior.n_steps

    def linearise(self) -> tuple[Floats, Floats]:
        wanted, curvature = self.wanted(self.point.fitted)
        if self.problem.fit_intercept and not curvature.any():
            # With no curvature Newton says nothing of the intercept, so minimise over it.
            self.point = self.point._replace(intercept=self.point.intercept + self.balance(wanted))
            wanted, curvature = self.wanted(self.point.fitted)
        if not (np.isfinite(wanted).all() and np.isfinite(curvature).all()):
            if math.isinf(self.flat_objective) and self.problem.box:
                raise Unbounded  # a hard margin that nothing can meet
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
        return reach * root(slope, -1.0, 1e-9)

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

        return root(slope, float(at_zero), 0.05)

    def next_stage(self, newton_coef: Floats, length: float, is_forced: bool) -> bool:
        """Move the anchor and sharpen the envelope, once this stage is solved well enough."""
        wanted = self.wanted(self.point.fitted)[0]
        surprise = np.linalg.norm(wanted - newton_coef)
        progress = np.linalg.norm(wanted - self.anchor)
        is_solved = length > 0.5 and surprise <= 0.1 * progress
        if not (is_solved or is_forced):
            return False
        # Sharpening speeds up the stages but slows the steps within each, so it waits for a need.
        problem, slip_before = self.problem, self.slip
        self.slip = self.smoothing * largest((wanted - self.anchor) / problem.cost_weight)
        self.anchor = wanted
        floor = 1e-11 * problem.largest_entry * float(problem.cost_weight.max())
        can_sharpen = self.smoothing > min(floor, 1e-6 * problem.scale)
        if can_sharpen and self.slip > _SHARPENING * slip_before:
            self.smoothing *= _SHARPENING
        return True

    def is_optimal(self, point: Point, distance: float) -> bool:
        return is_optimal(self.problem, point.coef, point.fitted, distance)

    def check_bounded(self) -> None:
        norm = self.space.inner(self.point, self.point)
        rounding = 1e-6 * np.abs(self.point.coef) @ np.abs(self.point.values)
        if norm < -rounding and not self.problem.gram.is_semidefinite:
            raise Unbounded
        # As in the dual solver: a hard margin too narrow for float64 to tell from none.
        reached = (np.abs(self.anchor).sum() - norm / 2) * self.problem.largest_entry
        if math.isinf(self.flat_objective) and reached > 1e11:
            raise Unbounded

    def solution(self, point: Point, violation: float, stop: Stop, n_steps: int) -> Solution:
        problem, coef = self.problem, point.coef
        weights = point.weights if isinstance(self.space, FeatureSpace) else None
        solution = Solution(coef, point.intercept, point.fitted, stop, violation, n_steps, weights)
        if stop is not Stop.CONVERGED:
            return solution
        tidy = replace(solution, coef=np.clip(coef, *problem.coef_range(point.fitted, violation)))
        if problem.fit_intercept:
            self.centre_intercept(tidy)
        if weights is None:
            # Under a huge kernel, the last bits of the coefficients can carry the fit.
            if problem.effect_bound(tidy.coef - coef) > self.settings.tol / 4:
                return replace(solution, stop=Stop.ROUNDING)
            if 8 * problem.rounding(coef) > self.settings.tol:
                tidy.stop = Stop.ROUNDING
        return tidy

    def centre_intercept(self, solution: Solution) -> None:
        """Where the optimal intercept is an interval, take its midpoint."""
        problem, coef, fitted = self.problem, solution.coef, solution.fitted
        least = max(2 * solution.violation, 1e-7 * problem.scale)
        below, above = (intercept_room(problem, coef, fitted, way) for way in (-least, least))
        if below or above:
            solution.intercept_range = solution.intercept - below, solution.intercept + above
            solution.intercept += (above - below) / 2
            solution.fitted = fitted + (above - below) / 2
            solution.coef = problem.coef_range(solution.fitted, 0.0)[0]
