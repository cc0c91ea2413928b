"""The solver for plain squared error, in each of its forms, against NumPy's dense solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import targets

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin._kernels import FeatureGram, Kernel, choose_basis
from sklearn_kmargin._solvers import Problem, Settings, Stop
from sklearn_kmargin._solvers.linear.iterative import LinearSolver
from sklearn_kmargin._solvers.linear.ridge import Ridges
from sklearn_kmargin._solvers.plan import for_ridge
from sklearn_kmargin._solvers.run import solve_targets
from sklearn_kmargin.losses import SquaredError

N = 500
NO_ROOM_FOR_A_FACTOR = 15.0 * N * N


def make_problems(kernel="matern32", fit_intercept=True, n=N, lam=0.02):
    """Targets of all kinds: far from zero, tiny, a sum of two others, and constant."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    X[:20] = X[20:40]
    first, second = np.sin(2 * X[:, :2].T) + 0.1 * rng.normal(size=(2, n))
    targets = [first, 1e-9 * second, 1e6 + 1e3 * (first + second), np.full(n, 3.0), np.zeros(n)]
    gram = Kernel("rbf" if kernel == "basis" else kernel, 0.4, 2, 1.0).gram(X)
    if kernel == "basis":
        gram = FeatureGram(choose_basis(gram, 30, rng))
    weight = rng.uniform(0.2, 3, n)
    shared = {"gram": gram, "weight": weight, "lam": lam, "fit_intercept": fit_intercept}
    return [Problem(y=y, loss=SquaredError(), scale=y.std() or 1.0, **shared) for y in targets]


def reference(problem, without=None):
    """The fitted values at all rows, from the bordered system."""
    K = problem.gram.matrix(problem.rows, problem.rows)
    kept = problem.rows[problem.rows != without]
    matrix = K[np.ix_(kept, kept)] + np.diag(problem.lam / 2 / problem.weight[kept])
    if not problem.fit_intercept:
        return K[:, kept] @ np.linalg.solve(matrix, problem.y[kept])
    ones, level = np.ones((1, len(kept))), problem.y.mean()
    bordered = np.block([[matrix, ones.T], [ones, np.zeros((1, 1))]])
    found = np.linalg.solve(bordered, np.append(problem.y[kept] - level, 0))
    return K[:, kept] @ found[:-1] + found[-1] + level


def settings_for(problems, tol, **options):
    return [Settings(tol * problem.scale, **options) for problem in problems]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("kernel", "cache_bytes", "tol"),
    [
        ("matern12", 2.0**30, 1e-7),
        ("matern32", NO_ROOM_FOR_A_FACTOR, 1e-3),
        ("rbf", NO_ROOM_FOR_A_FACTOR, 1e-7),
        ("matern52", 3e5, 1e-3),
        ("poly", NO_ROOM_FOR_A_FACTOR, 1e-5),
        ("linear", 2.0**30, 1e-7),
        ("basis", 2.0**30, 1e-7),
    ],
)
def test_every_target_is_solved_to_its_own_tolerance(kernel, cache_bytes, tol, fit_intercept):
    problems = make_problems(kernel, fit_intercept)
    settings = settings_for(problems, tol, cache_bytes=cache_bytes)
    solutions = Ridges(problems, settings).solve(for_ridge(problems[0], settings[0]).method)
    for problem, solution in zip(problems, solutions, strict=True):
        assert solution.stop is Stop.CONVERGED
        assert solution.leverage is None
        assert_allclose(solution.fitted, reference(problem), rtol=0, atol=2 * tol * problem.scale)
        if solution.weights is None:
            fitted = problem.gram.apply(solution.coef, problem.rows) + solution.intercept
            residual = problem.y - fitted - problem.box.ridge * solution.coef
            assert 2 * np.abs(residual).max() <= tol * problem.scale


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_leverages_give_the_values_of_refits(kernel):
    problems = make_problems(kernel, n=60)[:2]
    solution = solve_targets(problems, settings_for(problems, 1e-3, with_leverage=True))[0]
    refitted = [reference(problems[0], row)[row] for row in range(60)]
    assert_allclose(solution.fitted - solution.coef * solution.leverage, refitted, atol=1e-8)


@pytest.mark.parametrize("linear_weight", [0.0, 30.0])
@pytest.mark.parametrize(("max_direct", "ridge"), [(N, 1e-3), (0, 1e-3), (0, 3.0)])
def test_a_series_of_systems_is_solved_in_few_steps(max_direct, ridge, linear_weight):
    """As Newton's method poses them: the ridge drifts, and then rows leave."""
    rng = np.random.default_rng(0)
    gram = Kernel("matern12", 0.4, linear_weight=linear_weight).gram(rng.normal(size=(N, 4)))
    solver = LinearSolver(gram, True, 2.0**30, max_direct)
    for rows in (np.arange(N), np.arange(N), np.arange(0, N, 2)):
        own, rhs = ridge * rng.uniform(1, 2, len(rows)), rng.normal(size=len(rows))
        found = solver.solve(rows, own, rhs[None], 1e-8, total=2.0)
        values = gram.matrix(rows, rows) @ found.coef[0]
        assert_allclose(values + own * found.coef[0] + found.intercept, rhs, atol=2e-8)
        assert_allclose(found.product[0], values, atol=1e-8)
        assert found.coef.sum() == pytest.approx(2)
        assert found.n_steps <= 20  # without a preconditioner, the small ridge takes hundreds


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_several_targets_start_warm(loss):
    X, y = targets(N)
    model = KernelMarginRegressor(0.1, loss=loss, warm_start=True, cache_size=0.5, tol=1e-5)
    cold = model.fit(X, Y := np.column_stack([y, X[:, 1] ** 2])).n_iter_.sum()
    assert 2 * model.fit(X, Y).n_iter_.sum() < cold


@pytest.mark.parametrize(("lam", "linear_weight"), [(1e-3, 0.0), (0.1, 0.0), (0.3, 1.0)])
def test_a_large_factor_gives_left_out_values_to_tol_in_either_precision(lam, linear_weight):
    X, y = targets(1300)
    model = KernelMarginRegressor(
        lam, loss="squared_error", kernel="matern12", linear_weight=linear_weight, loo="approx"
    )
    found, expected = (
        model.set_params(tol=tol).fit(X, 1e-60 * y).loo_prediction_ for tol in (1e-3, 1e-9)
    )
    assert_allclose(1e60 * found, 1e60 * expected, atol=1e-4)


def test_an_indefinite_kernel_is_shifted_as_for_any_other_cost():
    problems = make_problems("sigmoid", n=100)[:2]
    assert all(
        solution.shift > 0 for solution in solve_targets(problems, settings_for(problems, 1e-3))
    )
