"""The machines that are set by nu, whose dual fixes the sum of the coefficients of each sign.

Decomposition keeps those sums from a feasible start, by pairing only rows of one sign (Chang and
Lin, "Training nu-support vector classifiers: theory and algorithms"). The margin, or the tube's
width, is half the distance between the intercepts that the two signs ask for.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._kernels import Gram
from ..._kernels._tiles import Block
from ..._utils.arrays import Floats, Indices, Precision, largest, spaced
from ..._utils.progress import silent
from ...losses import Hinge
from ..gaps import gap_goal
from ..plan import Method, for_batch
from ..problem import Problem, Settings, Solution, Stop
from ..run import solve
from ..stack import Solutions, Stack
from . import _smo
from .batch import solve_by_blocks
from .decomposition import Decomposition, View, middle

# A small problem ranks its rows by their likeness to a few of each sign. A larger one ranks them by
# a loose fit to one row in `_THINNING`.
_FEW_ROWS, _PILOT_ROWS, _THINNING, _PILOT_LOOSENESS = 48, 2048, 6, 30.0


class NuSolution(NamedTuple):
    solution: Solution
    gap: float  # relative
    width: float  # of the margin or the tube; for one class, the size of the scores
    tol: float  # what it was solved to


class _Dual(NamedTuple):
    """Minimise a'Ka / 2 - target'a, with a between 0 and `bound`, and each sign's sum fixed."""

    gram: Gram
    target: Floats
    bound: Floats
    total: float  # of the sizes of the coefficients of one sign
    scale: float  # about the least size of the fitted values
    # The size of the fitted values and the tolerance, which may both follow the solution.
    measure: "Measure"


Measure: TypeAlias = Callable[["_FixedSums", View], tuple[float, float]]


class _FixedSums(Decomposition):
    """`box.epsilon` is the price of |a| at which both signs ask for the same intercept."""

    least_reduction = 3e-3  # the tolerance follows the solution, so it is not known from afar

    def __init__(self, dual: _Dual, settings: Settings) -> None:
        bound, sign = dual.bound, np.sign(dual.bound)
        problem = Problem(
            gram=dual.gram,
            y=sign,
            weight=np.abs(bound),
            lam=1.0,
            loss=Hinge(),
            fit_intercept=True,
            scale=dual.scale,
        )
        assert problem.box is not None
        box = problem.box._replace(target=dual.target)
        signs = [rows for side in (sign > 0, sign < 0) if len(rows := side.nonzero()[0])]
        super().__init__(problem, box, settings, _start(dual, signs, settings))
        self.dual, self.n_sums, self.strictness = dual, len(signs), 1.0

    def view(self, rows: Indices, leniency: float = 1.0) -> View:
        if self.n_sums == 2:
            state = self.residuals
            ends = _smo.ends_by_sign(self.box, state.coef, state.gradient, rows)
            if not any(top == -bottom == -math.inf for top, bottom in ends):  # all rows parked
                self.box = self.box._replace(epsilon=(middle(*ends[0]) - middle(*ends[1])) / 2)
        view = super().view(rows, leniency)
        self.residuals.unit, tol = self.dual.measure(self, view)
        self.tol = self.strictness * tol
        return view

    def close_gap(self, found: NuSolution) -> NuSolution:
        """Where the objective is small, errors within tol can still leave a wide duality gap."""
        best = found
        goal = gap_goal(min(best.tol / self.residuals.unit, 1e-3))
        while found.solution.is_regular and best.gap > goal and self.strictness > 1e-4:
            self.strictness *= min(0.3, max(goal / best.gap, 0.01))
            if (found := self.read()).solution.is_regular:
                best = found
        return best

    def read(self) -> NuSolution:
        solution, box = self.solution(self.run()), self.box
        coef = solution.coef = solution.coef.copy()
        residual = box.target - solution.fitted - box.epsilon * self.problem.y
        cost = np.maximum(self.dual.bound * residual, 0).sum()
        # A tube's width is paid for in the objective. A margin is divided out of it.
        norm = abs(coef @ (solution.fitted - solution.intercept))
        objective = cost + norm / 2 + max(box.epsilon, 0) * np.abs(coef).sum()
        gap = (cost - coef @ residual) / max(objective, 1e-7 * self.dual.scale * self.dual.total)
        return NuSolution(solution, float(gap), box.epsilon, self.tol / self.strictness)


