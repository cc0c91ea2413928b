"""
Three equal expectations
========================

Training error usually flatters a model. The training *margin* error, the share of rows that are
misclassified or near the boundary, does not. By Kowalczyk's Theorem 2.6, three things are equal on
average: the margin-error rate on new rows of a fit on n - 1 rows, the training rate on n rows, and
the share of support vectors among them.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import KernelMarginClassifier

rng = np.random.default_rng(0)
model = KernelMarginClassifier(lam=0.05, gamma=0.5)


def one_run(n):
    X = rng.standard_normal((n + 500, 2))
    y = X[:, 0] + X[:, 1] + 0.4 * rng.standard_normal(len(X)) > 0
    train, new = (X[:n], y[:n]), (X[n:], y[n:])
    model.fit(X[: n - 1], y[: n - 1])
    on_new_rows = model.margin_error(*new), 1 - model.score(*new)
    model.fit(*train)
    on_own_rows = model.margin_error(*train), 1 - model.score(*train)
    return *on_new_rows, *on_own_rows, len(model.support_) / n


sizes = [20, 40, 80, 160]
runs = np.array([[one_run(n) for _ in range(150)] for n in sizes])
true_margin, true_wrong, train_margin, train_wrong, support = runs.mean(axis=1).T

print("rows  margin errors: new rows  training  support vectors")
for row in zip(sizes, true_margin, train_margin, support, strict=True):
    print("{:4d}{:25.3f}{:10.3f}{:17.3f}".format(*row))

# %%
# Even with 20 rows the three agree to about 0.01, which is the noise of 150 runs: the bars are two
# standard errors of the difference. For misclassification there is no such equality, but the
# margin-error rate bounds it (Corollary 2.8).
fig, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
noise = 2 * (runs[:, :, 0] - runs[:, :, 2]).std(axis=1) / np.sqrt(runs.shape[1])
ax.plot(sizes, true_margin, c="C0", label="margin errors, new rows")
ax.plot(sizes, train_margin, "--", c="C0", label="margin errors, training")
ax.errorbar(sizes, train_margin, noise, fmt="none", c="C0", capsize=3)
ax.plot(sizes, support, "ko", mfc="none", ms=9, label="support vectors")
ax.plot(sizes, true_wrong, c="C1", label="misclassified, new rows")
ax.plot(sizes, train_wrong, "--", c="C1", label="misclassified, training")
ax.set(xscale="log", xlabel="training rows", ylabel="mean share of rows", ylim=(0, None))
ax.set_xticks(sizes, sizes)
ax.minorticks_off()
ax.legend()
plt.show()
