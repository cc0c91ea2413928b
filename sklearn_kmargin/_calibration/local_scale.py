"""How large the residuals are near a row: a small ridge regression for the size's logarithm.

Its features are steps in the prediction, for noise that grows with the target, and kernel values
at a few landmark rows, for noise that depends on the place. Held-out error picks the penalty, so
where the residuals have one size, so has the result. Groups and stretches are held out whole.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.stats import rankdata
from sklearn.utils.extmath import safe_sparse_dot

from .._kernels import Kernel
from .._utils.arrays import Floats, Indices, Matrix, chunks, largest, narrowed
from .._utils.leave_out import LeaveOut
from .._utils.threads import serial_blas

_MOST_LANDMARKS, _N_STEPS, _SCORING_STEPS = 96, 12, 2
_N_FOLDS, _GATHERED_ROWS = 10, 1024
_PENALTIES = np.array([1e9, 300, 100, 30, 10, 3, 1, 0.3])


class LocalScale(NamedTuple):
    landmarks: Matrix  # the rows, or nothing if the kernel is precomputed
    columns: Indices  # their indices
    gamma: float | Floats | None  # of a Matérn kernel; None means the model's own kernel
    landmark_coef: Floats
    knots: Floats
    knot_values: Floats
    limits: Floats  # of the logarithm, beyond which it does not extrapolate

    def at(
        self, kernel: Kernel | None, X: Matrix, prediction: Floats, cache_bytes: float
    ) -> Floats:
        logs, sources = (
            np.interp(prediction, self.knots, self.knot_values),
            np.arange(len(self.columns)),
        )
        kernel = kernel if self.gamma is None else Kernel("matern32", self.gamma)
        assert kernel is not None
        with serial_blas():
            pieces = kernel.cross_grams(
                self.landmarks, self.columns, X, 16 * len(sources), cache_bytes
            )
            for rows, cross in pieces:
                targets = np.arange(rows.stop - rows.start)
                logs[rows] += cross.product(self.landmark_coef, sources, targets)
        return np.exp(logs.clip(*self.limits))


def _matern_gamma(kernel: Kernel, landmarks: Matrix) -> float | Floats:
    """The model's own metric, at a width that the landmarks cover."""
    gamma = kernel.gamma if np.ndim(kernel.gamma) else 1.0
    if sparse.issparse(landmarks):
        points = sparse.csr_array(landmarks, dtype=np.float64, copy=True)
        points.data *= np.sqrt(np.take(gamma, points.indices, mode="clip"))
        points = narrowed(points)[0]
    else:
        points = (landmarks.astype(np.float64) - landmarks[0]) * np.sqrt(gamma)
    if not 1e-140 < largest(points.data if sparse.issparse(points) else points) < 1e140:
        return 0.0  # cells may be cut in units that only their clones scale
    dots = safe_sparse_dot(points, points.T, dense_output=True)
    squares = dots.diagonal() + dots.diagonal()[:, None] - 2 * dots
    apart = squares[squares > 1e-12 * (dots.diagonal() + dots.diagonal()[:, None])]
    return gamma / float(np.median(apart)) if len(apart) else 0.0


def with_noise_columns(
    gamma: Floats, columns: Indices, X: Floats, sizes: Floats, n_independent: int
) -> Floats:
    """A tuned metric ignores a column that sets only the noise, so give such `columns` a weight.

    Those that the sizes follow, in one direction or both, together get as much as all had before.
    """
    ranks, centred = rankdata(sizes) - (len(sizes) + 1) / 2, X - X.mean(axis=0)
    explained = np.maximum(
        *((ranks @ Z) ** 2 / (Z.var(axis=0) + 1e-12) for Z in (centred, np.abs(centred)))
    ) / (len(ranks) * (ranks @ ranks) + 1e-12)
    # By chance, the best of the columns passes this about one time in twenty.
    excess = np.maximum(explained - 2 * math.log(20 * max(len(columns), 1)) / n_independent, 0)
    return gamma + np.bincount(columns, excess, len(gamma)) * gamma.sum() / (excess.sum() or 1.0)


