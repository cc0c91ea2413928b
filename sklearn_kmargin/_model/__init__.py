"""A prepared problem and lam go in, and a fitted model comes out as values. No estimator is known.

`Targets` and X make a `Training`; `fit_model` makes a `Fit` of that; and the fit's `Model` answers
for new rows, through its `Expansion` (raw values) and its readout (what the values mean).
"""

from .expansion import Expansion
from .fit import Fit, Margins, fit_model
from .layout import Layout, Subproblems
from .model import LeftOutRows, Model
from .readout import ClassReadout, TargetReadout
from .training import Options, Targets, Training, prepare

__all__ = [
    "ClassReadout",
    "Expansion",
    "Fit",
    "Layout",
    "LeftOutRows",
    "Margins",
    "Model",
    "Options",
    "Subproblems",
    "TargetReadout",
    "Targets",
    "Training",
    "fit_model",
    "prepare",
]
