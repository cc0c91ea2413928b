"""A machine's left-out values, put in the form that `_calibration` takes."""

from typing import Any

import numpy as np

from .._calibration import Judged, SetCalibration, calibrate_sets, calibrate_targets, winners
from .._calibration.conformal import CALIBRATION_ROWS, calibrating_rows
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .layout import comes_first, pair_tables
from .left_out import LeftOut, LeftOutValues
from .left_out_entries import LeftOutEntries
from .model import Model
from .readout import ClassReadout
from .training import Training


def target_state(training: Training, left_out: LeftOut) -> list[list[Any]]:
    targets = training.targets
    data = training.X, targets.y, left_out.prediction, targets.weight
    return calibrate_targets(training.kernel, *data, training.leave_out).state()


def _judged(readout: ClassReadout, values: Floats) -> Judged:
    n_classes, scores = len(readout.classes), readout.scores(values)
    if readout.sigmoids is not None or n_classes == 2:
        return Judged.of(scores, readout.sigmoids is not None)
    # Votes are too coarse, so a class is judged by how much it loses its worst pair.
    signs = np.where(comes_first(n_classes), -1.0, 1.0)
    return Judged((values[:, pair_tables(n_classes)[2]] * signs).max(axis=2), winners(scores))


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
    targets, readout = training.targets, model.readout
    rows, counts = _stratified(targets.y, calibrating_rows(targets.weight, training.leave_out))
    if by_row is not None and by_row.scores is not None and readout.sigmoids is not None:
        judged = Judged.of(by_row.scores[rows])  # which spares coupling the pairs again
    else:
        pieces = LeftOutValues(training, model, entries).pieces(rows)
        each = [_judged(readout, values) for values, _ in pieces]
        judged = Judged(*map(np.concatenate, zip(*each, strict=True)))
    is_live = np.bincount(targets.y, targets.weight, len(readout.classes)) > 0
    among = counts * targets.sample_weight[rows], training.leave_out.take(rows)
    return calibrate_sets(judged, targets.y[rows], is_live, *among).state()


def prediction_sets(
    model: Model[ClassReadout], state: Any, X: Matrix, coverage: float, per_class: bool
) -> Mask:
    limits = SetCalibration.of_state(state).limits(coverage, per_class)
    return model.evaluate(X, lambda values: _judged(model.readout, values).sets(limits))
