"""Data that is hard, odd or wrong gives the right model, or an error that names the cause."""

import cvxpy as cp
import numpy as np
import pytest
from every_estimator import (
    CLASSIFIERS,
    ESTIMATORS,
    REGRESSORS,
    base_data,
    cells_too,
    every_classifier,
    every_estimator,
    every_machine,
    for_each,
    values,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import get_tags

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, KernelSearchCV
from sklearn_kmargin.svm import SVC, SVR

# A weight means a number of copies wherever no row is left out or held out.
weights_as_copies = for_each(ESTIMATORS, "classifier", "svc", "regressor", "svr", "margin_search")


def hinge_machines(C, **params):
    return SVC(C=C, **params), KernelMarginClassifier(1 / C, loss="hinge", **params)


def hinge_optimum(features, signs, C):
    size = np.abs(features).max(axis=0)
    w, b = cp.Variable(features.shape[1]), cp.Variable()
    cost = cp.sum(cp.pos(1 - cp.multiply(signs, features / size @ w + b)))
    return cp.Problem(cp.Minimize(C * cost + cp.sum_squares(w / size) / 2)).solve(cp.CLARABEL)


def test_large_features_with_a_linear_kernel_reach_the_optimum():
    X, y = base_data(SVC(), n=40, n_features=2)
    X, signs = 1000 * X, 2 * y - 1
    for model in hinge_machines(1, kernel="linear"):
        cost = np.maximum(0, 1 - signs * model.fit(X, y).decision_function(X)).sum()
        assert_allclose(cost + (model.coef_**2).sum() / 2, hinge_optimum(X, signs, 1), rtol=1e-5)
        assert model.n_iter_[0] < 100


def test_an_off_centre_polynomial_reaches_the_optimum():
    X, y = base_data(SVC(), n=40, n_features=1)
    X, signs = X + 3, 2 * y - 1
    for model in hinge_machines(100, kernel="poly", degree=4, gamma=1, coef0=0):
        cost = np.maximum(0, 1 - signs * model.fit(X, y).decision_function(X)).sum()
        weight = model.dual_coef_[0] @ model.support_vectors_[:, 0] ** 4
        assert_allclose(100 * cost + weight**2 / 2, hinge_optimum(X**4, signs, 100), rtol=1e-5)
        assert model.n_iter_[0] < 100


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=np.inf, kernel="linear"),
        KernelMarginClassifier(loss="hard_margin", kernel="linear"),
        CLASSIFIERS["kernel_search"](loss="hard_margin", kernel="linear"),
    ],
    ids=["svc", "classifier", "search"],
)
def test_a_hard_margin_refuses_classes_that_overlap(model):
    with pytest.raises(ValueError, match="not separable"):
        model.fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])


# ---- Weights. ----


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", rbf_kernel])
def test_rows_of_zero_weight_are_absent_but_keep_their_numbers(make, kernel):
    X, y = base_data(make())
    X, rest = (rbf_kernel(X), np.s_[20:, 20:]) if kernel == "precomputed" else (X, np.s_[20:, :])
    weighted = make(kernel=kernel).fit(X, y, np.arange(80) >= 20)
    without = make(kernel=kernel).fit(X[rest], y[20:])
    assert_array_equal(weighted.support_, without.support_ + 20)
    assert_array_equal(weighted.margin_errors_, without.margin_errors_ + 20)
    assert_allclose(values(weighted, X), values(without, X[:, rest[1]]), atol=1e-7)


@every_classifier
@pytest.mark.parametrize("absent", [0, 1, 2])
@pytest.mark.parametrize("probability", [False, True])
def test_a_class_of_zero_weight_is_kept_and_never_predicted(make, absent, probability):
    X, y = make_blobs(60, centers=[[0, 6], [6, 0], [-6, 0]], random_state=0)
    for model in (
        make(probability=probability).fit(X, y, y != absent),
        make(probability=probability, class_weight={absent: 0}).fit(X, y),
    ):
        assert_array_equal(model.classes_, [0, 1, 2])
        assert (model.decision_function(X).shape, model.intercept_.shape) == ((60, 3), (3,))
        assert absent not in model.predict(X)
        assert_array_equal(model.predict(X)[y != absent], y[y != absent])


