"""The primal solver's iterate, and what a way of computing Newton steps must offer."""

from typing import NamedTuple, Protocol

from ..._utils.arrays import Floats


class Point(NamedTuple):
    """A function f + b, or a direction from one."""

    coef: Floats
    weights: Floats  # of explicit features; empty where f is the expansion in `coef`
    intercept: float
    values: Floats  # of f at the rows

    @property
    def fitted(self) -> Floats:
        return self.values + self.intercept

    def moved(self, step: "Point", length: float = 1.0) -> "Point":
        return Point(
            self.coef + length * step.coef,
            self.weights + length * step.weights,
            self.intercept + length * step.intercept,
            self.values + length * step.values,
        )


class Space(Protocol):
    def begin(self, coef: Floats, weights: Floats | None, intercept: float) -> Point: ...

    def inner(self, a: Point, b: Point) -> float:
        """The inner product of two functions in the kernel's space."""

    def step(
        self, point: Point, wanted: Floats, curvature: Floats, accuracy: float
    ) -> tuple[Point, float]:
        """The step after which coef = wanted - curvature * (the change in fitted values).

        `accuracy` is what the last step needs; earlier ones may be rougher. Also returns the
        error of the new fitted values that the coefficients would not show.
        """

    def tighten(self) -> bool:
        """Solve later steps more precisely. Returns whether there was precision left to add."""

    def confirms(self) -> bool:
        """Whether the last step's error can be trusted. If not, the next one's can."""

    def recomputed(self, point: Point, accuracy: float) -> Point:
        """The point with fresh values, if rounding may have moved them by `accuracy`."""

    def is_cheap(self, work: float) -> bool:
        """Whether a few more steps would take no more than `work` operations."""
