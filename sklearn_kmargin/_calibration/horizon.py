"""How much wider intervals get beyond the horizon at which forecasts were checked."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats
from .._utils.leave_out import LeaveOut


class Horizon(NamedTuple):
    last_time: float
    checked: float  # how far the forecast of a typical stretch reached

    @classmethod
    def of(cls, times: Floats, leave_out: LeaveOut) -> "Horizon | None":
        assert leave_out.labels is not None
        is_known = np.isfinite(times)
        times, labels = times[is_known], leave_out.labels[is_known]
        ends = np.array([times[labels == label].max() for label in np.unique(labels)])
        if len(ends) < 2:
            return None
        return cls(float(ends[-1]), float(np.median(np.diff(ends))))

    def widening(self, times: Floats) -> Floats:
        """The errors of a random walk grow with the root of the horizon."""
        return np.sqrt(np.fmax((times - self.last_time) / self.checked, 1))
