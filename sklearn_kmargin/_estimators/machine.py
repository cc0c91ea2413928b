"""What the classifier and the regressor share: validate, call the model layer, and store."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Generic, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from .._kernels import Kernel
from .._model import (
    Expansion,
    Fit,
    Layout,
    Margins,
    Model,
    Options,
    Targets,
    Training,
    fit_model,
    prepare,
)
from .._model.borderline import Verdicts
from .._model.expansion import compact
from .._model.model import Readout
from .._model.several import ColumnLosses
from .._solvers import SOLVER_NAMES, StackPath
from .._utils.arrays import Floats, Matrix
from .._utils.checks import (
    check_fitted,
    check_flag,
    check_number,
    check_option,
    check_verbose,
    warn,
)
from .._utils.docstrings import fill_docstring
from .._utils.memory import require_memory
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import serial_blas
from ..losses import Loss
from .inputs import check_rows, check_weights, is_precomputed
from .kernels import check_kernel, resolve_kernel
from .routing import RequestsWeights

_collector: ContextVar[tuple[object, list[Fit]]] = ContextVar("collector")
# These are never saved. `_make_caches` sets them after a fit, and after loading.
_CACHES = "_joint_vectors_", "_kept_factor_"


@contextmanager
def collected_fits(machine: "KernelMachine") -> Iterator[list[Fit]]:
    """Have the machine's `fit` hand over its results, notes included, instead of warning."""
    fits: list[Fit] = []
    token = _collector.set((machine, fits))
    try:
        yield fits
    finally:
        _collector.reset(token)


def _dense(weights: Matrix, name: str) -> Floats:
    if not sparse.issparse(weights):
        return weights
    require_memory(8.0 * math.prod(weights.shape), name, "Use dual_coef_.")
    return weights.toarray()


