"""Which solver runs when, as the manual's table has it."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_kmargin._kernels import Kernel
from sklearn_kmargin._solvers import Problem, Settings
from sklearn_kmargin._solvers.plan import for_batch, for_system, plan
from sklearn_kmargin.losses import HardMargin, Hinge, LogLoss, SquaredError

RBF, LINEAR, SUM = Kernel("rbf"), Kernel("linear"), Kernel("rbf", linear_weight=1.0)


def problem(loss, kernel, n, d=3, lam=1.0):
    X = np.random.default_rng(0).random((n, d)) if d < 1000 else sparse.eye_array(n, d).tocsr()
    gram, y = kernel.gram(X), (-1.0) ** np.arange(n)
    return Problem(gram=gram, y=y, weight=np.ones(n), lam=lam, loss=loss, fit_intercept=True)


@pytest.mark.parametrize(
    ("posed", "options", "methods"),
    [
        ((Hinge(), RBF, 5000), {}, "DECOMPOSITION"),
        ((Hinge(), RBF, 5000), {"solver": "primal"}, "NEWTON_IN_ROWS"),
        ((Hinge(), LINEAR, 500), {}, "DECOMPOSITION INTERIOR_POINT"),
        ((Hinge(), LINEAR, 5000), {}, "INTERIOR_POINT"),
        ((Hinge(), LINEAR, 5000), {"solver": "dual"}, "DECOMPOSITION"),
        ((Hinge(), LINEAR, 5000, 70), {}, "NEWTON_IN_FEATURES"),
        ((Hinge(), LINEAR, 50, 70), {}, "DECOMPOSITION"),
        ((Hinge(), LINEAR, 5000, 2000), {}, "COORDINATE_DESCENT"),
        ((HardMargin(), LINEAR, 5000, 2000), {}, "DECOMPOSITION"),
        ((HardMargin(), LINEAR, 5000), {}, "NEWTON_IN_FEATURES"),
        ((Hinge(2), SUM, 4000), {}, "DECOMPOSITION"),
        ((0.1 * Hinge(2), SUM, 4000), {}, "DECOMPOSITION"),
        ((LogLoss(), RBF, 500), {}, "NEWTON_IN_ROWS"),
        ((LogLoss(), LINEAR, 500), {}, "NEWTON_IN_FEATURES"),
        ((SquaredError(), RBF, 500), {}, "CHOLESKY DECOMPOSITION"),
        ((SquaredError(), RBF, 500), {"n_lams": 11}, "SPECTRUM"),
        ((SquaredError(), RBF, 4000, 3, 2e-4), {}, "DECOMPOSITION"),
        ((SquaredError(), RBF, 4000, 3, 5e-5), {}, "CONJUGATE_GRADIENTS DECOMPOSITION"),
        ((SquaredError(), RBF, 4000), {"with_leverage": True}, "CHOLESKY DECOMPOSITION"),
        ((SquaredError(), RBF, 4000), {"n_targets": 2}, "CONJUGATE_GRADIENTS DECOMPOSITION"),
        ((SquaredError(), SUM, 4000), {}, "CONJUGATE_GRADIENTS DECOMPOSITION"),
        ((SquaredError(), RBF, 9000), {"tol": 1e-6}, "CONJUGATE_GRADIENTS DECOMPOSITION"),
        ((SquaredError(), LINEAR, 4000), {"n_targets": 2}, "NORMAL_EQUATIONS INTERIOR_POINT"),
    ],
)
def test_the_method_and_its_fallback(posed, options, methods):
    settings = {"tol": 1e-3} | {key: options[key] for key in options if key in Settings._fields}
    counts = {key: options[key] for key in options if key not in settings}
    chosen = plan(problem(*posed), Settings(**settings), **counts)
    steps = [step for step in (chosen, chosen.fallback) if step]
    assert [step.method.name for step in steps] == methods.split()
    assert all(step.reason for step in steps)


@pytest.mark.parametrize(
    ("loss", "n", "lengths", "finish_work", "method"),
    [
        (Hinge(), 300, [300], 1e11, "BATCH_ON_MATRIX"),
        (Hinge(), 301, [301], 1e11, None),
        (Hinge(), 1000, [200] * 45, 1e11, "BATCH_ON_MATRIX"),
        (Hinge(), 2000, [40] * 4950, 1e5, "BATCH_ON_MATRIX"),
        (Hinge(), 5000, [1000] * 45, 1e7, "BATCH_OF_BLOCKS"),
        (Hinge(), 15000, [3000] * 45, 1e7, None),
        (LogLoss(), 1000, [200] * 45, 1e11, None),
        (SquaredError(), 300, [300], 1e11, None),
    ],
)
def test_small_dual_problems_are_batched(loss, n, lengths, finish_work, method):
    posed, settings = problem(loss, RBF, n), Settings(1e-3, finish_work=finish_work)
    chosen = for_batch(posed, posed.gram, np.array(lengths), settings, is_fresh=True)
    assert (chosen and chosen.method.name) == method


def test_kernel_ridge_iterates_for_as_long_as_a_factor_would_take():
    few, more, many = (
        for_system(problem(SquaredError(), RBF, n), Settings(1e-7), 1) for n in (500, 4000, 8000)
    )
    assert (few.method.name, few.fallback, few.max_iter) == ("CHOLESKY", None, None)
    assert (more.method.name, more.fallback.method.name) == ("CONJUGATE_GRADIENTS", "CHOLESKY")
    assert more.max_iter < many.max_iter
