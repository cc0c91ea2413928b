"""Default grids are walked: where a walk gets to, what it lists, and what works on it."""

import pickle

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from samples import clouds, wave
from search_data import (
    GROUPS,
    TARGET,
    THREE,
    TWO,
    Stretch,
    X,
    count_calls,
    messages,
    scores,
)
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)
from sklearn_kmargin.theory import risk_interval

Classifier, Regressor = KernelMarginClassifier, KernelMarginRegressor
SWEEP = {"gamma": 4.0 ** np.arange(-3, 3) / 3}


@pytest.fixture
def _samples(lower):
    lower(first_sample_rows=15, guard_rows=30)


def listed(search):
    """The candidates of a fitted search, as a grid."""
    return [{name: [v] for name, v in params.items()} for params in search.cv_results_["params"]]


@pytest.mark.parametrize(("model", "y"), [(Classifier(), THREE), (Regressor(), TARGET)])
def test_a_walk_gets_as_high_as_a_sweep_with_half_the_candidates(model, y):
    walk = KernelSearchCV(model)
    assert messages(walk, X, y) == []
    sweep = KernelSearchCV(model, SWEEP, refit=False)
    messages(sweep, X, y)
    assert walk.best_score_ > 1.02 * sweep.best_score_
    assert len(scores(walk)) <= len(scores(sweep)) / 2
    assert_array_equal(walk.dual_coef_, model.set_params(**walk.best_params_).fit(X, y).dual_coef_)


def spy(cls, fits):
    """A machine that notes the targets and weights of each of its fits."""

    class Spy(cls):
        def fit(self, X, y, sample_weight=None):
            fits.append((y, sample_weight))
            return super().fit(X, y, sample_weight)

    return Spy


def test_most_candidates_see_only_a_sample():
    search = KernelSearchCV(spy(Regressor, fits := [])(epsilon=0.1)).fit(*wave(620))
    sizes = [len(y) for y, _ in fits]
    assert set(sizes) == {206, 620}
    # Besides the candidates, one fit tells the scale of gamma and one is the refit.
    assert sizes.count(620) - 2 == len(scores(search)) < 20
    assert search.score(*wave(500, seed=1)) > 0.8


@pytest.mark.usefixtures("_samples")
@pytest.mark.filterwarnings("ignore:The best", "ignore:The candidate with the fewest")
@pytest.mark.parametrize("has_head", [False, True])
@pytest.mark.parametrize(
    "search",
    [
        KernelSearchCV(Regressor()),
        KernelSearchCV(Regressor(), scoring="neg_median_absolute_error", cv=GroupKFold(3)),
        KernelSearchCV(Regressor(kernel="precomputed"), cv=GroupKFold(2)),
        MarginErrorSearchCV(Regressor()),
        MarginErrorSearchCV(Regressor(), cv=GroupKFold(2)),
    ],
)
def test_a_walk_lists_scores_of_all_rows(search, has_head):
    search, rows, groups = clone(search), X, search.cv and GROUPS
    if search.estimator.kernel == "precomputed":
        rows = rbf_kernel(X)
        search.set_params(estimator=make_pipeline(search.estimator)) if has_head else None
    elif has_head:
        search.set_params(estimator=make_pipeline(Stretch(3), make_pipeline(search.estimator)))
    search.fit(rows, TARGET, groups=groups)
    given = clone(search).set_params(param_grid=listed(search)).fit(rows, TARGET, groups=groups)
    assert_allclose(scores(search), scores(given), atol=1e-7)
    assert search.best_params_ == given.best_params_
    assert search.score(rows, TARGET) == given.score(rows, TARGET)


def test_a_walk_on_folds_gives_the_results_of_grid_search(monkeypatch):
    head_fits = count_calls(monkeypatch, Stretch, "fit")
    pipeline = make_pipeline(Stretch(), Classifier())
    ours = KernelSearchCV(pipeline, scoring="roc_auc", cv=2).fit(X, TWO)
    assert len(head_fits) == 1 + 2 + 1  # for the scale of gamma, the folds and the refit
    theirs = GridSearchCV(pipeline, listed(ours), scoring="roc_auc", cv=2).fit(X, TWO)
    assert_allclose(scores(ours), scores(theirs))


def test_precise_targets_get_a_narrow_tube_and_a_small_lam():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-2, 2, size=(500, 2))
    truth = np.sin(2 * rows[:, 0]) * np.cos(rows[:, 1])
    search = KernelSearchCV(Regressor())
    assert messages(search, rows[:200], truth[:200] + 0.001 * rng.normal(size=200)) == []
    assert np.sqrt(np.mean((search.predict(rows[200:]) - truth[200:]) ** 2)) < 0.003
    assert search.best_lam_ < 1e-3
    assert search.epsilon_ == search.best_params_["epsilon"] < 0.003
    assert "epsilon" not in KernelSearchCV(Regressor(epsilon=0.1)).fit(X, TARGET).best_params_


