"""Refits without one row each, for a cost with a box, by following the dual solution."""

import math

import numpy as np

from .._kernels import Gram
from .._solvers import DenseSystem, Unbounded, slopes, snap
from .._utils import linalg
from .._utils.arrays import Floats, Indices, chunks, largest
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from .._utils.threads import checkpoint
from ..losses._forms import Box
from ._homotopy import Homotopy
from .dependence import spanning


def _tableau(gram: Gram, ridge: Floats, free: Indices, fit_intercept: bool) -> Floats:
    """K + diag(ridge), swept on the free rows and the intercept."""
    rows = np.arange(gram.size)
    tableau = gram.matrix(rows, rows)
    linalg.add_to_diagonal(tableau, ridge)
    if not len(free):
        return tableau
    held = np.setdiff1d(rows, free, assume_unique=True)
    system = DenseSystem(gram, free, ridge[free], fit_intercept, 1e-13)
    inverse, cross = system.inverse(), gram.matrix(held, free)
    share, reach, level = np.zeros(len(free)), np.zeros(len(held)), 0.0
    if fit_intercept:
        # Let each held row's change be balanced at no cost first; the sweep does the rest.
        share, reach = system.shares, cross @ system.shares
        level = float(share @ (gram.product(share, free, free) + ridge[free] * share))
    for part in chunks(len(free), 2**20 / gram.size):
        tableau[np.ix_(free[part], free)] = -inverse[part]
    for part in chunks(len(held), 2**20 / gram.size):
        some = held[part]
        response, corner = np.zeros((len(some), len(free))), tableau[some].take(held, axis=1)
        linalg.add_product(response, cross[part], inverse)
        linalg.add_product(corner, response, cross, -1.0, transpose_b=True)
        tableau[np.ix_(some, held)] = corner + (level - reach[part, None] - reach)
        tableau[np.ix_(some, free)] = response + share
        tableau[np.ix_(free, some)] = (response + share).T
    return tableau


class Removals:
    """An optimum, with `gradient` = target - ridge * coef - fitted, from which rows are taken.

    The rows may be part of a larger problem, whose other coefficients are then held.
    """

    def __init__(
        self,
        gram: Gram,
        box: Box,
        coef: Floats,
        gradient: Floats,
        fit_intercept: bool,
        allowed: float,
    ) -> None:
        """A refit may violate the optimality conditions by `allowed`."""
        self._gram, self._box, self._coef, self._gradient = gram, box, coef, gradient
        self._fit_intercept, self._allowed = fit_intercept, allowed
        self._rows, self._start = np.arange(gram.size), gradient
        self._matrix = gram.matrix(self._rows, self._rows)
        rise, fall = slopes(box, coef, gradient, self._rows)[0]
        self._free = free = (rise == fall).nonzero()[0]
        if not box.ridge[free].all():
            # Rows that others can stand in for are held, until those others reach a bound.
            self._free = free[spanning(gram.matrix(free, free), fit_intercept)]
        if fit_intercept and not len(free) and np.isfinite(rise.max()):
            # At one end of its range, the intercept rests on a row that is about to be free.
            self._free, self._start = rise.argmax(keepdims=True), gradient - rise.max()
        self.work = 0.0  # multiplications so far, roughly

    @staticmethod
    def setup_work(n_rows: int, n_free: int) -> float:
        """What `changes` spends before the first row."""
        return n_rows**2 * (20 + n_free / 4)

    def changes(self, rows: Indices, tick: Tick = silent, budget: float = math.inf) -> Floats:
        """How each row's fitted value changes without it, or NaN where that was not found.

        Once `work` passes the `budget`, no more are found.
        """
        gram, box, coef, fit_intercept = self._gram, self._box, self._coef, self._fit_intercept
        changes = np.full(len(rows), np.nan)
        if fit_intercept and not len(self._free):
            return changes
        is_free, slack = np.isin(self._rows, self._free), self._allowed / 100
        try:
            tableau = _tableau(gram, box.ridge, self._free, fit_intercept)
        except Unbounded:
            return changes
        self.work += self.setup_work(gram.size, len(self._free))

        def may_go_on(work: float) -> bool:
            checkpoint()
            self.work += work
            return self.work <= budget

        def follow(part: slice) -> None:
            refits = np.empty((part.stop - part.start, len(coef)))
            if not may_go_on(refits.size * (100 + len(coef) / 8)):
                return
            homotopy = Homotopy(tableau, box, coef, self._start, is_free, fit_intercept, slack)
            homotopy.leave_out(rows[part], refits, may_go_on)
            changes[part] = self._checked(refits, rows[part])
            for _ in range(np.count_nonzero(~np.isnan(changes[part]))):
                tick()

        # Under a budget the jobs take turns, so that it always runs out at the same row.
        parts = list(chunks(len(rows), max(4, min(64, 1e8 / len(coef) ** 2))))
        run_each(follow, parts, n_rows=math.inf if budget == math.inf else 0)
        return changes

    def _checked(self, refits: Floats, rows: Indices) -> Floats:
        """The changes of the left-out rows' values, or NaN where a refit is not optimal."""
        box, size = self._box, largest(self._coef)
        is_solved = np.isfinite(refits).all(axis=1)
        refits[~is_solved] = 0
        for refit in refits:
            snap(box, refit, 1e-11 * size)
        is_solved &= np.maximum(refits - box.upper, box.lower - refits).max(axis=1) <= 1e-11 * size
        steps, moves = refits - self._coef, np.zeros_like(refits)
        if self._fit_intercept:
            is_solved &= np.abs(steps.sum(axis=1)) <= 1e-7 * size
        linalg.add_product(moves, steps, self._matrix)
        gradients = self._gradient - box.ridge * steps - moves
        changes = np.full(len(rows), np.nan)
        for i in np.flatnonzero(is_solved):
            others = np.concatenate([self._rows[: rows[i]], self._rows[rows[i] + 1 :]])
            _, low, high = slopes(box, refits[i], gradients[i], others)
            shift = (low + high) / 2 if self._fit_intercept else 0.0
            if math.isfinite(shift) and max(low - shift, shift - high) <= self._allowed / 2:
                changes[i] = moves[i, rows[i]] + shift
        return changes
