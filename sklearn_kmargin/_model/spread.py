"""The centre and spread of the targets, which set the units of tol and of the default tube."""

import math

import numpy as np

from .._utils.arrays import Floats

# In units of the distance from the median that holds three quarters of the targets: for normal
# targets these are 6 and 23 standard deviations.
_BULK, _EXTREME = 5, 20
# Extreme targets are outliers if they are this rare, and inflate the standard deviation this much.
_RARE, _INFLATION = 0.1, 3


def _mean_and_sd(y: Floats, weight: Floats) -> tuple[float, float]:
    """The standard deviation is exactly zero for equal values."""
    share, origin = weight / weight.sum(), y[np.argmax(weight)]
    with np.errstate(over="ignore", invalid="ignore"):
        offset = share @ (y - origin)
        sd = math.sqrt(share @ (y - origin - offset) ** 2)
    if not sd + abs(origin) < 1e100:
        raise ValueError("The values of y are so large that their squares overflow. Scale y.")
    if sd < 1e-140 and (y != origin).any():
        raise ValueError("The values of y vary so little that their squares underflow. Scale y.")
    return float(origin + offset), sd


def _quantile(values: Floats, weight: Floats, share: float) -> float:
    order = values.argsort()
    below = weight[order].cumsum()
    return float(values[order[below.searchsorted(share * below[-1] * (1 - 1e-12))]])


def centre_and_spread(y: Floats, weight: Floats) -> tuple[float, float]:
    """The weighted mean and standard deviation: of the bulk, if a few outliers dominate."""
    mean, sd = _mean_and_sd(y, weight)
    # Rare values that dominate the variance give a kurtosis above 6, so most targets stop here.
    if not sd or np.average(np.square(np.square((y - mean) / sd)), weights=weight) < 5:
        return mean, sd
    distance = np.abs(y - _quantile(y, weight, 0.5))
    # Ties with the median do not count, or the nonzeros of a mostly zero target would be extreme.
    unit = _quantile(distance[distance > 0], weight[distance > 0], 0.75)
    is_plain, is_bulk = distance <= _EXTREME * unit, distance <= _BULK * unit
    is_rare = weight[~is_plain].sum() <= _RARE * weight.sum() * (1 + 1e-12)
    if is_rare and sd > _INFLATION * _mean_and_sd(y[is_plain], weight[is_plain])[1]:
        return _mean_and_sd(y[is_bulk], weight[is_bulk])
    return mean, sd
