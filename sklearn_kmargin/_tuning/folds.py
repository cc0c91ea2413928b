"""Where few rows must teach many scales, folds choose how firmly the prior holds them together."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._utils.arrays import Floats, Indices
from .._utils.leave_out import LeaveOut
from .blocks import BLOCK_ROWS, Block, deal
from .descent import (
    FIRM,
    SHORT_STEPS,
    USUAL,
    WEAK,
    descend,
    standard_gain,
    with_best_ridge,
    with_knee,
)
from .objective import Setting, assess, total_error

N_FOLDS = 4
FEWEST_ROWS = 20  # that can teach a scale
_FEW_GROUPS = 200
# More freedom must lower the held-out error by this many standard errors.
_SOME_GAIN = 0.5


def independent_rows(n_rows: int, leave_out: LeaveOut) -> float:
    """Roughly how many rows, left out singly, would tell as much as these do."""
    if leave_out.kind == "time":
        return n_rows / 4
    return math.sqrt(n_rows * min(n_rows, 2 * leave_out.n_parts(n_rows)))


def could_overfit(n_rows: int, n_scales: int, leave_out: LeaveOut) -> bool:
    """Whether to pay for folds. They are cheap on few rows, so there they are used more readily."""
    needed = min(60 * n_scales, max(1200, 12 * n_scales))
    if leave_out.kind == "groups":  # more rows of the same few groups are no protection
        return n_rows < needed or leave_out.n_parts(n_rows) < max(needed / 2, _FEW_GROUPS)
    return n_rows < needed


def cross_validate(
    rows: Indices,
    folds: Indices,
    labels: Indices | None,
    blocks_of: Callable[[Sequence[Indices]], list[Block]],
    start: Setting,
    kinds: Indices,
) -> tuple[Setting, list[Setting]]:
    """The setting, and each fold's under the prior that serves the rows it never saw best.

    There are none for the folds if no prior beats one scale for all.
    The joint kernel, as in `start`, comes first, and the linear part with its `kinds` must add to
    it. `folds` and `labels` are for all rows of the sample.
    """
    blocks = blocks_of(deal(rows, BLOCK_ROWS))
    first = descend(blocks[:3], with_best_ridge(blocks[:3], start), SHORT_STEPS)
    shared = with_knee(first.setting, blocks[:3], total_error(first))
    rests = [rows[folds[rows] != fold] for fold in range(N_FOLDS)]
    if len(rows) < FEWEST_ROWS or min(map(len, rests)) < 3:
        return shared, []
    training = [blocks_of(deal(rest, BLOCK_ROWS)) for rest in rests]
    rows = np.concatenate([block.rows for block in blocks])

    def independent(by_row: Floats) -> Floats:
        """Rows that are left out together err together."""
        if labels is None:
            return by_row
        return np.bincount(np.unique(labels[rows], return_inverse=True)[1], by_row)

    least, chosen = assess(blocks, shared).by_row, list[Setting]()

    def attempt(starts: list[Setting], strength: float) -> tuple[list[Setting], float]:
        nonlocal least, chosen
        settings = [
            descend(rest, setting, 2 * SHORT_STEPS, strength).setting
            for rest, setting in zip(training, starts, strict=True)
        ]
        held_out = np.choose(folds[rows], [assess(blocks, each).by_row for each in settings])
        if (gain := standard_gain(independent(held_out), independent(least))) > _SOME_GAIN:
            least, chosen = held_out, settings
        return settings, gain

    settings = [shared] * N_FOLDS
    for strength in FIRM, USUAL, WEAK:
        settings, gain = attempt(settings, strength)
        if gain < -_SOME_GAIN:
            break
    starts, error = chosen or [shared] * N_FOLDS, float(least.mean())
    attempt([_with_linear_part(each, kinds, error) for each in starts], USUAL)
    return (_mean_setting(chosen) if chosen else shared), chosen


def _with_linear_part(joint: Setting, kinds: Indices, error: float) -> Setting:
    """Add a linear part in proportion to the ridge, or to the error if that is larger.

    Where the joint kernel has taken over the noise, the ridge is far below the error, and the part
    would start too faint to be found.
    """
    setting, excess = joint.for_kinds(kinds), math.log(error + 1e-300) - joint.log_ridge
    is_linear = np.arange(len(setting.levels)) > 0
    return setting._replace(levels=setting.levels + is_linear * max(0.0, excess) / 2)


def _mean_setting(settings: Sequence[Setting]) -> Setting:
    """What the folds agree on stays, and what each took from its own noise shrinks."""
    _, *learnt, _, _ = zip(*settings, strict=True)
    log_ridge, levels, offsets = (np.mean(values, axis=0) for values in learnt)
    return settings[0]._replace(log_ridge=log_ridge, levels=levels, offsets=offsets)
