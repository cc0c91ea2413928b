"""Real targets: taming wild ones, and what another cost asks of a tuning by squared error."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._utils.arrays import Floats
from ..losses import Loss, SquaredError
from ..losses._links import Link

# Residuals are clipped at this many times their median size: three deviations, if they are normal.
_CLIP = 4.5
# Targets are wild if this share of the rows, at either end, makes up nearly all of the variance.
WILD_SHARE = 0.01
# Other costs than the square ask for the bulk of the targets, so the tuning sees only that.
_OUTSIDE_BULK = 0.1


class CostView(NamedTuple):
    residuals: Floats  # clipped
    # For a cost that is asymmetric, its slope on each row, scaled like the residuals. A column
    # that changes only the spread moves a quantile but not the mean, and shows up here alone.
    slopes: Floats
    lam_per_ridge: float


def tamed(y: Floats, share: float) -> Floats:
    """Each target, clipped far outside the range that holds all but `share` at either end."""
    if len(y) < 10:
        return y
    skipped = max(1, int(share * len(y)))
    low, high = np.partition(y, [skipped, -1 - skipped], axis=0)[[skipped, -1 - skipped]]
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return y.clip(low - reach, high + reach)


def bulk_of(loss: Loss, y: Floats) -> Floats:
    """The targets that least squares should see in place of this cost."""
    if loss._link is Link.LOG:
        return np.log(y + 0.25 * y.mean(axis=0))  # zeros stay near the rest
    return tamed(y, WILD_SHARE if type(loss) is SquaredError else _OUTSIDE_BULK)


def spread_of(y: Floats) -> Floats:
    return np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0)


def standardised_targets(loss: Loss, y: Floats) -> Floats:
    y = bulk_of(loss, y)
    return (y - np.median(y, axis=0)) / spread_of(y)


def _typical_size(residuals: Floats) -> float:
    sizes = np.abs(residuals - np.median(residuals))
    return float(np.median(sizes) or sizes.mean() or 1.0)


def view_of_cost(
    loss: Loss, y: Floats, fitted: Floats, residuals: Floats, spread: Floats
) -> CostView:
    """From a least-squares fit's left-out predictions of y, and its residuals over `spread`."""
    middle = np.median(residuals, axis=0)
    reach = _CLIP * np.array([*map(_typical_size, residuals.T)])
    residuals = residuals.clip(middle - reach, middle + reach)
    asymmetric, factors = [np.empty((len(y), 0))], []
    for own_y, own_fit, noise, unit in zip(y.T, fitted.T, residuals.std(0), spread, strict=True):
        if not _predicts_y(loss, own_y):
            continue
        slopes, curvature = _slopes(loss, own_y, own_fit)
        if slopes.std() > 0 and curvature > 0 and noise > 0:
            # The cost then acts as a square whose noise is the slope over the curvature.
            factors.append(slopes.var() / (curvature * (unit * noise) ** 2))
            if _is_asymmetric(loss, own_y, unit * noise):
                asymmetric.append(slopes[:, None] * (noise / slopes.std()))
    factor = np.exp(np.mean(np.log(factors))) if factors else 2.0
    return CostView(residuals, np.hstack(asymmetric), float(factor))


def shifted_costs(
    loss: Loss, y: Floats, predicted: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """For each target, the best shift under an asymmetric cost, and the cost then."""
    shifts = np.zeros(y.shape[1])
    for target, (own_y, own) in enumerate(zip(y.T, predicted.T, strict=True)):
        if _predicts_y(loss, own_y) and _is_asymmetric(loss, own_y, _typical_size(own_y - own)):
            shifts[target] = _best_shift(loss, own_y, own, weight)
    with np.errstate(all="ignore"):
        return shifts, np.nan_to_num(weight @ loss.value(y, predicted + shifts), nan=np.inf)


def _predicts_y(loss: Loss, y: Floats) -> bool:
    """Not so for a cost that predicts the logarithm of y, say."""
    with np.errstate(all="ignore"):  # a user's cost may not be defined for every prediction
        return loss._link is Link.IDENTITY and not loss.value(y, y).any()


def _is_asymmetric(loss: Loss, y: Floats, size: float) -> bool:
    with np.errstate(all="ignore"):
        return not np.allclose(loss.value(y, y + size), loss.value(y, y - size), 1e-3, 0)


def _best_shift(loss: Loss, y: Floats, fitted: Floats, weight: Floats) -> float:
    size, shares = _typical_size(y - fitted), weight / weight.sum()

    def cost(shift: float) -> float:
        return float(np.nan_to_num(shares @ loss.value(y, fitted + shift * size), nan=1e300))

    with np.errstate(all="ignore"):
        bounds = np.quantile(y - fitted, [0.002, 0.998]) / size
        return float(size * minimize_scalar(cost, bounds=bounds).x)


def _slopes(loss: Loss, y: Floats, fitted: Floats) -> tuple[Floats, float]:
    """At the best shift: the cost's slope on each row, and its mean curvature."""
    size = _typical_size(y - fitted)
    fitted = fitted + _best_shift(loss, y, fitted, np.ones(len(y)))
    with np.errstate(all="ignore"):
        below, slopes, above = (
            np.nan_to_num(loss.derivative(y, fitted + step), posinf=0, neginf=0)
            for step in (-size, 0, size)
        )
    return slopes, float(np.mean(above - below) / (2 * size))
