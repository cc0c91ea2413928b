"""Many rows: memory of exact fits, greedy bases against Nystroem, and a million rows."""

import numpy as np
from datasets import generate, load, standardise
from measure import in_new_process, main, print_row, race
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor

N_FEATURES, N_TEST = 20, 20_000


def split(X, y):
    n_test = min(N_TEST, len(y) // 4)
    return X[n_test:], y[n_test:], X[:n_test], y[:n_test]


def generated(n_rows, n_classes):
    X, y = standardise(*generate(n_rows + N_TEST, N_FEATURES, n_classes))
    return X[N_TEST:], y[N_TEST:], X[:N_TEST], y[:N_TEST]


def error(model, X, y):
    """The error rate, or the root mean squared error."""
    predicted = model.predict(X)
    return float(
        (predicted != y).mean() if is_classifier(model) else ((predicted - y) ** 2).mean() ** 0.5
    )


def fit_generated(model, n_rows):
    X, y, *_ = generated(n_rows, 2 if is_classifier(model) else 0)
    return lambda: model.fit(X, y)


def growth(models, sizes):
    print_row(
        "model", "rows", "seconds", "over the smallest", "peak MB above the data", "test error"
    )
    for name, model in models.items():
        first = None
        for n_rows in sizes:
            seconds, peak, fitted = in_new_process(fit_generated, model, n_rows)
            first = first or seconds
            test = generated(n_rows, 2 if is_classifier(model) else 0)[2:]
            print_row(name, n_rows, seconds, seconds / first, round(peak), error(fitted, *test))


def memory(folder):
    """an exact hinge fit on generated rows of 20 features"""
    growth({"exact": KernelMarginClassifier(loss="hinge")}, (20_000, 200_000))


def million(folder):
    """generated rows of 20 features"""
    basis = {"n_basis": 2000, "random_state": 0, "verbose": True}
    models = {
        "n_basis, squared hinge": KernelMarginClassifier(**basis),
        "n_basis, squared error": KernelMarginRegressor(loss="squared_error", **basis),
        "cells, squared hinge": CellwiseClassifier(
            KernelMarginClassifier(), random_state=0, verbose=True
        ),
    }
    growth(models, (100_000, 1_000_000))


def cells(folder):
    """cells with leave-one-out values, on generated rows of 20 features"""
    options = {"random_state": 0, "verbose": True}
    models = {
        "squared hinge": CellwiseClassifier(KernelMarginClassifier(loo="approx"), **options),
        "squared error": CellwiseRegressor(
            KernelMarginRegressor(loss="squared_error", loo="approx"), **options
        ),
    }
    growth(models, (100_000, 1_000_000))


def columns(folder):
    """cells of 100 on 4,000 sparse rows with 20 nonzeros each"""
    print_row("columns", "seconds to fit")
    rng, model = np.random.default_rng(0), CellwiseRegressor(KernelMarginRegressor(), 100)
    for n_columns in (2**12, 2**20, 2**28):
        entries = (
            rng.normal(size=80_000),
            rng.integers(n_columns, size=80_000),
            20 * np.arange(4001),
        )
        X, y = sparse.csr_array(entries, (4000, n_columns)), rng.normal(size=4000)
        seconds, _ = race({"cells": lambda X=X, y=y: model.fit(X, y)}, repeats=1)
        print_row(n_columns, seconds["cells"])


def nystroem(folder):
    """n_basis=2000 on 200,000 generated rows of 20 features"""
    options = {"gamma": 1 / N_FEATURES, "random_state": 0}
    contests = {
        "Ridge": (0, Ridge(), KernelMarginRegressor(2.0, loss="squared_error")),
        "LinearSVC": (2, LinearSVC(), KernelMarginClassifier()),
    }
    print_row("peer", "its seconds", "ours", "x", "its test error", "ours")
    for name, (n_classes, linear, model) in contests.items():
        X, y, *test = generated(200_000, n_classes)
        peer = make_pipeline(Nystroem(n_components=2000, **options), linear)
        models = peer, model.set_params(n_basis=2000, **options)
        seconds, _ = race({i: lambda m=m, X=X, y=y: m.fit(X, y) for i, m in enumerate(models)})
        errors = (f"{error(m, *test):.4f}" for m in models)
        print_row(name, seconds[0], seconds[1], seconds[0] / seconds[1], *errors)


def basis_size(folder):
    """default settings on three quarters of the rows; error is RMSE / sd(y), or the error rate"""
    print_row("data", "n_basis", "rows used", "seconds", "test error")
    for name, kind in ("diamonds", KernelMarginRegressor), ("adult", KernelMarginClassifier):
        X, y, *test = split(*load(name, folder))
        for n_basis in (100, 500, 2000, None):
            model = kind(n_basis=n_basis, random_state=0)
            seconds, _ = race({name: lambda m=model, X=X, y=y: m.fit(X, y)}, repeats=1)
            print_row(
                name,
                n_basis or "exact",
                len(model.support_),
                seconds[name],
                f"{error(model, *test):.4f}",
            )


if __name__ == "__main__":
    parts = {"memory": memory, "nystroem": nystroem, "basis_size": basis_size, "million": million}
    main(__doc__, parts | {"cells": cells, "columns": columns})
