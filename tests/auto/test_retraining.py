"""`warm_start` keeps what was tuned, and fits and calibrates on the table that it is given."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor


def shop(n, towns="abc"):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n), "town": rng.choice(list(towns), n)})
    return X, (np.sin(2 * X["x"]) + (X["town"] == "a") + 0.2 * rng.normal(size=n)).to_numpy()


def test_the_settings_stay_and_the_machine_is_that_of_the_new_table():
    X, y = shop(500)
    first = AutoKernelRegressor(warm_start=True).fit(X[:300], y[:300])
    model = pickle.loads(pickle.dumps(first)).fit(X[100:], y[100:] + 5)
    for name in ("kernel_", "gamma_", "linear_weight_", "lam_"):
        assert_array_equal(getattr(model, name), getattr(first, name))
    rows = first.preprocessor_.transform(X)
    machine = clone(first.estimator_).fit(rows[100:], y[100:] + 5)
    assert_allclose(model.predict(X), machine.predict(rows), atol=5e-3)
    assert_allclose(model.loo_prediction_, machine.loo_prediction_, atol=5e-3)
    low, high = model.predict_interval(X[:100]).T
    assert np.mean((low < y[:100] + 5) & (y[:100] + 5 < high)) > 0.8


def test_new_labels_and_classes_are_taken_in():
    X, y = shop(200)
    model = AutoKernelClassifier(warm_start=True).fit(X, np.digitize(y, [0.5]))
    X, y = shop(300, towns="abcd")
    labels = np.digitize(y, [-0.5, 0.5])
    assert model.fit(X, labels).classes_.tolist() == [0, 1, 2]
    assert model.score(X, labels) > 0.8


def test_changed_columns_are_an_error_that_loses_nothing():
    X, y = shop(100)
    model = AutoKernelRegressor(warm_start=True).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="town"):
        model.fit(X.rename(columns={"town": "city"}), y)
    assert_array_equal(model.predict(X), before)


def test_another_cost_is_tuned_afresh():
    X, y = shop(100)
    model = AutoKernelRegressor(warm_start=True).fit(X, y).set_params(loss="absolute_error")
    assert_array_equal(model.fit(X, y).predict(X), clone(model).fit(X, y).predict(X))


def test_left_out_values_stay_honest_on_few_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 60))
    y = X[:, 0] + rng.normal(size=1100)
    model = AutoKernelRegressor(warm_start=True).fit(X[:90], y[:90]).fit(X[:100], y[:100])
    assert model.loo_score_ < model.score(X[100:], y[100:]) + 0.12


def towns(n, labels, seed):
    rng, effects = np.random.default_rng(seed), {"a": 0, "b": 2, "c": 1, "d": -2, "e": 3}
    X = pd.DataFrame({"x": rng.uniform(0, 8, n), "town": rng.choice(list(labels), n)})
    return X, np.sin(X["x"]) + X["town"].map(effects) + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("seed", range(3))
def test_the_score_is_that_of_the_kept_settings_where_fresh_ones_would_do_better(seed):
    def table(n, column, seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 8, (n, 3))
        return X, np.sin(X[:, column]) + 0.05 * rng.normal(size=n)

    model = AutoKernelRegressor(warm_start=True).fit(*table(100, 0, seed))
    assert model.fit(*table(100, 1, seed + 10)).loo_score_ < model.score(*table(2000, 1, 99)) + 0.3


def test_new_labels_are_learnt_or_named_also_when_they_come_one_by_one():
    model = AutoKernelRegressor(warm_start=True).fit(*towns(400, "abc", 0))
    assert model.fit(*towns(400, "abcd", 1)).score(*towns(1000, "abcd", 2)) > 0.95
    with pytest.warns(UserWarning, match="'town' of X has 2 new labels"):
        model.fit(*towns(400, "abcde", 3))


def test_the_unit_of_the_weights_may_change():
    X, y = shop(200)
    model = AutoKernelRegressor(warm_start=True).fit(X, y)
    before = model.predict(X)
    assert_allclose(model.fit(X, y, np.full(200, 1 / 200)).predict(X), before, atol=5e-3)
