"""
A surrogate for a costly function
=================================

When each measurement takes an experiment or a long simulation, fit a model to those that you have
and let it choose the next. With ``loss="squared_error"`` the regressor is also a Gaussian process:
``predict`` can return its doubt as ``return_std`` or ``return_cov``.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginRegressor

rng = np.random.default_rng(0)
candidates = np.linspace(0, 1, 200)[:, None]


def true_function(X):
    return np.sin(14 * X[:, 0]) * (0.5 + X[:, 0]) + 3 * (X[:, 0] - 0.5) ** 2


def measure(X):
    return true_function(X) + rng.normal(0, 0.2, len(X))


# %%
# The surrogate
# -------------
# A handful of measurements is too few to tune on: a search can take the noise for signal, and be
# far too sure. So start from what you know. ``gamma`` follows from the distance over which the
# function changes, and ``lam`` from the size of the noise beside the function's. With some dozens
# of rows, :class:`~sklearn_kmargin.KernelSearchCV` can choose both.
length_scale, noise_to_signal = 0.15, 0.2
surrogate = KernelMarginRegressor(
    lam=2 * noise_to_signal**2, loss="squared_error", kernel="matern52", gamma=0.5 / length_scale**2
)

# %%
# Thompson sampling
# -----------------
# To find the minimum, draw whole functions that fit the measurements, and measure where each is
# lowest. That takes the covariance between the candidates, not just their standard deviations.
# Each round draws four, which could be measured in parallel.
X = np.linspace(0, 1, 7)[:, None]
y = measure(X)
rounds = []
for _ in range(7):
    mean, covariance = surrogate.fit(X, y).predict(candidates, return_cov=True)
    draws = rng.multivariate_normal(mean, covariance, size=4)
    chosen = candidates[draws.argmin(axis=1)]
    rounds.append((X, y, draws))
    X, y = np.vstack([X, chosen]), np.append(y, measure(chosen))

mean, std = surrogate.fit(X, y).predict(candidates, return_std=True)
truth = true_function(candidates)
print(f"After {len(y)} measurements the minimum seems at x = {candidates[mean.argmin(), 0]:.3f}.")
print(f"The true minimum is at x = {candidates[truth.argmin(), 0]:.3f}.")

# %%
# The function, or the next measurement?
# --------------------------------------
# By default the doubt is about the noise-free function, which is what a search for its minimum
# needs. It shrinks as measurements pile up, so it is too narrow for a new measurement.
# ``include_noise=True`` adds the noise. Both rest on the Gaussian process being a fair model;
# ``predict_interval`` does not, but needs more rows.
_, noisy_std = surrogate.predict(candidates, return_std=True, include_noise=True)
repeats = measure(np.repeat(candidates[[mean.argmin()]], 1000, axis=0))
print("Of 1,000 new measurements at that minimum, a 95% band holds")
for name, each in [("by default", std), ("with include_noise=True", noisy_std)]:
    print(f"  {np.mean(abs(repeats - mean.min()) <= 1.96 * each[mean.argmin()]):.0%} {name}")

# %%
# The first draws disagree on where the minimum is. By the end the measurements crowd around it,
# and there the two bands differ most.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
x, (X_first, y_first, draws) = candidates[:, 0], rounds[0]
left.plot(x, draws.T, c="C0", lw=0.8, label=["drawn functions", *["_"] * 3])
left.plot(x[draws.argmin(axis=1)], draws.min(axis=1), "v", c="C3", label="where to measure next")
for each, color, name in [(noisy_std, "navajowhite", "include_noise=True"), (std, "C0", "default")]:
    band = mean - 1.96 * each, mean + 1.96 * each
    right.fill_between(x, *band, color=color, alpha=0.6, lw=0, label=f"95% band, {name}")
panels = [(left, (X_first, y_first), "The first round"), (right, (X, y), "After the last round")]
for ax, measured, title in panels:
    ax.plot(x, truth, "k--", lw=1, label="true function")
    ax.plot(*measured, "k.", label="measurements")
    ax.set(title=title, xlabel="x")
    ax.legend(loc="upper left", fontsize="small")
plt.show()
