"""Time this checkout against a commit, case by case and in turns.

The commit is built once, under build/compare. The exit status is 1 if a case is too much slower.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]


def cases(folder):
    """By name, a function that prepares the call to be timed. Each side imports its own package."""
    import numpy as np
    from datasets import load
    from fit_predict import SUITE, ours
    from sparse_text import documents

    import sklearn_kmargin as km

    def data(name, n=None):
        X, y = documents(10_000, 5_000) if name == "text" else load(name, folder)
        return X[:n], (y % 2 if name.startswith("fashion") else y)[:n]

    def fit(make, name, n=None):
        return lambda: partial(make().fit, *data(name, n))

    def suite_fit(name, C, power):
        X, y = data(name)
        return partial(ours(X, y, C, power).fit, X, y)

    def predict(name, dtype):
        return partial(suite_fit(name, 1, 1)().predict, data(name, 5000)[0].astype(dtype))

    def machine(**params):
        return partial(km.KernelMarginClassifier, **params)

    def search(loss):
        grid = {"lam": np.geomspace(0.01, 10, 5), "gamma": [0.03, 0.1, 0.3]}
        return lambda: km.KernelSearchCV(km.KernelMarginClassifier(loss=loss), grid)

    return {
        f"fit {name}, C={C}, power {power}": partial(suite_fit, name, C, power)
        for name, C in SUITE
        for power in (1, 2)
    } | {
        "predict magic": partial(predict, "magic", np.float64),
        "predict fashion_mnist, float32": partial(predict, "fashion_mnist_12k", np.float32),
        "small SVC": fit(km.svm.SVC, "magic", 200),
        "small log loss": fit(machine(loss="log_loss"), "magic", 1000),
        "log loss": fit(machine(loss="log_loss"), "magic", 10_000),
        "basis": fit(machine(n_basis=300, random_state=0), "magic"),
        "linear hinge": fit(machine(loss="hinge", kernel="linear"), "magic"),
        "linear on text": fit(machine(kernel="linear"), "text"),
        "NuSVC letter": fit(partial(km.svm.NuSVC, nu=0.1), "letter"),
        "NuSVR": fit(km.svm.NuSVR, "california"),
        "OneClassSVM": fit(km.svm.OneClassSVM, "magic"),
        "KernelRidge": fit(partial(km.kernel_ridge.KernelRidge, 0.1, kernel="rbf"), "california"),
        "loo approx": fit(machine(loo="approx"), "magic", 4000),
        "loo exact": fit(machine(loo="exact"), "magic", 1000),
        "loo local": fit(machine(loo="local"), "magic"),
        "search hinge": fit(search("hinge"), "magic", 2000),
        "search squared hinge": fit(search("squared_hinge"), "magic", 2000),
        "self-tuning classes": fit(partial(km.AutoKernelClassifier, random_state=0), "magic", 3000),
        "self-tuning targets": fit(
            partial(km.AutoKernelRegressor, random_state=0), "california", 3000
        ),
    }


def serve(folder):
    """Name the package and the cases. Then time the case that each line of input names."""
    import sklearn_kmargin

    warnings.simplefilter("ignore")
    known, last, call = cases(folder or None), None, None
    print(json.dumps([sklearn_kmargin.__file__, list(known)]), flush=True)
    for line in sys.stdin:
        with redirect_stdout(io.StringIO()):
            if line != last:
                last, call = line, known[line.strip()]()
            time.sleep(0.1)  # lets the other side's idle threads stop spinning
            wall, cpu = time.perf_counter(), time.process_time()
            call()
        seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        print(json.dumps(seconds), flush=True)


class Side:
    """A process that has imported the package under `root`."""

    def __init__(self, root, folder):
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", folder or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(root)},
        )
        imported, self.names = self.answer()
        if Path(imported).parents[1] != root:
            sys.exit(f"{imported} was imported in place of the package in {root}.")

    def answer(self):
        return json.loads(self.process.stdout.readline() or sys.exit("A benchmark failed."))

    def time(self, name):
        print(name, file=self.process.stdin, flush=True)
        return self.answer()


def built(commit):
    """The folder of a commit, with its extensions compiled. A built folder stands for itself."""
    if Path(commit, "sklearn_kmargin").is_dir():
        return Path(commit).resolve()
    git = ["git", "-C", ROOT]
    sha = subprocess.check_output([*git, "rev-parse", "--verify", commit], text=True).strip()
    root = ROOT / "build" / "compare" / sha
    if not (root / "sklearn_kmargin").is_dir():
        archive = io.BytesIO(subprocess.check_output([*git, "archive", sha]))
        with tarfile.open(fileobj=archive) as files, TemporaryDirectory() as source:
            files.extractall(source, filter="data")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", root, source], check=True)
    return root


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="or the folder of a checkout that is already built")
    parser.add_argument("folder", nargs="?", help="of .npz files; without it, data is generated")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the cases' names")
    parser.add_argument("--repeats", type=int, default=5, help="of which the fastest counts")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--allowed", type=float, default=1.1, help="the largest ratio that passes")
    options = parser.parse_args()
    sides = [Side(root, options.folder) for root in (built(options.commit), ROOT)]
    print(f"{'case':42} {'commit s':>9} {'here s':>9} {'ratio':>6}")
    n_slower = 0
    for name in (name for name in sides[1].names if any(part in name for part in options.only)):
        runs = [[side.time(name)[options.clock] for side in sides] for _ in range(options.repeats)]
        before, after = map(min, zip(*runs, strict=True))
        n_slower += (is_slower := after > options.allowed * before)
        verdict = "  slower" * is_slower
        print(f"{name:42} {before:9.4f} {after:9.4f} {after / before:6.2f}{verdict}", flush=True)
    for side in sides:
        side.process.communicate()
    sys.exit(n_slower > 0)


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
