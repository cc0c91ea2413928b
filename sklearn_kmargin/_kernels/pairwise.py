"""Built-in kernels against a few rows, computed pair by pair from the rows as they are."""

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, Precision
from .._utils.threads import WORK_PER_CALL
from . import _tiles
from ._tiles import Points
from .forms import SQUARED_DISTANCE, BuiltIn
from .gram import Gram

# For more targets than these, embedding the sources and using tiles is faster.
_FEW_DENSE_TARGETS, _FEW_SPARSE_TARGETS = 16, 3
_WORK_PER_TERM = 10


def suits_pairs(sources: Matrix, n_targets: int) -> bool:
    """Whether there are so few targets that embedding the sources would be most of the work."""
    few = _FEW_SPARSE_TARGETS if sparse.issparse(sources) else _FEW_DENSE_TARGETS
    return n_targets <= few and _WORK_PER_TERM * n_targets * sources.size < WORK_PER_CALL


class PairwiseGram(Gram):
    """K[sources, targets] with no set-up. Distances come from differences, and do not cancel."""

    def __init__(self, kernel: BuiltIn, sources: Matrix, targets: Matrix) -> None:
        sources, targets = kernel.selected(sources), kernel.selected(targets)
        self._kernel, self._source_rows, self.size = kernel, sources, sources.shape[0]
        if sparse.issparse(sources) != sparse.issparse(targets):
            targets = sparse.csr_array(targets) if sparse.issparse(sources) else targets.toarray()
        self._sources = _as_points(kernel.prepared(sources))
        self._targets = _as_points(kernel.prepared(targets))

    @property
    def diagonal(self) -> Floats:
        rows = np.arange(self.size)[:, None]
        return np.array([self._values(self._sources, row, row)[0, 0] for row in rows])

    def take(self, rows: Indices) -> Gram:
        return PairwiseGram(self._kernel, self._source_rows[rows], self._source_rows[rows])

    def _values(self, points: Points, sources: Indices, targets: Indices) -> Floats:
        """The kernel's values, with one row for each of the targets among `points`."""
        form, gamma, degree, coef0 = self._kernel[:4]
        metric, rate = form.metric, form.rate
        if form.is_radial:
            metric, rate = SQUARED_DISTANCE, rate / 2
        return _tiles.evaluate_pairs(
            (metric, form.link, degree, True),
            self._sources,
            np.ascontiguousarray(sources, np.int64),
            points,
            np.ascontiguousarray(targets, np.int64),
            np.ascontiguousarray(gamma, np.float64),
            rate,
            coef0,
        )

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        out[:, : len(targets)] = self._values(self._targets, sources, targets).T

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        return coef @ self._values(self._targets, sources, targets).T


def _as_points(X: Matrix) -> Points:
    if not sparse.issparse(X):
        return Points(np.ascontiguousarray(X, np.float64), np.empty(0), X.shape[1])
    indptr, columns = (np.ascontiguousarray(array, np.int64) for array in (X.indptr, X.indices))
    values = np.ascontiguousarray(X.data, np.float64)
    return Points(values, np.empty(0), X.shape[1], indptr, columns)
