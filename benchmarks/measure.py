"""Timing, peak memory, duality gaps and the peers, for all benchmarks."""

import argparse
import math
import multiprocessing
import platform
import re
import statistics
import time
from importlib import import_module, metadata
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info

from sklearn_kmargin._kernels._tiles import instruction_set
from sklearn_kmargin._utils.threads import thread_count

PEER_MODULES = {"intelex": "sklearnex.svm", "thundersvm": "thundersvm"}


def race(contestants, repeats=3):
    """Seconds and last result by name. They take turns; a run of ten seconds is not repeated."""
    times, results = {name: [] for name in contestants}, {}
    for _ in range(repeats):
        for name, run in contestants.items():
            if not times[name] or times[name][0] < 10:
                if repeats <= 3:
                    time.sleep(0.1)  # lets the last contestant's idle threads stop spinning
                began = time.perf_counter()
                results[name] = run()
                times[name].append(time.perf_counter() - began)
    return {name: statistics.median(seconds) for name, seconds in times.items()}, results


def geometric_mean(values):
    return math.exp(np.mean(np.log(values))) if len(values) else math.nan


def peer(name):
    """A peer's module, or None with a message where it cannot run."""
    try:
        module = import_module(PEER_MODULES[name])
        module.SVC().fit(np.eye(4), np.array([0, 0, 1, 1]))
    except Exception as error:
        print(f"({name} is skipped: {type(error).__name__}: {error})")
        return None
    return module


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def _measured(prepare, arguments):
    run = prepare(*arguments)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, began = _status_bytes("VmRSS"), time.perf_counter()
    result = run()
    return time.perf_counter() - began, (_status_bytes("VmHWM") - before) / 2**20, result


def in_new_process(prepare, *arguments, timeout=None):
    """Seconds, peak MB above the data, and result of the function that `prepare` gives (Linux)."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(_measured, (prepare, arguments)).get(timeout)


def _binary_problems(model, y):
    """The rows, targets, support rows, coefficients and intercept of each problem in a model."""
    support, coef, rows = model.support_, model.dual_coef_, np.arange(len(y))
    if y.dtype.kind == "f" or len(model.classes_) == 2:
        yield rows, y if y.dtype.kind == "f" else 2.0 * y - 1, support, coef[0], model.intercept_[0]
        return
    label = y[support]
    for index, (a, b) in enumerate(combinations(range(len(model.classes_)), 2)):
        pair, used = rows[(y == a) | (y == b)], (label == a) | (label == b)
        values = np.where(label == a, coef[b - 1], coef[a])[used]
        yield (
            pair,
            np.where(y[pair] == a, 1.0, -1.0),
            support[used],
            values,
            model.intercept_[index],
        )


def duality_gap(model, X, y, C, gamma, power, epsilon):
    """The relative gap of an rbf machine with a hinge or a tube, by scikit-learn in float64."""
    primal = dual = 0.0
    for rows, target, support, coef, intercept in _binary_problems(model, y):
        pieces = np.array_split(rows, len(rows) // 500 + 1)
        f = np.concatenate([rbf_kernel(X[part], X[support], gamma=gamma) @ coef for part in pieces])
        place, residual = np.searchsorted(rows, support), target - f - intercept
        tube = epsilon if y.dtype.kind == "f" else 0.0
        excess = np.abs(residual) - tube if y.dtype.kind == "f" else target * residual
        norm = coef @ f[place]
        primal += C * (np.maximum(excess, 0) ** power).sum() + norm / 2
        dual += coef @ target[place] - tube * np.abs(coef).sum() - norm / 2
        dual -= coef @ coef / (4 * C) if power == 2 else 0
    return (primal - dual) / primal


def print_row(*cells):
    print(
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        flush=True,
    )


def main(description, parts):
    """Run the parts named on the command line, or all of them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", help="of .npz files; without it, data is generated")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    versions = {d.name: d.version for d in metadata.distributions()}
    shown = ("numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "thundersvm-cpu")
    print(
        platform.machine(),
        instruction_set(),
        thread_count(),
        "threads, Python",
        platform.python_version(),
    )
    print(", ".join(f"{name} {versions[name]}" for name in shown if name in versions))
    print("BLAS kernels:", *{pool.get("architecture", "") for pool in threadpool_info()})
    for name in arguments.only:
        print(f"\n== {name}: {parts[name].__doc__}", flush=True)
        parts[name](arguments.folder)
