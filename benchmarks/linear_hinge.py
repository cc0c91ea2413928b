"""The linear SVC on noisy classes, from few features to more features than rows."""

from functools import partial

import numpy as np
from measure import main, print_row, race
from sklearn import svm as theirs

from sklearn_kmargin.svm import SVC


def objective(model, X, y):
    weights = model.coef_[0]
    return weights @ weights / 2 + np.maximum(1 - y * model.decision_function(X), 0).sum()


def compare(n, widths):
    print_row("rows", "features", "ours s", "x scikit-learn", "objective over scikit-learn's")
    for width in widths:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, width))
        y = np.sign(X[:, 0] + rng.normal(size=n))
        fits = {cls: partial(cls(kernel="linear").fit, X, y) for cls in (SVC, theirs.SVC)}
        times, models = race(fits, repeats=1)
        ours, other = (objective(model, X, y) for model in models.values())
        print_row(n, width, times[SVC], times[theirs.SVC] / times[SVC], ours / other)


def small(folder):
    """600 rows, where scikit-learn takes seconds"""
    compare(600, (20, 60, 200, 400, 800))


def large(folder):
    """3,000 rows, where scikit-learn takes minutes"""
    compare(3000, (30, 300, 1000, 1500, 2500, 4000))


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (small, large)})
