"""How much each row and each target count in a default score, beyond the sample weights.

All candidates of a search share one emphasis, or their scores would not compare.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._model import ClassReadout, Targets
from .._model.several import ColumnLosses
from .._utils.arrays import Floats, Indices
from ..losses import Loss
from .units import cost_power, cost_unit

# A target this many spreads from the centre is gross.
_GROSS = 10.0


class Emphasis(NamedTuple):
    class_factors: dict[Any, float] | None = None  # with a mean of 1 over the rows
    unit: Any = 1.0  # the spread of each of several targets
    bulk: tuple[Any, Any] = (-np.inf, np.inf)  # the targets that are not gross

    @classmethod
    def of(cls, own: Targets | None, candidates: Sequence[Targets]) -> "Emphasis":
        """`own` is of the estimator as given. Its class weights count if the candidates' differ."""
        if not candidates:
            return cls()
        first = candidates[0]
        if isinstance(first.readout, ClassReadout):
            agree = all(np.array_equal(each.weight, first.weight) for each in candidates)
            return cls(_class_factors(first if agree else own))
        unit = first.scale if first.columns else 1.0
        if not any(_is_robust(each) for each in candidates):
            return cls(unit=unit)
        reach = _GROSS * first.scale
        return cls(None, unit, (first.centre - reach, first.centre + reach))

    def in_sample(self, y: Floats, rows: Indices) -> "Emphasis":
        """For a sample that holds more than their share of the rare classes."""
        if self.class_factors is None:
            return self
        in_all, in_part = Counter(y.tolist()), Counter(y[rows].tolist())
        factors = {
            label: factor * in_all[label] / len(y) * len(rows) / max(in_part[label], 1)
            for label, factor in self.class_factors.items()
        }
        return self._replace(class_factors=factors)

    def squares(self, y: Floats, values: Floats) -> Floats:
        """A robust cost does not try to meet gross targets, whose squares would be all there is."""
        is_gross = (y < self.bulk[0]) | (y > self.bulk[1])
        return (np.where(is_gross, 0.0, y - values) / self.unit) ** 2

    def costs(self, loss: Loss, y: Floats, values: Floats) -> Floats:
        """A gross target keeps its pull, but not the constant that it adds to every score."""
        costs = loss.value(y.clip(*self.bulk), values)
        if not isinstance(loss, ColumnLosses):
            return costs
        bends = [
            cost_unit(one, 0.0, unit) for one, unit in zip(loss.losses, self.unit, strict=True)
        ]
        return costs / (np.array(bends) * self.unit**2)

    def by_class(self, labels: Floats) -> Floats | float:
        if (factors := self.class_factors) is None:
            return 1.0
        return np.array([factors[label] for label in labels.tolist()])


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
