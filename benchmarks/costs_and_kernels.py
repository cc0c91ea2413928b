"""Other costs, sparse rows, the linear kernel and kernel ridge, each against its natural peer."""

from functools import partial

import numpy as np
from datasets import load
from measure import duality_gap, in_new_process, main, print_row, race
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, svm
from sklearn_kmargin._kernels import Kernel, scale_gamma
from sklearn_kmargin.losses import Hinge


def fit_all(models, X, y):
    return race({name: lambda m=model: m.fit(X, y) for name, model in models.items()})[0]


def costs(folder):
    """costs that need the primal solver, on all of magic, against our squared hinge"""
    losses = {"squared hinge": "squared_hinge", "Hinge(1.5)": Hinge(1.5), "log loss": "log_loss"}
    models = {name: KernelMarginClassifier(loss=loss) for name, loss in losses.items()}
    seconds = fit_all(models, *load("magic", folder))
    print_row("cost", "seconds", "over squared hinge", "gap")
    for name, model in models.items():
        print_row(name, seconds[name], seconds[name] / seconds["squared hinge"], model.dual_gap_)


def text(folder):
    """10,000 generated rows of 100 words from 50,000, with Zipf's frequencies, against SVC"""
    n, d, rng = 10_000, 50_000, np.random.default_rng(0)
    frequency = 1 / np.arange(10, d + 10)
    draws = rng.choice(d, (n, 200), p=frequency / frequency.sum())
    words = np.concatenate([rng.permutation(np.unique(row))[:100] for row in draws])
    X = normalize(sparse.csr_matrix((rng.random(100 * n), words, 100 * np.arange(n + 1)), (n, d)))
    X.sort_indices()
    y = (X @ rng.normal(size=d) + 0.3 * rng.normal(size=n) > 0).astype(np.int64)
    models = {
        "SVC": SVC(gamma=1.0, cache_size=2000),
        "hinge": KernelMarginClassifier(loss="hinge", gamma=1.0),
        "squared hinge": KernelMarginClassifier(gamma=1.0),
    }
    seconds = fit_all(models, X, y)
    models["SVC"].dual_coef_ = models["SVC"].dual_coef_.toarray()
    print_row("model", "seconds", "x", "gap")
    for name, model in models.items():
        gap = duality_gap(model, X, y, 1, 1.0, 1 + name.startswith("squared"), 0)
        print_row(name, seconds[name], seconds["SVC"] / seconds[name], gap)


def linear(folder):
    """the linear kernel with squared hinge on adult, against LinearSVC"""
    X, y = load("adult", folder)
    models = {"LinearSVC": LinearSVC(), "ours": KernelMarginClassifier(kernel="linear")}
    seconds = fit_all(models, X, y)
    print_row("model", "seconds", "x", "objective")
    for name, model in models.items():
        cost = (np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0) ** 2).sum()
        objective = cost + (model.coef_**2).sum() / 2
        print_row(name, seconds[name], seconds["LinearSVC"] / seconds[name], f"{objective:.4f}")


def linear_part(folder):
    """12,000 generated rows of 30 features, with 420 steps in a linear part over without them"""
    n, d, rng = 12_000, 30, np.random.default_rng(0)
    plain = rng.normal(size=(n, d))
    y = np.sin(plain[:, 0] * plain[:, 1]) + (plain[:, 2:12] > 0.3) @ rng.normal(0, 0.5, 10)
    y += 0.5 * rng.normal(size=n)
    knots = np.quantile(plain, np.linspace(0, 1, 15))
    steps = ((plain[..., None] - knots[:-1]) / np.diff(knots)).clip(0, 1).reshape(n, -1)
    X, gamma = np.hstack([plain, steps]), np.repeat([0.1, 0.002, 0], [2, d - 2, steps.shape[1]])
    print_row("cost", "seconds", "fit", "predict", "one row")
    for loss in "squared_error", "squared_hinge", "log_loss":
        is_target = loss == "squared_error"
        cls = KernelMarginRegressor if is_target else KernelMarginClassifier
        make = partial(cls, loss=loss, kernel="matern32")
        pairs = (make(gamma=gamma[:d]), plain), (make(gamma=gamma, linear_weight=0.01), X)
        target = y if is_target else y > np.median(y)
        calls = [{i: partial(m.fit, Z, target) for i, (m, Z) in enumerate(pairs)}]
        for rows in slice(4000), slice(1):
            calls.append({i: partial(m.predict, Z[rows]) for i, (m, Z) in enumerate(pairs)})
        seconds = [race(runs)[0] for runs in calls]
        print_row(loss, seconds[0][1], *(each[1] / each[0] for each in seconds))


