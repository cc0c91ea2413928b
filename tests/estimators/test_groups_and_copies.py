"""How `groups` reaches a machine, and the warning of copies that names it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.kernel_ridge import KernelRidge as TheirKernelRidge
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.kernel_ridge import KernelRidge

rng = np.random.default_rng(0)
X = rng.standard_normal((200, 3))
y = np.sin(2 * X[:, 0]) + 0.3 * rng.standard_normal(200)
GROUPS, TRIPLED = np.arange(200) % 7, np.tile(X, (3, 1))
NEAR_COPIES = {
    "float32": np.vstack([X, X.astype(np.float32)]),
    "two decimals": np.vstack([X, X.round(2)]),
    "an id": np.column_stack([TRIPLED, np.arange(600)]),
    "jitter, and wild units": np.exp(TRIPLED + 0.002 * rng.standard_normal((600, 3))) * [1, 1, 1e3],
    "sparse": sparse.csr_array(np.column_stack([TRIPLED, np.eye(600)[:, :50], rng.random(600)])),
}


def test_a_pipeline_hands_groups_to_the_machine():
    machine = KernelMarginRegressor(loss="squared_error", gamma=0.5, linear_weight=0.3)
    scaled = StandardScaler().fit_transform(X)
    expected = cross_val_predict(machine, scaled, y, groups=GROUPS, cv=LeaveOneGroupOut())
    pipeline = make_pipeline(StandardScaler(), machine.set_params(loo="approx"))
    pipeline.fit(X, y, kernelmarginregressor__groups=GROUPS)
    assert_allclose(machine.loo_prediction_, expected, atol=1e-6)
    with config_context(enable_metadata_routing=True):
        machine.set_fit_request(groups=True)
        routed = clone(pipeline).fit(X, y, groups=GROUPS)
    assert_array_equal(routed[-1].loo_prediction_, machine.loo_prediction_)


def test_groups_that_are_routed_to_a_splitter_stay_there():
    machine = KernelMarginRegressor(loo="approx")
    with config_context(enable_metadata_routing=True):
        asked = {"params": {"groups": GROUPS}, "return_estimator": True, "return_indices": True}
        found = cross_validate(machine, X, y, cv=GroupKFold(2), **asked)
    rows = found["indices"]["train"][0]
    assert found["estimator"][0].loo_score_ == machine.fit(X[rows], y[rows]).loo_score_


@pytest.mark.parametrize("cls", [KernelMarginClassifier, KernelMarginRegressor, KernelRidge])
@pytest.mark.parametrize("method", ["fit", "score"])
def test_weights_are_requested_as_by_scikit_learns_estimators(cls, method):
    with config_context(enable_metadata_routing=True):
        ours, theirs = (
            getattr(get_routing_for_object(each()), method).requests["sample_weight"]
            for each in (cls, TheirKernelRidge)
        )
    assert ours == theirs


@pytest.mark.parametrize("kind", NEAR_COPIES)
@pytest.mark.parametrize("cls", [KernelMarginClassifier, KernelMarginRegressor])
def test_near_copies_get_a_warning_until_they_have_groups(cls, kind):
    rows = NEAR_COPIES[kind]
    originals = np.arange(rows.shape[0]) % len(y)
    target = y[originals] > 0 if cls is KernelMarginClassifier else y[originals]
    with pytest.warns(UserWarning, match="near-copies.*groups"):
        cls(loo="approx").fit(rows, target)
    with warnings.catch_warnings(action="error"):
        cls(loo="approx").fit(rows, target, groups=originals)
        cls().fit(rows, target)


def ordinary_tables():
    for load in load_iris, load_breast_cancer, load_diabetes, load_digits:
        rows, target = load(return_X_y=True)
        yield rows[:400], target[:400]
    levels, line = rng.integers(0, 8, (300, 3)), np.linspace(0, 6, 200)
    precise = levels @ [1, 0.3, 2.1] + 0.01 * rng.standard_normal(300)
    yield np.column_stack([levels, rng.random(300)]), precise
    school = rng.integers(0, 120, 400)  # one category in many columns, beside coarse features
    coarse = rng.integers(0, [40, 12, 2], (400, 3))
    yield np.column_stack([rng.standard_normal((120, 10))[school], coarse]), 1.0 * (school % 2)
    yield line[:, None], np.sin(line)
    yield np.column_stack([np.sin(line), np.cos(line), line]), line
    yield X[:, :1], X[:, 0] ** 2
    yield np.exp(5 * X), y
    yield X.repeat(2, axis=0), y.repeat(2) + 0.3 * rng.standard_normal(400)  # measured twice
    yield sparse.random_array((200, 500), density=0.02, format="csr", random_state=0), y


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rows", "target"), list(ordinary_tables()))
def test_ordinary_tables_get_no_such_warning(rows, target):
    assert KernelMarginRegressor(loo="approx").fit(rows, target).loo_score_ <= 1
