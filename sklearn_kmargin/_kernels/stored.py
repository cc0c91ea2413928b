"""Gram matrices whose values are looked up: precomputed, from a callable, or cached."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from .._utils import linalg, memory
from .._utils.arrays import Floats, Indices, Matrix, Precision, chunks
from .._utils.threads import WORK_PER_CALL, memory_share, thread_count
from . import _arrays
from ._tiles import Block
from .fused import FusedGram
from .gram import BLOCK_ENTRIES, Gram


def gather(matrix: Floats, rows: Indices, columns: Indices, out: Floats, into: Indices) -> None:
    """Copy matrix[rows][:, columns] to the leading columns of out[into]."""
    if not len(columns):
        return
    columns = np.ascontiguousarray(columns)
    for part in chunks(len(rows), WORK_PER_CALL / 40 / len(columns)):
        n_threads = thread_count(40 * len(rows) * len(columns))
        _arrays.gather(matrix, rows[part], columns, out, into[part], n_threads)


def combine(matrix: Floats, rows: Indices, coef: Floats) -> Floats:
    """coef @ matrix[rows], summed in float64."""
    total = np.zeros((*coef.shape[:-1], matrix.shape[1]))
    if coef.ndim > 1:
        for part in chunks(len(rows), max(32, BLOCK_ENTRIES / matrix.shape[1])):
            block = matrix[rows[part]].astype(np.float64, copy=False)
            linalg.add_product(total, np.ascontiguousarray(coef[:, part], np.float64), block)
        return total
    coef = np.ascontiguousarray(coef)
    for part in chunks(len(rows), WORK_PER_CALL / 10 / len(total)):
        n_threads = thread_count(10 * len(rows) * len(total))
        total += _arrays.combine_rows(matrix, rows[part], coef[part], n_threads)
    return total


class PrecomputedGram(Gram):
    """Some rows and columns of the caller's matrix, which is not copied."""

    work_per_entry = 10.0

    def __init__(self, values: Floats, rows: Indices | None = None) -> None:
        self._values = values.T if values.flags.f_contiguous else np.ascontiguousarray(values)
        self._rows = np.arange(len(values)) if rows is None else rows
        self.size = len(self._rows)

    @cached_property
    def diagonal(self) -> Floats:
        return self._values[self._rows, self._rows].astype(np.float64)

    def take(self, rows: Indices) -> Gram:
        return PrecomputedGram(self._values, self._rows[rows])

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        into = np.arange(len(sources))
        gather(self._values, self._rows[sources], self._rows[targets], out, into)

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        if 8 * len(targets) < len(self._values):
            return super().product(coef, sources, targets)
        return combine(self._values, self._rows[sources], coef)[..., self._rows[targets]]


def call_kernel(function: Callable[..., Matrix], X: Matrix, Z: Matrix) -> Floats:
    """A user's k(X, Z), checked."""
    try:
        values = function(X, Z)
    except Exception as error:
        error.add_note(
            f"This error arose inside the kernel callable, which was given {_described(X)} and "
            f"{_described(Z)}. These may differ from the rows that you passed: integers and "
            "booleans arrive as int64 (in cells, as float64), data frames and lists as NumPy "
            "arrays, sparse matrices in CSR form, and the rows come in pieces and in any order. If "
            "the callable needs another type, convert inside it, as in A.astype(np.uint8)."
        )
        raise
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
    if values.shape != (X.shape[0], Z.shape[0]):
        raise ValueError(
            f"The kernel callable must return a matrix of shape {(X.shape[0], Z.shape[0])}, one "
            f"value for each pair of rows, but returned shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel callable returned NaN or infinity.")
    return values


def _described(rows: Matrix) -> str:
    return f"{type(rows).__name__} of shape {rows.shape} and dtype {rows.dtype}"


class CallableGram(Gram):
    """A user's function between the rows of X and those of Z, called anew for every block."""

    work_per_entry = 500.0

    def __init__(self, function: Callable[..., Matrix], X: Matrix, Z: Matrix = None) -> None:
        self._function, self._sources, self._targets = function, X, X if Z is None else Z
        self.size = X.shape[0]

    @cached_property
    def diagonal(self) -> Floats:
        rows = np.arange(self.size)
        return np.concatenate(
            [self.matrix(rows[part], rows[part]).diagonal() for part in chunks(self.size, 64)]
        )

    def take(self, rows: Indices) -> Gram:
        return CallableGram(self._function, self._sources[rows])

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        Z = self._targets[targets]
        for part in chunks(len(sources), 4 * BLOCK_ENTRIES / len(targets)):
            values = call_kernel(self._function, Z, self._sources[sources[part]])
            out[part, : len(targets)] = values.T


