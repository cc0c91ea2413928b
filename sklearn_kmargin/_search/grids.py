"""The candidates of a search: the caller's grid, filled in where it is silent."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing

from .._estimators import KernelMachine
from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._estimators.training import Training
from .._utils.arrays import Floats
from .._utils.checks import check_number
from ..losses import Loss
from .engine import Path, configured
from .metadata import Metadata

LAMS = 10 ** np.arange(-3, 2.25, 0.5)
_GAMMA_FACTORS = 4.0 ** np.arange(-3, 3)
_WIDTH_KERNELS = ("rbf", "laplacian")


def machine_of(estimator: Any) -> KernelMachine:
    model = split_pipeline(estimator).last
    if not isinstance(model, KernelMachine):
        raise TypeError(
            "estimator must be a KernelMarginClassifier, a KernelMarginRegressor, or a Pipeline "
            f"that ends in one; got {type(model).__name__}. For SVC or SVR, use these with "
            'loss="hinge" or loss="epsilon_insensitive" and lam = 1 / C.'
        )
    return model


class Grid:
    """`params` lists the candidates in GridSearchCV's order, and `paths` groups them."""

    def __init__(self, estimator: Any, X: Any, y: Any, metadata: Metadata) -> None:
        self._estimator, self._X, self._y, self._metadata = estimator, X, y, metadata
        self.prefix = split_pipeline(estimator).prefix
        self.lam_key = f"{self.prefix}lam"
        self.params: list[dict[str, Any]] = []
        self.paths: list[Path] = []
        self._models: list[KernelMachine] = []  # of each path, unfitted

    def add(self, param_grid: Any, default_lams: Callable[[dict[str, Any]], Floats]) -> None:
        for part in ParameterGrid(param_grid).param_grid:
            # Values may be unhashable, so candidates are grouped by their positions in the grid.
            paths: dict[tuple[int, ...], Path] = {}
            for positions in ParameterGrid({name: range(len(part[name])) for name in part}):
                setting = {name: part[name][i] for name, i in positions.items()}
                given = [setting.pop(self.lam_key)] if self.lam_key in setting else None
                key = tuple(positions[name] for name in setting)
                if key not in paths:
                    self._models.append(machine_of(configured(self._estimator, setting)))
                    paths[key] = Path(setting, [], [])
                for lam in given or default_lams(setting).tolist():
                    paths[key].lams.append(lam)
                    paths[key].candidates.append(len(self.params))
                    self.params.append(dict(sorted({**setting, self.lam_key: lam}.items())))
            self.paths += paths.values()
        if not self.params:
            raise ValueError("param_grid has no candidates.")
        for params in self.params:
            check_number("lam", params[self.lam_key])

    def _as_seen(self, setting: Mapping[str, Any]) -> tuple[Any, Any, Floats, Floats]:
        """The machine of a setting, with X, y and the weights as it gets them."""
        head, model, _ = split_pipeline(configured(self._estimator, dict(setting)))
        X = self._X
        if head is not None:
            X = _safe_indexing(X, np.arange(self._metadata.n_rows))
            X = head.fit_transform(X, self._y, **self._metadata.head)
        model._check_parameters()
        return model, *model._validate(X, self._y, self._metadata.weight)

    def _encoded(self, model: KernelMachine) -> Training:
        """The targets and the cost as a machine takes them, which needs no X."""
        n = self._metadata.n_rows
        model._check_parameters()
        weight = check_weights(self._metadata.weight, n)
        return model._encode(None, model._check_targets(self._y, n), weight)

    def losses(self) -> list[Loss]:
        """The distinct costs of the candidates that can be fitted."""
        losses = []
        for model in self._models:
            with suppress(ValueError, TypeError):
                if (loss := self._encoded(model).loss) not in losses:
                    losses.append(loss)
        return losses

    def gamma_grid(self) -> dict[str, list[float]]:
        """Widths around the estimator's own, if its kernel has one."""
        if machine_of(self._estimator).kernel not in _WIDTH_KERNELS:
            return {}
        model, X, _, weight = self._as_seen({})
        gamma = model._resolve_kernel(X, weight).gamma
        return {f"{self.prefix}gamma": (gamma * _GAMMA_FACTORS).tolist()}

    def lam_unit(self, setting: dict[str, Any]) -> float:
        """What lam = 1 for a unit kernel and unit targets becomes here, in whole half decades."""
        model, unit = machine_of(configured(self._estimator, setting)), 1.0
        try:
            if model.kernel not in (*_WIDTH_KERNELS, "sigmoid"):
                model, X, y, weight = self._as_seen(setting)
                training = model.set_params(n_basis=None)._prepare(X, y, weight)
                diagonal = np.abs(training.gram.diagonal)
                unit = np.average(diagonal, weights=weight[training.live]) or 1.0
            if is_regressor(model):
                training = self._encoded(model)
                unit *= _cost_unit(training.loss, training.centre, training.scale)
        except (ValueError, TypeError):  # the fits will report it, candidate by candidate
            return 1.0
        return float(10 ** (math.trunc(2 * math.log10(unit) * (1 + 1e-9)) / 2))


def _cost_unit(loss: Any, centre: float, scale: float) -> float:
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
