"""What can be learnt about a cost from its values and slopes alone."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._utils.arrays import EPS, Floats

Function: TypeAlias = Callable[[Floats, Floats], Floats]

# Distances from a target at which a cost is probed. They are uneven so as to miss round knots.
_DISTANCES = 1.013 * np.concatenate([np.geomspace(1e-6, 0.1, 16), np.linspace(0.15, 6, 64), [20]])
_OFFSETS = np.concatenate([-_DISTANCES[::-1], _DISTANCES])


def _probe(function: Function, y: float, t: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(function(np.full(len(t), y), t), dtype=np.float64)


def is_partially_insensitive(value: Function) -> bool:
    """Whether the cost is zero at two of the probes."""
    # Much nearer or farther probes would mistake rounding or underflow for a flat stretch.
    offsets = _OFFSETS[(np.abs(_OFFSETS) > 1e-3) & (np.abs(_OFFSETS) < 7)]
    return bool(np.count_nonzero(_probe(value, 1.0, 1.0 + offsets) == 0) > 1)


def is_differentiable(derivative: Function) -> bool:
    """Whether every rise of the slope between two probes shrinks as they close in on it."""
    low, high = 1.0 + _OFFSETS[:-1], 1.0 + _OFFSETS[1:]
    at_low, at_high = _probe(derivative, 1.0, low), _probe(derivative, 1.0, high)
    noise = 1e-9 * (np.abs(at_low) + np.abs(at_high))
    rises = []
    with np.errstate(invalid="ignore"):
        for _ in range(30):
            middle = (low + high) / 2
            at_middle = _probe(derivative, 1.0, middle)
            left = at_middle - at_low > at_high - at_middle
            low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
            high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
            rises.append(at_high - at_low)
        return not np.any((rises[-1] > noise) & (rises[-1] > 0.95 * rises[-20]))


def check_shape(name: str, value: Function, derivative: Function, y: Floats, scale: float) -> None:
    """Raise if a cost is visibly negative or not convex, or its slope is not that of its value."""
    for target in np.unique(np.sort(y)[np.linspace(0, len(y) - 1, 5).astype(int)]):
        t = np.unique(np.append(target + scale * _OFFSETS, 0.0137 * scale))
        values, slopes = _probe(value, target, t), _probe(derivative, target, t)
        if values.shape != t.shape or slopes.shape != t.shape:
            raise ValueError(f"{name}.value and .derivative must return one number for each row.")
        where = f"for y={target:g}"
        if np.isnan(values).any() or np.isnan(slopes[np.isfinite(values)]).any():
            raise ValueError(f"The loss {name} or its derivative is NaN {where}.")
        finite = np.isfinite(values) & np.isfinite(slopes)
        t, values, slopes = t[finite], values[finite], slopes[finite]
        if len(t) < 3:
            raise ValueError(f"The loss {name} or its derivative is infinite {where}.")
        rounding = 1e3 * EPS * (np.abs(values) + np.abs(t * slopes) + np.median(np.abs(values)))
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
    after, before = t + step, t - step
    return np.maximum(derivative(y, after) - derivative(y, before), 0) / (after - before)


def envelope(derivative: Function, y: Floats, v: Floats, tau: float) -> tuple[Floats, Floats]:
    """Slope and curvature at v of min over s of c(s) + (s - v)^2 / (2 tau)."""
    # s + tau c'(s) - v rises with slope >= 1, so its size at v also bounds the way to its root.
    reach = np.clip(tau * derivative(y, v), -1e100, 1e100)
    low, high = np.minimum(v, v - reach), np.maximum(v, v - reach)
    rounding = 4 * EPS * (np.abs(v) + np.abs(y)) + 1e-300
    rows, s = np.arange(len(v)), v - reach
    while len(rows := rows[high[rows] - low[rows] > rounding[rows]]):
        point = s[rows]
        excess = np.nan_to_num(point + tau * derivative(y[rows], point) - v[rows], nan=0.0)
        below = np.clip(np.minimum(point, point - excess), low[rows], high[rows])
        above = np.clip(np.maximum(point, point - excess), low[rows], high[rows])
        low[rows], high[rows], s[rows] = below, above, (below + above) / 2
        rounding[rows] = np.maximum(rounding[rows], 2 * EPS * np.abs(s[rows]))

    s, hair = (low + high) / 2, 1e6 * rounding
    before, after = derivative(y, s - hair), derivative(y, s + hair)
    stiffness = np.minimum(tau * np.maximum(after - before, 0) / (2 * hair), 1e100)
    slope = np.where(stiffness > 1, (v - s) / tau, derivative(y, s))
    return slope, stiffness / (1 + stiffness) / tau
