"""Independent jobs through joblib, on whichever backend the caller has chosen."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .checks import check_number

Result = TypeVar("Result")


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None:
        check_number("n_jobs", n_jobs, integer=True)
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0.")


def uses_workers(n_jobs: int | None) -> bool:
    return bool(effective_n_jobs(n_jobs) > 1)


def run_jobs(
    function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Result]:
    """The results in order, as they arrive.

    Pass large arrays as arguments of their own: only those are shared, not copied for each job.
    """
    yield from Parallel(n_jobs, return_as="generator")(delayed(function)(*call) for call in calls)