def ridge_fit(folder, is_ours):
    X, y = load("california", folder)
    options = {"kernel": "rbf", "gamma": 1 / X.shape[1]}
    model = KernelRidge(alpha=1.0, **options)
    if is_ours:
        model = KernelMarginRegressor(2.0, loss="squared_error", fit_intercept=False, **options)
    return lambda: model.fit(X[:10_000], y[:10_000]).predict(X[-100:])


def ridge(folder):
    """squared error on 10,000 rows of california, against KernelRidge"""
    peer, ours = (in_new_process(ridge_fit, folder, is_ours) for is_ours in (False, True))
    print_row("", "KernelRidge", "ours", "x")
    print_row("seconds", peer[0], ours[0], peer[0] / ours[0])
    print_row("peak MB", peer[1], ours[1], peer[1] / ours[1])
    print_row("largest difference in predictions", float(np.abs(peer[2] - ours[2]).max()))


def matern(folder):
    """a product with each Matérn kernel on 4,000 generated rows, over the same with rbf"""
    n, names, rng = 4000, ["rbf", "matern12", "matern32", "matern52"], np.random.default_rng(0)
    rows, coef = np.arange(n), rng.normal(size=n)
    tables = {f"{d} features": rng.normal(size=(n, d)) for d in (2, 8, 20, 100)}
    tables["30, in clusters"] = rng.normal(size=(5, 30))[rows % 5] + rng.normal(0, 0.03, (n, 30))
    tables["20 of 2,000"] = sparse.random(n, 2000, 0.01, "csr", random_state=rng)
    print_row("rows", "precision", "rbf, ns an entry", *names[1:])
    for label, X in tables.items():
        grams = {name: Kernel(name, scale_gamma(X, np.ones(n))).gram(X) for name in names}
        for dtype in np.float32, np.float64:
            runs = {name: partial(grams[name].product, coef, rows, rows, dtype) for name in names}
            seconds = race(runs, repeats=5)[0]
            ratios = [seconds[name] / seconds["rbf"] for name in names[1:]]
            print_row(label, dtype.__name__, 1e9 * seconds["rbf"] / n**2, *ratios)


def few_rows(folder):
    """predicting a few generated rows from 2,000 training rows, against scikit-learn's SVC"""
    n, repeats, rng = 2000, 100, np.random.default_rng(0)
    tables = {f"{d} features": rng.normal(size=(n, d)) for d in (10, 100)}
    tables["50 of 5,000"] = sparse.random(n, 5000, 0.01, "csr", random_state=rng)

    def predict_often(model, X):
        return [model.predict(X) for _ in range(repeats)]

    print_row("rows", "batch", "SVC, ms", "ours, ms", "x")
    for label, X in tables.items():
        y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n) > 0
        models = {"SVC": SVC().fit(X, y), "ours": svm.SVC().fit(X, y)}
        for batch in 1, 4, 32:
            runs = {name: partial(predict_often, models[name], X[:batch]) for name in models}
            peer, ours = (1e3 * seconds / repeats for seconds in race(runs)[0].values())
            print_row(label, batch, peer, ours, peer / ours)


def symmetric(folder):
    """filling the rbf matrix of 2,000 generated rows, against one BLAS product of that size"""
    n, rng = 2000, np.random.default_rng(0)
    rows, out = np.arange(n), np.zeros((n, n))
    print_row("features", "BLAS, ns an entry", "any block", "symmetric block")
    for d in 10, 100, 784:
        X = rng.normal(size=(n, d))
        gram = Kernel("rbf", 1 / d).gram(X)
        runs = {
            "BLAS": partial(np.matmul, X, X.T.copy(), out=out),
            "any": partial(gram.fill, out, rows, rows[::-1]),
            "symmetric": partial(gram.fill, out, rows, rows),
        }
        print_row(d, *(1e9 * seconds / n**2 for seconds in race(runs)[0].values()))


if __name__ == "__main__":
    parts = costs, text, linear, linear_part, ridge, matern, few_rows, symmetric
    main(__doc__, {part.__name__: part for part in parts})
