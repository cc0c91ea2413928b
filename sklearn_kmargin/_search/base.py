"""What the three searches share: the course of a search, and passing calls on to its winner."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._estimators.pipelines import split_pipeline, through_head
from .._utils.arrays import Floats
from .._utils.checks import check_flag, check_number, check_option, check_verbose, warn
from .._utils.jobs import check_n_jobs
from .._utils.progress import progress
from .._utils.saving import Saved, all_or_nothing
from . import results
from .engine import Fold, configured, evaluate
from .grids import LAMS, Grid, machine_of
from .judges import Judge
from .metadata import Metadata, by_name, by_request

_MODEL_ATTRIBUTES = {
    "support_",
    "support_vectors_",
    "support_labels_",
    "dual_coef_",
    "intercept_",
    "coef_",
    "gamma_",
    "epsilon_",
    "loss_",
    "n_iter_",
    "dual_gap_",
    "margin_errors_",
    "train_margin_error_",
    "loo_margin_error_",
    "loo_margin_error_bounds_",
    "loo_prediction_",
    "loo_decision_function_",
    "loo_score_",
}


def _passes_on(name: str) -> Callable[["PathSearch"], bool]:
    def check(search: "PathSearch") -> bool:
        if not search.refit:
            raise AttributeError(f"{name} needs refit=True; or fit best_params_ yourself.")
        getattr(split_pipeline(vars(search).get("best_estimator_", search.estimator)).last, name)
        return True

    return check


def _learns_from_targets(head: Any) -> bool:
    parts = [head, *head.get_params().values()]
    parts = [part for part in parts if isinstance(part, BaseEstimator)]
    return any(get_tags(part).target_tags.required for part in parts)


class PathSearch(Saved, MetaEstimatorMixin, BaseEstimator, ABC):
    estimator: Any
    param_grid: Any
    refit: bool
    rule: str
    n_jobs: int | None
    verbose: bool

    _searches_gamma = True
    _edge_advice = ""

    @abstractmethod
    def _judge(self) -> Judge: ...

    @abstractmethod
    def _score_name(self) -> str:
        """A label for the score, in plots."""

    def _check_parameters(self) -> None:
        machine_of(self.estimator)
        check_flag("refit", self.refit)
        check_option("rule", self.rule, ("best", "one_se"))
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)

    def _default_lams(self, n_rows: int) -> Floats:
        return LAMS

    def _review_grid(self, grid: Grid, y: Any) -> None:
        """Refuse, or warn about, candidates that this search cannot compare."""

    def _review_result(self, X: Any) -> None:
        """Warn about a winner that is probably not what the caller wants."""

    def _folds(self, X: Any, y: Any, metadata: Metadata) -> list[Fold]:
        cv = getattr(self, "cv", None)
        if cv is not None:
            splitter = check_cv(cv, y, classifier=is_classifier(self.estimator))
            rows, splits = np.arange(metadata.n_rows), splitter.split(X, y, **metadata.splitting)
            if folds := [Fold(rows[train], rows[test]) for train, test in splits]:
                return folds
            raise ValueError("cv gave no splits.")
        head = split_pipeline(self.estimator).head
        if head is not None and _learns_from_targets(head):
            warn(
                "With cv=None the Pipeline's earlier steps are fitted once on all rows. One of "
                "them uses y, so it leaks and the scores are too good. Use cv=5."
            )
        return [Fold(np.arange(metadata.n_rows), None)]

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score every candidate, and fit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix for a precomputed kernel.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows, for the kernel machine and for the score.
        groups : array-like of shape (n_samples,), default=None
            Group labels for the splitter given as `cv`.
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
            if groups is not None and getattr(self, "cv", None) is None:
                raise ValueError(
                    "groups needs a splitter that keeps them apart, such as cv=GroupKFold() on "
                    "KernelSearchCV or MarginErrorSearchCV."
                )
            rows, y = self._validate(X, y)
            if get_config()["enable_metadata_routing"] and not hasattr(self, "_metadata_request"):
                metadata = by_request(self, len(y), params)
            else:
                metadata = by_name(self.estimator, len(y), params)
            self._search(X, rows, y, metadata)
        return self

    def _validate(self, X: Any, y: Any) -> tuple[Any, Floats]:
        """Refuse bad data at once, not candidate by candidate."""
        head, model, _ = split_pipeline(self.estimator)
        if head is None:
            return clone(model)._validate(X, y, None)[:2]
        (X,) = indexable(X)
        return X, model._check_targets(y, X.shape[0] if hasattr(X, "shape") else len(X))

    def _search(self, X: Any, rows: Any, y: Floats, metadata: Metadata) -> None:
        grid, lams = Grid(self.estimator, rows, y, metadata), self._default_lams(len(y))
        param_grid = self.param_grid
        if param_grid is None:
            param_grid = grid.gamma_grid() if self._searches_gamma else {}
        grid.add(param_grid, lambda setting: lams * grid.lam_unit(setting))
        self._review_grid(grid, y)

        folds, judge = self._folds(rows, y, metadata), self._judge()
        with progress(self.verbose, "search", "fits", len(grid.params) * len(folds)) as tick:
            table = evaluate(
                self.estimator, grid.paths, folds, judge, rows, y, metadata, self.n_jobs, tick
            )
        results.report_failures(table)
        has_splits = getattr(self, "cv", None) is not None
        self.cv_results_ = results.tabulate(grid.params, table, has_splits)
        if has_splits:
            self.n_splits_ = len(folds)
        self._choose(grid)
        if self.refit:
            self.best_estimator_ = self._refit(X, y, metadata, folds)
        self._review_result(X)

    def _choose(self, grid: Grid) -> None:
        scores = self.cv_results_["mean_test_score"]
        lams = np.array([params[grid.lam_key] for params in grid.params])
        best = results.largest_lam(results.near_best(scores), lams)
        for name in ("lam", "gamma"):
            if end := results.edge_reached(grid.params, scores, best, grid.prefix + name):
                warn(
                    f"The best {name}, {grid.params[best][grid.prefix + name]:.3g}, is the {end} "
                    f"in the grid, and the score is still improving at that edge. Widen the "
                    f"grid.{self._edge_advice}"
                )
        if self.rule == "one_se":
            path = next(path for path in grid.paths if best in path.candidates)
            slack = np.nan_to_num(self.cv_results_["sem_test_score"][best])
            within = np.intersect1d(results.near_best(scores, slack), path.candidates)
            best = results.largest_lam(within, lams)
        self.best_index_, self.best_params_ = best, grid.params[best]
        self.best_lam_, self.best_score_ = float(lams[best]), float(scores[best])

    def _refit(self, X: Any, y: Floats, metadata: Metadata, folds: list[Fold]) -> Any:
        best = configured(self.estimator, self.best_params_)
        head, model, _ = split_pipeline(best)
        if head is not None:
            X = head.fit_transform(X, y, **metadata.head)
        model.fit(X, y, metadata.weight)
        return best

    # ---- The winner's methods and attributes. ----

    def __getattr__(self, name: str) -> Any:
        if "best_estimator_" in vars(self):
            if name in _MODEL_ATTRIBUTES:
                return getattr(split_pipeline(self.best_estimator_).last, name)
            if name in ("classes_", "n_features_in_", "feature_names_in_"):
                return getattr(self.best_estimator_, name)
        return object.__getattribute__(self, name)

    def _call(self, method: str, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        model, X = through_head(self.best_estimator_, X)
        return getattr(model, method)(X, *args, **kwargs)

    @available_if(_passes_on("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        """Call the best estimator's ``predict``."""
        return self._call("predict", X, **params)

    @available_if(_passes_on("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Call the best estimator's ``decision_function``."""
        return self._call("decision_function", X)

    @available_if(_passes_on("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Call the best estimator's ``predict_proba``."""
        return self._call("predict_proba", X)

    @available_if(_passes_on("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Floats:
        """Call the best estimator's ``predict_log_proba``."""
        return self._call("predict_log_proba", X)

    @available_if(_passes_on("predict_interval"))
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Call the best estimator's ``predict_interval``, which needs its ``loo`` to be set."""
        return self._call("predict_interval", X, coverage)

    @available_if(_passes_on("margin_error"))
    def margin_error(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Call the best estimator's ``margin_error``."""
        return self._call("margin_error", X, y, sample_weight)

    @available_if(_passes_on("margin_error_interval"))
    def margin_error_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The best estimator's interval, widened so that it holds for all candidates at once."""
        check_is_fitted(self, "best_estimator_")
        check_number("confidence", confidence, above=0, below=1)
        delta = (1 - confidence) / len(self.cv_results_["params"])
        return split_pipeline(self.best_estimator_).last._risk_interval(delta)

    @available_if(_passes_on("score"))
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The best estimator's accuracy or R squared, or `scoring` if the search has one."""
        return self._score(X, y, sample_weight)

    def _score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        return self._call("score", X, y, sample_weight)

    def _scorer(self) -> Any:
        return None

    def get_metadata_routing(self) -> Any:
        """Route metadata to the estimator, the scorer and the splitter, as GridSearchCV does.

        After ``set_fit_request`` on the search itself, it takes its arguments as without routing.
        """
        if hasattr(self, "_metadata_request"):
            return super().get_metadata_routing()
        router = MetadataRouter(owner=type(self).__name__)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        if (scorer := self._scorer()) is None:
            mapping.add(caller="score", callee="score")
        else:
            scoring = MethodMapping().add(caller="fit", callee="score")
            router.add(scorer=scorer, method_mapping=scoring.add(caller="score", callee="score"))
        router.add(estimator=self.estimator, method_mapping=mapping)
        if (cv := getattr(self, "cv", None)) is not None:
            router.add(
                splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
            )
        return router

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags.required = True
        return tags
