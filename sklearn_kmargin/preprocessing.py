"""Steps of the self-tuning estimators' `preprocessor_`, named here so that saved models load."""

from ._auto.transformers import CategoryReader, NumberScaler

__all__ = ["CategoryReader", "NumberScaler"]
