"""
Speeding up code that uses SVC
==============================

``sklearn_kmargin.svm`` has SVC, SVR, NuSVC, NuSVR and OneClassSVM with scikit-learn's parameters
and attributes, and ``sklearn_kmargin.kernel_ridge`` has KernelRidge. They solve the same problems,
so only the import changes. :doc:`/from_sklearn` lists the differences.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from sklearn import svm
from sklearn.datasets import make_classification

from sklearn_kmargin.svm import SVC

X, y = make_classification(10_000, n_informative=8, flip_y=0.1, random_state=0)
X_train, y_train, X_test, y_test = X[:6000], y[:6000], X[6000:], y[6000:]

values, seconds = {}, {}
for name, model in [("scikit-learn", svm.SVC(C=3)), ("sklearn_kmargin", SVC(C=3))]:
    start = perf_counter()
    model.fit(X_train, y_train)
    fitted = perf_counter()
    values[name] = model.decision_function(X_test)
    seconds[name] = fitted - start, perf_counter() - fitted
    accuracy = np.mean((values[name] > 0) == y_test)
    print(f"{name:16} accuracy {accuracy:.4f}, {len(model.support_)} support vectors")

# %%
# The decision values agree to about ``tol``. The times are those of one run on the machine that
# drew this figure; :doc:`/performance` has careful measurements.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
difference = np.abs(values["scikit-learn"] - values["sklearn_kmargin"]).max()
left.plot(*values.values(), ".", ms=3, c="0.3")
left.set(xlabel="scikit-learn", ylabel="sklearn_kmargin")
left.set_title(f"Decision values: largest difference {difference:.2g}")
for offset, (name, times) in zip([-0.2, 0.2], seconds.items(), strict=True):
    right.bar_label(right.bar(np.arange(2) + offset, times, 0.4, label=name), fmt="%.3f")
right.set_xticks([0, 1], ["fit, 6,000 rows", "predict, 4,000 rows"])
right.set(title="Seconds", ymargin=0.25)
right.legend(ncols=2)
plt.show()
