"""
A forecast with its intervals
=============================

A table with a date column is tuned for forecasts: later rows are predicted from earlier ones alone,
and the score and the intervals come from those predictions.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from sklearn_kmargin import AutoKernelRegressor

# %%
# Made-up daily sales follow the season, the weekday and the price. Good and bad spells of a few
# weeks come on top. A day's neighbours give its spell away, but nothing foretells the next one.
rng = np.random.default_rng(0)
dates = pd.date_range("2021-01-01", "2024-06-30")
days = pd.DataFrame({"date": dates, "price": rng.uniform(8, 12, len(dates)).round(1)})
season = 25 * np.cos(2 * np.pi * (dates.day_of_year.to_numpy() - 200) / 365)
spells = 30 * gaussian_filter1d(rng.normal(size=len(dates)), 4)
sales = 150 + season + 20 * (dates.day_of_week > 4) - 4 * days.price.to_numpy() + spells
sales += rng.normal(0, 3, len(dates))
past, future = dates.year < 2024, dates.year == 2024

models = {
    "tuned for forecasts (the default)": AutoKernelRegressor(),
    "time_feature=None": AutoKernelRegressor(time_feature=None),
}

# %%
# With ``time_feature=None`` single days are left out. That model is right about days amid the past,
# and far too sure of the future. The default's own score is near the one that it gets there.
fig, axes = plt.subplots(2, figsize=(10, 6), sharex=True, sharey=True, layout="constrained")
print(f"{'':34}own R2   R2 in 2024   days inside the 90% interval")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(days[past], sales[past])
    low, high = model.predict_interval(days[future], coverage=0.9).T
    inside = (low <= sales[future]) & (sales[future] <= high)
    score = model.score(days[future], sales[future])
    print(f"{name:34}{model.loo_score_:6.2f}{score:13.2f}{inside.mean():31.0%}")

    ax.plot(dates[-300:], sales[-300:], "k.", ms=3, label="sales")
    ax.plot(dates[future], model.predict(days[future]), lw=1, label="forecast")
    ax.fill_between(dates[future], low, high, alpha=0.25, lw=0, label="90% interval")
    ax.axvline(dates[past][-1], color="0.5", linestyle=":")
    ax.set(title=f"{name}: {inside.mean():.0%} inside", ylabel="sales")
axes[0].legend(loc="lower left", ncols=3)
plt.show()
