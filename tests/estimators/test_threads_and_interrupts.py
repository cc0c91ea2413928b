"""Threads, forks, interrupts, failures and memory."""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from every_estimator import ESTIMATORS, base_data, cells_too, every_machine, for_each, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin._kernels import _tiles
from sklearn_kmargin._utils.threads import thread_count
from sklearn_kmargin.svm import SVC


def test_fits_in_several_threads_match_those_in_one():
    def fit(make):
        X, y = base_data(make(), n=300, n_classes=3)
        return values(make().fit(X, y), X)

    makers = list(ESTIMATORS.values())
    expected = [fit(make) for make in makers]
    limits = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for result, alone in zip(pool.map(fit, 2 * makers), 2 * expected, strict=True):
            assert_array_equal(result, alone)
    assert threadpool_info() == limits


def test_another_thread_can_limit_blas_after_a_fit():
    def limited():
        with threadpool_limits(1, "blas"):
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    SVC().fit(*base_data(SVC()))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() <= {1}


@cells_too
def test_threads_can_share_a_fitted_model(make):
    X, y = base_data(make(), n_classes=3)
    model, batches = make().fit(X, y), np.random.default_rng(1).normal(size=(8, 2000, 3))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: values(model, batch), batches))
    assert_array_equal(results, [values(model, batch) for batch in batches])


FORK = """
import os, signal
import numpy as np
from sklearn_kmargin import KernelSearchCV, KernelMarginRegressor
from sklearn_kmargin.svm import SVC

X = np.random.default_rng(0).normal(size=(900, 20))
search = KernelSearchCV(KernelMarginRegressor(), {"lam": [1.0], "gamma": [0.01, 0.1]})

def work():
    labels = np.digitize(X[:, 0], [-0.5, 0.5])
    return np.c_[SVC().fit(X, labels).decision_function(X), search.fit(X, X[:, 0]).predict(X)]

expected = work()
if os.fork() == 0:
    signal.alarm(120)  # ends the child if it hangs
    os._exit(int(not np.allclose(work(), expected, atol=1e-6)))
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux supports fork without exec.")
def test_a_forked_child_can_fit_after_its_parent():
    subprocess.run(
        [sys.executable, "-c", FORK], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True
    )


def interrupt(call, *args):
    """Press Ctrl-C early in a call that would take minutes, and count the work done after that."""
    evaluate, sizes, pressed, seen = _tiles.evaluate, [], threading.Lock(), threading.Event()

    def counted(formula, sources, source_rows, targets, target_rows, begin, end, *rest, **outputs):
        sizes.append(len(source_rows) * (end - begin))
        if len(sizes) >= 5 and pressed.acquire(blocking=False):
            _thread.interrupt_main()
        if pressed.locked():  # other threads wait for the main one, so no clock sets the count
            seen.wait()
        evaluate(formula, sources, source_rows, targets, target_rows, begin, end, *rest, **outputs)

    def handle(*_):
        seen.set()
        raise KeyboardInterrupt

    handler = signal.signal(signal.SIGINT, handle)
    try:
        with mock.patch.object(_tiles, "evaluate", counted), pytest.raises(KeyboardInterrupt):
            call(*args)
    finally:
        signal.signal(signal.SIGINT, handler)
    # A thread computes well over 1e8 kernel values in half a second, and cannot stop in a call.
    n_threads = thread_count()
    assert max(sizes) <= 1e8 * n_threads
    assert sum(sizes[4:]) <= 2e8 * n_threads
    assert len(sizes[4:]) <= 100 * n_threads


@cells_too
def test_an_interrupted_fit_leaves_the_last_one(make):
    X, y = base_data(make(), n_classes=3)
    model = make(gamma=5.0)
    if isinstance(model, KernelSearchCV):  # a dense factor of this many rows would be refused
        model.set_params(estimator__loo="local")
    model.fit(X, y)
    saved, expected, limits = pickle.dumps(model), values(model, X), threadpool_info()
    n_rows = 20_000 if hasattr(model, "cell_size") else 200_000  # still hundreds of cells
    interrupt(model.fit, *base_data(model, n=n_rows, n_classes=3, n_features=8))
    assert pickle.dumps(model) == saved
    assert threadpool_info() == limits
    assert_array_equal(values(model.fit(X, y), X), expected)


@every_machine
def test_a_prediction_can_be_interrupted(make):
    X, y = base_data(make(), n=1000)
    model = make(gamma=500.0).fit(X, y)
    expected = values(model, X)
    interrupt(model.predict, np.broadcast_to(X[0], (10**7, 3)))
    assert_array_equal(values(model, X), expected)


@cells_too
def test_a_failed_fit_leaves_the_estimator_as_it_was(make):
    X, y = base_data(make())
    for model in (make(kernel="poly", gamma=1.0), make(kernel="poly", gamma=1.0).fit(X, y)):
        saved = pickle.dumps(model)
        for bad in [(1e100 * X[:, :2], y), (X[:, :2], y[1:]), (X[:, :2], y, -np.ones(80))]:
            with pytest.raises(ValueError, match=r"overflow|inconsistent|negative"):
                model.fit(*bad)
            assert pickle.dumps(model) == saved


@for_each(ESTIMATORS, "regressor", "svr")
def test_a_warning_raised_as_an_error_leaves_no_fit(make):
    model = make(epsilon=10.0)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="tube"):
        model.fit(*base_data(model))
    assert vars(model) == vars(make(epsilon=10.0))


def working_megabytes(call, *args):
    """The peak of what a call allocates, beyond its result."""
    tracemalloc.start()
    try:
        result = call(*args)
        return (tracemalloc.get_traced_memory()[1] - np.asarray(result).nbytes) / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "method", "hold"),
    [
        (KernelMarginRegressor(loss="squared_error"), "predict", np.asarray),
        (KernelMarginRegressor(loss="squared_error"), "predict", np.float32),
        (KernelMarginRegressor(loss="squared_error"), "predict", sparse.csr_array),
        (KernelMarginRegressor(kernel="linear"), "predict", np.float32),
        (KernelMarginRegressor(kernel=lambda A, B: rbf_kernel(A, B)), "predict", np.asarray),
        (KernelMarginClassifier(), "predict", np.asarray),
        (KernelMarginClassifier(probability=True), "predict_proba", np.asarray),
        (SVC(), "decision_function", np.float32),
    ],
)
def test_prediction_stays_within_cache_size(model, method, hold):
    X, y = base_data(model, n=300, n_classes=5, n_features=20)
    call = getattr(model.set_params(cache_size=2).fit(X, y), method)
    many = hold(np.tile(X, (100, 1)))
    assert working_megabytes(call, many) < 2
    assert_allclose(call(many[-2000:])[-300:], call(hold(X)), atol=1e-4)


def test_margin_error_does_not_hold_every_pairs_values():
    X, y = base_data(SVC(), n=300, n_classes=12)
    model = KernelMarginClassifier(cache_size=2).fit(X, y)
    assert working_megabytes(model.margin_error, np.tile(X, (60, 1)), np.tile(y, 60)) < 2


def test_a_fit_stays_within_cache_size():
    model = KernelMarginClassifier(cache_size=8)
    X, y = base_data(model, n=4000, n_features=10)
    assert working_megabytes(model.fit, X, y) < 8 + 4 * X.nbytes / 2**20 + 400 * len(X) / 2**20
