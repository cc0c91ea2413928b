"""The regressor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._margins.intervals import residual_quantile
from .._model import Fit, Subproblems, TargetReadout, Targets
from .._model.notes import tube_width
from .._model.posterior import posterior_sd
from .._model.spread import centre_and_spread
from .._utils.arrays import Floats, Matrix
from .._utils.checks import Note, check_flag, check_number, check_option, warn
from .._utils.saving import public
from ..losses import EpsilonInsensitive, Huber, Loss, Pinball, SquaredError
from ..losses._base import REGRESSION
from .docstrings import with_shared_docs
from .inputs import check_targets, output_precision
from .machine import KernelMachine

TUBE_LOSSES = ("squared_epsilon_insensitive", "epsilon_insensitive", "huber")


def _losses(epsilon: float) -> dict[str, Callable[[], Loss]]:
    return {
        "squared_epsilon_insensitive": lambda: EpsilonInsensitive(epsilon, power=2),
        "epsilon_insensitive": lambda: EpsilonInsensitive(epsilon),
        "huber": lambda: Huber(epsilon=epsilon),
        "absolute_error": lambda: EpsilonInsensitive(0.0),
        "squared_error": SquaredError,
        "pinball": Pinball,
    }


@public("sklearn_kmargin")
@with_shared_docs
class KernelMarginRegressor(RegressorMixin, KernelMachine[TargetReadout]):
    """A kernel regressor with any convex cost, which knows its leave-one-out margin errors.

    It minimises ``sum_i w_i c(y_i, f(x_i) + b) + lam / 2 * ||f||^2``. With a tube, a margin error
    is a row outside it.

    Parameters
    ----------
    <lam>
    loss : str or Loss, default="squared_epsilon_insensitive"
        ``"squared_epsilon_insensitive"``, ``"epsilon_insensitive"`` (SVR's), ``"huber"``,
        ``"squared_error"`` (KernelRidge's), ``"absolute_error"``, ``"pinball"``, or an object
        from :mod:`sklearn_kmargin.losses`.
    epsilon : "scale" or float, default="scale"
        The tube's half-width for the first three named losses. ``"scale"`` is a tenth of the
        spread of y: its weighted standard deviation, or that of its bulk where a few gross
        outliers make up most of it. A loss object carries its own.
    <kernel>
    clip : bool, default=False
        Whether to clip predictions to the range of the training targets.
    <loo>
    <solver>

    Attributes
    ----------
    <attributes>
    dual_coef_ : ndarray of shape (1, n_support)
        ``K(X, support_vectors_) @ dual_coef_[0] + intercept_[0]`` is the prediction.
    intercept_ : ndarray of shape (1,)
        The constant b.
    coef_ : ndarray of shape (1, n_features)
        The weights of the features, for the linear kernel.
    epsilon_ : float
        The half-width of the tube that was used; 0 if there is none.
    n_iter_ : int
        The solver's rounds.
    loo_prediction_ : ndarray of shape (n_samples,)
        With `loo`: each row's prediction without it.
    loo_score_ : float
        With `loo`: their R squared.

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
        self.lam = lam
        self.loss = loss
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.clip = clip
        self.loo = loo
        self.n_basis = n_basis
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("clip", self.clip)
        if isinstance(self.epsilon, str):
            check_option("epsilon", self.epsilon, ("scale",), also="a number")
        else:
            check_number("epsilon", self.epsilon, at_least=0)

    def _check_targets(self, y: Any, n_rows: int) -> Floats:
        return check_targets(self, y, n_rows)

    def _encode(self, y: Floats, sample_weight: Floats) -> Targets:
        rows = sample_weight.nonzero()[0]
        if self.loo and len(rows) < 2:
            raise ValueError("loo needs at least 2 rows with weight, but there is 1 sample.")
        problem = Subproblems.one(rows, y[rows])
        mean, spread = centre_and_spread(problem.y, sample_weight[rows])
        scale = spread or 1.0
        epsilon = 0.1 * spread if isinstance(self.epsilon, str) else float(self.epsilon)
        loss = self._named_loss(_losses(epsilon))
        loss._check(REGRESSION, problem.y, scale)
        readout = TargetReadout((float(problem.y.min()), float(problem.y.max())), self.clip)
        notes: tuple[Note, ...] = ()
        if not isinstance(self.epsilon, str) and self.loss not in TUBE_LOSSES:
            reason = "carries its own" if isinstance(self.loss, Loss) else "has no tube"
            message = f"epsilon={self.epsilon} is not used: the loss {self.loss!r} {reason}."
            notes = ((message, UserWarning),)
        return Targets(y, sample_weight, sample_weight, loss, problem, readout, scale, mean, notes)

    def _store(self, fit: Fit) -> None:
        super()._store(fit)
        self.epsilon_, self.n_iter_ = tube_width(self.loss_), int(fit.n_iter[0])
        self._target_range_, self._posterior_ = fit.model.readout.target_range, fit.posterior
        if fit.left_out is not None:
            targets = fit.training.targets
            sizes = np.abs(targets.y - fit.left_out.prediction)[targets.live]
            self._residuals_ = np.stack([sizes, targets.weight[targets.live]])[:, sizes.argsort()]

    def _readout(self) -> TargetReadout:
        return TargetReadout(self._target_range_, self.clip)

    def predict(self, X: Matrix, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The prediction for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, or their kernel values against the training rows if that is precomputed.
        return_std : bool, default=False
            For squared error: also return the Gaussian-process posterior standard deviation of
            f + b. The prior on b is flat, the noise is ``lam / (2 w_i)`` relative to the kernel,
            and the amplitude of both is fitted by maximum likelihood. Each such call factorises
            a dense matrix of the training rows.

        Returns
        -------
        prediction : ndarray of shape (n_samples,)
            float32 for float32 input, else float64.
        std : ndarray of shape (n_samples,)
            Only with `return_std`.
        """
        X, model = self._check_new(X), self._model()
        dtype = output_precision(X)
        prediction = model.evaluate(
            X, lambda values: model.readout.predictions(values).astype(dtype), allow_float32=True
        )
        if not return_std:
            return prediction
        return prediction, posterior_sd(model, self._posterior_, X).astype(dtype)

    def predict_interval(self, X: Matrix, coverage: float = 0.9) -> Floats:
        """Intervals for new targets, from the leave-one-out residuals; needs `loo`.

        All intervals have the same width. They cover about the stated share of new rows on
        average, which is measured, not proved, and does not hold for each x.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        coverage : float, default=0.9
            The share of new targets that the intervals should hold.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper ends.
        """
        self._check_fitted()
        check_number("coverage", coverage, above=0, below=1)
        if not hasattr(self, "_residuals_"):
            raise ValueError('predict_interval needs a fit with loo="approx" or loo="exact".')
        sizes, weight = self._residuals_
        if math.isinf(half_width := residual_quantile(sizes, weight, coverage)):
            half_width = float(sizes[-1])
            warn(
                f"{len(sizes)} rows are too few for coverage={coverage}. The intervals use the "
                "largest leave-one-out residual, and may cover less."
            )
        centre = np.asarray(self.predict(X))
        return np.stack([centre - half_width, centre + half_width], axis=1)
