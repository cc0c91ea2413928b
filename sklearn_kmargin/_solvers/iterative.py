"""The ridge system by preconditioned conjugate gradients, for several right-hand sides at once.

The sides share their search directions, so one kernel product serves them all and each gains
from the others (O'Leary, "The block conjugate gradient algorithm and related methods").
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import Gram
from .._utils.arrays import Floats, Indices, Precision, row_squares
from .._utils.threads import checkpoint
from .problem import Unbounded
from .systems import RidgeSystem

_MAX_STEPS = 1000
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


class IterativeSystem(RidgeSystem):
    """The system over some rows of a Gram matrix, of which it needs only products.

    The preconditioner is a `nearby` system. It keeps sum(a), so every iterate does. If it is an
    exact factor, the iterations amount to one solve and its refinement.
    """

    def __init__(self, gram: Gram, rows: Indices, ridge: Floats, nearby: RidgeSystem) -> None:
        self.size, self.fit_intercept = len(rows), nearby.fit_intercept
        self._gram, self._rows, self._ridge, self._nearby = gram, rows, ridge, nearby

    def divide(self, rhs: Floats) -> Floats:
        sides = np.atleast_2d(rhs)
        goals = 1e-12 * np.abs(sides).max(axis=1)
        return self.descend(sides, goals, hold_intercept=True).coef.reshape(rhs.shape)

    def descend(
        self,
        rhs: Floats,
        goals: Floats | float,
        dtype: Precision = np.float64,
        max_steps: int = _MAX_STEPS,
        *,
        total: float | None = None,
        hold_intercept: bool = False,
        pace: float = 0.0,
    ) -> Descent:
        """Iterate until no residual of a row of `rhs` exceeds its goal.

        With an intercept sum(a) is 0, or `total`, which costs one more product. With a `pace`,
        it gives up unless the logarithm of the residual falls by that much a step.
        """
        gram, rows, ridge = self._gram, self._rows, self._ridge
        has_intercept = self.fit_intercept and not hold_intercept
        coef, product, intercept = np.zeros(rhs.shape), np.zeros(rhs.shape), np.zeros(len(rhs))
        residual = rhs.copy()
        if has_intercept and total is not None:
            coef = self._nearby.solve_each(rhs, total)[0]
            product = gram.symmetric_product(coef, rows, dtype)
            residual -= product + ridge * coef

        n_steps, is_blocked, is_started = 0, False, coef.any()
        is_late, first_size = False, np.linalg.norm(residual)
        directions = forces = np.empty((0, self.size))
        while True:
            checkpoint()
            if has_intercept:
                scaled, level = self._nearby.solve_each(residual)
                residual -= level[:, None]
                intercept += level
            is_open = np.abs(residual).max(axis=1) > goals
            if n_steps == max_steps or ((n_steps or is_started) and not is_open.any()):
                break
            if pace and n_steps > max(_PATIENCE, max_steps / 8):
                is_late = bool(np.linalg.norm(residual) > first_size * math.exp(-pace * n_steps))
                if is_late:
                    break
            if not has_intercept:
                scaled = self._nearby.divide(residual)
            fresh = _independent(scaled - (scaled @ forces.T) @ directions)
            if not len(fresh):
                break
            images = gram.symmetric_product(fresh, rows, dtype)
            forces = images + ridge * fresh
            bends, axes = np.linalg.eigh(fresh @ forces.T)
            if not bends[0] > 0:
                if not gram.is_semidefinite:
                    raise Unbounded
                is_blocked = True
                break
            # In this basis the directions are conjugate and of unit length.
            basis = (axes / np.sqrt(bends)).T
            directions, forces, images = basis @ fresh, basis @ forces, basis @ images
            lengths = residual @ directions.T
            coef += lengths @ directions
            product += lengths @ images
            residual -= lengths @ forces
            n_steps += 1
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
