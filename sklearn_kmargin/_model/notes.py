"""Warnings about a fit, each with its likely cause."""

from sklearn.exceptions import ConvergenceWarning

from .._solvers import Solutions, Stop
from .._utils.arrays import Floats
from .._utils.checks import Note
from ..losses import Loss

_CAUSES = {
    Stop.MAX_ITER: "It reached max_iter; raise that, or leave it at its default.",
    Stop.STALLED: (
        "It stopped making progress, most likely because the problem is badly conditioned: "
        "scale the features, raise lam (lower C), or raise tol."
    ),
    Stop.ROUNDING: (
        "Rounding errors in float64 are larger than tol at this scale: scale the features, "
        "raise lam (lower C), or raise tol."
    ),
}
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
        message = (
            f"The solver did not reach tol={tol:g}: the optimality conditions are violated by "
            f"{solved[worst].violation * tol / tol_in_y:.2g}, and the relative duality gap is "
            f"{gaps[worst]:.2g}. {_CAUSES[solved[worst].stop]}"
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
