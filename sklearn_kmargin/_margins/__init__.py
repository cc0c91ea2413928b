"""What a solution says about margin errors, and about leaving rows out."""

from .counts import MarginRows, margin_rows, refit_errors
from .groups import LeftOutGroups
from .kinks import stepped_values
from .local import TOLERABLE_ERROR
from .one_step import CHEAP_ROWS, Indefinite, require_room_for_loo
from .refits import refit_values

__all__ = [
    "CHEAP_ROWS",
    "TOLERABLE_ERROR",
    "Indefinite",
    "LeftOutGroups",
    "MarginRows",
    "margin_rows",
    "refit_errors",
    "refit_values",
    "require_room_for_loo",
    "stepped_values",
]
