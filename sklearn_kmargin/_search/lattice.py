"""The candidates that a default search may walk to, and the scores of those that it has seen."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._estimators.access import has_own_fit
from .._estimators.regressor import TUBE_LOSSES
from .._model.notes import tube_width
from .engine import Engine, Path, Result
from .grids import Grid, Setting
from .judges import Judge
from .results import near_best
from .scores import Score, over_folds
from .steps import machine_of


class Point(NamedTuple):
    """Steps from the estimator's own setting."""

    lam: int = 0  # half decades up from the unit
    gamma: int = 0  # doublings
    tube: int = 0  # times that the tube is narrowed

    def moved(self, move: "Point") -> "Point":
        return Point(*(here + step for here, step in zip(self, move, strict=True)))


# The usual values, which a walk leaves only for a clear gain, and those that it never leaves.
USUAL_LAMS, ALL_LAMS = range(-6, 5), range(-20, 9)
USUAL_GAMMAS, _ALL_GAMMAS = range(-6, 5), range(-10, 11)
_ALL_TUBES = range(6)
# A tube of this share of the residuals is as good as none, and keeps fewer support vectors.
_NARROW_TUBE = 0.15


class Lattice:
    """It has the axes gamma and tube only where `is_wide`, and the estimator leaves them open."""

    def __init__(self, grid: Grid, is_wide: bool) -> None:
        self.grid, machine = grid, machine_of(grid.estimator)
        self._gamma = grid.own_gamma() if is_wide else None
        self._unit = grid.lam_unit(grid.configured({}))
        self._epsilons: list[float | str] = []
        has_open_tube = vars(machine).get("epsilon") == "scale" and machine.loss in TUBE_LOSSES
        if is_wide and has_open_tube and (targets := grid.targets(grid.estimator)):
            # No other number suits several targets, or one that a subclass's fit may rescale.
            if targets.columns or has_own_fit(machine):
                self._epsilons = ["scale", 0.0]
            elif epsilon := tube_width(targets.loss):
                self._epsilons = [epsilon / 4**step for step in _ALL_TUBES]
        gammas = range(1) if self._gamma is None else _ALL_GAMMAS
        self._axes = ALL_LAMS, gammas, range(len(self._epsilons) or 1)

    def __len__(self) -> int:
        return math.prod(map(len, self._axes))

    def __contains__(self, point: Point) -> bool:
        return all(step in axis for step, axis in zip(point, self._axes, strict=True))

    def lam(self, point: Point) -> float:
        return float(np.power(10.0, point.lam / 2) * self._unit)

    def setting(self, point: Point) -> Setting:
        """The parameters but lam."""
        setting: Setting = {} if self._gamma is None else {"gamma": self._gamma * 2.0**point.gamma}
        if self._epsilons:
            setting["epsilon"] = self._epsilons[point.tube]
        return {self.grid.prefix + name: value for name, value in setting.items()}

    def edges(self, point: Point) -> list[str]:
        """The parameters that are at an end of their range."""
        axes = zip(("lam", "gamma"), point, self._axes, strict=False)
        return [name for name, step, axis in axes if step in (axis[0], axis[-1])]


class Survey:
    """The points that one judge has scored on one engine's rows, with `tol` if that is given."""

    def __init__(
        self, lattice: Lattice, engine: Engine, judge: Judge, tol: float | None = None
    ) -> None:
        self.lattice, self._engine, self._judge = lattice, engine, judge
        self.n_rows = engine.n_rows
        self._overrides = {} if tol is None else {f"{lattice.grid.prefix}tol": tol}
        self._estimators: dict[Point, BaseEstimator] = {}
        self.results: dict[Point, list[Result]] = {}

    def visit(self, points: Iterable[Point]) -> None:
        """Score the points that are new and on the lattice. They share what work they can."""
        lattice, lines = self.lattice, defaultdict(list)
        for point in dict.fromkeys(points):
            if point in lattice and point not in self.results:
                lines[point._replace(lam=0)].append(point)
        for key in lines.keys() - self._estimators.keys():
            self._estimators[key] = lattice.grid.configured(lattice.setting(key) | self._overrides)
        paths = [Path(self._estimators[key], [*map(lattice.lam, on)]) for key, on in lines.items()]
        if paths:
            new = [point for line in lines.values() for point in line]
            self.results.update(zip(new, self._engine.run(paths, self._judge), strict=True))

    def __getitem__(self, point: Point) -> Score:
        """The point's score, which is NaN if it failed or is off the lattice."""
        self.visit([point])
        results = self.results.get(point, [Result()])
        return over_folds([result.score for result in results])

    def best(self) -> Point | None:
        """Of the points seen, with ties going to the larger lam. None if all failed."""
        points = [point for point in self.results if not math.isnan(self[point].mean)]
        if not points:
            return None
        tied = [points[i] for i in near_best(np.array([self[p].mean for p in points]))]
        return max(tied, key=lambda point: (point.lam, -abs(point.gamma), -point.tube))

    def tube_matters(self, point: Point) -> bool:
        """Whether the point's tube is wide enough against its residuals to cost accuracy."""
        return not self[point].tube_share < _NARROW_TUBE

    def reach_one_error_above(self) -> None:
        """Raise lam from the best point until the score is over a standard error worse."""
        while (best := self.best()) is not None:
            point, floor = best, self[best].mean - np.nan_to_num(self[best].sem)
            while point in self.lattice and self[point].mean >= floor:
                point = point.moved(Point(lam=1))
            if self.best() == best:
                return

    def publish(self) -> list[list[Result]]:
        """List the points in the grid, in GridSearchCV's order, and give their results."""
        lattice, grid = self.lattice, self.lattice.grid
        points = sorted(self.results, key=lambda point: (-point.tube, point.gamma, point.lam))
        listed = [lattice.setting(point) | {grid.lam_key: lattice.lam(point)} for point in points]
        grid.add(
            [{name: [value] for name, value in params.items()} for params in listed], np.ones(0)
        )
        return [self.results[point] for point in points]
