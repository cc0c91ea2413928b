"""A search that leaves whole groups out, and who gets `groups` in which setting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import wave
from search_data import GROUPS, IGNORE_EDGES, LAMS, TARGET, TWO, WEIGHT, X, messages, scores
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_EDGES)
RIDGE = KernelMarginRegressor(loss="squared_error", gamma=0.3, loo="approx", tol=1e-8)


def without_groups(model, y, weight=None, method="predict"):
    values = np.empty(len(y))
    for train, test in LeaveOneGroupOut().split(X, groups=GROUPS):
        fit = clone(model).fit(X[train], y[train], None if weight is None else weight[train])
        values[test] = getattr(fit, method)(X[test])
    return values


def test_scores_and_the_refit_are_those_of_real_refits():
    names = np.array(list("abcdefg"))[GROUPS]
    search = KernelSearchCV(RIDGE, {"lam": LAMS}).fit(X, TARGET, WEIGHT, names)
    pooled = clone(search).set_params(scoring="r2").fit(X, TARGET, WEIGHT, names)
    left_out = [without_groups(clone(RIDGE).set_params(lam=lam), TARGET, WEIGHT) for lam in LAMS]
    assert_allclose(scores(search), -np.average((TARGET - left_out) ** 2, 1, WEIGHT), rtol=1e-6)
    expected = [r2_score(TARGET, values, sample_weight=WEIGHT) for values in left_out]
    assert_allclose(scores(pooled), expected, rtol=1e-6)
    assert_allclose(search.loo_prediction_, left_out[search.best_index_], atol=1e-6)


def test_classes_are_scored_without_their_group():
    model = KernelMarginClassifier(gamma=0.3, tol=1e-6)
    search = KernelSearchCV(model, {"lam": [1.0]}).fit(X, TWO, groups=GROUPS)
    values = without_groups(model, TWO, method="decision_function").clip(-1, 1)
    loss = np.mean((np.where(TWO == "yes", 1, -1) - values) ** 2)
    assert search.best_score_ == pytest.approx(-loss, rel=1e-3)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_standard_errors_go_by_group(scoring):
    groups = np.arange(60) % 6
    y = TARGET + np.arange(6.0)[groups]
    search = KernelSearchCV(RIDGE, {"lam": [1.0]}, scoring=scoring).fit(X, y, groups=groups)
    by_group = np.bincount(groups, (y - search.loo_prediction_) ** 2) / 10
    assert search.cv_results_["sem_test_score"] == pytest.approx(by_group.std(ddof=1) / 6**0.5)


def test_a_walk_does_not_learn_siblings_by_heart():
    rows, y = wave(210)
    groups, rng = np.arange(630) // 3, np.random.default_rng(0)
    rows, y = rows[groups] + 1e-4 * rng.normal(size=(630, 3)), y[groups]
    search, new = KernelSearchCV(KernelMarginRegressor(loss="squared_error")), wave(1000, seed=1)
    assert any("groups" in message for message in messages(search, rows, y))
    assert messages(search, rows, y, groups=groups) == []
    assert search.score(*new) > 0.7
    assert -search.best_score_ == pytest.approx(
        np.mean((search.predict(new[0]) - new[1]) ** 2), 0.3
    )


def test_every_sample_has_a_group_to_leave_out():
    rows, y = wave(620)
    search = KernelSearchCV(KernelMarginRegressor(loss="squared_error"), refit=False)
    assert messages(search, rows, y, groups=np.arange(620) == 7) == []
    assert np.isfinite(scores(search)).all()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("is_inside", [False, True])
def test_groups_reach_a_search_in_a_pipeline_and_a_pipeline_in_a_search(routing, is_inside):
    expected = without_groups(RIDGE, TARGET)
    scaler = StandardScaler(with_std=False)
    with config_context(enable_metadata_routing=routing):
        if is_inside:
            search = KernelSearchCV(Pipeline([("a", scaler), ("m", RIDGE)]), {"m__lam": [1.0]})
            search.fit(X, TARGET, groups=GROUPS)
        else:
            search = KernelSearchCV(clone(RIDGE), {"lam": [1.0]})
            if routing:
                search.set_fit_request(groups=True)
            params = {"groups" if routing else "s__groups": GROUPS}
            Pipeline([("a", scaler), ("s", search)]).fit(X, TARGET, **params)
    assert_allclose(search.loo_prediction_, expected, atol=1e-6)
    assert search.best_score_ == pytest.approx(-np.mean((TARGET - expected) ** 2))


@pytest.mark.parametrize("asker", ["no routing", "search", "machine", "nobody"])
def test_groups_in_cross_validate(asker):
    search, cv = KernelSearchCV(clone(RIDGE), {"lam": LAMS}), GroupKFold(2)
    with config_context(enable_metadata_routing=asker != "no routing"):
        if asker in ("search", "machine"):
            (search if asker == "search" else search.estimator).set_fit_request(groups=True)
        splitting = {"groups": GROUPS} if asker == "no routing" else {}
        found = cross_validate(
            search, X, TARGET, cv=cv, params={"groups": GROUPS}, return_estimator=True, **splitting
        )
    for fitted, (train, _) in zip(found["estimator"], cv.split(X, groups=GROUPS), strict=True):
        groups = None if asker == "nobody" else GROUPS[train]
        expected = KernelSearchCV(RIDGE, {"lam": LAMS}).fit(X[train], TARGET[train], groups=groups)
        assert_allclose(scores(fitted), scores(expected))


def test_a_splitter_keeps_groups_to_itself_unless_the_machine_is_given_them():
    search = KernelSearchCV(Pipeline([("m", RIDGE)]), {"m__lam": [1.0]}, cv=GroupKFold(2))
    search.fit(X, TARGET, groups=GROUPS)
    assert_array_equal(search.loo_prediction_, clone(RIDGE).fit(X, TARGET).loo_prediction_)
    search.fit(X, TARGET, groups=GROUPS, m__groups=GROUPS)
    assert_allclose(search.loo_prediction_, without_groups(RIDGE, TARGET), atol=1e-6)


@pytest.mark.parametrize("cls", [MarginErrorSearchCV, HoldoutSearchCV])
@config_context(enable_metadata_routing=True)
def test_the_other_searches_refuse_groups_under_any_name(cls):
    for request, name in (False, "groups"), ("patient", "patient"):
        search = cls(KernelMarginClassifier().set_fit_request(groups=request))
        with pytest.raises(ValueError, match="cannot keep groups apart"):
            search.fit(X, TWO, **{name: GROUPS})
