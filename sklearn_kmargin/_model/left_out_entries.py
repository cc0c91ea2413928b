"""Each entry's value without its row, its group or its stretch of time."""

import math
from typing import NamedTuple

import numpy as np

from .._margins import (
    TOLERABLE_ERROR,
    Indefinite,
    LeftOutGroups,
    MarginRows,
    cheap_rows,
    is_gentle,
    refit_errors,
    refit_values,
    require_room_for_loo,
    small_leverages,
    stepped_values,
)
from .._margins.group_steps import GroupSystem
from .._solvers import Solutions, Stack, is_ridge
from .._utils.arrays import Floats, Mask
from .._utils.checks import Note
from .._utils.leave_out import LeaveOut
from .._utils.memory import require_memory
from .._utils.parallel import run_each
from .._utils.progress import Tick, progress
from .notes import IN_SAMPLE, refit_notes
from .readout import ClassReadout
from .training import Options, Training


class NeighbourhoodWarning(UserWarning):
    """Leave-one-out values from neighbourhoods were checked, and found to be off."""


class LeftOutEntries(NamedTuple):
    """Leave-one-out results, entry by entry of the stack."""

    values: Floats
    leverage: Floats | None  # from the one-step formula
    errors: Mask | None  # from refits
    notes: list[Note]
    is_posed: Mask  # False where the other rows left nothing to fit, such as a single class
    is_typical: Mask  # posed, and made as a new row's value will be: these calibrate
    # `values` and `is_posed` by row and output. Groups and time change every output of a row.
    table: tuple[Floats, Mask] | None = None
    system: GroupSystem | None = None  # that gave the table, if other targets can use it


def _only_of_class(stack: Stack) -> Mask:
    """The rows that are alone in their class, without which there would be nothing to fit."""
    positive = stack.y > 0
    n_positive = stack.sums(positive.astype(np.int64))
    n_alike = np.where(positive, stack.spread(n_positive), stack.spread(stack.lengths - n_positive))
    return n_alike == 1


def _factor_rows(options: Options, times: float = 1.0) -> float:
    """The most curved rows that go into one factor."""
    is_whole = options.loo in ("approx", "exact")
    return math.inf if is_whole else cheap_rows(options.cache_bytes, times)


def refuse_early(stack: Stack, options: Options, scheme: LeaveOut) -> None:
    """If every row is sure to enter one leave-one-out factor, check its memory before the fit."""
    is_sure = is_gentle(stack) and not stack.loss.partially_insensitive
    if scheme.labels is not None:  # other costs may be refitted
        is_sure = is_ridge(stack.box)
        require_memory(
            32.0 * len(scheme.labels) * len(stack),
            f"Leaving out groups or stretches of time from {len(stack)} pairs of classes",
            "Merge or drop the rarest classes, or fit on fewer rows.",
        )
    if is_sure and stack.gram.features is None and _factor_rows(options) == math.inf:
        require_room_for_loo(stack.lengths.max())


def leave_out(
    training: Training, solutions: Solutions, rows: MarginRows, like: LeftOutEntries | None = None
) -> LeftOutEntries:
    """`like` has the results for another target of the same rows, whose work may serve again."""
    like = like if is_ridge(solutions.stack.box) else None
    kind, labels, _ = training.leave_out
    if labels is None or (kind == "groups" and np.bincount(labels).max() == 1):
        if like is not None and like.leverage is not None:
            solutions[0].leverage = like.leverage
        return _without_rows(training, solutions, rows, rows.movable)
    entries = _without_groups(training, solutions, rows, like)
    if training.options.loo != "exact":
        return entries
    # Margin errors go by single rows whatever else is left out.
    if not (in_doubt := rows.movable & ~rows.certain).any():
        return entries._replace(errors=rows.certain)
    single = _without_rows(training, solutions, rows, in_doubt)
    return entries._replace(errors=single.errors, notes=entries.notes + single.notes)


