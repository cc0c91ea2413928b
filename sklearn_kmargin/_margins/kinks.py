"""Leave-one-out values where the cost has a kink, or bends nearly as sharply.

The one-step formula lets the rows on the kink absorb any change, and no other row. That fails if
they are few, or pin down every direction of the model. A second step, with the kink spread over
the rows near it, errs in other ways. If the two disagree, rows are refitted, the most doubtful
first, while a budget of work lasts. Any that are left over get the second step's value.
"""

import math

import numpy as np

from .._solvers import Problem, Settings, Solution, slopes
from .._utils.arrays import Floats, Indices, Mask, chunks
from .._utils.progress import silent
from .centring import definite_form
from .neighbourhoods import greatest
from .one_step import CHEAP_ROWS, flexibility, leverages_for
from .refits import solved_values
from .removals import Removals

# Refits of a problem this small cost no more than finding out whether it needs them.
_SMALL_PROBLEM = 256
# A step is erratic if it rests on fewer curved rows than this, unless they are a third of all.
_FEW_CURVED = 64
# The kink is spread until half as many rows again are curved, and at least this many more.
_LEAST_JOINING = 8
# Shares of a typical residual: by which the two steps may differ, and by which an erratic step
# may move the values, before rows are refitted.
_DISAGREEMENT, _ERRATIC_MOVE = 0.1, 0.02
# One move whose square is this share of all squared residuals has most likely overshot.
_OUTSIZE = 0.05
# The budget of the homotopy, in multiplications.
_LEAST_WORK, _WORK_PER_ROW = 3e8, 3e5
# Rows that it cannot follow go to the solver: this many, or as many as have this many entries.
_MOST_SOLVES, _SOLVED_ENTRIES = 128, 2_000_000
# A refit moves only the rows near the kink: the free ones, and at least this many on each side.
_NEAR_ROWS, _BATCH_ROWS = 128, 256


def stepped_values(
    problem: Problem, solution: Solution, leverage: Floats, movable: Mask, settings: Settings
) -> Floats:
    """The values of one Newton step with this `leverage`, mended where it cannot be trusted."""
    coef, box = solution.coef, problem.box
    values = solution.fitted - coef * leverage
    is_bounded = box is not None and box.is_bounded
    if (problem.loss.differentiable and not is_bounded) or not (solution.is_regular and coef.any()):
        return values
    ridge = flexibility(problem, solution, settings.tol)
    curved = np.isfinite(ridge)
    n_curved = np.count_nonzero(curved)
    is_erratic = n_curved < min(_FEW_CURVED, len(coef) / 3)
    moves = np.abs(coef * leverage)
    overshoots = moves.max() ** 2 > _OUTSIZE * np.sum((problem.y - values) ** 2)
    is_smooth = problem.loss.differentiable and not (is_erratic or overshoots)
    if is_smooth and np.median((leverage - ridge)[curved]) < 0:  # the ridges bear most of a change
        return values
    if n_curved > CHEAP_ROWS and problem.gram.features is None:
        return values

    def softly() -> Floats:
        soft = _softened(problem, solution, ridge)
        return solution.fitted - coef * leverages_for(problem, coef, soft, settings, CHEAP_ROWS)

    if box is not None and len(coef) <= _SMALL_PROBLEM:
        rows, second = movable.nonzero()[0], None
    else:
        second = softly()
        doubt = np.abs(second - values) * movable
        typical = min(_rms(problem, problem.y - second), float(np.std(solution.fitted)))
        is_doubtful = _rms(problem, doubt) > _DISAGREEMENT * typical or (
            is_erratic and _rms(problem, second - solution.fitted) > _ERRATIC_MOVE * typical
        )
        # With no curved row, every removal moves the intercept in a way that no step foresees.
        if n_curved and not (is_doubtful or overshoots):
            return values
        rows = movable.nonzero()[0]
        rows = rows[np.argsort(-(doubt + moves)[rows], kind="stable")]

    refitted = _refitted(problem, solution, rows, settings)
    if (is_left := np.isnan(refitted)).any():
        refitted[is_left] = (softly() if second is None else second)[rows[is_left]]
    values[rows] = refitted
    return values


def _rms(problem: Problem, values: Floats) -> float:
    return math.sqrt(np.average(values**2, weights=problem.weight))


def _softened(problem: Problem, solution: Solution, ridge: Floats) -> Floats:
    """Each row's ridge from the secant of the slope, over a window that more rows reach into.

    Given many rows, the width makes no difference: more rows are curved, and each is less so.
    """
    coef = solution.coef
    # A bound that is far beyond all coefficients says nothing about what a row would absorb.
    most = 4 * np.abs(coef[coef != 0]).mean()

    def secant(width: float) -> Floats:
        low, high = problem.coef_range(solution.fitted, width)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * width / np.fmin(high - low, most).clip(min=0)

    n_at_kink = int(np.count_nonzero(np.isfinite(ridge) if problem.box else ridge == 0))
    n_joining = min(max(n_at_kink // 2, _LEAST_JOINING), max(1, (len(coef) - n_at_kink) // 2))
    narrow, wide = 1e-9 * problem.scale, 4 * problem.scale
    for _ in range(10):
        width = math.sqrt(narrow * wide)
        if np.count_nonzero(secant(width) < ridge / 2) < n_joining:
            narrow = width
        else:
            wide = width
    return secant(wide)


def _refitted(problem: Problem, solution: Solution, rows: Indices, settings: Settings) -> Floats:
    """The values of as many of `rows` as the budget allows, first to last; then NaN."""
    values = np.full(len(rows), np.nan)
    if problem.box is not None:
        values = solution.fitted[rows] + _changes(problem, solution, rows, settings.tol)
    left = np.isnan(values).nonzero()[0][
        : min(_MOST_SOLVES, _SOLVED_ENTRIES // len(problem.y) ** 2)
    ]
    values[left], _ = solved_values(problem, solution, rows[left], settings, silent)
    return values


def _changes(problem: Problem, solution: Solution, rows: Indices, tol: float) -> Floats:
    box, coef, changes = problem.box, solution.coef, np.full(len(rows), np.nan)
    assert box is not None
    gradient = box.target - box.ridge * coef - solution.fitted
    rise, fall = slopes(box, coef, gradient, problem.rows)[0]
    # A fit that stopped at tol is the very optimum for targets that differ by that much.
    gradient -= np.maximum(rise, 0) + np.minimum(fall, 0)
    n_free = int(np.count_nonzero(is_free := rise == fall))
    count = n_free + max(_NEAR_ROWS, n_free)
    near = np.union1d(*(greatest(np.where(is_free, np.inf, s), count) for s in (rise, -fall)))
    gram = definite_form(problem.gram, problem.fit_intercept)
    budget = max(_LEAST_WORK, _WORK_PER_ROW * len(coef))
    for part in chunks(len(rows), _BATCH_ROWS):
        members = np.union1d(near, rows[part])
        if len(members) > 2 * CHEAP_ROWS or len(members) ** 2 * (20 + n_free / 4) > budget:
            break
        removals = Removals(
            gram.take(members),
            box.take(members),
            coef[members],
            gradient[members],
            problem.fit_intercept,
            max(tol, 1e-8 * problem.scale),
        )
        positions = members.searchsorted(rows[part])
        changes[part] = removals.changes(positions, budget=budget)
        budget -= removals.work
    return changes
