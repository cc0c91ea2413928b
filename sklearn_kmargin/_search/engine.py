"""Fits and scores every candidate.

Those that differ only in lam form a path. On each fold a path shares one fit of the Pipeline's
earlier steps and one prepared kernel, and is solved from large lam down.
"""

import copy
import math
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._estimators.access import MachinePath, has_own_fit
from .._estimators.inputs import check_weights
from .._estimators.pipelines import split_pipeline
from .._utils.arrays import Floats, Indices
from .._utils.checks import Note
from .._utils.jobs import uses_workers
from .._utils.leave_out import LeaveOut
from .._utils.parallel import run_each
from .._utils.progress import Tick, silent
from .._utils.recording import recorded_warnings
from .._utils.threads import checkpoint, serial_blas
from .criteria import Criterion, Trial
from .folds import Fold, sampling_ranks
from .metadata import Metadata
from .scores import Score
from .steps import machine_of, take_rows

# Leave-one-out may hold two float64 matrices of all rows by all rows, and a little more.
_BYTES_PER_ENTRY = 18.0
# A sample of fewer rows is fitted sooner than it is sent to a worker.
_ROWS_WORTH_SENDING = 2000


class Path(NamedTuple):
    estimator: BaseEstimator  # unfitted, with every parameter but lam set
    lams: list[float]


@dataclass
class Result:
    """One candidate on one fold."""

    score: Score = field(default_factory=lambda: Score(math.nan))
    fit_time: float = 0.0
    score_time: float = 0.0
    failure: str | None = None
    notes: list[Note] = field(default_factory=list)


@contextmanager
def failing(results: Sequence[Result] = ()) -> Iterator[None]:
    """Record an error in `results`, unless it must end the whole search.

    Without any, it is passed over, since the fits will report it candidate by candidate.
    """
    try:
        yield
    except (MemoryError, CancelledError):
        raise
    except Exception as error:
        for result in results:
            result.failure = "".join(traceback.format_exception_only(error)).strip()


def _set_up(
    path: Path, fold: Fold, criterion: Criterion, X: Any, y: Floats, metadata: Metadata
) -> tuple[MachinePath, Trial]:
    """Do all that does not depend on lam."""
    transformed = fold.transformed or fold.transformed_by(path.estimator, X, y, metadata)
    machine, train, test = machine_of(path.estimator), fold.train, fold.test
    # Our own fit changes no parameter in place, and a clone costs as much as a small fit.
    machine = clone(machine) if has_own_fit(machine) else copy.copy(machine)
    vars(machine).update(lam=max(path.lams), verbose=False, **criterion.overrides(machine))
    estimator, fitting = transformed.around(machine), metadata.take(train)
    data = transformed.X_train, y[train], fitting.weight, fitting.groups
    fitter = MachinePath(machine, *data, len(path.lams), criterion.needs_raw_rows)
    if test is None:
        return fitter, Trial(machine, transformed.X_train, y[train], fitting, estimator, None)
    X_raw = take_rows(estimator, X, test, train) if criterion.needs_raw_rows else None
    scored = transformed.X_test, y[test], metadata.take(test)
    return fitter, Trial(machine, *scored, estimator, X_raw)


def run_path(
    path: Path, fold: Fold, criterion: Criterion, X: Any, y: Floats, metadata: Metadata, tick: Tick
) -> list[Result]:
    """One path on one fold."""
    results, began = [Result() for _ in path.lams], time.perf_counter()
    with serial_blas():
        with failing(results):
            fitter, trial = _set_up(path, fold, criterion, X, y, metadata)
        for index in np.argsort(path.lams, kind="stable")[::-1]:
            checkpoint()
            if not (result := results[index]).failure:
                with failing([result]):
                    fit = fitter.fit(path.lams[index])
                    result.notes, result.fit_time = fit.notes, time.perf_counter() - began
                    result.score = criterion.score(trial, fit)
                    result.score_time = time.perf_counter() - began - result.fit_time
            began = time.perf_counter()
            tick()
    return results


def _run_path_on_a_worker(*arguments: Any) -> list[Result]:
    """What a Pipeline's steps, a kernel or a scorer warn about would stay there otherwise."""
    with recorded_warnings() as notes:
        results = run_path(*arguments)
    results[0].notes = [*results[0].notes, *dict.fromkeys(notes)]
    return results


@dataclass(frozen=True)
class Engine:
    """The data and the folds on which candidates are tried."""

    X: Any
    y: Floats
    has_classes: bool
    metadata: Metadata
    folds: Sequence[Fold]
    n_jobs: int | None
    tick: Tick = silent

    @property
    def n_rows(self) -> int:
        """How many rows a candidate is fitted on."""
        return max(len(fold.train) for fold in self.folds)

    @property
    def holds_out(self) -> bool:
        return self.folds[0].test is not None

    def run(
        self, paths: Sequence[Path], criterion: Criterion, is_first: bool = True
    ) -> list[list[Result]]:
        """The results of the paths' candidates, end to end, each by fold.

        Only the very first path looks for copies among the rows. Any LeaveOut stops that.
        """
        later = self.metadata._replace(groups=self.metadata.groups or LeaveOut())

        def data(path: Path) -> tuple[Any, Floats, Metadata]:
            looks = (is_first and path is paths[0]) or has_own_fit(machine_of(path.estimator))
            return self.X, self.y, self.metadata if looks else later

        n_rows = self.n_rows
        on_workers = self.n_jobs != 1 and uses_workers(self.n_jobs)
        by_call = run_each(
            _run_path_on_a_worker if on_workers else run_path,
            [(path, fold, criterion, *data(path)) for path in paths for fold in self.folds],
            n_rows=n_rows,
            n_bytes=_BYTES_PER_ENTRY * n_rows**2,
            n_jobs=self.n_jobs,
            arguments=tuple,
            tick=lambda status="": self.tick(f"{n_rows} rows"),
        )
        return [
            list(by_fold)
            for first in range(0, len(by_call), len(self.folds))
            for by_fold in zip(*by_call[first : first + len(self.folds)], strict=True)
        ]

    def sharing_head(self, estimator: BaseEstimator) -> "Engine":
        """For candidates that all have this estimator's earlier steps: fit those once a fold."""
        if split_pipeline(estimator).head is None:
            return self
        with failing():
            data = self.X, self.y, self.metadata
            folds = [
                fold._replace(transformed=fold.transformed_by(estimator, *data))
                for fold in self.folds
            ]
            return replace(self, folds=folds)
        return self

    def sample(self, size: int, may_hold_out: bool = False) -> "Engine":
        """The same folds, thinned to `size` training rows. A larger sample holds each smaller.

        Rows outside the sample score it sooner and more surely than leave-one-out values do. But
        a rare class may have none there, which will not do if class weights make it count. Nor
        will they under groups, since their siblings are in the sample.
        """
        if size >= self.n_rows:
            return self
        weighting = self.metadata.weighting
        holds_out = (
            may_hold_out and weighting.class_factors is None and self.metadata.labels is None
        )
        folds = [fold.sample(self._ranks, size, holds_out) for fold in self.folds]
        scored = np.concatenate([fold.train if fold.test is None else fold.test for fold in folds])
        metadata = self.metadata._replace(weighting=weighting.in_sample(self.y, scored))
        n_jobs = self.n_jobs if size >= _ROWS_WORTH_SENDING else 1
        return replace(self, metadata=metadata, folds=folds, n_jobs=n_jobs)

    @cached_property
    def _ranks(self) -> Indices:
        weight = check_weights(self.metadata.weight, len(self.y))
        return sampling_ranks(self.y if self.has_classes else None, weight, self.metadata.labels)
