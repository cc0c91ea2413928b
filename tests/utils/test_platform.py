"""What we assume of Linux's memory limits and scheduler, and of the thread limits of BLAS."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_kmargin._utils import blas_limit, memory
from sklearn_kmargin._utils.blas_limit import one_blas_thread

GB = 2**30
NO_V1_LIMIT = 9223372036854771712

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="These limits are Linux's.")


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the files of a machine with 64 GB to spare. CGROUP stands for the mount point."""
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    mount_point = str(tmp_path / "control groups").replace(" ", r"\040")

    def write(files):
        meminfo = f"MemFree:  1000 kB\nMemAvailable:   {64 * 2**20} kB\n"
        for name, text in {"proc/meminfo": meminfo, **files}.items():
            path = tmp_path / name.replace("CGROUP", "control groups")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n".replace("CGROUP", mount_point))

    return write


def version_2(group, branch="/"):
    return {
        "proc/self/cgroup": f"0::{group}",
        "proc/self/mountinfo": "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"35 24 0:30 {branch} CGROUP rw,nosuid shared:9 - cgroup2 cgroup2 rw,memory_recursiveprot",
    }


def version_1(group, branch="/"):
    return {
        "proc/self/cgroup": f"5:cpu,cpuacct:/other\n4:memory:{group}\n1:name=systemd:/\n0::/",
        "proc/self/mountinfo": "37 36 0:33 / CGROUP/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        f"40 36 0:36 {branch} CGROUP/memory rw shared:4 - cgroup cgroup rw,memory\n"
        "46 36 0:42 / CGROUP/unified rw - cgroup2 cgroup2 rw",
    }


JOB = "system.slice/slurmstepd.scope/job_7"
LAYOUTS = {
    "no cgroups": (64, {}),
    "no limit": (64, {**version_2("/user.slice"), "CGROUP/user.slice/memory.max": "max"}),
    "no limit, v1": (64, {**version_1("/"), "CGROUP/memory/memory.limit_in_bytes": NO_V1_LIMIT}),
    "a limit above the machine's": (64, {**version_2("/"), "CGROUP/memory.max": 100 * GB}),
    "a container": (4, {**version_2("/"), "CGROUP/memory.max": 4 * GB}),
    "a container, v1": (
        4,
        {**version_1("/docker/ab", "/docker/ab"), "CGROUP/memory/memory.limit_in_bytes": 4 * GB},
    ),
    "a limit above what a container sees, v1": (
        3,
        {
            **version_1("/task/ab", "/task/ab"),
            "CGROUP/memory/memory.limit_in_bytes": NO_V1_LIMIT,
            "CGROUP/memory/memory.stat": f"hierarchical_memory_limit {4 * GB}\ntotal_rss {GB}",
        },
    ),
    "Slurm, with cached files that give way": (
        5,
        {
            **version_2(f"/{JOB}/step_0/user/task_0"),
            f"CGROUP/{JOB}/step_0/user/task_0/memory.max": "max",
            f"CGROUP/{JOB}/memory.max": 8 * GB,
            f"CGROUP/{JOB}/memory.stat": f"anon {2 * GB}\nfile {6 * GB}\nshmem {GB}\n"
            f"anon_thp {GB}\ninactive_anon {GB}",
            "CGROUP/system.slice/slurmstepd.scope/job_8/memory.max": GB,
        },
    ),
    "Slurm, v1": (
        5,
        {
            **version_1("/slurm/uid_1/job_7/step_0"),
            "CGROUP/memory/memory.limit_in_bytes": NO_V1_LIMIT,
            "CGROUP/memory/slurm/uid_1/job_7/step_0/memory.limit_in_bytes": NO_V1_LIMIT,
            "CGROUP/memory/slurm/uid_1/job_7/memory.limit_in_bytes": 8 * GB,
            "CGROUP/memory/slurm/uid_1/job_7/memory.stat": f"rss 0\ntotal_cache {6 * GB}\n"
            f"total_rss_huge {GB}\ntotal_rss {2 * GB}\ntotal_shmem {GB}",
        },
    ),
    "systemd, where other services fill the slice": (
        2,
        {
            **version_2("/work.slice/fit:1.service"),
            "CGROUP/work.slice/fit:1.service/memory.max": 8 * GB,
            "CGROUP/work.slice/memory.max": 16 * GB,
            "CGROUP/work.slice/memory.stat": f"anon {14 * GB}",
        },
    ),
    "over the limit": (
        0,
        {**version_2("/"), "CGROUP/memory.max": GB, "CGROUP/memory.stat": f"anon {2 * GB}"},
    ),
}


