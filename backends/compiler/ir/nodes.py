"""A program after lowering: nodes that compute arrays, joined by strided views.

A node's result is a dense row-major array. Transposes, slices, broadcasts and most reshapes
compute nothing, so they are not nodes: they only change the `Strided` view through which a later node reads.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.arrays.namespace import NATIVE_SPECIAL, REDUCTIONS, UFUNCS
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.lengths import has_unknown, shape_cache, surely_divides, surely_equal

ELEMENTWISE = frozenset({*UFUNCS, *NATIVE_SPECIAL, "where", "cast", "copy", "gather"})
SOURCES = frozenset({"input", "constant", "iota", "empty"})
UPDATES = frozenset({"set", "add_to"})
FUSIBLE = ELEMENTWISE | REDUCTIONS.keys() | UPDATES
OVERWRITES = UPDATES | {"claim"}
CONTROL = frozenset({"repeat", "branch"})

LARGEST_COPIED_CARRY = 64  # elements: a larger one that changes places keeps its memory

_numbers = itertools.count()


@dataclass(eq=False, slots=True)
class Node:
    """One computed array. Nodes are numbered as they are made, so numbers sort them topologically.

    | op | inputs | detail |
    | --- | --- | --- |
    | input | | its position among the program's inputs |
    | constant | | the NumPy array |
    | iota, empty | | |
    | an elementwise op | operands, all of the node's shape | |
    | gather | source, and offsets to add to each of its addresses | |
    | sum, prod, max, min | operand | the axes to reduce |
    | matmul | two stacks of matrices | |
    | set, add_to | base, value, and perhaps offsets as for gather | the (strides, offset) to write at |
    | host | operands | a function of NumPy arrays. The node has no array of its own |
    | extern | operands | an `Extern`. The node has no array of its own |
    | repeat, branch | the count or the condition, then one for each other input of its regions | a `Control` |
    | claim | an array that a repeat or a branch starts from, and writes into | |
    | result | a host, extern, repeat or branch node | which of its results it is, or which slot of its regions |
    | check | a flag, then operands | a function of the operands, called to raise if the flag is set |
    """

    op: str
    inputs: tuple[Strided, ...]
    shape: Shape
    dtype: DType
    detail: Any = None
    number: int = field(default_factory=_numbers.__next__)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def view(self) -> Strided:
        return Strided(self, self.shape, dense_strides(self.shape), 0)


def strides_for(shape: Shape) -> Shape:
    """Row-major strides, in elements. As in every view, an axis of length 1 has stride 0."""
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(0 if length == 1 else step)
        step *= length
    return tuple(reversed(strides))


dense_strides = shape_cache(4096)(strides_for)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length != 1]


def _is_in_order(axes: Sequence[int], ndim: int) -> bool:
    """Most views are, and to share them saves a long program much time and memory."""
    return len(axes) == ndim and (not ndim or list(axes) == list(range(ndim)))


def span(shape: Shape, strides: Shape, offset: int) -> tuple[int, int]:
    """The first element that a strided layout touches, and the one after the last."""
    low = high = offset
    for length, stride in zip(shape, strides):
        if (reach := (length - 1) * stride) < 0:
            low += reach
        else:
            high += reach
    return low, high + 1


class Strided(NamedTuple):
    """The array whose element i is element `offset + i · strides` of a node's result."""

    node: Node
    shape: Shape
    strides: Shape
    offset: int

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of the node's result, in order."""
        return self.fills(self.node.size)

    @property
    def moving_axes(self) -> list[int]:
        """The axes along which the view does not just repeat one element."""
        return [axis for axis, stride in enumerate(self.strides) if stride]

    def fills(self, size: int) -> bool:
        return self.offset == 0 and self.size == size and self.strides == dense_strides(self.shape)

    def of(self, node: Node) -> Strided:
        """The same view of another node."""
        return Strided(node, self.shape, self.strides, self.offset)

    def pick(self, axes: Sequence[int]) -> Strided:
        """These axes in this order. Those left out are read at index 0."""
        if _is_in_order(axes, len(self.shape)):
            return self
        shape, strides = self.shape, self.strides
        return Strided(self.node, tuple([shape[i] for i in axes]), tuple([strides[i] for i in axes]), self.offset)

    def squeezed(self) -> Strided:
        """Without its axes of length 1."""
        return self.pick(long_axes(self.shape))

    def placed(self, axes: Sequence[int], shape: Shape) -> Strided:
        """Undoes `pick`: its axes become these of `shape`, and it repeats along the others."""
        if _is_in_order(axes, len(shape)) and shape == self.shape:
            return self
        strides = dict(zip(axes, self.strides))
        return Strided(self.node, shape, tuple([strides.get(axis, 0) for axis in range(len(shape))]), self.offset)

    def broadcast(self, shape: Shape) -> Strided:
        if surely_equal(shape, self.shape):
            return self
        extra = len(shape) - len(self.shape)
        if extra < 0 or any(have not in (1, want) for have, want in zip(self.shape, shape[extra:])):
            raise ValueError(f"shape {self.shape} cannot be broadcast to {shape}")
        return Strided(self.node, shape, (0,) * extra + self.strides, self.offset)

    def reshape(self, shape: Shape) -> Strided | None:
        """The same elements in another shape, or None if no strides can express that."""
        axes = [(length, stride) for length, stride in zip(self.shape, self.strides) if length != 1]
        strides = []
        left, step = 1, 0  # of the run of evenly spaced elements now being divided among new axes
        for length in reversed(shape):
            if length == 1 or 0 in shape:
                strides.append(0)
                continue
            while axes and not surely_divides(length, left):
                outer, stride = axes.pop()
                if left == 1:
                    step = stride
                elif stride != step * left:
                    return None
                left *= outer
            strides.append(step)
            left, step = left // length, step * length
        return Strided(self.node, shape, tuple(reversed(strides)), self.offset)


