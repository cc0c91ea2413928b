from enum import IntEnum

from ..._kernels._tiles import Block
from ..._utils.arrays import Floats
from ...losses._forms import Box

class Outcome(IntEnum):
    OPTIMAL = 0
    UNFINISHED = 1
    INDEFINITE = 2

def optimise(
    block: Block,
    box: Box,
    diagonal: Floats,
    coef: Floats,
    gradient: Floats,
    n_sums: int,
    goal: float,
    max_work: float,
    max_gain: float,
) -> Outcome: ...
