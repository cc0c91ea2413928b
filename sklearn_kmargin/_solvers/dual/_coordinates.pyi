from ..._utils.arrays import Floats, Indices
from ...losses._forms import Box

def sweep(
    indptr: Indices,
    columns: Indices,
    values: Floats,
    box: Box,
    diagonal: Floats,
    coef: Floats,
    weights: Floats,
    rows: Indices,
    intercept: float,
    penalty: float,
    clearance: float,
) -> tuple[int, float, float]: ...
