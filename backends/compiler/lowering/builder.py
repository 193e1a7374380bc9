"""Builds a graph of nodes, and simplifies it on the way.

Each new node is put in a canonical form (no axes of length 1, no work repeated along a broadcast),
folded if its operands are constants, and shared with an equal node if there is one. An operand that was
written into an array is taken from where it was computed.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, INT64, DType, Shape
from tapegrad.backends.arrays.namespace import COMPARISONS, NATIVE_SPECIAL
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes, has_unknown, surely_equal
from tapegrad.backends.compiler.ir.nodes import (
    SOURCES,
    Node,
    Strided,
    ancestors,
    constant_value,
    dense_strides,
    long_axes,
    uniform_value,
)
from tapegrad.backends.compiler.lowering.forwarding import Forwarder
from tapegrad.backends.compiler.lowering.linear_bounds import LinearBounds
from tapegrad.backends.compiler.lowering.stencils import shifted_terms

_CHEAP, _LONGEST_REORDERING = {"where", "cast", "add", "subtract", "multiply", *COMPARISONS}, 3
EXACT = {*_CHEAP, "divide", "negative", "absolute", "sqrt", "maximum", "minimum", "sign", "floor", "ceil", "rint"}
"""The ops on floats whose compiled results are NumPy's to the last bit."""
_LARGEST_FOLD = 4096  # elements: a larger constant costs more to read than to compute
_LARGEST_FOLDED_UPDATE = 64  # elements, since each write makes a whole new constant
_LARGEST_TURNED = 40  # elements of a matrix


class Part(NamedTuple):
    """What was built for a region: its results and checks, and the nodes that are its own, oldest first."""

    results: list[Strided]
    checks: list[Node]
    nodes: list[Node]


def _permutation(x: Strided) -> list[int] | None:
    """Which of its node's axes each axis of a view is, if the view only reorders them."""
    places = {axis: place for place, axis in enumerate(zip(x.node.shape, dense_strides(x.node.shape)))}
    order = [places.get(axis, -1) for axis in zip(x.shape, x.strides)]
    return None if x.offset or sorted(order) != list(range(len(x.node.shape))) else order


def _is_spread(node: Node, depth: int) -> bool:
    """Whether it comes from broadcasts alone, in so many cheap steps."""
    return depth > 0 and node.op in _CHEAP and all(_is_spread(x.node, depth - 1) for x in node.inputs if all(x.strides))


