"""The second step of a fit: from encoded rows to the machine's settings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._calibration import log_probabilities
from .._estimators.access import held_notes
from .._table import TableEncoder
from .._tuning import N_FOLDS, Sample, Scales, Tuned, deal, local_rows, tune
from .._utils.arrays import Floats, Indices
from .._utils.leave_out import LeaveOut
from .._utils.progress import Tick
from ..losses import HardMargin, Hinge, LogLoss, Loss, SquaredError
from ..losses._links import Link
from .costs import WILD_SHARE, bulk_of, shifted_costs, spread_of, tamed, view_of_cost
from .reading import EncodedRows, Goal

# The parts of the rows on which lam is searched for a cost that the tuning does not stand in for.
_TRIAL_PARTS, _TRIAL_ROWS = 3, 800
_LAM_RATIO, _MOST_STEPS = 3.0, 8
# A smaller lam makes the fit slower and less sure, so it must lower the cost by this share.
_LEAST_GAIN = 2e-3
# Values of lam per unit of the ridge, which for squared error is 2. Classes get three times that:
# the tuning counts shrinkage as an error, but calibration will undo it. Log loss has about a tenth
# of the square's curvature.
_CLASS_LAM, _LOG_LOSS_LAM = 6.0, 0.6


class Choice(NamedTuple):
    kernel: str
    gamma: Floats
    linear_weight: Floats
    lam: float
    tol: float
    ridge: float  # of the tuning, for rows of the usual weight; it tells how stiff the fit is
    shift: Floats  # added to the targets, so that a quantile keeps its level on new rows
    median_weight: float  # of the rows for which lam was chosen

    def for_weights(self, weight: Floats) -> "Choice":
        """lam is weighed against the rows' weights, so it follows their unit."""
        median = float(np.median(weight))
        return self._replace(lam=self.lam * (median / self.median_weight), median_weight=median)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(zip(self._fields[:5], self, strict=False))

    def applied(self, machine: BaseEstimator) -> BaseEstimator:
        return clone(machine).set_params(**self.parameters)


class FoldChoice(NamedTuple):
    """Some rows, and settings whose scales were learnt without them."""

    rows: Indices
    choice: Choice


def choose(
    rows: EncodedRows,
    goal: Goal,
    encoder: TableEncoder,
    kernel: str | None,
    rng: np.random.Generator,
    tick: Tick,
) -> tuple[Choice, list[FoldChoice]]:
    """The settings and, where few rows had to teach many scales, those of each fold."""
    weight, median_weight = _tuning_weight(rows, goal), float(np.median(rows.weight))
    live = weight.nonzero()[0]
    rows, usual_weight = rows if weight.all() else rows.take(live), weight[live].mean()
    sample = sample_of(rows, weight[live] / usual_weight, goal.has_classes, encoder)
    tuned = tune(sample, kernel, rng, tick)
    lam_per_ridge, is_settled = _CLASS_LAM if goal.has_classes else 2.0, _suits_ridge(goal.loss)
    if isinstance(goal.loss, LogLoss):
        lam_per_ridge, is_settled = _LOG_LOSS_LAM, True
    elif goal.loss._link is Link.LOG:
        mean = np.average(rows.codes, axis=0, weights=rows.weight)
        lam_per_ridge = float(np.exp(np.log(goal.loss.curvature(mean, np.log(mean))).mean()))
    elif not (is_settled or goal.has_classes) and tuned.residuals.any():
        tuned, lam_per_ridge = _tuned_for_cost(sample, rows, goal.loss, tuned, kernel, rng, tick)

    # A solution need be no more precise than the targets, unless it must tell who is at a kink.
    loosest = 1e-2 if is_settled and goal.loss.differentiable else 1e-3
    tol = float(np.clip(0.03 * np.sqrt(np.mean(tuned.residuals**2)), 1e-6, loosest))
    lam = float(lam_per_ridge * tuned.ridge * usual_weight)
    choice = Choice(tuned.kernel, *tuned.scales, lam, tol, tuned.ridge, np.zeros(()), median_weight)
    if not is_settled:
        choice = _with_best_lam(choice, goal, _trials(rows, sample, tuned.scales, rng), rng)
        tick(f"lam={choice.lam:.3g}")
    folds = tuned.renumbered(live).folds
    return choice, [FoldChoice(own, choice._replace(**scales._asdict())) for own, scales in folds]


def _suits_ridge(loss: Loss) -> bool:
    """Whether the tuning's ridge suits this cost as it is."""
    if type(loss) is Hinge:
        return loss.get_params() == Hinge(power=2).get_params()
    return type(loss) in (SquaredError, HardMargin)


def _tuning_weight(rows: EncodedRows, goal: Goal) -> Floats:
    # A heap of copies must not become all that the tuning cares about.
    weight = np.minimum(rows.weight, np.quantile(rows.weight, 0.98, method="lower"))
    return weight if goal.class_weight is None else weight * goal.class_weight[rows.codes[:, 0]]


def sample_of(
    rows: EncodedRows, weight: Floats, has_classes: bool, encoder: TableEncoder
) -> Sample:
    joint, linear = encoder.joint_groups_, encoder.linear_groups_
    n_joint, is_linear = joint.max() + 1, linear >= 0
    kinds = np.zeros(n_joint + linear.max() + 1, np.int64)
    linear = np.where(is_linear, n_joint + linear, -1)
    names = encoder.column_kinds_[is_linear]
    kinds[linear[is_linear]] = 1 + np.unique(names, return_inverse=True)[1]
    Y = rows.standardised
    return Sample(rows.X, Y, weight, has_classes, joint, linear, kinds, rows.leave_out)


