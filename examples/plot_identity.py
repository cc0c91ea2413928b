"""
The margin identity, against brute force
========================================

A *margin error* is a row with a positive cost: for classes, one that is misclassified or near the
boundary. For a differentiable cost three sets are one: the support vectors, the training margin
errors, and the rows that are margin errors when left out. Here the third is found the slow way.
"""

# %%
# Refit without each row in turn. A row's margin is its decision value times its sign, and it has
# a cost if that is below 1. ``gamma`` is a number, since ``"scale"`` would change a little with
# every row that is left out.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from sklearn_kmargin import KernelMarginClassifier
from sklearn_kmargin.plotting import MarginDisplay

X, y = make_moons(120, noise=0.25, random_state=0)
model = KernelMarginClassifier(lam=0.2, gamma=1.0).fit(X, y)

signs = 2 * y - 1
fitted = signs * model.decision_function(X)
left_out = signs * cross_val_predict(model, X, y, cv=LeaveOneOut(), method="decision_function")
refit_errors = np.flatnonzero(left_out < 1)

print(f"{len(model.support_)} support vectors")
print("They are the training margin errors:", np.array_equal(model.support_, model.margin_errors_))
print("They are the refits' margin errors: ", np.array_equal(model.support_, refit_errors))

# %%
# Leaving out a support vector makes its margin smaller, and leaving out any other row changes
# nothing. So no row crosses the value 1, and the two shaded quarters stay empty.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
MarginDisplay.from_estimator(model, X, y, ax=left)
left.set_title("One fit")

is_support = np.isin(np.arange(len(y)), model.support_)
right.plot(
    fitted[is_support], left_out[is_support], "o", c="0.15", mfc="none", label="support vectors"
)
right.plot(fitted[~is_support], left_out[~is_support], ".", c="C2", label="other rows")
low, high = left_out.min() - 0.2, left_out.max() + 0.2
right.fill_between([low, 1], 1, high, color="0.9")
right.fill_between([1, high], low, 1, color="0.9")
right.set(xlim=(low, high), ylim=(low, high), title="120 refits")
right.set(xlabel="margin in the fit", ylabel="margin when left out")
right.legend(loc="center left")
plt.show()
