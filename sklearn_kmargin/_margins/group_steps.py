"""Each group's values without it, from one Newton step on one factor.

The step is exact if no other row changes its role, and so always for squared error. With B the
inverse of the system's matrix, group g has the residuals inv(B_gg) a_g (An, Liu and Venkatesh,
"Fast cross-validation algorithms for least squares support vector machine and kernel ridge
regression").
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Features, Gram
from .._solvers import DenseSystem, LowRankSystem, Unbounded, factorise
from .._utils import linalg
from .._utils.arrays import Floats, Indices, chunks
from .._utils.leave_out import LeaveOut
from .._utils.memory import fits_in_memory
from .._utils.threads import WORK_PER_CALL
from .one_step import jitter

# Small groups are handled together, in batches of about this many rows.
_BATCH_ROWS = 256


def _by_size(labels: Indices) -> Indices:
    """An order that puts each group's rows together, and groups of equal size side by side."""
    return np.lexsort((labels, np.bincount(labels)[labels]))


def _batches(labels: Indices) -> Iterator[tuple[slice, int]]:
    """Runs of whole groups that are equal in size, with that size. A group's rows are adjacent."""
    sizes = np.bincount(labels)[labels]
    starts = np.diff(sizes, prepend=0).nonzero()[0]
    for start, stop in zip(starts, np.append(starts[1:], len(labels)), strict=False):
        size = int(sizes[start])
        for part in chunks(stop - start, size * max(1, _BATCH_ROWS // size)):
            yield slice(start + part.start, start + part.stop), size


def _solve_each(matrices: Floats, rhs: Floats) -> Floats:
    try:
        return np.linalg.solve(matrices, rhs[..., None])[..., 0]
    except np.linalg.LinAlgError:
        return np.full(rhs.shape, np.nan)


class GroupSystem(DenseSystem):
    """The system of the curved rows, in an order that lets its factor serve every group.

    `gram`, `ridge` and the labels cover all rows. A row that is not curved has an infinite ridge.
    """

    def __init__(
        self, gram: Gram, ridge: Floats, scheme: LeaveOut, fit_intercept: bool, accuracy: float
    ) -> None:
        assert scheme.labels is not None
        rows, self._labels = np.isfinite(ridge).nonzero()[0], scheme.labels
        own, is_time = scheme.labels[rows], scheme.kind == "time"
        self.rows = rows = rows[np.argsort(own, kind="stable") if is_time else _by_size(own)]
        self._gram, self._ridge = gram, ridge
        super().__init__(gram, rows, ridge[rows], fit_intercept, jitter(ridge), accuracy)
        self._is_forecast = scheme.like_new_rows(gram.size) & is_time
        stepped = self._labels[rows[~self._is_forecast[rows]]]
        self._blocks = [(part, self._block(part, size)) for part, size in _batches(stepped)]

    def _block(self, part: slice, size: int) -> Floats | None:
        """Each group's diagonal block of the inverse; for a lone group, that block's factor.

        None leaves the group to a refit.
        """
        if size == self.size and self.fit_intercept:  # no row would be left to hold the intercept
            return None
        if not fits_in_memory(8.0 * size * (self.size + 2 * size)):
            return None
        # A unit vector's solution is zero above its own position.
        roots: Floats = np.eye(
            part.stop - part.start, self.size - part.start, dtype=self._factor.dtype
        )
        linalg.whiten(roots, self._factor[part.start :, part.start :])
        roots = roots.astype(np.float64, copy=False)
        blocks: Floats = np.zeros((len(roots) // size, size, size))
        if len(blocks) == 1:
            linalg.add_product(blocks[0], roots, roots, transpose_b=True)
        else:
            roots = roots.reshape(len(blocks), size, -1)
            blocks = roots @ roots.transpose(0, 2, 1)
        if self.fit_intercept:
            ones, shares = self.divided_ones[part], self.shares[part]
            blocks -= ones.reshape(-1, size, 1) * shares.reshape(-1, 1, size)
        if len(blocks) > 1:
            return blocks
        try:
            return factorise(blocks[0], blocks[0].diagonal().copy(), 0.0)
        except Unbounded:
            return None

    def changes(self, coef: Floats) -> Floats:
        """How each row's value changes without its group, or NaN where the step cannot say."""
        rows, labels, changes = self.rows, self._labels, np.zeros(len(coef))
        is_curved, own = np.isfinite(self._ridge), labels[rows]
        # A support vector where the cost is straight hands its coefficient to the curved rows.
        straight = (~is_curved & (coef != 0)).nonzero()[0]
        carried, residual = coef[rows], np.zeros(self.size)
        for place, _, step, _ in self._steps(
            np.intersect1d(labels[straight], own), straight, coef, residual
        ):
            mine = (place[own] >= 0).nonzero()[0]
            carried[mine] += step[place[own[mine]], mine]
        for part, block in self._blocks:
            if block is None:
                residual[part] = np.nan
            elif block.ndim == 2:
                residual[part] = linalg.cholesky_solve(block, carried[part])
            else:
                residual[part] = _solve_each(block, carried[part].reshape(len(block), -1)).ravel()
        changes[rows] = self._ridge[rows] * coef[rows] - residual

        others = (~is_curved & ~self._is_forecast).nonzero()[0]
        moved = np.intersect1d(labels[others], labels[is_curved | (coef != 0)])
        for place, sources, step, shift in self._steps(moved, straight, coef, residual):
            held = others[place[labels[others]] >= 0]
            for part in chunks(len(held), 2**18 / len(sources)):
                block, groups = self._gram.matrix(held[part], sources), place[labels[held[part]]]
                changes[held[part]] = np.einsum("ij,ij->i", block, step[groups]) + shift[groups]
        return changes

    def _steps(
        self, groups: Indices, straight: Indices, coef: Floats, residual: Floats
    ) -> Iterator[tuple[Indices, Indices, Floats, Floats]]:
        """The step for each of `groups`, whose curved rows' targets fall by their `residual`.

        A batch gives each label's place in it or -1, the rows whose coefficients change, those
        changes, and those of the intercept.
        """
        own = self._labels[self.rows]
        for part in chunks(len(groups), np.clip(WORK_PER_CALL / self.size**2, 16, 2048)):
            place = np.full(self._labels.max() + 1, -1)
            place[groups[part]] = np.arange(count := part.stop - part.start)
            rhs, mine = np.zeros((count, self.size)), (place[own] >= 0).nonzero()[0]
            rhs[place[own[mine]], mine] = -residual[mine]
            gone = straight[place[self._labels[straight]] >= 0]
            lost = np.zeros((count, len(gone)))
            lost[place[self._labels[gone]], np.arange(len(gone))] = coef[gone]
            for some in chunks(len(gone), 2**20 / self.size):
                rhs += sparse.csr_array(lost[:, some]) @ self._gram.matrix(gone[some], self.rows)
            totals: Any = lost.sum(axis=1)
            step, shift = self.solve_each(rhs, totals)
            yield place, np.append(self.rows, gone), np.hstack([step, -lost]), shift

    def ridge_values(self, target: Floats) -> Floats:
        """The left-out values of all rows under squared error, for the curved rows' `target`."""
        rows, gram, labels = self.rows, self._gram, self._labels
        level = float(target[rows] @ self.shares) if self.fit_intercept else 0.0
        values, coef = target - level, np.zeros(gram.size)
        coef[rows], intercept = self.solve(values[rows])
        values[rows] -= self._ridge[rows] * coef[rows]
        others = (np.isinf(self._ridge) & ~self._is_forecast).nonzero()[0]
        values[others] = gram.product(coef[rows], rows, others) + intercept
        values += self.changes(coef)

        sides = np.stack([target[rows] - level, np.ones(self.size)], axis=1)
        whitened = linalg.triangular_solve(self._factor, sides).T
        # The factor's leading part is the factor of the earlier rows alone.
        for stretch in np.unique(labels[self._is_forecast]):
            held, n_earlier = (labels == stretch).nonzero()[0], labels[rows].searchsorted(stretch)
            if not n_earlier:
                values[held] = np.nan
                continue
            past, ones = whitened * (np.arange(self.size) < n_earlier)
            intercept = past @ ones / (ones @ ones) if self.fit_intercept else 0.0
            earlier = linalg.triangular_solve(self._factor, past - intercept * ones, transpose=True)
            values[held] = gram.product(earlier[:n_earlier], rows[:n_earlier], held) + intercept
        return values + level


def changes_in_features(
    features: Features, ridge: Floats, coef: Floats, labels: Indices, fit_intercept: bool
) -> Floats:
    """As `GroupSystem.changes`, for few explicit features, in time linear in the rows."""
    curvature, curved = 1 / ridge, np.isfinite(ridge).nonzero()[0]
    system = LowRankSystem(features, curved, curvature[curved], fit_intercept)
    width, changes = features.rank + fit_intercept, np.zeros(len(coef))

    def whitened(rows: Indices) -> Floats:
        block = features.block(rows)
        if fit_intercept:
            block = np.column_stack([block, np.ones(len(rows))])
        return linalg.whiten(block, system._factor)

    moved = np.isin(labels, labels[coef != 0]).nonzero()[0]
    moved = moved[_by_size(labels[moved])]
    for part, size in _batches(labels[moved]):
        if size <= max(width, _BATCH_ROWS // 8):
            rows = moved[part].reshape(-1, size)
            design = whitened(moved[part]).reshape(*rows.shape, width)
            hat = design @ design.transpose(0, 2, 1)
            carried = _solve_each(np.eye(size) - curvature[rows][..., None] * hat, coef[rows])
            changes[rows] = -np.einsum("gij,gj->gi", hat, carried)
            continue
        # A group with more rows than there are features has a smaller system in the weights.
        for rows in moved[part].reshape(-1, size):
            pieces = [rows[some] for some in chunks(size, features.rows_per_block())]
            hessian, gradient = np.eye(width), np.zeros(width)
            for piece in pieces:
                design = whitened(piece)
                gradient += coef[piece] @ design
                hessian -= design.T @ (curvature[piece, None] * design)
            step = _solve_each(hessian, gradient)
            for piece in pieces:
                changes[piece] = -(design if len(pieces) == 1 else whitened(piece)) @ step
    if fit_intercept and np.ptp(labels[curved]) == 0:
        changes[labels == labels[curved[0]]] = np.nan
    return changes
