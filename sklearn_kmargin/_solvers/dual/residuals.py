"""The dual solver's coefficients and gradient, and how far the gradient can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.gram import Errand
from ..._utils.arrays import Floats, Indices, Mask, Precision, largest
from ...losses._forms import Box
from ..problem import Problem


class _Move(NamedTuple):
    sources: Indices
    step: Floats
    dtype: Precision
    is_behind: Mask  # the rows whose gradient does not show it yet


class Residuals:
    """gradient = target - (K + diag(ridge)) @ coef, kept up to date on the active rows.

    Parked rows remember the coefficients at their parking, and catch up on the difference. Active
    rows may be one move behind, until `settle` is called.
    """

    def __init__(self, problem: Problem, box: Box, coef: Floats) -> None:
        self._problem, self._gram, self._box = problem, problem.gram, box
        self.coef, self.gradient = coef, box.target - box.ridge * coef
        self.active = problem.rows
        self.dtype: Precision = np.float32 if self._gram.allows_single else np.float64
        self.work, self.unit = 0.0, problem.scale  # the size of the fitted values
        self._parked: list[tuple[Indices, Floats]] = []
        self._last: _Move | None = None
        # The variance of the rounding errors that all rows share, and what it was when each row
        # was last exact, less the variance of that row's own errors since.
        self._noise = self._noise_when_refreshed = 0.0
        self._noise_when_exact = np.zeros(len(coef))
        self._last_drift = math.inf
        self._caution = 1.0  # what the errors that came to light say those bounds lack
        self.objective = 0.0  # of the dual, which the solver raises
        if coef.any():
            self._noise = self._subtract(coef, self.active, self.dtype)
            self._recount()

    def _recount(self) -> None:
        coef, box = self.coef, self._box
        self.objective = coef @ (box.target + self.gradient) / 2 - box.epsilon * np.abs(coef).sum()

    def _subtract(self, change: Floats, targets: Indices, dtype: Precision) -> float:
        """Returns the variance of the errors that float32 adds."""
        self.gradient[targets] -= self._gram.apply(change, targets, dtype)
        self.work += np.count_nonzero(change != 0) * len(targets) * self._gram.work_per_entry
        return self._gram.single_error(change) ** 2 if dtype is np.float32 else 0.0

    def move(
        self,
        rows: Indices,
        coef: Floats,
        gradient: Floats,
        error: Floats,
        dtype: Precision,
        may_lag: bool = False,
    ) -> bool:
        """Set some active rows' coefficients. Returns whether any changed.

        A block's solver knows these rows' new `gradient`, to within `error`. Where that is finite
        it is used, and the kernel product is only for the other rows.
        """
        old, before = self.coef[rows], self.gradient[rows]
        step = coef - old
        if not len(moved := step.nonzero()[0]):
            return False
        self.coef[rows], sources, is_known = coef, rows[moved], error < np.inf
        self.gradient[rows] = np.where(is_known, gradient, before - self._box.ridge[rows] * step)
        self._last = _Move(sources, step[moved], dtype, np.ones(len(self.coef), bool))
        self._last.is_behind[rows[is_known]] = False
        if may_lag:
            self.catch_up(rows)
        else:
            self.settle()
        self.objective += step @ (before + self.gradient[rows]) / 2
        if self._box.epsilon:
            self.objective -= self._box.epsilon * (np.abs(coef) - np.abs(old)).sum()
        self.work += len(moved) * len(self.active) * self._gram.work_per_entry
        self._noise += self._problem.bulk_rounding(step, rows) ** 2
        if dtype is np.float32:
            self._noise += self._gram.single_error(step, rows) ** 2
        self._noise_when_exact[rows[is_known]] -= error[is_known] ** 2
        return True

    def catch_up(self, rows: Indices, errand: Errand | None = None) -> None:
        """Bring the last move to these rows. `errand` is called in any case, meanwhile."""
        last = self._last
        if last and len(targets := rows[last.is_behind[rows]]):
            product = last.step, last.sources, targets, last.dtype
            self.gradient[targets] -= (
                self._gram.product_beside(errand, *product)
                if errand
                else self._gram.product(*product)
            )
            last.is_behind[rows] = False
        elif errand:
            errand()

    def settle(self, errand: Errand | None = None) -> bool:
        """Bring the last move to all active rows. Returns whether that was still to do."""
        was_behind = self._last is not None
        self.catch_up(self.active, errand)
        self._last = None
        return was_behind

    def park(self, keep: Mask) -> None:
        """The active rows must be settled."""
        self._parked.append((self.active[~keep], self.coef.copy()))
        self.active = self.active[keep]

    def wake(self) -> bool:
        """Make every row active and up to date. Returns whether any was not."""
        was_behind, parked = self.settle(), self._parked
        for rows, then in parked:  # no other row shares the errors of this
            self._noise_when_exact[rows] -= self._subtract(self.coef - then, rows, self.dtype)
        self._parked, self.active = [], self._problem.rows
        return was_behind or bool(parked)

    @property
    def drift(self) -> float:
        """A bound on the error that the active rows share, since they were last recomputed."""
        return math.sqrt(self._noise - self._noise_when_refreshed)

    def remove_drift(self) -> None:
        """Iterative refinement. It stays with float32 for as long as each drift halves the last."""
        is_gaining, self._last_drift = self.drift < self._last_drift / 2, self.drift
        if is_gaining or not self.use_double():
            self.refresh(self.active)

    def doubt(self, negligible: float) -> Floats | None:
        """A bound on the error that each row has gathered, or None if all are negligible."""
        magnification = self._problem.magnification
        variance = self._noise - self._noise_when_exact
        if variance.max() <= negligible**2 and magnification is None:
            return None
        doubt = self._caution * np.sqrt(variance)
        return doubt if magnification is None else doubt * magnification

    def _recompute(self, rows: Indices) -> None:
        self.gradient[rows] = self._box.target[rows] - self._box.ridge[rows] * self.coef[rows]
        self._subtract(self.coef, rows, np.float64)

    def refresh(self, rows: Indices) -> None:
        """Recompute some active rows in float64."""
        self.settle()
        believed = self.gradient[rows]
        self._recompute(rows)
        if self.dtype is np.float32 and (doubt := self.doubt(0.0)) is not None:
            # Errors do not always cancel like noise. Copies of a row, for one, repeat theirs.
            bound = doubt[rows] + 100 * self._problem.rounding(self.coef)
            self._caution *= max(1.0, 2 * largest((believed - self.gradient[rows]) / bound))
        self._noise_when_exact[rows] = self._noise
        if len(rows) == len(self.active):
            self._noise_when_refreshed = self._noise

    def refresh_all(self) -> None:
        self._parked, self.active, self._last = [], self._problem.rows, None
        if self._noise or self._noise_when_exact.any():
            self._recompute(self.active)
            self._noise = self._noise_when_refreshed = self._noise_when_exact[:] = 0.0
            self._recount()

    def use_double(self) -> bool:
        """Give up float32. Returns whether it was in use."""
        if self.dtype is np.float64:
            return False
        self.dtype, self._caution = np.float64, 1.0
        self.refresh_all()
        return True
