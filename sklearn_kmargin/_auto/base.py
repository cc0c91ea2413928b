"""What the two self-tuning estimators share: the course of a fit, and answers for new tables."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from .._estimators.inputs import check_weights
from .._estimators.routing import RequestsWeights
from .._table import Table, as_table
from .._tuning import KERNELS, could_overfit
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import check_fitted, check_flag, check_option, check_verbose
from .._utils.docstrings import fill_docstring
from .._utils.jobs import check_n_jobs
from .._utils.progress import progress
from .._utils.recording import recorded_warnings
from .._utils.saving import Saved, all_or_nothing
from .._utils.threads import serial_blas
from .choosing import Choice, FoldChoice, choose
from .contributions import Explained, Reference, contributions, summarise
from .fitting import fit_machine
from .reading import EncodedRows, Goal, Prepared, read


@fill_docstring()
class AutoKernel(Saved, RequestsWeights, BaseEstimator, ABC):
    loss: Any
    kernel: str
    categorical_features: Any
    time_feature: Any
    warm_start: bool
    cache_size: float
    n_jobs: int | None
    verbose: bool
    random_state: Any

    # Programs that route groups to a splitter alone need not say that we do not want them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    # ---- What the two tasks do differently. ----

    @abstractmethod
    def _goal(self, y: Any, weight: Floats) -> Goal: ...

    @abstractmethod
    def _calibrate(self, prepared: Prepared, goal: Goal, left_out: Floats) -> Floats:
        """Store the calibration, and return the encoded rows' left-out answers under it."""

    @abstractmethod
    def _store_left_out(self, goal: Goal, answers: Floats) -> None: ...

    @abstractmethod
    def _answers(self, X: Matrix) -> Floats:
        """The predictions or the decision function, for encoded rows."""

    def _explained_answers(self, X: Matrix) -> Floats:
        return self._answers(X)

    # ---- Fitting. ----

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Read the table, tune, fit and calibrate. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Training rows: numbers, booleans, categories, text and dates, any of them missing.
        y : array-like of shape (n_samples,)
            Targets. The regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight acts exactly as that many copies of the row.
        groups : array-like of shape (n_samples,), default=None
            The customer, patient or site of each row, if new rows will come from new ones. Whole
            groups are then left out.

        <returns_self>
        """
        self._check_parameters()
        encoder, kept = self._kept_for_warm_start()
        with all_or_nothing(self), serial_blas():
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            table = as_table(X)
            goal = self._goal(y, check_weights(sample_weight, table.shape[0]))
            how = self.time_feature, self.categorical_features, encoder, rng, type(self).__name__
            running = self.n_jobs, self.verbose, rng

            prepared = read(table, goal, groups, *how)
            choice, folds = self._choose(prepared, goal, kept, rng)
            estimator, left_out = fit_machine(prepared.rows, goal, choice, folds, *running)
            self._store(prepared, choice, estimator)
            answers = self._calibrate(prepared, goal, left_out)

            self._store_left_out(goal, self._for_every_row(answers, prepared.places, table))
            self._store_importances(prepared.rows)
        return self

    def _check_parameters(self) -> None:
        check_option("kernel", self.kernel, ("auto", *KERNELS))
        check_flag("warm_start", self.warm_start)
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)

    def _kept_for_warm_start(self) -> tuple[Any, Choice | None]:
        """Settings that were tuned for another cost or kernel are not kept."""
        if self.warm_start and vars(self).get("_tuned_for_") == self._tuning_parameters():
            chosen = self.kernel_, self.gamma_, self.linear_weight_, self.lam_
            return self._encoder_, Choice(
                *chosen, self._tol_, self._ridge_, self._shift_, self._median_weight_
            )
        return None, None

    def _tuning_parameters(self) -> str:
        return repr((self.loss, self.kernel, np.ravel(self.categorical_features).tolist()))

    def _choose(
        self, prepared: Prepared, goal: Goal, kept: Choice | None, rng: np.random.Generator
    ) -> tuple[Choice, list[FoldChoice]]:
        rows, encoder = prepared.rows, prepared.encoder
        kept = kept and kept.for_weights(rows.weight)
        if kept and kept.shift.ndim and kept.shift.shape != goal.y.shape[1:]:
            raise ValueError("The number of targets has changed. Fit without warm_start.")
        if kept and not could_overfit(len(rows.y), encoder.joint_groups_.max() + 1, rows.leave_out):
            return kept, []
        # Kept scales have seen most of these rows too, so on few rows they still need the folds.
        with progress(self.verbose, "tuning", "stages") as tick:
            kernel = kept.kernel if kept else None if self.kernel == "auto" else self.kernel
            choice, folds = choose(rows, goal, encoder, kernel, rng, tick)
        return kept or choice, folds

    def _store(self, prepared: Prepared, choice: Choice, estimator: BaseEstimator) -> None:
        self._encoder_, self.estimator_ = prepared.encoder, estimator
        for name in ("n_features_in_", "feature_names_in_", "feature_kinds_"):
            if hasattr(prepared.encoder, name):
                setattr(self, name, getattr(prepared.encoder, name))
        self.leave_out_, self.time_feature_ = prepared.rows.leave_out.kind, prepared.time_column
        self.kernel_, self.gamma_, self.linear_weight_, self.lam_ = choice[:4]
        self._tol_, self._ridge_, self._shift_, self._median_weight_ = choice[4:]
        self._tuned_for_ = self._tuning_parameters()
        self.support_ = np.isin(prepared.places, estimator.support_).nonzero()[0]
        self.margin_errors_ = np.isin(prepared.places, estimator.margin_errors_).nonzero()[0]
        self.train_margin_error_ = estimator.train_margin_error_
        self.loo_margin_error_ = estimator.loo_margin_error_

    def _store_importances(self, rows: EncodedRows) -> None:
        reference, shares = summarise(self._explained(), rows.X, rows.weight)
        if not shares.any():  # a constant model
            shares = (is_used := self._encoder_.feature_kinds_ != "ignored") / max(1, is_used.sum())
        self._reference_, self.feature_importances_ = reference._asdict(), shares

    def _for_every_row(self, answers: Floats, places: Indices, table: Table) -> Floats:
        """From encoded rows to the caller's. Those without weight were left out of the fit."""
        answers = answers[places]
        if len(unused := (places < 0).nonzero()[0]):
            with recorded_warnings():  # such rows may well have labels that the fit never saw
                X = self._encoder_.transform(table.take(unused))
            answers[unused] = self._answers(X)
        return answers

    # ---- Using the fit. ----

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    @property
    def preprocessor_(self) -> Pipeline:
        check_fitted(self)
        encoder = self._encoder_
        return encoder if isinstance(encoder, Pipeline) else Pipeline([("table", encoder)])

    def _upgrade(self, saved_format: int) -> None:
        if saved_format < 3 and self.__sklearn_is_fitted__():
            self._encoder_ = self.__dict__.pop("preprocessor_")
            self.leave_out_, self.time_feature_ = "rows", None
            self.linear_weight_ = np.zeros(len(self.gamma_))

    def _encoded(self, X: Any) -> Matrix:
        check_fitted(self)
        if isinstance(self._encoder_, Pipeline):  # as format 2 saved it
            X = as_table(X).native
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._encoder_.transform(X)

    def _explained(self) -> Explained:
        sources = self._encoder_.sources_
        return Explained(self.estimator_, self._explained_answers, sources, self.n_features_in_)

    def predict_contributions(self, X: Any) -> Floats:
        """What each column adds to each row's answer: approximate Shapley values.

        A row sums to `decision_function`, or to `predict`, or under a log link to its logarithm.

        <table_rows>

        Returns
        -------
        ndarray of shape (n_samples, n_features + 1)
            The last column is the answer for an average row. Several classes or targets add a
            middle axis.
        """
        X = self._encoded(X)
        if not hasattr(self, "_reference_"):
            raise ValueError("This model was saved without background rows. Fit it again.")
        return contributions(self._explained(), Reference(**self._reference_), X)

    def margin_error(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows with positive cost.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their targets. A label that the fit never saw is a margin error.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows in the share.

        <returns_share>
        """
        return float(self._margin_error(self._encoded(X), y, sample_weight))

    def _margin_error(self, X: Matrix, y: Any, sample_weight: Any) -> float:
        return self.estimator_.margin_error(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
