"""Cells on hard inputs: identical rows, wide sparse rows, outliers, metadata and workers."""

import pickle
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
from cellwise.test_against_clones import GRID, classifier, moons, regressor, wave
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from search.test_backends import client, cluster_client  # noqa: F401
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import check_scoring, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin._cells.heaps import runs_of
from sklearn_kmargin._utils.recording import recorded_warnings
from sklearn_kmargin.losses import Pinball
from sklearn_kmargin.svm import SVC, SVR

pytestmark = pytest.mark.filterwarnings("ignore:The best")

SQUARED = KernelMarginRegressor(loss="squared_error")
heaps = pytest.mark.parametrize(("n", "cell_size"), [(20, 5), (20_000, 2000)])
weighted = pytest.mark.parametrize("is_weighted", [False, True])


def weights(n, is_weighted=True):
    return np.random.default_rng(1).uniform(0.5, 2, n) if is_weighted else None


# ---- Identical rows. ----


@heaps
@weighted
@pytest.mark.parametrize("estimator", [SQUARED, make_pipeline(StandardScaler(), SQUARED), Ridge()])
def test_identical_rows_give_the_mean_of_all_their_targets(estimator, n, cell_size, is_weighted):
    X, weight = np.zeros((n, 1)), weights(n, is_weighted)
    for y in (100.0 * (np.arange(n) == 7), np.random.default_rng(0).lognormal(0, 2, n)):
        model = regressor(estimator, cell_size).fit(X, y, weight)
        assert model.predict(X[:1])[0] == pytest.approx(np.average(y, weights=weight))


@heaps
@weighted
@pytest.mark.parametrize(
    "estimator", [KernelMarginClassifier(loss="log_loss"), LogisticRegression(tol=1e-10)]
)
def test_identical_rows_keep_their_rare_class(estimator, n, cell_size, is_weighted):
    X, y, weight = np.zeros((n, 1)), np.arange(n) == 7, weights(n, is_weighted)
    model = classifier(estimator, cell_size).fit(X, y, weight)
    share = np.average(y, weights=weight)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(share, rel=0.01)


def test_many_identical_rows_need_no_matrix():
    X, y = np.ones((5000, 3)), np.random.default_rng(0).exponential(size=5000)
    tracemalloc.start()
    try:
        model = regressor(KernelMarginRegressor(loss=Pinball(0.9), loo="approx"), 2000).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert_allclose(model.predict(X[:1]), np.quantile(y, 0.9), atol=2e-3)
    low, high = model.predict_interval(X[:1], 0.8, width="adaptive")[0]
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.8, abs=0.02)


@pytest.mark.filterwarnings("ignore:.*are copies")
@weighted
@pytest.mark.parametrize(
    ("make", "estimator", "atol"),
    [
        (regressor, KernelMarginRegressor(loo="approx"), 1e-3),
        (regressor, KernelSearchCV(KernelMarginRegressor(loss="huber"), GRID), 1e-3),
        (regressor, SVR(), 5e-3),
        (classifier, KernelMarginClassifier(loo="approx", class_weight={1: 3}), 1e-3),
        (classifier, SVC(), 1e-3),
    ],
)
def test_a_heap_among_other_rows_gets_the_model_of_all_of_it(make, estimator, atol, is_weighted):
    X, y = wave(1400)
    X[200:], y[200:] = 0.25, np.random.default_rng(0).normal(3, 1, 1200)
    if make is classifier:
        y = (y > np.where(np.arange(1400) < 200, 0, 2.5)).astype(int)
    weight = weights(1400, is_weighted)
    model = make(estimator, 100).fit(X, y, weight)
    assert_array_equal(model.apply(X) == model.apply(X[-1:]), np.arange(1400) >= 200)
    whole = clone(estimator).fit(
        X[200:], y[200:], sample_weight=None if weight is None else weight[200:]
    )
    method = "decision_function" if make is classifier else "predict"
    assert_allclose(getattr(model, method)(X[-1:]), getattr(whole, method)(X[-1:]), atol=atol)
    assert model.train_margin_error_ == pytest.approx(model.margin_error(X, y, weight))
    if hasattr(whole, "loo_prediction_"):
        assert_allclose(model.loo_prediction_[200:], whole.loo_prediction_, atol=atol)
        assert_array_equal(model.support_, model.margin_errors_)


