"""Rows are cut into equal, compact parts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_kmargin._utils.partition import along_principal_axis, compact_parts

RNG = np.random.default_rng(0)
CLUSTER = RNG.permutation(np.arange(350) % 7)
X = np.column_stack([10.0 * CLUSTER, np.zeros(350), RNG.normal(size=350)])
HEIGHTS = {
    "dense": lambda rng: along_principal_axis(X, None, rng),
    "sparse": lambda rng: along_principal_axis(sparse.csr_array(X), None, rng),
    "scaled": lambda rng: along_principal_axis(X * [1e-3, 1, 1], np.array([1e3, 1, 1]), rng),
}


@pytest.mark.parametrize("kind", HEIGHTS)
def test_the_parts_are_the_clusters(kind):
    parts = list(compact_parts(np.arange(350), 55, HEIGHTS[kind](np.random.default_rng(1))))
    assert_array_equal(np.sort(np.concatenate(parts)), np.arange(350))
    assert sorted(tuple(set(CLUSTER[part])) for part in parts) == [(i,) for i in range(7)]


def test_only_wanted_parts_are_made_and_identical_rows_are_cut_too():
    heights = along_principal_axis(np.ones((100, 2)), None, np.random.default_rng(0))
    (part,) = compact_parts(np.arange(100), 10, heights, np.arange(100) == 42)
    assert_array_equal(part, np.arange(40, 50))
