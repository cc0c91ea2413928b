"""For a column of numbers: the shift, bend and scale that make distances meaningful, and steps.

All is derived from the column's ascending values, so its unit and origin drop out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._utils.arrays import Floats, Indices, Matrix, narrowed
from .numbers import ROUNDING, varies

# No scaled value is larger, so that one wild entry cannot cut its row off from all others.
LIMIT = 12.0
MOST_STEPS = 16
_N_QUANTILES = 256
# Where a bend sets in, relative to the typical distance from its centre; mildest first.
_WIDTHS = 3.0 ** np.arange(3, -5, -1)
# A bend must explain this much more of the variance of the column's normal scores.
_LEAST_GAIN = 0.04
_NEAR_BEST = 0.01
# Unit variance would put a rare value far from the rest, so the scaled range is limited too.
_WIDEST_RANGE = 5.0
_WIDEST_STEP = 2.0


class Warp(NamedTuple):
    """The result is (u - offset) * factor, with u = (x - centre) / width or its arcsinh."""

    centre: float
    width: float
    offset: float
    factor: float


def _quantiles(values: Floats) -> Floats:
    ranks = np.linspace(0, len(values) - 1, min(len(values), _N_QUANTILES))
    return values[ranks.round().astype(np.int64)]


def _bulk(values: Floats) -> Floats:
    """Without the two extremes, unless they are all the variety that there is."""
    has_bulk = len(values) > 10 and varies(values[1:-1])
    return values.clip(values[1], values[-2]) if has_bulk else values


def _standardising(centre: float, width: float, bulk: Floats) -> Warp:
    widest = _WIDEST_STEP if len(np.unique(bulk)) == 2 else _WIDEST_RANGE
    scale = max(bulk.std(), np.ptp(bulk) / widest)
    return Warp(float(centre), float(width), float(bulk.mean()), float(1 / scale))


def straight_warp(values: Floats) -> Warp:
    bulk = _bulk(_quantiles(values))
    centre, width = bulk[len(bulk) // 2], np.ptp(bulk)
    return _standardising(centre, width, (bulk - centre) / width)


def bent_warp(values: Floats) -> Warp | None:
    """The mildest bend that brings the values about as near to normal as any, if one helps."""
    values = _bulk(_quantiles(values))
    middle_ranks = (values.searchsorted(values) + values.searchsorted(values, "right")) / 2
    scores = ndtri(middle_ranks / len(values))
    scores -= scores.mean()

    def explained(curves: Floats) -> Floats:
        curves = curves - curves.mean(axis=-1, keepdims=True)
        return (curves @ scores) ** 2 / ((curves**2).sum(axis=-1) * (scores @ scores))

    # A small sample looks skewed by chance.
    needed = explained((values - values[0]) / np.ptp(values)) + _LEAST_GAIN + 2 / len(values)
    if needed > 1:
        return None
    centres = values[[len(values) // 2, 0, -1]]
    gaps = values - centres[:, None]
    spreads = np.array([np.median(np.abs(gap[gap != 0])) for gap in gaps])
    widths = _WIDTHS[:, None] * np.maximum(spreads, 1e-200 * np.ptp(values))
    curves = np.arcsinh(gaps / widths[..., None])
    fits = explained(curves)
    if fits.max() < needed:
        return None
    step, side = np.argwhere(fits >= fits.max() - _NEAR_BEST)[0]
    return _standardising(centres[side], widths[step, side], curves[step, side])


def knots(values: Floats, n_steps: int) -> Floats:
    """The ends of at most so many ramps: quantiles, or all the values if they are few."""
    distinct = values[np.r_[True, values[1:] > values[:-1]]]
    if len(distinct) > n_steps + 1:
        bulk = _bulk(_quantiles(values))
        distinct = np.unique(bulk[np.linspace(0, len(bulk) - 1, n_steps + 1).round().astype(int)])
    if (distinct == distinct.round()).all():
        return distinct
    return distinct[np.r_[True, np.diff(distinct) > ROUNDING * np.abs(distinct[1:])]]


def sparse_scales(X: Matrix) -> tuple[Indices, Floats]:
    """The columns that are not all zero, or else the first; and the largest size in each.

    Centring would fill the matrix, and unit variance would blow up the rarest columns.
    """
    is_set = X.data != 0
    if not is_set.any():
        return np.zeros(1, np.int64), np.full(1, np.inf)
    columns, places = np.unique(X.indices[is_set], return_inverse=True)
    scales = np.zeros(len(columns))
    np.maximum.at(scales, places, np.abs(X.data[is_set]))
    return columns.astype(np.int64), scales


def scaled_sparse(X: Matrix, columns: Indices, scales: Floats) -> Matrix:
    """Other columns are dropped: the fit knows neither their unit nor their meaning."""
    X = narrowed(X, columns)[0]
    with np.errstate(over="ignore"):
        X.data = (X.data / scales[X.indices]).clip(-LIMIT, LIMIT)
    return X
