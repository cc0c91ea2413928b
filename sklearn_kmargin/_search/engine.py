"""Fits and scores every candidate. Those that differ only in lam form a path, which shares one
fit of the Pipeline's earlier steps and one prepared kernel, and is solved from large lam down.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, get_tags

from .._estimators.pipelines import split_pipeline
from .._estimators.training import THREADED_ROWS
from .._solvers import LamPath
from .._utils.arrays import Indices
from .._utils.jobs import run_jobs, uses_workers
from .._utils.memory import fits_in_memory
from .._utils.progress import Tick, silent
from .._utils.threads import checkpoint, side_by_side, single_threaded_blas, thread_count
from .judges import Judge, Score, Trial
from .metadata import Metadata


class Path(NamedTuple):
    setting: dict[str, Any]  # every parameter but lam
    lams: list[float]
    candidates: list[int]


class Fold(NamedTuple):
    train: Indices
    test: Indices | None  # None where the fit itself tells the score


@dataclass
class Result:
    score: Score = field(default_factory=lambda: Score(math.nan))
    fit_time: float = 0.0
    score_time: float = 0.0
    failure: str | None = None
    warning: str | None = None


def configured(estimator: Any, params: dict[str, Any]) -> Any:
    return clone(estimator).set_params(**clone(params, safe=False))


def take_rows(estimator: Any, X: Any, rows: Indices, train: Indices) -> Any:
    if get_tags(estimator).input_tags.pairwise:
        return np.asarray(X)[np.ix_(rows, train)]
    return _safe_indexing(X, rows)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def walk(
    estimator: Any,
    path: Path,
    fold: Fold,
    judge: Judge,
    X: Any,
    y: Any,
    metadata: Metadata,
    tick: Tick = silent,
) -> list[Result]:
    """One path on one fold."""
    results = [Result() for _ in path.lams]
    estimator = configured(estimator, path.setting)
    head, model, _ = split_pipeline(estimator)
    model.set_params(verbose=False, **judge.overrides(model))
    rows = fold.train if fold.test is None else fold.test
    with single_threaded_blas():
        began = time.perf_counter()
        try:
            is_whole = fold.test is None and head is None
            X_train = X if is_whole else take_rows(estimator, X, fold.train, fold.train)
            X_raw = X_test = X if fold.test is None else take_rows(estimator, X, rows, fold.train)
            y_train, fitting = _safe_indexing(y, fold.train), metadata.take(fold.train)
            if head is not None:
                X_train = head.fit_transform(X_train, y_train, **fitting.head)
                X_test = X_train if fold.test is None else head.transform(X_raw)
            model.lam = max(path.lams)
            training = model._prepare(X_train, y_train, fitting.weight)
        except MemoryError:
            raise
        except Exception as error:
            return [Result(failure=_describe(error)) for _ in path.lams]

        trial = Trial(estimator, model, X_raw, X_test, _safe_indexing(y, rows), metadata.take(rows))
        paths = [LamPath(len(path.lams)) for _ in training.tasks]
        for index in np.argsort(path.lams, kind="stable")[::-1]:
            checkpoint()
            result, model.lam = results[index], path.lams[index]
            try:
                report = model._fit_prepared(training, paths)
                result.fit_time = time.perf_counter() - began
                result.score = judge.score(trial, report.left_out)
                result.score_time = time.perf_counter() - began - result.fit_time
            except (ValueError, TypeError, ArithmeticError) as error:
                result.failure = _describe(error)
            else:
                stalls = (text for text, kind in report.notes if kind is ConvergenceWarning)
                result.warning = next(stalls, None)
            began = time.perf_counter()
            tick()
    return results


def evaluate(
    estimator: Any,
    paths: Sequence[Path],
    folds: Sequence[Fold],
    judge: Judge,
    X: Any,
    y: Any,
    metadata: Metadata,
    n_jobs: int | None,
    tick: Tick,
) -> list[list[Result]]:
    """The results by candidate, then by fold."""
    calls = [(estimator, path, fold, judge, X, y, metadata) for path in paths for fold in folds]
    n_rows = len(folds[0].train)
    if uses_workers(n_jobs):
        walked = []
        for results in run_jobs(walk, calls, n_jobs):
            walked.append(results)
            for _ in results:
                tick()
    elif n_rows >= THREADED_ROWS and fits_in_memory(18.0 * n_rows**2 * thread_count()):
        walked = side_by_side(lambda call: walk(*call, tick), calls)
    else:
        walked = [walk(*call, tick) for call in calls]

    table: list[list[Result]] = [[] for path in paths for _ in path.candidates]
    for call, results in zip(calls, walked, strict=True):
        for candidate, result in zip(call[1].candidates, results, strict=True):
            table[candidate].append(result)
    return table
