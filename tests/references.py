"""What the tests hold the library against: written-out costs, cvxpy, and brute-force refits."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from samples import wave
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_kmargin import KernelMarginClassifier, KernelMarginRegressor
from sklearn_kmargin.losses import (
    EpsilonInsensitive,
    HardMargin,
    Hinge,
    Huber,
    HuberHinge,
    LogLoss,
    Loss,
    Pinball,
    SquaredError,
    Tweedie,
)


class Exponential(Loss):
    """A user's cost that gives its curvature."""

    tasks = ("classification",)

    def value(self, y, t):
        return np.exp(-y * t)

    def derivative(self, y, t):
        return -y * np.exp(-y * t)

    def curvature(self, y, t):
        return np.exp(-y * t)


class LopsidedTube(Loss):
    """A user's smooth cost that leaves its curvature to finite differences."""

    tasks = ("regression",)

    def __init__(self, epsilon=0.3):
        self.epsilon = epsilon

    def value(self, y, t):
        under, over = np.maximum(y - t - self.epsilon, 0), np.maximum(t - y - self.epsilon, 0)
        return 3 * under**2 + over**2

    def derivative(self, y, t):
        return 2 * np.maximum(t - y - self.epsilon, 0) - 6 * np.maximum(y - t - self.epsilon, 0)


class BentHinge(Loss):
    """A user's cost with two kinks, which it does not declare."""

    tasks = ("classification",)

    def value(self, y, t):
        return np.maximum(1 - y * t, 0) + np.maximum(-y * t, 0)

    def derivative(self, y, t):
        return -y * (1.0 * (y * t < 1) + (y * t < 0))


class CostlyMisses(Hinge):
    """A user's variant of a built-in cost, whose closed forms no longer hold."""

    def value(self, y, t):
        return np.where(y > 0, 3, 1) * super().value(y, t)

    def derivative(self, y, t):
        return np.where(y > 0, 3, 1) * super().derivative(y, t)


def _short(y, t, margin=1.0):
    return cp.pos(margin - cp.multiply(y, t))


def _outside(y, t, epsilon):
    return cp.pos(cp.abs(y - t) - epsilon)


def _rounded(v, delta):
    return cp.huber(v, delta) / (2 * delta)


class Cost(NamedTuple):
    name: str
    loss: Loss
    formula: Callable | None  # c(y, t) in cvxpy; None for the hard margin, which is a constraint
    has_classes: bool
    traits: str  # among "smooth", "sparse", and "dual" if that solver takes it

    @property
    def solvers(self):
        return ("dual", "primal") if "dual" in self.traits else ("primal",)

    def machine(self, **params):
        kind = KernelMarginClassifier if self.has_classes else KernelMarginRegressor
        return kind(**{"loss": self.loss, "gamma": 0.5, "tol": 1e-7, **params})

    def data(self, n, seed=0, **options):
        if not self.has_classes:
            return targets(n, seed, **options)
        return classes(n, seed, **{"noise": 0.0 if self.formula is None else 0.6, **options})


