"""The regressor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from .._calibration import TargetCalibration
from .._model import Fit, Subproblems, TargetReadout, Targets
from .._model.coverage import target_state
from .._model.notes import tube_width
from .._model.posterior import Posterior
from .._model.several import joined
from .._model.spread import centre_and_spread
from .._utils.arrays import Floats, Matrix
from .._utils.checks import Note, check_flag, check_number, check_option
from .._utils.saving import keep_arguments, public
from ..losses import EpsilonInsensitive, Huber, Loss, Pinball, SquaredError, Tweedie
from ..losses._base import REGRESSION
from ..losses._links import Link, log_units
from .docstrings import with_shared_docs
from .inputs import check_targets, output_precision
from .machine import KernelMachine

TUBE_LOSSES = ("squared_epsilon_insensitive", "epsilon_insensitive", "huber")
_DEVIANCES = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def _losses(epsilon: float) -> dict[str, Callable[[], Loss]]:
    return {
        "squared_epsilon_insensitive": lambda: EpsilonInsensitive(epsilon, power=2),
        "epsilon_insensitive": lambda: EpsilonInsensitive(epsilon),
        "huber": lambda: Huber(epsilon=epsilon),
        "absolute_error": lambda: EpsilonInsensitive(0.0),
        "squared_error": SquaredError,
        "pinball": Pinball,
        **{name: partial(Tweedie, power) for name, power in _DEVIANCES.items()},
    }


@public("sklearn_kmargin")
@with_shared_docs
class KernelMarginRegressor(MultiOutputMixin, RegressorMixin, KernelMachine[TargetReadout]):
    """A kernel regressor with any convex cost, which knows its leave-one-out margin errors.

    It minimises ``sum_i w_i c(y_i, f(x_i) + b) + lam / 2 * ||f||^2``. With a tube, a margin error
    is a row outside it.

    Several targets, as the columns of y, get separate fits that share the kernel work; with squared
    error they cost little more than one. A row is then a support vector or a margin error if it is
    one for any target.

    Parameters
    ----------
    <lam>
    loss : str or Loss, default="squared_epsilon_insensitive"
        ``"squared_epsilon_insensitive"``, ``"epsilon_insensitive"`` (SVR's), ``"huber"``,
        ``"squared_error"`` (KernelRidge's), ``"absolute_error"``, ``"pinball"``, ``"poisson"``,
        ``"tweedie"`` (of power 1.5), ``"gamma"``, or an object from :mod:`sklearn_kmargin.losses`.
        The last three names are deviances for counts and amounts, and predict ``exp(f(x) + b)``.
    epsilon : "scale" or float, default="scale"
        The tube's half-width for the first three named losses. ``"scale"`` is a tenth of the
        spread of y: its weighted standard deviation, or that of its bulk where a few
        outliers make up most of it. A loss object carries its own.
    <kernel>
    clip : bool, default=False
        Whether to clip predictions to the range of the training targets.
    <loo>
    <solver>

    Attributes
    ----------
    <attributes>
    dual_coef_ : ndarray of shape (n_targets, n_support)
        ``K(X, support_vectors_) @ dual_coef_.T + intercept_`` is the prediction, or for a deviance
        its logarithm.
    intercept_ : ndarray of shape (n_targets,)
        The constant b.
    coef_ : ndarray of shape (n_targets, n_features)
        The weights of the features, for the linear kernel.
    linear_coef_ : ndarray of shape (n_targets, n_features)
        The weights of the features in the part that `linear_weight` adds; zeros without one.
    epsilon_ : float or ndarray of shape (n_targets,)
        The half-width of the tube that was used; 0 if there is none.
    n_iter_ : int or ndarray of shape (n_targets,)
        The solver's rounds.
    loo_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        With `loo`: each row's prediction without it.
    loo_score_ : float
        With `loo`: their R squared, averaged over the targets.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_kmargin import KernelMarginRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = KernelMarginRegressor(lam=3.0, loo="approx").fit(X, y)
    >>> round(model.loo_score_, 1)
    0.5
    >>> model.predict_interval(X[:3], coverage=0.9).shape
    (3, 2)
    """

    def __init__(
        self,
        lam: float = 1.0,
        *,
        loss: str | Loss = "squared_epsilon_insensitive",
        epsilon: str | float = "scale",
        kernel: str | Callable[..., Any] = "rbf",
        gamma: str | ArrayLike = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        linear_weight: ArrayLike = 0.0,
        fit_intercept: bool = True,
        clip: bool = False,
        loo: str | None = None,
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
        check_flag("clip", self.clip)
        if isinstance(self.epsilon, str):
            check_option("epsilon", self.epsilon, ("scale",), also="a number")
        else:
            check_number("epsilon", self.epsilon, at_least=0)

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_targets(self, y, n_rows, several=True)

    def _encode(self, y: Floats, sample_weight: Floats) -> Targets:
        if y.ndim == 2:
            return joined([self._encode(column.copy(), sample_weight) for column in y.T], self.clip)
        rows = sample_weight.nonzero()[0]
        if self.loo and len(rows) < 2:
            raise ValueError("loo needs at least 2 rows with weight, but there is 1 sample.")
        problem = Subproblems.one(rows, y[rows])
        centre, spread = centre_and_spread(problem.y, sample_weight[rows])
        epsilon = 0.1 * spread if isinstance(self.epsilon, str) else float(self.epsilon)
        loss = self._named_loss(_losses(epsilon))
        loss._check(REGRESSION, problem.y, scale := spread or 1.0)
        if loss._link is Link.LOG:
            centre, scale = log_units(problem.y, sample_weight[rows], spread)
        target_range = float(problem.y.min()), float(problem.y.max())
        readout = TargetReadout(target_range, self.clip, loss._link)
        notes: tuple[Note, ...] = ()
        if not isinstance(self.epsilon, str) and self.loss not in TUBE_LOSSES:
            reason = "carries its own" if isinstance(self.loss, Loss) else "has no tube"
            message = f"epsilon={self.epsilon} is not used: the loss {self.loss!r} {reason}."
            notes = ((message, UserWarning),)
        return Targets(
            y, sample_weight, sample_weight, loss, problem, readout, scale, centre, notes
        )

    def _store(self, fit: Fit) -> None:
        super()._store(fit)
        if isinstance(self.loss_, list):
            self.epsilon_: Any = np.array([tube_width(loss) for loss in self.loss_])
        else:
            self.epsilon_, self.n_iter_ = tube_width(self.loss_), int(fit.n_iter[0])
        self._target_range_ = fit.model.readout.target_range
        self._posterior_ = fit.posterior
        # A scorer's view of a fit keeps the calibration of the machine that it was copied from.
        if fit.left_out is not None and fit.model.left_out is None:
            self._calibration_ = target_state(fit.training, fit.left_out)

    def _readout(self) -> TargetReadout:
        loss = self.loss_[0] if isinstance(self.loss_, list) else self.loss_
        return TargetReadout(self._target_range_, self.clip, loss._link)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_named = isinstance(self.loss, str) and self.loss in _DEVIANCES
        tags.target_tags.positive_only = is_named or isinstance(self.loss, Tweedie)
        return tags

    def _make_caches(self) -> None:
        super()._make_caches()
        self._kept_factor_ = Posterior()

    def _upgrade(self, saved_format: int) -> None:
        super()._upgrade(saved_format)
        if "_residuals_" in (state := self.__dict__):
            old = state.pop("_residuals_"), state.pop("_adaptive_", None)
            self._calibration_ = TargetCalibration.of_format_2(*old).state()

    def predict(
        self,
        X: Matrix,
        return_std: bool = False,
        return_cov: bool = False,
        include_noise: bool = False,
    ) -> Floats | tuple[Floats, Floats]:
        """The prediction for each row and, for squared error, a Gaussian process's doubt about it.

        That is the posterior of f + b. The prior on b is flat, the noise is ``lam / (2 w_i)``
        relative to the kernel, and the amplitude of both is fitted by maximum likelihood. The first
        call factorises a dense matrix of the training rows, which is kept for later calls if it
        fits in `cache_size`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, or their kernel values against the training rows if that is precomputed.
        return_std : bool, default=False
            Whether to return the posterior standard deviation too.
        return_cov : bool, default=False
            Whether to return the posterior covariance instead.
        include_noise : bool, default=False
            Whether to add the noise of a row of weight 1. Without it the result describes the
            function, and is too narrow for new targets.

        Returns
        -------
        prediction : ndarray of shape (n_samples,) or (n_samples, n_targets)
            float32 for float32 input, else float64.
        std : ndarray of shape (n_samples,) or (n_samples, n_targets)
            Only with `return_std`.
        cov : ndarray of shape (n_samples, n_samples) or (n_samples, n_samples, n_targets)
            Only with `return_cov`.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std and return_cov can be requested.")
        if include_noise and not (return_std or return_cov):
            raise ValueError("include_noise needs return_std=True or return_cov=True.")
        X, model = self._check_new(X), self._model()
        dtype = output_precision(X)
        prediction = model.evaluate(
            X, lambda values: model.readout.predictions(values).astype(dtype), allow_float32=True
        )
        if not (return_std or return_cov):
            return prediction
        spread = self._kept_factor_.spread(
            model, self._posterior_, X, joint=return_cov, noisy=include_noise
        )
        return prediction, spread.astype(dtype, copy=False)

    def predict_interval(
        self, X: Matrix, coverage: float = 0.9, *, width: str = "constant"
    ) -> Floats:
        """Intervals for new targets, from the leave-one-out residuals; needs `loo`.

        They cover about the stated share of new rows on average. That is measured, not proved,
        and does not hold for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new targets that the intervals should hold.
        width : {"constant", "adaptive"}, default="constant"
            Whether all intervals are equally wide, or follow the size of the residuals at similar
            rows and similar predictions.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            Lower and upper ends.
        """
        calibration = self._calibration("predict_interval")
        prediction = np.asarray(self.predict(X))
        ends = calibration.symmetric_intervals(self._check_new(X), prediction, coverage, width)
        return ends.clip(min=0) if self._readout().link is Link.LOG else ends

    def predict_quantiles(self, X: Matrix, quantiles: ArrayLike) -> Floats:
        """Quantiles of new targets, from the leave-one-out residuals; needs `loo`.

        They follow the spread and the skew of the residuals at similar rows and predictions, never
        cross, and keep the sign of the targets if all have one. Their levels are measured on
        average, not proved for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        quantiles : array-like of shape (n_quantiles,)
            Levels above 0 and below 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_targets, n_quantiles)
            In the order of `quantiles`.
        """
        calibration = self._calibration("predict_quantiles")
        return calibration.quantiles(self._check_new(X), np.asarray(self.predict(X)), quantiles)

    def _calibration(self, method: str) -> TargetCalibration:
        kernel = self._model().expansion.kernel
        if not hasattr(self, "_calibration_"):
            raise ValueError(f'{method} needs a fit with loo="approx", loo="local" or loo="exact".')
        return TargetCalibration.of_state(self._calibration_, kernel)
