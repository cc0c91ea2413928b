"""A conditionally positive definite kernel, made positive semi-definite."""

import numpy as np

from .._utils.arrays import Floats, Indices, Precision
from .gram import Gram


class CentredGram(Gram):
    """K[i, j] - offsets[i] - offsets[j].

    Coefficients that sum to zero give the same function as with K itself, less the constant
    ``coef @ offsets``. So with an intercept, the fit is that of K.
    """

    def __init__(self, base: Gram, offsets: Floats, middle: Indices | None = None) -> None:
        self.base, self.offsets, self._middle = base, offsets, middle
        self.size, self.work_per_entry = base.size, base.work_per_entry

    @classmethod
    def around(cls, base: Gram, rows: Indices) -> "CentredGram":
        """The kernel whose feature space has its origin at the mean of these rows."""
        means = base.product(np.full(len(rows), 1 / len(rows)), rows, np.arange(base.size))
        return cls(base, means - means[rows].mean() / 2, rows)

    def extended(self, base: Gram, places: Indices) -> "CentredGram":
        """A larger matrix, which has our rows at `places`, around the same origin."""
        assert self._middle is not None
        return self.around(base, places[self._middle])

    @property
    def diagonal(self) -> Floats:
        return self.base.diagonal - 2 * self.offsets

    def take(self, rows: Indices) -> Gram:
        return CentredGram(self.base.take(rows), self.offsets[rows])

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        self.base.fill(out, sources, targets)
        out[:, : len(targets)] -= self.offsets[sources, None]
        out[:, : len(targets)] -= self.offsets[targets]

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        values = self.base.product(coef, sources, targets)
        values -= (coef @ self.offsets[sources])[..., None]
        return values - coef.sum(axis=-1)[..., None] * self.offsets[targets]
