"""scikit-learn's SVC and NuSVC, on this package's solver."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import KernelMachine
from .._model import Fit, Training
from .._model.nu import fit_nu_classes
from .._utils.saving import keep_arguments, public
from ._base import SetByC, checked_nu, with_shared_docs
from ._classifier import Classifier, with_class_docs


@public("sklearn_kmargin.svm")
@with_shared_docs
@with_class_docs
class SVC(Classifier, SetByC):
    """Support vector classification with the interface of :class:`sklearn.svm.SVC`.

    It is :class:`~sklearn_kmargin.KernelMarginClassifier` with the hinge loss and ``lam = 1 / C``.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the summed hinge loss against ``||f||^2 / 2``. Infinity gives the hard
        margin, and a ValueError if the classes are not separable.
    <kernel>
    <shrinking>
    <probability>
    <tol>
    <cache_size>
    class_weight : dict, "balanced" or None, default=None
        Factors on each class's C. ``"balanced"`` gives all classes the same total weight.
    <verbose>
    <answers>

    Attributes
    ----------
    <class_attributes>
    <attributes>
    <loo_attributes>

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
        gamma: str | ArrayLike = "scale",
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
        keep_arguments(self, locals())


@public("sklearn_kmargin.svm")
@with_shared_docs
@with_class_docs
class NuSVC(Classifier):
    """Nu-support vector classification with the interface of :class:`sklearn.svm.NuSVC`.

    Each pair of classes gets the :class:`SVC` whose C makes the coefficients add up to the share
    `nu` of their bounds. There is no leave-one-out rate, since a refit would take another C.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. In each pair, at most this share of the weight is on margin errors, and at least
        this share on support vectors. More than twice the lighter class's share is a ValueError
        that gives the limit. If the classes overlap so much that `nu` leaves no margin, the model
        is that of the thinnest margin found, and a warning gives its `nu`.
    <kernel>
    <shrinking>
    <probability>
    <tol>
    <cache_size>
    class_weight : dict, "balanced" or None, default=None
        Factors on each class's `sample_weight`; scikit-learn's NuSVC ignores them. ``"balanced"``
        gives all classes the same total weight, which makes every `nu` feasible. Where other
        class weights alone make it infeasible, they multiply the C that `nu` gives without them,
        and a warning says so.
    <verbose>
    <answers>

    Attributes
    ----------
    <class_attributes>
    <attributes>

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_kmargin.svm import NuSVC
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = NuSVC(nu=0.3).fit(X, y)
    >>> model.train_margin_error_ <= 0.3 <= len(model.support_) / len(X)
    True
    """

    _vote_at_zero = -1.0  # for the second class, as in LIBSVM

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | ArrayLike = "scale",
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
        keep_arguments(self, locals())

    def _solve(self, machine: KernelMachine, training: Training) -> Fit:
        fit, lams = fit_nu_classes(training, checked_nu(self.nu))
        if len(lams) == 1:
            machine.lam = float(lams[0])
        return fit
