"""Two threads against one, on two idle cores and while another process holds one (Linux)."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from datasets import generate, standardise
from measure import main, print_row, race
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor

FITS = {
    "hinge": (KernelMarginClassifier(loss="hinge"), 15_000),
    "squared hinge": (KernelMarginClassifier(loss="squared_hinge"), 10_000),
    "default regressor": (KernelMarginRegressor(), 8_000),
    "a basis of 300": (KernelMarginClassifier(n_basis=300, random_state=0), 20_000),
}


@contextmanager
def busy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def fit_on(n_threads, model, X, y):
    def run():
        with threadpool_limits(n_threads, "openmp"):
            return model.fit(X, y).dual_coef_

    return run


def compare():
    print_row("fit", "rows", "seconds on one thread", "two threads over one", "same bits again")
    for name, (model, n_rows) in FITS.items():
        X, y = standardise(*generate(n_rows, 20, 2 if is_classifier(model) else 0))
        runs = {n_threads: fit_on(n_threads, model, X, y) for n_threads in (1, 2)}
        first = runs[2]()
        seconds, last = race(runs)
        print_row(name, n_rows, seconds[1], seconds[2] / seconds[1], np.array_equal(first, last[2]))


def idle(_):
    """Both cores are free."""
    compare()


def crowded(_):
    """Another process keeps one of the two cores busy."""
    with busy_core():
        compare()


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # new threads inherit this
    main(__doc__, {"idle": idle, "crowded": crowded})
