"""An interior-point method for costs with a box form, in the weights of explicit features.

Newton steps on the cost itself cross its kinks a few at a time, so their number grows with the
features. Inside the box there are no kinks, and some twenty steps do, whatever the data
(Mehrotra, "On the implementation of a primal-dual interior point method"; Ferris and Munson,
"Interior-point methods for massive support vector machines"). No coefficient ever reaches a bound,
so the result is a start, from which the primal solver needs a few steps.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.arrays import Floats
from ..._utils.threads import checkpoint
from ..linear.systems import LowRankSystem
from ..problem import Problem, Settings, Start, Unbounded

_MAX_STEPS = 100
_GAP = 1e-8  # relative, at which it is plain which rows belong at a bound
_SHORT_OF_THE_BOUND = 0.995


class _State(NamedTuple):
    """An iterate, or a direction from one."""

    slacks: Floats  # each part's size, then what each capped part lacks of its cap
    prices: Floats  # the multipliers that keep the slacks positive
    weights: Floats  # of the features, then the intercept if there is one
    fitted: Floats

    def moved(self, step: "_State", length: float) -> "_State":
        return _State(*(now + length * change for now, change in zip(self, step, strict=True)))

    def reach(self, step: "_State") -> float:
        """The longest step, up to a whole one, that leaves slacks and prices positive."""
        fastest = min((step.slacks / self.slacks).min(), (step.prices / self.prices).min())
        return 1 / max(1.0, -float(fastest))


class InteriorPoint:
    """Each coefficient is a positive part less a negative one, as far as its box allows them."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        box, features = problem.box, problem.gram.features
        assert box is not None
        assert features is not None
        self.problem, self.features, self.settings = problem, features, settings
        caps = np.array([box.upper, -box.lower])
        side, self.rows = caps.nonzero()
        self.signs, caps = 1.0 - 2 * side, caps[side, self.rows]
        self.gains = self.signs * box.target[self.rows] - box.epsilon
        self.ridge, self.size = box.ridge[self.rows], len(self.rows)
        self.capped = np.isfinite(caps).nonzero()[0]
        self.n_steps, self.is_near = 0, False

        # Sizes and prices start where the slopes of a constant would put them.
        fitted = np.full(len(problem.y), problem.centre)
        with np.errstate(divide="ignore"):
            sizes = np.minimum(caps / 2, problem.scale / self.ridge)
        surplus = self.surplus(sizes, fitted)
        prices = np.maximum(np.append(surplus, -surplus[self.capped]), 0) + problem.scale
        weights = np.append(np.zeros(features.rank), [problem.centre] * problem.fit_intercept)
        self.state = _State(np.append(sizes, (caps - sizes)[self.capped]), prices, weights, fitted)

    def by_row(self, by_part: Floats) -> Floats:
        return np.bincount(self.rows, by_part, len(self.problem.y))

    def by_part(self, by_slack: Floats, cap_sign: float) -> Floats:
        total = by_slack[: self.size].copy()
        total[self.capped] += cap_sign * by_slack[self.size :]
        return total

    def surplus(self, sizes: Floats, fitted: Floats) -> Floats:
        """The dual objective's slope in each part, which the prices must make up for."""
        return self.signs * fitted[self.rows] + self.ridge * sizes - self.gains

    def run(self, max_steps: int) -> Start:
        problem, rank = self.problem, self.features.rank
        infeasibility = 1.0  # the share of the start's violations that is left
        first_gap = 0.0
        while self.n_steps < min(_MAX_STEPS, max_steps):
            checkpoint()
            state = self.state
            # An outlying target adds to the objective, but nothing to what is at stake.
            near = np.clip(state.fitted, problem.y - problem.scale, problem.y + problem.scale)
            cost = problem.cost_weight @ problem.loss.value(problem.y, near)
            objective = cost + state.weights[:rank] @ state.weights[:rank] / 2
            gap = float(state.slacks @ state.prices)
            first_gap = first_gap or gap
            # Where a constant fits every row, the objective falls as fast as the gap.
            gap /= float(objective) + 1e-20 * first_gap
            self.settings.tick(f"gap {gap:.1e}")
            self.is_near = max(gap, infeasibility) <= 1e3 * _GAP
            if max(gap, infeasibility) <= _GAP:
                break
            try:
                step = self.step()
            except Unbounded:  # only rounding can make the system look so
                break
            if not all(np.isfinite(change).all() for change in step):
                break
            length = _SHORT_OF_THE_BOUND * state.reach(step)
            self.state, self.n_steps = state.moved(step, length), self.n_steps + 1
            infeasibility *= 1 - length
        slacks, _, weights, _ = self.state
        coef = self.by_row(self.signs * slacks[: self.size])
        return Start(coef, float(weights[rank:].sum()), weights[:rank])

    def step(self) -> _State:
        """A predictor toward the optimum, then a corrector that keeps away from the bounds."""
        problem, features, state = self.problem, self.features, self.state
        slacks, prices, rank = state.slacks, state.prices, features.rank
        stiffness = self.ridge + self.by_part(prices / slacks, 1)
        curvature = self.by_row(1 / stiffness)
        n_bytes = self.settings.own_bytes
        system = LowRankSystem(features, problem.rows, curvature, problem.fit_intercept, n_bytes)
        surplus = self.surplus(slacks[: self.size], state.fitted)

        def toward(products: Floats) -> _State:
            """The Newton step to these products of slacks and prices."""
            free_change = (self.by_part(products / slacks, -1) - surplus) / stiffness
            coef = self.by_row(self.signs * (slacks[: self.size] + free_change))
            gradient = features.collect(coef, problem.rows) - state.weights[:rank]
            weights = system.divide_weights(
                np.append(gradient, [coef.sum()] * problem.fit_intercept)
            )
            fitted = features.apply(weights[:rank], problem.rows) + weights[rank:].sum()
            change = free_change - self.signs * fitted[self.rows] / stiffness
            change = np.append(change, -change[self.capped])
            return _State(change, (products - prices * change) / slacks - prices, weights, fitted)

        predictor = toward(np.zeros(len(slacks)))
        length = state.reach(predictor)
        ahead, now = state.moved(predictor, length), np.mean(slacks * prices)
        wanted = now * (np.mean(ahead.slacks * ahead.prices) / now) ** 3
        return toward(wanted - length * predictor.slacks * predictor.prices)
