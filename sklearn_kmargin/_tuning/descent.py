"""A few steps of L-BFGS on the logarithm of the leave-one-out error, plus a prior."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._utils.arrays import Floats
from .blocks import Block
from .objective import Setting, errors

# A weak prior keeps the level and the ridge from drifting where the error is flat.
_USUAL_LOG_RIDGE = math.log(0.1)
_LEVEL_STRENGTH = 1.0
_RIDGE_STRENGTH = 0.1
_LEVEL_RANGE = (-4.0, 6.0)
_LOG_RIDGE_RANGE = (math.log(1e-8), math.log(1e2))
_OFFSET_RANGE = (-8.0, 8.0)
# The prior on an offset is quadratic up to about this size, and linear beyond.
_BEND = 0.5
# Errors of standardised targets below this are rounding.
_NO_ERROR = 1e-14


class Reached(NamedTuple):
    setting: Setting
    error: float  # the weighted mean
    residuals: Floats


def first_setting(kernel: str, n_groups: int) -> Setting:
    return Setting(kernel, 0.0, _USUAL_LOG_RIDGE, np.zeros(n_groups))


def _prior(point: Floats, strength: float) -> tuple[float, Floats]:
    """The penalty on a level, a log ridge and any offsets, and its gradient.

    Its long tails hold many weak features together, yet let a few strong ones go.
    """
    level, excess, offsets = point[0], point[1] - _USUAL_LOG_RIDGE, point[2:]
    sizes = np.hypot(offsets, _BEND)
    value = _LEVEL_STRENGTH * level**2 + _RIDGE_STRENGTH * excess**2 + strength * sizes.sum()
    slopes = [2 * _LEVEL_STRENGTH * level, 2 * _RIDGE_STRENGTH * excess]
    return value, np.concatenate([slopes, strength * offsets / sizes])


def _evidence(by_row: Floats) -> float:
    """How many rows with normal residuals would fix the mean error as well as these do.

    Where a few rows make up the error, as between classes that barely overlap, the scales could
    be bent to suit just those, however many rows there are.
    """
    shares = (by_row + _NO_ERROR) / (by_row + _NO_ERROR).sum()
    return float(np.clip(3 / (shares @ shares), len(by_row) / 8, len(by_row)))


def descend(
    blocks: Sequence[Block],
    start: Setting,
    max_steps: int,
    strength: float | None = None,
    least_gain: float = 5e-4,
) -> Reached:
    """Improve the level and the ridge, and the offsets too if their prior's `strength` is given.

    It ends once a step gains less than the share `least_gain` of the error.
    """
    total_weight = sum(block.weight.sum() for block in blocks)
    n_rows = sum(len(block.Y) for block in blocks)
    n_free = 0 if strength is None else len(start.offsets)
    # The optimiser's units: the error moves slowly with the ridge, and with each of many offsets.
    units = np.array([1.0, 2.0, *[max(1.0, 0.3 * math.sqrt(n_free))] * n_free])
    visits: list[tuple[float, Reached]] = []
    evidence = 0.0

    def cost(point: Floats) -> tuple[float, Floats]:
        nonlocal evidence
        point = point * units
        offsets = point[2:] if n_free else start.offsets
        setting = start._replace(level=point[0], log_ridge=point[1], offsets=offsets)
        found = errors(blocks, setting)
        total = found.by_row.sum() + _NO_ERROR * total_weight
        slopes = [found.by_offsets.sum(), found.by_log_ridge, *found.by_offsets[:n_free]]
        evidence = evidence or _evidence(found.by_row)
        prior, pull = _prior(point, (strength or 0.0) * n_rows / evidence)
        value = math.log(total) + prior / n_rows
        visits.append((value, Reached(setting, total / total_weight, found.residuals)))
        # From the first value on, so that the optimiser's tolerance is a share of the error.
        return value - visits[0][0], (np.array(slopes) / total + pull / n_rows) * units

    bounds = np.array([_LEVEL_RANGE, _LOG_RIDGE_RANGE, *[_OFFSET_RANGE] * n_free]) / units[:, None]
    point = np.array([start.level, start.log_ridge, *start.offsets[:n_free]]) / units
    options = {"maxfun": max_steps, "ftol": least_gain, "maxls": 4}
    minimize(cost, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return min(visits, key=lambda visit: visit[0])[1]
