"""One fit: solve a prepared problem at one lam, and read all its results off the solutions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._margins import MarginRows, margin_rows
from .._margins.intervals import risk_bounds
from .._solvers import StackPath
from .._utils.arrays import Indices, Mask
from .._utils.checks import Note, check_number
from .._utils.progress import progress
from . import left_out
from .expansion import expansion_of
from .model import Model
from .notes import solver_notes, tube_notes
from .posterior import posterior_state
from .readout import ClassReadout
from .training import Targets, Training


class Margins(NamedTuple):
    errors: Indices
    train_rate: float
    loo_rate: float
    loo_bounds: tuple[float, float]
    # The rows, and the fewest and most leave-one-out errors; None if the rows' weights differ.
    counts: tuple[int, int, int] | None

    def interval(self, risk: float) -> tuple[float, float]:
        """Bounds on the true margin-error rate, which fail with probability at most `risk`."""
        if self.counts is None:
            raise ValueError(
                "margin_error_interval needs rows that count alike, but sample_weight was unequal."
            )
        n, fewest, most = self.counts
        low, high = risk_bounds(n, most, risk)
        return (low if fewest == most else 0.0), high


@dataclass(frozen=True)
class Fit:
    training: Training
    model: Model
    margins: Margins
    left_out: left_out.LeftOut | None
    posterior: dict[str, Any] | None
    n_iter: Indices  # by output
    gap: float
    notes: list[Note]


def fit_model(training: Training, lam: float, path: StackPath | None = None) -> Fit:
    """Fit at `lam`. A `path` that has solved this problem at other lam makes that faster."""
    check_number("lam", lam, above=0)
    targets, options, stack = training.targets, training.options, training.stack(lam)
    leaves_out = options.loo or options.probability
    if leaves_out:
        left_out.refuse_early(stack)
    unit, total = ("rounds", None) if len(stack) == 1 else ("pairs", len(stack))
    with progress(options.verbose, "fit", unit, total) as tick:
        solutions = (path or StackPath()).solve(stack, training.settings, tick)
    rows, gaps = margin_rows(solutions, training.tol), solutions.relative_gaps()
    entries = left_out.leave_out(training, solutions, rows) if leaves_out else None

    notes = [*training.notes, *solver_notes(solutions, gaps, options.tol, training.tol)]
    readout, posterior = targets.readout, None
    if isinstance(readout, ClassReadout):
        readout = readout._replace(sigmoids=left_out.sigmoids(training, stack, entries))
    else:
        posterior = posterior_state(training, solutions)
        notes += tube_notes(solutions)
    resolution = 1e-9 * targets.scale + 1e-14 * abs(targets.centre)
    model = Model(expansion_of(training, solutions), readout, targets.loss, resolution)
    n_iter = np.ones(len(targets.subproblems.constants), np.int64)
    n_iter[targets.subproblems.outputs] = solutions.n_iter
    return Fit(
        training,
        model,
        _margins(targets, rows, entries.errors if entries else None),
        left_out.by_row(training, model, stack, entries) if entries and options.loo else None,
        posterior,
        n_iter,
        float(gaps.max()),
        notes + (entries.notes if entries else []),
    )


def _margins(targets: Targets, rows: MarginRows, refit_errors: Mask | None) -> Margins:
    """A row counts if it does in any of its subproblems."""
    counted = rows.support if refit_errors is None else refit_errors
    by_entry = rows.errors, counted, rows.certain, rows.possible | counted
    errors, _, certain, possible = masks = np.zeros((4, len(targets.y)), bool)
    for mask, entries in zip(masks, by_entry, strict=True):
        mask[targets.subproblems.rows[entries]] = True
    weight = targets.sample_weight[targets.live]
    train, loo, low, high = (float(weight[m[targets.live]].sum() / weight.sum()) for m in masks)
    counts = len(weight), int(np.count_nonzero(certain)), int(np.count_nonzero(possible))
    is_even = weight.min() == weight.max()
    return Margins(errors.nonzero()[0], train, loo, (low, high), counts if is_even else None)
