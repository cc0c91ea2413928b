"""Validated training data as the problems that it poses, and their solutions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels import Gram
from .._margins import (
    MarginRows,
    margin_rows,
    one_step_values,
    refit_errors,
    refit_values,
    require_room_for_loo,
)
from .._margins.refits import HOMOTOPY_ROWS
from .._solvers import LamPath, Problem, Settings, Solution, relative_gap
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.progress import progress, silent
from .._utils.threads import side_by_side
from ..losses import Loss

# Fits of up to this many rows are always solved to rounding.
_SMALL_FIT = 1000
# Smaller problems are mostly Python, for which threads would only queue.
THREADED_ROWS = 500
# As loo="approx", where the caller asked only for probabilities.
FOR_CALIBRATION = "calibration"


class Task(NamedTuple):
    """One problem's rows and targets: all rows of a regression, or a pair of classes."""

    rows: Indices
    y: Floats
    # The decision value, if one of the two classes has no weight and nothing is left to fit.
    constant: float | None = None


@dataclass
class Training:
    """All that fits at different lam share. Rows without weight belong to no task."""

    X: Matrix
    y: Floats  # class indices, or targets
    sample_weight: Floats
    weight: Floats  # times the class weight
    loss: Loss
    tasks: list[Task]
    has_classes: bool
    scale: float = 1.0
    centre: float = 0.0
    notes: list[tuple[str, type[Warning]]] = field(default_factory=list)
    gram: Gram = field(init=False)  # of the live rows
    origin: Floats | None = None  # what was subtracted from X for the linear kernel

    @cached_property
    def live(self) -> Indices:
        return self.weight.nonzero()[0]

    def problem(self, task: Task, lam: float, fit_intercept: bool) -> Problem:
        gram = self.gram
        if len(task.rows) < gram.size:
            gram = gram.take(np.searchsorted(self.live, task.rows))
        weight, centre = self.weight[task.rows], self.centre if fit_intercept else 0.0
        return Problem(gram, task.y, weight, lam, self.loss, fit_intercept, self.scale, centre)

    def finish_work(self, loo: str | None) -> float:
        if loo == "exact" and max(len(task.rows) for task in self.tasks) <= HOMOTOPY_ROWS:
            return math.inf
        return 1e11 if len(self.live) <= _SMALL_FIT else 3e8 / len(self.tasks)


@dataclass
class Outcome:
    """What was found for one task."""

    solution: Solution
    margins: MarginRows
    gap: float
    left_out: Floats | None = None
    left_out_errors: Mask | None = None
    n_failed_refits: int = 0
    is_in_sample: bool = False  # fitted values stand in for left-out ones


def only_of_class(task: Task) -> Mask:
    """The rows that are alone in their class, without which there would be nothing to fit."""
    positive = task.y > 0
    n_positive = np.count_nonzero(positive)
    return np.where(positive, n_positive, len(positive) - n_positive) == 1


def solve_tasks(
    training: Training,
    paths: Sequence[LamPath],
    lam: float,
    fit_intercept: bool,
    settings: Settings,
    loo: str | None,
    verbose: object,
) -> list[Outcome | None]:
    """One outcome for each task, or None for a task with nothing to fit."""
    tasks = training.tasks
    order = [i for i, task in enumerate(tasks) if task.constant is None]
    order.sort(key=lambda i: -len(tasks[i].rows))
    longest, is_alone = len(tasks[order[0]].rows), len(order) == 1
    if loo and training.gram.features is None and _is_always_dense(training.loss):
        require_room_for_loo(longest)

    outcomes: list[Outcome | None] = [None] * len(tasks)
    unit, total = ("rounds", None) if is_alone else ("pairs", len(order))
    with progress(verbose, "fit", unit, total) as tick:
        settings = settings._replace(tick=tick if is_alone else silent)

        def fit(i: int) -> None:
            problem = training.problem(tasks[i], lam, fit_intercept)
            solution = paths[i].solve(problem, settings)
            margins = margin_rows(problem, solution, settings.tol)
            outcomes[i] = outcome = Outcome(solution, margins, relative_gap(problem, solution))
            if loo:
                alone = only_of_class(tasks[i]) & training.has_classes
                _leave_out(problem, outcome, alone, loo, settings, verbose and is_alone)
            if not is_alone:
                tick()

        # Each leave-one-out factor of a large pair may need all of the memory.
        if longest < THREADED_ROWS or (loo and longest > 8000):
            for i in order:
                fit(i)
        else:
            side_by_side(fit, order)
    return outcomes


def _is_always_dense(loss: Loss) -> bool:
    """Whether every row is sure to be a support vector at which the cost is curved."""
    box = loss._box(np.ones(1))
    is_bounded = box is not None and np.isfinite(box.upper - box.lower).all()
    return loss.differentiable and not loss.partially_insensitive and not is_bounded


def _leave_out(
    problem: Problem, outcome: Outcome, alone: Mask, loo: str, settings: Settings, verbose: object
) -> None:
    solution, margins = outcome.solution, outcome.margins
    if loo != "exact":
        try:
            values = one_step_values(problem, solution, settings.tol)
        except ValueError:  # the kernel is indefinite
            if loo != FOR_CALIBRATION:
                raise
            values, outcome.is_in_sample = solution.fitted, True
    else:
        rows = (margins.movable & ~alone).nonzero()[0]
        with progress(verbose, "leave-one-out", "refits", len(rows)) as tick:
            values, outcome.n_failed_refits = refit_values(problem, solution, rows, settings, tick)
        outcome.left_out_errors = alone | refit_errors(
            problem, solution, margins, values, settings.tol
        )
    outcome.left_out = np.where(alone, -problem.y, values)