def _tuned_for_cost(
    sample: Sample, rows: EncodedRows, loss: Loss, first: Tuned, *how: Any
) -> tuple[Tuned, float]:
    """A second tuning, on what this cost sees of the first one's residuals; and lam per ridge."""
    used, bulk = first.rows, bulk_of(loss, rows.codes)
    fitted = bulk[used] - spread_of(bulk) * first.residuals
    view = view_of_cost(loss, rows.codes[used], fitted, first.residuals, spread_of(bulk))
    Y = sample.Y.copy()
    Y[used] += view.residuals - first.residuals
    if sample.leave_out.kind == "time":  # the earliest rows have no residuals, but are needed
        slopes = np.zeros((len(Y), view.slopes.shape[1]))
        slopes[used] = view.slopes - view.slopes.mean(axis=0)
        return tune(sample._replace(Y=np.hstack([Y, slopes])), *how), view.lam_per_ridge
    second = tune(sample.take(used)._replace(Y=np.hstack([Y[used], view.slopes])), *how)
    return second.renumbered(used), view.lam_per_ridge


# ---- lam, for costs that are unlike least squares. ----


def _trials(
    rows: EncodedRows, sample: Sample, scales: Scales, rng: np.random.Generator
) -> list[EncodedRows]:
    """Neighbourhoods, unless groups or times are left out, which a neighbourhood might not mix."""
    if rows.leave_out.kind == "rows":
        parts = local_rows(sample, np.sqrt(scales.gamma), _TRIAL_ROWS, _TRIAL_PARTS, rng)
    else:
        some = rng.permutation(len(rows.y))[: _TRIAL_ROWS * _TRIAL_PARTS]
        parts = deal(some, _TRIAL_ROWS)
    trials = [rows.take(part) for part in parts]
    return [
        trial._replace(leave_out=LeaveOut()) if trial.leave_out.n_parts(2) < 2 else trial
        for trial in trials
    ]


def _with_best_lam(
    choice: Choice, goal: Goal, trials: list[EncodedRows], rng: np.random.Generator
) -> Choice:
    machine = choice.applied(goal.machine)
    if (factors := goal.class_weight) is not None:
        machine.set_params(loo="approx", class_weight=None)
        lam = _walk(
            lambda lam: sum(_log_loss(machine.set_params(lam=lam), t, factors) for t in trials),
            choice.lam,
        )
        return choice._replace(lam=lam)

    y = tamed(np.concatenate([trial.codes for trial in trials]), WILD_SHARE)
    weight, shifts = np.concatenate([trial.weight for trial in trials]), {}
    folds = [trial.leave_out.folds(len(trial.y), N_FOLDS, rng) for trial in trials]

    def cost(lam: float) -> float:
        machine.set_params(lam=lam)
        parts = [_held_out(machine, goal.loss, *each) for each in zip(trials, folds, strict=True)]
        shifts[lam], costs = shifted_costs(goal.loss, y, np.concatenate(parts), weight)
        # In a geometric mean the targets' units drop out.
        return float(np.exp(np.log(costs + 1e-300).mean()))

    lam = _walk(cost, choice.lam)
    return choice._replace(lam=lam, shift=shifts[lam].reshape(goal.y.shape[1:]))


def _log_loss(machine: BaseEstimator, rows: EncodedRows, class_weight: Floats) -> float:
    classes, labels = np.unique(rows.codes[:, 0], return_inverse=True)
    if len(classes) < 2:
        return 0.0
    weight = rows.weight * class_weight[rows.codes[:, 0]]
    with held_notes(machine):  # only the final fit's warnings concern the caller
        machine.fit(rows.X, labels, weight, rows.leave_out)
    chances = log_probabilities(machine.loo_decision_function_)[np.arange(len(labels)), labels]
    return float(-weight @ chances)


def _held_out(machine: BaseEstimator, loss: Loss, rows: EncodedRows, folds: Floats) -> Floats:
    """Raw values by real folds, since one step from the full fit says little at a kink."""
    raw = np.zeros(rows.codes.shape)
    for fold in np.unique(folds):
        rest, held = rows.take((folds != fold).nonzero()[0]), folds == fold
        if len(rest.y) and (loss._link is Link.IDENTITY or rest.codes.any(axis=0).all()):
            with held_notes(machine):
                machine.fit(rest.X, rest.y, rest.weight, LeaveOut())
            raw[held] = loss._link.to_raw(machine.predict(rows.X[held])).reshape(held.sum(), -1)
    return raw


def _walk(cost: Callable[[float], float], guess: float) -> float:
    """Step lam up while that lowers the cost, or else down."""
    lam, least = guess, cost(guess)
    for ratio, gain in ((_LAM_RATIO, 0.0), (1 / _LAM_RATIO, _LEAST_GAIN)):
        for _ in range(_MOST_STEPS):
            if not (found := cost(lam * ratio)) < least * (1 - gain):
                break
            lam, least = lam * ratio, found
        if lam != guess:
            break
    return lam
