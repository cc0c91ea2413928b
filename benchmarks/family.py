"""NuSVC, NuSVR and OneClassSVM against scikit-learn's, at the same settings.

Each row gives both times, their ratio, and how far the two models' values are apart on new rows,
over the spread of those values. KMARGIN_ROWS limits the rows of each data set.
"""

import os
from functools import partial

import numpy as np
import sklearn.svm
from datasets import load
from measure import geometric_mean, main, print_row, race

from sklearn_kmargin import svm

MOST_ROWS = int(os.environ.get("KMARGIN_ROWS", 20_000))
NEW_ROWS = 500


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def compare(name, cases, folder):
    print_row("data", "rows", "settings", "ours (s)", "scikit-learn (s)", "ratio", "difference")
    ratios = []
    for data, settings in cases:
        X, y = load(data, folder)
        new, X, y = X[:NEW_ROWS], X[NEW_ROWS:][:MOST_ROWS], y[NEW_ROWS:][:MOST_ROWS]
        models = {"ours": getattr(svm, name), "theirs": getattr(sklearn.svm, name)}
        if name == "NuSVC":  # votes would magnify a difference near a pair's boundary
            models = {k: partial(cls, decision_function_shape="ovo") for k, cls in models.items()}
        fits = {key: partial(cls(**settings).fit, X, y) for key, cls in models.items()}
        seconds, fitted = race(fits, repeats=1)
        ours, theirs = (values(fitted[key], new) for key in models)
        ratios.append(seconds["theirs"] / seconds["ours"])
        difference = float(np.abs(ours - theirs).max() / theirs.std())
        print_row(data, len(y), settings, *seconds.values(), ratios[-1], difference)
    print_row("geometric mean", geometric_mean(ratios))


def classes(folder):
    """NuSVC with the rbf kernel."""
    cases = [("magic", 0.5), ("magic", 0.3), ("adult", 0.4), ("letter", 0.5), ("letter", 0.1)]
    compare("NuSVC", [(data, {"nu": nu}) for data, nu in cases], folder)


def targets(folder):
    """NuSVR with the rbf kernel."""
    cases = [("california", {}), ("california", {"nu": 0.2, "C": 10}), ("diamonds", {})]
    compare("NuSVR", cases, folder)


def novelties(folder):
    """OneClassSVM with the rbf kernel."""
    cases = [("magic", 0.5), ("magic", 0.05), ("shuttle", 0.1), ("adult", 0.1)]
    compare("OneClassSVM", [(data, {"nu": nu}) for data, nu in cases], folder)


if __name__ == "__main__":
    main(__doc__, {"classes": classes, "targets": targets, "novelties": novelties})
