"""The systems of one Gram matrix, each by a factor or by preconditioned conjugate gradients.

Newton's method and the ridge solver both get their solutions here. Several right-hand sides share
their search directions, so one kernel product serves them all and each gains from the others
(O'Leary, "The block conjugate gradient algorithm and related methods").
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels import Gram
from ..._utils.arrays import Floats, Indices, Precision, largest, row_squares
from ..._utils.threads import checkpoint
from ..problem import Unbounded
from .preconditioner import Preconditioners
from .systems import DenseSystem, RidgeSystem

MAX_STEPS = 1000
_REFINEMENTS = 4  # steps after a solve by the matrix's own factor, which may have taken jitter
_SLOW_STEPS = 30  # which take about as long as a stronger preconditioner does to build
_DRIFT = 1.0  # a preconditioner serves until the logarithm of some ridge has moved this far
_PATIENCE = 8  # steps, in which the residual often rises
# A direction that adds less than this share of its square to the others is left out.
_DEPENDENT = 1e-10


class Descent(NamedTuple):
    """Where the iterations ended. The arrays have a row, or an entry, for each right-hand side."""

    coef: Floats
    product: Floats  # coef @ K
    intercept: Floats
    n_steps: int
    is_blocked: bool  # by rounding, which made the matrix look indefinite
    is_late: bool  # behind the pace that was asked for


class LinearSolver:
    """Solves (K + diag(ridge)) a + b = r on some rows.

    Up to `max_direct` rows the preconditioner is the matrix's own factor. It keeps sum(a), so every
    iterate does. `accuracy` is that of `DenseSystem`.
    """

    system: RidgeSystem

    def __init__(
        self,
        gram: Gram,
        fit_intercept: bool,
        n_bytes: float,
        max_direct: float,
        accuracy: float = 0.0,
    ) -> None:
        self._gram, self._fit_intercept, self._n_bytes = gram, fit_intercept, n_bytes
        self.max_direct, self._accuracy = max_direct, accuracy
        self._preconditioners: Preconditioners | None = None
        self._rows = np.empty(0, np.int64)
        self._built_for = np.empty(0)
        self._n_steps = 0  # of the last solve

    def _prepare(self, rows: Indices, ridge: Floats, digits: float) -> None:
        is_slow, is_same = self._n_steps > _SLOW_STEPS, np.array_equal(rows, self._rows)
        if is_same and not is_slow and largest(np.log(ridge / self._built_for)) <= _DRIFT:
            return
        vars(self).pop("system", None)  # makes room for the new one
        self._rows, self._built_for = rows, ridge
        if len(rows) <= self.max_direct:
            self.system = DenseSystem(
                self._gram, rows, ridge, self._fit_intercept, 0.0, self._accuracy
            )
            return
        if self._preconditioners is None:
            self._preconditioners = Preconditioners(self._gram, self._fit_intercept, self._n_bytes)
        elif is_slow:
            self._preconditioners.strengthen()
        self.system = self._preconditioners.make(rows, ridge, digits)

    def _product(self, coef: Floats, dtype: Precision) -> Floats:
        if isinstance(self.system, DenseSystem) and not self.system.is_single:
            return self.system.kernel_product(coef)
        return self._gram.symmetric_product(coef, self._rows, dtype)

    def solve(
        self,
        rows: Indices,
        ridge: Floats,
        rhs: Floats,
        goals: Floats | float,
        dtype: Precision = np.float64,
        max_steps: int = MAX_STEPS,
        *,
        total: float = 0.0,
        pace: float = 0.0,
    ) -> Descent:
        """Iterate until no residual of a row of `rhs` exceeds its goal.

        With an intercept sum(a) is `total`, which costs one more product unless it is 0. With a
        `pace`, it gives up unless the logarithm of the residual falls by that much a step.
        """
        digits = math.log10(max(1, np.max(np.abs(rhs).max(axis=1) / goals)))
        self._prepare(rows, ridge, digits if max_steps >= _SLOW_STEPS else 0)
        system, residual = self.system, rhs.copy()
        coef, product, intercept = np.zeros(rhs.shape), np.zeros(rhs.shape), np.zeros(len(rhs))
        if is_direct := isinstance(system, DenseSystem):
            max_steps = _REFINEMENTS if ridge is self._built_for else _SLOW_STEPS + 1
        if is_started := is_direct or bool(total):
            coef = system.solve_each(rhs, total)[0]
            product = self._product(coef, dtype)
            residual -= product + ridge * coef

        n_steps, is_blocked, is_late, first_size = 0, False, False, np.linalg.norm(residual)
        directions = forces = np.empty((0, system.size))
        while True:
            checkpoint()
            level = residual @ system.shares if self._fit_intercept else np.zeros(len(rhs))
            residual -= level[:, None]
            intercept += level
            is_open = np.abs(residual).max(axis=1) > goals
            if n_steps == max_steps or ((n_steps or is_started) and not is_open.any()):
                break
            if pace and n_steps > max(_PATIENCE, max_steps / 8):
                is_late = bool(np.linalg.norm(residual) > first_size * math.exp(-pace * n_steps))
                if is_late:
                    break
            scaled = system.solve_each(residual)[0]
            fresh = _independent(scaled - (scaled @ forces.T) @ directions)
            if not len(fresh):
                break
            images = self._product(fresh, dtype)
            forces = images + ridge * fresh
            bends, axes = np.linalg.eigh(fresh @ forces.T)
            if is_blocked := not bends[0] > 0:
                if not self._gram.is_semidefinite:
                    raise Unbounded
                break
            # In this basis the directions are conjugate and of unit length.
            basis = (axes / np.sqrt(bends)).T
            directions, forces, images = basis @ fresh, basis @ forces, basis @ images
            lengths = residual @ directions.T
            coef += lengths @ directions
            product += lengths @ images
            residual -= lengths @ forces
            n_steps += 1
        self._n_steps = n_steps
        return Descent(coef, product, intercept, n_steps, is_blocked, is_late)


def _independent(directions: Floats) -> Floats:
    """An orthogonal basis of these rows' span. Targets that are alike give fewer rows."""
    sizes = np.abs(directions).max(axis=1)
    usable = (sizes > 0) & (sizes < np.inf)
    directions = directions[usable] / sizes[usable, None]
    if len(directions) < 2:
        return directions
    directions /= np.sqrt(row_squares(directions))[:, None]
    squares, axes = np.linalg.eigh(directions @ directions.T)
    kept = squares > _DEPENDENT * squares[-1]
    return (axes[:, kept] / np.sqrt(squares[kept])).T @ directions
