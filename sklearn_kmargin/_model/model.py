"""All that a fitted machine needs in order to answer for new rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from .._kernels.embedding import overflow_error
from .._utils.arrays import Floats, Mask, Matrix
from .._utils.threads import serial_blas
from ..losses import Loss
from .borderline import Verdicts, has_cost
from .expansion import Expansion
from .readout import ClassReadout, TargetReadout

Readout = TypeVar("Readout", bound=ClassReadout | TargetReadout, covariant=True)


class LeftOutRows(NamedTuple):
    """Training rows with their leave-one-out values, which a scorer gets in place of the fit's."""

    X: Matrix
    values: Floats
    leverage: Floats | None

    def check(self, X: Matrix) -> None:
        is_same = X.shape == self.X.shape
        if is_same and X is not self.X and X.dtype.kind == "f":
            differences = X != self.X if sparse.issparse(X) else np.abs(X - self.X) > 0
            is_same = not differences.sum()
        if not is_same:
            raise ValueError("With cv=None a scorer may predict only the rows it is given.")

    def pieces(self, X: Matrix, allow_float32: bool) -> Iterator[tuple[slice, Floats]]:
        self.check(X)
        yield slice(None), self.values


@dataclass(frozen=True)
class Model(Generic[Readout]):
    expansion: Expansion
    readout: Readout
    loss: Loss
    resolution: float | Floats  # a value this near to a kink of the cost counts as on it
    verdicts: Verdicts | None = None
    left_out: LeftOutRows | None = None  # answers in the expansion's place, if given

    def evaluate(
        self,
        X: Matrix,
        finish: Callable[..., Floats] = lambda values: values,
        *by_row: Floats,
        allow_float32: bool = False,
    ) -> Floats:
        """`finish` of the raw values at validated rows, and of their part of the arrays `by_row`.

        It is applied piece by piece, so only its results are ever held for all rows.
        """
        out, source = None, self.left_out or self.expansion
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            for rows, values in source.pieces(X, allow_float32):
                if not np.isfinite(values).all():
                    raise overflow_error()
                values = finish(values, *(array[rows] for array in by_row))
                if values.dtype == np.float32 and not np.isfinite(values).all():
                    raise ValueError("The results overflow float32. Pass X as float64.")
                if out is None:
                    out = np.empty((X.shape[0], *values.shape[1:]), values.dtype)
                out[rows] = values
        assert out is not None
        return out

    def has_cost(self, values: Floats, y: Floats) -> Mask:
        """Which rows are margin errors, given their raw values."""
        y, values = self.readout.own_values(values, y)
        return np.logical_or.reduce(has_cost(self.loss, y, values, self.resolution), axis=1)

    def margin_error(self, X: Matrix, y: Floats, weight: Floats) -> float:
        self.loss._check_targets(y[weight > 0])
        errors = self.evaluate(X, self.has_cost, y)
        if self.verdicts is not None and self.left_out is None:
            errors = self.verdicts.applied(X, self.readout.encoded(y), errors)
        return float((weight * errors)[errors > 0].sum() / weight.sum())
