"""A look at a kernel that the user supplied, before any fit."""

import numpy as np

from .._kernels import Gram, Kernel
from .._margins.centring import centred, looks_semidefinite
from .._utils.arrays import Floats, Matrix, largest, spaced
from .._utils.checks import Note

# A user's kernel values may have been rounded. Their errors can add up to this share of them.
_ROUNDING = 1e-3
_NOT_SYMMETRIC = "The kernel matrix is not symmetric, so it is no Gram matrix."
_NOT_DEFINITE = (
    "The kernel matrix is not positive semi-definite, so the fit may be poor. If it holds "
    "distances or dissimilarities, pass similarities instead, such as exp(-gamma * D**2)."
)


def symmetry_notes(sample: Floats) -> list[Note]:
    is_symmetric = largest(sample - sample.T) <= _ROUNDING / 10 * largest(sample)
    return [] if is_symmetric else [(_NOT_SYMMETRIC, UserWarning)]


def checked_gram(gram: Gram, may_centre: bool) -> tuple[Gram, list[Note]]:
    """The user's kernel, centred if that is what makes a sample of it positive semi-definite."""
    rows = np.arange(gram.size)[spaced(gram.size, 64)]
    if notes := symmetry_notes(gram.matrix(rows, rows)):
        return gram, notes
    if _is_semidefinite(gram):
        return gram, []
    if may_centre and _is_semidefinite(form := centred(gram)):
        return form, []
    return gram, [(_NOT_DEFINITE, UserWarning)]


def _is_semidefinite(gram: Gram) -> bool:
    is_negative = gram.diagonal.min() < -_ROUNDING / 100 * largest(gram.diagonal)
    return not is_negative and looks_semidefinite(gram, _ROUNDING)


def dropped_noise(kernel: Kernel, X: Matrix) -> float:
    """The white noise in a Gaussian-process kernel, which k(X, Z) leaves out even if Z is X."""
    if not (callable(kernel.function) and hasattr(kernel.function, "diag")):
        return 0.0
    rows = X[spaced(X.shape[0], 8)]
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
