"""Dates and durations as numbers. NumPy would count them in any unit, and NaT as -9e18."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._utils.arrays import Floats


def _is_temporal(dtype: Any) -> bool:
    if hasattr(dtype, "is_temporal"):
        return dtype.is_temporal()
    return getattr(dtype, "kind", "") in ("m", "M")


def date_columns(X: Any, name: str = "X") -> dict[int, Floats]:
    """The columns of dates or durations in a table or a vector, by position. NaT is refused."""
    if hasattr(X, "columns"):
        dtypes = enumerate(getattr(X, "dtypes", ()))
        series = {j: _safe_indexing(X, j, axis=1) for j, dtype in dtypes if _is_temporal(dtype)}
        # For a time zone, pandas gives datetime64 only through `values`.
        columns = {j: np.asarray(getattr(each, "values", each)) for j, each in series.items()}
    elif isinstance(X, list | tuple) and np.asarray(X[:1], object).size:
        is_dated = isinstance(np.asarray(X[:1], object).flat[0], np.datetime64 | np.timedelta64)
        return date_columns(np.asarray(X), name) if is_dated else {}
    elif hasattr(X, "dtype") and _is_temporal(X.dtype):
        columns = dict(enumerate(np.asarray(getattr(X, "values", X)).reshape(len(X), -1).T))
    else:
        return {}
    columns = {j: column for j, column in columns.items() if column.dtype.kind in "mM"}
    for j, column in columns.items():
        if np.isnat(column).any():
            raise ValueError(f"Input {name} contains NaT, a missing date, in column {j}.")
    return columns


def counted_in(column: Floats, dtype: str) -> Floats:
    """The column as a number of the time steps of `dtype`."""
    # Months differ in length, so only the calendar can count them.
    if np.datetime_data(np.dtype(dtype))[0] in "YM":
        return column.astype(dtype).astype(np.float64)
    if np.datetime_data(column.dtype)[0] in "YM":
        column = column.astype(f"{column.dtype.kind}8[D]")
    own, wanted = (np.ones(1, "m" + each[2:]) for each in (column.dtype.str, dtype))
    return column.astype(np.float64) * (own / wanted)
