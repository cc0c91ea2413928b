"""The displays draw what the fitted objects hold."""

import importlib
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sklearn_kmargin
from sklearn_kmargin import (
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
    svm,
)
from sklearn_kmargin.losses import Hinge
from sklearn_kmargin.plotting import MarginDisplay, SearchPathDisplay

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:The best")

X, y = make_moons(60, noise=0.2, random_state=0)
LAMS = [10.0, 0.01, 1.0, 0.1]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def vertices(contour):
    return np.concatenate([line for line in contour.allsegs[0] if len(line)])


def test_path_holds_other_parameters_at_the_chosen_values():
    grid = {"lam": LAMS, "loss": ["hinge", "squared_hinge"]}
    search = KernelSearchCV(KernelMarginClassifier(), grid, scoring="roc_auc", rule="one_se")
    display = SearchPathDisplay.from_estimator(search.fit(X, y), color="green")
    table = pd.DataFrame(search.cv_results_).sort_values("param_lam")
    table = table[table.param_loss == search.best_params_["loss"]]
    assert_array_equal(display.line_.get_xydata(), table[["param_lam", "mean_test_score"]])
    top = display.band_.get_paths()[0].vertices[:, 1].max()
    assert top == (table.mean_test_score + table.sem_test_score).max()
    assert_array_equal(display.chosen_.get_xydata(), [[search.best_lam_, search.best_score_]])
    assert (display.ax_.get_ylabel(), display.line_.get_color()) == ("Roc auc", "green")
    with pytest.raises(ValueError, match="several numbers for gamma"):
        display.plot(kind="heatmap")


@pytest.mark.parametrize("is_inside", [False, True])
def test_heat_map_sees_through_pipelines(is_inside):
    prefix = "" if is_inside else "kernelmarginclassifier__"
    grid = {f"{prefix}lam": LAMS, f"{prefix}gamma": [2.0, "scale", 0.5]}
    if is_inside:
        search = KernelSearchCV(KernelMarginClassifier(), grid)
        fitted = make_pipeline(StandardScaler(), search).fit(X, y)
    else:
        search = KernelSearchCV(make_pipeline(StandardScaler(), KernelMarginClassifier()), grid)
        fitted = search.fit(X, y)
    ax = pyplot.subplots()[1]
    display = SearchPathDisplay.from_estimator(fitted, negate_score=True, ax=ax)
    scores = search.cv_results_["mean_test_score"].reshape(3, 4)[[2, 0]][:, np.argsort(LAMS)]
    assert_array_equal(display.mesh_.get_array(), -scores)
    column, row = display.chosen_.get_xydata()[0].astype(int)
    assert scores[row, column] == search.best_score_
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert display.colorbar_.ax.get_ylabel() == "Loss"
    assert_array_equal(display.plot(kind="path").line_.get_ydata(), scores[row])
    assert display.mesh_ is None


@pytest.mark.parametrize("shift", [0, 0.4, -0.5])
def test_margins_lie_where_the_cost_starts(shift):
    model = KernelMarginClassifier(0.05, loss=Hinge(2, shift)).fit(X, y)
    display = MarginDisplay.from_estimator(model, X, y, grid_resolution=80)
    for contour, sign in zip(display.margins_, (-1, 1), strict=True):
        assert_allclose(model.decision_function(vertices(contour)), sign * (1 - shift), atol=0.02)
    assert_array_equal(display.support_.get_offsets(), X[model.support_])


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_many_classes_in_a_search_over_a_pipeline(frame, probability):
    rows, labels = make_blobs(80, centers=4, random_state=0)
    table, labels = frame({"a": rows[:, 0], "b": rows[:, 1]}), np.array(list("wxyz"))[labels]
    pipeline = make_pipeline(StandardScaler(), KernelMarginClassifier(probability=probability))
    search = KernelSearchCV(pipeline, {"kernelmarginclassifier__lam": [0.1]}).fit(table, labels)
    display = MarginDisplay.from_estimator(search, table, labels, grid_resolution=20)
    a, b = (along.ravel() for along in np.meshgrid(*display.grid))
    points = frame({"a": a, "b": b})
    for index, label in enumerate(search.classes_):
        assert_array_equal(display.response[index].ravel() > 0, search.predict(points) == label)
        outside = np.mean(display.margins[index] < 0)
        assert outside == search.margin_error(points, np.full(400, label))
        assert_array_equal(display.points_[index].get_offsets(), rows[labels == label])
    assert_array_equal(display.support_.get_offsets(), rows[search.support_])
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("a", "b")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_tube(container):
    rows, target = container(X[:, :1]), pd.Series(X[:, 1], name="height")
    model = KernelMarginRegressor(epsilon=0.3).fit(rows, target)
    display = MarginDisplay.from_estimator(model, rows, target)
    x, prediction = display.response_[0].get_data()
    assert_allclose(prediction, model.predict(x[:, None]))
    assert_allclose(display.margins, [prediction - 0.3, prediction + 0.3], atol=1e-9)
    assert_array_equal(display.support_.get_offsets(), X[model.support_])
    assert display.ax_.get_ylabel() == "height"


def test_drop_ins_are_drawn_as_their_machines():
    for drop_in, machine, rows in [
        (
            svm.SVC(C=2),
            KernelMarginClassifier(0.5, loss="hinge"),
            pd.DataFrame(X, columns=["a", "b"]),
        ),
        (svm.SVR(), KernelMarginRegressor(loss="epsilon_insensitive", epsilon=0.1), X[:, :1]),
    ]:
        first, second = (
            MarginDisplay.from_estimator(model.fit(rows, y), rows, y, grid_resolution=10)
            for model in (drop_in, machine)
        )
        assert_allclose(first.margins, second.margins, atol=1e-6)
        assert_array_equal(np.sort(first.support), second.support)


