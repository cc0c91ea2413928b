"""Warnings about a fit, each with its likely cause."""

from sklearn.exceptions import ConvergenceWarning

from .._solvers import Problem, Solution, Solutions, Stop, gap_limit
from .._utils.arrays import Floats
from .._utils.checks import Note
from ..losses import Loss

IN_SAMPLE: Note = (
    "The kernel is not positive definite, so the probabilities were fitted to training "
    "values and may be too confident. CalibratedClassifierCV uses held-out values.",
    UserWarning,
)


def solver_notes(solutions: Solutions, gaps: Floats, tol: float, tol_in_y: float) -> list[Note]:
    notes: list[Note] = []
    solved = solutions.unbatched
    if unfinished := [i for i, solution in solved.items() if solution.stop is not Stop.CONVERGED]:
        worst = max(unfinished, key=lambda i: (solved[i].violation, i))
        violation = solved[worst].violation * tol / tol_in_y
        if violation > tol:
            finding = f"the optimality conditions are violated by {violation:.2g}"
        else:
            finding = "the optimality conditions could not be confirmed to that precision"
        cause = _cause(solutions.stack.problem(worst), solved[worst], tol_in_y)
        message = (
            f"The solver did not reach tol={tol:g}: {finding}, and the relative duality gap is "
            f"{gaps[worst]:.2g}. {cause}"
        )
        notes.append((message, ConvergenceWarning))
    elif (gap := gaps[solutions.is_regular].max(initial=0)) > gap_limit(tol):
        message = (
            f"The optimality conditions hold to tol={tol:g}, but the relative duality gap is "
            f"still {gap:.2g}: the objective is tiny beside the cost of errors of that size, and "
            "rounding or max_iter kept the solver from going further. Scale the features, raise "
            "lam (lower C), or raise max_iter if you set it."
        )
        notes.append((message, ConvergenceWarning))
    if shift := max((solution.shift for solution in solved.values()), default=0):
        message = (
            "The kernel is not positive definite, and the cost has no minimum with it. It was "
            f"fitted with {shift:.3g} added to the kernel's diagonal; support vectors need not "
            "be margin errors."
        )
        notes.append((message, UserWarning))
    return notes


def _cause(problem: Problem, solution: Solution, tol: float) -> str:
    """Why a solver stopped short, and the cure."""
    if solution.stop is Stop.MAX_ITER:
        return "It reached max_iter; raise that, or leave it at its default."
    cure = "scale the features, raise lam (lower C), or raise tol."
    if problem.magnification is not None:
        cure = f"a few rows are far larger than the rest, so look for outliers in X, or {cure}"
    # A solver that never got going has no coefficients to measure the rounding by.
    coef = solution.coef if solution.coef.any() else problem.cost_weight
    if solution.stop is Stop.ROUNDING or problem.rounding(coef) > tol:
        return (
            "Rounding errors in float64 are larger than tol at this scale, where kernel values "
            f"reach {problem.largest_entry:.2g}: {cure}"
        )
    return (
        f"It stopped making progress, most likely because the problem is badly conditioned: {cure}"
    )


def refit_notes(n_failed: int, tol: float) -> list[Note]:
    message = f"{n_failed} leave-one-out refits did not reach tol={tol:g}."
    return [(message, ConvergenceWarning)] if n_failed else []


def tube_width(loss: Loss) -> float:
    return float(min(getattr(term, "epsilon", 0.0) for term, _ in loss._terms()))


def tube_notes(solutions: Solutions) -> list[Note]:
    if solutions.coef.any() or not (epsilon := tube_width(solutions.stack.loss)):
        return []
    message = (
        f"Every target lies inside the tube of half-width epsilon={epsilon:g}, so the "
        "model is a constant. Lower epsilon, which is in the units of y."
    )
    return [(message, UserWarning)]