def room_for_cache(wanted: float, cache_bytes: float) -> float:
    """How many of the `wanted` bytes to take. A cache is optional, and leaves most room free."""
    n_bytes = min(wanted, cache_bytes * memory_share())
    if memory.fits_in_memory(3 * n_bytes / memory_share()):
        return n_bytes
    return memory.available_memory() * memory_share() / 3


class CachedGram(Gram):
    """Keeps whole rows of a costly kernel, as they are first used, while there is room.

    Rows are not evicted: solvers sweep through the support vectors again and again, and under
    such sweeps a cache that evicts its oldest rows never hits.
    """

    def __init__(self, base: Gram, n_bytes: float) -> None:
        self._base, self._n_bytes = base, n_bytes
        self.size, self.work_per_entry = base.size, base.work_per_entry
        self.allows_single, self.is_semidefinite = base.allows_single, base.is_semidefinite
        self._dtype: Precision = np.float32 if base.allows_single else np.float64
        self._slot = np.full(self.size, -1)
        self._n_stored = 0

    @cached_property
    def _store(self) -> Floats:
        row_bytes = self.size * np.dtype(self._dtype).itemsize
        capacity = int(room_for_cache(self.size * row_bytes, self._n_bytes) / row_bytes)
        return np.empty((capacity, self.size), self._dtype)

    @property
    def diagonal(self) -> Floats:
        return self._base.diagonal

    @property
    def points(self) -> Matrix | None:
        return self._base.points

    def take(self, rows: Indices) -> Gram:
        return CachedGram(self._base.take(rows), self._n_bytes)

    @property
    def largest_entry(self) -> float:
        return self._base.largest_entry

    @property
    def single_noise(self) -> Floats:
        return self._base.single_noise

    def copy_labels(self, rows: Indices) -> Indices | None:
        return self._base.copy_labels(rows)

    def _serves(self, dtype: object) -> bool:
        """Whether the stored values are precise enough for a request in this precision."""
        return self._dtype is np.float64 or dtype == np.float32

    def _admit(self, rows: Indices) -> None:
        first = self._n_stored
        new = rows[self._slot[rows] < 0][: len(self._store) - first]
        if len(new) == self.size:
            new = np.arange(self.size)  # in this order, the base can use the matrix's symmetry
        if len(new):
            self._base.fill(self._store[first : first + len(new)], new, np.arange(self.size))
            self._slot[new] = first + np.arange(len(new))
            self._n_stored += len(new)

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        if not self._serves(out.dtype):
            return self._base.fill(out, sources, targets)
        slots = self._slot[sources]
        held, missing = (slots >= 0).nonzero()[0], (slots < 0).nonzero()[0]
        if not len(held):
            return self._base.fill(out, sources, targets)
        gather(self._store, slots[held], targets, out, held)
        out[missing, : len(targets)] = self._base.matrix(sources[missing], targets, self._dtype)

    def block(self, rows: Indices, dtype: Precision) -> Block:
        if len(rows) == self.size and self._serves(dtype):
            self._admit(rows)
        return super().block(rows, dtype)

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        if not self._serves(dtype):
            return self._base.product(coef, sources, targets, dtype)
        self._admit(sources)
        slots = self._slot[sources]
        held = slots >= 0
        total = combine(self._store, slots[held], coef[..., held])[..., targets]
        return total + self._base.product(coef[..., ~held], sources[~held], targets, dtype)

    def symmetric_product(
        self, coef: Floats, rows: Indices, dtype: Precision = np.float64
    ) -> Floats:
        # Tiles compute half of a symmetric matrix, so a cache saves nothing until it holds more.
        is_held = self._serves(dtype) and 2 * len(self._store) > len(rows)
        if is_held or not isinstance(self._base, FusedGram):
            return self.product(coef, rows, rows, dtype)
        return self._base.symmetric_product(coef, rows, dtype)
