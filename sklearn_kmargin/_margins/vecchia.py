"""An approximate inverse of K + diag(ridge), in time and memory that are linear in the rows.

The kernel is split into a low-rank part that all rows share, and a remainder. In the remainder,
each cell of similar rows is conditioned on the nearest rows before it, and on no others (Vecchia,
"Estimation and model identification for continuous spatial processes").
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._kernels import Gram, pivoted_cholesky
from .._solvers import factorise
from .._utils import linalg
from .._utils.arrays import Floats, Indices, Mask, chunks, row_squares
from .._utils.parallel import run_each
from .neighbourhoods import cosines, greatest, neighbourhoods

# A row needs no neighbours if its remainder is at most this share of its ridge.
_NEGLIGIBLE = 0.05
# Neighbours are chosen from this many times as many rows around their cell.
_CHOICE = 16


class Effort(NamedTuple):
    rank: int  # of the shared part, beside the columns of a linear part
    n_neighbours: int  # of a cell, which has about a third as many rows


class _Cell(NamedTuple):
    """Some rows of a sparse matrix W, for which W' W is about the remainder's inverse."""

    columns: Indices
    values: Floats


class VecchiaInverse:
    """W' W - O O', where O accounts for the shared part and the intercept.

    Only curved rows serve as neighbours. Unless it `is_kept` whole, it has its `diagonal` alone.
    """

    def __init__(
        self,
        gram: Gram,
        ridge: Floats,
        is_curved: Mask,
        fit_intercept: bool,
        effort: Effort,
        is_kept: bool,
    ) -> None:
        linear, self._rng = gram.linear_part, np.random.default_rng(0)
        self._linear = linear if linear and linear.rank <= _CHOICE * effort.n_neighbours else None
        self._gram, self._ridge = gram.joint_part if self._linear else gram, ridge
        self._fit_intercept, self._n_neighbours = fit_intercept, effort.n_neighbours
        _, self._factor, remainder = pivoted_cholesky(self._gram, effort.rank, self._rng)
        width = self._shared(np.arange(1)).shape[1]
        self._outer, core = np.zeros((gram.size, width)), np.eye(width)
        if fit_intercept:
            core[-1, -1] = 0  # its prior is flat

        typical = np.where(is_curved, ridge, np.median(ridge[is_curved]))
        is_local = remainder > _NEGLIGIBLE * typical
        self._alone = np.where(is_local, 0.0, 1 / (ridge + remainder))
        alone, self.diagonal = (~is_local).nonzero()[0], self._alone.copy()
        for part in chunks(len(alone), 2048):
            root = np.sqrt(self._alone[alone[part], None])
            whitened = root * self._shared(alone[part])
            linalg.add_gram(core, whitened, of_columns=True)
            self._outer[alone[part]] = root * whitened

        self._cells: list[_Cell] = []
        for batch in self._batches(is_local, is_curved):
            for cell, gain, outer in run_each(
                self._conditioned, batch, arguments=lambda pair: pair
            ):
                linalg.add_gram(core, gain, of_columns=True)
                self._outer[cell.columns] += outer
                self.diagonal[cell.columns] += row_squares(cell.values.T)
                self._cells += [cell] * is_kept
        core += np.tril(core, -1).T
        if width:
            linalg.whiten(self._outer, factorise(core, core.diagonal().copy(), 0.0))
        self.diagonal -= row_squares(self._outer)

    def _shared(self, rows: Indices) -> Floats:
        linear = [self._linear.block(rows)] if self._linear else []
        return np.hstack(
            [self._factor[rows], *linear, np.ones((len(rows), int(self._fit_intercept)))]
        )

    def _batches(self, is_local: Mask, is_curved: Mask) -> Iterator[list[tuple[Indices, Indices]]]:
        """Cells of the `is_local` rows, a few at a time, each with the earlier rows around it."""
        is_earlier, curved, batch = ~is_local, is_curved.nonzero()[0], []
        sizes = max(self._n_neighbours // 3, 1), _CHOICE * self._n_neighbours
        for among in is_curved, ~is_curved:
            rows = (is_local & among).nonzero()[0]
            for cell, around in neighbourhoods(
                self._gram.joint_part, rows, curved, *sizes, self._rng
            ):
                batch.append((cell, around[is_earlier[around]]))
                is_earlier[cell] = True
                if len(batch) == 8:
                    yield batch
                    batch = []
        yield batch

    def _conditioned(self, rows: Indices, around: Indices) -> tuple[_Cell, Floats, Floats]:
        """The cell's rows of W; and with F for the shared part, their W F and W' W F."""
        if len(around) > self._n_neighbours:
            distance = np.abs(cosines(self._gram.joint_part, rows, around, np.float32))
            distance = 1 / (distance + 1e-20) - 1
            # Each row measures in units of its own least distance, so that one in a sparse region
            # gets as many neighbours as one in a dense region, unless all rows are far from it.
            distance *= 1 / distance.min(axis=1, keepdims=True).clip(1e-6, 10)
            around = around[greatest(-distance.min(axis=0), self._n_neighbours)]
        columns = np.append(around, rows)
        block, shared = self._gram.matrix(columns, columns), self._shared(columns)
        known = shared[:, : self._factor.shape[1]]
        block -= known @ known.T
        linalg.add_to_diagonal(block, self._ridge[columns])
        root = factorise(block, np.abs(self._gram.diagonal[columns]), 0.0)
        last = np.eye(len(columns), len(rows), -len(around))
        values = linalg.triangular_solve(root, last, transpose=True).T
        whitened = values @ shared
        return _Cell(columns, values), np.ascontiguousarray(whitened), values.T @ whitened

    def apply(self, sides: Floats) -> Floats:
        """The product with a matrix that has a column for each right-hand side."""
        out = self._alone[:, None] * sides - self._outer @ (self._outer.T @ sides)
        for columns, values in self._cells:
            out[columns] += values.T @ (values @ sides[columns])
        return out
