"""Fit and predict against scikit-learn and the fastest peers, in one run.

Rows are shuffled, columns and targets standardised; rbf, gamma = 1 / d, tol 1e-3, epsilon 0.1.
We get float64 input and default settings; the peers get a 2000 MB cache.
KMARGIN_PEERS=0 leaves out intelex and ThunderSVM, which are optional.
"""

import multiprocessing
import os

import numpy as np
from datasets import load
from measure import duality_gap, geometric_mean, in_new_process, main, peer, print_row, race
from sklearn import svm
from sklearn.feature_selection import RFE
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin import svm as drop_in
from sklearn_kmargin._kernels import Kernel

EPSILON = 0.1
LONG_FIT = 2.0  # seconds, beyond which a peer's fit is timed only once
SUITE = [
    ("spambase", 1),
    ("magic", 1),
    ("magic", 100),
    ("california", 1),
    ("california", 30),
    ("adult", 1),
    ("fashion_mnist_12k", 10),
    ("letter", 10),
    ("shuttle", 10),
]


def ours(X, y, C, power):
    options, squared = {"lam": 1 / C, "gamma": 1 / X.shape[1]}, "squared_" * (power == 2)
    if y.dtype.kind == "f":
        return KernelMarginRegressor(
            loss=f"{squared}epsilon_insensitive", epsilon=EPSILON, **options
        )
    return KernelMarginClassifier(loss=f"{squared}hinge", **options)


def theirs(module, X, y, C):
    options = {"C": C, "gamma": 1 / X.shape[1], "tol": 1e-3}
    if module.__name__ != "thundersvm":  # which takes what memory it likes
        options["cache_size"] = 2000
    return module.SVR(epsilon=EPSILON, **options) if y.dtype.kind == "f" else module.SVC(**options)


def fitting(model, X, y):
    return lambda: model.fit(X, y)


def predicting(model, X):
    return lambda: model.predict(X)


def race_fits(fits):
    """Like `race`, but a peer's long fit runs once. Ours, whose names end in "cost", repeat."""
    seconds, models = race({key: fit for key, fit in fits.items() if not key.endswith("cost")}, 1)
    more_seconds, more_models = race(
        {key: fit for key, fit in fits.items() if seconds.get(key, 0) < LONG_FIT}
    )
    return seconds | more_seconds, models | more_models


def one_pass(X, model):
    """A fused float32 product over n x k kernel entries: the floor of an exact two-class fit."""
    gram, rows = Kernel("rbf", model.gamma_).gram(X), np.arange(len(X))
    return lambda: gram.product(model.dual_coef_[0], model.support_, rows, np.float32)


def thunder_fit(X, y, C):
    """It runs apart, so that it can be stopped: on some rows it takes many minutes."""
    model = theirs(peer("thundersvm"), X, y, C)
    return lambda: bool(model.fit(X, y))


def suite(folder):
    """seconds to fit, and to predict 5000 rows; x is their time over ours"""
    intelex = thunder = None
    if os.environ.get("KMARGIN_PEERS") != "0":
        intelex, thunder = peer("intelex"), peer("thundersvm")
    ratios = {}
    for name, C in SUITE:
        X, y = load(name, folder)
        y = y % 2 if name.startswith("fashion") else y
        X32 = X.astype(np.float32)
        fits = {
            "linear cost": fitting(ours(X, y, C, 1), X, y),
            "squared cost": fitting(ours(X, y, C, 2), X, y),
            "scikit-learn": fitting(theirs(svm, X, y, C), X, y),
        }
        if intelex:
            fits["intelex 64"] = fitting(theirs(intelex, X, y, C), X, y)
            fits["intelex 32"] = fitting(theirs(intelex, X, y, C), X32, y)
        fit, models = race_fits(fits)
        if thunder:
            limit = 10 + 2 * min(
                seconds for key, seconds in fit.items() if not key.endswith("cost")
            )
            try:
                fit["thundersvm"] = in_new_process(thunder_fit, X, y, C, timeout=limit)[0]
            except multiprocessing.TimeoutError:
                print(f"(thundersvm was stopped after {limit:.0f} s, far behind another peer)")

        new = np.resize(X, (5000, X.shape[1]))
        calls = {key: predicting(models[key], new) for key in ("linear cost", "scikit-learn")}
        calls["ours 32"] = predicting(models["linear cost"], new.astype(np.float32))
        if intelex:
            calls["intelex 64"] = predicting(models["intelex 64"], new)
            calls["intelex 32"] = predicting(models["intelex 32"], new.astype(np.float32))
        predict, _ = race(calls)
        floor, _ = race({key: one_pass(X, models[key]) for key in ("linear cost", "squared cost")})

        fastest = min(seconds for key, seconds in fit.items() if not key.endswith("cost"))
        row = {
            "fit x scikit-learn": fit["scikit-learn"] / fit["linear cost"],
            "fit x fastest peer": fastest / fit["linear cost"],
            "squared fit x scikit-learn": fit["scikit-learn"] / fit["squared cost"],
            "predict x scikit-learn": predict["scikit-learn"] / predict["linear cost"],
        }
        if intelex:
            row["predict x intelex 64"] = predict["intelex 64"] / predict["linear cost"]
            row["predict x intelex 32"] = predict["intelex 32"] / predict["ours 32"]
        gaps = {
            key: duality_gap(
                models[key], X, y, C, 1 / X.shape[1], 1 + (key == "squared cost"), EPSILON
            )
            for key in ("linear cost", "squared cost", "scikit-learn")
        }
        passes = {key: fit[key] / floor[key] for key in floor}
        print(f"{name}, C={C}")
        for title, figures in {
            "fit": fit,
            "predict": predict,
            "gap": gaps,
            "floors": passes,
            "ratio": row,
        }.items():
            print_row(f"  {title}", *(f"{key} {value:.3g}" for key, value in figures.items()))
        for key, value in row.items():
            ratios.setdefault(key, []).append(value)
    for key, values in ratios.items():
        print_row(key, "geometric mean", geometric_mean(values), "least", min(values))


