"""An alias of `_calibration.sigmoids`."""

from importlib import import_module

_moved = import_module("sklearn_kmargin._calibration.sigmoids")
calibrate, without_recoil = _moved.calibrate, _moved.without_recoil
