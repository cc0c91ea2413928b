"""Each row's values without it, and the predictions and probabilities that follow from them."""

import math
from typing import NamedTuple

import numpy as np

from .._calibration import winners
from .._calibration.sigmoids import calibrate, without_recoil
from .._margins import (
    TOLERABLE_ERROR,
    Indefinite,
    LeftOutGroups,
    MarginRows,
    cheap_rows,
    refit_errors,
    refit_values,
    require_room_for_loo,
    stepped_values,
)
from .._margins.centring import spreads
from .._margins.group_steps import GroupSystem
from .._solvers import Solutions, Stack, is_ridge
from .._utils.arrays import Floats, Mask
from .._utils.checks import Note
from .._utils.leave_out import LeaveOut
from .._utils.memory import require_memory
from .._utils.parallel import run_each
from .._utils.progress import Tick, progress
from ..losses import LogLoss
from .model import Model
from .notes import IN_SAMPLE, refit_notes
from .readout import ClassReadout
from .training import Options, Training

# The log-odds of a verdict that is not in doubt.
_CERTAIN = 30.0


class Table(NamedTuple):
    """The raw left-out values of all rows, with a column for each output."""

    values: Floats
    is_posed: Mask


class LeftOutEntries(NamedTuple):
    """Leave-one-out results, entry by entry of the stack."""

    values: Floats
    fitted: Floats
    coef: Floats
    leverage: Floats | None  # from the one-step formula
    errors: Mask | None  # from refits
    notes: list[Note]
    is_posed: Mask  # False where the other rows left nothing to fit, such as a single class
    is_typical: Mask  # posed, and made as a new row's value will be: these calibrate
    table: Table | None = None  # under groups or time, which change every output of a row
    system: GroupSystem | None = None  # that gave the table, if other targets can use it


class LeftOut(NamedTuple):
    """Leave-one-out results, row by row."""

    values: Floats  # raw, a column for each output
    leverage: Floats | None  # of a regression by the one-step formula
    scores: Floats | None  # the decision function of a classifier
    prediction: Floats
    score: float  # accuracy or R squared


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


def refuse_early(stack: Stack, options: Options, scheme: LeaveOut | None = None) -> None:
    """If every row is sure to enter one leave-one-out factor, check its memory before the fit."""
    loss, box = stack.loss, stack.box
    is_bounded = box is not None and box.is_bounded
    is_sure = loss.differentiable and not (loss.partially_insensitive or is_bounded)
    if scheme is not None and scheme.labels is not None:  # other costs may be refitted
        is_sure = is_ridge(box)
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
    _require_room_for_values(n * len(parts.constants))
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
        solutions.fitted,
        solutions.coef,
        leverage=None,
        errors=None,
        notes=refit_notes(found.refits.n_failed, options.tol),
        is_posed=is_posed[places],
        is_typical=is_posed[places] & scheme.like_new_rows(n)[parts.rows],
        table=Table(values, is_posed),
        system=found.system,
    )


def _require_room_for_values(n_values: int) -> None:
    require_memory(24.0 * n_values, "Leave-one-out for this many classes", "Use cv=5.")


def _local_notes(error: float) -> list[Note]:
    size = f"about {error:.0%}" if math.isfinite(error) else "an unknown share"
    message = (
        f'The leave-one-out values come from neighbourhoods (loo="local"), and a check finds their '
        f"residuals off by {size}: with this kernel and lam, far rows matter too. Scores, "
        'intervals and probabilities rest on them. Use loo="approx", or raise cache_size or lam.'
    )
    return [(message, UserWarning)] if error > TOLERABLE_ERROR else []


