"""Rows and checks that the tests of kernels share."""

import numpy as np
from numpy.testing import assert_allclose


def thinned(n, d, density, seed=0):
    """Dense rows with many zeros; the first is empty."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < density)
    X[0] = 0
    return X


def assert_operator(gram, K):
    """Every way of asking for values gives those of K, in both precisions."""
    rng, n = np.random.default_rng(0), len(K)
    sources, rows = rng.permutation(n)[: n - n // 3], rng.permutation(n)
    coef, block, size = rng.standard_normal((3, len(sources))), K[sources], np.abs(K).max()
    assert_allclose(gram.diagonal, K.diagonal(), atol=1e-12 * size)
    for dtype, error in (np.float64, 1e-12 * size), (np.float32, 1e-5 * size):
        if dtype is np.float32 and not gram.allows_single:
            continue
        assert np.abs(gram.matrix(sources, rows, dtype) - block[:, rows]).max() <= error
        assert np.abs(gram.matrix(rows, rows, dtype) - K[np.ix_(rows, rows)]).max() <= error
        for found, expected in [
            (gram.product(coef[0], sources, rows, dtype), coef[0] @ block[:, rows]),
            (gram.product(coef, sources, rows, dtype), coef @ block[:, rows]),
            (gram.symmetric_product(coef[0], sources, dtype), coef[0] @ block[:, sources]),
            (gram.symmetric_product(coef, sources, dtype), coef @ block[:, sources]),
        ]:
            assert np.abs(found - expected).max() <= error * np.sqrt(n)
