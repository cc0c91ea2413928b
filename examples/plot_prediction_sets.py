"""
Prediction sets
===============

Where classes overlap, one label is often wrong. ``predict_set`` gives every class that cannot be
ruled out, so that about a chosen share of the sets hold the true one. It is calibrated on the
leave-one-out values of the fit, and needs no rows to be set aside.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_blobs
from sklearn.model_selection import train_test_split

from sklearn_kmargin import AutoKernelClassifier

X, y = make_blobs(6000, centers=[(0, 0), (2.6, 0), (1.3, 2.3)], random_state=0)
y = np.array(["ash", "birch", "cedar"])[y]
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=1000, random_state=0)
model = AutoKernelClassifier().fit(X_train, y_train)

# %%
# The result has a row of booleans for each row of X, in the order of ``classes_``.
sets = model.predict_set(X_test, coverage=0.95)
for row, label in zip(sets[:6], y_test, strict=False):
    print(f"true: {label:6} set: {', '.join(model.classes_[row])}")

# %%
# More coverage takes larger sets. By default a set holds the predicted class, so asking for less
# than the accuracy gives single labels, and more coverage than was asked for.
is_true_class = y_test[:, None] == model.classes_
print(f"Accuracy of predict: {model.score(X_test, y_test):.1%}")
print("asked for   sets with the true class   classes in a set")
for coverage in 0.7, 0.9, 0.95, 0.99:
    each = model.predict_set(X_test, coverage=coverage)
    print(f"{coverage:9.0%}{each[is_true_class].mean():27.1%}{each.sum(axis=1).mean():19.2f}")

# %%
# One use is to act on the sets of one class, and pass the other rows to a person. That will not
# find a rare class, which such sets may leave out altogether: use ``per_class=True`` then.
is_single, is_right = sets.sum(axis=1) == 1, model.predict(X_test) == y_test
for name, rows in [("one class", is_single), ("several classes", ~is_single)]:
    print(f"{name}: {rows.mean():.0%} of the rows, predict is right on {is_right[rows].mean():.0%}")

# %%
# The sets grow where the classes meet, and far from the training rows. Their coverage is an average
# over all rows: it does not hold for each place, nor by default for each class.
grid = np.stack(np.meshgrid(np.linspace(-2.5, 5, 120), np.linspace(-2.5, 5, 120)), axis=-1)
greys = ListedColormap(["1", "0.85", "0.6"])
fig, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharey=True, layout="constrained")
for ax, coverage in zip(axes, [0.9, 0.99], strict=True):
    sizes = model.predict_set(grid.reshape(-1, 2), coverage=coverage).sum(axis=1).reshape(120, 120)
    mesh = ax.pcolormesh(grid[..., 0], grid[..., 1], sizes, cmap=greys, vmin=0.5, vmax=3.5)
    for label in model.classes_:
        ax.scatter(*X_train[y_train == label].T, s=8, lw=0, label=label)
    ax.set(title=f"coverage={coverage}", xlim=(-2.5, 5), ylim=(-2.5, 5))
axes[0].legend(markerscale=2)
fig.colorbar(mesh, ticks=[1, 2, 3], label="classes in the set")
plt.show()