def test_an_estimator_that_takes_no_weights_gets_all_identical_rows():
    X, y = np.zeros((20, 1)), np.arange(20) == 7
    model = classifier(KNeighborsClassifier(20), 5).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[0.95, 0.05]])


def test_rows_that_tie_by_rounding_are_not_taken_for_identical():
    X, y = wave(100)
    X[:, 1] = 1e30
    machine = KernelMarginRegressor(gamma=1.0)
    assert_allclose(regressor(machine).fit(X, y).predict(X), machine.fit(X, y).predict(X))


@settings(max_examples=30)
@given(st.integers(2, 3000), st.integers(1, 3000), st.integers(2, 50), st.booleans())
def test_runs_keep_the_weight_and_the_mean(n, n_values, size, has_classes):
    rng = np.random.default_rng(n)
    y, weight = rng.integers(n_values, size=n) ** 2.0, weights(n)
    runs = runs_of(np.arange(n), y, weight, size, has_classes)
    assert_allclose(runs.weight, np.bincount(runs.places, weight))
    assert runs.weight @ runs.y == pytest.approx(weight @ y)
    assert_array_equal(runs.places[runs.firsts], np.arange(len(runs.y)))
    assert len(runs.y) <= (max(size, n_values) if has_classes else 1000)
    if has_classes or n_values <= 500:
        assert_array_equal(runs.y[runs.places], y)


# ---- Features. ----


@pytest.mark.parametrize("n_columns", [2**13, 2**40])
def test_sparse_cuts_need_nothing_for_each_column(n_columns):
    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(n_columns, size=(1000, 10))).ravel()
    X = sparse.csr_array((np.ones(10_000), columns, 10 * np.arange(1001)), (1000, n_columns))
    model = regressor(DummyRegressor(), 100).fit(X, np.zeros(1000))
    cells = model.apply(X)
    assert_array_equal(np.bincount(cells), [100] * 10)
    assert_array_equal([model.apply(X[[row]])[0] for row in range(30)], cells[:30])
    assert len(pickle.dumps(model)) < 250_000
    if n_columns == 2**13:
        assert_array_equal(model.apply(X[:30].toarray()), cells[:30])


@pytest.mark.parametrize("kernel", ["rbf", "matern12", "matern32", "matern52"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cuts_follow_one_gamma_a_feature(kernel, form):
    X, y = wave(300, 3)
    units, gamma = np.array([1e-3, 1e3, 1e9]), np.array([2, 0.01, 0])
    machine = KernelMarginRegressor(kernel=kernel, gamma=gamma / units**2, tol=1e-8)
    model = regressor(machine).fit(form(X * units), y)
    cells = model.apply(X * units)
    assert max(X[cells == cell, 0].std() for cell in range(5)) < 0.6
    alone = clone(machine).set_params(gamma=1.0).fit(X[cells == 2] * gamma**0.5, y[cells == 2])
    expected = alone.predict(X[cells == 2] * gamma**0.5)
    assert_allclose(model.predict(X * units)[cells == 2], expected, atol=1e-5)


# ---- Targets and weights. ----


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "pinball"])
def test_an_outlier_harms_neither_its_cell_nor_the_intervals(loss):
    (X, y), (X_new, y_new) = wave(400), wave(1000, seed=1)
    model = regressor(KernelMarginRegressor(loss=loss, loo="approx"), 200)
    clean, wild = clone(model).fit(X, y), clone(model).fit(X, np.append(y[:-1], 1e8))
    assert wild.score(X_new, y_new) > clean.score(X_new, y_new) - 0.01
    for coverage, width in [(0.9, "constant"), (0.9, "adaptive"), (0.97, "adaptive")]:
        before, after = (
            np.diff(each.predict_interval(X_new, coverage, width=width)).mean()
            for each in (clean, wild)
        )
        assert after < 1.3 * before


