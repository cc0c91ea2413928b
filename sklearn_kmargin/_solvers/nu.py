"""The nu machines: a hinge's margin or a tube's width is set so that sum|coef| meets a total.

That width is the multiplier of the constraint, and the sum is monotone and piecewise linear in it
(Chang and Lin, "Training nu-support vector classifiers: theory and algorithms"). So a secant method
finds it, over corrections by the dual solver. It ends on a blend of two solutions from either side,
which meets the total exactly, even where the sum jumps.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from .._kernels import Gram
from .._utils.arrays import Floats, Indices
from .._utils.progress import silent
from ..losses._forms import Box, margin_box, tube_box
from .corrections import EXACT, Corrector, Function
from .gaps import gap_goal
from .problem import Settings, Solution, Stop

_MAX_TRIALS, _MAX_TURNS = 100, 100
_LONGEST_STEP = math.log(10)
# A larger problem takes its first width from one row in `_THINNING`.
_PILOT_ROWS, _THINNING = 3000, 6
_PILOT_TOL = 0.03
_SAMPLE_ROWS = 64


class NuSolution(NamedTuple):
    solution: Solution
    function: Function
    width: float  # of the margin or the tube
    nu: float  # what was reached; another than was asked for if the width could not shrink further
    is_missed: bool = False  # the search gave up, so the solution may be that of another nu


class _Trial(NamedTuple):
    width: float
    function: Function
    total: float
    goal: float  # the violation that it was solved to


class _Search(ABC):
    """If `is_exact`, it goes on past `settings.tol` toward rounding."""

    sign: int  # 1 if the sum falls as the width grows; `sign * width` is the price of |coef|
    least_width: float

    def __init__(
        self, gram: Gram, y: Floats, weight: Floats, nu: float, settings: Settings, is_exact: bool
    ) -> None:
        self.gram, self.y, self.weight, self.nu, self.settings = gram, y, weight, nu, settings
        self.is_exact, self.total = is_exact, nu * float(weight.sum())
        self.corrector = Corrector(gram, self.box().scaled(weight), settings)
        self.zero = Function(np.zeros(len(y)), np.zeros(len(y)))
        self.slope = -0.5 * self.sign  # of log(sum) in log(width), as last seen
        self.prepare()
        self.strictness = 1.0  # a factor on tol
        self.allowed_gap = gap_goal(min(settings.tol / self.unit(1.0), 1e-3))

    @abstractmethod
    def box(self) -> Box: ...

    @abstractmethod
    def prepare(self) -> None:
        """Set `least_width`, and what else the other methods need."""

    @abstractmethod
    def unit(self, width: float) -> float:
        """The size of the fitted values."""

    @abstractmethod
    def tol(self, width: float) -> float:
        """`settings.tol`, in the units of the fitted values."""

    @abstractmethod
    def rough_width(self) -> float: ...

    @abstractmethod
    def thinned(self, step: int) -> tuple[Indices, Floats]:
        """About one row in `step`, and weights with which they stand in for all."""

    def is_settled(self, trial: _Trial) -> bool:
        """Whether the trial is the answer although it misses the total."""
        return trial.width <= self.least_width and self.sign * (trial.total - self.total) < 0

    def goal(self, width: float) -> float:
        exact = EXACT * self.unit(width) if self.is_exact else math.inf
        return min(self.strictness * self.tol(width), exact)

    def pilot(self) -> Self:
        rows, weight = self.thinned(_THINNING)
        tol = _PILOT_TOL * self.unit(1.0)
        settings = self.settings._replace(tol=max(tol, self.settings.tol), tick=silent)
        pilot = type(self)(self.gram.take(rows), self.y[rows], weight, self.nu, settings, False)
        pilot.least_width = max(pilot.least_width, self.least_width)
        return pilot

    def first_width(self) -> float:
        if len(self.y) <= _PILOT_ROWS:
            return max(self.rough_width(), self.least_width)
        pilot = self.pilot()
        width = pilot.search(pilot.attempt(pilot.first_width(), pilot.zero, math.inf)).width
        self.slope = pilot.slope
        return width

    def attempt(self, width: float, start: Function, distance: float) -> _Trial:
        """Solve at a width, the more loosely the further it may be from the last one."""
        loose = min(0.03 * distance, 0.03 * self.unit(width))
        goal = loose if loose > self.strictness * self.tol(width) / 3 else self.goal(width) / 3
        function = self.corrector.solve(start, self.sign * width, self.unit(width), goal)
        return _Trial(width, function, float(np.abs(function.coef).sum()), goal)

    def run(self) -> NuSolution:
        found = self.search(self.attempt(self.first_width(), self.zero, math.inf))
        # Where the objective is small, errors within tol can still leave a wide duality gap.
        while found.solution.is_regular and self.strictness > 1e-4 and not found.is_missed:
            if (gap := self.relative_gap(found)) <= self.allowed_gap:
                break
            self.strictness *= min(0.3, max(self.allowed_gap / gap, 0.01))
            closer = self.search(self.attempt(found.width, found.function, 0.0))
            if closer.is_missed or not closer.solution.is_regular:
                break
            found = closer
        return found

    def relative_gap(self, found: NuSolution) -> float:
        (coef, values), price = found.function, self.sign * found.width
        gap, cost = self.corrector.gap(found.function, price, found.solution.intercept)
        # A tube's width is paid for in the objective. A margin is divided out of it.
        objective = cost + abs(coef @ values) / 2 + max(price, 0.0) * np.abs(coef).sum()
        return float(gap / objective) if coef.any() else 0.0

    def search(self, last: _Trial) -> NuSolution:
        """Step out until trials lie on both sides of the total, and then in between them."""
        trials: list[_Trial] = []
        before, blend, n_slow = None, None, 0
        for _ in range(_MAX_TRIALS):
            if self.corrector.is_cut_off:
                break
            meets_total = abs(last.total - self.total) <= 1e-12 * self.total
            if meets_total or self.is_settled(last):
                if last.goal <= self.goal(last.width):
                    return self.result(last.function, None if meets_total else last.width)
                last = self.attempt(last.width, last.function, 0.0)
                continue
            trials = self.still_useful(trials, last)
            way, width = self.way(last), self.secant(last, before)
            across = [trial for trial in trials if self.way(trial) != way]
            if not across:
                width, start = self.step_out(last, width, n_slow), last
            else:
                other = min(across, key=lambda trial: way * trial.width)
                share = (self.total - last.total) / (other.total - last.total)
                blend = last.function.toward(other.function, share)
                gap, goal = abs(other.width - last.width), self.goal(last.width)
                if last.goal <= goal:
                    found, rounding = self.result(blend), self.corrector.rounding(blend)
                    goal = max(self.goal(found.width), 4 * rounding)
                    if found.solution.violation <= goal:
                        return found
                if other.goal > max(gap, self.goal(other.width)):
                    # So near to a loosely solved trial, the side that it lies on is in doubt.
                    before, last = last, self.attempt(other.width, other.function, gap)
                    continue
                if gap <= goal / 100:
                    break
                width = self.step_in(last, other, width, n_slow)
                start = min(last, other, key=lambda trial: abs(trial.width - width))
            before, last = last, self.attempt(width, start.function, abs(width - start.width))
            is_slow = abs(last.total - self.total) > 0.5 * abs(before.total - self.total)
            n_slow = n_slow + 1 if is_slow else 0
        return self.unfinished(blend, last)

    def way(self, trial: _Trial) -> int:
        """1 if the trial calls for a greater width, and -1 if for a lesser."""
        return self.sign if trial.total > self.total else -self.sign

    def still_useful(self, trials: list[_Trial], last: _Trial) -> list[_Trial]:
        """The last trial, and the nearest few that do not contradict it."""
        agreeing = [old for old in trials if self.way(old) * (last.width - old.width) > 0]
        agreeing.sort(key=lambda old: abs(old.width - last.width))
        sides = ([old for old in agreeing if self.way(old) == way][:3] for way in (1, -1))
        return [last, *(old for side in sides for old in side)]

    def secant(self, last: _Trial, before: _Trial | None) -> float:
        """Where the total would be met if the sum were a power of the width."""
        if not last.total:
            return last.width / 2
        floor = self.goal(self.least_width)  # stands in for a width of zero
        if before is not None and before.total and before.width != last.width:
            run = math.log((last.width + floor) / (before.width + floor))
            slope = math.log(last.total / before.total) / run if run else 0.0
            self.slope = slope if self.sign * slope < 0 else self.slope / 2
        step = math.log(self.total / last.total) / self.slope
        step = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
        return (last.width + floor) * math.exp(step) - floor

    def step_out(self, last: _Trial, width: float, n_slow: int) -> float:
        """The next width while all trials lie on one side. It aims a little past the secant's."""
        shortest = self.goal(last.width) / 4 * 2**n_slow
        step = max(1.05 * abs(width - last.width), shortest)
        return max(last.width + self.way(last) * step, last.width / 20 - shortest, self.least_width)

    def step_in(self, last: _Trial, other: _Trial, width: float, n_slow: int) -> float:
        """The next width between two trials."""
        gap = other.width - last.width
        share = (width - last.width) / gap
        if n_slow >= 2 or not 0 < share < 1:
            # Where the objective's tangents meet: at a jump of the sum, or else about halfway.
            one, two = last.function, other.function
            gradient = self.corrector.box.target - (one.values + two.values) / 2
            price = gradient @ (two.coef - one.coef) / (other.total - last.total)
            share = 0.5 if n_slow % 4 == 3 else (self.sign * price - last.width) / gap
        # A step of some length gets past the root, and then the two trials are close enough.
        shortest = min(0.5, self.goal(last.width) / 4 / abs(gap))
        return last.width + gap * min(max(share, shortest), 1 - shortest)

    def implied_width(self, function: Function) -> float:
        """The width that suits these coefficients best: each sign's rows give one edge."""
        conditions, (positive, negative) = (
            self.corrector.conditions(function, 0.0),
            self.corrector.sides,
        )
        price = (conditions.level(positive) - conditions.level(negative)) / 2
        return max(self.sign * price, self.least_width)

    def result(self, function: Function, width: float | None = None) -> NuSolution:
        width = self.implied_width(function) if width is None else width
        solution = self.corrector.solution(function, self.sign * width, self.tol(width))
        return NuSolution(
            solution, function, width, float(np.abs(function.coef).sum() / self.weight.sum())
        )

    def balanced(self, function: Function) -> Function:
        """Improve the rows of each sign in turn, which keeps the total.

        This is slower than the search, but it also works for a kernel that is not positive
        definite, where a blend of two solutions need be no solution.
        """
        corrector = self.corrector
        for side in corrector.sides * _MAX_TURNS:
            found = self.result(function)
            if found.solution.stop in (Stop.CONVERGED, Stop.MAX_ITER):
                break
            unit, goal = self.unit(found.width), self.tol(found.width) / 3
            function = corrector.solve(function, 0.0, unit, goal, side)
        return function

    def unfinished(self, blend: Function | None, last: _Trial) -> NuSolution:
        """The blend if that can be brought within tol, or else the last trial."""
        if blend is not None:
            found = self.result(self.balanced(blend))
            if found.solution.stop is Stop.CONVERGED:
                # A coefficient that changes its sign on the way takes from the total.
                has_slack = self.sign * found.width >= 0 and found.width <= self.tol(found.width)
                return found._replace(is_missed=found.nu < (1 - 1e-6) * self.nu and not has_slack)
        return self.result(last.function, last.width)._replace(is_missed=True)


