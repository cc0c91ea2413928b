"""How many threads native code may use, and jobs that run side by side on them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import joblib
from sklearn import config_context, get_config

from ._openmp import max_threads
from .blas_limit import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many arithmetic operations, waking a second thread costs more than it saves.
_SERIAL_WORK = 2e6
# About a tenth of a second. Native calls stay below it so that Ctrl-C is answered promptly.
WORK_PER_CALL = 2e9


class _Share(threading.local):
    """What a job of `side_by_side` was given."""

    n_threads: int | None = None
    memory = 1.0
    cancelled: tuple[threading.Event, ...] = ()


_share = _Share()
_forked = False
# OpenMP reads this once, and so do we: starting a Dask cluster sets it in the caller's process too.
_count_was_chosen = bool(os.environ.get("OMP_NUM_THREADS"))


def _after_fork() -> None:
    # GNU OpenMP hangs in a forked child that asks for a second thread.
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _physical_cores() -> int:
    return int(joblib.cpu_count(only_physical_cores=True))


def thread_count(work: float = float("inf")) -> int:
    """The threads to use for `work` operations, by OMP_NUM_THREADS and threadpoolctl."""
    if _forked or work < _SERIAL_WORK:
        return 1
    if _share.n_threads is not None:
        return _share.n_threads
    if _count_was_chosen:
        return max_threads()
    return min(max_threads(), _physical_cores())


@contextmanager
def thread_share(n_jobs: int, at_most: int | None = None) -> Iterator[None]:
    """Keep this thread to its part of the cores, as one of `n_jobs` that run on this machine."""
    before, allowed = _share.n_threads, thread_count()
    _share.n_threads = max(1, min(allowed, at_most or allowed, _physical_cores() // n_jobs))
    try:
        yield
    finally:
        _share.n_threads = before


def memory_share() -> float:
    """The part of `cache_size` that belongs to this thread."""
    return _share.memory


def running_in() -> object:
    """A value that differs between threads, and between a thread and the jobs that it takes."""
    return threading.get_ident(), _share.cancelled


def checkpoint() -> None:
    """End this job if another one beside it failed, or the caller was interrupted."""
    for event in _share.cancelled:
        if event.is_set():
            raise CancelledError


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS's own pool asleep while ours works."""
    # Read our count first: limiting a BLAS that runs on OpenMP lowers OpenMP's own.
    before, _share.n_threads = _share.n_threads, thread_count()
    try:
        with one_blas_thread():
            yield
    finally:
        _share.n_threads = before


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `function` over independent items, dividing the threads and the memory among them.

    The solvers have serial stretches, so whole jobs side by side beat threads within each. The
    calling thread takes jobs too, since waking a thread can take as long as a short job does.
    """
    n_threads = thread_count()
    n_workers = min(n_threads, len(items))
    if n_workers < 2:
        return [function(item) for item in items]
    cancelled, own = threading.Event(), (_share.n_threads, _share.memory, _share.cancelled)
    events, memory = (*_share.cancelled, cancelled), _share.memory / n_workers
    context, config = copy_context(), get_config()
    waiting = deque([*range(len(items)), *[-1] * n_workers])  # each worker stops at a -1
    results: dict[int, Result] = {}
    failures: list[BaseException] = []

    def work() -> None:
        _share.n_threads, _share.memory, _share.cancelled = n_threads // n_workers, memory, events
        try:
            with config_context(**config), serial_blas():
                for index in iter(waiting.popleft, -1):
                    checkpoint()
                    results[index] = context.copy().run(function, items[index])
        except BaseException as error:
            failures.append(error)
            cancelled.set()

    with ThreadPoolExecutor(n_workers - 1) as pool:
        try:
            others = [pool.submit(work) for _ in range(n_workers - 1)]
            work()
            # A wait with no timeout does not see Ctrl-C on Windows, or a notebook's interrupt.
            while wait(others, 0.1).not_done:
                pass
        finally:
            cancelled.set()
            _share.n_threads, _share.memory, _share.cancelled = own
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]
