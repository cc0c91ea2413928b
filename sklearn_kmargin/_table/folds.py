"""Cross-fitting: a column that is learnt from the targets must not show a row its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices, Mask
from .._utils.leave_out import LeaveOut

_N_TURNS, _N_FOLDS = 20, 5


class Supervision(NamedTuple):
    """The targets of the training rows, and which rows may inform which."""

    Y: Floats  # centred, with a mean variance of 1
    weight: Floats  # with a mean of 1
    leave_out: LeaveOut
    folds: Indices

    @classmethod
    def of(
        cls, Y: Floats, weight: Floats, leave_out: LeaveOut, rng: np.random.Generator
    ) -> "Supervision":
        weight = weight / weight.mean()
        Y = Y - np.average(Y, axis=0, weights=weight)
        Y = Y / (np.sqrt(np.average(Y**2, axis=0, weights=weight).mean()) or 1.0)
        if leave_out.kind == "time" and leave_out.labels is not None:
            return cls(Y, weight, leave_out, leave_out.labels)
        return cls(Y, weight, leave_out, leave_out.folds(len(Y), _N_TURNS, rng))

    def splits(self, in_turn: bool) -> Iterator[tuple[Mask, Mask]]:
        """The rows to learn from, and the rows that get what was learnt.

        A label's mean over all other folds is lowest where the row's own target is highest, and a
        model that also knows the label can read that off. So labels take their folds `in_turn`,
        each learning from the earlier ones only, as in Prokhorenkova et al., "CatBoost: unbiased
        boosting with categorical features".
        """
        is_timed = self.leave_out.kind == "time"
        folds = self.folds if in_turn or is_timed else self.folds % _N_FOLDS
        for fold in np.unique(folds):
            looks_back = in_turn or (is_timed and fold >= self.leave_out.first_forecast)
            yield (folds < fold if looks_back else folds != fold), folds == fold

    def widest_targets(self, count: int) -> Floats:
        """So many columns of Y, those of most variance first. Too few are repeated."""
        order = np.argsort(-(self.weight @ self.Y**2 / len(self.Y)).round(9), kind="stable")
        return self.Y[:, np.resize(order, count)]
