"""The self-tuning estimators against HistGradientBoosting and CatBoost, all with their defaults."""

import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from datasets import SHAPES, generate
from measure import geometric_mean, in_new_process, main, print_row, race
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor

STAND_INS = SHAPES | {
    "abalone": (4177, 10, 0),
    "airfoil": (1503, 5, 0),
    "concrete": (1030, 8, 0),
    "ionosphere": (351, 34, 2),
    "pima": (768, 8, 2),
    "sonar": (208, 60, 2),
}
REGRESSIONS = ["california", "abalone", "airfoil", "concrete", "diamonds"]
CLASSIFICATIONS = [
    *("adult", "banana", "ionosphere", "magic", "pima", "sonar", "spambase", "vehicle", "letter")
]
NAMES = REGRESSIONS + CLASSIFICATIONS


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    @property
    def has_classes(self):
        return self.y.dtype.kind != "f"

    def error(self, model):
        """The error rate, or the root mean squared error."""
        predicted = model.predict(self.X_test).ravel()
        if self.has_classes:
            return float(np.mean(predicted != self.y_test))
        return float(root_mean_squared_error(self.y_test, predicted))


@cache
def table(name, folder):
    path = Path(folder or "", f"{name}.npz")
    if not (folder and path.exists()):
        print(f"({name}: no file, so generated data of its shape stands in)")
        return generate(*STAND_INS[name])
    with np.load(path) as arrays:
        return arrays["X"].astype(np.float64), arrays["y"]


def divide(X, y, n_train, n_test, seed=0):
    """Random rows, standardised by the training rows."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [n_train])
    X, test = StandardScaler().fit(X[train]).transform(X), test[:n_test]
    if y.dtype.kind == "f":
        y = y.astype(np.float64)
        y = (y - y[train].mean()) / y[train].std()
    return Split(X[train], y[train], X[test], y[test])


def splits(name, folder):
    """Two thirds of the rows or 3000 to train on, and three such splits of a small set."""
    X, y = table(name, folder)
    n_train = min(3000, 2 * len(y) // 3)
    return [divide(X, y, n_train, 3000, seed) for seed in range(3 if n_train < 1100 else 1)]


def new_model(who, has_classes, n_threads=-1):
    if who == "ours":
        return AutoKernelClassifier() if has_classes else AutoKernelRegressor()
    if who == "hist":
        cls = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
        return cls(random_state=0)
    cls = CatBoostClassifier if has_classes else CatBoostRegressor
    return cls(verbose=False, thread_count=n_threads, allow_writing_files=False)


@cache
def fits(who, name, folder):
    """Each split with its model, and the mean CPU seconds of a fit on one thread."""
    parts = splits(name, folder)
    with threadpool_limits(1):
        began = time.process_time()
        models = [new_model(who, part.has_classes, 1).fit(part.X, part.y) for part in parts]
        seconds = (time.process_time() - began) / len(parts)
    return list(zip(parts, models, strict=True)), seconds


def mean_of(measure, who, name, folder):
    return np.mean([measure(*fit) for fit in fits(who, name, folder)[0]], axis=0).tolist()


def errors(folder):
    """test error and CPU seconds on 14 sets"""
    everyone, ratios, seconds = ("ours", "hist", "catboost"), [], []
    print_row("set", *everyone, "over the better", *(f"{who} seconds" for who in everyone))
    for name in NAMES:
        ours, *peers = (mean_of(Split.error, who, name, folder) for who in everyone)
        ratios.append([ours / peer for peer in peers])
        seconds.append([fits(who, name, folder)[1] for who in everyone])
        print_row(name, ours, *peers, max(ratios[-1]), *seconds[-1])
    print_row("our error over each peer's", *map(geometric_mean, np.transpose(ratios)))
    totals = np.sum(seconds, axis=0)
    print_row("CPU seconds", *totals, "ours over CatBoost's", totals[0] / totals[2])


def optimism(folder):
    """loo_score_ less the test score"""

    def measure(part, model):
        return model.loo_score_ - model.score(part.X_test, part.y_test)

    found = {name: mean_of(measure, "ours", name, folder) for name in NAMES}
    for row in (*found.items(), ("mean", np.mean(list(found.values())))):
        print_row(*row)


def covered(part, model, width):
    """Whether each test target is in its 90% interval, and the intervals' widths."""
    low, high = model.predict_interval(part.X_test, width=width).T
    return (low <= part.y_test) & (part.y_test <= high), high - low


