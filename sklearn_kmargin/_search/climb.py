"""The walk to the best predictions: find the way on samples of the rows, then confirm on all.

A fit on a third of the rows costs about a ninth, and its best setting is seldom more than a step
from that of all rows. So most candidates are tried on the smallest sample, and each larger one
only checks the steps around the last winner.
"""

import math
from collections.abc import Sequence

from .engine import Engine
from .judges import Judge, SquaredLoss
from .lattice import USUAL_GAMMAS, USUAL_LAMS, Lattice, Point, Survey
from .steps import machine_of

_GROWTH = 3
_FEWEST_ROWS = 300
# Up to this many rows a looser tolerance saves nothing, as the solver finishes exactly.
_EXACT_ROWS = 1000
# The solver's errors may be this share of the residuals without changing which candidate wins.
_LOOSENESS = 0.02

# The score is often flat, or has a second peak, so the first sample is scanned coarsely.
_SCAN = [Point(lam, gamma) for gamma in (-4, -2, 0, 2, 4) for lam in (0, -4)]
_LAM_SCAN = [Point(lam) for lam in (4, 2, 0, -2, -4)]
# A wider kernel needs a smaller lam, so good scores lie along a ridge, which these moves follow.
_TO_MORE_DETAIL = [Point(1, 1), Point(-1, 0), Point(0, 1)]
_TO_LESS_DETAIL = [Point(-1, -1), Point(1, 0), Point(0, -1)]
_MOVES = [*_TO_MORE_DETAIL, *_TO_LESS_DETAIL]
_TUBE_MOVES = [Point(tube=1), Point(lam=-1, tube=1), Point(tube=-1)]


def sample_sizes(n_rows: int) -> list[int]:
    """Ascending, and ending with all rows."""
    sizes = [n_rows]
    while sizes[0] >= _GROWTH * _FEWEST_ROWS:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def climb(lattice: Lattice, engine: Engine, judge: Judge) -> Survey:
    """The survey of all rows by `judge`.

    The way there is found by the squared loss, which has a slope where accuracy has steps.
    """
    is_guide = isinstance(judge, SquaredLoss)
    guide = judge if is_guide else SquaredLoss(engine.holds_out, is_local=True)
    sizes, here, tol = sample_sizes(engine.n_rows), None, None
    for size in sizes if is_guide or len(sizes) == 1 else sizes[:-1]:
        survey = Survey(lattice, engine.sample(size), guide, tol if size > _EXACT_ROWS else None)
        if here is None:
            here = _explore(survey)
            spread = _spread(survey)
        else:
            here = _refine(survey, here, is_last=size == engine.n_rows)
        tol = None if here is None else _loose_tol(survey, here, spread)
    if not is_guide:
        survey = Survey(lattice, engine, judge, tol if engine.n_rows > _EXACT_ROWS else None)
        if here is None:
            _explore(survey)
        else:
            _ascend(survey, here, [*_MOVES, *_TUBE_MOVES])
    if survey.best() is None:
        survey.visit(Point(lam) for lam in USUAL_LAMS)
    return survey


def _explore(survey: Survey) -> Point | None:
    """From no knowledge."""
    survey.visit([*_LAM_SCAN, *_SCAN] if Point(gamma=1) not in survey.lattice else _SCAN)
    if (here := survey.best()) is None:
        return None
    here = _ascend(survey, here, [*(Point().moved(move, 2) for move in _MOVES), *_TUBE_MOVES])
    return _ascend(survey, here, [*_MOVES, *_TUBE_MOVES])


def _refine(survey: Survey, here: Point, is_last: bool) -> Point | None:
    """From the winner on fewer rows."""
    moves = [*_TO_MORE_DETAIL] if is_last else [*_MOVES]
    here = _ascend(survey, here, [*moves, *(_TUBE_MOVES if here.tube or not is_last else ())])
    return survey.best()


def _ascend(survey: Survey, here: Point, moves: Sequence[Point]) -> Point:
    """Take the first move that gains, the last successful one first, until none does."""
    moves = list(moves)
    while True:
        for move in moves:
            there = here.moved(move)
            is_usual = there.lam in USUAL_LAMS and there.gamma in USUAL_GAMMAS
            if survey[there].beats(survey[here], by_errors=0 if is_usual else 1):
                here = there
                moves.insert(0, moves.pop(moves.index(move)))
                break
        else:
            return here


def _spread(survey: Survey) -> float:
    """The loss of a poor candidate, which is about that of a constant."""
    return max((-survey[p].mean for p in survey.results if survey[p].mean < 0), default=math.inf)


def _loose_tol(survey: Survey, best: Point, spread: float) -> float | None:
    machine = machine_of(survey.lattice.grid.estimator)
    tol = _LOOSENESS * math.sqrt(min(-survey[best].mean / spread, 1.0))
    return tol if tol > machine.tol and machine.max_iter is None else None
