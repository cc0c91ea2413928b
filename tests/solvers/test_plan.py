"""Which solver runs when, as the manual's table has it."""

import numpy as np
import pytest

from sklearn_kmargin._kernels import Kernel
from sklearn_kmargin._solvers import Problem, Settings
from sklearn_kmargin._solvers.plan import for_batch, plan
from sklearn_kmargin.losses import HardMargin, Hinge, LogLoss, SquaredError

RBF, LINEAR, SUM = Kernel("rbf"), Kernel("linear"), Kernel("rbf", linear_weight=1.0)


def problem(loss, kernel, n, d=3):
    gram, y = kernel.gram(np.random.default_rng(0).random((n, d))), (-1.0) ** np.arange(n)
    return Problem(gram=gram, y=y, weight=np.ones(n), lam=1.0, loss=loss, fit_intercept=True)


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
        ((HardMargin(), LINEAR, 5000), {}, "NEWTON_IN_FEATURES"),
        ((LogLoss(), RBF, 500), {}, "NEWTON_IN_ROWS"),
        ((LogLoss(), LINEAR, 500), {}, "NEWTON_IN_FEATURES"),
        ((SquaredError(), RBF, 500), {}, "CHOLESKY DECOMPOSITION"),
        ((SquaredError(), RBF, 500), {"n_lams": 11}, "SPECTRUM"),
        ((SquaredError(), RBF, 4000), {}, "DECOMPOSITION"),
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
    ("loss", "n", "lengths", "is_batch"),
    [
        (Hinge(), 300, [300], True),
        (Hinge(), 301, [301], False),
        (Hinge(), 1000, [200] * 45, True),
        (Hinge(), 5000, [200] * 45, False),
        (LogLoss(), 1000, [200] * 45, False),
        (SquaredError(), 300, [300], False),
    ],
)
def test_small_dual_problems_are_batched(loss, n, lengths, is_batch):
    posed = problem(loss, RBF, n)
    assert bool(for_batch(posed, posed.gram, np.array(lengths), Settings(1e-3), True)) == is_batch
