"""A callable kernel's values on all rows, computed once for a whole search."""

from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._kernels import Kernel
from .._utils.arrays import Floats, Matrix


def _keys(X: Matrix) -> list[bytes]:
    """The rows' contents. Those of objects are their addresses."""
    if not sparse.issparse(X):
        return [X[row : row + 1].tobytes() for row in range(len(X))]
    columns = X.indices.astype(np.int64)
    return [columns[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr)]


class KernelTable:
    """Stands in for `function`, and looks up the rows of X instead of passing them on.

    It knows rows by their contents, so it serves folds, held-out predictions and the caller's own
    scorer alike. It never changes, so all copies of an estimator can share it.
    """

    def __init__(self, function: Any, X: Matrix) -> None:
        self.function, self._X, rows = function, X.copy(), np.arange(X.shape[0])
        self._values: Floats = Kernel(function).gram(X).matrix(rows, rows).T

    @cached_property
    def _places(self) -> dict[bytes, int]:
        return {key: place for place, key in enumerate(_keys(self._X))}

    def _find(self, X: Any) -> list[Any] | None:
        is_alike = isinstance(X, type(self._X)) and X.dtype == self._X.dtype
        places = [self._places.get(key) for key in _keys(X)] if is_alike else [None]
        return None if None in places else places

    def __call__(self, X: Matrix, Z: Matrix) -> Matrix:
        if (rows := self._find(X)) is None or (columns := self._find(Z)) is None:
            return self.function(X, Z)
        return self._values[np.ix_(rows, columns)]

    @property
    def diag(self) -> Any:
        """A Gaussian-process kernel's own diagonal, by which a fit sees its white noise."""
        return self.function.diag

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Objects have other addresses on a worker."""
        return {name: value for name, value in vars(self).items() if name != "_places"}
