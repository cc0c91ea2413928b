"""The course of a tuning: one scale for all, then one for each feature, then the smoothness."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .._utils.progress import Tick, silent
from .blocks import Block, Sample, deal, local_rows, make_block, telling_rows
from .descent import Reached, descend, first_setting
from .objective import KERNELS, Setting, errors

# Random blocks see the whole space, but thinly. Local blocks have the true density.
_RANDOM_BLOCK = 256
_LOCAL_BLOCK = 384
# The rows in all blocks of each kind. Samples larger than usual afford up to four times as many.
_RANDOM_ROWS = 2048
_LOCAL_ROWS = 3072
_USUAL_ROWS = 6000
_FEWEST_ROWS_FOR_OFFSETS = 20
# The most evaluations in each stage. Most descents level off sooner.
_SHARED_STEPS, _RANDOM_STEPS, _FOLD_STEPS = 6, 12, 16
_LOCAL_STEPS, _TRIAL_STEPS, _LAST_STEPS = 8, 4, 8

# Beyond this many times the mean error, a target's error counts for less than its square.
_KNEE = 3.0

# The prior that holds the scales together starts weak, so that a column whose effect shows only at
# a much finer scale can get there. Folds try their strengths in turn instead.
_FIRST_STRENGTH, _USUAL_STRENGTH = 0.7, 3.0
_STRENGTHS = (16.0, 4.0, 1.0)
_N_FOLDS = 4
# No later stage moves the scales that folds have learnt, so they go on for smaller gains.
_FOLD_GAIN = 1e-4
# More freedom must lower the held-out error by this many standard errors.
_CLEAR_GAIN = 0.5

_FIRST_KERNEL = "matern32"
# The level and log ridge that usually suit each kernel, relative to those of the first.
_SHIFTS = {"matern12": (-0.5, -1.0), "matern32": (0, 0), "matern52": (0.1, 0.1), "rbf": (0.15, 0.2)}
# A rougher kernel is safer beyond the blocks and quicker to fit, so it may lose by this share.
_ROUGH_ADVANTAGE = 0.01


class Fold(NamedTuple):
    """Some rows, and scales that were learnt without them."""

    rows: Indices
    gamma: Floats


class Tuned(NamedTuple):
    kernel: str
    gamma: Floats
    ridge: float  # for rows of weight 1
    # The rows of the last stage, and their leave-one-out residuals within their blocks.
    rows: Indices
    residuals: Floats
    # Empty unless so many scales were learnt from so few rows that those residuals flatter them.
    folds: list[Fold]

    def renumbered(self, places: Indices) -> "Tuned":
        """For a larger set of rows, in which the sample's rows have these places."""
        folds = [fold._replace(rows=places[fold.rows]) for fold in self.folds]
        return self._replace(rows=places[self.rows], folds=folds)


