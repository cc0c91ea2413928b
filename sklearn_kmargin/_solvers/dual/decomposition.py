"""The dual solver: decomposition over working sets, for costs with a box form.

Each round solves a block of the problem by sequential minimal optimisation, then brings the
other rows up to date with one kernel product. With several threads that product runs while the next
block is solved. Rounds run in float32 where the kernel allows; rows that this leaves in doubt are
recomputed in float64 before the solver stops.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._kernels._tiles import Block
from ..._utils.arrays import Floats, Indices, Mask, Precision, largest
from ..._utils.threads import WORK_PER_CALL, checkpoint, memory_share, thread_count
from ...losses._forms import Box
from ..problem import Problem, Settings, Solution, Start, Stop, Unbounded
from . import _active_set, _smo, _working_set
from ._active_set import Outcome
from .residuals import Residuals

_SMALL_BLOCK, LARGE_BLOCK = 1024, 2048
_COSTLY_ENTRY = 150
# A block is solved until its violation is this share of the whole problem's. Going far moves many
# rows by a little, and each costs a row of the kernel product. So a block is solved loosely after
# a round of many steps, unless the kernel is so costly that the block itself weighs as much.
_TIGHT, _LOOSE, _MANY_STEPS = 0.1, 0.25, 200
# Coordinate steps that have not solved a block by then give way to factorising it.
_STEPS_PER_ROW = 20
_PRECISION = {np.float32: 2.0**-23, np.float64: 2.0**-52}
# A row keeps the gradient that its block's steps gave it if the error is under this share of tol.
_OWN_ERROR = 0.08


class View(NamedTuple):
    """The optimality conditions on some rows. They hold when no `rise` exceeds any `fall`."""

    rows: Indices
    rise: Floats
    fall: Floats
    top: float
    bottom: float

    @property
    def violation(self) -> float:
        return self.top - self.bottom

    @property
    def level(self) -> float:
        """The intercept that suits these rows best."""
        return middle(self.top, self.bottom)


def middle(top: float, bottom: float) -> float:
    """The middle of a range, or its only finite end."""
    ends = [end for end in (top, bottom) if math.isfinite(end)]
    return sum(ends) / len(ends) if ends else 0.0


def solve_dual(problem: Problem, settings: Settings, start: Start | None) -> Solution:
    assert problem.box is not None
    coef = np.zeros(len(problem.y))
    if start is not None:
        coef = feasible(problem.box, start.coef, problem.fit_intercept)
    solver = Decomposition(problem, problem.box, settings, coef)
    return solver.solution(solver.run())


def feasible(box: Box, coef: Floats, zero_sum: bool) -> Floats:
    """Nearby coefficients inside the box, which sum to zero if `zero_sum`."""
    coef = np.clip(coef, box.lower, box.upper)
    if not zero_sum or not (excess := coef.sum()):
        return coef
    # Shrink the heavier side. Rows at a bound belong there, so few of them join its free rows.
    heavy = coef * excess > 0
    chosen = heavy & (coef > box.lower) & (coef < box.upper)
    step = max(1, int(coef[heavy].sum() / excess / 4))
    while abs(coef[chosen].sum()) <= abs(excess) and step:
        chosen[heavy.nonzero()[0][::step]], step = True, step // 2
    coef[chosen] *= max(0.0, 1 - excess / coef[chosen].sum())
    return coef


class Decomposition:
    least_reduction = 1e-5  # of the violation, by one round on all rows

    def __init__(self, problem: Problem, box: Box, settings: Settings, coef: Floats) -> None:
        self.problem, self.box, self.settings, self.gram = problem, box, settings, problem.gram
        self.tol, self.n_sums = settings.tol, int(problem.fit_intercept)
        n = len(problem.y)
        # The active-set method holds two float64 squares of this side.
        affordable = max(64, int(math.sqrt(settings.cache_bytes * memory_share() / 32)))
        self.block_size = min(n, affordable, LARGE_BLOCK)
        self.next_size = min(self.block_size, _SMALL_BLOCK)
        self.whole_block: Block | None = None
        self.residuals = Residuals(problem, box, coef)
        self.n_rounds, self.reduction = 0, _TIGHT
        self.may_factorise = True
        self.may_overlap = self.gram.overlaps_errands and thread_count() > 1

    def view(self, rows: Indices, leniency: float = 1.0) -> View:
        """An outlying row's own rounding errors count in its favour, or with -1 against it."""
        coef = self.residuals.coef
        slopes, top, bottom = _smo.slopes(self.box, coef, self.residuals.gradient, rows)
        rise, fall = slopes[0], slopes[1]
        if (magnification := self.problem.magnification) is not None:
            slack = 2 * leniency * self.problem.bulk_rounding(coef) * (magnification[rows] - 1)
            rise, fall = rise - slack, fall + slack
            top, bottom = rise.max(), fall.min()
        if not self.n_sums:
            top, bottom = max(top, 0.0), min(bottom, 0.0)
        return View(rows, rise, fall, top, bottom)

    def run(self) -> Stop:
        residuals = self.residuals
        watch = _Progress(20 + 10 * len(self.problem.y) // self.next_size)
        finished, n_checks, share = False, 0, 0.9
        while True:
            checkpoint()
            view = self.view(residuals.active)
            rounding = self.problem.bulk_rounding(residuals.coef)
            if view.violation <= max(share * self.tol, 4 * rounding):
                if residuals.wake():
                    continue
                if not finished and self.finish(view, rounding):
                    finished = True
                    continue
                if not len(doubtful := self.doubtful(view)) or n_checks > 20:
                    return Stop.CONVERGED
                residuals.refresh(doubtful)
                n_checks, share = n_checks + 1, 0.99
                if n_checks == 6:
                    residuals.use_double()
                continue

            if self.n_rounds == self.settings.max_iter:
                return Stop.MAX_ITER
            if (keep := self.still_in_play(view)) is not None:
                if residuals.settle():  # a row that is parked in error costs many rounds
                    continue
                residuals.park(keep)
                view = View(
                    residuals.active, view.rise[keep], view.fall[keep], view.top, view.bottom
                )
            if residuals.drift > max(self.tol, view.violation):
                residuals.remove_drift()  # or further rounds would be fitting it
                continue
            moved = self.improve(view, max(0.9 * self.tol, 4 * rounding))
            self.n_rounds, share = self.n_rounds + 1, 0.9
            self.settings.tick(f"violation {view.violation / residuals.unit:.1e}")
            # One outlying target can make up nearly all of the objective, and hide every gain.
            size = min(abs(residuals.objective), residuals.unit * np.abs(residuals.coef).sum())
            if not watch.advancing(view.violation, residuals.objective, size, moved):
                if not residuals.use_double():
                    return Stop.STALLED
                watch = _Progress(watch.patience)

    @property
    def is_narrowing(self) -> bool:
        """Whether to solve in stages, and park more rows, though one block holds the rest."""
        is_cheap = self.gram.work_per_entry < _COSTLY_ENTRY
        return is_cheap and len(self.residuals.active) < self.gram.size

    def still_in_play(self, view: View) -> Mask | None:
        """The rows that some other could now pair with, if it pays to park the rest."""
        if len(view.rows) <= self.block_size and not self.is_narrowing:
            return None
        keep = (view.rise >= view.bottom) | (view.fall <= view.top)
        return keep if np.count_nonzero(keep) <= 0.9 * len(keep) else None

    def working_set(self, view: View) -> Indices:
        if len(view.rows) <= self.block_size:
            return view.rows
        chosen, n_free = _working_set.choose(
            view.rise, view.fall, view.top, view.bottom, view.level, self.next_size, self.n_rounds
        )
        # A block must hold the free rows' degrees of freedom, or its steps undo each other.
        # A larger one slows each step, which pays only when the products are the larger cost.
        linear = self.gram.linear_part  # whose entries only a block computes
        work = self.gram.work_per_entry + (linear.rank if linear else 0)
        is_worth_it = len(view.rows) > 4 * self.block_size and work < _COSTLY_ENTRY
        if 3 * n_free > self.next_size and is_worth_it:
            self.next_size = self.block_size
        return view.rows[chosen]

    def block(self, rows: Indices) -> Block:
        dtype, kept = self.residuals.dtype, self.whole_block
        if len(rows) < self.gram.size:
            return self.gram.block(rows, dtype)
        if kept is None or kept.values.dtype != dtype:
            kept = self.whole_block = self.gram.block(rows, dtype)
        return kept

    def improve(self, view: View, final_goal: float) -> bool:
        """One round. Returns whether any coefficient moved."""
        residuals = self.residuals
        rows = self.working_set(view)
        residuals.catch_up(rows)
        goal = self.reduction * view.violation
        if len(rows) == len(view.rows):
            reduction = _TIGHT if self.is_narrowing else self.least_reduction
            goal = max(0.8 * final_goal, reduction * view.violation)
            if residuals.drift > self.tol:
                goal = max(goal, residuals.drift / 2)
        coef, gradient = residuals.coef[rows], residuals.gradient[rows]
        max_steps, reach = _STEPS_PER_ROW * len(rows) + 1000, np.abs(gradient - view.level)
        n_steps = self.take_steps(rows, coef, gradient, view, goal, max_steps)
        solved = n_steps < max_steps
        is_loose = n_steps > _MANY_STEPS and self.gram.work_per_entry < _COSTLY_ENTRY
        self.reduction = _LOOSE if is_loose else _TIGHT
        # The steps' rounding errors add up like noise. Rows with much of it are computed afresh.
        error = _PRECISION[residuals.dtype] * math.sqrt(n_steps) * (reach + 4 * view.violation)
        if self.problem.magnification is not None:
            error *= self.problem.magnification[rows]
        error[error >= solved * _OWN_ERROR * self.tol] = math.inf
        # The next block is then chosen before this move shows, which a short one would not repay.
        may_lag = self.may_overlap and solved and n_steps > _MANY_STEPS
        moved = residuals.move(rows, coef, gradient, error, residuals.dtype, may_lag)
        self.check_bounded()
        if not solved and self.may_factorise:
            if residuals.dtype is np.float64:  # badly conditioned, so errors may have built up
                residuals.refresh(rows)
            moved |= self.factorise(rows, goal, WORK_PER_CALL, residuals.dtype)[1]
            self.check_bounded()
        return moved

    def take_steps(
        self, rows: Indices, coef: Floats, gradient: Floats, view: View, goal: float, max_steps: int
    ) -> int:
        """Improve a block's `coef` in place, while the last move reaches the other rows."""
        block, counts = self.block(rows), []

        def optimise() -> None:
            part = self.box.take(rows), self.gram.diagonal[rows], coef, gradient, self.n_sums
            limits = goal, max_steps, 2 * self.objective_limit
            counts.append(_smo.optimise(block, *part, view.level, view.violation, *limits))

        self.residuals.settle(optimise)
        return counts[0]

    def factorise(
        self, rows: Indices, goal: float, max_work: float, dtype: Precision
    ) -> tuple[bool, bool]:
        """Solve a block by the active-set method. Returns whether it ended, and it moved."""
        residuals, double = self.residuals, np.float64
        box, coef, gradient = self.box.take(rows), residuals.coef[rows], residuals.gradient[rows]
        block, diagonal = self.gram.block(rows, double), self.gram.diagonal[rows]
        outcome = _active_set.optimise(
            block,
            box,
            diagonal,
            coef,
            gradient,
            self.n_sums,
            goal,
            max_work,
            2 * self.objective_limit,
        )
        if outcome == Outcome.INDEFINITE or not np.isfinite(coef).all():
            self.may_factorise = False
            return False, False
        moved = residuals.move(rows, coef, gradient, np.zeros(len(rows)), dtype)
        return outcome == Outcome.OPTIMAL, moved

    def finish(self, view: View, rounding: float) -> bool:
        """Go on from the tolerance to the optimum itself, if that is cheap."""
        residuals, n = self.residuals, len(view.rows)
        n_free = np.count_nonzero(view.rise == view.fall)
        n_support = np.count_nonzero(residuals.coef)
        work = n_free**3 / 3 + 2 * self.gram.work_per_entry * n * (n_support + n_free)
        budget = self.settings.finish_work + residuals.work / 20
        if work > budget or not self.may_factorise:
            return False
        goal = 16 * rounding
        for _ in range(50):
            residuals.refresh_all()
            rows = view.rows
            if n > self.block_size:
                view = self.view(rows)
                urge = np.maximum(view.rise - view.bottom, view.top - view.fall)
                rows = rows[urge >= -4 * self.tol]
            if not len(rows) or (len(rows) > self.block_size and math.isfinite(budget)):
                break
            ended, moved = self.factorise(rows, goal, max(WORK_PER_CALL, 8 * work), np.float64)
            self.check_bounded()
            budget -= work if ended else 8 * work
            if not moved or budget < 0 or self.view(view.rows).violation <= 2 * goal:
                break
        return True

    def doubtful(self, view: View) -> Indices:
        """The rows that rounding errors could put beyond the tolerance."""
        doubt = self.residuals.doubt(1e-6 * self.tol)
        if doubt is None:
            return view.rows[:0]
        excess = np.maximum(view.rise - view.level, view.level - view.fall) + doubt
        return view.rows[(doubt > 0) & (excess > 0.499 * self.tol)]

    @cached_property
    def objective_limit(self) -> float:
        """A dual objective that only an unbounded problem reaches."""
        problem = self.problem
        if np.isfinite(self.box.upper[0] - self.box.lower[0]):
            return math.inf
        if self.box.ridge[0] == 0:
            # The objective tends to 1 / (2 margin^2); float64 cannot tell this margin from none.
            # Under a kernel of zeros a step gains about 1e100, and that must be beyond the limit.
            return 1e12 * largest(self.box.target) ** 2 / max(problem.bulk_entry, 1e-85)
        # The dual of a convex problem stays below every primal value, such as that of f = 0.
        flat = np.full(len(problem.y), problem.centre)
        return 2 * float(problem.cost_weight @ problem.loss.value(problem.y, flat)) + 1e-300

    def check_bounded(self) -> None:
        if (excess := self.residuals.objective - self.objective_limit) <= 0:
            return
        # Where a constant fits every row the limit is zero, and rounding alone can pass it.
        if not excess <= 1e-12 * largest(self.box.target) * largest(self.residuals.coef):
            raise Unbounded

    def solution(self, stop: Stop) -> Solution:
        residuals, problem = self.residuals, self.problem
        residuals.wake()
        if stop is not Stop.CONVERGED:
            residuals.refresh_all()
        coef = residuals.coef
        # Leftovers of rounding would count as support vectors, and pin the intercept.
        negligible = 1e-6 * self.tol
        harmless = negligible / (problem.largest_entry + 1e-300)
        _smo.snap(self.box, coef, min(1e-11 * largest(coef), harmless))

        view = self.view(problem.rows, leniency=-1.0)
        free = view.rise == view.fall
        intercept, intercept_range = 0.0, None
        if self.n_sums and free.any():
            intercept = float(view.rise[free].mean())
        elif self.n_sums:
            ends = self.view(problem.rows)
            intercept, intercept_range = ends.level, (min(ends.top, ends.bottom), ends.bottom)
        top, bottom = view.top, view.bottom
        if (doubt := residuals.doubt(negligible)) is not None:
            top = max(top, (view.rise + doubt).max())
            bottom = min(bottom, (view.fall - doubt).min())
        fitted = self.box.target - self.box.ridge * coef - residuals.gradient + intercept
        violation = max(float(top - bottom), 4 * problem.bulk_rounding(coef))
        if violation <= self.tol:
            stop = Stop.CONVERGED
        elif stop is Stop.CONVERGED:
            stop = Stop.ROUNDING
        n_iter = max(1, self.n_rounds)
        return Solution(coef, intercept, fitted, stop, violation, n_iter, None, intercept_range)


class _Progress:
    """Tells slow progress from none, over stretches of rounds that double in length."""

    def __init__(self, patience: int) -> None:
        self.patience = self.next_check = patience
        self.n_rounds = self.n_idle = 0
        self.least = self.least_before = math.inf
        self.objective_before = -math.inf

    def advancing(self, violation: float, objective: float, size: float, moved: bool) -> bool:
        self.n_rounds += 1
        self.n_idle = 0 if moved else self.n_idle + 1
        self.least = min(self.least, violation)
        if self.n_rounds < self.next_check:
            return self.n_idle < 3
        gained = objective - self.objective_before > 1e-4 * size
        closer = self.least < 0.7 * self.least_before
        self.least_before, self.least, self.objective_before = self.least, math.inf, objective
        self.next_check *= 2
        return (gained or closer) and self.n_rounds < 256 * self.patience