# fmt: off
COSTS = [
    Cost("hinge", Hinge(), _short, True, "sparse dual"),
    Cost("squared_hinge", Hinge(2), lambda y, t: _short(y, t) ** 2, True, "smooth sparse dual"),
    Cost("hinge_1.5", Hinge(1.5), lambda y, t: _short(y, t) ** 1.5, True, "smooth sparse"),
    Cost("hinge_3", Hinge(3), lambda y, t: _short(y, t) ** 3, True, "smooth sparse"),
    Cost("shifted_hinge", Hinge(1, 0.4), lambda y, t: _short(y, t, 0.6), True, "sparse dual"),
    Cost("huber_hinge", HuberHinge(0.4), lambda y, t: _rounded(_short(y, t), 0.4),
         True, "smooth sparse dual"),
    Cost("hard_margin", HardMargin(), None, True, "sparse dual"),
    Cost("log_loss", LogLoss(), lambda y, t: cp.logistic(-cp.multiply(y, t)), True, "smooth"),
    Cost("least_squares", SquaredError(), lambda y, t: (y - t) ** 2, True, "smooth dual"),
    Cost("smooth_sum", 2 * Hinge(2) + 0.5 * Hinge(3, 0.5),
         lambda y, t: 2 * _short(y, t) ** 2 + 0.5 * _short(y, t, 0.5) ** 3, True, "smooth sparse"),
    Cost("kinked_sum", Hinge() + 0.7 * Hinge(2, 0.5),
         lambda y, t: _short(y, t) + 0.7 * _short(y, t, 0.5) ** 2, True, "sparse"),
    Cost("scaled_hinge", 3 * Hinge(2, -0.5), lambda y, t: 3 * _short(y, t, 1.5) ** 2,
         True, "smooth sparse dual"),
    Cost("user_exponential", Exponential(), lambda y, t: cp.exp(-cp.multiply(y, t)),
         True, "smooth"),
    Cost("user_kinked", BentHinge(), lambda y, t: _short(y, t) + _short(y, t, 0), True, "sparse"),
    Cost("user_variant", CostlyMisses(2), lambda y, t: cp.multiply(2 + y, _short(y, t) ** 2),
         True, "smooth sparse"),
    Cost("tube", EpsilonInsensitive(0.3), lambda y, t: _outside(y, t, 0.3), False, "sparse dual"),
    Cost("squared_tube", EpsilonInsensitive(0.3, 2), lambda y, t: _outside(y, t, 0.3) ** 2,
         False, "smooth sparse dual"),
    Cost("tube_1.5", EpsilonInsensitive(0.3, 1.5), lambda y, t: _outside(y, t, 0.3) ** 1.5,
         False, "smooth sparse"),
    Cost("absolute", EpsilonInsensitive(0), lambda y, t: cp.abs(y - t), False, "dual"),
    Cost("network_3", EpsilonInsensitive(0, 3), lambda y, t: cp.abs(y - t) ** 3, False, "smooth"),
    Cost("huber", Huber(0.3), lambda y, t: _rounded(y - t, 0.3), False, "smooth dual"),
    Cost("huber_tube", Huber(0.4, 0.2), lambda y, t: _rounded(_outside(y, t, 0.2), 0.4),
         False, "smooth sparse dual"),
    Cost("squared_error", SquaredError(), lambda y, t: (y - t) ** 2, False, "smooth dual"),
    Cost("pinball", Pinball(0.8), lambda y, t: cp.maximum(0.8 * (y - t), -0.2 * (y - t)),
         False, "dual"),
    Cost("elastic_sum", EpsilonInsensitive(0.3) + 0.5 * SquaredError(),
         lambda y, t: _outside(y, t, 0.3) + 0.5 * (y - t) ** 2, False, ""),
    Cost("user_tube", LopsidedTube(),
         lambda y, t: 3 * cp.pos(y - t - 0.3) ** 2 + cp.pos(t - y - 0.3) ** 2,
         False, "smooth sparse"),
    Cost("user_sum", LopsidedTube() + 0.5 * EpsilonInsensitive(0.1),
         lambda y, t: 3 * cp.pos(y - t - 0.3) ** 2 + cp.pos(t - y - 0.3) ** 2
         + 0.5 * _outside(y, t, 0.1), False, "sparse"),
]
# fmt: on
COST = {cost.name: cost for cost in COSTS}
SMOOTH = [cost for cost in COSTS if "smooth" in cost.traits]
KINKED = [cost for cost in COSTS if "smooth" not in cost.traits]


def named(*names):
    return [COST[name] for name in names]


def name_of(value):
    """For pytest's `ids`."""
    return getattr(value, "name", None)


def classes(n, seed=0, n_features=3, n_classes=2, noise=0.6):
    """Equally many rows of each class, cut from a noisy first feature; two classes are -1, +1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, n_features))
    y = np.argsort(np.argsort(X[:, 0] + noise * rng.standard_normal(n))) * n_classes // n
    if not noise:
        X[:, 0] += 0.5 * (y - y.mean())
    return X, 2 * y - 1 if n_classes == 2 else y


def targets(n, seed=0, n_features=3, noise=0.3):
    return wave(n, n_features, noise, seed)


def uneven_weights(n, seed=0):
    return np.random.default_rng(seed).uniform(0.3, 3, n)


def with_copies(X, y, n_copies):
    """The first rows, once more at the end."""
    return np.vstack([X, X[:n_copies]]), np.append(y, y[:n_copies])


def kernel_matrix(model, X, Z):
    if callable(model.kernel):
        return model.kernel(X, Z)
    if not (X.shape[0] and Z.shape[0]):
        return np.zeros((X.shape[0], Z.shape[0]))
    params = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(X, Z, model.kernel, filter_params=True, **params)


def pair_values(model, X):
    """f + b from the documented attributes alone, with a column for each pair of classes."""
    K, coef = kernel_matrix(model, X, model.support_vectors_), model.dual_coef_
    if len(coef) == 1 or model.n_basis:
        return K @ coef.T + model.intercept_
    members = [model.support_labels_ == label for label in model.classes_]
    columns = [
        K[:, members[i]] @ coef[j - 1, members[i]] + K[:, members[j]] @ coef[i, members[j]]
        for i, j in combinations(range(len(members)), 2)
    ]
    return np.column_stack(columns) + model.intercept_


def values(model, X):
    return pair_values(model, X)[:, 0]


def output(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def coefficients(model, n):
    coef = np.zeros(n)
    coef[model.support_] = model.dual_coef_[0]
    return coef


def objective(cost, model, X, y, weight=1.0):
    t, coef = values(model, X), model.dual_coef_[0]
    norm = coef @ (t[model.support_] - model.intercept_[0])
    if cost.formula is None:
        return model.lam / 2 * norm / min(1, (y * t).min()) ** 2  # of the nearest feasible point
    return np.sum(weight * cost.formula(y, cp.Constant(t)).value) + model.lam / 2 * norm


def features_of(K):
    """A matrix whose rows have these inner products."""
    spectrum, vectors = np.linalg.eigh(K)
    kept = spectrum > 1e-13 * spectrum[-1]
    return vectors[:, kept] * np.sqrt(spectrum[kept])


def basis_features(model, X):
    """Orthonormal coordinates in the span of the model's basis."""
    basis = model.support_vectors_
    factor = np.linalg.cholesky(kernel_matrix(model, basis, basis))
    return np.linalg.solve(factor, kernel_matrix(model, basis, X)).T


