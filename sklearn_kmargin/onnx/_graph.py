"""Arithmetic on ONNX tensors, written as NumPy's is. Only this module knows about opsets.

Python's floats become float64 constants and its integers int64 ones. ONNX never mixes the two.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .._utils.arrays import Floats

DOUBLE, FLOAT = TensorProto.DOUBLE, TensorProto.FLOAT
INT64, STRING = TensorProto.INT64, TensorProto.STRING
OLDEST_OPSET = 13
# A block of rows is so long that its largest intermediate result has about this many values.
_BLOCK_VALUES = 2**19
# Protocol buffers end at 2 GiB, and the nodes need some room too.
_LARGEST_BYTES = 2**31 - 2**26
_END = np.iinfo(np.int64).max
_LARGEST = np.finfo(np.float64).max
# For each of skl2onnx's containers: its constants and nodes that were measured, and their bytes.
_SIZES: WeakKeyDictionary[Any, tuple[int, int, int]] = WeakKeyDictionary()

Operand: TypeAlias = "Tensor | Floats | float | Sequence[int]"


def _binary(kind: str, is_reflected: bool = False) -> Callable[["Tensor", Operand], "Tensor"]:
    def apply(self: "Tensor", other: Operand) -> "Tensor":
        return self.graph.op(kind, *((other, self) if is_reflected else (self, other)))

    return apply


def _rounds_to(neutral: float, value: Operand) -> bool:
    """Whether onnxruntime, which compares in float32, would drop an operation with this value."""
    if isinstance(value, Tensor) or np.size(value) != 1:
        return False
    return 0 < abs(np.asarray(value).item() - neutral) < (2e-7 if neutral else 1e-37)


class Tensor:
    """A value that the exported graph computes."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to this class

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def __add__(self, other: Operand) -> "Tensor":
        return self.graph.op("Sub", other, -self) if _rounds_to(0, other) else self.op("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return -self.graph.op("Sub", other, self) if _rounds_to(0, other) else self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self._scaled("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self._scaled("Div", other)

    def _scaled(self, kind: str, other: Operand) -> "Tensor":
        if _rounds_to(1, other):
            return (-self).op(kind, -np.asarray(other))
        return self.op(kind, other)

    __radd__, __rmul__ = __add__, __mul__
    __rsub__, __rtruediv__ = _binary("Sub", is_reflected=True), _binary("Div", is_reflected=True)
    __floordiv__ = _binary("Div")  # for integers that are not negative
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __abs__(self) -> "Tensor":
        return self.op("Abs")

    def sin(self) -> "Tensor":
        return self.op("Sin")

    def op(self, kind: str, *others: Operand, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def cast(self, to: int = DOUBLE) -> "Tensor":
        return self.op("Cast", to=to)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", shape)

    def unsqueeze(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", [axis])

    def take(self, indices: Operand, axis: int = 1) -> "Tensor":
        return self.op("Gather", indices, axis=axis)

    def pick(self, table: Operand) -> "Tensor":
        """The rows of the table at these indices."""
        return self.graph.op("Gather", table, self, axis=0)

    def part(self, start: int, stop: int = _END, axis: int = 1) -> "Tensor":
        return self.op("Slice", [start], [stop], [axis])

    def length(self) -> "Tensor":
        return self.op("Shape").take(0, axis=0)

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=int(keepdims))

    def row_maxima(self) -> "Tensor":
        if self.graph.opset < 18:
            return self.op("ReduceMax", axes=[1])
        return self.op("ReduceMax", [1])

    def dot_rows(self, rows: Operand) -> "Tensor":
        return self.op("Gemm", rows, transB=1)

    def where(self, if_true: Operand, if_false: Operand) -> "Tensor":
        return self.op("Where", if_true, if_false)

    def clip(self, low: Operand, high: Operand) -> "Tensor":
        """Unlike ONNX's Clip, this takes arrays as limits, and is sure to keep NaN."""
        return (self < low).where(low, (self > high).where(high, self))

    def is_nan(self) -> "Tensor":
        return self.op("Equal", self).op("Not")

    def floor(self) -> "Tensor":
        """Older releases of onnxruntime have Floor for float32 only."""
        nearest = self.op("Round")
        return nearest - (nearest > self).cast()

    def arcsinh(self) -> "Tensor":
        """onnxruntime's Asinh is float32 only. Large values are scaled before they are squared."""
        size = abs(self).clip(0.0, _LARGEST)
        scale = size.clip(1.0, _LARGEST)
        size, one = size / scale, 1.0 / scale
        logarithm = scale.op("Log") + (size + (size * size + one * one).op("Sqrt")).op("Log")
        return (self < 0.0).where(-logarithm, logarithm)

    def rank_among(self, known: Floats) -> "Tensor":
        """How many of these ascending numbers are no greater than each value, by bisection."""
        n_steps = max(1, len(known).bit_length())
        padded = np.concatenate([[np.nan], known, np.full(2**n_steps - len(known), np.nan)])
        bounds, ranks = self.graph.constant(padded), self.graph.constant(0)
        for step in 2 ** np.arange(n_steps)[::-1]:
            further = ranks + step
            ranks = (bounds.take(further, axis=0) <= self).where(further, ranks)
        return ranks

    def place_among(self, known: Floats) -> "Tensor":
        """As `Graph.places`, for ascending numbers."""
        ranks = self.rank_among(known)
        return ranks.pick(np.append(np.nan, known)).op("Equal", self).where(ranks - 1, len(known))

    def repeated(self, row: Floats) -> "Tensor":
        """A constant row, once for each row of this matrix."""
        shape = self.graph.join([self.op("Shape").part(0, 1, axis=0), [len(row)]], axis=0)
        return self.graph.op("Expand", np.asarray(row, np.float64), shape)


def _bytes_in(container: Any) -> int:
    """The size of what it already holds, such as the other members of an ensemble."""
    n_constants, n_nodes, n_bytes = _SIZES.get(container, (0, 0, 0))
    added = *container.initializers[n_constants:], *container.nodes[n_nodes:]
    n_bytes += sum(each.ByteSize() for each in added)
    _SIZES[container] = len(container.initializers), len(container.nodes), n_bytes
    return n_bytes


class Graph:
    """Adds nodes and constants to skl2onnx's container, or to the body of the current loop."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.opset: int = container.target_opset_onnx
        if self.opset < OLDEST_OPSET:
            raise ValueError(
                f"Exporting a kernel machine needs target_opset={OLDEST_OPSET} or later, but got "
                f"{self.opset}."
            )
        self._scope, self._container = scope, container
        self._prefix = scope.get_unique_variable_name("kmargin")
        self._numbers, self._n_bytes = itertools.count(), _bytes_in(container)
        self._bodies: list[tuple[list[NodeProto], list[TensorProto]]] = []

    def _new(self, kind: str) -> Tensor:
        seed = f"{self._prefix}_{kind}_{next(self._numbers)}"
        return Tensor(self, self._scope.get_unique_variable_name(seed))

    def _count(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        if self._n_bytes > _LARGEST_BYTES:
            raise ValueError(
                "This model is larger than the 2 GiB that an ONNX file can hold. Fit it with "
                "n_basis, which limits the number of support vectors."
            )

    def constant(self, value: Operand) -> Tensor:
        """A loop's body holds its own constants, since skl2onnx sorts nodes without looking in."""
        if isinstance(value, Tensor):
            return value
        array, result = np.asarray(value), self._new("constant")
        self._count(array.nbytes)
        proto = numpy_helper.from_array(array, result.name)
        if self._bodies:
            self._bodies[-1][1].append(proto)
        else:
            # Text goes as UTF-8 bytes, since onnx 1.18 would encode it as ASCII.
            values = list(proto.string_data) if array.dtype == object else proto
            self._container.add_initializer(result.name, proto.data_type, array.shape, values)
        return result

    def op(self, kind: str, *inputs: Operand, output: str = "", **attributes: Any) -> Tensor:
        names = [self.constant(value).name for value in inputs]
        result = Tensor(self, output) if output else self._new(kind)
        if self._bodies:
            self._container.check_white_black_list(kind)
            self._bodies[-1][0].append(helper.make_node(kind, names, [result.name], **attributes))
        else:
            # The model declares the highest opset among its nodes, which must suit the bodies too.
            attributes = {"op_version": self.opset, **attributes}
            name = self._scope.get_unique_operator_name(result.name)
            self._container.add_node(kind, names, [result.name], name=name, **attributes)
        return result

    def join(self, parts: Sequence[Operand], axis: int = 1) -> Tensor:
        return self.constant(parts[0]) if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def places(self, text: Tensor, labels: Floats) -> Tensor:
        """The place of each string among the labels, or their number if it is none of them."""
        self._count(sum(len(label.encode()) + 8 for label in labels))
        return text.op(
            "LabelEncoder",
            op_domain="ai.onnx.ml",
            op_version=2,
            keys_strings=list(labels),
            values_int64s=list(range(len(labels))),
            default_int64=len(labels),
        )

    def _loop(
        self,
        count: Operand,
        step: Callable[..., Tensor],
        shape: Sequence[int | None],
        *state: Tensor,
    ) -> Tensor:
        """ONNX's Loop: the last state if there is one, and otherwise all results stacked."""
        index, goes_on = self._new("index"), self._new("goes_on")
        before = [self._new("state") for _ in state]
        self._bodies.append(([], []))
        still_goes_on, result = goes_on.op("Identity"), step(index, *before)
        nodes, constants = self._bodies.pop()
        info = helper.make_tensor_value_info
        inputs = [info(index.name, INT64, []), info(goes_on.name, TensorProto.BOOL, [])]
        inputs += [info(each.name, DOUBLE, shape) for each in before]
        outputs = [info(still_goes_on.name, TensorProto.BOOL, []), info(result.name, DOUBLE, shape)]
        body = helper.make_graph(nodes, result.name, inputs, outputs, constants)
        return self.op("Loop", count, True, *state, body=body)

    def iterate(
        self, step: Callable[[Tensor], Tensor], start: Tensor, count: int, ndim: int
    ) -> Tensor:
        """`step` applied `count` times over. It may change the lengths of the axes."""
        return self._loop(count, lambda _, state: step(state), [None] * ndim, start)

    def in_blocks(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, width: int, values_per_row: int
    ) -> Tensor:
        """`function` of the rows, which gives `width` columns, in blocks that bound the memory."""
        longest = max(1, _BLOCK_VALUES // max(values_per_row, width))

        def block(index: Tensor) -> Tensor:
            # The results are stacked, so blocks are equally long, and the last row fills them up.
            n = rows.length()
            count = (n + (longest - 1)) // longest
            size = (n + count - 1) // count
            start = index * size
            return function(rows.take(start.op("Range", start + size, 1).op("Min", n - 1), axis=0))

        n = rows.length()
        stacked = self._loop((n + (longest - 1)) // longest, block, [None, width])
        return stacked.reshape(-1, width).op("Slice", [0], n.unsqueeze(0), [0])
