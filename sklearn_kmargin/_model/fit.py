"""One fit: solve a prepared problem at one lam, and read all its results off the solutions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._margins import margin_rows
from .._margins.intervals import risk_bounds
from .._solvers import Solutions, StackPath
from .._utils.arrays import Floats, Indices, Mask
from .._utils.checks import Note, check_number
from .._utils.progress import progress
from . import coverage, left_out
from .borderline import Verdicts, borderline_entries
from .expansion import expansion_of
from .inspection import noise_notes
from .left_out_entries import LeftOutEntries, leave_out, refuse_early
from .model import Model
from .notes import solver_notes, tube_notes
from .posterior import posterior_state
from .readout import ClassReadout
from .several import solve_columns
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
    class_table: Any  # calibrates prediction sets
    n_iter: Indices  # by output
    gap: float
    notes: list[Note]


class _Masks(NamedTuple):
    """Masks over the rows, or over the entries of their subproblems."""

    errors: Mask  # the margin errors in training
    counted: Mask  # as margin errors when left out
    certain: Mask  # to be those
    possible: Mask
    borderline: Mask


class _Findings(NamedTuple):
    """What the solutions say, before it is put in the model's terms."""

    solutions: Solutions
    masks: _Masks
    entries: LeftOutEntries | None
    gap: float
    notes: list[Note]


def fit_model(training: Training, lam: float, path: StackPath | None = None) -> Fit:
    """Fit at `lam`. A `path` that has solved this problem at other lam makes that faster."""
    check_number("lam", lam, above=0)
    options, path = training.options, path or StackPath()
    stack = (training.columns or [training])[0].stack(lam)
    if options.loo or options.probability:
        refuse_early(stack, options, training.leave_out)
    if training.columns:
        with progress(options.verbose, "fit", "targets", len(training.columns)) as tick:
            return _read_columns(training, solve_columns(training, lam, path, tick))
    unit, total = ("rounds", None) if len(stack) == 1 else ("pairs", len(stack))
    with progress(options.verbose, "fit", unit, total) as tick:
        solutions = path.solve(stack, training.settings, tick)
    return read_fit(training, solutions)


def read_fit(training: Training, solutions: Solutions) -> Fit:
    return _fit(training, _findings(training, solutions), [solutions])


def _read_columns(training: Training, columns: list[Solutions]) -> Fit:
    """The fit of several targets. A row counts as a margin error if it does for any of them."""
    solutions = Solutions.unsolved(training.stack(columns[0].stack.lam))
    each: list[_Findings] = []
    by_row: list[left_out.LeftOut] = []
    for j, (one, column) in enumerate(zip(training.columns, columns, strict=True)):
        solutions[j] = column[0]
        each.append(found := _findings(one, column, each[0].entries if each else None))
        if found.entries:
            by_row.append(left_out.by_row(one, _model(one, found), found.entries))
    notes = [
        (f"Target {j}: {text}", kind) for j, one in enumerate(each) for text, kind in one.notes
    ]
    masks = _Masks(*np.logical_or.reduce([one.masks for one in each]))
    found = _Findings(solutions, masks, None, max(one.gap for one in each), notes)
    return _fit(training, found, columns, left_out.of_targets(by_row) if by_row else None)


def _resolution(targets: Targets) -> Any:
    return 1e-9 * targets.scale + 1e-14 * abs(targets.centre)


def _findings(
    training: Training, solutions: Solutions, like: LeftOutEntries | None = None
) -> _Findings:
    """`like` has the left-out results of another target, whose work may serve again."""
    targets, options, tol = training.targets, training.options, training.tol
    rows, gaps = margin_rows(solutions, tol), solutions.relative_gaps()
    notes, entries = solver_notes(solutions, gaps, options.tol, tol), None
    if not isinstance(targets.readout, ClassReadout):
        notes += tube_notes(solutions)
    if options.loo or options.probability:
        entries = leave_out(training, solutions, rows, like)
        notes += entries.notes
    counted = rows.support if entries is None or entries.errors is None else entries.errors
    borderline = borderline_entries(solutions, rows.errors, _resolution(targets), tol)
    by_entry = _Masks(rows.errors, counted, rows.certain, rows.possible | counted, borderline)
    masks = _Masks(*np.zeros((len(by_entry), len(targets.y)), bool))
    for mask, chosen in zip(masks, by_entry, strict=True):
        mask[targets.subproblems.rows[chosen]] = True  # a row counts if it does in any subproblem
    return _Findings(solutions, masks, entries, float(gaps.max()), notes)


def _model(training: Training, found: _Findings) -> Model:
    targets, readout = training.targets, training.targets.readout
    if isinstance(readout, ClassReadout):
        sigmoids = left_out.sigmoids(training, found.solutions, found.entries)
        readout = readout._replace(sigmoids=sigmoids)
    weight, masks = targets.sample_weight * (targets.weight > 0), found.masks
    verdicts = Verdicts.of(training.X, targets.y, weight, masks.borderline, masks.errors)
    expansion = expansion_of(training, found.solutions)
    return Model(expansion, readout, targets.loss, _resolution(targets), verdicts)


def _fit(
    training: Training,
    found: _Findings,
    columns: list[Solutions],
    by_row: left_out.LeftOut | None = None,
) -> Fit:
    """`columns` has the solutions of each target, and `by_row` what several have left out."""
    (solutions, masks, entries, gap, own_notes), parts = found, training.targets.subproblems
    model, posterior, table = _model(training, found), None, None
    if entries and training.options.loo:
        by_row = left_out.by_row(training, model, entries)
    if not isinstance(model.readout, ClassReadout):
        posterior = posterior_state(training, columns)
    elif entries and training.options.with_sets:
        table = coverage.class_table(training, model, entries, by_row)
    n_iter = np.ones(len(parts.constants), np.int64)
    n_iter[parts.outputs] = solutions.n_iter
    notes = [*training.notes, *noise_notes(training.dropped_noise, solutions.stack.lam), *own_notes]
    margins = _margins(training.targets, masks)
    return Fit(training, model, margins, by_row, posterior, table, n_iter, gap, notes)


def _margins(targets: Targets, masks: _Masks) -> Margins:
    weight: Floats = targets.sample_weight[targets.live]
    train, loo, low, high = (float(weight[m[targets.live]].sum() / weight.sum()) for m in masks[:4])
    counts = len(weight), int(masks.certain.sum()), int(masks.possible.sum())
    is_even = weight.min() == weight.max()
    return Margins(masks.errors.nonzero()[0], train, loo, (low, high), counts if is_even else None)
