"""The searches within scikit-learn: Pipelines, kinds of input, metadata, workers, conventions."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import clouds
from scipy import sparse
from search_data import (
    GROUPS,
    IGNORE_EDGES,
    LAMS,
    TARGET,
    THREE,
    TWO,
    WEIGHT,
    Stretch,
    X,
    count_calls,
    scores,
)
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, make_scorer, r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler
from threadpoolctl import threadpool_limits

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_EDGES)
Classifier, Regressor = KernelMarginClassifier, KernelMarginRegressor

each_search = pytest.mark.parametrize(
    "search",
    [
        MarginErrorSearchCV(None),
        MarginErrorSearchCV(None, cv=3),
        KernelSearchCV(None),
        KernelSearchCV(None, scoring="r2", cv=3),
        HoldoutSearchCV(None, random_state=0),
        HoldoutSearchCV(None, random_state=0, final_fit="half"),
    ],
    ids=["margin", "margin-folds", "kernel", "kernel-folds", "holdout", "holdout-half"],
)


def over(search, estimator, prefix=""):
    return clone(search).set_params(estimator=estimator, param_grid={f"{prefix}lam": LAMS})


def assert_same(search, other, rows, other_rows):
    assert_allclose(scores(search), scores(other), atol=1e-8)
    assert_allclose(search.predict(rows), other.predict(other_rows), atol=1e-8)
    assert_array_equal(search.support_, other.support_)


@each_search
def test_kinds_of_input_agree(search):
    plain = over(search, Regressor(gamma=0.3)).fit(X, TARGET)
    names = ["a", "b", "c"]
    for rows, y, kernel in [
        (sparse.coo_array(X), TARGET, "rbf"),
        (X.tolist(), TARGET.tolist(), "rbf"),
        (pd.DataFrame(X, range(60, 0, -1), names), pd.Series(TARGET, range(60, 0, -1)), "rbf"),
        (pl.DataFrame(X, names), pl.Series(TARGET), "rbf"),
        (rbf_kernel(X, gamma=0.3), TARGET, "precomputed"),
        ([str(i) for i in range(60)], TARGET, kernel_of_row_names),
    ]:
        other = over(search, Regressor(gamma=0.3, kernel=kernel)).fit(rows, y)
        assert_same(other, plain, rows, X)
        if isinstance(rows, pd.DataFrame):
            assert list(other.feature_names_in_) == names


def kernel_of_row_names(first, second):
    return rbf_kernel(X[first.astype(int)], X[second.astype(int)], gamma=0.3)


@each_search
def test_nested_pipelines_equal_flat_ones(search, tmp_path):
    flat = Pipeline([("a", StandardScaler()), ("b", Stretch(2)), ("m", Regressor(gamma=0.1))])
    inner = Pipeline([("skip", "passthrough"), *flat.steps[1:]], memory=str(tmp_path))
    # A step that works in place must not change the rows for the fits after it.
    nested = Pipeline([("a", StandardScaler(copy=False)), ("rest", inner)])
    first = over(search, flat, "m__").fit(X, TARGET, a__sample_weight=WEIGHT)
    second = over(search, nested, "rest__m__").fit(X.copy(), TARGET, a__sample_weight=WEIGHT)
    assert_same(second, first, X.copy(), X)
    assert_array_equal(second.best_estimator_.predict(X.copy()), second.predict(X.copy()))
    assert not hasattr(inner["b"], "mean_")


@pytest.mark.parametrize(
    ("steps", "grid", "rows", "params"),
    [
        (
            [("a", StandardScaler()), ("m", Regressor())],
            {"a": [StandardScaler(), "passthrough"], "m": [Regressor(), Regressor(loss="huber")]},
            pd.DataFrame(X).add_prefix("x"),
            {"m__sample_weight": WEIGHT},
        ),
        (
            [("m", Pipeline([("a", StandardScaler()), ("m", Regressor())]))],
            {},
            X,
            {"m__a__sample_weight": WEIGHT},
        ),
        ([("a", KernelCenterer()), ("m", Regressor(kernel="precomputed"))], {}, X @ X.T, {}),
        (
            [("a", TfidfVectorizer()), ("m", Regressor())],
            {},
            [" ".join(f"w{j}_{round(v)}" for j, v in enumerate(row + 9)) for row in X],
            {},
        ),
    ],
)
def test_pipelines_give_the_results_of_grid_search(steps, grid, rows, params):
    pipeline = Pipeline(steps)
    grid = grid | {"m__m__lam" if len(steps) == 1 else "m__lam": [0.1, 1]}
    ours, theirs = (
        search(pipeline, grid, scoring="r2", cv=3).fit(rows, TARGET, **params)
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(scores(ours), scores(theirs), atol=1e-7)
    assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-7)


@pytest.mark.parametrize(("cv", "n_folds"), [(None, 1), (3, 3)])
def test_earlier_steps_are_fitted_once_per_fold_and_setting(monkeypatch, cv, n_folds):
    head_fits = count_calls(monkeypatch, Stretch, "fit")
    pipeline = make_pipeline(Stretch(), Regressor())
    KernelSearchCV(pipeline, {"stretch__factor": [1, 2]}, cv=cv, scoring="r2").fit(X, TARGET)
    assert len(head_fits) == 2 * n_folds + 1


def test_memory_shares_earlier_steps_between_settings(monkeypatch, tmp_path):
    head_fits = count_calls(monkeypatch, Stretch, "fit")
    pipeline = Pipeline([("a", Stretch()), ("m", Regressor())], memory=str(tmp_path))
    search = KernelSearchCV(pipeline, {"m__gamma": [0.1, 1, 3], "m__lam": [1]}, cv=2).fit(X, TARGET)
    assert len(head_fits) == 2 + 1
    assert search.best_estimator_.score(X, TARGET) > 0.5


@pytest.mark.parametrize("estimator", [Regressor(), make_pipeline(StandardScaler(), Regressor())])
def test_a_callable_scorer_gets_the_callers_frame(estimator):
    def on_positive_rows(estimator, X, y):
        return estimator.score(X[X.x1 > 0], y[X.x1 > 0])

    frame, key = (
        pd.DataFrame(X).add_prefix("x"),
        next(k for k in estimator.get_params() if "lam" in k),
    )
    ours, theirs = (
        search(estimator, {key: LAMS}, scoring=on_positive_rows, cv=3).fit(frame, TARGET)
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(scores(ours), scores(theirs), atol=1e-7)


def test_weights_and_groups_without_routing():
    search = KernelSearchCV(Regressor(), {"lam": [0.3]}, scoring="r2", cv=GroupKFold(3))
    search.fit(X, TARGET, sample_weight=list(WEIGHT), groups=GROUPS)
    expected = [
        Regressor(0.3).fit(X[a], TARGET[a], WEIGHT[a]).score(X[b], TARGET[b], WEIGHT[b])
        for a, b in GroupKFold(3).split(X, groups=GROUPS)
    ]
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert_array_equal(search.predict(X), Regressor(0.3).fit(X, TARGET, WEIGHT).predict(X))
    assert search.score(X, TARGET, WEIGHT) == r2_score(
        TARGET, search.predict(X), sample_weight=WEIGHT
    )


@pytest.mark.parametrize("has_head", [False, True])
@pytest.mark.parametrize("alias", ["sample_weight", "cost"])
@config_context(enable_metadata_routing=True)
def test_routing_is_that_of_grid_search(has_head, alias):
    estimator, key = Regressor().set_fit_request(sample_weight=alias), "lam"
    params = {alias: WEIGHT, "groups": GROUPS, "worth": WEIGHT[::-1]}
    if has_head:
        scaler = StandardScaler().set_fit_request(sample_weight="mass")
        estimator, key = Pipeline([("a", scaler), ("m", estimator)]), "m__lam"
        params["mass"] = WEIGHT**3
    scorer = make_scorer(r2_score).set_score_request(sample_weight="worth")
    ours, theirs = (
        search(estimator, {key: [0.1, 1]}, scoring=scorer, cv=GroupKFold(3)).fit(
            X, TARGET, **params
        )
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(scores(ours), scores(theirs), atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)
    assert ours.score(X, TARGET, worth=WEIGHT) == pytest.approx(
        theirs.score(X, TARGET, worth=WEIGHT)
    )


@pytest.mark.parametrize(
    "search",
    [MarginErrorSearchCV(None), KernelSearchCV(None), HoldoutSearchCV(None, shuffle=False)],
)
def test_routed_weights_act_as_unrouted_ones(search):
    plain = over(search, Regressor()).fit(X, TARGET, WEIGHT)
    with config_context(enable_metadata_routing=True):
        over(search, Regressor()).fit(X, TARGET)
        with pytest.raises(UnsetMetadataPassedError):
            over(search, Regressor().set_fit_request(sample_weight=None)).fit(X, TARGET, WEIGHT)
        for routed in (
            over(search, Regressor().set_fit_request(sample_weight=True)),
            over(search, Regressor()).set_fit_request(sample_weight=True),
        ):
            outer = make_pipeline("passthrough", routed).fit(X, TARGET, sample_weight=WEIGHT)
            assert_same(outer[-1], plain, X, X)


@pytest.mark.parametrize("has_requests", [False, True])
@config_context(enable_metadata_routing=True)
def test_weights_are_requested_by_default_if_scikit_learn_does_so(has_requests):
    search = over(KernelSearchCV(None), Regressor())
    if has_requests:
        search.set_fit_request(groups=True)
    try:
        make_pipeline("passthrough", Ridge()).fit(X, TARGET, sample_weight=WEIGHT)
        as_ridge = nullcontext()
    except UnsetMetadataPassedError:
        as_ridge = pytest.raises(UnsetMetadataPassedError)
    with as_ridge:
        make_pipeline("passthrough", search).fit(X, TARGET, sample_weight=WEIGHT)
        expected = Regressor(search.best_lam_).fit(X, TARGET, WEIGHT)
        assert_allclose(search.predict(X), expected.predict(X))


@pytest.mark.parametrize("routing", [False, True])
def test_nesting_in_cross_validation(routing):
    gram, cv = rbf_kernel(X), KFold(2)
    with config_context(enable_metadata_routing=routing):
        model, scorer = Classifier(kernel="precomputed"), make_scorer(accuracy_score)
        if routing:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            scorer.set_score_request(sample_weight=True)
        search, params = KernelSearchCV(model, {"lam": LAMS}, cv=2), {"sample_weight": WEIGHT}
        found = cross_val_score(search, gram, TWO, cv=cv, scoring=scorer, params=params)
        expected = [
            search.fit(gram[np.ix_(a, a)], TWO[a], WEIGHT[a]).score(
                gram[np.ix_(b, a)], TWO[b], WEIGHT[b] if routing else None
            )
            for a, b in cv.split(X)
        ]
    assert_allclose(found, expected)


def test_workers_and_threads_change_nothing(capsys):
    search = KernelSearchCV(Classifier(), {"lam": LAMS, "gamma": [0.1, 1]}, cv=2, verbose=True)
    expected = scores(search.fit(X, THREE))
    assert "16/16" in capsys.readouterr().err
    assert_array_equal(scores(clone(search).set_params(n_jobs=2).fit(X, THREE)), expected)
    assert "16/16" in capsys.readouterr().err
    rows, y = clouds([350, 350, 350])  # enough for the paths to run side by side
    search.set_params(verbose=False, param_grid={"lam": [3.0], "gamma": [0.1, 1]}, refit=False)
    with threadpool_limits(1):
        expected = scores(search.fit(rows, y))
    with threadpool_limits(2):
        assert_array_equal(scores(search.fit(rows, y)), expected)
    assert not capsys.readouterr().err


def test_the_winner_is_passed_on_and_saved():
    pipeline = make_pipeline(StandardScaler(), Regressor(loss="squared_error", loo="exact"))
    search = KernelSearchCV(pipeline, {})
    with pytest.raises(NotFittedError):
        search.predict(X)
    saved = pickle.dumps(search.fit(X, TARGET))
    assert b"sklearn_kmargin._" not in saved
    search = pickle.loads(saved)
    scaler, model = search.best_estimator_
    assert_array_equal(
        search.predict_interval(X, 0.8), model.predict_interval(scaler.transform(X), 0.8)
    )
    assert_array_equal(
        search.predict_quantiles(X, [0.2, 0.7]),
        model.predict_quantiles(scaler.transform(X), [0.2, 0.7]),
    )
    assert_array_equal(
        search.predict(X, return_std=True), search.best_estimator_.predict(X, return_std=True)
    )
    assert (search.loo_score_, model.loo) == (model.loo_score_, "exact")
    assert "support_" in dir(search)
    assert not hasattr(search, "classes_")
    search.set_params(refit=False).fit(X, TARGET)
    assert not any(hasattr(search, name) for name in ("predict", "support_", "best_estimator_"))


def test_sets_are_passed_on_by_class_too():
    search = KernelSearchCV(Classifier(loo="approx"), {"lam": [1.0]}).fit(X, THREE)
    by_class = search.best_estimator_.predict_set(X, 0.8, per_class=True)
    assert_array_equal(search.predict_set(X, 0.8, per_class=True), by_class)
    assert (search.predict_set(X, 0.8) != by_class).any()