def small(folder):
    """fit plus predict on few rows; scikit-learn's time over ours"""
    print_row("data", "rows", "scikit-learn ms", "linear cost x", "squared cost x")
    for name in ("banana", "magic", "spambase", "california", "vehicle", "shuttle", "letter"):
        X_all, y_all = load(name, folder)
        for n in (200, 500, 1000):
            X, y = X_all[:n], y_all[:n]
            models = {0: theirs(svm, X, y, 1), 1: ours(X, y, 1, 1), 2: ours(X, y, 1, 2)}
            runs = {key: lambda m=m, X=X, y=y: m.fit(X, y).predict(X) for key, m in models.items()}
            seconds, _ = race(runs, repeats=15)
            print_row(
                name, len(y), 1e3 * seconds[0], seconds[0] / seconds[1], seconds[0] / seconds[2]
            )


def awkward_cases(module):
    """Each case's name, a call that does it with this module's SVC, and how often to time it."""
    rng = np.random.default_rng(0)
    X_wide = rng.standard_normal((3000, 1000))
    y_wide = X_wide[:, 0] + rng.standard_normal(3000) > 0
    y_many = np.repeat(np.arange(200), 10)
    X_many = rng.standard_normal((200, 50))[y_many] + rng.standard_normal((2000, 50))
    X, y = X_wide[:1000, :20].copy(), y_wide[:1000]
    fitted = module.SVC().fit(X, y)

    def linear():
        return module.SVC(kernel="linear")

    def eliminating(n_rows, n_features):
        selector = RFE(linear(), n_features_to_select=5)
        return fitting(selector, X_wide[:n_rows, :n_features], y_wide[:n_rows])

    return [
        ("linear hinge, 3000 noisy rows of 1000 features", fitting(linear(), X_wide, y_wide), 1),
        ("linear kernel, 200 classes of 10 rows", fitting(linear(), X_many, y_many), 3),
        ("RFE, 100 rows of 200 features", eliminating(100, 200), 3),
        ("RFE, 300 rows of 50 features", eliminating(300, 50), 3),
        ("predict one row", predicting(fitted, X[:1]), 301),
    ]


def awkward(folder):
    """cases that suit scikit-learn's SVC; seconds, and its time over our drop-in's"""
    print_row("case", "ours", "scikit-learn", "x")
    for (name, our_call, repeats), (_, their_call, _) in zip(
        awkward_cases(drop_in), awkward_cases(svm), strict=True
    ):
        seconds, _ = race({"ours": our_call, "theirs": their_call}, repeats)
        print_row(name, seconds["ours"], seconds["theirs"], seconds["theirs"] / seconds["ours"])


def threads(folder):
    """two threads against one, on adult"""
    X, y = load("adult", folder)

    def limited(n_threads, power):
        with threadpool_limits(n_threads):
            ours(X, y, 1, power).fit(X, y)

    for power in (1, 2):
        runs = {n: lambda n=n, power=power: limited(n, power) for n in (1, 2)}
        seconds, _ = race(runs, repeats=9)
        print_row(f"power {power}", seconds[1], seconds[2], "x", seconds[1] / seconds[2])


if __name__ == "__main__":
    main(__doc__, {"suite": suite, "small": small, "awkward": awkward, "threads": threads})
