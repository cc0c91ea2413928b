from .._utils.arrays import Floats
from .blocks import Block

def block_errors(
    block: Block,
    scales: Floats,
    ridge: float,
    profile: int,
    knee: float,
    n_probes: int,
    squares: Floats,
) -> tuple[Floats, Floats, Floats, float] | None: ...
