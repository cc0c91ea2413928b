"""What a solution says about margin errors, and about leaving rows out."""

from .counts import MarginRows, margin_rows, refit_errors
from .one_step import leverages, one_step_values, require_room_for_loo
from .refits import refit_values

__all__ = [
    "MarginRows",
    "leverages",
    "margin_rows",
    "one_step_values",
    "refit_errors",
    "refit_values",
    "require_room_for_loo",
]
