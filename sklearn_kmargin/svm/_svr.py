"""scikit-learn's SVR and NuSVR, on this package's solver."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._estimators import KernelMachine, KernelMarginRegressor
from .._estimators.inputs import check_targets
from .._model import Fit, Training
from .._model.nu import fit_nu_targets
from .._utils.arrays import Floats, Matrix, largest
from .._utils.checks import check_number
from .._utils.docstrings import fill_docstring
from .._utils.saving import keep_arguments, public
from ._base import SetByC, Supervised, checked_nu, lam_of, with_shared_docs

# Bounds on the coefficients that stand in for infinity, over the spread of y and the kernel's
# size. Past the last, float64 cannot resolve the fitted values.
_GROWING_BOUNDS = (1e2, 1e5, 1e8, 1e11)


@fill_docstring()
class _Regressor(RegressorMixin, Supervised):
    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_targets(self, y, n_rows)

    @property
    def n_support_(self) -> Floats:
        return np.array([len(self.support_)])

    def predict(self, X: Matrix) -> Floats:
        """The prediction for each row.

        <rows_or_kernel_values>

        Returns
        -------
        ndarray of shape (n_samples,)
            In float64, whatever the type of X.
        """
        return self._evaluate(X, lambda values: values[:, 0])


@public("sklearn_kmargin.svm")
@with_shared_docs
class SVR(_Regressor, SetByC):
    """Support vector regression with the interface of :class:`sklearn.svm.SVR`.

    It is :class:`~sklearn_kmargin.KernelMarginRegressor` with the epsilon-insensitive loss and
    ``lam = 1 / C``.

    Parameters
    ----------
    <kernel>
    <tol>
    C : float, default=1.0
        The weight of the summed loss against ``||f||^2 / 2``. Infinity keeps every target inside
        the tube, and gives a ValueError if no function can.
    epsilon : float, default=0.1
        The half-width of the tube in which errors cost nothing, in the units of y.
    <shrinking>
    <cache_size>
    <verbose>

    Attributes
    ----------
    <one_output_attributes>
    <attributes>
    <loo_attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_kmargin.svm import SVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(SVR(C=100, epsilon=10).fit(X, y).score(X, y), 1)
    0.7
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | ArrayLike = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        keep_arguments(self, locals())

    def _new_machine(self, **shared: Any) -> KernelMarginRegressor:
        check_number("epsilon", self.epsilon, at_least=0)
        return KernelMarginRegressor(loss="epsilon_insensitive", epsilon=self.epsilon, **shared)

    def _solve(self, machine: KernelMachine, training: Training) -> Fit:
        if not self._is_hard:
            return super()._solve(machine, training)
        # A fit that leaves no row outside the tube is also the fit for every larger C.
        targets = training.targets
        unit = (largest(training.gram.diagonal) or 1.0) / targets.scale
        for bound in _GROWING_BOUNDS:
            machine.lam = float(unit * targets.weight[targets.live].min() / bound)
            if not len((fit := super()._solve(machine, training)).margins.errors):
                return fit
        raise ValueError(
            f"C=inf needs every target within epsilon={self.epsilon:g} of the fit, and no such fit "
            "was found with this kernel. Use a finite C or a larger epsilon."
        )


@public("sklearn_kmargin.svm")
@with_shared_docs
class NuSVR(_Regressor):
    """Nu-support vector regression with the interface of :class:`sklearn.svm.NuSVR`.

    It is the :class:`SVR` whose tube makes the coefficients add up to the share `nu` of their
    bounds. There is no leave-one-out rate, since a refit would take another tube.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the weight lies outside the tube. At least this share is on
        support vectors, unless the tube has shrunk to nothing.
    C : float, default=1.0
        The weight of the summed loss against ``||f||^2 / 2``. It must be finite.
    <kernel>
    <shrinking>
    <tol>
    <cache_size>
    <verbose>

    Attributes
    ----------
    <one_output_attributes>
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_kmargin.svm import NuSVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = NuSVR(nu=0.4, C=100).fit(X, y)
    >>> model.train_margin_error_ <= 0.4 <= len(model.support_) / len(X)
    True
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | ArrayLike = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        keep_arguments(self, locals())

    def _new_machine(self, **shared: Any) -> KernelMarginRegressor:
        return KernelMarginRegressor(lam_of(self.C), loss="epsilon_insensitive", **shared)

    def _solve(self, machine: KernelMachine, training: Training) -> Fit:
        return fit_nu_targets(training, checked_nu(self.nu), machine.lam)
