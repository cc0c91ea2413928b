"""What goes into a solver and what comes out.

Solvers work on the problem divided by lam:

    minimise  sum_i cost_weight_i * c(y_i, f(x_i) + b) + ||f||^2 / 2,    f = sum_i coef_i k(x_i, .)

At its optimum, coef_i = -cost_weight_i * c'(t_i) for some slope of c at the fitted value t_i.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels import Gram
from .._kernels.gram import EVERY
from .._utils.arrays import EPS, Floats, Indices
from .._utils.progress import Tick, silent
from .._utils.threads import memory_share
from ..losses import Loss
from ..losses._forms import Box

# A row whose diagonal entry is this many times the median one is an outlier.
_OUTLYING = 1e3


@dataclass(frozen=True, kw_only=True)
class Costs:
    """The terms of the objective that go row by row."""

    y: Floats
    weight: Floats  # all positive
    lam: float
    loss: Loss
    fit_intercept: bool
    scale: float = 1.0  # the spread of y
    centre: float = 0.0  # a first guess at the intercept

    @cached_property
    def rows(self) -> Indices:
        return np.arange(len(self.y))

    @cached_property
    def cost_weight(self) -> Floats:
        return self.weight / self.lam

    @cached_property
    def box(self) -> Box | None:
        box = self.loss._box(self.y)
        return None if box is None else box.scaled(self.cost_weight)

    def coef_range(self, fitted: Floats, distance: float | Floats) -> tuple[Floats, Floats]:
        """The coefficients that are optimal for some fitted value within `distance`."""
        after, before = (self.loss.derivative(self.y, fitted + d) for d in (distance, -distance))
        return -self.cost_weight * after, -self.cost_weight * before


@dataclass(frozen=True, kw_only=True)
class Problem(Costs):
    gram: Gram

    @cached_property
    def largest_entry(self) -> float:
        return self.gram.largest_entry

    @cached_property
    def _diagonal_sizes(self) -> Floats:
        return np.abs(self.gram.diagonal)

    @cached_property
    def bulk_entry(self) -> float:
        """A bound on the entries among the rows that are not outliers."""
        sizes = self._diagonal_sizes
        if self.largest_entry <= _OUTLYING * sizes.min() or not sizes.any():
            return self.largest_entry
        return min(self.largest_entry, _OUTLYING * float(np.median(sizes[sizes > 0])))

    @cached_property
    def magnification(self) -> Floats | None:
        """Each row's rounding errors over those of the bulk, or None if no row is an outlier."""
        if self.bulk_entry == self.largest_entry:
            return None
        return np.sqrt(np.maximum(self._diagonal_sizes / self.bulk_entry, 1))

    def take(self, rows: Indices) -> "Problem":
        return replace(self, gram=self.gram.take(rows), y=self.y[rows], weight=self.weight[rows])

    def effect_bound(self, change: Floats) -> float:
        """The most that this change of coefficients can move a fitted value."""
        return float(np.abs(change) @ np.sqrt(self._diagonal_sizes) * math.sqrt(self.largest_entry))

    def rounding(self, coef: Floats) -> float:
        """About how far float64 can be trusted in the fitted values of these coefficients."""
        return self._rounding(coef, self.largest_entry)

    def bulk_rounding(self, coef: Floats, sources: Indices | slice = EVERY) -> float:
        """The same, for the rows that are not outliers. `coef` may be that of some `sources`."""
        return self._rounding(coef, self.bulk_entry, sources)

    def _rounding(self, coef: Floats, entry: float, sources: Indices | slice = EVERY) -> float:
        spread = math.sqrt(self._diagonal_sizes[sources] @ (coef * coef) * entry)
        return 4 * EPS * (spread + self.scale + abs(self.centre))


def is_ridge(box: Box | None) -> bool:
    """Whether the cost is a plain parabola."""
    return box is not None and not box.epsilon and box.upper[0] == -box.lower[0] == math.inf


class Settings(NamedTuple):
    tol: float  # in the units of y
    solver: str = "auto"
    max_iter: int | None = None
    cache_bytes: float = 2.0**30
    # Operations that may go into solving to rounding, beyond a share of the fit's own.
    finish_work: float = 2e9
    tick: Tick = silent
    # Leave-one-out will need the whole factor, so a solver that can use one should hand it on.
    with_leverage: bool = False

    @property
    def own_bytes(self) -> float:
        """The memory that a solver on this thread may use. The other half is the kernel's cache."""
        return self.cache_bytes * memory_share() / 2


class Stop(Enum):
    CONVERGED = auto()
    MAX_ITER = auto()
    STALLED = auto()
    ROUNDING = auto()


class Start(NamedTuple):
    """A guess at the solution. It need not be feasible."""

    coef: Floats
    intercept: float
    weights: Floats | None = None


@dataclass
class Solution:
    coef: Floats
    intercept: float
    fitted: Floats
    stop: Stop
    violation: float
    n_iter: int
    weights: Floats | None = None  # of the explicit features, if the kernel has them
    intercept_range: tuple[float, float] | None = None  # if the optimal intercept is not unique
    shift: float = 0.0  # what an indefinite kernel needed on its diagonal
    leverage: Floats | None = None  # the fall of each fitted value, per unit of coef left out

    @property
    def is_regular(self) -> bool:
        """Whether it solves the problem as posed, so that the theory applies."""
        return self.stop is Stop.CONVERGED and not self.shift

    @property
    def start(self) -> Start:
        return Start(self.coef, self.intercept, self.weights)


class Unbounded(Exception):
    """The dual objective has no limit: the kernel is indefinite, or a hard margin impossible."""
