"""A refusal for want of memory, given before the fits on all rows that would lead up to it."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from .._margins import require_room_for_loo
from .._model import Fit
from .._utils.memory import fits_in_memory
from .criteria import Criterion, Trial
from .engine import Engine, Path
from .scores import Score
from .units import cost_power

_PILOT_ROWS = 4000
# The share of support vectors falls a little as the rows grow, and a wrong refusal is the worse.
_CAUTION = 0.8


class _DenseShare(Criterion):
    """The share of the rows that are sure to enter the dense factor of ``loo="approx"``."""

    def score(self, trial: Trial, fit: Fit) -> Score:
        targets = fit.training.targets
        one = (targets.columns or [targets])[0]
        is_square = cost_power(one.loss, one.centre, one.scale) == 2
        has_pairs = len(one.subproblems.outputs) > 1
        if has_pairs or not is_square or fit.training.gram.features is not None:
            return Score(0.0)
        # Several targets have a factor each, and the support is their union.
        counts = np.count_nonzero(fit.model.expansion.dual_coef, axis=1)
        return Score(counts.max() / len(targets.live))


def require_room_for_approx(engine: Engine, estimator: BaseEstimator, lam: float) -> None:
    """A sample with the same lam for each row has about the same share of support vectors."""
    n_rows = len(engine.y)
    if engine.metadata.weight is not None:
        n_rows = int(np.count_nonzero(engine.metadata.weight))
    if engine.n_rows <= 2 * _PILOT_ROWS or fits_in_memory(9.0 * n_rows**2):
        return
    pilot = replace(engine, folds=engine.folds[:1]).sample(_PILOT_ROWS)
    ((result,),) = pilot.run([Path(estimator, [lam * _PILOT_ROWS / n_rows])], _DenseShare(False))
    if result.score.mean > 0:
        require_room_for_loo(int(_CAUTION * result.score.mean * n_rows))
