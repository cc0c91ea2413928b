"""The system (K + alpha / weight) a = y with no intercept, for any alpha and any symmetric K.

The ridge solver takes it where it is positive definite. Otherwise the cost may have no minimum,
or many, and the answer is the system's solution, or its least-squares solution of least norm.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.linalg import lu_solve, solve_triangular
from scipy.linalg.lapack import dgecon, dgetrf

from .._kernels import Features, Gram
from .._utils import linalg
from .._utils.arrays import EPS, Floats, chunks
from .._utils.memory import fits_in_memory, require_memory
from ..losses import SquaredError
from .linear.ridge import Ridges
from .plan import Plan, for_system
from .problem import Problem, Settings, Stop, Unbounded

_TOL = 2e-7  # in units of each target's standard deviation
# Rounding may leave a larger error than that, and beyond this one the answer is in doubt.
_DOUBTFUL = 1e-3
_PANEL = 128
# Up to here, posing the problems for the ridge solver takes longer than solving them.
_TINY_ROWS = 128


class Flaw(Enum):
    SINGULAR = auto()
    INDEFINITE = auto()
    INEXACT = auto()


class Fitted(NamedTuple):
    """The arrays have a row for each target."""

    coef: Floats
    weights: Floats | None  # of the explicit features, where the solve was done in them
    flaw: Flaw | None


def solve_system(
    gram: Gram, targets: Floats, weight: Floats, alpha: float, cache_bytes: float
) -> Fitted:
    """`targets` has a row for each, with values near one at most, and `weight` is positive."""
    features = gram.features if gram.features and gram.features.rank < gram.size else None
    is_tiny = features is None and gram.size <= _TINY_ROWS
    if alpha > 1e-140 * weight.max() and not is_tiny:
        try:
            if fitted := _as_ridges(gram, targets, weight, alpha, cache_bytes):
                return fitted
        except Unbounded:
            pass
    root = np.sqrt(weight)
    if features is not None:
        fitted = _in_features(features, targets * root, root, alpha)
    else:
        fitted = _in_rows(gram, targets * root, root, alpha)
    return fitted._replace(coef=fitted.coef * root)


def _as_ridges(
    gram: Gram, targets: Floats, weight: Floats, alpha: float, cache_bytes: float
) -> Fitted | None:
    n, loss = gram.size, SquaredError()
    scales = np.maximum(targets.std(axis=1), 1e-6).tolist()
    problems = [
        Problem(
            gram=gram, y=y, weight=weight, lam=2 * alpha, loss=loss, fit_intercept=False, scale=s
        )
        for y, s in zip(targets, scales, strict=True)
    ]

    each = [Settings(_TOL * s, cache_bytes=cache_bytes) for s in scales]
    chosen: Plan | None = for_system(problems[0], each[0], len(problems))
    while chosen:
        limited = [settings._replace(max_iter=chosen.max_iter) for settings in each]
        solutions = Ridges(problems, limited).solve(chosen.method)
        are_done = all(found.stop in (Stop.CONVERGED, Stop.ROUNDING) for found in solutions)
        chosen = None if are_done else chosen.fallback
    if not are_done and fits_in_memory(9.0 * n * n):
        return None
    is_exact = all(
        found.violation < _DOUBTFUL * s for found, s in zip(solutions, scales, strict=True)
    )
    weights = None if solutions[0].weights is None else np.array([s.weights for s in solutions])
    return Fitted(
        np.array([s.coef for s in solutions]), weights, None if is_exact else Flaw.INEXACT
    )


def _in_features(features: Features, targets: Floats, root: Floats, alpha: float) -> Fitted:
    """With fewer features than rows K is singular, and their own decomposition is sharper."""
    shape = features.size, features.rank
    require_memory(32.0 * math.prod(shape), "A singular kernel matrix", "Raise alpha.")
    block = features.block(np.arange(features.size)) * root[:, None]
    left, values, right = linalg.svd(block)
    kept = values > max(shape) * EPS * values.max(initial=0)
    left, values, right = left[:, kept], values[kept], right[kept]
    shares = targets @ left / (values**2 + alpha)
    return Fitted(shares @ left.T, (shares * values) @ right, Flaw.SINGULAR)


def _in_rows(gram: Gram, targets: Floats, root: Floats, alpha: float) -> Fitted:
    n, rows = gram.size, np.arange(gram.size)
    purpose = "A kernel matrix that alpha does not make positive definite"
    cure = "Raise alpha, or use a positive definite kernel such as rbf."

    def system() -> Floats:
        require_memory(17.0 * n * n, purpose, cure)
        matrix = gram.matrix(rows, rows)
        for part in chunks(n, _PANEL):
            matrix[part] *= root[part, None] * root
        linalg.add_to_diagonal(matrix, alpha)
        return matrix

    matrix = system()
    diagonal = matrix.diagonal().copy()
    # A pivot that is all rounding can come out positive.
    if linalg.cholesky(matrix) and (matrix.diagonal() ** 2 > 4 * n * EPS * diagonal).all():
        return Fitted(linalg.cholesky_solve(matrix, targets.T).T, None, None)
    del matrix
    if not gram.is_semidefinite and (coef := _by_elimination(system(), targets)) is not None:
        return Fitted(coef, None, Flaw.INDEFINITE)
    require_memory(25.0 * n * n, purpose, cure)
    values, vectors = linalg.eigh(system())
    kept = np.abs(values) > math.sqrt(n) * EPS * np.abs(values).max()
    shares = np.divide(targets @ vectors, values, out=np.zeros(targets.shape), where=kept)
    return Fitted(shares @ vectors.T, None, Flaw.SINGULAR)


def _by_elimination(matrix: Floats, targets: Floats) -> Floats | None:
    """Solve by LU in place, a panel at a time so that Ctrl-C is heard. None if it is singular."""
    n, order = len(matrix), np.arange(len(matrix))
    norm = max(np.abs(matrix[part]).sum(axis=1).max() for part in chunks(n, _PANEL))
    for panel in chunks(n, _PANEL):
        first, rest = panel.start, slice(panel.stop, None)
        factor, swaps, _ = dgetrf(matrix[first:, panel])
        order[panel] = first + swaps
        for row in range(first, panel.stop):
            matrix[[row, order[row]]] = matrix[[order[row], row]]
        matrix[first:, panel] = factor
        if panel.stop < n:
            matrix[panel, rest] = solve_triangular(
                matrix[panel, panel], matrix[panel, rest], lower=True, unit_diagonal=True
            )
            linalg.add_product(matrix[rest, rest], matrix[rest, panel], matrix[panel, rest], -1.0)
    factor = np.asfortranarray(matrix)
    if not dgecon(factor, norm)[0] > 8 * EPS:
        return None
    return lu_solve((factor, order), targets.T).T
