"""Left-out error of kernel ridge regression on blocks of rows, and its gradient in every scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .._utils.arrays import Floats, Indices, row_squares
from .._utils.linalg import add_to_diagonal
from .._utils.parallel import run_each
from . import _block
from .blocks import Block
from .residuals import left_out_residuals

# From rough to smooth.
KERNELS = ("matern12", "matern32", "matern52", "rbf")
# Up to this bound on a block's condition number, float32 leaves the error right to about 1e-5.
_FLOAT32_CONDITION = 1e5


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

    def extended(self, kinds: Indices) -> "Setting":
        """With further scales, at their usual values."""
        levels = np.pad(self.levels, (0, kinds.max() + 1 - len(self.levels)))
        offsets = np.pad(self.offsets, (0, len(kinds) - len(self.kinds)))
        return self._replace(levels=levels, offsets=offsets, kinds=kinds)


class Errors(NamedTuple):
    residuals: Floats
    by_row: Floats  # weighted squares
    # The derivatives of their sum.
    by_offsets: Floats
    by_log_ridge: float


def block_errors(block: Block, setting: Setting, with_gradient: bool = True) -> Errors:
    n, scales = len(block.Y), setting.scales
    joint = block.joint * scales[block.joint_groups]
    if not setting.kinds.any():  # the joint kernel alone
        block = block._replace(
            linear=block.linear[:, :0], linear_squares=np.empty(0), linear_groups=setting.kinds[:0]
        )
    linear_scales = scales[block.linear_groups]
    noise = np.exp(setting.log_ridge) / block.weight
    trace = n + block.linear_squares @ linear_scales**2
    dtype = np.float32 if trace < _FLOAT32_CONDITION * noise.min() else np.float64
    linear = np.multiply(block.linear, linear_scales, dtype=dtype)
    matrix, slope = np.empty((2, n, n), dtype)
    while True:
        _block.fill_kernel(joint, linear, KERNELS.index(setting.kernel), matrix, slope)
        add_to_diagonal(matrix, noise)
        try:
            found, chain = left_out_residuals(matrix, block.Y.astype(dtype), block.leave_out)
            break
        except LinAlgError:
            noise = 10 * noise + 1e-12  # rounding outweighed the noise of some heavy row
    residuals = np.where(block.is_scored[:, None], found, np.float64(0))
    if block.has_classes:
        residuals[residuals * block.Y < 0] = 0  # beyond the margin
    squares = row_squares(residuals)
    softening = np.sqrt(1 + squares / setting.knee)
    by_row = 2 * block.weight * squares / (1 + softening)
    if not with_gradient:
        return Errors(residuals, by_row, np.zeros(len(scales)), 0.0)

    factors = chain(((block.weight / softening)[:, None] * residuals).astype(dtype))
    squared, left, right = map(np.ascontiguousarray, factors)
    by_noise, by_joint, by_linear = _block.column_gradients(
        squared, left, right, slope, joint.astype(dtype), linear
    )
    groups = np.concatenate([block.joint_groups, block.linear_groups])
    by_offsets = np.bincount(groups, 2 * np.concatenate([by_joint, by_linear]), len(scales))
    return Errors(residuals, by_row, by_offsets, float(by_noise @ noise + by_linear.sum()))


def errors(blocks: Sequence[Block], setting: Setting, with_gradient: bool = True) -> Errors:
    """The errors of all blocks, with the rows in the blocks' order."""
    parts = run_each(lambda block: block_errors(block, setting, with_gradient), blocks)
    residuals, by_row, by_offsets, by_log_ridge = zip(*parts, strict=True)
    slopes = np.sum(by_offsets, axis=0), sum(by_log_ridge)
    return Errors(np.concatenate(residuals), np.concatenate(by_row), *slopes)
