"""What a solution says about margin errors, and about leaving rows out."""

from .counts import MarginRows, margin_rows, refit_errors
from .groups import LeftOutGroups
from .kinks import stepped_values
from .local import TOLERABLE_ERROR
from .one_step import Indefinite, cheap_rows, is_gentle, require_room_for_loo
from .refits import refit_values
from .small_steps import small_leverages

__all__ = [
    "TOLERABLE_ERROR",
    "Indefinite",
    "LeftOutGroups",
    "MarginRows",
    "cheap_rows",
    "is_gentle",
    "margin_rows",
    "refit_errors",
    "refit_values",
    "require_room_for_loo",
    "small_leverages",
    "stepped_values",
]
