"""What the searches refuse, and what they warn about."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from search_data import GROUPS, IGNORE_EDGES, LAMS, TARGET, TWO, WEIGHT, X, messages, scores
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler
from sklearn.svm import SVC

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_EDGES)
Classifier, Regressor = KernelMarginClassifier, KernelMarginRegressor


def broken_kernel(X, Z):
    raise RuntimeError("out of order")


@pytest.mark.parametrize(
    ("search", "params", "error", "match"),
    [
        (KernelSearchCV(SVC()), {}, TypeError, "got SVC"),
        (KernelSearchCV(Classifier(), rule="first"), {}, ValueError, "rule"),
        (KernelSearchCV(Classifier(), refit="accuracy"), {}, TypeError, "refit"),
        (KernelSearchCV(Classifier(), n_jobs=0), {}, ValueError, "n_jobs"),
        (KernelSearchCV(Classifier(), scoring=["f1"]), {}, TypeError, "one name"),
        (KernelSearchCV(Classifier(), scoring="nope"), {}, ValueError, "nope"),
        (KernelSearchCV(Classifier(), scoring="neg_log_loss"), {}, ValueError, "proba, which no"),
        (KernelSearchCV(Classifier(), {"C": [1]}), {}, ValueError, "Invalid parameter 'C'"),
        (KernelSearchCV(Classifier(), {"lam": 1.0}), {}, TypeError, "list"),
        (KernelSearchCV(Classifier(), {"lam": ["a"]}), {}, TypeError, "lam must be a number"),
        (KernelSearchCV(Classifier(), []), {}, ValueError, "no candidates"),
        (KernelSearchCV(Classifier(), cv=[]), {}, ValueError, "no splits"),
        (KernelSearchCV(Classifier(tol=-1)), {}, ValueError, "tol"),
        (KernelSearchCV(Classifier(kernel=broken_kernel)), {}, ValueError, "(?s)All the 11.*order"),
        (MarginErrorSearchCV(Classifier()), {"groups": GROUPS}, ValueError, "GroupKFold"),
        (KernelSearchCV(Classifier()), {"groups": GROUPS[1:]}, ValueError, "groups has shape"),
        (KernelSearchCV(Classifier()), {"groups": 0 * GROUPS}, ValueError, "1 group"),
        (KernelSearchCV(Classifier()), {"weights": WEIGHT}, TypeError, "weights"),
        (KernelSearchCV(Classifier()), {"sample_weight": -WEIGHT}, ValueError, "negative"),
        (HoldoutSearchCV(Classifier()), {"groups": GROUPS}, ValueError, "GroupKFold"),
        (HoldoutSearchCV(Classifier(), final_fit="none"), {}, ValueError, "final_fit"),
        (
            HoldoutSearchCV(
                make_pipeline(KernelCenterer(), Classifier(kernel="precomputed")), final_fit="half"
            ),
            {},
            ValueError,
            "Pipeline with a precomputed",
        ),
        (MarginErrorSearchCV(Classifier(loss="log_loss")), {}, ValueError, "KernelSearchCV"),
        (
            MarginErrorSearchCV(Classifier(), {"loss": ["hinge", "squared_error"]}),
            {},
            ValueError,
            "not partially insensitive",
        ),
    ],
)
def test_refusals(search, params, error, match):
    with pytest.raises(error, match=match):
        search.fit(X, TWO, **params)
    assert not hasattr(search, "cv_results_")


def test_a_failed_fit_keeps_the_last_one():
    search = KernelSearchCV(Classifier(), {"lam": LAMS}).fit(X, TWO)
    before = search.decision_function(X)
    with pytest.raises(ValueError, match="2 classes"):
        search.fit(X, np.zeros(60))
    assert_array_equal(search.decision_function(X), before)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failing_candidates_are_reported_as_by_grid_search(capsys):
    grid = [
        {"lam": [-1.0, 0.1, 1.0], "kernel": ["rbf", broken_kernel]},
        {"lam": [1.0], "kernel": ["linear"], "loss": ["hard_margin"]},
    ]
    ours = KernelSearchCV(Classifier(), grid, scoring="roc_auc", cv=2, verbose=True)
    theirs = GridSearchCV(Classifier(), grid, scoring="roc_auc", cv=2)
    for search in ours, theirs:
        with pytest.warns(FitFailedWarning, match="(?s)fits failed out of a total of 14.*order"):
            search.fit(X, TWO)
    assert_allclose(scores(ours), scores(theirs))
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert "14/14" in capsys.readouterr().err


def test_scores_that_are_nan_are_passed_over():
    def scorer(estimator, X, y):
        return np.nan if estimator.lam > 1 else estimator.lam

    search = KernelSearchCV(Classifier(), {"lam": LAMS}, scoring=scorer, rule="one_se")
    with pytest.warns(UserWarning, match="2 of the 4 scores"):
        assert search.fit(X, TWO).best_lam_ == 0.3


def test_a_scorer_without_weights():
    search = KernelSearchCV(Classifier(), {"lam": LAMS}, scoring=lambda m, X, y: m.score(X, y))
    (message,) = messages(search, X, TWO, WEIGHT)
    assert "takes no sample_weight" in message


@pytest.mark.parametrize(
    ("grid", "match"),
    [
        ({"lam": [10, 100, 1000]}, "lam, 10, is the smallest"),
        ({"lam": [1e-6, 1e-5, 1e-4], "gamma": [0.1]}, "lam, 0.0001, is the largest"),
        ({"lam": [1], "gamma": [1e-4, 1e-3, 1e-2]}, "gamma, 0.01, is the largest"),
        ({"lam": [1e-4, 1, 1000]}, None),
        ({"lam": [1e7, 1e8, 1e9]}, None),
    ],
)
def test_edge_warnings(grid, match):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        KernelSearchCV(Regressor(), grid).fit(X, TARGET)
    assert [(match in str(w.message), w.filename) for w in caught] == [(True, __file__)] * bool(
        match
    )


@pytest.mark.parametrize(
    ("model", "grid", "y", "match"),
    [
        (Classifier(), {"lam": [0.1, 1, 10]}, TWO, "still improving"),
        (Regressor(), {"lam": [1, 10, 100], "epsilon": [0.3]}, TARGET, "still improving"),
        (Regressor(), {"lam": [1], "epsilon": [0.1, 0.3]}, TARGET, "wider tube always wins"),
        (Classifier(), {"lam": [1e3, 1e4]}, TWO, "All candidates tie"),
        (Classifier(), {"lam": [1e4]}, X[:, 0] > 1, "predicts one class"),
    ],
)
@pytest.mark.filterwarnings("ignore:The candidate with the fewest")
def test_margin_search_names_the_alternative(model, grid, y, match):
    with pytest.warns(UserWarning, match=f"{match}.*KernelSearchCV"):
        MarginErrorSearchCV(model, grid).fit(X, y)


def test_holdout_warns_of_scores_that_do_not_compare():
    with pytest.warns(UserWarning, match="wider tube always wins"):
        HoldoutSearchCV(Regressor(), {"lam": [1], "epsilon": [0.1, 0.3]}).fit(X, TARGET)


@pytest.mark.parametrize(
    ("step", "grid", "cv", "leaks"),
    [
        (SelectKBest(k=2), {}, None, True),
        (make_column_transformer((SelectKBest(k=1), [0, 1])), {}, None, True),
        (StandardScaler(), {"a": ["passthrough", SelectKBest(k=2)]}, None, True),
        (LinearDiscriminantAnalysis(), {}, None, True),
        (SelectFromModel(RidgeClassifier()), {}, None, True),
        (SelectKBest(k=2), {}, 2, False),
        (StandardScaler(), {}, None, False),
    ],
)
def test_leak_warning(step, grid, cv, leaks):
    search = KernelSearchCV(
        Pipeline([("a", step), ("m", Classifier())]), grid | {"m__lam": [1]}, cv=cv
    )
    assert ["Use cv=5" in message for message in messages(search, X, TWO)] == [True] * leaks


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize(
    ("model", "grid", "match"),
    [
        (Regressor(loss="squared_error", epsilon=0.1), {}, "epsilon=0.1 is not used"),
        (Regressor(), {"epsilon": [0.1, 5, 6]}, "inside the tube"),
    ],
)
def test_the_estimators_warnings_come_once(model, grid, match, cv, refit):
    search = KernelSearchCV(model, grid | {"lam": LAMS}, cv=cv, refit=refit)
    (message,) = messages(search, X, TARGET)
    assert match in message


def test_unfinished_fits_are_counted_in_one_warning():
    model = Classifier(loss="log_loss", max_iter=1, tol=1e-12)
    with pytest.warns(ConvergenceWarning, match="In 8 of 8 fits.*max_iter") as caught:
        KernelSearchCV(model, {"lam": LAMS}, cv=2, refit=False).fit(X, TWO)
    assert [w.category for w in caught].count(ConvergenceWarning) == 1
