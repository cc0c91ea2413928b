"""The base class of costs, and their weighted sums."""

import inspect
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.arrays import Floats
from .._utils.checks import check_number
from .._utils.saving import Saved, public
from . import _numerical, _ramps
from ._forms import POWER, Box, Ramp
from ._links import Link

CLASSIFICATION, REGRESSION = "classification", "regression"
public_loss = public("sklearn_kmargin.losses")

_KNOWN_OF_BUILT_INS = (
    "curvature",
    "differentiable",
    "partially_insensitive",
    "_box",
    "_lowest_power",
    "_ramps",
    "_terms",
)


def _is_built_in(cls: type, name: str) -> bool:
    """Whether the class gets this attribute from this package."""
    owner = next(base for base in cls.__mro__ if name in vars(base))
    return owner.__module__.startswith(str(__package__))


def _has_built_in_formulas(cls: type) -> bool:
    """Whether both the value and the slope are this package's, and not the base class's stubs."""
    return all(
        _is_built_in(cls, name) and getattr(cls, name) is not getattr(Loss, name)
        for name in ("value", "derivative")
    )


class _Inferred:
    """A read-only default, which a subclass or an instance can replace by plain assignment."""

    def __init__(self, infer: Callable[[Any], bool]) -> None:
        self._infer = infer

    def __get__(self, loss: Any, owner: type) -> Any:
        return self if loss is None else self._infer(loss)


def inferred(infer: Callable[[Any], bool]) -> Any:
    return _Inferred(infer)


def as_vectors(y: ArrayLike, t: ArrayLike) -> tuple[Floats, Floats, tuple[int, ...]]:
    y, t = np.asarray(y, dtype=np.float64), np.asarray(t, dtype=np.float64)
    if y.shape != t.shape:
        y, t = np.broadcast_arrays(y, t)
    return y.ravel(), t.ravel(), t.shape


