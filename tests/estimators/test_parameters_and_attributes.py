"""What the classifier and the regressor promise about parameters, attributes and methods."""

import pickle
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_estimator import base_data, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_kmargin
from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import EpsilonInsensitive, Hinge, Pinball
from sklearn_kmargin.metrics import neg_margin_error

MACHINES = KernelMarginClassifier, KernelMarginRegressor
both = pytest.mark.parametrize("cls", MACHINES)
NEW = np.random.default_rng(1).normal(size=(150, 3))


def classes(n_classes=2, n=80):
    return base_data(KernelMarginClassifier(), n, n_classes)


def targets(n=80):
    return base_data(KernelMarginRegressor(), n)


# ---- Labels and classes. ----


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "names",
    [
        np.array(["ant", "bee", "cat"]),
        np.array(["ant", "bee", "cat"], object),
        np.array([-7.0, 0.0, 12.0]),
        np.array([-128, 0, 127], np.int8),
        2**63 + np.arange(3, dtype=np.uint64),
        pd.Categorical(["ant", "bee", "cat"], categories=["cat", "unused", "ant", "bee"]),
        pd.array(["ant", "bee", "cat"], "string"),
        pd.Series(2**60 + np.arange(3), dtype="Int64"),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_of_any_type_give_the_same_model(names, n_classes):
    X, y = classes(n_classes)
    model = KernelMarginClassifier(loo="approx").fit(X, names[y])
    plain, labels = clone(model).fit(X, y), np.asarray(names)
    assert_array_equal(model.classes_, labels[:n_classes])
    assert model.predict(NEW).dtype == labels.dtype
    assert_array_equal(model.predict(NEW), labels[plain.predict(NEW)])
    assert_array_equal(model.loo_prediction_, labels[plain.loo_prediction_])
    assert model.margin_error(X, names[y]) == plain.margin_error(X, y)


def test_boolean_labels_come_back_as_booleans():
    X, y = classes()
    model = KernelMarginClassifier().fit(X, y == 1)
    assert model.predict(NEW).dtype == bool
    assert_array_equal(model.predict(NEW), model.decision_function(NEW) > 0)


@both
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "laplacian", "sigmoid"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_attributes_spell_out_the_function(cls, kernel, fit_intercept):
    X, y = base_data(cls())
    settings = {"gamma": 0.02, "degree": 2, "coef0": 0.1}
    model = cls(kernel=kernel, fit_intercept=fit_intercept, **settings).fit(X, y)
    assert (np.diff(model.support_) > 0).all()
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert (model.dual_coef_.shape, model.intercept_.shape) == ((1, len(model.support_)), (1,))
    assert (model.intercept_[0] != 0) == fit_intercept
    assert hasattr(model, "coef_") == (kernel == "linear")
    assert np.all(model.n_iter_ >= 1)
    assert 0 <= model.dual_gap_ < 1e-9
    gram = pairwise_kernels(NEW, model.support_vectors_, kernel, filter_params=True, **settings)
    assert_allclose(gram @ model.dual_coef_[0] + model.intercept_, values(model, NEW), atol=1e-9)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_many_classes_are_binary_fits_in_svcs_layout(loss):
    X, y = classes(4, n=120)
    model = KernelMarginClassifier(loss=loss, gamma=0.4).fit(X, y)
    assert_array_equal(model.support_labels_, y[model.support_])
    assert (model.dual_coef_.shape, model.n_iter_.shape) == ((3, len(model.support_)), (6,))
    gram = rbf_kernel(NEW, model.support_vectors_, gamma=0.4)
    votes, errors = np.zeros((len(NEW), 4)), set()
    for pair, (i, j) in enumerate(combinations(range(4), 2)):
        rows = np.flatnonzero((y == i) | (y == j))
        binary = clone(model).fit(X[rows], y[rows] == i)
        coef = (model.support_labels_ == i) * model.dual_coef_[j - 1]
        coef += (model.support_labels_ == j) * model.dual_coef_[i]
        value = gram @ coef + model.intercept_[pair]
        assert_allclose(value, binary.decision_function(NEW), atol=1e-8)
        votes[np.arange(len(NEW)), np.where(value > 0, i, j)] += 1
        errors |= set(rows[binary.margin_errors_])
    assert_array_equal(model.margin_errors_, sorted(errors))
    assert_array_equal(model.decision_function(NEW).round(), votes)
    assert_array_equal(model.predict(NEW), model.decision_function(NEW).argmax(axis=1))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predict_is_the_argmax_even_on_the_boundary(n_classes, dtype):
    model = KernelMarginClassifier().fit(*classes(n_classes))
    ends = np.array([[-1.5, 0, 0], [1.5, 0, 0]], dtype)
    for _ in range(55):
        middle = ends.mean(axis=0, keepdims=True)
        scores, label = model.decision_function(middle)[0], model.predict(middle)[0]
        assert label == (scores > 0 if n_classes == 2 else scores.argmax())
        ends[int(label > 0)] = middle


# ---- Weights and settings that are found from the data. ----


def test_class_weights_are_factors_on_sample_weights():
    X, y = classes(3)
    weight, factors = np.linspace(0.5, 2, 80), np.array([3.0, 1.0, 0.2])
    model = KernelMarginClassifier(gamma=0.3, class_weight={0: 3, 2: 0.2}).fit(X, y, weight)
    by_rows = KernelMarginClassifier(gamma=0.3).fit(X, y, weight * factors[y])
    assert_array_equal(model.class_weight_, factors)
    assert_allclose(model.decision_function(NEW), by_rows.decision_function(NEW), atol=1e-8)
    assert_allclose(model.train_margin_error_, weight[model.margin_errors_].sum() / weight.sum())

    model.set_params(class_weight="balanced").fit(X, y, weight)
    assert_allclose(model.class_weight_ * np.bincount(y, weight), weight.sum() / 3)
    with pytest.raises(ValueError, match="class_weight does not match"):
        model.set_params(class_weight={"0": 2}).fit(X, y)


@both
@pytest.mark.parametrize("factor", [1e-30, 4.0, 1e30])
def test_only_the_ratio_of_weights_to_lam_matters(cls, factor):
    X, y = base_data(cls())
    scaled = cls(lam=factor).fit(X, y, np.full(80, factor))
    assert_allclose(values(scaled, NEW), values(cls().fit(X, y), NEW), atol=1e-9)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_scale_follows_the_weighted_spread(hold):
    X, y = targets()
    X, counts = X.clip(0), np.arange(80) % 4
    model = KernelMarginRegressor().fit(hold(X), y, counts)
    assert_allclose(model.gamma_, 1 / (3 * X.repeat(counts, axis=0).var()))
    assert_allclose([model.epsilon_, model.loss_.epsilon], 0.1 * y.repeat(counts).std())
    assert KernelMarginRegressor(gamma="auto").fit(hold(X), y).gamma_ == 1 / 3


@pytest.mark.parametrize(
    ("loss", "reason", "used"),
    [
        ("squared_error", "has no tube", 0),
        ("absolute_error", "has no tube", 0),
        ("pinball", "has no tube", 0),
        (EpsilonInsensitive(0.05), "carries its own", 0.05),
    ],
)
def test_an_epsilon_that_is_not_used_warns(loss, reason, used):
    with pytest.warns(UserWarning, match=f"epsilon=0.3 is not used.*{reason}") as caught:
        model = KernelMarginRegressor(loss=loss, epsilon=0.3).fit(*targets())
    assert model.epsilon_ == used
    assert caught[0].filename == __file__


@pytest.mark.parametrize("loss", ["squared_epsilon_insensitive", "epsilon_insensitive", "huber"])
@pytest.mark.filterwarnings("error")
def test_an_epsilon_that_is_used_does_not_warn(loss):
    assert KernelMarginRegressor(loss=loss, epsilon=0.3).fit(*targets()).epsilon_ == 0.3


@pytest.mark.parametrize("n", [1, 80])
@pytest.mark.filterwarnings("error")
def test_a_constant_target_is_predicted(n):
    model = KernelMarginRegressor().fit(NEW[:n], np.full(n, 0.1))
    assert_allclose(model.predict(NEW), 0.1)


# ---- The same models elsewhere. ----


def test_kernel_ridge_is_squared_error_without_an_intercept():
    X, y = targets()
    ours = KernelMarginRegressor(2 * 0.3, loss="squared_error", gamma="auto", fit_intercept=False)
    expected = KernelRidge(0.3, kernel="rbf").fit(X, y).predict(NEW)
    assert_allclose(ours.fit(X, y).predict(NEW), expected, atol=1e-9)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [80, 1200])
