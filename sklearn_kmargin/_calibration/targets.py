"""Intervals and quantiles for new targets, from left-out predictions."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import Kernel
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import check_number, check_option
from .._utils.leave_out import LeaveOut
from .conformal import CALIBRATION_ROWS, Ranking, calibrating_rows, intraclass_correlation
from .horizon import Horizon
from .local_scale import LocalScale, fit_local_scale, with_noise_columns
from .shape import Shape

_CACHE_BYTES = 2**25
# The least or greatest target is a limit if this share of the rows, and more than one, has it.
_AT_LIMIT = 0.01


class ErrorModel(NamedTuple):
    """What is known of one target's residuals. Older formats saved only the first fields."""

    sizes: Ranking
    scale: LocalScale | None = None
    scaled_sizes: Ranking | None = None  # in units of the scale, as is the shape
    shape: Shape | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)  # of the target itself
    horizon: Horizon | None = None


# Saved state holds these parts, and their fields, by position: add new ones at the end only.
_PARTS: list[Any] = [Ranking, LocalScale, Ranking, Shape, lambda *limits: limits, Horizon]


class TargetCalibration(NamedTuple):
    """The methods take new rows, their predictions, and under time the rows' times.

    `kernel` matters only if it is a callable or precomputed, so that no other need be kept.
    """

    targets: list[ErrorModel]
    kernel: Kernel | None = None

    def state(self) -> list[list[Any]]:
        return [[part and tuple(part) for part in target] for target in self.targets]

    @classmethod
    def of_state(cls, state: list[list[Any]], kernel: Kernel | None = None) -> "TargetCalibration":
        def parts(target: list[Any]) -> list[Any]:
            return [part and build(*part) for build, part in zip(_PARTS, target, strict=True)]

        return cls([ErrorModel(*parts(target)) for target in state], kernel)

    @classmethod
    def of_format_2(cls, tables: Floats, adaptive: list[Any] | None) -> "TargetCalibration":
        targets = [ErrorModel(Ranking(*table)) for table in tables.reshape(-1, *tables.shape[-2:])]
        for j, old in enumerate(adaptive or ()):
            targets[j] = ErrorModel(
                targets[j].sizes, LocalScale(**old["scale"]), Ranking(*old["table"])
            )
        return cls(targets)

    def quantiles(
        self, X: Matrix, predicted: Floats, quantiles: Any, times: Floats | None = None
    ) -> Floats:
        """The shape is that of `predicted`, with a last axis for the quantiles."""
        levels, found = check_quantiles(quantiles), []
        for target, centre in zip(self.targets, _columns(predicted), strict=True):
            if target.shape is None:
                raise ValueError("This model was saved without quantiles. Fit it again.")
            scaled = target.shape.quantiles(centre, levels)
            if target.horizon and times is not None:
                median = target.shape.quantiles(centre, np.array([0.5]))
                scaled = median + (scaled - median) * target.horizon.widening(times)[:, None]
            offsets = scaled * self._scale(target, X, centre)[:, None]
            found.append((centre[:, None] + offsets).clip(*target.limits))
        return _stacked(found, predicted)

    def intervals(
        self, X: Matrix, predicted: Floats, coverage: float, width: str, times: Floats | None = None
    ) -> Floats:
        """Adaptive intervals run between two quantiles, so that both tails miss equally often."""
        check_interval(coverage, width)
        if width == "adaptive":
            return self.quantiles(X, predicted, [(1 - coverage) / 2, (1 + coverage) / 2], times)
        return self.symmetric_intervals(X, predicted, coverage, width, times)

    def symmetric_intervals(
        self, X: Matrix, predicted: Floats, coverage: float, width: str, times: Floats | None = None
    ) -> Floats:
        check_interval(coverage, width)
        found = []
        for target, centre in zip(self.targets, _columns(predicted), strict=True):
            if width == "constant":
                half = np.full(len(centre), target.sizes.finite_bound(coverage))
            elif target.scaled_sizes is None:
                raise ValueError("This model was saved without adaptive widths. Fit it again.")
            else:
                half = self._scale(target, X, centre) * target.scaled_sizes.finite_bound(coverage)
            if target.horizon and times is not None:
                half *= target.horizon.widening(times)
            found.append(np.column_stack([centre - half, centre + half]))
        return _stacked(found, predicted)

    def _scale(self, target: ErrorModel, X: Matrix, centre: Floats) -> Floats:
        assert target.scale is not None
        return target.scale.at(self.kernel, X, centre, _CACHE_BYTES)


