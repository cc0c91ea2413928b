"""Each public estimator in a quick setting, and a small data set for it."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor
from sklearn_kmargin.svm import SVC, SVR


def _search(cls, machine, **settings):
    return lambda **params: cls(machine(**params), {"lam": [0.3, 1.0]}, **settings)


def _cells(cls, machine):
    return lambda **params: cls(machine(**params), cell_size=30, random_state=0)


# Each takes the parameters of the kernel machine.
CLASSIFIERS = {
    "classifier": KernelMarginClassifier,
    "svc": SVC,
    "margin_search": _search(MarginErrorSearchCV, KernelMarginClassifier),
    "kernel_search": _search(KernelSearchCV, KernelMarginClassifier),
    "holdout_search": _search(HoldoutSearchCV, KernelMarginClassifier, random_state=0),
}
REGRESSORS = {
    "regressor": KernelMarginRegressor,
    "svr": SVR,
    "regression_search": _search(KernelSearchCV, KernelMarginRegressor),
}
ESTIMATORS = CLASSIFIERS | REGRESSORS
# Cells cut a table of numbers, and have no single kernel expansion.
WITH_CELLS = ESTIMATORS | {
    "cell_classifier": _cells(CellwiseClassifier, KernelMarginClassifier),
    "cell_regressor": _cells(CellwiseRegressor, KernelMarginRegressor),
}


def for_each(makers, *names):
    names = names or list(makers)
    return pytest.mark.parametrize("make", [makers[name] for name in names], ids=names)


every_estimator = for_each(ESTIMATORS)
cells_too = for_each(WITH_CELLS)
every_classifier = for_each(CLASSIFIERS)
every_machine = for_each(ESTIMATORS, "classifier", "svc", "regressor", "svr")


def base_data(model, n=80, n_classes=2, n_features=3):
    """Normal features, and a noisy function of the first as the model's kind of target."""
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(n, n_features)), 0.3 * rng.normal(size=n)
    if not is_classifier(model):
        return X, np.sin(X[:, 0]) + noise
    return X, np.digitize(X[:, 0] + noise, np.linspace(-1.5, 1.5, n_classes + 1)[1:-1])


def values(model, X):
    """The real-valued output."""
    return getattr(model, "decision_function", model.predict)(X)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix
