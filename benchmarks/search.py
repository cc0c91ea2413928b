"""The speed of searches and of exact leave-one-out, against scikit-learn's way to the same end."""

import warnings

import numpy as np
from datasets import load
from measure import main, print_row, race
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

from sklearn_kmargin import KernelMarginClassifier, KernelSearchCV, MarginErrorSearchCV

CS, GAMMAS = np.geomspace(1e-2, 1e3, 10), np.geomspace(1e-3, 1, 10)


def grid(folder):
    """10 C x 10 gamma on 5000 rows of magic, against 5-fold GridSearchCV(SVC) with 2 jobs"""
    X, y = load("magic", folder)
    ours = {"lam": 1 / CS, "gamma": GAMMAS}
    peer = GridSearchCV(SVC(cache_size=2000), {"C": CS, "gamma": GAMMAS}, cv=5, n_jobs=2)
    searches = {"GridSearchCV": peer}
    for loss in ("hinge", "squared_hinge"):
        model = KernelMarginClassifier(loss=loss)
        searches[f"MarginErrorSearchCV, {loss}"] = MarginErrorSearchCV(model, ours)
        searches[f"KernelSearchCV, {loss}"] = KernelSearchCV(model, ours)
    local = KernelMarginClassifier(loo="local")
    searches['KernelSearchCV, squared_hinge, loo="local"'] = KernelSearchCV(local, ours)
    hinge = KernelMarginClassifier(loss="hinge")
    searches["KernelSearchCV(cv=5), hinge"] = KernelSearchCV(hinge, ours, scoring="accuracy", cv=5)

    runs = {name: lambda s=search: s.fit(X[:5000], y[:5000]) for name, search in searches.items()}
    seconds, fitted = race(runs, repeats=1)
    print_row("search", "seconds", "x", "error on the other rows")
    for name, search in fitted.items():
        error = 1 - search.score(X[5000:], y[5000:])
        print_row(name, seconds[name], seconds["GridSearchCV"] / seconds[name], error)


def exact_loo(folder):
    """loo="exact" on 1000 rows of magic, against cross_val_predict(SVC, cv=LeaveOneOut())"""
    X, y = (values[:1000] for values in load("magic", folder))

    def ours(loss):
        model = KernelMarginClassifier(loss=loss, gamma="auto", loo="exact")
        return lambda: model.fit(X, y).loo_prediction_

    runs = {loss: ours(loss) for loss in ("hinge", "squared_hinge")}
    runs["SVC"] = lambda: cross_val_predict(SVC(gamma="auto"), X, y, cv=LeaveOneOut())
    seconds, labels = race(runs)
    print_row("cost", "seconds", "x", "rows that differ from SVC")
    for name in runs:
        n_differing = np.count_nonzero(labels[name] != labels["SVC"])
        print_row(name, seconds[name], seconds["SVC"] / seconds[name], n_differing)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The best (lam|gamma)|.*overfits")
    main(__doc__, {"grid": grid, "exact_loo": exact_loo})
