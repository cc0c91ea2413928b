"""A `Problem` goes in and a `Solution` comes out. `plan` says which method runs, and why."""

from .dual._smo import slopes, snap
from .gaps import gap_limit
from .least_squares import Flaw, solve_system
from .linear.systems import DenseSystem, LowRankSystem, factorise
from .optimality import is_optimal
from .plan import SOLVER_NAMES
from .problem import Costs, Problem, Settings, Solution, Start, Stop, Unbounded, is_ridge
from .run import solve
from .stack import Solutions, Stack
from .stack_path import StackPath

__all__ = [
    "SOLVER_NAMES",
    "Costs",
    "DenseSystem",
    "Flaw",
    "LowRankSystem",
    "Problem",
    "Settings",
    "Solution",
    "Solutions",
    "Stack",
    "StackPath",
    "Start",
    "Stop",
    "Unbounded",
    "factorise",
    "gap_limit",
    "is_optimal",
    "is_ridge",
    "slopes",
    "snap",
    "solve",
    "solve_system",
]
