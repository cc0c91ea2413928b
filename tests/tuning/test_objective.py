"""The tuning's errors against refits, and its gradient against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin._tuning import KERNELS, Sample, local_rows
from sklearn_kmargin._tuning.blocks import make_block
from sklearn_kmargin._tuning.objective import Setting, assess
from sklearn_kmargin._utils.leave_out import LeaveOut

N = 45
JOINT, LINEAR = np.array([0, 1, 1, -1, 2]), np.array([3, -1, 4, 4, -1])
KINDS, OFFSETS = np.array([0, 0, 0, 1, 1]), np.array([0.3, -0.4, 0.1, 0.2, -0.5])
LEVELS = np.array([-0.7, -1.0])
SCHEMES = {
    "rows": LeaveOut(),
    "groups": LeaveOut.of_groups(np.arange(N) ** 2 % 13, N),
    "time": LeaveOut.of_times(np.arange(N) * 7.0 % 31),
}
every_scheme = pytest.mark.parametrize("scheme", SCHEMES)
every_kernel = pytest.mark.parametrize("kernel", KERNELS)


@pytest.fixture
def in_float64(lower):
    lower(float32_condition=0)


def small_sample(scheme, has_classes=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 5))
    X[1] = X[0]  # matern12 has no slope between equal rows
    Y = X[:, :2] + 0.3 * rng.normal(size=(N, 2))
    Y = np.sign(Y) if has_classes else Y
    X, Y, weight = (np.round(256 * each) / 256 for each in (X, Y, rng.uniform(0.5, 2, N)))
    return Sample(X, Y, weight, has_classes, JOINT, LINEAR, KINDS, SCHEMES[scheme])


def block_errors(block, setting):
    return assess([block], setting, with_gradient=True)


def whole(sample):
    return make_block(sample, np.arange(len(sample.Y)), np.ones(len(sample.kinds)))


@every_kernel
@every_scheme
@pytest.mark.usefixtures("in_float64")
def test_residuals_are_those_of_refits(kernel, scheme):
    sample, setting = small_sample(scheme), Setting(kernel, np.log(0.05), LEVELS, OFFSETS, KINDS)
    squares, block = np.append(setting.scales**2, 0), whole(sample)
    machine = KernelMarginRegressor(0.1, loss="squared_error", kernel=kernel, tol=1e-9)
    machine.set_params(gamma=squares[JOINT], linear_weight=squares[LINEAR])
    residuals = block_errors(block, setting).residuals
    labels = np.arange(N) if scheme == "rows" else sample.leave_out.labels
    for place in range(block.cuts[0], N, 7):
        row = block.rows[place]
        rest = labels < labels[row] if scheme == "time" else labels != labels[row]
        machine.fit(sample.X[rest], sample.Y[rest], sample.weight[rest])
        assert_allclose(residuals[place], sample.Y[row] - machine.predict(sample.X)[row], atol=1e-7)
    assert block.cuts[0] <= 0.4 * N


@every_kernel
@every_scheme
@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.usefixtures("in_float64")
def test_the_gradient_matches_finite_differences(kernel, scheme, has_classes, lower):
    lower(probes=2 * N)  # no two terms share one
    block = whole(small_sample(scheme, has_classes))
    start = Setting(kernel, -2.0, LEVELS, OFFSETS, KINDS, knee=0.5)

    def errors(point):
        return block_errors(block, start.at(point))

    point = start.point
    differences = [
        (errors(point + step).by_row.sum() - errors(point - step).by_row.sum()) / 2e-5
        for step in 1e-5 * np.eye(len(point))
    ]
    assert_allclose(errors(point).gradient, differences, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("size", [1, 3], ids=["rows", "groups"])
@pytest.mark.parametrize("has_classes", [False, True])
def test_probes_scatter_the_gradient_less_than_the_choice_of_rows_does(size, has_classes, lower):
    rng, n = np.random.default_rng(0), 240
    X, labels = rng.normal(size=(20 * n, 5)), np.arange(20 * n) // size
    Y = np.sin(2 * X[:, :1]) + 0.3 * rng.normal(size=(20 * n, 1))
    Y, leave_out = np.sign(Y) if has_classes else Y, LeaveOut.of_groups(labels, 20 * n)
    sample = Sample(X, Y, np.ones(20 * n), has_classes, JOINT, LINEAR, KINDS, leave_out)
    blocks = [make_block(sample, rows, np.ones(5)) for rows in np.arange(20 * n).reshape(20, n)]
    setting = Setting("matern32", -2.0, LEVELS, OFFSETS, KINDS)
    found = np.array([block_errors(block, setting).gradient for block in blocks])
    lower(probes=n)
    exact = np.array([block_errors(block, setting).gradient for block in blocks])
    assert (found != exact).any()
    by_ridge, *by_scales = np.mean((found - exact) ** 2, axis=0) / exact.var(axis=0)
    assert by_ridge < 1
    assert max(by_scales) < 0.25


@every_kernel
@every_scheme
def test_float32_is_near_float64_at_the_smallest_ridge_that_it_gets(kernel, scheme, lower):
    block = whole(small_sample(scheme))
    setting = Setting(kernel, np.log(1.5e-3), LEVELS, OFFSETS, KINDS)
    found = block_errors(block, setting)
    lower(float32_condition=0)
    expected = block_errors(block, setting)
    assert 0 < abs(found.by_row.sum() / expected.by_row.sum() - 1) < 1e-3
    assert_allclose(found.gradient, expected.gradient, atol=0.01 * expected.by_row.sum())


@pytest.mark.usefixtures("in_float64")
def test_sparse_rows_have_the_errors_of_dense_ones():
    X = sparse.random(40, 300, density=0.05, format="csr", random_state=0)
    X.data = np.round(256 * X.data) / 256  # which the rounding of dense rows leaves alone
    groups, kinds = np.zeros(300, int), np.arange(2)
    sample = Sample(X, X @ np.ones((300, 1)), np.ones(40), False, groups, groups + 1, kinds)
    found, expected = (
        block_errors(whole(each), Setting("matern32", -2, LEVELS, np.zeros(2), kinds))
        for each in (sample, sample._replace(X=X.toarray()))
    )
    assert_allclose(found.residuals, expected.residuals, atol=1e-9)
    assert_allclose(found.gradient, expected.gradient)


@pytest.mark.parametrize(("n_parts", "n_covered"), [(10, 1000), (3, 300)])
def test_local_parts_are_disjoint_and_narrow_in_the_scaled_metric(n_parts, n_covered):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1000, 2))
    sample = Sample(X, X[:, :1], np.ones(1000), False, np.arange(2), np.full(2, -1), KINDS[:2])
    parts = local_rows(sample, np.array([1e-3, 1]), 100, n_parts, rng)
    assert_array_equal([len(part) for part in parts], [100] * n_parts)
    assert len(np.unique(np.concatenate(parts))) == n_covered
    assert max(np.ptp(X[part, 1]) for part in parts) < 0.15