@on_linux
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_cgroup_decides(system, layout):
    room, files = LAYOUTS[layout]
    system(files)
    assert memory.available_memory() == room * GB


@on_linux
def test_a_refusal_names_the_limit_only_if_lifting_it_would_help(system):
    system({**version_2("/"), "CGROUP/memory.max": 4 * GB})
    with pytest.raises(MemoryError, match=r"5 GB .* only 4 GB .* Take less\. .* the cgroup"):
        memory.require_memory(5 * GB, "This", "Take less.")
    with pytest.raises(MemoryError, match=r"Take less\.$"):
        memory.require_memory(65 * GB, "This", "Take less.")


UNDER_ULIMIT = """
import resource
import numpy as np
from sklearn_kmargin._utils import memory

def granted(n_bytes):
    try:
        return np.empty(n_bytes, np.uint8) is not None
    except MemoryError:
        return False

MB = 2**20
for kind, field in (resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:"):
    with open("/proc/self/status") as status:
        used = next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (used + 400 * MB, before[1]))
    memory.require_memory(380 * MB, "This", "Take less.")
    assert granted(380 * MB) and not granted(420 * MB)
    try:
        memory.require_memory(420 * MB, "This", "Take less.")
    except MemoryError as error:
        print(error)
    resource.setrlimit(kind, before)
"""


@on_linux
def test_under_ulimit_we_refuse_what_the_kernel_would():
    run = subprocess.run([sys.executable, "-c", UNDER_ULIMIT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    causes = [line.partition("limited by ")[2] for line in run.stdout.splitlines()]
    assert causes == ["ulimit -v.", "ulimit -d."]


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@on_linux
def test_the_blas_of_numpy_and_scipy_is_found_held_and_released():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with one_blas_thread():
            with one_blas_thread():
                assert set(blas_threads()) == {1}
            assert set(blas_threads()) == {1}
        assert blas_threads() == before


class Mkl:
    """MKL's thread controls, as Intel documents them."""

    def __init__(self):
        self.process, self.thread = 8, threading.local()

    def MKL_Get_Max_Threads(self):
        return getattr(self.thread, "limit", 0) or self.process

    def MKL_Set_Num_Threads(self, limit):
        self.process = limit

    def MKL_Set_Num_Threads_Local(self, limit):
        before, self.thread.limit = getattr(self.thread, "limit", 0), limit
        return before


@pytest.mark.parametrize("callers_limit", [0, 1, 3])
def test_mkl_is_held_in_worker_threads_too(monkeypatch, callers_limit):
    mkl = Mkl()
    library = SimpleNamespace(internal_api="mkl", dynlib=mkl)
    monkeypatch.setattr(blas_limit, "_libraries", lambda: [library])
    mkl.MKL_Set_Num_Threads_Local(callers_limit)
    with ThreadPoolExecutor(1) as worker, one_blas_thread():
        with one_blas_thread():
            pass
        assert mkl.MKL_Get_Max_Threads() == worker.submit(mkl.MKL_Get_Max_Threads).result() == 1
    assert (mkl.process, mkl.thread.limit) == (8, callers_limit)


TWO_THREADS_ON_ONE_CORE = """
import os, time
import numpy as np
from sklearn_kmargin._utils import _blas, _openmp
from sklearn_kmargin._utils.blas_limit import one_blas_thread

def product():
    out = np.zeros((301, 301))
    _blas.add_product(out, 1.0, a, a, False, 2)
    return out

if _openmp.max_threads() == 1:
    raise SystemExit(77)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
a = np.random.default_rng(0).normal(size=(301, 301))
with one_blas_thread():
    first = product()
    while _openmp.team_size(2) == 2:
        product()
    assert np.array_equal(product(), first)
while _openmp.team_size(2) == 1:
    time.sleep(0.02)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="No scheduler statistics.")
def test_a_thread_without_a_core_rests_and_returns_and_no_bit_changes():
    command = [sys.executable, "-c", TWO_THREADS_ON_ONE_CORE]
    status = subprocess.call(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, timeout=120)
    if status == 77:
        pytest.skip("Built without OpenMP.")
    assert status == 0
