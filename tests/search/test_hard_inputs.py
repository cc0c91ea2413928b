"""Searches on data as users hold it: outliers, copies, weights, costly kernels, several targets."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import clouds, wave
from scipy import sparse
from search_data import IGNORE_EDGES, LAMS, TARGET, TWO, X, messages, scores
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import additive_chi2_kernel, rbf_kernel
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KernelCenterer, StandardScaler
from sklearn.utils import get_tags

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_EDGES)
Classifier, Regressor = KernelMarginClassifier, KernelMarginRegressor
SEARCHES = {
    "kernel": KernelSearchCV(None),
    "folds": KernelSearchCV(None, cv=2),
    "margin": MarginErrorSearchCV(None),
    "holdout": HoldoutSearchCV(None, random_state=0),
}
each_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)


def over(search, estimator, grid=None):
    return clone(search).set_params(estimator=estimator, param_grid=grid)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("kernel", "absolute_error"),
        ("kernel", "pinball"),
        ("folds", "absolute_error"),
        ("margin", "huber"),
        ("holdout", "epsilon_insensitive"),
    ],
)
def test_one_outlier_does_not_swamp_a_robust_search(name, loss):
    (rows, y), new = wave(120), wave(500, seed=1)
    search = over(SEARCHES[name], Regressor(loss=loss))
    clean = clone(search).fit(rows, y)
    y[2] = 1e8
    assert search.fit(rows, y).score(*new) > clean.score(*new) - 0.05
    assert search.best_score_ > 2 * clean.best_score_
    assert search.cv_results_["sem_test_score"][search.best_index_] < 0.1


def test_copied_rows_are_named_once_where_they_blind_a_search():
    rows, y, groups = np.tile(X, (3, 1)), np.tile(TARGET, 3), np.tile(np.arange(60), 3)
    for search in (
        KernelSearchCV(Regressor()),
        KernelSearchCV(Regressor(loo="approx"), {"lam": LAMS}, scoring="r2"),
        KernelSearchCV(Regressor(), {"lam": LAMS}, refit=False),
        MarginErrorSearchCV(Regressor()),
        MarginErrorSearchCV(Regressor(loo="local")),
    ):
        (message,) = messages(search, rows, y)
        assert "sample_weight" in message
        assert "groups" in message
    for cls in KernelSearchCV, MarginErrorSearchCV:
        assert messages(cls(Regressor(), cv=GroupKFold(2)), rows, y, groups=groups) == []


@each_search
def test_default_grids_move_with_the_weights(search):
    weight = np.arange(60) % 6 + 1.0
    plain = over(search, Classifier()).fit(X, TWO, weight)
    for model, factor in (
        (Classifier(), 1e5),
        (Classifier(class_weight={"no": 1e-5, "yes": 1e-5}), 1),
    ):
        heavy = over(search, model).fit(X, TWO, factor * weight)
        assert heavy.best_lam_ / plain.best_lam_ == pytest.approx(factor * heavy.class_weight_[0])
        assert_allclose(heavy.decision_function(X), plain.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("cls", [KernelSearchCV, MarginErrorSearchCV])
def test_counts_as_weights_walk_like_repeated_rows(cls):
    counts, half = np.arange(60) % 7, np.arange(60) < 30
    weighted = cls(Regressor(), cv=GroupKFold(2)).fit(X, TARGET, counts, groups=half)
    rows, y, half = (values.repeat(counts, axis=0) for values in (X, TARGET, half))
    repeated = cls(Regressor(), cv=GroupKFold(2)).fit(rows, y, groups=half)
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


@each_search
def test_a_search_keeps_what_class_weights_are_for(search):
    (rows, y), (new_rows, new_y) = clouds([290, 10], 2), clouds([1000, 1000], 2, seed=1)
    model = Classifier(class_weight="balanced")
    tuned, untuned = (
        balanced_accuracy_score(new_y, each.fit(rows, y).predict(new_rows))
        for each in (over(search, model), model)
    )
    assert tuned > max(untuned - 0.02, 0.7)


def test_the_default_score_carries_class_weights_that_all_candidates_share():
    model, sign = Classifier(class_weight={"no": 1, "yes": 4}, loo="approx"), 2 * (TWO == "yes") - 1
    search = KernelSearchCV(model, {"lam": [1]}).fit(X, TWO)
    losses = (sign - search.loo_decision_function_.clip(-1, 1)) ** 2
    assert search.best_score_ == pytest.approx(-np.average(losses, weights=2.5 + 1.5 * sign))
    grid = {"lam": [1], "class_weight": [model.class_weight, None]}
    assert scores(KernelSearchCV(Classifier(), grid).fit(X, TWO))[0] == pytest.approx(
        -losses.mean()
    )


N_ENTRIES = []


def counting_kernel(A, B):
    N_ENTRIES.append(A.shape[0] * B.shape[0])
    if A.dtype == object:
        A, B = (np.array([row["x"] for row in rows]) for rows in (A, B))
    return rbf_kernel(A, B, gamma=0.3)


def own_score(estimator, X, y):
    return estimator.score(X, y)


@pytest.mark.parametrize(
    ("search", "form"),
    [
        (KernelSearchCV(None), sparse.csr_array),
        (KernelSearchCV(None, cv=3, scoring=own_score), np.asarray),
        (MarginErrorSearchCV(None, cv=2), lambda X: [{"x": row} for row in X]),
        (HoldoutSearchCV(None, random_state=0, final_fit="half"), np.asarray),
    ],
)
def test_a_callable_kernel_is_computed_once(search, form):
    N_ENTRIES.clear()
    ours = over(search, Regressor(kernel=counting_kernel, loo="approx")).fit(form(X), TARGET)
    assert sum(N_ENTRIES) <= 1.5 * 60**2
    grid = [{name: [v] for name, v in params.items()} for params in ours.cv_results_["params"]]
    built_in = over(search, Regressor(gamma=0.3), grid).fit(X, TARGET)
    assert_allclose(scores(ours), scores(built_in), atol=1e-7)
    assert ours.best_estimator_.kernel is counting_kernel
    saved = pickle.dumps(ours)
    assert b"KernelTable" not in saved
    assert_allclose(pickle.loads(saved).predict(form(X + 1)), built_in.predict(X + 1), atol=1e-7)


def test_each_kernel_and_head_of_a_grid_keeps_its_own_values():
    pipeline = make_pipeline(StandardScaler(), Regressor(kernel=RBF()))
    grid = {
        "kernelmarginregressor__kernel__length_scale": [1.0, 2.0],
        "kernelmarginregressor__lam": [1.0],
        "standardscaler__with_std": [False, True],
    }
    for cv in None, 2:
        stored = KernelSearchCV(pipeline, grid, cv=cv).fit(3 * X, TARGET)
        no_room = grid | {"kernelmarginregressor__cache_size": [0.02]}
        plain = KernelSearchCV(pipeline, no_room, cv=cv).fit(3 * X, TARGET)
        assert_allclose(scores(stored), scores(plain), rtol=1e-6)


def test_white_noise_in_a_kernel_is_named_once():
    model = Regressor(kernel=RBF(1.0) + WhiteKernel(0.1), loss="squared_error")
    (message,) = messages(search := KernelSearchCV(model), X, TARGET)
    assert f"lam={search.best_lam_ + 0.2:.6g}" in message


def test_a_conditionally_definite_kernel_is_searched():
    histograms = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
    search = KernelSearchCV(Classifier(kernel=additive_chi2_kernel, loo="exact"))
    assert messages(search, histograms, TWO) == []
    gram = additive_chi2_kernel(histograms)
    centred = Classifier(kernel="precomputed"), {"lam": [search.best_lam_]}
    expected = KernelSearchCV(*centred).fit(KernelCenterer().fit_transform(gram), TWO)
    assert search.best_score_ == pytest.approx(expected.best_score_)


def test_one_split_has_a_standard_error_from_its_rows():
    cv, grid = ShuffleSplit(1, test_size=40, random_state=0), {"lam": [1.0]}
    ((train, test),) = cv.split(X)
    model = Regressor(epsilon=0.3).fit(X[train], TARGET[train])
    residuals = TARGET[test] - model.predict(X[test])
    for search, by_row, tolerance in [
        (KernelSearchCV(model, grid, cv=cv), residuals**2, 1e-9),
        (KernelSearchCV(model, grid, cv=cv, scoring="neg_mean_squared_error"), residuals**2, 0.4),
        (MarginErrorSearchCV(model, grid, cv=cv), np.abs(residuals) > 0.3, 1e-9),
    ]:
        (sem,) = search.fit(X, TARGET).cv_results_["sem_test_score"]
        assert sem == pytest.approx(np.std(by_row) / np.sqrt(40), rel=tolerance)


def test_warnings_on_workers_reach_the_caller():
    # A local function travels by value; a worker could not import this module.
    def complaining(X):
        warnings.warn("a step complains", FutureWarning, stacklevel=1)
        return X

    pipeline = make_pipeline(FunctionTransformer(complaining), Regressor(max_iter=1, tol=1e-15))
    grid = {"kernelmarginregressor__lam": [0.01]}
    found = messages(KernelSearchCV(pipeline, grid, cv=2, n_jobs=2, refit=False), X, TARGET)
    assert sorted(("complains" in text, "max_iter" in text) for text in found) == [
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize(
    "grid",
    [
        {name: range(1, 1001) for name in ("lam", "gamma", "coef0")},
        {"gamma": range(100_000)},
        2 * [{"lam": range(1, 600_001)}],
    ],
)
def test_too_large_a_grid_is_refused_before_it_is_built(grid):
    with pytest.raises(ValueError, match="limited to 1,000,000"):
        KernelSearchCV(Regressor(), grid).fit(X, TARGET)


@pytest.mark.parametrize(
    "search",
    [
        KernelSearchCV(Regressor(), {}, verbose=True),
        MarginErrorSearchCV(Regressor(loo="approx"), cv=2, verbose=True),
    ],
)
def test_too_large_a_dense_factor_is_refused_before_a_full_fit(search, lower, free_memory, capsys):
    lower(pilot_rows=50)
    free_memory(2**26)
    with pytest.raises(MemoryError, match='loo="local"'):
        search.fit(*wave(30_000))
    # The progress bar of the candidates has not begun.
    assert not capsys.readouterr().err


SEVERAL = np.column_stack([TARGET, X[:, 1] + TARGET[::-1]])


@each_search
def test_each_of_several_targets_counts_in_units_of_its_spread(search):
    plain, scaled = (over(search, Regressor()).fit(X, SEVERAL * unit) for unit in (1, [1e-3, 1e4]))
    assert_allclose(scores(scaled), scores(plain), rtol=1e-6)
    assert_allclose(scaled.predict(X) / [1e-3, 1e4], plain.predict(X), atol=1e-6)
    assert get_tags(plain).target_tags.multi_output
    assert not get_tags(over(search, Classifier())).target_tags.multi_output


@pytest.mark.parametrize(
    ("loss", "scoring", "power"),
    [("squared_error", None, 2), ("pinball", None, 1), ("huber", "r2", 0)],
)
def test_the_score_of_several_targets_is_the_mean_of_their_own(loss, scoring, power):
    search, y = (
        KernelSearchCV(Regressor(loss=loss), {"lam": LAMS}, scoring=scoring),
        SEVERAL * [1, 3],
    )
    alone = [scores(search.fit(X, column)) / column.std() ** power for column in y.T]
    assert_allclose(scores(search.fit(X, y)), np.mean(alone, axis=0), rtol=1e-6)


def test_sets_widths_and_covariances_are_passed_on():
    search = KernelSearchCV(Classifier(loo="approx"), {"lam": [1]}).fit(X, TWO)
    assert_array_equal(search.predict_set(X, 0.95), search.best_estimator_.predict_set(X, 0.95))
    search = KernelSearchCV(Regressor(loss="squared_error", loo="approx"), {"lam": [1]})
    best = search.fit(X, TARGET).best_estimator_
    assert not hasattr(search, "predict_set")
    for method, options in [
        ("predict_interval", {"width": "adaptive"}),
        ("predict", {"return_cov": True, "include_noise": True}),
    ]:
        ours, own = (getattr(each, method)(X, **options)[1] for each in (search, best))
        assert_array_equal(ours, own)
