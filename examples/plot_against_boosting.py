"""
Against gradient boosting
=========================

:class:`~sklearn_kmargin.AutoKernelClassifier` and :class:`~sklearn_kmargin.AutoKernelRegressor`
take the same raw tables as scikit-learn's HistGradientBoosting. Their lead is largest on a target
that changes smoothly, and least on one that jumps at thresholds, which is what trees are made for.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.model_selection import train_test_split

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor

# %%
# A raw table
# -----------
# These made-up flats have a category, a boolean, a skewed column and missing values. Both models
# take the frame as it is. It has two targets: a smooth rent, and a fee that is set in bands.
rng = np.random.default_rng(0)
n = 3000
levels = pd.Series({"centre": 18.0, "harbour": 15.0, "hills": 13.0, "suburb": 10.0})
flats = pd.DataFrame(
    {
        "district": pd.Categorical(rng.choice(levels.index, n)),
        "area": rng.lognormal(4.2, 0.4, n).round(),
        "age": rng.integers(0, 100, n),
        "km_to_station": rng.exponential(1.5, n).round(1),
        "balcony": rng.random(n) < 0.4,
    }
)
rent = levels[flats.district].to_numpy() * flats.area * (1 + 0.3 * np.exp(-flats.km_to_station))
rent = (rent * (1 - flats.age / 400) + 60 * flats.balcony) * rng.normal(1, 0.05, n)
fee = 40 * np.digitize(flats.area, [50, 80, 120]) + 60 * flats.age.between(30, 60)
fee = fee + 30 * (flats.km_to_station < 1) + rng.normal(0, 5, n)
flats.loc[rng.random(n) < 0.05, "district"] = None
flats.loc[rng.random(n) < 0.1, "km_to_station"] = np.nan
print(flats.head(8))

# %%
# Error and time
# --------------
# Both sides run with their defaults, on half of the rows. The kernel machine's time includes its
# tuning. Tuning the boosting would lower its error somewhat, and multiply its time.
classifiers = AutoKernelClassifier(), HistGradientBoostingClassifier()
regressors = AutoKernelRegressor(), HistGradientBoostingRegressor()
friedman = make_friedman1(n, noise=1, random_state=0)
tasks = {
    "digits": (*load_digits(return_X_y=True), classifiers, zero_one_loss),
    "Friedman 1, smooth": (*friedman, regressors, root_mean_squared_error),
    "flats: smooth rent": (flats, rent, regressors, root_mean_squared_error),
    "flats: fee in bands": (flats, fee, regressors, root_mean_squared_error),
}

names = ["kernel", "boosting"]
errors, seconds = (pd.DataFrame(index=list(tasks), columns=names, dtype=float) for _ in range(2))
for task, (X, y, models, error_of) in tasks.items():
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    for name, model in zip(names, models, strict=True):
        start = perf_counter()
        model.fit(X_train, y_train)
        seconds.loc[task, name] = perf_counter() - start
        errors.loc[task, name] = error_of(y_test, model.predict(X_test))

print("The error is the share misclassified for digits, and the root mean square for the others.")
print(pd.concat({"test error": errors.round(3), "seconds to fit": seconds.round(1)}, axis=1))

# %%
# The kernel machine wins on the pixels and on the smooth targets. On the bands the two are close,
# since the machine's linear part has steps for each number. Boosting is quicker on the regressions.
# The times are those of one run on the machine that drew this figure.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
errors.div(errors["boosting"], axis=0).plot.barh(ax=left, legend=False)
seconds.plot.barh(ax=right)
for ax in left, right:
    ax.set_xmargin(0.15)
    for bars in ax.containers:
        ax.bar_label(bars, fmt="%.2f", padding=3)
left.set(xlabel="test error, relative to boosting (lower is better)")
right.set_xlabel("seconds to fit")
left.invert_yaxis()
plt.show()
