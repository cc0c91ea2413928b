"""The rules behind gamma="scale"."""

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Matrix, chunks
from .._utils.threads import WORK_PER_CALL
from . import _arrays
from .forms import refuse_negative_values, row_sums

_WORK_PER_CHI_SQUARED_VALUE = 2000


def scale_gamma(X: Matrix, weight: Floats, kernel: str = "rbf") -> float:
    """A gamma that suits the spread of X, with each row counted as often as its weight says.

    It is 1 / (n_features * X.var()), or for "chi2" one over the mean chi-squared distance.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if kernel == "chi2":
            name, spread = "mean chi-squared distance", _mean_chi_squared_distance(X, weight)
        else:
            name, spread = "variance", X.shape[1] * _variance(X, weight)
        gamma = 1 / spread if spread > 0 else 1.0
    vanishes = spread <= 0 and 0 < abs(X).max() < 1e-100
    if vanishes or not (np.isfinite(spread) and np.isfinite(gamma)):
        raise ValueError(
            f'gamma="scale" cannot be computed: the {name} of X overflows or underflows. '
            "Scale the features."
        )
    return float(gamma)


def _variance(X: Matrix, weight: Floats) -> float:
    d = X.shape[1]
    share = weight / (weight.sum() * d)
    if sparse.issparse(X):
        values = X.data.astype(np.float64)
        mean = share @ row_sums(values, X.indptr)
        zeros = d - np.diff(X.indptr)
        return share @ (row_sums((values - mean) ** 2, X.indptr) + zeros * mean**2)
    # Sums about a point inside the data do not cancel, as sums about zero could.
    X = np.ascontiguousarray(X)
    origin = float(np.sort(X[np.argmax(weight)])[d // 2])
    mean, mean_square = _arrays.row_moments(X, origin) @ share
    return mean_square - mean**2


def _mean_chi_squared_distance(X: Matrix, weight: Floats) -> float:
    """The mean over all pairs. A row also pairs with itself, as its copies would."""
    refuse_negative_values(X)
    share = weight[weight > 0] / weight.sum()
    by_column = sparse.csc_array(X if len(share) == len(weight) else X[weight > 0])
    bounds = np.unique(by_column.indptr).astype(np.int64)  # of the columns that are not empty
    total = 0.0
    for part in chunks(len(bounds) - 1, WORK_PER_CALL / _WORK_PER_CHI_SQUARED_VALUE / len(share)):
        starts = bounds[part.start : part.stop + 1]
        entries = slice(starts[0], starts[-1])
        values = by_column.data[entries].astype(np.float64)
        shares = share[by_column.indices[entries]]
        total += _arrays.mean_chi_squared(values, shares, starts - starts[0], len(share))
    return total
