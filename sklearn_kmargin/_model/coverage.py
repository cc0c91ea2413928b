"""Intervals and sets for new rows, calibrated on the leave-one-out values of the training rows.

Each row gets a *surprise*: how badly the model, without that row, missed its target. A new target
is covered if its surprise would be no larger than a quantile of those, as in conformal prediction.
"""

import math
from typing import Any

import numpy as np

from .._calibration.local_scale import LocalScale, fit_local_scale
from .._margins.intervals import residual_quantile
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.checks import warn
from .layout import comes_first, pair_tables
from .left_out import LeftOut, LeftOutEntries
from .model import Model
from .readout import ClassReadout, log_probabilities, winners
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


# ---- Sets. ----


def class_surprises(readout: ClassReadout, values: Floats) -> Floats:
    """Each class's surprise at each row. The predicted class has the least, so no set is empty."""
    n_classes, scores = len(readout.classes), readout.scores(values)
    if readout.sigmoids is not None:
        surprises = -log_probabilities(scores)
    elif n_classes == 2:
        surprises = np.column_stack([scores, -scores])
    else:  # by how much the class loses its worst pair
        signs = np.where(comes_first(n_classes), -1.0, 1.0)
        surprises = (values[:, pair_tables(n_classes)[2]] * signs).max(axis=2)
    surprises[np.arange(len(values)), winners(scores)] = -np.finfo(float).max
    return surprises


def class_table(
    training: Training, model: Model[ClassReadout], entries: LeftOutEntries, by_row: LeftOut | None
) -> Floats:
    """The surprise table of the training rows' own classes."""
    targets, parts, readout = training.targets, training.targets.subproblems, model.readout
    rows, n = evenly_by_target(targets.y, targets.live, _CALIBRATION_ROWS), len(targets.y)
    keys = parts.entry_outputs() * n + parts.rows  # ascending

    def own_surprise(values: Floats, rows: Indices) -> Floats:
        return class_surprises(readout, values)[np.arange(len(rows)), targets.y[rows]]

    def without_each(values: Floats, rows: Indices) -> Floats:
        """A row's absence changes only the pairs that it takes part in."""
        pairs = pair_tables(len(readout.classes))[2][targets.y[rows]]
        wanted = pairs * n + rows[:, None]
        found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        is_posed = keys[found] == wanted
        values[is_posed.nonzero()[0], pairs[is_posed]] = entries.values[found[is_posed]]
        return own_surprise(values, rows)

    if by_row is not None:
        surprises = own_surprise(by_row.values[rows], rows)
    elif len(readout.classes) == 2:
        surprises = without_each(np.empty((len(rows), 1)), rows)
    else:
        surprises = model.evaluate(training.X[rows], without_each, rows)
    return surprise_table(surprises, targets.sample_weight[rows])


def prediction_sets(model: Model[ClassReadout], table: Floats, X: Matrix, coverage: float) -> Mask:
    limit = threshold(table, coverage)
    return model.evaluate(X, lambda values: class_surprises(model.readout, values) <= limit)
