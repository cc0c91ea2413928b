"""The self-tuning estimators against boosting on raw tables: shuffled, large, in time, in groups.

The folder holds one Parquet file a table. Its label is the column `target`, and a column `group`
says which rows belong together. We get the raw frame. The boosters get native categories, and for a
date its timestamp, month, weekday and hour. Error is the log loss, or the root mean squared error
over the test targets' standard deviation. Seconds are CPU seconds on one thread.
"""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measure import geometric_mean, main, print_row
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor

LARGE = "bank_marketing bike_sharing king_county_houses nyc_flight_delay protein_structure"
TIME = "air_quality_co bike_sharing births electricity king_county_houses nyc_flight_delay"
SHUFFLED = """air_quality_co bank_marketing bike_sharing cardiotocography cell_segmentation
    chem97_score computer_prices cran_check_times credit_scoring health_insurance_hours
    hmda_mortgage hr_job_change imdb_movie_rating iranian_churn king_county_houses
    lending_club_default loan_interest_rate nass_crash_death nyc_flight_delay online_shoppers
    orange_juice protein_structure saratoga_houses stackoverflow_remote taiwan_credit_default"""
NAMES = {
    "shuffled": SHUFFLED.split(),
    "large": [*LARGE.split(), "taiwan_credit_default"],
    "time": TIME.split(),
    "group": ["gapminder", "guns", "males", "parkinsons_updrs", "schools"],
}


