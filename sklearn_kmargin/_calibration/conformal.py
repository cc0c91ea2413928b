"""Conformal prediction: a new row's nonconformity ranks among the left-out ones like any other."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._utils.arrays import Floats, Indices
from .._utils.checks import warn
from .._utils.leave_out import LeaveOut

# This many rows fix a coverage to within about half a percentage point.
CALIBRATION_ROWS = 8192


def calibrating_rows(weight: Floats, leave_out: LeaveOut) -> Indices:
    """The rows with weight whose left-out values were made as a new row's will be."""
    is_live = weight > 0
    is_like_new = is_live & leave_out.like_new_rows(len(weight))
    return (is_like_new if is_like_new.any() else is_live).nonzero()[0]


def _group_size(leave_out: LeaveOut) -> float:
    """The size of the average row's group."""
    if leave_out.labels is None or not len(leave_out.labels):
        return 1.0
    return float(np.bincount(leave_out.labels)[leave_out.labels].mean())


def intraclass_correlation(values: Floats, leave_out: LeaveOut) -> float:
    """How alike two values of one group or stretch are, by their ranks: from 0 to 1."""
    if leave_out.labels is None or not 1 < (size := _group_size(leave_out)) < len(values):
        return 0.0
    ranks = rankdata(values) - (len(values) + 1) / 2
    between = np.sum(np.bincount(leave_out.labels, ranks) ** 2) / (ranks @ ranks or 1.0)
    # The groups' sums are taken about their own mean, which uses up the share of one group.
    return float(np.clip((between / (1 - size / len(values)) - 1) / (size - 1), 0, 1))


def design_effect(values: Floats, leave_out: LeaveOut) -> float:
    """How many of these rows are worth one independent row (Kish, "Survey Sampling")."""
    return 1 + (_group_size(leave_out) - 1) * intraclass_correlation(values, leave_out)


class Ranking(NamedTuple):
    """Left-out values in ascending order. As a plain tuple, it is its own saved state."""

    values: Floats
    weight: Floats
    design_effect: float = 1.0

    @classmethod
    def of(cls, values: Floats, weight: Floats, leave_out: LeaveOut) -> "Ranking":
        order = values.argsort()
        return cls(values[order], weight[order], design_effect(values, leave_out))

    def bound(self, coverage: float) -> float:
        """What a new value stays under with this probability; infinite if the rows are too few.

        The new row counts as one more independent row of average weight.
        """
        if not len(self.values):
            return math.inf
        cumulative = self.weight.cumsum()
        needed = coverage * (cumulative[-1] + self.design_effect * self.weight.mean())
        rank = int(cumulative.searchsorted(needed * (1 - 1e-12)))
        return float(self.values[rank]) if rank < len(self.values) else math.inf

    def finite_bound(self, coverage: float) -> float:
        """As `bound`, but if the rows are too few it is the largest value, with a warning."""
        if math.isinf(found := self.bound(coverage)):
            self.warn_of_few(f"coverage={coverage}")
            return float(self.values[-1])
        return found

    def warn_of_few(self, purpose: str) -> None:
        n, worth = len(self.values), round(len(self.values) / self.design_effect)
        alike = f", which in their groups are worth {worth} independent ones," if worth < n else ""
        warn(
            f"{n} rows{alike} are too few for {purpose}. The result uses the largest "
            "leave-one-out residual, and may cover less."
        )
