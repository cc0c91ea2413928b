"""loo="local" against loo="approx", and what leaving out rows or groups adds to a fit."""

import time
import warnings

import numpy as np
from datasets import generate, load, standardise
from measure import in_new_process, main, print_row
from sklearn.base import is_classifier

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin._utils.leave_out import LeaveOut

SETS = "magic", "california", "diamonds", "adult", "spambase", "banana"


def machine_for(y, **params):
    return (KernelMarginRegressor if y.dtype.kind == "f" else KernelMarginClassifier)(**params)


def timed(model, X, y, loo, groups=None):
    began = time.process_time()
    model.set_params(loo=loo).fit(X, y, groups=groups)
    return time.process_time() - began


def residual(model, y):
    """The root mean square leave-one-out residual; beyond the margin a class has none."""
    if is_classifier(model):
        return np.sqrt(np.mean(np.maximum(1 - (2 * y - 1) * model.loo_decision_function_, 0) ** 2))
    return np.sqrt(np.mean((y - model.loo_prediction_) ** 2))


def tuned(X, y, kernel):
    """The best of a small grid, by leave-one-out on a quarter of the rows."""
    grid = {"lam": [1, 0.2, 0.04, 0.008], "gamma": np.array([0.03, 0.1, 0.3, 1, 3]) / X.shape[1]}
    search = KernelSearchCV(machine_for(y, kernel=kernel), grid, refit=False)
    with warnings.catch_warnings(action="ignore"):  # the best may lie on the grid's edge
        return search.fit(X[: len(y) // 4], y[: len(y) // 4]).best_params_


def accuracy(folder):
    """The residual of "local" over that of "approx" on 6000 rows, and CPU time over the fit's"""
    print_row("set", "kernel", "settings", "support vectors", "residual", "local", "approx")
    for name in SETS:
        X, y = standardise(*(values[:6000] for values in load(name, folder)))
        for kernel, is_tuned in ("rbf", False), ("rbf", True), ("matern32", True):
            params = tuned(X, y, kernel) if is_tuned else {}
            model = machine_for(y, kernel=kernel, **params)
            fit, added, residuals = timed(model, X, y, None), [], []
            for loo in "local", "approx":
                added.append(timed(model, X, y, loo) / fit - 1)
                residuals.append(residual(model, y))
            settings = ", ".join(f"{key} {value:.2g}" for key, value in params.items())
            ratio = f"{residuals[0] / residuals[1]:.3f}"
            print_row(name, kernel, settings or "default", len(model.support_), ratio, *added)


def groups(folder):
    """Leaving out groups or stretches of time from 4000 rows: CPU time over that for single rows"""
    rng = np.random.default_rng(0)
    schemes = [rng.integers(0, 30, 4000), rng.integers(0, 1000, 4000)]
    schemes.append(LeaveOut.of_times(rng.random(4000)))
    print_row("set", "loss", "seconds for rows", "30 groups", "1000 groups", "time")
    for name, loss in ("california", "squared_error"), ("magic", "squared_hinge"):
        X, y = standardise(*(values[:4000] for values in load(name, folder)))
        model = machine_for(y, loss=loss, kernel="matern32")
        rows, *others = (
            min(timed(model, X, y, "approx", scheme) for _ in range(3))
            for scheme in [None, *schemes]
        )
        print_row(name, loss, rows, *(seconds / rows for seconds in others))


def prepare_large(n_classes, loo, cache_size):
    X, y = standardise(*generate(100_000, 10, n_classes))
    model = machine_for(y, cache_size=cache_size)
    return lambda: timed(model, X, y, loo)


def scale(folder):
    """100,000 generated rows with and without loo="local", in a cache_size of 100 MB"""
    print_row("task", "loo", "seconds", "CPU seconds", "peak MB")
    for task, n_classes in ("classes", 2), ("targets", 0):
        for loo in None, "local":
            seconds, peak, cpu_seconds = in_new_process(prepare_large, n_classes, loo, 100)
            print_row(task, loo, seconds, cpu_seconds, peak)


if __name__ == "__main__":
    main(__doc__, {"accuracy": accuracy, "groups": groups, "scale": scale})
