"""The self-tuning classifier."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing

from .._estimators import KernelMarginClassifier
from .._estimators.inputs import check_labels
from .._model.coverage import surprise_table, threshold
from .._model.readout import log_probabilities, probabilities, winners
from .._utils.arrays import Floats, Indices, Mask
from .._utils.checks import check_number
from .._utils.saving import public
from ..cells import CellwiseClassifier
from ..losses import HardMargin, Hinge, Loss, SquaredError
from .base import AutoKernel, Rows, Task
from .columns import Table
from .docstrings import with_shared_docs
from .lam import walk_lam
from .merging import Merged

_SHARPNESS_RANGE = (0.05, 3.0)
# How firmly, in rows, the machine's own calibration is believed.
_SHARPNESS_PRIOR = 2.0
_CALIBRATION_ROWS = 50_000
# Log-probabilities below this are verdicts, such as on a class's only row, and not estimates.
_CERTAIN = -25.0


def _sharpened(scores: Floats, sharpness: float) -> Floats:
    """Log-odds or log-probabilities at another temperature; the winners stay."""
    return sharpness * scores if scores.ndim == 1 else log_softmax(sharpness * scores, axis=1)


def _log_chance(scores: Floats, labels: Indices) -> Floats:
    return log_probabilities(scores)[np.arange(len(labels)), labels]


def _fit_sharpness(scores: Floats, labels: Indices, weight: Floats) -> float:
    usable = ((_log_chance(scores, labels) > _CERTAIN) & (weight > 0)).nonzero()[0]
    if not len(usable):
        return 1.0
    usable = usable[:: 1 + len(usable) // _CALIBRATION_ROWS]
    scores, labels, weight = scores[usable], labels[usable], weight[usable] / weight[usable].mean()

    def cost(log_sharpness: float) -> float:
        chances = _log_chance(_sharpened(scores, math.exp(log_sharpness)), labels)
        return float(_SHARPNESS_PRIOR * log_sharpness**2 - weight @ chances)

    return math.exp(minimize_scalar(cost, bounds=np.log(_SHARPNESS_RANGE)).x)


@public("sklearn_kmargin")
@with_shared_docs
class AutoKernelClassifier(ClassifierMixin, AutoKernel):
    """A kernel classifier that takes a raw table and tunes itself.

    <method>

    Parameters
    ----------
    loss : str or Loss, default="squared_hinge"
        Any cost that :class:`KernelMarginClassifier` takes.
    <kernel>
    class_weight : dict, "balanced" or None, default=None
        Factors on the cost of each class. They also set the prior of the probabilities.
    <running>

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    <attributes>
    loo_decision_function_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
        Each row's `decision_function` without it. <left_out>
    loo_prediction_ : ndarray of shape (n_samples,)
        The class that this gives.
    loo_score_ : float
        The accuracy of `loo_prediction_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin import AutoKernelClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoKernelClassifier().fit(X, y)
    >>> model.loo_score_ > 0.93
    True
    >>> model.predict_set(X[:1], coverage=0.9)
    array([[ True, False, False]])
    """

    def __init__(
        self,
        *,
        loss: str | Loss = "squared_hinge",
        kernel: str = "auto",
        categorical_features: Any = "from_dtype",
        class_weight: Mapping[Any, float] | str | None = None,
        cache_size: float = 1024,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.loss = loss
        self.kernel = kernel
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _machine(self) -> KernelMarginClassifier:
        factors = None if self.class_weight is None else self._class_weight_
        return KernelMarginClassifier(
            loss=self.loss, class_weight=factors, probability=True, cache_size=self.cache_size
        )

    def _cells(self, machine: BaseEstimator, **params: Any) -> BaseEstimator:
        return CellwiseClassifier(machine, **params)

    def _read_task(self, y: Any, weight: Floats) -> Task:
        y = check_labels(self, y, len(weight))
        self.classes_, firsts, labels = np.unique(y, return_index=True, return_inverse=True)
        totals = np.bincount(labels, weight)
        # One row of each class is enough for the machine to check and resolve its parameters.
        probe = KernelMarginClassifier(
            totals.max(), loss=self.loss, class_weight=self.class_weight, cache_size=self.cache_size
        ).fit(np.arange(len(totals))[:, None], self.classes_, totals)
        factors = probe.class_weight_
        self._class_weight_ = dict(zip(self.classes_.tolist(), factors.tolist(), strict=True))
        return Task(y, labels[:, None], weight, factors[labels], probe.loss_, firsts[totals == 0])

    def _tuning_targets(self, task: Task, rows: Indices) -> Floats:
        present = np.unique(task.codes[rows])
        return np.where(
            task.codes[rows] == (present[1:] if len(present) == 2 else present), 1.0, -1.0
        )

    def _is_tuned_for(self, loss: Loss) -> bool:
        if type(loss) is Hinge:
            return loss.get_params() == Hinge(power=2).get_params()
        return type(loss) in (SquaredError, HardMargin)

    def _search_lam(
        self, machine: BaseEstimator, guess: float, trials: list[Rows], loss: Loss
    ) -> float:
        def cost(lam: float) -> float:
            return sum(self._left_out_log_loss(machine.set_params(lam=lam), t) for t in trials)

        return walk_lam(cost, guess)

    def _left_out_log_loss(self, machine: BaseEstimator, rows: Rows) -> float:
        classes, labels = np.unique(rows.y, return_inverse=True)
        if len(classes) < 2:
            return 0.0
        factors = np.array([self._class_weight_[label] for label in classes.tolist()])
        weight = rows.weight * factors[labels]
        machine.set_params(loo="approx", class_weight=None).fit(rows.X, labels, weight)
        return float(-weight @ _log_chance(machine.loo_decision_function_, labels))

    def _left_out(self, estimator: BaseEstimator) -> Floats:
        return estimator.loo_decision_function_

    def _store_left_out(self, task: Task, merged: Merged, values: Floats, table: Table) -> None:
        labels, emphasis = task.codes[merged.rows, 0], task.emphasis[merged.rows]
        self._sharpness_ = _fit_sharpness(values, labels, merged.weight * emphasis)
        values = _sharpened(values, self._sharpness_)
        self._surprises_ = surprise_table(-_log_chance(values, labels), merged.weight)

        self.loo_decision_function_ = values[merged.places]
        if len(unused := (merged.places < 0).nonzero()[0]):
            X = self.preprocessor_.transform(_safe_indexing(table, unused))
            self.loo_decision_function_[unused] = self._scores(X)
        chosen = winners(self.loo_decision_function_)
        self.loo_prediction_ = self.classes_[chosen]
        self.loo_score_ = float(np.average(chosen == task.codes[:, 0], weights=task.weight))

    def _scores(self, encoded: Floats) -> Floats:
        return _sharpened(self.estimator_.decision_function(encoded), self._sharpness_)

    def decision_function(self, X: Table) -> Floats:
        """The log-odds of the second class, or with more classes the log-probability of each.

        They are the machine's, at the temperature that suits the leave-one-out values best.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            float64.
        """
        return self._scores(self._encoded(X))

    def predict(self, X: Table) -> Floats:
        """The most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        chosen = winners(self.decision_function(X))
        return self.classes_[chosen]

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each class, calibrated on the leave-one-out values.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Table) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return log_probabilities(self.decision_function(X))

    def predict_set(self, X: Table, coverage: float = 0.9) -> Mask:
        """For each row, the classes that cannot be ruled out; the predicted one always.

        The sets hold about the stated share of new labels on average, which is measured, not
        proved, and does not hold for each x or each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new labels that the sets should hold.

        Returns
        -------
        ndarray of bool of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        check_number("coverage", coverage, above=0, below=1)
        scores = self.decision_function(X)
        sets = -log_probabilities(scores) <= threshold(self._surprises_, coverage)
        sets[np.arange(len(sets)), winners(scores)] = True
        return sets
