"""A `Problem` goes in and a `Solution` comes out. Each algorithm has a file of its own."""

from .choose import SOLVER_NAMES, solve
from .problem import Costs, Problem, Settings, Solution, Start, Stop, Unbounded
from .stack import THREADED_ROWS, Solutions, Stack, StackPath

__all__ = [
    "SOLVER_NAMES",
    "THREADED_ROWS",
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
    "solve",
]