class MarginSearch(_Search):
    """For classes y = -1 or +1. The solution is not yet divided by its margin."""

    sign = -1

    def box(self) -> Box:
        return margin_box(self.y, 1.0, margin=0.0)

    def prepare(self) -> None:
        rows, weight = self.thinned(-(-len(self.y) // _SAMPLE_ROWS))
        block, y = self.gram.matrix(rows, rows), self.y[rows]
        # The margin of the rows' class means is more than any solution's.
        coef = y * weight / np.where(y > 0, weight[y > 0].sum(), weight[y < 0].sum())
        self.mean_margin = self.total * abs(float(coef @ block @ coef)) / 4
        # Margins far below tol take very long to resolve, and are noise in LIBSVM.
        spread = abs(float(block.diagonal().mean() - block.mean())) or 1.0
        resolved = self.settings.tol * min(spread, 1.0) * (1e-4 if self.is_exact else 0.1)
        resolved = max(resolved, 1e-10 * float(np.median(block.diagonal())))
        self.least_width = resolved * float(self.weight.mean())

    def unit(self, width: float) -> float:
        return width

    def tol(self, width: float) -> float:
        return self.settings.tol * width

    def rough_width(self) -> float:
        return self.mean_margin * self.nu / 2

    def thinned(self, step: int) -> tuple[Indices, Floats]:
        classes = (self.y > 0).nonzero()[0], (self.y < 0).nonzero()[0]
        parts = [_thin(rows, self.weight, step) for rows in classes]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def is_settled(self, trial: _Trial) -> bool:
        return super().is_settled(trial) or self.is_hard(trial.function.coef)

    def is_hard(self, coef: Floats) -> bool:
        """Whether no bound is met, now or at the total. The solution then merely scales with it."""
        size = np.abs(coef)
        return bool(size.any() and (size * max(1.0, self.total / size.sum()) < self.weight).all())

    def result(self, function: Function, width: float | None = None) -> NuSolution:
        found = super().result(function, width)
        return found._replace(nu=self.nu) if self.is_hard(function.coef) else found


class TubeSearch(_Search):
    """For targets y that have been centred."""

    sign = 1

    def box(self) -> Box:
        return tube_box(self.y, -1.0, 1.0, 0.0, 0.0)

    def prepare(self) -> None:
        self.least_width = 0.0
        sizes = np.abs(self.y[self.y != 0])
        self.spread = float(np.median(sizes)) if len(sizes) else 1.0

    def unit(self, width: float) -> float:
        return self.spread

    def tol(self, width: float) -> float:
        return self.settings.tol

    def rough_width(self) -> float:
        return float(np.quantile(np.abs(self.y), 1 - self.nu)) / 2 if self.nu < 1 else 0.0

    def thinned(self, step: int) -> tuple[Indices, Floats]:
        return _thin(np.arange(len(self.y)), self.weight, step)


def _thin(rows: Indices, weight: Floats, step: int) -> tuple[Indices, Floats]:
    kept = rows[::step]
    return kept, weight[kept] * (weight[rows].sum() / weight[kept].sum())
