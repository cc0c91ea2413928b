"""Scores for all classes, from a cell that may have seen only some of them."""

from typing import NamedTuple

import numpy as np

from .._model.readout import log_probabilities, probabilities, winners
from .._utils.arrays import Floats, Indices, Mask


def log_scores(chances: Floats) -> Floats:
    """The decision function that goes with probabilities."""
    logs = np.log(np.maximum(chances, np.finfo(float).tiny))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


def surprises(scores: Floats, has_probabilities: bool) -> Floats:
    """Each class's surprise at each row. The predicted class has the least, so no set is empty."""
    scores = scores.astype(np.float64, copy=False)
    if has_probabilities:
        found = -log_probabilities(scores)
    elif scores.ndim == 1:
        found = np.column_stack([scores, -scores])
    else:
        found = scores.max(axis=1, keepdims=True) - scores
    found[np.arange(len(scores)), winners(scores)] = -np.finfo(float).max
    return found


class View(NamedTuple):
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

    def left_out(self, own: Floats, labels: Indices, has_probabilities: bool) -> Floats:
        """The scores of the cell's rows, each without it, from the clone's.

        An unseen class keeps the very score that it has for new rows. Were it a little higher, no
        threshold that is set on these scores would ever admit such a class.
        """
        if self.is_complete:
            scores = own.copy()
        elif has_probabilities:
            scores = log_scores(self.probabilities(probabilities(own)))
        else:
            scores = self.votes(own)
        # Without a class's only row, the cell would not have seen that class.
        for row in (np.bincount(labels)[labels] == 1).nonzero()[0]:
            is_other = self.seen != labels[row]
            without = self._replace(seen=self.seen[is_other])
            if len(without.seen) == 1:
                scores[row] = without.settled(1, has_probabilities)[0]
            elif has_probabilities:
                chances = np.exp(own[row, is_other])
                scores[row] = log_scores(without.probabilities(chances[None] / chances.sum()))[0]
            else:  # each of the others has won its vote against that class
                scores[row] = without.votes(own[row, is_other][None] - 1)[0]
        return scores
