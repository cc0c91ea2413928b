"""One battery over all costs, their algebra, and the errors for unfit ones."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    COSTS,
    CostlyMisses,
    LopsidedTube,
    classes,
    meets_optimality_conditions,
    name_of,
    targets,
)
from sklearn.base import clone

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import (
    EpsilonInsensitive,
    HardMargin,
    Hinge,
    Huber,
    HuberHinge,
    LogLoss,
    Loss,
    LossSum,
    Pinball,
    SquaredError,
)

every_cost = pytest.mark.parametrize("cost", COSTS, ids=name_of)
every_finite_cost = pytest.mark.parametrize("cost", [c for c in COSTS if c.formula], ids=name_of)


def points(cost, n=200):
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], n) if cost.has_classes else rng.standard_normal(n)
    return y, 1.5 * rng.standard_normal(n)


def minimiser(function, low, high):
    """Of convex functions, element by element, by ternary search."""
    for _ in range(70):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        falls = function(left) > function(right)
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    return (low + high) / 2


@every_finite_cost
def test_value_is_the_documented_formula(cost):
    y, t = points(cost)
    assert_allclose(cost.loss.value(y, t), cost.formula(y, cp.Constant(t)).value, rtol=1e-12)


@every_finite_cost
def test_derivative_and_curvature_are_those_of_the_value(cost):
    (y, t), loss, h = points(cost), cost.loss, 1e-6
    slope = (loss.value(y, t + h) - loss.value(y, t - h)) / (2 * h)
    assert_allclose(loss.derivative(y, t), slope, rtol=1e-6, atol=1e-7)
    bend = (loss.derivative(y, t + h) - loss.derivative(y, t - h)) / (2 * h)
    assert_allclose(loss.curvature(y, t), bend, rtol=1e-5, atol=1e-6)


@every_finite_cost
def test_conjugate_meets_the_fenchel_young_equality(cost):
    (y, t), loss = points(cost), cost.loss
    slope = loss.derivative(y, t)
    conjugate = loss._conjugate(y, slope, t - 0.01, t + 0.02)
    assert_allclose(conjugate, slope * t - loss.value(y, t), atol=1e-7)


@every_cost
def test_dual_form_has_the_cost_as_its_conjugate(cost):
    y, t = points(cost)
    box = cost.loss._box(y)
    assert (box is not None) == ("dual" in cost.traits)
    if box is not None:
        box = box.scaled(2.5)
        low, high = np.maximum(box.lower, -1e3), np.minimum(box.upper, 1e3)
        coef = minimiser(lambda coef: box.penalty(coef) + coef * t, low, high)
        expected = 2.5 * cost.loss.value(y, t)
        finite = np.isfinite(expected)
        assert_allclose(-(box.penalty(coef) + coef * t)[finite], expected[finite], atol=1e-7)
        assert_allclose(np.abs(coef[~finite]), 1e3)


@every_finite_cost
@pytest.mark.parametrize("tau", [0.01, 2.0])
def test_envelope_is_moreaus(cost, tau):
    (y, t), loss = points(cost), cost.loss
    nearest = minimiser(lambda s: loss.value(y, s) + (s - t) ** 2 / (2 * tau), t - 9, t + 9)
    slope, curvature = loss._envelope(y, t, tau)
    assert_allclose(slope, (t - nearest) / tau, atol=1e-6 / tau)
    after, before = (loss._envelope(y, t + h, tau)[0] for h in (1e-6, -1e-6))
    assert_allclose(curvature, (after - before) / 2e-6, rtol=1e-3, atol=1e-4)


def test_hard_margin_is_zero_or_forbidden():
    y, t = np.array([1.0, 1, 1, -1, -1]), np.array([2, 1, 0.5, -1, 3])
    assert_array_equal(HardMargin().value(y, t), [0, 0, np.inf, 0, np.inf])
    assert_allclose(HardMargin()._envelope(y, t, 0.5)[0], [0, 0, -1, 0, 8], atol=1e-12)


def test_log_loss_is_accurate_far_from_the_boundary():
    t = np.array([-1e4, -50, 50, 1e4])
    assert_allclose(LogLoss().value(1, t), [1e4, 50, np.exp(-50), 0], rtol=1e-14)
    assert_allclose(LogLoss().derivative(1, t), [-1, -1, -np.exp(-50), 0], rtol=1e-14)


@pytest.mark.parametrize("loss", [Hinge(1.5), Huber(), Pinball() + SquaredError()], ids=repr)
@pytest.mark.parametrize("method", ["value", "derivative", "curvature"])
def test_arguments_broadcast_and_nan_spreads(loss, method):
    function, t = getattr(loss, method), np.linspace(-2, 2, 6)
    assert_array_equal(function(1, t.reshape(2, 3)), function(np.ones(6), t).reshape(2, 3))
    assert function([1], [-2]) == function(1, -2.0) == function(np.ones(6), t)[0]
    assert function([], []).shape == (0,)
    assert np.isnan(loss.value(1, np.nan))


@every_cost
def test_attributes_describe_the_cost(cost):
    assert cost.loss.differentiable is ("smooth" in cost.traits)
    assert cost.loss.partially_insensitive is ("sparse" in cost.traits)
    assert ("classification" if cost.has_classes else "regression") in cost.loss.tasks


@every_cost
def test_pickle_clone_and_repr_give_an_equal_cost(cost):
    loss, (y, t) = cost.loss, points(cost)
    names = {type(each).__name__: type(each) for each in (c.loss for c in COSTS)}
    for copy in pickle.loads(pickle.dumps(loss)), clone(loss), eval(repr(loss), names):
        assert copy is not loss
        assert copy == loss
        assert hash(copy) == hash(loss)
        assert_array_equal(copy.value(y, t), loss.value(y, t))


@every_cost
def test_an_integer_weight_is_that_many_copies(cost):
    X, y = cost.data(20)
    counts = np.arange(20) % 4
    weighted = cost.machine().fit(X, y, counts)
    repeated = cost.machine().fit(X.repeat(counts, axis=0), y.repeat(counts))
    method = "decision_function" if cost.has_classes else "predict"
    assert_allclose(getattr(weighted, method)(X), getattr(repeated, method)(X), atol=1e-7)
    if "smooth" in cost.traits:
        assert weighted.loo_margin_error_ == pytest.approx(repeated.loo_margin_error_)


def test_sums_flatten_and_keep_their_weights():
    total = np.float64(2) * (Hinge(2) + 3 * LogLoss()) + Hinge()
    assert total == LossSum([Hinge(2), LogLoss(), Hinge()], [2, 6, 1])
    assert sum([Hinge(2), Hinge()]) == Hinge(2) + Hinge()
    nested = LossSum([LossSum([Hinge(), SquaredError()], [2, 0]), LogLoss()], [1.5, 1])
    assert_allclose(nested.value(1, 0), 3 + np.log(2))
    assert (SquaredError() + Huber()).tasks == ("regression",)
    with pytest.raises(TypeError):
        Hinge() + 1
    with pytest.raises(TypeError):
        Hinge() * Hinge()


def test_costs_that_are_flat_in_different_places_sum_to_a_sensitive_one():
    class Ceiling(Loss):
        def value(self, y, t):
            return np.maximum(y * t, 0) ** 2

        def derivative(self, y, t):
            return 2 * y * np.maximum(y * t, 0)

    assert Ceiling().partially_insensitive
    assert not (Ceiling() + Hinge(2)).partially_insensitive
    assert (Ceiling() + Hinge(2, shift=2)).partially_insensitive


@pytest.mark.parametrize("epsilon", [1e-5, 1e-3, 1.0, 1e4])
def test_a_users_tube_is_recognised_at_any_scale(epsilon):
    assert LopsidedTube(epsilon).partially_insensitive
    assert LopsidedTube(epsilon).differentiable
    assert not LopsidedTube(0).partially_insensitive


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_a_users_kink_is_found_at_any_scale(scale):
    class Tube(Loss):
        def value(self, y, t):
            return np.maximum(np.abs(y - t) - 0.3 * scale, 0)

        def derivative(self, y, t):
            return np.sign(t - y) * (np.abs(y - t) > 0.3 * scale)

    X, y = targets(30)
    own, built_in = (
        KernelMarginRegressor(0.1 / scale, loss=loss).fit(X, scale * y)
        for loss in (Tube(), EpsilonInsensitive(0.3 * scale))
    )
    assert not Tube().differentiable
    assert_allclose(own.predict(X), built_in.predict(X), atol=1e-6 * scale)
    assert_array_equal(own.margin_errors_, built_in.margin_errors_)


def test_a_kink_for_one_class_alone_is_found():
    class Mixed(Loss):
        def value(self, y, t):
            return np.maximum(1 - y * t, 0) ** np.where(y > 0, 2, 1)

        def derivative(self, y, t):
            return np.where(y > 0, -2 * np.maximum(1 - t, 0), t > -1)

    assert not Mixed().differentiable


def test_a_variant_from_a_mixin_is_fitted_as_written():
    class Tripled:
        def value(self, y, t):
            return 3 * super().value(y, t)

        def derivative(self, y, t):
            return 3 * super().derivative(y, t)

    class TripledHinge(Tripled, Hinge):
        pass

    class TripledSum(Tripled, LossSum):
        pass

    X, y = classes(30)
    expected = KernelMarginClassifier(1 / 3).fit(X, y).decision_function(X)
    for loss in TripledHinge(2), TripledSum([Hinge(2)]), 1 * TripledSum([Hinge(2)]):
        found = KernelMarginClassifier(loss=loss).fit(X, y).decision_function(X)
        assert_allclose(found, expected, atol=1e-7)


def test_parameters_can_be_set_through_the_estimator():
    model = KernelMarginClassifier(loss=CostlyMisses()).set_params(loss__power=3)
    assert model.get_params()["loss__power"] == 3
    assert repr(model.loss) == "CostlyMisses(power=3)"
    with pytest.raises(ValueError, match="Invalid parameter 'delta'"):
        model.set_params(loss__delta=1)


def test_a_fit_keeps_its_own_copy_of_the_cost():
    model = KernelMarginClassifier(loss=Hinge(2)).fit(*classes(20))
    model.set_params(loss__power=3)
    assert model.loss_ == Hinge(2)


def written(value, derivative):
    """A cost of the residual t - y."""
    methods = {
        "value": lambda self, y, t: value(t - y),
        "derivative": lambda self, y, t: derivative(t - y),
    }
    return type("Written", (Loss,), methods)()


@pytest.mark.parametrize("scale", [1e-4, 1e-3, 0.03, 1.0])
def test_a_formula_that_loses_digits_is_not_mistaken_for_a_wrong_one(scale):
    X, y = targets(20)
    for loss in [
        written(lambda r: np.log(np.cosh(r)), np.tanh),
        written(lambda r: np.hypot(1, r) - 1, lambda r: r / np.hypot(1, r)),
    ]:
        model = KernelMarginRegressor(loss=loss).fit(X, scale * y)
        assert meets_optimality_conditions(model, X, scale * y)
        assert not loss.partially_insensitive


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (written(lambda r: np.log1p(r**2), lambda r: 2 * r / (1 + r**2)), ValueError, "not convex"),
        (written(lambda r: r**2 - 1, lambda r: 2 * r), ValueError, "is negative"),
        (written(np.square, lambda r: -2 * r), ValueError, "not the slope"),
        (written(np.square, lambda r: r), ValueError, "not the slope"),
        (written(np.sqrt, np.sqrt), ValueError, "NaN"),
        (written(lambda r: np.sum(r**2), lambda r: 2 * r), ValueError, "one number for each row"),
        (Huber() + written(lambda r: 1 - np.cos(r), np.sin), ValueError, "not convex"),
        (Loss(), TypeError, "must define value"),
        (Hinge(), ValueError, "not for regression"),
        (Hinge() + Huber(), ValueError, "not for regression"),
        (Huber, ValueError, "a Loss object"),
        (EpsilonInsensitive(-1), ValueError, "epsilon must be at least 0"),
        (EpsilonInsensitive(power=0.5), ValueError, "power must be at least 1"),
        (Huber(0), ValueError, "delta must be greater than 0"),
        (Huber("1"), TypeError, "delta must be a number"),
        (Pinball(1), ValueError, "quantile must be less than 1"),
        (Pinball(np.nan), ValueError, "quantile must be finite"),
        (-1 * Huber(), ValueError, "weights must be at least 0"),
        (0 * Huber(), ValueError, "not all zero"),
        (LossSum([]), ValueError, "at least one loss"),
        (LossSum([Huber()], [1, 2]), ValueError, "as many weights"),
        (LossSum(["huber"]), TypeError, "Loss objects"),
        (LossSum([Huber(-1)]), ValueError, "delta must be greater than 0"),
    ],
)
def test_an_unfit_cost_for_targets_is_refused(loss, error, message):
    with pytest.raises(error, match=message):
        KernelMarginRegressor(loss=loss).fit(*targets(10))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Hinge(0.9), "power must be at least 1"),
        (Hinge(shift=np.inf), "shift must be finite"),
        (HuberHinge(0), "delta must be greater than 0"),
        (Pinball(), "not for classification"),
        (LopsidedTube(), "not for classification"),
    ],
)
def test_an_unfit_cost_for_classes_is_refused(loss, message):
    with pytest.raises(ValueError, match=message):
        KernelMarginClassifier(loss=loss).fit(*classes(10))
