"""scikit-learn's OneClassSVM, on this package's solver."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from .._estimators import KernelMachine, KernelMarginRegressor
from .._model import Fit, Training
from .._model.nu import fit_one_class
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.saving import keep_arguments, public
from ._base import DropIn, checked_nu, with_shared_docs


@public("sklearn_kmargin.svm")
@with_shared_docs
class OneClassSVM(OutlierMixin, DropIn):
    """Novelty detection with the interface of :class:`sklearn.svm.OneClassSVM`.

    It finds a function of small norm that is at least `offset_` on all but the share `nu` of the
    rows. A row's cost is how far it falls short, so the margin errors are the outliers. Training
    rows on the boundary are predicted as inliers. There is no leave-one-out rate, since leaving out
    any row changes the total that `nu` sets.

    Parameters
    ----------
    <kernel>
    <tol>
    nu : float, default=0.5
        In (0, 1]. At most this share of the training weight is on outliers, and at least this
        share on support vectors.
    <shrinking>
    <cache_size>
    <verbose>

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The score on the boundary, which is minus `intercept_`.
    <one_output_attributes>
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin.svm import OneClassSVM
    >>> X, y = load_iris(return_X_y=True)
    >>> OneClassSVM(nu=0.1).fit(X[y == 0]).predict(X[::50])
    array([ 1, -1, -1])
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | ArrayLike = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        keep_arguments(self, locals())

    def _new_machine(self, **shared: Any) -> KernelMarginRegressor:
        # The origin matters here, and a machine with an intercept would be free to move it.
        return KernelMarginRegressor(loss="absolute_error", fit_intercept=False, **shared)

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return np.ones(n_rows)

    def _solve(self, machine: KernelMachine, training: Training) -> Fit:
        return fit_one_class(training, checked_nu(self.nu))

    def fit(self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the boundary. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their square Gram matrix with ``kernel="precomputed"``.
        y : ignored
            Accepted, for the sake of pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Factors on each row's cost. An integer weight acts as that many copies of the row.

        <returns_self>
        """
        return self._fit(X, y, sample_weight)

    @property
    def offset_(self) -> Floats:
        return -self.intercept_

    @property
    def n_support_(self) -> Floats:
        return np.array([len(self.support_)])

    def decision_function(self, X: Matrix) -> Floats:
        """How far each row's score is above the boundary's.

        <rows_or_kernel_values>

        Returns
        -------
        ndarray of shape (n_samples,)
            Negative for outliers. In float64, whatever the type of X.
        """
        return self._evaluate(X, lambda values: values[:, 0])

    def score_samples(self, X: Matrix) -> Floats:
        """Each row's score, which is `decision_function` plus `offset_`.

        <rows_or_kernel_values>

        Returns
        -------
        ndarray of shape (n_samples,)
            The lower, the more unusual the row.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Matrix) -> Indices:
        """Whether each row is an inlier.

        <rows_or_kernel_values>

        Returns
        -------
        ndarray of shape (n_samples,)
            1 for an inlier and -1 for an outlier.
        """
        return np.where(self.decision_function(X) > 0, 1, -1)

    def margin_error(
        self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows with positive cost, which are those outside the boundary.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        y : ignored
            Accepted, for the sake of scorers.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows in the share.

        <returns_share>
        """
        return self._margin_error(X, y, sample_weight)
