"""Independent jobs through joblib, on whichever backend the caller has chosen."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .checks import check_number
from .threads import thread_count, thread_share

Result = TypeVar("Result")
Call: TypeAlias = tuple[Any, ...]

# How often in a row lost data is sent again, with no result in between.
_RESENDS = 3


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None:
        check_number("n_jobs", n_jobs, integer=True)
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0.")


def uses_workers(n_jobs: int | None) -> bool:
    return bool(effective_n_jobs(n_jobs) > 1)


class _Crowd(NamedTuple):
    """Who else is running, from which a job works out how many threads it may use."""

    n_jobs: int
    jobs_by_host: dict[str, int] | None  # on a Dask cluster
    caller_pid: int
    caller_threads: int

    @classmethod
    def of(cls, backend: Any, n_jobs: int) -> "_Crowd":
        if not hasattr(getattr(backend, "client", None), "nthreads"):
            return cls(n_jobs, None, os.getpid(), thread_count())
        from distributed.comm import get_address_host

        by_host: Counter[str] = Counter()
        for address, n_threads in backend.client.nthreads().items():
            by_host[get_address_host(address)] += n_threads
        return cls(n_jobs, dict(by_host), os.getpid(), thread_count())

    def jobs_here(self) -> int:
        if self.jobs_by_host is None:
            return self.n_jobs
        from distributed import get_worker
        from distributed.comm import get_address_host

        try:
            worker = get_worker()
        except ValueError:  # with one worker thread left, joblib runs the jobs in the caller
            return 1
        # The worker's host may have joined since the count.
        return self.jobs_by_host.get(get_address_host(worker.address), worker.state.nthreads)


def _run(function: Callable[..., Result], crowd: _Crowd, *arguments: Any) -> Result:
    n_jobs = crowd.jobs_here()
    # A limit set with threadpoolctl binds only the thread that set it.
    at_most = max(1, crowd.caller_threads // n_jobs) if os.getpid() == crowd.caller_pid else None
    # The workers are all busy, so a job's own jobs stay with it.
    with thread_share(n_jobs, at_most), parallel_config(backend="sequential"):
        return function(*arguments)


def run_jobs(
    function: Callable[..., Result], calls: Iterable[Call], n_jobs: int | None
) -> Iterator[Result]:
    """The results in order, as they arrive. `calls` is read only as workers become free.

    Pass a large array that the jobs share as an argument of its own, and it is sent once. Put what
    only one job needs inside a tuple, and it travels with that job.
    """
    backend, n_workers = get_active_backend()[0], effective_n_jobs(n_jobs)
    crowd = _Crowd.of(backend, n_workers)
    return_as = "generator" if backend.supports_return_generator else "list"
    unanswered: deque[Call] = deque()

    def noted(call: Call) -> Call:
        unanswered.append(call)
        return call

    unsent, n_resends = map(noted, calls), 0
    while True:
        jobs = (delayed(_run)(function, crowd, *call) for call in chain(list(unanswered), unsent))
        try:
            for result in Parallel(n_jobs, return_as=return_as)(jobs):
                unanswered.popleft()
                n_resends = 0
                yield result
            return
        except CancelledError:
            # Dask reruns a dead worker's jobs, but cancels them if it alone held a shared array.
            n_resends += 1
            if crowd.jobs_by_host is None or n_resends > _RESENDS:
                raise