class Builder:
    """Unless it `folds_all`, it leaves to the program whatever NumPy would round in another way.

    The same operands might not be constants in the program for another shape, whose results must be the same.
    """

    def __init__(self, folds_all: bool = False) -> None:
        self._folds_all = folds_all
        self.inputs: list[Node] = []
        self.checks: dict[Node, None] = {}
        self._unguided: dict[Node, int] = {}  # of broadcasts alone, so in no order that matters; with their depth
        self.newest: Node | None = None
        self.bounds = LinearBounds()
        self.loop_state: set[Node] = set()  # carries, the tests of them that branch, and stacks of those tests
        self._known: dict[Hashable, Node] = {}
        self._forwarder = Forwarder()
        self._depth = 0  # of the region being built
        self._scratch: dict[tuple[Shape, DType], Strided] = {}  # arrays whose old elements nobody will read

    @property
    def node_count(self) -> int:
        return len(self._known)

    def node(self, op: str, inputs: Sequence[Strided], shape: Shape, dtype: DType, detail: Any = None) -> Strided:
        """A node, seen in `shape`."""
        if 0 in shape:
            return self.full(shape, 0, dtype)
        key = (op, tuple(inputs), tuple([length for length in shape if length != 1]), dtype, detail)
        node = self._known.get(key)
        if node is None:
            if len(self._known) >= limits.MOST_NODES:
                raise limits.too_long()
            node = self._known[key] = Node(*key)
            self.newest = self.newest if op in ("check", "host", "extern") else node
        return Strided(node, shape, dense_strides(shape), 0)

    def apart(self, build: Callable[[], list[Strided]], stays: Callable[[Node], bool]) -> Part:
        """Builds a region. A new node is its own if it `stays`, or depends on one that does.

        The others count as built outside, which is how work leaves a loop. Only they can be shared later.
        """
        around, known, start = (self.checks, self.newest, self._forwarder, self._scratch), len(self._known), _mark()
        self.checks, self._forwarder, self._scratch = {}, Forwarder(), {}
        self._depth += 1
        try:
            results, checks = build(), self.checks
        finally:
            self._depth -= 1
            self.checks, self.newest, self._forwarder, self._scratch = around
            made = [self._known.popitem() for _ in range(len(self._known) - known)]
        live, own = ancestors([*(x.node for x in results), *checks], since=start), set()
        for node in live:
            if stays(node) or any(x.node in own for x in node.inputs):
                own |= {node, *(x.node for x in node.inputs if x.node.op == "claim")}
        outside = set(live) - own
        self._known.update((key, node) for key, node in made if node in outside or node.op in SOURCES)
        self.checks.update((node, None) for node in checks if node not in own)
        return Part(results, [node for node in checks if node in own], [node for node in live if node in own])

    def input(self, shape: Shape, dtype: DType) -> Strided:
        self.inputs.append(Node("input", (), shape, dtype, len(self.inputs)))
        return self.inputs[-1].view if 0 not in shape else self.full(shape, 0, dtype)

    def constant(self, array: np.ndarray | np.generic) -> Strided:
        return self.stored(array.tobytes(), array.shape, array.dtype)

    def stored(self, data: bytes, shape: Shape, dtype: DType) -> Strided:
        """The constant whose elements are in `data`, which it does not copy."""
        if not data:
            return self.full(shape, 0, dtype)
        node = self._known.get((dtype, data))
        if node is None:
            values = np.frombuffer(data, dtype)
            node = self._known[dtype, data] = Node("constant", (), values.shape, dtype, values)
        return Strided(node, shape, dense_strides(shape), 0)

    def full(self, shape: Shape, value: Any, dtype: DType) -> Strided:
        return self.constant(np.array(value, dtype)).broadcast(shape)

    def iota(self, count: int) -> Strided:
        return self.node("iota", (), (count,), INT64)

    def empty(self, shape: Shape, dtype: DType) -> Strided:
        return Strided(Node("empty", (), shape, dtype), shape, dense_strides(shape), 0)

    def _forwarded(self, x: Strided) -> Strided:
        stencil = shifted_terms(x)
        if stencil is None:
            return self._forwarder.read(x, self._add)
        total, terms = stencil
        low, high = min(term.offset for term in terms), max(term.offset for term in terms)
        zeros = self.full((x.node.size + high - low,), 0, x.dtype)
        for value, strides, offset in terms:
            framed = self.node("set", [zeros, value], zeros.shape, x.dtype, (strides, high)).node
            total = self._add(total, x.of(framed)._replace(offset=x.offset + high - offset))
        return total

    def _add(self, a: Strided, b: Strided) -> Strided:
        return self.map("add", [a, b], a.dtype)

    def copy(self, x: Strided) -> Strided:
        return self.node("copy", [x.squeezed()], x.shape, x.dtype)

    def reshape(self, x: Strided, shape: Shape) -> Strided:
        return x.reshape(shape) or Strided(self.copy(x).node, shape, dense_strides(shape), 0)

    def map(self, op: str, operands: Sequence[Strided], dtype: DType) -> Strided:
        """An elementwise op on operands that broadcast together."""
        shape = operands[0].shape
        if op != "gather":
            operands = list(map(self._forwarded, operands))
        if not all(x.shape is shape or surely_equal(x.shape, shape) for x in operands):
            shape = broadcast_shapes(*(x.shape for x in operands))
            operands = [x.broadcast(shape) for x in operands]
        if 0 in shape:
            return self.full(shape, 0, dtype)
        simpler = self._identity(op, operands, dtype)
        if simpler is not None:
            return simpler
        if not shape:  # there are no axes to arrange
            return self._folded(op, operands, dtype) or self.node(op, operands, shape, dtype)
        varies = [any(strides) for strides in zip(*(x.strides for x in operands))]
        axes = [axis for axis, length in enumerate(shape) if length != 1 and varies[axis]]
        guides = [x for x in operands if x.node not in self._unguided and all(x.strides[axis] for axis in axes)]
        axes = memory_order(guides, axes)
        operands = [self._reordered(x.pick(axes)) for x in operands]
        result = self._folded(op, operands, dtype)
        if result is None:
            result = self.node(op, operands, operands[0].shape, dtype)
            depth = 1 + max(self._unguided.get(x.node, 0) for x in operands)
            if len(axes) > 2 and not guides and op in _CHEAP and depth <= _LONGEST_REORDERING:
                self._unguided[result.node] = depth
        return result.placed(axes, shape)

    def _folded(self, op: str, operands: Sequence[Strided], dtype: DType) -> Strided | None:
        """The result as a constant, if the operands are small constants."""
        if op == "gather" or any(x.node.op != "constant" or has_unknown(*x.shape, x.offset) for x in operands):
            return None
        if operands[0].size > _LARGEST_FOLD:
            return None
        if dtype.kind == "f" and op not in EXACT and not self._folds_all:
            return None
        return self.constant(_evaluate(op, operands, dtype))

    def _reordered(self, x: Strided) -> Strided:
        """`x`, computed anew in its reader's order if that costs little and nothing fixed its own. Then they fuse."""
        if x.node not in self._unguided or (order := _permutation(x)) is None or order == sorted(order):
            return x
        return self.map(x.node.op, [y.pick(order) for y in x.node.inputs], x.dtype)

    def part(self, x: Strided, cut: Callable[[Strided], Strided], depth: int = _LONGEST_REORDERING) -> Strided:
        """`cut(x)`. If `x` comes cheaply from smaller arrays, the part is computed from those instead."""
        axes = long_axes(x.shape)
        if not _is_spread(x.node, depth) or (order := _permutation(x.pick(axes))) is None:
            return cut(x)
        operands = [y.pick(order).placed(axes, x.shape) for y in x.node.inputs]
        return self.map(x.node.op, [self.part(y, cut, depth - 1) for y in operands], x.dtype)

    def _identity(self, op: str, operands: Sequence[Strided], dtype: DType) -> Strided | None:
        """A cheaper form of an op, mostly for a constant operand. NaN and infinity rule out x·0 and x - x."""
        x, first, last = operands[0], uniform_value(operands[0]), uniform_value(operands[-1])
        if op == "gather":
            return x if x.node.op == "constant" and x.node.size == 1 else self._read_back(*operands)
        if op == "cast" and x.dtype == dtype:
            return x
        if op == "where" and first is not None:
            return operands[1 if first else 2]
        if op == "less" and last == 0 and self.bounds.lies_within(x, 0, math.inf):
            return self.full(x.shape, False, dtype)
        if op == "multiply" and first == 1:
            return operands[1]
        if op in ("multiply", "divide") and last == 1:
            return x
        if op == "bitwise_and" and (first == 0 or last == 0):
            return self.full(x.shape, 0, dtype)
        return None

    def _read_back(self, source: Strided, offsets: Strided) -> Strided | None:
        """A cheaper form of a gather of just the elements that were last set, which needs none of the others."""
        write, axes = source.node, long_axes(source.shape)
        place, picked = source.pick(axes), offsets.pick(axes)
        if write.op != "set" or write.inputs[2:] != (picked,) or write.detail != (place.strides, place.offset):
            return None
        base, value, _ = write.inputs
        if not any(offsets.strides):  # one index, so none repeats
            return value.placed(axes, source.shape)
        if base.node.op != "constant":
            return None
        kind = base.shape, base.dtype
        scratch = self._scratch.get(kind) or self.empty(*kind)
        scratch = self._scratch[kind] = self.node("set", [scratch, value, picked], *kind, write.detail)
        return self.map("gather", [source.of(scratch.node), offsets], source.dtype)

    def reduce(self, op: str, x: Strided, axes: Shape) -> Strided:
        """A reduction that keeps its axes, at length 1."""
        x, shape = self._forwarded(x), tuple(1 if i in axes else length for i, length in enumerate(x.shape))
        is_exact = self._folds_all or x.dtype.kind != "f" or op in ("max", "min")
        is_known = x.node.op == "constant" and not has_unknown(x.size, x.offset)
        if x.size == 0 or (is_known and is_exact and x.size <= _LARGEST_FOLD):
            with np.errstate(all="ignore"):
                result = getattr(NUMPY, op)(
                    constant_value(x) if x.size else np.empty([min(n, 1) for n in x.shape], x.dtype), axes, True
                )
            return self.constant(result.astype(x.dtype)).broadcast(shape)
        order = memory_order([x], long_axes(x.shape))
        reduced = tuple(place for place, axis in enumerate(order) if axis in axes)
        kept = [axis for axis in order if axis not in axes]
        if not reduced:
            return x
        return self.node(op, [x.pick(order)], x.pick(kept).shape, x.dtype, reduced).placed(kept, shape)

    def matmul(self, a: Strided, b: Strided) -> Strided:
        """The product of two stacks of matrices of one dtype."""
        a, b = self._forwarded(a), self._forwarded(b)
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        (rows, inner), columns = a.shape[-2:], b.shape[-1]
        a, b, shape = a.broadcast((*batch, rows, inner)), b.broadcast((*batch, inner, columns)), (*batch, rows, columns)
        if a.dtype.kind != "f" or any(length <= 1 for length in (rows, inner, columns)):
            # With no matrix to reuse, a product is a sum of multiples, which fuses with its neighbours.
            if rows == 1 < columns:
                b = self._along_rows(b)
            elif columns == 1 < rows:
                turned = [*range(len(batch)), -1, -2]
                a = self._along_rows(a.pick(turned)).pick(turned)
            pair = [self.reshape(a, (*a.shape, 1)), self.reshape(b, (*batch, 1, inner, columns))]
            terms = self.map("multiply", pair, a.dtype)
            return self.reshape(self.reduce("sum", terms, (len(batch) + 1,)), shape)
        tall = None if any(b.strides[:-2]) else a.reshape((math.prod(batch) * rows, inner))
        axes = [*long_axes(batch), -2, -1]
        operands = [tall, b.pick((-2, -1))] if tall else [a.pick(axes), b.pick(axes)]
        product = self.node("matmul", operands, (*operands[0].shape[:-1], columns), a.dtype)
        return self.reshape(product, shape)

    def _along_rows(self, x: Strided) -> Strided:
        """In a loop, a tiny matrix whose rows are contiguous, so that a sum of their multiples needs no shuffling.

        The copy leaves the loop if the matrix does not change. If it does, it stays in registers and costs nothing.
        """
        return self.copy(x) if self._depth and x.size <= _LARGEST_TURNED and x.strides[-1] > 1 else x

    def update(self, op: str, base: Strided, place: Strided, value: Strided, offsets: Strided | None) -> Strided:
        """`base` with `value` written at `place`, a view that is laid out as if `base` were dense."""
        if place.size == 0:
            return base
        value = self._forwarded(value)
        if op == "set" and offsets is None and place.fills(base.size):
            return self.reshape(value, base.shape)
        is_known = (
            offsets is None
            and base.node.op == value.node.op == "constant"
            and not has_unknown(base.size, place.size, place.offset, value.offset)
        )
        if is_known and self._depth and base.size <= _LARGEST_FOLDED_UPDATE:  # or every pass would read it, as a mask
            return self.constant(_updated(op, base, place, value))
        axes = long_axes(place.shape) if offsets else memory_order([place], long_axes(place.shape))
        operands = [self._reordered(x.broadcast(place.shape).pick(axes)) for x in (value, offsets) if x is not None]
        detail = (place.pick(axes).strides, place.offset)
        result = self.node(op, [base.squeezed(), *operands], base.shape, base.dtype, detail)
        self._forwarder.note(result.node)
        return result

    def host(
        self, function: Callable[..., Any], operands: Sequence[Strided], results: Sequence[tuple[Shape, DType]]
    ) -> list[Strided]:
        """Calls a function of NumPy arrays. It returns a result of each shape and dtype, in a tuple unless just one."""
        call = self.node("host", operands, (), BOOL, function)
        return [self.node("result", [call], shape, dtype, place) for place, (shape, dtype) in enumerate(results)]

    def extern(self, extern: Extern, operands: Sequence[Strided]) -> list[Strided]:
        """Runs a routine in native code. No operand may be empty."""
        if not extern.takes_lengths:  # so it holds only for these
            for length in (n for x in operands for n in x.shape[len(extern.stack) :]):
                operator.index(length)
        call = self.node("extern", operands, (), BOOL, extern)
        return [self.node("result", [call], extern.stack + x.shape, x.dtype, i) for i, x in enumerate(extern.results)]

    def check(self, failed: Strided, operands: Sequence[Strided], complain: Callable[..., Any]) -> None:
        """Stops the program if `failed` holds, by calling `complain` on the operands' values."""
        if uniform_value(failed) is None or uniform_value(failed):
            self.checks[self.node("check", [failed, *operands], (), failed.dtype, complain).node] = None


