"""The two steps of a preprocessor that scikit-learn lacks. Their parameters are their state."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from .._utils.arrays import Floats
from .._utils.saving import Saved, public
from .columns import (
    Table,
    as_codes,
    as_numbers,
    as_table,
    as_text,
    column_names,
    entries,
    holds_times,
)


class _ColumnwiseStep(Saved, TransformerMixin, BaseEstimator):
    names: Sequence[str] | None

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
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

    def _columns(self, X: Table) -> Iterator[tuple[Floats, str]]:
        X = X.toarray() if sparse.issparse(X) else X
        for index, name in enumerate(column_names(X) if self.names is None else self.names):
            yield entries(X, index), name

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


@public("sklearn_kmargin.preprocessing")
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
        self.centre = centre
        self.width = width
        self.offset = offset
        self.factor = factor
        self.bent = bent
        self.limit = limit
        self.is_time = is_time
        self.names = names

    def transform(self, X: Table) -> Floats:
        """Apply the formula.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            float64.
        """
        X = as_table(X)
        out = np.empty(X.shape, order="F")
        for index, (values, name) in enumerate(self._columns(X)):
            out[:, index] = as_numbers(values, name)
            is_changed = self.is_time is not None and self.is_time[index] != holds_times(values)
            if is_changed and not np.isnan(out[:, index]).all():
                now, then = ("times", "numbers") if holds_times(values) else ("numbers", "times")
                raise ValueError(f"Column {name} of X holds {now}, but held {then} in the fit.")
        out -= self.centre
        with np.errstate(over="ignore"):
            out /= self.width
        if self.bent:
            np.arcsinh(out, out=out)
        out -= self.offset
        with np.errstate(over="ignore"):
            out *= self.factor
        return out.clip(-self.limit, self.limit, out=out)


@public("sklearn_kmargin.preprocessing")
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

    def transform(self, X: Table) -> Floats:
        """Read the labels.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Of objects if `text`, else float64.
        """
        columns = self._columns(as_table(X))
        return np.column_stack(
            [as_text(values) if self.text else as_codes(values, name) for values, name in columns]
        )
