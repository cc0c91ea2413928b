"""What the three searches share: the course of a search."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._estimators.access import (
    call_fit,
    check_data,
    check_y,
    has_own_fit,
    held_notes,
    replace_kernel,
)
from .._estimators.pipelines import split_pipeline
from .._estimators.routing import RequestsWeights
from .._utils.arrays import Floats
from .._utils.checks import Note, check_flag, check_option, check_verbose, warn
from .._utils.jobs import check_n_jobs
from .._utils.progress import progress
from .._utils.saving import Saved, all_or_nothing
from . import results
from .climb import climb
from .criteria import Criterion
from .engine import Engine, Path, Result
from .folds import Fold
from .grids import LAMS, Grid
from .kernel_table import KernelTable
from .lattice import Lattice, Survey
from .memory_check import require_room_for_approx
from .metadata import Metadata, distribute, has_own_requests
from .screening import sweep
from .steps import fit_head, learns_from_targets, machine_of
from .units import cost_unit, warn_of_unlike_units
from .winner import PassesOnWinner

# The parameters for which a best value at the end of a grid gets a warning.
_SCALES = ("lam", "gamma", "linear_weight")


class PathSearch(Saved, PassesOnWinner, RequestsWeights, MetaEstimatorMixin, BaseEstimator, ABC):
    """A subclass gives the criterion, and may change the walk, the folds and the warnings."""

    estimator: BaseEstimator
    param_grid: Any
    refit: bool
    rule: str
    n_jobs: int | None
    verbose: bool
    _score_name: str  # a label for the score, in plots
    _leaves_out_groups = False

    @abstractmethod
    def _criterion(self, engine: Engine) -> Criterion: ...

    def _check_parameters(self) -> None:
        machine_of(self.estimator)
        check_flag("refit", self.refit)
        check_option("rule", self.rule, ("best", "one_se"))
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)

    def _default_lams(self, n_rows: int) -> Floats:
        return LAMS

    def _grid_to_sweep(self, grid: Grid) -> Any:
        """None has the search walk instead."""
        return self.param_grid

    def _walk(self, grid: Grid, engine: Engine) -> tuple[Survey, Sequence[str]]:
        """The candidates that were scored on all rows, and the parameters that met a limit."""
        survey = climb(Lattice(grid, is_wide=True), engine, self._criterion(engine))
        best = survey.best()
        return survey, () if best is None else survey.lattice.edges(best)

    def _review_winner(self, grid: Grid, engine: Engine) -> None:
        """Warn about the winner of a grid, where that takes further fits."""

    def _review_grid(self, grid: Grid, y: Any) -> None:
        """Refuse, or warn about, candidates that this search cannot compare."""

    def _edge_advice(self) -> str:
        return "Pass a param_grid to go further." if self.param_grid is None else "Widen the grid."

    def _review_result(self, X: Any) -> None:
        """Warn about a winner that is probably not what the caller wants."""

    @property
    def _cv(self) -> Any:
        return vars(self).get("cv")

    def _folds(self, X: Any, y: Any, metadata: Metadata) -> list[Fold]:
        rows = np.arange(metadata.n_rows)
        if self._cv is None:
            return [Fold(rows, None)]
        splitter = check_cv(self._cv, y, classifier=is_classifier(self.estimator))
        splits = splitter.split(X, y, **metadata.splitting)
        if folds := [Fold(rows[train], rows[test]) for train, test in splits]:
            return folds
        raise ValueError("cv gave no splits.")

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score the candidates, and fit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix for a precomputed kernel.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows, for the kernel machine and for the score.
        groups : array-like of shape (n_samples,), default=None
            Group labels for the splitter given as `cv`. Without one, :class:`KernelSearchCV`
            leaves whole groups out, and passes them to the refit.
        **params : dict
            Fit parameters of a Pipeline's steps, as ``step__name``. With metadata routing, these
            and the two above go to whatever requests them.

        Returns
        -------
        self : object
            The fitted search.
        """
        named = {"sample_weight": sample_weight, "groups": groups}
        params |= {name: value for name, value in named.items() if value is not None}
        with all_or_nothing(self):
            self._check_parameters()
            rows, y = self._validate(X, y)
            metadata = distribute(self, len(y), params)
            if metadata.labels is not None and self._cv is None and not self._leaves_out_groups:
                raise ValueError(
                    f"{type(self).__name__} cannot keep groups apart by itself. Use "
                    "KernelSearchCV, or MarginErrorSearchCV with a splitter such as "
                    "cv=GroupKFold()."
                )
            self._search(X, rows, y, metadata)
        return self

    def _validate(self, X: Any, y: Any) -> tuple[Any, Floats]:
        """Refuse bad data at once, not candidate by candidate."""
        machine = machine_of(self.estimator)
        if split_pipeline(self.estimator).head is None and not has_own_fit(machine):
            rows, y, _ = check_data(machine, X, y, None)
            # Arrays are faster, but the caller's own scorer may go by the names of columns.
            keeps_frame = hasattr(X, "columns") and callable(vars(self).get("scoring"))
            return X if keeps_frame else rows, y
        (X,) = indexable(X)
        return X, check_y(machine, y, X.shape[0] if hasattr(X, "shape") else len(X))

    def _search(self, X: Any, rows: Any, y: Floats, metadata: Metadata) -> None:
        """X is as the caller gave it, and `rows` is the same in a form that can be split."""
        grid, folds = Grid(self.estimator, rows, y, metadata), self._folds(rows, y, metadata)
        if (swept := self._grid_to_sweep(grid)) is not None:
            grid.add(swept, self._default_lams(len(y)))
        self._review_grid(grid, y)
        if np.ndim(y) == 2 and (targets := grid.targets(self.estimator)) is not None:
            warn_of_unlike_units([cost_unit(t.loss, t.centre, t.scale) for t in targets.columns])
        if folds[0].test is None and any(map(learns_from_targets, grid.estimators())):
            warn(
                "With cv=None the Pipeline's earlier steps are fitted once on all rows. One of "
                "them takes y, which leaks and makes the scores too good. Use cv=5."
            )
        metadata = metadata._replace(weighting=grid.weighting())
        engine = Engine(rows, y, is_classifier(self), metadata, folds, self.n_jobs)
        self._refuse_early(grid, engine)
        table, edges = self._evaluate(grid, engine)
        results.report_failures(table)
        self.cv_results_ = results.tabulate(grid.params, table, has_splits=self._cv is not None)
        if self._cv is not None:
            self.n_splits_ = len(folds)
        self._choose(grid, edges)
        if swept is not None:
            self._review_winner(grid, engine)
        notes: list[Note] = []
        if self.refit:
            self.best_estimator_ = grid.estimator_of(self.best_index_)
            with held_notes(machine := machine_of(self.best_estimator_)) as notes:
                self._refit(X, y, metadata, folds)
            if isinstance(machine.kernel, KernelTable):
                replace_kernel(machine, machine.kernel.function)
        results.report_notes(table, self.best_index_, notes)
        self._review_result(X)

    def _refuse_early(self, grid: Grid, engine: Engine) -> None:
        """If a candidate's dense leave-one-out factor is too large, or that of every refit."""
        if engine.metadata.labels is not None:  # groups may be refitted, which needs no factor
            return
        path = grid.paths[0] if grid.paths else Path(self.estimator, [])
        machine, lams = machine_of(path.estimator), path.lams
        if lams and self._criterion(engine).overrides(machine).get("loo") == "approx":
            require_room_for_approx(engine, path.estimator, max(lams))
        elif self.refit and machine.loo == "approx" and len(grid.paths) <= 1:
            lam = min(lams) if lams else LAMS[0] * grid.lam_unit(grid.configured({}))
            require_room_for_approx(engine, path.estimator, lam)

    def _evaluate(self, grid: Grid, engine: Engine) -> tuple[list[list[Result]], Sequence[str]]:
        """The results by candidate and fold, and the parameters whose range may be too short."""
        n_fits = len(grid.params) * len(engine.folds)
        with progress(self.verbose, "search", "fits", n_fits or None) as tick:
            engine = replace(engine, tick=tick)
            if grid.params:
                return sweep(grid, engine, self._criterion(engine), self.rule == "one_se"), _SCALES
            survey, edges = self._walk(grid, engine.sharing_head(self.estimator))
            if self.rule == "one_se":
                survey.reach_one_error_above()
        self._n_reachable_ = len(survey.lattice)
        return survey.publish(), edges

    def _choose(self, grid: Grid, edges: Sequence[str]) -> None:
        scores, lam_key = self.cv_results_["mean_test_score"], grid.lam_key
        lams = np.array([params[lam_key] for params in grid.params])
        best = results.largest_lam(results.near_best(scores), lams)
        for name in edges:
            if end := results.edge_reached(grid.params, scores, best, grid.prefix + name):
                value = grid.params[best][grid.prefix + name]
                warn(
                    f"The best {name}, {'of mean ' * np.ndim(value)}{np.mean(value):.3g}, is the "
                    f"{end} in the grid, and the score is still improving at that edge. "
                    f"{self._edge_advice()}"
                )
        if self.rule == "one_se":
            within = results.near_best(scores, self.cv_results_["sem_test_score"][best])
            same_but_lam = results.neighbours(grid.params, best, [lam_key])
            best = results.largest_lam(np.intersect1d(within, same_but_lam), lams)
        self.best_index_, self.best_params_ = best, grid.params[best]
        self.best_lam_, self.best_score_ = float(lams[best]), float(scores[best])

    def _refit(self, X: Any, y: Floats, metadata: Metadata, folds: list[Fold]) -> None:
        X = fit_head(self.best_estimator_, X, y, metadata.head)
        call_fit(machine_of(self.best_estimator_), X, y, metadata.weight, metadata.groups)

    # ---- What scikit-learn asks of a meta-estimator. ----

    def get_metadata_routing(self) -> Any:
        """Route metadata to the estimator, the scorer and the splitter, as GridSearchCV does.

        After ``set_fit_request`` on the search itself, it takes its arguments as without routing.
        """
        if has_own_requests(self):
            return super().get_metadata_routing()
        router = MetadataRouter(owner=type(self).__name__)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        if (scorer := self._scorer()) is None:
            mapping.add(caller="score", callee="score")
        else:
            scoring = MethodMapping().add(caller="fit", callee="score")
            router.add(scorer=scorer, method_mapping=scoring.add(caller="score", callee="score"))
        router.add(estimator=self.estimator, method_mapping=mapping)
        if (cv := self._cv) is not None:
            router.add(
                splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
            )
        return router

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags.required = True
        machine = split_pipeline(self.estimator).last
        tags.target_tags.multi_output = get_tags(machine).target_tags.multi_output
        return tags
