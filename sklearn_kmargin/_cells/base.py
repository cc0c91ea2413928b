"""What the two cellwise estimators share: the course of a fit, and routing rows to their cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._estimators.access import machine_in
from .._estimators.inputs import check_features, check_weights
from .._estimators.pipelines import through_head
from .._model.copies import copy_notes
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import check_number, check_verbose, warn
from .._utils.docstrings import fill_docstring
from .._utils.jobs import check_n_jobs
from .._utils.leave_out import LeaveOut
from .._utils.parallel import run_each
from .._utils.progress import progress
from .._utils.recording import recorded_warnings
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import serial_blas
from . import metadata
from .clones import (
    Job,
    Local,
    fit_clone,
    has_foreign_search,
    has_steps,
    last_params,
    layers,
    metric_of,
    params_named,
    share_kernels,
    uses_left_out,
    warn_once_each,
)
from .data import CheckedRows, FitData
from .groups import stand_ins
from .heaps import Cell, runs_of
from .margins import differs, gather_margins
from .partition import Partition, are_alike, split

_OPTIONAL_METHODS = ("decision_function", "predict_proba", "margin_error")
# With fewer rows than this, in all or of some class, a search may fail through no fault of its own.
_SCARCE_ROWS = 20


def _has(estimator: BaseEstimator, method: str) -> bool:
    return hasattr(layers(estimator)[-1] if method == "margin_error" else estimator, method)


def clones_have(method: str) -> Callable[["Cellwise"], bool]:
    def check(cellwise: "Cellwise") -> bool:
        known = vars(cellwise).get("_methods_")
        if not (_has(cellwise.estimator, method) if known is None else method in known):
            raise AttributeError(f"The estimator in the cells has no {method}.")
        return True

    return check


@fill_docstring()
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

    # ---- What the two tasks do differently. The defaults are those for targets. ----

    @abstractmethod
    def _check_targets(self, y: Any, n_rows: int) -> Floats: ...

    @abstractmethod
    def _store_left_out(self, data: FitData, cells: list[Cell]) -> None: ...

    def _encode(self, y: Floats, weight: Floats) -> Indices:
        """Note what all cells must agree on, and return the rows that count."""
        return weight.nonzero()[0]

    def _is_settled(self, y: Floats) -> bool:
        """Whether a cell's targets leave nothing to fit."""
        return len(y) == 1

    def _answer(self, local: Local, X: Any) -> Floats:
        """What the left-out values are values of: predictions, or the decision function."""
        return local.predict(X)

    def _cell_left_out(
        self, local: Local, own: Floats | None, y: Floats, leave_out: LeaveOut
    ) -> Floats:
        """The left-out values of a cell's rows, from its clone's if it has a clone."""
        return y if own is None else own

    def _prepared(self, cells: list[Cell], data: FitData) -> list[Cell]:
        return cells

    def _cell_params(self, y: Floats) -> dict[str, Any]:
        return {}

    # ---- Fitting. ----

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Cut the rows into cells, and fit a clone in each.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. A read-only memory map of floats is never copied whole.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the clones, or for the last step of a Pipeline. Rows of weight zero are
            dropped; each other row takes one place in its cell.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, for the clones or their searches. The leave-one-out
            values, and all that is calibrated on them, then leave out each row's whole group.
        **params : dict
            With metadata routing, these, `sample_weight` and `groups` go to the parts of
            `estimator` that request them, each clone getting its own rows' values. If only the
            latter two are passed and no part requests them, they go where they do without routing.

        <returns_self>
        """
        with all_or_nothing(self):
            self._check_parameters()
            inputs = self._check_rows(X, reset=True)
            y = self._check_targets(y, inputs.values.shape[0])
            data = FitData.of(self, inputs, y, sample_weight, groups, params)
            weight = data.weight
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            cells = self._cut(data, rng, may_merge=not params and data.leave_out.labels is None)
            cells = self._prepared(cells, data)
            fitted = self._fit_cells(data, cells, rng)
            self.estimators_: list[Any] = [local.model for local in fitted]
            self._n_used_ = np.array([local.n_rows for local in fitted])
            self._constants_ = np.array([local.constant for local in fitted], y.dtype)
            share_kernels(self.estimators_)
            models = [model for model in self.estimators_ if model is not None] or [self.estimator]
            self._methods_ = [m for m in _OPTIONAL_METHODS if all(_has(e, m) for e in models)]
            if "margin_error" in self._methods_:
                margins = gather_margins(self.estimators_, cells, data.X.take, y, weight)
                self.support_, self.margin_errors_, (self.train_margin_error_, loo, *ends) = margins
                if not np.isnan(loo):
                    self.loo_margin_error_, self.loo_margin_error_bounds_ = loo, tuple(ends)
            self._store_left_out(data, cells)
            # What counts is the copies' share of all rows. Clones that we cannot reach warn anyway.
            are_reached = not (data.routed or has_foreign_search(self.estimator))
            if groups is None and are_reached and uses_left_out(self.estimator):
                codes = np.unique(y, return_inverse=True)[1] if is_classifier(self) else y
                for note in copy_notes(data.X.values, codes, weight.nonzero()[0]):
                    warn(*note)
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

    def _check_rows(self, X: Any, *, reset: bool) -> CheckedRows:
        values = check_features(self, X, reset=reset)
        return CheckedRows(
            values, X if hasattr(X, "columns") and has_steps(self.estimator) else None
        )

    def _cut(self, data: FitData, rng: np.random.Generator, may_merge: bool) -> list[Cell]:
        X, y, weight = data.X.values, data.y, data.weight
        metric, model = metric_of(self.estimator, X.shape[1]), layers(self.estimator)[-1]
        with serial_blas():
            partition, cells = split(X, self._encode(y, weight), self.cell_size, rng, metric)
        self._partition_ = partition._asdict()

        def planned(rows: Indices) -> Cell:
            if len(rows) > self.cell_size and are_alike(X, rows, metric):
                if machine_in(model) is model:
                    return Cell(rows, has_one_basis_row=True)
                if may_merge and has_fit_parameter(model, "sample_weight"):
                    runs = runs_of(rows, y, weight, self.cell_size, is_classifier(self))
                    return Cell(rows, runs=runs if len(runs.y) < len(rows) else None)
            return Cell(rows)

        return [planned(rows) for rows in cells]

    def _fit_cells(self, data: FitData, cells: list[Cell], rng: np.random.Generator) -> list[Local]:
        y = data.y
        verbose = params_named(self.estimator, "verbose")
        seeded = params_named(self.estimator, "random_state")
        unseeded = [key for key, value in seeded.items() if value is None]
        seeds = rng.integers(2**31 - 1, size=len(cells)).tolist()
        is_whole = not len(self._partition_["thresholds"])
        to_fit = [
            i for i, cell in enumerate(cells) if is_whole or not self._is_settled(y[cell.rows])
        ]

        def job(cell: int) -> Job:
            rows, part = cells[cell].rows, data.part(cells[cell])
            params = dict.fromkeys(verbose, False) | dict.fromkeys(unseeded, seeds[cell])
            params |= self._cell_params(y[rows])
            if cells[cell].has_one_basis_row:
                params |= last_params(self.estimator, n_basis=1, solver="auto")
            sizes = (
                np.unique(part.y, return_counts=True)[1] if is_classifier(self) else [len(part.y)]
            )
            fewest = min(sizes)
            if data.leave_out.labels is not None:
                fewest = min(fewest, len(np.unique(data.leave_out.labels[rows])))
            return Job(self.estimator, params, part, not is_whole and fewest < _SCARCE_ROWS)

        is_shown = self.verbose or any(verbose.values())
        with (
            progress(is_shown, "cells", "cells", len(to_fit)) as tick,
            recorded_warnings() as notes,
        ):
            results = run_each(
                fit_clone,
                to_fit,
                n_rows=sum(len(cells[cell].rows) for cell in to_fit) / max(len(to_fit), 1),
                n_jobs=self.n_jobs,
                arguments=lambda cell: (job(cell),),
                tick=tick,
            )
        models = dict(zip(to_fit, (model for model, _ in results), strict=True))
        warn_once_each([*notes, *(note for _, own in results for note in own)], len(cells))
        return [
            Local(models.get(i), (y[rows[:1]] if targets is None else targets)[0], len(rows), i)
            for i, (rows, _, _, targets) in enumerate(cells)
        ]

    # ---- Leave-one-out values. ----

    def _models(self) -> list[BaseEstimator]:
        """The model at the end of each clone; the unfitted one, if no cell needed a clone."""
        clones = [each for each in self.estimators_ if each is not None] or [self.estimator]
        return [layers(each)[-1] for each in clones]

    def _clones_leave_out(self, attribute: str) -> bool:
        if all(each is None for each in self.estimators_):
            return bool(getattr(self._models()[0], "loo", None))
        return all(hasattr(model, attribute) for model in self._models())

    def _fill_left_out(self, out: Floats, attribute: str, data: FitData, cells: list[Cell]) -> None:
        """Fill `out` from the clones' `attribute`, and for rows that no clone has by predicting."""
        is_unused, partition = np.ones(len(out), bool), Partition(**self._partition_)
        for index, cell in enumerate(cells):
            rows, local, is_unused[cell.rows] = cell.rows, self._local(index), False
            if local.model is None and len(rows) == 1:  # without it, there would be no such cell
                [(other, _)] = partition.route(data.X.values, rows, partition.sibling(~index))
                out[rows] = self._answer(self._local(other), data.X.take(rows))
                continue
            own = None if local.model is None else getattr(layers(local.model)[-1], attribute)
            own = None if own is None else cell.spread(own)
            out[rows] = self._cell_left_out(local, own, data.y[rows], data.leave_out.take(rows))
        if is_unused.any():
            self._gather(data.X, self._answer, out, is_unused.nonzero()[0])
        all_rows = [cell.rows for cell in cells]
        if pairs := list(stand_ins(data.leave_out, partition, all_rows, self.cell_size)):
            extra = self._prepared([Cell(teachers) for _, teachers in pairs], data)
            with recorded_warnings():  # these clones are not kept
                fitted = self._fit_cells(data, extra, np.random.default_rng(0))
            for (rows, _), local in zip(pairs, fitted, strict=True):
                out[rows] = self._answer(local, data.X.take(rows))

    # ---- Using the fit. ----

    def _check_new(self, X: Any) -> CheckedRows:
        check_is_fitted(self, "estimators_")
        return self._check_rows(X, reset=False)

    def _route(self, data: CheckedRows, among: Indices | None = None) -> list[tuple[int, Indices]]:
        rows = np.arange(data.values.shape[0]) if among is None else among
        return list(Partition(**self._partition_).route(data.values, rows))

    def _gather(
        self,
        data: CheckedRows,
        answer: Callable[[Local, Any], Floats],
        out: Floats,
        among: Indices | None = None,
    ) -> Floats:
        """Fill `out` with each cell's answer for its own rows, or for its own `among` those."""

        def store(part: tuple[int, Indices]) -> None:
            cell, rows = part
            out[rows] = answer(self._local(cell), data.take(rows))

        parts = self._route(data, among)
        run_each(store, parts, n_rows=len(out if among is None else among) / len(parts))
        return out

    def _local(self, cell: int) -> Local:
        return Local(self.estimators_[cell], self._constants_[cell], self._n_used_[cell], cell)

    def apply(self, X: Matrix) -> Indices:
        """The cell of each row.

        <rows>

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
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets. A label that a cell never saw is a margin error there, and so is any
            target but its own in a cell without a clone.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows in the share.

        <returns_share>
        """
        data = self._check_new(X)
        targets = self._check_targets(y, data.values.shape[0])
        weight = check_weights(sample_weight, len(targets))
        if (count := targets[:1].size) != (fitted := self._constants_[:1].size):
            raise ValueError(f"y has {count} targets, but the fit had {fitted}.")

        def errors(part: tuple[int, Indices]) -> float:
            cell, rows = part
            if self.estimators_[cell] is None or not weight[rows].any():
                return float(weight[rows] @ differs(targets[rows], self._constants_[cell]))
            model, X = through_head(self.estimators_[cell], data.take(rows))
            return float(weight[rows].sum() * model.margin_error(X, targets[rows], weight[rows]))

        parts = self._route(data)
        total = sum(run_each(errors, parts, n_rows=len(weight) / len(parts)))
        return min(1.0, total / weight.sum().item())

    def get_metadata_routing(self) -> Any:
        """Request what `estimator` requests for `fit`, and its last step's weights for `score`.

        Returns
        -------
        MetadataRouter or MetadataRequest
            The routing, with any requests that were set on this object itself.
        """
        return metadata.routing(type(self).__name__, super().get_metadata_routing(), self.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags
