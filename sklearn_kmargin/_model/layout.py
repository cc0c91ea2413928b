"""A model's outputs, one for each pair of classes: their problems, and their coefficients."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels import Gram
from .._utils.arrays import Floats, Indices, Mask


@lru_cache(maxsize=2)  # building them takes longer than predicting a few rows
def pair_tables(n_classes: int) -> tuple[Indices, Indices, Indices]:
    """Each pair's first and second class, and each class's pairs with the others in order."""
    first, second = np.triu_indices(n_classes, 1)
    table = np.zeros((n_classes, n_classes), np.int64)
    table[first, second] = table[second, first] = np.arange(len(first))
    return first, second, table[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


def comes_first(n_classes: int) -> Mask:
    """For each class's pairs, in the order of `pair_tables`, whether it is their first class."""
    return np.arange(n_classes - 1) >= np.arange(n_classes)[:, None]


class Subproblems(NamedTuple):
    """The problems to solve, end to end. An *entry* is one row's place in one of them."""

    rows: Indices  # of each entry
    y: Floats
    bounds: Indices  # problem i has the entries bounds[i] to bounds[i + 1]
    outputs: Indices  # each problem's place among the model's outputs
    # Each output's value if it has no problem, because one of its classes has no weight.
    constants: Floats

    @classmethod
    def one(cls, rows: Indices, y: Floats) -> "Subproblems":
        return cls(rows, y, np.array([0, len(rows)]), np.zeros(1, np.int64), np.zeros(1))

    @classmethod
    def of_classes(cls, rows: Indices, labels: Indices, n_classes: int) -> "Subproblems":
        """For two classes the second is +1; for more, the first of each pair is."""
        if n_classes == 2:
            return cls.one(rows, 2.0 * labels[rows] - 1)
        (first, second, pairs_of), labels = pair_tables(n_classes), labels[rows]
        counts, n_others = np.bincount(labels, minlength=n_classes), n_classes - 1
        constants = np.sign(counts[first]) - np.sign(counts[second]) * 1.0
        is_posed = (counts[first] > 0) & (counts[second] > 0)
        # Each row's sign in each of its pairs. Turning that table round sorts it in linear time.
        signs = (np.where(comes_first(n_classes), 1, -1) * is_posed[pairs_of]).astype(np.int8)
        starts = n_others * np.arange(len(rows) + 1)
        arrays = signs[labels].ravel(), pairs_of[labels].ravel(), starts
        table = sparse.csr_array(arrays, (len(rows), len(first))).tocsc()
        table.eliminate_zeros()
        bounds = np.append(0, (counts[first] + counts[second])[is_posed].cumsum())
        rows, y = rows[table.indices], table.data.astype(np.float64)
        return cls(rows, y, bounds, is_posed.nonzero()[0], constants)

    def entry_outputs(self) -> Indices:
        return self.outputs.repeat(self.bounds[1:] - self.bounds[:-1])


class Layout(NamedTuple):
    """Where each output's coefficients are in `dual_coef`.

    If all outputs share their support vectors, each has one row. Otherwise it is SVC's layout: a
    support vector of class c has its coefficient against class o in row o - (o > c).
    """

    n_outputs: int
    n_rows: int
    labels: Indices | None = None  # the class of each support vector, in SVC's layout

    def rows_for(self, output: Indices | int, columns: Indices) -> Indices | int:
        if self.labels is None:
            return output
        first, second = (side[output] for side in pair_tables(self.n_rows + 1)[:2])
        return np.where(self.labels[columns] == first, second - 1, first)

    def of_output(self, dual_coef: Floats, output: int) -> tuple[Indices, Floats]:
        """The columns that an output can use, and its coefficients there."""
        if self.labels is None:
            return np.arange(dual_coef.shape[1]), dual_coef[output]
        pair = [side[output] for side in pair_tables(self.n_rows + 1)[:2]]
        columns = np.isin(self.labels, pair).nonzero()[0]
        return columns, dual_coef[self.rows_for(output, columns), columns]

    def expand(
        self, dual_coef: Floats, cross: Gram, n_targets: int, is_single: Mask | None
    ) -> Floats:
        """The value of each output's f at the targets of `cross`, shape (n_targets, n_outputs).

        `is_single` marks the support vectors whose terms may be computed in float32.
        """
        targets = np.arange(n_targets)

        def total(coef: Floats, columns: Indices) -> Floats:
            if is_single is None or not (single := is_single[columns]).any():
                return cross.product(coef, columns, targets)
            rounded = cross.product(coef[:, single], columns[single], targets, np.float32)
            return rounded + cross.product(coef[:, ~single], columns[~single], targets)

        if self.labels is None:
            return total(dual_coef, np.arange(dual_coef.shape[1])).T
        values = np.zeros((self.n_outputs, n_targets))
        for label, outputs in enumerate(pair_tables(self.n_rows + 1)[2]):
            columns = (self.labels == label).nonzero()[0]
            values[outputs] += total(dual_coef[:, columns], columns)
        return values.T
