"""A `Problem` goes in and a `Solution` comes out. Each algorithm has a file of its own."""

from ._smo import slopes, snap
from .choose import SOLVER_NAMES, solve, solve_ridges
from .gaps import gap_limit
from .least_squares import Flaw, solve_system
from .optimality import is_optimal
from .problem import Costs, Problem, Settings, Solution, Start, Stop, Unbounded
from .spectral import is_ridge
from .stack import Solutions, Stack, StackPath
from .systems import DenseSystem, LowRankSystem, RidgeSystem, factorise

__all__ = [
    "SOLVER_NAMES",
    "Costs",
    "DenseSystem",
    "Flaw",
    "LowRankSystem",
    "Problem",
    "RidgeSystem",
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
    "solve_ridges",
    "solve_system",
]
