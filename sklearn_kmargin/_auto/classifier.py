"""The self-tuning classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._calibration import (
    ClassCalibration,
    calibrate_classes,
    log_probabilities,
    probabilities,
    winners,
)
from .._estimators import KernelMarginClassifier
from .._estimators.access import targets_of
from .._estimators.inputs import check_labels
from .._model import ClassReadout
from .._utils.arrays import Floats, Mask, Matrix
from .._utils.saving import keep_arguments, public
from ..losses import Loss
from .base import AutoKernel
from .docstrings import with_shared_docs
from .reading import Goal, Prepared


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
        time_feature: str | int | None = "from_dtype",
        warm_start: bool = False,
        cache_size: float = 1024,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        keep_arguments(self, locals())

    def _goal(self, y: Any, weight: Floats) -> Goal:
        y = check_labels(self, y, len(weight))
        machine = KernelMarginClassifier(
            loss=self.loss,
            class_weight=self.class_weight,
            probability=True,
            cache_size=self.cache_size,
        )
        targets = targets_of(machine, y, weight)
        assert isinstance(targets.readout, ClassReadout)
        self.classes_, factors = targets.readout.classes, targets.readout.class_weight
        if self.class_weight is not None:  # every cell must get the factors of the whole table
            by_label = zip(self.classes_.tolist(), factors.tolist(), strict=True)
            machine.set_params(class_weight=dict(by_label))
        return Goal(y, targets.y[:, None], weight, machine, targets.loss, factors)

    def _calibrate(self, prepared: Prepared, goal: Goal, left_out: Floats) -> Floats:
        rows = prepared.rows
        calibration = calibrate_classes(
            left_out, rows.codes[:, 0], rows.weight, rows.leave_out, goal.class_weight
        )
        self._calibration_ = calibration.state()
        return calibration.scores(left_out)

    def _store_left_out(self, goal: Goal, answers: Floats) -> None:
        chosen = winners(answers)
        self.loo_decision_function_, self.loo_prediction_ = answers, self.classes_[chosen]
        self.loo_score_ = float(np.average(chosen == goal.codes[:, 0], weights=goal.weight))

    def _answers(self, X: Matrix) -> Floats:
        calibration = ClassCalibration.of_state(self._calibration_)
        return calibration.scores(self.estimator_.decision_function(X))

    def _upgrade(self, saved_format: int) -> None:
        super()._upgrade(saved_format)
        if saved_format < 3 and self.__sklearn_is_fitted__():
            saved = self.__dict__.pop("_sharpness_"), self.__dict__.pop("_surprises_")
            self._calibration_ = ClassCalibration.of_format_2(*saved).state()

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second class, or with more classes the log-probability of each.

        They are the machine's, through the rising curve that suits the left-out values best.

        <table_rows>

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            float64.
        """
        return self._answers(self._encoded(X))

    def predict(self, X: Any) -> Floats:
        """The most probable class of each row.

        <table_rows>

        <returns_labels>
        """
        chosen = winners(self.decision_function(X))
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, calibrated on the leave-one-out values.

        <table_rows>

        <returns_by_class>
        """
        return probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`.

        <table_rows>

        <returns_by_class>
        """
        return log_probabilities(self.decision_function(X))

    def predict_set(self, X: Any, coverage: float = 0.9, *, per_class: bool = False) -> Mask:
        """For each row, the classes that cannot be ruled out; the predicted one always.

        The sets hold about the stated share of new labels on average, which is measured, not
        proved, and does not hold for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new labels that the sets should hold.
        per_class : bool, default=False
            Whether to hold that share of each class. Without it a rare class may be in no set.

        Returns
        -------
        ndarray of bool of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X = self._encoded(X)
        calibration = ClassCalibration.of_state(self._calibration_)
        return calibration.sets(self.estimator_.decision_function(X), coverage, per_class)
