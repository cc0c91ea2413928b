"""What the drop-ins share: scikit-learn's parameters and attributes, over a private machine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._estimators import KernelMachine
from .._estimators.access import check_new, model_of, store, training_of
from .._estimators.inputs import check_rows, check_weights, is_precomputed
from .._estimators.routing import RequestsWeights
from .._model import Fit, Training, fit_model
from .._utils.arrays import Floats, Matrix
from .._utils.checks import check_fitted, check_flag, check_number, warn
from .._utils.docstrings import fill_docstring
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import serial_blas

with_shared_docs = fill_docstring(
    kernel="""kernel : str or callable, default="rbf"
        ``"rbf"``, ``"poly"``, ``"linear"``, ``"sigmoid"``, ``"precomputed"``, or a callable
        ``k(X, Z)`` that returns a matrix. Beyond scikit-learn's: ``"laplacian"``, ``"cosine"``,
        ``"chi2"``, and the Matérn kernels ``"matern12"``, ``"matern32"`` and ``"matern52"``.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"}, float or array-like, default="scale"
        The kernel's coefficient. ``"scale"`` is ``1 / (n_features * X.var())`` with the variance
        weighted by `sample_weight` (for chi2, one over the mean chi-squared distance), and
        ``"auto"`` is ``1 / n_features``. The rbf, Laplacian and Matérn kernels also take an array,
        with one value for each feature.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.""",
    shrinking="""shrinking : bool, default=True
        Accepted, and without effect.""",
    tol="""tol : float, default=1e-3
        The largest violation of the optimality conditions, in the units of the decision values.
        Fits of up to 1,000 rows usually end far below it, but only `tol` is promised.""",
    cache_size="""cache_size : float, default=200
        Megabytes of working memory, beyond a few copies of X, for fitting and predicting.""",
    verbose="""verbose : bool, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        A cap on the solver's rounds, each of which changes many coefficients, or -1 for none.
        Every fit ends without one too.""",
    attributes="""support_vectors_ : {ndarray, sparse matrix} of shape (n_support, n_features)
        The rows in `support_`; empty for a precomputed kernel.
    fit_status_ : int
        0 if the fit reached `tol`, else 1.
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.
    margin_errors_ : ndarray
        Ascending indices of the training rows with positive cost.
    train_margin_error_ : float
        Their share of the rows, weighted by `sample_weight`.
    gamma_ : float or ndarray
        The gamma that was used.
    dual_gap_ : float
        The duality gap over the primal objective.""",
    one_output_attributes="""support_ : ndarray of shape (n_support,)
        Ascending indices of the support vectors.
    n_support_ : ndarray of shape (1,)
        Their number.
    dual_coef_ : {ndarray, sparse matrix} of shape (1, n_support)
        Their coefficients.
    intercept_ : ndarray of shape (1,)
        The constant term.
    coef_ : {ndarray, sparse matrix} of shape (1, n_features)
        The weights of the features, for the linear kernel.
    n_iter_ : int
        The solver's rounds.""",
    loo_attributes="""loo_margin_error_ : float
        The support vectors' share, which is that of the rows with positive cost when left out.
    loo_margin_error_bounds_ : tuple of float
        Bounds on that share, which are apart on degenerate data.""",
)


def from_machine(name: str) -> Any:
    return property(lambda self: getattr(self._fitted(), name))


def checked_nu(nu: Any) -> float:
    check_number("nu", nu, above=1e-100, at_most=1)
    return float(nu)


def lam_of(C: Any) -> float:
    check_number("C", C, above=1e-100, below=1e100)
    return 1 / float(C)