@public_loss
class Loss(Saved):
    """A convex, non-negative cost c(y, t) of predicting t for the target y.

    To add a cost, define ``value`` and ``derivative``, both vectorised. For classes, y is -1 or
    +1. ``curvature`` is optional. Parameters follow scikit-learn's rule: ``__init__`` stores each
    argument under its own name.

    Attributes
    ----------
    tasks : tuple of str
        ``"classification"``, ``"regression"``, or both (the default).
    differentiable : bool
        Whether the slope is continuous. If a subclass does not say, the slope is probed.
    partially_insensitive : bool
        Whether the cost is zero on a whole interval of predictions, which is what makes a
        solution sparse. If a subclass does not say, the value is probed.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_kmargin.losses import Loss
    >>> class Exponential(Loss):
    ...     tasks = ("classification",)
    ...     def value(self, y, t):
    ...         return np.exp(-y * t)
    ...     def derivative(self, y, t):
    ...         return -y * np.exp(-y * t)
    >>> Exponential().differentiable, Exponential().partially_insensitive
    (True, False)
    """

    tasks: tuple[str, ...] = (CLASSIFICATION, REGRESSION)
    differentiable: bool = inferred(lambda loss: _numerical.is_differentiable(loss.derivative))
    partially_insensitive: bool = inferred(
        lambda loss: _numerical.is_partially_insensitive(loss.value, loss.derivative)
    )
    # NumPy would otherwise take over `np.float64(2) * loss`.
    __array_ufunc__ = None

    def __init_subclass__(cls) -> None:
        # A subclass that rewrites a built-in cost must not inherit what was known of that cost.
        if not _has_built_in_formulas(cls):
            for name in _KNOWN_OF_BUILT_INS:
                if _is_built_in(cls, name) and getattr(cls, name) is not vars(Loss)[name]:
                    setattr(cls, name, vars(Loss)[name])

    def value(self, y: ArrayLike, t: ArrayLike) -> Floats:
        """The cost of each prediction.

        Parameters
        ----------
        y : array-like
            Targets; -1 or +1 for classes.
        t : array-like
            Predictions.

        Returns
        -------
        ndarray
            c(y, t), element by element.
        """
        raise TypeError(f"{type(self).__name__} must define value(y, t).")

    def derivative(self, y: ArrayLike, t: ArrayLike) -> Floats:
        """The slope in the prediction; at a kink, any slope between the two sides'.

        Parameters
        ----------
        y : array-like
            Targets; -1 or +1 for classes.
        t : array-like
            Predictions.

        Returns
        -------
        ndarray
            dc/dt, element by element.
        """
        raise TypeError(f"{type(self).__name__} must define derivative(y, t).")

    def curvature(self, y: ArrayLike, t: ArrayLike) -> Floats:
        """The second derivative in the prediction, by finite differences unless overridden.

        Parameters
        ----------
        y : array-like
            Targets; -1 or +1 for classes.
        t : array-like
            Predictions.

        Returns
        -------
        ndarray
            d^2c/dt^2, element by element.
        """
        y, t, shape = as_vectors(y, t)
        return _numerical.secant_curvature(self.derivative, y, t).reshape(shape)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments.

        Parameters
        ----------
        deep : bool, default=True
            Accepted for scikit-learn's sake; a cost has no nested parameters.

        Returns
        -------
        dict
            Values by name.
        """
        return {name: getattr(self, name) for name in self._parameters()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments.

        Parameters
        ----------
        **params : dict
            Values by name.

        Returns
        -------
        Loss
            This cost.
        """
        known = list(self._parameters())
        for name, value in params.items():
            if name not in known:
                raise ValueError(f"Invalid parameter {name!r} for {self!r}; it has {known}.")
            setattr(self, name, value)
        return self

    @classmethod
    def _parameters(cls) -> dict[str, Any]:
        """Default values by name."""
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return {parameter.name: parameter.default for parameter in named}

    def __repr__(self) -> str:
        shown = [
            f"{name}={value!r}"
            for name, default in self._parameters().items()
            if repr(value := getattr(self, name, default)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or vars(self).keys() != vars(other).keys():
            return False
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash(type(self))

    def __add__(self, other: "Loss") -> "LossSum":
        if not isinstance(other, Loss):
            return NotImplemented
        losses, weights = zip(*self._terms(), *other._terms(), strict=True)
        return LossSum(list(losses), list(weights))

    def __radd__(self, other: object) -> "Loss":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, factor: float) -> "LossSum":
        if not isinstance(factor, Real):
            return NotImplemented
        terms = self._terms()
        return LossSum([loss for loss, _ in terms], [factor * weight for _, weight in terms])

    __rmul__ = __mul__

    # What follows is how the solvers ask a cost what it can do.

    @property
    def _link(self) -> Link:
        """Turns the raw values t, which `value` and `derivative` take, into the units of y."""
        return self._terms()[0][0]._own_link

    _own_link = Link.IDENTITY

    def _terms(self) -> list[tuple["Loss", float]]:
        return [(self, 1.0)]

    def _check_parameters(self) -> None:
        """Raise if a parameter is out of range."""

    def _check_targets(self, y: Floats) -> None:
        """Raise if the cost is not defined for some target."""

    def _ramps(self) -> list[Ramp] | None:
        """The cost as a sum of ramps, if it is one."""
        return None

    def _box(self, y: Floats) -> Box | None:
        """The cost's dual form, if it has one."""
        return None

    def _check(self, task: str, y: Floats, scale: float) -> None:
        """Raise unless the cost can be fitted to these targets, whose spread is `scale`."""
        self._check_parameters()
        if task not in self.tasks:
            raise ValueError(f"The loss {self!r} is not for {task}; its tasks are {self.tasks}.")
        self._check_targets(y)
        if self._link is Link.LOG and not y.any():
            raise ValueError(f"The loss {self!r} needs a target above 0, but y is all zero.")
        if not all(_has_built_in_formulas(type(loss)) for loss, _ in [(self, 1), *self._terms()]):
            _numerical.check_shape(type(self).__name__, self.value, self.derivative, y, scale)

    def _lowest_power(self) -> float:
        """The power at the sharpest turn: 1 is a kink, and below 2 the curvature is unbounded."""
        ramps = self._ramps()
        if ramps is None:
            return 2.0 if self.differentiable else 1.0
        return min(ramp.parameter if ramp.shape == POWER else 2.0 for ramp in ramps)

    def _envelope(self, y: Floats, t: Floats, tau: float) -> tuple[Floats, Floats]:
        """Slope and curvature of the Moreau envelope, which is the cost itself at tau = 0."""
        if (ramps := self._ramps()) is not None:
            return tuple(_ramps.derivatives(np.array(ramps, dtype=np.float64), y, t, tau))
        with np.errstate(all="ignore"):
            if tau:
                return _numerical.envelope(self.derivative, y, t, tau)
            return self.derivative(y, t), self.curvature(y, t)

    def _conjugate(self, y: Floats, slope: Floats, low: Floats, high: Floats) -> Floats:
        """max over t of slope * t - c(t), given that it is reached between `low` and `high`."""
        if (box := self._box(y)) is not None:
            return box.penalty(-slope)
        for _ in range(12):
            middle = (low + high) / 2
            past = self.derivative(y, middle) > slope
            low, high = np.where(past, low, middle), np.where(past, middle, high)
        return np.maximum(slope * low - self.value(y, low), slope * high - self.value(y, high))


@public_loss
class LossSum(Loss):
    """A weighted sum of costs, which ``2 * a + b`` also builds.

    Parameters
    ----------
    losses : sequence of Loss
        The terms. Kinked ones are allowed.
    weights : sequence of float, default=None
        One weight for each term, none negative and at least one positive. None means ones.

    Examples
    --------
    >>> from sklearn_kmargin.losses import Hinge
    >>> 2 * Hinge(power=2) + Hinge(power=3, shift=1)
    LossSum(losses=[Hinge(power=2), Hinge(power=3, shift=1)], weights=[2.0, 1.0])
    """

    differentiable = inferred(lambda total: all(loss.differentiable for loss, _ in total._terms()))
    partially_insensitive = inferred(lambda total: total._terms_are_zero_together())

    def __init__(self, losses: Sequence[Loss], weights: Sequence[float] | None = None) -> None:
        self.losses = losses
        self.weights = weights

    @property
    def tasks(self) -> tuple[str, ...]:  # type: ignore[override]
        """The tasks that every term suits."""
        terms = self._own_terms()
        return tuple(task for task in Loss.tasks if all(task in loss.tasks for loss, _ in terms))

    def _terms(self) -> list[tuple[Loss, float]]:
        return self._own_terms()

    def _own_terms(self) -> list[tuple[Loss, float]]:
        if not np.iterable(self.losses) or not all(isinstance(loss, Loss) for loss in self.losses):
            raise TypeError(f"LossSum's losses must be a list of Loss objects: {self.losses!r}.")
        weights = [1.0] * len(self.losses) if self.weights is None else self.weights
        if not np.iterable(weights) or len(weights) != len(self.losses):
            raise ValueError(f"LossSum needs as many weights as losses, got {weights!r}.")
        for weight in weights:
            check_number("Each of LossSum's weights", weight, at_least=0)
        if not any(weights):
            raise ValueError("LossSum needs at least one loss, and weights that are not all zero.")
        return [
            (term, float(weight * inner))
            for loss, weight in zip(self.losses, weights, strict=True)
            if weight
            for term, inner in loss._terms()
        ]

    def _check_parameters(self) -> None:
        for loss, _ in self._own_terms():
            loss._check_parameters()
        if len({loss._link for loss, _ in self._own_terms()}) > 1:
            raise ValueError(
                f"The terms of {self!r} cannot be added: Tweedie predicts log y, and the others y."
            )

    def _check_targets(self, y: Floats) -> None:
        for loss, _ in self._own_terms():
            loss._check_targets(y)

    def _terms_are_zero_together(self) -> bool:
        if not all(loss.partially_insensitive for loss, _ in self._terms()):
            return False
        # Tubes share their middle and hinges their far side; other costs may share nothing.
        is_built_in = self._ramps() is not None
        return is_built_in or _numerical.is_partially_insensitive(self.value, self.derivative)

    def _total(self, method: str, y: ArrayLike, t: ArrayLike) -> Floats:
        y, t, shape = as_vectors(y, t)
        parts = [weight * getattr(loss, method)(y, t) for loss, weight in self._own_terms()]
        return np.sum(parts, axis=0).reshape(shape)

    def value(self, y: ArrayLike, t: ArrayLike) -> Floats:
        return self._total("value", y, t)

    def derivative(self, y: ArrayLike, t: ArrayLike) -> Floats:
        return self._total("derivative", y, t)

    def curvature(self, y: ArrayLike, t: ArrayLike) -> Floats:
        return self._total("curvature", y, t)

    def _lowest_power(self) -> float:
        return min(loss._lowest_power() for loss, _ in self._terms())

    def _ramps(self) -> list[Ramp] | None:
        total = []
        for loss, weight in self._terms():
            if (ramps := loss._ramps()) is None:
                return None
            total += [ramp._replace(weight=weight * ramp.weight) for ramp in ramps]
        return total

    def _box(self, y: Floats) -> Box | None:
        (loss, weight), *others = self._terms()
        box = None if others else loss._box(y)
        return None if box is None else box.scaled(weight)
