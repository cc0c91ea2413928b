"""Validated training data, and the problems that it poses."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from .._kernels import Gram
from .._margins.refits import HOMOTOPY_ROWS
from .._solvers import Stack
from .._utils.arrays import Floats, Indices, Matrix
from ..losses import Loss
from .expansion import Layout

Note: TypeAlias = tuple[str, type[Warning]]

# Fits of up to this many rows are always solved to rounding.
_SMALL_FIT = 1000


class Tasks(NamedTuple):
    """The problems to solve, end to end: all rows of a regression, or each pair of classes."""

    rows: Indices
    y: Floats
    bounds: Indices
    outputs: Indices  # each problem's place among the model's outputs
    # Each output's value if it has no problem, because one of its classes has no weight.
    constants: Floats

    @classmethod
    def single(cls, rows: Indices, y: Floats) -> "Tasks":
        return cls(rows, y, np.array([0, len(rows)]), np.zeros(1, np.int64), np.zeros(1))

    @classmethod
    def of_classes(cls, rows: Indices, labels: Indices, n_classes: int) -> "Tasks":
        """For two classes the second is +1; for more, the first of each pair is."""
        if n_classes == 2:
            return cls.single(rows, 2.0 * labels[rows] - 1)
        layout, n = Layout(n_classes), len(labels)
        (first, second), counts = layout.pairs, np.bincount(labels[rows], minlength=n_classes)
        constants = np.sign(counts[first]) - np.sign(counts[second]) * 1.0
        is_posed = (counts[first] > 0) & (counts[second] > 0)
        own = layout.tasks_of[labels[rows]]
        output, rows = np.divmod(np.sort((own * n + rows[:, None])[is_posed[own]]), n)
        bounds = np.append(0, (counts[first] + counts[second])[is_posed].cumsum())
        y = np.where(labels[rows] == first[output], 1.0, -1.0)
        return cls(rows, y, bounds, is_posed.nonzero()[0], constants)

    def entry_outputs(self) -> Indices:
        return self.outputs.repeat(self.bounds[1:] - self.bounds[:-1])


@dataclass
class Training:
    """All that fits at different lam share. Rows without weight belong to no task."""

    X: Matrix
    y: Floats  # class indices, or targets
    sample_weight: Floats
    weight: Floats  # times the class weight
    loss: Loss
    tasks: Tasks
    has_classes: bool
    scale: float = 1.0
    centre: float = 0.0
    notes: list[Note] = field(default_factory=list)
    gram: Gram = field(init=False)  # of the live rows
    origin: Floats | None = None  # what was subtracted from X for the linear kernel

    @cached_property
    def live(self) -> Indices:
        return self.weight.nonzero()[0]

    def stack(self, lam: float, fit_intercept: bool) -> Stack:
        rows = self.tasks.rows
        return Stack(
            gram=self.gram,
            members=rows if len(self.live) == len(self.y) else np.searchsorted(self.live, rows),
            bounds=self.tasks.bounds,
            y=self.tasks.y,
            weight=self.weight[rows],
            lam=lam,
            loss=self.loss,
            fit_intercept=fit_intercept,
            scale=self.scale,
            centre=self.centre if fit_intercept else 0.0,
        )

    def finish_work(self, loo: str | None) -> float:
        if loo == "exact" and np.diff(self.tasks.bounds).max() <= HOMOTOPY_ROWS:
            return math.inf
        return 1e11 if len(self.live) <= _SMALL_FIT else 3e8 / len(self.tasks.outputs)
