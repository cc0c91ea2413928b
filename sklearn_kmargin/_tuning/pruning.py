"""Dropping the columns that do next to nothing, for which the final fit would pay in full."""

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Mask, row_squares
from .blocks import Block, Sample
from .descent import CLEAR_GAIN, standard_gain
from .folds import FEWEST_ROWS
from .objective import Errors, Setting, assess

# A column is faint if it adds under such a share of what the strongest of its part adds.
_FAINT_SHARES = (1e-2, 2e-3, 4e-4)
_NO_LOSS = 5e-3  # of the error


def is_as_good(cheaper: Errors, full: Errors) -> bool:
    """It takes evidence. Columns whose loss the blocks cannot measure may tell on more rows."""
    return standard_gain(cheaper.by_row, (1 + _NO_LOSS) * full.by_row) > CLEAR_GAIN


def pruned(sample: Sample, blocks: list[Block], random: Block, best: Errors) -> Setting:
    """`best` was reached on `blocks`. The `random` one shows the spread of the columns."""
    setting, n, groups = best.setting, len(best.setting.kinds), random.groups
    if sparse.issparse(sample.X):  # its columns share their scales
        return setting
    sizes = np.bincount(groups, random.squares / np.bincount(groups)[groups], n)[:n]
    sizes = sizes * (random.units[:n] * setting.scales) ** 2
    # About how many rows each column sets apart. Of a rare flag the blocks can say nothing.
    second, fourth = np.sum([(row_squares(b.X.T), row_squares(b.X.T**2)) for b in blocks], axis=0)
    n_rows = np.bincount(groups, (second**2 / (fourth + 1e-300))[random.columns], n)[:n]
    may_go = (n_rows > FEWEST_ROWS) & ~_shows_in_residuals(sample, blocks, best.residuals)[:n]
    for part in setting.kinds == 0, setting.kinds > 0:
        for share in _FAINT_SHARES:
            is_faint = part & may_go & (sizes < share * np.max(part * sizes))
            narrow = setting._replace(offsets=np.where(is_faint, -np.inf, setting.offsets))
            if not is_faint.any() or is_as_good(assess(blocks, narrow), best):
                setting = narrow
                break
    return setting


def _shows_in_residuals(sample: Sample, blocks: list[Block], residuals: Floats) -> Mask:
    """The linear part's scales whose columns explain twice what chance would.

    A main effect that is too weak for one block to learn still shows in all of them together.
    """
    parts = np.split(residuals, np.cumsum([len(block.rows) for block in blocks[:-1]], dtype=int))
    products = np.sum([b.X.T @ own for b, own in zip(blocks, parts, strict=True)], axis=0)
    chance = sum(row_squares(own) @ b.X**2 for b, own in zip(blocks, parts, strict=True))
    excess = row_squares(products) - 2 * chance
    return np.bincount(sample.linear_groups + 1, excess, len(sample.kinds) + 1)[1:] > 0
