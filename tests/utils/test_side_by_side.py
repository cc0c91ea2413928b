"""Jobs on threads, of which the caller's own is one."""

import threading
import time

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginClassifier
from sklearn_kmargin._utils.threads import (
    checkpoint,
    memory_share,
    running_in,
    side_by_side,
    thread_count,
)

pytestmark = pytest.mark.threads


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        if thread_count() < 2:
            pytest.skip("needs two threads")
        yield


def test_jobs_get_their_share_and_the_caller_gets_its_own_back():
    caller, both_run = running_in(), threading.Barrier(2, timeout=30)

    def job(item):
        both_run.wait()
        return item, thread_count(), memory_share(), running_in() == caller

    assert side_by_side(job, range(6)) == [(item, 1, 0.5, False) for item in range(6)]
    assert (thread_count(), memory_share(), running_in()) == (2, 1.0, caller)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("on_caller", [True, False])
def test_a_failure_on_either_thread_ends_the_other_job(error, on_caller):
    caller, both_run, begun = threading.current_thread(), threading.Barrier(2, timeout=30), []

    def job(item):
        begun.append(item)
        both_run.wait()
        if (threading.current_thread() is caller) == on_caller:
            raise error
        for _ in range(3000):
            checkpoint()
            time.sleep(0.01)
        begun.append("never ended")

    with pytest.raises(error):
        side_by_side(job, range(6))
    assert sorted(begun) == [0, 1]
    checkpoint()  # the caller itself goes on


def test_a_callable_kernel_is_asked_the_same_whichever_thread_comes_first():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y, calls = np.digitize(X[:, 0], [-0.4, 0.4]), []

    def kernel(A, B):
        calls[-1].append((A.sum(), B.sum()))
        return rbf_kernel(A, B)

    for _ in range(3):
        calls.append([])
        KernelMarginClassifier(kernel=kernel).fit(X, y)
    assert calls[0] == calls[1] == calls[2]
