"""Cellwise estimators, against clones fitted by hand on each cell's rows."""

import pickle
import threading
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_moons
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
)
from sklearn_kmargin._utils import threads
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor
from sklearn_kmargin.metrics import neg_margin_error

GRID = {"lam": [0.1, 1.0]}


def wave(n=300, n_features=2, seed=0):
    return samples.wave(n, n_features, noise=0.1, seed=seed)


def moons(n=300, seed=0):
    return make_moons(n, noise=0.25, random_state=seed)


def classifier(estimator=None, cell_size=60, **params):
    estimator = KernelMarginClassifier() if estimator is None else estimator
    return CellwiseClassifier(estimator, cell_size, random_state=0, **params)


def regressor(estimator=None, cell_size=60, **params):
    estimator = KernelMarginRegressor() if estimator is None else estimator
    return CellwiseRegressor(estimator, cell_size, random_state=0, **params)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        CellwiseClassifier(KernelMarginClassifier()),
        CellwiseRegressor(KernelMarginRegressor()),
        CellwiseClassifier(KernelMarginClassifier(loss="log_loss"), cell_size=50),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


# ---- The cells. ----


@pytest.mark.parametrize(("n", "cell_size"), [(101, 100), (1000, 100), (1001, 100), (77, 2)])
def test_cells_are_as_few_and_as_even_as_can_be(n, cell_size):
    X, y = wave(n, 5)
    sizes = np.bincount(regressor(DummyRegressor(), cell_size).fit(X, y).apply(X))
    assert len(sizes) == -(-n // cell_size)
    assert sizes.max() <= cell_size
    assert sizes.max() - sizes.min() <= 1


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_cuts_cross_the_widest_direction(offset):
    X, y = wave(800, 10)
    X[:, 3] *= 100
    X[:, 0] += offset
    cells = regressor(DummyRegressor(), 100).fit(X, y).apply(X)
    assert max(X[cells == cell, 3].std() for cell in range(8)) < 60


@pytest.mark.parametrize(
    "X",
    [
        sparse.identity(3000, format="csr"),
        sparse.random(3000, 5000, density=0.002, format="csr", random_state=0),
        np.random.default_rng(0).integers(2, size=(3000, 12)),
        np.random.default_rng(0).normal(size=(3000, 3)) * 1e200,
        np.random.default_rng(0).normal(size=(3000, 3)) * 1e-200,
    ],
    ids=["one-hot", "sparse", "binary", "huge", "tiny"],
)
def test_awkward_rows_still_give_full_cells(X):
    sizes = np.bincount(regressor(DummyRegressor(), 200).fit(X, np.zeros(3000)).apply(X))
    assert sizes.max() <= 200
    assert sizes.min() >= 90


def test_a_row_has_one_cell_however_it_is_passed():
    X, y = wave(200, 7)
    X = X.astype(np.float32)
    model = regressor(cell_size=20).fit(X, y)
    cells = model.apply(X)
    assert_array_equal([model.apply(row[None])[0] for row in X], cells)
    for same in (np.asfortranarray(X), X.astype(float), sparse.csc_array(X)):
        assert_array_equal(model.apply(same), cells)
    assert model.predict(X).dtype == np.float32


def test_a_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", wave(20_000, 100)[0])
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), np.zeros(20_000)
    tracemalloc.start()
    try:
        regressor(DummyRegressor(), 400).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 4


# ---- The fits. ----


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (classifier(), moons),
        (classifier(KernelMarginClassifier(loss="hinge")), moons),
        (regressor(), wave),
        (regressor(KernelSearchCV(KernelMarginRegressor(), GRID)), wave),
    ],
)
def test_each_cell_is_a_clone_fitted_on_its_rows(model, data, is_weighted):
    (X, y), (X_new, y_new) = data(), data(seed=1)
    weight = np.random.default_rng(0).integers(4, size=len(y)) if is_weighted else np.ones(len(y))
    model = clone(model).fit(X, y, weight if is_weighted else None)
    support, errors, left_out, n_new_errors = [], [], 0, 0
    for cell in range(len(model.estimators_)):
        rows = np.flatnonzero((model.apply(X) == cell) & (weight > 0))
        is_new = model.apply(X_new) == cell
        alone = clone(model.estimator).fit(X[rows], y[rows], weight[rows])
        assert_allclose(model.predict(X_new)[is_new], alone.predict(X_new[is_new]))
        support += list(rows[alone.support_])
        errors += list(rows[alone.margin_errors_])
        left_out += alone.loo_margin_error_ * weight[rows].sum()
        n_new_errors += alone.margin_error(X_new[is_new], y_new[is_new]) * is_new.sum()
    assert_array_equal(model.support_, sorted(support))
    assert_array_equal(model.margin_errors_, sorted(errors))
    assert model.train_margin_error_ == pytest.approx(weight[errors].sum() / weight.sum())
    assert model.loo_margin_error_ == pytest.approx(left_out / weight.sum())
    low, high = model.loo_margin_error_bounds_
    assert low <= model.loo_margin_error_ <= high
    assert neg_margin_error(model, X_new, y_new) == pytest.approx(-n_new_errors / len(y_new))


