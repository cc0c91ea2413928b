"""NuSVC, NuSVR and OneClassSVM, against scikit-learn, cvxpy and the optimality conditions."""

import pickle
import re
import warnings
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from every_estimator import dense, values
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from sklearn_kmargin._estimators.access import machine_in
from sklearn_kmargin.svm import NuSVC, NuSVR, OneClassSVM

every_class = pytest.mark.parametrize("cls", [NuSVC, NuSVR, OneClassSVM])
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def data(cls, n=80, n_features=3, seed=0):
    """Rows off the origin, and targets; two classes are of equal size."""
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(n, n_features)), 0.3 * rng.normal(size=n)
    y = np.sin(X[:, 0]) + noise
    return X + 1, (y.argsort().argsort() >= n // 2) * 1 if cls is NuSVC else y


def full_coef(model):
    coef = np.zeros(model.shape_fit_[0])
    coef[model.support_] = model.dual_coef_[0]
    return coef


def assert_optimal(model, X, y, weight, tol):
    """The conditions of the nu problem, from the model's answers. Returns the nu that it has."""
    size, machine = np.abs(full_coef(model)), machine_in(model)
    if isinstance(model, NuSVC):
        excess = 1 - (2 * y - 1) * values(model, X)
    elif isinstance(model, NuSVR):
        excess = np.abs(y - values(model, X)) - machine.epsilon_
    else:
        excess = -values(model, X)
    bound = weight / machine.lam
    assert (size <= bound * (1 + 1e-9)).all()
    assert excess[size < bound * (1 - 1e-9)].max(initial=0) <= tol
    assert excess[size > 0].min(initial=0) >= -tol
    if not isinstance(model, OneClassSVM):
        assert abs(model.dual_coef_.sum()) <= 1e-8 * size.sum()
    return size.sum() / bound.sum()


@every_class
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "params",
    [{}, {"nu": 0.23, "gamma": 0.2}, {"kernel": "linear", "nu": 0.4}, {"kernel": "poly"}],
    ids=str,
)
def test_same_model_as_scikit_learn(cls, container, params):
    X, y = load_diabetes(return_X_y=True) if cls is NuSVR else load_wine(return_X_y=True)
    X, y = container(scale(X) + 0.5), scale(y) if cls is NuSVR else y
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y[::2]))
    params = {"gamma": 0.1} | params | ({"decision_function_shape": "ovo"} if cls is NuSVC else {})
    ours = cls(**params).fit(X[::2], y[::2], weight)
    theirs = getattr(sklearn.svm, cls.__name__)(tol=1e-8, **params).fit(X[::2], y[::2], weight)
    for name in ("support_", "shape_fit_", "fit_status_", "n_features_in_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    for name in ("support_vectors_", "dual_coef_", "intercept_", "coef_", "offset_"):
        assert hasattr(ours, name) == hasattr(theirs, name), name
        if hasattr(theirs, name):
            mine, expected = getattr(ours, name), getattr(theirs, name)
            assert (type(mine), mine.shape) == (type(expected), expected.shape), name
            assert_allclose(dense(mine), dense(expected), atol=2e-3, rtol=1e-5, err_msg=name)
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    assert ours.n_support_.sum() == len(theirs.support_)
    assert_allclose(values(ours, X[1::2]), values(theirs, X[1::2]), atol=1e-3)
    assert ours.predict(X).dtype == theirs.predict(X).dtype
    assert_allclose(ours.predict(X[1::2]), theirs.predict(X[1::2]), atol=1e-3)


def test_many_pairs_agree_with_scikit_learn_to_tol():
    X, y = load_digits(return_X_y=True)
    params = {"nu": 0.2, "decision_function_shape": "ovo"}
    ours, theirs = NuSVC(**params), sklearn.svm.NuSVC(tol=1e-6, **params)
    found, expected = (values(m.fit(X[:1200], y[:1200]), X[1200:1400]) for m in (ours, theirs))
    assert_allclose(found, expected, atol=3e-3)


@settings(max_examples=settings().max_examples // 15)
@given(
    nu=st.sampled_from([0.003, 0.1, 0.4, 1.0]),
    gap=st.sampled_from([1.0, 4.0]),
    gamma=st.sampled_from([0.01, 0.5]),
    has_copies=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_every_pair_of_many_classes_is_optimal_at_nu(nu, gap, gamma, has_copies, seed):
    rng, y = np.random.default_rng(seed), np.repeat(range(5), [150, 180, 200, 220, 300])
    X = gap * rng.normal(size=(5, 4))[y] + rng.normal(size=(len(y), 4))
    X, weight = X.round() if has_copies else X, rng.integers(1, 4, len(y))
    model = NuSVC(nu=nu, gamma=gamma, class_weight="balanced", decision_function_shape="ovo")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, weight)
    assert all("overlap too much" in str(w.message) for w in caught)
    weight, coef = weight * model.class_weight_[y], np.zeros((4, len(y)))
    coef[:, model.support_] = model.dual_coef_
    for t, (a, b) in zip(values(model, X).T, combinations(range(5), 2), strict=True):
        rows, sign = (y == a) | (y == b), np.where(y == a, 1, -1)
        signed, excess = np.where(y == a, coef[b - 1], coef[a])[rows], (1 - sign * t)[rows]
        size = np.abs(signed) / weight[rows]
        assert abs(signed.sum()) <= 1e-8 * np.abs(signed).sum()
        assert excess[size > 0].min() >= -1e-3
        assert excess[size < size.max() * (1 - 1e-9)].max(initial=0) <= 1e-3
        if excess.max() > 1e-3 and not caught:  # so the largest size is the bound
            assert np.average(size, weights=weight[rows]) == pytest.approx(nu * size.max())


@every_class
def test_the_dual_solution_is_cvxpys(cls):
    (X, y), nu = data(cls, n=40), 0.37
    weight = np.random.default_rng(1).uniform(0.3, 3, 40)
    gram, coef, total = rbf_kernel(X, gamma=1.0), cp.Variable(40), nu * weight.sum()
    objective = cp.quad_form(coef, cp.psd_wrap(gram)) / 2
    if cls is NuSVR:
        objective -= y @ coef
        rules = [cp.sum(coef) == 0, cp.abs(coef) <= weight, cp.norm1(coef) <= total]
    else:
        size = cp.multiply(2 * y - 1, coef) if cls is NuSVC else coef
        rules = [size >= 0, size <= weight, cp.sum(size) == total]
        rules += [cp.sum(coef) == 0] if cls is NuSVC else []
    cp.Problem(cp.Minimize(objective), rules).solve(
        cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )
    # The one-class boundary is set back by a share of tol.
    model = cls(nu=nu, gamma=1.0, tol=1e-8 if cls is OneClassSVM else 1e-3).fit(X, y, weight)
    found = full_coef(model)
    assert_allclose(found * (total / np.abs(found).sum()), coef.value, atol=1e-4)
    assert model.dual_gap_ < 1e-8


@settings(max_examples=settings().max_examples // 3)
@given(
    cls=st.sampled_from([NuSVC, NuSVR, OneClassSVM]),
    n=st.sampled_from([2, 6, 30, 90]),
    kernel=st.sampled_from(["rbf", "linear", "poly", "laplacian"]),
    nu=st.sampled_from([1e-6, 0.05, 0.3, 0.5, 0.9, 1.0]),
    has_ties=st.booleans(),
    unit=st.sampled_from([1e-5, 1.0, 1e3]),
    seed=st.integers(0, 1000),
)
def test_any_small_fit_is_optimal_and_keeps_nus_promise(cls, n, kernel, nu, has_ties, unit, seed):
    X, y = (array.round() if has_ties else array for array in data(cls, n, 1 + seed % 4, seed))
    weight = unit * np.random.default_rng(seed).integers(1, 4, n)
    own = {NuSVC: {"class_weight": "balanced"}, NuSVR: {"C": 1 / unit}}.get(cls, {})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = cls(nu=nu, kernel=kernel, gamma=0.5, **own).fit(X, y, weight)
    assert all(re.search("overlap too much|surround the origin", str(w.message)) for w in caught)
    weight = weight * model.class_weight_[y] if cls is NuSVC else weight
    reached = assert_optimal(model, X, y, weight, 1e-4 * max(1, unit))
    has_no_tube = cls is NuSVR and machine_in(model).epsilon_ < 1e-9
    is_hard = cls is NuSVC and not len(model.margin_errors_)
    if not (caught or has_no_tube or is_hard):
        assert reached == pytest.approx(nu, rel=1e-6)
        errors, support = (
            weight[r].sum() / weight.sum() for r in (model.margin_errors_, model.support_)
        )
        assert errors - 1e-9 <= nu <= support + 1e-9


@every_class
@pytest.mark.parametrize(("kernel", "nu"), [("rbf", 0.3), ("rbf", 1.0), ("linear", 0.4)])
def test_a_large_fit_meets_tol_and_nu(cls, kernel, nu):
    X, y = data(cls, n=3200, n_features=6)
    model = cls(nu=nu, kernel=kernel).fit(X, y)
    reached = assert_optimal(model, X, y, np.ones(3200), 1e-3)
    if cls is NuSVR and nu == 1:  # rows on a tube of no width need not be at their bounds
        assert machine_in(model).epsilon_ < 1e-3
    else:
        assert reached == pytest.approx(nu)
    assert model.dual_gap_ < 1e-2
    assert model.train_margin_error_ <= nu
    assert model.margin_error(X, y) == pytest.approx(model.train_margin_error_)


@every_class
@pytest.mark.parametrize(
    "kernel", ["rbf", "precomputed", rbf_kernel], ids=["rbf", "matrix", "call"]
)
def test_weights_are_repeats_and_rows_keep_their_numbers(cls, kernel):
    X, y = data(cls)
    weight = np.random.default_rng(0).integers(0, 4, 80)
    rows = np.arange(80).repeat(weight)
    expected = cls(gamma="auto").fit(X[rows], y[rows])
    seen = rbf_kernel(X) if kernel == "precomputed" else X
    model = cls(kernel=kernel, gamma="auto").fit(seen, y, weight)
    assert_allclose(values(model, seen), values(expected, X), atol=1e-7)
    assert_array_equal(np.sort(model.support_), np.unique(rows[expected.support_]))


@every_class
def test_frames_and_float32_give_the_plain_result(cls):
    X, y = data(cls)
    X = X.astype(np.float32)
    expected = values(cls().fit(X.astype(np.float64), y), X.astype(np.float64))
    frame = pd.DataFrame(X, columns=list("abc"))
    model = cls().fit(frame, pd.Series(y))
    assert_allclose(values(model, frame), expected, atol=1e-6)
    assert values(model, frame).dtype == np.float64
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("cba")])


@every_class
def test_a_pickle_is_exact_and_names_nothing_private(cls):
    X, y = data(cls)
    saved = pickle.dumps(model := cls().fit(X, y), protocol=2)
    assert_array_equal(values(pickle.loads(saved), X), values(model, X))
    assert not re.search(rb"sklearn_kmargin[\w.]*\._", saved)
    assert not hasattr(model, "loo_margin_error_")


@every_class
def test_a_failed_or_interrupted_fit_leaves_the_last_one(cls):
    def kernel(X, Z):
        if X.shape[1] == 2:
            raise KeyboardInterrupt
        return rbf_kernel(X, Z)

    X, y = data(cls)
    model = cls(kernel=kernel).fit(X, y)
    before = values(model, X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], y, -np.ones(80))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y)
    assert_array_equal(values(model, X), before)


