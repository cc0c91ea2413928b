"""Dense decompositions on either side of LAPACK's 32-bit workspace."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_kmargin._utils import linalg


@pytest.mark.parametrize("limit", [10, linalg._LARGEST_WORKSPACE])
def test_decompositions_give_the_matrix_back(limit, monkeypatch):
    monkeypatch.setattr(linalg, "_LARGEST_WORKSPACE", limit)
    tall = np.random.default_rng(0).normal(size=(9, 5))
    values, vectors = linalg.eigh(tall @ tall.T)
    assert_allclose(vectors * values @ vectors.T, tall @ tall.T, atol=1e-12)
    left, values, right = linalg.svd(tall.copy())
    assert_allclose(left * values @ right, tall, atol=1e-12)