def fit_local_scale(
    kernel: Kernel,
    X: Matrix,
    rows: Indices,
    prediction: Floats,
    sizes: Floats,
    weight: Floats,
    leave_out: LeaveOut,
) -> tuple[LocalScale, Floats]:
    """The scale, and its value at each of `rows` when fitted without that row or its group."""
    n_landmarks = min(_MOST_LANDMARKS, math.ceil(2 * math.sqrt(len(rows))), len(rows))
    places = ((np.arange(n_landmarks) + 0.5) * len(rows) / n_landmarks).astype(np.int64)
    columns, gamma = rows[places], None
    landmarks = np.empty((0, 0)) if kernel.function == "precomputed" else X[columns]
    if not (callable(kernel.function) or kernel.function == "precomputed"):
        kernel = Kernel("matern32", gamma := _matern_gamma(kernel, landmarks))
    values = np.empty((len(rows), n_landmarks))
    if kernel.function == "precomputed":
        values[:] = X[np.ix_(rows, columns)]
    else:
        for chunk in chunks(len(rows), _GATHERED_ROWS):
            own = values[chunk]
            for part, cross in kernel.cross_grams(landmarks, columns, X[rows[chunk]], 0, 2**24):
                own[part] = cross.matrix(np.arange(n_landmarks), np.arange(len(own[part]))).T
    # In these coordinates a ridge penalty is the kernel's own norm, at a diagonal of about one.
    spectrum, axes = eigh(values[places])
    is_kept = spectrum > 1e-6 * np.abs(spectrum).max()
    whitening = axes[:, is_kept] / np.sqrt(spectrum[is_kept] * np.abs(spectrum).mean())
    coef, *steps, held_out = _regress(values @ whitening, prediction, sizes, weight, leave_out)
    return LocalScale(landmarks, columns, gamma, whitening @ coef, *steps), np.exp(held_out)


class _Ridge:
    """Ridge regressions with an intercept, at all penalties at once: a column for each."""

    def __init__(self, design: Floats, weight: Floats) -> None:
        self.weight, self.means = weight, weight @ design / weight.sum()
        self.centred = design - self.means
        spectrum, self.axes = eigh((self.centred.T * weight) @ self.centred)
        self.shrinking = 1 / (spectrum[:, None] + _PENALTIES)

    def solve(self, y: Floats) -> tuple[Floats, Floats]:
        level = self.weight @ y / self.weight.sum()
        moments = ((self.weight * (y - level)) @ self.centred) @ self.axes
        coefs = self.axes @ (moments[:, None] * self.shrinking)
        return level - self.means @ coefs, coefs

    def leverage(self) -> Floats:
        squares = (self.centred @ self.axes) ** 2
        return self.weight[:, None] * (1 / self.weight.sum() + squares @ self.shrinking)


def _validation(
    ridge: _Ridge, design: Floats, leave_out: LeaveOut
) -> Callable[[Floats, Floats], Floats]:
    """A function from the targets and their fitted values to the held-out errors."""
    groups = np.zeros(1) if leave_out.labels is None else leave_out.labels
    if np.ptp(groups) == 0:
        slack = np.maximum(1 - ridge.leverage(), 1e-9)
        return lambda y, fitted: (y[:, None] - fitted) / slack
    folds = np.unique(groups, return_inverse=True)[1] % _N_FOLDS
    masks = [folds == fold for fold in range(folds.max() + 1)]
    ridges = [_Ridge(design[~held], ridge.weight[~held]) for held in masks]

    def by_folds(y: Floats, fitted: Floats) -> Floats:
        errors = np.empty_like(fitted)
        for held, others in zip(masks, ridges, strict=True):
            intercepts, coefs = others.solve(y[~held])
            errors[held] = y[held, None] - intercepts - design[held] @ coefs
        return errors

    return by_folds


def _regress(
    features: Floats, prediction: Floats, sizes: Floats, weight: Floats, leave_out: LeaveOut
) -> tuple[Floats, ...]:
    # Without a floor, the few residuals that happen to be near zero would dominate the logarithms.
    sizes = sizes + (0.05 * np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
    knots = np.quantile(prediction, np.linspace(0.005, 0.995, _N_STEPS + 1))
    widths = np.diff(knots)
    is_step = widths > 1e-9 * np.abs(knots).max()
    slopes = np.divide(1, widths, out=np.zeros(_N_STEPS), where=is_step)
    # A row's leave-one-out prediction shrinks away from its own target, a little. Among rows with
    # equal features a steep step would read the residual off that, so a narrow step is kept low.
    height = np.minimum(1, widths / np.median(sizes)) / math.sqrt(_N_STEPS)
    design = np.hstack(
        [height * ((prediction[:, None] - knots[:-1]) * slopes).clip(0, 1), features]
    )

    weight = weight / weight.mean()
    ridge, logs = _Ridge(design, weight), np.log(sizes)
    held_out_errors = _validation(ridge, design, leave_out)
    for _ in range(1 + _SCORING_STEPS):
        intercepts, coefs = ridge.solve(logs)
        fitted = intercepts + design @ coefs
        misses = held_out_errors(logs, fitted)
        best = int(np.argmin(weight @ misses**2))
        held_out = logs - misses[:, best]
        # The mean size says more of the upper tail than the mean logarithm does. Fisher scoring
        # for a gamma model moves toward it, and the cap keeps an outlier from widening its region.
        logs = fitted[:, best] + np.minimum(sizes * np.exp(-fitted[:, best]), 6) - 1

    coef, limits = coefs[:, best], np.array([fitted[:, best].min(), fitted[:, best].max()])
    knot_values = intercepts[best] + np.append(0, height * coef[:_N_STEPS] * is_step).cumsum()
    return coef[_N_STEPS:], knots, knot_values, limits, held_out.clip(*limits)
