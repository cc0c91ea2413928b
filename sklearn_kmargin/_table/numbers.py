"""A column's entries as float64, with NaN where they are missing."""

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils.arrays import Floats
from .tables import Entries, is_missing

LARGEST = 1e300
# What CSV readers take for a gap, in lower case.
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null"})
TRUTH_VALUES = {"false": 0, "true": 1}
# Values that agree to this share of their size differ by the rounding of a few hundred operations.
ROUNDING = 2.0**-42
_SINGLE_ROUNDING = 2.0**-20
# So many values give a column's quantiles well enough.
_SAMPLE_SIZE = 2**16


def too_large(name: str) -> ValueError:
    return ValueError(
        f"Column {name} of X contains infinity, or a value too large to compute with. "
        "Use NaN for a value that is missing."
    )


def is_gap(value: Any) -> bool:
    """In a column that holds no labels, a word such as "NA" is a gap too."""
    return value.strip().lower() in MISSING_WORDS if isinstance(value, str) else is_missing(value)


def converted(entries: Entries, convert: Callable[[Any], float]) -> Floats:
    numbers = (math.nan if is_gap(value) else convert(value) for value in entries.values)
    return np.fromiter(numbers, np.float64, len(entries.values))


def _number(value: Any) -> float:
    if isinstance(value, str):
        value = TRUTH_VALUES.get(value.strip().lower(), value)
    return float(value)


def as_numbers(entries: Entries) -> Floats:
    name, values = entries.name, entries.values
    if values.dtype.kind == "c" or (
        values.dtype.kind == "O" and any(isinstance(value, complex) for value in values)
    ):
        raise ValueError(f"Complex data not supported, but column {name} of X holds some.")
    try:
        is_plain = values.dtype.kind in "biuf"
        numbers = values.astype(np.float64, copy=False) if is_plain else converted(entries, _number)
    except OverflowError:
        raise too_large(name) from None
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name} of X should hold numbers: {error}. If it holds categories, name it "
            "in categorical_features when fitting."
        ) from None
    if (np.abs(numbers) > LARGEST).any():
        raise too_large(name)
    return numbers


def _seconds(value: Any) -> float:
    value = datetime.time.fromisoformat(value) if isinstance(value, str) else value
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, datetime.timedelta):
        return value.total_seconds() + 1e-9 * getattr(value, "nanoseconds", 0)
    return float(value / np.timedelta64(1, "s"))


def as_seconds(entries: Entries) -> Floats:
    """Durations, and times of the day."""
    if entries.values.dtype.kind == "m":
        return entries.values / np.timedelta64(1, "s")
    try:
        return converted(entries, _seconds)
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {entries.name} of X held durations or times of the day in the fit, but now "
            "holds other text. Convert it, as pandas.to_timedelta does."
        ) from None


def sampled(values: Floats) -> Floats:
    """Of a long column: a random sample, the extremes, and a gap if it has one."""
    if len(values) <= _SAMPLE_SIZE:
        return values
    sample = np.random.default_rng(0).choice(values, _SAMPLE_SIZE)
    return np.r_[sample, np.fmin.reduce(values), np.fmax.reduce(values), values.max()]


def varies(values: Floats) -> bool:
    """Whether these numbers, gaps aside, differ by more than rounding."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    spread, size = high - low, max(-low, high)
    if spread <= 0 or spread > _SINGLE_ROUNDING * size:
        return bool(spread > 0)
    distinct = np.unique(values[~np.isnan(values)])
    is_whole = distinct == distinct.round()
    if is_whole.all() and size <= 2**53:
        return True
    if spread <= ROUNDING * size:
        return False
    # One value, and what float32 has made of it.
    with np.errstate(over="ignore"):
        is_single = (distinct == distinct.astype(np.float32)) & ~is_whole
    return bool(np.sum(~is_single) > 1)
