"""The one rule that says whether Newton steps can stand in for refits: refit a few, and compare.

A step errs roughly in proportion to how far it moves the left-out values. So the few are drawn in
proportion to that, and their errors are scaled up to the others.
"""

from collections.abc import Callable

import numpy as np

from .._utils.arrays import Floats, Indices

# The share of a typical residual by which left-out values may be off, as root mean squares.
_ACCURACY = 0.05


def in_proportion(sizes: Floats, count: int) -> Indices:
    """`count` positions, at equal steps through the sum of the `sizes`. Large ones may repeat."""
    order = np.argsort(sizes, kind="stable")
    totals = sizes[order].cumsum()
    return order[totals.searchsorted((np.arange(count) + 0.5) / count * totals[-1])]


def still_doubtful(
    moves: Floats,
    refit: Callable[[Indices], Floats],
    residuals: Callable[[], float],
    n_checks: int,
) -> Indices:
    """No positions if the checks pass. Otherwise all that are left, the most doubtful first.

    All sizes are sums of squares. `moves` has each step's, `refit` replaces some steps and returns
    their errors, and `residuals` measures the values as they stand.
    """
    if moves.sum() <= _ACCURACY**2 * residuals():
        return np.empty(0, np.int64)
    sample, repeats = np.unique(in_proportion(moves, n_checks), return_counts=True)
    share = np.average(refit(sample) / moves[sample], weights=repeats)
    others = np.delete(np.arange(len(moves)), sample)
    if share * moves[others].sum() <= _ACCURACY**2 * residuals():
        return others[:0]
    return others[np.argsort(-moves[others], kind="stable")]
