"""Generated data that the tests of several layers share."""

import numpy as np


def wave(n, n_features=3, noise=0.3, seed=0):
    """Standard normal features, and a sine of the first with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    return X, np.sin(2 * X[:, 0]) + noise * rng.normal(size=n)


def clouds(sizes, gap=2.0, n_features=5, seed=0):
    """Standard normal classes of these sizes, whose means lie `gap` apart on the first feature."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), n_features))
    X[:, 0] += gap * y
    return X, y
