"""Real targets: taming wild ones, and what another cost asks of a tuning by squared error."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._utils.arrays import Floats
from ..losses import Loss

# Residuals are clipped at this many times their median size: three deviations, if they are normal.
_CLIP = 4.5


class CostView(NamedTuple):
    residuals: Floats  # clipped
    # For a cost that leans to one side, its slope on each row, scaled like the residuals. A column
    # that changes only the spread moves a quantile but not the mean, and shows up here alone.
    leanings: Floats
    lam_per_ridge: float


def tamed(y: Floats, share: float) -> Floats:
    """Each target, clipped far outside the range that holds all but `share` at either end."""
    if len(y) < 10:
        return y
    skipped = max(1, int(share * len(y)))
    low, high = np.partition(y, [skipped, -1 - skipped], axis=0)[[skipped, -1 - skipped]]
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return y.clip(low - reach, high + reach)


def mirrors_targets(left_out: Floats, y: Floats) -> bool:
    """Whether left-out predictions fall as their own targets rise, as the others' mean does.

    They then give away their residuals' size, which predictions for new rows do not.
    """
    left_out, y = left_out - left_out.mean(axis=0), y - y.mean(axis=0)
    return bool(np.any((left_out * y).mean(axis=0) < -0.1 * left_out.std(axis=0) * y.std(axis=0)))


def _typical_size(residuals: Floats) -> float:
    sizes = np.abs(residuals - np.median(residuals))
    return float(np.median(sizes) or sizes.mean() or 1.0)


def view_of_cost(
    loss: Loss, y: Floats, fitted: Floats, residuals: Floats, spread: Floats
) -> CostView:
    """From a least-squares fit's left-out predictions of y, and its residuals over `spread`."""
    middle, reach = (
        np.median(residuals, axis=0),
        _CLIP * np.array([*map(_typical_size, residuals.T)]),
    )
    residuals = residuals.clip(middle - reach, middle + reach)
    leanings, factors = [np.empty((len(y), 0))], []
    for own_y, own_fit, noise, unit in zip(y.T, fitted.T, residuals.std(0), spread, strict=True):
        with np.errstate(all="ignore"):
            if loss.value(own_y, own_y).any():
                continue  # it predicts something other than y, such as its logarithm
        slopes, curvature, leans = _slopes(loss, own_y, own_fit)
        if slopes.std() > 0 and curvature > 0 and noise > 0:
            # The cost then acts as a square whose noise is the slope over the curvature.
            factors.append(slopes.var() / (curvature * (unit * noise) ** 2))
            if leans:
                leanings.append(slopes[:, None] * (noise / slopes.std()))
    factor = np.exp(np.mean(np.log(factors))) if factors else 2.0
    return CostView(residuals, np.hstack(leanings), float(factor))


def _slopes(loss: Loss, y: Floats, fitted: Floats) -> tuple[Floats, float, bool]:
    """At the best common shift: the slopes, the mean curvature, and whether the cost leans."""
    size = _typical_size(y - fitted)

    def cost(shift: float) -> float:
        return float(np.nan_to_num(loss.value(y, fitted + shift * size).sum(), nan=1e300))

    with np.errstate(all="ignore"):  # a user's cost may not be defined for every prediction
        bounds = np.quantile(y - fitted, [0.005, 0.995]) / size
        fitted = fitted + size * minimize_scalar(cost, bounds=bounds).x
        below, slopes, above = (
            np.nan_to_num(loss.derivative(y, fitted + step), posinf=0, neginf=0)
            for step in (-size, 0, size)
        )
        leans = not np.allclose(loss.value(y, y + size), loss.value(y, y - size), 1e-3, 0)
    return slopes, float(np.mean(above - below) / (2 * size)), leans
