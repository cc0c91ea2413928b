"""How much wider intervals get beyond the horizon at which forecasts were checked."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats
from .._utils.leave_out import LeaveOut

# Over one stretch, a random walk gains three times the variance of its mean error there. A trend
# gains more. And even where no drift was seen, some may come.
_DRIFT_FACTOR, _LEAST_DRIFT = 5.0, 0.1


class Horizon(NamedTuple):
    last_time: float
    checked: float  # how far the forecast of a typical stretch reached
    drift: float  # the variance that each further such span adds, in units of that which was seen

    @classmethod
    def of(cls, times: Floats, leave_out: LeaveOut, correlation: float) -> "Horizon | None":
        """`correlation` is that of the residuals within a stretch."""
        assert leave_out.labels is not None
        is_known = np.isfinite(times)
        times, labels = times[is_known], leave_out.labels[is_known]
        ends = np.array([times[labels == label].max() for label in np.unique(labels)])
        if len(ends) < 2:
            return None
        drift = max(_DRIFT_FACTOR * correlation, _LEAST_DRIFT)
        return cls(float(ends[-1]), float(np.median(np.diff(ends))), drift)

    def widening(self, times: Floats) -> Floats:
        """The factor on the width at these times; 1 where they are unknown."""
        return np.sqrt(1 + self.drift * np.fmax((times - self.last_time) / self.checked - 1, 0))
