"""How much each row counts in a default score, beyond its sample weight.

All candidates of a search share these factors, or their scores would not compare.
"""

from collections.abc import Sequence

import numpy as np

from .._model import ClassReadout, Targets
from .._utils.arrays import Floats
from ..losses import Loss, Pinball
from .units import cost_power

# A target this many spreads from the centre is gross, if the spread had to leave some out.
_GROSS = 10.0


def is_quantile(loss: Loss) -> bool:
    return any(isinstance(term, Pinball) for term, _ in loss._terms())


def emphasis(own: Targets | None, candidates: Sequence[Targets]) -> Floats | None:
    """`own` is of the estimator as it was given. It decides where the candidates disagree."""
    if not candidates:
        return None
    if isinstance(candidates[0].readout, ClassReadout):
        agree = all(np.array_equal(each.weight, candidates[0].weight) for each in candidates)
        return _class_weights(candidates[0] if agree else own)
    robust = [each for each in candidates if cost_power(each.loss, each.centre, each.scale) <= 1]
    return _without_gross(robust[0]) if robust else None


def _class_weights(targets: Targets | None) -> Floats | None:
    if targets is None or not isinstance(targets.readout, ClassReadout):
        return None
    factors = targets.readout.class_weight[targets.y]
    return _with_unit_mean(factors, targets.sample_weight) if np.ptp(factors) else None


def _without_gross(targets: Targets) -> Floats | None:
    """A robust cost does not try to predict such targets, and their error would be all there is."""
    distance = np.abs(targets.y - targets.centre) / targets.scale
    if np.average(np.minimum(distance, 1e100) ** 2, weights=targets.weight) < 1.01:
        return None  # the spread is the standard deviation
    return _with_unit_mean(distance <= _GROSS, targets.weight)


def _with_unit_mean(factors: Floats, weight: Floats) -> Floats:
    return factors[:, None] / np.average(factors, weights=weight)
