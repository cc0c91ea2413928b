"""Many small machines in place of one large one: space is cut into cells, each with its own fit."""

from ._cells.classifier import CellwiseClassifier
from ._cells.regressor import CellwiseRegressor

__all__ = ["CellwiseClassifier", "CellwiseRegressor"]
