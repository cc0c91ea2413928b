"""Steps of the self-tuning estimators' `preprocessor_`, named here so that saved models load."""

from ._auto.transformers import CategoryReader, NumberScaler
from ._table import TableEncoder

__all__ = ["CategoryReader", "NumberScaler", "TableEncoder"]