@fill_docstring()
class KernelMachine(Saved, RequestsWeights, BaseEstimator, ABC, Generic[Readout]):
    lam: float
    loss: Any
    kernel: Any
    gamma: Any
    degree: int
    coef0: float
    linear_weight: Any
    fit_intercept: bool
    loo: str | None
    n_basis: int | None
    solver: str
    tol: float
    max_iter: int | None
    cache_size: float
    warm_start: bool
    verbose: bool
    random_state: Any

    # Programs that route groups to a splitter alone need not say that we do not want them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    # ---- What classes and targets do differently. ----

    @abstractmethod
    def _check_targets(self, y: Any, n_rows: int) -> Floats: ...

    @abstractmethod
    def _encode(self, y: Floats, sample_weight: Floats) -> Targets: ...

    @abstractmethod
    def _readout(self) -> Readout: ...

    def _layout(self) -> Layout:
        return Layout(len(self.intercept_), len(self.dual_coef_))

    # ---- Fitting. ----

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the machine. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix with ``kernel="precomputed"``.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Labels or targets. Only the regressor takes several targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Factors on each row's cost. An integer weight acts as that many copies of the row,
            except that leave-one-out drops a row whole.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, such as those of one patient. The values of `loo`
            and `probability`, and the intervals and sets that rest on them, then come from leaving
            out each row's whole group. The machine and its margin attributes do not change.

        <returns_self>
        """
        self._check_parameters()
        last = self._model().expansion if self.warm_start and self.__sklearn_is_fitted__() else None
        with all_or_nothing(self), serial_blas():
            training = self._prepare(*self._validate(X, y, sample_weight), groups)
            path = StackPath(starts=last.starts(training) if last else ())
            self._store(fit := fit_model(training, self.lam, path))
            collecting, fits = _collector.get((None, []))
            if collecting is self:
                fits.append(fit)
            else:
                for message, category in fit.notes:
                    warn(message, category)
        return self

    def _check_parameters(self) -> None:
        for name in ("lam", "tol", "cache_size"):
            check_number(name, getattr(self, name), above=0)
        check_kernel(self._given_kernel())
        check_option("loo", self.loo, (None, "approx", "exact", "local"))
        check_option("solver", self.solver, SOLVER_NAMES)
        for name in ("n_basis", "max_iter"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), at_least=1, integer=True)
        check_flag("fit_intercept", self.fit_intercept)
        check_flag("warm_start", self.warm_start)
        check_verbose(self.verbose)
        if not isinstance(self.random_state, np.random.RandomState | None):
            check_number("random_state", self.random_state, at_least=0, below=2**32, integer=True)

    def _named_loss(self, by_name: dict[str, Any]) -> Loss:
        if isinstance(self.loss, Loss):
            return copy.deepcopy(self.loss)
        check_option("loss", self.loss, by_name, also="a Loss object")
        return by_name[self.loss]()

    def _validate(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Floats, Floats]:
        X = check_rows(self, X, self.kernel, reset=True)
        return X, self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])

    def _given_kernel(self) -> Kernel:
        """The parameters as they are, in which gamma may still be a name."""
        return Kernel(self.kernel, self.gamma, self.degree, self.coef0, self.linear_weight)

    def _prepare(self, X: Matrix, y: Floats, sample_weight: Floats, groups: Any) -> Training:
        n_values = 0 if is_precomputed(self.kernel) else X.size * (1 + sparse.issparse(X))
        n_parts = 2 if np.count_nonzero(self.linear_weight) else 1  # each has its own scaled X
        n_bytes = 12.0 * n_parts * n_values + 300.0 * X.shape[0]
        require_memory(n_bytes, "Fitting this data", "Fit on fewer rows.")
        seed = check_random_state(self.random_state).randint(2**31 - 1) if self.n_basis else 0
        options = Options(
            fit_intercept=bool(self.fit_intercept),
            tol=self.tol,
            solver=self.solver,
            max_iter=self.max_iter,
            loo=self.loo,
            probability=vars(self).get("probability", False),
            verbose=self.verbose,
            n_basis=self.n_basis,
            basis_seed=seed,
            cache_bytes=self.cache_size * 2.0**20,
        )
        targets = self._encode(y, sample_weight)
        kernel = resolve_kernel(self._given_kernel(), X, sample_weight)
        return prepare(X, targets, kernel, options, groups)

    # ---- A fit as attributes, which are the saved state, and back again. ----

    def _store(self, fit: Fit) -> None:
        model, expansion, margins = fit.model, fit.model.expansion, fit.margins
        self.support_, self.support_vectors_ = expansion.support, expansion.vectors
        self.dual_coef_, self.intercept_ = expansion.dual_coef, expansion.intercept
        self._weights_, self._linear_coef_ = expansion.weights, expansion.linear_coef
        self._verdicts_ = None if model.verdicts is None else tuple(model.verdicts)
        self.gamma_, self._kernel_ = expansion.kernel.gamma, expansion.kernel._asdict()
        self._make_caches()
        self._has_basis_, self._tol_ = expansion.has_basis, expansion.tol
        self.loss_: Any = model.loss.losses if isinstance(model.loss, ColumnLosses) else model.loss
        self._rounding_ = model.resolution
        self.n_iter_: Any = fit.n_iter
        self.dual_gap_ = fit.gap
        self.margin_errors_, self.train_margin_error_ = margins.errors, margins.train_rate
        self.loo_margin_error_, self.loo_margin_error_bounds_ = margins.loo_rate, margins.loo_bounds
        self._counts_ = margins.counts
        if fit.left_out is not None:
            self.loo_prediction_, self.loo_score_ = fit.left_out.prediction, fit.left_out.score
        if model.left_out is not None:
            self._left_out_ = model.left_out

    def _make_caches(self) -> None:
        """Picking the columns with a gamma would take longer than predicting a row from them."""
        kernel = Kernel(**self._kernel_)
        is_narrower = kernel.joint_columns is not None
        self._joint_vectors_ = (
            kernel.joint_rows(self.support_vectors_).astype(np.float64) if is_narrower else None
        )

    def _model(self) -> Model[Readout]:
        check_fitted(self)
        expansion = Expansion(
            Kernel(**self._kernel_),
            self._layout(),
            self.support_,
            self.support_vectors_,
            self.dual_coef_,
            self.intercept_,
            self._weights_,
            self._has_basis_,
            self._tol_,
            self.cache_size * 2.0**20,
            self._linear_coef_,
            self._joint_vectors_,
        )
        loss = ColumnLosses(self.loss_) if isinstance(self.loss_, list) else self.loss_
        left_out = vars(self).get("_left_out_")
        verdicts = None if self._verdicts_ is None else Verdicts(*self._verdicts_)
        return Model(expansion, self._readout(), loss, self._rounding_, verdicts, left_out)

    def _margins(self) -> Margins:
        check_fitted(self)
        rates = self.train_margin_error_, self.loo_margin_error_, self.loo_margin_error_bounds_
        return Margins(self.margin_errors_, *rates, self._counts_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name not in _CACHES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._make_caches()

    def _upgrade(self, saved_format: int) -> None:
        if saved_format < 3 and self.__sklearn_is_fitted__():
            self._linear_coef_ = None
        if saved_format < 2 and self.__sklearn_is_fitted__():
            # Format 1 held coef_ as a dense array, and no verdicts on borderline rows.
            self._weights_, self._verdicts_ = self.__dict__.pop("coef_", None), None
            if self._weights_ is not None and sparse.issparse(self.support_vectors_):
                self._weights_ = compact(sparse.csr_array(self._weights_))

    # ---- Using the fit. ----

    @property
    def coef_(self) -> Floats:
        check_fitted(self)
        if self._weights_ is None:
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return _dense(self._weights_, "coef_")

    @coef_.setter
    def coef_(self, weights: Floats) -> None:
        self._weights_ = weights

    @property
    def linear_coef_(self) -> Floats:
        check_fitted(self)
        kernel = Kernel(**self._kernel_)
        if callable(kernel.function) or is_precomputed(kernel.function):
            raise AttributeError("linear_coef_ is only available when using a built-in kernel.")
        if kernel.function == "linear":
            return self.coef_ * (kernel.linear_weight / kernel.dot_weight)
        if self._linear_coef_ is None:
            return np.zeros((len(self.intercept_), self.support_vectors_.shape[1]))
        return _dense(self._linear_coef_, "linear_coef_")

    def __sklearn_is_fitted__(self) -> bool:
        return "dual_coef_" in vars(self)

    def _check_new(self, X: Any) -> Matrix:
        check_fitted(self)
        return check_rows(self, X, self._kernel_["function"], reset=False)

    def margin_error(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows with positive cost.

        A training row within `tol` of the margin counts as it does in `margin_errors_`, so on the
        training rows this is `train_margin_error_`.

        <rows_and_targets>

        <returns_share>
        """
        X = self._check_new(X)
        y, weight = self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        return self._model().margin_error(X, y, weight)

    def margin_error_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """An interval for the true margin-error rate, from the fit alone (Campi and Garatti).

        It is guaranteed for independent rows and settings that were fixed before seeing them. It
        is approximate under ``"scale"``, balanced class weights, ``n_basis`` or a fitted scaler.
        Where the count of leave-one-out errors is uncertain, the lower end is 0.

        <confidence_to_interval>
        """
        margins = self._margins()
        check_number("confidence", confidence, above=0, below=1)
        return margins.interval(1 - confidence)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.positive_only = isinstance(self.kernel, str) and self.kernel == "chi2"
        tags.input_tags.sparse = not is_precomputed(self.kernel)
        return tags
