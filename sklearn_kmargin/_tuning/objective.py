"""Leave-one-out error of kernel ridge regression on blocks of rows, and its gradient.

With B the map from targets to coefficients, a row's leave-one-out residual is its coefficient over
its diagonal entry of B. The derivative of the error by the kernel matrix follows from B as well,
so one factorisation gives the gradient in all scales (Rasmussen and Williams, "Gaussian Processes
for Machine Learning", section 5.4.2).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, row_squares
from .._utils.linalg import add_to_diagonal
from .._utils.parallel import run_each
from . import _block
from .blocks import Block

# From rough to smooth.
KERNELS = ("matern12", "matern32", "matern52", "rbf")


class Setting(NamedTuple):
    """A column is multiplied by exp(level + the offset of its group), the root of its gamma."""

    kernel: str
    level: float
    log_ridge: float
    offsets: Floats
    # A row's error grows as its square up to about this value, and linearly beyond.
    knee: float = math.inf


class Errors(NamedTuple):
    residuals: Floats
    by_row: Floats  # weighted squares
    # The derivatives of their sum.
    by_offsets: Floats
    by_log_ridge: float


def block_errors(block: Block, setting: Setting, with_gradient: bool = True) -> Errors:
    n = len(block.Y)
    scaled = block.X * np.exp(setting.level + setting.offsets[block.groups])
    inverse, slope, work = np.empty((3, n, n))
    noise = np.exp(setting.log_ridge) / block.weight
    while True:
        _block.fill_kernel(scaled, KERNELS.index(setting.kernel), inverse, slope)
        add_to_diagonal(inverse, noise)
        if _block.invert_with_intercept(inverse):
            break
        noise = 10 * noise + 1e-12  # rounding outweighed the noise of some heavy row
    diagonal = np.maximum(inverse.diagonal(), 1e-300)[:, None]
    coef = inverse @ block.Y
    residuals = coef / diagonal
    if block.has_classes:
        residuals[residuals * block.Y < 0] = 0  # beyond the margin
    squares = row_squares(residuals)
    softening = np.sqrt(1 + squares / setting.knee)
    by_row = 2 * block.weight * squares / (1 + softening)
    if not with_gradient:
        return Errors(residuals, by_row, np.zeros(len(setting.offsets)), 0.0)

    shares = block.weight / softening / diagonal[:, 0]
    factors, left = np.sqrt(shares * squares), inverse @ (shares[:, None] * residuals)
    by_noise, pull = _block.pull_on_columns(inverse, factors, left, coef, slope, scaled, work)
    by_offsets = np.bincount(block.groups, 2 * pull, len(setting.offsets))
    return Errors(residuals, by_row, by_offsets, float(by_noise @ noise))


def errors(blocks: Sequence[Block], setting: Setting, with_gradient: bool = True) -> Errors:
    """The errors of all blocks, with the rows in the blocks' order."""
    parts = run_each(lambda block: block_errors(block, setting, with_gradient), blocks)
    residuals, by_row, by_offsets, by_log_ridge = zip(*parts, strict=True)
    slopes = np.sum(by_offsets, axis=0), sum(by_log_ridge)
    return Errors(np.concatenate(residuals), np.concatenate(by_row), *slopes)
