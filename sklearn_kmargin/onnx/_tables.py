"""The graph's inputs as columns, and the self-tuning estimators' preparation of them.

skl2onnx's own converters for these steps round to float32, so they are written out here.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from skl2onnx.common.data_types import Int64TensorType, StringTensorType
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, TargetEncoder

from .._auto.transformers import CategoryReader, NumberScaler
from .._utils.arrays import Floats
from ._graph import STRING, Graph, Tensor

_LARGEST = np.finfo(np.float64).max


class _Input(NamedTuple):
    variable: Any  # skl2onnx's
    width: int


class Table:
    """The columns that a fitted estimator expects, in one input or spread over several."""

    def __init__(self, graph: Graph, variables: Sequence[Any], estimator: BaseEstimator) -> None:
        names = list(getattr(estimator, "feature_names_in_", ()))
        by_name = {variable.raw_name: variable for variable in variables}
        if len(variables) == len(names) and by_name.keys() == set(names):
            variables = [by_name[name] for name in names]
        n_features = estimator.n_features_in_
        shapes = [list(variable.type.shape or [None, None]) for variable in variables]
        unknown = n_features if len(variables) == 1 else 1
        widths = [1 if len(shape) == 1 else shape[1] or unknown for shape in shapes]
        if sum(widths) != n_features or max(map(len, shapes)) > 2:
            raise ValueError(
                f"{type(estimator).__name__} was fitted on {n_features} features, but the ONNX "
                f"inputs have the shapes {shapes}."
            )
        self._graph, self._inputs = graph, list(map(_Input, variables, widths))
        self._starts = np.cumsum([0, *widths])
        self._owners = np.arange(len(widths)).repeat(widths)

    def _matrix(self, index: int) -> Tensor:
        variable, width = self._inputs[index]
        tensor = Tensor(self._graph, variable.full_name)
        # Where the width is unknown, this also fails a run that has the wrong number of columns.
        return tensor.op("Reshape", [0, width])

    def numbers(self, columns: Sequence[int] | None = None) -> Tensor:
        """These columns, or all, in float64."""
        wanted = np.arange(len(self._owners)) if columns is None else np.asarray(columns)
        used = np.unique(self._owners[wanted])
        for variable, _ in (self._inputs[index] for index in used):
            if isinstance(variable.type, StringTensorType):
                raise TypeError(
                    f"The ONNX input {variable.raw_name!r} holds strings where the fit had "
                    "numbers. Give each column an input of its own type, with times as seconds."
                )
        joined = self._graph.join([self._matrix(index).cast() for index in used])
        present = np.isin(self._owners, used).nonzero()[0]
        return (
            joined if np.array_equal(present, wanted) else joined.take(present.searchsorted(wanted))
        )

    def text(self, column: int) -> Tensor:
        index = self._owners[column]
        variable = self._inputs[index].variable
        if not isinstance(variable.type, StringTensorType | Int64TensorType):
            raise TypeError(
                f"The ONNX input {variable.raw_name!r} must be a StringTensorType, since the fit "
                "read that column as text."
            )
        values = self._matrix(index).take([int(column - self._starts[index])])
        return values.cast(STRING) if isinstance(variable.type, Int64TensorType) else values


def prepared(table: Table, preprocessor: Pipeline) -> Tensor:
    """The output of a self-tuning estimator's `preprocessor_`."""
    first, *later = (step for _, step in preprocessor.steps)
    if not isinstance(first, ColumnTransformer):
        return _transformed(table.numbers(), [first, *later])
    parts = [
        _branch(table, columns, [step for _, step in branch.steps])
        for name, branch, columns in first.transformers_
        if name != "remainder"
    ]
    return _transformed(parts[0].graph.join(parts), later)


def _branch(table: Table, columns: Sequence[int], steps: list[BaseEstimator]) -> Tensor:
    if not isinstance(steps[0], CategoryReader):
        return _transformed(table.numbers(columns), steps)
    (reader, encoder), [column] = steps, columns
    encoder = encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder
    [labels] = encoder.categories_
    if reader.text:
        text = table.text(column)
        places = text.graph.places(text, labels)
    else:
        places = _places_of_numbers(table.numbers(columns), labels.astype(np.float64))
    if isinstance(encoder, OneHotEncoder):
        return places.op("Equal", np.arange(len(labels))).cast()
    if isinstance(encoder, TargetEncoder):
        means = np.append(encoder.encodings_[0], encoder.target_mean_)
        return places.graph.constant(means).take(places, axis=0)
    raise _unknown_step(encoder)


def _places_of_numbers(values: Tensor, labels: Floats) -> Tensor:
    """As `Graph.places`, by bisection of the ascending labels."""
    n_steps = (len(labels) - 1).bit_length()
    padded = values.graph.constant(np.append(labels, np.full(2**n_steps - len(labels), np.nan)))
    places = values.graph.constant(0)
    for step in 2 ** np.arange(n_steps)[::-1]:
        further = places + step
        places = (padded.take(further, axis=0) <= values).where(further, places)
    return padded.take(places, axis=0).op("Equal", values).where(places, len(labels))


def _transformed(x: Tensor, steps: Sequence[BaseEstimator]) -> Tensor:
    for step in steps:
        if isinstance(step, NumberScaler):
            x = (x - _floats(step.centre)) / _floats(step.width)
            x = (_arcsinh(x) if step.bent else x) - _floats(step.offset)
            x = (x * _floats(step.factor)).clip(-float(step.limit), float(step.limit))
        elif isinstance(step, SimpleImputer):
            is_missing = x.op("Equal", x).op("Not")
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


def _arcsinh(x: Tensor) -> Tensor:
    """onnxruntime's Asinh is float32 only. Large values are scaled down before they are squared."""
    size = abs(x).clip(0.0, _LARGEST)
    scale = size.clip(1.0, _LARGEST)
    size, one = size / scale, 1.0 / scale
    logarithm = scale.op("Log") + (size + (size * size + one * one).op("Sqrt")).op("Log")
    return (x < 0.0).where(-logarithm, logarithm)


def _unknown_step(step: BaseEstimator) -> NotImplementedError:
    return NotImplementedError(
        f"The step {type(step).__name__} of this preprocessor_ cannot be exported to ONNX."
    )
