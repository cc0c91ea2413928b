"""The encoded columns that come from numbers and dates, all of one kind at a time."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._utils.arrays import Floats
from .dates import turns
from .scaling import LIMIT

Terms: TypeAlias = dict[str, Floats]


def _standardised(u: Floats, terms: Terms) -> Floats:
    return ((u - terms["offset"]) * terms["factor"]).clip(-LIMIT, LIMIT)


def _number(x: Floats, terms: Terms) -> Floats:
    return _standardised((x - terms["centre"]) / terms["width"], terms)


def _bent(x: Floats, terms: Terms) -> Floats:
    return _standardised(np.arcsinh((x - terms["centre"]) / terms["width"]), terms)


def _step(x: Floats, terms: Terms) -> Floats:
    return ((x - terms["low"]) / (terms["high"] - terms["low"])).clip(0.0, 1.0)


def _wave(x: Floats, terms: Terms) -> Floats:
    phase = terms["order"] * turns(x, terms["tick"], terms["period"]) + terms["shift"]
    return np.sin(2 * np.pi * phase) / terms["order"]


_WAYS: dict[str, Callable[[Floats, Terms], Floats]] = {
    "number": _number,
    "bent": _bent,
    "step": _step,
    "jump": lambda x, terms: np.heaviside(x - terms["threshold"], 0.0),
    "wave": _wave,
    "missing": lambda x, terms: np.isnan(x),
}


def computed(way: str, values: Floats, terms: Terms) -> Floats:
    """A gap gets the column's mean, which is 0 unless the terms have a "fill"."""
    with np.errstate(over="ignore"):
        result = _WAYS[way](values[:, terms["input"]], terms)
    is_gap = np.isnan(result)
    return np.where(is_gap, terms.get("fill", 0.0), result) if is_gap.any() else result