def _start(dual: _Dual, signs: list[Indices], settings: Settings) -> Floats:
    """Each sign's sum, spent on the rows that a fit to a sample of the rows serves worst."""
    gram, every = dual.gram, np.arange(dual.gram.size)
    is_small = gram.size <= _PILOT_ROWS
    kept = [rows[spaced(len(rows), _FEW_ROWS)] if is_small else rows[::_THINNING] for rows in signs]
    sample, bounds = np.concatenate(kept), [dual.bound[rows] for rows in kept]
    if is_small:
        coef = np.concatenate([bound * dual.total / abs(bound.sum()) for bound in bounds])
    else:
        sums = [dual.bound[rows].sum() for rows in signs]
        bound = np.concatenate([b * whole / b.sum() for b, whole in zip(bounds, sums, strict=True)])
        thinned = dual._replace(gram=gram.take(sample), target=dual.target[sample], bound=bound)
        pilot = _FixedSums(thinned, settings._replace(tick=silent, finish_work=0.0))
        pilot.strictness = _PILOT_LOOSENESS
        pilot.run()
        coef = pilot.residuals.coef
    dtype: Precision = np.float32 if gram.allows_single else np.float64
    values = gram.product(coef[coef != 0], sample[coef != 0], every, dtype)
    scores, start = np.sign(dual.bound) * (values - dual.target), np.zeros(gram.size)
    for rows in signs:
        rows = rows[np.argsort(scores[rows], kind="stable")]
        size, slack = np.abs(dual.bound[rows]), 1e-12 * dual.total
        left = dual.total - (size.cumsum() - size)
        taken = np.where(left >= size - slack, size, left * (left > slack))
        start[rows] = np.copysign(taken, dual.bound[rows])
    return start


def solve_nu_batch(stack: Stack, nu: float, settings: Settings) -> tuple[Solutions, Floats]:
    """The solutions and lam of those class pairs that a batch solves. The others' lam is NaN."""
    solutions = Solutions.unsolved(stack)
    batch = for_batch(stack, stack.gram, stack.lengths, settings, is_fresh=True)
    if not batch or batch.method is not Method.BATCH_OF_BLOCKS:
        return solutions, np.full(len(stack), np.nan)
    margins = solve_by_blocks(solutions, settings.tol, nu)
    # A thin margin takes more care. Where no bound is met, a larger lam serves, with a smaller gap.
    is_solved = (solutions.violation <= settings.tol) & (
        margins > settings.tol * stack.weight.max()
    )
    sizes = np.maximum.reduceat(np.abs(solutions.coef) / stack.weight, stack.bounds[:-1])
    with np.errstate(all="ignore"):
        lams = np.where(is_solved, np.maximum(margins, 0.5 / sizes), 1.0)
        at_lams = replace(solutions, stack=replace(stack, weight=stack.weight / stack.spread(lams)))
        is_solved &= at_lams.strict_gaps() <= gap_goal(min(settings.tol, 1e-3))
    return solutions, np.where(is_solved, lams, np.nan)


