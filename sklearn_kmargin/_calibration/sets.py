"""Prediction sets: the classes whose nonconformity is no larger than most left-out rows' own."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices, Mask
from .._utils.checks import check_flag, check_number, warn
from .._utils.leave_out import LeaveOut
from .conformal import Ranking, calibrating_rows
from .scores import log_probabilities, winners

_LOWEST = -np.finfo(float).max


class Judged(NamedTuple):
    nonconformity: Floats  # how badly each class fits each row
    predicted: Indices

    @classmethod
    def of(cls, scores: Floats, has_probabilities: bool = True) -> "Judged":
        """By minus the log-probability, or else by the lag behind the best class."""
        scores, predicted = scores.astype(np.float64, copy=False), winners(scores)
        if has_probabilities:
            return cls(-log_probabilities(scores), predicted)
        if scores.ndim == 1:
            return cls(np.column_stack([scores, -scores]), predicted)
        lags = scores.max(axis=1, keepdims=True) - scores
        lags[np.arange(len(lags)), predicted] = -np.partition(lags, 1, axis=1)[:, 1]
        return cls(lags, predicted)

    def sets(self, limits: Floats) -> Mask:
        """No set is empty. Under one limit for all classes, each set holds the predicted class.

        Under a limit for each, that would cover a common class nearly always, whatever was asked.
        """
        sets = self.nonconformity <= limits
        rows = np.flatnonzero(~sets.any(axis=1)) if limits.ndim else np.arange(len(sets))
        sets[rows, self.predicted[rows]] = True
        return sets


class SetCalibration(NamedTuple):
    overall: Ranking
    by_class: list[Ranking | None]  # None for a class without weight; empty in format 2

    def state(self) -> dict[str, Any]:
        by_class = [each and tuple(each) for each in self.by_class]
        return {"overall": tuple(self.overall), "by_class": by_class}

    @classmethod
    def of_state(cls, state: dict[str, Any] | Floats) -> "SetCalibration":
        if not isinstance(state, dict):  # format 2 saved the values and weights as one array
            return cls(Ranking(*state), [])
        by_class = [each and Ranking(*each) for each in state["by_class"]]
        return cls(Ranking(*state["overall"]), by_class)

    def limits(self, coverage: float, per_class: bool) -> Floats:
        """The largest nonconformity that a set admits: one for all classes, or one for each."""
        check_number("coverage", coverage, above=0, below=1)
        check_flag("per_class", per_class)
        if not per_class:
            return np.array(self.overall.finite_bound(coverage))
        if not self.by_class:
            raise ValueError("This model was saved without what per_class needs. Fit it again.")
        limits = np.array([each.bound(coverage) if each else -math.inf for each in self.by_class])
        if len(scarce := np.flatnonzero(limits == math.inf)):
            warn(
                f"The classes at {scarce.tolist()} in classes_ have too few rows, or groups, for "
                f"coverage={coverage} within each class. They are in every set."
            )
        return limits


def calibrate_sets(
    judged: Judged, labels: Indices, is_live: Mask, weight: Floats, leave_out: LeaveOut
) -> SetCalibration:
    """`is_live` marks the classes that can be predicted."""
    own = judged.nonconformity[np.arange(len(labels)), labels]
    rows = calibrating_rows(weight, leave_out)

    def ranking(values: Floats, rows: Indices) -> Ranking:
        return Ranking.of(values[rows], weight[rows], leave_out.take(rows))

    by_class = [
        ranking(own, rows[labels[rows] == label]) if live else None
        for label, live in enumerate(is_live)
    ]
    # A row whose class won is covered under any limit.
    overall = ranking(np.where(judged.predicted == labels, _LOWEST, own), rows)
    return SetCalibration(overall, by_class)
