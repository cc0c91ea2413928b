"""Probabilities from decision values: a sigmoid for each pair, and their coupling."""

import numpy as np
from scipy.special import expit, logit

from .._utils.arrays import Floats, Indices, Mask, chunks

# On a handful of rows, leave-one-out values can point the wrong way. The model must not flip.
_LEAST_SLOPE = 1e-3
# A class with fewer rows is too small to overrule the model by more than this much mean recall.
_FEW_ROWS, _LOST_RECALL = 10, 0.1
# The intercept's recoil matters from this share of the spread of the fitted values.
_RECOIL = 0.25
# Values are in units of the margin, and what differs by less than this differs by rounding.
_NOISE = 1e-7


def fit_sigmoids(entries: list[Floats], lengths: Indices) -> Floats:
    """The slopes and offsets, as two rows, for problems whose entries stand one after another.

    `entries` holds the left-out and fitted values, the reach, y and the weights.
    Problems of one length are the rows of a matrix, since many classes make thousands of pairs.
    """
    table, starts = np.tile([[1.0], [0.0]], len(lengths)), lengths.cumsum() - lengths
    for length in np.unique(lengths[lengths > 0]):
        alike = (lengths == length).nonzero()[0]
        for part in chunks(len(alike), 2**16 / length):
            at = starts[alike[part], None] + np.arange(length)
            left_out, fitted, reach, y, weight = (one[at] for one in entries)
            values = without_recoil(left_out, fitted, reach)
            table[:, alike[part]] = _keeping_tiny_classes(values, fitted, y, weight)
    return table


def without_recoil(left_out: Floats, fitted: Floats, reach: Floats) -> Floats:
    """Leave-one-out values that lie within `reach` of the fitted ones, if many lie far beyond.

    Leaving a row out tips the intercept against its class. In a very smooth model that outweighs
    the values' own differences and turns them round, though no new row would ever meet it.
    """
    steadied = left_out.clip(fitted - reach, fitted + reach)
    is_material = np.sqrt(np.mean((steadied - left_out) ** 2, axis=-1)) > _RECOIL * fitted.std(-1)
    return np.where(is_material[..., None], steadied, left_out)


def _keeping_tiny_classes(left_out: Floats, fitted: Floats, y: Floats, weight: Floats) -> Floats:
    """A row that is left out of a class of very few takes much of that class with it. If the
    sigmoid would then give up rows that the model gets right, the fitted values have a say too.
    """
    sigmoids, n_positive = _platt(left_out, y, weight), (y > 0).sum(axis=1, keepdims=True)
    n_alike = np.where(y > 0, n_positive, y.shape[1] - n_positive)
    is_tiny = n_alike.min(axis=1) < min(_FEW_ROWS, y.shape[1])

    def recall(log_odds: Floats) -> Floats:
        return ((y * log_odds > _NOISE) / n_alike).sum(axis=1) / 2

    def loses_rows() -> Mask:
        log_odds = sigmoids[0, :, None] * fitted + sigmoids[1, :, None]
        return is_tiny & (recall(log_odds) < recall(fitted) - _LOST_RECALL - _NOISE)

    if is_tiny.any():
        for values in (left_out + fitted) / 2, fitted:
            if (again := loses_rows()).any():
                sigmoids[:, again] = _platt(values[again], y[again], weight[again])
        sigmoids[1, loses_rows()] = 0.0
    return sigmoids


