"""
Choosing lam
============

``lam`` is the regularisation, scikit-learn's ``1 / C``. Two searches choose it without folds:

- :class:`~sklearn_kmargin.KernelSearchCV` takes the best leave-one-out predictions, and also
  searches ``gamma``. Start with this one.
- :class:`~sklearn_kmargin.MarginErrorSearchCV` takes the fewest margin errors, the rows that have
  a cost. It keeps the ``gamma`` that it is given.

A third, :class:`~sklearn_kmargin.HoldoutSearchCV`, is the rule that the theory studies: see
:ref:`sphx_glr_auto_examples_plot_learning_rates.py`.
"""

import textwrap
import warnings

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginClassifier, KernelSearchCV, MarginErrorSearchCV
from sklearn_kmargin.plotting import SearchPathDisplay

rng = np.random.default_rng(0)
X = rng.standard_normal((5500, 4))
y = np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1] + 0.5 * rng.standard_normal(len(X)) > 0
train, test = (X[:500], y[:500]), (X[500:], y[500:])

model = KernelMarginClassifier()
by_predictions = KernelSearchCV(model).fit(*train)
by_margins = MarginErrorSearchCV(model).fit(*train)

print("search               candidates      lam   gamma   test accuracy")
for search in by_predictions, by_margins:
    count, gamma = len(search.cv_results_["params"]), search.best_estimator_.gamma_
    chosen = f"{search.best_lam_:9.2g}{gamma:8.2g}"
    print(f"{type(search).__name__:21}{count:10}{chosen}{search.score(*test):16.3f}")

# %%
# Where the searches went
# -----------------------
# Given no grid, they visit only the candidates that they need, so the heat map is blank elsewhere.
#
# For classes, a margin error is a row that is misclassified or merely near the boundary, so there
# are far more of them than mistakes. On noisy classes like these a smaller ``lam`` keeps narrowing
# that margin, and their count falls even once the mistakes rise. So the margin search watches the
# prediction loss too, and ends its path before that turns clearly worse.
fig, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
SearchPathDisplay.from_estimator(by_predictions, ax=left)
SearchPathDisplay.from_estimator(by_margins, negate_score=True, ax=right)
for ax, search in [(left, by_predictions), (right, by_margins)]:
    ax.set_title(type(search).__name__)
    ax.get_legend().set(loc="upper center", bbox_to_anchor=(0.5, -0.15), frame_on=False)
plt.show()

# %%
# A grid of your own
# ------------------
# A grid is evaluated whole, so here the margin search runs to its smallest ``lam`` and overfits.
# It warns of that. The cure is to leave the grid out, or to use KernelSearchCV.
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    search = MarginErrorSearchCV(model, {"lam": np.logspace(-3, 2, 11)}).fit(*train)

print(f"lam = {search.best_lam_:.2g}, test accuracy {search.score(*test):.3f}")
for warning in caught:
    print(textwrap.fill(f"Warning: {warning.message}", 90))
