"""Contributions against sampled Shapley values, and importances against permutation importance.

The folder holds the tables of tables.py. Seconds are CPU seconds on one thread.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measure import main, print_row
from scipy.stats import spearmanr
from sklearn.inspection import permutation_importance
from tables import ours, splits, timed

from sklearn_kmargin import AutoKernelClassifier

NAMES = """bank_marketing cardiotocography computer_prices credit_scoring iranian_churn
    king_county_houses loan_interest_rate protein_structure""".split()  # noqa: SIM905
# As many answers for each explained row as SHAP's generic explainer asks for by default: 500
# coalitions, each over 100 background rows.
N_ANSWERS = 50_000
N_EXPLAINED = 20


def sampled_shapley(answer, row, background, rng):
    """By answer and column, from random paths that each start at a random background row."""
    d = row.shape[1]
    n_paths = N_ANSWERS // (d + 1)
    turns = rng.random((n_paths, d)).argsort(axis=1)
    both, starts = pd.concat([background, row]), rng.integers(len(background), size=n_paths)
    has_moved = turns[:, None] < np.arange(d + 1)[:, None]
    origins = np.where(has_moved, len(background), starts[:, None, None]).reshape(-1, d)
    mixed = pd.DataFrame({name: both[name].array[origins[:, j]] for j, name in enumerate(both)})
    changes = np.diff(answer(mixed).reshape(n_paths, d + 1, -1), axis=1)
    return np.take_along_axis(changes, turns[..., None], axis=1).mean(axis=0).T


def shapley(folder):
    """predict_contributions against sampled Shapley values, after a fit on at most 4,000 rows"""
    print_row("table", "correlation", "ms a row", "sampling's", "x", "largest error of a sum")
    for name in NAMES:
        (part,), rng = splits(folder, name, "shuffled"), np.random.default_rng(0)
        model, rows = ours(part), part.X_test[:200]
        answer = model.decision_function if part.has_classes else model.predict
        found, seconds = timed(model.predict_contributions, rows)
        sampled = [
            timed(sampled_shapley, answer, rows[i : i + 1], part.X, rng) for i in range(N_EXPLAINED)
        ]
        expected, their_seconds = zip(*sampled, strict=True)
        correlation = np.corrcoef(found[:N_EXPLAINED, ..., :-1].ravel(), np.ravel(expected))[0, 1]
        each, theirs = 1e3 * seconds / len(rows), 1e3 * np.mean(their_seconds)
        error = np.abs(found.sum(axis=-1) - answer(rows)).max()
        print_row(name, correlation, each, theirs, theirs / each, error)


def importances(folder):
    """feature_importances_ against all contributions, and against permutation importance"""
    print_row("table", "largest difference from the contributions' shares", "rank correlation")
    for name in NAMES:
        (part,) = splits(folder, name, "shuffled")
        model, scoring = ours(part), "neg_log_loss" if part.has_classes else "r2"
        sizes = np.abs(model.predict_contributions(part.X[:500])[..., :-1])
        sizes = sizes.reshape(-1, model.n_features_in_).mean(axis=0)
        test = part.X_test[:3000], part.y_test[:3000]
        permuted = permutation_importance(
            model, *test, scoring=scoring, n_repeats=2, random_state=0
        )
        print_row(
            name,
            np.abs(model.feature_importances_ - sizes / sizes.sum()).max(),
            spearmanr(model.feature_importances_, permuted.importances_mean).statistic,
        )


def stability(folder):
    """how far an importance moves between 6,000, 6,100 and 6,300 rows of bank_marketing"""
    table = pd.read_parquet(Path(folder, "bank_marketing.parquet"))
    for seed in range(3):
        y = (X := table.sample(frac=1, random_state=seed)).pop("target")
        fits = [AutoKernelClassifier().fit(X[:n], y[:n]) for n in (6000, 6100, 6300)]
        moves = np.ptp([fit.feature_importances_ for fit in fits], axis=0)
        print_row(f"order {seed}", moves.max(), X.columns[moves.argmax()])


if __name__ == "__main__":
    # Half of a path's rows repeat the explained row's missing values.
    warnings.filterwarnings("ignore", "Column .* is missing")
    main(__doc__, {part.__name__: part for part in (shapley, importances, stability)})