def tune(
    sample: Sample, kernel: str | None, rng: np.random.Generator, tick: Tick = silent
) -> Tuned:
    """Choose gamma and the ridge, and the kernel too if it is None."""
    n, is_used = len(sample.Y), sample.groups >= 0
    n_groups = int(sample.groups.max()) + 1
    if n < 3 or not n_groups:
        gamma = is_used / max(1, is_used.sum())
        return Tuned(kernel or _FIRST_KERNEL, gamma, 0.1, np.arange(n), sample.Y, [])

    effort = min(4.0, max(1.0, math.sqrt(n / _USUAL_ROWS)))
    rows = telling_rows(sample, round(effort * _RANDOM_ROWS), rng)
    unit = _unit(make_block(sample, rows[:_RANDOM_BLOCK]))

    def blocks_of(parts: Sequence[Indices]) -> list[Block]:
        return [make_block(sample, part, unit) for part in parts]

    def scales(setting: Setting) -> Floats:
        return is_used * unit * np.exp(setting.level + setting.offsets[sample.groups])

    def with_knee(reached: Reached) -> Setting:
        knee = math.inf if sample.has_classes else _KNEE * reached.error
        return reached.setting._replace(knee=knee)

    blocks = blocks_of(deal(rows, _RANDOM_BLOCK))
    start = first_setting(kernel or _FIRST_KERNEL, n_groups)
    setting = with_knee(descend(blocks[:3], start, _SHARED_STEPS))
    tick("one scale")

    strength, held_out = None, []
    if n_groups > 1 and n >= _FEWEST_ROWS_FOR_OFFSETS:
        if _could_overfit(n, n_groups):
            held = [rows[fold::_N_FOLDS] for fold in range(_N_FOLDS)]
            rests = [blocks_of(deal(rows[~np.isin(rows, own)], _RANDOM_BLOCK)) for own in held]
            if settings := _cross_validate(blocks, rests, setting):
                held_out = list(zip(held, settings, strict=True))
                setting = _mean_setting(settings)
        else:
            strength = _USUAL_STRENGTH
            setting = descend(blocks, setting, _RANDOM_STEPS, _FIRST_STRENGTH).setting
    tick("a scale for each feature")

    n_parts = round(effort * _LOCAL_ROWS / _LOCAL_BLOCK)
    parts = local_rows(sample, scales(setting), _LOCAL_BLOCK, n_parts, rng)
    blocks = blocks_of(parts)
    best = descend(blocks, setting, _LOCAL_STEPS, strength)
    if kernel is None:
        best = _choose_smoothness(blocks, best, strength)
    setting, _, residuals = descend(blocks, best.setting, _LAST_STEPS, strength)
    tick(setting.kernel)

    folds = [
        Fold(own, scales(setting._replace(offsets=learnt.offsets)) ** 2) for own, learnt in held_out
    ]
    ridge, gamma = math.exp(setting.log_ridge), scales(setting) ** 2
    return Tuned(setting.kernel, gamma, ridge, np.concatenate(parts), residuals, folds)


def _unit(block: Block) -> float:
    """The scale that puts two rows at a squared distance of 1, on average."""
    return math.sqrt(0.5 / max(block.X.var(axis=0).sum(), 0.01))


def _could_overfit(n_rows: int, n_groups: int) -> bool:
    """Whether to pay for folds. They are cheap on few rows, so there they are used more readily."""
    return n_rows < min(60 * n_groups, max(1200, 12 * n_groups))


def _cross_validate(
    blocks: Sequence[Block], rests: Sequence[Sequence[Block]], shared: Setting
) -> list[Setting]:
    """Each fold's setting, under the prior that serves the rows it never saw best.

    Empty if none beats the shared scale. `rests` holds, for each fold, blocks without its rows.
    """
    best, chosen = errors(blocks, shared, with_gradient=False).by_row, []
    settings = [shared] * len(rests)
    for strength in _STRENGTHS:
        settings = [
            descend(rest, start, _FOLD_STEPS, strength, _FOLD_GAIN).setting
            for rest, start in zip(rests, settings, strict=True)
        ]
        held_out = np.empty(len(best))
        for fold, setting in enumerate(settings):
            own = slice(fold, None, len(rests))
            held_out[own] = errors(blocks, setting, with_gradient=False).by_row[own]
        gains = best - held_out
        clear = _CLEAR_GAIN * gains.std() / math.sqrt(len(gains))
        if gains.mean() > clear:
            best, chosen = held_out, settings
        elif gains.mean() < -clear:
            break
    return chosen


def _mean_setting(settings: Sequence[Setting]) -> Setting:
    """What the folds agree on stays, and what each took from its own noise shrinks."""
    kernels, levels, log_ridges, offsets, knees = zip(*settings, strict=True)
    return Setting(
        kernels[0], np.mean(levels), np.mean(log_ridges), np.mean(offsets, axis=0), knees[0]
    )


def _choose_smoothness(blocks: Sequence[Block], first: Reached, strength: float | None) -> Reached:
    """Try a rougher kernel, and if that is worse, smoother ones."""

    def attempt(kernel: str) -> Reached:
        _, level, log_ridge, offsets, knee = first.setting
        up, more = _SHIFTS[kernel]
        start = Setting(kernel, level + up, log_ridge + more, offsets, knee)
        return descend(blocks, start, _TRIAL_STEPS, strength)

    rough = attempt(KERNELS[0])
    if rough.error < first.error * (1 + _ROUGH_ADVANTAGE):
        return rough
    between = attempt("matern52")
    if first.error < between.error * (1 + _ROUGH_ADVANTAGE):
        return first
    smooth = attempt("rbf")
    return smooth if smooth.error < between.error else between
