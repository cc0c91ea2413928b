"""Rows that are equal in X and y become one weighted row, in an order fixed by their values.

So a fit depends on neither the order of the rows or the columns, nor a column's unit, nor the
scale of the weights, nor on whether a row comes with a weight or as that many copies.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .._utils.leave_out import LeaveOut
from .hashing import content_order
from .numbers import varies
from .reading import Reading
from .scaling import scaled_sparse, sparse_scales

# A target with no more values than this can count as discrete.
_FEW_VALUES = 32
# Repeats are natural where the rows fill this share of all combinations of the columns' values,
_FILLED_SHARE = 0.25
# or where this share of the weight is on repeated rows whose X also occurs with another target.
_CONTESTED_SHARE = 0.1
_SPLIT_ROWS = 1500
# Weights that differ by this share are equal but for rounding.
_SLACK = 1e-6


class Merged(NamedTuple):
    rows: Indices  # for each row to fit, one of the caller's that equals it
    weight: Floats
    places: Indices  # for each of the caller's rows, its row to fit; -1 if it has no weight


def _ranks(keys: Iterable[Floats], ranks: Indices) -> Indices:
    """For each row, how many sort before it: by `ranks`, which count likewise, then by the keys."""
    ranks, tied = ranks.copy(), np.arange(len(ranks))
    for key in keys:
        if not len(tied := tied[np.bincount(ranks)[ranks[tied]] > 1]):
            break
        tied = tied[key[tied].argsort()]
        tied = tied[ranks[tied].argsort(kind="stable")]
        runs, values = ranks[tied], np.nan_to_num(key[tied], nan=np.inf)
        is_new_run = np.r_[True, runs[1:] != runs[:-1]]
        is_new_value = is_new_run | np.r_[True, values[1:] != values[:-1]]
        # Each row moves up by the number of smaller values in its run of tied rows.
        firsts = np.maximum.accumulate(np.arange(len(tied)) * [is_new_value, is_new_run], axis=1)
        ranks[tied] += firsts[0] - firsts[1]
    return ranks


def _consecutive(ranks: Indices) -> Indices:
    return np.cumsum(np.bincount(ranks) > 0)[ranks] - 1


def _key(reading: Reading, position: int) -> Floats:
    values = reading.column(position)
    return values if varies(values) else np.isnan(values).astype(float)


def _keys(reading: Reading, y: Floats, weight: Floats) -> Iterator[Floats]:
    """Columns in which only equal rows agree throughout."""
    if reading.is_sparse:
        X = reading.values[reading.rows]
        X = scaled_sparse(X, *sparse_scales(X))
        # The first mixture goes by the columns' contents. The others settle its ties.
        yield (X @ np.sin(1e3 * (weight / weight.sum() @ X).round(9))).round(6)
        yield from (X @ np.random.default_rng(0).standard_normal((X.shape[1], 2))).T
    else:
        used = reading.used
        names = [reading.name(position) for position in used]
        order = content_order((_key(reading, position) for position in used), y, weight, names)
        yield from (_key(reading, used[index]) for index in order)


def merge_rows(reading: Reading, codes: Floats, weight: Floats, leave_out: LeaveOut) -> Merged:
    """`codes` holds y as numbers, a column for each target."""
    live = weight.nonzero()[0]
    reading, y, labels = reading.take(live), codes[live], leave_out.take(live).labels
    points = _ranks(_keys(reading, y, weight[live]), np.zeros_like(live))
    ranks = _consecutive(_ranks(y.T if labels is None else [*y.T, labels], points))
    firsts, places = np.empty(ranks.max() + 1, np.int64), np.full(len(codes), -1)
    firsts[ranks], places[live] = np.arange(len(live)), ranks
    merged = Merged(live[firsts], np.bincount(ranks, weight[live]), places)
    # In groups, copies would be left out together anyway.
    if labels is not None or np.ptp(merged.weight) == 0:
        return merged
    points = _consecutive(points[firsts])
    return _split(merged, _draws(reading.take(firsts), y[firsts], points, merged.weight))


def _draws(reading: Reading, y: Floats, points: Indices, weight: Floats) -> Floats:
    """How often each distinct row was drawn, so far as that shows in more than its weight.

    A weight, or a copy, may be a second draw or only emphasis. It is taken for a draw where the
    table is so discrete that new rows will often equal old ones, targets included.
    """
    once, targets = np.ones(len(y)), _consecutive(_ranks(y.T, np.zeros_like(points)))
    if targets.max() >= min(_FEW_VALUES, len(y) / 2):
        return once
    is_contested = np.bincount(points) > 1
    filled = _filled_share(reading, len(is_contested))
    # Independent draws fill a share f of the combinations with -log(1 - f) / f rows each.
    share_of_mean = -filled / math.log1p(-filled) if 0 < filled < 1 else 1 - filled
    draws = np.empty(len(y))
    for target in range(targets.max() + 1):  # each by itself, since classes may be weighted
        own = weight[targets == target]
        unit = min(share_of_mean * own.mean(), (1 - is_contested.mean()) * np.median(own))
        least = _common_divisor(own)
        unit = least * max(1, math.floor(unit / least + 0.5 + _SLACK))
        draws[targets == target] = np.floor(own / unit + _SLACK).clip(min=1)
    contested = weight @ (is_contested[points] & (draws > 1)) / weight.sum()
    return draws if filled >= _FILLED_SHARE or contested > _CONTESTED_SHARE else once


def _filled_share(reading: Reading, n_points: int) -> float:
    """Of all combinations of the columns' values."""
    if reading.is_sparse:
        return 0.0
    n_combinations = 1
    for position in reading.used:
        n_values = len(np.unique(_key(reading, position)))
        n_combinations *= n_values
        is_continuous = n_values > _FEW_VALUES and position not in reading.labels
        if is_continuous or n_combinations > 100 * n_points:
            return 0.0
    return n_points / n_combinations


def _common_divisor(weight: Floats) -> float:
    """Euclid's algorithm, up to rounding. It is tiny for weights that are not counts."""
    weight = np.unique(weight)
    divisor = weight[0]
    while divisor > weight[0] / _SPLIT_ROWS:
        remainders = np.abs(weight - divisor * (weight / divisor).round())
        if not (is_left := remainders > _SLACK * weight).any():
            break
        divisor = remainders[is_left].min()
    return float(divisor)


def _split(merged: Merged, draws: Floats) -> Merged:
    """Share each row's weight among copies, which are then left out one at a time.

    Leaving out all the survivors among passengers of one kind would leave only the drowned, so
    that the better a model, the worse it would look.
    """
    step = max(1.0, draws.sum() / max(_SPLIT_ROWS, len(draws)))
    copies = np.maximum(draws // step, np.minimum(draws, 2)).astype(np.int64)
    firsts = np.cumsum(copies) - copies
    places = np.where(merged.places < 0, -1, firsts[merged.places])
    return Merged(merged.rows.repeat(copies), (merged.weight / copies).repeat(copies), places)
