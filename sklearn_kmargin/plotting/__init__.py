"""Pictures of a search and of a fitted machine. They need matplotlib, the ``plot`` extra."""

from ._margins import MarginDisplay
from ._search_path import SearchPathDisplay

__all__ = ["MarginDisplay", "SearchPathDisplay"]