def test_detail_that_the_first_sample_cannot_see_is_found(lower):
    lower(first_sample_rows=20)
    rows = np.random.default_rng(0).uniform(0, 1, size=(400, 1))
    y = np.sin(90 * rows[:, 0])
    search = KernelSearchCV(Regressor(epsilon=0.1)).fit(rows[:200], y[:200])
    assert search.score(rows[200:], y[200:]) > 0.9


def test_samples_hold_every_class_and_no_idle_row():
    (rows, y), weight = clouds([600, 57, 3]), np.arange(660) >= 100
    messages(KernelSearchCV(spy(Classifier, fits := [])(kernel="linear")), rows, y, weight)
    labels, weight = min(fits, key=lambda fit: len(fit[0]))
    assert_allclose(np.bincount(labels), [195, 22, 3], atol=2)
    assert weight.all()


@pytest.mark.parametrize("kernel", ["matern32", "laplacian", "chi2"])
def test_every_width_is_searched(kernel):
    for search in KernelSearchCV(None), HoldoutSearchCV(None, random_state=0):
        messages(search.set_params(estimator=Classifier(kernel=kernel)), np.abs(X), TWO)
        assert len(set(search.cv_results_["param_gamma"])) >= 6


@pytest.mark.parametrize("search", [KernelSearchCV(None), HoldoutSearchCV(None, random_state=0)])
def test_one_gamma_a_feature_moves_by_a_common_factor(search):
    gamma = np.array([4.0, 1.0, 0.0])
    by_feature = clone(search).set_params(estimator=Classifier(gamma=list(gamma)))
    shared = clone(search).set_params(estimator=Classifier(gamma=1.0))
    messages(by_feature, X, TWO), messages(shared, X * np.sqrt(gamma), TWO)
    assert_allclose(scores(by_feature), scores(shared), rtol=1e-6)
    assert_allclose(by_feature.best_params_["gamma"], shared.best_params_["gamma"] * gamma)
    assert_array_equal(
        by_feature.cv_results_["param_gamma"][by_feature.best_index_], by_feature.gamma_
    )


def test_an_edge_among_arrays():
    gammas = [np.array([3.0, 1, 2]) * factor for factor in (1e-4, 1e-3, 1e-2)] + [[0, 0, 9]]
    with pytest.warns(UserWarning, match="gamma, of mean 0.02, is the largest"):
        KernelSearchCV(Regressor(), {"lam": [1], "gamma": gammas}).fit(X, TARGET)


@pytest.mark.usefixtures("_samples")
@pytest.mark.parametrize("cls", [KernelSearchCV, MarginErrorSearchCV])
def test_one_standard_error_rule_on_a_walk(cls):
    search = cls(Classifier(), rule="one_se").fit(X, TWO)
    table, above = search.cv_results_, {"lam": search.best_lam_ * 10**0.5}
    best = scores(search).argmax()
    floor = scores(search)[best] - table["sem_test_score"][best]
    grid = {name: [value] for name, value in (search.best_params_ | above).items()}
    assert cls(Classifier(), grid).fit(X, TWO).best_score_ < floor <= search.best_score_


@pytest.mark.usefixtures("_samples")
@pytest.mark.parametrize("cls", [KernelSearchCV, MarginErrorSearchCV])
def test_a_walk_on_samples_warns_of_copies_once(cls):
    found = messages(cls(Regressor()), X[:10].repeat(6, axis=0), TARGET[:10].repeat(6))
    assert sum("copies" in message for message in found) == 1


def test_workers_change_no_walk_and_progress_is_shown(capsys):
    search = MarginErrorSearchCV(Classifier(), cv=2, verbose=True).fit(X, TWO)
    assert "30 rows" in capsys.readouterr().err
    with parallel_config(backend="threading"):
        assert_array_equal(scores(clone(search).set_params(n_jobs=2).fit(X, TWO)), scores(search))


def test_an_interrupted_walk_leaves_the_last_fit():
    def interrupted(model, X, y):
        raise KeyboardInterrupt

    search = KernelSearchCV(Classifier()).fit(X, TWO)
    before = search.best_params_
    with pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=interrupted).fit(X, THREE)
    assert search.best_params_ is before


