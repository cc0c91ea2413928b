"""Probabilities from decision values: a sigmoid for each pair, and their coupling."""

import numpy as np
from scipy.special import expit

from .._utils.arrays import Floats, chunks

# On a handful of rows, leave-one-out values can point the wrong way. The model must not flip.
_LEAST_SLOPE = 1e-3
# A class with fewer rows is too small to overrule the model by more than this much mean recall.
_FEW_ROWS, _LOST_RECALL = 10, 0.1
# The intercept's recoil matters from this share of the spread of the fitted values.
_RECOIL = 0.25
# Values are in units of the margin, and what differs by less than this differs by rounding.
_NOISE = 1e-7


def calibrate(left_out: Floats, fitted: Floats, y: Floats, weight: Floats) -> tuple[float, float]:
    """The sigmoid for a model with these leave-one-out and `fitted` values.

    A row that is left out of a class of very few takes much of that class with it. If the sigmoid
    would then give up rows that the model gets right, the fitted values have a say too.
    """

    def recall(log_odds: Floats) -> float:
        is_right = y * log_odds > _NOISE
        return float(is_right[y > 0].mean() + is_right[y < 0].mean()) / 2

    slope, offset = fit_sigmoid(left_out, y, weight)
    if 0 < min(np.count_nonzero(y > 0), np.count_nonzero(y < 0)) < _FEW_ROWS:
        for values in (left_out + fitted) / 2, fitted:
            if recall(slope * fitted + offset) < recall(fitted) - _LOST_RECALL:
                slope, offset = fit_sigmoid(values, y, weight)
        if recall(slope * fitted + offset) < recall(fitted) - _LOST_RECALL:
            offset = 0.0
    return slope, offset


def without_recoil(left_out: Floats, fitted: Floats, reach: Floats) -> Floats:
    """Leave-one-out values that lie within `reach` of the fitted ones, if many lie far beyond.

    Leaving a row out tips the intercept against its class. In a very smooth model that outweighs
    the values' own differences and turns them round, though no new row would ever meet it.
    """
    steadied = left_out.clip(fitted - reach, fitted + reach)
    is_material = np.sqrt(np.mean((steadied - left_out) ** 2)) > _RECOIL * np.std(fitted)
    return steadied if is_material else left_out


def fit_sigmoid(values: Floats, y: Floats, weight: Floats) -> tuple[float, float]:
    """The slope and offset that make log-odds of decision values, by Platt's method.

    Its softened targets keep the slope finite when the values separate the classes.
    """
    positive = y > 0
    n_positive, n_negative = np.count_nonzero(positive), np.count_nonzero(~positive)
    sizes = np.abs(values)
    if not (sizes > _NOISE).any():
        return 1.0, 0.0
    spread = float(np.median(sizes[sizes > _NOISE]))
    if not (n_positive and n_negative):
        # The other class had one row. The border stays, and a typical row gets Platt's target.
        return float(np.log(len(y) + 1)) / spread, 0.0
    target = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    weight = weight / weight.sum()
    design = np.column_stack([values / spread, np.ones(len(y))])

    def cost(parameters: Floats) -> float:
        log_odds = design @ parameters
        return float(weight @ (np.logaddexp(0, log_odds) - target * log_odds))

    mean = weight @ target
    flat = np.array([_LEAST_SLOPE, np.log(mean / (1 - mean))])
    if np.ptp(values) <= _NOISE:
        return float(flat[0] / spread), float(flat[1])
    parameters = flat * [0, 1]
    for _ in range(100):
        p = expit(design @ parameters)
        hessian = design.T @ (design * (weight * p * (1 - p))[:, None]) + 1e-12 * np.eye(2)
        gradient = (weight * (p - target)) @ design
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-15:
            parameters = parameters - step
            break
        now = cost(parameters)
        while cost(parameters - step) > now and np.abs(step).max() > 1e-12:
            step /= 2
        parameters = parameters - step
    slope, offset = parameters if parameters[0] > _LEAST_SLOPE else flat
    return float(slope / spread), float(offset)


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
