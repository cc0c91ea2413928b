"""Probabilities and sets, from left-out log-odds or log-probabilities."""

from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices, Mask
from .._utils.leave_out import LeaveOut
from .conformal import calibrating_rows
from .curve import Curve, fit_curve
from .sets import Judged, SetCalibration, calibrate_sets


class ClassCalibration(NamedTuple):
    """Both methods take scores as the model gives them, before the curve."""

    curve: Curve
    limits: SetCalibration

    def scores(self, scores: Floats) -> Floats:
        return self.curve.scores(scores)

    def sets(self, scores: Floats, coverage: float, per_class: bool = False) -> Mask:
        return Judged.of(self.scores(scores)).sets(self.limits.limits(coverage, per_class))

    def state(self) -> dict[str, Any]:
        return {"curve": self.curve._asdict(), "sets": self.limits.state()}

    @classmethod
    def of_state(cls, state: dict[str, Any]) -> "ClassCalibration":
        return cls(Curve(**state["curve"]), SetCalibration.of_state(state["sets"]))

    @classmethod
    def of_format_2(cls, sharpness: float, table: Floats) -> "ClassCalibration":
        return cls(Curve(np.empty(0), np.array([sharpness]), 0.0), SetCalibration.of_state(table))


def calibrate_classes(
    scores: Floats,
    labels: Indices,
    weight: Floats,
    leave_out: LeaveOut,
    class_weight: Floats | None = None,
) -> ClassCalibration:
    """`class_weight`, a factor for each class, sets the prior of the probabilities alone."""
    n_classes = 2 if scores.ndim == 1 else scores.shape[1]
    weighted = weight if class_weight is None else weight * class_weight[labels]
    rows = calibrating_rows(weighted, leave_out)
    curve = fit_curve(scores[rows], labels[rows], weighted[rows], leave_out.take(rows))
    is_live = np.bincount(labels, weighted, n_classes) > 0
    judged, weight = Judged.of(curve.scores(scores)), weight * is_live[labels]
    return ClassCalibration(curve, calibrate_sets(judged, labels, is_live, weight, leave_out))