@cells_too
def test_bad_weights_are_named(make):
    X, y = base_data(make())
    spoiled = [np.r_[bad, np.ones(79)] for bad in (-1, np.nan, np.inf, 1e308, 1j)]
    for weight in [*spoiled, np.zeros(80), np.ones(79), np.ones((80, 2)), ["heavy"] * 80]:
        with pytest.raises(ValueError, match="sample_weight"):
            make().fit(X, y, weight)


@weights_as_copies
def test_integer_weights_are_repeated_rows(make):
    X, y = base_data(make(), n_classes=3)
    params = {"class_weight": "balanced"} if is_classifier(make()) else {}
    counts = np.random.default_rng(1).integers(0, 4, 80)
    weighted = make(**params).fit(X, y, counts)
    repeated = make(**params).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-7)


# ---- Probabilities and scores. ----


@every_classifier
def test_predict_agrees_with_probabilities_on_unbalanced_classes(make):
    rng = np.random.default_rng(0)
    y = np.arange(200) < 30
    X = rng.normal(size=(200, 3)) + 0.6 * y[:, None]
    model = make(class_weight="balanced", probability=True).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    assert model.predict(X)[y].mean() > 0.5


@for_each(CLASSIFIERS, "classifier", "svc", "margin_search", "kernel_search")
def test_two_rows_a_class_give_probabilities(make):
    X, y = [[0.0], [0.2], [3.0], [3.2], [6.0], [6.2]], [0, 0, 1, 1, 2, 2]
    proba = make(probability=True).fit(X, y).predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(proba.argmax(axis=1), y)


def test_an_indefinite_kernel_gives_probabilities():
    X, y = (part[:80] for part in make_blobs(100, centers=10, random_state=0))
    with pytest.warns(UserWarning, match="probabilities were fitted to training values"):
        model = SVC(kernel="sigmoid", gamma=1, probability=True).fit(X, y)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("machine", "scoring", "metric", "pooled"),
    [
        (KernelMarginRegressor, "r2", r2_score, "loo_prediction_"),
        (KernelMarginClassifier, "roc_auc", roc_auc_score, "loo_decision_function_"),
    ],
)
def test_leave_one_out_is_scored_on_pooled_predictions(machine, scoring, metric, pooled):
    X, y = base_data(machine())
    lams = [1e-3, 1.0]
    search = KernelSearchCV(machine(), {"lam": lams}, scoring=scoring).fit(X, y)
    scores = [metric(y, getattr(machine(lam, loo="approx").fit(X, y), pooled)) for lam in lams]
    assert_allclose(search.cv_results_["mean_test_score"], scores, atol=1e-6)
    assert search.best_lam_ == 1.0


# ---- Shifts and scales. ----


@pytest.mark.parametrize(
    "model",
    [
        KernelMarginRegressor(loss="squared_error"),
        KernelMarginRegressor(),
        SVR(),
        ESTIMATORS["regression_search"](loss="squared_error"),
    ],
    ids=["ridge", "regressor", "svr", "search"],
)
def test_predictions_move_with_the_target(model):
    X, y = base_data(model)
    assert_allclose(model.fit(X, y + 1000).predict(X) - 1000, model.fit(X, y).predict(X), atol=1e-7)


@for_each(ESTIMATORS, "regressor", "regression_search")
@pytest.mark.parametrize("loss", ["squared_epsilon_insensitive", "squared_error"])
@pytest.mark.parametrize("factor", [0.01, 1000])
def test_predictions_scale_with_the_target(make, loss, factor):
    X, y = base_data(make())
    scaled, plain = make(loss=loss).fit(X, factor * y), make(loss=loss).fit(X, y)
    assert_allclose(scaled.predict(X) / factor, plain.predict(X), atol=1e-7)


@for_each(ESTIMATORS, "regressor", "svr", "regression_search")
def test_a_tube_that_holds_every_target_warns(make):
    X, y = base_data(make())
    with pytest.warns(UserWarning, match="inside the tube"):
        model = make(epsilon=10.0).fit(X, y)
    assert len(model.support_) == 0
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@cells_too
def test_a_timestamp_column_leaves_the_rbf_model_alone(make):
    X, y = base_data(make())
    shifted = X + np.array([0, 1.7e9, 0])
    X = shifted - np.array([0, 1.7e9, 0])
    expected = values(make(gamma=0.5).fit(X, y), X)
    assert_allclose(values(make(gamma=0.5).fit(shifted, y), shifted), expected, atol=1e-7)


# ---- The user's own kernels. ----


@every_estimator
def test_a_callable_meets_only_the_support_vectors_at_predict(make):
    seen = []

    def kernel(A, B):
        seen.append(len(A) * len(B))
        return rbf_kernel(A, B)

    X, y = base_data(make())
    model = make(kernel=kernel).fit(X, y)
    seen.clear()
    model.predict(X[:7])
    assert sum(seen) == 7 * len(model.support_) < 7 * 80


def letter_counts(words):
    return np.array([[list(word).count(letter) for letter in "abc"] for word in words], float)


WORDS = ["".join(np.random.default_rng(i).choice(list("abc"), 3 + i % 9)) for i in range(40)]
COUNTS = letter_counts(WORDS)
WITH_GAPS = np.where(COUNTS == 0, np.nan, COUNTS)


@every_estimator
@pytest.mark.parametrize(
    ("rows", "features"),
    [
        pytest.param(WORDS, letter_counts, id="strings"),
        pytest.param([list(word) for word in WORDS], letter_counts, id="ragged"),
        pytest.param(
            [{"word": word} for word in WORDS],
            lambda rows: letter_counts(row["word"] for row in rows),
            id="objects",
        ),
        pytest.param(np.arange(40)[:, None], lambda rows: COUNTS[rows[:, 0]], id="indices"),
        pytest.param(COUNTS[:, :, None], lambda rows: rows[:, :, 0], id="three_axes"),
        pytest.param(WITH_GAPS, np.nan_to_num, id="gaps"),
    ],
)
def test_a_callable_may_compare_any_kind_of_row(make, rows, features):
    def kernel(A, B):
        return rbf_kernel(features(A), features(B), gamma=0.2)

    y = COUNTS[:, 0] > COUNTS[:, 1]
    expected = values(make(gamma=0.2).fit(COUNTS, y), COUNTS[:9])
    assert_allclose(values(make(kernel=kernel).fit(rows, y), rows[:9]), expected, atol=1e-7)


@every_estimator
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(lambda A, B: np.ones(len(A)), "shape"), (lambda A, B: np.nan * (A @ B.T), "NaN")],
)
def test_a_broken_callable_is_named(make, kernel, cause):
    with pytest.raises(ValueError, match=f"kernel callable.*{cause}"):
        make(kernel=kernel).fit(*base_data(make()))


@for_each(ESTIMATORS, "classifier", "svc", "regressor", "svr", "margin_search", "holdout_search")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_distances_passed_as_a_kernel_warn(make):
    X, y = base_data(make())
    with pytest.warns(UserWarning, match="distances or dissimilarities"):
        make(kernel="precomputed").fit(1 - rbf_kernel(X), y)


# ---- Data that cannot be fitted. ----


def with_entry(array, value):
    array = array.astype(type(value))
    array.flat[5] = value
    return array


