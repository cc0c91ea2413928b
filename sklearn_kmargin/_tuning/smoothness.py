"""The choice among the kernels, from rough to smooth."""

from collections.abc import Sequence

import numpy as np

from .blocks import Block
from .descent import CLEAR_GAIN, SHORT_STEPS, descend, standard_gain
from .objective import KERNELS, Errors, Setting, assess, total_error

FIRST_KERNEL = "matern32"
# The level and log ridge that usually suit each kernel, relative to those of the first.
_SHIFTS = {"matern12": (-0.5, -1.0), "matern32": (0, 0), "matern52": (0.1, 0.1), "rbf": (0.15, 0.2)}
# A rougher kernel is safer beyond the blocks and quicker to fit, so it may lose by this share.
_ROUGH_ADVANTAGE = 0.01


def choose_smoothness(
    blocks: Sequence[Block], first: Setting, strength: float | None, clear_gain: float
) -> Errors:
    """Try a rougher kernel, and if that is worse, smoother ones while they are better.

    These must gain `clear_gain` standard errors.
    """

    def attempt(kernel: str) -> Errors:
        start = first.shifted(*_SHIFTS[kernel])._replace(kernel=kernel)
        if kernel in KERNELS[2:] and (n_steps := int(-first.levels[0])) > 0:
            # A very wide matern32 is a spline, which stays the same if the ridge goes with the cube
            # of the scale. Smoother kernels do care where along that line they start.
            starts = [start.shifted(step, 3 * step) for step in range(n_steps + 1)]
            start = min(starts, key=lambda each: total_error(assess(blocks, each)))
        return descend(blocks, start, SHORT_STEPS // 2, strength, is_local=True)

    rough, best = attempt(KERNELS[0]), attempt(FIRST_KERNEL)
    if not _is_better(best, rough):
        return rough
    for kernel in KERNELS[2:]:
        smooth = attempt(kernel)
        if not is_clearly_better(smooth, best, clear_gain):
            break
        best = smooth
    return best


def is_clearly_better(first: Errors, second: Errors, clear_gain: float = CLEAR_GAIN) -> bool:
    """The evidence is in the residuals' sizes, since a few rows may make up all their squares."""
    gain = standard_gain(np.sqrt(first.by_row), np.sqrt(second.by_row))
    return _is_better(first, second) and gain > clear_gain


def _is_better(first: Errors, second: Errors) -> bool:
    return total_error(first) * (1 + _ROUGH_ADVANTAGE) < total_error(second)