class Rescaled(Regressor):
    def fit(self, X, y):
        return super().fit(X / 100, y / 100)

    def predict(self, X):
        return super().predict(X / 100) * 100


@pytest.mark.usefixtures("_samples")
@pytest.mark.parametrize("cls", [KernelSearchCV, MarginErrorSearchCV])
def test_a_subclass_walks_through_its_own_fit(cls):
    own, plain = cls(Rescaled(epsilon=0.1)), cls(Regressor(epsilon=0.1))
    own.fit(100 * X, 100 * TARGET), plain.fit(X, TARGET)
    assert_allclose(own.predict(100 * X), 100 * plain.predict(X), atol=1e-4)


def test_the_interval_allows_for_all_that_a_walk_could_reach():
    search = pickle.loads(pickle.dumps(MarginErrorSearchCV(Classifier()).fit(X, TWO)))
    n_errors = len(search.support_)
    expected = risk_interval(60, n_errors, 1 - 0.1 / 29)
    assert search.margin_error_interval(0.9) == pytest.approx(expected)


# ---- The margin rule's path. ----


def test_the_path_ends_before_predictions_turn_worse():
    (rows, y), new = clouds([150, 150], 2), clouds([2000, 2000], 2, seed=1)
    walk, sweep = MarginErrorSearchCV(Classifier()), MarginErrorSearchCV(Classifier(), {})
    assert messages(walk, rows, y) == []
    (warning,) = messages(sweep, rows, y)
    assert "overfits" in warning
    assert walk.best_lam_ == min(walk.cv_results_["param_lam"]) > 100 * sweep.best_lam_
    assert walk.best_score_ == scores(walk).max() == -walk.loo_margin_error_
    assert_allclose(scores(walk), scores(sweep)[-len(scores(walk)) :])
    assert walk.score(*new) > sweep.score(*new) + 0.03

    def loss(lam):
        values = Classifier(lam, loo="exact").fit(rows, y).loo_decision_function_
        return np.mean((2 * y - 1 - values.clip(-1, 1)) ** 2)

    assert loss(walk.best_lam_) < loss(walk.best_lam_ / 10**0.5)


def test_the_path_goes_past_its_usual_end_while_the_count_clearly_falls():
    rows = np.random.default_rng(0).uniform(-2, 2, size=(150, 2))
    search = MarginErrorSearchCV(Regressor(epsilon=0.003))
    assert messages(search, rows, np.sin(2 * rows[:, 0])) == []
    assert search.best_lam_ < 1e-4


def test_without_a_prediction_loss_the_whole_path_is_walked():
    model = Classifier(kernel="sigmoid", gamma=3.0, loss="hinge")
    walk, sweep = MarginErrorSearchCV(model), MarginErrorSearchCV(model, {})
    messages(walk, X, TWO), messages(sweep, X, TWO)
    assert_array_equal(scores(walk), scores(sweep))


def test_a_grid_that_predicts_well_gets_no_warning_of_overfitting():
    assert messages(MarginErrorSearchCV(Classifier(), {"lam": [1, 10, 100]}), X, TWO) == []


def test_a_grid_uses_local_values_if_the_estimator_asks():
    def scorer(model, X, y):
        return float(model.loo == "local")

    for loo in None, "exact", "local":
        search = KernelSearchCV(Regressor(loo=loo), {"lam": [1]}, scoring=scorer).fit(X, TARGET)
        assert search.best_score_ == (loo == "local")


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize("rule", ["best", "one_se"])
@pytest.mark.parametrize("local_error", [0.0, 0.08])
def test_local_values_serve_only_candidates_that_cannot_win(lower, rule, local_error):
    def scorer(model, X, y):
        kinds[model.gamma, model.lam] = model.loo
        return (
            model.score(X, y) - local_error * (model.loo == "local") * (1 + (model.lam > 0.1)) / 2
        )

    grid, kinds = {"lam": [0.03, 0.3, 1, 3, 30], "gamma": [0.01, 0.3, 1.0]}, {}
    search = KernelSearchCV(Regressor(), grid, scoring=scorer, rule=rule)
    whole = clone(search).fit(*wave(120))
    assert set(kinds.values()) == {"approx"}
    lower(screening_rows=100)
    search.fit(*wave(120))
    assert search.best_params_ == whole.best_params_
    assert search.best_score_ == pytest.approx(whole.best_score_)
    is_dense = np.array(
        [kinds[p["gamma"], p["lam"]] == "approx" for p in whole.cv_results_["params"]]
    )
    assert 0 < is_dense.sum() < 8
    assert_allclose(scores(search)[is_dense], scores(whole)[is_dense], atol=1e-8)
