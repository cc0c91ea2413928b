"""The cells' support vectors and margin errors, gathered for the caller's rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._estimators.access import check_new, machine_in, model_of
from .._estimators.pipelines import through_head
from .._utils.arrays import Floats, Indices, Mask
from .clones import layers
from .heaps import Cell


def differs(y: Floats, other: Floats) -> Mask:
    """Which rows differ in any target."""
    return (y != other).reshape(len(y), -1).any(axis=1)


def _errors_at(estimator: BaseEstimator, point: Any, y: Floats) -> Mask:
    """Which of these targets, all at one point, are margin errors."""
    last, point = through_head(estimator, point)
    machine = machine_in(last)
    assert machine is not None
    model = model_of(machine)
    return model.has_cost(model.evaluate(check_new(last, point)).repeat(len(y), axis=0), y)


def gather_margins(
    estimators: list[Any],
    cells: list[Cell],
    take: Callable[[Indices], Any],
    y: Floats,
    weight: Floats,
) -> tuple[Indices, Indices, list[float]]:
    """The support vectors, the margin errors, and the shares of the errors by weight."""
    is_support, is_error = np.zeros((2, len(y)), bool)
    # The weight of the errors: in training, when left out, and that one's bounds.
    totals, total = np.zeros(4), 0.0
    for estimator, cell in zip(estimators, cells, strict=True):
        total += (own_weight := weight[cell.rows].sum())
        if cell.targets is not None:  # a zero has a cost under any positive prediction
            is_support[cell.rows] = is_error[cell.rows] = True
            totals += own_weight
            continue
        if estimator is None:
            totals[1:] += own_weight * (len(cell.rows) == 1)  # without it, its cell knows nothing
            continue
        model = layers(estimator)[-1]
        support = model.margin_errors_ if cell.has_one_basis_row else model.support_
        is_support[cell.chosen(support)] = is_error[cell.chosen(model.margin_errors_)] = True
        # The nu machines have no leave-one-out rate, and then neither have their cells.
        rates = model.train_margin_error_, getattr(model, "loo_margin_error_", np.nan)
        bounds = getattr(model, "loo_margin_error_bounds_", (np.nan, np.nan))
        totals += own_weight * np.array([*rates, *bounds])
        if cell.runs is None or machine_in(model) is None:
            continue
        # A target that is not its run's mean may lie on the other side of the margin.
        if len(moved := cell.rows[differs(y[cell.rows], cell.spread(cell.runs.y))]):
            totals -= weight[moved] @ is_error[moved]
            is_error[moved] = _errors_at(estimator, take(moved[:1]), y[moved])
            totals += weight[moved] @ is_error[moved]
            is_support[moved] |= is_error[moved]
    return is_support.nonzero()[0], is_error.nonzero()[0], np.clip(totals / total, 0, 1).tolist()
