"""Callable kernels: how often they are called, and what their errors say."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_checks import assert_operator, thinned
from numpy.testing import assert_allclose
from references import classes
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginClassifier
from sklearn_kmargin._kernels import (
    Kernel,
)


class CountingKernel:
    entries = 0

    def __call__(self, A, B):
        self.entries += len(A) * len(B)
        return np.exp(-0.3 * cdist(A, B, "sqeuclidean"))


@pytest.mark.parametrize("n", [1, 300, 1100])
def test_all_parts_of_a_callables_matrix_share_its_entries(n):
    X, function = thinned(n, 3, 1.0), CountingKernel()
    K, gram = rbf_kernel(X, gamma=0.3), Kernel(function).gram(X, 8 * n * n)
    for part in np.arange(n)[::5], np.arange(n)[::-2], np.arange(n):
        assert_operator(gram.take(part), K[np.ix_(part, part)])
    assert function.entries <= max(1, 0.8 * n * n)
    assert_operator(pickle.loads(pickle.dumps(gram)), K)


def test_threads_share_a_callables_entries():
    X, function = thinned(1100, 3, 1.0), CountingKernel()
    gram, parts = Kernel(function).gram(X, 2**24), [np.arange(i, 1100, 3) for i in range(3)]
    with ThreadPoolExecutor(2) as pool:
        blocks = list(pool.map(lambda rows: gram.matrix(rows, rows), parts))
    for rows, block in zip(parts, blocks, strict=True):
        assert_allclose(block, rbf_kernel(X[rows], gamma=0.3), atol=1e-12)
    assert function.entries <= 0.6 * 1100**2


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "log_loss"])
@pytest.mark.parametrize(("n_classes", "loo"), [(2, "exact"), (3, None)])
def test_refits_and_class_pairs_share_a_callables_entries(loss, n_classes, loo):
    function = CountingKernel()
    KernelMarginClassifier(kernel=function, loss=loss, loo=loo).fit(
        *classes(90, n_classes=n_classes)
    )
    assert 0 < function.entries <= 90**2


def test_an_error_inside_a_callable_says_how_its_rows_differ():
    def tanimoto(A, B):
        return np.unpackbits(A, axis=1) @ np.unpackbits(B, axis=1).T

    with pytest.raises(TypeError) as caught:
        KernelMarginClassifier(kernel=tanimoto).fit(np.eye(6, dtype=np.uint8), np.arange(6) % 2)
    assert "integers and booleans arrive as int64" in caught.value.__notes__[0]