@pytest.mark.parametrize(
    "wrap", [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)]
)
@pytest.mark.parametrize(("make", "estimator"), [(regressor, SVR(C=10)), (classifier, SVC(C=10))])
def test_the_training_rows_give_the_training_margin_error(make, estimator, wrap):
    X, y = wave(2400, 20)
    y, weight = (y if make is regressor else y > 0), np.arange(2400) % 12
    model = make(wrap(estimator), 1200).fit(X, y, weight)
    assert model.margin_error(X, y, weight) == pytest.approx(model.train_margin_error_)


def test_a_default_search_in_cells_follows_the_scale_of_the_weights():
    (X, y), weight = wave(120), 1 + np.arange(120) % 6
    model = regressor(KernelSearchCV(SQUARED), 60)
    plain, large = (clone(model).fit(X, y, weight * k).score(*wave(seed=1)) for k in (1, 1e5))
    assert large == pytest.approx(plain, abs=0.01)


def test_copied_rows_are_reported_once_as_a_share_of_all_rows():
    X, y = moons(150)
    model, labels = classifier(KernelMarginClassifier(loo="approx")), np.array(["a", "b"])[y]
    with pytest.warns(UserWarning, match="67% of the rows are copies") as caught:
        model.fit(np.tile(X, (3, 1)), np.tile(labels, 3))
    assert len(caught) == 1
    # These copies fill much of one cell, but are few among all rows.
    rows = np.append(np.arange(150), np.full(30, np.abs(X - [0.5, 0.25]).sum(axis=1).argmin()))
    model.fit(X[rows], labels[rows])


# ---- Routed metadata. ----


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def requesting(scaler, machine):
    last = KernelMarginRegressor().set_fit_request(sample_weight=machine)
    return make_pipeline(
        StandardScaler().set_fit_request(sample_weight=scaler),
        last.set_score_request(sample_weight=machine),
    )


@pytest.mark.parametrize(
    ("scaler", "machine"), [(True, True), (True, False), (False, True), ("first", "second")]
)
def test_metadata_is_routed_as_in_a_pipeline(routing, scaler, machine):
    (X, y), weight, pipeline = wave(), weights(300) ** 4, requesting(scaler, machine)
    params = (
        {"first": weight, "second": 1 / weight} if scaler == "first" else {"sample_weight": weight}
    )
    model = regressor(pipeline).fit(X, y, **params)
    rows = model.apply(X) == 2
    alone = clone(pipeline).fit(X[rows], y[rows], **{k: v[rows] for k, v in params.items()})
    assert_allclose(model.predict(X[rows]), alone.predict(X[rows]))
    own = {True: weight, False: np.ones(300), "second": 1 / weight}[machine]
    assert model.margin_error(X, y, own) == pytest.approx(model.train_margin_error_)

    # The default scorer of scikit-learn 1.6 does not see what even a Pipeline's steps request.
    scorer = check_scoring(requesting(True, True))
    if not scorer.get_metadata_routing().consumes("score", ["sample_weight"]):
        model.set_score_request(sample_weight=machine)
    scores = cross_validate(model, X, y, cv=2, params=params, error_score="raise")["test_score"]
    train, test = next(KFold(2).split(X))
    model.fit(X[train], y[train], **{k: v[train] for k, v in params.items()})
    expected = r2_score(y[test], model.predict(X[test]), sample_weight=own[test])
    assert scores[0] == pytest.approx(expected)


