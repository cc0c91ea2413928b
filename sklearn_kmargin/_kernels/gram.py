"""The Gram matrix as an operator, which is never asked for more than a block at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._utils.arrays import Floats, Indices, Mask, Matrix, Precision, chunks, largest
from ._tiles import Block

if TYPE_CHECKING:
    from .features import Features

# Entries in the temporary blocks of a product that has to store its kernel values.
BLOCK_ENTRIES = 2**17

EVERY = slice(None)
Errand = Callable[[], object]


class Gram(ABC):
    """K[source, target], addressed by arrays of row indices.

    "Single" means float32 throughout. A caller who passes that dtype permits float32 arithmetic,
    which is used where `allows_single`; `single_error` then estimates the error.
    """

    size: int
    work_per_entry: float = 30.0  # arithmetic operations, roughly
    allows_single = False
    overlaps_errands = False  # whether other threads go on with `product_beside` meanwhile
    is_semidefinite = False  # True only where the kernel's formula guarantees it
    features: "Features | None" = None  # an explicit map with K = Phi @ Phi.T, if there is one

    @property
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @property
    def largest_entry(self) -> float:
        """A bound on the size of any entry."""
        return largest(self.diagonal)

    @property
    def linear_part(self) -> "Features | None":
        """Phi, if this matrix is that of `joint_part` plus Phi @ Phi.T."""
        return None

    @property
    def sparse_rows(self) -> Matrix | None:
        """A CSR matrix R with K = R @ R.T, if the rows are held that way."""
        return None

    @property
    def points(self) -> Matrix | None:
        """Coordinates, dense or CSR, in which near rows are those that the kernel finds alike."""
        return None

    @property
    def joint_part(self) -> "Gram":
        """The matrix without its linear part. It is the one that says which rows are near."""
        return self

    @abstractmethod
    def take(self, rows: Indices) -> "Gram":
        """The Gram matrix of some rows."""

    @abstractmethod
    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        """Write K[sources, targets] into the leading columns of a C-contiguous array."""

    def matrix(self, sources: Indices, targets: Indices, dtype: Precision = np.float64) -> Floats:
        out = np.empty((len(sources), len(targets)), dtype)
        if out.size:
            self.fill(out, sources, targets)
        return out

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        """coef @ K[sources, targets], summed in float64. `coef` is a vector or a matrix."""
        out = np.zeros((*coef.shape[:-1], len(targets)))
        for right in chunks(len(targets), max(512, BLOCK_ENTRIES / max(len(sources), 1))):
            for left in chunks(len(sources), BLOCK_ENTRIES / (right.stop - right.start)):
                out[..., right] += coef[..., left] @ self.matrix(sources[left], targets[right])
        return out

    def product_beside(
        self, errand: Errand, coef: Floats, sources: Indices, targets: Indices, dtype: Precision
    ) -> Floats:
        """`product`, during which one thread calls `errand`. The product must not be empty."""
        errand()
        return self.product(coef, sources, targets, dtype)

    def symmetric_product(
        self, coef: Floats, rows: Indices, dtype: Precision = np.float64
    ) -> Floats:
        """coef @ K[rows, rows], which may cost half of `product`. `coef` may be a matrix."""
        return self.product(coef, rows, rows, dtype)

    def apply(self, coef: Floats, targets: Indices, dtype: Precision = np.float64) -> Floats:
        """coef @ K[:, targets], for a full-length vector whose zeros are skipped."""
        sources = (coef != 0).nonzero()[0]  # NumPy scans a mask much faster than floats
        return self.product(coef[sources], sources, targets, dtype)

    def block(self, rows: Indices, dtype: Precision) -> Block:
        """K[rows, rows] in the padded layout that the compiled solvers read."""
        block = Block(len(rows), dtype)
        block.values[:, len(rows) :] = 0
        self.fill(block.values, rows, rows)
        return block

    @property
    def single_noise(self) -> Floats:
        """The error that float32 makes in each source's entries."""
        return np.zeros(self.size)

    def single_error(self, coef: Floats, sources: Indices | slice = EVERY) -> float:
        """A generous estimate of the largest error in `product(coef, sources, ..., float32)`."""
        noise = coef * self.single_noise[sources]
        return math.sqrt(np.einsum("...i,...i->...", noise, noise).max())

    def single_sources(self, coef: Floats, error: float) -> Mask:
        """As many sources as may be taken in float32 while `single_error` stays under `error`."""
        return np.zeros(self.size, bool)

    def copy_labels(self, rows: Indices) -> Indices | None:
        """A label for each row, shared by its copies, or None.

        Only kernels that are strictly positive definite give labels. For them, rows with
        different labels are linearly independent, which spares the caller a rank test.
        """
        return None


class ShiftedGram(Gram):
    """K + shift * I, which makes an indefinite kernel's problem convex."""

    def __init__(self, base: Gram, shift: float) -> None:
        self.base, self.shift = base, shift
        self.size, self.work_per_entry = base.size, base.work_per_entry

    @property
    def diagonal(self) -> Floats:
        return self.base.diagonal + self.shift

    def take(self, rows: Indices) -> Gram:
        return ShiftedGram(self.base.take(rows), self.shift)

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        self.base.fill(out, sources, targets)
        _, left, right = np.intersect1d(sources, targets, return_indices=True)
        out[left, right] += self.shift

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        spread = np.zeros((*coef.shape[:-1], self.size))
        spread[..., sources] = coef
        return self.base.product(coef, sources, targets) + self.shift * spread[..., targets]
