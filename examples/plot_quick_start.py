"""
Quick start
===========

A *margin error* is a row with positive cost. One fit tells which rows would be margin errors if
they were left out, and that count can choose the regularisation ``lam``.
"""

# %%
# One fit instead of 569
# ----------------------
# The support vectors are the training margin errors. They are also the rows that are margin errors
# when left out, which ``loo="exact"`` confirms by refitting.
import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, MarginErrorSearchCV
from sklearn_kmargin.plotting import SearchPathDisplay

X, y = load_breast_cancer(return_X_y=True)
X = scale(X)
model = KernelMarginClassifier(lam=0.1).fit(X, y)
refitted = KernelMarginClassifier(lam=0.1, loo="exact").fit(X, y)
low, high = model.margin_error_interval()

print(f"Breast cancer, {len(y)} rows")
print(f"  support vectors:             {len(model.support_)}")
print(f"  training margin errors:      {len(model.margin_errors_)}")
print(f"  leave-one-out margin errors: {refitted.loo_margin_error_ * len(y):.0f} (by refits)")
print(f"  margin-error rate:           {model.loo_margin_error_:.3f}")
print(f"  95% interval for new rows:   {low:.3f} to {high:.3f}")

# %%
# Choosing lam with that count
# ----------------------------
# In regression a margin error is a row outside the tube, here a prediction that is off by more
# than 50. The search takes the ``lam`` with the fewest, at one fit for each candidate.
X, y = load_diabetes(return_X_y=True)
search = MarginErrorSearchCV(KernelMarginRegressor(epsilon=50))
pipeline = make_pipeline(StandardScaler(), search).fit(X[:300], y[:300])

print("Diabetes, 300 rows to fit and 142 to test")
print(f"  best lam:                        {search.best_lam_:.3g}")
print(f"  outside the tube, leave-one-out: {search.loo_margin_error_:.3f}")
print(f"  outside the tube, test rows:     {(abs(pipeline.predict(X) - y)[300:] > 50).mean():.3f}")
print(f"  R2 on the test rows:             {pipeline.score(X[300:], y[300:]):.3f}")

display = SearchPathDisplay.from_estimator(search, negate_score=True)
display.ax_.set_title("Diabetes: the share of rows outside the tube")
plt.show()
