"""Fast kernel machines for scikit-learn: any convex cost, and leave-one-out from one fit."""

from importlib.util import find_spec as _find_spec

if _find_spec(f"{__name__}._utils._openmp") is None:
    raise ImportError(
        "sklearn_kmargin's compiled extensions are not built. In a source checkout, run "
        "'python -m pip install -e .' first. If the package is already installed, start Python "
        "outside the checkout, which hides the installed copy."
    )

from . import cells, kernel_ridge, losses, metrics, preprocessing, svm, theory
from . import onnx as onnx  # not in __all__, where it would hide the library of that name
from ._auto import AutoKernelClassifier, AutoKernelRegressor
from ._estimators import KernelMarginClassifier, KernelMarginRegressor
from ._search import HoldoutSearchCV, KernelSearchCV, MarginErrorSearchCV

__version__ = "0.3.1"
__all__ = [
    "AutoKernelClassifier",
    "AutoKernelRegressor",
    "HoldoutSearchCV",
    "KernelMarginClassifier",
    "KernelMarginRegressor",
    "KernelSearchCV",
    "MarginErrorSearchCV",
    "cells",
    "kernel_ridge",
    "losses",
    "metrics",
    "preprocessing",
    "svm",
    "theory",
]
