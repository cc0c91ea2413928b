from collections.abc import Callable
from typing import Any

from .._utils.arrays import Floats, Indices, Precision

INSTRUCTION_SETS: tuple[str, ...]

def instruction_set() -> str: ...
def use_instruction_set(name: str) -> None: ...

class Points:
    values: Floats
    offsets: Floats
    indptr: Any
    columns: Any
    n_features: int
    def __init__(
        self,
        values: Floats,
        offsets: Floats,
        n_features: int,
        indptr: Indices | None = None,
        columns: Indices | None = None,
    ) -> None: ...

def evaluate(
    formula: tuple[int, int, int, bool],
    sources: Points,
    source_rows: Indices,
    targets: Points,
    target_rows: Indices,
    begin: int,
    end: int,
    n_threads: int,
    symmetric: bool,
    adds: bool,
    matrix: Floats | None = None,
    coef: Floats | None = None,
    product: Floats | None = None,
    mirror: Floats | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> None: ...
def evaluate_pairs(
    formula: tuple[int, int, int, bool],
    sources: Points,
    source_rows: Indices,
    targets: Points,
    target_rows: Indices,
    gamma: Floats,
    rate: float,
    constant: float,
) -> Floats: ...

class Block:
    size: int
    values: Floats
    def __init__(self, size: int, dtype: Precision) -> None: ...
    def compute_on_demand(
        self, formula: tuple[int, int, int, bool], points: Points, rows: Indices
    ) -> None: ...
