"""Contributions against known terms and exact Shapley values, and the importances from them."""

import math
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import permutation_importance

from sklearn_kmargin import (
    AutoKernelClassifier,
    AutoKernelRegressor,
    KernelMarginClassifier,
    KernelMarginRegressor,
)
from sklearn_kmargin._auto.contributions import Explained, contributions, summarise
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, size=(500, 4))
NOISE = 0.1 * RNG.normal(size=500)
JOINT = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + NOISE


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def exact_shapley(answer, row, background):
    """From all coalitions, by answer and column."""
    d = len(row)
    members = np.array(list(product([False, True], repeat=d)))
    mixed = np.where(members[:, None], row, background).reshape(-1, d)
    worth = answer(mixed).reshape(2**d, len(background), -1).mean(axis=1)
    share = np.array([1 / d / math.comb(d - 1, min(size, d - 1)) for size in members.sum(axis=1)])
    gains = [share[~has] @ (worth[has] - worth[~has]) for has in members.T]
    return np.transpose(gains)


def sampled_shapley(answer, row, background):
    """From one random order of the columns for each background row."""
    d = len(row)
    turns = np.random.default_rng(0).random((len(background), d)).argsort(axis=1)
    mixed = np.where(turns[:, None] < np.arange(d + 1)[:, None], row, background[:, None])
    changes = np.diff(answer(mixed.reshape(-1, d)).reshape(len(background), d + 1, -1), axis=1)
    return np.take_along_axis(changes, turns[..., None], axis=1).mean(axis=0).T


@pytest.fixture(scope="module")
def additive():
    frame = pd.DataFrame(X, columns=["wave", "bowl", "step", "idle"])
    frame["shop"] = np.random.default_rng(1).choice(["a", "b", "c"], len(X))
    frame["constant"] = 7.0
    levels = frame.shop.map({"a": -1.0, "b": 0.0, "c": 2.0})
    terms = np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] ** 2, X[:, 2] > 0, 0 * NOISE, levels])
    y = terms.sum(axis=1) + NOISE
    return AutoKernelRegressor().fit(frame, y), frame, y, terms - terms.mean(axis=0)


def test_the_terms_of_an_additive_function_are_recovered(additive):
    model, frame, y, terms = additive
    found = model.predict_contributions(frame[:150])
    assert found.shape == (150, 7)
    assert_allclose(found.sum(axis=1), model.predict(frame[:150]), rtol=0, atol=1e-9)
    assert np.abs(found[:, :5] - terms[:150]).mean(axis=0).max() < 0.12
    assert np.abs(found[:, 3]).max() < 0.05
    assert not found[:, 5].any()
    assert_allclose(found[:, -1], y.mean(), atol=0.1)


def test_importances_are_the_shares_and_rank_as_permutations_do(additive):
    model, frame, y, terms = additive
    sizes = np.append(np.abs(terms).mean(axis=0), 0)
    assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.025)
    assert model.feature_importances_.sum() == pytest.approx(1)
    permuted = permutation_importance(model, frame, y, n_repeats=1, random_state=0)
    top = np.argsort(-model.feature_importances_)
    assert_array_equal(top[2:], np.argsort(-permuted.importances_mean)[2:])


def test_a_row_is_explained_alike_alone_and_after_saving(additive):
    model, frame, *_ = additive
    alone = pickle.loads(pickle.dumps(model)).predict_contributions(frame[3:4])
    assert_allclose(alone, model.predict_contributions(frame[:9])[3:4], atol=1e-8)


@pytest.mark.parametrize(
    ("model", "y", "shape"),
    [
        (AutoKernelRegressor(), JOINT, (5,)),
        (AutoKernelRegressor(), np.column_stack([JOINT, X[:, 3] + NOISE]), (2, 5)),
        (AutoKernelRegressor(loss="poisson"), RNG.poisson(np.exp(JOINT / 2)), (5,)),
        (AutoKernelClassifier(), JOINT > 0, (5,)),
        (AutoKernelClassifier(), np.digitize(JOINT, [-0.7, 0.7]), (3, 5)),
    ],
    ids=["target", "targets", "counts", "two classes", "three classes"],
)
def test_interactions_are_shared_as_by_shapley(model, y, shape):
    def answer(rows):
        values = getattr(model, "decision_function", model.predict)(rows)
        return np.log(values) if model.loss == "poisson" else values

    found = model.fit(X[:200], y[:200]).predict_contributions(rows := X[200:215])
    assert found.shape == (15, *shape)
    assert_allclose(found.sum(axis=-1), answer(rows), rtol=0, atol=1e-9)
    assert (
        correlation(found[..., :-1], np.array([exact_shapley(answer, r, X[:200]) for r in rows]))
        > 0.97
    )