@cells_too
def test_bad_training_data_is_named(make):
    X, y = base_data(make())
    takes_several = get_tags(make()).target_tags.multi_output
    for bad_X, bad_y, cause in [
        (with_entry(X, np.nan), y, "NaN"),
        (with_entry(X, np.inf), y, "infinity"),
        (with_entry(X, 1j), y, "Complex"),
        (X, with_entry(y, np.nan), "NaN"),
        (X, with_entry(y, np.inf), "infinity"),
        (X[:0], y[:0], "0 sample"),
        (X[:, :0], y, "0 feature"),
        (X[:, 0], y, "2D array"),
        (X, y[1:], "inconsistent"),
        (X, np.c_[y, y][..., None] if takes_several else np.c_[y, y], "1d array|dim 3"),
        (X, None, "y is None"),
        (np.ma.masked_greater(X, 2), y, "masked"),
        (X, np.ma.masked_array(y, X[:, 0] > 1), "masked"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make().fit(bad_X, bad_y)


@every_classifier
def test_labels_that_are_no_classes_are_named(make):
    X, y = base_data(make())
    for labels, cause in [
        (0 * y, "1 class"),
        (X[:, 0], "continuous"),
        (np.array(["a", None] * 40, object), "y .*(missing|mixes)"),
        (np.array(["a", 1] * 40, object), "y .*mixes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make().fit(X, labels)


@cells_too
def test_bad_new_data_is_named(make):
    X, y = base_data(make())
    with pytest.raises(NotFittedError):
        make().predict(X)
    model = make().fit(X, y)
    for bad, cause in [
        (with_entry(X, np.nan), "NaN"),
        (with_entry(X, -np.inf), "infinity"),
        (X[:, :2], "2 features"),
        (X[:0], "0 sample"),
        (X[0], "2D array"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(bad)


@every_estimator
@pytest.mark.parametrize(
    ("params", "factor"),
    [
        ({"kernel": "poly", "gamma": 1.0, "degree": 200}, 100),
        ({"kernel": "linear"}, 1e200),
        ({"kernel": "rbf"}, 1e200),
    ],
    ids=["poly", "linear", "rbf"],
)
def test_overflow_in_a_fit_is_named(make, params, factor):
    X, y = base_data(make())
    with pytest.raises(ValueError, match="overflow"):
        make(**params).fit(factor * X, y)


@cells_too
def test_overflow_in_a_prediction_is_named(make):
    X, y = base_data(make())
    with pytest.raises(ValueError, match="overflow"):
        make(kernel="poly").fit(X, y).predict(1e200 * X)


def test_results_too_large_for_float32_are_named():
    X, y = base_data(KernelMarginRegressor())
    with pytest.raises(ValueError, match="overflow float32"):
        KernelMarginRegressor().fit(X, 1e50 * y).predict(X.astype(np.float32))


@for_each(REGRESSORS)
@pytest.mark.parametrize(("factor", "cause"), [(1e200, "overflow"), (1e-200, "underflow")])
def test_targets_beyond_the_range_of_float64_squares_are_named(make, factor, cause):
    X, y = base_data(make())
    with pytest.raises(ValueError, match=f"{cause}. Scale y"):
        make().fit(X, factor * y)


@every_machine
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("constant", [0.0, 7.0])
def test_identical_rows_give_a_constant_model(make, kernel, constant):
    X, y = base_data(make(), n=20)
    X = np.full_like(X, constant)
    model = make(kernel=kernel, gamma=0.01).fit(X, y)
    assert np.ptp(values(model, X)) < 1e-9


# ---- Limits. ----


@every_classifier
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_are_refused(make):
    y = np.arange(8008) % 1001
    with pytest.raises(ValueError, match=r"1001 classes.*limited to 1000"):
        make().fit(y[:, None] * 1.0, y)


@pytest.mark.parametrize(
    ("model", "shape", "n_classes", "cause"),
    [
        (SVC(), (10**4, 10**3), 2, "Fitting this data"),
        (SVR(), (10**4, 10**3), 2, "Fitting this data"),
        (ESTIMATORS["kernel_search"](), (10**4, 10**3), 2, "Fitting this data"),
        (KernelMarginClassifier(), (10**5, 1), 1000, "1000 classes"),
        (KernelMarginRegressor(loss="squared_error", loo="approx"), (10**5, 1), 2, "Leave-one-out"),
    ],
    ids=["svc", "svr", "search", "classes", "loo"],
)
def test_a_fit_that_memory_cannot_hold_is_refused(
    free_memory, lower, model, shape, n_classes, cause
):
    free_memory(2**26)
    lower(pilot_rows=50)
    X = np.broadcast_to(np.arange(shape[0], dtype=float)[:, None], shape)
    with pytest.raises(MemoryError, match=f"{cause}.*GB"):
        model.fit(X, np.arange(len(X)) % n_classes)
