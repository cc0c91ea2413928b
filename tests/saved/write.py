"""Store a small fitted model of each public estimator, with its outputs.

Run ``python tests/saved/write.py`` after adding an estimator or raising the format number. It
writes only the files that are missing: those of an earlier release must load for good.
"""

import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from sklearn_kmargin import (
    AutoKernelClassifier,
    AutoKernelRegressor,
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)
from sklearn_kmargin._utils.saving import FORMAT
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor
from sklearn_kmargin.kernel_ridge import KernelRidge
from sklearn_kmargin.losses import Hinge, HuberHinge
from sklearn_kmargin.preprocessing import CategoryReader, NumberScaler
from sklearn_kmargin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

GRID = {"lam": [0.3, 1.0]}
MODELS = {
    "classifier": KernelMarginClassifier(loss=2 * Hinge(power=2) + HuberHinge(), loo="approx"),
    "classifier_basis": KernelMarginClassifier(loss="log_loss", n_basis=5, random_state=0),
    "regressor": KernelMarginRegressor(loss="squared_error", loo="approx", clip=True),
    "svc": SVC(probability=True),
    "svc_sparse": SVC(kernel="poly", coef0=1.0),
    "svr": SVR(kernel="linear"),
    "svc_linear_sparse": SVC(kernel="linear"),
    "nu_svc": NuSVC(),
    "nu_svr": NuSVR(),
    "one_class": OneClassSVM(nu=0.3),
    "kernel_ridge": KernelRidge(kernel="rbf"),
    "regressor_several": KernelMarginRegressor(kernel="matern32", gamma=[0.5, 0.1], loo="local"),
    "auto_classifier": AutoKernelClassifier(),
    "auto_regressor": AutoKernelRegressor(),
    "auto_regressor_categories": AutoKernelRegressor(categorical_features=[1]),
    "auto_regressor_time": AutoKernelRegressor(time_feature=0, warm_start=True),
    "regressor_counts": KernelMarginRegressor(loss="poisson", linear_weight=[0.5, 0], loo="approx"),
    "number_scaler": NumberScaler(factor=np.array([2.0, 3.0])),
    "category_reader": CategoryReader(text=False),
    "margin_search": MarginErrorSearchCV(KernelMarginClassifier(), GRID),
    "kernel_search": KernelSearchCV(KernelMarginRegressor(), GRID),
    "holdout_search": HoldoutSearchCV(KernelMarginClassifier(), GRID, random_state=0),
    "cell_classifier": CellwiseClassifier(KernelMarginClassifier(), cell_size=9, random_state=0),
    "cell_regressor": CellwiseRegressor(KernelMarginRegressor(), cell_size=9, random_state=0),
}


def record(name, model):
    """The fitted model, and calls on it as (method, arguments, result)."""
    X, new = np.split(np.random.default_rng(0).normal(size=(22, 2)), [18])
    y = np.sin(X[:, 0]) + 0.1 * X[:, 1]
    if is_classifier(model):
        y = y.argsort().argsort() // 6
    if name.endswith("several"):
        y = np.column_stack([y, X[:, 1]])
    if name.endswith("counts"):
        y = np.exp(2 * y).round()
    if name.endswith("categories"):
        X[:, 1], new[:, 1] = X[:, 1].round(), new[:, 1].round()
    model.fit(sparse.csr_matrix(X) if name.endswith("sparse") else X, y)
    methods = "predict", "decision_function", "predict_proba", "predict_contributions", "transform"
    calls = [(method, (new,)) for method in methods]
    calls += [("margin_error", (new, y[:4])), ("margin_error_interval", ())]
    if name == "regressor":
        calls += [("predict", (new, True)), ("predict", (new, False, True, True))]
    if hasattr(model, "loo_score_"):
        calls += [("predict_interval", (new,)), ("predict_set", (new,))]
        calls += [("predict_quantiles", (new, [0.3, 0.6]))]
    return model, [(m, args, getattr(model, m)(*args)) for m, args in calls if hasattr(model, m)]


if __name__ == "__main__":
    for name, model in MODELS.items():
        path = Path(__file__).with_name(f"{name}.format{FORMAT}.pkl")
        if not path.exists():
            path.write_bytes(pickle.dumps(record(name, model), protocol=4))
