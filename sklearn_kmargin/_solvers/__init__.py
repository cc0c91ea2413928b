"""A `Problem` goes in and a `Solution` comes out. Each algorithm has a file of its own."""

from .choose import SOLVER_NAMES, NotSeparable, solve
from .path import LamPath
from .problem import Problem, Settings, Solution, Start, Stop, Unbounded, relative_gap

__all__ = [
    "SOLVER_NAMES",
    "LamPath",
    "NotSeparable",
    "Problem",
    "Settings",
    "Solution",
    "Start",
    "Stop",
    "Unbounded",
    "relative_gap",
    "solve",
]
