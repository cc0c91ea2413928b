"""What the classifier and the regressor share: the course of a fit, and its margin results."""

import copy
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from .._kernels import KERNEL_NAMES, BasisFeatures, FeatureGram, Kernel, choose_basis, scale_gamma
from .._margins.intervals import risk_bounds
from .._solvers import SOLVER_NAMES, Settings, StackPath, Start
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.checks import check_flag, check_number, check_option, check_verbose, warn
from .._utils.memory import require_memory
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import single_threaded_blas
from ..losses import Loss
from .attributes import left_out_values, store_margins, store_model
from .diagnoses import fit_notes, kernel_notes
from .expansion import Layout, evaluate
from .inputs import check_rows, check_weights, is_precomputed
from .outcome import Outcome, solve_stack
from .training import Note, Training


class Report(NamedTuple):
    notes: list[Note]
    left_out: Floats | None  # raw leave-one-out values, a column for each task


class KernelMachine(Saved, BaseEstimator, ABC):
    lam: float
    loss: Any
    kernel: Any
    gamma: Any
    degree: int
    coef0: float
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

    # ---- What the two tasks do differently. ----

    @abstractmethod
    def _check_targets(self, y: Any, n_rows: int) -> Floats: ...

    @abstractmethod
    def _encode(self, X: Matrix, y: Floats, sample_weight: Floats) -> Training: ...

    @abstractmethod
    def _store_task_results(
        self, training: Training, outcome: Outcome, left_out: Floats | None
    ) -> list[Note]: ...

    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def _own_tasks(self, values: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's targets and raw values in the tasks that it takes part in, as columns."""

    def _loo_method(self) -> str | None:
        return self.loo

    # ---- Fitting. ----

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix with ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Factors on each row's cost. An integer weight acts as that many copies of the row,
            except that leave-one-out drops a row whole.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with all_or_nothing(self) as before, single_threaded_blas():
            training = self._prepare(X, y, sample_weight)
            starts = self._warm_starts(before, training)
            report = self._fit_prepared(training, StackPath(starts=starts))
            for message, category in training.notes + report.notes:
                warn(message, category)
        return self

    def _check_parameters(self) -> None:
        for name in ("lam", "tol", "cache_size"):
            check_number(name, getattr(self, name), above=0)
        if not callable(self.kernel) or isinstance(self.kernel, type):
            check_option("kernel", self.kernel, KERNEL_NAMES, also="a callable k(X, Z)")
        if isinstance(self.gamma, str):
            check_option("gamma", self.gamma, ("scale", "auto"), also="a number")
        else:
            check_number("gamma", self.gamma, at_least=0)
        check_number("degree", self.degree, at_least=0, below=2**31, integer=True)
        check_number("coef0", self.coef0)
        check_option("loo", self.loo, (None, "approx", "exact"))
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

    @property
    def _is_precomputed(self) -> bool:
        return is_precomputed(self.kernel)

    def _validate(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Floats, Floats]:
        X = check_rows(self, X, self.kernel, reset=True)
        return X, self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])

    def _resolve_kernel(self, X: Matrix, sample_weight: Floats) -> Kernel:
        function, gamma = self.kernel, self.gamma
        if isinstance(gamma, str):
            uses_gamma = not callable(function) and function not in ("linear", "precomputed")
            is_scaled = gamma == "scale" and uses_gamma
            gamma = scale_gamma(X, sample_weight) if is_scaled else 1 / math.prod(X.shape[1:])
        if hasattr(function, "get_params"):  # set_params must not reach into a fitted model
            function = copy.deepcopy(function)
        return Kernel(function, float(gamma), int(self.degree), float(self.coef0))

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Do all that does not depend on lam."""
        self._check_parameters()
        return self._prepare_valid(*self._validate(X, y, sample_weight))

    def _prepare_valid(self, X: Matrix, y: Floats, sample_weight: Floats) -> Training:
        n_values = 0 if self._is_precomputed else X.nnz * 2 if sparse.issparse(X) else X.size
        require_memory(
            12.0 * n_values + 300.0 * X.shape[0], "Fitting this data", "Fit on fewer rows."
        )
        training = self._encode(X, y, sample_weight)
        kernel = self._resolve_kernel(X, sample_weight)
        self.gamma_, self.loss_, self._kernel_ = kernel.gamma, training.loss, kernel._asdict()
        self._tol_ = max(float(self.tol * training.scale), 1e-300)
        self._rounding_ = 1e-9 * training.scale + 1e-14 * abs(training.centre)

        live = training.live
        is_plain_linear = kernel.function == "linear" and self.n_basis is None
        if is_plain_linear and self.fit_intercept and not sparse.issparse(X):
            # The intercept absorbs a shift of X, and centred columns are better conditioned.
            share = training.weight / training.weight.max()
            training.origin = share @ X / share.sum()
            X = X - training.origin
        gram = kernel.gram(X, 0 if self.n_basis else 0.5 * self.cache_size * 2**20)
        gram = gram.take(live) if len(live) < gram.size else gram
        if self._is_precomputed or callable(kernel.function):
            training.notes += kernel_notes(gram)
        if self.n_basis is not None:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            gram = FeatureGram(choose_basis(gram, self.n_basis, np.random.default_rng(seed)))
        training.gram = gram
        return training

    def _warm_starts(self, before: dict[str, Any], training: Training) -> list[Start]:
        """The last fit as a first guess, if it has this fit's shape. A poor one only costs time."""
        n, tasks = len(training.y), training.tasks
        if not (self.warm_start and len(before.get("intercept_", ())) == len(tasks.constants)):
            return []
        old = copy.copy(self)
        old.__dict__.update(before)
        features, layout = training.gram.features, old._layout()
        if isinstance(features, BasisFeatures):
            basis = training.live[features.basis]
            if not (layout.is_shared and np.array_equal(np.sort(basis), old.support_)):
                return []
        elif old.support_.max(initial=0) >= n:
            return []

        def start(index: int, rows: Indices) -> Start:
            coef, intercept = np.zeros(n), float(old.intercept_[index])
            columns, values = layout.of_task(old.dual_coef_, index)
            coef[old.support_[columns]] = values
            if isinstance(features, BasisFeatures):
                return Start(np.zeros(len(rows)), intercept, features.weights(coef[basis]))
            if training.origin is not None:
                intercept += float(coef @ training.X @ training.origin)
            return Start(coef[rows], intercept)

        return list(map(start, tasks.outputs, np.split(tasks.rows, tasks.bounds[1:-1])))

    def _fit_prepared(self, training: Training, path: StackPath) -> Report:
        check_number("lam", self.lam, above=0)
        weights = training.weight[training.live]
        if not (1e-140 * self.lam < weights.min() and weights.max() < 1e140 * self.lam):
            raise ValueError("sample_weight / lam is too large or too small to compute with.")
        loo = self._loo_method()
        cache_bytes = self.cache_size * 2.0**20
        settings = Settings(
            self._tol_, self.solver, self.max_iter, cache_bytes, training.finish_work(loo)
        )
        stack = training.stack(self.lam, bool(self.fit_intercept))
        outcome = solve_stack(stack, path, settings, loo, training.has_classes, self.verbose)
        store_model(self, training, outcome)
        store_margins(self, training, outcome)
        left_out = outcome.left_out
        left_out = None if left_out is None else left_out_values(self, training, left_out)
        notes = fit_notes(outcome, self.tol, self._tol_ / self.tol)
        return Report(notes + self._store_task_results(training, outcome, left_out), left_out)

    def _store_support(self, training: Training, support: Indices) -> None:
        self.support_ = support
        self.support_vectors_ = np.empty((0, 0)) if self._is_precomputed else training.X[support]

    # ---- Using the fit. ----

    def __sklearn_is_fitted__(self) -> bool:
        return "dual_coef_" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _check_new(self, X: Any) -> Matrix:
        self._check_fitted()
        return check_rows(self, X, self._kernel_["function"], reset=False)

    def _evaluate(self, X: Matrix, single: bool = True, finish: Any = None) -> Floats:
        """Raw values at validated rows, a column for each task, or `finish` of them."""
        return evaluate(self, self._layout(), X, single and X.dtype == np.float32, finish)

    def margin_error(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows with positive cost.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their targets. A label that the fit never saw is a margin error.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows in the share.

        Returns
        -------
        float
            Between 0 and 1.
        """
        return self._margin_error(self._check_new(X), y, sample_weight)

    def _margin_error(self, X: Matrix, y: Any, sample_weight: Any) -> float:
        y, weight = self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])

        errors = evaluate(self, self._layout(), X, False, self._has_cost, y)
        return float(weight[errors].sum() / weight.sum())

    def _has_cost(self, values: Floats, y: Floats) -> Mask:
        """Which rows are margin errors, given their raw values."""
        y, values = self._own_tasks(values, y)
        # A kinked cost puts rows on the margin, and rounding must not make errors of their copies.
        shifts = [0.0] if self.loss_.differentiable else [0.0, -self._rounding_, self._rounding_]
        costs = np.min([self.loss_.value(y, values + shift) for shift in shifts], axis=0)
        return (costs > 0).any(axis=1)

    def margin_error_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """An interval for the true margin-error rate, from the fit alone (Campi and Garatti).

        It is guaranteed for independent rows and settings that were fixed before seeing them. It
        is approximate under ``"scale"``, balanced class weights, ``n_basis`` or a fitted scaler.
        Where the count of leave-one-out errors is uncertain, the lower end is 0.

        Parameters
        ----------
        confidence : float, default=0.95
            The least probability with which the interval holds the true rate.

        Returns
        -------
        low, high : float
            For classes, `high` bounds the misclassification rate too.
        """
        self._check_fitted()
        check_number("confidence", confidence, above=0, below=1)
        return self._risk_interval(1 - confidence)

    def _risk_interval(self, delta: float) -> tuple[float, float]:
        if self._counts_ is None:
            raise ValueError(
                "margin_error_interval needs rows that count alike, but sample_weight was unequal."
            )
        n, fewest, most = self._counts_
        low, high = risk_bounds(n, most, delta)
        return (low if fewest == most else 0.0), high

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = not self._is_precomputed
        return tags
