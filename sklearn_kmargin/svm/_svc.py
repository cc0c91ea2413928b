"""scikit-learn's SVC, on this package's solver."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from .._estimators import KernelMachine, KernelMarginClassifier
from .._estimators.access import model_of
from .._estimators.inputs import check_labels
from .._model import ClassReadout, Fit, Training
from .._model.readout import log_probabilities, probabilities, winners
from .._utils.arrays import Floats, Matrix
from .._utils.checks import check_flag, check_option
from .._utils.saving import public
from ._base import DropIn, from_machine, with_shared_docs


def _gives_probabilities(model: "SVC") -> bool:
    if not model._probability:
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


@public("sklearn_kmargin.svm")
@with_shared_docs
class SVC(ClassifierMixin, DropIn):
    """Support vector classification with the interface of :class:`sklearn.svm.SVC`.

    It is :class:`~sklearn_kmargin.KernelMarginClassifier` with the hinge loss and ``lam = 1 / C``.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the summed hinge loss against ``||f||^2 / 2``. Infinity gives the hard
        margin, and a ValueError if the classes are not separable.
    <kernel>
    <shrinking>
    probability : bool, default=False
        Whether to fit a sigmoid to leave-one-out values, which gives `predict_proba`. Then
        `predict` and `decision_function` follow the probabilities.
    <tol>
    <cache_size>
    class_weight : dict, "balanced" or None, default=None
        Factors on each class's C. ``"balanced"`` gives all classes the same total weight.
    <verbose>
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Whether a tied vote goes to the class with the largest `decision_function`, not the first.
    random_state : int, RandomState or None, default=None
        Accepted, and without effect: nothing in the fit is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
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
        The weights of the features, for the linear kernel.
    probA_ : ndarray of shape (n_pairs,)
        The slope A in ``1 / (1 + exp(A * value + B))``, the probability of a pair's first class
        from the raw value in its favour. Empty without `probability`.
    probB_ : ndarray of shape (n_pairs,)
        The offset B.
    n_iter_ : ndarray of shape (n_pairs,)
        The solver's rounds.
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> SVC(C=10).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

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

    def _solve(self, machine: KernelMachine, training: Training) -> Fit:
        fit = super()._solve(machine, training)
        labels = training.targets.y[fit.model.expansion.support]
        self.n_support_ = np.bincount(labels, minlength=len(fit.model.readout.classes))
        by_class = fit.model.expansion.reordered(labels.argsort(kind="stable"))
        return replace(fit, model=replace(fit.model, expansion=by_class))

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

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, or their kernel values against the training rows if that is precomputed.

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

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, or their kernel values against the training rows if that is precomputed.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        readout = self._readout()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        by_votes_alone = (
            len(readout.classes) > 2 and not self.break_ties and readout.sigmoids is None
        )

        def labels(values: Floats) -> Floats:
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

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._from_scores(X, probabilities)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._from_scores(X, log_probabilities)
