"""The third step of a fit: the machine, whole, in cells or on a basis, and left-out values."""

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier

from .._calibration import log_probabilities
from .._utils.arrays import Floats
from .._utils.leave_out import LeaveOut
from .._utils.recording import recorded_warnings
from ..cells import CellwiseClassifier, CellwiseRegressor
from ..losses import Loss, SquaredError
from .choosing import Choice, FoldChoice
from .reading import EncodedRows, Goal

EXACT_ROWS = 30_000
# Larger cells predict better but cost more for each row, so they shrink as the rows grow.
CELL_ROWS = (1500, 8000)
_CELL_WORK = 1.5e9
BASIS_ROWS = 400  # for the joint kernel; the linear part gets one more for each column
# Up to this many rows, left-out values cost little more than the fit.
_CHEAP_ROWS = 1500
# Under these ridges iterations crawl, so a fit is kept to sizes that can be factorised. Cells give
# way sooner, as they have more rows to get through and less accuracy to lose.
_STIFF_RIDGE, _STIFF_RIDGE_IN_CELLS = 3e-7, 2e-5
_STIFF_EXACT_ROWS = 6000


def _division(n_rows: int, ridge: float, loss: Loss) -> tuple[int | None, str]:
    """The size of the cells, if there are any, and the way to find left-out values."""
    if ridge < (_STIFF_RIDGE if n_rows <= EXACT_ROWS else _STIFF_RIDGE_IN_CELLS):
        return None if n_rows <= _STIFF_EXACT_ROWS else CELL_ROWS[0], "approx"
    # Squared error would factorise all rows of a small cell, which costs more than to iterate.
    fewest = CELL_ROWS[0] * (2 if type(loss) is SquaredError else 1)
    size = int(min(max(_CELL_WORK / n_rows, fewest), CELL_ROWS[1]))
    return size if n_rows > EXACT_ROWS else None, "local"


def fit_machine(
    rows: EncodedRows,
    goal: Goal,
    choice: Choice,
    folds: list[FoldChoice],
    n_jobs: int | None,
    verbose: bool,
    rng: np.random.Generator,
) -> tuple[BaseEstimator, Floats]:
    """The fitted estimator, and its left-out predictions or decision function."""
    n, (cell_size, loo) = len(rows.y), _division(len(rows.y), choice.ridge, goal.loss)
    estimator = choice.applied(goal.machine).set_params(loo=loo, verbose=verbose)
    rows = _with_every_class(rows, goal) if goal.has_classes else rows
    rows = rows._replace(y=rows.y + choice.shift) if choice.shift.any() else rows
    if cell_size:
        cells = CellwiseClassifier if goal.has_classes else CellwiseRegressor
        estimator = cells(estimator, cell_size, n_jobs, int(rng.integers(2**31 - 1)))
    values = _left_out(estimator, rows)
    # A few cells lose little by each learning the main effects, and a trial would cost as much.
    if cell_size and n >= 10 * cell_size:
        n_basis = BASIS_ROWS + int(np.count_nonzero(choice.linear_weight))
        in_basis = clone(estimator.estimator).set_params(n_basis=n_basis, random_state=0)
        if _beats_cells(in_basis, rows, goal, values, rng):
            estimator, values = in_basis, _left_out(in_basis, rows)
    if folds:  # the scales have seen the rows, which flatters those values
        unseen = values.copy()
        for fold in folds:
            unseen[fold.rows] = _under_other_scales(estimator, rows, fold)
        # Scales that a warm start has kept may suit the rows far worse than the folds' do.
        values = max(unseen, values, key=lambda each: _error(rows, goal, each))
    return estimator, values[:n]


def _left_out(estimator: BaseEstimator, rows: EncodedRows) -> Floats:
    estimator.fit(rows.X, rows.y, rows.weight, groups=rows.leave_out)
    is_scored = is_classifier(estimator)
    return (estimator.loo_decision_function_ if is_scored else estimator.loo_prediction_).copy()


def _error(rows: EncodedRows, goal: Goal, values: Floats) -> float:
    """The cost of left-out predictions, or the log loss of left-out scores."""
    weight = rows.weight * rows.leave_out.like_new_rows(len(values))
    if goal.class_weight is None:
        return float(np.sum(weight @ goal.loss.value(rows.y, goal.loss._link.to_raw(values))))
    labels = rows.codes[:, 0]
    chances = log_probabilities(values)[np.arange(len(labels)), labels]
    return float(-(weight * goal.class_weight[labels]) @ chances)


def _beats_cells(
    basis: BaseEstimator, rows: EncodedRows, goal: Goal, in_cells: Floats, rng: np.random.Generator
) -> bool:
    """Whether a basis has less left-out error already on a sample, and so surely on all rows."""
    n_outputs = goal.codes.shape[1] if goal.class_weight is None else len(goal.class_weight)
    if not goal.loss.differentiable or n_outputs > 3 or basis.n_basis > 4 * BASIS_ROWS:
        return False
    # It shares the main effects among all rows, which pays only if y is mostly noise.
    constant = np.broadcast_to(np.average(in_cells, axis=0, weights=rows.weight), in_cells.shape)
    if 2 * _error(rows, goal, in_cells) <= _error(rows, goal, constant):
        return False
    is_kept = rng.permutation(len(rows.y)) < EXACT_ROWS
    if goal.has_classes:
        is_kept[np.unique(rows.y, return_index=True)[1]] = True
    pilot = rows.take(kept := is_kept.nonzero()[0])
    with recorded_warnings():
        return _error(pilot, goal, _left_out(basis, pilot)) < _error(pilot, goal, in_cells[kept])


def _under_other_scales(fitted: BaseEstimator, rows: EncodedRows, fold: FoldChoice) -> Floats:
    """The left-out values of a fold's rows, under the scales that were learnt without them."""
    estimator, y, rest = clone(fitted), rows.y, rows.weight.copy()
    machine = getattr(estimator, "estimator", estimator)
    machine.set_params(verbose=False, **fold.choice.parameters)
    rest[fold.rows] = 0.0
    can_fit_rest = len(np.unique(y[rest > 0])) > 1
    with recorded_warnings():  # only the final fit's concern the caller
        if rows.leave_out.kind == "groups" and len(y) > _CHEAP_ROWS and can_fit_rest:
            # Leaving the whole fold out is a little pessimistic, and needs no factorisation.
            machine.set_params(loo=None)
            has_sigmoid = is_classifier(estimator) and rows.leave_out.take(rest > 0).n_parts(0) > 1
            estimator.fit(rows.X, y, rest, groups=rows.leave_out if has_sigmoid else LeaveOut())
            answer = estimator.decision_function if is_classifier(estimator) else estimator.predict
            return answer(rows.X[fold.rows])
        return _left_out(estimator, rows)[fold.rows]


def _with_every_class(rows: EncodedRows, goal: Goal) -> EncodedRows:
    """Add a row without weight for each class that has no other, so that the machine knows it."""
    if not len(absent := np.setdiff1d(goal.y, rows.y)):
        return rows
    n = len(rows.y)
    rows = rows.take(np.r_[np.arange(n), np.zeros(len(absent), np.int64)])
    rows.y[n:], rows.weight[n:] = absent, 0.0
    return rows
