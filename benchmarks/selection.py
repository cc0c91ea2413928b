"""How well the searches choose, and how good the intervals and probabilities from one fit are.

    python benchmarks/selection.py [FOLDER] [--splits 5]

FOLDER holds .npz files with keys X and y; an integer y means classes. Without it, data sets that
come with scikit-learn are used.
"""

import argparse
import math
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

TRAIN_ROWS, TEST_ROWS = 250, 2000
# With more classes than this, so few training rows leave too few of each for five folds.
MAX_CLASSES = 5
COVERAGE = 0.9


def load_all(folder):
    if folder is None:
        yield "breast_cancer", *datasets.load_breast_cancer(return_X_y=True)
        yield "wine", *datasets.load_wine(return_X_y=True)
        yield "moons", *datasets.make_moons(2000, noise=0.3, random_state=0)
        yield "diabetes", *datasets.load_diabetes(return_X_y=True)
        yield "friedman", *datasets.make_friedman1(2000, noise=1.0, random_state=0)
        return
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as data:
            if not (has_classes(y := data["y"]) and len(np.unique(y)) > MAX_CLASSES):
                yield path.stem, data["X"], y


def has_classes(y):
    return y.dtype.kind in "iub"


def split(X, y, seed, most_rows=TRAIN_ROWS, test_rows=TEST_ROWS):
    """Training and test rows, with features and real targets standardised on the former."""
    n_train = min(most_rows, 2 * len(y) // 3)
    X_train, X_test, y_train, y_test = train_test_split(
        X.astype(float),
        y if has_classes(y) else y.astype(float),
        train_size=n_train,
        test_size=min(test_rows, len(y) - n_train),
        stratify=y if has_classes(y) else None,
        random_state=seed,
    )
    if not has_classes(y):
        y_train, y_test = ((part - y_train.mean()) / y_train.std() for part in (y_train, y_test))
    scaler = StandardScaler().fit(X_train)
    return scaler.transform(X_train), y_train, scaler.transform(X_test), y_test


def searches(X, y, seed):
    """Each with its defaults. The rival sweeps the range in which KernelSearchCV starts."""
    grid = {"C": np.logspace(-2, 3, 11), "gamma": 4.0 ** np.arange(-3, 3) / (X.shape[1] * X.var())}
    if has_classes(y):
        model, rival = KernelMarginClassifier(), GridSearchCV(SVC(), grid)
    else:
        model = KernelMarginRegressor()
        rival = GridSearchCV(SVR(), grid, scoring="neg_mean_squared_error")
    return {
        "GridSearchCV": rival,
        "Kernel": KernelSearchCV(model),
        "Kernel, cv=5": KernelSearchCV(model, cv=5),
        "Holdout": HoldoutSearchCV(model, random_state=seed),
        "MarginError": MarginErrorSearchCV(model),
        "MarginError, one_se": MarginErrorSearchCV(model, rule="one_se"),
    }


def intervals(search, X, y, X_test, y_test):
    """Ours from all rows; split conformal tunes and fits on half and calibrates on the rest."""
    model = KernelMarginRegressor(loo="approx", **search.best_params_).fit(X, y)
    low, high = model.predict_interval(X_test, COVERAGE).T
    half = len(y) // 2
    rival = KernelSearchCV(KernelMarginRegressor()).fit(X[:half], y[:half])
    residuals = np.sort(np.abs(y[half:] - rival.predict(X[half:])))
    radius = residuals[math.ceil(COVERAGE * (len(residuals) + 1)) - 1]
    return {
        "coverage": np.mean((low <= y_test) & (y_test <= high)),
        "conformal coverage": np.mean(np.abs(y_test - rival.predict(X_test)) <= radius),
        "width": np.mean(high - low),
        "conformal width": 2 * radius,
    }


def log_losses(X, y, X_test, y_test):
    models = {
        "CalibratedClassifierCV": CalibratedClassifierCV(SVC(), ensemble=False),
        "probability=True": KernelMarginClassifier(probability=True),
    }
    return {name: log_loss(y_test, m.fit(X, y).predict_proba(X_test)) for name, m in models.items()}


def measure(X, y, X_test, y_test, seed):
    """One split's figures, by table and column."""
    fitted, errors, margin_errors, seconds = searches(X, y, seed), {}, {}, {}
    for name, search in fitted.items():
        began = time.process_time()
        search.fit(X, y)
        seconds[name] = time.process_time() - began
        predicted = search.predict(X_test)
        if has_classes(y):
            errors[name] = 100 * np.mean(predicted != y_test)
        else:
            errors[name] = math.sqrt(np.mean((predicted - y_test) ** 2))
        if hasattr(search, "margin_error"):
            margin_errors[name] = 100 * search.margin_error(X_test, y_test)
    if has_classes(y):
        return {
            "Test error, %": errors,
            "Test margin errors, classes, %": margin_errors,
            "CPU seconds a search, classes": seconds,
            "Log loss": log_losses(X, y, X_test, y_test),
        }
    return {
        "Test RMSE / sd(y)": errors,
        "Test margin errors, regression, %": margin_errors,
        "CPU seconds a search, regression": seconds,
        f"{COVERAGE:.0%} intervals": intervals(fitted["Kernel"], X, y, X_test, y_test),
    }


def show(title, table):
    """Print means over the splits, then over the sets."""
    columns = list(next(iter(table.values()))[0])
    values = np.array([[list(row.values()) for row in rows] for rows in table.values()])
    lines = dict(zip(table, values.mean(axis=1), strict=True)) | {"mean": values.mean(axis=(0, 1))}
    if title.startswith(("Test", "Log")) and values.shape[1] > 1:
        # Of the mean's difference from the first column, over splits of these same sets.
        variances = (values - values[..., :1]).var(axis=1, ddof=1) / values.shape[1]
        lines["paired s.e."] = np.sqrt(variances.sum(axis=0)) / len(values)
    digits, widths = 2 if title.endswith("%") else 3, [max(len(name), 6) + 2 for name in columns]
    print(f"\n{title}\n{'':14}" + "".join(map(str.rjust, columns, widths)))
    for name, line in lines.items():
        print(f"{name:14}" + "".join(map(str.rjust, (f"{v:.{digits}f}" for v in line), widths)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of .npz files")
    parser.add_argument("--splits", type=int, default=5, help="random splits of each data set")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The best (lam|gamma)")
    tables = defaultdict(lambda: defaultdict(list))
    for name, X, y in load_all(arguments.folder):
        print(name, end=" ", flush=True)
        for seed in range(arguments.splits):
            for title, row in measure(*split(X, y, seed), seed).items():
                tables[title][name].append(row)
    if not tables:
        parser.error(f"{arguments.folder} holds no suitable .npz file")
    print()
    for title, table in tables.items():
        show(title, table)


if __name__ == "__main__":
    main()
