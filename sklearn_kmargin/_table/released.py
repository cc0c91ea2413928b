"""The two steps that release 0.2 saved beside scikit-learn's. Their parameters are their state."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from .._utils.arrays import Floats
from .._utils.docstrings import fill_docstring
from .._utils.saving import Saved, keep_arguments, public
from .dates import as_clock_times
from .numbers import as_numbers, as_seconds
from .tables import Entries, as_table, is_missing


def _numbers(entries: Entries) -> Floats:
    forms = entries.forms()
    if "date" in forms or entries.values.dtype.kind == "M":
        return as_clock_times(entries, zone=0.0)
    is_duration = "duration" in forms or entries.values.dtype.kind == "m"
    return as_seconds(entries) if is_duration else as_numbers(entries)


def _code(value: Any) -> Any:
    """Of a label that was a number in the fit. Other text is an unseen label, and so is NaN."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return np.nan


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return str(value)
    if is_missing(value):
        return None
    # A column of integers turns into floats as soon as one entry is missing.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class _ColumnwiseStep(Saved, TransformerMixin, BaseEstimator):
    names: Sequence[str] | None

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Note the number of columns; there is nothing else to learn.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            This transformer.
        """
        self.n_features_in_ = as_table(X).shape[1]
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Floats:
        """The names of the columns, which stay as they are.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Their names; by default ``x0``, ``x1`` and so on.

        Returns
        -------
        ndarray of str
            One for each column.
        """
        if input_features is None:
            input_features = [f"x{index}" for index in range(self.n_features_in_)]
        return np.asarray(input_features, object)

    def _columns(self, X: Any) -> Iterator[Entries]:
        table = as_table(X)
        for index in range(table.shape[1] if self.names is None else len(self.names)):
            entries = table.entries(index)
            yield entries if self.names is None else entries._replace(name=self.names[index])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


@public("sklearn_kmargin.preprocessing")
@fill_docstring()
class NumberScaler(_ColumnwiseStep):
    """Read numbers, booleans, dates and durations as float64, and shift, bend and scale them.

    With ``u = (x - centre) / width``, replaced by ``arcsinh(u)`` if `bent`, the result is
    ``clip((u - offset) * factor, -limit, limit)``. Times are read as seconds, dates from 1970 in
    UTC, and a missing value becomes NaN.

    Parameters
    ----------
    centre, width, offset, factor : float or ndarray of shape (n_features,)
        The terms of the formula.
    bent : bool, default=False
        Whether to take the inverse hyperbolic sine, which is a logarithm far from the centre.
    limit : float, default=inf
        The largest magnitude of a result.
    is_time : ndarray of bool, default=None
        Which columns must hold times. The others then must not.
    names : list of str, default=None
        How error messages refer to the columns.
    """

    def __init__(
        self,
        centre: Any = 0.0,
        width: Any = 1.0,
        offset: Any = 0.0,
        factor: Any = 1.0,
        *,
        bent: bool = False,
        limit: float = np.inf,
        is_time: Floats | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def transform(self, X: Any) -> Floats:
        """Apply the formula.

        <table_rows>

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            float64.
        """
        X = as_table(X)
        out = np.empty(X.shape, order="F")
        for index, entries in enumerate(self._columns(X)):
            out[:, index] = _numbers(entries)
            has_times = bool(entries.forms() & {"date", "duration"})
            is_changed = self.is_time is not None and self.is_time[index] != has_times
            if is_changed and not np.isnan(out[:, index]).all():
                now, then = ("times", "numbers") if has_times else ("numbers", "times")
                raise ValueError(
                    f"Column {entries.name} of X holds {now}, but held {then} in the fit."
                )
        with np.errstate(over="ignore"):
            out = (out - self.centre) / self.width
            out = ((np.arcsinh(out) if self.bent else out) - self.offset) * self.factor
        return out.clip(-self.limit, self.limit, out=out)


@public("sklearn_kmargin.preprocessing")
@fill_docstring()
class CategoryReader(_ColumnwiseStep):
    """Bring categories from any library's column types to one form, which encoders can compare.

    Parameters
    ----------
    text : bool, default=True
        Whether labels become strings, with None where missing, or float64, with NaN.
    names : list of str, default=None
        How error messages refer to the columns.
    """

    def __init__(self, text: bool = True, *, names: Sequence[str] | None = None) -> None:
        self.text = text
        self.names = names

    def transform(self, X: Any) -> Floats:
        """Read the labels.

        <table_rows>

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Of objects if `text`, else float64.
        """
        return np.column_stack([self._read(entries) for entries in self._columns(X)])

    def _read(self, entries: Entries) -> Floats:
        values = entries.values
        if self.text:
            return np.fromiter(map(_text, values), object, len(values))
        if values.dtype.kind in "OU":
            entries = entries._replace(values=np.fromiter(map(_code, values), object, len(values)))
        return _numbers(entries)
