"""The drop-in SVC and SVR against scikit-learn's own, and what all the drop-ins share."""

import inspect
import tracemalloc
import warnings

import numpy as np
import pytest
import sklearn.svm
from every_estimator import dense
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import chi2_kernel, cosine_similarity, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin._estimators.access import machine_in, model_of
from sklearn_kmargin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def problem(task, n=90):
    """Training rows, their targets and new rows. `task` is a number of classes, or "svr"."""
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(n, 4)), rng.normal(size=(200, 4))
    if task == "svr":
        return X, 5 + 3 * np.sin(X[:, 0]) + 0.3 * rng.normal(size=n), new
    scores = X[:, :task] + 0.6 * rng.normal(size=(n, task))
    return X, np.array(["d", "b", "c", "a"])[scores.argmax(axis=1)], new


def both(task, **params):
    if task == "svr":
        return SVR(**params), sklearn.svm.SVR(tol=1e-9, **params)
    return SVC(**params), sklearn.svm.SVC(tol=1e-9, **params)


def assert_same_model(ours, theirs, new):
    # LIBSVM holds kernel values in float32, which limits the agreement.
    for name in ("support_", "shape_fit_", "fit_status_", "n_features_in_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    for name in ("support_vectors_", "dual_coef_", "intercept_", "coef_", "class_weight_"):
        assert hasattr(ours, name) == hasattr(theirs, name), name
        if hasattr(theirs, name):
            mine, expected = getattr(ours, name), getattr(theirs, name)
            assert (type(mine), mine.dtype) == (type(expected), expected.dtype), name
            assert_allclose(dense(mine), dense(expected), atol=2e-3, err_msg=name)
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    if isinstance(ours, SVR):
        # scikit-learn 1.6 miscounts n_support_ after a sparse fit.
        assert_array_equal(ours.n_support_, [len(theirs.support_)])
        assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-3)
        return
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.classes_, theirs.classes_)
    for shape, break_ties in [("ovr", False), ("ovr", True), ("ovo", False)]:
        for model in (ours, theirs):
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)
        assert_array_equal(ours.predict(new), theirs.predict(new))


DROP_INS = [SVC, SVR, NuSVC, NuSVR, OneClassSVM]
TASKS = pytest.mark.parametrize("task", [2, 4, "svr"])


# The classes of one check are too uneven for the default nu.
@parametrize_with_checks([SVC(), SVR(), NuSVC(nu=0.3), NuSVR(), OneClassSVM()])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_scikit_learn_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", DROP_INS)
def test_signature_is_scikit_learns(ours):
    theirs = getattr(sklearn.svm, ours.__name__)

    def described(cls):
        parameters = inspect.signature(cls).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.name != "probability"]

    assert described(ours) == described(theirs)
    X, y, _ = problem(2 if is_classifier(ours()) else "svr")
    assert not hasattr(ours(**theirs().get_params()).fit(X, y), "predict_proba")


@TASKS
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"C": 10, "gamma": "auto"},
        {"kernel": "linear", "C": 0.3},
        {"kernel": "poly"},
        {"kernel": "poly", "degree": 2, "coef0": 1.5, "gamma": 0.2},
        {"kernel": "sigmoid", "gamma": 0.02},
    ],
    ids=str,
)
def test_same_model_as_scikit_learn(task, container, params):
    X, y, new = problem(task)
    ours, theirs = (model.fit(container(X), y) for model in both(task, **params))
    assert_same_model(ours, theirs, container(new))


@TASKS
def test_same_model_with_sample_weights(task):
    X, y, new = problem(task)
    weight = np.random.default_rng(1).uniform(0.2, 4, len(y))
    assert_same_model(*(model.fit(X, y, weight) for model in both(task, gamma=0.3)), new)


@pytest.mark.parametrize("task", [2, 4])
@pytest.mark.parametrize("class_weight", ["balanced", {"b": 3, "d": 0.5}], ids=str)
def test_same_model_with_class_weights(task, class_weight):
    X, y, new = problem(task)
    models = both(task, class_weight=class_weight)
    assert_same_model(*(model.fit(X, y) for model in models), new)


@TASKS
def test_same_model_with_a_precomputed_kernel(task):
    X, y, new = problem(task)
    models = both(task, kernel="precomputed")
    assert_same_model(*(model.fit(rbf_kernel(X), y) for model in models), rbf_kernel(new, X))


