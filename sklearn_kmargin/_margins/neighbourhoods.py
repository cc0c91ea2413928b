"""Cells of similar rows, each with the rows around it, found from kernel values alone.

Rows go to the most similar of some random centres, and crowded cells are split again. Each cell
inherits only the part of its parent's surroundings that lies near it, which keeps the work linear.
"""

from collections.abc import Iterator

import numpy as np

from .._kernels import Gram
from .._utils.arrays import Floats, Indices, Precision, chunks

_MOST_CENTRES = 256
# A row that is less similar than this to every centre has no cell yet. Its neighbours, whose
# similarity has not underflowed either, can then still find it.
_FAINT = 1e-200


def greatest(values: Floats, count: int) -> Indices:
    """The positions of the `count` greatest values, in no order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(-values, count)[:count]


def _lengths(diagonal: Floats) -> Floats:
    return np.sqrt(np.maximum(np.abs(diagonal), 1e-100))


def cosines(gram: Gram, rows: Indices, others: Indices, dtype: Precision) -> Floats:
    """Between rows in the kernel's space; in float32 only where the kernel allows it."""
    values = gram.matrix(rows, others, dtype if gram.allows_single else np.float64)
    own, theirs = gram.diagonal[rows], gram.diagonal[others]
    if (own != 1).any() or (theirs != 1).any():
        values /= _lengths(own)[:, None]
        values /= _lengths(theirs)
    return values


def neighbourhoods(
    gram: Gram, rows: Indices, others: Indices, size: int, n_around: int, rng: np.random.Generator
) -> Iterator[tuple[Indices, Indices]]:
    """Cells of about `size` of the `rows`, each with up to `n_around` of the `others` near it."""
    lengths = _lengths(gram.diagonal)

    def similarity(centres: Indices, targets: Indices) -> Floats:
        return np.abs(cosines(gram, centres, targets, np.float64))

    def nearest(centres: Indices, targets: Indices) -> tuple[Indices, Floats]:
        """Each target's centre, which is one past the last if it has none, and how near it is."""
        owner, best = np.empty(len(targets), np.int64), np.empty(len(targets))
        for part in chunks(len(targets), 2**17 / len(centres)):
            values = similarity(centres, targets[part])
            owner[part], best[part] = values.argmax(axis=0), values.max(axis=0)
        return np.where(best < _FAINT, len(centres), owner), best

    def split(cell: Indices, around: Indices) -> Iterator[tuple[Indices, Indices]]:
        centres = rng.choice(cell, min(-(-len(cell) // size), _MOST_CENTRES), replace=False)
        owner, best = nearest(centres, cell)
        sizes = np.bincount(owner, minlength=len(centres) + 1)
        if sizes.max() > 0.9 * len(cell):  # the rows are all alike, or all unlike
            for half in np.array_split(cell[np.argsort(best, kind="stable")], 2):
                yield half, around
            return
        # A small cell costs nearly as much as a full one.
        is_kept = sizes[:-1] >= size // 3
        if not is_kept.all() and np.count_nonzero(is_kept) > 1:
            centres = centres[is_kept]
            owner, _ = nearest(centres, cell)
        home, best = nearest(centres, around)
        n_at_home = np.bincount(home, minlength=len(centres) + 1)
        for part in chunks(len(centres), 2**19 / len(around)):
            closeness = similarity(centres[part], around) / np.maximum(best, _FAINT)
            for index, values in enumerate(closeness, part.start):
                count = max(n_around, 3 * n_at_home[index])
                yield cell[owner == index], around[greatest(values, count)]
        yield cell[owner == len(centres)], around[greatest(-best, n_around + 2 * n_at_home[-1])]

    pending = [(rows, others)] if len(rows) else []
    while pending:
        cell, around = pending.pop()
        if len(cell) > 2 * size:
            pending += (child for child in split(cell, around) if len(child[0]))
        elif len(around) > n_around:
            closeness = gram.product(1 / lengths[cell], cell, around) / lengths[around]
            yield cell, around[greatest(np.abs(closeness), n_around)]
        else:
            yield cell, around
