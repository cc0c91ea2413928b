from ..._utils.arrays import Floats, Mask

def choose(
    rise: Floats, fall: Floats, top: float, bottom: float, level: float, size: int, seed: int
) -> tuple[Mask, int]: ...
