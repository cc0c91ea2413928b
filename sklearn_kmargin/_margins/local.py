"""Leverages in time and memory that are linear in the rows, with a measure of their error.

They come from an approximate inverse, which conjugate gradients then check. A few vectors of random
signs give its mean error, which is corrected (Hutchinson, "A stochastic estimator of the trace of
the influence matrix for Laplacian smoothing splines"). The true leverages of a few rows give the
scatter around that mean, which is the error that remains. If that is large, the effort is raised.
"""

import math

import numpy as np

from .._kernels import Gram
from .._solvers import Unbounded
from .._solvers.linear.vecchia import Split, VecchiaInverse, bands, cosines, precision_for
from .._utils.arrays import Floats, Indices, Mask
from .._utils.memory import fits_in_memory
from .._utils.partition import greatest
from .checks import in_proportion

# The first effort: the most rank that rows share, and the neighbours of a cell.
_RANK, _NEIGHBOURS = 96, 192
# Errors, as shares of the residuals: one that calls for more effort, and one to be reported.
# They differ from row to row, so they change a score or an interval only by about their square.
_GOAL, TOLERABLE_ERROR = 0.1, 0.2
# Leverages that make up no more than this share of the residuals need no check.
_SMALL_SHARE = 0.02
_PROBES, _SIGN_VECTORS = 12, 4
# The check takes the rows nearest to the probes: as many as this many neighbourhoods have.
_CHECKED_NEIGHBOURHOODS = 24
# Conjugate gradients stop when they have about this share of the residuals left to find.
_PRECISION, _MOST_STEPS = 0.02, 40
# Shares of the kernel's diagonal: the least ridge, and one that stands for infinity.
_LEAST_RIDGE, _MOST_RIDGE = 1e-10, 1e4


def local_leverages(
    gram: Gram,
    ridge: Floats,
    coef: Floats,
    fit_intercept: bool,
    cache_bytes: float,
    factor_rows: float,
) -> tuple[Floats, float] | None:
    """The leverages of the rows that are curved, with a finite ridge, or have a coefficient.

    Also the error that they put in the left-out residuals, as a share of those. None says that
    they were off, and that one factor of all curved rows is the better way on. One of
    `factor_rows` rows costs as much as the first effort.
    """
    leverage, rows = np.zeros(gram.size), (np.isfinite(ridge) | (coef != 0)).nonzero()[0]
    problem = gram.take(rows), ridge[rows], coef[rows], fit_intercept
    n_curved = np.count_nonzero(np.isfinite(ridge))
    has_room = 9.0 * n_curved**2 <= cache_bytes and fits_in_memory(9.0 * n_curved**2)
    # The shared part is held twice.
    rank = int(np.clip(min(len(rows) / 8, cache_bytes / (32 * len(rows))), 16, _RANK))
    for times in 1, 3:
        # A factor's work for each row grows as the square of its size.
        if has_room and n_curved <= math.sqrt(times) * factor_rows:
            return None
        try:
            leverage[rows], error = _checked(*problem, times * rank, times * _NEIGHBOURS)
        except Unbounded:  # a slightly indefinite kernel leaves a remainder that is more so
            leverage[rows], error = _checked(*problem, 0, times * _NEIGHBOURS)
        if error <= _GOAL:
            break
    return None if has_room and error > TOLERABLE_ERROR else (leverage, error)


