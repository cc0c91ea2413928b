"""Built-in kernels, computed in tiles wherever they are needed and never stored."""

import copy
import math
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Mask, Matrix, Precision, chunks, largest
from .._utils.fingerprints import feature_fingerprints
from .._utils.threads import WORK_PER_CALL, thread_count
from . import _tiles
from ._tiles import Block, Points
from .embedding import Embedding, to_single
from .features import Features, LinearFeatures, RowsOf
from .forms import CHI_SQUARED, IDENTITY, TANH, row_sums
from .gram import BLOCK_ENTRIES, Errand, Gram

# Up to the work of 48 dense features, a block computes each row when a solver first asks for it.
# Beyond, a row on its own costs so much more than in a tile that filling the block is faster.
# Sparse rows are spread over all their columns for it, and that copy should stay in the cache.
_ON_DEMAND_WORK, _ON_DEMAND_COLUMNS = 30 + 2 * 48, 512
# Rounding errors in float32 add up like independent noise. This factor puts `single_error` at
# about three times the largest error that was measured.
_SINGLE_NOISE = 6 * 2.0**-24
# A kernel that magnifies those errors by more than this is computed in float64 only.
_SINGLE_CONDITION = 1e4
# A block with fewer rows or columns than this is multiplied faster in tiles than through weights.
_WORTH_WEIGHTS = 32
# Symmetry is used from this many rows that are both sources and targets.
_WORTH_MIRRORING = 600
# A symmetric product is summed in this many parts, so that up to as many threads give one result.
_MIRRORS = 16
WIDEST_STRIP = 128  # the tiles take their targets in strips, whose width divides this


class _Side:
    """One set of points, in float64 and, once that is asked for, in float32."""

    def __init__(self, points: Points) -> None:
        self.double = points
        self._single: Points | None = None

    def points(self, single: bool) -> Points:
        if not single:
            return self.double
        if self._single is None:
            self._single = to_single(self.double)
        return self._single

    @cached_property
    def rows(self) -> Matrix:
        """The points as the rows of a matrix."""
        points = self.double
        if points.indptr is None:
            return points.values
        shape = len(points.offsets), points.n_features
        return sparse.csr_array((points.values, points.columns, points.indptr), shape)

    @cached_property
    def features(self) -> LinearFeatures:
        return LinearFeatures(self.rows)


