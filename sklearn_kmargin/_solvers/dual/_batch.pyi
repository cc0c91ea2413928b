from ..._kernels._tiles import Block
from ..._utils.arrays import Floats, Indices, Mask
from ..stack import Stack

class Batch:
    summary: Floats
    def __init__(self, stack: Stack, coef: Floats, gradient: Floats, tol: float) -> None: ...
    def solve_on_matrix(self, matrix: Floats, begin: int, end: int) -> None: ...
    def solve_block(
        self, index: int, block: Block, diagonal: Floats, noise: Floats, nu: float
    ) -> None: ...

def are_definite(
    matrix: Floats, rows: Indices, bounds: Indices, is_lifted: bool, margin: float
) -> Mask: ...
