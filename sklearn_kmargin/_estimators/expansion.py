"""How `dual_coef_` is laid out, and the decision values that it gives."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._kernels import Gram, Kernel
from .._kernels.embedding import overflow_error
from .._utils.arrays import Floats, Indices, Matrix, Precision, chunks
from .._utils.threads import single_threaded_blas


@lru_cache(maxsize=2)  # building them takes longer than predicting a few rows
def _pair_tables(n_classes: int) -> tuple[Indices, Indices, Indices]:
    first, second = np.triu_indices(n_classes, 1)
    table = np.zeros((n_classes, n_classes), np.int64)
    table[first, second] = table[second, first] = np.arange(len(first))
    return first, second, table[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


class Layout:
    """Where each task's coefficients are.

    If all tasks share their rows, there is one row of `dual_coef_` a task. Otherwise it is SVC's
    layout: a support vector of class c has its coefficient against class o in row o - (o > c).
    """

    def __init__(self, n_classes: int, classes: Indices | None = None) -> None:
        self.n_classes, self.is_shared = n_classes, classes is None
        self.classes = np.empty(0, np.int64) if classes is None else classes
        self.n_tasks = n_classes * (n_classes - 1) // 2
        self.n_rows = self.n_tasks if self.is_shared else n_classes - 1

    @property
    def pairs(self) -> tuple[Indices, Indices]:
        return _pair_tables(self.n_classes)[:2]

    @property
    def tasks_of(self) -> Indices:
        """For each class, its tasks against the other classes in order."""
        return _pair_tables(self.n_classes)[2]

    def rows_for(self, task: Indices | int, columns: Indices) -> Indices | int:
        if self.is_shared:
            return task
        first, second = self.pairs[0][task], self.pairs[1][task]
        return np.where(self.classes[columns] == first, second - 1, first)

    def of_task(self, dual_coef: Floats, task: int) -> tuple[Indices, Floats]:
        """The columns that a task can use, and its coefficients there."""
        if self.is_shared:
            return np.arange(dual_coef.shape[1]), dual_coef[task]
        columns = np.isin(self.classes, [self.pairs[0][task], self.pairs[1][task]]).nonzero()[0]
        return columns, dual_coef[self.rows_for(task, columns), columns]

    def expand(self, dual_coef: Floats, cross: Gram, n_targets: int, dtype: Precision) -> Floats:
        """The value of each task's f at the targets of `cross`, shape (n_targets, n_tasks)."""
        targets = np.arange(n_targets)
        if self.is_shared:
            return cross.product(dual_coef, np.arange(dual_coef.shape[1]), targets, dtype).T
        values = np.zeros((self.n_tasks, n_targets))
        for label, tasks in enumerate(self.tasks_of):
            columns = (self.classes == label).nonzero()[0]
            values[tasks] += cross.product(dual_coef[:, columns], columns, targets, dtype)
        return values.T


def evaluate(
    model: Any,
    layout: Layout,
    X: Matrix,
    single: bool,
    finish: Callable[..., Floats] | None,
    *by_row: Floats,
) -> Floats:
    """A fitted machine's raw values, a piece of X at a time so that memory stays bounded.

    `finish` maps each piece's values, and its part of the arrays `by_row`, to what is kept.
    """
    n, cache_bytes, bytes_per_row = X.shape[0], model.cache_size * 2.0**20, 64 * layout.n_tasks
    width = math.ceil(X.size / n)  # stored values, if X is sparse
    if callable(model._kernel_["function"]):
        bytes_per_row += 16 * (width + len(model.support_))  # its argument and its result
    out: Floats | None = None

    def store(rows: slice, values: Floats) -> None:
        nonlocal out
        values = values + model.intercept_
        if not np.isfinite(values).all():
            raise overflow_error()
        if finish is not None:
            values = finish(values, *(array[rows] for array in by_row))
        if values.dtype == np.float32 and not np.isfinite(values).all():
            raise ValueError("The results overflow float32. Pass X as float64.")
        if out is None:
            out = np.empty((n, *values.shape[1:]), values.dtype)
        out[rows] = values

    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        is_linear = "coef_" in vars(model)
        if is_linear or not len(model.support_):
            for rows in chunks(n, min(cache_bytes / 2, 2**25) / (16 * width + bytes_per_row)):
                flat = np.zeros((rows.stop - rows.start, layout.n_tasks))
                store(rows, X[rows] @ model.coef_.T if is_linear else flat)
        else:
            pieces = Kernel(**model._kernel_).cross_grams(
                model.support_vectors_, model.support_, X, bytes_per_row, cache_bytes
            )
            for rows, cross in pieces:
                is_enough = (
                    single
                    and cross.allows_single
                    and cross.single_error(model.dual_coef_) < model._tol_ / 2
                )
                dtype: Precision = np.float32 if is_enough else np.float64
                store(rows, layout.expand(model.dual_coef_, cross, rows.stop - rows.start, dtype))
    assert out is not None
    return out
