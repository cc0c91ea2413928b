"""The `preprocessor_` of a self-tuning estimator that release 0.2 saved.

skl2onnx's own converters for these steps round to float32, so they are written out here.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, TargetEncoder

from .._utils.arrays import Floats
from ..preprocessing import CategoryReader, NumberScaler
from ._graph import Tensor
from ._tables import Inputs


def prepared(table: Inputs, preprocessor: Pipeline) -> Tensor:
    first, *later = (step for _, step in preprocessor.steps)
    if not isinstance(first, ColumnTransformer):
        return _transformed(table.numbers(), [first, *later])
    parts = [
        _branch(table, columns, [step for _, step in branch.steps])
        for name, branch, columns in first.transformers_
        if name != "remainder"
    ]
    return _transformed(parts[0].graph.join(parts), later)


def _branch(table: Inputs, columns: Sequence[int], steps: list[BaseEstimator]) -> Tensor:
    if not isinstance(steps[0], CategoryReader):
        return _transformed(table.numbers(columns), steps)
    (reader, encoder), [column] = steps, columns
    encoder = encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder
    [labels] = encoder.categories_
    if reader.text:
        text = table.text(column)
        places = text.graph.places(text, labels)
    else:
        places = table.numbers(columns).place_among(labels.astype(np.float64))
    if isinstance(encoder, OneHotEncoder):
        return places.op("Equal", np.arange(len(labels))).cast()
    if isinstance(encoder, TargetEncoder):
        means = np.append(encoder.encodings_[0], encoder.target_mean_)
        return places.pick(means)
    raise _unknown_step(encoder)


def _transformed(x: Tensor, steps: Sequence[BaseEstimator]) -> Tensor:
    for step in steps:
        if isinstance(step, NumberScaler):
            x = (x - _floats(step.centre)) / _floats(step.width)
            x = (x.arcsinh() if step.bent else x) - _floats(step.offset)
            x = (x * _floats(step.factor)).clip(-float(step.limit), float(step.limit))
        elif isinstance(step, SimpleImputer):
            is_missing = x.is_nan()
            x = is_missing.where(_floats(step.statistics_), x)
            if step.add_indicator and len(step.indicator_.features_):
                x = x.graph.join([x, is_missing.take(step.indicator_.features_).cast()])
        elif isinstance(step, MaxAbsScaler):
            x = x / _floats(step.scale_)
        else:
            raise _unknown_step(step)
    return x


def _floats(values: Floats | float) -> Floats:
    return np.asarray(values, np.float64)


def _unknown_step(step: BaseEstimator) -> NotImplementedError:
    return NotImplementedError(
        f"The step {type(step).__name__} of this preprocessor_ cannot be exported to ONNX."
    )
