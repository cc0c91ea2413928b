"""The cellwise classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from .._calibration import Judged, SetCalibration, calibrate_sets, winners
from .._estimators.inputs import check_labels
from .._estimators.pipelines import through_head
from .._utils.arrays import Floats, Indices, Mask, Matrix
from .._utils.checks import check_flag, check_number
from .._utils.leave_out import LeaveOut
from .._utils.saving import public
from .base import Cellwise, clones_have
from .classes import CellClasses, log_scores
from .clones import Local, params_named
from .data import FitData
from .docstrings import with_shared_docs
from .groups import lost_classes
from .heaps import Cell


@public("sklearn_kmargin.cells")
@with_shared_docs
class CellwiseClassifier(ClassifierMixin, Cellwise):
    """Cut space into cells of bounded size, and fit a clone of a classifier in each.

    <method>

    A cell predicts only classes that it has seen. ``class_weight="balanced"`` is the one setting
    that refers to all rows, since the balance within a cell is what there is to learn.

    Parameters
    ----------
    estimator : classifier
        Any classifier, Pipeline or search. Where a search fails in a cell with very few rows of
        some class, that cell gets the search's estimator as it is, with a warning.
    <parameters>

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    estimators_ : list
        The fitted clone of each cell, or None for a cell with one class, which it predicts.
    <attributes>
    loo_decision_function_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
        The `decision_function` that goes with `loo_prediction_`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_kmargin import KernelMarginClassifier
    >>> from sklearn_kmargin.cells import CellwiseClassifier
    >>> X, y = make_moons(4000, noise=0.2, random_state=0)
    >>> model = CellwiseClassifier(KernelMarginClassifier(), cell_size=500, random_state=0)
    >>> len(model.fit(X, y).estimators_), model.score(X, y) > 0.95
    (8, True)
    """

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_labels(self, y, n_rows)

    def _encode(self, y: Floats, weight: Floats) -> Indices:
        self.classes_, labels = np.unique(y, return_inverse=True)
        totals = np.bincount(labels, weight)
        # By parameter name, a factor for every class.
        self._class_weights_: dict[str, Floats] = {}
        is_live = totals > 0
        for key, setting in params_named(self.estimator, "class_weight").items():
            if isinstance(setting, Mapping):
                factors = compute_class_weight(dict(setting), classes=self.classes_, y=y)
            elif isinstance(setting, str) and setting == "balanced":
                factors = totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
            else:
                continue
            self._class_weights_[key] = factors
            is_live &= factors != 0
        if (n_live := np.count_nonzero(is_live)) < 2:
            among = "" if is_live.all() else " with a positive sample_weight and class_weight"
            raise ValueError(f"At least 2 classes are needed, but y has {n_live} class{among}.")
        self._is_live_ = is_live
        return (is_live[labels] & (weight > 0)).nonzero()[0]

    def _is_settled(self, y: Floats) -> bool:
        return bool((y == y[0]).all())

    def _cell_params(self, y: Floats) -> dict[str, Any]:
        labels = np.unique(y)
        seen = np.searchsorted(self.classes_, labels)
        return {
            key: dict(zip(labels.tolist(), factors[seen].tolist(), strict=True))
            for key, factors in self._class_weights_.items()
        }

    def _view(self, local: Local) -> CellClasses:
        labels = [local.constant] if local.model is None else local.model.classes_
        return CellClasses(np.searchsorted(self.classes_, labels), self._is_live_, local.n_rows)

    def _cell_probabilities(self, local: Local, X: Any) -> Floats:
        own = np.ones((X.shape[0], 1)) if local.model is None else local.model.predict_proba(X)
        return self._view(local).probabilities(own)

    def _answer(self, local: Local, X: Any) -> Floats:
        model, view = local.model, self._view(local)
        if model is not None and view.is_complete:
            return model.decision_function(X)
        if "predict_proba" in self._methods_:
            return log_scores(self._cell_probabilities(local, X))
        own = np.zeros((X.shape[0], 1)) if model is None else model.decision_function(X)
        return view.votes(own)

    def _cell_left_out(
        self, local: Local, own: Floats | None, y: Floats, leave_out: LeaveOut
    ) -> Floats:
        view, has_probabilities = self._view(local), "predict_proba" in self._methods_
        if own is None:
            return view.settled(len(y), has_probabilities)
        if len(self.estimators_) == 1 and view.is_complete:
            return own
        lost = lost_classes(leave_out, np.searchsorted(self.classes_, y))
        return view.left_out(own, lost, has_probabilities)

    def _store_left_out(self, data: FitData, cells: list[Cell]) -> None:
        y, weight = data.y, data.weight
        self._n_lone_ = np.array([self._count_lone(data, cell.rows) for cell in cells])
        if not self._clones_leave_out("loo_decision_function_"):
            return
        n_classes, labels = len(self.classes_), np.searchsorted(self.classes_, y)
        scores = np.empty((len(y),) if n_classes == 2 else (len(y), n_classes))
        self._fill_left_out(scores, "loo_decision_function_", data, cells)
        chosen, judged = winners(scores), self._judged(scores)
        self.loo_decision_function_, self.loo_prediction_ = scores, self.classes_[chosen]
        self.loo_score_ = float(np.average(chosen == labels, weights=weight))
        calibration = calibrate_sets(judged, labels, self._is_live_, weight, data.leave_out)
        self._class_table_ = calibration.state()

    def _judged(self, scores: Floats) -> Judged:
        return Judged.of(scores, "predict_proba" in self._methods_)

    def _count_lone(self, data: FitData, rows: Indices) -> int:
        """The rows of a cell whose class it would not have seen without them."""
        labels = np.unique(data.y[rows], return_inverse=True)[1]
        lost = lost_classes(data.leave_out.take(rows), labels)
        return sum(int(np.count_nonzero(~remains[labels[some]])) for some, remains in lost)

    def predict(self, X: Matrix) -> Floats:
        """The class of each row.

        <rows>

        <returns_labels>
        """
        data = self._check_new(X)
        out = np.empty(data.values.shape[0], self.classes_.dtype)
        return self._gather(data, Local.predict, out)

    @available_if(clones_have("decision_function"))
    def decision_function(self, X: Matrix) -> Floats:
        """Scores whose largest, or whose sign for two classes, gives the prediction.

        A cell that has seen every class gives its clone's scores. Elsewhere they are log-odds or
        log-probabilities if there are probabilities. If there are none, a cell with one of two
        classes gives -1 or +1, and with more classes the unseen ones lose every vote.

        <rows>

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            float32 for float32 input, else float64.
        """
        data = self._check_new(X)
        n, n_classes = data.values.shape[0], len(self.classes_)
        out = np.empty((n,) if n_classes == 2 else (n, n_classes), data.values.dtype)
        return self._gather(data, self._answer, out)

    @available_if(clones_have("predict_proba"))
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class.

        A class that is missing from a cell of m rows gets ``1 / (m + n_classes)`` there.

        <rows>

        <returns_by_class>
        """
        data = self._check_new(X)
        out = np.empty((data.values.shape[0], len(self.classes_)), data.values.dtype)
        return self._gather(data, self._cell_probabilities, out)

    @available_if(clones_have("predict_proba"))
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`.

        <rows>

        <returns_by_class>
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict_set(self, X: Matrix, coverage: float = 0.9, *, per_class: bool = False) -> Mask:
        """The classes that each row may have; needs clones with `loo` or ``probability=True``.

        The sets are never empty, and may hold classes that the cell never saw. They hold the true
        class of about the stated share of new rows, or of more. This is measured, not proved, and
        does not hold for each cell.

        With `loo` they are calibrated on the leave-one-out values of all cells together. With
        ``probability=True`` alone each cell answers for itself, which gives larger sets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new rows whose set should hold their class.
        per_class : bool, default=False
            Whether that share should hold within each class, however rare; needs `loo`. Otherwise
            it holds over all rows, and every set has the predicted class.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        data = self._check_new(X)
        check_number("coverage", coverage, above=0, below=1)
        check_flag("per_class", per_class)
        sets = np.empty((data.values.shape[0], len(self.classes_)), bool)
        if hasattr(self, "_class_table_"):
            limits = SetCalibration.of_state(self._class_table_).limits(coverage, per_class)
            return self._gather(
                data, lambda *at: self._judged(self._answer(*at)).sets(limits), sets
            )
        if per_class:
            raise ValueError('per_class needs a fit whose estimator has loo="approx" or "local".')
        is_calibrated = all(
            getattr(model, "probability", False) and hasattr(model, "predict_set")
            for model in self._models()
        )
        if not (is_calibrated and hasattr(self, "_n_lone_")):
            raise ValueError(
                'predict_set needs a fit whose estimator has loo="approx" or probability=True. A '
                "model that was saved by version 0.1 must be fitted again."
            )
        return self._gather(data, lambda local, X: self._cell_sets(local, X, coverage), sets)

    def _cell_sets(self, local: Local, X: Any, coverage: float) -> Mask:
        """Sets from one cell alone. They hold every class if its rows are too few to tell."""
        view, model = self._view(local), local.model
        sets = np.zeros((X.shape[0], len(self.classes_)), bool)
        if len(view.seen) < np.count_nonzero(view.is_live):
            # Good and Turing: unseen classes are about as common as those that were seen once.
            coverage += self._n_lone_[local.cell] / view.n_rows
        if coverage * (view.n_rows + 1) > view.n_rows:
            sets[:, view.is_live] = True
        elif model is None:
            sets[:, view.seen] = True
        else:
            model, X = through_head(model, X)
            sets[:, view.seen] = model.predict_set(X, coverage)
        return sets