def test_one_cell_is_the_estimator_itself():
    X, y = make_blobs(90, cluster_std=3, random_state=0)
    alone = KernelMarginClassifier(probability=True, class_weight="balanced").fit(X[:80], y[:80])
    model = classifier(alone, 80).fit(X[:80], y[:80])
    assert_allclose(model.decision_function(X), alone.decision_function(X))
    assert_allclose(model.predict_proba(X), alone.predict_proba(X))


def test_rows_without_weight_are_as_good_as_absent():
    X, y = wave()
    model = regressor().fit(X, y, np.arange(300) >= 100)
    without = regressor().fit(X[100:], y[100:])
    assert_allclose(model.predict(X), without.predict(X))
    assert_array_equal(model.support_, without.support_ + 100)


def test_sparse_rows_give_the_dense_model():
    X, y = wave(n_features=6)
    X[np.abs(X) < 0.7] = 0
    model = regressor().fit(sparse.csr_array(X), y)
    assert_allclose(model.predict(X), regressor().fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize(
    "estimator",
    [KernelMarginClassifier(), KernelMarginClassifier(probability=True), LogisticRegression()],
)
def test_cells_that_lack_classes(estimator, n_classes):
    X, y = make_blobs(600, centers=n_classes, cluster_std=3 / n_classes**0.7, random_state=3)
    y = np.array(list("fedcba"))[y]
    model = classifier(estimator).fit(X, y)
    n_seen = {1 if cell is None else len(cell.classes_) for cell in model.estimators_}
    assert {1, 2} <= n_seen
    assert model.score(X, y) > 0.85

    X_new = np.random.default_rng(0).uniform(-12, 12, (500, 2))
    scores, predicted = model.decision_function(X_new), model.predict(X_new)
    winners = (scores > 0).astype(int) if n_classes == 2 else scores.argmax(axis=1)
    assert_array_equal(model.classes_[winners], predicted)
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")
    assert hasattr(model, "margin_error") == hasattr(model, "support_")
    assert hasattr(model, "margin_error") == hasattr(estimator, "margin_error")
    if hasattr(estimator, "predict_proba"):
        proba = model.predict_proba(X_new)
        assert_allclose(proba.sum(axis=1), 1)
        assert_array_equal(model.classes_[proba.argmax(axis=1)], predicted)
        implied = expit(np.stack([-scores, scores], axis=1)) if n_classes == 2 else np.exp(scores)
        assert_allclose(implied, proba)
        is_pure = model.apply(X_new) == model.estimators_.index(None)
        assert_allclose(proba[is_pure].min(axis=1), 1 / (60 + n_classes))


def test_pure_cells_have_no_margin_errors_but_other_labels():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    model = classifier(cell_size=20).fit(X, y)
    assert model.estimators_ == [None, None]
    assert_array_equal(model.decision_function(X), 2 * y - 1)
    assert (len(model.support_), model.loo_margin_error_, model.margin_error(X, y)) == (0, 0, 0)
    assert model.margin_error(X, np.zeros(40, int)) == 0.5


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0}, {0: 0.0}])
def test_class_weights_refer_to_all_rows(class_weight):
    X, y = make_blobs([40, 100, 160], cluster_std=1.5, random_state=1)
    estimator = KernelMarginClassifier(class_weight=class_weight, gamma=0.5)
    factors = clone(estimator).fit(X, y).class_weight_
    model = classifier(estimator).fit(X, y)
    weighted = classifier(KernelMarginClassifier(gamma=0.5)).fit(X, y, factors[y])
    assert_allclose(model.decision_function(X), weighted.decision_function(X), atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*are copies")
def test_a_row_alone_in_its_cell():
    X, y = np.append(np.zeros(50), 1)[:, None], np.append(np.arange(50) % 2, 7.0)
    model = regressor(KernelMarginRegressor(loo="approx"), 10).fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [0.5, 7])
    assert (model.train_margin_error_, model.loo_margin_error_) == (50 / 51, 1)


