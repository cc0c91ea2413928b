"""A few rows that stand for all, more closely than a random sample would."""

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix


def weighted_sample(weight: Floats, size: int) -> Indices:
    """Rows at equal steps of the summed weight, so that a heavy row may come several times."""
    total = np.cumsum(weight)
    return total.searchsorted((np.arange(size) + 0.5) / size * total[-1])


def balanced_sample(features: Matrix, rows: Indices, size: int) -> Indices:
    """Halve `rows` down to `size`, keeping their order and about the means of their features.

    Of each two neighbours, the one stays that best cancels the error so far (after Dwivedi and
    Mackey, "Kernel thinning"). Unlike rows that are chosen for being typical, these keep the
    data's spread too.
    """
    error = np.zeros(features.shape[1])
    while len(rows) > size:
        gaps, kept = features[rows[1::2]] - features[rows[::2]], rows[::2].copy()
        products, overlap = gaps @ gaps.T, gaps @ error
        products = products.toarray() if sparse.issparse(products) else products
        signs = np.empty(len(kept))
        for pair, product in enumerate(products):
            signs[pair] = 1.0 if overlap[pair] < 0 else -1.0
            overlap += signs[pair] * product
        error = (error + signs @ gaps) / 2
        rows = np.where(signs > 0, rows[1::2], kept)
    return rows
