"""Scores for all classes, from a cell that may have seen only some of them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._calibration import probabilities
from .._utils.arrays import Floats, Indices, Mask


def log_scores(chances: Floats) -> Floats:
    """The decision function that goes with probabilities."""
    logs = np.log(np.maximum(chances, np.finfo(float).tiny))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


class CellClasses(NamedTuple):
    """What one cell knows of the classes."""

    seen: Indices
    is_live: Mask  # the classes that have weight in some cell
    n_rows: int

    @property
    def is_complete(self) -> bool:
        return len(self.seen) == len(self.is_live)

    def probabilities(self, own: Floats) -> Floats:
        # Laplace's rule of succession, for the classes that did not turn up in the cell.
        unseen = self.is_live / (self.n_rows + np.count_nonzero(self.is_live))
        unseen[self.seen] = 0
        chances = np.tile(unseen, (len(own), 1))
        chances[:, self.seen] = own * (1 - unseen.sum())
        return chances

    def votes(self, own: Floats) -> Floats:
        """Scores in which the unseen classes lose every vote."""
        n_classes = len(self.is_live)
        if n_classes == 2:
            return np.full(len(own), 2.0 * self.seen[0] - 1)
        if own.ndim == 1:  # as the votes of one pair
            lean = own / (3 * (np.abs(own) + 1))
            own = np.stack([(own <= 0) - lean, (own > 0) + lean], axis=1)
        own = own + (n_classes - len(self.seen))
        scores = np.repeat(own.min(axis=1, keepdims=True, initial=0) - 1, n_classes, axis=1)
        scores[:, self.seen] = own
        return scores

    def settled(self, count: int, has_probabilities: bool) -> Floats:
        """The scores of `count` rows in a cell that has seen one class."""
        if has_probabilities:
            return log_scores(self.probabilities(np.ones((count, 1))))
        return self.votes(np.zeros((count, 1)))

    def left_out(
        self, own: Floats, lost: Iterable[tuple[Indices, Mask]], has_probabilities: bool
    ) -> Floats:
        """The left-out scores of the cell's rows, from the clone's. `lost` lists the rows without
        which the cell would have seen only some of its classes.

        An unseen class keeps the very score that it has for new rows. Were it a little higher, no
        threshold that is set on these scores would ever admit such a class.
        """
        if self.is_complete:
            scores = own.copy()
        elif has_probabilities:
            scores = log_scores(self.probabilities(probabilities(own)))
        else:
            scores = self.votes(own)
        for rows, remains in lost:
            without = self._replace(seen=self.seen[remains])
            if len(without.seen) == 1:
                scores[rows] = without.settled(len(rows), has_probabilities)
            elif has_probabilities:
                scores[rows] = log_scores(without.probabilities(softmax(own[rows][:, remains], 1)))
            else:  # each of the others has won its votes against the lost classes
                scores[rows] = without.votes(own[rows][:, remains] - np.count_nonzero(~remains))
        return scores
