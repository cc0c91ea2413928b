"""A drop-in replacement for :class:`sklearn.kernel_ridge.KernelRidge`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel
from sklearn.utils import Tags
from sklearn.utils.extmath import safe_sparse_dot

from ._estimators.inputs import check_rows, check_targets, check_weights, is_precomputed
from ._estimators.kernels import detached
from ._estimators.routing import RequestsWeights
from ._kernels import KERNEL_NAMES, Gram, Kernel
from ._model import Expansion, Layout
from ._model.inspection import dropped_noise, symmetry_notes
from ._solvers import Flaw, solve_system
from ._utils.arrays import Floats, Matrix, spaced
from ._utils.checks import Note, check_fitted, check_number, check_option, warn
from ._utils.docstrings import fill_docstring
from ._utils.memory import require_memory
from ._utils.saving import Saved, all_or_nothing, keep_arguments, public
from ._utils.threads import serial_blas

__all__ = ["KernelRidge"]

_CACHE_BYTES = 2.0**30
# Up to this many rows a matrix is factorised whole, so keeping a copy of it adds little.
_STORED_ROWS = 3000

_NOTES: dict[Flaw, Note] = {
    Flaw.SINGULAR: (
        "Singular matrix in solving dual problem, so this is the least-squares solution of least "
        "norm. Raise alpha for a stable fit.",
        UserWarning,
    ),
    Flaw.INDEFINITE: (
        "The kernel matrix plus alpha is not positive definite, so dual_coef_ solves its linear "
        "system but minimises no cost. Raise alpha, or use a kernel such as rbf or chi2.",
        UserWarning,
    ),
    Flaw.INEXACT: (
        "The kernel matrix plus alpha is too ill-conditioned to solve accurately. Raise alpha, "
        "or scale the features.",
        LinAlgWarning,
    ),
}


@public("sklearn_kmargin.kernel_ridge")
@fill_docstring()
class KernelRidge(Saved, MultiOutputMixin, RegressorMixin, RequestsWeights, BaseEstimator):
    """Kernel ridge regression, with scikit-learn's parameters, attributes and results.

    It solves ``(K + alpha / sample_weight) dual_coef_ = y``, and has no intercept. A few thousand
    rows are solved exactly. More are solved by conjugate gradients, with no n x n matrix, until no
    residual exceeds 1e-7 of its target's standard deviation. The matrix is still formed where
    `alpha` is zero or so small that this would take longer, and for an indefinite kernel.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The weight of ``||f||^2`` against the sum of squared errors, for all targets or for each.
        It is half the `lam` of :class:`~sklearn_kmargin.KernelMarginRegressor`.
    kernel : str or callable, default="linear"
        ``"linear"``, ``"rbf"``, ``"laplacian"``, ``"poly"`` or ``"polynomial"``, ``"sigmoid"``,
        ``"cosine"``, ``"chi2"``, ``"additive_chi2"``, ``"matern12"``, ``"matern32"``,
        ``"matern52"`` or ``"precomputed"``. A callable takes *two rows* and returns a number,
        unless it is one of scikit-learn's Gaussian-process kernels.
    gamma : float, default=None
        The kernel's coefficient. None means ``1 / n_features``, or 1 for ``"chi2"``.
    degree : float, default=3
        The polynomial kernel's degree, which need not be an integer.
    coef0 : float, default=1
        The constant of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The coefficient of each training row.
    X_fit_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
        A copy of the training rows, or of the precomputed matrix.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    sklearn_kmargin.KernelMarginRegressor : With ``loss="squared_error"``, the same model with an
        intercept, leave-one-out values and intervals.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin.kernel_ridge import KernelRidge
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> model = KernelRidge(alpha=0.001, kernel="rbf").fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0], [4.0]]).round(2)
    array([ 0.84, -0.76])
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: str | Callable[..., Any] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.positive_only = self.kernel in ("chi2", "additive_chi2")
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix with ``kernel="precomputed"``.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            Factors on each row's squared error. A row of weight zero gets a zero coefficient.

        <returns_self>
        """
        with all_or_nothing(self), serial_blas():
            self._kernel_ = self._kernel_parameters()
            X = self._rows(X, reset=True)
            as_array = np.asanyarray(y)
            is_column = as_array.shape[1:] == (1,)
            values = check_targets(self, as_array[:, 0] if is_column else y, X.shape[0], True)
            targets = np.ascontiguousarray(values.reshape(len(values), -1).T)
            alphas, weight = self._alphas(len(targets)), check_weights(sample_weight, X.shape[0])
            kernel = _kernel_for(X, **self._kernel_)
            coef, self._linear_weights_, flaws = _solve(kernel, X, targets, weight, alphas)
            self.dual_coef_ = np.ascontiguousarray(coef.T).reshape(as_array.shape)
            self.X_fit_ = X.copy()
            self._is_single_ = X.dtype == np.float32 == as_array.dtype
            for note in _kernel_notes(kernel, X) + [_NOTES[flaw] for flaw in flaws]:
                warn(*note)
        return self

    def predict(self, X: Matrix) -> Floats:
        """Predict the targets, a bounded number of rows at a time.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, or with ``kernel="precomputed"`` their kernel values with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions: float32 if all X and y were, and float64 otherwise.
        """
        expansion = self._as_expansion()
        X = self._rows(X, reset=False)
        if is_precomputed(expansion.kernel.function):  # which is linear in the kernel's values
            expansion = expansion._replace(weights=expansion.dual_coef)
        out = np.empty((X.shape[0], len(expansion.intercept)))
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            for rows, values in expansion.pieces(X, allow_float32=False):
                out[rows] = values
        if not np.isfinite(out).all():
            raise ValueError("The predictions overflow: X is far larger than the training rows.")
        dtype = np.float32 if self._is_single_ and X.dtype == np.float32 else np.float64
        return out.reshape(len(out), *self.dual_coef_.shape[1:]).astype(dtype, copy=False)

    def _as_expansion(self) -> Expansion:
        """The fitted function, with one output for each target."""
        check_fitted(self)
        X, coef = self.X_fit_, self.dual_coef_.reshape(self.X_fit_.shape[0], -1).T
        return Expansion(
            kernel=_kernel_for(X, **self._kernel_),
            layout=Layout(len(coef), len(coef)),
            support=np.arange(X.shape[0]),
            vectors=X,
            dual_coef=np.ascontiguousarray(coef),
            intercept=np.zeros(len(coef)),
            weights=self._linear_weights_,
            has_basis=False,
            tol=0.0,
            cache_bytes=_CACHE_BYTES,
        )

    def _rows(self, X: Any, reset: bool) -> Matrix:
        kernel = self._kernel_["function"]
        if is_precomputed(kernel) and sparse.issparse(X):
            require_memory(8.0 * X.shape[0] * X.shape[1], "A precomputed kernel", "Use fewer rows.")
            X = X.toarray()
        return check_rows(self, X, kernel, reset=reset)

    def _kernel_parameters(self) -> dict[str, Any]:
        """The checked parameters, in copies that a later `set_params` cannot reach."""
        function, params = self.kernel, self.kernel_params
        if not callable(function):
            names = (*KERNEL_NAMES, "polynomial", "additive_chi2")
            check_option("kernel", function, names, also="a callable k(x, z) of two rows")
        if self.gamma is not None:
            check_number("gamma", self.gamma, at_least=0)
        check_number("degree", self.degree, at_least=0, below=2**31)
        check_number("coef0", self.coef0)
        if not isinstance(params, dict | None):
            raise TypeError(f"kernel_params must be a dict or None, got {params!r}.")
        return {
            "function": detached(function),
            "gamma": None if self.gamma is None else float(self.gamma),
            "degree": float(self.degree),
            "coef0": float(self.coef0),
            "keywords": dict(params or {}) if callable(function) else {},
        }

    def _alphas(self, n_targets: int) -> Floats:
        alphas = np.asarray(self.alpha)
        if alphas.dtype.kind not in "iuf" or alphas.ndim > 1 or not alphas.size:
            raise TypeError(f"alpha must be a number, or one for each target; got {self.alpha!r}.")
        for extreme in (alphas.min(), alphas.max()):
            check_number("alpha", extreme.item(), at_least=0)
        if alphas.size not in (1, n_targets):
            raise ValueError(f"alpha has {alphas.size} values, but y has {n_targets} targets.")
        return alphas * np.ones(n_targets)


def _solve(
    kernel: Kernel, X: Matrix, targets: Floats, weight: Floats, alphas: Floats
) -> tuple[Floats, Floats | None, list[Flaw]]:
    """Each target's coefficients, its weights if the kernel is linear, and what was amiss."""
    distinct = sorted(set(alphas.tolist()))
    # A row whose weight vanishes beside alpha has a coefficient too small to compute with.
    live = (weight > 1e-200 * min(distinct[-1], weight.max())).nonzero()[0]
    gram = _gram(kernel, X, len(distinct) > 1 or not distinct[0])
    gram = gram.take(live) if len(live) < gram.size else gram
    features = gram.features if kernel.function == "linear" else None
    # Powers of two bring any targets into range, and change no digit.
    targets = targets[:, live]
    units = np.ldexp(0.5, np.frexp(np.abs(targets).max(axis=1, keepdims=True))[1])

    coef = np.zeros((len(targets), len(weight)))
    weights, flaws = None if features is None else np.zeros((len(coef), features.rank)), []
    for alpha in distinct:
        own = (alphas == alpha).nonzero()[0]
        fitted = solve_system(gram, targets[own] / units[own], weight[live], alpha, _CACHE_BYTES)
        with np.errstate(over="ignore"):
            coef[own[:, None], live] = fitted.coef * units[own]
        if features is not None and weights is not None:
            found = fitted.weights
            found = features.collect(fitted.coef, np.arange(len(live))) if found is None else found
            weights[own] = found * units[own]
        if fitted.flaw is not None and fitted.flaw not in flaws:
            flaws.append(fitted.flaw)
    if not np.isfinite(coef).all():
        raise ValueError("The coefficients overflow. Scale the data, or raise alpha.")
    return coef, weights, flaws