def _without_rows(
    training: Training, solutions: Solutions, rows: MarginRows, wanted: Mask
) -> LeftOutEntries:
    stack, settings, loo = solutions.stack, training.settings, training.options.loo
    alone = _only_of_class(stack) & isinstance(training.targets.readout, ClassReadout)
    values, leverage = solutions.fitted.copy(), np.zeros(len(alone))
    refitted, off = wanted & ~alone, np.zeros(len(stack))
    notes: list[Note] = []

    def leave_out_of(index: int, tick: Tick) -> int:
        problem, solution, part = stack.problem(index), solutions[index], stack.part(index)
        if loo == "exact":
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
        return 0

    is_shown, n_rows = training.options.verbose and loo == "exact", float(stack.lengths.max())
    with progress(is_shown, "leave-one-out", "refits", int(refitted.sum())) as tick:
        n_failed = run_each(
            leave_out_of, range(len(stack)), n_rows=n_rows, n_bytes=9 * n_rows**2, tick=tick
        )
    notes += refit_notes(sum(n_failed), training.options.tol) + _local_notes(off.max())
    errors = alone | refit_errors(solutions, rows, values, settings.tol) if loo == "exact" else None
    values = np.where(alone, -stack.y, values)
    found = None if loo == "exact" else leverage
    return LeftOutEntries(
        values, solutions.fitted, solutions.coef, found, errors, notes, ~alone, ~alone
    )


def _reach(scheme: LeaveOut, coef: Floats, spread: Floats) -> Floats:
    """The most that the rows which leave with each row add to its value, the intercept aside."""
    if scheme.labels is None:
        return np.abs(coef) * spread
    if scheme.kind == "time":  # new rows will meet a drift of the intercept too
        return np.full(len(coef), np.inf)
    lengths = np.sqrt(spread)
    return lengths * np.bincount(scheme.labels, np.abs(coef) * lengths)[scheme.labels]


def sigmoids(training: Training, stack: Stack, entries: LeftOutEntries | None) -> Floats | None:
    """The slope and offset that make log-odds of each pair's values, if there are probabilities."""
    parts, is_fitted = training.targets.subproblems, training.options.probability
    if not (is_fitted or isinstance(stack.loss, LogLoss)):
        return None
    table = np.tile([[_CERTAIN], [0.0]], len(parts.constants))
    table[0, parts.outputs] = 1.0
    if is_fitted and entries is not None:
        is_used = entries.is_typical
        for index, output in enumerate(parts.outputs):
            used = stack.rows[stack.part(index)][is_used[stack.part(index)]]
            if len(used):
                fitted, spread = entries.fitted[used], spreads(stack.gram.take(stack.members[used]))
                reach = _reach(
                    training.leave_out.take(parts.rows[used]), entries.coef[used], spread
                )
                values = without_recoil(entries.values[used], fitted, reach)
                table[:, output] = calibrate(values, fitted, stack.y[used], stack.weight[used])
    return table


def by_row(training: Training, model: Model, stack: Stack, entries: LeftOutEntries) -> LeftOut:
    targets, parts, readout = training.targets, training.targets.subproblems, model.readout
    n, places = len(targets.y), (parts.rows, parts.entry_outputs())
    n_values = n * len(parts.constants)
    _require_room_for_values(n_values)
    if entries.table is not None:
        values, unposed = entries.table.values, (~entries.table.is_posed).nonzero()
    else:
        # A row leaves a problem in which it takes no part as it is.
        values = np.empty((n, 1)) if len(parts.rows) == n_values else model.evaluate(training.X)
        values[places], unposed = entries.values, tuple(one[~entries.is_posed] for one in places)
    if isinstance(readout, ClassReadout):
        calibrated = readout.calibrated(values)
        if readout.sigmoids is not None:
            calibrated[unposed] = _CERTAIN * values[unposed]
        chosen = winners(scores := readout.combined(calibrated))
        accuracy = float(np.average(chosen == targets.y, weights=targets.sample_weight))
        return LeftOut(values, None, scores, readout.classes[chosen], accuracy)

    prediction, live, leverage = readout.predictions(values), targets.live, None
    if entries.leverage is not None:
        leverage = np.zeros(n)
        leverage[live] = entries.leverage
    y, weight = targets.y[live], targets.weight[live]
    error = float(np.average((y - prediction[live]) ** 2, weights=weight))
    variance = float(np.average((y - np.average(y, weights=weight)) ** 2, weights=weight))
    score = 1 - error / variance if np.ptp(y) else float(error == 0)
    return LeftOut(values, leverage, None, prediction, score)