def test_groups_reach_a_search_and_unclaimed_metadata_is_refused(routing):
    (X, y), groups = wave(), np.arange(300) % 6
    model = regressor(GridSearchCV(SQUARED, GRID, cv=GroupKFold(2))).fit(X, y, groups=groups)
    rows = model.apply(X) == 2
    alone = clone(model.estimator).fit(X[rows], y[rows], groups=groups[rows])
    assert model.estimators_[2].best_score_ == pytest.approx(alone.best_score_)
    with pytest.raises(TypeError, match="colour"):
        model.fit(X, y, groups=groups, colour=groups)
    with pytest.raises(UnsetMetadataPassedError, match="StandardScaler"):
        regressor(requesting(None, True)).fit(X, y, weights(300))
    with config_context(enable_metadata_routing=False):
        assert model.fit(X, y, groups=groups).estimators_[2].best_score_ == alone.best_score_
        with pytest.raises(TypeError, match="routing"):
            model.fit(X, y, colour=groups)


@pytest.mark.parametrize("routes_further", [False, True])
def test_requests_on_the_cells_themselves_hold(routing, routes_further):
    (X, y), weight = wave(), weights(300)
    model = regressor(requesting(True, True) if routes_further else None)
    model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
    params = {"sample_weight": weight}
    scores = cross_validate(model, X, y, cv=2, params=params, error_score="raise")["test_score"]
    expected = model.fit(X[150:], y[150:], weight[150:]).score(X[:150], y[:150])
    assert scores[0] == pytest.approx(expected)


def test_weights_are_requested_by_default_if_scikit_learns_own_estimators_do_so(routing):
    (X, y), weight = wave(), weights(300)

    def requests(model):
        return [
            get_routing_for_object(model).consumes(m, ["sample_weight"]) for m in ("fit", "score")
        ]

    assert requests(regressor()) == requests(Ridge())
    if all(requests(Ridge())):
        model = make_pipeline(regressor()).fit(X, y, sample_weight=weight)
        assert_allclose(model.predict(X), regressor().fit(X, y, weight).predict(X))


def test_weights_reach_a_pipeline_inside_a_grid_search():
    X, y = wave(60)
    pipeline = make_pipeline(StandardScaler(), Ridge())
    model = regressor(GridSearchCV(pipeline, {"ridge__alpha": [1.0]})).fit(X, y, weights(60))
    assert_allclose(
        model.predict(X), pipeline.fit(X, y, ridge__sample_weight=weights(60)).predict(X)
    )


# ---- Warnings from other threads. ----


def test_each_thread_records_its_own_warnings():
    barrier, found, before = threading.Barrier(2, timeout=30), {}, warnings.showwarning

    def record(name):
        with recorded_warnings() as found[name]:
            barrier.wait()
            warnings.warn(name, stacklevel=1)
            barrier.wait()

    pair = [threading.Thread(target=record, args=(name,)) for name in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in pair:
            step(thread)
    assert found == {name: [(name, UserWarning)] for name in "ab"}
    assert warnings.showwarning is before


@pytest.mark.parametrize(
    "estimator",
    [KernelMarginRegressor(epsilon=100.0), Lasso(1e-6, max_iter=1, tol=1e-12)],
)
def test_dask_workers_give_the_same_warnings(client, estimator):  # noqa: F811
    def caught(**params):
        with warnings.catch_warnings(record=True) as record:
            warnings.simplefilter("always")
            regressor(estimator, 50, **params).fit(*wave(200, 5))
        return [(str(w.message), w.category) for w in record if "from 4 cells" in str(w.message)]

    assert (at_home := caught())
    with parallel_config(backend="dask"):
        assert caught(n_jobs=-1) == at_home


class Unsendable(DummyRegressor):
    def __reduce__(self):
        raise AssertionError("A fitted cell was sent to a worker.")


def test_predictions_stay_at_home_under_dask(client):  # noqa: F811
    X, y = wave()
    model = regressor(Unsendable()).fit(X, y)
    expected = model.predict(X)
    with parallel_config(backend="dask"):
        assert_array_equal(model.predict(X), expected)
