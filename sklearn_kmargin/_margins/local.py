"""Leverages in time and memory that are linear in the rows, with a measure of their error.

They come from an approximate inverse. Conjugate gradients then find the true leverages of a few
rows, drawn by how much they matter. The mean ratio corrects all the others, and the scatter around
it is the error that remains. Where that is large, the effort is raised.
"""

import math

import numpy as np

from .._kernels import Gram
from .._solvers import Unbounded
from .._utils.arrays import Floats, Indices, Mask, Precision
from .._utils.memory import fits_in_memory
from .checks import in_proportion
from .neighbourhoods import cosines, greatest
from .vecchia import Effort, VecchiaInverse

# The first effort: the most rank that rows share, and the neighbours of a cell.
_RANK, _NEIGHBOURS = 96, 192
# One factor of as many rows as this many neighbourhoods have costs no more than they do.
_FACTOR_NEIGHBOURHOODS = 6
# Errors, as shares of the residuals: one that calls for more effort, and one to be reported.
# They differ from row to row, so they change a score or an interval only by about their square.
_GOAL, TOLERABLE_ERROR = 0.1, 0.2
_PROBES = 16
# True leverages are found among the rows nearest to the probes: as many as this many
# neighbourhoods have.
_CHECKED_NEIGHBOURHOODS = 32
# Conjugate gradients stop when they have about this share of a probe's residual left to find.
_PRECISION, _MOST_STEPS = 0.02, 40
# Shares of the kernel's diagonal: the least ridge, and one that stands for infinity.
_LEAST_RIDGE, _MOST_RIDGE = 1e-10, 1e4


def local_leverages(
    gram: Gram, ridge: Floats, coef: Floats, fit_intercept: bool, cache_bytes: float
) -> tuple[Floats, float] | None:
    """The leverages of the rows that are curved, with a finite ridge, or have a coefficient.

    Also the error that they put in the left-out residuals, as a share of those. None says that
    they were off, and that one factor of all curved rows is the better way on.
    """
    leverage, rows = np.zeros(gram.size), (np.isfinite(ridge) | (coef != 0)).nonzero()[0]
    problem = gram.take(rows), ridge[rows], coef[rows], fit_intercept
    n_curved = np.count_nonzero(np.isfinite(ridge))
    has_room = 9.0 * n_curved**2 <= cache_bytes and fits_in_memory(9.0 * n_curved**2)
    # The shared part is held twice.
    rank = int(np.clip(min(len(rows) / 8, cache_bytes / (32 * len(rows))), 16, _RANK))
    for times in 1, 3:
        if times > 1 and has_room and n_curved <= _FACTOR_NEIGHBOURHOODS * times * _NEIGHBOURS:
            return None
        effort = Effort(times * rank, times * _NEIGHBOURS)
        try:
            leverage[rows], error = _checked(*problem, effort)
        except Unbounded:  # a slightly indefinite kernel leaves a remainder that is more so
            leverage[rows], error = _checked(*problem, effort._replace(rank=0))
        if error <= _GOAL:
            break
    return None if has_room and error > TOLERABLE_ERROR else (leverage, error)


def _checked(
    gram: Gram, ridge: Floats, coef: Floats, fit_intercept: bool, effort: Effort
) -> tuple[Floats, float]:
    is_curved, prior = np.isfinite(ridge), np.abs(gram.diagonal)
    prior = prior + np.median(prior) + 1e-100
    # A straight row's residual is at least about that of a curved row.
    typical = np.where(is_curved, ridge, np.median(ridge[is_curved]))
    ridge = np.where(is_curved, ridge + _LEAST_RIDGE * prior, _MOST_RIDGE * prior)

    def leverages(diagonal: Floats, ridge: Floats) -> Floats:
        return np.maximum(1 / diagonal.clip(min=1e-100) - ridge, 1e-100)

    n_checked = _CHECKED_NEIGHBOURHOODS * effort.n_neighbours
    is_small = gram.size <= n_checked
    inverse = VecchiaInverse(gram, ridge, is_curved, fit_intercept, effort, is_small)
    found = leverages(inverse.diagonal, ridge)
    # How much a relative error in each leverage adds to the sum of squared residuals.
    stakes, total = coef**2 * found * (found + typical), np.sum((coef * (found + typical)) ** 2)
    if not stakes.sum() > _PRECISION * total:
        return found, 0.0
    probes = np.unique(in_proportion(stakes, _PROBES))

    near = np.arange(gram.size) if is_small else _nearest(gram, probes, is_curved, n_checked)
    if not is_small:
        del inverse
        gram = gram.take(near)
        inverse = VecchiaInverse(gram, ridge[near], is_curved[near], fit_intercept, effort, True)
    places, own = near.searchsorted(probes), ridge[probes]
    true = _true_leverages(gram, ridge[near], inverse, places, typical[probes])
    if true is None:
        return found, math.inf
    # Among fewer rows the approximation errs alike, and no leverage is lower.
    ratios = true / np.maximum(found[probes], leverages(inverse.diagonal[places], own))
    # The approximation errs on the high side. One standard error keeps the result on it.
    ratio = min(ratios.mean() + ratios.std() / math.sqrt(_PROBES), max(ratios.mean(), 1.0))
    corrected = ratio * found
    corrected[probes], stakes[probes] = ratios * found[probes], 0.0
    # The correction is itself in doubt: a quarter of it, or all of it if most rows were unseen.
    doubt = (1 - ratio) * (1 - 0.75 * len(near) / len(found))
    shares = ((ratios - ratio) ** 2 + doubt**2) * (found / (found + typical))[probes]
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


def _true_leverages(
    gram: Gram, ridge: Floats, inverse: VecchiaInverse, probes: Indices, typical: Floats
) -> Floats | None:
    """By conjugate gradients on the probes' unit vectors; None if those do not converge."""
    rows, residual = np.arange(gram.size), np.zeros((gram.size, len(probes)))
    residual[probes, np.arange(len(probes))] = 1
    direction = inverse.apply(residual)
    energy, diagonal = np.einsum("ij,ij->j", residual, direction), np.zeros(len(probes))
    lengths = np.linalg.norm(direction, axis=0)
    is_rough = gram.allows_single and all(
        gram.single_error(one) * length < 1e-3 * size
        for one, length, size in zip(direction.T, lengths, energy, strict=True)
    )
    dtype: Precision = np.float32 if is_rough else np.float64
    for _ in range(_MOST_STEPS):
        image = gram.symmetric_product(np.ascontiguousarray(direction.T), rows, dtype).T
        image += ridge[:, None] * direction
        bend = np.einsum("ij,ij->j", direction, image)
        if not (bend[energy > 0] > 0).all():
            raise Unbounded
        length = energy / np.maximum(bend, 1e-300)
        diagonal += length * energy
        residual -= length * image
        scaled, before = inverse.apply(residual), energy
        energy = np.einsum("ij,ij->j", residual, scaled).clip(min=0)
        # The inverse's diagonal grows to its true value, by about `energy` in the steps to come.
        upper, lower = (1 / (diagonal + more) - ridge[probes] for more in (0, energy))
        if np.mean((upper - lower) / (upper + typical)) < _PRECISION:
            return lower.clip(min=0)
        direction = scaled + energy / np.maximum(before, 1e-300) * direction
    return None
