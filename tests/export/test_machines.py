"""Exported machines give our answers in onnxruntime, for every kernel and readout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor, svm
from sklearn_kmargin._kernels import KERNEL_NAMES, WIDTH_KERNELS
from sklearn_kmargin.kernel_ridge import KernelRidge

pytest.importorskip("onnxruntime")

from onnx_checks import assert_agrees, run, to_onnx

KERNELS = [name for name in KERNEL_NAMES if name != "precomputed"]


def data(n=80, d=5, n_classes=None, seed=0):
    """Rows, their targets, and rows to predict: the training rows and as many new ones."""
    rng = np.random.default_rng(seed)
    X = rng.random((2 * n, d))
    y = np.sin(3 * X[:n, 0]) + X[:n, -1] + 0.2 * rng.standard_normal(n)
    return X[:n], y if n_classes is None else y.argsort().argsort() * n_classes // n, X


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_in_both_precisions(kernel):
    X, y, new = data()
    new[-1] = 0
    model = KernelMarginRegressor(kernel=kernel, gamma=0.3).fit(X, y)
    assert_agrees(model, new, atol=1e-12)
    assert_agrees(model.fit(X.astype(np.float32), y), new.astype(np.float32), atol=1e-3)


@pytest.mark.parametrize("kernel", WIDTH_KERNELS)
def test_one_gamma_a_feature_with_a_large_offset(kernel):
    X, y, new = data()
    model = KernelMarginRegressor(0.01, kernel=kernel, gamma=[3, 0, 0.1, 1e-3, 2])
    assert_agrees(model.fit(X + 1e9, y), new + 1e9)


@pytest.mark.parametrize("kernel", ["rbf", "matern12", "matern52"])
@pytest.mark.parametrize("d", [3, 40])
def test_far_clusters_and_near_copies(kernel, d):
    X, y, new = data(d=d)
    new[::2] += 1e4  # X is a view of it
    new[-20:] = X[:20] + np.logspace(-12, -2, 20)[:, None]
    assert_agrees(KernelMarginRegressor(0.1, kernel=kernel, gamma=1 / d).fit(X, y), new)


def test_matern12_agrees_with_scikit_learn_at_distance_zero():
    X, y, new = data(d=30)
    model = KernelMarginRegressor(1e-3, kernel="matern12", gamma=0.5).fit(X, y)
    expected = Matern(1.0, nu=0.5)(new, model.support_vectors_) @ model.dual_coef_.T
    assert_allclose(run(to_onnx(model, X), new)["variable"], expected + model.intercept_, 0, 1e-12)


def test_large_coefficients_do_not_cancel_in_float32():
    X, y, new = data(d=2)
    model = KernelMarginRegressor(1e-7, loss="squared_error", gamma=0.5).fit(X, y)
    assert np.abs(model.dual_coef_).max() > 1e6
    assert_agrees(model, new.astype(np.float32), atol=1e-5)


@pytest.mark.parametrize("unit", [1.0, 1e-50])
def test_constants_that_float32_would_round_away_are_kept(unit):
    X, y, new = data(d=1)
    model = KernelMarginRegressor(0.1, kernel="laplacian", gamma=(1 + 2e-8) / unit)
    assert_agrees(model.fit(X * unit, y * unit), new * unit, atol=1e-12 * unit)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("density", [0.01, 0.3])
def test_models_fitted_on_sparse_rows(kernel, density):
    rng = np.random.default_rng(0)
    new = rng.random((100, 300)) * (rng.random((100, 300)) < density)
    new[:, 0] = rng.random(100) + (1e6 if kernel in WIDTH_KERNELS else 0)
    new[3, 1:] = new[-1, 1:] = 0
    X, y = sparse.csr_array(new[:60]), np.arange(60) % 3
    gamma = rng.random(300) / 5 if kernel in ("laplacian", "matern32") else 0.1
    assert_agrees(KernelMarginClassifier(kernel=kernel, gamma=gamma).fit(X, y), new)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "matern12"])
def test_wide_sparse_models_stay_small(kernel):
    X = sparse.random_array((100, 20_000), density=5e-4, format="csr", random_state=0)
    model = KernelMarginClassifier(kernel=kernel, gamma=0.2).fit(X, np.arange(100) % 2)
    assert assert_agrees(model, X[:10].toarray()).ByteSize() < 2 * 8 * X.shape[1]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_precomputed_kernel(n_classes):
    X, y, new = data(n_classes=n_classes)
    assert_agrees(svm.SVC(kernel="precomputed").fit(rbf_kernel(X), y), rbf_kernel(new, X))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_no_support_vectors(kernel):
    X, y, _ = data(n=20, d=20)
    with pytest.warns(UserWarning, match="inside the tube"):
        model = KernelMarginRegressor(kernel=kernel, epsilon=10.0).fit(X @ X.T, y)
    assert not len(model.support_)
    assert_agrees(model, X)


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("params", [{"kernel": "poly"}, {"kernel": "linear"}, {"n_basis": 9}])
def test_clip_and_several_targets(n_targets, params):
    X, y, new = data()
    Y = np.column_stack([y, 10 * X[:, 1], -y])[:, :n_targets].squeeze()
    model = KernelMarginRegressor(clip=True, random_state=0, **params).fit(X, Y)
    assert_agrees(model, np.vstack([new, 10 * new - 5]))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "params",
    [{}, {"probability": True}, {"loss": "log_loss"}, {"n_basis": 12}, {"kernel": "linear"}],
    ids=str,
)
def test_classes(n_classes, params):
    X, y, new = data(n_classes=n_classes)
    model = KernelMarginClassifier(random_state=0, **params).fit(X, y)
    assert_agrees(model, new)
    if hasattr(model, "predict_proba"):
        assert_agrees(model, new, raw=True)


@pytest.mark.parametrize("probability", [False, True])
def test_classes_without_weight(probability):
    X, y, new = data(n_classes=5)
    model = KernelMarginClassifier(class_weight={0: 0, 3: 0}, probability=probability)
    assert_agrees(model.fit(X, y), new)


@pytest.mark.parametrize("kind", [svm.SVC, svm.NuSVC])
def test_tied_votes_follow_break_ties(kind):
    X, _, new = data(n=120)
    y = np.arange(120) % 6
    models = [kind(break_ties=flag).fit(X, y) for flag in (False, True)]
    assert (models[0].predict(new) != models[1].predict(new)).any()
    for model in models:
        assert_agrees(model, new)


@pytest.mark.parametrize("probability", [False, True])
def test_scores_by_pair(probability):
    X, y, new = data(n_classes=4)
    model = svm.SVC(decision_function_shape="ovo", probability=probability).fit(X, y)
    assert_agrees(model, new)
    assert_agrees(model, new, raw=True)


def test_many_classes_need_no_matrix_of_pairs_by_support_vectors():
    X, y, new = data(n=240, n_classes=60)
    model = KernelMarginClassifier().fit(X, y)
    assert assert_agrees(model, new[::20]).ByteSize() < 3 * model.dual_coef_.nbytes


def test_coupling_of_many_confident_pairs():
    X, y, new = data(n=60, n_classes=12)
    model = KernelMarginClassifier(1e-6, loss="log_loss").fit(X, y)
    assert model.predict_proba(new).min() < 1e-7
    assert_agrees(model, new)


@pytest.mark.parametrize("kind", [svm.SVR, svm.NuSVR])
def test_regression_drop_ins(kind):
    X, y, new = data()
    assert_agrees(kind().fit(X, y), new)


@pytest.mark.parametrize("kernel", [*KERNELS, "polynomial", "additive_chi2"])
@pytest.mark.filterwarnings("ignore:The kernel matrix plus alpha is not positive definite")
def test_kernel_ridge(kernel):
    X, y, new = data(n=30)
    assert_agrees(KernelRidge([1, 2], kernel=kernel).fit(X, np.column_stack([y, y**2])), new)


def test_kernel_ridge_with_unusual_kernels():
    X, y, new = data(n=30)
    assert_agrees(KernelRidge(kernel="poly", degree=2.5).fit(X, y), new)
    assert_agrees(KernelRidge(kernel="precomputed").fit(rbf_kernel(X), y), rbf_kernel(new, X))
    with pytest.raises(NotImplementedError, match="callable kernel Matern"):
        to_onnx(KernelRidge(kernel=Matern()).fit(X, y), X)


def test_one_class():
    X, _, new = data()
    model, new = svm.OneClassSVM(nu=0.3).fit(X), new[len(X) :]
    outputs = run(to_onnx(model, X), new)
    assert_array_equal(outputs["label"], model.predict(new)[:, None])
    assert_allclose(outputs["scores"], model.decision_function(new)[:, None], 0, 1e-9)


@pytest.mark.parametrize("kernel", ["matern12", "laplacian"])
def test_batches_of_any_length(kernel):
    X, y, _ = data(n=300, d=8, n_classes=3)
    model = KernelMarginClassifier(kernel=kernel, loss="log_loss").fit(X, y)
    exported, new = assert_agrees(model, np.tile(X, (13, 1))[1:]), X[:1]
    assert_allclose(run(exported, new)["probabilities"], model.predict_proba(new), 0, 1e-9)
    assert [each.shape for each in run(exported, X[:0]).values()] == [(0,), (0, 3)]


@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_that_predict_refuses_give_nan_and_spare_the_others(kernel):
    X, y, new = data(n=20, n_classes=3)
    model = KernelMarginClassifier(kernel=kernel, gamma=0.3, probability=True).fit(X, y)
    new = new[:3].copy()
    new[1, 2] = -1 if kernel == "chi2" else np.nan
    found = run(to_onnx(model, X, options={"zipmap": False}), new)["probabilities"]
    assert np.isnan(found[1]).all()
    assert_allclose(found[::2], model.predict_proba(new[::2]), 0, 1e-9)


@pytest.mark.parametrize("opset", [13, 15, 18, 21])
@pytest.mark.parametrize("kernel", ["matern12", "cosine"])
def test_older_opsets(opset, kernel):
    X = sparse.random_array((60, 200), density=0.02, format="csr", random_state=0)
    model = KernelMarginClassifier(kernel=kernel, probability=True).fit(X, np.arange(60) % 3)
    exported = assert_agrees(model, X.toarray(), target_opset=opset)
    assert {each.version for each in exported.opset_import if not each.domain} == {opset}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    kernel=st.sampled_from(WIDTH_KERNELS),
    d=st.integers(1, 40),
    unit=st.sampled_from([1e-30, 1.0, 1e30]),
    gamma=st.sampled_from([1e-2, 1.0, 1e4]),
    n_classes=st.integers(2, 4),
)
def test_any_unit_and_width(kernel, d, unit, gamma, n_classes):
    X, y, new = data(n=30, d=d, n_classes=n_classes, seed=d)
    gamma /= unit if kernel == "laplacian" else unit**2
    model = KernelMarginClassifier(kernel=kernel, gamma=gamma, probability=True).fit(X * unit, y)
    found = run(to_onnx(model, X, options={"zipmap": False}), new * unit)["probabilities"]
    assert_allclose(found, model.predict_proba(new * unit), 0, 1e-9)
