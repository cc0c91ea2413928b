"""The rows that a candidate is fitted and scored on, and samples of them."""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from .._estimators import KernelMachine
from .._estimators.pipelines import split_pipeline, through_head
from .._utils.arrays import Floats, Indices
from .metadata import Metadata
from .steps import fit_head, machine_of, take_rows

# A sample holds this many rows of each class, if there are that many.
_ROWS_OF_A_CLASS = 10
# A fit on a sample is scored on this many rows, or on as many as it has.
_SCORED_ROWS = 2000


class Transformed(NamedTuple):
    """A fold's rows as the machine sees them, and the estimator whose head made them so."""

    estimator: BaseEstimator
    X_train: Any
    X_test: Any

    def around(self, machine: KernelMachine) -> BaseEstimator:
        """The fitted head, which is shared, in front of another machine."""

        def rebuilt(estimator: BaseEstimator) -> BaseEstimator:
            if not isinstance(estimator, Pipeline):
                return machine
            *earlier, (name, last) = estimator.steps
            pipeline = copy.copy(estimator)
            pipeline.steps = [*earlier, (name, rebuilt(last))]
            return pipeline

        return rebuilt(self.estimator)


class Fold(NamedTuple):
    train: Indices
    test: Indices | None  # None where the fit itself tells the score
    transformed: Transformed | None = None  # if one fit of the head serves all candidates

    def transformed_by(
        self, estimator: BaseEstimator, X: Any, y: Floats, metadata: Metadata
    ) -> Transformed:
        train, test, has_head = self.train, self.test, split_pipeline(estimator).head is not None
        estimator = clone(estimator) if has_head else estimator
        # A head gets a copy of the rows, as its steps may work in place.
        is_whole = test is None and len(train) == len(y) and not has_head
        X_train = X if is_whole else take_rows(estimator, X, train, train)
        X_train = fit_head(estimator, X_train, y[train], metadata.take(train).head)
        if test is None:
            return Transformed(estimator, X_train, None)
        X_test = through_head(estimator, take_rows(estimator, X, test, train))[1]
        return Transformed(estimator, X_train, X_test)

    def sample(self, ranks: Indices, size: int, holds_out: bool) -> "Fold":
        """The `size` training rows of the lowest rank, and some rows to score on.

        A fold without test rows gets the next in rank if it `holds_out`.
        """
        order, n_scored = ranks[self.train].argsort(), max(size, _SCORED_ROWS)
        train, test, pool = np.sort(order[:size]), None, self.test
        if pool is not None:
            test = np.sort(ranks[pool].argsort()[:n_scored])
        elif holds_out:
            test, pool = np.sort(order[size : size + n_scored]), self.train
        if (transformed := self.transformed) is not None:
            machine = machine_of(transformed.estimator)

            def part(X: Any, rows: Indices | None) -> Any:
                return None if rows is None else take_rows(machine, indexable(X)[0], rows, train)

            X_pool = transformed.X_train if self.test is None else transformed.X_test
            transformed = Transformed(
                transformed.estimator, part(transformed.X_train, train), part(X_pool, test)
            )
        return Fold(self.train[train], None if pool is None else pool[test], transformed)


def sampling_ranks(labels: Floats | None, weight: Floats, groups: Indices | None = None) -> Indices:
    """A fixed random order of the rows, of which every beginning is a fair sample.

    Classes come in proportion after a few rows of each, and rows without weight come last. The
    first two rows are of different groups, so that a sample has one to leave out.
    """
    order = np.random.default_rng(0).permutation(len(weight))
    order = np.concatenate([order[weight[order] > 0], idle := order[weight[order] == 0]])
    if labels is not None:
        live = order[: len(order) - len(idle)]
        live[:] = live[evenly_by_class(labels[live], _ROWS_OF_A_CLASS)]
    if groups is not None:
        other = np.argmax(groups[order] != groups[order[0]])
        order[1 : other + 1] = np.roll(order[1 : other + 1], 1)
    return order.argsort()


def evenly_by_class(labels: Floats, n_leading: int = 1) -> Indices:
    """An order that spreads each class evenly, with its first `n_leading` rows at the front."""
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        place[members] = np.linspace(0, 1, len(members), endpoint=False)
        place[members[:n_leading]] = np.arange(-n_leading, 0)[: len(members)]
    return np.argsort(place, kind="stable")
