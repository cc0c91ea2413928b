"""The self-tuning regressor's deviances against HistGradientBoosting's, on raw tables.

The folder and the shuffled protocol are those of tables.py. Deviance is given as a share of that of
a constant. Boosting has no Tweedie loss, so there it gets the better of Poisson and squared error.
"""

import numpy as np
import pandas as pd
from measure import geometric_mean, main, print_row
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import d2_tweedie_score
from tables import Split, for_boosters, ours, splits, timed

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
CASES = {
    "poisson": ["bike_sharing", "births", "health_insurance_hours", "chem97_score"],
    "tweedie": ["health_insurance_hours", "chem97_score"],
    "gamma": ["king_county_houses", "saratoga_houses", "cran_check_times", "computer_prices"],
}


def boosted(part, loss):
    X, X_test = for_boosters(part, most_levels=254)
    model = HistGradientBoostingRegressor(loss=loss, random_state=0).fit(X, part.y)
    return model.predict(X_test).clip(min=1e-3 * part.y.mean())


def compare(cases):
    def deviance(part, loss, prediction):
        return 1 - d2_tweedie_score(part.y_test, prediction, power=POWERS[loss])

    print_row("table", "loss", "ours", "boosting", "ratio", "our seconds")
    ratios = []
    for name, loss, part in cases:
        model, seconds = timed(ours, part, loss=loss, time_feature=None)
        own = deviance(part, loss, model.predict(part.X_test))
        peers = ["poisson", "squared_error"] if loss == "tweedie" else [loss]
        theirs = min(deviance(part, loss, boosted(part, peer)) for peer in peers)
        ratios.append(own / theirs)
        print_row(name, loss, own, theirs, ratios[-1], seconds)
    print_row("geometric mean", geometric_mean(ratios))


def real(folder):
    """counts, hours, prices and times"""
    named = [(name, loss) for loss, names in CASES.items() for name in names]
    compare((name, loss, splits(folder, name, "shuffled")[0]) for name, loss in named)


def claims(folder):
    """4,000 generated policies, most of them without a claim"""
    n, rng = 24_000, np.random.default_rng(0)
    age, power, region = (
        rng.uniform(18, 85, n),
        rng.lognormal(4.3, 0.4, n),
        rng.integers(20, size=n),
    )
    X = pd.DataFrame({"age": age, "power": power, "region": pd.Categorical(region)})
    X[["idle", "unused"]] = rng.normal(size=(n, 2))
    risk = np.exp(-(age - 18) / 8) * (1 + (power > 100)) + rng.normal(0, 0.3, 20)[region]
    count = rng.poisson(0.15 * np.exp(risk))
    cost = rng.gamma(2 * count, 5 * power)
    targets = {"poisson": count.astype(float), "tweedie": cost}
    compare(
        ("policies", loss, Split(X[:4000], y[:4000], X[4000:], y[4000:]))
        for loss, y in targets.items()
    )


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (real, claims)})