@TASKS
def test_float32_input_gives_float64_results(task):
    X, y, new = problem(task)
    models = [model.fit(X.astype(np.float32), y) for model in both(task)]
    assert_same_model(*models, new.astype(np.float32))
    values = getattr(models[0], "decision_function", models[0].predict)
    assert values(new.astype(np.float32)).dtype == np.float64


@TASKS
def test_same_model_with_infinite_c(task):
    X, y, new = problem(task, n=40)
    ours, theirs = (model.fit(X, y) for model in both(task, C=np.inf, gamma=1.0))
    assert_same_model(ours, theirs, new)
    assert len(ours.margin_errors_) == 0


def test_infinite_c_refuses_a_tube_that_cannot_hold_the_targets():
    X, y, _ = problem("svr")
    with pytest.raises(ValueError, match="every target within epsilon"):
        SVR(kernel="linear", C=np.inf).fit(X, y)


def test_tied_votes_go_to_the_first_class_unless_broken():
    X, y = make_blobs(random_state=27)
    new = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (3000, 2))
    ours, theirs = (model.fit(X, y) for model in both(3, kernel="linear"))
    first = ours.predict(new)
    assert_array_equal(first, theirs.predict(new))
    broken = ours.set_params(break_ties=True).predict(new)
    assert_array_equal(broken, ours.decision_function(new).argmax(axis=1))
    assert (first != broken).any()
    with pytest.raises(ValueError, match="break_ties must be False"):
        ours.set_params(decision_function_shape="ovo").predict(new)


def test_svr_tol_is_in_the_units_of_y():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = 1000 * (np.sin(X[:, 0]) + 0.1 * rng.normal(size=1500))
    model = SVR(C=1000, epsilon=50, tol=0.01).fit(X, y)
    excess, coef = np.abs(y - model.predict(X)) - 50, np.zeros(1500)
    coef[model.support_] = np.abs(model.dual_coef_[0])
    assert excess[coef < 1000 - 1e-9].max() < 0.01
    assert excess[coef > 0].min() > -0.01


@pytest.mark.parametrize("task", [2, 4])
def test_probabilities_agree_with_predict_and_with_the_sigmoids(task):
    X, y, new = problem(task)
    model = SVC(probability=True).fit(X, y)
    proba = model.predict_proba(new)
    machine = KernelMarginClassifier(loss="hinge", probability=True).fit(X, y)
    assert_allclose(proba, machine.predict_proba(new), atol=1e-10)
    assert_allclose(np.log(proba), model.predict_log_proba(new), atol=1e-10)
    assert_array_equal(model.predict(new), model.classes_[proba.argmax(axis=1)])

    sign = -1 if task == 2 else 1  # toward each pair's first class
    raw = sign * SVC(decision_function_shape="ovo").fit(X, y).decision_function(new)
    log_odds = sign * model.set_params(decision_function_shape="ovo").decision_function(new)
    assert_allclose(expit(log_odds), 1 / (1 + np.exp(model.probA_ * raw + model.probB_)))


def test_probabilities_need_a_fit_that_asked_for_them():
    X, y, _ = problem(2)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert model.probA_.size == model.probB_.size == 0
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


@TASKS
def test_margin_results_are_the_machines(task):
    X, y, new = problem(task)
    if task == "svr":
        machine = KernelMarginRegressor(0.25, loss="epsilon_insensitive", epsilon=0.1)
    else:
        machine = KernelMarginClassifier(0.25, loss="hinge")
    ours, machine = both(task, C=4)[0].fit(X, y), machine.fit(X, y)
    names = "margin_errors_ train_margin_error_ loo_margin_error_ loo_margin_error_bounds_ gamma_"
    for name in names.split():
        assert_array_equal(getattr(ours, name), getattr(machine, name))
    assert ours.dual_gap_ < 1e-9
    assert ours.margin_error(new[:90], y) == machine.margin_error(new[:90], y)
    assert ours.margin_error_interval(0.9) == machine.margin_error_interval(0.9)


def test_a_grid_over_c_picks_what_scikit_learn_picks():
    X, y, _ = problem(4)
    grid = {"C": [0.3, 3], "gamma": [0.05, 1]}
    ours, theirs = (GridSearchCV(model, grid, cv=3).fit(X, y) for model in both(4))
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("model", [SVC(C=100, max_iter=1), SVR(C=100, max_iter=0)], ids=repr)
def test_fit_status_tells_of_a_cut_off_fit(model):
    X, y, _ = problem("svr", n=3000)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert clone(model).fit(X, (y > 5) ^ (X[:, 1] > 1)).fit_status_ == 1


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVR(kernel="linear")], ids=repr)
def test_attributes_need_a_fit_and_coef_is_read_only(model):
    assert not any(hasattr(model, name) for name in ("support_", "n_support_", "coef_"))
    X, y, _ = problem(2)
    model = clone(model).fit(X, y == "b")
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 0
    with pytest.raises(AttributeError):
        model.dual_coef_ = None


