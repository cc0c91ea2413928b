"""
Tubes, prediction intervals and quantiles
=========================================

Three bands around a regression, for three questions: which rows shape the fit, how far off a
prediction may be, and how that changes with x.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.losses import Pinball
from sklearn_kmargin.plotting import MarginDisplay

rng = np.random.default_rng(0)


def sample(n):
    x = np.sort(rng.uniform(0, 6, n))
    return x[:, None], np.sin(x) + (0.1 + 0.08 * x) * rng.standard_normal(n)


(X, y), (X_new, y_new) = sample(400), sample(10_000)
model = KernelMarginRegressor(lam=0.3, epsilon=0.4, loo="approx").fit(X, y)
quantiles = [KernelMarginRegressor(lam=0.3, loss=Pinball(q)).fit(X, y) for q in (0.05, 0.95)]
bands = {
    "90% prediction interval": model.predict_interval(X_new, coverage=0.9).T,
    "5% and 95% quantiles": [quantile.predict(X_new) for quantile in quantiles],
}

print("coverage of new rows       all  x < 3  x > 3")
for name, (low, high) in bands.items():
    inside, is_left = (low <= y_new) & (y_new <= high), X_new[:, 0] < 3
    shares = inside.mean(), inside[is_left].mean(), inside[~is_left].mean()
    print(f"{name:24}  {shares[0]:.2f}   {shares[1]:.2f}   {shares[2]:.2f}")

# %%
# The rows outside the tube are the support vectors. The prediction interval comes from the
# leave-one-out residuals of the same fit: it is right on average, but has one width everywhere.
# Two fits with the pinball cost follow the noise as it grows.
fig, axes = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
MarginDisplay.from_estimator(model, X, y, ax=axes[0], s=8)
axes[0].set_title("The tube")
for ax, (name, (low, high)) in zip(axes[1:], bands.items(), strict=True):
    ax.fill_between(X_new[:, 0], low, high, color="C2", alpha=0.3, lw=0)
    ax.scatter(X, y, s=8, lw=0)
    ax.set(title=name, xlabel="x")
plt.show()
