"""Kernels that are positive definite only for coefficients that sum to zero.

With an intercept they do sum to zero. Such a kernel then gives the same fitted values as its
centred form, which is positive definite (Schölkopf, "The kernel trick for distances").
"""

import numpy as np

from .._kernels import Gram
from .._kernels.centred import CentredGram
from .._utils import linalg
from .._utils.arrays import Floats, Indices, largest, spaced

_SAMPLE_ROWS = 64


def _sample(gram: Gram) -> Indices:
    return np.arange(gram.size)[spaced(gram.size, _SAMPLE_ROWS)]


def centred(gram: Gram) -> Gram:
    """The kernel with its origin at the mean of some rows, in feature space."""
    return CentredGram.around(gram, _sample(gram))


def pair_spreads(gram: Gram, labels: Indices, rows: Indices, rivals: Indices) -> Floats:
    """Each row's squared distance, in feature space, from the middle of its class and a rival.

    `labels` has the class of every row of `gram`.
    """
    counts, every = np.bincount(labels), np.arange(gram.size)
    samples = {
        label: (labels == label).nonzero()[0][spaced(counts[label], _SAMPLE_ROWS // 2)]
        for label in counts.nonzero()[0]
    }
    # Inner products with each class's sum: of every row, and of every class's sum.
    with_rows, with_sums = np.zeros((len(counts), gram.size)), np.zeros((len(counts),) * 2)
    for label, sample in samples.items():
        with_rows[label] = gram.product(
            np.full(len(sample), counts[label] / len(sample)), sample, every
        )
    for label, sample in samples.items():
        with_sums[label] = counts[label] * with_rows[:, sample].mean(axis=1)
    own, sizes = labels[rows], counts[labels[rows]] + counts[rivals]
    middle = with_sums[own, own] + 2 * with_sums[own, rivals] + with_sums[rivals, rivals]
    across = with_rows[own, rows] + with_rows[rivals, rows]
    return np.maximum(gram.diagonal[rows] - 2 * across / sizes + middle / sizes**2, 0)


def looks_semidefinite(gram: Gram, slack: float = 1e-5) -> bool:
    """Whether a sample is, but for errors of this share of its largest value."""
    block = gram.matrix(_sample(gram), _sample(gram))
    linalg.add_to_diagonal(block, slack * largest(block) + 1e-300)
    return linalg.cholesky(block)


def definite_form(gram: Gram, fit_intercept: bool) -> Gram:
    """The centred kernel, if that changes no fit and a sample shows the need for it."""
    if gram.is_semidefinite or not fit_intercept or looks_semidefinite(gram):
        return gram
    return centred(gram)
