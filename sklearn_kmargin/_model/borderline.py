"""Training rows so near the margin that their fitted values cannot tell which side they are on.

A solver stops within tol of the optimum, and may leave many rows on the margin itself. Their
coefficients say whether they are margin errors. The model keeps those verdicts by fingerprint, so
that counting errors on the training rows gives the count of the fit.
"""

from typing import NamedTuple

import numpy as np

from .._solvers import Solutions
from .._utils.arrays import Floats, Mask, Matrix
from .._utils.fingerprints import fingerprints
from ..losses import Loss


def has_cost(loss: Loss, y: Floats, values: Floats, resolution: float | Floats) -> Mask:
    cost = loss.value(y, values)
    if loss.differentiable:
        return cost > 0
    # A kinked cost puts rows on the margin, and rounding must not make errors of their copies.
    # Where the tube has no width, the cost rises on both sides of such a row.
    beside = np.minimum(loss.value(y, values - resolution), loss.value(y, values + resolution))
    return (beside > 0) & (2 * cost >= beside)


def borderline_entries(solutions: Solutions, errors: Mask, resolution: float, tol: float) -> Mask:
    """The entries at which a value as good as the solver's could contradict `errors`."""
    stack, found = solutions.stack, np.zeros(len(errors), bool)
    changes = (-resolution, resolution) if stack.loss.differentiable else (0.0,)
    for change in changes if solutions.violation.max() <= resolution else (-tol, 0.0, tol):
        found |= has_cost(stack.loss, stack.y, solutions.fitted + change, resolution) != errors
    return found


class Verdicts(NamedTuple):
    keys: Floats  # ascending fingerprints
    shares: Floats  # of margin errors among the rows with each, since copies may differ

    @classmethod
    def of(cls, X: Matrix, y: Floats, weight: Floats, among: Mask, errors: Mask) -> "Verdicts":
        if not among[weight != 0].any():
            return cls(np.empty(0, np.uint64), np.empty(0))
        # A copy of a borderline row has its value, but may have had a clear verdict.
        rows = weight.nonzero()[0]
        every = fingerprints(X, y, rows)
        keys = np.unique(every[among[rows]])
        place = keys.searchsorted(every).clip(max=len(keys) - 1)
        rows, place = rows[is_copy := keys[place] == every], place[is_copy]
        total, wrong = (np.bincount(place, w[rows]) for w in (weight, weight * errors))
        return cls(keys, wrong / total)

    def applied(self, X: Matrix, y: Floats, errors: Mask) -> Floats:
        """`errors`, with the fit's verdict on each row that is one of the borderline rows."""
        if not len(self.keys):
            return errors
        keys = fingerprints(X, y, np.arange(len(y)))
        place = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, self.shares[place], errors)
