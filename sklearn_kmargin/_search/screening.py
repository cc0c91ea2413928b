"""A given grid on many rows: local values for all candidates, and one dense factor for the best.

That factor costs several fits, and changes a score by too little to matter far from the top.
"""

import copy
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from .._estimators.access import has_own_fit
from .._utils.arrays import Floats
from .._utils.progress import silent
from .criteria import Criterion
from .engine import Engine, Result
from .grids import Grid
from .results import neighbours
from .steps import machine_of

# Up to here one factor is about as cheap as neighbourhoods.
_FACTOR_ROWS = 2000


def sweep(grid: Grid, engine: Engine, criterion: Criterion, one_se: bool) -> list[list[Result]]:
    """The results of all candidates, in the grid's order."""
    table: dict[int, list[Result]] = {}

    def score(candidates: list[int], engine: Engine, criterion: Criterion) -> None:
        paths, order = grid.paths_through(candidates)
        table.update(zip(order, engine.run(paths, criterion), strict=True))

    everything = list(range(len(grid.params)))
    if not _is_worth_screening(grid, engine, criterion):
        score(everything, engine, criterion)
        return [table[index] for index in everything]
    local = copy.copy(criterion)
    local.is_local = True
    score(everything, engine, local)
    rough, is_final, error = _means(table), np.zeros(len(table), bool), 0.0
    while wanted := [i for i in _contenders(grid, table, error, one_se) if not is_final[i]]:
        score(wanted, replace(engine, tick=silent), criterion)
        is_final[wanted] = True
        with np.errstate(invalid="ignore"):
            error = np.nan_to_num(np.abs(_means(table) - rough)[is_final]).mean()
    return [table[index] for index in everything]


def _is_worth_screening(grid: Grid, engine: Engine, criterion: Criterion) -> bool:
    def needs_factor(estimator: BaseEstimator) -> bool:
        machine = machine_of(estimator)
        has_features = machine.kernel == "linear" or machine.n_basis is not None
        is_dense = criterion.overrides(machine).get("loo") == "approx"
        # A subclass's `fit` may count on one call a candidate.
        return is_dense and not (has_features or has_own_fit(machine))

    n_rows = engine.n_rows
    if engine.has_classes:  # each pair has a factor of its own
        n_rows = np.sort(np.unique(engine.y, return_counts=True)[1])[-2:].sum()
    is_large = n_rows > _FACTOR_ROWS and len(grid.params) > 2
    # Groups have no local formula.
    return is_large and engine.metadata.labels is None and all(map(needs_factor, grid.estimators()))


def _means(table: dict[int, list[Result]]) -> Floats:
    return np.array([table[index][0].score.mean for index in range(len(table))])


def _contenders(
    grid: Grid, table: dict[int, list[Result]], error: float, one_se: bool
) -> list[int]:
    """Those that trail the best by no more than noise, or the mean `error` of a local score."""
    if np.isnan(means := _means(table)).all():
        return []
    best = table[top := int(np.nanargmax(means))][0].score
    slack = np.array([max(best.noise_against(table[i][0].score), error) for i in range(len(table))])
    if one_se:
        slack[neighbours(grid.params, top, [grid.lam_key])] += np.nan_to_num(best.sem)
    with np.errstate(invalid="ignore"):
        return np.flatnonzero(means >= best.mean - slack).tolist()
