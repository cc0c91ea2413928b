"""Holding BLAS at one thread, whether its limit belongs to the process or to each thread."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from threadpoolctl import ThreadpoolController

Counts: TypeAlias = list[tuple[Any, int]]

_lock = threading.Lock()
_n_users = 0
_shared_counts: Counts = []


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@cache
def _libraries(*, per_thread: bool) -> list[Any]:
    def is_per_thread(library: Any) -> bool:
        layer = getattr(library, "threading_layer", None)
        return library.internal_api == "mkl" or layer == "openmp"

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if is_per_thread(library) == per_thread]


def _set(counts: Counts) -> None:
    for library, n_threads in counts:
        library.set_num_threads(n_threads)
        # threadpoolctl 3.8 would from now on ignore every other thread's limits on OpenBLAS.
        if release := getattr(library, "clear_controlling_thread", None):
            release()


def _lower(libraries: list[Any]) -> Counts:
    """Returns what to put back."""
    counts = [(library, n) for library in libraries if (n := library.get_num_threads()) != 1]
    _set([(library, 1) for library, _ in counts])
    return counts


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A process-wide limit is set by the first thread to enter, and lifted by the last to leave."""
    global _n_users, _shared_counts
    with _lock:
        own_counts = _lower(_libraries(per_thread=True))
        if _n_users == 0:
            _shared_counts = _lower(_libraries(per_thread=False))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            _set(own_counts if _n_users else own_counts + _shared_counts)