def check_interval(coverage: float, width: str) -> None:
    check_number("coverage", coverage, above=0, below=1)
    check_option("width", width, ("constant", "adaptive"))


def check_quantiles(quantiles: Any) -> Floats:
    levels = np.atleast_1d(np.asarray(quantiles))
    is_list = levels.ndim == 1 and len(levels) and levels.dtype.kind in "iuf"
    if not (is_list and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(
            f"quantiles must be one or more numbers above 0 and below 1, got {quantiles!r}."
        )
    return levels.astype(np.float64)


def _columns(values: Floats) -> Floats:
    return values.reshape(len(values), -1).T.astype(np.float64, copy=False)


def _stacked(by_target: list[Floats], predicted: Floats) -> Floats:
    stacked = by_target[0] if predicted.ndim == 1 else np.stack(by_target, axis=1)
    return stacked.astype(predicted.dtype, copy=False)


def _evenly_by_target(y: Floats, rows: Indices) -> Indices:
    """Enough of the rows, spread evenly over the sorted targets."""
    count = min(CALIBRATION_ROWS, len(rows))
    ranks = ((np.arange(count) + 0.5) * (len(rows) / count)).astype(np.int64)
    return rows[y[rows].argsort(kind="stable")[ranks]]


def _lower_limit(y: Floats, has_trend: bool) -> float:
    """Targets keep their sign, and do not pass an extreme at which many of them pile up."""
    least = float(y.min())
    if not has_trend and np.count_nonzero(y == least) > max(1, _AT_LIMIT * len(y)):
        return least
    return 0.0 if least >= 0 else -np.inf


def calibrate_targets(
    kernel: Kernel,
    X: Matrix,
    y: Floats,
    predicted: Floats,
    weight: Floats,
    leave_out: LeaveOut,
    times: Floats | None = None,
    tuned_columns: Indices | None = None,
) -> TargetCalibration:
    """`predicted` holds the left-out predictions; `times` the numbers that the stretches cut.

    `tuned_columns` are those of a dense X whose gamma was learnt for the targets' mean.
    """
    used, targets, has_trend = calibrating_rows(weight, leave_out), [], leave_out.kind == "time"
    for column, centre in zip(_columns(y), _columns(predicted), strict=True):
        residuals, rows = column - centre, _evenly_by_target(column, used)
        sizes = Ranking.of(np.abs(residuals[used]), weight[used], leave_out.take(used))
        among, misses, own = (weight[rows], leave_out.take(rows)), np.abs(residuals[rows]), kernel
        if tuned_columns is not None:
            evidence = X[np.ix_(rows, tuned_columns)], misses, among[1].n_parts(len(rows))
            gamma = with_noise_columns(np.asarray(kernel.gamma), tuned_columns, *evidence)
            own = Kernel(kernel.function, gamma)
        scale, held_out = fit_local_scale(own, X, rows, centre[rows], misses, *among)
        scaled, live = residuals[rows] / held_out, column[weight > 0]
        shape = Shape.of(residuals[rows], held_out, centre[rows], *among)
        limits = _lower_limit(live, has_trend), -_lower_limit(-live, has_trend)
        horizon = None
        if has_trend and times is not None:
            correlation = intraclass_correlation(scaled, among[1])
            horizon = Horizon.of(times[weight > 0], leave_out.take(weight > 0), correlation)
        scaled_sizes = Ranking.of(np.abs(scaled), *among)
        targets.append(ErrorModel(sizes, scale, scaled_sizes, shape, limits, horizon))
    return TargetCalibration(targets, kernel)
