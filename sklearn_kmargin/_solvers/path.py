"""Solutions along a sequence of lam, each started from those before it."""

from dataclasses import replace

import numpy as np

from .choose import solve
from .problem import Problem, Settings, Solution, Start, Stop
from .spectral import Spectrum, is_ridge

# Beyond this an eigendecomposition is slower than separate factorisations, and holds up Ctrl-C.
_SPECTRAL_ROWS = 1200


class LamPath:
    """Solves problems that differ only in lam. It expects `length` of them."""

    def __init__(self, length: int = 1, start: Start | None = None) -> None:
        self._length, self._start = length, start
        self._last: tuple[float, Solution] | None = None
        self._spectrum: Spectrum | None = None

    def solve(self, problem: Problem, settings: Settings) -> Solution:
        solution = self._known(problem, settings) or solve(problem, settings, self._guess(problem))
        self._last = problem.lam, solution
        return solution

    def _known(self, problem: Problem, settings: Settings) -> Solution | None:
        """The solution, where it follows from earlier work without iterating."""
        box, n = problem.box, len(problem.y)
        if box is None or self._length == 1:
            return None
        if is_ridge(box) and self._length > 3 and problem.gram.features is None:
            if n > _SPECTRAL_ROWS or 40 * n * n > settings.cache_bytes or settings.solver != "auto":
                return None
            self._spectrum = self._spectrum or Spectrum(problem)
            return self._spectrum.solve(problem, box, settings.tol)
        if self._last is None or box.ridge.any():
            return None
        # With a linear cost lam only sets the bounds, and bounds that no row meets change nothing.
        lam, last = self._last
        tightest = box.scaled(min(1.0, problem.lam / lam))
        inside = (last.coef > tightest.lower * (1 - 1e-9)) & (
            last.coef < tightest.upper * (1 - 1e-9)
        )
        if last.stop is Stop.CONVERGED and (inside | (last.coef == 0)).all():
            return replace(last, n_iter=1)
        return None

    def _guess(self, problem: Problem) -> Start | None:
        if self._last is None:
            return self._start
        lam, last = self._last
        box = problem.box
        if last.shift:
            return None
        if box is None or (box.ridge.all() and np.isinf(box.upper[0] - box.lower[0])):
            return last.start
        # Rows at a bound mostly stay there, and the bound moves with 1 / lam.
        return last.start._replace(coef=last.coef * (lam / problem.lam))
