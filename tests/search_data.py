"""Small problems, and spies, that the tests of the searches share."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

LAMS = [0.03, 0.3, 3.0, 30.0]
# Most of these grids are too short to hold their optimum.
IGNORE_EDGES = "ignore:The best (lam|gamma)"

_rng = np.random.default_rng(0)
X = _rng.normal(size=(60, 3))
_signal = X[:, 0] + 0.5 * _rng.normal(size=60)
TWO = np.where(_signal > 0, "yes", "no")
THREE = np.digitize(_signal, [-0.5, 0.5])
TARGET = np.sin(X[:, 0]) + 0.2 * _rng.normal(size=60)
WEIGHT = _rng.uniform(0.2, 3, size=60)
GROUPS = np.arange(60) % 7


def scores(search):
    return search.cv_results_["mean_test_score"]


def messages(search, *args, **kwargs):
    """Every warning of a fit, repeats included, except those about the grid's edge."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search.fit(*args, **kwargs)
    return [str(w.message) for w in caught if not str(w.message).startswith("The best")]


def count_calls(monkeypatch, owner, name):
    """A list that gets the result of each call."""
    function, calls = getattr(owner, name), []

    def counted(*args, **kwargs):
        calls.append(function(*args, **kwargs))
        return calls[-1]

    monkeypatch.setattr(owner, name, counted)
    return calls


class Stretch(TransformerMixin, BaseEstimator):
    """Centres the columns and multiplies them by a factor."""

    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return (X - self.mean_) * self.factor
