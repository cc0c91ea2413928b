import os
from pathlib import Path

import joblib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import ThreadpoolController

# A long run: KMARGIN_EXAMPLES=20000 pytest tests/solvers/test_every_fit_ends.py
settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("KMARGIN_EXAMPLES", 300)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "threads: runs on all cores, beside other workers too")


@pytest.fixture(scope="session")
def _pools():
    return ThreadpoolController()


@pytest.fixture(autouse=True)
def _share_of_the_cores(request, _pools):
    """Workers divide the cores, except in the tests that ``-k thread`` selects."""
    n_workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    if n_workers == 1 or any("thread" in word for word in request.keywords):
        yield
    else:
        with _pools.limit(limits=max(1, joblib.cpu_count() // n_workers)):
            yield


@pytest.fixture
def free_memory(monkeypatch):
    """Call it with the number of bytes that the system is to report as available."""
    read_bytes = Path.read_bytes

    def report(n_bytes):
        def read(path):
            is_asked = path == Path("/proc/meminfo")
            return b"MemAvailable: %d" % n_bytes if is_asked else read_bytes(path)

        monkeypatch.setattr(Path, "read_bytes", read)
        monkeypatch.setattr("sklearn_kmargin._utils.memory._ALWAYS_GRANTED", 0)

    return report


# Sizes that are too costly to reach, and the constants that hold them.
THRESHOLDS = {
    "first_sample_rows": ["_search.climb._FEWEST_ROWS"],
    "guard_rows": ["_search.descent._ALL_ROWS", "_search.descent._SAMPLE_ROWS"],
    "pilot_rows": ["_search.memory_check._PILOT_ROWS"],
    "screening_rows": ["_search.screening._FACTOR_ROWS"],
    "exact_rows": ["_auto.fitting.EXACT_ROWS"],
    "cell_rows": ["_auto.fitting.CELL_ROWS"],
    "basis_rows": ["_auto.fitting.BASIS_ROWS"],
    "fold_rows": ["_tuning.stages._FOLD_ROWS"],
    "probes": ["_tuning.objective._PROBES"],
    "float32_condition": ["_tuning.objective._FLOAT32_CONDITION"],
    "one_factor_rows": ["_margins.one_step._CHEAP_ROWS", "_margins.one_step._FEWEST_ROWS"],
    "ridge_cache_bytes": ["kernel_ridge._CACHE_BYTES"],
    "onnx_file_bytes": ["onnx._graph._LARGEST_BYTES"],
}


@pytest.fixture
def lower(monkeypatch):
    """Has small data treated as large data is, as in ``lower(guard_rows=30)``."""

    def set_thresholds(**sizes):
        for name, size in sizes.items():
            for constant in THRESHOLDS[name]:
                monkeypatch.setattr(f"sklearn_kmargin.{constant}", size)

    return set_thresholds
