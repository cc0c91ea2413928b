"""Solutions along a sequence of lam, each started from those before it."""

from collections import deque
from dataclasses import replace

import numpy as np

from .._utils.arrays import Floats, Mask
from ..losses._forms import Box
from .linear.spectral import Spectrum
from .plan import Method, plan
from .problem import Problem, Settings, Solution, Start, Stop
from .run import solve


class LamPath:
    """Solves problems that differ only in lam. It expects `length` of them."""

    def __init__(self, length: int = 1, start: Start | None = None) -> None:
        self._length, self._start = length, start
        self._history: deque[tuple[float, Solution]] = deque(maxlen=3)
        self._spectrum: Spectrum | None = None

    def solve(self, problem: Problem, settings: Settings) -> Solution:
        solution = self._known(problem, settings) or solve(problem, settings, self.guess(problem))
        self.remember(problem, solution)
        return solution

    def remember(self, problem: Problem, solution: Solution) -> None:
        self._history.append((problem.lam, solution))

    def amend(self, solution: Solution) -> None:
        """Put a better solution of the last problem in the place of its own."""
        if self._history:
            self._history[-1] = self._history[-1][0], solution

    def _known(self, problem: Problem, settings: Settings) -> Solution | None:
        """The solution, where it follows from earlier work without iterating."""
        box = problem.box
        if box is None or self._length == 1:
            return None
        if plan(problem, settings, n_lams=self._length).method is Method.SPECTRUM:
            self._spectrum = self._spectrum or Spectrum(problem)
            return self._spectrum.solve(problem, box, settings.tol)
        if not self._history or box.ridge.any():
            return None
        # With a linear cost lam only sets the bounds, and bounds that no row meets change nothing.
        lam, last = self._history[-1]
        tighter = box.scaled(min(1.0, problem.lam / lam))
        if last.stop is Stop.CONVERGED and not _at_bound(tighter, last.coef).any():
            return replace(last, n_iter=1)
        return None

    def guess(self, problem: Problem) -> Start | None:
        if not self._history:
            return self._start
        (lam, last), box = self._history[-1], problem.box
        if last.shift:
            return None
        if box is None:
            return last.start
        if box.is_bounded:
            return last.start._replace(coef=_rescaled(box, last.coef, lam / problem.lam))
        # The best combination of the last few solutions, whose kernel products are known.
        coefs = np.array([solution.coef for _, solution in self._history])
        values = np.array([solution.fitted - solution.intercept for _, solution in self._history])
        target = box.target - problem.centre - box.epsilon * np.sign(last.coef)
        hessian = coefs @ (values + box.ridge * coefs).T
        mix = np.linalg.lstsq(hessian, coefs @ target, rcond=1e-10)[0]
        return last.start._replace(coef=np.where(last.coef != 0, mix @ coefs, 0.0))


def _at_bound(box: Box, coef: Floats) -> Mask:
    """The support vectors that are at a bound, up to rounding."""
    return (coef != 0) & (np.abs(coef) >= (1 - 1e-9) * np.where(coef > 0, box.upper, -box.lower))


def _rescaled(box: Box, coef: Floats, ratio: float) -> Floats:
    """A start for bounds that are `ratio` times those that gave `coef`.

    Rows at a bound mostly stay there. The free rows offset them, so they follow in part.
    """
    scaled = coef * ratio
    at_bound = _at_bound(box, scaled)
    share = at_bound[coef != 0].mean() if coef.any() else 1.0
    return np.where(at_bound, scaled * (1 + 1e-9), coef * ratio**share)
