"""A weight is a repeat and its scale means nothing, yet copies do not give each other away."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor
from sklearn_kmargin._table import as_table, merge_rows, read_table
from sklearn_kmargin._utils.leave_out import LeaveOut
from sklearn_kmargin.preprocessing import TableEncoder

WEIGHTS = {
    "twos": lambda rng, y: np.full(len(y), 2),
    "survey": lambda rng, y: rng.integers(50, 150, len(y)),
    "small": lambda rng, y: rng.integers(1, 4, len(y)),
    "by_class": lambda rng, y: np.where(y > 0, 3, 2),
}


@pytest.mark.parametrize("cls", [AutoKernelRegressor, AutoKernelClassifier])
@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_weights_on_a_discrete_table_leave_the_score_honest(cls, weights):
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(2300, 3))
    y = rng.normal(size=(3, 8))[np.arange(3), X].sum(axis=1)
    y = y - y.mean() + rng.normal(size=2300)
    y, weight = y > 0 if cls is AutoKernelClassifier else y, weights(rng, y)
    model = cls(categorical_features=[0, 1, 2], kernel="matern32")
    model.fit(X[:300], y[:300], weight[:300])
    assert model.loo_score_ == pytest.approx(model.score(X[300:], y[300:], weight[300:]), abs=0.07)


@pytest.mark.parametrize("noise", [0.0, 0.2])
@pytest.mark.parametrize("scale", [1e-3, 1])
def test_counts_in_a_full_table_are_left_out_one_at_a_time(noise, scale):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 3))
    y = (X.sum(axis=1) % 2 == 1) ^ (rng.random(400) < noise)
    rows, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    model = AutoKernelClassifier().fit(rows[:, :3], rows[:, 3], scale * counts)
    assert model.loo_score_ == pytest.approx(1 - noise, abs=0.05)


def merged(X, y, weight, leave_out):
    rows, weight, _ = merge_rows(read_table(as_table(X), None, weight), y, weight, leave_out)
    return X[rows], y[rows], weight


@settings(max_examples=max(20, settings().max_examples // 5))
@given(
    st.integers(0, 99),
    st.lists(st.sampled_from([2, 3, 8, 1000]), min_size=1, max_size=4),
    st.sampled_from([2, 5, 1000]),
    st.sampled_from([1e-6, 0.3, 7.0]),
    st.sampled_from([1, 3]),
)
def test_merging_goes_by_the_rows_alone(seed, sizes, n_targets, scale, n_groups):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(sizes, size=(200, len(sizes))), rng.integers(n_targets, size=(200, 1))
    counts, groups = rng.integers(5, size=200), rng.integers(n_groups, size=200)
    leave_out = LeaveOut("groups", groups) if n_groups > 1 else LeaveOut()
    copies, order = rng.permutation(np.arange(200).repeat(counts)), rng.permutation(len(sizes))
    rows, targets, weight = merged(X, y, scale * counts, leave_out)
    other = merged(X[copies][:, order], y[copies], np.ones(len(copies)), leave_out.take(copies))
    assert_array_equal(other[0], rows[:, order])
    assert_array_equal(other[1], targets)
    assert_allclose(scale * other[2], weight)
    assert weight.sum() == pytest.approx(scale * counts.sum())
    if n_groups > 1:
        assert len(rows) == len(np.unique(np.c_[X, y, groups][copies], axis=0))


def test_a_long_table_is_merged_alike_whatever_its_order_units_and_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 4))
    X[:, 1], X[::7, 2] = X[:, 1].round(), np.nan
    y, counts = (X[:, :1] + X[:, 3:]).round(1), rng.integers(1, 3, len(X))
    expected = merged(X, y, counts.astype(float), LeaveOut())
    rows = rng.permutation(np.arange(len(X)).repeat(counts))
    found = merged(4 * X[rows, ::-1], y[rows], np.ones(len(rows)), LeaveOut())
    for part, own in zip(expected, (found[0][:, ::-1] / 4, *found[1:]), strict=True):
        assert_array_equal(own, part)


def test_a_long_column_keeps_a_value_and_a_gap_that_one_row_has():
    X = np.zeros((300_000, 2))
    X[1234, 0], X[4321, 1] = 1.0, np.nan
    encoded = TableEncoder().fit_transform(X)
    assert encoded.shape[1] == 2
    assert set(encoded.argmax(axis=0)) == {1234, 4321}