# ---- Pipelines and searches as the clone. ----


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_gets_column_names_and_its_last_step_gets_weights(routing):
    X, y = wave()
    frame, weight = pd.DataFrame(X, columns=["a", "b"]), np.linspace(0.1, 3, 300)
    pipeline = make_pipeline(
        make_column_transformer(("passthrough", ["a"])), KernelMarginRegressor()
    )
    with config_context(enable_metadata_routing=routing):
        model = regressor(pipeline).fit(frame, y, weight)
    rows = model.apply(frame) == 2
    alone = KernelMarginRegressor().fit(X[rows, :1], y[rows], weight[rows])
    assert_allclose(model.predict(frame)[rows], alone.predict(X[rows, :1]))
    assert model.margin_error(frame, y, weight) == pytest.approx(model.train_margin_error_)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_search_tunes_each_cell_apart():
    rng = np.random.default_rng(0)
    X = np.linspace(-1, 1, 200)[:, None]
    y = np.where(X[:, 0] < 0, np.sin(9 * X[:, 0]), rng.normal(size=200))
    search = GridSearchCV(KernelMarginRegressor(), {"lam": [1e-3, 1e3]}, cv=3)
    model = regressor(make_pipeline(StandardScaler(), search), 100)
    model.fit(*(part[np.random.default_rng(0).permutation(200)] for part in (X, y)))
    lams = [model.estimators_[cell][-1].best_params_["lam"] for cell in model.apply([[-1], [1]])]
    assert lams == [1e-3, 1e3]
    assert model.margin_error(X, y) == pytest.approx(model.train_margin_error_)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cell_too_scarce_to_search_gets_the_plain_estimator():
    X, y = np.arange(120.0)[:, None], np.append(np.arange(60) == 30, np.arange(60) % 2)
    with pytest.warns(FitFailedWarning, match="few of a class"):
        model = classifier(KernelSearchCV(KernelMarginClassifier(), GRID, cv=3)).fit(X, y)
    kinds = [type(model.estimators_[cell]) for cell in model.apply(X[[0, -1]])]
    assert kinds == [KernelMarginClassifier, KernelSearchCV]
    with pytest.raises(ValueError, match="rule"):
        model.set_params(estimator__rule="worst").fit(X, y)


# ---- Running. ----


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_seed_fixes_the_clones_too_and_a_pickle_keeps_the_model():
    X, y = wave()
    model = regressor(HoldoutSearchCV(KernelMarginRegressor(), GRID, final_fit="half"))
    saved = pickle.dumps(model.fit(X, y))
    assert_array_equal(pickle.loads(saved).predict(X), clone(model).fit(X, y).predict(X))
    assert b"sklearn_kmargin._" not in saved


class NotesItsThread(DummyRegressor):
    barrier = None

    def fit(self, X, y):
        self.barrier.wait(timeout=30)
        self.thread_, self.n_threads_ = threading.current_thread(), threads.thread_count()
        warnings.warn(f"A cell with mean {abs(y.mean())}.", stacklevel=1)
        return super().fit(X, y)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_cells_share_the_threads_and_warn_once(n_threads, monkeypatch):
    monkeypatch.setattr(NotesItsThread, "barrier", threading.Barrier(n_threads))
    with threadpool_limits(n_threads):
        if threads.thread_count() < n_threads:
            pytest.skip("There is one core, or no OpenMP.")
        with pytest.warns(UserWarning, match="like this: 4, from 4 cells") as caught:
            model = regressor(NotesItsThread(), 600).fit(*wave(2400))
    assert len(caught) == 1
    assert len({cell.thread_ for cell in model.estimators_}) == n_threads
    assert {cell.n_threads_ for cell in model.estimators_} == {1}


@pytest.mark.parametrize("param", [None, "verbose", "estimator__estimator__verbose"])
def test_there_is_one_progress_bar(param, capsys):
    model = regressor(KernelSearchCV(KernelMarginRegressor(), GRID))
    model.set_params(**{param: True} if param else {}).fit(*wave())
    shown = capsys.readouterr().err
    assert ("5/5" in shown, shown.count("\n")) == ((True, 1) if param else (False, 0))


@pytest.mark.parametrize(
    ("params", "error", "match"),
    [
        ({"cell_size": 1}, ValueError, "cell_size"),
        ({"cell_size": 50.0}, TypeError, "cell_size"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
        ({"estimator": KernelMarginRegressor()}, TypeError, "must be a classifier"),
        ({"estimator": "rbf"}, TypeError, "must be a classifier"),
        ({"estimator__kernel": "precomputed"}, ValueError, "precomputed"),
        ({"estimator__lam": -1}, ValueError, "lam"),
    ],
)
def test_a_refused_fit_leaves_the_last_one(params, error, match):
    X, y = moons()
    model = classifier().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(error, match=match):
        model.set_params(**params).fit(X[::2], y[::2])
    assert_array_equal(model.decision_function(X), before)
