"""Checks of single parameters, with messages that name them."""

import math
import sys
import warnings
from collections.abc import Collection
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

# A warning that is held back as a value, until a caller decides how to report it.
Note: TypeAlias = tuple[str, type[Warning]]
# While this is set, our warnings go here. The warnings module is not safe on several threads.
note_sink: ContextVar[list[Note] | None] = ContextVar("note_sink", default=None)

_PACKAGE = str(Path(__file__).parents[1])


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    integer: bool = False,
) -> None:
    """Raise unless `value` is a finite number in range."""
    if type(value) is not int and (integer or type(value) is not float):  # the ABCs are slow
        is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
        if not is_number:
            kind = "an integer" if integer else "a number"
            raise TypeError(f"{name} must be {kind}, got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value!r}.")
    if above is not None and value <= above:
        raise ValueError(f"{name} must be greater than {above}, got {value!r}.")
    if at_least is not None and value < at_least:
        raise ValueError(f"{name} must be at least {at_least}, got {value!r}.")
    if below is not None and value >= below:
        raise ValueError(f"{name} must be less than {below}, got {value!r}.")
    if at_most is not None and value > at_most:
        raise ValueError(f"{name} must be at most {at_most}, got {value!r}.")


def check_option(name: str, value: Any, options: Collection[str | None], also: str = "") -> None:
    """Raise unless `value` is one of `options`; `also` describes what else is allowed."""
    if not (value is None or isinstance(value, str)) or value not in options:
        listed = ", ".join(map(repr, options)) + (f", or {also}" if also else "")
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}.")


def check_verbose(value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        check_number("verbose", value, at_least=0, integer=True)


class _Fittable(Protocol):
    def __sklearn_is_fitted__(self) -> bool: ...


def check_fitted(estimator: _Fittable) -> None:
    """scikit-learn's check reads the tags, which takes longer than predicting a row."""
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    if (notes := note_sink.get()) is not None:
        notes.append((message, category))
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
