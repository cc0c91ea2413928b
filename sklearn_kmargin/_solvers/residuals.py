"""The dual solver's coefficients and gradient, and how far the gradient can be trusted."""

import numpy as np

from .._utils.arrays import Floats, Indices, Mask, Precision
from ..losses._forms import Box
from .problem import Problem

# Once float32 errors reach this share of the targets' spread, its steps mislead.
_NOISE_LIMIT = 0.05


class Residuals:
    """gradient = target - (K + diag(ridge)) @ coef, kept up to date on the active rows.

    Parked rows remember the coefficients at their parking, and catch up on the difference.
    """

    def __init__(self, problem: Problem, box: Box, coef: Floats) -> None:
        self._problem, self._gram, self._box = problem, problem.gram, box
        self.coef, self.gradient = coef, box.target - box.ridge * coef
        self.active = problem.rows
        self.dtype: Precision = np.float32 if self._gram.allows_single else np.float64
        self.work = 0.0
        self._parked: list[tuple[Indices, Floats]] = []
        # The variance of all rounding errors so far, and what it was when each row was last exact.
        self._noise = 0.0
        self._noise_when_exact = np.zeros(len(coef))
        self.objective = 0.0  # of the dual, which the solver raises
        if coef.any():
            self._subtract(coef, self.active, self.dtype)
            self._recount()

    def _recount(self) -> None:
        coef, box = self.coef, self._box
        self.objective = coef @ (box.target + self.gradient) / 2 - box.epsilon * np.abs(coef).sum()

    def _subtract(self, change: Floats, targets: Indices, dtype: Precision) -> None:
        self.gradient[targets] -= self._gram.apply(change, targets, dtype)
        self.work += np.count_nonzero(change != 0) * len(targets) * self._gram.work_per_entry
        if dtype is np.float32:
            self._noise += self._gram.single_error(change) ** 2

    def move(
        self,
        rows: Indices,
        coef: Floats,
        dtype: Precision | None = None,
        gradient: Floats | None = None,
    ) -> bool:
        """Set some active rows' coefficients, and their `gradient` if it is known already."""
        step, before = coef - self.coef[rows], self.gradient[rows]
        if not step.any():
            return False
        if self._box.epsilon:
            self.objective -= self._box.epsilon * (np.abs(coef) - np.abs(self.coef[rows])).sum()
        self.coef[rows] = coef
        change = np.zeros(len(self.coef))
        change[rows] = step
        self._noise += self._problem.bulk_rounding(change) ** 2
        if gradient is not None and len(rows) == len(self.active):
            self.gradient[rows] = gradient
        else:
            self.gradient[rows] -= self._box.ridge[rows] * step
            self._subtract(change, self.active, dtype or self.dtype)
        self.objective += step @ (before + self.gradient[rows]) / 2
        if self._noise > (_NOISE_LIMIT * self._problem.scale) ** 2:
            self.use_double()
        return True

    def park(self, keep: Mask) -> None:
        self._parked.append((self.active[~keep], self.coef.copy()))
        self.active = self.active[keep]

    def wake(self) -> bool:
        """Make every row active. Returns whether any was parked."""
        if not self._parked:
            return False
        for rows, then in self._parked:
            self._subtract(self.coef - then, rows, self.dtype)
        self._parked, self.active = [], self._problem.rows
        return True

    def doubt(self, negligible: float) -> Floats | None:
        """A bound on the error that each row has gathered, or None if all are negligible."""
        magnification = self._problem.magnification
        if self._noise <= negligible**2 and magnification is None:
            return None
        doubt = np.sqrt(self._noise - self._noise_when_exact)
        return doubt if magnification is None else doubt * magnification

    def refresh(self, rows: Indices) -> None:
        """Recompute some active rows in float64."""
        self.gradient[rows] = self._box.target[rows] - self._box.ridge[rows] * self.coef[rows]
        self._subtract(self.coef, rows, np.float64)
        self._noise_when_exact[rows] = self._noise

    def refresh_all(self) -> None:
        self._parked, self.active = [], self._problem.rows
        if self._noise:
            self.refresh(self.active)
            self._noise = self._noise_when_exact[:] = 0.0
            self._recount()

    def use_double(self) -> bool:
        """Give up float32. Returns whether it was in use."""
        if self.dtype is np.float64:
            return False
        self.dtype = np.float64
        self.refresh_all()
        return True
