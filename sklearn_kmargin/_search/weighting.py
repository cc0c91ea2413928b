"""How much each row and each target count in a default score, beyond the sample weights.

All candidates of a search share one weighting, or their scores would not compare.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._model import ClassReadout, Targets
from .._model.several import ColumnLosses
from .._utils.arrays import Floats, Indices
from ..losses import Loss
from ..losses._links import Link
from .units import cost_power, cost_unit

# A target this many spreads from the centre is an outlier.
_OUTLIER_SPREADS = 10.0


class Weighting(NamedTuple):
    class_factors: dict[Any, float] | None = None  # with a mean of 1 over the rows
    unit: Any = 1.0  # the spread of each of several targets, or the root of its mean deviance
    bulk: tuple[Any, Any] = (-np.inf, np.inf)  # the targets that are no outliers
    deviance: Loss | None = None  # takes the place of squares if all candidates have the log link

    @classmethod
    def of(cls, own: Targets | None, candidates: Sequence[Targets]) -> "Weighting":
        """`own` is of the estimator as given. It decides where the candidates differ."""
        if not candidates:
            return cls()
        first = candidates[0]
        if isinstance(first.readout, ClassReadout):
            agree = all(np.array_equal(each.weight, first.weight) for each in candidates)
            return cls(_class_factors(first if agree else own))
        if not (plain := [each for each in candidates if not _has_log_link(each)]):
            return _of_deviance(
                own if own and len(candidates) > 1 and _has_log_link(own) else first
            )
        unit = plain[0].scale if first.columns else 1.0
        if not any(_is_robust(each) for each in plain):
            return cls(unit=unit)
        reach = _OUTLIER_SPREADS * plain[0].scale
        return cls(None, unit, (plain[0].centre - reach, plain[0].centre + reach))

    def in_sample(self, y: Floats, rows: Indices) -> "Weighting":
        """For a sample that holds more than their share of the rare classes."""
        if self.class_factors is None:
            return self
        in_all, in_part = Counter(y.tolist()), Counter(y[rows].tolist())
        factors = {
            label: factor * in_all[label] / len(y) * len(rows) / max(in_part[label], 1)
            for label, factor in self.class_factors.items()
        }
        return self._replace(class_factors=factors)

    def squares(self, y: Floats, predictions: Floats) -> Floats:
        """Or deviances. A robust cost does not try to meet outliers, whose squares would be all."""
        if self.deviance is not None:
            return 2 * self.deviance.value(y, Link.LOG.to_raw(predictions)) / self.unit**2
        is_outlier = (y < self.bulk[0]) | (y > self.bulk[1])
        return (np.where(is_outlier, 0.0, y - predictions) / self.unit) ** 2

    def costs(self, loss: Loss, y: Floats, predictions: Floats) -> Floats:
        """An outlier keeps its gradient, but not the constant that it adds to every score."""
        costs = loss.value(y.clip(*self.bulk), loss._link.to_raw(predictions))
        if not isinstance(loss, ColumnLosses) or loss._link is Link.LOG:
            return costs / self.unit**2
        curvatures = [
            cost_unit(one, 0.0, unit) for one, unit in zip(loss.losses, self.unit, strict=True)
        ]
        return costs / (np.array(curvatures) * self.unit**2)

    def by_class(self, labels: Floats) -> Floats | float:
        if (factors := self.class_factors) is None:
            return 1.0
        return np.array([factors[label] for label in labels.tolist()])


def _has_log_link(targets: Targets) -> bool:
    return targets.loss._link is Link.LOG


def _of_deviance(targets: Targets) -> Weighting:
    if not targets.columns:
        return Weighting(deviance=targets.loss)
    constant = targets.loss.value(targets.y[targets.live], targets.centre)
    unit = np.sqrt(2 * np.average(constant, axis=0, weights=targets.weight[targets.live]))
    return Weighting(unit=np.where(unit > 0, unit, 1.0), deviance=targets.loss)


def _is_robust(targets: Targets) -> bool:
    one = (targets.columns or [targets])[0]
    return cost_power(one.loss, one.centre, one.scale) <= 1


def _class_factors(targets: Targets | None) -> dict[Any, float] | None:
    if targets is None or not isinstance(readout := targets.readout, ClassReadout):
        return None
    if not np.ptp(readout.class_weight):
        return None
    factors = readout.class_weight * (targets.sample_weight.sum() / targets.weight.sum())
    return dict(zip(readout.classes.tolist(), factors.tolist(), strict=True))
