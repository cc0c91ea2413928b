"""Steps of the self-tuning estimators' `preprocessor_`, named here so that saved models load."""

from ._table import TableEncoder
from ._table.released import CategoryReader, NumberScaler

__all__ = ["CategoryReader", "NumberScaler", "TableEncoder"]