@every_class
def test_a_cut_off_fit_says_so(cls):
    X, y = data(cls, n=3200, n_features=6)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = cls(max_iter=1, nu=0.3, gamma=2.0).fit(X, y)
    assert model.fit_status_ == 1
    assert np.isfinite(values(model, X[:50])).all()


def test_an_infeasible_nu_gives_the_largest_feasible_one():
    X, y = data(NuSVC, n=90)[0], np.repeat(["a", "b", "c"], [30, 50, 10])
    with pytest.raises(ValueError, match=r"largest feasible one is 0\.3333,.*'b' and 'c'"):
        NuSVC(nu=0.34).fit(X, y)
    for model in NuSVC(nu=0.3333), NuSVC(nu=1 / 3), NuSVC(nu=1, class_weight="balanced"):
        assert np.isfinite(model.set_params(gamma=3).fit(X, y).decision_function(X)).all()


def test_class_weights_act_as_sample_weights():
    X, y = data(NuSVC)
    ours = NuSVC(gamma=0.3, class_weight={0: 2.5}).fit(X, y)
    theirs = sklearn.svm.NuSVC(gamma=0.3, tol=1e-8).fit(X, y, np.where(y, 1, 2.5))
    assert_allclose(values(ours, X), values(theirs, X), atol=1e-4)


