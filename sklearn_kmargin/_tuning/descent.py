"""Two ways down the logarithm of the left-out error plus a prior: L-BFGS, and stochastic steps."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import minimize

from .._utils.arrays import Floats, Indices, Mask
from .blocks import Block
from .objective import Errors, Setting, assess, total_error

# A weak prior keeps the levels and the ridge from drifting where the error is flat.
_USUAL_LOG_RIDGE = math.log(0.1)
_LEVEL_STRENGTH = 1.0
_RIDGE_STRENGTH = 0.1
_LOG_RIDGE_RANGE = (math.log(1e-8), math.log(1e2))
_RANGE = (-8.0, 8.0)  # of a level or an offset
# Strengths of the prior that holds the offsets together.
FIRM, USUAL, WEAK = 16.0, 3.0, 1.0
# The prior on an offset is quadratic up to about this size, and linear beyond.
_BEND = 0.5
# Beyond this many times the mean error, a target's error counts for less than its square.
_KNEE = 3.0
# Adam's first step, and how much of the last gradients and of their squares it remembers.
_RATE, _MOMENTUM, _MEMORY = 0.4, 0.6, 0.9
# Errors of standardised targets below this are rounding.
_NO_ERROR = 1e-14
# L-BFGS ends once a step gains less than this share of the error. From near the goal, few will do.
_LEAST_GAIN, SHORT_STEPS = 1e-3, 8
CLEAR_GAIN = 2.0  # standard errors


def standard_gain(better: Floats, worse: Floats) -> float:
    """By how many standard errors the first errors are below the second, on the same rows."""
    gains = worse - better
    return float(gains.sum() / (gains.std() * math.sqrt(len(gains)) + _NO_ERROR))


def with_best_ridge(blocks: Sequence[Block], setting: Setting) -> Setting:
    """From too small a ridge, the quickest way down is to narrow the kernel until it is noise."""
    tried = [assess(blocks, setting._replace(log_ridge=math.log(r))) for r in (0.03, 0.3, 3.0)]
    return min(tried, key=total_error).setting


def first_setting(kernel: str, kinds: Indices) -> Setting:
    return Setting(
        kernel, _USUAL_LOG_RIDGE, np.zeros(kinds.max(initial=0) + 1), np.zeros(len(kinds)), kinds
    )


def _by_part(like: Setting, log_ridge: object, level: object, offset: object) -> Floats:
    return np.array([log_ridge, *[level] * len(like.levels), *[offset] * len(like.offsets)])


def _may_move(like: Setting, is_local: bool) -> Mask:
    """A neighbourhood shows too little of the main effects to weigh one against another."""
    return np.r_[np.ones(1 + len(like.levels), bool), (like.kinds == 0) | (not is_local)]


def _prior(setting: Setting, strength: float) -> tuple[float, Floats]:
    """The penalty and its gradient. Long tails hold many weak scales together, yet let some go."""
    _, log_ridge, levels, offsets, *_ = setting
    excess, sizes = log_ridge - _USUAL_LOG_RIDGE, np.hypot(offsets, _BEND)
    value = _RIDGE_STRENGTH * excess**2 + _LEVEL_STRENGTH * levels @ levels + strength * sizes.sum()
    slopes = [2 * _RIDGE_STRENGTH * excess], 2 * _LEVEL_STRENGTH * levels
    return value, np.concatenate([*slopes, strength * offsets / sizes])


def with_knee(setting: Setting, blocks: Sequence[Block], total: float) -> Setting:
    if blocks[0].has_classes:
        return setting
    weight = sum(block.weight[block.cuts[0] :].sum() for block in blocks)
    return setting._replace(knee=_KNEE * total / (weight or 1.0) + _NO_ERROR)


def _telling_share(by_row: Floats) -> float:
    """How many rows with normal residuals would fix the mean error as well, for each of these.

    Where a few rows make up the error, as between classes that barely overlap, the scales could
    be bent to suit just those, however many rows there are.
    """
    shares = (by_row + _NO_ERROR) / (by_row + _NO_ERROR).sum()
    return float(np.clip(3 / (shares @ shares) / len(by_row), 1 / 8, 1))


def descend(
    blocks: Sequence[Block],
    start: Setting,
    max_steps: int,
    strength: float | None = None,
    *,
    is_local: bool = False,
) -> Errors:
    """Improve the levels and the ridge, and the offsets if their prior's `strength` is given."""
    n_rows = sum(len(block.Y) for block in blocks)
    # The optimiser's units: the error moves slowly with the ridge, and with each of many offsets.
    offset_unit = 0.0 if strength is None else max(1.0, 0.3 * math.sqrt(len(start.offsets)))
    units, origin = _by_part(start, 2.0, 1.0, offset_unit), start.point
    is_free = (units > 0) & _may_move(start, is_local)
    visits: list[tuple[float, Errors]] = []
    share = 0.0

    def cost(move: Floats) -> tuple[float, Floats]:
        nonlocal share
        point = origin.copy()
        point[is_free] += move * units[is_free]
        found = assess(blocks, setting := start.at(point), with_gradient=True)
        total = found.by_row.sum() + _NO_ERROR * n_rows
        share = share or _telling_share(found.by_row)
        prior, slopes = _prior(setting, (strength or 0.0) / share)
        value = math.log(total) + prior / n_rows
        visits.append((value, found))
        gradient = (found.gradient / total + slopes / n_rows) * units
        # From the first value on, so that the optimiser's tolerance is a share of the error.
        return value - visits[0][0], gradient[is_free]

    ranges = _by_part(start, _LOG_RIDGE_RANGE, _RANGE, _RANGE)
    bounds = (ranges - origin[:, None])[is_free] / units[is_free, None]
    options = {"maxfun": max_steps, "ftol": _LEAST_GAIN, "maxls": 4}
    minimize(
        cost, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return min(visits, key=lambda visit: visit[0])[1]


def descend_stochastically(
    batches: Iterable[Sequence[Block]],
    n_steps: int,
    start: Setting,
    strength: float,
    n_rows: float,
    *,
    is_local: bool = False,
) -> Setting:
    """Adam (Kingma and Ba) on fresh blocks at every step, and the mean of its last third.

    Fresh blocks show new pairs of rows, so a few of them tell as much as many fixed ones. Each
    scale moves at the same pace, however faint its gradient is at first. The prior is weighed
    against `n_rows`.
    """
    point, ranges = start.point, _by_part(start, _LOG_RIDGE_RANGE, _RANGE, _RANGE)
    paces, points = _RATE * _by_part(start, 1.0, 0.5, 1.0), []
    paces *= _may_move(start, is_local)
    mean = square = np.zeros(len(point))
    total = share = 0.0
    for step, blocks in zip(range(1, n_steps + 1), batches, strict=False):
        found = assess(blocks, setting := start.at(point), with_gradient=True)
        now = np.array([(found.by_row + _NO_ERROR).sum(), _telling_share(found.by_row)])
        total, share = now if step == 1 else (now + np.array([total, share])) / 2
        start = with_knee(start, blocks, total)
        gradient = found.gradient / total + _prior(setting, strength / share)[1] / n_rows
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
        square = _MEMORY * square + (1 - _MEMORY) * gradient**2
        usual_size = np.sqrt(square / (1 - _MEMORY**step)) + 1 / n_rows
        move = mean / (1 - _MOMENTUM**step) / usual_size
        point = (point - paces * (1 - 0.6 * step / n_steps) * move).clip(*ranges.T)
        points.append(point)
    return start.at(np.mean(points[2 * n_steps // 3 :], axis=0))
