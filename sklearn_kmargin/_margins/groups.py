"""Every row's values without its group, or from the stretches of time before its own.

Squared error has them exactly from one factor. Other costs are refitted where there are few groups,
and always for stretches of time: one step from the full fit would keep the support vectors that
the later labels chose. Many groups get one step each, and the most doubtful are refitted until the
rest can be trusted. Where they cannot, or no factor may be made, several groups leave together.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels import Gram
from .._solvers import Settings, Solutions, StackPath, Start, Stop, Unbounded, is_ridge
from .._utils.arrays import Floats, Indices, Mask, chunks
from .._utils.leave_out import LeaveOut
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from ..losses._links import Link
from .centring import definite_form
from .group_steps import GroupSystem, changes_in_features
from .one_step import JITTER, factor_bytes, flexibility, require_room_for_loo

# This many refits cost about as much as one factor.
_FOLDS = 10
# The share of a typical residual by which the steps may be off.
_ACCURACY = 0.1
# The logarithm of a mean of zero, relative to that of all targets.
_LOG_OF_NOTHING = -30.0


class GroupValues(NamedTuple):
    values: Floats  # raw, for all rows, with a column for each problem
    is_posed: Mask  # False where the other rows left nothing to fit, such as a single class
    n_failed: int  # refits that did not converge


class Groups:
    """A fit and the rows that are to be left out of it.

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
        self._solutions, self._stack, self._settings = solutions, solutions.stack, settings
        self._gram, self._rows, self._is_classes = gram, rows, is_classes
        names, self._labels = np.unique(scheme.labels, return_inverse=True)
        self._own, self._count = self._labels[rows], len(names)
        # Where the earliest rows have no weight, the first that have some lack a past.
        first = max(int(names.searchsorted(scheme.first_forecast)), int(self._own.min()) + 1)
        self._first_forecast = first if scheme.kind == "time" else self._count
        self._scheme = LeaveOut(scheme.kind, self._labels, self._first_forecast)
        self._problems = np.arange(len(self._stack)).repeat(self._stack.lengths)
        # A problem needs an entry of each of these kinds.
        y, is_log = self._stack.y, self._stack.loss._link is Link.LOG and self._stack.fit_intercept
        self._needed = [y > 0, y < 0] if is_classes else [y > 0] * is_log
        self._constants, self._n_failed = self._unposed(), 0

    def left_out(
        self, movable: Mask, factor_rows: float, is_exact: bool, tick: Tick
    ) -> GroupValues:
        """No factor takes more than `factor_rows` rows. `movable` entries may change the fit."""
        stack, labels = self._stack, self._labels
        constants = self._constants[labels]
        is_posed = np.isnan(constants)
        is_moved = np.bincount(self._own[movable], minlength=self._count) > 0
        if self._scheme.kind == "time":
            is_moved[self._first_forecast :] = True
        groups = is_moved.nonzero()[0]
        is_exact = is_exact or self._scheme.kind == "time" or len(groups) <= _FOLDS

        values = None
        if is_ridge(stack.box) or not is_exact:
            values = self._stepped(factor_rows)
        if values is None:
            values = np.empty(constants.shape)
            still = (~is_moved[labels]).nonzero()[0]
            values[still] = self._evaluate(self._solutions, self._rows, still)
        else:
            values = np.where(is_posed, values, constants)
            is_open = np.bincount(labels, ~np.isfinite(values).all(axis=1)) > 0
            self._refit(values, list(is_open.nonzero()[0][:, None]), tick)
            groups = groups[~is_open[groups]]
            groups = groups[:0] if is_ridge(stack.box) else self._untrusted(values, groups)
        self._refit(values, list(groups[:, None]) if is_exact else self._folds(groups), tick)
        return GroupValues(np.where(is_posed, values, constants), is_posed, self._n_failed)

    def _unposed(self) -> Floats:
        """For each group and problem, its value if the other rows leave nothing to fit, or NaN."""
        stack, shape = self._stack, (self._count, len(self._stack))

        def remains(among: Mask) -> Mask:
            counts = np.zeros(shape, np.int64)
            np.add.at(counts, (self._own[among], self._problems[among]), 1)
            left, later = counts.sum(axis=0) - counts, slice(self._first_forecast, None)
            left[later] = (counts.cumsum(axis=0) - counts)[later]
            return left > 0

        if self._is_classes:
            positive, negative = map(remains, self._needed)
            return np.where(positive & negative, np.nan, 1.0 * positive - negative)
        if self._needed:
            return np.where(remains(*self._needed), np.nan, stack.centre + _LOG_OF_NOTHING)
        return np.full(shape, np.nan)

    def _stepped(self, factor_rows: float) -> Floats | None:
        """The values of one step, or None if that has no factor."""
        stack, solutions = self._stack, self._solutions
        gram, labels = definite_form(self._gram, stack.fit_intercept), self._labels
        ridges = [
            flexibility(stack.problem(index), solutions[index], self._settings.tol)
            for index in range(len(stack))
        ]
        most = max(int(np.sum(ridge < 1e100)) for ridge in ridges)
        rank = gram.features.rank + 1 if gram.features is not None else most
        is_time, size = self._scheme.kind == "time", min(most, rank)
        if (is_time and rank < most) or not solutions.is_regular.all():
            return None
        if size > factor_rows and gram.features is None:
            return None
        require_room_for_loo(size)
        is_plain = is_ridge(stack.box) and most <= rank
        values = np.empty((gram.size, len(stack)))
        if not is_plain:
            values = self._evaluate(solutions, self._rows, np.arange(gram.size))

        def step(index: int) -> None:
            part = stack.part(index)
            ridge, (coef, target) = np.full(gram.size, np.inf), np.zeros((2, gram.size))
            rows = self._rows[part]
            ridge[rows] = np.where(ridges[index] < 1e100, ridges[index], np.inf)
            coef[rows], target[rows] = solutions.coef[part], stack.y[part]
            if not (is_curved := np.isfinite(ridge)).any():
                values[np.isin(labels, labels[coef != 0]), index] = np.nan
            elif gram.features is not None and np.count_nonzero(is_curved) > rank:
                if not ridge.all():
                    ridge = np.maximum(ridge, 1e-8 * gram.diagonal[is_curved].mean() + 1e-100)
                values[:, index] += changes_in_features(
                    gram.features, ridge, coef, labels, stack.fit_intercept
                )
            else:
                jitter = 0.0 if ridge.all() else JITTER
                system = GroupSystem(gram, ridge, self._scheme, stack.fit_intercept, jitter)
                if is_ridge(stack.box):
                    values[:, index] = system.ridge_values(target)
                else:
                    values[:, index] += system.changes(coef)

        with suppress(Unbounded):  # an indefinite kernel, which refits can cope with
            run_each(step, range(len(stack)), n_rows=size, n_bytes=factor_bytes(size))
            return values
        return None

    def _untrusted(self, values: Floats, groups: Indices) -> Indices:
        """Refit the groups whose step went furthest, and return those that still need a refit."""
        stack, entries = self._stack, (self._rows, self._problems)

        def by_group(differences: Floats) -> Floats:
            return np.bincount(self._own, stack.weight * differences**2, self._count)

        stepped = values[entries]
        doubt = by_group(stepped - self._solutions.fitted)
        groups, n_done = groups[np.argsort(-doubt[groups], kind="stable")], 0
        while n_done < min(_FOLDS, len(groups)):
            batch = groups[n_done : 2 * n_done + 2]
            self._refit(values, list(batch[:, None]), silent)
            n_done += len(batch)
            error = by_group(values[entries] - stepped)[batch].sum()
            allowed = _ACCURACY**2 * by_group(values[entries] - stack.y).sum()
            if error * doubt[groups[n_done:]].sum() <= allowed * doubt[batch].sum():
                return groups[:0]
        return groups[n_done:]

    def _folds(self, groups: Indices) -> list[Indices]:
        """The groups, dealt out by size into folds of about equal numbers of rows."""
        sizes, count = np.bincount(self._own)[groups], min(_FOLDS, len(groups))
        groups = groups[np.argsort(-sizes, kind="stable")]
        return [groups[fold::count] for fold in range(count)]

    def _refit(self, values: Floats, folds: list[Indices], tick: Tick) -> None:
        """Put each fold's values from a warm fit without it in their place."""
        stack, solutions = self._stack, self._solutions

        def refit(fold: Indices) -> int:
            is_forecast = fold[0] >= self._first_forecast
            is_kept = self._own < fold[0] if is_forecast else ~np.isin(self._own, fold)
            held = np.isin(self._labels, fold).nonzero()[0]
            is_posed = np.isnan(self._constants[fold]).sum(axis=0) > 0
            for among in self._needed:
                if (is_posed & ~stack.any(is_kept & among)).any():  # a class lives in this fold
                    return refit(fold[::2]) + refit(fold[1::2])
            is_kept &= is_posed[self._problems]
            entries, problems = is_kept.nonzero()[0], is_posed.nonzero()[0]
            if not len(entries):
                return 0
            bounds = np.append(self._problems[entries].searchsorted(problems), len(entries))
            rest = replace(
                stack,
                members=stack.members[entries],
                bounds=bounds,
                y=stack.y[entries],
                weight=stack.weight[entries],
            )
            starts = [
                Start(coef, solutions.intercept[index], solutions[index].weights)
                for index, coef in zip(
                    problems.tolist(), np.split(solutions.coef[entries], bounds[1:-1]), strict=True
                )
            ]
            found = StackPath(1, starts).solve(rest, self._settings._replace(with_leverage=False))
            values[np.ix_(held, problems)] = self._evaluate(found, self._rows[entries], held)
            tick()
            return any(one.stop is not Stop.CONVERGED for one in found.unbatched.values())

        self._n_failed += sum(run_each(refit, folds, n_rows=float(stack.lengths.max())))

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
