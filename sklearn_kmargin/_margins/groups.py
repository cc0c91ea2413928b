"""Every row's values without its group, or from the stretches of time before its own.

Squared error has them exactly from one factor. Other costs are refitted where there are few groups,
and always for stretches of time: one step from the full fit would keep the support vectors that
the later labels chose. Many groups get one step each, and a few are refitted to check the steps.
Where those are off, or may have no factor, all are refitted, several together if need be.
"""

import math
from contextlib import suppress

import numpy as np

from .._solvers import Unbounded, is_ridge
from .._solvers.linear.systems import factor_accuracy
from .._utils.arrays import Floats, Indices, Mask
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from .centring import definite_form
from .checks import still_doubtful
from .group_refits import GroupRefits
from .group_steps import GroupSystem, changes_in_features
from .one_step import factor_bytes, inverse_curvatures, require_room_for_loo, with_floor
from .refits import affordable_refits

# Any problem gets this many refits. At a few thousand rows they cost about as much as one factor.
_FOLDS = 10
# This many class pairs are refitted together, but step one by one, which costs several times more.
_MANY_PAIRS, _FOLDS_OF_MANY = 100, 50


class LeftOutGroups(GroupRefits):
    """Takes steps where they can be trusted, and refits elsewhere."""

    # Under squared error, the lone problem's system, which other targets can use too.
    system: GroupSystem | None = None

    def find(self, movable: Mask, factor_rows: float, is_exact: bool, tick: Tick) -> None:
        """No factor takes more than `factor_rows` rows. `movable` entries may change the fit."""
        labels, is_plain = self._labels, is_ridge(self._stack.box)
        is_moved = np.bincount(self._own[movable], minlength=self._count) > 0
        is_moved[self._first_forecast :] = True
        groups, has_many = is_moved.nonzero()[0], len(self._stack) >= _MANY_PAIRS
        is_few = len(groups) <= (_FOLDS_OF_MANY if has_many else _FOLDS)
        is_exact = is_exact or is_few or self._scheme.kind == "time"
        may_step = (is_plain or not is_exact) and not (has_many and factor_rows < math.inf)

        if may_step and (stepped := self._stepped(factor_rows)) is not None:
            np.copyto(self.values, stepped, where=self.is_posed)
            is_open = np.bincount(labels, ~np.isfinite(self.values).all(axis=1)) > 0
            self._refit(list(is_open.nonzero()[0][:, None]), tick)
            groups = groups[:0] if is_plain else self._checked(groups[~is_open[groups]])
        else:
            still = (~is_moved[labels]).nonzero()[0]
            self.values[still] = self._evaluate(self._solutions, self._rows, still)
        self._refit(list(groups[:, None]) if is_exact else self._folds(groups), tick)

    def _stepped(self, factor_rows: float) -> Floats | None:
        """The values of one step, or None if that is to have no factor."""
        stack, solutions, labels = self._stack, self._solutions, self._labels
        gram, is_plain = definite_form(self._gram, stack.fit_intercept), is_ridge(stack.box)
        ridges = inverse_curvatures(solutions, self._settings.tol)
        error = factor_accuracy(stack, self._settings.tol)
        most = int(stack.sums(np.isfinite(ridges) * 1).max())
        size = most if gram.features is None else min(most, gram.features.rank + 1)
        # Forecasts need a factor in the rows, and features can only give one in the weights.
        is_barred = self._scheme.kind == "time" if size < most else most > factor_rows
        if is_barred or not solutions.is_regular.all():
            return None
        if self.system is None:
            require_room_for_loo(size)
        values = np.empty((gram.size, len(stack)))
        if not is_plain or size < most:
            values = self._evaluate(solutions, self._rows, np.arange(gram.size))

        def step(index: int) -> None:
            part, (coef, y) = stack.part(index), np.zeros((2, gram.size))
            rows, ridge = self._rows[part], np.full(gram.size, np.inf)
            ridge[rows], coef[rows], y[rows] = ridges[part], solutions.coef[part], stack.y[part]
            if not (n_curved := np.count_nonzero(np.isfinite(ridge))):
                values[np.isin(labels, labels[coef != 0]), index] = np.nan
            elif gram.features is not None and n_curved > size:
                values[:, index] += changes_in_features(
                    gram.features, with_floor(ridge, gram), coef, labels, stack.fit_intercept
                )
            else:
                system = self.system or GroupSystem(
                    gram, ridge, self._scheme, stack.fit_intercept, error
                )
                self.system = system if is_plain and len(stack) == 1 else None
                values[:, index] = (
                    system.ridge_values(y) if is_plain else values[:, index] + system.changes(coef)
                )

        with suppress(Unbounded):  # an indefinite kernel, which refits can cope with
            run_each(step, range(len(stack)), n_rows=size, n_bytes=factor_bytes(size))
            return values
        return None

    def _checked(self, groups: Indices) -> Indices:
        """Refit a few of the groups. Returns the others, unless their steps can be trusted."""
        stack, entries = self._stack, (self._rows, self._problems)
        to_target = stack.loss._link.to_target

        def distances(others: Floats) -> Floats:
            with np.errstate(over="ignore"):
                squares = stack.weight * (to_target(self.values[entries]) - others) ** 2
            return np.bincount(self._own, squares.clip(max=1e200), self._count)

        def refit(sample: Indices) -> Floats:
            stepped = to_target(self.values[entries])
            self._refit(list(groups[sample, None]), silent)
            return distances(stepped)[groups[sample]]

        moves = distances(to_target(self._solutions.fitted))[groups]
        n_checks = max(3, affordable_refits(stack.lengths) // 10)
        return groups[still_doubtful(moves, refit, lambda: distances(stack.y).sum(), n_checks)]

    def _folds(self, groups: Indices) -> list[Indices]:
        """The groups, dealt out at random into as many folds as can be afforded."""
        count = max(_FOLDS, affordable_refits(self._stack.lengths))
        # A large group would take too much away from the others in its fold.
        is_large = np.bincount(self._own, minlength=self._count)[groups] > len(self._own) / count
        small = np.random.default_rng(0).permutation(groups[~is_large])
        return [*groups[is_large, None], *(small[i::count] for i in range(min(count, len(small))))]
