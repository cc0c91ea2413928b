"""Fits of the machines that are set by nu, in LIBSVM's scaling.

Each solution is also that of an ordinary hinge or tube, and is read as one. Only the leave-one-out
rates do not carry over, since a refit at the same nu moves the margin.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._solvers import Solution, Solutions, Stack, solve
from .._solvers.dual.nu import solve_nu_batch, solve_nu_classes, solve_nu_targets, solve_one_class
from .._utils.arrays import Floats, Mask, largest
from .._utils.checks import Note
from .._utils.parallel import run_each
from .._utils.progress import progress
from ..losses import EpsilonInsensitive, Hinge
from .fit import Fit, read_fit
from .layout import pair_tables
from .readout import ClassReadout
from .training import Training


def fit_nu_classes(training: Training, nu: float) -> tuple[Fit, Floats]:
    """The fit of a problem with the hinge loss, and the lam that gives it, for each pair."""
    stack = training.stack(1.0)
    plain_weight = training.targets.sample_weight[training.targets.subproblems.rows]
    is_feasible, notes = _feasible_pairs(training, stack, plain_weight, nu)
    is_alone = len(stack) == 1
    unit, total = ("rounds", None) if is_alone else ("pairs", len(stack))
    with progress(training.options.verbose, "fit", unit, total) as tick:
        settings = training.settings._replace(tick=tick) if is_alone else training.settings
        solutions, lams = solve_nu_batch(stack, nu, settings)
        left = (np.isnan(lams) | ~is_feasible).nonzero()[0].tolist()
        for _ in range(len(stack) - len(left)):
            tick()

        def solve_pair(index: int) -> float:
            """Returns the nu that the solution has."""
            pair = stack.problem(index)
            weight = pair.weight if is_feasible[index] else plain_weight[stack.part(index)]
            found, lams[index] = solve_nu_classes(replace(pair, weight=weight), nu, settings)
            sizes = np.abs(found.coef) * lams[index]
            if not is_feasible[index]:
                found = solve(replace(pair, lam=lams[index]), settings)
            solutions[index] = found
            if not is_alone:
                tick()
            # Where no bound is met, the solution is that of every smaller nu too.
            return nu if (sizes < (1 - 1e-9) * weight).all() else float(sizes.sum() / weight.sum())

        reached = run_each(solve_pair, left, n_rows=stack.lengths.max() / 2)
    solutions.stack = replace(stack, weight=stack.weight / stack.spread(lams))
    fit = read_fit(training, solutions)
    return replace(
        fit, notes=notes + fit.notes + _no_margin_notes(nu, max(reached, default=nu))
    ), lams


def _feasible_pairs(
    training: Training, stack: Stack, plain_weight: Floats, nu: float
) -> tuple[Mask, list[Note]]:
    """The pairs in which each class can carry half of the total.

    scikit-learn ignores class weights here. So that its programs keep running, a nu that only the
    class weights make infeasible is not refused: it sets C without them.
    """
    targets, weighted = training.targets, _largest_nus(stack, stack.weight)
    if (is_feasible := nu <= weighted).all():
        return is_feasible, []
    accepted = np.maximum(weighted, _largest_nus(stack, plain_weight))
    limits = accepted if (is_refused := nu > accepted.min()) else weighted
    assert isinstance(targets.readout, ClassReadout)
    output, labels = targets.subproblems.outputs[limits.argmin()], targets.readout.classes.tolist()
    first, second = (labels[side[output]] for side in pair_tables(len(labels))[:2])
    digit = 10.0 ** (math.floor(math.log10(limits.min())) - 3)
    finding = (
        f"nu={nu:g}, but the largest feasible one is {limits.min() // digit * digit:.4g}, twice "
        f"the lighter class's share of the classes {first!r} and {second!r}. Lower nu, or use "
        'class_weight="balanced", which allows any.'
    )
    if is_refused:
        raise ValueError(f"The specified nu is infeasible: {finding}")
    message = (
        "The class weights make nu infeasible, so they multiply the C that nu gives without them, "
        f"and nu does not bound the margin errors: {finding}"
    )
    return is_feasible, [(message, UserWarning)]


def _largest_nus(stack: Stack, weight: Floats) -> Floats:
    positive, negative = (stack.sums(weight * (stack.y == sign)) for sign in (1, -1))
    return 2 * np.minimum(positive, negative) / (positive + negative) * (1 + 1e-13)


def _no_margin_notes(nu: float, most: float) -> list[Note]:
    if most <= nu * (1 + 1e-7):
        return []
    message = (
        f"The classes overlap too much for nu={nu:g}: its margin is zero, or too thin to find at "
        f"this tol. The model is that of the thinnest margin found, which has nu={most:.4g}. "
        "Raise nu above that, or use a kernel that separates the classes better."
    )
    return [(message, UserWarning)]


def fit_nu_targets(training: Training, nu: float, lam: float) -> Fit:
    """The fit of a regression with the tube that nu calls for."""
    stack = training.stack(lam)
    with progress(training.options.verbose, "fit", "rounds") as tick:
        settings = training.settings._replace(tick=tick)
        found, gap, epsilon, _ = solve_nu_targets(stack.problem(0), nu, settings)
    if found.is_regular and (np.abs(found.coef) < stack.cost_weight).all():
        epsilon = max(epsilon, largest(stack.y - found.fitted))  # no row is meant to lie outside
    targets = replace(training.targets, loss=EpsilonInsensitive(epsilon))
    return _read_one(replace(training, targets=targets), lam, found, gap)


def fit_one_class(training: Training, nu: float) -> Fit:
    """The fit of a problem that was prepared with targets of 1 and no intercept.

    Its cost is how far a row lies outside the boundary: the hinge, with a margin of zero.
    """
    stack = training.stack(1.0)
    with progress(training.options.verbose, "fit", "rounds") as tick:
        settings = training.settings._replace(tick=tick)
        (found, _, scale, tol), vanishes = solve_one_class(stack.gram, stack.weight, nu, settings)
    # Rows on the boundary are put just inside it, or rounding would decide what they are. A share
    # of tol is far more than rounding them to float32 moves their scores.
    inliers = (found.coef < stack.weight) | vanishes
    lift = max(5e-10 * scale, tol / 20) - found.fitted[inliers].min(initial=0.0)
    found.intercept, found.fitted = found.intercept + lift, found.fitted + lift

    targets = replace(training.targets, loss=Hinge(shift=1), scale=scale, centre=0.0)
    training = replace(training, targets=targets, tol=tol)
    gap = stack.weight @ np.maximum(-found.fitted, 0) + found.coef @ found.fitted
    fit = _read_one(training, 1.0, found, float(gap / (found.coef.sum() * scale / 2)))
    return replace(fit, notes=[*fit.notes, _NO_BOUNDARY]) if vanishes else fit


@dataclass
class _KnownGap(Solutions):
    """The objective has a term in nu that no row's cost holds, so its gap is worked out apart."""

    gap: float = 0.0

    def relative_gaps(self) -> Floats:
        return np.array([abs(self.gap)])


def _read_one(training: Training, lam: float, found: Solution, gap: float) -> Fit:
    solutions = _KnownGap.unsolved(training.stack(lam))
    assert isinstance(solutions, _KnownGap)
    solutions[0], solutions.gap = found, gap
    return read_fit(training, solutions)


_NO_BOUNDARY: Note = (
    "With this kernel and nu the rows surround the origin, from which a one-class machine tries to "
    'separate them, so all scores are about zero and predictions mean nothing. Use kernel="rbf", '
    "or do not centre the features.",
    UserWarning,
)
