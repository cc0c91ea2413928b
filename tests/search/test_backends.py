"""Searches and cells on joblib's backends, above all on a real Dask cluster."""

import logging
import os
import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest
from cluster_probes import (
    VisitingRegressor,
    allow_threads,
    threads_of_job,
    visiting_score,
    visitors,
)
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin._utils._openmp import max_threads
from sklearn_kmargin._utils.jobs import run_jobs
from sklearn_kmargin.cells import CellwiseRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The best")

X = np.random.default_rng(0).normal(size=(480, 60))
y = np.sin(X[:, :3].sum(axis=1))
# Run before the package counts the cores.
EIGHT_CORES = "import joblib\njoblib.cpu_count = lambda only_physical_cores=False: 8\n"

with threadpool_limits(2, "openmp"):
    needs_openmp = pytest.mark.skipif(max_threads() == 1, reason="Built without OpenMP.")


@pytest.fixture(scope="module")
def cluster_client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "local_directory": str(tmp_path_factory.mktemp("dask")),
        "silence_logs": logging.CRITICAL,
        "preload": [EIGHT_CORES],
    }
    # Starting workers sets thread variables in this process too.
    others = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    with (
        mock.patch.dict(os.environ, others, clear=True),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2, timeout=120)
    return cluster_client


@pytest.fixture
def sent(client, monkeypatch):
    """The arrays that go to the cluster: those for all jobs, and those inside single jobs."""
    shared, inline = [], []
    scatter, submit = client.scatter, client.submit

    def arrays_in(value):
        if isinstance(value, np.ndarray):
            return [value]
        parts = value.values() if isinstance(value, dict) else value
        is_container = isinstance(value, dict | list | tuple)
        return [array for part in parts for array in arrays_in(part)] if is_container else []

    def noting_scatter(data, **options):
        shared.extend(arrays_in(data))
        return scatter(data, **options)

    def noting_submit(function, **options):
        inline.extend(arrays_in(options))
        return submit(function, **options)

    monkeypatch.setattr(client, "scatter", noting_scatter)
    monkeypatch.setattr(client, "submit", noting_submit)
    return shared, inline


def fit_search(folder):
    grid = {"lam": [0.1, 1.0], "gamma": [0.003, 0.01, 0.03, 0.1]}
    scoring = partial(visiting_score, folder=str(folder))
    return KernelSearchCV(KernelMarginRegressor(), grid, scoring=scoring, cv=3).fit(X, y)


def fit_cells(folder):
    return CellwiseRegressor(VisitingRegressor(str(folder)), 40, random_state=0).fit(X, y)


def assert_same(remote, local):
    assert_allclose(remote.predict(X), local.predict(X), atol=1e-10)
    assert_array_equal(remote.support_, local.support_)
    if isinstance(local, KernelSearchCV):
        assert_allclose(*(search.cv_results_["mean_test_score"] for search in (remote, local)))


def test_a_search_sends_x_once_and_no_gram_matrix(client, sent, tmp_path, tmp_path_factory):
    with parallel_config(backend="dask"):
        remote = fit_search(tmp_path)
    assert_same(remote, fit_search(tmp_path_factory.mktemp("local")))
    assert len(visitors(tmp_path)) == 24
    assert set(visitors(tmp_path)) <= set(client.run(os.getpid).values())
    shared, inline = sent
    assert [array.shape for array in shared if array.ndim == 2] == [X.shape]
    assert {array.ndim for array in inline} == {1}


def test_cells_send_only_their_rows(client, sent, tmp_path, tmp_path_factory):
    with parallel_config(backend="dask"):
        remote = fit_cells(tmp_path)
    assert_same(remote, fit_cells(tmp_path_factory.mktemp("local")))
    assert len(visitors(tmp_path)) == 12
    assert set(visitors(tmp_path)) == set(client.run(os.getpid).values())
    shared, inline = sent
    assert not shared
    assert [array.shape for array in inline if array.ndim == 2] == [(40, 60)] * 12
    assert {cell.nested_jobs_ for cell in remote.estimators_} == {1}


@needs_openmp
@pytest.mark.parametrize(("omp_num_threads", "each"), [(None, 1), (3, 3), (8, 4)])
def test_workers_use_one_thread_or_divide_their_hosts_cores(client, omp_num_threads, each):
    assert set(client.run(os.getenv, "OMP_NUM_THREADS").values()) == {"1"}  # Dask's default

    def allow(n_threads):
        for worker in client.nthreads():
            client.submit(allow_threads, n_threads, workers=[worker], pure=False).result()

    if omp_num_threads:
        allow(omp_num_threads)
    try:
        with parallel_config(backend="dask"):
            assert list(run_jobs(threads_of_job, [(i,) for i in range(4)], None)) == [each] * 4
    finally:
        allow(1)


def printed_on_eight_cores(script, **variables):
    others = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-c", EIGHT_CORES + script]
    return subprocess.check_output(command, env=others | variables, text=True).split()


CLUSTER_STARTS = """
import os
from threadpoolctl import threadpool_limits
from sklearn_kmargin._utils.threads import thread_count

os.environ["OMP_NUM_THREADS"] = "1"
with threadpool_limits(16, "openmp"):  # two hardware threads a core
    print(thread_count())
"""


@needs_openmp
def test_starting_a_cluster_leaves_the_callers_thread_count_alone(client):
    assert os.environ["OMP_NUM_THREADS"] == "1"
    assert printed_on_eight_cores(CLUSTER_STARTS) == ["8"]


@pytest.mark.parametrize("fit", [fit_cells, fit_search])
def test_a_worker_may_end_midway(client, fit, tmp_path, tmp_path_factory, monkeypatch):
    workers = set(client.run(os.getpid).values())
    (tmp_path / "doom").write_text(str(os.getpid()))
    # The worst case for a search: the worker that ends holds the only copy of X.
    placement = {"workers": [0]} if fit is fit_search else {}
    monkeypatch.setattr(client, "scatter", partial(client.scatter, **placement))
    with parallel_config(backend="dask", **placement):
        remote = fit(tmp_path)
    assert_same(remote, fit(tmp_path_factory.mktemp("local")))
    ended = int((tmp_path / "visit2").read_text())
    assert ended in workers
    assert ended not in client.run(os.getpid).values()


THREADED_WORKERS = """
from threadpoolctl import threadpool_limits
from sklearn_kmargin._utils.jobs import run_jobs
from sklearn_kmargin._utils.threads import thread_count

for n_jobs, allowed in (2, 8), (3, 8), (2, 2):
    with joblib.parallel_config(backend="threading"), threadpool_limits(allowed, "openmp"):
        print(*set(run_jobs(thread_count, [()] * 6, n_jobs)))
"""


@needs_openmp
def test_threaded_workers_divide_the_callers_threads():
    assert printed_on_eight_cores(THREADED_WORKERS, OMP_NUM_THREADS="8") == ["4", "2", "1"]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_cells_on_local_workers(backend):
    model = CellwiseRegressor(KernelMarginRegressor(epsilon=5), 120, random_state=0)
    with pytest.warns(UserWarning, match="tube.*like this: 4,"):
        local = model.fit(X, y).predict(X)
    with parallel_config(backend=backend), pytest.warns(UserWarning, match="tube"):
        assert_array_equal(model.set_params(n_jobs=2).fit(X, y).predict(X), local)
