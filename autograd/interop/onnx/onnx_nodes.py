"""An ONNX graph while it is being made: values, the nodes that compute them, and the bodies of loops and branches."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin

from tapegrad.backends.arrays.dtypes import BOOL, INT64, DType, Shape
from tapegrad.backends.compiler.ir.lengths import Length
from tapegrad.backends.compiler.ir.symbols import TraceError

_COMPARING = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
_COUNTING = {"Shape", "Size", "ArgMax", "ArgMin"}
_MOST_COMPARED = 256  # elements of a constant. A larger one is not looked for among the others.


class Unsupported(Exception):
    """A rule has no nodes for its equation. The message says why."""


class Value(NDArrayOperatorsMixin):
    """A tensor of the ONNX graph. Its operators call `xp`, as a symbol's do. A constant has its `array`.

    The `shape` is known for those that stand for a variable of the typed graph, and not for the steps between them.
    """

    __slots__ = ("array", "dtype", "name", "node", "shape", "xp")
    __hash__ = object.__hash__
    shape: Shape

    def __init__(self, xp: Nodes, dtype: DType, name: str = "", array: np.ndarray | None = None) -> None:
        self.xp, self.dtype, self.name, self.array = xp, dtype, name, array
        self.node: Node | None = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Value:
        return getattr(self.xp, ufunc.__name__)(*operands)


@dataclass(eq=False)
class Node:
    """One operator of the graph.

    A node with a `refusal` stands for what ONNX cannot do, which is an error only if something reads its outputs.
    """

    op: str
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    refusal: TraceError | None = None


@dataclass(eq=False)
class Body:
    """The whole graph, or one inside a node. `checks` are zeros whose nodes stop the runtime if something is wrong."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    checks: list[Value] = field(default_factory=list)


def element_type(dtype: DType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype)


