"""Solves the problems of a stack, at one lam or along a path."""

from collections.abc import Sequence

import numpy as np

from .._utils.arrays import Floats
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from .dual.batch import solve_by_blocks, solve_on_matrix
from .gaps import close_gap, gap_goal
from .path import LamPath
from .plan import SPECTRAL_LAMS, Method, for_batch
from .problem import Settings, Start
from .run import solve_targets
from .stack import Solutions, Stack

# A class pair is solved sooner than a whole path or cell of its size, so its rows count for less
# in the decision to use threads.
_PAIR_DISCOUNT = 5 / 12


class StackPath:
    """Solves stacks that differ only in lam. It expects `length` of them."""

    def __init__(self, length: int = 1, starts: Sequence[Start] = ()) -> None:
        self._length = length
        self._paths = {index: LamPath(length, start) for index, start in enumerate(starts)}
        self._matrix: Floats | None = None
        self._branches: list[StackPath] = []

    def branches(self, count: int) -> list["StackPath"]:
        """A path of its own for each of `count` problems that do not fit in one stack."""
        if not self._branches:
            self._branches = [StackPath(min(self._length, SPECTRAL_LAMS - 1)) for _ in range(count)]
            for index, path in self._paths.items():
                self._branches[index]._paths[0] = path
        return self._branches

    def solve(self, stack: Stack, settings: Settings, tick: Tick = silent) -> Solutions:
        """`tick` counts the rounds of a lone problem, or else the problems."""
        solutions = Solutions.unsolved(stack)
        is_fresh = self._length == 1 and not self._paths
        batch = for_batch(stack, stack.gram, stack.lengths, settings, is_fresh)
        if batch and batch.method is Method.BATCH_OF_BLOCKS:
            solve_by_blocks(solutions, settings.tol)
        elif batch:
            if self._matrix is None:
                rows = np.arange(stack.gram.size)
                self._matrix = stack.gram.matrix(rows, rows)
            solve_on_matrix(solutions, self._matrix, settings.tol)
            if self._length == 1:  # no later lam needs it, and reading the results needs room
                self._matrix = None
        is_left = ~(solutions.violation <= settings.tol)
        for _ in range(0 if tick is silent else np.count_nonzero(~is_left)):
            tick()
        left = sorted(is_left.nonzero()[0].tolist(), key=lambda index: -stack.lengths[index])
        # A long path may keep an eigendecomposition, and those of all problems must fit together.
        has_room = 40 * (stack.lengths**2).sum() < settings.cache_bytes
        length = self._length if has_room else min(self._length, SPECTRAL_LAMS - 1)

        def solve_one(index: int) -> None:
            path = self._paths.setdefault(index, LamPath(length))
            is_alone = len(stack) == 1
            own_settings = settings._replace(tick=tick) if is_alone else settings
            solutions[index] = path.solve(stack.problem(index), own_settings)
            if not is_alone:
                tick()

        run_each(solve_one, left, n_rows=_PAIR_DISCOUNT * stack.lengths[left].max(initial=0))
        self._close_gaps(solutions, settings)
        return solutions

    def solve_together(
        self, stacks: Sequence[Stack], settings: Sequence[Settings]
    ) -> list[Solutions]:
        """Solve one problem for each target, with squared error, by one factor or one iteration."""
        paths = [self._paths.setdefault(index, LamPath()) for index in range(len(stacks))]
        problems = [stack.problem(0) for stack in stacks]
        guesses = [path.guess(problem) for path, problem in zip(paths, problems, strict=True)]
        starts = [guess for guess in guesses if guess] if all(guesses) else []
        results = [Solutions.unsolved(stack) for stack in stacks]
        for index, solution in enumerate(solve_targets(problems, settings, starts)):
            results[index][0] = solution
            paths[index].remember(problems[index], solution)
        return results

    def _close_gaps(self, solutions: Solutions, settings: Settings) -> None:
        stack, gaps = solutions.stack, solutions.strict_gaps()
        is_wide = solutions.is_regular & (gaps > gap_goal(settings.tol / stack.scale))

        def close_one(index: int) -> None:
            problem = stack.problem(index)
            solution = close_gap(problem, settings, solutions[index], gaps[index])
            solutions[index] = solution
            if index in self._paths:
                self._paths[index].amend(solution)

        if is_wide.any():
            n_rows = _PAIR_DISCOUNT * stack.lengths[is_wide].max()
            run_each(close_one, is_wide.nonzero()[0].tolist(), n_rows=n_rows)