def test_class_weights_that_make_nu_infeasible_multiply_its_c():
    X, y = data(NuSVC)
    with pytest.warns(UserWarning, match=r"make nu infeasible.*largest feasible one is 0\.4,"):
        model = NuSVC(class_weight={0: 4}).fit(X, y)
    C = np.abs(sklearn.svm.NuSVC(tol=1e-8).fit(X, y).dual_coef_).max()
    expected = sklearn.svm.SVC(C=C, class_weight={0: 4}, tol=1e-8).fit(X, y)
    assert_allclose(values(model, X), values(expected, X), atol=1e-4)


def test_a_class_without_weight_is_kept_and_never_predicted():
    X, y = load_wine(return_X_y=True)
    model = NuSVC().fit(scale(X), y, y != 1)
    assert model.decision_function(scale(X)).shape == (len(y), 3)
    assert set(model.predict(scale(X))) == {0, 2}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_agree_with_predict(n_classes):
    X, y = load_wine(return_X_y=True)
    X, y = scale(X)[y < n_classes, :2], y[y < n_classes]
    model = NuSVC(probability=True).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=0.03)
    assert model.score(X, y) > 0.8


def test_a_value_of_zero_votes_as_in_scikit_learn():
    X, y, far = np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2], [[100.0]]
    ours, theirs = (cls(gamma=1e6).fit(X, y) for cls in (NuSVC, sklearn.svm.NuSVC))
    assert ours.predict(far) == theirs.predict(far) == 2


