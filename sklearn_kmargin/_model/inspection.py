"""A look at the training data and at a kernel that the user supplied, before any fit."""

import numpy as np

from .._kernels import Gram, Kernel
from .._kernels.centred import CentredGram
from .._utils import linalg
from .._utils.arrays import Floats, Indices, Matrix, spaced
from .._utils.checks import Note
from .copies import copy_notes as copy_notes

_SAMPLE_ROWS = 128
NOT_SYMMETRIC = "The kernel matrix is not symmetric, so it is no Gram matrix."
_NOT_DEFINITE = (
    "The kernel matrix is not positive semi-definite, so the fit may be poor. If it holds "
    "distances or dissimilarities, pass similarities instead, such as exp(-gamma * D**2)."
)


def sample_rows(size: int) -> Indices:
    return np.arange(size)[spaced(size, _SAMPLE_ROWS)]


def checked_gram(gram: Gram, may_centre: bool) -> tuple[Gram, list[Note]]:
    """The user's kernel, centred if that is what makes a sample of it positive semi-definite."""
    rows = sample_rows(gram.size)
    block = gram.matrix(rows, rows)
    rounding = 1e-5 * np.abs(block).max() + 1e-300  # allows for values made in float32

    def is_definite(matrix: Floats) -> bool:
        return linalg.cholesky(matrix + rounding * len(rows) * np.eye(len(rows)))

    if np.abs(block - block.T).max() > 10 * rounding:
        return gram, [(NOT_SYMMETRIC, UserWarning)]
    if is_definite(block) and gram.diagonal.min() > -rounding:
        return gram, []
    means = block.mean(axis=0)
    if may_centre and is_definite(block - means - means[:, None] + means.mean()):
        centred = CentredGram.around(gram, rows)
        if centred.diagonal.min() > -rounding:
            return centred, []
    return gram, [(_NOT_DEFINITE, UserWarning)]


def dropped_noise(kernel: Kernel, X: Matrix) -> float:
    """The white noise in a Gaussian-process kernel, which k(X, Z) leaves out even if Z is X."""
    if not (callable(kernel.function) and hasattr(kernel.function, "diag")):
        return 0.0
    rows = X[sample_rows(X.shape[0])[:8]]
    with_noise = np.mean(kernel.function.diag(rows))
    noise = float(with_noise - kernel.gram(rows).diagonal.mean())
    return noise if noise > 1e-12 * abs(with_noise) * (1e6 if X.dtype == np.float32 else 1) else 0.0


def noise_notes(noise: float, lam: float) -> list[Note]:
    message = (
        f"The kernel's white noise of {noise:.3g} is left out, since lam plays that part here. "
        f"With a squared cost and weights of 1, lam={lam + 2 * noise:.6g} has the same effect: "
        "set that, and remove the WhiteKernel."
    )
    return [(message, UserWarning)] if noise else []
