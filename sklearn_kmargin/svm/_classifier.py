"""What SVC and NuSVC share: their parameters, their layout, and how they answer."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from .._calibration import log_probabilities, probabilities, winners
from .._estimators import KernelMarginClassifier
from .._estimators.access import model_of
from .._estimators.inputs import check_labels
from .._model import ClassReadout, Fit
from .._utils.arrays import Floats, Matrix
from .._utils.checks import Note, check_flag, check_option
from .._utils.docstrings import fill_docstring
from ._base import Supervised, from_machine

with_class_docs = fill_docstring(
    probability="""probability : bool, default=False
        Whether to fit a sigmoid to leave-one-out values, which gives `predict_proba`. Then
        `predict` and `decision_function` follow the probabilities. Class weights set the prior
        of the probabilities, so that they are not the classes' true shares, and a warning says so.
        :class:`~sklearn.calibration.CalibratedClassifierCV` gives the true shares.""",
    answers="""decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Whether a tied vote goes to the class with the largest `decision_function`, not the first.
    random_state : int, RandomState or None, default=None
        Accepted, and without effect: nothing in the fit is random.""",
    class_attributes="""classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class.
    support_ : ndarray of shape (n_support,)
        Indices of the support vectors, grouped by class.
    n_support_ : ndarray of shape (n_classes,)
        Their number in each class.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_classes - 1, n_support)
        Their coefficients against each of the other classes, in order.
    intercept_ : ndarray of shape (n_pairs,)
        The constant of each pair.
    coef_ : {ndarray, sparse matrix} of shape (n_pairs, n_features)
        The weights of the features, for the linear kernel. Like `dual_coef_` and `intercept_`,
        they give raw values, and not the log-odds that `probability` makes of those.
    probA_ : ndarray of shape (n_pairs,)
        The slope A in ``1 / (1 + exp(A * value + B))``, the probability of a pair's first class
        from the raw value in its favour. Empty without `probability`.
    probB_ : ndarray of shape (n_pairs,)
        The offset B.
    n_iter_ : ndarray of shape (n_pairs,)
        The solver's rounds.""",
)
_WEIGHTED_PRIOR: Note = (
    "With probability=True, class weights set the prior: the probabilities are those of classes "
    "that are as frequent as their weights make them, while scikit-learn's keep the true shares. "
    "For those, use probability=False inside CalibratedClassifierCV(..., ensemble=False).",
    UserWarning,
)


def _gives_probabilities(model: "Classifier") -> bool:
    if not model._probability:
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


@fill_docstring()
class Classifier(ClassifierMixin, Supervised):
    probability: bool
    class_weight: Mapping[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: int | np.random.RandomState | None
    # What a pair's value of exactly zero counts as in the vote that `predict` takes.
    _vote_at_zero = 0.0

    @property
    def _probability(self) -> Any:
        # scikit-learn 1.9's default, which arrives through SVC(**other.get_params()).
        is_placeholder = isinstance(self.probability, str) and self.probability == "deprecated"
        return False if is_placeholder else self.probability

    def _new_machine(self, **shared: Any) -> KernelMarginClassifier:
        check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        return KernelMarginClassifier(
            loss="hard_margin" if self._is_hard else "hinge",
            class_weight=self.class_weight,
            probability=self._probability,
            random_state=self.random_state,
            **shared,
        )

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_labels(self, y, n_rows)

    def _arranged(self, fit: Fit) -> Fit:
        targets, readout = fit.training.targets, fit.model.readout
        labels = targets.y[fit.model.expansion.support]
        self.n_support_ = np.bincount(labels, minlength=len(readout.classes))
        by_class = fit.model.expansion.reordered(labels.argsort(kind="stable"))
        sets_prior = self._probability and np.ptp(readout.class_weight[targets.y[targets.live]]) > 0
        notes = [*fit.notes, _WEIGHTED_PRIOR] if sets_prior else fit.notes
        return replace(fit, model=replace(fit.model, expansion=by_class), notes=notes)

    def _readout(self) -> ClassReadout:
        return model_of(self._fitted()).readout

    classes_ = from_machine("classes_")
    class_weight_ = from_machine("class_weight_")

    @property
    def probA_(self) -> Floats:
        sigmoids = self._readout().sigmoids
        return np.empty(0) if sigmoids is None else -sigmoids[0]

    @property
    def probB_(self) -> Floats:
        sigmoids, sign = self._readout().sigmoids, 1 if len(self.classes_) == 2 else -1
        return np.empty(0) if sigmoids is None else sign * sigmoids[1]

    def decision_function(self, X: Matrix) -> Floats:
        """A score for each class or pair of classes; one value in all for two classes.

        With `probability`, these are log-probabilities (of classes) or log-odds (of pairs).

        <rows_or_kernel_values>

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, positive values mean ``classes_[1]``. With more, a pair's positive
            values mean its first class.
        """
        by_pair = self.decision_function_shape == "ovo" and len(self.classes_) > 2
        readout = self._readout()
        return self._evaluate(X, readout.calibrated if by_pair else readout.scores)

    def predict(self, X: Matrix) -> Floats:
        """The class of each row.

        <rows_or_kernel_values>

        <returns_labels>
        """
        readout = self._readout()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        by_votes_alone = (
            len(readout.classes) > 2 and not self.break_ties and readout.sigmoids is None
        )

        def labels(values: Floats) -> Floats:
            if by_votes_alone and self._vote_at_zero:
                values = np.where(values == 0, self._vote_at_zero, values)
            scores = readout.scores(values)
            return readout.classes[winners(scores.round() if by_votes_alone else scores)]

        return self._evaluate(X, labels)

    def _from_scores(self, X: Matrix, convert: Callable[[Floats], Floats]) -> Floats:
        if (readout := self._readout()).sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._evaluate(X, lambda values: convert(readout.scores(values)))

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class; needs ``probability=True``.

        <rows>

        <returns_by_class>
        """
        return self._from_scores(X, probabilities)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`.

        <rows>

        <returns_by_class>
        """
        return self._from_scores(X, log_probabilities)
