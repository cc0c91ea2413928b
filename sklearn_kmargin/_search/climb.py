"""The walk to the best predictions: find the way on samples of the rows, then confirm on all.

A fit on a third of the rows costs about a ninth, and its best setting is seldom more than a step
from that of all rows. So most candidates are tried on the smallest sample, and each larger one
only checks the steps around the last winner.
"""

import math
from collections.abc import Sequence

from .criteria import Criterion, Guide, SquaredLoss
from .engine import Engine
from .lattice import ALL_LAMS, USUAL_GAMMAS, USUAL_LAMS, Lattice, Node, Survey
from .steps import machine_of

_GROWTH = 3
_FEWEST_ROWS = 200
# Up to this many rows a looser tolerance saves nothing, as the solver finishes exactly.
_EXACT_ROWS = 1000
# The solver's errors may be this share of the residuals without changing which candidate wins.
_LOOSENESS = 0.02
# Candidates on this many rows are cheap enough to try those that seldom win.
_CHEAP_ROWS = 1500
# On more rows, a step must gain this many times as much for the walk to go on from it.
_COSTLY_GAIN = 4
# A sample whose best loss is above this share of a constant's has shown no structure yet.
_NO_STRUCTURE = 0.9
# A tube of this share of the residuals is as good as none, and keeps fewer support vectors.
_NARROW_TUBE = 0.15

# The score is often flat, or has a second peak, so the first sample is scanned coarsely.
_SCAN = [Node(lam, gamma) for gamma in (-4, -2, 0, 2) for lam in (0, -4)]
_LAM_SCAN = [Node(lam) for lam in (4, 2, 0, -2, -4)]
_CONSTANT = Node(ALL_LAMS[-1])
# A wider kernel needs a smaller lam, so good scores lie along a ridge, which these moves follow.
_NARROWER = [Node(tube=1), Node(lam=-1, tube=1)]
_TO_MORE_DETAIL = [Node(1, 1), Node(2, 1), Node(-1, 0), Node(0, 1), *_NARROWER]
_TO_LESS_DETAIL = [Node(-1, -1), Node(-2, -1), Node(1, 0), Node(0, -1), Node(tube=-1)]
_MOVES = [*_TO_MORE_DETAIL, *_TO_LESS_DETAIL]
_LEAPS = [Node(2 * move.lam, 2 * move.gamma, move.tube) for move in _MOVES if abs(move.lam) < 2]


def climb(lattice: Lattice, engine: Engine, criterion: Criterion) -> Survey:
    """The survey of all rows by `criterion`.

    The way there is found by a squared loss, which has a slope where accuracy has steps.
    """
    here, constant_loss, loss_share = None, math.nan, 1.0
    for size in _sample_sizes(engine.n_rows, has_slope=isinstance(criterion, SquaredLoss)):
        sample = engine.sample(size, may_hold_out=True)
        survey = Survey(lattice, sample, Guide(sample.holds_out), _tol(lattice, size, loss_share))
        _advance(survey, here, _probes(here, loss_share, is_sample=True), _MOVES)
        if (here := survey.best()) is not None:
            constant_loss = constant_loss if constant_loss > 0 else -survey[_CONSTANT].mean
            loss_share = -survey[here].mean / constant_loss if constant_loss > 0 else 0.0

    survey = Survey(lattice, engine, criterion)
    is_cheap = engine.n_rows <= _CHEAP_ROWS or Node(gamma=1) not in lattice
    # By the same loss, more rows call for more detail, if for any change.
    moves = _MOVES if is_cheap or not isinstance(criterion, SquaredLoss) else _TO_MORE_DETAIL
    _advance(survey, here, _probes(here, loss_share, is_sample=False), moves)
    if survey.best() is None:
        survey.visit(Node(lam) for lam in USUAL_LAMS)
    return survey


def _sample_sizes(n_rows: int, has_slope: bool) -> list[int]:
    """Few rows need no sample, but stand in for one if the score itself cannot show the way."""
    sizes, size = [], n_rows
    while (size := size // _GROWTH) >= _FEWEST_ROWS:
        sizes.append(size)
    return sizes[::-1] or ([] if has_slope else [n_rows])


def _tol(lattice: Lattice, n_rows: int, loss_share: float) -> float | None:
    """A tolerance that is small against the residuals, if that is looser than the estimator's."""
    machine, tol = machine_of(lattice.grid.estimator), _LOOSENESS * math.sqrt(min(loss_share, 1))
    return tol if n_rows > _EXACT_ROWS and tol > machine.tol and not machine.max_iter else None


def _probes(here: Node | None, loss_share: float, is_sample: bool) -> list[Node]:
    """Narrower kernels, for the detail that fewer rows could not tell from noise."""
    if here is None or loss_share > _NO_STRUCTURE:
        return [Node(gamma=gamma) for gamma in (2, 4, 6)]
    return [Node(0, max(here.gamma, 0) + leap, here.tube) for leap in (2, 4) if is_sample]


def _advance(survey: Survey, here: Node | None, probes: list[Node], moves: list[Node]) -> None:
    """Climb from the winner on fewer rows, or from a scan if there is none."""
    if here is not None:
        survey.visit([here, *probes])
        start = survey.best() or here
        _ascend(survey, start, moves if start == here else _MOVES)
        return
    survey.visit([*_SCAN, *probes] if Node(gamma=1) in survey.lattice else _LAM_SCAN)
    if (best := survey.best()) is not None:
        _ascend(survey, _ascend(survey, best, _LEAPS), _MOVES)


def _ascend(survey: Survey, here: Node, moves: Sequence[Node]) -> Node:
    """Take the first move that gains, the last successful one first, until none does.

    Beyond the usual range the gain must be clear of noise. Where the next steps are costly it must
    be larger; a smaller one can still win, but is not followed up.
    """
    moves, by_min_gains = list(moves), 1 if survey.n_rows <= _CHEAP_ROWS else _COSTLY_GAIN
    while True:
        for move in moves:
            there, is_steep = here.moved(move), move.gamma and move.lam == 2 * move.gamma
            # The ridge is steep only where the kernel is wide.
            if is_steep and max(here.gamma, there.gamma) > 0:
                continue
            if move.tube > 0 and survey[here].tube_share < _NARROW_TUBE:
                continue
            is_usual = there.lam in USUAL_LAMS and there.gamma in USUAL_GAMMAS
            if survey[there].beats(survey[here], 0 if is_usual else 1, by_min_gains):
                here = there
                moves.insert(0, moves.pop(moves.index(move)))
                break
        else:
            return here
