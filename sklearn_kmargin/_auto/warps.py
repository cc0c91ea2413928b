"""For a column of numbers, the shift, bend and scale that make distances along it meaningful.

All is derived from the column's ascending values, so its unit and origin drop out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._utils.arrays import Floats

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
    """The parameters of a NumberScaler, for one column."""

    centre: float
    width: float
    offset: float
    factor: float


def _quantiles(values: Floats) -> Floats:
    ranks = np.linspace(0, len(values) - 1, min(len(values), _N_QUANTILES))
    return values[ranks.round().astype(np.int64)]


def _bulk(values: Floats) -> Floats:
    """Without the two extremes, unless they are all the variety that there is."""
    has_bulk = len(values) > 10 and values[1] < values[-2]
    return values.clip(values[1], values[-2]) if has_bulk else values


def _standardising(centre: float, width: float, bulk: Floats) -> Warp:
    widest = _WIDEST_STEP if len(np.unique(bulk)) == 2 else _WIDEST_RANGE
    scale = max(bulk.std(), np.ptp(bulk) / widest)
    return Warp(float(centre), float(width), float(bulk.mean()), float(1 / scale))


def straight_warp(values: Floats) -> Warp:
    if not len(values) or values[0] == values[-1]:
        return Warp(0.0, 1.0, 0.0, 0.0)
    bulk = _bulk(_quantiles(values))
    centre, width = bulk[len(bulk) // 2], np.ptp(bulk)
    return _standardising(centre, width, (bulk - centre) / width)


def bent_warp(values: Floats) -> Warp | None:
    """The mildest bend that brings the values about as near to normal as any, if one helps."""
    if not len(values) or values[0] == values[-1]:
        return None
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
