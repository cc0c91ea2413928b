"""
Prediction intervals and quantiles
==================================

Four ways to put a band around a regression whose noise grows with x. All are meant to hold 90% of
new targets.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.losses import Pinball

rng = np.random.default_rng(0)


def sample(n):
    x = np.sort(rng.uniform(0, 6, n))
    return x[:, None], np.sin(x) + (0.1 + 0.08 * x) * rng.standard_normal(n)


(X, y), (X_new, y_new) = sample(1000), sample(10_000)

# %%
# ``predict_interval`` and ``predict_quantiles`` use the leave-one-out residuals of one fit, which
# ``loo="approx"`` asks for. :class:`~sklearn_kmargin.AutoKernelRegressor` always has them, and is
# adaptive by default. The pinball cost takes a fit for each quantile.
model = KernelMarginRegressor(lam=0.3, loo="approx").fit(X, y)
quantiles = [KernelMarginRegressor(lam=0.3, loss=Pinball(q)).fit(X, y) for q in (0.05, 0.95)]
bands = {
    'width="constant"': model.predict_interval(X_new, coverage=0.9).T,
    'width="adaptive"': model.predict_interval(X_new, coverage=0.9, width="adaptive").T,
    "predict_quantiles": model.predict_quantiles(X_new, [0.05, 0.95]).T,
    "two pinball fits": [quantile.predict(X_new) for quantile in quantiles],
}

print("new targets inside       all   x < 3   x > 3   mean width")
for name, (low, high) in bands.items():
    inside, is_left = (low <= y_new) & (y_new <= high), X_new[:, 0] < 3
    shares = (f"{rows.mean():8.0%}" for rows in [inside, inside[is_left], inside[~is_left]])
    print(f"{name:20}{''.join(shares)}{np.mean(high - low):13.2f}")

# %%
# One width is right on average, but too wide on the left and too narrow on the right. The adaptive
# width follows the noise, at no further fit. So do the quantiles, which can also follow noise that
# is lopsided. Nothing calibrates the pinball fits: check their coverage on held-out rows.
fig, axes = plt.subplots(1, 4, figsize=(12, 3.5), sharey=True, layout="constrained")
for ax, (name, (low, high)) in zip(axes, bands.items(), strict=True):
    ax.fill_between(X_new[:, 0], low, high, color="C2", alpha=0.3, lw=0)
    ax.scatter(X, y, s=5, lw=0)
    ax.set(title=name, xlabel="x")
axes[0].set_ylabel("y")
plt.show()
