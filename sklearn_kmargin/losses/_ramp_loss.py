"""The base of the built-in costs that are sums of ramps."""

import numpy as np
from numpy.typing import ArrayLike

from .._utils.arrays import Floats
from . import _ramps
from ._base import Loss, as_vectors
from ._forms import Ramp


class RampLoss(Loss):
    """A built-in cost: its ramps give its value and derivatives."""

    def _ramps(self) -> list[Ramp] | None:
        return self._own_ramps()

    def _own_ramps(self) -> list[Ramp]:
        raise TypeError(f"{type(self).__name__} has no ramps.")

    def _table(self) -> Floats:
        self._check_parameters()
        return np.array(self._own_ramps(), dtype=np.float64)

    def value(self, y: ArrayLike, t: ArrayLike) -> Floats:
        y, t, shape = as_vectors(y, t)
        return _ramps.value(self._table(), y, t).reshape(shape)

    def derivative(self, y: ArrayLike, t: ArrayLike) -> Floats:
        y, t, shape = as_vectors(y, t)
        return _ramps.slopes(self._table(), y, t).reshape(shape)

    def curvature(self, y: ArrayLike, t: ArrayLike) -> Floats:
        y, t, shape = as_vectors(y, t)
        return _ramps.derivatives(self._table(), y, t)[1].reshape(shape)
