"""Holding BLAS at one thread, whether its limit belongs to the process or to each thread.

This covers what threadpoolctl finds. It does not find Apple's Accelerate, which is left alone.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_n_users = 0
_process_limits = ExitStack()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set(library: Any, n_threads: int) -> None:
    library.set_num_threads(n_threads)
    # threadpoolctl 3.8 would from now on ignore every other thread's limits on OpenBLAS.
    if release := getattr(library, "clear_controlling_thread", None):
        release()


def _lower(library: Any, undo: ExitStack) -> None:
    if (n_threads := library.get_num_threads()) != 1:
        _set(library, 1)
        undo.callback(_set, library, n_threads)


def _lower_mkl(mkl: Any, undo: ExitStack, is_first: bool) -> None:
    """MKL has a limit for the process and one for each thread, which wins unless it is 0.

    Our OpenMP workers obey the first, and the caller may have set the second. threadpoolctl
    sets only one of them, and which one changed in its version 3.7.
    """
    undo.callback(mkl.MKL_Set_Num_Threads_Local, mkl.MKL_Set_Num_Threads_Local(0))
    if is_first and (n_threads := mkl.MKL_Get_Max_Threads()) != 1:
        mkl.MKL_Set_Num_Threads(1)
        _process_limits.callback(mkl.MKL_Set_Num_Threads, n_threads)
    mkl.MKL_Set_Num_Threads_Local(1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A process-wide limit is set by the first thread to enter, and lifted by the last to leave."""
    global _n_users
    thread_limits = ExitStack()
    with _lock:
        for library in _libraries():
            if library.internal_api == "mkl":
                _lower_mkl(library.dynlib, thread_limits, is_first=_n_users == 0)
            elif getattr(library, "threading_layer", None) == "openmp":
                _lower(library, thread_limits)
            elif _n_users == 0:
                _lower(library, _process_limits)
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            thread_limits.close()
            if _n_users == 0:
                _process_limits.close()
