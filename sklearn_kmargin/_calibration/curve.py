"""A rising, piecewise linear curve that corrects log-odds or log-probabilities.

The squared hinge estimates 2p - 1, which no sigmoid turns into p. The curve bends where the
left-out rows call for it, and on few rows it stays near the identity, which keeps the sigmoid.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._utils.arrays import Floats, Indices, spaced
from .._utils.leave_out import LeaveOut
from .conformal import design_effect
from .scores import log_probabilities

_N_PIECES = 8
_SLOPES = (0.05, 8.0)
# Log-probabilities below this are verdicts, such as on a class's only row, and not estimates.
_CERTAIN = -25.0
_MOST_VALUES, _LEAST_ROWS = 100_000, 1000
# Penalties, in rows: on the mean log slope, on each change of the log slope, and on the offset.
_LEVEL_PRIOR, _BEND_PRIOR, _OFFSET_PRIOR = 2.0, 8.0, 2.0


class Curve(NamedTuple):
    """The slopes hold below, between and above the knots. The first piece is `offset` at 0."""

    knots: Floats
    slopes: Floats
    offset: float

    def scores(self, scores: Floats) -> Floats:
        scores = scores.astype(np.float64, copy=False)
        bent = self.offset + self.slopes[0] * scores
        for knot, bend in zip(self.knots, np.diff(self.slopes), strict=True):
            bent += bend * np.maximum(scores - knot, 0)
        return bent if scores.ndim == 1 else log_softmax(bent, axis=1)


def _knots(scores: Floats, own: Floats) -> Floats:
    """Of many classes most are out of the question, so only a row's own and best two count."""
    if scores.ndim == 2:
        scores = np.append(own, np.partition(scores, -2, axis=1)[:, -2:]).clip(min=_CERTAIN / 2)
    return np.unique(np.quantile(scores, np.arange(1, _N_PIECES) / _N_PIECES))


def fit_curve(scores: Floats, labels: Indices, weight: Floats, leave_out: LeaveOut) -> Curve:
    own = log_probabilities(scores)[np.arange(len(labels)), labels]
    rows = (own > _CERTAIN).nonzero()[0]
    if not len(rows):
        return Curve(np.empty(0), np.ones(1), 0.0)
    # Evenly through each class, so that no order of the rows can make the sample lopsided.
    rows = rows[labels[rows].argsort(kind="stable")]
    rows = rows[spaced(len(rows), max(_LEAST_ROWS, _MOST_VALUES // scores[0].size))]
    scores, labels, weight = scores[rows].astype(np.float64), labels[rows], weight[rows]
    weight = weight / weight.mean() / design_effect(own[rows], leave_out.take(rows))
    knots = _knots(scores, own[rows])
    lows, highs = np.append(-np.inf, knots), np.append(knots, np.inf)
    at_zero = np.clip(0, lows, highs)
    pieces = scores[..., None].clip(lows, highs) - at_zero
    if scores.ndim == 1:
        pieces = np.stack([0 * pieces, pieces], axis=1)
    is_own = labels[:, None] == np.arange(pieces.shape[1])
    shifted = np.array([0.0, 1.0]) if scores.ndim == 1 else np.zeros(pieces.shape[1])

    def cost(parameters: Floats) -> tuple[float, Floats]:
        logs, offset = parameters[:-1], parameters[-1]
        chances = log_softmax(pieces @ np.exp(logs) + offset * shifted, axis=1)
        misses = weight[:, None] * (np.exp(chances) - is_own)
        level, bends = logs.mean(), np.diff(logs)
        prior = _LEVEL_PRIOR * level**2 + _BEND_PRIOR * bends @ bends + _OFFSET_PRIOR * offset**2
        by_logs = np.exp(logs) * np.tensordot(misses, pieces) + 2 * _LEVEL_PRIOR * level / len(logs)
        by_logs -= 2 * _BEND_PRIOR * np.diff(bends, prepend=0, append=0)
        by_offset = misses.sum(axis=0) @ shifted + 2 * _OFFSET_PRIOR * offset
        return prior - weight @ chances[is_own], np.append(by_logs, by_offset)

    bounds = [tuple(np.log(_SLOPES))] * len(lows) + [(None, None)]
    found = minimize(cost, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    slopes = np.exp(found[:-1])
    if scores.ndim == 2:  # however flat the curve, a class without weight must stay impossible
        knots, slopes = np.append(_CERTAIN, knots), np.append(_SLOPES[1] / 2, slopes)
    return Curve(knots, slopes, float(found[-1] - np.diff(slopes) @ np.maximum(-knots, 0)))
