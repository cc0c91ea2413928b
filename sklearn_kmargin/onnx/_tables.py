"""The graph's inputs, as the columns of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from skl2onnx.common.data_types import Int64TensorType, StringTensorType
from sklearn.base import BaseEstimator

from .._utils.arrays import Indices
from ._graph import STRING, Graph, Tensor


class Inputs:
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
        self._graph, self._variables, self._widths = graph, variables, widths
        self._starts = np.cumsum([0, *widths])
        self._owners = np.arange(len(widths)).repeat(widths)

    def _matrix(self, index: int) -> Tensor:
        tensor = Tensor(self._graph, self._variables[index].full_name)
        # Where the width is unknown, this also fails a run that has the wrong number of columns.
        return tensor.op("Reshape", [0, self._widths[index]])

    def numbers(self, columns: Sequence[int] | Indices | None = None) -> Tensor:
        """These columns, or all, in float64."""
        wanted = np.arange(len(self._owners)) if columns is None else np.asarray(columns)
        used = np.unique(self._owners[wanted])
        for variable in (self._variables[index] for index in used):
            if isinstance(variable.type, StringTensorType):
                raise TypeError(
                    f"The ONNX input {variable.raw_name!r} holds strings where the fit had "
                    "numbers. Give each column an input of its own type, with times as seconds."
                )
        joined = self._graph.join([self._matrix(index).cast() for index in used])
        present = np.isin(self._owners, used).nonzero()[0]
        is_whole = np.array_equal(present, wanted)
        return joined if is_whole else joined.take(present.searchsorted(wanted))

    def zeros(self) -> Tensor:
        """One column of them."""
        return self._matrix(0).repeated(np.zeros(1))

    def is_text(self, column: int) -> bool:
        """Integers count as text, since float64 cannot hold them all."""
        kind = self._variables[self._owners[column]].type
        return isinstance(kind, StringTensorType | Int64TensorType)

    def text(self, column: int) -> Tensor:
        index = self._owners[column]
        variable = self._variables[index]
        if not self.is_text(column):
            raise TypeError(
                f"The ONNX input {variable.raw_name!r} must be a StringTensorType, since the fit "
                "read that column as text."
            )
        values = self._matrix(index).take([int(column - self._starts[index])])
        return values.cast(STRING) if isinstance(variable.type, Int64TensorType) else values
