"""A prepared problem: all that the fits at different lam have in common."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._kernels import BasisFeatures, FeatureGram, Gram, Kernel, choose_basis
from .._kernels.centred import CentredGram
from .._margins import cheap_rows
from .._margins.refits import HOMOTOPY_ROWS
from .._solvers import Settings, Stack
from .._utils.arrays import Floats, Indices, Matrix
from .._utils.checks import Note
from .._utils.leave_out import LeaveOut
from ..losses import Loss
from .copies import copy_notes
from .inspection import checked_gram, dropped_noise
from .layout import Subproblems
from .readout import ClassReadout, TargetReadout

# Up to this many rows, the dual solver goes on past tol to the optimum itself.
_SMALL_FIT = 1000


@dataclass(frozen=True)
class Targets:
    """y, the weights and the cost, in the form that the solvers take."""

    y: Floats  # class indices, or targets
    sample_weight: Floats
    weight: Floats  # times the class weight
    loss: Loss
    subproblems: Subproblems
    readout: ClassReadout | TargetReadout
    scale: Any = 1.0  # the spread of raw values; like the centre, an array for several targets
    centre: Any = 0.0
    notes: tuple[Note, ...] = ()
    columns: tuple["Targets", ...] = ()  # each target alone, if there are several

    @cached_property
    def live(self) -> Indices:
        """The rows with weight. The others belong to no subproblem."""
        return self.weight.nonzero()[0]


class Options(NamedTuple):
    """The estimators' parameters of the same names, but for the last three."""

    fit_intercept: bool
    tol: float
    solver: str
    max_iter: int | None
    loo: str | None
    probability: bool
    verbose: bool
    n_basis: int | None
    basis_seed: int
    cache_bytes: float
    with_sets: bool = True  # whether leave-one-out values also calibrate prediction sets


@dataclass(frozen=True)
class Training:
    X: Matrix
    targets: Targets
    kernel: Kernel  # centred, where the intercept absorbs that
    options: Options
    gram: Gram  # of the live rows
    tol: float  # in the units of y
    notes: tuple[Note, ...]
    dropped_noise: float
    leave_out: LeaveOut  # its labels are for all rows of X, with weight or without

    @cached_property
    def columns(self) -> list["Training"]:
        """The problem of each target alone, on this one's Gram matrix."""
        each = self.targets.columns
        return [replace(self, targets=one, tol=_tol_in_y(self.options, one)) for one in each]

    @cached_property
    def gram_of_all_rows(self) -> Gram:
        """The same kernel as `gram`, on the rows without weight too."""
        live, features = self.targets.live, self.gram.features
        if len(live) == self.X.shape[0]:
            return self.gram
        gram = self.kernel.gram(self.X)
        if isinstance(features, BasisFeatures):
            return FeatureGram(features.extended(gram, live))
        if isinstance(self.gram, CentredGram):
            return self.gram.extended(gram, live)
        return gram

    @property
    def is_small(self) -> bool:
        return self.gram.size <= _SMALL_FIT

    def stack(self, lam: float) -> Stack:
        targets, parts, live = self.targets, self.targets.subproblems, self.targets.live
        weight = targets.weight[parts.rows]
        if not (1e-140 * lam < weight.min() and weight.max() < 1e140 * lam):
            raise ValueError("sample_weight / lam is too large or too small to compute with.")
        return Stack(
            gram=self.gram,
            members=parts.rows if len(live) == len(targets.y) else live.searchsorted(parts.rows),
            bounds=parts.bounds,
            y=parts.y,
            weight=weight,
            lam=lam,
            loss=targets.loss,
            fit_intercept=self.options.fit_intercept,
            scale=targets.scale,
            centre=targets.centre if self.options.fit_intercept else 0.0,
        )

    @cached_property
    def settings(self) -> Settings:
        options, parts = self.options, self.targets.subproblems
        finish_work = 1e11 if self.is_small else 3e8 / len(parts.outputs)
        if options.loo == "exact" and np.diff(parts.bounds).max() <= HOMOTOPY_ROWS:
            finish_work = math.inf  # the homotopy must start from the optimum itself
        limits = options.max_iter, options.cache_bytes, finish_work
        # Where the left-out values will need one whole factor, the fit may as well share it.
        is_factorised = options.loo in ("approx", "exact") or (
            bool(options.loo or options.probability)
            and np.diff(parts.bounds).max() <= cheap_rows(options.cache_bytes)
        )
        with_leverage = bool(is_factorised) and self.leave_out.kind == "rows"
        return Settings(self.tol, options.solver, *limits, with_leverage=with_leverage)


def _tol_in_y(options: Options, targets: Targets) -> float:
    return max(float(options.tol * np.min(targets.scale)), 1e-300)


def prepare(
    X: Matrix, targets: Targets, kernel: Kernel, options: Options, groups: Any = None
) -> Training:
    """`groups` is what `fit` takes. Whoever gives it, even as a LeaveOut of single rows, has said
    which rows belong together, and is not warned of copies.
    """
    leave_out = LeaveOut.of_groups(groups, X.shape[0])
    notes, may_centre = targets.notes, options.fit_intercept and options.n_basis is None
    kernel = kernel.centred(X, targets.live) if may_centre else kernel
    cache_bytes = 0 if options.n_basis else options.cache_bytes / 2
    gram = kernel.gram(X, cache_bytes)
    gram = gram.take(targets.live) if len(targets.live) < gram.size else gram
    if kernel.function == "precomputed" or callable(kernel.function):
        gram, kernel_notes = checked_gram(gram, may_centre)
        notes += tuple(kernel_notes)
    if groups is None and (options.loo or options.probability):
        notes += tuple(copy_notes(X, targets.y, targets.live))
    if options.n_basis is not None:
        rng = np.random.default_rng(options.basis_seed)
        gram = FeatureGram(choose_basis(gram, options.n_basis, rng))
    tol, noise = _tol_in_y(options, targets), dropped_noise(kernel, X)
    return Training(X, targets, kernel, options, gram, tol, notes, noise, leave_out)
