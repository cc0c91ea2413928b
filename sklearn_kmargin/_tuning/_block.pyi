from .._utils.arrays import Floats

def fill_kernel(rows: Floats, profile: int, gram: Floats, slope: Floats) -> None: ...
def invert_with_intercept(matrix: Floats) -> bool: ...
def pull_on_columns(
    inverse: Floats,
    factors: Floats,
    left: Floats,
    right: Floats,
    slope: Floats,
    rows: Floats,
    work: Floats,
) -> tuple[Floats, Floats]: ...
