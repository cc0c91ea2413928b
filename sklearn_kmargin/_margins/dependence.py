"""Which rows' kernel functions are combinations of others', so that coefficients can be traded."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._kernels import Gram
from .._solvers import Stack
from .._utils import linalg
from .._utils.arrays import Floats, Indices, Mask, row_squares
from .._utils.partition import greatest
from .centring import definite_form

# The rank of a larger block costs too much to find.
_RANK_TEST_ROWS = 2000
_PIVOTS_PER_CALL = 1024


def spanning(block: Floats, fit_intercept: bool) -> Indices:
    """Independent rows of a kernel block that span all of its rows, in ascending order."""
    if not len(block):
        return np.empty(0, np.int64)
    lift = (block.diagonal().mean() or 1.0) if fit_intercept else 0.0
    remainder = block.diagonal() + lift
    tol = 1e-11 * max(remainder.max(), 0)
    # Mostly all of them are needed, which a factor without pivots shows several times sooner.
    linalg.add_to_diagonal(lowered := block + lift, -tol)
    if linalg.cholesky(lowered):
        return np.arange(len(block))
    if len(block) <= _PIVOTS_PER_CALL:
        _, pivots, rank, _ = dpstrf(block + lift, tol=tol)
        return np.sort(pivots[:rank]).astype(np.int64) - 1
    # One call would hold up Ctrl-C, so the rows with most left to explain go a panel at a time.
    factor, rank, is_pivot = lowered, 0, np.zeros(len(block), bool)
    while (top := remainder.max()) > tol:
        panel = greatest(remainder, _PIVOTS_PER_CALL // 4)
        columns = np.ascontiguousarray(block[panel].T) + lift
        linalg.add_product(columns, factor[:, :rank], factor[panel, :rank], -1.0, transpose_b=True)
        corner, order, count, _ = dpstrf(columns[panel], tol=max(tol, 1e-3 * top), lower=True)
        if not count:
            break
        order = order[:count] - 1
        new = linalg.whiten(
            columns.take(order, axis=1), np.array(corner[:count, :count], order="C")
        )
        factor[:, rank : rank + count], is_pivot[panel[order]] = new, True
        remainder, rank = np.where(is_pivot, 0, remainder - row_squares(new)), rank + count
    return is_pivot.nonzero()[0]


def irreplaceable_entries(stack: Stack, among: Mask) -> Mask:
    """`irreplaceable` within each problem of a stack."""
    found, entries = np.zeros(len(among), bool), among.nonzero()[0]
    members, is_used = stack.members[entries], np.zeros(stack.gram.size, bool)
    is_used[members] = True
    if (labels := stack.gram.copy_labels(is_used.nonzero()[0])) is not None:
        if labels.max(initial=-1) + 1 == len(labels):
            return among
        problem = np.searchsorted(stack.bounds, entries, side="right")
        keys = problem * len(labels) + labels[is_used.cumsum()[members] - 1]
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        found[entries[firsts[counts == 1]]] = True
        return found
    gram = definite_form(stack.gram, stack.fit_intercept)
    is_plain = stack.plainly_independent(among)
    found = among & stack.spread(is_plain)
    for index in (stack.any(among) & ~is_plain).nonzero()[0].tolist():
        entries = stack.bounds[index] + among[stack.part(index)].nonzero()[0]
        kept = irreplaceable(gram, stack.members[entries], stack.fit_intercept)
        found[entries[kept]] = True
    return found


def irreplaceable(gram: Gram, rows: Indices, fit_intercept: bool) -> Indices:
    """The positions of those `rows` that are known not to be combinations of the others."""
    if _are_independent(gram, rows, fit_intercept):
        return np.arange(len(rows))
    # Mostly a few copies are to blame, and copies agree on a random function.
    coef = np.random.default_rng(0).random(len(rows)) / len(rows)
    values = gram.product(coef, rows, rows)
    order = np.argsort(values)
    is_new = np.diff(values[order], prepend=-np.inf) > 1e-14 * gram.largest_entry
    if is_new.all() or not _are_independent(gram, rows[order[is_new]], fit_intercept):
        return rows[:0]
    return order[is_new & np.append(is_new[1:], True)]


def _are_independent(gram: Gram, rows: Indices, fit_intercept: bool) -> bool:
    if not len(rows):
        return True
    if len(rows) > min(_RANK_TEST_ROWS, gram.features.rank + 1 if gram.features else len(rows)):
        return False
    return len(spanning(gram.matrix(rows, rows), fit_intercept)) == len(rows)