class DropIn(Saved, RequestsWeights, BaseEstimator, ABC):
    """Once fitted, each holds a machine, so ``model_of(machine_in(self))`` is its `Model`."""

    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    verbose: bool
    max_iter: int

    @property
    def _is_hard(self) -> bool:
        """Whether there is a C, and it is infinite."""
        given = getattr(self, "C", None)
        return isinstance(given, Real) and given == math.inf

    @abstractmethod
    def _new_machine(self, **shared: Any) -> KernelMachine:
        """Check the parameters that only this class has, and build its unfitted machine."""

    @abstractmethod
    def _check_targets(self, y: Any, n_rows: int) -> Floats: ...

    @abstractmethod
    def _solve(self, machine: KernelMachine, training: Training) -> Fit: ...

    def _arranged(self, fit: Fit) -> Fit:
        """The fit as scikit-learn lays it out."""
        return fit

    def _shared_parameters(self) -> dict[str, Any]:
        check_flag("shrinking", self.shrinking)
        check_number("max_iter", self.max_iter, at_least=-1, integer=True)
        same = "kernel", "degree", "gamma", "coef0", "tol", "cache_size", "verbose"
        return {name: getattr(self, name) for name in same} | {
            "max_iter": None if self.max_iter == -1 else max(self.max_iter, 1)
        }

    def _fit(self, X: Matrix, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Self:
        with all_or_nothing(self), serial_blas():
            machine = self._new_machine(**self._shared_parameters())
            X = check_rows(self, X, self.kernel, reset=True)
            y, weight = self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
            training = training_of(machine, X, y, weight)
            # Here tol is absolute, not in units of the spread of y, and there is no predict_set.
            options = training.options._replace(with_sets=False)
            training = replace(training, tol=float(self.tol), options=options)
            store(machine, fit := self._arranged(self._solve(machine, training)))
            if X.dtype == np.float32:
                machine.support_vectors_ = machine.support_vectors_.astype(np.float64)
            self._machine_, self.shape_fit_ = machine, X.shape
            self.fit_status_ = int(any(kind is ConvergenceWarning for _, kind in fit.notes))
            for message, category in fit.notes:
                warn(message, category)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_machine_" in vars(self)

    def _fitted(self) -> KernelMachine:
        check_fitted(self)
        return self._machine_

    def _evaluate(self, X: Any, finish: Callable[[Floats], Floats]) -> Floats:
        return model_of(self._fitted()).evaluate(check_new(self, X), finish)

    support_ = from_machine("support_")
    intercept_ = from_machine("intercept_")
    n_iter_ = from_machine("n_iter_")
    margin_errors_ = from_machine("margin_errors_")
    train_margin_error_ = from_machine("train_margin_error_")
    gamma_ = from_machine("gamma_")
    dual_gap_ = from_machine("dual_gap_")

    def _sparse_if_fit_was(self, values: Matrix) -> Matrix:
        machine = self._machine_
        if not sparse.issparse(machine.support_vectors_) or callable(machine.kernel):
            return values
        wants_array = get_config().get("sparse_interface") == "sparray"
        return (sparse.csr_array if wants_array else sparse.csr_matrix)(values)

    @property
    def support_vectors_(self) -> Matrix:
        return self._sparse_if_fit_was(self._fitted().support_vectors_)

    @property
    def dual_coef_(self) -> Matrix:
        return self._sparse_if_fit_was(self._fitted().dual_coef_)

    @property
    def coef_(self) -> Matrix:
        if (weights := model_of(self._fitted()).expansion.weights) is None:
            raise AttributeError("coef_ is only available when using a linear kernel.")
        # A new object, so that the machine's own weights stay writeable.
        coef = self._sparse_if_fit_was(weights.copy())
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _margin_error(self, X: Matrix, y: Any, sample_weight: ArrayLike | None) -> float:
        model, X = model_of(self._fitted()), check_new(self, X)
        y, weight = self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        return model.margin_error(X, y, weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


@fill_docstring()
class Supervised(DropIn):
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix with ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Factors on each row's cost. An integer weight acts as that many copies of the row.

        <returns_self>
        """
        return self._fit(X, y, sample_weight)

    def margin_error(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows with positive cost.

        <rows_and_targets>

        <returns_share>
        """
        return self._margin_error(X, y, sample_weight)


@fill_docstring()
class SetByC(Supervised):
    """Leaving a row out changes neither C nor the margin, so one fit tells what refits would."""

    C: float

    def _shared_parameters(self) -> dict[str, Any]:
        return {"lam": 1.0 if self._is_hard else lam_of(self.C)} | super()._shared_parameters()

    def _solve(self, machine: KernelMachine, training: Training) -> Fit:
        return fit_model(training, machine.lam)

    loo_margin_error_ = from_machine("loo_margin_error_")
    loo_margin_error_bounds_ = from_machine("loo_margin_error_bounds_")

    def margin_error_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """An interval for the true margin-error rate, from the fit alone.

        See :meth:`sklearn_kmargin.KernelMarginClassifier.margin_error_interval` for its terms.

        <confidence_to_interval>
        """
        return self._fitted().margin_error_interval(confidence)
