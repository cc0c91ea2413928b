"""Rows, shifted and scaled so that a built-in kernel takes the form that the tiles compute."""

import math

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, row_squares, spaced
from .._utils.threads import thread_count
from . import _arrays
from ._tiles import Points
from .forms import (
    CHI_SQUARED,
    DOT,
    MANHATTAN,
    MATERN12,
    POWER,
    SQUARED_DISTANCE,
    TANH,
    BuiltIn,
    row_sums,
)

_SAMPLE_ROWS = 63
# Skipping zeros pays below this density, given enough features.
_SPARSE_DENSITY, _SPARSE_FEATURES = 0.35, 16
# Sparse rows with more columns than this drop those that no source uses, so that time and
# memory follow the nonzeros.
WIDE = 2**16
# For matern12, the tiles compute a pair twice if its squared distance is below this share of its
# squared lengths (`redo_near_pairs`). If such pairs are common, differences for all are faster.
_NEARNESS, _COMMON_PAIRS = 2.0**-7, 0.005
# With at most this many features, differences cost no more than looking for those pairs.
_FEW_FEATURES = 10


def overflow_error() -> ValueError:
    return ValueError(
        "The kernel's values overflow or are not finite. Scale the features (StandardScaler), "
        "or lower gamma or degree."
    )


class Embedding:
    """The map from rows of X to `Points`, fixed by the source rows that it is built on.

    Distance kernels are centred on column medians. That keeps x.z - |x|^2/2 - |z|^2/2 from
    cancelling, and it gives one-hot columns their zeros back after standardisation.
    """

    def __init__(self, kernel: BuiltIn, X: Matrix) -> None:
        self._kernel, self.form, X = kernel, kernel.form, kernel.selected(X)
        self.metric, self.link, self.degree = self.form.metric, self.form.link, kernel.degree
        self.constant = kernel.coef0 / 2  # each of a pair's two offsets holds half
        self._gamma = np.broadcast_to(kernel.gamma, X.shape[1:])
        self._by_differences = False
        self.used_columns: Indices | None = None
        if sparse.issparse(X) and X.shape[1] > WIDE:
            self.used_columns = np.unique(X.indices).astype(np.int64)
        self._choose_layout(self._narrow(X))

        self.sources = self.points(X)
        # A row's condition number is the factor by which its kernel values magnify rounding errors.
        # It grows with the distance from the centre, since larger terms then cancel in the sum.
        self.condition = -self.form.steepness * self.sources.offsets
        may_cancel = self.form.is_radial or (self.is_sparse and self.metric != DOT)
        if may_cancel and not self.condition.max() < self._largest_condition(X):
            self._by_differences = True
            self.is_sparse &= sparse.issparse(X)
            if self.form.is_radial:
                self.metric, self.condition = SQUARED_DISTANCE, np.sqrt(self.condition)
            self.sources = self.points(X)
        elif self.link == MATERN12:  # for the nearest pairs that are not redone
            self.condition += 4 * np.sqrt(self.condition)
        if self.metric in (MANHATTAN, CHI_SQUARED) and not self.is_sparse:
            self.condition = np.abs(self.sources.values).max(axis=1)
        if self.metric != DOT and not np.isfinite(self.sources.values).all():
            raise overflow_error()

    @property
    def formula(self) -> tuple[int, int, int, bool]:
        """The fields of a Formula in tiles.h."""
        return self.metric, self.link, self.degree, self._by_differences

    @property
    def merges_pairs(self) -> bool:
        """Whether each entry comes from merging two sparse rows."""
        return self.is_sparse and self._by_differences

    @property
    def work_per_term(self) -> float:
        """Roughly the arithmetic operations that one value of a source costs in a kernel entry."""
        if self.merges_pairs:
            return 100  # merging rows uses no vector instructions
        return (8 if self.metric == CHI_SQUARED else 2) * (1 + self.is_sparse)

    def _scale(self, columns: Indices | slice) -> Floats:
        """What these columns of the caller's X are multiplied by."""
        gamma = self._gamma[columns]
        if self.metric in (MANHATTAN, CHI_SQUARED):
            return self.form.rate * gamma
        rate = self.form.rate / 2 if self.metric == SQUARED_DISTANCE else self.form.rate
        return math.sqrt(rate) * np.sqrt(gamma)

    def _largest_condition(self, X: Matrix) -> float:
        """The condition number beyond which distances are summed from differences.

        The limit is low where differences cost little more than the expanded square.
        """
        if self.is_sparse:
            return 1e6 if sparse.issparse(X) else 1e4
        if self.link == MATERN12 and (X.shape[1] <= _FEW_FEATURES or self._has_near_pairs()):
            return 0
        return 64 if X.shape[1] <= 32 else 1e4

    def _has_near_pairs(self) -> bool:
        """Whether a sample of the dense sources shows many copies or tight clusters."""
        some = spaced(len(self.sources.offsets), _SAMPLE_ROWS)
        sample, offsets = self.sources.values[some], self.sources.offsets[some]
        with np.errstate(over="ignore", invalid="ignore"):
            is_near = sample @ sample.T > (_NEARNESS - 1) * (offsets[:, None] + offsets)
        return np.count_nonzero(np.tril(is_near, -1)) > _COMMON_PAIRS * is_near.size / 2

    def _narrow(self, X: Matrix) -> Matrix:
        """Keep the columns that sources use, and move all other entries to one last column."""
        used = self.used_columns
        if used is None:
            return X
        X = sparse.csr_array(X)
        place = np.searchsorted(used, X.indices)
        columns = np.where(np.append(used, -1)[place] == X.indices, place, len(used))
        # Entries in the last column stay apart: they meet no source, and count only in norms.
        # They are scaled here, while their own columns are still known.
        values, unused = X.data.astype(np.float64), columns == len(used)
        values[unused] *= self._scale(X.indices[unused])
        order = np.lexsort((columns, np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))))
        arrays = values[order], columns[order], X.indptr
        return sparse.csr_array(arrays, shape=(X.shape[0], len(used) + 1))

    def _choose_layout(self, X: Matrix) -> None:
        n, d = X.shape
        self.centre = np.zeros(d) if self._kernel.origin is None else self._kernel.origin
        if self.form.ignores_shifts:
            self.centre = column_centres(X, np.arange(n))
        if sparse.issparse(X):
            density = X.nnz / (n * d)
        else:
            sample = X[spaced(n, _SAMPLE_ROWS)]
            density = np.count_nonzero(sample != self.centre) / sample.size
        few_zeros = d < _SPARSE_FEATURES or density >= _SPARSE_DENSITY
        self.is_sparse = self.used_columns is not None or not few_zeros

    def points(self, X: Matrix) -> Points:
        """Embed a dense array or a canonical CSR matrix."""
        X, used = self._kernel.prepared(self._kernel.selected(X)), self.used_columns
        with np.errstate(over="ignore", invalid="ignore"):
            scale = self._scale(slice(None)) if used is None else np.append(self._scale(used), 1)
            embed = self._sparse_points if self.is_sparse else self._dense_points
            return embed(self._narrow(X), scale)

    def _dense_points(self, X: Matrix, scale: Floats) -> Points:
        X = np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X)
        values, squares = _arrays.shift(X, self.centre, scale, thread_count(8 * X.size))
        if self.form.is_radial and not self._by_differences:
            offsets = -0.5 * squares
        else:
            offsets = np.full(len(values), self.constant)
        return Points(values, offsets, X.shape[1])

    def _sparse_points(self, X: Matrix, scale: Floats) -> Points:
        n, d = X.shape
        if sparse.issparse(X):
            if self.centre.any():
                X = _subtract_from_rows(X, self.centre)
            columns, indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
            values = scale.take(columns)
            values *= X.data
        else:
            X = np.ascontiguousarray(X)
            values, columns, indptr = _arrays.shift_to_csr(X, self.centre, scale)
        offsets = np.full(n, self.constant)
        if (self.form.decays or self.metric != DOT) and not self._by_differences:
            sizes = 0.5 * values * values if self.metric == DOT else np.abs(values)
            offsets = -row_sums(sizes, indptr)
        return Points(values, offsets, d, indptr, columns)

    def diagonal(self) -> Floats:
        points = self.sources
        if self.form.decays:
            return np.ones(len(points.offsets))
        if self.metric == CHI_SQUARED:
            return np.zeros(len(points.offsets))
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_sparse:
                squares = row_sums(points.values**2, points.indptr)
            else:
                squares = row_squares(points.values)
            # No entry exceeds this bound, whose square must be finite: solvers multiply entries.
            bound = (squares.max() + 2 * abs(self.constant)) ** (
                self.degree if self.link == POWER else 1
            )
        if not bound < 1e150:
            raise overflow_error()
        argument = squares + 2 * self.constant
        if self.link == TANH:
            return np.tanh(argument)
        return argument**self.degree if self.link == POWER else argument


