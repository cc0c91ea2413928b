"""Leave-one-out values, intervals, sets and several targets in cells."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from cellwise.test_against_clones import GRID, classifier, moons, regressor, wave
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils import get_tags

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV

pytestmark = pytest.mark.filterwarnings("ignore:The best")

RIDGE = KernelMarginRegressor(0.3, loss="squared_error", gamma=0.5, loo="approx")
WRAPPERS = {
    "plain": lambda model: model,
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "search": lambda model: make_pipeline(StandardScaler(), KernelSearchCV(model, GRID)),
    "grid": lambda model: GridSearchCV(model, GRID, cv=2),
}


@pytest.mark.parametrize("loo", ["approx", "exact", "local"])
def test_predictions_are_those_of_refits_within_the_cell(loo):
    X, y = wave(90)
    weight = np.random.default_rng(0).integers(3, size=90)
    model = regressor(clone(RIDGE).set_params(loo=loo, tol=1e-8), 20).fit(X, y, weight)
    cells, expected = model.apply(X), []
    for row in range(90):
        others = (cells == cells[row]) & (np.arange(90) != row)
        refit = clone(RIDGE).set_params(loo=None).fit(X[others], y[others], weight[others])
        expected.append(refit.predict(X[[row]])[0])
    assert_allclose(model.loo_prediction_, expected, atol=1e-6)
    assert model.loo_score_ == pytest.approx(r2_score(y, expected, sample_weight=weight))


@pytest.mark.parametrize("loss", ["squared_hinge", "log_loss"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_are_those_of_the_cell_without_the_row(loss, n_classes):
    # Far groups fix the cells: one of each class, one pure, and two with a class's only row.
    rng = np.random.default_rng(0)
    X = (100 * np.arange(4).repeat(12) + rng.normal(size=48))[:, None]
    groups = [np.arange(12) % 4, [1] * 12, [0] * 11 + [3], [1, 2] * 5 + [1, 0]]
    y = np.concatenate(groups) % n_classes
    machine = KernelMarginClassifier(loss=loss, gamma=0.5, loo="exact", tol=1e-8)
    model = classifier(machine, 12).fit(X, y)
    for row in [4, 5, 14, 26, 35, 38, 47]:
        # The row keeps its place, with next to no weight and a class that its cell has anyway.
        others, weight = y.copy(), np.where(np.arange(48) == row, 1e-12, 1.0)
        others[row] = y[row - 2]
        refit = classifier(clone(machine).set_params(loo=None), 12).fit(X, others, weight)
        assert model.loo_prediction_[row] == refit.predict(X[[row]])[0]
        is_lone_of_three = (n_classes, row) == (4, 47)  # its pairs still sway the other scores
        assert_allclose(
            model.loo_decision_function_[row],
            refit.decision_function(X[[row]])[0],
            atol=0.3 if is_lone_of_three else 1e-3,
        )
    assert model.loo_score_ == np.mean(model.loo_prediction_ == y)


def test_a_cells_only_row_is_answered_from_across_the_cut():
    X, y = np.array([[0.0], [10], [11]]), np.array([7.0, 1, 1])
    model = regressor(RIDGE, 2).fit(X, y)
    assert None in model.estimators_
    lone = np.bincount(model.apply(X))[model.apply(X)] == 1
    other = next(each for each in model.estimators_ if each is not None)
    assert_allclose(model.loo_prediction_[lone], other.predict(X[lone]))


def test_pure_cells_alone_give_values_too():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    model = classifier(KernelMarginClassifier(loo="approx"), 20).fit(X, y)
    assert_array_equal(model.loo_decision_function_, 2 * y - 1)
    assert_array_equal(model.predict_set(X), y[:, None] == [0, 1])
    assert not hasattr(model.set_params(estimator__loo=None).fit(X, y), "loo_score_")


def uneven_noise(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, np.sin(2 * X[:, 0]) + np.exp(X[:, 0] - 1) * rng.normal(size=n)


@pytest.mark.parametrize(
    ("wrapper", "cell_size"),
    [("plain", 8), ("plain", 30), ("pipeline", 300), ("search", 300), ("grid", 300)],
)
def test_intervals_cover(wrapper, cell_size):
    X, y = uneven_noise(4000, 1)
    model = regressor(WRAPPERS[wrapper](RIDGE), cell_size).fit(*uneven_noise(900, 0))
    constant, adaptive = (model.predict_interval(X, width=w) for w in ("constant", "adaptive"))
    hits = [(each[:, 0] <= y) & (y <= each[:, 1]) for each in (constant, adaptive)]
    assert all(0.87 < each.mean() < 0.93 for each in hits)
    assert np.ptp(np.diff(constant)) < 1e-12
    assert_allclose(adaptive.mean(axis=1), model.predict(X), atol=1e-12)
    assert hits[1][X[:, 0] > 1].mean() > hits[0][X[:, 0] > 1].mean() + 0.03


@pytest.mark.parametrize(
    ("wrapper", "cell_size", "params"),
    [
        ("plain", 6, {"loo": "approx", "probability": True}),
        ("pipeline", 50, {"loo": "approx"}),
        ("pipeline", 50, {"probability": True}),
        ("search", 300, {"loo": "approx"}),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 6])
def test_sets_cover_labels_that_a_cell_never_saw(wrapper, cell_size, params, n_classes):
    X, y = make_blobs(3600, centers=n_classes, cluster_std=0.7, random_state=3)
    rng = np.random.default_rng(0)
    y = np.where(rng.random(3600) < 0.1, rng.integers(n_classes, size=3600), y)
    model = classifier(WRAPPERS[wrapper](KernelMarginClassifier(**params)), cell_size)
    model.fit(X[:600], y[:600])
    X, y = X[600:], y[600:]
    for coverage in (0.8, 0.97):
        sets = model.predict_set(X, coverage)
        assert sets[np.arange(3000), y].mean() > coverage - 0.02
        assert sets[np.arange(3000), model.predict(X)].all()
    assert model.predict_set(X, 0.7).sum(axis=1).mean() < (1.1 if "loo" in params else 1.3)


def test_what_cannot_be_calibrated_is_refused():
    X, y = moons()
    with pytest.raises(ValueError, match="loo="):
        regressor().fit(X, y).predict_interval(X)
    with pytest.raises(ValueError, match="loo="):
        classifier(KernelMarginClassifier(loss="log_loss")).fit(X, y).predict_set(X)
    model = regressor(RIDGE).fit(*wave())
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="width"):
        model.predict_interval(X, width="local")
    with pytest.warns(UserWarning, match="300 rows are too few") as caught:
        model.predict_interval(X, 0.9999, width="adaptive")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "method"), [("regressor", "predict_interval"), ("classifier", "predict_set")]
)
def test_a_released_model_asks_for_a_refit(name, method):
    path = Path(__file__).parent.with_name("saved") / f"cell_{name}.format1.pkl"
    model = pickle.loads(path.read_bytes())[0]
    with pytest.raises(ValueError, match="fitted again"):
        getattr(model, method)(np.zeros((1, 2)))


@pytest.mark.parametrize("cell_size", [2, 110])
def test_several_targets_are_separate_fits(cell_size):
    X, y = wave(41 if cell_size == 2 else 330)
    Y = np.column_stack([y, 100 * X[:, 1] + y])
    machine = KernelMarginRegressor(loo="approx", tol=1e-8)
    weight = np.arange(len(y)) % 20 > 0
    both = regressor(machine, cell_size).fit(X[:-1], Y[:-1], weight[:-1])
    each = [clone(both).fit(X[:-1], column[:-1], weight[:-1]) for column in Y.T]
    for answer in (
        lambda model: model.predict(X),
        lambda model: model.loo_prediction_,
        lambda model: model.predict_interval(X),
        lambda model: model.predict_interval(X, 0.95, width="adaptive"),
    ):
        assert_allclose(answer(both), np.stack([answer(one) for one in each], axis=1), atol=1e-5)
    assert both.predict_interval(X, 0.8, width="adaptive").shape == (len(X), 2, 2)
    assert_array_equal(both.margin_errors_, np.union1d(*(one.margin_errors_ for one in each)))
    assert both.loo_score_ == pytest.approx(np.mean([one.loo_score_ for one in each]))
    assert both.margin_error(X[:-1], Y[:-1], weight[:-1]) == pytest.approx(both.train_margin_error_)
    with pytest.raises(ValueError, match="1 targets, but the fit had 2"):
        both.margin_error(X, y)


def test_several_targets_need_an_estimator_that_takes_them():
    assert get_tags(regressor(make_pipeline(StandardScaler(), RIDGE))).target_tags.multi_output
    assert not get_tags(regressor(SVR())).target_tags.multi_output
    with pytest.raises(ValueError, match="1d array"):
        regressor(SVR()).fit(wave()[0], wave()[0])
