"""Paths that turn one row into another step by step, and the change in the answer at each step.

A *mover* is a set of encoded columns that change together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Mask, Matrix, chunks

# The most numbers in a temporary array.
BLOCK_VALUES = 2**19


class Answered(NamedTuple):
    X: Matrix
    answers: Floats  # a column for each class or target

    def take(self, rows: Indices | slice) -> "Answered":
        return Answered(self.X[rows], self.answers[rows])


def balanced_turns(n_paths: int, n_movers: int) -> Indices:
    """By path, the step of each mover. Each is as often early as late, and before as after another.

    The first half of the paths is a Latin hypercube, and each is followed by its reverse.
    """
    rng = np.random.default_rng(0)
    strata = rng.permuted(np.tile(np.arange(n_paths // 2), (n_movers, 1)), axis=1).T
    turns = (strata + rng.random(strata.shape)).argsort(axis=1).argsort(axis=1)
    return np.stack([turns, n_movers - 1 - turns], axis=1).reshape(n_paths, n_movers)


class Walker(NamedTuple):
    answer: Callable[[Matrix], Floats]
    movers: Indices  # of each encoded column

    def changes(
        self, starts: Answered, ends: Answered, paths: tuple[Indices, Indices], turns: Indices
    ) -> Floats:
        """By path, answer and mover. `paths` holds each path's place in `starts` and in `ends`."""
        out = np.empty((len(turns), ends.answers.shape[1], turns.shape[1]))
        width = max(ends.X.size / len(ends.answers), out.shape[1])
        for part in chunks(len(turns), BLOCK_VALUES / width / turns.shape[1]):
            out[part] = self._walk(
                starts.take(paths[0][part]), ends.take(paths[1][part]), turns[part]
            )
        return out

    def _walk(self, starts: Answered, ends: Answered, turns: Indices) -> Floats:
        # A step that changes nothing is not evaluated, nor is the last, whose answer is known.
        is_change = np.zeros(turns.shape, bool)
        path, column = (ends.X != starts.X).nonzero()
        is_change[path, turns[path, self.movers[column]]] = True
        n_changes = is_change.cumsum(axis=1)
        is_done = n_changes == n_changes[:, -1:]
        path, step = (is_change & ~is_done).nonzero()

        values = starts.answers[:, None].repeat(turns.shape[1], axis=1)
        if len(path):
            mixed = self._mixed(starts.X[path], ends.X[path], turns[path] <= step[:, None])
            values[path, n_changes[path, step]] = self.answer(mixed)
        values = np.take_along_axis(values, np.where(is_done, 0, n_changes)[..., None], axis=1)
        values = np.where(is_done[..., None], ends.answers[:, None], values)
        changes = np.diff(values, axis=1, prepend=starts.answers[:, None]) * is_change[..., None]
        return np.take_along_axis(changes, turns[..., None], axis=1).swapaxes(1, 2)

    def _mixed(self, starts: Matrix, ends: Matrix, has_moved: Mask) -> Matrix:
        """Rows with the columns of `ends` where those have moved. Both matrices are used up."""
        if not sparse.issparse(ends):
            np.copyto(starts, ends, where=has_moved.take(self.movers, axis=1))
            return starts
        for X, is_kept in (ends, has_moved), (starts, ~has_moved):
            rows = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
            X.data *= is_kept[rows, self.movers[X.indices]]
        return ends + starts
