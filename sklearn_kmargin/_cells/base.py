"""What the two cellwise estimators share: the course of a fit, and routing rows to their cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._estimators.access import check_new, machine_in, model_of
from .._estimators.inputs import check_features, check_weights
from .._estimators.pipelines import split_pipeline, through_head
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.checks import check_number, check_verbose
from .._utils.jobs import check_n_jobs
from .._utils.parallel import run_each
from .._utils.progress import progress
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import serial_blas
from .clones import Job, fit_clone, layers, params_named, recorded_warnings, warn_once_each
from .partition import Partition, split

_OPTIONAL_METHODS = ("decision_function", "predict_proba", "margin_error")
# With fewer rows than this, in all or of some class, a search may fail through no fault of its own.
_SCARCE_ROWS = 20


class Rows(NamedTuple):
    """X as numbers, and as the clones get it."""

    values: Matrix
    frame: Any  # the caller's data frame, if a Pipeline may want its column names

    def take(self, rows: Indices) -> Any:
        return self.values[rows] if self.frame is None else _safe_indexing(self.frame, rows)


def _has(estimator: BaseEstimator, method: str) -> bool:
    return hasattr(layers(estimator)[-1] if method == "margin_error" else estimator, method)


def clones_have(method: str) -> Callable[["Cellwise"], bool]:
    def check(cellwise: "Cellwise") -> bool:
        known = vars(cellwise).get("_methods_")
        if not (_has(cellwise.estimator, method) if known is None else method in known):
            raise AttributeError(f"The estimator in the cells has no {method}.")
        return True

    return check


def _thinned(rows: Indices, y: Floats, weight: Floats, size: int) -> Indices:
    """At most `size` of the rows, spread evenly over the targets."""
    if len(rows) <= size:
        return rows
    ranks = ((np.arange(size) + 0.5) * (len(rows) / size)).astype(np.int64)
    return np.sort(rows[np.lexsort((weight[rows], y[rows]))[ranks]])


class Cellwise(Saved, MetaEstimatorMixin, BaseEstimator, ABC):
    def __init__(
        self,
        estimator: BaseEstimator,
        cell_size: int = 2000,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.cell_size = cell_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    # ---- What the two tasks do differently. ----

    @abstractmethod
    def _check_targets(self, y: Any, n_rows: int) -> Floats: ...

    @abstractmethod
    def _encode(self, y: Floats, weight: Floats) -> Indices:
        """Note what all cells must agree on, and return the rows that count."""

    @abstractmethod
    def _group_sizes(self, y: Floats) -> Indices:
        """The number of a cell's rows: in all, or in each class that it has."""

    @abstractmethod
    def _is_settled(self, y: Floats) -> bool:
        """Whether a cell's targets leave nothing to fit."""

    def _cell_params(self, y: Floats) -> dict[str, Any]:
        return {}

    # ---- Fitting. ----

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Cut the rows into cells, and fit a clone in each.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. A read-only memory map of floats is never copied whole.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the clones, or for the last step of a Pipeline. Rows of weight zero are
            dropped; each other row takes one place in its cell.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with all_or_nothing(self):
            self._check_parameters()
            data = self._check_rows(X, reset=True)
            y = self._check_targets(y, data.values.shape[0])
            weight = check_weights(sample_weight, len(y))
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            with serial_blas():
                partition, cells = split(data.values, self._encode(y, weight), self.cell_size, rng)
            used = [_thinned(rows, y, weight, self.cell_size) for rows in cells]
            self._partition_ = partition._asdict()
            self._n_used_ = np.array([len(rows) for rows in used])
            self._constants_ = y[[rows[0] for rows in used]]  # for the cells without a clone
            self._fit_cells(data, y, None if sample_weight is None else weight, used, rng)
            models = [model for model in self.estimators_ if model is not None] or [self.estimator]
            self._methods_ = [m for m in _OPTIONAL_METHODS if all(_has(e, m) for e in models)]
            if "margin_error" in self._methods_:
                self._store_margins(data, y, weight, cells, used)
        return self

    def _check_parameters(self) -> None:
        kind = get_tags(self).estimator_type
        tags = get_tags(self.estimator) if isinstance(self.estimator, BaseEstimator) else None
        if tags is None or tags.estimator_type != kind:
            raise TypeError(f"estimator must be a {kind}, got {self.estimator!r}.")
        if tags.input_tags.pairwise:
            raise ValueError("Cells are cut in feature space, so the kernel cannot be precomputed.")
        check_number("cell_size", self.cell_size, at_least=2, integer=True)
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)

    def _check_rows(self, X: Any, *, reset: bool) -> Rows:
        values = check_features(self, X, reset=reset)
        has_steps = any(split_pipeline(layer).head is not None for layer in layers(self.estimator))
        return Rows(values, X if has_steps and hasattr(X, "columns") else None)

    def _fit_cells(
        self,
        data: Rows,
        y: Floats,
        weight: Floats | None,
        cells: list[Indices],
        rng: np.random.Generator,
    ) -> None:
        verbose = params_named(self.estimator, "verbose")
        seeded = params_named(self.estimator, "random_state")
        unseeded = [key for key, value in seeded.items() if value is None]
        seeds = rng.integers(2**31 - 1, size=len(cells)).tolist()
        is_whole = len(cells) == 1
        todo = [
            cell for cell, rows in enumerate(cells) if is_whole or not self._is_settled(y[rows])
        ]

        def job(cell: int) -> Job:
            rows = cells[cell]
            params = dict.fromkeys(verbose, False) | dict.fromkeys(unseeded, seeds[cell])
            return Job(
                self.estimator,
                params | self._cell_params(y[rows]),
                data.take(rows),
                y[rows],
                None if weight is None else weight[rows],
                not is_whole and self._group_sizes(y[rows]).min() < _SCARCE_ROWS,
            )

        is_shown = self.verbose or any(verbose.values())
        with progress(is_shown, "cells", "cells", len(todo)) as tick, recorded_warnings() as notes:
            results = run_each(
                fit_clone,
                todo,
                n_rows=self._n_used_[todo].sum() / max(len(todo), 1),
                n_jobs=self.n_jobs,
                arguments=lambda cell: (job(cell),),
                tick=tick,
            )
        self.estimators_: list[Any] = [None] * len(cells)
        for cell, (model, own_notes) in zip(todo, results, strict=True):
            self.estimators_[cell] = model
            notes += own_notes
        warn_once_each(notes, len(cells))

    def _store_margins(
        self, data: Rows, y: Floats, weight: Floats, cells: list[Indices], used: list[Indices]
    ) -> None:
        is_support, is_error = np.zeros((2, len(y)), bool)
        # The weight of the errors: in training, when left out, and that one's bounds.
        totals, total = np.zeros(4), 0.0
        for cell, (rows, own) in enumerate(zip(cells, used, strict=True)):
            total += weight[rows].sum()
            if self.estimators_[cell] is not None:
                model = layers(self.estimators_[cell])[-1]
                is_support[own[model.support_]] = is_error[own[model.margin_errors_]] = True
                rates = model.train_margin_error_, model.loo_margin_error_
                totals += weight[own].sum() * np.array([*rates, *model.loo_margin_error_bounds_])
            elif len(rows) == 1:  # without it, its cell would know nothing
                totals[1:] += weight[rows[0]]
            if len(own) < len(rows):
                rest = np.setdiff1d(rows, own, assume_unique=True)
                is_error[rest] = self._heap_errors(cell, data.take(rest[:1]), y[rest])
                totals += weight[rest] @ is_error[rest]
        self.support_, self.margin_errors_ = is_support.nonzero()[0], is_error.nonzero()[0]
        shares = np.minimum(totals / total, 1.0).tolist()
        self.train_margin_error_, self.loo_margin_error_, low, high = shares
        self.loo_margin_error_bounds_ = low, high

    def _heap_errors(self, cell: int, point: Any, y: Floats) -> Mask:
        """Which of these targets, all at one point, are margin errors."""
        if self.estimators_[cell] is None:
            return y != self._constants_[cell]
        last, point = through_head(self.estimators_[cell], point)
        machine = machine_in(last)
        assert machine is not None
        model = model_of(machine)
        return model.has_cost(model.evaluate(check_new(last, point)).repeat(len(y), axis=0), y)

    # ---- Using the fit. ----

    def _check_new(self, X: Any) -> Rows:
        check_is_fitted(self, "estimators_")
        return self._check_rows(X, reset=False)

    def _route(self, data: Rows) -> list[tuple[int, Indices]]:
        return list(Partition(**self._partition_).route(data.values))

    def _gather(self, data: Rows, answer: Callable[[int, Any], Floats], out: Floats) -> Floats:
        """Fill `out` with each cell's answer for its own rows."""

        def store(part: tuple[int, Indices]) -> None:
            cell, rows = part
            out[rows] = answer(cell, data.take(rows))

        parts = self._route(data)
        run_each(store, parts, n_rows=len(out) / len(parts))
        return out

    def _predict_cell(self, cell: int, X: Any) -> Floats:
        model = self.estimators_[cell]
        return self._constants_[cell] if model is None else model.predict(X)

    def apply(self, X: Matrix) -> Indices:
        """The cell of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `estimators_`.
        """
        data = self._check_new(X)
        cells = np.empty(data.values.shape[0], np.int64)
        for cell, rows in self._route(data):
            cells[rows] = cell
        return cells

    @available_if(clones_have("margin_error"))
    def margin_error(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows with positive cost, each by the clone of its cell.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their targets. A label that a cell never saw is a margin error there, and so is any
            target but its own in a cell without a clone.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows in the share.

        Returns
        -------
        float
            Between 0 and 1.
        """
        data = self._check_new(X)
        targets = self._check_targets(y, data.values.shape[0])
        weight = check_weights(sample_weight, len(targets))

        def errors(part: tuple[int, Indices]) -> float:
            cell, rows = part
            if self.estimators_[cell] is None or not weight[rows].any():
                return float(weight[rows] @ (targets[rows] != self._constants_[cell]))
            model, X = through_head(self.estimators_[cell], data.take(rows))
            return float(weight[rows].sum() * model.margin_error(X, targets[rows], weight[rows]))

        parts = self._route(data)
        total = sum(run_each(errors, parts, n_rows=len(weight) / len(parts)))
        return min(1.0, total / weight.sum().item())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags
