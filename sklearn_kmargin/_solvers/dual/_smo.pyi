from ..._kernels._tiles import Block
from ..._utils.arrays import Floats, Indices
from ...losses._forms import Box

def slopes(
    box: Box, coef: Floats, gradient: Floats, rows: Indices
) -> tuple[Floats, float, float]: ...
def ends_by_sign(
    box: Box, coef: Floats, gradient: Floats, rows: Indices
) -> tuple[tuple[float, float], tuple[float, float]]: ...
def snap(box: Box, coef: Floats, distance: float) -> None: ...
def optimise(
    block: Block,
    box: Box,
    diagonal: Floats,
    coef: Floats,
    gradient: Floats,
    n_sums: int,
    level: float,
    scale: float,
    goal: float,
    max_steps: int,
    max_gain: float,
) -> int: ...
