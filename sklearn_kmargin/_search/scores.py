"""A score with its uncertainty, and the comparison of two that were taken on the same rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices

# Scores that differ by less than this, relatively, differ by rounding.
TIE = 1e-10
# So many groups of rows tell a standard error to within a tenth, whatever the number of rows.
_PARTS = 64
# Where nothing better is known, no walk goes on for a smaller share of a standard error than this.
_MIN_GAIN_IN_ERRORS = 0.1


class Score(NamedTuple):
    mean: float
    std: float = 0.0  # over the rows, or the folds
    sem: float = 0.0
    parts: Floats | None = None  # independent estimates of the mean, from groups of rows or folds
    min_gain: float | None = None  # a gain that is not worth another fit
    tube_share: float = 0.0  # the tube's half-width over the root mean square residual

    def noise_against(self, other: "Score") -> float:
        """The standard error of the difference, which pairing makes far smaller than `sem`."""
        if self.parts is None or other.parts is None or len(self.parts) < 2:
            return float(np.nan_to_num(self.sem))
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.std(self.parts - other.parts, ddof=1)
        return float(np.nan_to_num(spread)) / math.sqrt(len(self.parts))

    def beats(self, other: "Score", by_errors: float = 0.0, by_min_gains: float = 1.0) -> bool:
        """Whether it is better by so many standard errors, and by so many times `min_gain`."""
        if not (math.isfinite(self.mean) and math.isfinite(other.mean)):
            return self.mean > -math.inf and not other.mean >= self.mean
        if (min_gain := self.min_gain) is None:
            min_gain = _MIN_GAIN_IN_ERRORS * np.nan_to_num(self.sem)
        noise, rounding = by_errors * self.noise_against(other), TIE * abs(self.mean)
        return self.mean - other.mean > max(by_min_gains * min_gain, noise, rounding)


def _effective_rows(weight: Floats) -> float:
    return float(1 / np.sum((weight / weight.sum()) ** 2))


def mean_of(scores: Floats, weight: Floats, groups: Indices | None = None) -> Score:
    """From the score of each row. Rows of one group err together, so they count as one draw."""
    live = weight.nonzero()[0]
    scores, weight = scores[live], weight[live] / weight.sum()
    mean = float(weight @ scores)
    std = math.sqrt(weight @ (scores - mean) ** 2)
    shares, sem = (scores - mean) * weight, std / math.sqrt(_effective_rows(weight))
    if groups is not None:
        shares = np.bincount(np.unique(groups[live], return_inverse=True)[1], shares)
        sem = math.sqrt(shares @ shares * len(shares) / max(len(shares) - 1, 1))
    sums = np.bincount(np.arange(len(shares)) % _PARTS, shares)
    return Score(mean, std, sem, mean + len(sums) * sums)


def share_of(rate: float, weight: Floats) -> Score:
    """From the share of the rows that are errors."""
    std = math.sqrt(max(rate * (1 - rate), 0.0))
    return Score(-rate, std, std / math.sqrt(_effective_rows(weight)))


def from_jackknife(mean: float, without_each: Sequence[float], n_rows: int) -> Score:
    """From the score of all rows, and the scores without each of a few groups of them."""
    if (n_groups := len(without_each)) < 2:
        return Score(mean, math.nan, math.nan)
    sem = float(np.std(without_each)) * math.sqrt(n_groups - 1)
    parts = n_groups * mean - (n_groups - 1) * np.array(without_each)
    return Score(mean, sem * math.sqrt(n_rows), sem, parts)


def over_folds(scores: Sequence[Score]) -> Score:
    """A single split keeps the standard error that the spread over its rows gives."""
    if len(scores) == 1:
        return scores[0]
    means, gains = np.array([score.mean for score in scores]), [s.min_gain for s in scores]
    with np.errstate(invalid="ignore"):
        mean, std = float(means.mean()), float(means.std())
    sem = std / math.sqrt(len(scores) - 1)
    min_gain = None if None in gains else float(np.array(gains).mean())
    return Score(mean, std, sem, means, min_gain, min(score.tube_share for score in scores))