def to_single(points: Points) -> Points:
    """The same points in float32."""
    with np.errstate(over="ignore"):  # a target this far from every source has kernel value 0
        values, offsets = points.values.astype(np.float32), points.offsets.astype(np.float32)
    return Points(values, offsets, points.n_features, points.indptr, points.columns)


def column_centres(X: Matrix, rows: Indices) -> Floats:
    """The medians of a sample of these rows. Unlike means, they keep an outlier out of other rows.

    A sparse column stays at 0 unless it is more than half full: a shift at most doubles those.
    """
    sample, centre = X[rows[spaced(len(rows), _SAMPLE_ROWS)]], np.zeros(X.shape[1])
    if sparse.issparse(X):
        full = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 2)
        centre[full] = _medians(sample[:, full].toarray())
    else:
        centre[:] = _medians(sample)
    return centre


def _medians(sample: Floats) -> Floats:
    return np.sort(sample, axis=0)[len(sample) // 2]


def _subtract_from_rows(X: Matrix, centre: Floats) -> Matrix:
    """X - centre, by appending the shifted columns so that no other entry is touched."""
    n, d = X.shape
    shifted = np.flatnonzero(centre)
    entries = sparse.coo_array(X)
    kept = centre[entries.col] == 0
    block = X[:, shifted].toarray() - centre[shifted]
    rows = np.concatenate([entries.row[kept], np.repeat(np.arange(n), len(shifted))])
    columns = np.concatenate([entries.col[kept], np.tile(shifted, n)])
    order = np.lexsort((columns, rows))
    values = np.concatenate([entries.data[kept], block.ravel()])[order]
    indptr = np.searchsorted(rows[order], np.arange(n + 1))
    return sparse.csr_array((values, columns[order], indptr), shape=(n, d))
