"""The course of a tuning: the scales on random blocks, then on local ones, then the smoothness."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .._utils.leave_out import LeaveOut
from .._utils.progress import Tick, silent
from .blocks import (
    BLOCK_ROWS,
    Block,
    Sample,
    deal,
    local_rows,
    make_block,
    telling_rows,
    usual_units,
)
from .descent import (
    CLEAR_GAIN,
    FIRM,
    SHORT_STEPS,
    USUAL,
    WEAK,
    descend,
    descend_stochastically,
    first_setting,
    standard_gain,
    with_best_ridge,
)
from .folds import N_FOLDS, could_overfit, cross_validate, independent_rows
from .objective import Errors, Setting, assess, total_error
from .pruning import is_as_good, pruned
from .smoothness import FIRST_KERNEL, choose_smoothness, is_clearly_better

# Random blocks see the whole space, but thinly, so they are larger. Local ones have its density.
_RANDOM_BLOCK, _RANDOM_BLOCKS, _LOCAL_BLOCKS = 384, 2, 12
_STEPS = 24  # of a stochastic descent
# Samples larger than this afford up to four times the work.
_USUAL_ROWS = 6000
_FOLD_ROWS = 2048
# From more rows, a pool is drawn once, so that a step does not pass over all of them.
_POOL_ROWS = 50_000
# Shares of the targets' variance. More noise than the first hides whatever denser rows might show.
# With less than the second the error lies in a narrow valley, which L-BFGS follows better than
# stochastic steps do; and only then can groups or forecasts tell the kernels apart.
_NOISY, _PRECISE = 0.5, 0.02
_SPIKE = 1.0  # the logarithm of a scale over its usual value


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


@dataclass(frozen=True)
class _Dealer:
    """Makes blocks of a sample's rows, in units in which every scale starts at 1."""

    sample: Sample
    units: Floats
    rng: np.random.Generator

    @property
    def effort(self) -> float:
        return min(4.0, max(1.0, math.sqrt(len(self.sample.Y) / _USUAL_ROWS)))

    def blocks_of(self, parts: Sequence[Indices]) -> list[Block]:
        return [make_block(self.sample, part, self.units) for part in parts]

    def random(self, n_blocks: int, size: int = _RANDOM_BLOCK) -> list[Block]:
        if len(self.sample.Y) > _POOL_ROWS:
            rows = self.rng.choice(self._pool, n_blocks * size, replace=False)
        else:
            rows = telling_rows(self.sample, n_blocks * size, self.rng)
        return self.blocks_of(deal(rows, size))

    @cached_property
    def _pool(self) -> Indices:
        return telling_rows(self.sample, _POOL_ROWS, self.rng)

    def local(self, setting: Setting) -> list[Block]:
        metric, count = np.sqrt(self.scales(setting).gamma), round(self.effort * _LOCAL_BLOCKS)
        return self.blocks_of(local_rows(self.sample, metric, BLOCK_ROWS, count, self.rng))

    def scales(self, setting: Setting) -> Scales:
        squares = np.zeros(len(self.units) + 1)  # the last is for the columns without a scale
        squares[: len(setting.kinds)] = (self.units[: len(setting.kinds)] * setting.scales) ** 2
        return Scales(squares[self.sample.joint_groups], squares[self.sample.linear_groups])