class FusedGram(Gram):
    """A built-in kernel on embedded rows. Every `take` of it shares those rows."""

    overlaps_errands = True

    def __init__(self, embedding: Embedding) -> None:
        points = embedding.sources
        self.size = len(points.offsets)
        n_terms = points.values.size / self.size
        self.work_per_entry = 30 + n_terms * embedding.work_per_term
        self.allows_single = embedding.form.decays and embedding.condition.max() < _SINGLE_CONDITION
        self._is_negative_distance = embedding.metric == CHI_SQUARED and embedding.link == IDENTITY
        self.is_semidefinite = not (
            embedding.link == TANH or embedding.constant < 0 or self._is_negative_distance
        )
        self.is_sparse = embedding.is_sparse
        self._embedding = embedding
        self._sources = self._targets = _Side(points)
        self._rows: Indices | None = None  # where this matrix's rows are among the points
        self._diagonal = embedding.diagonal()
        self._unit_noise = _SINGLE_NOISE * (1 + math.sqrt(n_terms) / 8)
        # Far from the centre, terms cancel in each value. Near it the values are large, and so are
        # the rounding errors of their running sum.
        condition = np.abs(embedding.condition)
        self._noise = self._unit_noise * (1 + condition + 3 / (1 + condition) ** 2)

    @property
    def diagonal(self) -> Floats:
        return self._diagonal

    @property
    def largest_entry(self) -> float:
        if not self._is_negative_distance:
            return super().largest_entry
        # The diagonal is zero here. No distance exceeds the sum of both rows' values.
        points = self._sources.double
        if points.indptr is None:
            return 2 * largest(points.values.sum(axis=1))
        return 2 * largest(row_sums(points.values, points.indptr))

    @property
    def points(self) -> Matrix:
        return self._sources.rows if self._rows is None else self._sources.rows[self._rows]

    def take(self, rows: Indices) -> Self:
        part = copy.copy(self)
        part.size, part._rows = len(rows), self._locate(rows)
        part._diagonal, part._noise = self._diagonal[rows], self._noise[rows]
        return part

    def against(self, X: Matrix) -> Self:
        """The same sources, with the rows of X as targets."""
        cross = copy.copy(self)
        cross._targets = _Side(self._embedding.points(X))
        return cross

    def _locate(self, rows: Indices) -> Indices:
        return np.ascontiguousarray(rows, np.int64) if self._rows is None else self._rows[rows]

    def _evaluate(
        self,
        sources: Indices,
        targets: Indices,
        single: bool,
        symmetric: bool,
        adds: bool,
        meanwhile: Errand | None = None,
        **outputs: Floats,
    ) -> None:
        work_per_target = len(sources) * self.work_per_entry
        n_threads = thread_count(work_per_target * len(targets))
        if "coef" in outputs:
            work_per_target += 2 * outputs["coef"].size
        left, right = self._sources.points(single), self._targets.points(single)
        sources, targets = self._locate(sources), self._locate(targets)
        strips_per_call = n_threads * math.ceil(WORK_PER_CALL / work_per_target / WIDEST_STRIP)
        if "mirror" in outputs:  # each strip must go to the same mirror wherever the calls are cut
            strips_per_call += -strips_per_call % len(outputs["mirror"])
        formula = self._embedding.formula
        for part in chunks(len(targets), WIDEST_STRIP * strips_per_call):
            _tiles.evaluate(
                formula,
                left,
                sources,
                right,
                targets,
                part.start,
                part.stop,
                n_threads,
                symmetric,
                adds,
                meanwhile=None if part.start else meanwhile,
                **outputs,
            )

    def fill(self, out: Floats, sources: Indices, targets: Indices, adds: bool = False) -> None:
        """If it `adds`, `out` holds another kernel's values for these rows, and gets the sum."""
        symmetric = self._sources is self._targets and np.array_equal(sources, targets)
        self._evaluate(sources, targets, out.itemsize == 4, symmetric, adds, matrix=out)

    def _multiply(
        self,
        coef: Floats,
        sources: Indices,
        targets: Indices,
        dtype: Precision,
        meanwhile: Errand | None = None,
        **mirror: Floats,
    ) -> Floats:
        out = np.zeros((*coef.shape[:-1], len(targets)))
        single = dtype is np.float32
        scale = largest(coef) if single else 1.0  # so that no coefficient overflows float32
        if not (out.size and coef.size and scale):
            return out
        coef = np.ascontiguousarray(coef / scale if single else coef, dtype)
        arrays = {"coef": coef, "product": out, **mirror}
        self._evaluate(sources, targets, single, bool(mirror), False, meanwhile, **arrays)
        if mirror:
            out += mirror["mirror"].sum(axis=0)
        return np.multiply(out, scale, out=out) if single else out

    def product_beside(
        self, errand: Errand, coef: Floats, sources: Indices, targets: Indices, dtype: Precision
    ) -> Floats:
        return self._multiply(coef, sources, targets, dtype, errand)

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        return self._multiply(coef, sources, targets, dtype)

    def symmetric_product(
        self, coef: Floats, rows: Indices, dtype: Precision = np.float64
    ) -> Floats:
        if coef.size > len(rows) * self.work_per_entry / 4:
            # With this many rows of coefficients, mirroring costs more than the values it saves.
            return self._multiply(coef, rows, rows, dtype)
        n_threads = thread_count(len(rows) ** 2 * self.work_per_entry / 2)
        n_mirrors = max(n_threads, _MIRRORS) if coef.ndim == 1 else n_threads
        return self._multiply(coef, rows, rows, dtype, mirror=np.zeros((n_mirrors, *coef.shape)))

    def apply(self, coef: Floats, targets: Indices, dtype: Precision = np.float64) -> Floats:
        if len(targets) < _WORTH_MIRRORING:
            return super().apply(coef, targets, dtype)
        is_shared = coef[targets] != 0
        n_shared = np.count_nonzero(is_shared)
        is_worth_it = n_shared >= max(_WORTH_MIRRORING, len(targets) / 8)
        if not is_worth_it or self._sources is not self._targets:
            return super().apply(coef, targets, dtype)
        shared, out = targets[is_shared], np.empty(len(targets))
        out[~is_shared] = super().apply(coef, targets[~is_shared], dtype)
        rest = coef.copy()
        rest[shared] = 0
        out[is_shared] = self.symmetric_product(coef[shared], shared, dtype)
        out[is_shared] += super().apply(rest, shared, dtype)
        return out

    def block(self, rows: Indices, dtype: Precision) -> Block:
        points = self._sources.points(dtype is np.float32)
        is_costly = self.work_per_entry > _ON_DEMAND_WORK or self._embedding.merges_pairs
        if is_costly or points.n_features > _ON_DEMAND_COLUMNS:
            return super().block(rows, dtype)
        block = Block(len(rows), dtype)
        block.compute_on_demand(self._embedding.formula, points, self._locate(rows))
        return block

    @property
    def single_noise(self) -> Floats:
        return self._noise

    def single_sources(self, coef: Floats, error: float) -> Mask:
        noise = np.square(np.atleast_2d(coef) * self._noise)
        chosen = np.full(self.size, self.allows_single)
        if self.allows_single and not noise.sum(axis=1).max() < error**2:
            order = noise.max(axis=0).argsort(kind="stable")
            chosen[order] = noise[:, order].cumsum(axis=1).max(axis=0) < error**2
        return chosen

    def copy_labels(self, rows: Indices) -> Indices | None:
        return self.point_labels(rows) if self._embedding.form.decays else None

    def point_labels(self, rows: Indices) -> Indices:
        """A label for each row, shared by those that are embedded at the same point."""
        keys = feature_fingerprints(self._sources.rows, self._locate(rows))
        return np.unique(keys, return_inverse=True)[1]


