"""
A Pipeline and GridSearchCV on a data frame
===========================================

The estimators are ordinary scikit-learn ones. Here one sits behind a ColumnTransformer, and is
tuned by GridSearchCV and then by :class:`~sklearn_kmargin.KernelSearchCV`.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_kmargin import KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin.plotting import SearchPathDisplay

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
columns = make_column_transformer((OneHotEncoder(), ["sex"]), remainder=StandardScaler())
pipeline = Pipeline([("columns", columns), ("model", KernelMarginRegressor())])
grid = {"model__lam": np.logspace(-2, 2, 5), "model__gamma": [0.003, 0.01, 0.03, 0.1, 0.3]}

# %%
# With the same folds the two searches give the same scores. KernelSearchCV does less work: it
# transforms each fold once, and starts each ``lam`` from the one before.
plain = GridSearchCV(pipeline, grid, scoring="r2", cv=5).fit(X, y)
search = KernelSearchCV(pipeline, grid, scoring="r2", cv=5).fit(X, y)

for each in plain, search:
    lam, gamma = each.best_params_["model__lam"], each.best_params_["model__gamma"]
    print(f"{type(each).__name__:15} lam = {lam:g}, gamma = {gamma:g}, R2 = {each.best_score_:.4f}")
difference = plain.cv_results_["mean_test_score"] - search.cv_results_["mean_test_score"]
print(f"Largest difference between their scores: {np.abs(difference).max():.0e}")

# %%
# Good settings lie along a diagonal, since a wider kernel needs less regularisation.
fig, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
SearchPathDisplay.from_estimator(search, ax=ax)
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small", frameon=False)
plt.show()