def test_coef_is_that_of_the_linear_models(hold, n):
    for ours, theirs in [
        (KernelMarginRegressor(4.0, loss="squared_error"), Ridge(2.0)),
        (KernelMarginClassifier(4.0, loss="log_loss"), LogisticRegression(C=0.25, tol=1e-10)),
    ]:
        X, y = base_data(ours, n)
        ours.set_params(kernel="linear", tol=1e-8).fit(hold(X + 2), y)
        theirs.fit(X + 2, y)
        assert_allclose(ours.coef_, theirs.coef_.reshape(1, 3), atol=1e-5)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
        assert_allclose(ours.dual_coef_ @ ours.support_vectors_, ours.coef_, atol=1e-4)


# ---- Precision, clipping, warm starts and progress. ----


@both
@pytest.mark.parametrize(
    "params", [{}, {"kernel": "linear"}, {"kernel": "poly"}, {"lam": 1e-6, "gamma": 0.01}], ids=str
)
def test_the_output_has_the_inputs_precision(cls, params):
    X, y = base_data(cls())
    X, new = X.astype(np.float32), NEW.astype(np.float32)
    model = cls(**params).fit(X, y)
    single, double = values(model, new), values(model, new.astype(float))
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    assert_allclose(single, double, atol=model.tol * y.std())
    assert_allclose(double, values(cls(**params).fit(X.astype(float), y), new.astype(float)))


