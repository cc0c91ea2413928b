"""Warm fits without some groups, or without a stretch of time and all that follows it."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._kernels import Gram
from .._solvers import Settings, Solutions, StackPath, Start, Stop
from .._utils.arrays import Floats, Indices, Mask, chunks
from .._utils.leave_out import LeaveOut
from .._utils.parallel import run_each
from .._utils.progress import Tick
from ..losses._links import Link

# Stands for the logarithm of a mean of zero, relative to the mean of all targets.
_LOG_OF_NOTHING = -30.0


class GroupRefits:
    """Finds the raw `values` of all rows, with a column for each problem of a stack.

    `gram` and the labels of `scheme` cover all rows, and `rows` has the row of each entry of the
    stack. A row that takes no part in a problem still has a value in it, which its group changes.
    """

    def __init__(
        self,
        solutions: Solutions,
        gram: Gram,
        rows: Indices,
        scheme: LeaveOut,
        is_classes: bool,
        settings: Settings,
    ) -> None:
        assert scheme.labels is not None
        self._solutions, self._gram, self._rows = solutions, gram, rows
        self._stack = stack = solutions.stack
        self._settings = settings._replace(with_leverage=False)
        names, self._labels = np.unique(scheme.labels, return_inverse=True)
        self._own, self._count = self._labels[rows], len(names)
        # Where the earliest rows have no weight, the first that have some lack a past.
        first = max(int(names.searchsorted(scheme.first_forecast)), int(self._own.min()) + 1)
        self._first_forecast = first if scheme.kind == "time" else len(names)
        self._scheme = LeaveOut(scheme.kind, self._labels, self._first_forecast)
        self._problems = np.arange(len(stack)).repeat(stack.lengths)  # of each entry
        self.n_failed = 0  # refits that did not converge

        # `_constants` has each group's value in each problem that cannot be posed without it, and
        # NaN elsewhere. A problem can be posed if an entry of each of the `_needed` kinds remains.
        self._needed: list[Mask] = []
        self._constants = np.full((self._count, len(stack)), np.nan)
        if is_classes:
            self._needed = [stack.y > 0, stack.y < 0]
            positive, negative = map(self._remains, self._needed)
            self._constants = np.where(positive & negative, np.nan, 1.0 * positive - negative)
        elif stack.loss._link is Link.LOG and stack.fit_intercept:
            self._needed = [stack.y > 0]
            self._constants[~self._remains(stack.y > 0)] = stack.centre + _LOG_OF_NOTHING
        self.values = self._constants[self._labels]
        self.is_posed = np.isnan(self.values)

    def _remains(self, among: Mask) -> Mask:
        """For each group and problem, whether an entry `among` these is left in the refit."""
        counts = np.zeros(self._constants.shape, np.int64)
        np.add.at(counts, (self._own[among], self._problems[among]), 1)
        left, later = counts.sum(axis=0) - counts, slice(self._first_forecast, None)
        left[later] = (counts.cumsum(axis=0) - counts)[later]
        return left > 0

    def _refit(self, folds: list[Indices], tick: Tick) -> None:
        """Put the values from a fit without each fold of groups in their place."""
        stack, values = self._stack, self.values

        def refit(fold: Indices) -> int:
            is_forecast = fold[0] >= self._first_forecast
            is_kept = self._own < fold[0] if is_forecast else ~np.isin(self._own, fold)
            is_posed = np.isnan(self._constants[fold]).sum(axis=0) > 0
            if any((is_posed & ~stack.any(is_kept & kind)).any() for kind in self._needed):
                return refit(fold[::2]) + refit(fold[1::2])  # a whole class lives in this fold
            if not len(entries := (is_kept & is_posed[self._problems]).nonzero()[0]):
                return 0
            found, held = self._solved(entries), np.isin(self._labels, fold).nonzero()[0]
            values[np.ix_(held, is_posed)] = self._evaluate(found, self._rows[entries], held)
            tick()
            return any(one.stop is not Stop.CONVERGED for one in found.unbatched.values())

        self.n_failed += sum(run_each(refit, folds, n_rows=float(stack.lengths.max())))

    def _solved(self, entries: Indices) -> Solutions:
        """The problems that have some of these entries, solved on them alone."""
        solutions, stack = self._solutions, self._stack
        problems, firsts = np.unique(self._problems[entries], return_index=True)
        rest = replace(
            stack,
            members=stack.members[entries],
            bounds=np.append(firsts, len(entries)),
            y=stack.y[entries],
            weight=stack.weight[entries],
        )
        coefs = np.split(solutions.coef[entries], firsts[1:])
        starts = [
            Start(coef, solutions.intercept[index], solutions[index].weights)
            for index, coef in zip(problems.tolist(), coefs, strict=True)
        ]
        return StackPath(1, starts).solve(rest, self._settings)

    def _evaluate(self, solutions: Solutions, rows: Indices, targets: Indices) -> Floats:
        """The values at `targets` of solutions whose entries stand for these `rows`."""
        gram, coef, stack = self._gram, solutions.coef.copy(), solutions.stack
        values = np.tile(solutions.intercept, (len(targets), 1))
        for index, solution in solutions.unbatched.items():
            # Weights stay accurate where the coefficients of the rows cancel.
            if gram.features is not None and solution.weights is not None and len(targets):
                values[:, index] += gram.features.apply(solution.weights, targets)
                coef[stack.part(index)] = 0
        if not len(support := np.unique(rows[coef != 0])) or not len(targets):
            return values
        if len(stack) == 1:
            return values + gram.product(coef[coef != 0], rows[coef != 0], targets)[:, None]
        terms = sparse.csr_array((coef, rows, stack.bounds), (len(stack), gram.size))[:, support]
        for part in chunks(len(targets), 2**20 / len(support)):
            values[part] += (terms @ gram.matrix(support, targets[part])).T
        return values
