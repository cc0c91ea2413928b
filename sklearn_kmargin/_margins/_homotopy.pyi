from collections.abc import Callable

from .._utils.arrays import Floats, Indices, Mask
from ..losses._forms import Box

class Homotopy:
    def __init__(
        self,
        tableau: Floats,
        box: Box,
        coef: Floats,
        residual: Floats,
        free: Mask,
        zero_sum: bool,
        slack: float,
    ) -> None: ...
    def leave_out(self, rows: Indices, out: Floats, may_go_on: Callable[[float], bool]) -> None: ...