def test_every_method_keeps_float32():
    new = NEW.astype(np.float32)
    classifier = KernelMarginClassifier(probability=True).fit(*classes(3))
    regressor = KernelMarginRegressor(loss="squared_error", loo="approx").fit(*targets())
    results = [classifier.predict_proba(new), classifier.predict_log_proba(new)]
    results += [*regressor.predict(new, return_std=True), regressor.predict_interval(new)]
    assert [result.dtype for result in results] == [np.float32] * 5


def test_clip_keeps_to_the_range_of_the_targets_with_weight():
    X, y = targets()
    y[0], weight = 100, np.arange(80) > 0
    free = KernelMarginRegressor(kernel="linear").fit(X, y, weight).predict(3 * NEW)
    clipped = KernelMarginRegressor(kernel="linear", clip=True).fit(X, y, weight).predict(3 * NEW)
    assert_array_equal(clipped, free.clip(y[1:].min(), y[1:].max()))
    assert (clipped.min(), clipped.max()) == (y[1:].min(), y[1:].max())


@pytest.mark.parametrize(
    "model",
    [
        KernelMarginClassifier(0.1, cache_size=0.5),
        KernelMarginClassifier(0.1, loss="log_loss", kernel="linear"),
        KernelMarginClassifier(0.1, kernel="linear"),
        KernelMarginClassifier(0.1, n_basis=20, random_state=0),
        KernelMarginRegressor(0.1, loss="epsilon_insensitive", cache_size=0.5),
    ],
    ids=repr,
)
def test_a_warm_start_saves_rounds(model):
    X, y = base_data(model, n=1200, n_classes=3 if model.cache_size < 1 else 2)
    model = clone(model).set_params(warm_start=True).fit(X + 1, y)
    cold, expected = np.sum(model.n_iter_), values(model, X + 1)
    assert np.sum(model.fit(X + 1, y).n_iter_) < cold
    assert_allclose(values(model, X + 1), expected, atol=0.01)


@both
def test_a_warm_start_from_any_other_fit_reaches_the_optimum(cls):
    warm = cls(warm_start=True, random_state=0, tol=1e-8)
    for n, n_classes, n_features, params in [
        (80, 3, 3, {}),
        (80, 3, 3, {"lam": 100.0}),
        (40, 3, 3, {"lam": 0.01}),
        (90, 3, 5, {"kernel": "linear"}),
        (90, 2, 2, {"fit_intercept": False}),
        (90, 2, 2, {"kernel": "rbf", "n_basis": 10}),
        (90, 3, 2, {"lam": 1.0}),
        (90, 3, 2, {"lam": 2.0}),
        (90, 3, 2, {"n_basis": None, "loss": "squared_error"}),
    ]:
        X, y = base_data(warm, n, n_classes, n_features)
        warm.set_params(**params).fit(X, y)
        assert_allclose(values(warm, X), values(clone(warm).fit(X, y), X), atol=1e-6)


