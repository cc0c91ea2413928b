"""What the two self-tuning estimators share: the course of a fit, and reading new tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, validate_data

from .._estimators.inputs import check_weights
from .._model.inspection import is_about_copies
from .._tuning import KERNELS, Sample, Tuned, local_rows, tune
from .._tuning.sensitivity import mean_squared_slopes
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import check_option, check_verbose, warn
from .._utils.jobs import check_n_jobs
from .._utils.progress import Tick, progress
from .._utils.recording import recorded_warnings
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import serial_blas
from ..losses import Loss
from .columns import Table, as_table
from .encoding import Encoded, check_sparse_entries, encode, read_table
from .merging import Merged
from .sizes import plan_fit
from .transformers import NumberScaler

# The neighbourhoods on which lam is searched for a cost that the tuning does not stand in for.
_TRIAL_PARTS, _TRIAL_ROWS = 3, 800


class Rows(NamedTuple):
    """What the machine is fitted on."""

    X: Matrix
    y: Floats
    weight: Floats

    def take(self, rows: Indices) -> "Rows":
        return Rows(self.X[rows], self.y[rows], self.weight[rows])


class Task(NamedTuple):
    """The caller's targets, and what follows from them and the parameters alone."""

    y: Floats
    codes: Floats  # y as numbers, a column for each target
    weight: Floats
    emphasis: Floats  # the class weight of each row
    loss: Loss
    # Rows without weight that the machine must see, so that it knows of their classes.
    witnesses: Indices


@contextmanager
def _without_warning_of_copies() -> Iterator[None]:
    """Rows were merged, so any copies that the machine sees are meant to be there."""
    with recorded_warnings() as notes:
        yield
    for note in notes:
        if not is_about_copies(note):
            warn(*note)


