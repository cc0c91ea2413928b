"""Saved models come back exactly, name nothing private, and stay readable."""

import copy
import importlib
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from every_estimator import WITH_CELLS, base_data, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.metrics.pairwise import rbf_kernel

import sklearn_kmargin
from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._utils import saving
from sklearn_kmargin.losses import EpsilonInsensitive, Pinball
from sklearn_kmargin.svm import SVC

STORED = sorted(Path(__file__).with_name("saved").glob("*.pkl"))
MODELS = {name: make() for name, make in WITH_CELLS.items()} | {
    "probabilities": KernelMarginClassifier(probability=True, loo="exact", class_weight={0: 2.0}),
    "basis": KernelMarginClassifier(n_basis=10, random_state=0, warm_start=True),
    "linear": KernelMarginClassifier(kernel="linear", warm_start=True),
    "loss_sum": KernelMarginRegressor(loss=2 * EpsilonInsensitive(power=2) + Pinball(0.3)),
    "ridge": KernelMarginRegressor(loss="squared_error", loo="approx"),
    "sparse": SVC(kernel="poly"),
    "precomputed": SVC(kernel="precomputed"),
}


@pytest.fixture(scope="module", params=list(MODELS))
def fitted(request):
    model = clone(MODELS[request.param])
    X, y = base_data(model, n=40, n_classes=3)
    X = {"sparse": sparse.csr_matrix, "precomputed": rbf_kernel}.get(request.param, np.asarray)(X)
    return model.fit(X, y), X, y


def outputs(model, X, y):
    results = [values(model, X), model.predict(X), model.margin_error(X, y), model.support_]
    if hasattr(model, "predict_proba"):
        results.append(model.predict_proba(X))
    if getattr(model, "loss", None) == "squared_error":
        results += [model.predict(X, return_std=True), model.predict_interval(X)]
    return results


def through_joblib(model, path, **options):
    joblib.dump(model, path)
    return joblib.load(path, **options)


def through_skops(model, path):
    data = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith(("sklearn_kmargin.", "scipy.sparse.")) for name in trusted)
    return skops.io.loads(data, trusted=trusted)


@pytest.mark.parametrize(
    "round_trip",
    [
        pytest.param(lambda model, path: pickle.loads(pickle.dumps(model)), id="pickle"),
        pytest.param(lambda model, path: copy.deepcopy(model), id="deepcopy"),
        pytest.param(through_joblib, id="joblib"),
        pytest.param(lambda *args: through_joblib(*args, mmap_mode="r"), id="read_only"),
        pytest.param(through_skops, id="skops"),
    ],
)
def test_a_round_trip_is_exact(fitted, round_trip, tmp_path):
    model, X, y = fitted
    loaded = round_trip(model, tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert vars(loaded).keys() == vars(model).keys()
    for result, expected in zip(outputs(loaded, X, y), outputs(model, X, y), strict=True):
        assert_array_equal(result, expected, strict=True)
    assert_allclose(values(loaded.fit(X, y), X), values(model, X), atol=1e-3)


def names_in(data):
    """The (module, name) of each class and function that a pickle refers to."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return names


def test_a_pickle_names_only_arrays_and_our_public_classes(fitted):
    for module, name in names_in(pickle.dumps(fitted[0])):
        if not module.startswith(("numpy", "scipy.sparse")):
            assert module.startswith("sklearn_kmargin")
            assert "._" not in module
            assert name in importlib.import_module(module).__all__


def test_using_a_model_adds_nothing_to_its_pickle(fitted):
    model, X, y = fitted
    model = clone(model).fit(X, y)
    before = pickle.dumps(model)
    outputs(model, X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["classifier", "svc", "kernel_search"])
@pytest.mark.parametrize("precomputed", [False, True])
def test_a_pickle_holds_the_support_vectors_once_and_no_other_rows(name, precomputed):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = (rng.normal(size=(300, 2)) + 5 * y[:, None]) @ rng.normal(size=(2, 300))
    X, kernel = (rbf_kernel(X, gamma=1e-4), "precomputed") if precomputed else (X, "rbf")
    model = WITH_CELLS[name](kernel=kernel).fit(X, y)
    assert model.support_vectors_.nbytes < X.nbytes / 2
    assert len(pickle.dumps(model)) < model.support_vectors_.nbytes + 15_000


def test_a_newer_format_is_refused(fitted, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(saving, "FORMAT", saving.FORMAT + 1)
        data = pickle.dumps(fitted[0])
    with pytest.raises(ValueError, match=rf"format {saving.FORMAT + 1}.*Upgrade sklearn_kmargin"):
        pickle.loads(data)


def test_a_parameter_that_a_saved_model_lacks_takes_its_default(fitted):
    model, X, _ = fitted
    older = copy.deepcopy(model)
    del older.verbose
    loaded = pickle.loads(pickle.dumps(older))
    assert repr(loaded) == repr(clone(loaded)) == repr(model)
    assert loaded.get_params()["verbose"] is False
    assert_array_equal(values(loaded, X), values(model, X))


def test_a_parameter_that_a_saved_loss_lacks_takes_its_default():
    older = EpsilonInsensitive(0.5)
    del older.power
    assert pickle.loads(pickle.dumps(older)) == EpsilonInsensitive(0.5)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("error")
def test_a_stored_model_gives_its_stored_outputs(path):
    try:
        model, calls = pickle.loads(path.read_bytes())
    except InconsistentVersionWarning as warning:
        # A self-tuning estimator holds scikit-learn's transformers, which go by its rules.
        assert path.stem.startswith("auto_")
        pytest.skip(f"It holds steps of scikit-learn {warning.original_sklearn_version}.")
    assert calls
    for method, arguments, expected in calls:
        found = getattr(model, method)(*arguments)
        pairs = zip(found, expected, strict=True) if type(found) is tuple else [(found, expected)]
        for part, wanted in pairs:
            assert_allclose(part, wanted, atol=1e-9, err_msg=method)


def test_dense_weights_of_sparse_rows_are_migrated():
    path = Path(__file__).with_name("saved") / "linear_wide.format1.pkl"
    model, ((_, (X,), scores),) = pickle.loads(path.read_bytes())
    assert len(pickle.dumps(model)) < path.stat().st_size / 5
    assert_allclose(X @ model.coef_[0] + model.intercept_[0], scores)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_every_public_estimator_has_a_stored_model():
    exported = [getattr(sklearn_kmargin, name) for name in sklearn_kmargin.__all__]
    exported += [getattr(item, name) for item in exported for name in getattr(item, "__all__", ())]
    public = {c for c in exported if isinstance(c, type) and issubclass(c, BaseEstimator)}
    current = [path for path in STORED if path.stem.endswith(f".format{saving.FORMAT}")]
    stored = {name for path in current for name in names_in(path.read_bytes())}
    assert {(cls.__module__, cls.__name__) for cls in public if hasattr(cls, "fit")} <= stored
