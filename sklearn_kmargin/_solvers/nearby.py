"""A system that is near (K + diag(ridge)) a + b = r and cheap to solve: a preconditioner.

A low-rank factor takes the part of K that reaches far. What it leaves is local, so each group of
close rows is conditioned on the nearest rows before it, and on no others (Vecchia, "Estimation
and model identification for continuous spatial processes").
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import Gram, pivoted_cholesky
from .._utils import linalg
from .._utils.arrays import Floats, Indices, chunks
from .systems import RidgeSystem, factorise

_GROUP, _NEIGHBOURS = 64, 192
_RANK_PER_ROOT = 2.5  # times the root of the number of rows
# Neighbours are not worth finding if the factor leaves less of the diagonal than this many ridges.
_SMALL_REMAINDER = 0.15
# Keeps the rounding errors of K - factor @ factor.T from making it indefinite.
_JITTER = 1e-11


class _Group(NamedTuple):
    """Some rows of a sparse matrix W, for which W' W is about the remainder's inverse."""

    rows: Indices
    columns: Indices  # the neighbours, then the rows themselves
    values: Floats


class NearbySystem(RidgeSystem):
    """The system for factor @ factor.T + inv(W' W), by Woodbury's identity, in about `n_bytes`."""

    def __init__(
        self,
        gram: Gram,
        ridge: Floats,
        fit_intercept: bool,
        n_bytes: float,
        use_neighbours: bool = True,
    ) -> None:
        self.size, self.fit_intercept = gram.size, fit_intercept
        room, rng = n_bytes / (8 * gram.size), np.random.default_rng(0)
        # Where memory is short, the factor and the groups shrink alike.
        rank = _RANK_PER_ROOT * math.sqrt(gram.size)
        share = min(1.0, room / (rank + _GROUP + _NEIGHBOURS))
        _, factor, remainder = pivoted_cholesky(gram, max(1, int(share * rank)), rng)
        ridge = ridge + _JITTER * np.abs(gram.diagonal)
        self._groups: list[_Group] = []
        self._scale = 1 / np.sqrt(ridge + remainder)  # all of W, if there are no groups
        if use_neighbours and np.mean(remainder / ridge) > _SMALL_REMAINDER:
            size, n_neighbours = max(8, int(share * _GROUP)), max(8, int(share * _NEIGHBOURS))
            order = _in_groups(gram, np.arange(gram.size), size, rng)
            for part in chunks(gram.size, size):
                rows = order[part]
                neighbours = _nearest(gram, ridge, rows, order[: part.start], n_neighbours)
                self._groups.append(_conditioned(gram, factor, ridge, rows, neighbours))
            # A group reads only earlier rows, so going backward lets W @ factor take its place.
            for rows, columns, values in reversed(self._groups):
                factor[rows] = values @ factor[columns]
        else:
            factor *= self._scale[:, None]
        core = np.eye(factor.shape[1])
        linalg.add_gram(core, factor, of_columns=True)
        core += np.tril(core, -1).T
        self._whitened, self._core = factor, factorise(core, core.diagonal().copy(), 0.0)

    def divide(self, rhs: Floats) -> Floats:
        sides = np.ascontiguousarray(np.atleast_2d(rhs).T)
        white = sides * self._scale[:, None]
        for rows, columns, values in self._groups:
            white[rows] = values @ sides[columns]
        white -= self._whitened @ linalg.cholesky_solve(self._core, (white.T @ self._whitened).T)
        out = np.zeros(white.shape) if self._groups else white * self._scale[:, None]
        for rows, columns, values in self._groups:
            out[columns] += values.T @ white[rows]
        return np.ascontiguousarray(out.T).reshape(rhs.shape)


def _similarity(gram: Gram, rows: Indices, others: Indices) -> Floats:
    """The cosines between rows in the kernel's space."""
    values = gram.matrix(rows, others, np.float32 if gram.allows_single else np.float64)
    if not gram.allows_single:  # the kernels that allow it have ones on their diagonal
        lengths = np.sqrt(np.abs(gram.diagonal)) + 1e-150
        values /= lengths[rows, None]
        values /= lengths[others]
    return values


def _in_groups(gram: Gram, rows: Indices, size: int, rng: np.random.Generator) -> Indices:
    """The rows in an order that makes each run of `size` compact, by halving between two poles."""
    if len(rows) <= size:
        return rows

    def remoteness(pole: np.integer) -> Floats:
        return np.log(np.maximum(_similarity(gram, np.array([rows[pole]]), rows)[0], 1e-30)) ** 2

    from_first = remoteness(remoteness(rng.integers(len(rows))).argmax())
    rows = rows[np.argsort(from_first - remoteness(from_first.argmax()), kind="stable")]
    halves = np.split(rows, [size * max(1, round(len(rows) / size / 2))])
    return np.concatenate([_in_groups(gram, half, size, rng) for half in halves])


def _nearest(gram: Gram, ridge: Floats, rows: Indices, earlier: Indices, count: int) -> Indices:
    """The earlier rows that are nearest to any of `rows`.

    Each row measures in units of its own least distance, so that one in a sparse region gets as
    many neighbours as one in a dense region.
    """
    if len(earlier) <= count:
        return earlier
    closeness = _similarity(gram, rows, earlier)
    closeness -= 1
    noise = ridge[rows] / (np.abs(gram.diagonal[rows]) + ridge[rows])
    unit = np.abs(closeness.max(axis=1)) + noise + 1e-6
    closeness *= (1 / unit).astype(closeness.dtype)[:, None]
    return earlier[np.argpartition(closeness.max(axis=0), -count)[-count:]]


def _conditioned(
    gram: Gram, factor: Floats, ridge: Floats, rows: Indices, neighbours: Indices
) -> _Group:
    """The last rows of the inverse Cholesky factor of the remainder on these few rows."""
    columns = np.concatenate([neighbours, rows])
    block, known = gram.matrix(columns, columns), factor[columns]
    block -= known @ known.T
    linalg.add_to_diagonal(block, ridge[columns])
    root = factorise(block, np.abs(gram.diagonal[columns]), 0.0)
    last = np.eye(len(columns), len(rows), -len(neighbours))
    return _Group(rows, columns, linalg.triangular_solve(root, last, transpose=True).T)