def test_an_interaction_is_not_made_more_important_than_it_is():
    y = X[:, 0] * X[:, 1] + X[:, 2] + NOISE
    # Each factor gets half of the product, whose mean size is 1.
    assert_allclose(
        AutoKernelRegressor().fit(X, y).feature_importances_, [0.25, 0.25, 0.5, 0], atol=0.05
    )


def test_the_average_row_follows_the_weights():
    weight, y = np.where(X[:200, 0] > 1, 20, 1), X[:200, 0] + NOISE[:200]
    found = AutoKernelRegressor().fit(X[:200], y, weight).predict_contributions(X[:1])
    assert found[0, -1] == pytest.approx(np.average(y, weights=weight), abs=0.1)


def test_the_order_of_a_frames_columns_does_not_matter():
    frame = pd.DataFrame(X[:150], columns=list("abcd"))
    first, second = (
        AutoKernelRegressor().fit(each, JOINT[:150]).predict_contributions(each[:5])
        for each in (frame, frame.iloc[:, ::-1])
    )
    assert_allclose(first[:, :4], second[:, 3::-1], atol=1e-6)


def test_a_wide_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    rows = sparse.csr_array((rng.random((300, 1200)) < np.geomspace(0.5, 1e-4, 1200) ** 2) * 1.0)
    model = AutoKernelRegressor().fit(rows, rows[:, :3] @ [3.0, 2.0, 1.0] + NOISE[:300])
    found = model.predict_contributions(rows[:20])
    assert_allclose(found.sum(axis=1), model.predict(rows[:20]), rtol=0, atol=1e-9)
    assert list(np.argsort(-model.feature_importances_)[:3]) == [0, 1, 2]


def machine(cls, kernel, **params):
    return cls(
        0.3, kernel=kernel, gamma=np.repeat([0.004, 0], [70, 10]), linear_weight=0.003, **params
    )


@pytest.mark.parametrize(
    ("model", "n_classes", "container"),
    [
        (machine(KernelMarginRegressor, "matern12"), 0, np.asarray),
        (machine(KernelMarginRegressor, "rbf"), 0, sparse.csr_array),
        (machine(KernelMarginClassifier, "matern32", probability=True), 2, np.asarray),
        (machine(KernelMarginClassifier, "matern52", probability=True), 3, np.asarray),
        (
            machine(KernelMarginClassifier, "rbf", probability=True, n_basis=100, random_state=0),
            3,
            np.asarray,
        ),
        (
            CellwiseRegressor(machine(KernelMarginRegressor, "rbf"), 150, random_state=0),
            0,
            np.asarray,
        ),
        (
            CellwiseClassifier(
                machine(KernelMarginClassifier, "rbf", probability=True), 150, random_state=0
            ),
            3,
            np.asarray,
        ),
    ],
)
def test_many_weak_columns_share_a_step_as_by_shapley(model, n_classes, container):
    """Machines of every kind that a self-tuning fit may end in, which small tables never do."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 80))
    rows[:, 0] *= 3  # where cells are cut
    y = rows.sum(axis=1)
    model.fit(
        container(rows), np.digitize(y, [0] if n_classes == 2 else [-4, 4]) if n_classes else y
    )
    answer = getattr(model, "decision_function", model.predict)
    explained = Explained(model, answer, np.arange(80), 80)
    reference, _ = summarise(explained, container(rows), np.ones(300))
    found = contributions(explained, reference, container(rows[:4]))
    assert_allclose(found.sum(axis=-1), answer(rows[:4]), rtol=0, atol=1e-9)
    expected = np.array([sampled_shapley(answer, row, rows[:150]) for row in rows[:4]])
    shared = np.setdiff1d(np.arange(80), reference.own)
    has_cells = hasattr(model, "estimators_")
    assert correlation(found[..., :-1], expected) > (0.9 if has_cells else 0.95)
    assert correlation(found[..., shared], expected[..., shared]) > (0.8 if has_cells else 0.9)
