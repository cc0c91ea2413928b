"""How a machine's raw value f(x) + b relates to the target that it predicts."""

import math
from enum import StrEnum

import numpy as np

from .._utils.arrays import Floats


class Link(StrEnum):
    IDENTITY = "identity"
    LOG = "log"

    def to_target(self, raw: Floats) -> Floats:
        """The prediction in the units of y. It stays finite however large the raw value is."""
        if self is Link.IDENTITY:
            return raw
        raw = np.asarray(raw)
        largest = np.finfo(np.result_type(raw, np.float32)).max
        return np.exp(np.minimum(raw, math.floor(math.log(largest))))

    def to_raw(self, target: Floats) -> Floats:
        """The raw value that predicts this target. Under the log link, 0 gives minus infinity."""
        if self is Link.IDENTITY:
            return target
        with np.errstate(divide="ignore"):
            return np.log(target)


def log_units(y: Floats, weight: Floats, spread: float) -> tuple[float, float]:
    """The best constant raw value under a deviance, and the unit of `tol`.

    That is the sd over the mean, at most 1. `spread` is that of y.
    """
    mean = max(float(y @ (weight / weight.sum())), 1e-300)
    relative = math.sqrt(np.average((y / mean - 1) ** 2, weights=weight))
    return math.log(mean), min(1.0, max(relative, 1e-6)) if spread else 1.0
