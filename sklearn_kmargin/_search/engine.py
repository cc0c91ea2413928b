"""Fits and scores every candidate.

Those that differ only in lam form a path. On each fold a path shares one fit of the Pipeline's
earlier steps and one prepared kernel, and is solved from large lam down.
"""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._estimators.access import MachinePath
from .._estimators.pipelines import split_pipeline, through_head
from .._utils.arrays import Floats, Indices
from .._utils.checks import Note
from .._utils.parallel import run_each
from .._utils.progress import Tick
from .._utils.threads import checkpoint, serial_blas
from .judges import Judge, Score, Trial
from .metadata import Metadata
from .steps import fit_head, machine_of, take_rows

# Leave-one-out may hold two float64 matrices of all rows by all rows, and a little more.
_BYTES_PER_ENTRY = 18.0


class Path(NamedTuple):
    estimator: BaseEstimator  # unfitted, with every parameter but lam set
    lams: list[float]
    candidates: list[int]


class Fold(NamedTuple):
    train: Indices
    test: Indices | None  # None where the fit itself tells the score


@dataclass
class Result:
    """One candidate on one fold."""

    score: Score = field(default_factory=lambda: Score(math.nan))
    fit_time: float = 0.0
    score_time: float = 0.0
    failure: str | None = None
    notes: list[Note] = field(default_factory=list)


@contextmanager
def _failing(results: Sequence[Result]) -> Iterator[None]:
    """Record an error in `results`, unless it must end the whole search."""
    try:
        yield
    except (MemoryError, CancelledError):
        raise
    except Exception as error:
        for result in results:
            result.failure = f"{type(error).__name__}: {error}"


def _set_up(
    path: Path, fold: Fold, judge: Judge, X: Any, y: Floats, metadata: Metadata
) -> tuple[MachinePath, Trial]:
    """Do all that does not depend on lam."""
    estimator, (train, test) = clone(path.estimator), fold
    machine = machine_of(estimator)
    machine.set_params(lam=max(path.lams), verbose=False, **judge.overrides(machine))
    # A head gets a copy of the rows, as its steps may work in place.
    is_whole = test is None and split_pipeline(estimator).head is None
    X_train = X if is_whole else take_rows(estimator, X, train, train)
    fitting = metadata.take(train)
    X_train = fit_head(estimator, X_train, y[train], fitting.head)
    fitter = MachinePath(machine, X_train, y[train], fitting.weight, len(path.lams))
    if test is None:
        return fitter, Trial(machine, X_train, y, metadata, estimator, None)
    X_test = through_head(estimator, take_rows(estimator, X, test, train))[1]
    X_raw = take_rows(estimator, X, test, train) if judge.needs_raw_rows else None
    return fitter, Trial(machine, X_test, y[test], metadata.take(test), estimator, X_raw)


def walk(
    path: Path, fold: Fold, judge: Judge, X: Any, y: Floats, metadata: Metadata, tick: Tick
) -> list[Result]:
    """One path on one fold."""
    results, began = [Result() for _ in path.lams], time.perf_counter()
    with serial_blas():
        with _failing(results):
            fitter, trial = _set_up(path, fold, judge, X, y, metadata)
        for index in np.argsort(path.lams, kind="stable")[::-1]:
            checkpoint()
            if not (result := results[index]).failure:
                with _failing([result]):
                    fit = fitter.fit(path.lams[index])
                    result.notes, result.fit_time = fit.notes, time.perf_counter() - began
                    result.score = judge.score(trial, fit)
                    result.score_time = time.perf_counter() - began - result.fit_time
            began = time.perf_counter()
            tick()
    return results


def evaluate(
    paths: Sequence[Path],
    folds: Sequence[Fold],
    judge: Judge,
    X: Any,
    y: Floats,
    metadata: Metadata,
    n_jobs: int | None,
    tick: Tick,
) -> list[list[Result]]:
    """The results by candidate, then by fold."""
    calls = [(path, fold, judge, X, y, metadata) for path in paths for fold in folds]
    n_rows = len(folds[0].train)
    n_bytes = _BYTES_PER_ENTRY * n_rows**2
    walked = run_each(
        walk, calls, n_rows=n_rows, n_bytes=n_bytes, n_jobs=n_jobs, arguments=tuple, tick=tick
    )
    table: list[list[Result]] = [[] for path in paths for _ in path.candidates]
    for (path, *_), results in zip(calls, walked, strict=True):
        for candidate, result in zip(path.candidates, results, strict=True):
            table[candidate].append(result)
    return table
