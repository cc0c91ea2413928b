"""
Finding mislabelled rows
========================

A label is suspect if a model that never saw the row finds it unlikely. One fit gives that
leave-one-out probability for every row. Here it finds the digits whose labels were changed.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

from sklearn_kmargin import KernelMarginClassifier

rng = np.random.default_rng(0)
X, true_labels = load_digits(return_X_y=True)
is_flipped = rng.random(len(X)) < 0.05
y = np.where(is_flipped, (true_labels + rng.integers(1, 10, len(X))) % 10, true_labels)

# %%
# The recipe
# ----------
# With ``probability=True``, ``loo_decision_function_`` holds log-probabilities, a column for each
# class. Sort the rows by the value for their own label, and check them from the top. With two
# classes it holds one log-odds for each row, and ``belief`` is
# ``np.where(y == model.classes_[1], values, -values)``. These pixels share a unit; for a raw table
# use :class:`~sklearn_kmargin.AutoKernelClassifier`, which has the same attribute.
start = perf_counter()
model = KernelMarginClassifier(loo="approx", probability=True).fit(X, y)
values = model.loo_decision_function_
is_own_label = y[:, None] == model.classes_
belief = values[is_own_label]
suspects = np.argsort(belief)
seconds = perf_counter() - start

n_flipped = is_flipped.sum()
print(f"{n_flipped} of {len(y)} labels were flipped.")
print(f"The first {n_flipped} suspects hold {is_flipped[suspects[:n_flipped]].sum()} of them.")

fig, axes = plt.subplots(2, 8, figsize=(10, 3.4), layout="constrained")
fig.suptitle("The first suspects: their label, and what the other rows suggest")
for ax, row in zip(axes.flat, suspects, strict=False):
    ax.imshow(X[row].reshape(8, 8), cmap="gray_r")
    ax.set(title=f"{y[row]} → {model.loo_prediction_[row]}", xticks=[], yticks=[])

# %%
# Against cross-validation
# ------------------------
# The usual way is to cross-validate a classifier. An average precision of 1 means that all flipped
# rows come before all others. scikit-learn's ``SVC(probability=True)``, which its version 1.9
# deprecates, ranks about as well as the recipe does, in several times the time.
rankings = {"leave-one-out probability, one fit": (belief, seconds)}
folds = StratifiedKFold(5, shuffle=True, random_state=0)
for name, peer, method in [
    ("SVC's decision values, 5 folds", SVC(), "decision_function"),
    ("calibrated SVC, 5 folds", CalibratedClassifierCV(SVC(), ensemble=False), "predict_proba"),
]:
    start = perf_counter()
    held_out = cross_val_predict(peer, X, y, cv=folds, method=method)
    rankings[name] = held_out[is_own_label], perf_counter() - start

for name, (scores, elapsed) in rankings.items():
    precision = average_precision_score(is_flipped, -scores)
    print(f"{name:36} average precision {precision:.3f}, {elapsed:.2f} s")

# %%
# Do not use ``margin_errors_`` for this
# --------------------------------------
# A margin error is any row that is not well on its own side of every boundary. Wrong labels are
# among them, but so are most of the right ones.
found = is_flipped[model.margin_errors_]
print(f"margin_errors_ lists {len(found)} rows, of which {found.sum()} were flipped.")

fig, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for name, (scores, _) in rankings.items():
    precision, recall, _ = precision_recall_curve(is_flipped, -scores)
    ax.plot(recall, precision, drawstyle="steps-post", label=name)
ax.plot(found.sum() / n_flipped, found.mean(), "kX", ms=10, label="margin_errors_")
ax.set(xlabel="share of the flipped rows found", ylabel="share of the suspects that were flipped")
ax.legend(loc="lower left")
plt.show()
