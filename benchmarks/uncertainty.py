"""Intervals, quantiles, sets and probabilities of the self-tuning estimators, on raw tables.

The folder and the protocols are those of tables.py. All intervals and sets ask for 90%. Shuffled
rows are drawn alike, so they get time_feature=None: calibrated for forecasts, they cover more.
"""

import numpy as np
from measure import geometric_mean, main, print_row
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss
from tables import NAMES, for_boosters, ours, splits

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def shuffled_parts(folder, has_classes):
    for name in NAMES["shuffled"]:
        if (part := splits(folder, name, "shuffled")[0]).has_classes == has_classes:
            yield name, part


def tails(model, part):
    low, high = model.predict_interval(part.X_test).T
    return np.mean(part.y_test < low), np.mean(part.y_test > high)


def quantiles(folder):
    """each tail's misses, and the pinball loss over that of one boosted model a quantile"""
    print_row("table", "below", "above", "crossing", "negative", *map(str, LEVELS))
    ratios = []
    for name, part in shuffled_parts(folder, has_classes=False):
        model, (X, X_test) = ours(part, time_feature=None), for_boosters(part, most_levels=254)
        found, own = model.predict_quantiles(part.X_test, LEVELS), []
        for level, column in zip(LEVELS, found.T, strict=True):
            peer = HistGradientBoostingRegressor(loss="quantile", quantile=level, random_state=0)
            answers = column, peer.fit(X, part.y).predict(X_test)
            loss, theirs = (mean_pinball_loss(part.y_test, each, alpha=level) for each in answers)
            own.append(loss / theirs)
        ratios += own
        n_negative = np.count_nonzero(found < 0) if part.y.min() >= 0 else ""
        print_row(name, *tails(model, part), np.sum(np.diff(found) < 0), n_negative, *own)
    print_row("geometric mean", geometric_mean(ratios))


def classes(folder):
    """coverage of the rarest class, and the log loss over that of the machine's sigmoid"""
    print_row("table", "its rows", "plain", "per class", "worst class", "log loss")
    misses, ratios = [], []
    for name, part in shuffled_parts(folder, has_classes=True):
        model, (labels, counts) = ours(part), np.unique(part.y, return_counts=True)
        is_own = part.y_test[:, None] == labels
        plain, by_class = (
            (model.predict_set(part.X_test, per_class=flag) & is_own).sum(axis=0) / is_own.sum(0)
            for flag in (False, True)
        )
        sigmoid = model.estimator_.predict_proba(model.preprocessor_.transform(part.X_test))
        ratios.append(part.error(part.answers(model)) / part.error(sigmoid))
        misses += list(by_class[counts >= 50] - 0.9)
        rarest = counts.argmin()
        print_row(name, counts[rarest], plain[rarest], by_class[rarest], by_class.min(), ratios[-1])
    print_row("coverage less 0.9: mean", np.mean(misses), "mean size", np.abs(misses).mean())
    print_row("log loss", f"{geometric_mean(ratios):.4f}")


def coverage(folder, protocol):
    print_row("table", "below", "above", "covered")
    shares = []
    for name in NAMES[protocol]:
        found = np.mean([tails(ours(part), part) for part in splits(folder, name, protocol)], 0)
        shares.append(1 - found.sum())
        print_row(name, *found, shares[-1])
    print_row("mean", np.mean(shares), "least", min(shares))


def in_time(folder):
    """coverage of the last 15% of the dates"""
    coverage(folder, "time")


def in_groups(folder):
    """coverage of new groups"""
    coverage(folder, "group")


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (quantiles, classes, in_time, in_groups)})
