"""Warnings about a fit, each with its likely cause."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._kernels import Gram
from .._solvers import Stop
from .._utils import linalg
from .training import Outcome

Note: TypeAlias = tuple[str, type[Warning]]

_CAUSES = {
    Stop.MAX_ITER: "It reached max_iter; raise that, or leave it at its default.",
    Stop.STALLED: (
        "It stopped making progress, most likely because the problem is badly conditioned: "
        "scale the features, raise lam (lower C), or raise tol."
    ),
    Stop.ROUNDING: (
        "Rounding errors in float64 are larger than tol at this scale: scale the features, "
        "raise lam (lower C), or raise tol."
    ),
}
_SAMPLE_ROWS = 128


def fit_notes(outcomes: Sequence[Outcome], tol: float, scale: float) -> list[Note]:
    notes: list[Note] = []
    if unfinished := [o for o in outcomes if o.solution.stop is not Stop.CONVERGED]:
        worst = max(unfinished, key=lambda outcome: outcome.solution.violation)
        message = (
            f"The solver did not reach tol={tol:g}: the optimality conditions are violated by "
            f"{worst.solution.violation / scale:.2g}, and the relative duality gap is "
            f"{worst.gap:.2g}. {_CAUSES[worst.solution.stop]}"
        )
        notes.append((message, ConvergenceWarning))
    if n_failed := sum(outcome.n_failed_refits for outcome in outcomes):
        message = f"{n_failed} leave-one-out refits did not reach tol={tol:g}."
        notes.append((message, ConvergenceWarning))
    if any(outcome.is_in_sample for outcome in outcomes):
        message = (
            "The kernel is not positive definite, so the probabilities were fitted to training "
            "values and may be too confident. CalibratedClassifierCV uses held-out values."
        )
        notes.append((message, UserWarning))
    if shift := max(outcome.solution.shift for outcome in outcomes):
        message = (
            "The kernel is not positive definite, and the cost has no minimum with it. It was "
            f"fitted with {shift:.3g} added to the kernel's diagonal; support vectors need not "
            "be margin errors."
        )
        notes.append((message, UserWarning))
    return notes


def kernel_notes(gram: Gram) -> list[Note]:
    """Check a sample of a kernel that the user supplied."""
    rows = np.arange(gram.size)[:: -(-gram.size // _SAMPLE_ROWS)]
    block = gram.matrix(rows, rows)
    rounding = 1e-5 * np.abs(block).max() + 1e-300  # allows for values made in float32
    if np.abs(block - block.T).max() > 10 * rounding:
        return [("The kernel matrix is not symmetric, so it is no Gram matrix.", UserWarning)]
    linalg.add_to_diagonal(block, rounding * len(rows))
    if linalg.cholesky(block) and gram.diagonal.min() > -rounding:
        return []
    message = (
        "The kernel matrix is not positive semi-definite, so the fit may be poor. If it holds "
        "distances or dissimilarities, pass similarities instead, such as exp(-gamma * D**2)."
    )
    return [(message, UserWarning)]
