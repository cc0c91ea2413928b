"""
A cost of your own
==================

Say that too low a forecast of demand hurts twenty times as much as too high a one, and that small
errors do not matter. A new cost takes two methods: its value, and its slope in the prediction.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin.losses import Loss


class Shortfall(Loss):
    tasks = ("regression",)

    def __init__(self, slack=0.2, ratio=20.0):
        self.slack = slack
        self.ratio = ratio

    def _misses(self, y, t):
        return np.maximum(y - t - self.slack, 0), np.maximum(t - y - self.slack, 0)

    def value(self, y, t):
        under, over = self._misses(y, t)
        return self.ratio * under**2 + over**2

    def derivative(self, y, t):
        under, over = self._misses(y, t)
        return 2 * (over - self.ratio * under)


# %%
# Here ``y`` is the target and ``t`` the prediction. The package finds out by probing that the cost
# is differentiable, and zero on an interval (*partially insensitive*). So the model keeps only the
# rows that it misses by more than the slack.
rng = np.random.default_rng(0)
X = rng.uniform(0, 6, (5200, 1))
y = 2 + np.sin(X[:, 0]) + 0.35 * rng.standard_normal(len(X))
train, cost = (X[:200], y[:200]), Shortfall()
models = {
    "Shortfall()": KernelMarginRegressor(loss=cost).fit(*train),
    "symmetric tube": KernelMarginRegressor(epsilon=0.2).fit(*train),
}

print(f"differentiable: {cost.differentiable}, partially insensitive: {cost.partially_insensitive}")
for name, model in models.items():
    mean_cost = cost.value(y[200:], model.predict(X[200:])).mean()
    print(f"{name:15} {len(model.support_)} support vectors, cost on new rows {mean_cost:.3f}")

# %%
# The new cost lifts the forecast, which makes it much cheaper on new rows.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[1, 2], layout="constrained")
errors, line = np.linspace(-1, 1, 200), np.linspace(0, 6, 200)[:, None]
right.scatter(*train, s=10, c="0.6")
for (name, model), style in zip(models.items(), ["-", "--"], strict=True):
    left.plot(errors, model.loss_.value(np.zeros(200), errors), style, lw=2)
    right.plot(line, model.predict(line), style, lw=2, label=name)
left.set(xlabel="forecast minus demand", ylabel="cost", ylim=(-0.03, 1.5))
right.set(xlabel="x", ylabel="demand")
right.legend()
plt.show()
