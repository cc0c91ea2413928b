"""Many small machines in place of one large one: space is cut into cells, each with its own fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from ._cells.base import Cellwise, clones_have
from ._cells.clones import params_named
from ._estimators.inputs import check_labels, check_targets
from ._utils.arrays import Floats, Indices, Matrix
from ._utils.docstrings import fill_docstring
from ._utils.saving import public

__all__ = ["CellwiseClassifier", "CellwiseRegressor"]

_with_shared_docs = fill_docstring(
    method="""Hyperplanes cut the rows, again and again, across their widest direction.
    The cells are equally full unless rows repeat, so time and memory grow in proportion to the
    number of rows. A new row is answered by its cell alone, and predictions jump at the borders.
    The cuts are made in X as given: put a scaler in front of this estimator, not inside it.

    A clone sees only its cell, so ``"scale"`` means the spread within that cell, and a search
    tunes each cell apart. Warnings that many cells give are reported once, with their number.""",
    parameters="""cell_size : int, default=2000
        The most rows that a clone is fitted on. Identical rows cannot be cut apart: more of them
        than this form a cell, which is fitted on that many, spread evenly over their targets.
    n_jobs : int or None, default=None
        The number of joblib workers that fit cells; each is sent only its cell's rows. Without
        workers, and for prediction, cells run side by side on this process's threads.
    random_state : int, RandomState or None, default=None
        Seeds the cuts, and every ``random_state`` in the clones that is None.
    verbose : bool, default=False
        Whether to show a progress bar over the cells. A verbose `estimator` shows it too, in
        place of its own.""",
    attributes="""support_ : ndarray
        Ascending indices, into the caller's rows, of all the cells' support vectors. This and the
        next four exist if `estimator` is, or ends in, one of this package's machines.
    margin_errors_ : ndarray
        Ascending indices of the training rows with positive cost in their cell.
    train_margin_error_ : float
        Their share of the rows, weighted by `sample_weight`.
    loo_margin_error_ : float
        The share of rows that are margin errors when left out, with the cells and each clone's
        settings held fixed. A cell's only row counts as one.
    loo_margin_error_bounds_ : tuple of float
        Bounds on that share.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.""",
)


@public("sklearn_kmargin.cells")
@_with_shared_docs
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

    def _group_sizes(self, y: Floats) -> Indices:
        return np.unique(y, return_counts=True)[1]

    def _is_settled(self, y: Floats) -> bool:
        return bool((y == y[0]).all())

    def _cell_params(self, y: Floats) -> dict[str, Any]:
        labels = np.unique(y)
        seen = np.searchsorted(self.classes_, labels)
        return {
            key: dict(zip(labels.tolist(), factors[seen].tolist(), strict=True))
            for key, factors in self._class_weights_.items()
        }

    def _seen(self, cell: int) -> Indices:
        model = self.estimators_[cell]
        labels = self._constants_[cell : cell + 1] if model is None else model.classes_
        return np.searchsorted(self.classes_, labels)

    def _cell_probabilities(self, cell: int, X: Any) -> Floats:
        model, seen = self.estimators_[cell], self._seen(cell)
        own = np.ones((X.shape[0], 1)) if model is None else model.predict_proba(X)
        # Laplace's rule of succession, for the classes that did not turn up in the cell.
        unseen = self._is_live_ / (self._n_used_[cell] + np.count_nonzero(self._is_live_))
        unseen[seen] = 0
        probabilities = np.tile(unseen, (len(own), 1))
        probabilities[:, seen] = own * (1 - unseen.sum())
        return probabilities

    def _cell_scores(self, cell: int, X: Any) -> Floats:
        model, seen, n_classes = self.estimators_[cell], self._seen(cell), len(self.classes_)
        if len(seen) == n_classes:
            return model.decision_function(X)
        if "predict_proba" in self._methods_:
            logs = np.log(np.maximum(self._cell_probabilities(cell, X), np.finfo(float).tiny))
            return logs[:, 1] - logs[:, 0] if n_classes == 2 else logs
        if n_classes == 2:
            return np.full(X.shape[0], 2.0 * seen[0] - 1)
        own = np.zeros((X.shape[0], 1)) if model is None else model.decision_function(X)
        if own.ndim == 1:  # as the votes of one pair
            lean = own / (3 * (np.abs(own) + 1))
            own = np.stack([(own <= 0) - lean, (own > 0) + lean], axis=1)
        own = own + (n_classes - len(seen))  # a vote against each unseen class
        scores = np.repeat(own.min(axis=1, keepdims=True, initial=0) - 1, n_classes, axis=1)
        scores[:, seen] = own
        return scores

    def predict(self, X: Matrix) -> Floats:
        """The class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        data = self._check_new(X)
        out = np.empty(data.values.shape[0], self.classes_.dtype)
        return self._gather(data, self._predict_cell, out)

    @available_if(clones_have("decision_function"))
    def decision_function(self, X: Matrix) -> Floats:
        """Scores whose largest, or whose sign for two classes, gives the prediction.

        A cell that has seen every class gives its clone's scores. Elsewhere they are log-odds or
        log-probabilities if there are probabilities. If there are none, a cell with one of two
        classes gives -1 or +1, and with more classes the unseen ones lose every vote.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            float32 for float32 input, else float64.
        """
        data = self._check_new(X)
        n, n_classes = data.values.shape[0], len(self.classes_)
        out = np.empty((n,) if n_classes == 2 else (n, n_classes), data.values.dtype)
        return self._gather(data, self._cell_scores, out)

    @available_if(clones_have("predict_proba"))
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class.

        A class that is missing from a cell of m rows gets ``1 / (m + n_classes)`` there.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        data = self._check_new(X)
        out = np.empty((data.values.shape[0], len(self.classes_)), data.values.dtype)
        return self._gather(data, self._cell_probabilities, out)

    @available_if(clones_have("predict_proba"))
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
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@public("sklearn_kmargin.cells")
@_with_shared_docs
class CellwiseRegressor(RegressorMixin, Cellwise):
    """Cut space into cells of bounded size, and fit a clone of a regressor in each.

    <method>

    So ``epsilon="scale"`` gives each cell its own tube. Give a number if a margin error should
    mean the same everywhere.

    Parameters
    ----------
    estimator : regressor
        Any regressor, Pipeline or search. Where a search fails in a cell with very few rows, that
        cell gets the search's estimator as it is, with a warning.
    <parameters>

    Attributes
    ----------
    estimators_ : list
        The fitted clone of each cell, or None for a cell with one row, whose target it predicts.
    <attributes>

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin import KernelMarginRegressor
    >>> from sklearn_kmargin.cells import CellwiseRegressor
    >>> X = np.linspace(0, 60, 3000)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> model = CellwiseRegressor(KernelMarginRegressor(), cell_size=300).fit(X, y)
    >>> len(model.estimators_), model.score(X, y) > 0.98
    (10, True)
    """

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_targets(self, y, n_rows)

    def _encode(self, y: Floats, weight: Floats) -> Indices:
        return weight.nonzero()[0]

    def _group_sizes(self, y: Floats) -> Indices:
        return np.array([len(y)])

    def _is_settled(self, y: Floats) -> bool:
        return len(y) == 1

    def predict(self, X: Matrix) -> Floats:
        """The prediction for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            float32 for float32 input, else float64.
        """
        data = self._check_new(X)
        out = np.empty(data.values.shape[0], data.values.dtype)
        return self._gather(data, self._predict_cell, out)