def deviance(power):
    """Half the Tweedie deviance at the mean exp(t), in cvxpy, up to a term in y alone."""

    def formula(y, t):
        rising = t if power == 2 else cp.exp((2 - power) * t) / (2 - power)
        falling = t if power == 1 else cp.exp((1 - power) * t) / (1 - power)
        return rising - cp.multiply(y, falling)

    return Cost(f"tweedie_{power}", Tweedie(power), formula, False, "smooth")


def optimum(cost, features, y, lam, weight=1.0, fit_intercept=True):
    """The least objective according to cvxpy."""
    w = cp.Variable(features.shape[1])
    t = features @ w + (cp.Variable() if fit_intercept else 0)
    total, constraints = lam / 2 * cp.sum_squares(w), []
    if cost.formula is None:
        constraints.append(cp.multiply(y, t) >= 1)
    else:
        total += cp.sum(cp.multiply(weight, cost.formula(y, t)))
    return cp.Problem(cp.Minimize(total), constraints).solve(cp.CLARABEL)


def meets_optimality_conditions(model, X, y, weight=1.0):
    """Whether each coefficient is -w c' / lam for some slope within `tol` of the fitted value."""
    tol = model.tol * (1 if is_classifier(model) else np.std(y))
    t, coef, factor = values(model, X), coefficients(model, len(y)), weight / model.lam
    low, high = (-factor * model.loss_.derivative(y, t + shift) for shift in (tol, -tol))
    slack = 1e-10 * np.abs(coef).max()
    is_balanced = not model.fit_intercept or abs(coef.sum()) <= 1e-7 * np.abs(coef).sum()
    return is_balanced and np.all((low - slack <= coef) & (coef <= high + slack))


def refits(model, X, y, weight=None):
    """For each row, the model fitted from scratch on all the others."""
    template = clone(model).set_params(loo=None)
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        yield clone(template).fit(X[rest], y[rest], None if weight is None else weight[rest])


def refit_outputs(model, X, y, weight=None):
    fits = refits(model, X, y, weight)
    return np.concatenate([output(fit, X[[row]]) for row, fit in enumerate(fits)])


def has_cost(model, X, y, slack=1e-7):
    """The rows whose cost is positive in some pair, and stays so if they move by `slack`."""
    t, signs = pair_values(model, X), np.asarray(y, float)[:, None]
    if is_classifier(model):
        pairs = list(combinations(model.classes_, 2)) if t.shape[1] > 1 else [model.classes_[::-1]]
        signs = np.column_stack([1.0 * (y == plus) - (y == minus) for plus, minus in pairs])
    if isinstance(model.loss_, HardMargin):
        positive = signs * t < 1 - slack
    else:
        slopes = [model.loss_.derivative(signs, t + shift) for shift in (-slack, slack)]
        positive = model.loss_.value(signs, t) > slack * np.abs(slopes).max(axis=0)
    return (positive & (signs != 0) if is_classifier(model) else positive).any(axis=1)


def refit_errors(model, X, y, weight=None):
    """The rows that are margin errors of the model fitted without them."""
    fits = refits(model, X, y, weight)
    return np.flatnonzero([has_cost(fit, X[[row]], y[[row]])[0] for row, fit in enumerate(fits)])
