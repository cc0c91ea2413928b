"""How to fit a tuned machine in reasonable time: whole or in cells, and with which `loo`."""

from typing import NamedTuple

import numpy as np

EXACT_ROWS = 30_000
# Larger cells predict better but cost more for each row, so they shrink as the rows grow.
CELL_ROWS = (2500, 8000)
_CELL_WORK = 2e9
# Up to this many rows, leave-one-out values come from one dense factor.
_FACTOR_ROWS = 4000
# Under these ridges iterations crawl, so a fit is kept to sizes that can be factorised. Cells give
# way sooner, as they have more rows to get through and less accuracy to lose.
_STIFF_RIDGE, _STIFF_RIDGE_IN_CELLS = 3e-7, 2e-5
_STIFF_EXACT_ROWS = 6000
_STIFF_CELL_ROWS = 1200


class Plan(NamedTuple):
    cell_size: int | None
    loo: str


def plan_fit(n_rows: int, ridge: float) -> Plan:
    if ridge < (_STIFF_RIDGE if n_rows <= EXACT_ROWS else _STIFF_RIDGE_IN_CELLS):
        return Plan(None if n_rows <= _STIFF_EXACT_ROWS else _STIFF_CELL_ROWS, "approx")
    if n_rows > EXACT_ROWS:
        return Plan(int(np.clip(_CELL_WORK / n_rows, *CELL_ROWS)), "local")
    return Plan(None, "approx" if n_rows <= _FACTOR_ROWS else "local")
