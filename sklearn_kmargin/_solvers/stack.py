"""Several problems on rows of one Gram matrix, end to end in one set of arrays.

Hundreds of class pairs can then be solved, and their results read, without a Python loop.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels import Gram
from .._utils.arrays import Floats, Indices, Mask
from .._utils.threads import WORK_PER_CALL
from .dual import _batch
from .gaps import gap_limit, gap_terms, least_objectives
from .plan import BATCH_ROWS
from .problem import Costs, Problem, Solution, Stop

# A test of rank on its own takes about as long as computing this many kernel values.
_ENTRIES_PER_TEST = 5000


@dataclass(frozen=True, kw_only=True)
class Stack(Costs):
    gram: Gram
    members: Indices  # each entry's row of the Gram matrix
    bounds: Indices  # problem i has the entries bounds[i] to bounds[i + 1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def lengths(self) -> Indices:
        return self.bounds[1:] - self.bounds[:-1]

    def part(self, index: int) -> slice:
        return slice(self.bounds[index], self.bounds[index + 1])

    def problem(self, index: int) -> Problem:
        part, gram = self.part(index), self.gram
        return Problem(
            gram=gram if self.lengths[index] == gram.size else gram.take(self.members[part]),
            y=self.y[part],
            weight=self.weight[part],
            lam=self.lam,
            loss=self.loss,
            fit_intercept=self.fit_intercept,
            scale=self.scale,
            centre=self.centre,
        )

    def spread(self, by_problem: Floats) -> Any:
        """Each problem's value at each of its entries, as something that broadcasts."""
        return by_problem[0] if len(self) == 1 else by_problem.repeat(self.lengths)

    def sums(self, by_entry: Floats) -> Floats:
        return np.add.reduceat(by_entry, self.bounds[:-1])

    def any(self, by_entry: Mask) -> Mask:
        return np.logical_or.reduceat(by_entry, self.bounds[:-1])

    def plainly_independent(self, among: Mask) -> Mask:
        """The problems in which no entry `among` theirs is near a combination of the others.

        This is a quick test for many small problems. False says only that it could not tell.
        """
        counts, is_used = self.sums(among * 1.0).astype(np.int64), np.zeros(self.gram.size, bool)
        is_used[self.members[among]] = True
        used = is_used.nonzero()[0]
        is_worth_it = len(self) >= max(8, len(used) ** 2 / _ENTRIES_PER_TEST)
        if not is_worth_it or len(used) > BATCH_ROWS or counts @ counts**2 > WORK_PER_CALL:
            return np.zeros(len(self), bool)
        places, bounds = (is_used.cumsum() - 1)[self.members[among]], np.append(0, counts.cumsum())
        matrix = self.gram.matrix(used, used)
        return _batch.are_definite(matrix, places, bounds, self.fit_intercept, 1e-9)


@dataclass
class Solutions:
    """The fields of `Solution` for a stack: the first two by entry, the others by problem."""

    stack: Stack
    coef: Floats
    fitted: Floats
    intercept: Floats
    intercept_range: Floats  # NaN where there is none
    violation: Floats
    is_regular: Mask
    n_iter: Indices
    unbatched: dict[int, Solution] = field(default_factory=dict)  # solved one at a time
    _sums: tuple[Floats, Floats] | None = None

    @classmethod
    def unsolved(cls, stack: Stack) -> "Solutions":
        n, count = len(stack.y), len(stack)
        by_problem = np.zeros(count), np.full((count, 2), np.nan), np.full(count, np.inf)
        flags = np.ones(count, bool), np.ones(count, np.int64)
        return cls(stack, np.zeros(n), np.empty(n), *by_problem, *flags)

    def __setitem__(self, i: int, solution: Solution) -> None:
        part, self.unbatched[i] = self.stack.part(i), solution
        self.coef[part], self.fitted[part] = solution.coef, solution.fitted
        self.intercept[i], self.violation[i] = solution.intercept, solution.violation
        self.intercept_range[i] = solution.intercept_range or np.nan
        self.is_regular[i], self.n_iter[i] = solution.is_regular, solution.n_iter
        self._sums = None

    def __getitem__(self, i: int) -> Solution:
        if i in self.unbatched:
            return self.unbatched[i]
        part, (low, high) = self.stack.part(i), self.intercept_range[i]
        solution = Solution(
            self.coef[part],
            self.intercept[i],
            self.fitted[part],
            Stop.CONVERGED,
            self.violation[i],
            1,
        )
        solution.intercept_range = None if np.isnan(low) else (low, high)
        return solution

    def _gaps_and_objectives(self) -> tuple[Floats, Floats]:
        if self._sums is None:
            stack = self.stack
            intercept, violation = stack.spread(self.intercept), stack.spread(self.violation)
            terms = gap_terms(stack, self.coef, self.fitted, intercept, violation)
            with np.errstate(over="ignore", invalid="ignore"):
                gaps, objectives = (np.abs(stack.sums(by_entry)) for by_entry in terms)
            # Without a support vector both objectives are zero, to within the tolerance.
            gaps[self.is_regular & ~stack.any(self.coef != 0)] = 0
            self._sums = gaps, objectives + 1e-300
        return self._sums

    def strict_gaps(self) -> Floats:
        """Each problem's duality gap over its primal objective, however small that is."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.divide(*self._gaps_and_objectives())

    def relative_gaps(self) -> Floats:
        """The same, but a gap that is large only by rounding counts as small."""
        strict, (gaps, objectives) = self.strict_gaps(), self._gaps_and_objectives()
        if not (is_large := (strict > gap_limit(0)) & self.is_regular).any():
            return strict
        least = self.stack.sums(least_objectives(self.stack, self.coef, self.fitted))
        return np.where(is_large, gaps / np.maximum(objectives, least), strict)