class AutoKernel(Saved, BaseEstimator, ABC):
    loss: Any
    kernel: str
    categorical_features: Any
    cache_size: float
    n_jobs: int | None
    verbose: bool
    random_state: Any

    # ---- What the two tasks do differently. ----

    @abstractmethod
    def _machine(self) -> BaseEstimator:
        """An unfitted machine, with the parameters that are passed through."""

    @abstractmethod
    def _cells(self, machine: BaseEstimator, **params: Any) -> BaseEstimator: ...

    @abstractmethod
    def _read_task(self, y: Any, weight: Floats) -> Task: ...

    @abstractmethod
    def _tuning_targets(self, task: Task, rows: Indices) -> Floats: ...

    @abstractmethod
    def _is_tuned_for(self, loss: Loss) -> bool:
        """Whether the tuning's ridge suits this cost."""

    @abstractmethod
    def _search_lam(
        self, machine: BaseEstimator, guess: float, trials: list[Rows], loss: Loss
    ) -> float:
        """The lam with the least held-out cost on these neighbourhoods."""

    @abstractmethod
    def _left_out(self, estimator: BaseEstimator) -> Floats: ...

    @abstractmethod
    def _store_left_out(self, task: Task, merged: Merged, values: Floats, table: Table) -> None:
        """Calibrate on the merged rows' leave-one-out values, and store the caller's rows'."""

    def _machine_targets(self, y: Any) -> Any:
        return y

    def _tune(
        self, task: Task, merged: Merged, sample: Sample, rng: np.random.Generator, tick: Tick
    ) -> tuple[Tuned, float]:
        """The tuning, and for rows of weight 1 its lam, or a first guess at that."""
        tuned = tune(sample, None if self.kernel == "auto" else self.kernel, rng, tick)
        return tuned, 2 * tuned.ridge

    # ---- Fitting. ----

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Prepare the table, tune, and fit. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Training rows: numbers, booleans, categories, strings and dates, any of them missing.
        y : array-like of shape (n_samples,)
            Targets. The regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight acts exactly as that many copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with all_or_nothing(self), serial_blas():
            check_option("kernel", self.kernel, ("auto", *KERNELS))
            check_n_jobs(self.n_jobs)
            check_verbose(self.verbose)
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            table = self._check_table(X, reset=True)
            task = self._read_task(y, check_weights(sample_weight, table.shape[0]))
            reading = read_table(table, self.categorical_features, task.codes, task.weight)
            merged = reading.merged
            Y = self._tuning_targets(task, merged.rows)
            encoded = encode(reading, Y, rng)
            del reading

            machine, tuned = self._choose(task, merged, encoded, Y, rng)
            rows = Rows(encoded.X, self._machine_targets(task.y[merged.rows]), merged.weight)
            rows = _with_witnesses(rows, task)
            self.preprocessor_ = encoded.preprocessor
            self.feature_importances_ = _importances(encoded, Y, tuned, table.shape[1])
            with _without_warning_of_copies():
                self._fit_machine(machine, rows, tuned.ridge, rng)
            self._store_margins(merged)
            values = self._honest_left_out(machine, rows, tuned)
            self._store_left_out(task, merged, values[: len(merged.rows)], table)
        return self

    def _choose(
        self, task: Task, merged: Merged, encoded: Encoded, Y: Floats, rng: np.random.Generator
    ) -> tuple[BaseEstimator, Tuned]:
        """The unfitted machine with its kernel, gamma and lam."""
        # A heap of copies must not become all that the tuning cares about.
        weight = np.minimum(merged.weight, np.quantile(merged.weight, 0.98, method="lower"))
        weight *= task.emphasis[merged.rows]
        live = slice(None) if weight.all() else weight.nonzero()[0]
        usual_weight = weight[live].mean()
        X = encoded.X if weight.all() else encoded.X[live]
        has_classes = hasattr(self, "classes_")
        sample = Sample(X, Y[live], weight[live] / usual_weight, has_classes, _groups(X, encoded))
        with progress(self.verbose, "tuning", "stages") as tick:
            tuned, lam = self._tune(task, merged, sample, rng, tick)
            places = np.arange(len(weight))[live]
            tuned, lam = tuned.renumbered(places), lam * usual_weight
            # A precise target needs a precise solution.
            tol = float(np.clip(0.03 * np.sqrt(np.mean(tuned.residuals**2)), 1e-6, 1e-3))
            machine = self._machine().set_params(kernel=tuned.kernel, gamma=tuned.gamma, tol=tol)
            if not self._is_tuned_for(task.loss):
                rows = Rows(encoded.X, task.y[merged.rows], merged.weight)
                parts = local_rows(sample, np.sqrt(tuned.gamma), _TRIAL_ROWS, _TRIAL_PARTS, rng)
                trials = [rows.take(places[rng.permutation(part)]) for part in parts]
                with recorded_warnings():  # only the final fit's concern the caller
                    lam = self._search_lam(clone(machine), lam, trials, task.loss)
                tick(f"lam={lam:.3g}")
        self.kernel_, self.gamma_, self.lam_ = tuned.kernel, tuned.gamma, float(lam)
        return machine.set_params(lam=self.lam_), tuned

    def _fit_machine(
        self, machine: BaseEstimator, rows: Rows, ridge: float, rng: np.random.Generator
    ) -> None:
        X, plan = rows.X, plan_fit(len(rows.y), ridge)
        estimator = clone(machine.set_params(loo=plan.loo)).set_params(verbose=self.verbose)
        if plan.cell_size:
            # Cells are cut in X as given, so it must have the learnt metric.
            if sparse.issparse(X):
                estimator.set_params(gamma=float(self.gamma_[0]))
            else:
                metric = NumberScaler(factor=np.sqrt(self.gamma_)).set_output(transform="default")
                self.preprocessor_.steps.append(("metric", metric.fit(X)))
                X *= metric.factor
                estimator.set_params(gamma=1.0)
            seed = int(rng.integers(2**31 - 1))
            estimator = self._cells(
                estimator, cell_size=plan.cell_size, n_jobs=self.n_jobs, random_state=seed
            )
        self.estimator_ = estimator.fit(X, rows.y, sample_weight=rows.weight)

    def _honest_left_out(self, machine: BaseEstimator, rows: Rows, tuned: Tuned) -> Floats:
        """Leave-one-out values, where it matters under scales that never saw the row either."""
        values = self._left_out(self.estimator_).copy()
        # Where most rows took no part in the tuning, little is left to correct.
        if 2 * sum(len(fold.rows) for fold in tuned.folds) >= len(values):
            for fold in tuned.folds:
                with recorded_warnings():
                    refitted = clone(machine).set_params(gamma=fold.gamma).fit(*rows)
                values[fold.rows] = self._left_out(refitted)[fold.rows]
        return values

    def _store_margins(self, merged: Merged) -> None:
        self.support_ = np.isin(merged.places, self.estimator_.support_).nonzero()[0]
        self.margin_errors_ = np.isin(merged.places, self.estimator_.margin_errors_).nonzero()[0]
        self.train_margin_error_ = self.estimator_.train_margin_error_
        self.loo_margin_error_ = self.estimator_.loo_margin_error_

    # ---- Using the fit. ----

    def _check_table(self, X: Any, *, reset: bool) -> Table:
        table = as_table(X)
        validate_data(self, table, reset=reset, skip_check_array=True)
        if sparse.issparse(table):
            check_sparse_entries(table)
        return table

    def _encoded(self, X: Any) -> Matrix:
        check_is_fitted(self, "estimator_")
        table = self._check_table(X, reset=False)
        return self.preprocessor_.transform(table)

    def margin_error(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows with positive cost.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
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
        X = self._encoded(X)
        return float(self.estimator_.margin_error(X, self._machine_targets(y), sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _variances(X: Matrix) -> Floats:
    if sparse.issparse(X):
        return mean_variance_axis(X, axis=0)[1]
    return np.where(np.ptp(X, axis=0) > 0, X.var(axis=0), 0.0)


def _groups(X: Matrix, encoded: Encoded) -> Indices:
    """The numbers of the scales, without gaps, and -1 for constant columns."""
    if sparse.issparse(X):
        return encoded.groups
    varies, groups = np.ptp(X, axis=0) > 0, np.full(X.shape[1], -1)
    groups[varies] = np.unique(encoded.groups[varies], return_inverse=True)[1]
    return groups


def _importances(encoded: Encoded, Y: Floats, tuned: Tuned, n_features: int) -> Floats:
    """Each input column's share of the change in the prediction over its standard deviation."""
    X, rates = encoded.X, tuned.gamma
    if not sparse.issparse(X):
        rates = mean_squared_slopes(X, Y, tuned.kernel, tuned.gamma, tuned.ridge)
    shares = np.bincount(encoded.sources, rates * _variances(X), n_features)
    return shares / shares.sum() if shares.any() else np.full(n_features, 1 / n_features)


def _with_witnesses(rows: Rows, task: Task) -> Rows:
    if not (count := len(task.witnesses)):
        return rows
    X = rows.X[np.r_[np.arange(len(rows.y)), np.zeros(count, np.int64)]]
    return Rows(X, np.r_[rows.y, task.y[task.witnesses]], np.r_[rows.weight, np.zeros(count)])
