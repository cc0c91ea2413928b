"""The candidates that a default search may walk to, and the scores of those that it has seen."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._estimators.access import has_own_fit
from .._estimators.regressor import TUBE_LOSSES
from .._model.notes import tube_width
from .criteria import Criterion
from .engine import Engine, Path, Result
from .grids import Grid, Setting
from .results import near_best
from .scores import Score, over_folds
from .steps import machine_of


class Node(NamedTuple):
    """Steps from the estimator's own setting."""

    lam: int = 0  # half decades up from the unit
    gamma: int = 0  # doublings
    tube: int = 0  # times that the tube is narrowed

    def moved(self, move: "Node") -> "Node":
        return Node(*(here + step for here, step in zip(self, move, strict=True)))


# The usual values, which a walk leaves only for a clear gain, and those that it never leaves.
USUAL_LAMS, ALL_LAMS = range(-6, 5), range(-20, 9)
USUAL_GAMMAS, _ALL_GAMMAS = range(-6, 5), range(-10, 11)
_ALL_TUBES = range(6)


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

    def __contains__(self, node: Node) -> bool:
        return all(step in axis for step, axis in zip(node, self._axes, strict=True))

    def lam(self, node: Node) -> float:
        return float(np.power(10.0, node.lam / 2) * self._unit)

    def setting(self, node: Node) -> Setting:
        """The parameters but lam."""
        setting: Setting = {} if self._gamma is None else {"gamma": self._gamma * 2.0**node.gamma}
        if self._epsilons:
            setting["epsilon"] = self._epsilons[node.tube]
        return {self.grid.prefix + name: value for name, value in setting.items()}

    def edges(self, node: Node) -> list[str]:
        """The parameters that are at an end of their range."""
        axes = zip(("lam", "gamma"), node, self._axes, strict=False)
        return [name for name, step, axis in axes if step in (axis[0], axis[-1])]


class Survey:
    """The nodes that one criterion has scored on one engine's rows, with `tol` if that is given."""

    def __init__(
        self, lattice: Lattice, engine: Engine, criterion: Criterion, tol: float | None = None
    ) -> None:
        self.lattice, self._engine, self._criterion = lattice, engine, criterion
        self.n_rows = engine.n_rows
        self._overrides = {} if tol is None else {f"{lattice.grid.prefix}tol": tol}
        self._estimators: dict[Node, BaseEstimator] = {}
        self.results: dict[Node, list[Result]] = {}

    def visit(self, nodes: Iterable[Node]) -> None:
        """Score the nodes that are new and on the lattice. They share what work they can."""
        lattice, lines = self.lattice, defaultdict(list)
        for node in dict.fromkeys(nodes):
            if node in lattice and node not in self.results:
                lines[node._replace(lam=0)].append(node)
        for key in lines.keys() - self._estimators.keys():
            self._estimators[key] = lattice.grid.configured(lattice.setting(key) | self._overrides)
        paths = [Path(self._estimators[key], [*map(lattice.lam, on)]) for key, on in lines.items()]
        if paths:
            new = [node for line in lines.values() for node in line]
            results = self._engine.run(paths, self._criterion, is_first=not self.results)
            self.results.update(zip(new, results, strict=True))

    def __getitem__(self, node: Node) -> Score:
        """The node's score, which is NaN if it failed or is off the lattice."""
        self.visit([node])
        results = self.results.get(node, [Result()])
        return over_folds([result.score for result in results])

    def best(self) -> Node | None:
        """Of the nodes seen, with ties going to the larger lam. None if all failed."""
        nodes = [node for node in self.results if not math.isnan(self[node].mean)]
        if not nodes:
            return None
        tied = [nodes[i] for i in near_best(np.array([self[p].mean for p in nodes]))]
        return max(tied, key=lambda node: (node.lam, -abs(node.gamma), -node.tube))

    def reach_one_error_above(self) -> None:
        """Raise lam from the best node until the score is over a standard error worse."""
        while (best := self.best()) is not None:
            node, floor = best, self[best].mean - np.nan_to_num(self[best].sem)
            while node in self.lattice and self[node].mean >= floor:
                node = node.moved(Node(lam=1))
            if self.best() == best:
                return

    def publish(self) -> list[list[Result]]:
        """List the nodes in the grid, in GridSearchCV's order, and give their results."""
        lattice, grid = self.lattice, self.lattice.grid
        nodes = sorted(self.results, key=lambda node: (-node.tube, node.gamma, node.lam))
        parts = [
            {name: [value] for name, value in lattice.setting(key).items()}
            | {grid.lam_key: [*map(lattice.lam, line)]}
            for key, line in groupby(nodes, lambda node: node._replace(lam=0))
        ]
        grid.add(parts, np.ones(0))
        return [self.results[node] for node in nodes]
