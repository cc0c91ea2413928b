"""
Why this prediction
===================

``predict_contributions`` splits each prediction of a self-tuning estimator into the answer for an
average row, and what each column of the raw table adds to that.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_kmargin import AutoKernelRegressor

# %%
# Made-up flats. The rent depends on the area and the district together, and falls with the distance
# to a station. The door number does not matter.
rng = np.random.default_rng(0)
n = 1500
levels = pd.Series({"centre": 18.0, "harbour": 15.0, "hills": 13.0, "suburb": 10.0})
flats = pd.DataFrame(
    {
        "district": rng.choice(levels.index, n),
        "area": rng.lognormal(4.2, 0.3, n).round(),
        "km_to_station": rng.exponential(1.5, n).round(1),
        "fees ($ to $$$)": rng.choice(["$", "$$", "$$$"], n),
        "balcony": rng.random(n) < 0.4,
        "door_number": rng.integers(1, 200, n),
    }
)
rent = levels[flats.district].to_numpy() * flats.area + 400 * np.exp(-flats.km_to_station)
rent += 80 * flats.balcony - 50 * flats["fees ($ to $$$)"].str.len() + rng.normal(0, 40, n)
model = AutoKernelRegressor().fit(flats[:1200], rent[:1200])
new = flats[1200:]
contributions = model.predict_contributions(new)

# %%
# One prediction
# --------------
# The bars lead from the average rent to that of the dearest new flat, the largest effect last.
row = model.predict(new).argmax()
effects, average = contributions[row, :-1], contributions[row, -1]
order = np.argsort(np.abs(effects))
ends = average + effects[order].cumsum()
labels = [f"{name} = {value}" for name, value in new.iloc[row, order].items()]

fig, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
colours = np.where(effects[order] > 0, "C3", "C0")
bars = ax.barh(range(len(order)), effects[order], left=ends - effects[order], color=colours)
ax.bar_label(bars, [f"{effect:+.0f}" for effect in effects[order]], padding=3)
# Names and values are plain text. Matplotlib would read what lies between two $ as a formula.
ax.set_yticks(range(len(order)), labels, parse_math=False, usetex=False)
ax.axvline(average, color="0.5", linestyle=":", label=f"average flat: {average:.0f}")
ax.axvline(ends[-1], color="0.2", linestyle="--", label=f"this flat: {ends[-1]:.0f}")
ax.use_sticky_edges = False
ax.set(xlabel="predicted rent", xmargin=0.16)
ax.legend(loc="lower center")

# %%
# All predictions
# ---------------
# ``feature_importances_`` is each column's share of the mean absolute contribution. Drawn against
# the column, contributions show the shape of its effect, and their spread shows an interaction.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
order = np.argsort(model.feature_importances_)
left.barh(range(len(order)), model.feature_importances_[order])
left.set_yticks(range(len(order)), flats.columns[order], parse_math=False, usetex=False)
left.set_xlabel("importance")
for district in levels.index:
    is_in = (new.district == district).to_numpy()
    right.scatter(new.area[is_in], contributions[is_in, 1], s=10, label=district)
right.set(xlabel="area", ylabel="contribution of the area")
right.legend()
plt.show()
