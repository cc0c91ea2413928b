"""The tuning's errors against refits, its gradient against differences, and what it finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin._tuning import KERNELS, Sample, local_rows, tune
from sklearn_kmargin._tuning.blocks import make_block
from sklearn_kmargin._tuning.objective import Setting, block_errors

GROUPS = np.array([0, 1, 1, -1, 2])
OFFSETS = np.array([0.3, -0.4, 0.1])


def small_block(has_classes=False, n=45):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5)) * (GROUPS >= 0)
    X[1] = X[0]  # matern12 has no slope between equal rows
    Y = X[:, :2] + 0.3 * rng.normal(size=(n, 2))
    Y = np.sign(Y) if has_classes else Y
    return make_block(Sample(X, Y, rng.uniform(0.5, 2, n), has_classes, GROUPS), np.arange(n))


def sample_of(X, y):
    Y = ((y - y.mean()) / y.std())[:, None]
    return Sample(X, Y, np.ones(len(y)), False, np.arange(X.shape[1]))


@pytest.mark.parametrize("kernel", KERNELS)
def test_residuals_are_those_of_refits(kernel):
    block, setting = small_block(), Setting(kernel, -0.7, np.log(0.05), OFFSETS)
    gamma = np.exp(2 * (setting.level + OFFSETS[block.groups]))
    machine = KernelMarginRegressor(0.1, loss="squared_error", kernel=kernel, gamma=gamma, tol=1e-9)
    residuals = block_errors(block, setting).residuals[:, 0]
    for row in (0, 7, 44):
        rest = np.arange(45) != row
        machine.fit(block.X[rest], block.Y[rest, 0], block.weight[rest])
        expected = block.Y[row, 0] - machine.predict(block.X[[row]])[0]
        assert residuals[row] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("has_classes", [False, True])
def test_the_gradient_matches_finite_differences(kernel, has_classes):
    block = small_block(has_classes)

    def errors(point):
        return block_errors(block, Setting(kernel, -0.7, point[0], point[1:], knee=0.5))

    point = np.r_[-2.0, OFFSETS]
    differences = [
        (errors(point + step).by_row.sum() - errors(point - step).by_row.sum()) / 2e-5
        for step in 1e-5 * np.eye(4)
    ]
    found = errors(point)
    assert_allclose(np.r_[found.by_log_ridge, found.by_offsets], differences, rtol=1e-5, atol=1e-7)


def test_sparse_rows_have_the_errors_of_dense_ones():
    X = sparse.random(40, 300, density=0.05, format="csr", random_state=0)
    sample = Sample(X, X @ np.ones((300, 1)), np.ones(40), False, np.zeros(300, int))
    found, expected = (
        block_errors(make_block(each, np.arange(40)), Setting("matern32", -1, -2, np.zeros(1)))
        for each in (sample, sample._replace(X=X.toarray()))
    )
    assert_allclose(found.residuals, expected.residuals, atol=1e-9)
    assert_allclose(found.by_offsets, expected.by_offsets)


@pytest.mark.parametrize(("n_parts", "n_covered"), [(10, 1000), (3, 300)])
def test_local_parts_are_disjoint_and_narrow_in_the_scaled_metric(n_parts, n_covered):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1000, 2))
    parts = local_rows(sample_of(X, X[:, 0]), np.array([1e-3, 1]), 100, n_parts, rng)
    assert_array_equal([len(part) for part in parts], [100] * n_parts)
    assert len(np.unique(np.concatenate(parts))) == n_covered
    assert max(np.ptp(X[part, 1]) for part in parts) < 0.15


def test_smoothness_and_ridge_follow_the_target():
    rng = np.random.default_rng(0)
    X = np.sort(rng.normal(size=(300, 1)), axis=0)
    smooth = tune(sample_of(X, np.sin(2 * X[:, 0]) + 1e-3 * rng.normal(size=300)), None, rng)
    steps = np.sqrt(np.diff(X[:, 0], prepend=X[0, 0])) * rng.normal(size=300)
    brownian = tune(sample_of(X, np.cumsum(steps)), None, rng)
    assert smooth.kernel in ("matern52", "rbf")
    assert smooth.ridge < 1e-4
    assert brownian.kernel == "matern12"


def test_a_fold_learns_its_scales_from_other_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 10))
    tuned = tune(sample_of(X, np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=120)), "rbf", rng)
    assert_array_equal(np.sort(np.concatenate([fold.rows for fold in tuned.folds])), range(120))
    for gamma in (tuned.gamma, *(fold.gamma for fold in tuned.folds)):
        assert gamma[0] > 20 * gamma[1:].max()
