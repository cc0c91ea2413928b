from ..._utils.arrays import Floats, Indices, Mask
from ...losses._forms import Box

def solve_all(
    matrix: Floats,
    rows: Indices,
    bounds: Indices,
    box: Box,
    coef: Floats,
    gradient: Floats,
    zero_sum: bool,
    tol: float,
) -> Floats: ...
def summary_of(box: Box, coef: Floats, gradient: Floats, zero_sum: int) -> Floats: ...
def are_definite(
    matrix: Floats, rows: Indices, bounds: Indices, is_lifted: bool, margin: float
) -> Mask: ...