def intervals(folder):
    """90% intervals, and their coverage in each fifth of the predictions on diamonds"""

    def measure(part, model):
        both = (covered(part, model, width) for width in ("adaptive", "constant"))
        return [values.mean() for pair in both for values in pair]

    found = {name: mean_of(measure, "ours", name, folder) for name in REGRESSIONS}
    print_row("set", "adaptive coverage", "width", "constant coverage", "width")
    for name, row in (*found.items(), ("mean", np.mean(list(found.values()), axis=0))):
        print_row(name, *row)
    part, model = fits("ours", "diamonds", folder)[0][0]
    fifths = np.array_split(np.argsort(model.predict(part.X_test)), 5)
    for width in ("adaptive", "constant"):
        is_covered, _ = covered(part, model, width)
        print_row(f"diamonds, {width}", *(is_covered[rows].mean() for rows in fifths))


def split_conformal_sets(part, levels):
    """From HistGradientBoosting, calibrated on a quarter of the rows; never empty, like ours."""
    n = len(part.y) // 4
    model = new_model("hist", True).fit(part.X[n:], part.y[n:])
    own = np.sort(model.predict_proba(part.X[:n])[np.arange(n), part.y[:n]])
    chances = model.predict_proba(part.X_test)
    is_top = chances == chances.max(axis=1, keepdims=True)
    return [is_top | (chances >= np.r_[0, own][int((1 - level) * (n + 1))]) for level in levels]


def sets(folder):
    """coverage and mean size of prediction sets, against split-conformal HistGradientBoosting"""
    levels = (0.9, 0.97)

    def measure(part, model):
        ours = [model.predict_set(part.X_test, level) for level in levels]
        every = [*ours, *split_conformal_sets(part, levels)]
        truth = np.arange(len(part.y_test)), part.y_test
        return [value for one in every for value in (one[truth].mean(), one.sum(axis=1).mean())]

    found = {name: mean_of(measure, "ours", name, folder) for name in CLASSIFICATIONS}
    kinds = [f"{who} {level}" for who in ("ours", "hist") for level in levels]
    print_row("set", *(title for kind in kinds for title in (kind, "size")))
    for name, row in (*found.items(), ("mean", np.mean(list(found.values()), axis=0))):
        print_row(name, *row)


def probabilities(folder):
    """log loss"""

    def measure(part, model):
        return log_loss(part.y_test, model.predict_proba(part.X_test))

    print_row("set", "ours", "hist")
    ratios = []
    for name in CLASSIFICATIONS:
        ours, hist = (mean_of(measure, who, name, folder) for who in ("ours", "hist"))
        ratios.append(ours / hist)
        print_row(name, ours, hist)
    print_row("ours over hist", geometric_mean(ratios))


def whole(folder):
    """all but 3000 test rows of magic and of california, against one fit of SVC or SVR"""
    print_row("set", "model", "seconds", "test error")
    for name in ("magic", "california"):
        X, y = table(name, folder)
        part = divide(X, y, len(y) - 3000, 3000)
        models = {who: new_model(who, part.has_classes) for who in ("ours", "hist", "catboost")}
        models["SVC or SVR"] = SVC() if part.has_classes else SVR()
        runs = {who: lambda m=model, p=part: m.fit(p.X, p.y) for who, model in models.items()}
        seconds, fitted = race(runs, repeats=1)
        for who, model in fitted.items():
            print_row(name, who, seconds[who], part.error(model))


def fit_generated(who, n_rows, n_classes):
    part = divide(*generate(n_rows + 5000, 20, n_classes), n_rows, 5000)
    return lambda: part.error(new_model(who, part.has_classes).fit(part.X, part.y))


def million(folder):
    """generated rows of 20 features"""
    print_row("task", "model", "rows", "seconds", "peak MB above the data", "test error")
    for task, n_classes in (("regression", 0), ("two classes", 2)):
        for who, n_rows in (("ours", 100_000), ("ours", 1_000_000), ("hist", 1_000_000)):
            seconds, peak, error = in_new_process(fit_generated, who, n_rows, n_classes)
            print_row(task, who, n_rows, seconds, round(peak), error)


def ten_million(folder):
    """generated rows of 20 features"""
    print_row("seconds", "peak MB above the data", "test error")
    print_row(*in_new_process(fit_generated, "ours", 10_000_000, 0))


if __name__ == "__main__":
    parts = (errors, optimism, intervals, sets, probabilities, whole, million, ten_million)
    main(__doc__, {part.__name__: part for part in parts})