def _checked(
    gram: Gram, ridge: Floats, coef: Floats, fit_intercept: bool, rank: int, n_neighbours: int
) -> tuple[Floats, float]:
    is_curved = np.isfinite(ridge)
    # A linear part is split off exactly, so however large it is, it needs no ridge.
    priors = np.abs(gram.joint_part.diagonal), np.abs(gram.diagonal)
    least, most = (prior + np.median(prior) + 1e-100 for prior in priors)
    # A straight row's residual is at least about that of a curved row.
    typical = np.where(is_curved, ridge, np.median(ridge[is_curved]))
    ridge = np.where(is_curved, ridge + _LEAST_RIDGE * least, _MOST_RIDGE * most)
    n_checked, near = _CHECKED_NEIGHBOURHOODS * n_neighbours, np.arange(gram.size)
    is_small = gram.size <= 1.5 * n_checked  # a sample would save less than it costs
    dtype, whole = precision_for(gram, near, ridge), Split.of(gram, rank, most_linear=n_checked)
    whole = whole._replace(factor=whole.factor.astype(dtype))

    def approximation(rows: Indices) -> tuple[VecchiaInverse, Floats]:
        split = whole if len(rows) == gram.size else whole.take(rows)
        root = bands(split, np.arange(len(rows)), ridge[rows], is_curved[rows], n_neighbours, dtype)
        is_checked = is_small or split is not whole
        inverse = VecchiaInverse(split.factor, list(root) if is_checked else root, fit_intercept)
        return inverse, np.maximum(1 / inverse.diagonal.clip(min=1e-100) - ridge[rows], 1e-100)

    inverse, found = approximation(near)
    # How much a relative error in each leverage adds to the sum of squared residuals.
    stakes = coef**2 * found * (found + typical)
    if not stakes.sum() > _SMALL_SHARE * np.sum((coef * (found + typical)) ** 2):
        return found, 0.0
    probes, among_near = np.unique(in_proportion(stakes, _PROBES)), found
    if not is_small:
        del inverse
        near = _nearest(gram, probes, is_curved, n_checked)
        inverse, among_near = approximation(near)

    # Rows with neighbours and rows without err differently, so each kind has its own correction.
    kinds = np.unique(whole.is_local(typical), return_inverse=True)[1]
    places, residual = near.searchsorted(probes), among_near + typical[near]
    weights = coef[near] ** 2 * residual * (kinds[near] == np.arange(kinds.max() + 1)[:, None])
    errors = _errors(gram.take(near), ridge[near], inverse, among_near, residual, weights, places)
    if errors is None:
        return found, math.inf
    # Among fewer rows the approximation errs by as much or less, and no true leverage is lower.
    excess = np.maximum(found[near] - among_near, 0)
    fall = ((errors[0] + weights @ excess) / (weights @ found[near] + 1e-300)).clip(max=1)[kinds]
    falls = (errors[1] + excess[places]) / found[probes]
    corrected = (1 - fall) * found
    corrected[probes], stakes[probes] = (1 - falls).clip(min=0) * found[probes], 0.0
    # The correction is itself in doubt: a quarter of it, or all of it if most rows were unseen.
    doubt = fall[probes] * (1 - 0.75 * len(near) / len(found))
    shares = ((falls - fall[probes]) ** 2 + doubt**2) * (found / (found + typical))[probes]
    total = np.sum((coef * (corrected + typical)) ** 2)
    return corrected, math.sqrt(shares.mean() * stakes.sum() / total)


def _nearest(gram: Gram, probes: Indices, is_curved: Mask, count: int) -> Indices:
    """The probes, and equally many of the curved rows nearest to each, in ascending order."""
    curved, ranks = is_curved.nonzero()[0], np.full(np.count_nonzero(is_curved), np.inf)
    for nearness in cosines(gram.joint_part, probes, curved, np.float64):
        best = greatest(nearness, count)
        best = best[np.argsort(-nearness[best], kind="stable")]
        ranks[best] = np.minimum(ranks[best], np.arange(len(best)))
    return np.union1d(probes, curved[greatest(-ranks, count)])


def _errors(
    gram: Gram,
    ridge: Floats,
    inverse: VecchiaInverse,
    leverage: Floats,
    residual: Floats,
    weights: Floats,
    probes: Indices,
) -> tuple[Floats, Floats] | None:
    """By how much the leverages are too high: summed with each row of `weights`, and by probe."""
    # A leverage is 1 / d - ridge, for the inverse's diagonal d. It falls at this rate as d rises.
    rates, n = (leverage + ridge) ** 2, len(probes)
    sizes = np.sqrt(weights * rates).repeat(_SIGN_VECTORS // len(weights), axis=0)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], sizes.shape)
    sides = np.vstack([np.arange(gram.size) == probes[:, None], signs * sizes])
    units = np.append((residual / rates)[probes], [(weights @ residual).mean()] * len(signs))
    if (rises := _shortfalls(gram, ridge, inverse, sides, units)) is None:
        return None
    linear = rises[:n] * rates[probes]
    falls = linear / (1 + rises[:n] * np.sqrt(rates[probes]))
    # The signs give the sums to first order, and the probes say how far that overstates them.
    exact, first_order = (np.abs(each / leverage[probes]).sum() for each in (falls, linear))
    return rises[n:].reshape(len(weights), -1).mean(axis=1) * exact / (first_order + 1e-300), falls


def _shortfalls(
    gram: Gram, ridge: Floats, inverse: VecchiaInverse, sides: Floats, units: Floats
) -> Floats | None:
    """z' (true inverse - `inverse`) z for each row z of `sides`, to a share of its unit.

    By conjugate gradients; None if those do not converge.
    """
    rows, residual = np.arange(gram.size), sides.copy()
    direction = inverse.apply(residual)
    energy = np.einsum("ij,ij->i", residual, direction)
    found, dtype = -energy, precision_for(gram, rows, ridge)
    for _ in range(_MOST_STEPS):
        image = gram.symmetric_product(direction, rows, dtype) + ridge * direction
        bend = np.einsum("ij,ij->i", direction, image)
        if not (bend[energy > 0] > 0).all():
            raise Unbounded
        length = energy / np.maximum(bend, 1e-300)
        found += length * energy
        residual -= length[:, None] * image
        scaled, before = inverse.apply(residual), energy
        energy = np.einsum("ij,ij->i", residual, scaled).clip(min=0)
        # The steps to come would add something of the size of `energy`, mostly less.
        if np.mean(energy / units) < _PRECISION:
            return found + energy / 2
        direction = scaled + (energy / np.maximum(before, 1e-300))[:, None] * direction
    return None
