"""A callable kernel whose whole matrix fits in the cache, so that no entry is paid for twice."""

import threading
from functools import cached_property

import numpy as np

from .._utils.arrays import Floats, Indices, Precision, chunks
from .._utils.threads import running_in
from .gram import Gram
from .stored import PrecomputedGram, combine, gather

# A solver touches every row of a matrix this small, so nothing is gained by waiting.
_SMALL_SIZE = 1024
# Blocks that need only part of their rows are computed and forgotten, until together they reach
# this share of the matrix. A fit with few support vectors thus never pays for most rows.
_FORGOTTEN_SHARE = 0.2


class KnownRows:
    """The rows of a symmetric matrix that have been computed so far, in order of first use."""

    def __init__(self, base: Gram) -> None:
        self.base, n = base, base.size
        self._values, self._slot, self._n_known = np.empty((n, n)), np.full(n, -1), 0
        self._spare_entries = _FORGOTTEN_SHARE * n * n if n > _SMALL_SIZE else 0.0
        self._rows_per_call = min(max(16, n // 16), 128)
        self._owner, self._lock = running_in(), threading.Lock()

    def __reduce__(self) -> tuple[type["KnownRows"], tuple[Gram]]:
        return KnownRows, (self.base,)  # a copy for another process starts empty

    @cached_property
    def diagonal(self) -> Floats:
        rows = np.arange(self.base.size)
        if len(rows) > _SMALL_SIZE and self._n_known < len(rows):
            return self.base.diagonal
        self._learn(rows)
        return self._values[self._slot, rows]

    def _learn(self, rows: Indices) -> None:
        """Compute the rows that are new, except where they cross rows that are known."""
        if running_in() != self._owner:
            # A value's last bits can depend on the call that gave it. Threads would ask in no
            # fixed order, so the first of them completes the matrix, and fits stay repeatable.
            rows = np.arange(self.base.size)
        with self._lock:
            new = np.unique(rows[self._slot[rows] < 0])
            for part in chunks(len(new), self._rows_per_call):
                piece, first = new[part], self._n_known
                known, unknown = (self._slot >= 0).nonzero()[0], (self._slot < 0).nonzero()[0]
                block = self._values[first : first + len(piece)]
                block[:, unknown] = self.base.matrix(piece, unknown)
                block[:, known] = self._values[:first].take(piece, axis=1)[self._slot[known]].T
                self._slot[piece] = first + np.arange(len(piece))
                self._n_known += len(piece)

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        new_sources, new_targets = (rows[self._slot[rows] < 0] for rows in (sources, targets))
        n_missing = len(new_sources) * len(new_targets)
        if n_missing > self._spare_entries or running_in() != self._owner:
            self._learn(min(new_sources, new_targets, key=len))
        else:
            self._spare_entries -= n_missing

        slots, target_slots = self._slot[sources], self._slot[targets]
        held, missing = (slots >= 0).nonzero()[0], (slots < 0).nonzero()[0]
        is_held = target_slots >= 0
        if not (len(held) or is_held.any()):
            return self.base.fill(out, sources, targets)
        gather(self._values, slots[held], targets, out, held)
        for part in chunks(len(missing), self._rows_per_call):
            places, rows = missing[part], sources[missing[part]]
            out[np.ix_(places, is_held)] = self._values[np.ix_(target_slots[is_held], rows)].T
            out[np.ix_(places, ~is_held)] = self.base.matrix(rows, targets[~is_held])

    def combination(self, coef: Floats, rows: Indices) -> Floats:
        """coef @ K[rows, :]."""
        self._learn(rows)
        return combine(self._values, self._slot[rows], coef)


class RememberedGram(Gram):
    """Some rows and columns of a matrix of `KnownRows`, which every `take` of it shares."""

    work_per_entry = PrecomputedGram.work_per_entry  # solvers mostly meet entries again

    def __init__(self, known: KnownRows, rows: Indices | None = None) -> None:
        self._known, self._rows = known, np.arange(known.base.size) if rows is None else rows
        self.size = len(self._rows)

    @cached_property
    def diagonal(self) -> Floats:
        return self._known.diagonal[self._rows]

    def take(self, rows: Indices) -> Gram:
        return RememberedGram(self._known, self._rows[rows])

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        self._known.fill(out, self._rows[sources], self._rows[targets])

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        if 8 * len(targets) < self._known.base.size:  # whole rows would be mostly waste
            return super().product(coef, sources, targets)
        return self._known.combination(coef, self._rows[sources])[..., self._rows[targets]]