def _gram(kernel: Kernel, X: Matrix, is_read_again: bool) -> Gram:
    n, function = X.shape[0], kernel.function
    if isinstance(function, _RowByRow):  # far too slow to be asked for any value twice
        require_memory(8.0 * n * n, "A kernel of two rows", "Use a named kernel, or fewer rows.")
        return Kernel("precomputed").gram(function.among(X))
    gram = kernel.gram(X, _CACHE_BYTES / 2)
    if is_read_again and n <= _STORED_ROWS and gram.work_per_entry > 100 and function != "linear":
        stored = Kernel("precomputed").gram(gram.matrix(np.arange(n), np.arange(n)))
        stored.is_semidefinite = gram.is_semidefinite
        return stored
    return gram


def _kernel_notes(kernel: Kernel, X: Matrix) -> list[Note]:
    if noise := dropped_noise(kernel, X):
        message = (
            f"The kernel's white noise of {noise:.3g} is left out, since alpha plays that part "
            "here. With weights of 1, add it to alpha, and remove the WhiteKernel."
        )
        return [(message, UserWarning)]
    if is_precomputed(kernel.function):
        return symmetry_notes(X[spaced(len(X), 64), spaced(len(X), 64)])
    return []


def _kernel_for(
    X: Matrix, function: Any, gamma: float | None, degree: float, coef0: float, keywords: Any
) -> Kernel:
    if callable(function):
        bound = partial(function, **keywords) if keywords else function
        return Kernel(bound if isinstance(function, ProcessKernel) else _RowByRow(bound))
    if gamma is None:
        gamma = 1.0 if function == "chi2" else 1 / X.shape[1]
    function = "poly" if function == "polynomial" else function
    if function == "poly" and not degree.is_integer():
        return Kernel(partial(_fractional_power, gamma=gamma, degree=degree, coef0=coef0))
    return Kernel(function, gamma, int(degree), coef0)


