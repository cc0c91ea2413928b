"""The default searches, which walk: their CPU time, and how well they choose."""

import math
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from datasets import load
from measure import geometric_mean, main, print_row, race
from selection import has_classes, load_all, split
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from sklearn_kmargin import (
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

REGRESSIONS = ["california", "abalone", "airfoil", "concrete", "diamonds"]
CLASSIFICATIONS = ["adult", "banana", "ionosphere", "magic", "pima", "sonar", "spambase"]
NAMES = [*REGRESSIONS, *CLASSIFICATIONS, "vehicle", "letter"]


def data_sets(folder):
    if folder is None:
        yield from load_all(None)
        return
    for name in NAMES:
        with np.load(Path(folder, f"{name}.npz")) as data:
            yield name, data["X"], data["y"]


def splits(X, y, most_rows):
    """Small sets are split three times."""
    n_splits = 3 if min(most_rows, 2 * len(y) // 3) < 1100 else 1
    return [split(X, y, seed, most_rows, 3000) for seed in range(n_splits)]


def machine(y):
    return KernelMarginClassifier() if has_classes(y) else KernelMarginRegressor()


def trial(model, X, y, X_test, y_test):
    """CPU seconds, and the error rate or the root mean square error."""
    began = time.process_time()
    model.fit(X, y)
    seconds, predicted = time.process_time() - began, model.predict(X_test)
    if has_classes(y):
        return seconds, float(np.mean(predicted != y_test))
    return seconds, math.sqrt(np.mean((predicted - y_test) ** 2))


def compare(make, parts):
    return np.mean([trial(make(*part[:2]), *part) for part in parts], axis=0)


def booster(X, y):
    return HistGradientBoostingClassifier() if has_classes(y) else HistGradientBoostingRegressor()


@cache
def walked(folder):
    """On one thread, since idle threads spin and would count as CPU time."""
    with threadpool_limits(1):
        return {
            name: compare(lambda X, y: KernelSearchCV(machine(y)), splits(X, y, 3000))
            for name, X, y in data_sets(folder)
        }


def boosting(folder):
    """CPU seconds of KernelSearchCV on up to 3000 rows, against HistGradientBoosting"""
    print_row("data", "seconds", "boosting's", "test error", "boosting's")
    table = []
    for name, X, y in data_sets(folder):
        with threadpool_limits(1):
            table.append(
                np.column_stack([walked(folder)[name], compare(booster, splits(X, y, 3000))])
            )
        print_row(name, *table[-1].ravel().tolist())
    seconds, errors = np.swapaxes(table, 0, 1)
    print_row("time over boosting's, in all", seconds[:, 0].sum() / seconds[:, 1].sum())
    print_row("the same, geometric mean", geometric_mean(seconds[:, 0] / seconds[:, 1]))
    print_row("error over boosting's", geometric_mean(errors[:, 0] / errors[:, 1]))


def sweep(folder):
    """The walk's test error, against that of a whole grid of 6 gamma by 11 lam"""

    def swept(X, y):
        return KernelSearchCV(machine(y), {"gamma": 4.0 ** np.arange(-3, 3) / X.shape[1] / X.var()})

    print_row("data", "test error", "the grid's")
    ratios = []
    for name, X, y in data_sets(folder):
        ours, theirs = walked(folder)[name][1], compare(swept, splits(X, y, 3000))[1]
        print_row(name, ours, theirs)
        ratios.append(ours / theirs if theirs else 1.0)
    print_row("error over the grid's", geometric_mean(ratios))


def margin_time(folder):
    """MarginErrorSearchCV on all rows, against one fit of scikit-learn's SVC or SVR"""
    print_row("data", "seconds", "one fit's", "ratio")
    for name in ("magic", "california"):
        X, y = load(name, folder)
        models = {
            "ours": MarginErrorSearchCV(machine(y)),
            "peer": SVC() if has_classes(y) else SVR(),
        }
        runs = {key: lambda m=model, X=X, y=y: m.fit(X, y) for key, model in models.items()}
        seconds = race(runs, repeats=1)[0]
        print_row(name, seconds["ours"], seconds["peer"], seconds["ours"] / seconds["peer"])


def margin_error(folder):
    """Test error of MarginErrorSearchCV on 700 rows, over that of the best leave-one-out lam"""
    makers = {
        "walk": lambda X, y: MarginErrorSearchCV(machine(y)),
        "whole path": lambda X, y: MarginErrorSearchCV(machine(y), {}),
        "best": lambda X, y: KernelSearchCV(machine(y), {}),
    }
    print_row("data", *makers)
    ratios = {"classes": [], "targets": []}
    for name, X, y in data_sets(folder):
        errors = np.array([compare(make, splits(X, y, 700))[1] for make in makers.values()])
        print_row(name, *errors.tolist())
        if errors.all():  # a small test set may be classified without a mistake
            ratios["classes" if has_classes(y) else "targets"].append(errors[:2] / errors[2])
    for task, rows in ratios.items():
        print_row(
            f"over the best, {task}", *(f"{geometric_mean(r):.3f}" for r in np.transpose(rows))
        )


def precise(folder):
    """RMSE on 400 rows of a smooth function with noise 0.001"""
    print_row("features", "KernelSearchCV", "GaussianProcessRegressor")
    process = GaussianProcessRegressor(1.0 * RBF() + WhiteKernel(1e-4, (1e-10, 1)))
    for n_features in (1, 2, 3):
        rng = np.random.default_rng(0)
        X = rng.uniform(-2, 2, size=(2400, n_features))
        y = np.sin(2 * X[:, 0]) + np.cos(X[:, -1]) * X[:, n_features // 2] / 2
        part = X[:400], y[:400] + 0.001 * rng.normal(size=400), X[400:], y[400:]
        models = KernelSearchCV(KernelMarginRegressor()), process
        print_row(n_features, *(trial(model, *part)[1] for model in models))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The best (lam|gamma)|.*overfits")
    parts = boosting, margin_time, margin_error, precise, sweep
    main(__doc__, {part.__name__: part for part in parts})
