from .._utils.arrays import Floats, Indices
from ..losses._forms import Box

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
