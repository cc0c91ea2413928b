"""Three ways to choose lam, on one engine that sweeps a grid or walks to the best candidate."""

from .holdout import HoldoutSearchCV
from .kernel_search import KernelSearchCV
from .margin_search import MarginErrorSearchCV

__all__ = ["HoldoutSearchCV", "KernelSearchCV", "MarginErrorSearchCV"]
