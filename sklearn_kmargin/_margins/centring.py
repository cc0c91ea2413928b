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


def spreads(gram: Gram) -> Floats:
    """Each row's squared distance from the middle of the rows, in feature space."""
    return np.maximum(centred(gram).diagonal, 0)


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
