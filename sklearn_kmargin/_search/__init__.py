"""Three ways to choose lam, on one engine that walks down its path."""

from .holdout import HoldoutSearchCV
from .kernel_search import KernelSearchCV
from .margin_search import MarginErrorSearchCV

__all__ = ["HoldoutSearchCV", "KernelSearchCV", "MarginErrorSearchCV"]
