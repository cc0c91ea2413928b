"""The solver for plain squared error, in each of its forms, against NumPy's dense solve."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_kmargin._kernels import FeatureGram, Kernel, choose_basis
from sklearn_kmargin._solvers import Problem, Settings, Stop, solve_ridges
from sklearn_kmargin._solvers.iterative import IterativeSystem
from sklearn_kmargin._solvers.nearby import NearbySystem
from sklearn_kmargin._solvers.ridge import Ridges
from sklearn_kmargin._solvers.systems import DenseSystem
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
    solutions = Ridges(problems, settings_for(problems, tol, cache_bytes=cache_bytes)).solve()
    for problem, solution in zip(problems, solutions, strict=True):
        assert solution.stop is Stop.CONVERGED
        assert solution.leverage is None
        assert_allclose(solution.fitted, reference(problem), rtol=0, atol=2 * tol * problem.scale)
        if solution.weights is None:
            fitted = problem.gram.apply(solution.coef, problem.rows) + solution.intercept
            residual = problem.y - fitted - problem.box.ridge * solution.coef
            assert 2 * np.abs(residual).max() <= tol * problem.scale


def test_a_warm_start_saves_steps():
    problems = make_problems()[:1]
    settings = settings_for(problems, 1e-6, cache_bytes=NO_ROOM_FOR_A_FACTOR)
    (cold,) = solve_ridges(problems, settings)
    (again,) = solve_ridges(problems, settings_for(problems, 1e-5, cache_bytes=1e6), [cold.start])
    (near,) = solve_ridges([replace(problems[0], lam=0.0201)], settings, [cold.start])
    assert again.n_iter == 1 < near.n_iter < cold.n_iter


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_leverages_give_the_values_of_refits(kernel):
    problems = make_problems(kernel, n=60)[:1]
    (own,) = settings_for(problems, 1e-3)
    (solution,) = solve_ridges(problems, [own._replace(with_leverage=True)])
    refitted = [reference(problems[0], row)[row] for row in range(60)]
    assert_allclose(solution.fitted - solution.coef * solution.leverage, refitted, atol=1e-8)


def test_the_iterative_form_agrees_with_the_dense_one():
    problem = make_problems(n=150)[0]
    gram, rows, ridge = problem.gram, problem.rows, problem.box.ridge
    iterative = IterativeSystem(gram, rows, ridge, NearbySystem(gram, ridge, True, 2e5))
    dense = DenseSystem(gram, rows, ridge, True)
    assert_allclose(iterative.inverse_diagonal(), dense.inverse_diagonal(), rtol=1e-7)
    for ours, theirs in zip(iterative.solve(problem.y, 2), dense.solve(problem.y, 2), strict=True):
        assert_allclose(ours, theirs, atol=1e-7)


def test_an_indefinite_kernel_is_shifted_as_for_any_other_cost():
    problems = make_problems("sigmoid", n=100)[:2]
    assert all(
        solution.shift > 0 for solution in solve_ridges(problems, settings_for(problems, 1e-3))
    )