def _platt(values: Floats, y: Floats, weight: Floats) -> Floats:
    """The slope and offset that make log-odds of each row of decision values, by Platt's method.

    Its softened targets keep the slope finite when the values separate the classes.
    """
    n, n_positive = y.shape[1], (y > 0).sum(axis=1, keepdims=True)
    target = np.where(y > 0, (n_positive + 1) / (n_positive + 2), 1 / (n - n_positive + 2))
    weight = weight / weight.sum(axis=1, keepdims=True)
    sizes = np.sort(np.abs(values), axis=1)
    n_noisy, problems = (sizes <= _NOISE).sum(axis=1), np.arange(len(y))
    is_blank = n_noisy == n
    middle = np.minimum([(n_noisy + n - 1) // 2, (n_noisy + n) // 2], n - 1)
    spread = np.where(is_blank, 1.0, sizes[problems, middle].mean(axis=0))  # their median
    sigmoids = np.stack([np.full(len(y), _LEAST_SLOPE), logit((weight * target).sum(axis=1))])
    # If the other class had one row, the border stays, and a typical row gets Platt's target.
    is_one_class = n_positive[:, 0] % n == 0
    sigmoids[:, is_one_class], sigmoids[:, is_blank] = [[np.log(n + 1)], [0]], [[1], [0]]
    posed = problems[~(is_blank | is_one_class) & (np.ptp(values, axis=1) > _NOISE)]
    found = _logistic_fits(values[posed] / spread[posed, None], target[posed], weight[posed])
    is_rising = found[0] > _LEAST_SLOPE
    sigmoids[:, posed[is_rising]] = found[:, is_rising]
    sigmoids[0] /= spread
    return sigmoids


def _logistic_fits(x: Floats, target: Floats, weight: Floats) -> Floats:
    """A slope and an offset for each row of x, by Newton's method. Each row's weights sum to 1."""

    def log_odds(parameters: Floats) -> Floats:
        return parameters[0, :, None] * x + parameters[1, :, None]

    def cost(parameters: Floats) -> Floats:
        t = log_odds(parameters)
        return (weight * (np.logaddexp(0, t) - target * t)).sum(axis=1)

    parameters = np.stack([np.zeros(len(x)), logit((weight * target).sum(axis=1))])
    is_open, now = np.ones(len(x), bool), cost(parameters)
    for _ in range(100):
        p = expit(log_odds(parameters))
        curvature, misses = weight * p * (1 - p), weight * (p - target)
        # About their weighted centre the values are orthogonal to the offset.
        total = curvature.sum(axis=1) + 1e-12
        centred = x - (centre := (curvature * x).sum(axis=1) / total)[:, None]
        gradient = np.stack([(misses * centred).sum(axis=1), misses.sum(axis=1)])
        step = is_open * gradient / [(curvature * centred**2).sum(axis=1) + 1e-12, total]
        is_open = (step * gradient).sum(axis=0) >= 1e-15
        step[1] -= centre * step[0]
        if not is_open.any():
            return parameters - step
        while (is_worse := (then := cost(parameters - step)) > now * (1 + 1e-13)).any():
            step[:, is_worse] /= 2
        parameters, now = parameters - step, then
    return parameters


def couple(log_odds: Floats, n_classes: int) -> Floats:
    """Class probabilities from the log-odds of each pair's first class.

    The second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification
    by Pairwise Coupling": minimise the sum of (r_ji p_i - r_ij p_j)^2 over p that sum to 1.
    """
    first, second = np.triu_indices(n_classes, 1)
    diagonal = np.arange(n_classes)
    out = np.empty((len(log_odds), n_classes))
    for rows in chunks(len(out), 2**17 / n_classes**2):
        wins = np.zeros((rows.stop - rows.start, n_classes, n_classes))
        clipped = np.clip(log_odds[rows], -25, 25)
        wins[:, first, second], wins[:, second, first] = expit(clipped), expit(-clipped)
        # Adding ones leaves the minimiser as it is, and makes the matrix definite.
        form = 1 - wins * wins.transpose(0, 2, 1)
        form[:, diagonal, diagonal] = 1 + (wins**2).sum(axis=1)
        out[rows] = np.linalg.solve(form, np.ones((len(wins), n_classes, 1)))[..., 0]
    out = np.maximum(out / out.sum(axis=1, keepdims=True), 1e-15)
    return out / out.sum(axis=1, keepdims=True)
