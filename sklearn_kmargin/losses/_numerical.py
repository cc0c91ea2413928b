"""What can be learnt about a cost from its values and slopes alone."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._utils.arrays import EPS, Floats

Function: TypeAlias = Callable[[Floats, Floats], Floats]

# Distances from a target at which a cost is probed. They are uneven so as to miss round knots.
_DISTANCES = 1.013 * np.concatenate([np.geomspace(1e-6, 0.1, 16), np.linspace(0.15, 6, 64), [20]])
_OFFSETS = np.concatenate([-_DISTANCES[::-1], _DISTANCES])
# A kink lies wherever the units of y put it.
_FAR = 1.013 * np.geomspace(40, 1e6, 16)
_WIDE_OFFSETS = np.concatenate([-_FAR[::-1], _OFFSETS, _FAR])
_POINTS_PER_CALL = 2048
# Larger values count as infinite, since their chords could overflow.
_LARGEST_PROBE = 1e280


def _probe(function: Function, y: float | Floats, t: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(function(np.full(len(t), y), t), dtype=np.float64)


def is_partially_insensitive(value: Function, derivative: Function) -> bool:
    """Whether the cost is zero at two of the probes."""
    # A value can round to zero where the slope does not. Farther out, both would underflow.
    t = 1.0 + _OFFSETS
    is_flat = (_probe(value, 1.0, t) == 0) & (_probe(derivative, 1.0, t) == 0)
    return bool(np.count_nonzero(is_flat) > 1)


def is_differentiable(derivative: Function) -> bool:
    """Whether every rise of the slope between two probes shrinks as they close in on it."""
    y = np.repeat([-1.0, 1.0], len(_WIDE_OFFSETS) - 1)
    low, high = y + np.tile(_WIDE_OFFSETS[:-1], 2), y + np.tile(_WIDE_OFFSETS[1:], 2)
    at_low, at_high = _probe(derivative, y, low), _probe(derivative, y, high)
    noise = 1e-9 * np.abs(at_low) + 1e-9 * np.abs(at_high)
    rises = []
    with np.errstate(all="ignore"):
        for _ in range(30):
            middle = (low + high) / 2
            at_middle = _probe(derivative, y, middle)
            left = at_middle - at_low > at_high - at_middle
            low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
            high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
            rises.append(at_high - at_low)
        return not np.any((rises[-1] > noise) & (rises[-1] > 0.95 * rises[-20]))


def _overflows(function: Function, y: float, t: Floats) -> bool:
    try:
        with np.errstate(all="ignore", over="raise"):
            function(np.full(len(t), y), t)
    except FloatingPointError:
        return True
    return False


def check_shape(name: str, value: Function, derivative: Function, y: Floats, scale: float) -> None:
    """Raise if a cost is visibly negative or not convex, or its slope is not that of its value."""
    for target in np.unique(np.sort(y)[np.linspace(0, len(y) - 1, 5).astype(int)]):
        t = np.unique(np.append(target + scale * _OFFSETS, 0.0137 * scale))
        # A cost with a link overflows far from zero, where its predictions have no cause to be.
        if overflows := _overflows(value, target, t) or _overflows(derivative, target, t):
            t = np.union1d(t, _OFFSETS)
        values, slopes = _probe(value, target, t), _probe(derivative, target, t)
        if values.shape != t.shape or slopes.shape != t.shape:
            raise ValueError(f"{name}.value and .derivative must return one number for each row.")
        where = f"for y={target:g}"
        has_nan = np.isnan(values).any() or np.isnan(slopes[np.isfinite(values)]).any()
        if has_nan and not overflows:
            raise ValueError(f"The loss {name} or its derivative is NaN {where}.")
        finite = (np.abs(values) < _LARGEST_PROBE) & (np.abs(slopes) < _LARGEST_PROBE)
        t, values, slopes = t[finite], values[finite], slopes[finite]
        if len(t) < 3:
            raise ValueError(f"The loss {name} or its derivative is infinite {where}.")
        typical = np.median(np.abs(values))
        # A formula that cancels, as sqrt(1 + r^2) - 1 does, moves in steps of its least value.
        grain = 4 * values[values > 0].min(initial=1e-5 * typical)
        rounding = grain + 1e3 * EPS * (np.abs(values) + np.abs(t * slopes) + typical)
        if (values < -rounding).any():
            raise ValueError(f"The loss {name} is negative {where}; a cost must be at least 0.")
        chords = np.diff(values) / np.diff(t)
        slack = 2 * rounding[1:] / np.diff(t) + 1e-6 * np.abs(chords)
        if (np.diff(chords) < -slack[1:] - slack[:-1]).any():
            raise ValueError(f"The loss {name} is not convex in the prediction {where}.")
        if ((chords < slopes[:-1] - slack) | (chords > slopes[1:] + slack)).any():
            raise ValueError(
                f"{name}.derivative is not the slope of {name}.value {where}. It must be dc/dt, "
                "the derivative in the prediction t."
            )


def secant_curvature(derivative: Function, y: Floats, t: Floats) -> Floats:
    step = 1e-6 * (np.abs(y - t) + 1e-3 * (np.abs(y) + np.abs(t))) + 1e-100
    with np.errstate(over="ignore", invalid="ignore"):
        before, after = derivative(y, t - step), derivative(y, t + step)
        # If t is on another scale than y, as under a link, a step in units of y is far too long.
        own_step = 1e-6 * (1 + np.abs(t))
        is_long = (step > 1e3 * own_step) & ~(after - before < 1e-4 * np.abs(before))
        if is_long.any():
            step = np.where(is_long, own_step, step)
            before, after = derivative(y, t - step), derivative(y, t + step)
    return np.maximum(after - before, 0) / ((t + step) - (t - step))


def envelope(derivative: Function, y: Floats, v: Floats, tau: float) -> tuple[Floats, Floats]:
    """Slope and curvature at v of min over s of c(s) + (s - v)^2 / (2 tau)."""
    # The best s is v - tau c'(s), which falls as s rises: so it lies between any s and that value.
    reach = np.clip(tau * derivative(y, v), -1e100, 1e100)
    low, high = np.minimum(v, v - reach), np.maximum(v, v - reach)
    rounding = 4 * EPS * (np.abs(v) + np.abs(y)) + 1e-300
    rows, points = np.arange(len(v)), (v - reach)[None]
    while len(rows):
        slopes = derivative(np.tile(y[rows], len(points)), points.ravel()).reshape(points.shape)
        beyond = v[rows] - tau * slopes
        beyond = np.where(np.isnan(beyond), points, beyond)
        low[rows] = np.minimum(points, beyond).max(axis=0).clip(low[rows], high[rows])
        high[rows] = np.maximum(points, beyond).min(axis=0).clip(low[rows], high[rows])
        rounding[rows] = np.maximum(rounding[rows], EPS * np.abs(low[rows] + high[rows]))
        rows = rows[high[rows] - low[rows] > rounding[rows]]
        # Few rows can be probed at many points for the price of one call.
        shares = np.linspace(0, 1, min(129, 3 + _POINTS_PER_CALL // (len(rows) + 1)))[:, None]
        points = low[rows] + shares * (high[rows] - low[rows])

    s, hair = (low + high) / 2, 1e6 * rounding
    before, after = derivative(y, s - hair), derivative(y, s + hair)
    stiffness = np.minimum(tau * np.maximum(after - before, 0) / (2 * hair), 1e100)
    slope = np.where(stiffness > 1, (v - s) / tau, derivative(y, s))
    return slope, stiffness / (1 + stiffness) / tau
