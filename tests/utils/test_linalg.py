"""Dense factors against NumPy's, and decompositions on either side of LAPACK's 32-bit workspace."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_kmargin._utils import linalg

pytestmark = pytest.mark.threads


@pytest.mark.parametrize("limit", [10, linalg._LARGEST_WORKSPACE])
def test_decompositions_give_the_matrix_back(limit, monkeypatch):
    monkeypatch.setattr(linalg, "_LARGEST_WORKSPACE", limit)
    tall = np.random.default_rng(0).normal(size=(9, 5))
    values, vectors = linalg.eigh(tall @ tall.T)
    assert_allclose(vectors * values @ vectors.T, tall @ tall.T, atol=1e-12)
    left, values, right = linalg.svd(tall.copy())
    assert_allclose(left * values @ right, tall, atol=1e-12)


@pytest.mark.parametrize("size", [1, 7, 8, 9, 17, 33, 130, 401])
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_a_factor_and_what_is_divided_by_it(size, dtype, error):
    rows = np.random.default_rng(0).normal(size=(size + 131, size))
    matrix = rows.T @ rows / len(rows) + np.eye(size)
    factor, expected = matrix.astype(dtype), np.linalg.cholesky(matrix)
    assert linalg.cholesky(factor)
    assert_allclose(factor, expected + np.triu(matrix, 1), atol=error)
    padded = np.pad(rows, 1).astype(dtype)
    linalg.whiten(padded[1:-1, 1:-1], factor)
    assert_allclose(padded, np.pad(np.linalg.solve(expected, rows.T).T, 1), atol=error)
    assert_allclose(linalg.inverse_diagonal(factor), np.linalg.inv(matrix).diagonal(), atol=error)
    for place in 0, size // 2, size - 1:
        assert not linalg.cholesky((matrix - 9 * np.diag(np.arange(size) == place)).astype(dtype))
