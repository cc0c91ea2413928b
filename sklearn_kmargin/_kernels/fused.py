"""Built-in kernels, computed in tiles wherever they are needed and never stored."""

import copy
import math

import numpy as np

from .._utils.arrays import Floats, Indices, Matrix, Precision, chunks, largest
from .._utils.threads import WORK_PER_CALL, thread_count
from . import _tiles
from ._tiles import Block, Points
from .embedding import Embedding, to_single
from .forms import TANH
from .gram import Gram

# Up to here, a row computed alone costs little more than its share of a tile.
_ON_DEMAND_FEATURES = 48
# Rounding errors in float32 add like noise. This is about four times their largest sum seen.
_SINGLE_NOISE = 6 * 2.0**-24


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


class FusedGram(Gram):
    def __init__(self, embedding: Embedding) -> None:
        points = embedding.sources
        self.size = len(points.offsets)
        n_terms = points.values.size / self.size
        self.work_per_entry = 30 + 2 * n_terms * (1 + embedding.is_sparse)
        self.allows_single = embedding.form.decays and embedding.reach.max() < 1e4
        self.is_semidefinite = embedding.link != TANH and embedding.constant >= 0
        self.is_sparse = embedding.is_sparse
        self._embedding = embedding
        self._sources = self._targets = _Side(points)
        self._rows: Indices | None = None  # where this matrix's rows are among the points
        self._diagonal = embedding.diagonal()
        self._noise = _SINGLE_NOISE * (1 + embedding.reach) * (1 + math.sqrt(n_terms) / 8)

    @property
    def diagonal(self) -> Floats:
        return self._diagonal

    def take(self, rows: Indices) -> Gram:
        part = copy.copy(self)
        part.size, part._rows = len(rows), self._locate(rows)
        part._diagonal, part._noise = self._diagonal[rows], self._noise[rows]
        return part

    def against(self, X: Matrix) -> Gram:
        """The same sources, with the rows of X as targets."""
        cross = copy.copy(self)
        cross._targets = _Side(self._embedding.points(X))
        return cross

    def _locate(self, rows: Indices) -> Indices:
        return np.ascontiguousarray(rows, np.int64) if self._rows is None else self._rows[rows]

    def _evaluate(
        self, sources: Indices, targets: Indices, single: bool, **outputs: Floats
    ) -> None:
        work_per_target = len(sources) * self.work_per_entry
        n_threads = thread_count(work_per_target * len(targets))
        if "mirror" in outputs:
            n_threads = len(outputs["mirror"])
        elif "coef" in outputs:
            work_per_target += 2 * outputs["coef"].size
        left, right = self._sources.points(single), self._targets.points(single)
        sources, targets = self._locate(sources), self._locate(targets)
        strips_per_call = n_threads * math.ceil(WORK_PER_CALL / work_per_target / 128)
        formula = self._embedding.formula
        for part in chunks(len(targets), 128 * strips_per_call):
            _tiles.evaluate(
                formula, left, sources, right, targets, part.start, part.stop, n_threads, **outputs
            )

    def fill(self, out: Floats, sources: Indices, targets: Indices) -> None:
        self._evaluate(sources, targets, out.itemsize == 4, matrix=out)

    def _multiply(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision, **mirror: Floats
    ) -> Floats:
        out = np.zeros((*coef.shape[:-1], len(targets)))
        single = dtype is np.float32
        scale = largest(coef) if single else 1.0  # float32 has a narrow range
        if not (out.size and coef.size and scale):
            return out
        coef = np.ascontiguousarray(coef / scale if single else coef, dtype)
        self._evaluate(sources, targets, single, coef=coef, product=out, **mirror)
        if mirror:
            out += mirror["mirror"].sum(axis=0)
        return np.multiply(out, scale, out=out) if single else out

    def product(
        self, coef: Floats, sources: Indices, targets: Indices, dtype: Precision = np.float64
    ) -> Floats:
        return self._multiply(coef, sources, targets, dtype)

    def symmetric_product(
        self, coef: Floats, rows: Indices, dtype: Precision = np.float64
    ) -> Floats:
        n_threads = thread_count(len(rows) ** 2 * self.work_per_entry / 2)
        return self._multiply(coef, rows, rows, dtype, mirror=np.zeros((n_threads, len(rows))))

    def block(self, rows: Indices, dtype: Precision) -> Block:
        points = self._sources.points(dtype is np.float32)
        if self.is_sparse or points.n_features > _ON_DEMAND_FEATURES:
            return super().block(rows, dtype)
        block = Block(len(rows), dtype)
        block.compute_on_demand(self._embedding.formula, points, self._locate(rows))
        return block

    def single_error(self, coef: Floats) -> float:
        noise = coef * self._noise
        return math.sqrt(np.einsum("...i,...i->...", noise, noise).max())

    def copy_labels(self, rows: Indices) -> Indices | None:
        if not self._embedding.form.decays:
            return None
        points, located = self._sources.double, self._locate(rows)
        if points.indptr is None:
            keys = [row.tobytes() for row in points.values[located] + 0.0]
        else:
            keys = []
            for begin, end in zip(points.indptr[located], points.indptr[located + 1], strict=True):
                values, columns = points.values[begin:end], points.columns[begin:end]
                keys.append(values[values != 0].tobytes() + columns[values != 0].tobytes())
        labels: dict[bytes, int] = {}
        return np.array([labels.setdefault(key, len(labels)) for key in keys], np.int64)
