"""The caller's table, column by column, as numbers or as labels. Nothing here writes to it.

Frames are recognised by what they can do, so that neither pandas nor polars is imported.
"""

import datetime
import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._utils.arrays import Floats, Mask
from .._utils.checks import check_option, warn

# An array, a CSR matrix, or a pandas or polars frame.
Table: TypeAlias = Any

_NUMBERS = (Real, Decimal, np.bool_)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_CATEGORY_TYPES = ("category", "Categorical", "Enum", "dictionary", "interval")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:[ T]|$)")
_LARGEST = 1e300
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Column(NamedTuple):
    name: str
    # Numbers, or for categories the place of each row's label in `labels`. NaN where missing.
    values: Floats
    labels: Floats | None = None  # ascending: all numbers, or all strings
    is_time: bool = False


def is_frame(X: Table) -> bool:
    return all(hasattr(X, name) for name in ("shape", "columns", "dtypes"))


def as_table(X: Any) -> Table:
    """X with two dimensions, rows and columns, and its entries as they were."""
    if is_frame(X):
        if 0 in X.shape:
            raise ValueError(f"X needs at least 1 sample and 1 feature, but has shape {X.shape}.")
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    elif isinstance(X, list | tuple):
        plain = np.asarray(X)
        X = np.asarray(X, object) if plain.dtype.kind in "SU" else plain  # numbers stay numbers
    dtype = np.float64 if sparse.issparse(X) else None
    X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def column_names(X: Table) -> list[str]:
    """How messages refer to the columns."""
    return [repr(name) for name in (X.columns if is_frame(X) else range(X.shape[1]))]


def entries(X: Table, index: int) -> Floats:
    """One column, in an array of numbers, of times, or of objects."""
    if not is_frame(X):
        return X[:, index]
    if not hasattr(X, "iloc"):
        return X.to_series(index).to_numpy()
    series = X.iloc[:, index]
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.dtype.kind == "f":
        return series.to_numpy(np.float64, na_value=np.nan)
    if hasattr(series.dtype, "freq"):  # periods
        return series.dt.to_timestamp().to_numpy()
    return series.astype(object).to_numpy()


def _is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ == "NAType":
        return True
    return isinstance(value, _NUMBERS + _TIMES) and bool(value != value)


def _types(values: Floats) -> set[type]:
    """The types of the entries that are not missing."""
    if values.dtype.kind != "O":
        return {values.dtype.type}
    return {type(value) for value in values if type(value) is str or not _is_missing(value)}


def holds_times(values: Floats) -> bool:
    return any(issubclass(kind, _TIMES) for kind in _types(values))


