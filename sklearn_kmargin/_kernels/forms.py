"""Each built-in kernel in the form that the tiles compute, which tiles.h describes."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Floats, Indices, Matrix, row_squares

# The enums of tiles.h.
DOT, MANHATTAN, SQUARED_DISTANCE, CHI_SQUARED = range(4)
IDENTITY, EXP2, POWER, TANH, MATERN12, MATERN32, MATERN52 = range(7)

_LN_2 = math.log(2)


class Form(NamedTuple):
    """The sum of `metric` over the features is multiplied by `rate * gamma`, then linked."""

    metric: int
    link: int
    rate: float = 1.0
    # How strongly an error in that sum changes the kernel's value, relative to the rbf kernel.
    steepness: float = 1.0
    has_unit_rows: bool = False

    @property
    def decays(self) -> bool:
        """Whether the kernel is 1 for equal rows, and falls to 0 with their distance."""
        return self.link in (EXP2, MATERN12, MATERN32, MATERN52)

    @property
    def is_radial(self) -> bool:
        """Whether it depends on the Euclidean distance alone."""
        return self.decays and self.metric == DOT

    @property
    def ignores_shifts(self) -> bool:
        """Whether adding a constant to a column leaves the kernel as it was."""
        return self.decays and self.metric != CHI_SQUARED

    @property
    def is_dot_product(self) -> bool:
        return self.metric == DOT and self.link == IDENTITY


# For a radial kernel, the sum is x.z - |x|^2/2 - |z|^2/2, or minus half the squared distance.
# The rates also turn powers of e into powers of 2, which are cheaper.
FORMS = {
    "rbf": Form(DOT, EXP2, 2 / _LN_2),
    "laplacian": Form(MANHATTAN, EXP2, 1 / _LN_2),
    "matern12": Form(DOT, MATERN12, 4 / _LN_2**2),
    "matern32": Form(DOT, MATERN32, 12 / _LN_2**2, _LN_2 / 2),
    "matern52": Form(DOT, MATERN52, 20 / _LN_2**2, _LN_2 / 6),
    "chi2": Form(CHI_SQUARED, EXP2, 1 / _LN_2),
    "additive_chi2": Form(CHI_SQUARED, IDENTITY),
    "cosine": Form(DOT, IDENTITY, has_unit_rows=True),
    "linear": Form(DOT, IDENTITY),
    "poly": Form(DOT, POWER),
    "sigmoid": Form(DOT, TANH),
}

# The kernels whose gamma may be an array, with one value for each feature.
WIDTH_KERNELS = ("rbf", "laplacian", "matern12", "matern32", "matern52")


class BuiltIn(NamedTuple):
    """A form with its parameters. Those that it does not use have neutral values."""

    form: Form
    gamma: float | Floats
    degree: int
    coef0: float
    columns: Indices | None = None  # those of X that it reads, if not all; gamma is theirs alone
    origin: Floats | None = None  # what a dot product subtracts from these columns

    def selected(self, X: Matrix) -> Matrix:
        """The columns that the kernel reads. X may hold no others already."""
        if self.columns is None or X.shape[1] == len(self.columns):
            return X
        if sparse.issparse(X) or not X.flags.c_contiguous:  # which `take` would copy whole
            return X[:, self.columns]
        return X.take(self.columns, axis=1)

    def prepared(self, X: Matrix) -> Matrix:
        """The rows that the form applies to, or an error if the kernel is undefined on X."""
        if self.form.metric == CHI_SQUARED:
            refuse_negative_values(X)
        return _unit_rows(X) if self.form.has_unit_rows else X


def built_in(name: str, gamma: float | Floats, degree: int, coef0: float, d: int) -> BuiltIn:
    """The kernel of this name, for rows of d features."""
    if np.ndim(gamma) and (name not in WIDTH_KERNELS or np.shape(gamma) != (d,)):
        raise ValueError(
            f"gamma has shape {np.shape(gamma)}. It must be a number, or for the kernels "
            f"{WIDTH_KERNELS} one value for each of the {d} features."
        )
    form = FORMS[name]
    gamma = 1.0 if form.link == IDENTITY else gamma
    coef0, columns = coef0 if form.link in (POWER, TANH) else 0.0, columns_in_use(gamma)
    return BuiltIn(form, _of_columns(gamma, columns), degree, coef0, columns)


def dot_product(weight: float | Floats, origin: Floats | None) -> BuiltIn:
    """The kernel sum_j weight_j (x_j - origin_j) (z_j - origin_j)."""
    columns = columns_in_use(weight)
    weight, origin = _of_columns(weight, columns), _of_columns(origin, columns)
    return BuiltIn(FORMS["linear"], weight, 1, 0.0, columns, origin)


def columns_in_use(weight: float | Floats) -> Indices | None:
    """The columns whose weight is not 0, or None for all. At least one stays, to hold the rows."""
    if not isinstance(weight, np.ndarray) or not weight.ndim or weight.all() or len(weight) == 1:
        return None
    return np.flatnonzero(weight) if weight.any() else np.zeros(1, np.int64)


def _of_columns(values: Any, columns: Indices | None) -> Any:
    return values if values is None or columns is None else values[columns]


def refuse_negative_values(X: Matrix) -> None:
    lowest = (X.data if sparse.issparse(X) else X).min(initial=0)
    if lowest < 0:
        raise ValueError(
            f"Negative values in data passed to a chi-squared kernel: X contains negative values, "
            f"down to {lowest:.3g}. This kernel compares counts or histograms, so do not centre "
            "the features. MinMaxScaler(clip=True) keeps them non-negative."
        )


def _unit_rows(X: Matrix) -> Matrix:
    """Each row over its length, in float64. A row of zeros stays as it is."""
    X = X.astype(np.float64)
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    if sparse.issparse(X):
        counts = np.diff(X.indptr)
        peaks = np.maximum.reduceat(np.append(np.abs(X.data), 0.0), X.indptr[:-1])
        X.data /= np.where(peaks > 0, peaks, 1).repeat(counts)
        X.data /= np.sqrt(np.maximum(row_sums(X.data**2, X.indptr), 1)).repeat(counts)
    else:
        peaks = np.abs(X).max(axis=1)
        X /= np.where(peaks > 0, peaks, 1)[:, None]
        X /= np.sqrt(np.maximum(row_squares(X), 1))[:, None]
    return X


def row_sums(values: Floats, indptr: Indices) -> Floats:
    sums, is_filled = np.zeros(len(indptr) - 1), indptr[1:] > indptr[:-1]
    sums[is_filled] = np.add.reduceat(values[: indptr[-1]], indptr[:-1][is_filled])
    return sums
