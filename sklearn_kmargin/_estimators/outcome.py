"""Solving a training set's problems, and leaving their rows out."""

from dataclasses import dataclass

import numpy as np

from .._margins import (
    MarginRows,
    margin_rows,
    one_step_values,
    refit_errors,
    refit_values,
    require_room_for_loo,
)
from .._solvers import THREADED_ROWS, Settings, Solutions, Stack, StackPath
from .._utils.arrays import Floats, Mask
from .._utils.progress import progress
from .._utils.threads import side_by_side
from ..losses import Loss

# As loo="approx", where the caller asked only for probabilities.
FOR_CALIBRATION = "calibration"
# The leave-one-out factor of a larger pair may need all of the memory, so those take turns.
_SHARED_MEMORY_ROWS = 8000


@dataclass
class Outcome:
    """What was found, entry by entry of the stack."""

    solutions: Solutions
    margins: MarginRows
    gaps: Floats
    left_out: Floats | None = None
    left_out_errors: Mask | None = None
    n_failed_refits: int = 0
    is_in_sample: bool = False  # fitted values stand in for left-out ones


def only_of_class(stack: Stack) -> Mask:
    """The rows that are alone in their class, without which there would be nothing to fit."""
    positive = stack.y > 0
    n_positive = stack.sums(positive.astype(np.int64))
    return (
        np.where(positive, stack.spread(n_positive), stack.spread(stack.lengths - n_positive)) == 1
    )


def solve_stack(
    stack: Stack,
    path: StackPath,
    settings: Settings,
    loo: str | None,
    has_classes: bool,
    verbose: object,
) -> Outcome:
    if loo and stack.gram.features is None and _is_always_dense(stack.loss):
        require_room_for_loo(stack.lengths.max())
    unit, total = ("rounds", None) if len(stack) == 1 else ("pairs", len(stack))
    with progress(verbose, "fit", unit, total) as tick:
        solutions = path.solve(stack, settings, tick)
    outcome = Outcome(solutions, margin_rows(solutions, settings.tol), solutions.relative_gaps())
    if loo:
        _leave_out(outcome, only_of_class(stack) & has_classes, loo, settings, verbose)
    return outcome


def _is_always_dense(loss: Loss) -> bool:
    """Whether every row is sure to be a support vector at which the cost is curved."""
    box = loss._box(np.ones(1))
    is_bounded = box is not None and np.isfinite(box.upper - box.lower).all()
    return loss.differentiable and not loss.partially_insensitive and not is_bounded


def _leave_out(
    outcome: Outcome, alone: Mask, loo: str, settings: Settings, verbose: object
) -> None:
    solutions, stack = outcome.solutions, outcome.solutions.stack
    values, refitted = solutions.fitted.copy(), outcome.margins.movable & ~alone
    n_refits = int(np.count_nonzero(refitted))

    def leave_out(index: int) -> int:
        problem, solution, part = stack.problem(index), solutions[index], stack.part(index)
        if loo == "exact":
            rows = refitted[part].nonzero()[0]
            values[part], n_failed = refit_values(problem, solution, rows, settings, tick)
            return n_failed
        try:
            values[part] = one_step_values(problem, solution, settings.tol)
        except ValueError:  # the kernel is indefinite
            if loo != FOR_CALIBRATION:
                raise
            outcome.is_in_sample = True
        return 0

    with progress(verbose and loo == "exact", "leave-one-out", "refits", n_refits) as tick:
        is_threaded = THREADED_ROWS <= stack.lengths.max() <= _SHARED_MEMORY_ROWS
        each = side_by_side if is_threaded else map
        outcome.n_failed_refits = sum(each(leave_out, range(len(stack))))
    if loo == "exact":
        outcome.left_out_errors = alone | refit_errors(
            solutions, outcome.margins, values, settings.tol
        )
    outcome.left_out = np.where(alone, -stack.y, values)
