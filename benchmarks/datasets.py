"""Benchmark data: `.npz` files with `X` and `y` from a folder, or generated stand-ins."""

from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import StandardScaler

# Rows, features and classes (0 for regression) of the stand-in for each name.
SHAPES = {
    "spambase": (4601, 57, 2),
    "magic": (19020, 10, 2),
    "california": (20640, 8, 0),
    "adult": (45222, 104, 2),
    "fashion_mnist_12k": (12000, 784, 10),
    "letter": (20000, 16, 26),
    "shuttle": (58000, 9, 7),
    "diamonds": (53940, 9, 0),
    "vehicle": (846, 18, 4),
    "banana": (5300, 2, 2),
}


def generate(n_rows, n_features, n_classes, seed=0):
    if not n_classes:
        return make_friedman1(n_rows, n_features, noise=1.0, random_state=seed)
    return make_classification(
        n_rows,
        n_features,
        n_informative=min(n_features, 12),
        n_redundant=0,
        n_classes=n_classes,
        flip_y=0.05 if n_classes == 2 else 0.0,
        random_state=seed,
    )


def standardise(X, y):
    """Unit columns, and unit targets unless they are classes."""
    X = StandardScaler().fit_transform(X.astype(np.float64))
    if y.dtype.kind == "f":
        y = y.astype(np.float64)
        return X, (y - y.mean()) / y.std()
    return X, y.astype(np.int64)


def load(name, folder=None):
    """Shuffled and standardised X and y. Integer targets are classes."""
    path = Path(folder or "", f"{name}.npz")
    if folder and path.exists():
        with np.load(path) as arrays:
            X, y = arrays["X"], arrays["y"]
    else:
        print(f"({name}: no file, so generated data of its shape stands in)")
        X, y = generate(*SHAPES[name])
    order = np.random.default_rng(0).permutation(len(y))
    return standardise(X[order], y[order])