class DotProductGram(FusedGram):
    """A plain dot product of the points. Its products take time linear in their nonzeros."""

    overlaps_errands, product_beside = False, Gram.product_beside

    def __init__(self, embedding: Embedding) -> None:
        super().__init__(embedding)
        # An entry's rounding error goes with the lengths of both rows.
        condition = np.sqrt(self._diagonal * self._diagonal.max())
        self._noise = self._unit_noise * condition
        self.rounds_little = condition.max() < _SINGLE_CONDITION

    @property
    def sparse_rows(self) -> Matrix | None:
        return self.points if self.is_sparse else None

    def as_features(self) -> Features:
        every = self._sources.features
        return every if self._rows is None else RowsOf(every, self._rows)

    def take(self, rows: Indices) -> Self:
        part = super().take(rows)
        if self.features is not None:
            part.features = self.features.take(rows)
        return part

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        # The weights are dense, so many of them over many columns would outgrow the data.
        points = self._sources.double
        n_weights = math.prod(coef.shape[:-1]) * points.n_features
        is_large = n_weights > max(points.values.size, 16 * BLOCK_ENTRIES)
        if is_large or min(len(sources), len(targets)) < _WORTH_WEIGHTS:
            return super().product(coef, sources, targets)
        weights = self._sources.features.collect(coef, self._locate(sources))
        return self._targets.features.apply(weights.T, self._locate(targets)).T

    def symmetric_product(
        self, coef: Floats, rows: Indices, dtype: Precision = np.float64
    ) -> Floats:
        return self.product(coef, rows, rows)

    def apply(self, coef: Floats, targets: Indices, dtype: Precision = np.float64) -> Floats:
        return Gram.apply(self, coef, targets)
