"""Fits of the machines that are set by nu, in LIBSVM's scaling.

Each solution is also that of an ordinary hinge or tube, and is read as one. Only the leave-one-out
rates do not carry over, since a refit at the same nu moves the margin.
"""

import math
from dataclasses import replace

import numpy as np

from .._solvers import Solutions, Stack, StackPath
from .._solvers.nu import MarginSearch, TubeSearch
from .._solvers.one_class import solve_one_class
from .._utils.arrays import Floats, largest
from .._utils.checks import Note
from .._utils.parallel import run_each
from .._utils.progress import progress
from ..losses import EpsilonInsensitive, Hinge
from .fit import Fit, fit_model
from .layout import pair_tables
from .readout import ClassReadout
from .training import Training

# Up to this many rows, a fit goes on past tol toward the optimum itself.
_SMALL_FIT = 1000


def read_fit(training: Training, solutions: Solutions) -> Fit:
    class Solved(StackPath):
        def solve(self, *arguments: object, **options: object) -> Solutions:
            return solutions

    return fit_model(training, solutions.stack.lam, Solved())


def fit_nu_classes(training: Training, nu: float) -> tuple[Fit, Floats]:
    """The fit of a problem with the hinge loss, and the lam that gives it, for each pair."""
    stack, is_exact = training.stack(1.0), training.gram.size <= _SMALL_FIT
    _check_feasible(training, stack, nu)
    solutions, margins, reached = Solutions.unsolved(stack), *np.empty((2, len(stack)))
    is_alone = len(stack) == 1
    unit, total = ("rounds", None) if is_alone else ("pairs", len(stack))
    with progress(training.options.verbose, "fit", unit, total) as tick:
        settings = training.settings._replace(tick=tick) if is_alone else training.settings

        def solve_pair(index: int) -> None:
            pair = stack.problem(index)
            search = MarginSearch(pair.gram, pair.y, pair.weight, nu, settings, is_exact)
            found, margin, reached[index] = search.run()
            found.coef, found.fitted = found.coef / margin, found.fitted / margin
            found.intercept, found.violation = found.intercept / margin, found.violation / margin
            solutions[index], margins[index] = found, margin
            if not is_alone:
                tick()

        # Most of a search's solves are on few rows, where threads would only queue for Python.
        run_each(solve_pair, range(len(stack)), n_rows=stack.lengths.max() / 8)
    solutions.stack = replace(stack, weight=stack.weight / stack.spread(margins))
    fit = read_fit(training, solutions)
    return replace(
        fit, notes=fit.notes + _no_margin_notes(nu, reached[solutions.is_regular])
    ), margins


def _check_feasible(training: Training, stack: Stack, nu: float) -> None:
    """Each class of a pair must be able to carry half of the total."""
    positive, negative = (stack.sums(stack.weight * (stack.y == sign)) for sign in (1, -1))
    limits = 2 * np.minimum(positive, negative) / (positive + negative) * (1 + 1e-13)
    if nu <= (limit := limits.min()):
        return
    readout = training.targets.readout
    assert isinstance(readout, ClassReadout)
    output, labels = training.targets.subproblems.outputs[limits.argmin()], readout.classes.tolist()
    first, second = (labels[side[output]] for side in pair_tables(len(labels))[:2])
    digit = 10.0 ** (math.floor(math.log10(limit)) - 3)
    raise ValueError(
        f"The specified nu is infeasible: nu={nu:g}, but the largest feasible one is "
        f"{math.floor(limit / digit) * digit:.4g}, twice the lighter class's share of the classes "
        f'{first!r} and {second!r}. Lower nu, or use class_weight="balanced", which allows any.'
    )


def _no_margin_notes(nu: float, reached: Floats) -> list[Note]:
    if (most := reached.max(initial=0)) <= nu * (1 + 1e-9):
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
    centre = float(np.median(stack.y))
    with progress(training.options.verbose, "fit", "rounds") as tick:
        settings, is_exact = training.settings._replace(tick=tick), len(stack.y) <= _SMALL_FIT
        search = TubeSearch(stack.gram, stack.y - centre, stack.cost_weight, nu, settings, is_exact)
        found, epsilon, _ = search.run()
    found.intercept, found.fitted = found.intercept + centre, found.fitted + centre
    training = replace(
        training, targets=replace(training.targets, loss=EpsilonInsensitive(epsilon))
    )
    solutions = Solutions.unsolved(training.stack(lam))
    solutions[0] = found
    return read_fit(training, solutions)


class _OneClassSolutions(Solutions):
    def relative_gaps(self) -> Floats:
        """The objective has a term in the offset, which no row's cost holds."""
        weight, coef, fitted = self.stack.weight, self.coef, self.fitted
        gap = weight @ np.maximum(-fitted, 0) + coef @ fitted
        half_norm = coef @ (fitted - self.intercept) / 2
        # Where f vanishes so does the objective, and the gap is set against the kernel's size.
        size = half_norm if not _vanishes(self) else coef.sum() ** 2 * self.stack.gram.largest_entry
        return np.array([abs(gap / size) if size else 0.0])


def _vanishes(solutions: Solutions) -> bool:
    """Whether f cannot be told from zero."""
    size = largest(solutions.fitted - solutions.intercept)
    return bool(solutions.is_regular[0] and size <= 10 * solutions.violation[0])


def fit_one_class(training: Training, nu: float) -> Fit:
    """The fit of a problem that was prepared with targets of 1 and no intercept.

    Its cost is how far a row lies outside the boundary: the hinge, with a margin of zero.
    """
    stack = training.stack(1.0)
    # Scores grow with nu, the weights and the kernel. At extremes of these, tol goes with them.
    most = nu * float(stack.weight.sum()) * stack.gram.largest_entry or 1.0
    tol = training.options.tol * max(min(1.0, most), 1e-6 * most)
    with progress(training.options.verbose, "fit", "rounds") as tick:
        settings = training.settings._replace(tol=tol, tick=tick)
        found = solve_one_class(stack.gram, stack.weight, nu, settings, len(stack.y) <= _SMALL_FIT)
    # Rows on the boundary are put just inside it, or rounding would decide what they are.
    scale = largest(found.fitted - found.intercept) or most
    lift = 1e-10 * scale - found.fitted[found.coef < stack.weight].min(initial=0.0)
    found.intercept, found.fitted = found.intercept + lift, found.fitted + lift

    targets = replace(training.targets, loss=Hinge(shift=1), scale=scale, centre=0.0)
    training = replace(training, targets=targets, tol=tol)
    solutions = _OneClassSolutions.unsolved(training.stack(1.0))
    solutions[0] = found
    fit = read_fit(training, solutions)
    return replace(fit, notes=[*fit.notes, _NO_BOUNDARY]) if _vanishes(solutions) else fit


_NO_BOUNDARY: Note = (
    "With this kernel and nu the rows surround the origin, from which a one-class machine tries to "
    'separate them, so all scores are about zero and predictions mean nothing. Use kernel="rbf", '
    "or do not centre the features.",
    UserWarning,
)
