"""
Choosing a cost
===============

The *cost* is what ``loss`` sets: the price of each row's error. A model keeps only the rows that it
needs, its support vectors, and predicts faster with fewer. It can drop a row only if that row costs
nothing. So a small model takes a cost that is zero on a whole interval, a *partially insensitive*
one (Kowalczyk, Corollary 2.7).
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from sklearn_kmargin import KernelMarginClassifier
from sklearn_kmargin.losses import Hinge, HuberHinge, LogLoss, SquaredError

X, y = make_moons(5300, noise=0.25, random_state=0)
train, test = (X[:300], y[:300]), (X[300:], y[300:])
losses = {
    "hinge": Hinge(),
    "Huber hinge": HuberHinge(),
    "squared hinge": Hinge(power=2),
    "log loss": LogLoss(),
    "squared error": SquaredError(),
}
models = {
    name: KernelMarginClassifier(lam=0.1, loss=loss).fit(*train) for name, loss in losses.items()
}

print("cost           insensitive  support vectors  accuracy")
for name, model in models.items():
    is_insensitive, count = str(model.loss_.partially_insensitive), len(model.support_)
    print(f"{name:15}{is_insensitive:13}{count:15d}{model.score(*test):10.3f}")

# %%
# The five are about equally accurate, but the last two keep all 300 rows.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
margin = np.linspace(-1, 2.5, 300)
for index, (name, model) in enumerate(models.items()):
    style = "-" if model.loss_.partially_insensitive else "--"
    left.plot(margin, model.loss_.value(1, margin), style, c=f"C{index}", lw=2, label=name)
    right.bar_label(right.barh(name, len(model.support_), color=f"C{index}"), padding=3)
left.set(xlabel="margin (below 0: misclassified)", ylabel="cost", ylim=(-0.05, 2.5))
left.legend()
right.set(xlabel="support vectors among 300 rows", xlim=(0, 330))
right.invert_yaxis()
plt.show()
