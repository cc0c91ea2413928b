"""What a search's scorer sees of a candidate, and what a subclass's `fit` sees of the search."""

import numpy as np
import pytest
from every_estimator import base_data
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)
from sklearn_kmargin.metrics import neg_margin_error

pytestmark = pytest.mark.filterwarnings("ignore:The best")
GRID = {"lam": [0.1, 1.0, 3.0]}


def scores(search):
    return search.cv_results_["mean_test_score"]


def test_a_scorers_margin_error_counts_leave_one_out_values():
    machine = KernelMarginClassifier(loss="hinge", gamma=1.0)
    X, y = base_data(machine)
    search = KernelSearchCV(machine, GRID, scoring=neg_margin_error).fit(X, y)
    for lam, score in zip(GRID["lam"], scores(search), strict=True):
        fit = clone(machine).set_params(lam=lam, loo="approx").fit(X, y)
        assert -score == pytest.approx(np.mean((2 * y - 1) * fit.loo_decision_function_ < 1 - 1e-9))
        assert -score > fit.train_margin_error_


def test_a_scorers_standard_deviation_is_that_without_the_row():
    machine, seen = KernelMarginRegressor(loss="squared_error", gamma=0.5), []
    X, y = base_data(machine, n=15)

    def scorer(model, X, y):
        seen.append(model.predict(X, return_std=True)[1])
        return 0.0

    full = KernelSearchCV(machine, {"lam": [1.0]}, scoring=scorer).fit(X, y).best_estimator_
    for row in range(len(y)):
        refit = clone(machine).fit(np.delete(X, row, 0), np.delete(y, row))
        ratio = np.sqrt(full._posterior_["amplitude"] / refit._posterior_["amplitude"])
        assert seen[0][row] == pytest.approx(ratio * refit.predict(X[[row]], True)[1][0])


def test_a_scorer_cannot_pass_off_other_rows_as_the_left_out_ones():
    search = KernelSearchCV(
        KernelMarginRegressor(), GRID, scoring=lambda model, X, y: model.score(X[::-1], y[::-1])
    )
    with pytest.raises(ValueError, match="only the rows it is given"):
        search.fit(*base_data(search))


class Shifted(KernelMarginRegressor):
    """It transforms X and y itself, and its `fit` takes no weights."""

    lams = None

    def fit(self, X, y):
        if Shifted.lams is not None:
            Shifted.lams.append(self.lam)
        return super().fit(np.nan_to_num(X) * [3, 1, 1], y - 100)

    def predict(self, X):
        return super().predict(np.nan_to_num(X) * [3, 1, 1]) + 100


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_subclass_is_scored_by_its_own_fit_and_predict(cv, scoring):
    X, y = base_data(Shifted())
    X[0, 1] = np.nan
    found = KernelSearchCV(Shifted(), GRID, cv=cv, scoring=scoring).fit(X, y + 100)
    plain = KernelSearchCV(KernelMarginRegressor(), GRID, cv=cv, scoring=scoring)
    assert_allclose(scores(found), scores(plain.fit(np.nan_to_num(X) * [3, 1, 1], y)), rtol=1e-6)
    if cv and scoring:
        assert_allclose(scores(found), scores(GridSearchCV(Shifted(), GRID, cv=cv).fit(X, y + 100)))


@pytest.mark.parametrize("search", [KernelSearchCV, MarginErrorSearchCV, HoldoutSearchCV])
def test_every_candidate_goes_through_an_overridden_fit(search, monkeypatch):
    monkeypatch.setattr(Shifted, "lams", [])
    fitted = search(Shifted(), GRID).fit(*base_data(Shifted()))
    assert Shifted.lams == [3.0, 1.0, 0.1, fitted.best_lam_]
