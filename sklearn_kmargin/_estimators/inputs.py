"""The caller's X, y and weights as clean arrays. Nothing here writes to them.

Plain arrays skip scikit-learn's general checks, which take longer than a small fit does.
"""

import math
from contextlib import suppress
from numbers import Number, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from .._utils.arrays import Floats, Matrix, Precision
from .dates import counted_in, date_columns

LARGEST_WEIGHT = 1e100


def _is_clean(values: Any, ndim: int) -> bool:
    if type(values) is not np.ndarray or values.ndim != ndim or not values.size:
        return False
    if not (values.dtype in (np.float64, np.float32) and values.flags.aligned):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isfinite(values.sum())


def _refuse_masked(name: str, values: Any) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them, or drop their rows.")


def _holds_float32(X: Any) -> bool:
    """In either byte order, and in the columns of any library's frame."""
    dtypes = getattr(X, "dtypes", ()) if hasattr(X, "columns") else [getattr(X, "dtype", None)]
    return {str(getattr(dtype, "name", dtype)).lower() for dtype in dtypes} == {"float32"}


def check_features(
    estimator: BaseEstimator, X: Any, *, reset: bool, precomputed: bool = False
) -> Matrix:
    """X as a float32 or float64 array or canonical CSR matrix."""
    if _is_clean(X, 2) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if estimator.n_features_in_ == X.shape[1]:
            return X
    if precomputed and sparse.issparse(X):
        raise TypeError("Sparse precomputed kernels cannot be used. Pass X.toarray().")
    _refuse_masked("X", X)
    dates = date_columns(X)
    dtype = np.float32 if _holds_float32(X) else np.float64
    with np.errstate(over="ignore", invalid="ignore"):
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=dtype)
    if dates:
        # New dates are counted in the unit that the fit's dates had.
        if reset:
            estimator._date_types_ = [(j, column.dtype.str) for j, column in dates.items()]
        X = X.copy()
        for j in dates.keys() & (types := dict(getattr(estimator, "_date_types_", ()))).keys():
            X[:, j] = counted_in(dates[j], types[j])
    if precomputed and sparse.issparse(X):  # it was a frame of sparse columns
        X = X.toarray()
    if not sparse.issparse(X):
        return np.require(X, requirements=["ALIGNED", "ENSUREARRAY"])
    if not X.has_canonical_format or X.nnz != len(X.data):
        X = X.copy()
        X.sum_duplicates()
    return X


def is_precomputed(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def check_rows(estimator: BaseEstimator, X: Any, kernel: Any, *, reset: bool) -> Matrix:
    """X in the form that this kernel takes."""
    if callable(kernel) and not sparse.issparse(X):
        return _check_rows_for_callable(estimator, X, reset)
    precomputed = is_precomputed(kernel)
    X = check_features(estimator, X, reset=reset, precomputed=precomputed)
    if precomputed and reset and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, got shape {X.shape}.")
    return X


def _check_rows_for_callable(estimator: BaseEstimator, X: Any, reset: bool) -> Matrix:
    """A user's kernel may compare anything: strings, graphs, series, rows with gaps."""
    _refuse_masked("X", X)
    rows = _as_array(X)
    if not (rows.ndim and rows.size) or (rows.ndim != 2 and hasattr(estimator, "n_features_in_")):
        return check_features(estimator, X, reset=reset)  # for its message
    if rows.ndim == 2:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    dtype: Any = rows.dtype
    if dtype.kind in "biu" and np.can_cast(dtype, np.int64):
        dtype = np.int64  # they may be indices or bits, and narrow ones would overflow
    elif dtype.kind in "uf" or (dtype.kind == "O" and all(isinstance(v, Real) for v in rows.flat)):
        dtype = output_precision(rows)
    return np.require(rows, dtype, ["ALIGNED", "ENSUREARRAY"])


def _as_array(X: Any) -> Matrix:
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    if all(isinstance(row, list | tuple | np.ndarray | Number) for row in X):
        with suppress(ValueError):  # rows of different lengths
            rows = np.asarray(X)
            return np.asarray(X, object) if rows.dtype.kind in "SU" else rows
    return np.fromiter(X, object, len(X))


def output_precision(X: Matrix) -> Precision:
    return np.float32 if X.dtype == np.float32 else np.float64


def _check_y(estimator: BaseEstimator, y: Any, n_rows: int, dtype: Any, ndim: int = 1) -> Floats:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iub"
    if not (is_plain or _is_clean(y, ndim)):
        _refuse_masked("y", y)
        date_columns(y, "y")
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        y = column_or_1d(y, warn=True) if ndim == 1 else y
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(y)} targets."
        )
    return y


def check_labels(estimator: BaseEstimator, y: Any, n_rows: int) -> Floats:
    if hasattr(y, "to_numpy"):
        _refuse_mixed_labels(plain := np.asarray(y))  # scikit-learn would not name y for a gap
        if plain.dtype.kind in "iub":
            y = plain  # scikit-learn would make floats of nullable integers and booleans
    _refuse_mixed_labels(y := _check_y(estimator, y, n_rows, None))
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    return y


def _refuse_mixed_labels(y: Floats) -> None:
    if y.dtype.kind == "O" and len({isinstance(label, str) for label in y.flat}) > 1:
        raise ValueError("y mixes strings with missing values or with labels of another type.")


def check_targets(estimator: BaseEstimator, y: Any, n_rows: int, several: bool = False) -> Floats:
    """A vector; or if `several` are allowed and given, a matrix with a column for each target."""
    shape = (y if hasattr(y, "shape") else np.asarray(y)).shape if several else ()
    ndim = 2 if len(shape) == 2 and shape[1] > 1 else 1
    return np.array(_check_y(estimator, y, n_rows, np.float64, ndim), np.float64, order="C")


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    _refuse_masked("sample_weight", sample_weight)
    try:
        weight = np.asarray(sample_weight)
        weight = weight.astype(np.float64, casting="safe" if weight.dtype.kind == "c" else "unsafe")
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold real numbers: {error}") from None
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weight.shape}.")
    if not np.isfinite(weight).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if weight.min() < 0:
        raise ValueError("sample_weight contains negative values; weights must be at least 0.")
    if weight.max() >= LARGEST_WEIGHT:
        raise ValueError(f"sample_weight must be less than {LARGEST_WEIGHT}, or its sums overflow.")
    if not weight.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")
    return weight
