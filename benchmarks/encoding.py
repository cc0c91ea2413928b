"""Reading tables: one row's latency, the cost of encoding, and what dates and text give.

python benchmarks/encoding.py [latency] [scaling] [text] [--bikes FILE]

FILE is a Parquet copy of the hourly Bike Sharing data (Fanaee-T and Gama, 2013) with the count in
`target`. Times are CPU times on one thread.
"""

import argparse
import ast
import re
import time
import tracemalloc
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor
from sklearn_kmargin.preprocessing import TableEncoder


def seconds(function, *arguments, repeats=1):
    began = time.process_time()
    for _ in range(repeats):
        function(*arguments)
    return (time.process_time() - began) / repeats


def frame(n_rows, n_numbers, n_categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_numbers))).add_prefix("x")
    y = np.sin(2 * X["x0"]) + X["x1"] * X["x2"] + 0.3 * rng.normal(size=n_rows)
    for index in range(n_categories):
        X[f"c{index}"] = pd.Categorical.from_codes(rng.integers(6, size=n_rows), list("abcdef"))
    return X, y


def latency():
    print("numbers categories    ours HistGradientBoosting   ratio   (ms for one row of a frame)")
    for shape in (10, 0), (7, 3), (80, 0), (60, 20):
        X, y = frame(1000, *shape)
        models = AutoKernelRegressor().fit(X, y), HistGradientBoostingRegressor().fit(X, y)
        rounds = [[seconds(m.predict, X[:1], repeats=10) for m in models] for _ in range(7)]
        ours, theirs = 1e3 * np.min(rounds, axis=0)
        print(f"{shape[0]:7} {shape[1]:10} {ours:7.2f} {theirs:20.2f} {ours / theirs:7.2f}")


def scaling():
    print("     rows columns encoded   ns an entry: fit, transform   peak over the result's size")
    shapes = [(n, 20) for n in (10**4, 10**5, 10**6)] + [(10**4, d) for d in (80, 320, 1280)]
    for n_rows, n_columns in shapes:
        (X, y), encoder = frame(n_rows, n_columns, 0), TableEncoder()
        times = np.array([seconds(encoder.fit, X, y), seconds(encoder.transform, X)])
        tracemalloc.start()
        encoded = encoder.fit_transform(X, y)
        peak = tracemalloc.get_traced_memory()[1] / encoded.nbytes
        tracemalloc.stop()
        fit, transform = 1e9 * times / encoded.size
        print(
            f"{n_rows:9} {n_columns:7} {encoded.shape[1]:7} {fit:18.0f} {transform:10.0f}", end=""
        )
        print(f" {peak:29.1f}")


def sentences(package):
    """Real text that needs no download: the sentences of an installed package's docstrings."""
    found = set()
    for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
        if "tests" not in path.parts:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    found.update(re.findall(r"[A-Z][a-z ,]{30,200}\.", text))
    return sorted(found)


def texts(packages, n_rows):
    """Which package is a sentence from? Two numbers hint at the answer too."""
    rng = np.random.default_rng(0)
    parts = [rng.permutation(each)[: n_rows // len(packages)] for each in map(sentences, packages)]
    y = np.arange(len(parts)).repeat([len(part) for part in parts])
    hints = rng.normal(size=(len(y), 2)) + 0.7 * np.c_[y % 2, y // 2]
    X = pd.DataFrame({"text": np.concatenate(parts), "a": hints[:, 0], "b": hints[:, 1]})
    order = rng.permutation(len(y))
    return X.iloc[order], y[order]


def text():
    print("classes rows    ours left out TF-IDF and LinearSVC   (accuracy)")
    for packages in ("scipy", "sklearn"), ("scipy", "sklearn", "pandas"):
        X, y = texts(packages, 6000)
        for n in 500, 3000:
            columns = make_column_transformer(
                (TfidfVectorizer(), "text"), remainder=StandardScaler()
            )
            models = AutoKernelClassifier(), make_pipeline(columns, LinearSVC())
            ours, theirs = (m.fit(X[:n], y[:n]).score(X[3000:], y[3000:]) for m in models)
            print(f"{len(packages):7} {n:4} {ours:7.3f} {models[0].loo_score_:8.3f} {theirs:20.3f}")


def bikes(path):
    table = pd.read_parquet(path).sample(frac=1, random_state=0)
    when = table["dteday"] + pd.to_timedelta(table["hr"], "h")
    weather, y = table[["weathersit", "temp", "atemp", "hum", "windspeed"]], table["target"]
    by_hand = {name: getattr(when.dt, name) for name in ("year", "month", "day_of_week", "hour")}
    for name, X in (
        ("one timestamp", weather.assign(when=when)),
        ("by hand", weather.assign(**by_hand)),
    ):
        model = AutoKernelRegressor().fit(X[:4000], y[:4000])
        print(f"bike rentals, {name}: R2 {model.score(X[4000:], y[4000:]):.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, scaling, text)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--bikes", type=Path)
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts or (() if options.bikes else parts):
            parts[name]()
        if options.bikes:
            bikes(options.bikes)