class Nodes:
    """Adds nodes to a `body`. `axes` has the input and the axis that give each unknown length."""

    def __init__(self, opset: int) -> None:
        self.opset, self.body = opset, Body()
        self.main = self.body
        self.axes: list[tuple[Value, int]] = []
        self._made: ChainMap[Hashable, Sequence[Value]] = ChainMap()
        self._constants: dict[Hashable, Value] = {}

    def __call__(self, op: str, *inputs: Any, dtype: DType | None = None, **attributes: Any) -> Value:
        """A node with one output, which by default has the dtype of the first input."""
        dtype = dtype or (BOOL if op in _COMPARING else INT64 if op in _COUNTING else inputs[0].dtype)
        return self.several(op, inputs, [dtype], **attributes)[0]

    def several(
        self, op: str, inputs: Sequence[Value | None], dtypes: Sequence[DType], label: str = "", **attributes: Any
    ) -> Sequence[Value]:
        """The outputs of a new node, or of an equal one that is in sight."""
        self._check_opset(op, attributes)
        has_body = any(isinstance(x, Body) for x in attributes.values())
        key = object() if has_body else (op, *map(id, inputs), *dtypes, repr(attributes))
        if key not in self._made:
            self._made[key] = self.append(Node(op, inputs, [Value(self, x) for x in dtypes], attributes, label))
        return self._made[key]

    def append(self, node: Node) -> Sequence[Value]:
        for x in node.outputs:
            x.node = node
        self.body.nodes.append(node)
        return node.outputs

    def _check_opset(self, op: str, attributes: dict[str, Any]) -> None:
        def is_in(opset: int) -> bool:
            return onnx.defs.has(op, opset) and attributes.keys() <= onnx.defs.get_schema(op, opset).attributes.keys()

        if not is_in(self.opset):
            first = next(x for x in range(self.opset, onnx.defs.onnx_opset_version() + 1) if is_in(x))
            raise Unsupported(f"it needs the {op} of opset {first}; pass opset_version={first} or more")

    def along(self, op: str, x: Value, axes: Sequence[int], **attributes: Any) -> Value:
        """For the operators that took their axes as an attribute in older opsets, and take them as an input now."""
        if "axes" in onnx.defs.get_schema(op, self.opset).attributes:
            return self(op, x, axes=list(axes), **attributes)
        return self(op, x, self.integers(axes), **attributes)

    @contextlib.contextmanager
    def inside(self, *inputs: Value) -> Iterator[Body]:
        """Sends new nodes to a new body, until the end of a `with` block."""
        before = self.body, self._made
        self.body, self._made = Body(list(inputs)), self._made.new_child()
        try:
            yield self.body
        finally:
            self.body, self._made = before

    @contextlib.contextmanager
    def outermost(self) -> Iterator[None]:
        before = self.body, self._made
        self.body, self._made = self.main, ChainMap(self._made.maps[-1])
        try:
            yield
        finally:
            self.body, self._made = before

    # Constants and lengths

    @np.errstate(over="ignore")
    def constant(self, values: Any, dtype: DType | None = None) -> Value:
        array = np.asarray(values, dtype)
        key = (array.shape, array.dtype, array.tobytes()) if array.size <= _MOST_COMPARED else object()
        if key not in self._constants:
            self._constants[key] = Value(self, array.dtype, array=array)
        return self._constants[key]

    def number(self, length: Any) -> Value:
        """An int or an unknown length, as an int64 with no axes."""
        if not isinstance(length, Length):
            return self.constant(length, INT64)
        with self.outermost():
            total = None
            for factors, count in sorted(length.terms.items(), reverse=True):
                term = self.constant(count, INT64) if count != 1 or not factors else None
                for factor in [self._unknown(length, i) for i in factors]:
                    term = factor if term is None else self("Mul", term, factor)
                total = term if total is None else self("Add", total, term)
        assert total is not None
        return total

    def _unknown(self, length: Length, number: int) -> Value:
        if number < len(self.axes):
            return self.length_of(*self.axes[number])
        a, b = next(map(self.number, pair) for x, *pair in length.unknowns.quotients.values() if x.number == number)
        return self("Div", self("Sub", a, self("Mod", a, b)), b)

    def length_of(self, x: Value, axis: int) -> Value:
        return self("Gather", self("Shape", x), self.number(axis))

    def integers(self, lengths: Sequence[Any]) -> Value:
        """A shape, or other ints and unknown lengths, as a vector."""
        if not any(isinstance(x, Length) for x in lengths):
            return self.constant(list(lengths), INT64)
        with self.outermost():
            parts = [
                self.along("Unsqueeze", self.number(x), [0]) if isinstance(x, Length) else self.integers([x])
                for x in lengths
            ]
            return self("Concat", *parts, axis=0) if parts[1:] else parts[0]

    # Small steps that many rules take

    def astype(self, x: Value, dtype: DType) -> Value:
        if x.dtype == dtype:
            return x
        if x.array is not None and not x.name and not x.array.ndim and np.can_cast(x.dtype, dtype, "same_kind"):
            return self.constant(x.array.astype(dtype))
        return self("Cast", x, dtype=dtype, to=element_type(dtype))

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        if any(type(n) is int and not n for n in shape):  # to Reshape, a 0 means "as it was"
            return self.full(shape, 0, x.dtype)
        unknown = [n for n in shape if isinstance(n, Length)]
        if len(unknown) == 1:
            shape = [-1 if isinstance(n, Length) else n for n in shape]
        if unknown[1:] and self.opset > 13:
            return self("Reshape", x, self.integers(shape), allowzero=1)
        return self("Reshape", x, self.integers(shape))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return x if list(axes) == sorted(axes) else self("Transpose", x, perm=list(axes))

    def broadcast_to(self, x: Value, shape: Sequence[Any]) -> Value:
        return self("Expand", x, self.integers(shape))

    def full(self, shape: Sequence[Any], number: float, dtype: DType) -> Value:
        if not shape:
            return self.constant(number, dtype)
        return self("ConstantOfShape", self.integers(shape), dtype=dtype, value=np.full(1, number, dtype))

    def arange(self, count: Any) -> Value:
        return self("Range", self.number(0), self.number(count), self.number(1))

    def check(self, failed: Value, message: str) -> None:
        """Stops the runtime if a bool is true. ONNX has no assertion, but an index out of range is an error."""
        inputs = self.integers([0]), self.astype(failed, INT64)
        self.body.checks += self.several("Gather", inputs, [INT64], message)
