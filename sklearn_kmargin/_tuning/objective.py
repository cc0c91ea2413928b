"""Left-out error of kernel ridge regression on blocks of rows, and its gradient in every scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .._utils.parallel import run_each
from . import _block
from .blocks import Block

# From rough to smooth.
KERNELS = ("matern12", "matern32", "matern52", "rbf")
# Up to this bound on a block's condition number, float32 leaves the error right to about 1e-5.
_FLOAT32_CONDITION = 1e5
_PROBES = 32  # and two for each target


class Setting(NamedTuple):
    """A column is multiplied by exp(the level of its group's kind + its group's offset).

    Kind 0 is the joint kernel, where that factor is the root of gamma. The others are the linear
    part, whose weights are that factor squared, in units of the ridge.
    """

    kernel: str
    log_ridge: float
    levels: Floats
    offsets: Floats
    kinds: Indices
    # A row's error grows as its square up to about this value, and linearly beyond.
    knee: float = math.inf

    @property
    def scales(self) -> Floats:
        return np.exp(
            self.levels[self.kinds] + self.offsets + (self.kinds > 0) * self.log_ridge / 2
        )

    def for_kinds(self, kinds: Indices) -> "Setting":
        """With only the first scales, or with further ones at their usual values."""
        levels = np.pad(self.levels, (0, len(kinds)))[: kinds.max(initial=0) + 1]
        offsets = np.pad(self.offsets, (0, len(kinds)))[: len(kinds)]
        return self._replace(levels=levels, offsets=offsets, kinds=kinds)

    def shifted(self, level: float, log_ridge: float = 0.0) -> "Setting":
        """With the joint kernel narrower by the factor exp(level)."""
        levels = np.r_[self.levels[0] + level, self.levels[1:]]
        return self._replace(levels=levels, log_ridge=self.log_ridge + log_ridge)

    def at(self, point: Floats) -> "Setting":
        cut = 1 + len(self.levels)
        return Setting(self.kernel, point[0], point[1:cut], point[cut:], self.kinds, self.knee)

    @property
    def point(self) -> Floats:
        return np.concatenate([[self.log_ridge], self.levels, self.offsets])


class Errors(NamedTuple):
    setting: Setting
    residuals: Floats
    by_row: Floats  # weighted squares
    gradient: Floats  # of their sum, by the setting's point


def total_error(errors: Errors) -> float:
    return float(errors.by_row.sum())


def _block_errors(block: Block, setting: Setting, with_gradient: bool) -> Errors:
    (n, t), d, ridge = block.Y.shape, block.n_joint, math.exp(setting.log_ridge)
    groups = block.groups if setting.kinds.any() else block.groups[:d]  # the joint kernel alone
    scales = (block.units[: len(setting.kinds)] * setting.scales)[groups]
    trace = n + block.squares[d : len(groups)] @ scales[d:] ** 2
    dtype = np.float32 if trace * block.weight.max() < _FLOAT32_CONDITION * ridge else np.float64
    how = KERNELS.index(setting.kernel), setting.knee, with_gradient * (_PROBES + 2 * t)
    room = np.empty((3, n, n), dtype)
    while not (found := _block.block_errors(block, scales, ridge, *how, room)):
        ridge = 10 * ridge + 1e-12  # rounding outweighed the noise of some heavy row
    residuals, by_row, by_scales, by_ridge = found
    by_offsets = np.bincount(groups, by_scales, len(setting.kinds))
    by_levels = np.bincount(setting.kinds, by_offsets, len(setting.levels))
    gradient = np.concatenate([[by_ridge + by_scales[d:].sum() / 2], by_levels, by_offsets])
    return Errors(setting, residuals, by_row, gradient)


def assess(blocks: Sequence[Block], setting: Setting, *, with_gradient: bool = False) -> Errors:
    """The errors of all blocks, with the rows in the blocks' order."""
    parts = run_each(lambda block: _block_errors(block, setting, with_gradient), blocks)
    _, residuals, by_row, gradients = zip(*parts, strict=True)
    return Errors(setting, np.concatenate(residuals), np.concatenate(by_row), np.sum(gradients, 0))
