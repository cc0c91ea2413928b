"""Leave-one-out where one Newton step is not enough, and refits that can be interrupted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import COST, classes, refit_outputs, targets, uneven_weights
from samples import clouds
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._kernels import Kernel
from sklearn_kmargin._margins import dependence, kinks, removals
from sklearn_kmargin._solvers.dual import _active_set
from sklearn_kmargin._utils import threads
from sklearn_kmargin.losses import EpsilonInsensitive, Huber, Pinball


def plane(n, n_features):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, n_features))
    return X, 1.3 * X.sum(axis=1) / n_features**0.5 + rng.standard_normal(n)


def hinge(**params):
    return KernelMarginClassifier(loss="hinge", **params)


def linear(loss):
    return KernelMarginRegressor(kernel="linear", loss=loss)


CASES = {
    "no free row": (hinge(gamma=0.002), clouds([110, 90])),
    "no free row, many rows": (hinge(gamma=0.0002), clouds([660, 540])),
    "no free row, class pairs": (hinge(gamma=0.001), clouds([160, 140, 120])),
    "tube": (linear("epsilon_insensitive"), plane(200, 10)),
    "tube, many rows": (linear("epsilon_insensitive"), plane(1100, 25)),
    "sharp huber": (linear(Huber(0.002)), plane(300, 25)),
    "sum of costs": (linear(EpsilonInsensitive(0.1) + Pinball(0.3)), plane(16, 3)),
    "pinball on a basis": (
        KernelMarginRegressor(0.01, loss=Pinball(0.7), n_basis=30, random_state=0),
        plane(300, 6),
    ),
    "hard margin": (
        KernelMarginClassifier(kernel="linear", loss="hard_margin"),
        clouds([140, 140], 3.0, 100),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_score_is_near_that_of_refits(case):
    model, data = CASES[case]
    exact, *steps = (
        model.set_params(loo=loo).fit(*data).loo_score_ for loo in ("exact", "approx", "local")
    )
    assert_allclose(steps, exact, atol=0.03)


@pytest.mark.parametrize("loo", ["approx", "exact"])
@pytest.mark.parametrize("case", ["uneven classes", "even classes", "tube"])
def test_refits_need_no_free_row(loo, case):
    model, (X, y) = (
        hinge(gamma=0.002, tol=1e-8),
        clouds((20, 20) if case == "even classes" else (22, 18)),
    )
    if case == "tube":
        model, (X, y) = COST["tube"].machine(gamma=0.002), plane(40, 3)
    expected = refit_outputs(model, X, y)
    assert np.all(np.abs(model.fit(X, y).dual_coef_) == 1)
    model.set_params(loo=loo).fit(X, y)
    found = getattr(model, "loo_decision_function_", model.loo_prediction_)
    assert_allclose(found, expected, atol=1e-6)


def test_a_lone_row_that_overshoots_is_refitted():
    model = COST["huber"].machine(lam=0.1, fit_intercept=False)
    data = *targets(300, 555482), uneven_weights(300, 555482)
    exact, step = (model.set_params(loo=loo).fit(*data).loo_score_ for loo in ("exact", "approx"))
    assert step == pytest.approx(exact, abs=0.01)


def test_rows_beyond_the_budget_get_the_softened_step(monkeypatch):
    model, data = linear("epsilon_insensitive"), plane(500, 40)
    exact = model.set_params(loo="exact").fit(*data).loo_score_
    for budget in "_LEAST_WORK", "_WORK_PER_ROW":
        monkeypatch.setattr(kinks, budget, 0)
    assert model.set_params(loo="approx").fit(*data).loo_score_ == pytest.approx(exact, abs=0.05)


def test_a_long_homotopy_often_gives_a_chance_to_interrupt(monkeypatch):
    reports, start = [], removals.Homotopy

    class Watched:
        def __init__(self, *arguments):
            self.homotopy = start(*arguments)

        def leave_out(self, rows, out, may_go_on):
            def report(work):
                reports.append(work)
                if work > 2e7:  # so the homotopy is in the middle of its rows
                    raise KeyboardInterrupt
                return may_go_on(work)

            self.homotopy.leave_out(rows, out, report)

    monkeypatch.setattr(removals, "Homotopy", Watched)
    with pytest.raises(KeyboardInterrupt):
        linear("epsilon_insensitive").set_params(loo="exact").fit(*plane(500, 120))
    # A thread does well over 1e8 multiplications in half a second.
    assert max(reports) < 1e8


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_large_block_is_spanned_a_panel_at_a_time(fit_intercept, monkeypatch):
    monkeypatch.setattr(dependence, "_PIVOTS_PER_CALL", 32)
    X = classes(60, n_features=8)[0]
    copies = np.arange(100) % 60
    rows = dependence.spanning(rbf_kernel(X[copies]), fit_intercept)
    assert sorted(copies[rows]) == list(range(60))
    assert len(dependence.spanning(X @ X.T, fit_intercept)) == 8 + fit_intercept


@pytest.mark.parametrize("case", ["tube, many rows", "sharp huber", "pinball on a basis"])
def test_single_rows_are_near_their_refits(case):
    model, (X, y) = CASES[case]
    exact, step = (
        model.set_params(loo=loo).fit(X, y).loo_prediction_ for loo in ("exact", "approx")
    )
    assert np.linalg.norm(step - exact) < 0.08 * np.linalg.norm(y - exact)


def test_a_large_exact_finish_is_right_and_can_be_interrupted(monkeypatch):
    X, y = targets(2400)
    gram, box = Kernel("rbf").gram(X), EpsilonInsensitive(0, power=2)._box(y)
    block, coef = gram.block(np.arange(2400), np.float64), np.zeros(2400)

    def finish():
        _active_set.optimise(block, box, gram.diagonal, coef, y.copy(), False, 1e-9, 1e12, np.inf)

    def press():
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(threads, "checkpoint", press)
        with pytest.raises(KeyboardInterrupt):
            finish()
    assert not coef.any()  # it stopped inside the first factorisation
    finish()
    assert_allclose(rbf_kernel(X, gamma=1) @ coef + coef / 2, y, atol=1e-8)
