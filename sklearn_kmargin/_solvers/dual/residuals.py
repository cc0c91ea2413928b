"""The dual solver's coefficients and gradient, and how far the gradient can be trusted."""

import numpy as np

from ..._utils.arrays import Floats, Indices, Mask, Precision
from ...losses._forms import Box
from ..problem import Problem

# Once float32 errors reach this share of the fitted values' size, its steps mislead.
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
        self.work, self.unit = 0.0, problem.scale  # the size of the fitted values
        self._parked: list[tuple[Indices, Floats]] = []
        # The variance of the rounding errors that all rows share, and what it was when each row
        # was last exact, less the variance of that row's own errors since.
        self._noise = 0.0
        self._noise_when_exact = np.zeros(len(coef))
        self.objective = 0.0  # of the dual, which the solver raises
        if coef.any():
            self._subtract(coef, self.active, self.dtype)
            self._recount()

    def _recount(self) -> None:
        coef, box = self.coef, self._box
        self.objective = coef @ (box.target + self.gradient) / 2 - box.epsilon * np.abs(coef).sum()

    def _subtract(
        self, change: Floats, targets: Indices, dtype: Precision, n_known: int = 0
    ) -> None:
        if len(targets):
            self.gradient[targets] -= self._gram.apply(change, targets, dtype)
        # Rows that a block brought up to date had their kernel values computed there.
        n_entries = np.count_nonzero(change != 0) * (len(targets) + n_known)
        self.work += n_entries * self._gram.work_per_entry
        if dtype is np.float32:
            self._noise += self._gram.single_error(change) ** 2

    def move(
        self,
        rows: Indices,
        coef: Floats,
        gradient: Floats,
        error: Floats,
        dtype: Precision | None = None,
    ) -> bool:
        """Set some active rows' coefficients. Returns whether any changed.

        A block's solver knows these rows' new `gradient`, to within `error`. Where that is finite
        it is used, and the kernel product is only for the other rows.
        """
        step, before = coef - self.coef[rows], self.gradient[rows]
        if not step.any():
            return False
        if self._box.epsilon:
            self.objective -= self._box.epsilon * (np.abs(coef) - np.abs(self.coef[rows])).sum()
        self.coef[rows] = coef
        change = np.zeros(len(self.coef))
        change[rows] = step
        self._noise += self._problem.bulk_rounding(change) ** 2
        is_known = error < np.inf
        known, targets = rows[is_known], self.active[:0]
        if len(known) < len(self.active):
            is_target = np.ones(len(change), bool)
            is_target[known] = False
            targets = self.active[is_target[self.active]]
            self.gradient[rows] -= self._box.ridge[rows] * step
        self._subtract(change, targets, dtype or self.dtype, len(known))
        self.gradient[known] = gradient[is_known]
        self._noise_when_exact[known] -= error[is_known] ** 2
        self.objective += step @ (before + self.gradient[rows]) / 2
        if self._noise > (_NOISE_LIMIT * self.unit) ** 2:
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
            noise = self._noise
            self._subtract(self.coef - then, rows, self.dtype)
            self._noise_when_exact[rows] -= self._noise - noise  # no other row has any of it
            self._noise = noise
        self._parked, self.active = [], self._problem.rows
        return True

    def doubt(self, negligible: float) -> Floats | None:
        """A bound on the error that each row has gathered, or None if all are negligible."""
        magnification = self._problem.magnification
        variance = self._noise - self._noise_when_exact
        if variance.max() <= negligible**2 and magnification is None:
            return None
        doubt = np.sqrt(variance)
        return doubt if magnification is None else doubt * magnification

    def refresh(self, rows: Indices) -> None:
        """Recompute some active rows in float64."""
        self.gradient[rows] = self._box.target[rows] - self._box.ridge[rows] * self.coef[rows]
        self._subtract(self.coef, rows, np.float64)
        self._noise_when_exact[rows] = self._noise

    def refresh_all(self) -> None:
        self._parked, self.active = [], self._problem.rows
        if self._noise or self._noise_when_exact.any():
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