class Split(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    groups: np.ndarray | None = None

    @property
    def has_classes(self):
        return self.y.dtype.kind != "f"

    def answers(self, model, X=None):
        X = self.X_test if X is None else X
        return model.predict_proba(X) if self.has_classes else model.predict(X)

    def error(self, answers):
        if self.has_classes:
            return float(log_loss(self.y_test, answers, labels=np.unique(self.y)))
        return float(root_mean_squared_error(self.y_test, answers) / self.y_test.std())


def splits(folder, name, protocol, seed=0):
    """One split of the table, or two draws of its groups."""
    X = pd.read_parquet(Path(folder, f"{name}.parquet"))
    y, n, rng = X.pop("target").to_numpy(), len(X), np.random.default_rng(seed)
    groups = X.pop("group").to_numpy() if "group" in X else None
    if name == "parkinsons_updrs":  # age and sex all but name the patient
        groups = X.groupby(["age", "sex"]).ngroup().to_numpy()

    def split(train, test, groups=None):
        return Split(X.iloc[train], y[train], X.iloc[test], y[test], groups)

    if protocol == "time":
        order = np.argsort(X.select_dtypes("datetime").iloc[:, 0].to_numpy(), kind="stable")
        past, future = np.split(order, [int(0.85 * n)])
        return [split(rng.permutation(past)[:4000], rng.permutation(future)[:3000])]
    if protocol == "group":
        names, parts = np.unique(groups), []
        for _ in range(2):
            is_seen = np.isin(groups, rng.permutation(names)[: 2 * len(names) // 3])
            train = rng.permutation(is_seen.nonzero()[0])[:4000]
            parts.append(split(train, (~is_seen).nonzero()[0], groups[train]))
        return parts
    n_train = min(40_000 if protocol == "large" else 4000, 2 * n // 3)
    train, test = np.split(rng.permutation(n), [n_train])
    return [split(train, test[:6000])]


def for_boosters(part, most_levels=None):
    """The training and test rows, with the same categories and with calendar columns."""
    X = pd.concat([part.X, part.X_test], ignore_index=True)
    for name in X.select_dtypes("datetime"):
        date = X.pop(name)
        X[name] = (date - date.min()).dt.total_seconds()
        for field in ("month", "day_of_week", "hour"):
            X[f"{name}_{field}"] = getattr(date.dt, field)
    for name in X.select_dtypes(exclude=["number", "bool"]):
        labels = X[name].astype(object).fillna("missing").astype(str)
        common = labels[: len(part.y)].value_counts().index[:most_levels]
        X[name] = labels.where(labels.isin(common), "other").astype("category")
    X.columns = [f"x{place}" for place in range(X.shape[1])]
    return X[: len(part.y)], X[len(part.y) :]


def ours(part, **params):
    model = (AutoKernelClassifier if part.has_classes else AutoKernelRegressor)(**params)
    return model.fit(part.X, part.y, groups=part.groups)


def catboost(part):
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, X_test = for_boosters(part)
    cls = CatBoostClassifier if part.has_classes else CatBoostRegressor
    model = cls(verbose=False, thread_count=1, allow_writing_files=False)
    model.fit(X, part.y, cat_features=list(X.select_dtypes("category")))
    return part.answers(model, X_test)


def hist(part):
    X, X_test = for_boosters(part, most_levels=254)
    cls = HistGradientBoostingClassifier if part.has_classes else HistGradientBoostingRegressor
    return part.answers(cls(random_state=0).fit(X, part.y), X_test)


def lightgbm(part):
    """The mean of five folds' models, stopped early, at the better of two tree sizes."""
    from lightgbm import Dataset, cv

    X, X_test = for_boosters(part)
    classes, y = np.unique(part.y, return_inverse=True) if part.has_classes else ((), part.y)
    task = {"objective": "multiclass", "num_class": len(classes)} if len(classes) > 2 else {}
    task = task or {"objective": "binary" if part.has_classes else "regression"}
    runs = []
    for num_leaves in (8, 31):
        params = {"num_leaves": num_leaves, "learning_rate": 0.05, "early_stopping_round": 50}
        params |= task | {"num_threads": 1, "verbose": -1}
        folds = list(KFold(5, shuffle=True, random_state=0).split(y))
        found = cv(params, Dataset(X, y), 3000, folds=folds, return_cvbooster=True)
        boosters = found.pop("cvbooster")
        runs.append((next(iter(found.values()))[-1], num_leaves, boosters))
    return np.mean(min(runs)[2].predict(X_test), axis=0)


def timed(function, *arguments, **options):
    with threadpool_limits(1):
        began = time.process_time()
        return function(*arguments, **options), time.process_time() - began


def our_figures(part, **params):
    """Error, seconds, optimism of `loo_score_`, and coverage of 90% intervals or sets."""
    model, seconds = timed(ours, part, **params)
    if part.has_classes:
        covered = model.predict_set(part.X_test)[part.y_test[:, None] == model.classes_]
    else:
        low, high = model.predict_interval(part.X_test).T
        covered = (low <= part.y_test) & (part.y_test <= high)
    score = model.score(part.X_test, part.y_test)
    optimism = model.loo_score_ - score if score > 0 else np.nan
    return part.error(part.answers(model)), seconds, optimism, covered.mean()


def peer_figures(part, peer):
    answers, seconds = timed(peer, part)
    return part.error(answers), seconds


def compare(folder, protocol, peers=(catboost, hist, lightgbm), **params):
    names = [peer.__name__ for peer in peers]
    titles = [title for who in names for title in (who, "seconds")]
    print_row("table", "ours", "seconds", "optimism", "coverage", *titles)
    rows = []
    for name in NAMES[protocol]:
        figures = [
            np.concatenate(
                [our_figures(part, **params), *(peer_figures(part, peer) for peer in peers)]
            )
            for part in splits(folder, name, protocol)
        ]
        rows.append(np.mean(figures, axis=0))
        print_row(name, *(f"{value:.4g}" for value in rows[-1]))
    error, seconds, optimism, coverage, *others = np.transpose(rows)
    print_row("peer", "our error over its", "worst", "tables won", "our seconds over its")
    for who, theirs, their_seconds in zip(names, others[::2], others[1::2], strict=True):
        ratios, cost = error / theirs, seconds.sum() / their_seconds.sum()
        print_row(who, f"{geometric_mean(ratios):.3f}", ratios.max(), sum(ratios < 1), cost)
    print_row("mean optimism", np.nanmean(optimism), "coverage", coverage.mean(), coverage.min())


def shuffled(folder):
    """at most 4,000 random rows, with time_feature=None"""
    compare(folder, "shuffled", time_feature=None)


def large(folder):
    """at most 40,000 random rows, with time_feature=None"""
    compare(folder, "large", (catboost, hist), time_feature=None)


def in_time(folder):
    """4,000 rows of the first 85% of the dates, tested on the rest"""
    compare(folder, "time")


def in_groups(folder):
    """two thirds of the groups, tested on the others"""
    compare(folder, "group")


def needless_forecasts(folder):
    """tables with a date, shuffled: the default over time_feature=None, in error and seconds"""
    for name in NAMES["time"]:
        (part,) = splits(folder, name, "shuffled")
        default, by_rows = our_figures(part), our_figures(part, time_feature=None)
        print_row(name, f"{default[0]:.4g}", default[0] / by_rows[0], default[1] / by_rows[1])


def retraining(folder):
    """100 more rows: the share of probabilities that move by 0.05, cold and warm, and the time"""
    print_row("table", "moved, cold", "moved, warm", "warm seconds over cold")
    for name in NAMES["shuffled"]:
        if (part := splits(folder, name, "shuffled")[0]).has_classes:
            model = ours(part._replace(X=part.X[:-100], y=part.y[:-100]), warm_start=True)
            before = part.answers(model)
            (cold, cold_seconds), (warm, seconds) = timed(ours, part), timed(model.fit, *part[:2])
            moves = (np.abs(part.answers(each) - before).max(axis=1) for each in (cold, warm))
            print_row(
                name, *(float(np.mean(move > 0.05)) for move in moves), seconds / cold_seconds
            )


def log_loss_cost(folder):
    """the error with loss="log_loss" over that with the default cost"""
    ratios = []
    for name in NAMES["shuffled"]:
        if (part := splits(folder, name, "shuffled")[0]).has_classes:
            tried, usual = our_figures(part, loss="log_loss"), our_figures(part)
            ratios.append(tried[0] / usual[0])
            print_row(name, f"{tried[0]:.4g}", ratios[-1], "seconds", tried[1], usual[1])
    print_row("geometric mean", geometric_mean(ratios))


def seeds(folder):
    """the worst error over the best, among five values of random_state"""
    for name in NAMES["shuffled"]:
        (part,) = splits(folder, name, "shuffled")
        found = [
            part.error(part.answers(ours(part, random_state=seed, time_feature=None)))
            for seed in range(5)
        ]
        print_row(name, f"{max(found) / min(found):.3f}")


def steps(folder):
    """a generated target that moves in steps: our error over CatBoost's"""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6000, 6))
    y = np.floor(4 * X[:, 0]) + 2 * (X[:, 1] > 0.37) + (X[:, 2] > 0.6) * (X[:, 3] > 0.3)
    for noise in (0.1, 0.5):
        noisy = y + noise * rng.normal(size=len(y))
        part = Split(pd.DataFrame(X[:3000]), noisy[:3000], pd.DataFrame(X[3000:]), noisy[3000:])
        print_row(f"noise {noise}", our_figures(part)[0] / part.error(catboost(part)))


if __name__ == "__main__":
    parts = (shuffled, large, in_time, in_groups, needless_forecasts)
    parts += (retraining, log_loss_cost, seeds, steps)
    main(__doc__, {part.__name__: part for part in parts})