@both
def test_a_refit_forgets_the_last_fit(cls):
    X, y = base_data(cls())
    model = cls(kernel="linear", loo="approx").fit(X, y)
    model.set_params(kernel="rbf", loo=None).fit(X, y)
    assert vars(model).keys() == vars(cls().fit(X, y)).keys()


@both
@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_max_iter_warns_with_the_gap(cls, solver):
    X, y = base_data(cls(), n=3000 if solver == "dual" else 300)
    with pytest.warns(ConvergenceWarning, match="duality gap.*max_iter"):
        model = cls(1e-3, max_iter=1, solver=solver).fit(X, y)
    assert np.all(model.n_iter_ == 1)
    assert model.dual_gap_ > 1e-6
    assert np.isfinite(values(model, NEW)).all()


@pytest.mark.parametrize(
    ("n_classes", "loo", "shown"), [(2, None, "rounds"), (3, None, "3/3"), (2, "exact", "refits")]
)
def test_verbose_shows_a_bar_and_the_default_is_silent(capsys, n_classes, loo, shown):
    KernelMarginClassifier(loo=loo).fit(*classes(n_classes))
    assert capsys.readouterr() == ("", "")
    KernelMarginClassifier(loo=loo, verbose=True).fit(*classes(n_classes))
    assert shown in capsys.readouterr().err


@both
@pytest.mark.parametrize("params", [{}, {"kernel": "linear"}, {"n_basis": 30, "random_state": 1}])
def test_a_repeated_fit_gives_the_same_bits(cls, params):
    X, y = base_data(cls(), n=1500, n_classes=3)
    first, second = (cls(**params).fit(X.copy(), y) for _ in range(2))
    assert_array_equal(first.dual_coef_, second.dual_coef_)
    assert_array_equal(values(first, NEW), values(second, NEW))


# ---- Margin errors of new rows. ----


def test_margin_error_is_the_share_of_rows_with_a_cost():
    weight = np.linspace(0, 1, len(NEW))
    classifier, labels = KernelMarginClassifier().fit(*classes()), (NEW[:, 0] > 0).astype(int)
    inside = (2 * labels - 1) * classifier.decision_function(NEW) < 1
    assert_allclose(
        classifier.margin_error(NEW, labels, weight), np.average(inside, weights=weight)
    )

    regressor, y = KernelMarginRegressor(epsilon=0.2).fit(*targets()), np.sin(NEW[:, 0])
    outside = np.abs(y - regressor.predict(NEW)) > 0.2
    assert 0 < regressor.margin_error(NEW, y) == outside.mean() < 1


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("probability", [False, True])
def test_margin_error_uses_the_raw_values_of_a_rows_own_pairs(n_classes, probability):
    X, y = classes(n_classes)
    model = KernelMarginClassifier(0.1, probability=probability, cache_size=0.01).fit(X, y)
    assert 0 < model.margin_error(X, y) == model.train_margin_error_ < 1
    assert model.margin_error(X, y + 10) == 1


@pytest.mark.parametrize("params", [{}, {"loss": "hard_margin"}, {"loss": "hinge"}], ids=str)
def test_rows_on_the_margin_are_no_errors_when_they_come_again(params):
    X, y = classes()
    model = KernelMarginClassifier(0.1, **params).fit(X, y)
    assert model.margin_error(X, y) == model.train_margin_error_


def test_the_scorer_sees_through_pipelines_and_searches():
    X, y = classes()
    inner = Pipeline([("skip", "passthrough"), ("machine", KernelMarginClassifier(gamma=0.3))])
    pipeline = make_pipeline(StandardScaler(), inner).fit(100 * X, y)
    weight, scaled = np.arange(80.0), StandardScaler().fit_transform(X)
    expected = -KernelMarginClassifier(gamma=0.3).fit(scaled, y).margin_error(scaled, y, weight)
    search = GridSearchCV(pipeline, {}, scoring=neg_margin_error, cv=2).fit(100 * X, y)
    assert -1 < search.best_score_ < 0
    for model in (pipeline, search):
        assert neg_margin_error(model, 100 * X, y, weight) == expected
    with pytest.raises(TypeError, match="margin_error method"):
        neg_margin_error(Ridge().fit(X, y), X, y)


