"""The first step of a fit: from the caller's table to distinct, encoded rows."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._model.copies import near_copy_notes
from .._table import (
    FEWEST_STRETCHES,
    Merged,
    Reading,
    Table,
    TableEncoder,
    encode,
    encode_again,
    merge_rows,
    read_again,
    read_table,
)
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import warn
from .._utils.leave_out import LeaveOut
from ..losses import Loss
from .costs import standardised_targets


class Goal(NamedTuple):
    """The caller's targets, and what follows from them and the parameters alone."""

    y: Floats
    codes: Floats  # y as numbers, a column for each target
    weight: Floats
    machine: BaseEstimator  # unfitted, with the parameters that are passed through
    loss: Loss
    class_weight: Floats | None = None  # a factor for each class, if there are classes

    @property
    def has_classes(self) -> bool:
        return self.class_weight is not None


class EncodedRows(NamedTuple):
    X: Matrix
    y: Floats
    codes: Floats
    standardised: Floats  # the targets that the encoding and the tuning see
    weight: Floats
    leave_out: LeaveOut

    def take(self, rows: Indices) -> "EncodedRows":
        X, y, codes, standardised, weight = (part[rows] for part in self[:5])
        return EncodedRows(X, y, codes, standardised, weight, self.leave_out.take(rows))


class Prepared(NamedTuple):
    encoder: TableEncoder
    rows: EncodedRows
    places: Indices  # for each of the caller's rows, its encoded row; -1 if it has no weight
    time_column: int | None
    times: Floats | None  # of the encoded rows


def read(
    table: Table,
    goal: Goal,
    groups: Any,
    time_feature: Any,
    categorical_features: Any,
    earlier: TableEncoder | None,
    rng: np.random.Generator,
    owner: str,
) -> Prepared:
    """With an `earlier` encoder the columns stay as it has them. Messages speak of `owner`."""
    if earlier is None:
        reading = read_table(table, categorical_features, goal.weight, goal.codes)
    else:
        reading = read_again(earlier, table, goal.weight, goal.codes)
    distinct, leave_out, time_column = _distinct_rows(reading, goal, groups, time_feature)
    rows, weight, places = distinct
    reading, codes = reading.take(rows), goal.codes[rows]
    Y = _class_columns(codes) if goal.has_classes else standardised_targets(goal.loss, codes)
    if earlier is None:
        encoder, X = encode(reading, Y, weight, leave_out, rng, owner)
    else:
        encoder, X = encode_again(earlier, reading, Y, weight, leave_out, rng)
    if leave_out.kind == "rows" and groups is None:
        _warn_of_near_copies(X, codes, places, encoder.column_kinds_)
    times = None if time_column is None else reading.column(time_column)
    encoded = EncodedRows(X, goal.y[rows], codes, Y, weight, leave_out)
    return Prepared(encoder, encoded, places, time_column, times)


def _warn_of_near_copies(X: Matrix, codes: Floats, places: Indices, kinds: Floats) -> None:
    # Derived columns would count an id several times, and cross-fitted ones tell copies apart.
    if not (is_plain := np.isin(kinds, ("number", "level", "word"))).all() and is_plain.any():
        X = X[:, is_plain]
    cure = "Keep copies together by passing groups to fit, or the tuning learns to memorise"
    for note in near_copy_notes(X, codes, np.bincount(places + 1)[1:].nonzero()[0], cure):
        warn(*note)


def _class_columns(codes: Indices) -> Floats:
    present = np.unique(codes)
    return np.where(codes == (present[1:] if len(present) == 2 else present), 1.0, -1.0)


def _distinct_rows(
    reading: Reading, goal: Goal, groups: Any, time_feature: Any
) -> tuple[Merged, LeaveOut, int | None]:
    """The rows to fit, what to leave out of them, and the column of their times if that is time."""

    def merged(leave_out: LeaveOut) -> Merged:
        return merge_rows(reading, goal.codes, goal.weight, leave_out)

    is_named = not (time_feature is None or np.array_equal(time_feature, "from_dtype"))
    leave_out = LeaveOut.of_groups(groups, len(goal.y))
    if groups is not None and is_named:
        raise ValueError(
            f"groups were given, and time_feature={time_feature!r} too. New rows can be judged "
            "as new groups or as later ones, but not as both: drop one of the two."
        )
    if leave_out.labels is not None and not np.ptp(leave_out.labels[goal.weight > 0]):
        raise ValueError("All rows with weight are in one of the groups, so none can be left out.")
    column = reading.take(goal.weight > 0).time_column(time_feature) if groups is None else None
    if column is not None:
        # The stretches hold equally many distinct rows, so that copies act as weights do.
        distinct = merged(LeaveOut("time", np.zeros(len(goal.y), np.int64)))
        stretches = LeaveOut.of_times(reading.column(column)[distinct.rows])
        if stretches.n_parts(0) >= (2 if is_named else FEWEST_STRETCHES):
            return distinct, stretches, column
        if is_named:
            raise ValueError(
                f"time_feature is {time_feature!r}, but nearly all rows have the same time there, "
                "so there are no forecasts to check. Pass time_feature=None."
            )
    return (distinct := merged(leave_out)), leave_out.take(distinct.rows), None
