"""
Detecting novelties
===================

:class:`~sklearn_kmargin.svm.OneClassSVM` learns where normal rows lie, and predicts -1 for a row
that falls outside. It has scikit-learn's parameters and attributes. Scale the columns first if
their units differ.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from sklearn_kmargin.svm import OneClassSVM

normal, _ = make_moons(7000, noise=0.08, random_state=0)
X_train, X_new = normal[:2000], normal[2000:]
low, high = (-1.6, -1.2), (2.6, 1.7)
novelties = np.random.default_rng(0).uniform(low, high, (5000, 2))

# %%
# ``nu`` is the largest share of the training rows that may be flagged, so set it to the rate of
# false alarms that you can bear. ``gamma`` sets how tightly the boundary follows the rows.
models = {gamma: OneClassSVM(nu=0.05, gamma=gamma).fit(X_train) for gamma in [0.3, 5, 300]}

print("flagged:    training rows   new normal rows   novelties")
for gamma, model in models.items():
    train, new, novel = (np.mean(model.predict(X) == -1) for X in [X_train, X_new, novelties])
    print(f"gamma={gamma:<6}{train:13.1%}{new:18.1%}{novel:12.1%}")

# %%
# Too small a ``gamma`` takes in empty space, and misses the novelties there. Too large a one wraps
# single rows, and raises far more false alarms than ``nu``, which the training rows do not show.
# So hold some normal rows back, and take the largest ``gamma`` that flags about ``nu`` of them.
#
# The novelties here are spread evenly over the picture. Some land among the normal rows, where no
# model could tell them apart.
grid = np.stack(np.meshgrid(*np.linspace(low, high, 200).T), axis=-1)
fig, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, (gamma, model) in zip(axes, models.items(), strict=True):
    values = model.decision_function(grid.reshape(-1, 2)).reshape(200, 200)
    ax.contourf(grid[..., 0], grid[..., 1], values, [0, np.inf], colors="C0", alpha=0.25)
    is_flagged = model.predict(X_new[:500]) == -1
    ax.plot(*X_new[:500][~is_flagged].T, ".", ms=3, label="new normal row")
    ax.plot(*X_new[:500][is_flagged].T, "x", c="C3", ms=4, label="false alarm")
    ax.set_title(f"gamma={gamma}")
axes[0].legend(loc="lower left", ncols=2, fontsize="small")
fig.suptitle("The region that counts as normal")
plt.show()
