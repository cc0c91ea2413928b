"""Intervals and sets for new rows, calibrated on the leave-one-out values of the training rows.

Each row gets a *surprise*: how badly the model, without that row, missed its target. A new target
is covered if its surprise would be no larger than a quantile of those, as in conformal prediction.
"""

import math
from typing import Any

import numpy as np

from .._calibration import SetCalibration, calibrate_sets, calibrate_targets, winners
from .._calibration.conformal import CALIBRATION_ROWS, calibrating_rows
from .._calibration.local_scale import LocalScale, fit_local_scale
from .._calibration.sets import nonconformity, sets_within
from .._margins.intervals import residual_quantile
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.checks import warn
from .layout import comes_first, pair_tables
from .left_out import LeftOut, LeftOutEntries
from .model import Model
from .readout import ClassReadout
from .training import Training

# This many rows fix a coverage to within about half a percentage point.
_CALIBRATION_ROWS = 8192


def surprise_table(surprises: Floats, weight: Floats) -> Floats:
    """The surprises in ascending order, and their weights, as the two rows of an array."""
    return np.stack([surprises, weight])[:, surprises.argsort()]


def threshold(table: Floats, coverage: float) -> float:
    """The surprise that a new row stays under with probability `coverage`."""
    if math.isinf(found := residual_quantile(table[0], table[1], coverage)):
        warn(
            f"{table.shape[1]} rows are too few for coverage={coverage}. The result uses the "
            "largest leave-one-out residual, and may cover less."
        )
        return float(table[0, -1])
    return found


def evenly_by_target(y: Floats, rows: Indices, size: int) -> Indices:
    """At most `size` of the rows, spread evenly over the sorted targets."""
    ranks = ((np.arange(min(size, len(rows))) + 0.5) * max(1, len(rows) / size)).astype(np.int64)
    return rows[y[rows].reshape(len(rows), -1)[:, 0].argsort(kind="stable")[ranks]]


# ---- Intervals. ----


def residual_tables(training: Training, left_out: LeftOut) -> Floats:
    """A surprise table of the residuals' sizes; for several targets, a stack of them."""
    targets, live = training.targets, training.targets.live
    sizes = np.abs(targets.y - left_out.prediction)[live]
    tables = [surprise_table(column, targets.weight[live]) for column in np.atleast_2d(sizes.T)]
    return np.array(tables) if sizes.ndim == 2 else tables[0]


def adaptive_state(training: Training, left_out: LeftOut) -> list[dict[str, Any]]:
    """For each target: how its residuals' size varies, and their surprise table in that unit."""
    targets, states = training.targets, []
    for y, prediction in zip(
        np.atleast_2d(targets.y.T), np.atleast_2d(left_out.prediction.T), strict=True
    ):
        rows = evenly_by_target(y, targets.live, _CALIBRATION_ROWS)
        sizes, weight = np.abs(y - prediction)[rows], targets.weight[rows]
        features = training.kernel, training.X, rows, prediction[rows]
        scale, held_out = fit_local_scale(*features, sizes, weight, training.leave_out.take(rows))
        states.append({"scale": scale._asdict(), "table": surprise_table(sizes / held_out, weight)})
    return states


def constant_widths(tables: Floats, coverage: float) -> Floats:
    """The half-width for each target."""
    return np.array(
        [threshold(table, coverage) for table in tables.reshape(-1, *tables.shape[-2:])]
    )


def adaptive_widths(
    model: Model, states: list[dict[str, Any]], X: Matrix, prediction: Floats, coverage: float
) -> Floats:
    """The half-width for each row and target."""
    kernel, cache_bytes, widths = model.expansion.kernel, model.expansion.cache_bytes, []
    for state, column in zip(states, prediction.T, strict=True):
        sizes = LocalScale(**state["scale"]).at(kernel, X, column, cache_bytes)
        widths.append(sizes * threshold(state["table"], coverage))
    return np.column_stack(widths)


def target_state(training: Training, left_out: LeftOut) -> list[list[Any]]:
    targets = training.targets
    data = training.X, targets.y, left_out.prediction, targets.weight
    return calibrate_targets(training.kernel, *data, training.leave_out).state()


def _nonconformity(readout: ClassReadout, values: Floats) -> tuple[Floats, Indices]:
    """How badly each class fits each row, and the predicted classes."""
    n_classes, scores = len(readout.classes), readout.scores(values)
    if readout.sigmoids is not None or n_classes == 2:
        return nonconformity(scores, readout.sigmoids is not None), winners(scores)
    # Votes are too coarse, so a class is judged by how much it loses its worst pair.
    signs = np.where(comes_first(n_classes), -1.0, 1.0)
    return (values[:, pair_tables(n_classes)[2]] * signs).max(axis=2), winners(scores)


def _stratified(labels: Indices, rows: Indices) -> tuple[Indices, Floats]:
    """Enough of the rows, and for how many each stands. Rare classes keep all of theirs."""
    counts = np.bincount(labels[rows])
    wanted = np.ceil(CALIBRATION_ROWS * np.maximum(counts / len(rows), 1 / len(counts)))
    kept = np.minimum(counts, wanted).astype(np.int64)
    ordered, steps = rows[labels[rows].argsort(kind="stable")], counts / np.maximum(kept, 1)
    places = np.arange(kept.sum()) - (kept.cumsum() - kept).repeat(kept)
    ranks = (counts.cumsum() - counts).repeat(kept) + (places + 0.5) * steps.repeat(kept)
    return ordered[ranks.astype(np.int64)], steps.repeat(kept)


def class_table(
    training: Training, model: Model[ClassReadout], entries: LeftOutEntries, by_row: LeftOut | None
) -> Any:
    targets, parts, readout = training.targets, training.targets.subproblems, model.readout
    rows, counts = _stratified(targets.y, calibrating_rows(targets.weight, training.leave_out))
    n, n_classes = len(targets.y), len(readout.classes)
    keys = parts.entry_outputs() * n + parts.rows  # ascending

    def judged(values: Floats, rows: Indices) -> Floats:
        found, predicted = _nonconformity(readout, values)
        labels = targets.y[rows]
        return np.column_stack([found[np.arange(len(rows)), labels], predicted == labels])

    def without_each(values: Floats, rows: Indices) -> Floats:
        """A row's absence changes only the pairs that it takes part in."""
        pairs = pair_tables(n_classes)[2][targets.y[rows]]
        wanted = pairs * n + rows[:, None]
        found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        is_posed = keys[found] == wanted
        values[is_posed.nonzero()[0], pairs[is_posed]] = entries.values[found[is_posed]]
        return judged(values, rows)

    if (known := entries.table or by_row) is not None:
        own, is_right = judged(known.values[rows], rows).T
    elif n_classes == 2:
        own, is_right = without_each(np.empty((len(rows), 1)), rows).T
    else:
        own, is_right = model.evaluate(training.X[rows], without_each, rows).T
    is_live = np.bincount(targets.y, targets.weight, n_classes) > 0
    among = counts * targets.sample_weight[rows], training.leave_out.take(rows)
    return calibrate_sets(own, is_right > 0, targets.y[rows], is_live, *among).state()


def prediction_sets(
    model: Model[ClassReadout], state: Any, X: Matrix, coverage: float, per_class: bool = False
) -> Mask:
    limits = SetCalibration.of_state(state).limits(coverage, per_class)
    return model.evaluate(
        X, lambda values: sets_within(limits, *_nonconformity(model.readout, values))
    )