def tune(
    sample: Sample, kernel: str | None, rng: np.random.Generator, tick: Tick = silent
) -> Tuned:
    """Choose the scales and the ridge, and the kernel too if it is None."""
    n, kinds, leave_out = len(sample.Y), sample.kinds, sample.leave_out
    if n < 3 or not len(kinds):
        gamma = (sample.joint_groups >= 0) / max(1, int(np.sum(sample.joint_groups >= 0)))
        scales = Scales(gamma, np.zeros(len(gamma)))
        return Tuned(kernel or FIRST_KERNEL, scales, 0.1, np.arange(n), sample.Y, [])
    # More rows of the same groups add little, so they are taken only where the fit is long anyway.
    is_grouped = leave_out.kind == "groups" and n < _USUAL_ROWS
    rows = telling_rows(sample, _FOLD_ROWS // (2 if is_grouped else 1), rng)
    dealer = _Dealer(sample, usual_units(sample, rows[:_RANDOM_BLOCK]), rng)

    setting = first_setting(kernel or FIRST_KERNEL, kinds[kinds == 0])
    by_fold: list[Setting] = []
    has_folds = could_overfit(n, len(setting.kinds), leave_out)
    if has_folds:
        folds = leave_out.folds(n, N_FOLDS, rng)
        setting, by_fold = cross_validate(
            rows, folds, leave_out.labels, dealer.blocks_of, setting, kinds
        )
        if leave_out.kind != "groups" and n > 2 * len(rows):
            by_fold = []  # most rows took no part, so little is left to correct
    else:
        setting = _on_random_blocks(dealer, setting)
    tick("a scale for each feature")

    if leave_out.kind == "rows":
        blocks = dealer.local(setting)
        best = _on_local_blocks(blocks, dealer, setting, has_folds, kernel is None)
    else:  # a row's neighbours are the very rows that are left out with it
        blocks = dealer.random(2 * _RANDOM_BLOCKS)
        best = assess(blocks, setting)
        if total_error(best) < _PRECISE * len(best.by_row):
            best = _finished(blocks, setting, has_folds, kernel is None)
    setting = best.setting if has_folds else pruned(sample, blocks, dealer.random(1)[0], best)
    tick(setting.kernel)

    unseen = [
        Unseen((folds == fold).nonzero()[0], dealer.scales(setting._replace(offsets=own.offsets)))
        for fold, own in enumerate(by_fold)
        if fold in folds
    ]
    rows, ridge = np.concatenate([block.rows for block in blocks]), math.exp(setting.log_ridge)
    return Tuned(setting.kernel, dealer.scales(setting), ridge, rows, best.residuals, unseen)


def _on_random_blocks(dealer: _Dealer, start: Setting) -> Setting:
    """The joint kernel alone, then with the linear part; again if a plain model does as well."""
    sample, n_steps = dealer.sample, round(_STEPS * dealer.effort)
    batches = _random_batches(dealer)
    # The mean of the last third of the steps is all that counts, so only their rows do.
    n_rows = n_steps * _RANDOM_BLOCK * _RANDOM_BLOCKS / 3
    n_rows = min(n_rows, independent_rows(len(sample.Y), sample.leave_out))
    blocks = dealer.random(2 * _RANDOM_BLOCKS)
    start = with_best_ridge(blocks[:_RANDOM_BLOCKS], start)

    # Step columns would take over a smooth effect at once, and leave the kernel none to find.
    # Under a weak prior, a column whose effect shows only at a much finer scale can get there.
    joint = descend_stochastically(batches, n_steps // 3, start, WEAK, n_rows)
    joint, plain = joint.for_kinds(sample.kinds), start.for_kinds(sample.kinds)
    tuned = assess(blocks, descend_stochastically(batches, n_steps, joint, USUAL, n_rows))
    tuned = _without_needless_spikes(blocks, tuned)
    alone = assess(blocks, tuned.setting.for_kinds(start.kinds))
    tuned = alone if is_as_good(alone, tuned) else tuned
    untuned = assess(blocks, plain)
    if total_error(tuned) < total_error(untuned):
        return tuned.setting
    again = descend_stochastically(batches, n_steps, plain, FIRM, n_rows)
    return min(tuned, assess(blocks, again), untuned, key=total_error).setting


def _random_batches(dealer: _Dealer) -> Iterator[list[Block]]:
    """Under time, one more block leaves out single rows.

    Forecasts alone say little of what happens between the dates, where new rows may lie too.
    """
    by_rows = replace(dealer, sample=dealer.sample._replace(leave_out=LeaveOut()))
    while True:
        more = by_rows.random(1) if dealer.sample.leave_out.kind == "time" else []
        yield dealer.random(_RANDOM_BLOCKS) + more


def _without_needless_spikes(blocks: list[Block], tuned: Errors) -> Errors:
    """Where the joint kernel is of little use, a descent may mute it by one very fine scale.

    A larger ridge does that too, and does not credit some column with the noise that it fits.
    """
    setting, is_joint = tuned.setting, tuned.setting.kinds == 0
    highest = np.where(is_joint, _SPIKE - setting.levels[0], np.inf)
    if (setting.offsets <= highest).all():
        return tuned
    flat = setting._replace(offsets=np.minimum(setting.offsets, highest))
    muted = flat._replace(log_ridge=flat.log_ridge + 1)
    rival = min(assess(blocks, flat), assess(blocks, muted), key=total_error)
    return tuned if standard_gain(tuned.by_row, rival.by_row) > CLEAR_GAIN else rival


def _on_local_blocks(
    blocks: list[Block], dealer: _Dealer, setting: Setting, has_folds: bool, chooses_kernel: bool
) -> Errors:
    """Go on from the best of three starts: the tuned one, a narrower one, and an untuned one.

    Structure that is too fine for random blocks passes there for noise, and shows only here.
    """
    tuned = assess(blocks, setting)
    untuned = first_setting(setting.kernel, setting.kinds)._replace(knee=setting.knee)
    rival = min(assess(blocks, setting.shifted(1.0)), assess(blocks, untuned), key=total_error)
    if standard_gain(rival.by_row, tuned.by_row) > CLEAR_GAIN:
        setting = rival.setting
    elif setting.log_ridge > math.log(_NOISY):
        return tuned

    if not has_folds:
        n_steps, n_rows = round(_STEPS * dealer.effort), len(tuned.by_row)
        batches = _mixed_batches(blocks, dealer)
        setting = descend_stochastically(batches, n_steps, setting, USUAL, n_rows, is_local=True)
    if has_folds or setting.log_ridge < math.log(_PRECISE):
        setting = _finished(blocks, setting, has_folds, chooses_kernel).setting
    elif chooses_kernel:
        setting = choose_smoothness(blocks, setting, None, CLEAR_GAIN).setting
    return assess(blocks, _narrow_enough(dealer.random(_RANDOM_BLOCKS), setting))


def _narrow_enough(random: list[Block], setting: Setting) -> Setting:
    """Narrow the kernel for as long as even random blocks, which are sparser, gain by it.

    A wide, smooth kernel fits each neighbourhood with a polynomial of its own. The final fit has
    one function for them all, and could be several times worse.
    """
    best = assess(random, setting)
    while True:
        narrower = assess(random, best.setting.shifted(0.25))
        if not is_clearly_better(narrower, best):
            return best.setting
        best = narrower


def _finished(
    blocks: list[Block], setting: Setting, has_folds: bool, chooses_kernel: bool
) -> Errors:
    """By L-BFGS on fixed blocks. Offsets that folds have learnt stay as they are."""
    strength = None if has_folds else USUAL
    best = descend(blocks, setting, SHORT_STEPS, strength, is_local=True)
    if chooses_kernel:
        # On few rows the blocks are much like the final fit, so they can be taken at their word.
        best = choose_smoothness(blocks, best.setting, strength, 0.0 if has_folds else CLEAR_GAIN)
    return descend(blocks, best.setting, SHORT_STEPS, strength, is_local=True)


def _mixed_batches(local: list[Block], dealer: _Dealer) -> Iterator[list[Block]]:
    """The random block keeps the scales fit for what lies between the neighbourhoods."""
    in_turn = itertools.cycle(local)
    while True:
        yield [*itertools.islice(in_turn, min(3, len(local))), *dealer.random(1, BLOCK_ROWS)]