def _fractional_power(X: Matrix, Z: Matrix, gamma: float, degree: float, coef0: float) -> Floats:
    base = gamma * safe_sparse_dot(X.astype(np.float64), Z.T, dense_output=True) + coef0
    if base.min() < 0:
        raise ValueError(
            f"degree={degree:g} is no integer, so gamma * x.z + coef0 must not be negative, but it "
            f"reaches {base.min():.3g}. Raise coef0, or use an integer degree."
        )
    return np.power(base, degree, out=base)


class _RowByRow:
    """A function of two rows, as a kernel of two matrices."""

    def __init__(self, function: Callable[[Matrix, Matrix], Any]) -> None:
        self.function = function

    def __call__(self, X: Matrix, Z: Matrix) -> Floats:
        others = _each_row(Z)
        return np.array([self._against(x, others) for x in _each_row(X)])

    def among(self, X: Matrix) -> Floats:
        """The Gram matrix, from one call for each pair."""
        rows = _each_row(X)
        matrix = np.empty((len(rows), len(rows)))
        for i, x in enumerate(rows):
            matrix[i, i:] = matrix[i:, i] = self._against(x, rows[i:])
        return matrix

    def _against(self, x: Matrix, others: list[Matrix]) -> Floats:
        values = np.array([self.function(x, z) for z in others], np.float64)
        if values.size != len(others) or not np.isfinite(values).all():
            raise ValueError(
                "KernelRidge calls its kernel with two rows, and needs one finite number back, but "
                + ("got NaN or infinity." if values.size == len(others) else "got an array.")
            )
        return values.ravel()


def _each_row(X: Matrix) -> list[Matrix]:
    """Sparse rows keep two dimensions, as scikit-learn passes them."""
    return [X[[i], :] for i in range(X.shape[0])] if sparse.issparse(X) else list(X)
