"""Several targets: separate regressions on one Gram matrix, which share what work they can."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._solvers import Solutions, StackPath, is_ridge
from .._utils.arrays import Floats
from .._utils.parallel import run_each
from .._utils.progress import Tick
from ..losses import Loss
from .layout import Subproblems
from .readout import TargetReadout
from .training import Targets, Training


class ColumnLosses(Loss):
    """One cost for each column of y. They differ at most in the width of their tubes."""

    def __init__(self, losses: Sequence[Loss]) -> None:
        self.losses = losses
        self.differentiable = losses[0].differentiable
        self.partially_insensitive = any(loss.partially_insensitive for loss in losses)

    def _by_column(self, method: str, y: ArrayLike, t: ArrayLike) -> Floats:
        y, t = np.broadcast_arrays(y, t)
        parts = [getattr(loss, method)(y[..., j], t[..., j]) for j, loss in enumerate(self.losses)]
        return np.stack(parts, axis=-1)

    def value(self, y: ArrayLike, t: ArrayLike) -> Floats:
        return self._by_column("value", y, t)

    def derivative(self, y: ArrayLike, t: ArrayLike) -> Floats:
        return self._by_column("derivative", y, t)

    def _check_targets(self, y: Floats) -> None:
        self.losses[0]._check_targets(y)

    def _terms(self) -> list[tuple[Loss, float]]:
        return self.losses[0]._terms()


def joined(columns: Sequence[Targets], clip: bool) -> Targets:
    """The targets of all columns, with one subproblem for each."""
    first, count, y = columns[0], len(columns), np.column_stack([each.y for each in columns])
    rows, live_y = first.live, y[first.live]
    bounds, outputs = len(rows) * np.arange(count + 1), np.arange(count)
    return Targets(
        y,
        first.sample_weight,
        first.weight,
        ColumnLosses([each.loss for each in columns]),
        Subproblems(np.tile(rows, count), live_y.T.ravel(), bounds, outputs, np.zeros(count)),
        TargetReadout((live_y.min(axis=0), live_y.max(axis=0)), clip, first.loss._link),
        np.array([each.scale for each in columns]),
        np.array([each.centre for each in columns]),
        first.notes,
        tuple(columns),
    )


def solve_columns(training: Training, lam: float, path: StackPath, tick: Tick) -> list[Solutions]:
    columns = training.columns
    stacks = [each.stack(lam) for each in columns]
    if not all(is_ridge(stack.box) for stack in stacks) or training.options.solver != "auto":
        paths = path.branches(len(columns))

        def solve(j: int) -> Solutions:
            solutions = paths[j].solve(stacks[j], columns[j].settings)
            tick()
            return solutions

        return run_each(solve, range(len(columns)), n_rows=training.gram.size)

    # With squared error all targets have the same matrix, and so share its factor or products.
    results = path.solve_together(stacks, [each.settings for each in columns])
    for _ in results:
        tick()
    return results