def test_a_tiny_nu_gives_the_hard_margin():
    X, y = data(NuSVC, n=30)
    hard = sklearn.svm.SVC(C=1e9, gamma=1.0, tol=1e-8).fit(X, y)
    model = NuSVC(nu=1e-12, gamma=1.0).fit(X, y)
    assert_allclose(values(model, X + 0.1), values(hard, X + 0.1), atol=1e-4)
    assert not len(model.margin_errors_)


def test_a_nu_that_leaves_no_margin_gives_a_sound_model_and_the_nu_that_does():
    X, y = data(NuSVC, n=200)
    with pytest.warns(UserWarning, match="overlap too much") as caught:
        model = NuSVC(nu=0.05, kernel="linear").fit(X, y)
    least = float(re.search(r"which has nu=([\d.]+\d)", str(caught[0].message))[1])
    assert (
        model.score(X, y) >= clone(model).set_params(nu=1.01 * least).fit(X, y).score(X, y) - 0.02
    )
    assert model.score(X, y) > 0.8


def test_constant_targets_give_that_constant():
    X, _ = data(NuSVR)
    assert_array_equal(NuSVR().fit(X, np.full(80, 3.5)).predict(X + 1), np.full(80, 3.5))


def test_an_outlier_and_an_offset_change_only_what_they_should():
    X, y = data(NuSVR, n=1200)
    mild, wild = (np.append(size, y[1:]) for size in (10, 1e9))
    expected = NuSVR().fit(X, mild).predict(X)
    assert_allclose(NuSVR().fit(X, wild + 1e6).predict(X) - 1e6, expected, atol=5e-3)


def test_an_indefinite_kernel_meets_the_conditions_at_nu():
    X, y = data(NuSVR, n=60, seed=3)
    model = NuSVR(kernel="sigmoid", gamma=0.6, C=50, nu=0.3).fit(X, y)
    assert assert_optimal(model, X, y, np.ones(60), 1e-3) == pytest.approx(0.3)


@pytest.mark.parametrize("n", [150, 1500])
@pytest.mark.parametrize("nu", [1e-9, 0.02, 0.3, 1.0])
def test_predicted_outliers_are_margin_errors_and_at_most_nu(n, nu):
    X, _ = data(OneClassSVM, n=n)
    model = OneClassSVM(nu=nu).fit(X)
    outliers = (model.predict(X) < 0).nonzero()[0]
    assert set(outliers) <= set(model.margin_errors_)
    assert nu - 0.1 <= len(outliers) / n <= nu
    assert model.predict(X[:1] + 50)[0] == -1
    assert_allclose(model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-9)


def test_rows_around_the_origin_have_no_linear_boundary():
    X = scale(data(OneClassSVM)[0])
    with pytest.warns(UserWarning, match="surround the origin"):
        assert (OneClassSVM(kernel="linear").fit(X).predict(X) == 1).all()


@pytest.mark.parametrize(("n", "nu", "shift"), [(500, 0.02, 0), (500, 0.02, 100), (1500, 0.3, 0)])
@pytest.mark.parametrize("kernel", ["rbf", "matern12", "precomputed"])
def test_rounding_the_training_rows_to_float32_makes_no_new_outliers(kernel, n, nu, shift):
    X = np.random.default_rng(0).standard_normal((n, 4)) + shift
    X = rbf_kernel(X) if kernel == "precomputed" else X
    model = OneClassSVM(kernel=kernel, nu=nu).fit(X)
    flagged = np.flatnonzero(model.predict(X.astype(np.float32)) < 0)
    assert len(flagged) <= nu * n
    assert set(flagged) <= set(model.margin_errors_)
