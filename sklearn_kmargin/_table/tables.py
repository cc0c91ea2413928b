"""Arrays, sparse matrices and any library's frames behind one interface."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._utils.arrays import Floats, Indices

# The column types that every library can turn into a NumPy array of numbers.
_INTEGERS = {nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64}
_PLAIN = _INTEGERS | {nw.Float32, nw.Float64}
# By name, since pandas need not be installed.
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_NUMBERS = (Number, Decimal, np.bool_)
_DATES = (datetime.date, np.datetime64)
_DURATIONS = (datetime.time, datetime.timedelta, np.timedelta64)
_COLLECTIONS = (list, tuple, set, dict, np.ndarray)
_FORMS = {"M": "date", "m": "duration", "U": "label", "S": "label", "T": "label"}


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value  # a CSV file cannot tell an empty string from a gap
    if type(value).__name__ in _MISSING_TYPES:
        return True
    return isinstance(value, (*_NUMBERS, np.datetime64)) and bool(value != value)


def form_of(kind: type) -> str:
    """What an entry of this type is: "number", "date", "duration" or "label"."""
    if issubclass(kind, _DATES) or kind.__name__ == "Period":
        return "date"
    if issubclass(kind, _DURATIONS):
        return "duration"
    return "number" if issubclass(kind, _NUMBERS) else "label"


class Entries(NamedTuple):
    """One column, as the caller holds it."""

    name: str  # as messages give it
    values: Floats  # numbers, times or objects
    # If times have a zone: its name, and one of them as an object. `values` is then in UTC.
    zone: tuple[str, datetime.datetime] | None = None

    def forms(self) -> set[str]:
        """The forms of the entries that are not missing."""
        values = self.values
        if values.dtype.kind != "O":
            is_empty = values.dtype.kind in "fmM" and np.isnan(values).all()
            return set() if is_empty else {_FORMS.get(values.dtype.kind, "number")}
        kinds = {kind for kind in set(map(type, values)) if kind.__name__ not in _MISSING_TYPES}
        if nested := [kind.__name__ for kind in kinds if issubclass(kind, _COLLECTIONS)]:
            raise TypeError(
                f"Column {self.name} of X holds a {nested[0]} in one row, but each entry of the "
                "argument must be a string, a date or a number. Give each value its own column."
            )
        return {
            form_of(kind)
            for kind in kinds
            if any(type(value) is kind and not is_missing(value) for value in values)
        }


class Table:
    """The caller's rows: an array, a CSR matrix, or a narwhals frame."""

    def __init__(self, data: Any) -> None:
        self.data, self.is_frame = data, isinstance(data, nw.DataFrame)
        self.shape: tuple[int, int] = data.shape
        self._keys = data.columns if self.is_frame else range(self.shape[1])
        is_text = {isinstance(key, str) for key in self._keys} if self.is_frame else {False}
        if len(is_text) > 1:
            raise TypeError(
                "Feature names are only supported if all input features have string names, but "
                "only some of X's do. Convert them all, as with X.columns = X.columns.astype(str)."
            )
        self.names = np.array(self._keys, object) if True in is_text else None

    @property
    def native(self) -> Any:
        return self.data.to_native() if self.is_frame else self.data

    def take(self, rows: Indices) -> "Table":
        return Table(self.data[rows])

    def name(self, position: int) -> str:
        """How messages refer to a column."""
        key = self._keys[position]
        return repr(str(key) if isinstance(key, str) else key)

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.data.schema.dtypes()

    @cached_property
    def _array(self) -> Floats:
        return self.data.toarray() if sparse.issparse(self.data) else self.data

    def is_categorical(self, position: int) -> bool:
        return self.is_frame and isinstance(self._dtypes[position], nw.Categorical | nw.Enum)

    def is_single_precision(self, position: int) -> bool:
        if self.is_frame:
            return bool(self._dtypes[position] == nw.Float32)
        return bool(self.data.dtype == np.float32)

    def plain_numbers(self, positions: Sequence[int]) -> tuple[list[int], Floats]:
        """Those of these ascending columns that can be had in one piece, and their numbers."""
        if self.is_frame:
            found = [each for each in positions if type(self._dtypes[each]) in _PLAIN]
        else:
            found = list(positions) if self._array.dtype.kind in "biuf" else []
        if found:
            data: Any = self.data if self.is_frame else self._array
            block = data if len(found) == self.shape[1] else data[:, found]
            block = block.to_numpy() if self.is_frame else block
            if block.dtype.kind != "O":  # as pandas gives for its nullable types
                return found, block.astype(np.float64, copy=False)
        return [], np.empty((self.shape[0], 0))

    def entries(self, position: int) -> Entries:
        name = self.name(position)
        if not self.is_frame:
            return Entries(name, self._array[:, position])
        series, dtype = self.data.get_column(self._keys[position]), self._dtypes[position]
        if isinstance(dtype, nw.Datetime) and dtype.time_zone and len(known := series.drop_nulls()):
            return Entries(name, series.to_numpy(), (dtype.time_zone, known.item(0)))
        if type(dtype) in _PLAIN or isinstance(dtype, nw.Datetime | nw.Duration | nw.Boolean):
            values = series.to_numpy()
            # A gap turns integers into floats, in which long codes would run together.
            is_rounded = type(dtype) in _INTEGERS and values.dtype.kind == "f"
            if not (is_rounded and (np.abs(values) >= 2**53).any()):
                return Entries(name, values)
        return Entries(name, np.fromiter(series.to_list(), object, self.shape[0]))


def as_table(X: Any) -> Table:
    """X with two dimensions, rows and columns, and its entries as they were."""
    if isinstance(X, Table):
        return X
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        X = arrow.table(X)
    X = nw.from_native(X, pass_through=True)
    if isinstance(X, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Compute it first, as polars does with collect().")
    if isinstance(X, nw.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"X needs at least 1 sample and 1 feature, but has shape {X.shape}.")
        return Table(X)
    first = X[0] if isinstance(X, list | tuple) and X else X
    if isinstance(first, dict) and not sparse.issparse(first):
        raise TypeError(
            "X must be an array or a frame, not dicts. Make a frame of them, as "
            "pandas.DataFrame([row]) does for one row."
        )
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
    return Table(X)