def test_costs_without_a_margin_draw_none():
    for model, rows in [
        (KernelMarginClassifier(loss="log_loss"), X),
        (KernelMarginRegressor(loss="squared_error"), X[:, :1]),
    ]:
        display = MarginDisplay.from_estimator(model.fit(rows, y), rows, y, grid_resolution=10)
        assert display.margins_ == []


@pytest.mark.parametrize("rows", [slice(10), slice(None, None, -1)])
def test_other_rows_are_not_ringed(rows):
    model = KernelMarginClassifier().fit(X, y)
    with pytest.warns(UserWarning, match="not the training data"):
        display = MarginDisplay.from_estimator(model, X[rows], y[rows], grid_resolution=10)
    assert not len(display.support_.get_offsets())


def test_a_walk_leaves_gaps_in_the_heat_map_but_none_in_its_path():
    search = KernelSearchCV(KernelMarginClassifier(gamma=[1.0, 3.0])).fit(X, y)
    display, table = SearchPathDisplay.from_estimator(search), search.cv_results_
    assert_array_equal(
        np.sort(display.mesh_.get_array().compressed()), np.sort(table["mean_test_score"])
    )
    assert np.isnan(display.scores).any()
    assert display.gammas[display.chosen[0]] == search.gamma_.mean()
    lams = [p["lam"] for p in table["params"] if np.array_equal(p["gamma"], search.gamma_)]
    assert_array_equal(display.plot(kind="path").line_.get_xdata(), lams)
    assert display.end_ is None


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KernelMarginClassifier(), "predictions turn worse"),
        (KernelMarginClassifier(loss="hinge", kernel="sigmoid", gamma=3.0), "no prediction loss"),
    ],
)
def test_a_path_shows_where_it_ended_and_why(model, reason):
    search = MarginErrorSearchCV(model).fit(*make_moons(60, noise=0.4, random_state=0))
    display = SearchPathDisplay.from_estimator(search)
    end = min(search.cv_results_["param_lam"])
    assert display.end_.get_xdata()[0] == end
    assert any(reason in text.get_text() for text in display.ax_.get_legend().get_texts())
    if model.kernel == "rbf":
        lams, losses = display.loss_line_.get_data()
        assert lams[0] < end
        assert losses[0] > losses.min()


def test_text_is_shown_as_typed():
    typed = ["$$", "$0-$50", "_hidden"]
    table, labels = pd.DataFrame(X, columns=typed[:2]), np.array(typed)[np.arange(60) % 3]
    model = KernelMarginClassifier().fit(table, labels)
    ax = MarginDisplay.from_estimator(model, table, labels, grid_resolution=10).ax_
    texts = [*ax.get_legend().get_texts()[:3], ax.xaxis.label, ax.yaxis.label]
    values = {"scores": [[1, 2]], "standard_errors": [[0, 0]], "chosen": (0, 1), "gammas": [1]}
    display = SearchPathDisplay(lams=[1, 2], score_name="$$", **values)
    texts += [display.plot().colorbar_.ax.yaxis.label, display.plot(kind="path").ax_.yaxis.label]
    assert [text.get_text() for text in texts] == [*typed, *typed[:2], "$$", "$$"]
    for text in texts:
        text.figure.draw_without_rendering()
        assert not text.get_parse_math()


def test_refusals():
    with pytest.raises(ValueError, match="one target, but the model has 2"):
        MarginDisplay.from_estimator(KernelMarginRegressor().fit(X[:, :1], X), X[:, :1], X)
    with pytest.raises(NotFittedError):
        MarginDisplay.from_estimator(KernelMarginClassifier(), X, y)
    with pytest.raises(NotFittedError):
        SearchPathDisplay.from_estimator(KernelSearchCV(KernelMarginClassifier()))
    with pytest.raises(TypeError, match="got SVC"):
        MarginDisplay.from_estimator(SVC().fit(X, y), X, y)
    with pytest.raises(TypeError, match="got SVC"):
        SearchPathDisplay.from_estimator(SVC().fit(X, y))
    with pytest.raises(ValueError, match="regressor of 1, but X has 2"):
        MarginDisplay.from_estimator(KernelMarginRegressor().fit(X, y), X, y)
    model = KernelMarginClassifier(kernel="precomputed").fit(X @ X.T, y)
    with pytest.raises(ValueError, match="precomputed"):
        MarginDisplay.from_estimator(model, X @ X.T, y)


def test_matplotlib_is_needed_only_to_draw(monkeypatch):
    monkeypatch.setattr(sklearn_kmargin, "plotting", sklearn_kmargin.plotting)
    for name in list(sys.modules):
        if name.startswith("sklearn_kmargin.plotting"):
            monkeypatch.delitem(sys.modules, name)
        elif name.startswith("matplotlib"):
            monkeypatch.setitem(sys.modules, name, None)
    plotting = importlib.import_module("sklearn_kmargin.plotting")
    display = plotting.SearchPathDisplay(lams=[1], scores=[1], standard_errors=[0], chosen=(0,))
    with pytest.raises(ImportError, match=r"sklearn_kmargin\[plot\]"):
        display.plot()
