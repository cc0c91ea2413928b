"""KernelRidge against scikit-learn's, and several targets with squared error against one."""

from functools import partial

import numpy as np
from datasets import load
from measure import in_new_process, main, print_row, race
from sklearn import kernel_ridge as theirs
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.kernel_ridge import KernelRidge

CLASSES = {"ours": KernelRidge, "scikit-learn": theirs.KernelRidge}
SETTINGS = [("linear", 1.0), ("rbf", 1.0), ("rbf", 0.001), ("laplacian", 0.01)]


def compare(folder, sizes):
    X, y = load("california", folder)
    new = X[-1000:]
    print_row("rows", "kernel", "alpha", "fit s", "fit x", "predict x", "difference / sd(y)")
    for n in sizes:
        repeats = 25 if n <= 500 else 3 if n <= 3000 else 1
        for kernel, alpha in SETTINGS:
            models = {name: cls(alpha, kernel=kernel) for name, cls in CLASSES.items()}
            fit, _ = race({k: partial(m.fit, X[:n], y[:n]) for k, m in models.items()}, repeats)
            predict, values = race({k: partial(m.predict, new) for k, m in models.items()}, repeats)
            ratios = (times["scikit-learn"] / times["ours"] for times in (fit, predict))
            difference = np.abs(values["ours"] - values["scikit-learn"]).max() / y[:n].std()
            print_row(n, kernel, alpha, fit["ours"], *ratios, difference)


def small(folder):
    """california, up to the size at which the matrix is factorised"""
    compare(folder, (20, 100, 500, 2000))


def large(folder):
    """california, by conjugate gradients where they are faster"""
    compare(folder, (5000, 12000))


def _fit_all_rows(folder):
    X, y = load("california", folder)
    return lambda: len(KernelRidge(0.1, kernel="rbf").fit(X, y).dual_coef_)


def memory(folder):
    """all of california, with the rbf kernel and alpha=0.1"""
    seconds, peak, n = in_new_process(_fit_all_rows, folder)
    print_row("seconds", "peak MB", "MB of an n x n matrix")
    print_row(seconds, peak, round(8 * n * n / 2**20))


def targets(folder):
    """ten targets over one, in KernelMarginRegressor with squared error"""
    X, y = load("california", folder)
    noise = 0.3 * np.random.default_rng(0).normal(size=(len(y), 9))
    Y = np.column_stack([y, np.sin(X[:, :3].repeat(3, axis=1) * np.tile([1, 2, 3], 3)) + noise])
    print_row("rows", "one s", "ten s", "ratio")
    for n in (300, 1000, 2000, 5000, len(y)):
        fit = KernelMarginRegressor(0.1, loss="squared_error", kernel="matern12").fit
        times, _ = race({1: partial(fit, X[:n], y[:n]), 10: partial(fit, X[:n], Y[:n])})
        print_row(n, times[1], times[10], times[10] / times[1])


def posterior(folder):
    """the standard deviation of one row, asked again and again, on 2,000 rows of california"""
    X, y = (values[:2000] for values in load("california", folder))
    ours = KernelMarginRegressor(0.2, loss="squared_error", gamma=0.5, fit_intercept=False)
    models = ours.fit(X, y), GaussianProcessRegressor(RBF(), alpha=0.1, optimizer=None).fit(X, y)
    times, _ = race({i: partial(m.predict, X[:1], True) for i, m in enumerate(models)}, repeats=51)
    print_row("ours ms", "scikit-learn ms", "ratio")
    print_row(1e3 * times[0], 1e3 * times[1], times[0] / times[1])


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (small, large, memory, targets, posterior)})
