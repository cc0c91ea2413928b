"""Each search's scores and choice, against GridSearchCV, refits and hand-written rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from search_data import (
    IGNORE_EDGES,
    LAMS,
    TARGET,
    THREE,
    TWO,
    WEIGHT,
    X,
    scores,
)
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)
from sklearn_kmargin.losses import Hinge, Pinball
from sklearn_kmargin.metrics import neg_margin_error
from sklearn_kmargin.theory import risk_interval

pytestmark = pytest.mark.filterwarnings(IGNORE_EDGES)
Classifier, Regressor = KernelMarginClassifier, KernelMarginRegressor


def fits(search, y, weight=None, **params):
    """Each candidate, fitted by itself."""
    return [
        clone(search.estimator).set_params(**candidate, **params).fit(X, y, weight)
        for candidate in search.cv_results_["params"]
    ]


def median_error(estimator, X, y):
    return -np.median(np.abs(y - estimator.predict(X)))


@pytest.mark.parametrize(
    ("estimator", "y", "scoring", "grid"),
    [
        (Classifier(), THREE, "accuracy", {"loss": ["hinge", "log_loss"]}),
        (Classifier(loss=Hinge()), TWO, "roc_auc", {"loss__power": [1, 1.5]}),
        (Classifier(probability=True), THREE, "neg_log_loss", {}),
        (Regressor(loss="epsilon_insensitive"), TARGET, "r2", {"gamma": [0.1, "scale"]}),
        (Regressor(loss="squared_error", clip=True), TARGET, median_error, {}),
        (Regressor(n_basis=10, random_state=0), TARGET, "r2", {}),
    ],
)
def test_folds_give_the_results_of_grid_search(estimator, y, scoring, grid):
    grid = [{"lam": [3.0, 0.03, 30.0, 0.3], **grid}, {"lam": [2], "kernel": ["linear"]}]
    ours = KernelSearchCV(estimator, grid, scoring=scoring, cv=5).fit(X, y)
    theirs = GridSearchCV(estimator, grid, scoring=scoring, cv=5).fit(X, y)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys() | {"sem_test_score"}
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert np.ma.array(ours.cv_results_[key]).tolist() == np.ma.array(expected).tolist()
        elif key.endswith("score"):
            assert_allclose(ours.cv_results_[key], expected, atol=1e-6)
    splits = [theirs.cv_results_[f"split{i}_test_score"] for i in range(ours.n_splits_)]
    sem = np.std(splits, axis=0, ddof=1) / np.sqrt(5)
    assert_allclose(ours.cv_results_["sem_test_score"], sem, atol=1e-6)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-6)
    assert ours.score(X, y) == metrics.get_scorer(scoring)(ours.best_estimator_, X, y)


@pytest.mark.parametrize(
    ("model", "y", "method", "measures"),
    [
        (
            Regressor(loss="squared_error", gamma=0.3),
            TARGET,
            "predict",
            {
                "r2": metrics.r2_score,
                None: lambda y, t: -np.mean((y - t) ** 2),
                median_error: lambda y, t: -np.median(np.abs(y - t)),
            },
        ),
        (
            Classifier(loss="squared_error", gamma=0.3),
            TWO,
            "decision_function",
            {
                "roc_auc": metrics.roc_auc_score,
                "accuracy": lambda y, t: np.mean((t > 0) == (y == "yes")),
                None: lambda y, t: -np.mean((np.where(y == "yes", 1, -1) - t.clip(-1, 1)) ** 2),
            },
        ),
    ],
)
def test_pooled_scores_equal_those_of_real_refits(model, y, method, measures):
    rows, y = X[:30], y[:30]
    left_out = [
        cross_val_predict(
            clone(model).set_params(lam=lam), rows, y, cv=LeaveOneOut(), method=method
        )
        for lam in LAMS
    ]
    for scoring, measure in measures.items():
        search = KernelSearchCV(model, {"lam": LAMS}, scoring=scoring).fit(rows, y)
        assert_allclose(scores(search), [measure(y, values) for values in left_out], atol=1e-9)


def test_pooled_log_loss_is_near_that_of_real_refits():
    model = Classifier(loss="log_loss", gamma=0.3)
    search = KernelSearchCV(model, {"lam": [0.3]}, scoring="neg_log_loss").fit(X, TWO)
    left_out = cross_val_predict(
        search.best_estimator_, X, TWO, cv=LeaveOneOut(), method="predict_proba"
    )
    assert search.best_score_ == pytest.approx(-metrics.log_loss(TWO, left_out), rel=0.01)


def test_pooled_scores_with_weights_and_calibration():
    search = KernelSearchCV(Classifier(probability=True), {"lam": LAMS}, scoring="neg_log_loss")
    search.fit(X, THREE, WEIGHT)
    expected = [
        -metrics.log_loss(THREE, np.exp(model.loo_decision_function_), sample_weight=WEIGHT)
        for model in fits(search, THREE, WEIGHT, loo="approx")
    ]
    assert_allclose(scores(search), expected, rtol=1e-6)
    assert_array_equal(search.predict_proba(X), search.best_estimator_.predict_proba(X))


def test_default_score_goes_by_raw_values_and_a_quantile_by_its_own_loss():
    plain, calibrated = (
        KernelSearchCV(Classifier(probability=flag), {"lam": LAMS}).fit(X, THREE)
        for flag in (False, True)
    )
    assert_array_equal(scores(plain), scores(calibrated))
    assert (hasattr(plain, "predict_proba"), hasattr(calibrated, "predict_proba")) == (False, True)
    model, pinball = Regressor(loss=Pinball(0.8)), metrics.mean_pinball_loss
    scorer = metrics.make_scorer(pinball, alpha=0.8, greater_is_better=False)
    own, named = (
        KernelSearchCV(model, {"lam": LAMS}, scoring=scoring).fit(X, TARGET, WEIGHT)
        for scoring in (None, scorer)
    )
    assert_allclose(scores(own), scores(named))


def test_standard_errors_without_folds():
    model, grid = Regressor(loo="approx"), {"lam": [1.0]}
    search = KernelSearchCV(model, grid).fit(X, TARGET)
    sem = np.std((TARGET - search.loo_prediction_) ** 2) / np.sqrt(60)
    assert search.cv_results_["sem_test_score"] == pytest.approx([sem])
    pooled = KernelSearchCV(model, grid, scoring="neg_mean_squared_error").fit(X, TARGET)
    assert 0.5 * sem < pooled.cv_results_["sem_test_score"][0] < 1.5 * sem


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Classifier(), THREE),
        (Classifier(loss="hinge", class_weight="balanced"), TWO),
        (Classifier(loss="huber_hinge", kernel="linear", fit_intercept=False), TWO),
        (Regressor(epsilon=0.2), TARGET),
        (Regressor(loss="epsilon_insensitive", epsilon=0.2, kernel="poly"), TARGET),
    ],
)
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_margin_errors_equal_those_of_separate_fits(model, y, weight):
    search = MarginErrorSearchCV(model).fit(X, y, weight)
    separate = fits(search, y, weight)
    assert_allclose(scores(search), [-fit.loo_margin_error_ for fit in separate], rtol=1e-12)
    assert search.best_score_ == scores(search).max() == -search.loo_margin_error_
    assert_array_equal(search.support_, separate[search.best_index_].support_)


@pytest.mark.filterwarnings("ignore:.*overfits")
def test_margin_errors_on_folds():
    ours = MarginErrorSearchCV(Classifier(), {"lam": LAMS}, cv=3).fit(X, THREE)
    theirs = GridSearchCV(Classifier(), {"lam": LAMS}, cv=3, scoring=neg_margin_error)
    assert_allclose(scores(ours), scores(theirs.fit(X, THREE)))


def test_margin_error_interval_allows_for_the_number_of_candidates():
    search = MarginErrorSearchCV(Regressor(epsilon=0.3), {"lam": LAMS}).fit(X, TARGET)
    expected = risk_interval(60, len(search.support_), 1 - 0.1 / len(LAMS))
    assert search.margin_error_interval(0.9) == pytest.approx(expected)
    with pytest.raises(ValueError, match="confidence"):
        search.margin_error_interval(1)


@pytest.mark.parametrize("final_fit", ["half", "all"])
def test_holdout_is_steinwarts_rule(final_fit):
    y, m, gammas = np.where(TWO == "yes", 1, -1), 31, [0.1, 1.0]
    model = Classifier(loss="hinge", fit_intercept=False)
    search = HoldoutSearchCV(model, {"gamma": gammas}, shuffle=False, final_fit=final_fit).fit(X, y)
    risks = {}
    for gamma in gammas:
        for penalty in np.geomspace(60**-2, 1, 9):
            fit = clone(model).set_params(lam=2 * m * penalty, gamma=gamma).fit(X[:m], y[:m])
            risks[fit] = np.mean(1 - y[m:] * fit.decision_function(X[m:]).clip(-1, 1))
    assert_allclose(scores(search), -np.array(list(risks.values())), atol=1e-7)
    best = min(risks, key=risks.get)
    best = best if final_fit == "half" else best.fit(X, y)
    assert_allclose(search.decision_function(X), best.decision_function(X), atol=1e-7)
    assert_array_equal(search.support_, best.support_)


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        (Regressor(loss="squared_error", kernel="linear"), lambda y, t: (y - t.clip(-1, 1)) ** 2),
        (Classifier(loss="log_loss"), lambda y, t: np.logaddexp(0, -y * t)),
        (Classifier(loss="hard_margin"), lambda y, t: 1 - y * t.clip(-1, 1)),
    ],
)
def test_holdout_costs(model, cost):
    y = np.where(TWO == "yes", 1, -1)
    search = HoldoutSearchCV(model, {"lam": [0.1]}, shuffle=False, final_fit="half")
    search.fit(X, y, WEIGHT)
    values = getattr(search, "decision_function", search.predict)(X[31:])
    expected = np.average(cost(y[31:], values), weights=WEIGHT[31:])
    assert search.best_score_ == pytest.approx(-expected)


def test_holdout_splits_each_class_in_proportion():
    y = np.repeat([0, 1, 2], [50, 9, 1])
    # Every training row is a support vector of the squared error.
    search = HoldoutSearchCV(Classifier(loss="squared_error"), {"lam": [1]}, final_fit="half")
    halves = [search.set_params(random_state=seed).fit(X, y).support_ for seed in (0, 0, 1)]
    for half in halves:
        assert_array_equal(np.bincount(y[half]), [25, 5, 1])
    assert list(halves[0]) == list(halves[1]) != list(halves[2])


@pytest.mark.parametrize("cv", [None, 4])
def test_one_standard_error_rule(cv):
    grid = {"gamma": [0.03, 0.3], "lam": np.geomspace(0.003, 30, 13)}
    best = KernelSearchCV(Regressor(), grid, cv=cv).fit(X, TARGET)
    search = clone(best).set_params(rule="one_se").fit(X, TARGET)
    table = best.cv_results_
    allowed = scores(best) >= best.best_score_ - table["sem_test_score"][best.best_index_]
    lam = table["param_lam"][allowed & (table["param_gamma"] == best.best_params_["gamma"])].max()
    assert search.best_params_ == best.best_params_ | {"lam": lam}
    assert search.best_estimator_.lam == search.best_lam_ > best.best_lam_
    assert search.best_score_ == scores(search)[search.best_index_]


def test_ties_go_to_the_larger_lam():
    grid = {"lam": [1e-6, 1e-4, 1e-5], "loss": ["hinge"], "gamma": [1.0]}
    search = KernelSearchCV(Classifier(), grid).fit(X, TWO)
    assert search.best_lam_ == 1e-4
    assert_array_equal(search.cv_results_["rank_test_score"], 1)


def default_lams(model, X, y):
    search = KernelSearchCV(model, {}, refit=False).fit(X, y)
    return np.array(search.cv_results_["param_lam"])


@pytest.mark.parametrize(
    ("model", "x_factor", "y_factor", "lam_factor"),
    [
        (Regressor(), 100, 1000, 1),
        (Regressor(loss="epsilon_insensitive"), 1, 1000, 1e-3),
        (Regressor(loss="pinball"), 1, 0.01, 100),
        (Regressor(loss="huber"), 1, 0.01, 1),
        (Regressor(loss="huber"), 1, 1000, 1e-3),
        (Regressor(kernel="linear"), 100, 1, 1e4),
        (Regressor(kernel=lambda X, Z: X @ Z.T), 0.1, 1, 0.01),
    ],
)
def test_default_lams_move_with_the_scale(model, x_factor, y_factor, lam_factor):
    rows, y = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum()), TARGET / TARGET.std()
    lams = default_lams(model, x_factor * rows, y_factor * y)
    assert_allclose(lams, lam_factor * np.geomspace(1e-3, 1e2, 11))


def test_default_widths_follow_the_data():
    search = KernelSearchCV(Regressor()).fit(X, TARGET)
    scaled = clone(search).fit(1000 * X, TARGET)
    assert len(set(search.cv_results_["param_gamma"])) >= 6
    assert_allclose(scores(scaled), scores(search), rtol=1e-6)
    assert MarginErrorSearchCV(Regressor()).fit(X, TARGET).best_params_.keys() == {"lam"}


def test_a_hinge_path_past_separation_equals_separate_fits():
    lams = np.geomspace(1e-5, 10, 7)
    search = KernelSearchCV(Classifier(loss="hinge", gamma=2.0), {"lam": lams}, refit=False)
    separate = fits(search.fit(X, TWO), TWO, loo="approx")
    assert sum(len(fit.margin_errors_) == 0 for fit in separate) > 2
    sign = np.where(TWO == "yes", 1, -1)
    losses = [np.mean((sign - fit.loo_decision_function_.clip(-1, 1)) ** 2) for fit in separate]
    assert_allclose(scores(search), np.negative(losses), rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_path_of_squared_error_equals_separate_fits(fit_intercept):
    model = Regressor(loss="squared_error", fit_intercept=fit_intercept)
    search = KernelSearchCV(model, {}, refit=False).fit(X, TARGET, WEIGHT)
    expected = [
        -np.average((TARGET - fit.loo_prediction_) ** 2, weights=WEIGHT)
        for fit in fits(search, TARGET, WEIGHT, loo="approx")
    ]
    assert_allclose(scores(search), expected, rtol=1e-8)


def test_candidates_and_refit_share_a_basis_without_a_seed():
    def scorer(model, X, y):
        bases.add(tuple(model.support_))
        return model.score(X, y)

    model, bases = Regressor(n_basis=5, loo="approx"), set()
    search = KernelSearchCV(model, {"epsilon": [0.1, 0.2]}, scoring=scorer).fit(X, TARGET)
    assert bases == {tuple(search.support_)}
    assert search.best_score_ == pytest.approx(search.loo_score_, abs=1e-4)
    assert model.random_state is None
    assert search.best_params_.keys() == {"epsilon", "lam"}
