"""Rows that are equal in X and y become one weighted row, in an order fixed by their values.

So neither the caller's order, nor a column's unit, nor copies in place of weights change a fit.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .columns import Column

# A column or target with no more values than this counts as discrete.
_FEW_VALUES = 32
# Repeats are natural where the rows fill this share of all combinations of the columns' values,
_FILLED_SHARE = 0.25
# or where this share of the weight is on repeated rows whose X also occurs with another target.
_CONTESTED_SHARE = 0.1
_SPLIT_ROWS = 1500
# A column holds identifiers if this share of its rows has a label that no other row has.
_LONE_SHARE = 0.8


class Merged(NamedTuple):
    rows: Indices  # for each row to fit, one of the caller's that equals it
    weight: Floats
    places: Indices  # for each of the caller's rows, its row to fit; -1 if it has no weight


def _ranks(keys: Iterable[Floats], rows: Indices) -> Indices:
    """For each of the rows, the number of distinct ones that sort before it by these keys."""
    order, run_start = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    tied = order.copy()  # the places in the order that later keys may still change
    for key in keys:
        if not len(tied):
            break
        values, runs = np.nan_to_num(key[rows[order[tied]]], nan=np.inf), run_start[tied]
        by_value = np.lexsort((values, runs))
        order[tied], values = order[tied][by_value], values[by_value]
        starts = np.r_[True, (values[1:] != values[:-1]) | (runs[1:] != runs[:-1])]
        run_start[tied] = np.maximum.accumulate(np.where(starts, tied, 0))
        tied = tied[~(starts & np.r_[starts[1:], True])]
    ranks = np.empty(len(rows), np.int64)
    ranks[order] = np.cumsum(run_start == np.arange(len(rows))) - 1
    return ranks


def merge_rows(columns: Sequence[Column], y: Floats, weight: Floats) -> Merged:
    """`y` holds numbers, a column for each target."""
    live = weight.nonzero()[0]
    points = np.zeros(len(y))
    numbers_first = sorted(columns, key=lambda column: column.labels is not None)
    points[live] = _ranks((column.values for column in numbers_first), live)
    places = np.full(len(y), -1)
    places[live] = _ranks([points, *y.T], live)
    rows = np.empty(places.max() + 1, np.int64)
    rows[places[live]] = live
    merged = Merged(rows, np.bincount(places[live], weight[live]), places)
    if merged.weight.max() >= 2 and _repeats_are_natural(columns, y[rows], points[rows], merged):
        return _split(merged)
    return merged


def _repeats_are_natural(
    columns: Sequence[Column], y: Floats, points: Floats, merged: Merged
) -> bool:
    """Whether the table is so discrete that new rows will often equal old ones."""
    n_targets_here = np.bincount(points.astype(np.int64))
    is_contested = (n_targets_here[points.astype(np.int64)] > 1) & (merged.weight >= 2)
    is_often = merged.weight @ is_contested > _CONTESTED_SHARE * merged.weight.sum()
    if is_often and len(np.unique(y)) <= _FEW_VALUES:
        return True
    log_combinations = 0.0
    for column in columns:
        n_values = len(np.unique(column.values[merged.rows]))
        if n_values > _FEW_VALUES and column.labels is None:
            return False
        log_combinations += math.log(n_values)
    return math.log(len(n_targets_here) / _FILLED_SHARE) >= log_combinations


def _split(merged: Merged) -> Merged:
    """Share each row's weight among copies, which are then left out one at a time.

    Leaving out all the survivors among passengers of one kind would leave only the drowned, so
    that the better a model, the worse it would look.
    """
    unit = max(1.0, merged.weight.sum() / max(_SPLIT_ROWS, len(merged.rows)))
    copies = np.maximum(merged.weight // unit, np.where(merged.weight >= 2, 2, 1)).astype(np.int64)
    firsts = np.cumsum(copies) - copies
    places = np.where(merged.places < 0, -1, firsts[merged.places])
    return Merged(merged.rows.repeat(copies), (merged.weight / copies).repeat(copies), places)


def without_identifiers(column: Column, rows: Indices) -> Column:
    """Where most labels occur in one row only, new rows will not have them: they count as gaps."""
    if column.labels is None:
        return column
    is_known = ~np.isnan(column.values)
    codes = np.where(is_known, column.values, len(column.labels)).astype(np.int64)
    counts = np.bincount(codes[rows], minlength=len(column.labels) + 1)
    are_identifiers = np.sum(counts[:-1] == 1) > _LONE_SHARE * counts[:-1].sum()
    is_kept = counts > are_identifiers
    if is_kept[:-1].all():
        return column
    values = np.where(is_known & is_kept[codes], np.cumsum(is_kept)[codes] - 1, np.nan)
    return column._replace(values=values, labels=column.labels[is_kept[:-1]])
