"""The margin rule's way down lam, which ends before predictions turn worse.

On noisy data the margin errors keep falling long after the fit has begun to follow the noise. So a
guard goes ahead and watches the prediction loss, on a sample if there are many rows.
"""

import math
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from .._model import Fit
from .._model.inspection import checked_gram
from .criteria import Criterion, Guide, Trial
from .engine import Engine, Path
from .lattice import ALL_LAMS, USUAL_LAMS, Lattice, Node, Survey
from .scores import Score, over_folds

_TOP, _FLOOR = USUAL_LAMS[-1], USUAL_LAMS[0]
# The guard sees all of this many rows, and of more at least this many and this share.
_ALL_ROWS, _SAMPLE_ROWS, _SAMPLE_SHARE = 3000, 2000, 1 / 8
# A winner overfits clearly if a larger lam has so much less loss, by so many standard errors.
_CLEAR_SHARE, _CLEAR_ERRORS = 0.05, 2.0

WORSE = "predictions turn worse"
LEVEL = "margin errors level off"
NO_LOSS = "all walked, as no prediction loss can be had"
LIMIT = "lam goes no lower"


class _Guard(Guide):
    """It has no loss to go by if the kernel is indefinite, which voids leave-one-out formulas."""

    def score(self, trial: Trial, fit: Fit) -> Score:
        gram = fit.training.gram
        if not (self.held_out or gram.is_semidefinite) and checked_gram(gram, may_centre=True)[1]:
            return Score(math.nan)
        return super().score(trial, fit)


def _guard_rows(engine: Engine) -> Engine:
    n = engine.n_rows
    return engine if n <= _ALL_ROWS else engine.sample(max(_SAMPLE_ROWS, int(_SAMPLE_SHARE * n)))


def descend(
    lattice: Lattice, engine: Engine, criterion: Criterion
) -> tuple[Survey, dict[str, Any]]:
    """The counts; and why the path ends where it does, with the losses that the guard found."""
    counts, sample = Survey(lattice, engine, criterion), _guard_rows(engine)
    guard = Survey(lattice, sample, _Guard(engine.holds_out))
    if (end := _last_good_step(guard, _FLOOR)) is None:
        counts.visit(Node(lam) for lam in USUAL_LAMS)
        return counts, {"reason": NO_LOSS, "lams": [], "losses": []}
    # The count all but always falls with lam, so on many rows only the path's end is fitted.
    counts.visit(Node(lam) for lam in range(end, (_TOP if sample is engine else end + 1) + 1))
    reason = WORSE if end > _FLOOR else LEVEL
    while reason == LEVEL and counts[Node(end)].beats(counts[Node(end + 1)], by_errors=1):
        if end == ALL_LAMS[0]:
            reason = LIMIT
        elif _last_good_step(guard, end - 1) != end - 1:
            reason = WORSE
        else:
            end -= 1
    _rise(counts)
    _pass_on_notes(guard, counts)
    seen = sorted(guard.results)
    lams, losses = [lattice.lam(node) for node in seen], [-guard[node].mean for node in seen]
    return counts, {"reason": reason, "lams": lams, "losses": losses}


def _last_good_step(guard: Survey, floor: int) -> int | None:
    """The step before the first whose loss is clearly above the best so far; None if unknown."""
    top = best = guard[Node(_TOP)]
    end = None
    for lam in range(_TOP, floor - 1, -1):
        if math.isnan((score := guard[Node(lam)]).mean):
            return end
        if end is not None and score.beats(best, by_errors=1):
            end = None
        if end is None and best.beats(score, by_errors=1):
            end = lam + 1
        # A wide kernel may fit some noise before it fits anything else, so look on until it has.
        if end is not None and best.beats(top, by_errors=1):
            return end
        best = score if end is None and score.mean > best.mean else best
    return floor if end is None else end


def _rise(counts: Survey) -> None:
    """Go up from the path's top while that is the best, and past the usual top for a clear gain."""
    while (top := max(counts.results)) == counts.best() and top.lam < ALL_LAMS[-1]:
        below = counts.results.get(top.moved(Node(lam=-1))) and counts[top.moved(Node(lam=-1))]
        if top.lam >= _TOP and not (below and counts[top].beats(below, by_errors=1)):
            return
        counts.visit([top.moved(Node(lam=1))])


def _pass_on_notes(guard: Survey, counts: Survey) -> None:
    """What only the guard's fits have to say, such as that copied rows mislead it."""
    pairs = [(node, node) for node in guard.results.keys() & counts.results.keys()]
    # The guard's first fit is the one that looks for copies.
    for watched, counted in (Node(_TOP), max(counts.results)), *pairs:
        for seen, listed in zip(guard.results[watched], counts.results[counted], strict=True):
            if not listed.notes:
                listed.notes = [note for note in seen.notes if note[1] is not ConvergenceWarning]


def overfitting(engine: Engine, path: Path, lam: float) -> tuple[float, float] | None:
    """A larger lam of the path that predicts clearly better than `lam`, and the ratio of losses."""
    lams = [lam]
    for larger in sorted(path.lams):
        if larger >= 9 * lams[-1] and len(lams) < 4:
            lams.append(larger)
    if len(lams) == 1:
        return None
    criterion = Guide(engine.holds_out)
    table = _guard_rows(engine).run([Path(path.estimator, lams)], criterion, is_first=False)
    own, *others = (over_folds([result.score for result in row]) for row in table)
    rivals = [
        (own.mean / other.mean, larger)
        for larger, other in zip(lams[1:], others, strict=True)
        if other.beats(own, _CLEAR_ERRORS) and own.mean < (1 + _CLEAR_SHARE) * other.mean < 0
    ]
    return max(rivals)[::-1] if rivals else None
