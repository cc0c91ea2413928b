"""What scores mean: a vector holds log-odds of the second class, a matrix log-probabilities."""

import numpy as np
from scipy.special import expit, log_expit

from .._utils.arrays import Floats, Indices


def winners(scores: Floats) -> Indices:
    return (scores > 0).astype(np.int64) if scores.ndim == 1 else scores.argmax(axis=1)


def probabilities(scores: Floats) -> Floats:
    return expit(np.stack([-scores, scores], 1)) if scores.ndim == 1 else np.exp(scores)


def log_probabilities(scores: Floats) -> Floats:
    return log_expit(np.stack([-scores, scores], 1)) if scores.ndim == 1 else scores
