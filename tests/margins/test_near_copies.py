"""A long table is searched for near-copies only in a few boxes, and must give the same verdicts."""

import warnings

import numpy as np
import pytest

from sklearn_kmargin import KernelMarginRegressor

N = 70_000


def long_table(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, 4))
    if kind == "coarse":
        return np.column_stack([X[:, :3].round(), X[:, 3]])
    if kind != "independent":
        X = np.tile(X[: N // 2], (2, 1)) + 1e-3 * rng.standard_normal(X.shape)
    return np.column_stack([rng.permutation(N) / N, X]) if kind == "copies with an id" else X


@pytest.mark.parametrize("kind", ["independent", "coarse", "copies", "copies with an id"])
def test_only_near_copies_get_the_warning(kind):
    X = long_table(kind)
    model = KernelMarginRegressor(loss="squared_error", kernel="linear", loo="approx")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, X[:, -1] ** 2 + X[:, -2])
    assert ["near-copies" in str(each.message) for each in caught] == [True] * ("copies" in kind)
