"""The course of a tuning: one scale for all, then one for each feature, then the smoothness."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .._utils.leave_out import LeaveOut
from .._utils.progress import Tick, silent
from .blocks import Block, Sample, deal, local_rows, make_block, telling_rows, usual_units
from .descent import Reached, descend, descend_stochastically, first_setting, with_knee
from .objective import KERNELS, Setting, errors

# Random blocks see the whole space, but thinly. Local blocks have the true density.
_BLOCK_ROWS, _FOLD_BLOCK_ROWS = 384, 256
_RANDOM_BLOCKS, _LOCAL_BLOCKS = 2, 8  # in each step
# Samples larger than usual afford up to four times the work.
_USUAL_ROWS = 6000
_FEWEST_ROWS_FOR_OFFSETS, _MOST_FOLD_ROWS = 20, 2048
# The most evaluations in each stage. Most descents level off sooner.
_SHARED_STEPS, _RANDOM_STEPS, _FOLD_STEPS = 6, 30, 16
_LOCAL_STEPS, _TRIAL_STEPS, _LAST_STEPS = 8, 4, 8

# The strength of the prior that holds the scales together. Folds try several in turn instead.
_USUAL_STRENGTH = 3.0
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


class Scales(NamedTuple):
    """For each column."""

    gamma: Floats
    linear_weight: Floats


class Unseen(NamedTuple):
    """Some rows, and scales that were learnt without them."""

    rows: Indices
    scales: Scales


class Tuned(NamedTuple):
    kernel: str
    scales: Scales
    ridge: float  # for rows of weight 1
    # The rows of the last stage, and their left-out residuals within their blocks.
    rows: Indices
    residuals: Floats
    # Empty unless so many scales were learnt from so few rows that those residuals flatter them.
    folds: list[Unseen]

    def renumbered(self, places: Indices) -> "Tuned":
        """For a larger set of rows, in which the sample's rows have these places."""
        folds = [fold._replace(rows=places[fold.rows]) for fold in self.folds]
        return self._replace(rows=places[self.rows], folds=folds)


def _independent_rows(n_rows: int, leave_out: LeaveOut) -> float:
    """Roughly how many rows, left out singly, would tell as much as these do."""
    if leave_out.kind == "time":
        return n_rows / 4
    return math.sqrt(n_rows * min(n_rows, 2 * leave_out.n_parts(n_rows)))


def could_overfit(n_rows: int, n_scales: int, leave_out: LeaveOut) -> bool:
    """Whether to pay for folds. They are cheap on few rows, so there they are used more readily."""
    return leave_out.kind == "rows" and n_rows < min(60 * n_scales, max(1200, 12 * n_scales))


def tune(
    sample: Sample, kernel: str | None, rng: np.random.Generator, tick: Tick = silent
) -> Tuned:
    """Choose the scales and the ridge, and the kernel too if it is None."""
    n, kinds, leave_out = len(sample.Y), sample.kinds, sample.leave_out
    if n < 3 or not len(kinds):
        gamma = (sample.joint_groups >= 0) / max(1, np.count_nonzero(sample.joint_groups >= 0))
        scales = Scales(gamma, np.zeros(len(gamma)))
        return Tuned(kernel or _FIRST_KERNEL, scales, 0.1, np.arange(n), sample.Y, [])
    effort = min(4.0, max(1.0, math.sqrt(n / _USUAL_ROWS)))
    rows = telling_rows(sample, _MOST_FOLD_ROWS, rng)
    units = usual_units(sample, rows[:_BLOCK_ROWS])

    def blocks_of(parts: Sequence[Indices]) -> list[Block]:
        return [make_block(sample, part, units) for part in parts]

    def scales_of(setting: Setting) -> Scales:
        squares = np.append(units * setting.scales, 0.0) ** 2
        return Scales(squares[sample.joint_groups], squares[sample.linear_groups])

    def batches() -> Iterator[list[Block]]:
        while True:
            yield blocks_of(
                deal(telling_rows(sample, _BLOCK_ROWS * _RANDOM_BLOCKS, rng), _BLOCK_ROWS)
            )

    setting = first_setting(kernel or _FIRST_KERNEL, kinds)
    strength, held_out = None, []
    if could_overfit(n, np.count_nonzero(kinds == 0), leave_out):
        blocks = blocks_of(deal(rows, _FOLD_BLOCK_ROWS))
        shared = descend(blocks[:3], setting, _SHARED_STEPS)
        setting = with_knee(shared.setting, blocks[:3], shared.error)
        if n >= _FEWEST_ROWS_FOR_OFFSETS:
            held = [rows[fold::_N_FOLDS] for fold in range(_N_FOLDS)]
            rests = [blocks_of(deal(rows[~np.isin(rows, own)], _FOLD_BLOCK_ROWS)) for own in held]
            if settings := _cross_validate(blocks, rests, setting):
                held_out = list(zip(held, settings, strict=True))
                setting = _mean_setting(settings)
    else:
        strength, n_steps = _USUAL_STRENGTH, round(_RANDOM_STEPS * effort)
        n_seen = min(n, n_steps * _BLOCK_ROWS * _RANDOM_BLOCKS // 3)
        n_seen = min(n_seen, _independent_rows(n, leave_out))
        setting = descend_stochastically(batches(), n_steps, setting, strength, n_seen)
    tick("a scale for each feature")

    if leave_out.kind == "rows":
        metric, n_parts = np.sqrt(scales_of(setting).gamma), round(effort * _LOCAL_BLOCKS)
        blocks = blocks_of(local_rows(sample, metric, _BLOCK_ROWS, n_parts, rng))
        best = descend(blocks, setting, _LOCAL_STEPS, strength, joint_only=True)
        if kernel is None:
            best = _choose_smoothness(blocks, best, strength)
        setting, _, residuals = descend(
            blocks, best.setting, _LAST_STEPS, strength, joint_only=True
        )
    else:
        blocks = blocks_of(deal(rows, _BLOCK_ROWS))
        residuals = errors(blocks, setting, with_gradient=False).residuals
    tick(setting.kernel)

    folds = [
        Unseen(own, scales_of(setting._replace(offsets=learnt.offsets))) for own, learnt in held_out
    ]
    rows, ridge = np.concatenate([block.rows for block in blocks]), math.exp(setting.log_ridge)
    return Tuned(setting.kernel, scales_of(setting), ridge, rows, residuals, folds)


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
    _, *learnt, _, _ = zip(*settings, strict=True)
    log_ridge, levels, offsets = (np.mean(values, axis=0) for values in learnt)
    return settings[0]._replace(log_ridge=log_ridge, levels=levels, offsets=offsets)


def _choose_smoothness(blocks: Sequence[Block], first: Reached, strength: float | None) -> Reached:
    """Try a rougher kernel, and if that is worse, smoother ones."""

    def attempt(kernel: str) -> Reached:
        _, log_ridge, levels, *_ = first.setting
        up, more = _SHIFTS[kernel]
        levels = levels + np.r_[up, np.full(len(levels) - 1, more / 2)]
        start = first.setting._replace(kernel=kernel, levels=levels, log_ridge=log_ridge + more)
        return descend(blocks, start, _TRIAL_STEPS, strength, joint_only=True)

    rough = attempt(KERNELS[0])
    if rough.error < first.error * (1 + _ROUGH_ADVANTAGE):
        return rough
    between = attempt("matern52")
    if first.error < between.error * (1 + _ROUGH_ADVANTAGE):
        return first
    smooth = attempt("rbf")
    return smooth if smooth.error < between.error else between