def solve_nu_classes(pair: Problem, nu: float, settings: Settings) -> tuple[Solution, float]:
    """The solution of the hinge that has this nu, and its lam.

    If the margin is too thin to find, it is the solution at the least lam, whose nu is larger.
    """
    gram, weight, sample = pair.gram, pair.weight, pair.rows[spaced(len(pair.y), 31)]
    # Margins far below tol take very long to resolve, and are noise in LIBSVM.
    block, is_exact = gram.matrix(sample, sample), gram.size**3 <= settings.finish_work
    spread = abs(float(block.diagonal().mean() - block.mean())) or 1.0
    resolved = settings.tol * min(spread, 1.0) * (1e-4 if is_exact else 0.1)
    least = max(resolved, 1e-10 * float(np.sort(block.diagonal())[len(sample) // 2])) * float(
        weight.mean()
    )

    def measure(solver: _FixedSums, view: View) -> tuple[float, float]:
        margin = -solver.box.epsilon
        tol = max(settings.tol * max(margin, least), (least - max(margin, 0)) / 2)
        return max(margin, least, view.violation), tol

    dual = _Dual(gram, 0 * weight, pair.y * weight, nu * weight.sum() / 2, least, measure)
    solver = _FixedSums(dual, settings)
    first = solver.read()
    if first.solution.stop is not Stop.MAX_ITER and -first.width <= least:
        return solve(replace(pair, lam=least), settings), least
    found, _, price, _ = solver.close_gap(first)
    margin, names = (
        max(-price, found.violation, least),
        ("coef", "fitted", "intercept", "violation"),
    )
    scaled = {name: getattr(found, name) / margin for name in names}
    # Where no bound is met, every smaller lam is as good. A large one has a small gap.
    lam = margin / min(1.0, 2 * largest(found.coef / weight))
    return replace(found, intercept_range=None, **scaled), lam


def solve_nu_targets(problem: Problem, nu: float, settings: Settings) -> NuSolution:
    """Each row has two coefficients here, one for each edge of the tube."""
    n, centre = len(problem.y), float(np.median(problem.y))
    y, weight = problem.y - centre, problem.cost_weight
    spread = float(np.median(np.abs(y[y != 0]))) if y.any() else 1.0
    gram, bound = _Repeated(problem.gram, np.tile(problem.rows, 2)), np.append(weight, -weight)
    total = nu * weight.sum() / 2
    dual = _Dual(gram, np.tile(y, 2), bound, total, spread, lambda *_: (spread, settings.tol))
    solver = _FixedSums(dual, settings)
    found = solver.close_gap(solver.read())
    solution, coef = found.solution, found.solution.coef[:n] + found.solution.coef[n:]
    solution.coef = np.where(np.abs(coef) > 1e-14 * np.abs(solution.coef[:n]), coef, 0.0)
    solution.intercept, solution.fitted = solution.intercept + centre, solution.fitted[:n] + centre
    solution.intercept_range = None
    return found._replace(width=max(found.width, 0.0))


def solve_one_class(
    gram: Gram, weight: Floats, nu: float, settings: Settings
) -> tuple[NuSolution, bool]:
    """The solution, and whether f cannot be told from zero."""
    total = nu * float(weight.sum())
    terms = total * float(np.average(np.sqrt(np.abs(gram.diagonal)), weights=weight)) ** 2 or total

    def measure(solver: _FixedSums, view: View) -> tuple[float, float]:
        # Scores grow with nu, the weights and the kernel. At extremes of these, tol follows them.
        state = solver.residuals
        unit = max(abs(float(state.coef @ state.gradient)) / total, 1e-6 * terms)
        return unit, settings.tol * max(min(1.0, unit), 1e-6 * unit)

    solver = _FixedSums(_Dual(gram, 0 * weight, weight, total, terms, measure), settings)
    found = solver.read()
    solution = found.solution
    solution.intercept_range = None
    vanishes = solution.is_regular and largest(solution.fitted - solution.intercept) <= 1e-7 * terms
    return found._replace(width=terms if vanishes else solver.residuals.unit), vanishes


class _Repeated(Gram):
    """Rows of a Gram matrix, some more than once. A product computes each row once."""

    def __init__(self, base: Gram, rows: Indices) -> None:
        self._base, self._rows, self._diagonal = base, rows, base.diagonal[rows]
        self.size, self.work_per_entry = len(rows), base.work_per_entry
        self.allows_single, self.is_semidefinite = base.allows_single, base.is_semidefinite

    @property
    def diagonal(self) -> Floats:
        return self._diagonal

    def take(self, rows: Indices) -> Gram:
        return _Repeated(self._base, self._rows[rows])

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        self._base.fill(out, self._rows[sources], self._rows[targets])

    def block(self, rows: Indices, dtype: Precision) -> Block:
        return self._base.block(self._rows[rows], dtype)

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        n, targets = self._base.size, self._rows[targets]
        distinct, values = np.bincount(targets, minlength=n).nonzero()[0], np.empty(n)
        net = np.bincount(self._rows[sources], coef, n)
        values[distinct] = self._base.apply(net, distinct, dtype)
        return values[targets]

    @cached_property
    def single_noise(self) -> Floats:
        # A row's two copies make the same errors, so those do not average out.
        return math.sqrt(2) * self._base.single_noise[self._rows]
