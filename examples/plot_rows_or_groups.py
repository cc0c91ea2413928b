"""
Leaving out rows, or groups
===========================

Where a patient has several rows, the others give a left-out row away. A model that is tuned on
left-out rows then learns to recognise patients, and reports success. ``groups`` has it leave out
whole patients, which is what predicting new ones is like.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_kmargin import AutoKernelRegressor

# %%
# Each made-up patient comes eight times. Blood pressure rises with age and falls with the dose, and
# each patient has a level of their own. Age and height together all but name the patient.
rng = np.random.default_rng(0)


def visits(n_patients):
    patient = np.arange(n_patients).repeat(8)
    age, height = rng.uniform([25, 150], [85, 195], (n_patients, 2))[patient].T
    dose, own_level = rng.uniform(0, 10, len(patient)), rng.normal(0, 9, n_patients)[patient]
    pressure = 110 + 0.5 * age - 2 * dose + own_level + rng.normal(0, 2, len(patient))
    return np.column_stack([age, height, dose]), pressure, patient


(X, y, patient), (X_new, y_new, _) = visits(250), visits(500)
models = {
    "rows left out": AutoKernelRegressor().fit(X, y),
    "patients left out": AutoKernelRegressor().fit(X, y, groups=patient),
}

# %%
# The first model's own score and intervals hold for further visits of the same patients. Only the
# second's hold for new ones.
fig, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharex=True, sharey=True, layout="constrained")
print(f"{'':18}own R2   R2 on new patients   inside the 90% interval")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    low, high = model.predict_interval(X_new, coverage=0.9).T
    score, inside = model.score(X_new, y_new), (low <= y_new) & (y_new <= high)
    print(f"{name:18}{model.loo_score_:6.2f}{score:21.2f}{inside.mean():26.0%}")

    shown = slice(None, None, 4)
    new = model.predict(X_new[shown]), y_new[shown]
    ax.scatter(*new, s=8, lw=0, color="C1", label=f"new patients, R2 = {score:.2f}")
    ax.scatter(model.loo_prediction_, y, s=8, lw=0, label=f"left out, R2 = {model.loo_score_:.2f}")
    ax.axline((130, 130), slope=1, color="0.3", lw=1)
    ax.set(title=name, xlabel="predicted pressure")
    ax.legend(markerscale=2, loc="upper left")
axes[0].set_ylabel("measured pressure")
plt.show()
