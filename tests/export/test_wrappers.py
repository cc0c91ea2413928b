"""An exported model equals `predict`, alone or inside scikit-learn's wrappers, or is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV, svm

pytest.importorskip("onnxruntime")

from onnx_checks import assert_agrees, session_of, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few_examples = settings(max_examples=max(15, settings().max_examples // 20))

HOLDERS = {
    "bare": lambda model: model,
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "nested": lambda model: make_pipeline(StandardScaler(), make_pipeline(model)),
    "grid": lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2),
}
ENSEMBLES = {
    "none": lambda model: model,
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "one_vs_rest": OneVsRestClassifier,
    "one_vs_one": OneVsOneClassifier,
    "bagging": lambda model: BaggingClassifier(model, 3, random_state=0),
    "voting": lambda model: VotingClassifier(
        [("a", model), ("b", LogisticRegression())], voting="soft", flatten_transform=False
    ),
    "stacked": lambda model: StackingClassifier([("a", model)], cv=2),
    "final": lambda model: StackingClassifier([("a", LogisticRegression())], model, cv=2),
}
REGRESSION_ENSEMBLES = {
    "none": lambda model: model,
    "bagging": lambda model: BaggingRegressor(model, 2, random_state=0),
    "voting": lambda model: VotingRegressor([("a", model), ("b", svm.SVR())]),
    "stacked": lambda model: StackingRegressor([("a", model)], cv=2),
}
MACHINES = st.fixed_dictionaries(
    {
        "kernel": st.sampled_from(["rbf", "matern12", "matern52", "laplacian"]),
        "gamma": st.sampled_from(["scale", [0.5, 0.0, 0.2], [0.0, 0.0, 0.0]]),
        "linear_weight": st.sampled_from([0.5, [0.3, 2.0, 0.0]]),
    }
) | st.fixed_dictionaries(
    {
        "kernel": st.sampled_from(["rbf", "poly", "linear", "cosine"]),
        "linear_weight": st.sampled_from([0.0, 0.5]),
    }
)


def data(n_classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 3)).astype(np.float32)
    return X, (X[:, 0] + rng.normal(size=60)).argsort().argsort() * n_classes // 60


def assert_classifies(model, X, **options):
    exported = to_onnx(model, X, options={"zipmap": False, **options})
    labels, chances = session_of(exported, check=False).run(None, {"X": X})
    assert_array_equal(labels.reshape(model.predict(X).shape), model.predict(X))
    if hasattr(model, "predict_proba") and not options:
        assert_allclose(chances, model.predict_proba(X), atol=1e-4)


@few_examples
@given(
    MACHINES,
    st.sampled_from([{"loss": "log_loss"}, {"probability": True}]),
    st.sampled_from(list(HOLDERS)),
    st.sampled_from(list(ENSEMBLES)),
    st.integers(2, 3),
    st.integers(0, 9),
)
def test_any_classifier_in_any_wrapper(params, chances, holder, ensemble, n_classes, seed):
    X, y = data(n_classes, seed)
    if ensemble == "final":  # it sees other columns
        params = {"kernel": params["kernel"]}
    machine = KernelMarginClassifier(**params, **chances)
    assert_classifies(ENSEMBLES[ensemble](HOLDERS[holder](machine)).fit(X, y), X)


@few_examples
@given(
    MACHINES,
    st.sampled_from(["squared_error", "huber", "poisson", "gamma"]),
    st.booleans(),
    st.sampled_from(list(HOLDERS)),
    st.sampled_from(list(REGRESSION_ENSEMBLES)),
)
def test_any_regressor_in_any_wrapper(params, loss, clip, holder, ensemble):
    X, y = data(5)
    machine = KernelMarginRegressor(loss=loss, clip=clip, tol=1e-5, **params)
    model = REGRESSION_ENSEMBLES[ensemble](HOLDERS[holder](machine)).fit(X, y + 0.5)
    [found] = session_of(to_onnx(model, X), check=False).run(None, {"X": X})
    assert_allclose(found.ravel(), model.predict(X), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "machine",
    [svm.SVC(), KernelSearchCV(KernelMarginClassifier(probability=True), {"lam": [1.0]})],
    ids=["scores", "search"],
)
def test_a_pipeline_gives_its_wrapper_the_decision_function(machine, n_classes):
    X, y = data(n_classes)
    pipeline = HOLDERS["pipeline"](machine)
    assert_classifies(CalibratedClassifierCV(pipeline, cv=2).fit(X, y), X)
    assert_classifies(OneVsRestClassifier(pipeline).fit(X, y), X, raw_scores=True)


@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        (CalibratedClassifierCV(svm.SVC(), method="isotonic", cv=2), 2, {}),
        (OneVsRestClassifier(svm.SVC()), 2, {}),
        (OneVsRestClassifier(svm.SVC()), "several", {"raw_scores": True}),
        (BaggingClassifier(svm.SVC(), 2), 3, {"raw_scores": True}),
        (StackingClassifier([("a", svm.SVC())], cv=2), 2, {}),
    ],
)
def test_what_skl2onnx_gets_wrong_is_refused(model, n_classes, options):
    X, y = data(3 if n_classes == "several" else n_classes)
    model.fit(X, X > 0 if n_classes == "several" else y)
    with pytest.raises(NotImplementedError, match=type(model).__name__):
        to_onnx(model, X, options={"zipmap": False, **options})


def test_a_linear_part_of_sparse_rows():
    X = sparse.random_array((60, 1500), density=0.005, format="csr", random_state=0)
    model = KernelMarginClassifier(linear_weight=0.5).fit(X, np.arange(60) % 3)
    assert_agrees(model, X.toarray())


@pytest.mark.parametrize("fit_in", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [2, 10])
def test_rounding_flags_no_more_training_rows_than_nu_allows(fit_in, n_features):
    X = np.random.default_rng(0).normal(size=(500, n_features))
    model, single = svm.OneClassSVM(nu=0.02).fit(X.astype(fit_in)), X.astype(np.float32)
    labels, _ = session_of(to_onnx(model, single)).run(None, {"X": single})
    assert np.mean(labels == -1) <= 0.02
    assert_array_equal(labels.ravel(), model.predict(single))
