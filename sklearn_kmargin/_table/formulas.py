"""The encoded columns that come from numbers and dates, all of one kind at a time."""

from typing import Any, TypeAlias

import numpy as np

from .._utils.arrays import Floats
from .dates import turns
from .scaling import LIMIT

Terms: TypeAlias = dict[str, Floats]


def formula(way: str, x: Any, terms: Terms, xp: Any = np) -> Any:
    """The result where x is no gap. The export passes its own tensors, with their class as `xp`."""
    if way == "step":
        return ((x - terms["low"]) / (terms["high"] - terms["low"])).clip(0.0, 1.0)
    if way == "jump":
        return xp.where(x > terms["threshold"], 1.0, 0.0)
    if way == "wave":
        phase = turns(x, terms["tick"], terms["period"], xp) * terms["order"] + terms["shift"]
        return xp.sin(phase * (2 * np.pi)) / terms["order"]
    u = (x - terms["centre"]) / terms["width"]
    u = xp.arcsinh(u) if way == "bent" else u
    return ((u - terms["offset"]) * terms["factor"]).clip(-LIMIT, LIMIT)


def computed(way: str, values: Floats, terms: Terms) -> Floats:
    """A gap gets the column's mean, which is 0 unless the terms have a "fill"."""
    is_gap = np.isnan(x := values[:, terms["input"]])
    if way == "missing":
        return is_gap
    with np.errstate(over="ignore"):
        result = formula(way, x, terms)
    return np.where(is_gap, terms.get("fill", 0.0), result) if is_gap.any() else result