@pytest.mark.parametrize("cls", [SVC, NuSVC])
def test_class_weights_set_the_prior_of_the_probabilities_and_say_so(cls):
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) < 40
    X[y, 0] += 1.5
    weighted = cls(class_weight="balanced", gamma=0.5)
    with pytest.warns(UserWarning, match="class weights set the prior.*CalibratedClassifierCV"):
        model = clone(weighted).set_params(probability=True).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() > 0.3
    with warnings.catch_warnings(action="error"):
        cured = CalibratedClassifierCV(weighted, ensemble=False, cv=2).fit(X, y)
        cls(probability=True, class_weight="balanced").fit(X[:80], y[:80])  # the weights are even
    assert cured.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=0.03)


def real_values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("cls", DROP_INS)
@pytest.mark.parametrize(
    ("kernel", "matrix"),
    [("matern32", Matern(1.0, nu=1.5)), ("cosine", cosine_similarity), ("chi2", None)],
    ids=["matern32", "cosine", "chi2"],
)
def test_kernels_beyond_scikit_learns(cls, kernel, matrix):
    X, _, new = problem(2)
    X, new, matrix = np.abs(X), np.abs(new), matrix or (lambda A, B: chi2_kernel(A, B, gamma=0.5))
    y = X[:, 0] > X[:, 1]
    ours = cls(kernel=kernel, gamma=0.5).fit(X, y)
    theirs = getattr(sklearn.svm, cls.__name__)(kernel="precomputed", tol=1e-9).fit(matrix(X, X), y)
    assert_allclose(real_values(ours, new), real_values(theirs, matrix(new, X)), atol=1e-3)


@pytest.mark.parametrize("cls", DROP_INS)
def test_every_drop_in_gives_its_model(cls):
    X, y, new = problem(2)
    fitted = cls().fit(X, y == "b")
    assert_array_equal(model_of(machine_in(fitted)).evaluate(new)[:, 0], real_values(fitted, new))


def test_coef_of_wide_sparse_rows_is_never_dense():
    rng = np.random.default_rng(0)
    places = np.arange(40).repeat(5), rng.integers(2**17, size=200)
    X = sparse.csr_matrix((rng.random(200), tuple(p.astype(np.int32) for p in places)), (40, 2**17))
    ours, theirs = (model.fit(X, np.arange(40) % 4) for model in both(4, kernel="linear"))
    tracemalloc.start()
    coef, peak = ours.coef_, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert type(coef) is type(theirs.coef_)
    assert abs(coef - theirs.coef_).max() < 1e-4


@pytest.mark.parametrize("cls", DROP_INS)
@pytest.mark.parametrize("request_", [{}, {"sample_weight": False}, {"sample_weight": "alias"}])
def test_sample_weight_is_requested_as_in_scikit_learn(cls, request_):
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            get_routing_for_object(each().set_fit_request(**request_))
            for each in (cls, getattr(sklearn.svm, cls.__name__))
        )
    assert ours.fit.requests == theirs.fit.requests
    assert ours.score.requests == theirs.score.requests


INVALID = {
    "C": [0, -1, -np.inf, np.nan, "1"],
    "nu": [0, -0.5, 1.01, np.nan, "half"],
    "kernel": ["gaussian", None],
    "degree": [-1, 2.5],
    "gamma": [-1, "wide"],
    "coef0": [np.inf],
    "tol": [0],
    "epsilon": [-1, "scale"],
    "shrinking": ["yes"],
    "probability": ["yes"],
    "cache_size": [0],
    "class_weight": ["even", {0: -1}],
    "verbose": [-1],
    "max_iter": [-2, 1.5, None],
    "decision_function_shape": ["ova"],
    "break_ties": [None],
    "random_state": ["seed"],
}


@pytest.mark.parametrize(
    ("cls", "name"), [(cls, name) for cls in DROP_INS for name in cls().get_params()]
)
def test_an_invalid_parameter_is_named(cls, name):
    for value in INVALID[name]:
        with pytest.raises((ValueError, TypeError), match=rf"^{name}\b"):
            cls(**{name: value}).fit([[0.0], [1.0]], [0, 1])
