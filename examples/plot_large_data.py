"""
Many rows: a basis, or cells
============================

Where many rows are support vectors, twice the rows take an exact fit three or four times as long.
Two approximations take about linear time: ``n_basis`` restricts the model to a few rows, and cells
fit many small models. :doc:`/scale` says which suits what. The self-tuning estimators turn to cells
by themselves.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginClassifier
from sklearn_kmargin.cells import CellwiseClassifier

rng = np.random.default_rng(0)
X = rng.uniform(-3, 3, (90_000, 3))
y = np.sin(1.5 * X[:, 0]) * np.cos(X[:, 1]) + 0.2 * X[:, 2] + 0.2 * rng.standard_normal(len(X)) > 0
test = X[80_000:], y[80_000:]

sizes = [2500, 5000, 10_000, 20_000, 40_000, 80_000]
exact = KernelMarginClassifier(gamma=0.3)
models = {
    "exact": (exact, sizes[:5]),
    "n_basis=100": (KernelMarginClassifier(gamma=0.3, n_basis=100, random_state=0), sizes),
    "cells of 1,000 rows": (CellwiseClassifier(exact, cell_size=1000, random_state=0), sizes),
}

# %%
# With three features, both approximations stay close to the exact fit's error. The times are those
# of one run on the machine that drew this figure.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for (name, (model, own_sizes)), style in zip(models.items(), ["o-", "x--", "s:"], strict=True):
    seconds, errors = [], []
    for n in own_sizes:
        start = perf_counter()
        model.fit(X[:n], y[:n])
        seconds.append(perf_counter() - start)
        errors.append(1 - model.score(*test))
    print(f"{name:20} {n:6d} rows, test error {errors[-1]:.4f}")
    left.loglog(own_sizes, seconds, style, label=name)
    right.semilogx(own_sizes, errors, style)
for ax in left, right:
    ax.set_xticks(sizes, [f"{n:,}" for n in sizes])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("training rows")
left.set_ylabel("seconds to fit")
right.set(ylabel="test rows misclassified", ylim=(0.08, 0.12))
left.legend()
plt.show()
