"""The one place that decides whether jobs run in turn, on threads, or through joblib."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, TypeVar

from .jobs import run_jobs, uses_workers
from .memory import fits_in_memory
from .progress import Tick
from .threads import side_by_side, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# A job on fewer rows spends most of its time in Python, where threads would only queue.
THREADED_ROWS = 500


def run_each(
    function: Callable[..., Result],
    items: Sequence[Item],
    *,
    n_rows: float = math.inf,
    n_bytes: float = 0.0,
    n_jobs: int | None = 1,
    arguments: Callable[[Item], tuple[Any, ...]] = lambda item: (item,),
    tick: Tick | None = None,
) -> list[Result]:
    """Call `function` for each item, and return the results in order.

    `n_rows` and `n_bytes` describe one job: small jobs take turns, and so do jobs that would not
    fit in memory together. `arguments` is called only when a job's turn comes, so it may copy
    data. If there is a `tick`, each job gets one as its last argument, to report its steps with.
    """
    if len(items) > 1 and n_jobs != 1 and uses_workers(n_jobs):
        calls = ((function, tick is not None, *arguments(item)) for item in items)
        results = []
        for result, n_steps in run_jobs(_on_a_worker, calls, n_jobs):
            results.append(result)
            for _ in range(n_steps):
                assert tick is not None
                tick()
        return results

    def run(item: Item) -> Result:
        return function(*arguments(item), *(() if tick is None else (tick,)))

    if len(items) > 1 and n_rows >= THREADED_ROWS and fits_in_memory(n_bytes * thread_count()):
        return side_by_side(run, items)
    return [run(item) for item in items]


def _on_a_worker(
    function: Callable[..., Result], has_tick: bool, *arguments: Any
) -> tuple[Result, int]:
    """A worker cannot reach the caller's progress bar, so it counts its steps instead."""
    steps = count()
    ticks = (lambda status="": next(steps),) if has_tick else ()
    return function(*arguments, *ticks), next(steps)