def _mark() -> int:
    """A number that is above those of all nodes so far, and below those to come."""
    return Node("empty", (), (), BOOL).number


def memory_order(operands: Sequence[Strided], axes: list[int]) -> list[int]:
    """The order in which most of the operands store these axes, so that channels-last images stay so.

    A matrix keeps its own order: it is cheaper to compute a product transposed than all that follows from it.
    """
    if len(axes) < 3:
        return axes
    votes = [
        sorted(axes, key=lambda axis: -abs(x.strides[axis])) for x in operands if all(x.strides[axis] for axis in axes)
    ]
    return max([axes, *votes], key=votes.count)


def _evaluate(op: str, operands: Sequence[Strided], dtype: DType) -> np.ndarray:
    values = [constant_value(x) for x in operands]
    with np.errstate(all="ignore"):
        if op in NATIVE_SPECIAL:
            return NUMPY.special(values[0], op)
        result = values[0] if op == "cast" else getattr(NUMPY, op)(*values)
        return np.asarray(result).astype(dtype)


def _updated(op: str, base: Strided, place: Strided, value: Strided) -> np.ndarray:
    array = np.array(constant_value(base), order="C")
    strides = [stride * array.itemsize for stride in place.strides]
    part = np.ndarray(place.shape, array.dtype, array, place.offset * array.itemsize, strides)
    with np.errstate(all="ignore"):
        part[...] = constant_value(value) if op == "set" else part + constant_value(value)
    return array