def _without_groups(
    training: Training, solutions: Solutions, rows: MarginRows, like: LeftOutEntries | None
) -> LeftOutEntries:
    targets, options, scheme = training.targets, training.options, training.leave_out
    parts, n = targets.subproblems, len(targets.y)
    assert scheme.labels is not None
    if not np.ptp(scheme.labels[targets.live]):
        what = "group" if scheme.kind == "groups" else "stretch of time"
        raise ValueError(
            f"All rows with weight lie in one {what}. Leaving it out would leave nothing to fit."
        )
    is_classes, is_exact = isinstance(targets.readout, ClassReadout), options.loo == "exact"
    # Against ten refits, an exact factor pays for longer than one whose steps must be checked.
    factor_rows = _factor_rows(options, 1.6 if is_ridge(solutions.stack.box) else 0.6)
    found = LeftOutGroups(
        solutions, training.gram_of_all_rows, parts.rows, scheme, is_classes, training.settings
    )
    found.system = like.system if like else None
    with progress(options.verbose and is_exact, "leave-one-out", "refits", None) as tick:
        found.find(rows.movable, factor_rows, is_exact, tick)
    values = np.tile(parts.constants, (n, 1))
    is_posed = np.ones(values.shape, bool)
    values[:, parts.outputs], is_posed[:, parts.outputs] = found.values, found.is_posed
    places = parts.rows, parts.entry_outputs()
    return LeftOutEntries(
        values[places],
        leverage=None,
        errors=None,
        notes=refit_notes(found.n_failed, options.tol),
        is_posed=is_posed[places],
        is_typical=is_posed[places] & scheme.like_new_rows(n)[parts.rows],
        table=(values, is_posed),
        system=found.system,
    )


def _local_notes(error: float) -> list[Note]:
    size = f"about {error:.0%}" if math.isfinite(error) else "an unknown share"
    message = (
        f'The leave-one-out values come from neighbourhoods (loo="local"), and a check finds their '
        f"residuals off by {size}: with this kernel and lam, far rows matter too. Scores, "
        'intervals and probabilities rest on them. Use loo="approx", or raise cache_size or lam.'
    )
    return [(message, NeighbourhoodWarning)] if error > TOLERABLE_ERROR else []


def _without_rows(
    training: Training, solutions: Solutions, rows: MarginRows, wanted: Mask
) -> LeftOutEntries:
    stack, settings, loo = solutions.stack, training.settings, training.options.loo
    alone = _only_of_class(stack) & isinstance(training.targets.readout, ClassReadout)
    is_exact = loo == "exact"
    leverage = np.full(len(alone), np.nan) if is_exact else small_leverages(solutions, settings.tol)
    values = solutions.fitted - solutions.coef * leverage
    left = stack.any(np.isnan(leverage)).nonzero()[0]
    refitted, off = wanted & ~alone, np.zeros(len(stack))
    notes: list[Note] = []

    def leave_out_of(index: int, tick: Tick) -> int:
        problem, solution, part = stack.problem(index), solutions[index], stack.part(index)
        if is_exact:
            chosen = refitted[part].nonzero()[0]
            values[part], n_failed = refit_values(problem, solution, chosen, settings, tick)
            return n_failed
        try:
            values[part], leverage[part], off[index] = stepped_values(
                problem, solution, refitted[part], settings, _factor_rows(training.options)
            )
        except Indefinite:
            if loo:
                raise
            notes[:] = [IN_SAMPLE]  # only probabilities were asked for, and the fit can give them
            values[part] = solution.fitted
        return 0

    is_shown, n_rows = training.options.verbose and is_exact, float(stack.lengths.max())
    with progress(is_shown, "leave-one-out", "refits", int(refitted.sum())) as tick:
        n_failed = run_each(
            leave_out_of, left.tolist(), n_rows=n_rows, n_bytes=9 * n_rows**2, tick=tick
        )
    notes += refit_notes(sum(n_failed), training.options.tol) + _local_notes(off.max())
    errors = alone | refit_errors(solutions, rows, values, settings.tol) if is_exact else None
    values, found = np.where(alone, -stack.y, values), None if is_exact else leverage
    return LeftOutEntries(values, found, errors, notes, ~alone, ~alone)
