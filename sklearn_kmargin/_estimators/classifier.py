"""The classifier: one machine for each pair of classes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from .._calibration import log_probabilities, probabilities, winners
from .._model import ClassReadout, Fit, Layout, Subproblems, Targets
from .._model.coverage import prediction_sets
from .._utils.arrays import Floats, Mask, Matrix
from .._utils.checks import check_flag, check_number, check_option
from .._utils.memory import require_memory
from .._utils.saving import keep_arguments, public
from ..losses import HardMargin, Hinge, HuberHinge, LogLoss, Loss, SquaredError
from ..losses._base import CLASSIFICATION
from .docstrings import with_shared_docs
from .inputs import LARGEST_WEIGHT, check_labels, output_precision
from .machine import KernelMachine

MAX_CLASSES = 1000
_LOSSES: dict[str, Callable[[], Loss]] = {
    "squared_hinge": lambda: Hinge(power=2),
    "hinge": Hinge,
    "huber_hinge": HuberHinge,
    "hard_margin": HardMargin,
    "log_loss": LogLoss,
    "squared_error": SquaredError,
}


def _gives_probabilities(model: "KernelMarginClassifier") -> bool:
    if model.__sklearn_is_fitted__():
        gives = model._sigmoids_ is not None
    else:
        gives = model.probability or isinstance(model.loss, LogLoss) or model.loss == "log_loss"
    if not gives:
        raise AttributeError('Probabilities need a fit with probability=True or loss="log_loss".')
    return True


@public("sklearn_kmargin")
@with_shared_docs
class KernelMarginClassifier(ClassifierMixin, KernelMachine[ClassReadout]):
    """A kernel classifier with any convex cost, which knows its leave-one-out margin errors.

    It minimises ``sum_i w_i c(y_i, f(x_i) + b) + lam / 2 * ||f||^2`` for y = -1 or +1. Several
    classes are fitted one against one, and a row is a margin error if it is one in any pair.

    Parameters
    ----------
    <lam>
    loss : str or Loss, default="squared_hinge"
        ``"squared_hinge"``, ``"hinge"`` (SVC's), ``"huber_hinge"``, ``"hard_margin"``,
        ``"log_loss"``, ``"squared_error"``, or an object from :mod:`sklearn_kmargin.losses`.
    <kernel>
    class_weight : dict, "balanced" or None, default=None
        Factors on the cost of each class. ``"balanced"`` gives all classes the same total weight.
        The factors set the prior of the probabilities too: for those of the unweighted data, wrap
        the model in ``CalibratedClassifierCV``.
    <loo>
    probability : bool, default=False
        Whether to fit a sigmoid to the leave-one-out values, which gives `predict_proba`.
    <solver>

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class.
    <attributes>
    support_labels_ : ndarray of shape (n_support,)
        The label of each support vector.
    dual_coef_ : ndarray of shape (n_classes - 1, n_support)
        Coefficients in SVC's layout, with columns in the order of `support_`. With `n_basis`
        all pairs share the basis, and there is one row for each pair.
    intercept_ : ndarray of shape (n_pairs,)
        The b of each pair. With two classes, positive values mean ``classes_[1]``; with more,
        they mean the first class of the pair.
    coef_ : ndarray of shape (n_pairs, n_features)
        The weights of the features, for the linear kernel. With `intercept_` they give the raw
        values, not the log-odds that `decision_function` gives under ``probability=True``.
    linear_coef_ : ndarray of shape (n_pairs, n_features)
        The weights of the features in the part that `linear_weight` adds; zeros without one.
    n_iter_ : ndarray of shape (n_pairs,)
        The solver's rounds.
    loo_decision_function_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
        With `loo`: each row's `decision_function` without it.
    loo_prediction_ : ndarray of shape (n_samples,)
        With `loo`: each row's prediction without it. A class's only row is always wrong.
    loo_score_ : float
        With `loo`: their accuracy.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin import KernelMarginClassifier
    >>> model = KernelMarginClassifier(lam=0.1, loo="exact").fit(*load_iris(return_X_y=True))
    >>> list(model.support_) == list(model.margin_errors_)
    True
    >>> model.loo_margin_error_ == model.train_margin_error_
    True
    """

    def __init__(
        self,
        lam: float = 1.0,
        *,
        loss: str | Loss = "squared_hinge",
        kernel: str | Callable[..., Any] = "rbf",
        gamma: str | ArrayLike = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        linear_weight: ArrayLike = 0.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        loo: str | None = None,
        probability: bool = False,
        n_basis: int | None = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        cache_size: float = 1024,
        warm_start: bool = False,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("probability", self.probability)
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                check_number(f"class_weight[{label!r}]", weight, at_least=0, below=LARGEST_WEIGHT)
        else:
            check_option("class_weight", self.class_weight, (None, "balanced"), also="a dict")

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_labels(self, y, n_rows)

    def _encode(self, y: Floats, sample_weight: Floats) -> Targets:
        classes, labels = np.unique(y, return_inverse=True)
        n_classes = len(classes)
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"y has {n_classes} classes, and one against one is limited to {MAX_CLASSES}. If "
                "y is a quantity, use the regressor; otherwise wrap this in OneVsRestClassifier."
            )
        require_memory(200.0 * len(y) * n_classes, f"{n_classes} classes", "Fit on fewer rows.")
        class_weight = self._class_weights(classes, y, np.bincount(labels, sample_weight))
        weight = sample_weight * class_weight[labels]
        if (n_live := np.count_nonzero(np.bincount(labels, weight))) < 2:
            among = "" if n_live == n_classes else " with a positive sample_weight and class_weight"
            raise ValueError(f"At least 2 classes are needed, but y has {n_live} class{among}.")
        loss = self._named_loss(_LOSSES)
        loss._check(CLASSIFICATION, np.array([-1.0, 1.0]), 1.0)
        subproblems = Subproblems.of_classes(weight.nonzero()[0], labels, n_classes)
        readout = ClassReadout(classes, class_weight)
        return Targets(labels, sample_weight, weight, loss, subproblems, readout)

    def _class_weights(self, classes: Floats, y: Floats, totals: Floats) -> Floats:
        if self.class_weight is None:
            return np.ones(len(totals))
        if isinstance(self.class_weight, Mapping):
            # scikit-learn looks up a label that reads as a number, such as "1", by that number.
            if self.class_weight.keys() <= set(labels := classes.tolist()):
                return np.array([self.class_weight.get(label, 1.0) for label in labels], float)
            try:
                return compute_class_weight(dict(self.class_weight), classes=classes, y=y)
            except ValueError as error:
                raise ValueError(f"class_weight does not match the labels: {error}") from None
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)

    def _store(self, fit: Fit) -> None:
        super()._store(fit)
        self.classes_, self.class_weight_, self._sigmoids_ = fit.model.readout
        self.support_labels_ = self.classes_[fit.training.targets.y[self.support_]]
        if fit.class_table is not None:
            self._class_table_ = fit.class_table
        if fit.left_out is not None:
            self.loo_decision_function_ = fit.left_out.scores

    def _readout(self) -> ClassReadout:
        return ClassReadout(self.classes_, self.class_weight_, self._sigmoids_)

    def _layout(self) -> Layout:
        if len(self.classes_) == 2 or self._has_basis_:
            return super()._layout()
        return super()._layout()._replace(labels=self.classes_.searchsorted(self.support_labels_))

    def _decide(self, X: Matrix, then: Callable[[Floats], Floats]) -> Floats:
        X, model = self._check_new(X), self._model()

        def finish(values: Floats) -> Floats:
            return then(model.readout.scores(values).astype(output_precision(X), copy=False))

        return model.evaluate(X, finish, allow_float32=True)

    def decision_function(self, X: Matrix) -> Floats:
        """Scores whose largest, or whose sign for two classes, gives the prediction.

        Where there are probabilities, these are their log-odds (two classes) or logarithms.

        <rows_or_kernel_values>

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            float32 for float32 input, else float64.
        """
        return self._decide(X, lambda scores: scores)

    def predict(self, X: Matrix) -> Floats:
        """The class of each row.

        <rows_or_kernel_values>

        <returns_labels>
        """
        return self._decide(X, lambda scores: self.classes_[winners(scores)])

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class; needs ``probability=True`` or ``loss="log_loss"``.

        <rows>

        <returns_by_class>
        """
        return self._decide(X, probabilities)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`.

        <rows>

        <returns_by_class>
        """
        return self._decide(X, log_probabilities)

    def predict_set(self, X: Matrix, coverage: float = 0.9, *, per_class: bool = False) -> Mask:
        """The classes that each row may have; needs `loo` or ``probability=True``.

        The sets are calibrated on the leave-one-out values, and are never empty. They hold the true
        class of about the stated share of new rows, or of more if the model is more accurate than
        that. This is measured, not proved.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new rows whose set should hold their class.
        per_class : bool, default=False
            Whether that share should hold within each class, however rare. Otherwise it holds over
            all rows, and every set has the predicted class.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X = self._check_new(X)
        if not hasattr(self, "_class_table_"):
            raise ValueError(
                'predict_set needs a fit with loo="approx" or probability=True. A model that was '
                "saved by version 0.1 must be fitted again."
            )
        return prediction_sets(self._model(), self._class_table_, X, coverage, per_class)
