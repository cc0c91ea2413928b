"""
Choosing lam three ways
=======================

:class:`~sklearn_kmargin.MarginErrorSearchCV` takes the fewest margin errors,
:class:`~sklearn_kmargin.KernelSearchCV` the best leave-one-out predictions, and
:class:`~sklearn_kmargin.HoldoutSearchCV` the lowest cost on a held-out half. Each makes one fit for
each candidate.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone, is_classifier

from sklearn_kmargin import (
    HoldoutSearchCV,
    KernelMarginClassifier,
    KernelMarginRegressor,
    KernelSearchCV,
    MarginErrorSearchCV,
)

rng = np.random.default_rng(0)
X = rng.standard_normal((5300, 4))
target = np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1] + 0.5 * rng.standard_normal(len(X))
train, test = slice(300), slice(300, None)
grid = {"lam": np.logspace(-3, 2, 11)}


def compare(model, y, ax):
    def test_error(fit):
        predicted = fit.predict(X[test])
        if is_classifier(fit):
            return np.mean(predicted != y[test])
        return np.sqrt(np.mean((predicted - y[test]) ** 2))

    path = [clone(model).set_params(lam=lam).fit(X[train], y[train]) for lam in grid["lam"]]
    ax.semilogx(grid["lam"], [test_error(fit) for fit in path], ".-", c="0.4")
    searches = [
        (MarginErrorSearchCV(model, grid), "o"),
        (KernelSearchCV(model, grid), "s"),
        (HoldoutSearchCV(model, grid, random_state=0), "x"),
    ]
    print(ax.get_title())
    for search, marker in searches:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            search.fit(X[train], y[train])
        name, error = type(search).__name__, test_error(search)
        print(f"  {name:20} lam = {search.best_lam_:<8.3g} test error {error:.3f}")
        for warning in caught:
            print("    Warning:", warning.message)
        ax.plot(search.best_lam_, error, marker, ms=13, mew=2, mfc="none", label=name)
    ax.legend(loc="upper center", labelspacing=1)


# %%
# With a tube, all three land near the best ``lam``. On noisy classes the margin rule fails: a
# smaller ``lam`` keeps narrowing the margin, so that fewer rows lie inside it while more are
# misclassified. The search warns of that. :doc:`/selection` has results on real data.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
left.set(title="Regression with a tube", xlabel="lam", ylabel="root mean squared test error")
right.set(title="Noisy classes", xlabel="lam", ylabel="test rows misclassified")
compare(KernelMarginRegressor(epsilon=0.4), target, left)
compare(KernelMarginClassifier(), target > 0, right)
plt.show()
