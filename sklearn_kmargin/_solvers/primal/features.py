"""Newton steps in the weights of explicit features, in time linear in the rows."""

import math

import numpy as np

from ..._kernels import Features
from ..._utils.arrays import Floats, Indices, largest
from ..linear.systems import LowRankSystem
from ..problem import Problem, Settings
from .step import Point

# The Hessian of a sample of rows preconditions the whole. It is all rows if that is this cheap.
_EXACT_HESSIAN_WORK = 4e9
_SAMPLE_PER_FEATURE = 8
_SLOW_ITERATIONS, _MAX_ITERATIONS = 8, 25
# An iteration takes about as long as a Hessian of this rank over the same rows.
_ITERATION_RANK = 50
_SHORTEST_LENGTH = 0.25  # of an update, under a preconditioner that is about right


class FeatureSpace:
    def __init__(self, problem: Problem, features: Features, settings: Settings) -> None:
        self.problem, self.features = problem, features
        self.n_bytes = settings.own_bytes
        self.sample_size = max(
            _SAMPLE_PER_FEATURE * features.rank, _EXACT_HESSIAN_WORK / (features.rank**2 + 1)
        )
        self.rng = np.random.default_rng(0)
        self.system: LowRankSystem | None = None
        self.system_curvature = np.zeros(len(problem.y))
        self.is_too_stiff = False  # whether the system still holds rows that have gone flat

    def begin(self, coef: Floats, weights: Floats | None, intercept: float) -> Point:
        rows = self.problem.rows
        if weights is None:
            support = coef.nonzero()[0]
            weights = self.features.collect(coef[support], support)
        values = self.features.apply(weights, rows) if weights.any() else np.zeros(len(rows))
        return Point(coef, weights, intercept, values)

    def inner(self, a: Point, b: Point) -> float:
        return float(a.weights @ b.weights)

    def tighten(self) -> bool:
        return False  # every iterate of conjugate gradients is a descent direction here

    def confirms(self) -> bool:
        # A reused system may hold a row that has since gone flat. If no other row has one of its
        # columns, the updates there are tiny, however far there is to go.
        if self.is_too_stiff:
            self.system = None
        return not self.is_too_stiff

    def recomputed(self, point: Point, accuracy: float) -> Point:
        return point  # sums over features do not cancel as sums over rows do

    def is_cheap(self, work: float) -> bool:
        return len(self.problem.y) * self.features.rank**2 <= work

    def preconditioner(
        self, curved: Indices, curvature: Floats, fit_intercept: bool
    ) -> LowRankSystem:
        is_costly = self.features.rank**2 * len(curved) > _EXACT_HESSIAN_WORK
        is_alike = np.abs(curvature - self.system_curvature).sum() < 0.25 * curvature.sum()
        if self.system and is_costly and is_alike and self.system.fit_intercept == fit_intercept:
            return self.system
        self.system, weight = None, curvature[curved]  # the old factor makes room for the new
        if len(curved) > self.sample_size:
            chance = np.minimum(1, weight * (self.sample_size / weight.sum()))
            drawn = self.rng.random(len(curved)) < chance
            curved, weight = curved[drawn], weight[drawn] / chance[drawn]
        self.system = LowRankSystem(self.features, curved, weight, fit_intercept, self.n_bytes)
        self.system_curvature = curvature
        return self.system

    def step(
        self, point: Point, wanted: Floats, curvature: Floats, accuracy: float
    ) -> tuple[Point, float]:
        features, rank = self.features, self.features.rank
        curved, flat, support = (
            curvature.nonzero()[0],
            (curvature == 0).nonzero()[0],
            wanted.nonzero()[0],
        )
        with_intercept = self.problem.fit_intercept and len(curved) > 0
        system = self.preconditioner(curved, curvature, with_intercept)
        self.is_too_stiff = bool((2 * curvature < self.system_curvature).any())

        def gradient(coef: Floats, rows: Indices, weights: Floats) -> Floats:
            total = features.collect(coef, rows) + weights
            return np.append(total, coef.sum()) if with_intercept else total

        # Conjugate gradients on (weights, intercept), until the fitted values stop moving.
        residual = gradient(wanted[support], support, -point.weights)
        x, direction = np.zeros(len(residual)), np.zeros(len(residual))
        change = np.zeros(len(wanted))
        energy_before, error, goal = math.inf, 0.0, 0.0
        for iteration in range(_MAX_ITERATIONS):
            scaled = system.divide_weights(residual)
            energy = float(residual @ scaled)
            if not energy > 0:
                error = 0.0
                break
            direction = scaled + energy / energy_before * direction
            image = features.apply(direction[:rank], curved) + direction[rank:].sum()
            force = curvature[curved] * image
            length = energy / (image @ force + direction[:rank] @ direction[:rank])
            x += length * direction
            change[curved] += length * image
            update, energy_before = abs(length) * largest(image), energy
            if iteration == 0:
                # The updates still to come may add up to many times the last one.
                goal = max(accuracy / 20, 0.03 * update)
            # An update that a missed rare row has cut short says nothing of the other directions.
            error = max(update, _SHORTEST_LENGTH * largest(image))
            if error <= goal:
                break
            residual = residual - length * gradient(force, curved, direction[:rank])

        if iteration > _SLOW_ITERATIONS:
            # The preconditioner has missed rare rows. Spend as much on the next as this one lost.
            affordable = iteration * len(curved) * _ITERATION_RANK / (rank + 1)
            self.system, self.sample_size = None, self.sample_size + affordable

        intercept = float(x[rank:].sum())
        change[flat] = features.apply(x[:rank], flat) + intercept
        if error and rank:  # the flat rows' share of the last update went unseen
            last_share = np.linalg.norm(length * direction[:rank]) / (
                np.linalg.norm(x[:rank]) + 1e-300
            )
            error = max(error, float(last_share) * largest(change[flat]))
        if with_intercept:  # the iterations leave the coefficients' sum only near zero
            level = float((wanted.sum() - curvature @ change) / curvature.sum())
            change, intercept, error = change + level, intercept + level, error + abs(level)
        coef = wanted - curvature * change - point.coef
        return Point(coef, x[:rank], intercept, change - intercept), error
