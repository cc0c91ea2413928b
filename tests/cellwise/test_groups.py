"""Groups, time, a linear part and a log link in cells."""

import pickle

import numpy as np
import pytest
from cellwise.test_against_clones import GRID, classifier, regressor, wave
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin._utils.leave_out import LeaveOut

pytestmark = pytest.mark.filterwarnings("ignore:The best")

RIDGE = KernelMarginRegressor(0.3, loss="squared_error", gamma=0.5, loo="approx", tol=1e-8)


@pytest.mark.parametrize("kind", ["groups", "time"])
def test_values_are_those_of_the_cell_without_the_group_or_the_future(kind):
    (X, y), labels = wave(240), np.arange(240) % 6
    groups = labels if kind == "groups" else LeaveOut("time", labels, 2)
    model = regressor(RIDGE, 80).fit(X, y, groups=groups)
    cells, expected = model.apply(X), np.empty(240)
    for cell, label in np.ndindex(3, 6):
        is_kept = labels < label if kind == "time" and label >= 2 else labels != label
        train, test = (cells == cell) & is_kept, (cells == cell) & (labels == label)
        expected[test] = clone(RIDGE).fit(X[train], y[train]).predict(X[test])
    assert_allclose(model.loo_prediction_, expected, atol=1e-6)
    assert_allclose(model.predict(X), regressor(RIDGE, 80).fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("kind", ["groups", "time"])
def test_a_group_that_fills_cells_never_sees_itself(kind):
    X, labels = np.linspace(0, 4, 160)[:, None], np.arange(160) // 40
    groups = labels if kind == "groups" else LeaveOut("time", labels, 1)
    y, model = np.sin(X[:, 0]), regressor(RIDGE, 20)
    before = model.fit(X, y, groups=groups).loo_prediction_
    changed = labels == 2 if kind == "groups" else labels >= 2
    after = model.fit(X, y + 100 * changed, groups=groups).loo_prediction_
    assert_allclose(after[labels == 2], before[labels == 2])
    assert np.abs(before - y).max() < 2


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("cell_size", [20, 60])
def test_a_class_that_lives_in_one_group_is_never_predicted_for_it(cell_size, probability):
    rng, groups = np.random.default_rng(0), np.arange(240) // 20
    X, y = (groups + 0.1 * rng.normal(size=240))[:, None], rng.integers(2, size=240)
    y[groups == 4] = 2
    machine = KernelMarginClassifier(loo="approx", probability=probability)
    model = classifier(machine, cell_size).fit(X, y, groups=groups)
    assert (model.predict(X[groups == 4]) == 2).mean() > 0.9
    assert (model.loo_prediction_[groups == 4] != 2).all()
    assert np.abs(model.loo_decision_function_).max() < 10


def patients(n_groups, seed):
    rng, groups = np.random.default_rng(seed), np.arange(n_groups).repeat(5)
    X = rng.normal(size=(n_groups, 3))[groups] + 0.01 * rng.normal(size=(len(groups), 3))
    return X, X[:, 0] + rng.normal(size=n_groups)[groups] + 0.1 * rng.normal(size=len(X)), groups


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: KernelSearchCV(model, GRID),
    ],
    ids=["plain", "pipeline", "search"],
)
def test_intervals_cover_new_groups(wrap, routing):
    (X, y, groups), (X_new, y_new, _) = patients(150, 0), patients(1000, 1)
    with config_context(enable_metadata_routing=routing):
        model = regressor(wrap(clone(RIDGE).set_params(gamma=3)), 250).fit(X, y, groups=groups)
    for low, high in (
        model.predict_interval(X_new).T,
        model.predict_interval(X_new, width="adaptive").T,
        model.predict_quantiles(X_new, [0.05, 0.95]).T,
    ):
        assert 0.85 < np.mean((low <= y_new) & (y_new <= high)) < 0.96


def test_groups_are_routed_to_the_cells_only_on_request():
    X, y, groups = patients(40, 0)
    options = {"cv": GroupKFold(2), "params": {"groups": groups}, "return_estimator": True}
    with config_context(enable_metadata_routing=True):
        machine = clone(RIDGE).set_params(gamma=10)
        plain, asked, inner = (
            cross_validate(model, X, y, error_score="raise", **options)["estimator"][0].loo_score_
            for model in (
                regressor(machine),
                regressor(machine).set_fit_request(groups=True),
                regressor(clone(machine).set_fit_request(groups=True)),
            )
        )
    assert asked == pytest.approx(inner)
    assert asked < 0.6 < 0.9 < plain


@pytest.mark.parametrize("kind", ["groups", "time"])
def test_groups_reach_the_clones_beside_routed_weights(kind):
    (X, y, groups), weight = patients(40, 0), np.linspace(1, 2, 200)
    groups = groups if kind == "groups" else LeaveOut.of_times(1.0 * groups)
    expected = regressor(RIDGE).fit(X, y, weight, groups).loo_prediction_
    with config_context(enable_metadata_routing=True):
        model = regressor(clone(RIDGE).set_fit_request(sample_weight=True))
        assert_allclose(model.fit(X, y, weight, groups).loo_prediction_, expected)


def test_groups_are_not_ignored_in_silence():
    X, y, groups = patients(40, 0)
    with pytest.raises(TypeError, match=r"Ridge\.fit takes none"):
        regressor(Ridge()).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="200 rows"):
        regressor(RIDGE).fit(X, y, groups=groups[1:])
    with pytest.raises(ValueError, match="one group"):
        regressor(RIDGE).fit(X, y, groups == 0, groups)
    with pytest.warns(UserWarning, match="splitter alone"):
        regressor(GridSearchCV(RIDGE, GRID, cv=GroupKFold(2))).fit(X, y, groups=groups)


def test_rows_that_differ_only_in_the_linear_part_are_no_heap():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(400) % 2, rng.normal(size=(400, 2))])
    y = X[:, 0] * 5 + X[:, 1] - X[:, 2]
    machine = clone(RIDGE).set_params(gamma=np.array([1.0, 0, 0]), linear_weight=np.full(3, 50.0))
    model = regressor(machine, 100).fit(X, y)
    assert_array_equal(np.bincount(model.apply(X)), [100] * 4)
    assert_allclose(model.predict(X), y, atol=0.01)
    first, *others = pickle.loads(pickle.dumps(model)).estimators_
    assert all(each.gamma_ is first.gamma_ for each in others)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_a_cell_without_a_claim_predicts_a_small_positive_rate(n_targets):
    rng, X = np.random.default_rng(0), np.linspace(0, 4, 200)[:, None]
    y = np.column_stack([rng.poisson(3 * (X[:, 0] > 2)), rng.poisson(2, 200)]).astype(float)
    y = y[:, 0] if n_targets == 1 else y
    model = regressor(KernelMarginRegressor(loss="poisson", loo="approx"), 50).fit(X, y)
    rates = model.predict(X).reshape(200, -1)[:, 0]
    assert ((rates[:100] > 0) & (rates[:100] < 0.05)).all()
    assert rates[100:].mean() == pytest.approx(3, abs=0.4)
    assert model.margin_error(X, y) == pytest.approx(model.train_margin_error_)
    assert model.predict_interval(X).min() == model.predict_quantiles(X, [0.05]).min() == 0