def constant_value(view: Strided) -> np.ndarray | None:
    """The elements of a view of a constant, or None if it is not one."""
    if view.node.op != "constant":
        return None
    size = view.dtype.itemsize
    strides = [stride * size for stride in view.strides]
    return np.ndarray(view.shape, view.dtype, view.node.detail, view.offset * size, strides)


def uniform_value(view: Strided) -> Any:
    """The one number that fills a view, or None if it is not known to be so."""
    return (
        view.node.detail.flat[view.offset]
        if view.node.op == "constant" and not any(view.strides) and not has_unknown(view.offset)
        else None
    )


def claim_behind(node: Node) -> Node | None:
    """The claim whose memory a node has, if it is a result that a loop or a branch wrote in place."""
    if node.op != "result" or node.detail >= len(operands := node.inputs[0].node.inputs):
        return None
    return operands[node.detail].node if operands[node.detail].node.op == "claim" else None


class Output(NamedTuple):
    """A result. If it `replaces` an input (given by position), it is written over that input."""

    view: Strided
    replaces: int | None = None


class Read(NamedTuple):
    """A view that is input number `place` of `reader`, or else an output."""

    view: Strided
    reader: Node | None = None
    place: int = 0

    @property
    def is_base(self) -> bool:
        """Whether it is the array that an update or a claim starts from."""
        return self.place == 0 and self.reader is not None and self.reader.op in OVERWRITES

    @property
    def is_scattered(self) -> bool:
        """Whether it is the source of a gather, which may read any element of the node."""
        return self.place == 0 and self.reader is not None and self.reader.op == "gather"


class Passes(NamedTuple):
    """How a loop runs its body. The numbers are those of the body's slots, as `Kernel` explains."""

    count: int | Count  # type: ignore[assignment]
    reverse: bool
    carries: tuple[int, ...]
    moves: dict[int, int]
    growing: frozenset[int]

    def __str__(self) -> str:
        number = f"{self.count:,}" if type(self.count) is int else repr(self.count)
        count = _OPEN_COUNTS[self.count] if type(self.count) is Count else f"{number} times"
        return f"{count}{', in reverse' * self.reverse}"


_OPEN_COUNTS = {Count.WHILE: "while true", Count.GIVEN: "a given count"}


class Control(NamedTuple):
    """The body of a loop and its `passes`, or else the two sides of a branch."""

    regions: tuple[NodeGraph, ...]
    passes: Passes | None = None

    def __str__(self) -> str:
        return str(self.passes or "")


@dataclass
class NodeGraph:
    """A program, or a region of one. Its `checks` include the loops and branches that hold any.

    A failed check must stop a program before it overwrites any input. A region need not take that care, since what
    it overwrites belongs to its loop or branch.
    """

    inputs: list[Node]
    outputs: list[Output]
    checks: list[Node]
    is_region: bool = False
    _found: tuple[list[Node], list[Node]] = field(default=([], []), init=False, repr=False)  # roots, and their nodes

    def nodes(self) -> list[Node]:
        """The nodes that the outputs and checks depend on, in the order they were made."""
        roots = [*(output.view.node for output in self.outputs), *self.checks]
        if roots != self._found[0]:
            self._found = roots, ancestors(roots)
        return self._found[1]

    def replaced(self) -> set[Node]:
        """The inputs that outputs are written over."""
        return {self.inputs[place] for _, place in self.outputs if place is not None}

    def reads(self, sources: Iterable[Node]) -> dict[Node, list[Read]]:
        """Every use of each of these nodes, oldest first."""
        reads: dict[Node, list[Read]] = {node: [] for node in sources}
        for node in self.nodes():
            for place, view in enumerate(node.inputs):
                if view.node in reads:
                    reads[view.node].append(Read(view, node, place))
        for view, _ in self.outputs:
            if view.node in reads:
                reads[view.node].append(Read(view))
        return reads

    def __str__(self) -> str:
        nodes = self.nodes()
        names = {node: f"%{i}" for i, node in enumerate(nodes)}

        def describe(view: Strided) -> str:
            layout = "" if view.is_whole else f"[{view.shape} by {view.strides} from {view.offset}]"
            return names[view.node] + layout

        lines = []
        for node in nodes:
            words = [describe(view) for view in node.inputs]
            if node.detail is not None and not callable(node.detail):
                words.append("..." if node.op == "constant" and node.size > 1 else str(node.detail))
            kind = "" if node.op in ("host", "extern", "check", *CONTROL) else f": {node.dtype}{list(node.shape)}"
            lines.append(f"{names[node]}{kind} = {node.op}({', '.join(filter(None, words))})")
            for region in node.detail.regions if node.op in CONTROL else ():
                lines += ["    region:", *(f"        {line}" for line in str(region).splitlines())]
        for view, replaces in self.outputs:
            lines.append(f"{'return' if replaces is None else f'input {replaces} <-'} {describe(view)}")
        return "\n".join(lines)


def ancestors(roots: Iterable[Node], since: int = -1) -> list[Node]:
    """The roots and all that they depend on, oldest first. It leaves out the nodes up to number `since`."""
    found = {node for node in roots if node.number > since}
    pending = list(found)
    while pending:
        for view in pending.pop().inputs:
            if view.node not in found and view.node.number > since:
                found.add(view.node)
                pending.append(view.node)
    return sorted(found, key=lambda node: node.number)
