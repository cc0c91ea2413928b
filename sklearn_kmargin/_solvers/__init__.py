"""A `Problem` goes in and a `Solution` comes out. Each algorithm has a file of its own."""

from .choose import SOLVER_NAMES, solve, solve_ridges
from .gaps import gap_limit
from .optimality import is_optimal
from .problem import Costs, Problem, Settings, Solution, Start, Stop, Unbounded
from .stack import Solutions, Stack, StackPath

__all__ = [
    "SOLVER_NAMES",
    "Costs",
    "Problem",
    "Settings",
    "Solution",
    "Solutions",
    "Stack",
    "StackPath",
    "Start",
    "Stop",
    "Unbounded",
    "gap_limit",
    "is_optimal",
    "solve",
    "solve_ridges",
]
