"""The leverages of many small problems at once, as thousands of class pairs need."""

import numpy as np

from .._kernels import Gram
from .._solvers import Solutions
from .._utils.arrays import Floats, Indices, chunks
from .one_step import inverse_curvatures, is_gentle

# With more curved rows, a problem's own factor takes longer than the Python around it.
_MOST_ROWS = 96
# A ridge under this share of the kernel's diagonal needs the care of such a factor.
_LEAST_RIDGE = 1e-7


def _blocks(gram: Gram, rows: Indices) -> Floats:
    """The kernel matrix of each row of `rows`."""
    used, places = np.unique(rows, return_inverse=True)
    if len(used) > min(100 * len(rows) ** 0.5, 1500):  # calls are cheaper than unwanted values
        return np.array([gram.matrix(some, some) for some in rows])
    places = places.reshape(rows.shape)
    return gram.matrix(used, used)[places[:, :, None], places[:, None, :]]


def small_leverages(solutions: Solutions, tol: float) -> Floats:
    """Each entry's leverage under a smooth cost, or NaN in the problems that are left alone."""
    stack, gram = solutions.stack, solutions.stack.gram
    if len(stack) < 4 or not (gram.is_semidefinite and is_gentle(stack)):
        return np.full(len(stack.y), np.nan)
    ridge, prior = inverse_curvatures(solutions, tol), gram.diagonal[stack.members]
    is_curved = np.isfinite(ridge)
    sizes = stack.sums(is_curved.astype(np.int64))
    is_awkward = np.where(is_curved, ridge < _LEAST_RIDGE * prior, solutions.coef != 0)
    is_taken = solutions.is_regular & ~stack.any(is_awkward) & (sizes > 1) & (sizes <= _MOST_ROWS)
    leverage = np.where(stack.spread(is_taken), prior, np.nan)

    curved, firsts = is_curved.nonzero()[0], sizes.cumsum() - sizes
    for size in np.unique(sizes[is_taken]):
        starts, places = firsts[is_taken & (sizes == size)], np.arange(size)
        for part in chunks(len(starts), 2**18 / size**2):
            entries = curved[starts[part, None] + places]
            matrices = _blocks(gram, stack.members[entries])
            matrices[:, places, places] += ridge[entries]
            inverses = np.linalg.inv(matrices)
            diagonal, ones = inverses[:, places, places], inverses.sum(axis=2)
            if stack.fit_intercept:
                diagonal -= ones**2 / ones.sum(axis=1, keepdims=True)
            leverage[entries] = np.maximum(1 / diagonal.clip(min=1e-100) - ridge[entries], 0)
    return leverage