# ---- Among scikit-learn's tools. ----


def test_a_pipeline_on_frames_is_searched_in_worker_processes():
    X, y = classes(3)
    X, y = pd.DataFrame(X, columns=list("abc")), pd.Series(y).map(dict(enumerate("xyz")))
    steps = [("scale", StandardScaler()), ("machine", KernelMarginClassifier())]
    pipeline, grid = Pipeline(steps).set_output(transform="pandas"), {"machine__lam": [0.1, 100]}
    parallel, serial = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n).fit(X, y) for n in (2, 1))
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in (parallel, serial)))
    assert list(parallel.best_estimator_[-1].feature_names_in_) == list("abc")
    assert_array_equal(pickle.loads(pickle.dumps(parallel)).predict(X), serial.predict(X))


@pytest.mark.parametrize(
    ("model", "name", "equivalents"),
    [
        (
            KernelMarginClassifier(loss=Hinge()),
            "loss__power",
            {1: {"loss": "hinge"}, 2: {"loss": "squared_hinge"}},
        ),
        (
            KernelMarginClassifier(kernel=RBF()),
            "kernel__length_scale",
            {scale: {"gamma": 0.5 / scale**2} for scale in (0.5, 2.0)},
        ),
    ],
)
def test_a_grid_reaches_into_losses_and_kernels(model, name, equivalents):
    def mean_value(fitted, X, y):
        return fitted.decision_function(X).mean()

    X, y = classes()
    before, folds = repr(model), {"scoring": mean_value, "cv": KFold(2)}
    search = GridSearchCV(model, {name: list(equivalents)}, **folds).fit(X, y)
    plain = [KernelMarginClassifier(**params) for params in equivalents.values()]
    expected = [cross_val_score(other, X, y, **folds).mean() for other in plain]
    assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-8)
    assert repr(model) == before


# ---- Mistakes. ----

INVALID = {
    "lam": [0, -1, np.inf, np.nan, "1", None, True],
    "loss": ["hinges", None, abs, Hinge],
    "epsilon": [-1, "auto", None],
    "kernel": ["gaussian", None, np.eye(2), RBF],
    "gamma": [-1, "wide", None, np.inf],
    "degree": [-1, 2.5, 2**31],
    "coef0": [np.nan, "1"],
    "linear_weight": [-1.0, np.nan, "scale", None, [[1.0]]],
    "fit_intercept": ["no", None],
    "class_weight": ["even", [1, 2], {0: -1}, {0: np.nan}],
    "clip": [(0, 1)],
    "loo": [True, "yes"],
    "probability": ["yes"],
    "n_basis": [0, 2.5],
    "solver": ["smo"],
    "tol": [0, -1],
    "max_iter": [0, -1, 1.5],
    "cache_size": [0, "1GB"],
    "warm_start": ["yes"],
    "verbose": [-1, "yes"],
    "random_state": [-1, 2**32, "seed"],
}


@pytest.mark.parametrize(
    ("cls", "name"), [(cls, name) for cls in MACHINES for name in cls().get_params()]
)
def test_an_invalid_parameter_is_named(cls, name):
    for value in INVALID[name]:
        with pytest.raises((ValueError, TypeError), match=rf"^{name}\b"):
            cls(**{name: value}).fit([[0.0], [1.0]], [0, 1])


def test_a_loss_for_the_other_task_is_refused():
    with pytest.raises(ValueError, match="Pinball"):
        KernelMarginClassifier(loss=Pinball()).fit(*classes())
    with pytest.raises(ValueError, match="Hinge"):
        KernelMarginRegressor(loss=Hinge()).fit(*targets())


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    built = shutil.ignore_patterns("*.so", "*.pyd", "*.c", "__pycache__")
    shutil.copytree(
        Path(sklearn_kmargin.__file__).parent, tmp_path / "sklearn_kmargin", ignore=built
    )
    command = [sys.executable, "-S", "-c", "import sklearn_kmargin"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "extensions are not built" in result.stderr
    assert "pip install -e ." in result.stderr
