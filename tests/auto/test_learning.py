"""What the self-tuning estimators learn, and what they say of themselves."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import samples
import skops.io
from every_estimator import values
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_kmargin import AutoKernelClassifier, AutoKernelRegressor, KernelMarginRegressor
from sklearn_kmargin.cells import CellwiseClassifier, CellwiseRegressor
from sklearn_kmargin.losses import Loss, Pinball

both = pytest.mark.parametrize("cls", [AutoKernelClassifier, AutoKernelRegressor])


def sine(cls, *size, **noise):
    X, y = samples.wave(*size, **noise)
    return X, (y > 0).astype(int) if cls is AutoKernelClassifier else y


def coverage(model, X, y, **options):
    if is_classifier(model):
        return model.predict_set(X)[np.arange(len(y)), y].mean()
    low, high = model.predict_interval(X, **options).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([AutoKernelClassifier(), AutoKernelRegressor()])
def test_every_check_passes(estimator, check):
    check(estimator)


def test_irrelevant_columns_get_small_importances():
    X, y = make_friedman1(1300, n_features=12, noise=0.5, random_state=0)
    model = AutoKernelRegressor().fit(X[:300], y[:300])
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[5:].max() < model.feature_importances_[:5].min()
    assert model.feature_importances_[5:].max() < 0.01
    assert model.score(X[300:], y[300:]) > 0.98


def test_a_straight_line_counts_by_how_much_it_moves_the_prediction():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 3))
    y = 10 * X[:, 0] + np.sin(6 * X[:, 1]) + 0.1 * rng.normal(size=300)
    terms = np.column_stack([10 * X[:, 0], np.sin(6 * X[:, 1]), 0 * y])
    sizes = np.abs(terms - terms.mean(axis=0)).mean(axis=0)
    found = AutoKernelRegressor().fit(X, y).feature_importances_
    assert_allclose(found, sizes / sizes.sum(), atol=0.04)


def test_the_chosen_settings_give_the_machine():
    X, y = sine(AutoKernelRegressor, 200)
    model = AutoKernelRegressor(kernel="matern52").fit(X, y)
    machine = KernelMarginRegressor(
        model.lam_, loss="squared_error", kernel="matern52", gamma=model.gamma_, loo="exact"
    )
    machine.set_params(linear_weight=model.linear_weight_).fit(model.preprocessor_.transform(X), y)
    assert model.kernel_ == "matern52"
    assert_allclose(model.loo_prediction_, machine.loo_prediction_, atol=2e-3)


@both
@pytest.mark.filterwarnings("error")
def test_a_weight_is_a_repeat_and_results_refer_to_the_callers_rows(cls):
    X, y = sine(cls, 100)
    counts = np.arange(100) % 4
    origin = np.random.default_rng(0).permutation(np.arange(100).repeat(counts))
    weighted, repeated = cls().fit(X, y, counts), cls().fit(X[origin], y[origin])
    assert_array_equal(values(weighted, X), values(repeated, X))
    assert_array_equal(repeated.loo_prediction_, weighted.loo_prediction_[origin])
    assert_array_equal(repeated.support_, np.isin(origin, weighted.support_).nonzero()[0])
    assert_allclose(weighted.loo_prediction_[::4], weighted.predict(X[::4]))
    score = accuracy_score if is_classifier(weighted) else r2_score
    assert weighted.loo_score_ == pytest.approx(score(y[origin], repeated.loo_prediction_))
    assert len(repeated.margin_errors_) / len(origin) == pytest.approx(weighted.train_margin_error_)
    assert weighted.margin_error(X, y, counts) == pytest.approx(
        weighted.train_margin_error_, abs=0.03
    )


@both
def test_the_scale_of_the_weights_drops_out(cls):
    X, y = sine(cls, 100)
    weight = 1.0 + np.arange(100) % 6
    assert_allclose(
        values(cls().fit(X, y, 1e5 * weight), X), values(cls().fit(X, y, weight), X), atol=0.02
    )


@pytest.mark.filterwarnings("error")
def test_natural_repeats_are_left_out_in_turn():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 3))
    chance = np.where(X[:, 0] == X[:, 1], 0.8, 0.2)
    model = AutoKernelClassifier().fit(X, rng.uniform(size=400) < chance)
    assert np.abs(model.predict_proba(X)[:, 1] - chance).max() < 0.1
    assert model.loo_score_ == pytest.approx(0.8, abs=0.05)


@both
@pytest.mark.parametrize("noise", [0.5, 1e3])
def test_left_out_values_are_honest_with_more_columns_than_rows(cls, noise):
    X, y = sine(cls, 1080, n_features=100, noise=noise)
    X[:, 1] = np.sin(2 * X[:, 0])
    model = cls().fit(X[:80], y[:80])
    assert model.loo_score_ < model.score(X[80:], y[80:]) + 0.12
    assert coverage(model, X[80:], y[80:]) > 0.82
    if is_classifier(model):
        assert log_loss(y[80:], model.predict_proba(X[80:])) < 0.75


@both
def test_sets_and_intervals_cover(cls):
    X, y = sine(cls, 3400, noise=0.7)
    model = cls().fit(X[:400], y[:400])
    assert coverage(model, X[400:], y[400:]) == pytest.approx(0.9, abs=0.03)


def test_probabilities_decisions_and_sets_agree():
    X, y = make_blobs(150, centers=4, cluster_std=2.0, random_state=0)
    model = AutoKernelClassifier().fit(X, y, sample_weight=y != 1)
    chances, predicted = model.predict_proba(X), model.predict(X)
    assert chances.shape == (150, 4)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(np.log(chances), model.decision_function(X))
    assert_array_equal(predicted, model.estimator_.predict(model.preprocessor_.transform(X)))
    assert 1 not in predicted
    assert model.predict_set(X, coverage=0.01)[np.arange(150), predicted].all()
    with pytest.warns(UserWarning, match="too few"):
        model.predict_set(X, coverage=0.999)


def test_class_weights_steer_the_tuning():
    rng, y = np.random.default_rng(0), (np.arange(2400) % 20 == 0).astype(int)
    X = rng.normal(size=(2400, 4)) + np.outer(y, [2, 0, 0, 0])
    model = AutoKernelClassifier(class_weight="balanced").fit(X[:400], y[:400])
    assert balanced_accuracy_score(y[400:], model.predict(X[400:])) > 0.78


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "hard_margin"])
def test_other_costs_for_classes(loss):
    X, y = sine(AutoKernelClassifier, 650, noise=0.05)
    assert AutoKernelClassifier(loss=loss).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.92


def test_a_quantile_follows_a_column_that_moves_only_the_spread():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3500, 3))
    y = 1e3 * (3 * X[:, 0] + X[:, 1] * rng.normal(size=3500))
    model = AutoKernelRegressor(loss=Pinball(0.9)).fit(X[:500], y[:500])
    is_below, is_noisy = y[500:] < model.predict(X[500:]), X[500:, 1] > 0.5
    assert_allclose([is_below[is_noisy].mean(), is_below[~is_noisy].mean()], 0.9, atol=0.05)


def test_a_quantile_of_a_rough_function_keeps_its_level():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3300, 3))
    y = np.floor(5 * X).sum(axis=1) + 0.05 * rng.normal(size=3300)
    model = AutoKernelRegressor(loss=Pinball(0.9), kernel="matern12").fit(X[:300], y[:300])
    assert np.mean(y[300:] < model.predict(X[300:])) == pytest.approx(0.9, abs=0.04)
    assert coverage(model, X[300:], y[300:]) > 0.85


def test_a_cost_that_predicts_a_logarithm():
    class Poisson(Loss):
        def value(self, y, t):
            return np.exp(t) - y * t - y + xlogy(y, y)

        def derivative(self, y, t):
            return np.exp(t) - y

    rng = np.random.default_rng(0)
    X = rng.uniform(size=(120, 2))
    model = AutoKernelRegressor(loss=Poisson()).fit(X, rng.poisson(np.exp(2 + 3 * X[:, 0])))
    assert r2_score(2 + 3 * X[:, 0], model.predict(X)) > 0.98


def test_a_precise_target_is_fitted_precisely():
    X = np.random.default_rng(0).uniform(-2, 2, size=(650, 3))
    model = AutoKernelRegressor().fit(X[:150], np.sin(X[:150, 0]))
    assert np.std(model.predict(X[150:]) - np.sin(X[150:, 0])) < 1e-3


def test_a_wild_target_is_named_and_a_robust_cost_ignores_it():
    X, y = sine(AutoKernelRegressor, 700)
    y[0] = 1e8
    with pytest.warns(UserWarning, match="wild.*absolute_error"):
        AutoKernelRegressor().fit(X[:200], y[:200])
    model = AutoKernelRegressor(loss="absolute_error").fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.78


@both
def test_many_rows_go_to_cells_in_the_learnt_metric(cls, lower):
    lower(exact_rows=500, cell_rows=(200, 200))
    X, y = sine(cls, 2600, n_features=6)
    model = cls().fit(X[:600], y[:600])
    assert isinstance(model.estimator_, CellwiseClassifier | CellwiseRegressor)
    cells = model.estimator_.apply(model.preprocessor_.transform(X))
    assert np.mean([X[cells == cell, 0].std() for cell in range(3)]) < 0.6
    assert model.score(X[600:], y[600:]) > 0.8
    assert model.loo_score_ == pytest.approx(model.score(X[600:], y[600:]), abs=0.04)
    # Calibration on 600 rows and a test on 2000 leave a standard error of 0.014.
    assert coverage(model, X[600:], y[600:]) == pytest.approx(0.9, abs=0.04)


def test_several_targets_count_in_their_own_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 4))
    Y = np.sin(2 * X[:, :2]) + 0.1 * rng.normal(size=(700, 2))
    model = AutoKernelRegressor().fit(X[:200], Y[:200])
    rescaled = AutoKernelRegressor().fit(X[:200], Y[:200] * [1e6, 1e-3])
    assert_allclose(rescaled.predict(X) / [1e6, 1e-3], model.predict(X), atol=1e-4)
    assert model.score(X[200:], Y[200:]) > 0.9
    assert model.loo_score_ == pytest.approx(r2_score(Y[:200], model.loo_prediction_))
    assert rescaled.predict_interval(X).shape == (700, 2, 2)


def test_in_a_pipeline_in_a_grid_search():
    X, y = sine(AutoKernelRegressor, 100, noise=0.01)
    pipeline = make_pipeline(StandardScaler(), AutoKernelRegressor())
    search = GridSearchCV(pipeline, {"autokernelregressor__kernel": ["matern12", "rbf"]}, cv=2)
    assert search.fit(X, y).best_estimator_[-1].kernel_ == "rbf"


@pytest.mark.parametrize(
    "params", [{"kernel": "poly"}, {"loss": "nope"}, {"cache_size": 0}, {"n_jobs": 0}]
)
@both
def test_a_bad_parameter_is_named(cls, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        cls(**params).fit(*sine(cls, 30))


@both
def test_a_saved_model_names_only_public_paths_of_ours(cls):
    X, y = sine(cls, 210)
    frame = pd.DataFrame({"x": X[:, 0], "skewed": np.exp(3 * X[:, 1])}).assign(
        few=pd.cut(X[:, 2], 3), many=(np.arange(210) % 70).astype(str)
    )
    model = cls().fit(frame, y)

    class OnlyPublic(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith(("numpy", "sklearn", "builtins"))
            assert not (module.startswith("sklearn_kmargin") and "._" in module)
            return super().find_class(module, name)

    data = skops.io.dumps(model)
    for loaded in (
        OnlyPublic(io.BytesIO(pickle.dumps(model))).load(),
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data)),
    ):
        assert_array_equal(values(loaded, frame), values(model, frame))
        assert coverage(loaded, frame, y) == coverage(model, frame, y)
    assert clone(model).get_params() == model.get_params()


@both
def test_many_noisy_rows_with_main_effects_get_a_basis(cls, lower):
    lower(exact_rows=1400, cell_rows=(150, 150), basis_rows=100)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4500, 8))
    truth = 0.4 * X.sum(axis=1)
    y = truth + 2 * rng.normal(size=4500)
    y = (y > 0).astype(int) if cls is AutoKernelClassifier else y
    model = cls().fit(X[:1500], y[:1500])
    assert model.estimator_.n_basis
    assert np.corrcoef(values(model, X), truth)[0, 1] > 0.95
    assert model.loo_score_ == pytest.approx(model.score(X[1500:], y[1500:]), abs=0.05)
    assert coverage(model, X[1500:], y[1500:]) == pytest.approx(0.9, abs=0.03)
    assert_allclose(model.predict_contributions(X[:3]).sum(axis=1), values(model, X[:3]))


@pytest.mark.parametrize("class_weight", ["balanced", {"0": 1, "1": 3}])
def test_labels_that_read_as_numbers_get_their_class_weights(class_weight):
    X, y = sine(AutoKernelClassifier, 60)
    as_text = AutoKernelClassifier(class_weight=class_weight).fit(X, y.astype(str))
    as_numbers = AutoKernelClassifier(
        class_weight="balanced" if class_weight == "balanced" else {1: 3}
    )
    assert_array_equal(as_text.predict_proba(X), as_numbers.fit(X, y).predict_proba(X))


def test_odd_targets_and_groups_are_named():
    X, y = sine(AutoKernelRegressor, 30)
    with pytest.warns(UserWarning, match="y holds times"):
        AutoKernelRegressor().fit(X, pd.Series(pd.to_timedelta(y, "D")))
    with pytest.raises(ValueError, match="y mixes strings with missing"):
        AutoKernelClassifier().fit(X, pd.Series(["a", "b", None] * 10))
    with pytest.raises(TypeError, match=r"such as X\['town'\]"):
        AutoKernelRegressor().fit(X, y, groups="town")
