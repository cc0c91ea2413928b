"""
Quick start
===========

A tuned model with its score, intervals and importances from one call. Then the idea behind the
package: one fit tells how often it will miss on new rows.
"""

# %%
# A tuned model
# -------------
# The target is a made-up harvest in tonnes. It depends on three of five columns, each in its own
# unit. :class:`~sklearn_kmargin.AutoKernelRegressor` scales them and tunes itself. Its
# *leave-one-out* score judges each training row as if the model had not seen it, so it estimates
# the test score without setting any rows aside.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import AutoKernelRegressor, KernelMarginRegressor, MarginErrorSearchCV
from sklearn_kmargin.plotting import SearchPathDisplay

rng = np.random.default_rng(0)
columns = ["temperature", "rain", "soil pH", "field size", "altitude"]
X = rng.uniform([14, 200, 5, 1, 0], [30, 900, 8, 50, 800], (3000, 5))
harvest = 2 + 10 * np.exp(-(((X[:, :3] - [22, 600, 6.5]) / [6, 350, 2]) ** 2).sum(axis=1))
y = harvest * rng.normal(1, 0.1, len(X))
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=1000, random_state=0)

model = AutoKernelRegressor().fit(X_train, y_train)
predicted = model.predict(X_test)
low, high = model.predict_interval(X_test, coverage=0.9).T
inside = (low <= y_test) & (y_test <= high)

print(f"A tuned model of harvests, from {len(y_train)} rows")
print(f"  R2, leave-one-out:                 {model.loo_score_:.3f}")
print(f"  R2 on {len(y_test)} test rows:              {model.score(X_test, y_test):.3f}")
print(f"  first test row:                    {predicted[0]:.1f} tonnes")
print(f"  its 90% interval:                  {low[0]:.1f} to {high[0]:.1f} tonnes")
print(f"  test rows inside their intervals:  {inside.mean():.1%}")

# %%
# The intervals widen where harvests vary more. A column's importance is its share of what the
# columns add to the predictions, or take from them.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[2, 1], layout="constrained")
shown = np.argsort(predicted[:150])
left.vlines(range(150), low[shown], high[shown], alpha=0.4, lw=2, label="90% interval")
left.plot(y_test[shown], "k.", ms=4, label="true harvest")
left.set(xlabel="150 test rows, in order of prediction", ylabel="tonnes", title="predict_interval")
left.legend()
right.bar_label(right.barh(columns, model.feature_importances_), fmt="%.2f", padding=3)
right.set(title="feature_importances_", xmargin=0.2)
right.invert_yaxis()

# %%
# One fit counts the misses
# -------------------------
# Say that a prediction within one tonne is good enough, which ``epsilon=1`` tells the model. A row
# that it misses by more is a *margin error*. Training error usually flatters a model, but this
# count does not: the rows that it misses in training are the very rows that it would miss if each
# were left out, and they are its support vectors.
#
# So :class:`~sklearn_kmargin.MarginErrorSearchCV` needs no folds to choose the regularisation
# ``lam``, which is scikit-learn's ``1 / C``. Here ``loo="exact"`` checks the count by refitting.
search = MarginErrorSearchCV(KernelMarginRegressor(epsilon=1))
pipeline = make_pipeline(StandardScaler(), search).fit(X_train, y_train)
check = KernelMarginRegressor(lam=search.best_lam_, epsilon=1, loo="exact")
make_pipeline(StandardScaler(), check).fit(X_train, y_train)

residuals = {
    "training rows, in the one fit": pipeline.predict(X_train) - y_train,
    "training rows, each left out": check.loo_prediction_ - y_train,
    "test rows": pipeline.predict(X_test) - y_test,
}
print(f"A simpler model, with lam = {search.best_lam_:.2g}: how often is it off by over one tonne?")
for name, each in residuals.items():
    print(f"  {name + ':':35}{np.mean(abs(each) > 1):.1%}")
print(
    "  95% interval, from the fit alone:  {:.1%} to {:.1%}".format(*search.margin_error_interval())
)

# %%
# The search lowers ``lam`` while the misses fall, and stops before the predictions get worse.
fig, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
SearchPathDisplay.from_estimator(search, negate_score=True, ax=ax)
ax.set(title="Choosing lam at one fit each", ylabel="share of rows missed by over one tonne")
plt.show()
