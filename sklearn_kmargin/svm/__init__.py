"""Drop-in replacements for scikit-learn's SVC and SVR."""

from ._svc import SVC
from ._svr import SVR

__all__ = ["SVC", "SVR"]
