"""A fitted function f + b as a graph: the kernel's values, and their sums for each output."""

import itertools

import numpy as np
from scipy import sparse

from .._kernels.forms import built_in
from .._model import Expansion
from .._model.layout import pair_tables
from .._utils.arrays import Floats, Matrix, row_squares
from ._graph import Tensor
from ._vectors import as_float64, held_in, is_thin

# Each radial kernel is a function of this multiple of gamma times the squared distance.
_RATES = {"rbf": 1.0, "matern12": 2.0, "matern32": 6.0, "matern52": 10.0}
_SUMMED = ("laplacian", "chi2", "additive_chi2")
# The expanded square loses ten bits where the squared distance is this share of the squared
# lengths. Nearer pairs are computed again from their differences.
_NEARNESS = 2.0**-10
# A kernel that is smooth at distance 0 needs none of that below this squared length.
_HARMLESS_SQUARE = 256.0
_TINY = np.finfo(np.float64).tiny


def values_per_row(expansion: Expansion) -> int:
    """About the size of the largest intermediate result of `raw_values`, for one row."""
    vectors = expansion.vectors if expansion.weights is None else expansion.weights
    if is_thin(vectors):
        work = vectors.nnz
    else:
        work = len(expansion.support) * (expansion.weights is None)
        work *= vectors.shape[1] if expansion.kernel.function in _SUMMED else 1
    if expansion.linear_coef is not None and is_thin(expansion.linear_coef):
        work += expansion.linear_coef.nnz
    return int(work + vectors.shape[1] + 2 * expansion.layout.n_outputs)


def raw_values(x: Tensor, expansion: Expansion) -> Tensor:
    """The value of each output at the rows x."""
    if expansion.weights is not None:
        return _products(x, expansion.weights) + expansion.intercept
    if not len(expansion.support):
        return x.repeated(expansion.intercept)
    if expansion.layout.labels is None:
        values = _kernel_values(x, expansion).dot_rows(expansion.dual_coef)
    else:
        expansion = expansion.reordered(expansion.layout.labels.argsort(kind="stable"))
        values = _pair_sums(_kernel_values(x, expansion), expansion)
    if expansion.linear_coef is not None:
        values = values + _products(x, expansion.linear_coef)
    return values + expansion.intercept


def _products(x: Tensor, weights: Matrix) -> Tensor:
    return held_in(x.graph, as_float64(weights)).products(x)


def _pair_sums(kernel_values: Tensor, expansion: Expansion) -> Tensor:
    """In SVC's layout: one product for each class, of which each pair adds two columns."""
    labels, n_others = expansion.layout.labels, expansion.layout.n_rows
    assert labels is not None
    parts = []
    for start, stop in itertools.pairwise(labels.searchsorted(np.arange(n_others + 2))):
        if start == stop:
            parts.append(kernel_values.repeated(np.zeros(n_others)))
        else:
            coef = expansion.dual_coef[:, start:stop]
            parts.append(kernel_values.part(start, stop).dot_rows(coef))
    sums, (first, second, _) = kernel_values.graph.join(parts), pair_tables(n_others + 1)
    return sums.take(first * n_others + second - 1) + sums.take(second * n_others + first)


def _kernel_values(x: Tensor, expansion: Expansion) -> Tensor:
    name, gamma, degree, coef0 = expansion.kernel[:4]
    if name == "precomputed":
        return x.take(expansion.support.astype(np.int64))
    graph, vectors = x.graph, expansion.vectors
    if (columns := expansion.kernel.joint_columns) is not None and len(columns):
        x, vectors, gamma = x.take(columns), vectors[:, columns], np.asarray(gamma)[columns]
    vectors = as_float64(vectors)
    if name in _RATES:
        x, vectors = _centred(x, vectors, np.sqrt(_RATES[str(name)] * gamma))
        return _radial(str(name), _squared_distances(x, vectors, is_steep=name == "matern12"))
    if name == "laplacian":
        x, vectors = _centred(x, vectors, gamma)
        return (-held_in(graph, vectors).sums(x, lambda x, z: abs(x - z))).op("Exp")
    if name in ("chi2", "additive_chi2"):
        # A graph cannot raise an error, so rows on which the kernel is undefined give NaN.
        sums = held_in(graph, vectors).sums((x < 0.0).where(np.nan, x), _chi_squared_term)
        return (sums * -gamma).op("Exp") if name == "chi2" else -sums
    if name == "cosine":
        vectors = built_in("cosine", 1.0, 1, 0.0, vectors.shape[1]).prepared(vectors)
        return held_in(graph, vectors).products(_unit_rows(x))
    assert name in ("poly", "sigmoid"), name
    argument = held_in(graph, vectors * gamma).products(x) + coef0
    return argument.op("Tanh") if name == "sigmoid" else argument.op("Pow", float(degree))


def _chi_squared_term(x: Tensor, z: Tensor) -> Tensor:
    difference = x - z
    return difference * (difference / (x + z).op("Max", _TINY))


def _unit_rows(x: Tensor) -> Tensor:
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    peaks = abs(x).row_maxima()
    x = x / (peaks > 0.0).where(peaks, 1.0)
    return x / (x * x).sum().op("Max", 1.0).op("Sqrt")


def _centred(x: Tensor, vectors: Matrix, scale: float | Floats) -> tuple[Tensor, Matrix]:
    """Both sets of rows less the vectors' medians, so that no offset cancels, and then scaled."""
    n, d = vectors.shape
    if not sparse.issparse(vectors):
        centre = np.median(vectors, axis=0)
        return (x - centre) * scale, (vectors - centre) * scale
    full = (np.bincount(vectors.indices, minlength=d) > n / 2).nonzero()[0]
    if len(full):
        centre = np.zeros(d)
        centre[full] = np.median(vectors[:, full].toarray(), axis=0)
        x, vectors = x - centre, vectors - sparse.csr_array(centre[None])[np.zeros(n, int)]
    return x * scale, sparse.csr_array(vectors * scale)


def _squared_distances(x: Tensor, vectors: Matrix, is_steep: bool) -> Tensor:
    graph, d = x.graph, vectors.shape[1]
    own = (vectors * vectors).sum(axis=1) if sparse.issparse(vectors) else row_squares(vectors)
    held, lengths = held_in(graph, vectors), (x * x).sum() + own
    squares = lengths + held.products(x * -2.0)
    if not is_steep and own.max() < _HARMLESS_SQUARE:
        return abs(squares)

    def from_differences(pairs: Tensor) -> Tensor:
        differences = x.take(pairs.take(0), axis=0) - held.rows(pairs.take(1))
        return (differences * differences).sum()

    near = (squares < lengths * _NEARNESS).op("NonZero").op("Transpose")
    return squares.op("ScatterND", near, graph.in_blocks(from_differences, near, 1, d).reshape(-1))


def _radial(name: str, squares: Tensor) -> Tensor:
    if name == "rbf":
        return (-squares).op("Exp")
    distances = squares.op("Sqrt")
    decay = (-distances).op("Exp")
    if name == "matern12":
        return decay
    return decay * (1.0 + (distances if name == "matern32" else distances + squares / 3.0))
