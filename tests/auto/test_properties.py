"""What the self-tuning estimators say of themselves holds on fresh rows, whatever the table.

Each 300 of KMARGIN_EXAMPLES draw one more table of every kind.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from every_estimator import values
from hypothesis import settings
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor

KINDS = "discrete", "categorical", "wide", "imbalanced", "weighted"
SEEDS = range(max(1, settings().max_examples // 300))
N_FRESH = 1500
# The standard errors that chance may add, and the share of the targets' variance that tuning may.
CHANCE, OPTIMISM = 3.5, 0.03

every_seed = pytest.mark.parametrize("seed", SEEDS)
both = pytest.mark.parametrize("cls", [AutoKernelClassifier, AutoKernelRegressor])


class Drawn(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray
    X_fresh: pd.DataFrame
    y_fresh: np.ndarray

    @property
    def noise(self):
        """The standard error of a training mean less a fresh one, for values of deviation 1."""
        return np.sqrt(self.weight @ self.weight / self.weight.sum() ** 2 + 1 / N_FRESH)


def drawn(cls, kind, seed):
    """A table whose size, effects and noise vary with the seed."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, d = rng.integers(200, 500), rng.integers(40, 80) if kind == "wide" else rng.integers(3, 7)
    X = pd.DataFrame(rng.standard_normal((n + N_FRESH, d))).add_prefix("x")
    if kind == "discrete":
        X = (rng.uniform(0.7, 2) * X).round().clip(-4, 4)
    signal = np.sin(rng.uniform(1, 2) * X.x0) + rng.normal(0, 0.5) * X.x1 * X.x2.clip(-1, 1)
    signal += X.to_numpy()[:, :8] @ rng.normal(0, 0.3, min(d, 8))
    if kind == "categorical":
        for name, n_levels in zip("abc", rng.integers([2, 5, 20], [5, 20, 100]), strict=True):
            levels = rng.choice(n_levels, len(X), p=rng.dirichlet(np.ones(n_levels)))
            X[name] = [f"level {level}" for level in levels]
            signal += rng.normal(0, 0.6, n_levels)[levels]
    y = np.asarray(signal / signal.std() + rng.uniform(0.2, 1) * rng.standard_normal(len(X)))
    if cls is AutoKernelClassifier:
        cuts = [0.92] if kind == "imbalanced" else [[0.5], [0.3, 0.7]][rng.integers(2)]
        y = np.digitize(y, np.quantile(y, cuts))
    elif kind == "imbalanced":
        y = np.maximum(y - np.quantile(y, 0.7), 0)
    weight = rng.integers(1, 6, n).astype(float) if kind == "weighted" else np.ones(n)
    return Drawn(X[:n], y[:n], weight, X[n:], y[n:])


@cache
def fitted(cls, kind, seed):
    table = drawn(cls, kind, seed)
    return cls().fit(table.X, table.y, table.weight), table


def misses(model, prediction, y):
    """Each row's share in one minus the score."""
    return 1.0 * (prediction != y) if is_classifier(model) else (prediction - y) ** 2 / y.var()


def assert_honest_score(model, table):
    fresh, y = model.predict(table.X_fresh), table.y_fresh
    # A sample's own variance is part of its R squared, and adds to the chance in it.
    terms = misses(model, fresh, y)
    if not is_classifier(model):
        terms = terms - terms.mean() * (y - y.mean()) ** 2 / y.var()
    allowed = CHANCE * table.noise * terms.std() + OPTIMISM
    assert model.loo_score_ == pytest.approx(model.score(table.X_fresh, y), abs=allowed)


def assert_honest_coverage(model, table):
    X, y, allowed = table.X_fresh, table.y_fresh, CHANCE * table.noise * np.sqrt(0.9 * 0.1)
    if is_classifier(model):
        covered = model.predict_set(X)[np.arange(len(y)), y].mean()
        most = max(0.9, model.score(X, y))  # a set always holds the predicted class
    else:
        low, high = model.predict_interval(X).T
        covered, most = np.mean((low <= y) & (y <= high)), 0.9
    assert 0.9 - allowed <= covered <= most + allowed


@both
@every_seed
@pytest.mark.parametrize("kind", KINDS)
def test_the_left_out_score_is_near_that_of_fresh_rows(cls, kind, seed):
    assert_honest_score(*fitted(cls, kind, seed))


@both
@every_seed
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_and_sets_cover_about_what_they_say(cls, kind, seed):
    assert_honest_coverage(*fitted(cls, kind, seed))


def test_every_fold_finds_main_effects_that_the_joint_kernel_took_for_noise():
    model, table = fitted(AutoKernelRegressor, "wide", 16)
    assert_honest_score(model, table)
    assert_honest_coverage(model, table)


THRESHOLDS = {
    "cells": {"exact_rows": 100, "cell_rows": (180, 180)},
    "neighbourhoods": {"one_factor_rows": 50},
    "tuning without folds": {"fold_rows": 100},
}


@both
@every_seed
@pytest.mark.parametrize("beyond", THRESHOLDS)
def test_nothing_jumps_at_a_size_threshold(cls, beyond, seed, lower):
    kind = KINDS[(seed + list(THRESHOLDS).index(beyond)) % len(KINDS)]
    below, table = fitted(cls, kind, seed)
    lower(**THRESHOLDS[beyond])
    above = clone(below).fit(table.X, table.y, table.weight)
    fresh = table.X_fresh, table.y_fresh
    assert above.score(*fresh) == pytest.approx(below.score(*fresh), abs=0.1)
    assert_honest_score(above, table)
    assert_honest_coverage(above, table)


@both
@every_seed
@pytest.mark.parametrize("factor", [2, 1e-3])
def test_the_scale_of_the_weights_changes_nothing(cls, factor, seed):
    kind = "weighted" if factor < 1 else KINDS[seed % len(KINDS)]
    model, table = fitted(cls, kind, seed)
    scaled = clone(model).fit(table.X, table.y, factor * table.weight)
    assert_allclose(values(scaled, table.X_fresh), values(model, table.X_fresh), atol=0.01)
    assert scaled.loo_score_ == pytest.approx(model.loo_score_, abs=0.005)
