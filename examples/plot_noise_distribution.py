"""
The noise, from counting support vectors
========================================

The regressor's support vectors are the rows that it misses by more than ``epsilon``. Their share
estimates the chance of such a miss on a new row. If the fit is good, that is the tail of the noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.theory import noise_tail

rng = np.random.default_rng(0)
noise = stats.norm(scale=0.3)
epsilons = np.linspace(0.05, 0.9, 12)

# %%
# With many rows and one feature, the estimate follows the true tail. With few rows and five
# features it also counts the error of the fit, and overstates the tail. The band is for the
# chance of a miss, so it need not hold the tail of the noise.
fig, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (n_rows, n_features) in zip(axes, [(1000, 1), (150, 5)], strict=True):
    X = rng.uniform(-3, 3, (n_rows, n_features))
    y = np.sin(X[:, 0]) + noise.rvs(n_rows, random_state=rng)
    tail = noise_tail(KernelMarginRegressor(lam=0.3), X, y, epsilons)

    ax.plot(epsilons, 2 * noise.sf(epsilons), "k--", label="true tail of the noise")
    ax.plot(epsilons, tail.probability, ".-", label="share of support vectors")
    ax.fill_between(epsilons, tail.low, tail.high, alpha=0.2, label="95% band")
    ax.set(title=f"{n_rows} rows, {n_features} feature{'s' * (n_features > 1)}", xlabel="epsilon")
axes[0].set_ylabel("P(|noise| > epsilon)")
axes[0].legend()
plt.show()