def _number(value: Any) -> float:
    if _is_missing(value):
        return math.nan
    if not isinstance(value, _TIMES):
        return float(value)
    if isinstance(value, datetime.datetime):
        return (
            (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - _EPOCH
        ).total_seconds()
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    is_moment = isinstance(value, datetime.date | np.datetime64)
    return float(_seconds(np.array(value, "M8[us]" if is_moment else "m8[us]")))


def _seconds(times: Floats) -> Floats:
    elapsed = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return elapsed / np.timedelta64(1, "s")


def as_numbers(values: Floats, name: str) -> Floats:
    """float64, with NaN where missing. Durations are in seconds, and so are dates, from 1970."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name} of X holds some.")
    if values.dtype.kind in "mM":
        return _seconds(values)
    try:
        if values.dtype.kind in "biuf":
            numbers = values.astype(np.float64, copy=False)
        else:
            numbers = np.fromiter(map(_number, values), np.float64, len(values))
    except TypeError as error:
        raise TypeError(f"Column {name} of X cannot be read: {error}.") from None
    except ValueError as error:
        raise ValueError(
            f"Column {name} of X should hold numbers: {error}. If it holds categories, name it "
            "in categorical_features when fitting."
        ) from None
    if (np.abs(numbers) > _LARGEST).any():
        raise ValueError(
            f"Column {name} of X contains infinity, or a value too large to compute with. "
            "Use NaN for a value that is missing."
        )
    return numbers


def as_codes(values: Floats, name: str) -> Floats:
    """Labels that were numbers in the fit. Other text is an unseen label, and so is NaN."""
    if values.dtype.kind in "OU":
        values = np.fromiter(map(_parsed, values), object, len(values))
    return as_numbers(values, name)


def _parsed(value: Any) -> Any:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return math.nan


def _warn_of_unread_text(column: Column) -> None:
    """Numbers and dates that came as text, from a CSV file perhaps, lose their order as labels."""
    if column.labels is None or column.labels.dtype.kind != "O" or len(column.labels) <= 30:
        return
    labels = column.labels[:: 1 + len(column.labels) // 500]
    numbers = np.array([_parsed(label) for label in labels])
    if np.mean(np.isfinite(numbers) & (numbers != numbers.round())) > 0.5:
        kind, cure = "decimal numbers", "Convert it to numbers, with NaN for the rest"
    elif np.mean([bool(_DATE.match(label)) for label in labels]) > 0.5:
        kind, cure = "dates", "Convert it to dates, as pandas.to_datetime does"
    else:
        return
    warn(
        f"Column {column.name} of X holds text, so it is taken as categories, yet most of them "
        f"read as {kind}. {cure}, or name it in categorical_features."
    )


def _text(value: Any) -> str | None:
    if type(value) is str:
        return value
    if _is_missing(value):
        return None
    # A column of integers turns into floats as soon as one entry is missing.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_text(values: Floats) -> Floats:
    """An array of objects: strings, and None where missing."""
    return np.fromiter(map(_text, values), object, len(values))


def _as_categories(values: Floats, name: str) -> Column:
    kinds = _types(values)
    if kinds and all(issubclass(kind, _NUMBERS + _TIMES) for kind in kinds):
        numbers = as_numbers(values, name)
        if not (np.abs(numbers) > 2**53).any():  # larger codes would run together
            labels = np.unique(numbers[~np.isnan(numbers)])
            return Column(
                name, np.where(np.isnan(numbers), np.nan, labels.searchsorted(numbers)), labels
            )
    text = as_text(values)
    labels = np.array(sorted(set(text) - {None}), object)
    places = dict(zip(labels, range(len(labels)), strict=True))
    return Column(name, np.array([places.get(label, np.nan) for label in text], float), labels)


def _holds_categories(X: Table, index: int, values: Floats) -> bool:
    if is_frame(X):
        dtype = X.dtypes.iloc[index] if hasattr(X, "iloc") else X.to_series(index).dtype
        if str(dtype).startswith(_CATEGORY_TYPES):
            return True
    kinds = _types(values)
    return not kinds or any(issubclass(kind, str | bytes) for kind in kinds)


def categorical_mask(X: Table, categorical_features: Any) -> Mask | None:
    """The columns that the caller declared categorical; None if their types are to decide."""
    n_columns = X.shape[1]
    if isinstance(categorical_features, str):
        also = "None, or a list of names, indices or booleans"
        check_option("categorical_features", categorical_features, ("from_dtype",), also)
        return None
    given = np.asarray([] if categorical_features is None else categorical_features)
    mask = np.zeros(n_columns, bool)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biuUO"):
        raise ValueError(
            "categorical_features must be a list of names, indices or booleans, got "
            f"{categorical_features!r}."
        )
    if given.dtype.kind == "b":
        if len(given) != n_columns:
            raise ValueError(
                f"categorical_features has {len(given)} booleans, but X has {n_columns} columns."
            )
        return given
    by_name = given.dtype.kind in "UO"
    known = (list(X.columns) if is_frame(X) else []) if by_name else range(n_columns)
    for key in given.tolist():
        if key not in known:
            raise ValueError(f"categorical_features lists {key!r}, which is not a column of X.")
        mask[known.index(key)] = True
    return mask


def read_columns(X: Table, declared: Mask | None) -> list[Column]:
    X, columns = X.toarray() if sparse.issparse(X) else X, []
    for index, name in enumerate(column_names(X)):
        values = entries(X, index)
        if values.ndim != 1:
            raise TypeError(f"Column {name} of X holds several values in each row.")
        if _holds_categories(X, index, values) if declared is None else declared[index]:
            columns.append(_as_categories(values, name))
            if declared is None:
                _warn_of_unread_text(columns[-1])
        else:
            columns.append(Column(name, as_numbers(values, name), None, holds_times(values)))
    return columns
