"""Probabilities, sets, intervals and quantiles for new rows, from left-out values.

The values come as arrays, from a machine, from cells or from anywhere else. What is returned has a
`state()` of arrays and plain values, which estimators save, and from which `of_state` rebuilds it.
"""

from .classes import ClassCalibration, calibrate_classes
from .scores import log_probabilities, probabilities, winners
from .sets import Judged, SetCalibration, calibrate_sets
from .targets import TargetCalibration, calibrate_targets

__all__ = [
    "ClassCalibration",
    "Judged",
    "SetCalibration",
    "TargetCalibration",
    "calibrate_classes",
    "calibrate_sets",
    "calibrate_targets",
    "log_probabilities",
    "probabilities",
    "winners",
]
