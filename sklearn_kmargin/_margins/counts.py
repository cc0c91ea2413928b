"""Which rows are margin errors, in the fit and when they are left out.

A row with positive cost in the fit has positive cost when left out, or the refit would be a better
fit. A row without a coefficient leaves the fit as it is, unless it bounds the intercept. For a
differentiable cost nothing lies between the two (Kowalczyk, Lemma 2.3).
"""

from typing import Any, NamedTuple

import numpy as np

from .._solvers import Costs, Solutions, Stack
from .._utils.arrays import Floats, Mask
from .dependence import irreplaceable_entries


class MarginRows(NamedTuple):
    support: Mask
    errors: Mask  # in the fit
    certain: Mask  # to be errors when left out
    possible: Mask
    movable: Mask  # their absence may change the fit


def resolution(costs: Costs, violation: Any, tol: float) -> Any:
    """How close to the margin a fitted value must be to count as on it."""
    floor = 1e-9 * costs.scale + 1e-14 * abs(costs.centre)
    return np.maximum(np.minimum(1.01 * violation, tol), floor)


def on_margin(costs: Costs, fitted: Floats, distance: float | Floats) -> tuple[Mask, Mask]:
    """The rows that have zero cost somewhere within `distance`, and those that also have more."""
    return _on_margin(costs, fitted, distance, *costs.coef_range(fitted, distance))


def _on_margin(
    costs: Costs, fitted: Floats, distance: float | Floats, low: Floats, high: Floats
) -> tuple[Mask, Mask]:
    steepest, cost = np.maximum(-low, high), costs.cost_weight * costs.loss.value(costs.y, fitted)
    reaches_zero = (low <= 0) & (high >= 0) & (cost <= 2 * distance * steepest)
    return reaches_zero, reaches_zero & (steepest > 0)


def margin_rows(solutions: Solutions, tol: float) -> MarginRows:
    stack, coef, fitted = solutions.stack, solutions.coef, solutions.fitted
    support, distance = coef != 0, stack.spread(resolution(stack, solutions.violation, tol))
    low, high = stack.coef_range(fitted, distance)
    room = _intercept_room(solutions, (low < coef) & (coef < high) & support)
    is_loose = ~np.isnan(room[:, 0])
    if not stack.loss.differentiable:
        costless, near = _on_margin(stack, fitted, distance, low, high)
        at_bound = np.abs(coef) >= (1 - 1e-9) * np.where(coef > 0, high, -low)
        errors = ~costless | (near & support & at_bound)
        # A refit in which the row had no cost would solve the full problem without it.
        tradable = near if stack.box else near | _on_kink(stack, fitted, distance)
        tradable = tradable & stack.spread(solutions.is_regular & ~is_loose)
        certain = ~costless | (support & irreplaceable_entries(stack, tradable))
    elif solutions.is_regular.all():
        errors = certain = support
    else:
        costless, near = _on_margin(stack, fitted, distance, low, high)
        errors = certain = np.where(
            stack.spread(solutions.is_regular), support, ~costless | (near & support)
        )

    possible = movable = support | certain
    for side, sign in enumerate((-1, 1)) if is_loose.any() else ():
        # The rows without a coefficient that stop the intercept at this end of its range.
        has_end = np.isfinite(room[:, side])
        beyond = stack.spread(np.where(has_end, room[:, side], 0.0)) + 2 * sign * distance
        slope = stack.loss.derivative(stack.y, fitted + beyond)
        bounding = (sign * slope > 0) & ~support & stack.spread(has_end)
        # Of rows tied for an end, the others still hold it.
        movable, possible = movable | bounding, possible | _heaviest(stack, bounding)
    return MarginRows(support, errors, certain, possible, movable)


def _on_kink(costs: Costs, fitted: Floats, distance: float | Floats) -> Mask:
    """The rows at which the slope rises about as much within `distance` as within more."""
    (low, high), (lower, higher) = (costs.coef_range(fitted, k * distance) for k in (1, 4))
    with np.errstate(invalid="ignore"):  # a hard margin's slope is infinite
        return 2 * (high - low) > higher - lower + 1e-9 * np.abs(high)


def _intercept_room(solutions: Solutions, pins: Mask) -> Floats:
    """How far down and up each intercept could move; NaN where a support vector pins it."""
    stack = solutions.stack
    room = solutions.intercept_range - solutions.intercept[:, None]
    if stack.fit_intercept:
        room[np.isnan(room[:, 0]) & solutions.is_regular & ~stack.any(pins)] = 0
    return room


def _heaviest(stack: Stack, among: Mask) -> Mask:
    """One entry of the greatest weight in each problem."""
    entries = among.nonzero()[0]
    entries = entries[np.argsort(-stack.weight[entries], kind="stable")]
    _, firsts = np.unique(np.searchsorted(stack.bounds, entries, side="right"), return_index=True)
    chosen = np.zeros(len(among), bool)
    chosen[entries[firsts]] = True
    return chosen


def refit_errors(solutions: Solutions, rows: MarginRows, left_out: Floats, tol: float) -> Mask:
    """The margin errors among exact leave-one-out values. A row on the margin is none."""
    stack = solutions.stack
    costless, _ = on_margin(
        stack, left_out, stack.spread(resolution(stack, solutions.violation, tol))
    )
    return rows.certain | (rows.movable & ~costless)
