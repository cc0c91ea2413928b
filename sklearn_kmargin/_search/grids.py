"""The candidates of a search: the caller's grid, filled in where it is silent."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_random_state

from .._estimators import KernelMachine
from .._estimators.access import MachinePath, has_own_fit, kernel_of, targets_of
from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._kernels import Kernel
from .._model import Targets
from .._utils.arrays import Floats, Matrix
from .._utils.checks import check_number
from ..losses import Loss
from .engine import Path
from .metadata import Metadata
from .steps import configured, fit_head, machine_of, take_rows

LAMS = 10 ** np.arange(-3, 2.25, 0.5)
_GAMMA_FACTORS = 4.0 ** np.arange(-3, 3)
_WIDTH_KERNELS = ("rbf", "laplacian")
_BOUNDED_KERNELS = (*_WIDTH_KERNELS, "sigmoid")


class Grid:
    """`params` lists the candidates in GridSearchCV's order, and `paths` groups them."""

    def __init__(self, estimator: BaseEstimator, X: Any, y: Any, metadata: Metadata) -> None:
        self._estimator, self._X, self._y, self._metadata = estimator, X, y, metadata
        self.prefix = split_pipeline(estimator).prefix
        self.lam_key = f"{self.prefix}lam"
        self.params: list[dict[str, Any]] = []
        self.paths: list[Path] = []

    def add(self, param_grid: Any, default_lams: Floats) -> None:
        """Where the grid has no lam, it gets `default_lams`, moved to each setting's scale."""
        for part in ParameterGrid(param_grid).param_grid:
            for lam in part.get(self.lam_key, ()):
                check_number("lam", lam)
            # Values may be unhashable, so candidates are grouped by their positions in the grid.
            paths: dict[tuple[int, ...], Path] = {}
            for positions in ParameterGrid({name: range(len(part[name])) for name in part}):
                setting = {name: part[name][i] for name, i in positions.items()}
                given = [setting.pop(self.lam_key)] if self.lam_key in setting else None
                key = tuple(positions[name] for name in setting)
                if key not in paths:
                    paths[key] = Path(self._configured(setting), [], [])
                path = paths[key]
                for lam in given or (default_lams * self._lam_unit(path.estimator)).tolist():
                    path.lams.append(lam)
                    path.candidates.append(len(self.params))
                    self.params.append(dict(sorted({**setting, self.lam_key: lam}.items())))
            self.paths += paths.values()
        if not self.params:
            raise ValueError("param_grid has no candidates.")

    def estimator_of(self, candidate: int) -> BaseEstimator:
        path = next(path for path in self.paths if candidate in path.candidates)
        return configured(path.estimator, {self.lam_key: self.params[candidate][self.lam_key]})

    def losses(self) -> list[Loss]:
        """The distinct costs of the candidates that can be fitted."""
        losses = []
        for path in self.paths:
            with suppress(ValueError, TypeError):
                if (loss := self._encoded(machine_of(path.estimator)).loss) not in losses:
                    losses.append(loss)
        return losses

    def gamma_grid(self) -> dict[str, list[float]]:
        """Widths around the estimator's own, if its kernel has one."""
        if machine_of(self._estimator).kernel not in _WIDTH_KERNELS:
            return {}
        gamma = self._kernel_and_rows(self._estimator)[0].gamma
        return {f"{self.prefix}gamma": (gamma * _GAMMA_FACTORS).tolist()}

    def _configured(self, setting: dict[str, Any]) -> BaseEstimator:
        estimator = configured(self._estimator, setting)
        model = machine_of(estimator)
        if model.n_basis is not None and model.random_state is None:
            model.random_state = self._basis_seed
        return estimator

    @cached_property
    def _basis_seed(self) -> int:
        """One for all candidates and the refit, whose basis is then the one that was scored."""
        return int(check_random_state(None).randint(2**31 - 1))

    def _kernel_and_rows(self, estimator: BaseEstimator) -> tuple[Kernel, Matrix]:
        """The kernel that the estimator's machine would use, and X as that gets it."""
        estimator, X, weight = clone(estimator), self._X, self._metadata.weight
        if split_pipeline(estimator).head is not None:
            rows = np.arange(self._metadata.n_rows)  # a copy, as steps may work in place
            X = take_rows(estimator, X, rows, rows)
            X = fit_head(estimator, X, self._y, self._metadata.head)
        if has_own_fit(machine := machine_of(estimator)):
            training = MachinePath(machine, X, self._y, weight, 1).fit(machine.lam).training
            return training.kernel, training.X
        return kernel_of(machine, X, weight)

    def _encoded(self, machine: KernelMachine) -> Targets:
        return targets_of(machine, self._y, self._metadata.weight)

    def _lam_unit(self, estimator: BaseEstimator) -> float:
        """What lam = 1 for a unit kernel and unit targets becomes here, in whole half decades."""
        machine, unit = machine_of(estimator), 1.0
        try:
            if machine.kernel not in _BOUNDED_KERNELS:
                kernel, X = self._kernel_and_rows(estimator)
                weight = check_weights(self._metadata.weight, X.shape[0])
                if kernel.function == "linear" and machine.fit_intercept and not issparse(X):
                    X = X - np.average(X, axis=0, weights=weight)  # the intercept takes the mean
                unit = np.average(np.abs(kernel.gram(X).diagonal), weights=weight) or 1.0
            if is_regressor(machine):
                targets = self._encoded(machine)
                unit *= _cost_unit(targets.loss, targets.centre, targets.scale)
            return float(10 ** (math.trunc(2 * math.log10(unit) * (1 + 1e-9)) / 2))
        except MemoryError:
            raise
        except Exception:  # the fits will report it, candidate by candidate
            return 1.0


def _cost_unit(loss: Loss, centre: float, scale: float) -> float:
    """How a cost's curvature changes with the targets' scale: scale^(p - 2) for a power p."""
    y = np.full(2, centre)
    with np.errstate(all="ignore"):
        near, far = np.abs(loss.derivative(y, y + scale * np.array([1e3, 2e3])))
        unit = scale ** (np.round(np.log2(far / near), 2) - 1)
        # Huber's cost is a parabola on targets that are small against its delta.
        probes = centre + scale * np.geomspace(0.01, 4, 32)
        bend = loss.curvature(np.full(len(probes), centre), probes).max()
    if loss.differentiable and 0 < bend < unit:
        return float(bend)
    return float(unit) if 0 < unit < math.inf else 1.0
