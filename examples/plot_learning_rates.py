"""
Learning rates and adaptivity
=============================

Steinwart's oracle inequality says how fast the excess risk can fall with n, and which ``lam``
achieves that. The answer depends on exponents that are unknown in practice. Choosing ``lam`` on a
held-out half reaches the same rate without them.
"""

# %%
# The Laplacian kernel on a line has eigenvalues that fall as ``i ** -2``, so p is 1/2. A smooth
# target lies in the kernel's space, so beta is 1. For squared error with bounded targets, theta is
# 1. The rate is stated for Lipschitz costs; bounded targets and clipping stand in for that here.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone

from sklearn_kmargin import HoldoutSearchCV, KernelMarginRegressor
from sklearn_kmargin.theory import kernel_spectrum, lam_schedule, learning_rate

rng = np.random.default_rng(0)
line = np.linspace(0, 1, 500)[:, None]
exponents = {"beta": 1, "p": 0.5, "theta": 1}
rate = learning_rate(**exponents).rate_exponent
print(f"p, estimated from the Gram matrix: {kernel_spectrum(line, 'laplacian', gamma=1).p:.2f}")
print(f"The theory's exponent:             {rate:.2f}")

model = KernelMarginRegressor(
    loss="squared_error", kernel="laplacian", gamma=1, fit_intercept=False, clip=True
)


def target(X):
    return 0.5 * np.sin(2 * np.pi * X[:, 0])


def excess_risks(n):
    X = rng.random((n, 1))
    y = target(X) + rng.uniform(-0.5, 0.5, n)
    fits = [
        clone(model).set_params(lam=lam_schedule(n, **exponents, constant=0.1)),
        HoldoutSearchCV(model, {"lam": np.logspace(-3, 3, 13)}, shuffle=False, final_fit="half"),
        clone(model).set_params(lam=2 * n * 0.02),
    ]
    return [np.mean((fit.fit(X, y).predict(line) - target(line)) ** 2) for fit in fits]


sizes = np.array([100, 200, 400, 800, 1600])
risks = np.array([np.mean([excess_risks(n) for _ in range(10)], axis=0) for n in sizes])

# %%
# The theory gives the slowest rate to expect, and here the schedule and the hold-out rule are both
# a little faster. The rule pays a constant factor, as it trains on half of the rows. With
# Steinwart's lambda, ``lam / (2 n)``, held fixed, the risk levels off.
fig, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
names = ["lam_schedule", "HoldoutSearchCV", "fixed lambda = 0.02"]
for name, risk in zip(names, risks.T, strict=True):
    slope = np.polyfit(np.log(sizes), np.log(risk), 1)[0]
    ax.loglog(sizes, risk, "o-", label=f"{name}: slope {slope:.2f}")
guide = 0.7 * risks[0, 0] * (sizes / sizes[0]) ** -rate
ax.loglog(sizes, guide, "k--", label=f"theory: slope {-rate:.2f}")
ax.set_xticks(sizes, sizes)
ax.set_xticks([], minor=True)
ax.set(xlabel="rows", ylabel="excess risk, mean of 10 runs")
ax.legend()
plt.show()
