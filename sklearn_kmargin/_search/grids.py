"""The candidates of a search: the caller's grid, filled in where it is silent."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from statistics import geometric_mean
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_random_state

from .._estimators.access import MachinePath, has_own_fit, kernel_of, targets_of
from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._kernels import WIDTH_KERNELS, Kernel
from .._model import Targets
from .._utils.arrays import Floats, Matrix
from .._utils.checks import check_number
from .._utils.memory import fits_in_memory
from ..losses import Loss
from . import units
from .engine import Path, failing
from .kernel_table import KernelTable
from .metadata import Metadata
from .results import same
from .steps import configured, fit_head, machine_of, take_rows
from .weighting import Weighting

Setting: TypeAlias = dict[str, Any]

MAX_CANDIDATES = 1_000_000
LAMS = 10 ** np.arange(-3, 2.25, 0.5)
_GAMMA_FACTORS = 4.0 ** np.arange(-3, 3)
_KERNELS_WITH_WIDTH = (*WIDTH_KERNELS, "chi2")
_BOUNDED_KERNELS = (*_KERNELS_WITH_WIDTH, "sigmoid", "cosine")
# Besides y and the weights, only these parameters of a machine decide its `Targets`.
_COST_PARAMETERS = ("loss", "epsilon", "class_weight")


def check_size(param_grid: Any, lam_key: str, n_default_lams: int) -> None:
    size = sum(
        math.prod(map(len, part.values())) * (1 if lam_key in part else n_default_lams)
        for part in ParameterGrid(param_grid).param_grid
    )
    if size > MAX_CANDIDATES:
        raise ValueError(
            f"param_grid has {size:,} candidates, and a search is limited to {MAX_CANDIDATES:,}. "
            "List fewer values, pass None to have the search find its own way, or draw some with "
            "RandomizedSearchCV."
        )


class Grid:
    """`params` lists the candidates in GridSearchCV's order, and `paths` groups them."""

    def __init__(self, estimator: BaseEstimator, X: Any, y: Any, metadata: Metadata) -> None:
        self.estimator, self._X, self._y, self._metadata = estimator, X, y, metadata
        self.prefix = split_pipeline(estimator).prefix
        self.lam_key = f"{self.prefix}lam"
        self.params: list[Setting] = []
        self.paths: list[Path] = []
        self._places: list[int] = []  # each candidate's place in `paths`
        self._tables: list[tuple[Setting, KernelTable | None]] = []
        self._table_bytes = 0

    def add(self, param_grid: Any, default_lams: Floats) -> None:
        """Where the grid has no lam, it gets `default_lams`, moved to each setting's scale."""
        check_size(param_grid, self.lam_key, len(default_lams))
        for part in ParameterGrid(param_grid).param_grid:
            for lam in part.get(self.lam_key, ()):
                check_number("lam", lam)
            # Values may be unhashable, so candidates are grouped by their positions in the grid.
            paths: dict[tuple[int, ...], int] = {}
            for positions in ParameterGrid({name: range(len(part[name])) for name in part}):
                setting = {name: part[name][i] for name, i in positions.items()}
                given = [setting.pop(self.lam_key)] if self.lam_key in setting else None
                key = tuple(positions[name] for name in setting)
                if key not in paths:
                    paths[key] = len(self.paths)
                    self.paths.append(Path(self.configured(setting), []))
                path = self.paths[paths[key]]
                for lam in given or (default_lams * self.lam_unit(path.estimator)).tolist():
                    path.lams.append(lam)
                    self._places.append(paths[key])
                    self.params.append(dict(sorted({**setting, self.lam_key: lam}.items())))
        if not self.params:
            raise ValueError("param_grid has no candidates.")

    def estimators(self) -> list[BaseEstimator]:
        """One for each path; before a walk, the one that it starts from."""
        return [path.estimator for path in self.paths] or [self.estimator]

    def paths_through(self, candidates: Sequence[int]) -> tuple[list[Path], list[int]]:
        """Paths of these candidates alone, and the candidates in the order in which they come."""
        order, paths = sorted(candidates, key=self._places.__getitem__), []
        for place, members in groupby(order, self._places.__getitem__):
            lams = [self.params[index][self.lam_key] for index in members]
            paths.append(Path(self.paths[place].estimator, lams))
        return paths, order

    def path_of(self, candidate: int) -> Path:
        return self.paths[self._places[candidate]]

    def estimator_of(self, candidate: int) -> BaseEstimator:
        lam = self.params[candidate][self.lam_key]
        return configured(self.path_of(candidate).estimator, {self.lam_key: lam})

    # ---- What the candidates make of y. ----

    def targets(self, estimator: BaseEstimator) -> Targets | None:
        """None if the estimator cannot be fitted."""
        with suppress(ValueError, TypeError):
            return targets_of(machine_of(estimator), self._y, self._metadata.weight)
        return None

    def _distinct_targets(self) -> list[Targets]:
        found: list[tuple[list[Any], Targets]] = []
        for estimator in self.estimators():
            key = [vars(machine_of(estimator)).get(name) for name in _COST_PARAMETERS]
            is_new = all(key != known for known, _ in found)
            if is_new and (targets := self.targets(estimator)) is not None:
                found.append((key, targets))
        return [targets for _, targets in found]

    def losses(self) -> list[Loss]:
        """The distinct costs of the candidates that can be fitted, for the first target."""
        losses = [(each.columns or [each])[0].loss for each in self._distinct_targets()]
        return [loss for index, loss in enumerate(losses) if loss not in losses[:index]]

    def weighting(self) -> Weighting:
        return Weighting.of(self.targets(self.estimator), self._distinct_targets())

    # ---- The scales that default values follow. ----

    def own_gamma(self) -> float | Floats | None:
        """The estimator's gamma as numbers, moved off any plateau; None if it sets no width."""
        if (machine := machine_of(self.estimator)).kernel not in _KERNELS_WITH_WIDTH:
            return None
        kernel, X = self._kernel_and_rows(self.estimator)
        if not np.any(kernel.gamma):
            return None
        is_chosen = not isinstance(machine.gamma, str)
        return kernel.gamma * units.gamma_factor(kernel, X, self._weight_of(X), is_chosen)

    def _weight_of(self, X: Matrix) -> Floats:
        """A subclass's `fit` may have added or dropped rows."""
        is_same = X.shape[0] == self._metadata.n_rows
        return check_weights(self._metadata.weight if is_same else None, X.shape[0])

    def gamma_grid(self) -> Setting:
        """Widths around the estimator's own, if its kernel has one."""
        if (gamma := self.own_gamma()) is None:
            return {}
        return {f"{self.prefix}gamma": [gamma * factor for factor in _GAMMA_FACTORS.tolist()]}

    def lam_unit(self, estimator: BaseEstimator) -> float:
        """What lam = 1 for a unit kernel, targets and weights becomes here, in half decades."""
        machine, unit = machine_of(estimator), 1.0
        with failing():
            is_bounded = machine.kernel in _BOUNDED_KERNELS
            if not is_bounded or np.any(machine.linear_weight):
                kernel, X = self._kernel_and_rows(estimator)
                data = X, self._weight_of(X), machine.fit_intercept
                joint = kernel._replace(linear_weight=0.0) if kernel.has_linear_part else kernel
                unit = 1.0 if is_bounded else units.kernel_unit(joint, *data)
                if kernel.has_linear_part:
                    unit *= units.linear_part_factor(kernel, *data, unit)
            if (targets := self.targets(estimator)) is None:
                return units.in_half_decades(unit)
            if is_regressor(machine):
                each = targets.columns or [targets]
                unit *= geometric_mean(units.cost_unit(t.loss, t.centre, t.scale) for t in each)
            return units.in_half_decades(unit) * units.weight_unit(targets)
        return 1.0

    # ---- The estimator of a setting. ----

    def configured(self, setting: Setting) -> BaseEstimator:
        estimator = configured(self.estimator, setting)
        machine = machine_of(estimator)
        if machine.n_basis is not None and machine.random_state is None:
            machine.random_state = self._basis_seed
        if callable(machine.kernel) and machine.n_basis is None and not has_own_fit(machine):
            machine.kernel = self._table(estimator, setting) or machine.kernel
        return estimator

    @cached_property
    def _basis_seed(self) -> int:
        """One for all candidates and the refit, whose basis is then the one that was scored."""
        return int(check_random_state(None).randint(2**31 - 1))

    def _table(self, estimator: BaseEstimator, setting: Setting) -> KernelTable | None:
        """Settings with the same head and kernel share one. All must fit in `cache_size`."""
        key = {
            name: value
            for name, value in setting.items()
            if name.startswith(f"{self.prefix}kernel") or not name.startswith(self.prefix)
        }
        for known, table in self._tables:
            if known.keys() == key.keys() and all(same(known[name], key[name]) for name in key):
                return table
        machine, n_bytes, table = machine_of(estimator), 8 * self._metadata.n_rows**2, None
        with failing():
            has_room = self._table_bytes + n_bytes <= machine.cache_size * 2**20
            if has_room and fits_in_memory(2 * n_bytes):
                table = KernelTable(machine.kernel, self._kernel_and_rows(estimator)[1])
                self._table_bytes += n_bytes
        self._tables.append((key, table))
        return table

    def _kernel_and_rows(self, estimator: BaseEstimator) -> tuple[Kernel, Matrix]:
        """The kernel that the estimator's machine would use, and X as that gets it."""
        estimator, X, weight = clone(estimator), self._X, self._metadata.weight
        if split_pipeline(estimator).head is not None:
            rows = np.arange(self._metadata.n_rows)  # a copy, as steps may work in place
            X = take_rows(estimator, X, rows, rows)
            X = fit_head(estimator, X, self._y, self._metadata.head)
        if has_own_fit(machine := machine_of(estimator)):
            machine.set_params(loo=None, verbose=False)
            training = MachinePath(machine, X, self._y, weight).fit(machine.lam).training
            return training.kernel, training.X
        return kernel_of(machine, X, weight)
