"""How a loop or a branch becomes one node, whose regions are graphs of nodes.

A region is built like any other code, and may read the nodes around it. Then it is closed: each such node becomes one
of its inputs. A stack with no fixed length is one int64 among the nodes, which stands for its memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from tapegrad.backends.arrays.dtypes import BOOL, INT64, DType, Shape
from tapegrad.backends.arrays.namespace import COMPARISONS
from tapegrad.backends.compiler.ir.graph import Count, Equation, Looping, Type
from tapegrad.backends.compiler.ir.nodes import (
    CONTROL,
    LARGEST_COPIED_CARRY,
    OVERWRITES,
    SOURCES,
    UPDATES,
    Control,
    Node,
    NodeGraph,
    Output,
    Passes,
    Strided,
    claim_behind,
    dense_strides,
    span,
    uniform_value,
)
from tapegrad.backends.compiler.lowering.builder import Builder, Part
from tapegrad.backends.compiler.lowering.walker import Walker

_FALLIBLE = {"host", "check", *CONTROL}
_MOST_PASSES = 2**62
_TRIFLES = {"add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "where", "cast", *COMPARISONS}
_MOST_TRIFLES, _MOST_SELECTED = 24, 4  # elements
_MOST_SEARCHED = 32  # nodes between a condition and a carry


def _dense(node: Node, shape: Shape) -> Strided:
    return Strided(node, shape, dense_strides(shape), 0)


def _flat(node: Node) -> Strided:
    return _dense(node, (node.size,))


def _claim(x: Strided) -> Strided:
    long = x.squeezed()
    return _flat(Node("claim", (long,), long.shape, x.dtype))


def _captures(parts: Sequence[Part], results: Sequence[Strided]) -> list[Node]:
    """The nodes around them that the parts read. Constants and the like can be used in any graph."""
    own = {node for part in parts for node in part.nodes}
    read = [*(x.node for part in parts for node in part.nodes for x in node.inputs), *(x.node for x in results)]
    return [node for node in dict.fromkeys(read) if node not in own and (node.op == "input" or node.op not in SOURCES)]


def _closed(part: Part, inputs: Sequence[Node], outputs: Sequence[Output]) -> NodeGraph:
    """The part as a graph of its own, with a new input in the place of each of these nodes."""
    slots = [Node("input", (), node.shape, node.dtype, slot) for slot, node in enumerate(inputs)]
    new = dict(zip(inputs, slots))

    def moved(x: Strided) -> Strided:
        return x.of(new.get(x.node, x.node))

    for node in part.nodes:
        if node not in new:
            new[node] = Node(node.op, tuple(map(moved, node.inputs)), node.shape, node.dtype, node.detail)
    changed = [Output(moved(x), slot) for x, slot in outputs if slot is None or not _is_all_of(x, inputs[slot])]
    return NodeGraph(slots, changed, [new[check] for check in part.checks], is_region=True)


def _is_all_of(x: Strided, node: Node) -> bool:
    return x.node is node and x.is_whole


def _result(builder: Builder, control: Node, slot: int, shape: Shape, dtype: DType) -> Strided:
    return builder.node("result", [control.view], shape, dtype, slot)


def _origin(x: Strided, part: Part) -> Node | None:
    """The node that `x` is a later version of, after any writes in place that the part makes."""
    own = set(part.nodes)
    while x.is_whole and x.node in own:
        if not (update := x.node if x.node.op in OVERWRITES else claim_behind(x.node)):
            break
        x = update.inputs[0]
    return x.node if x.is_whole else None


def _sets_known_places(node: Node) -> bool:
    return node.op == "set" and len(node.inputs) == 2


# Loops


class _Loop:
    """Lowers one loop. `inputs` has a node for each slot of its body so far, and `operands` what is bound to it."""

    def __init__(self, builder: Builder, looping: Looping, count: Strided) -> None:
        self.builder, self.looping = builder, looping
        self.inputs: list[Node] = []
        self.operands: list[Strided] = []
        self.growing: set[int] = set()
        self.position = self._bind(count, (), INT64)
        builder.bounds.given[self.position.node] = 0, (looping.count if self.is_fixed else _MOST_PASSES) - 1  # type: ignore[operator]
        if looping.count is Count.GIVEN:
            builder.bounds.counts[self.position.node] = count

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.looping.count, int)

    def _bind(self, operand: Strided, shape: Shape, dtype: DType) -> Strided:
        self.operands.append(operand)
        self.inputs.append(Node("input", (), shape, dtype, len(self.inputs)))
        return self.inputs[-1].view

    def carry(self, first: Strided) -> Strided:
        if not first.size:
            return first
        current = self._bind(first, first.shape, first.dtype)
        self.builder.loop_state.add(current.node)
        return current

    def row(self, stack: Strided, kind: Type) -> Strided:
        """The row at the loop's position, as it lies in the stack."""
        builder, (shape, dtype) = self.builder, kind
        if not kind.size:
            return builder.full(shape, 0, dtype)
        if not self.is_fixed:
            self.growing.add(len(self.inputs))
            return self._bind(stack, shape, dtype)
        (count, *_), (pitch, *strides) = stack.shape, stack.strides
        if not pitch:
            return stack.pick(range(1, len(stack.shape)))
        low, high = span(shape, tuple(strides), stack.offset)
        rows = Strided(stack.node, (count, high - low), (pitch, int(high - low > 1)), low)
        node = self._bind(rows, (high - low,), dtype).node
        if ends := builder.bounds.ends(stack):
            builder.bounds.given[node] = ends
        return Strided(node, shape, tuple(strides), stack.offset - low)

    def stays(self, node: Node) -> bool:
        """What may fail can go before the loop only if that is sure to make a pass."""
        return node.op == "input" or (node.op in _FALLIBLE and not self.is_fixed)

    def frames(self, part: Part) -> dict[int, Strided]:
        """Makes a carry of each large array that every pass fills in at the same places, such as a padded grid.

        The rest of it then need not be written again. The result has the slot and the next value of each.
        """
        own, frames = set(part.nodes), {}
        firsts = [x for x in part.nodes if _sets_known_places(x) and x.size > LARGEST_COPIED_CARRY]
        firsts = [x for x in firsts if x.inputs[0].node not in own and x.inputs[0].node.op != "empty"]
        reads = NodeGraph([], list(map(Output, part.results)), part.checks).reads(own) if firsts else {}
        for first in firsts:
            last = first
            while len(reads[last]) == 1 and (read := reads[last][0]).is_base and read.view.is_whole:
                if read.reader is None or not _sets_known_places(read.reader):
                    break
                last = read.reader
            if all(read.reader and not read.is_base for read in reads[last]):
                frames[len(self.inputs)] = last.view
                first.inputs = (self.carry(first.inputs[0]), *first.inputs[1:])
        return frames

    def places(self, carries: dict[int, Strided], part: Part) -> dict[int, int]:
        """For the slot of each carry, the slot where a pass leaves its next value.

        That is its own, unless the value is a large array that is already in another, or its own is taken in that way.
        """
        slots = {self.inputs[slot]: slot for slot in carries if self.inputs[slot].size > LARGEST_COPIED_CARRY}
        origins = {slot: slots.get(_origin(x, part)) for slot, x in carries.items()}  # type: ignore[arg-type]
        takers = {origin: slot for slot, origin in origins.items() if origin is not None}
        takers |= {slot: slot for slot, origin in origins.items() if origin == slot}
        places = {slot: origin for origin, slot in takers.items()}
        for slot in carries.keys() - places.keys():
            places[slot] = slot
            while places[slot] in takers:  # A chain of moves ends at a slot that nobody takes.
                places[slot] = takers[places[slot]]
        return places


def lower_loop(walker: Walker, equation: Equation, operands: Sequence[Strided], looping: Looping) -> list[Strided]:
    builder, (body,), start, count = walker.builder, equation.regions, looping.first_carry, looping.carries
    firsts, stacks = operands[start : start + count], operands[start + count :]
    if looping.count == 0:
        return [*firsts, *(builder.full(x.type.shape, 0, x.type.dtype) for x in equation.results[count:])]
    taken: list[Strided] = []
    loop: _Loop

    def build() -> list[Strided]:
        nonlocal loop
        loop = _Loop(builder, looping, operands[0] if start else builder.full((), 0, INT64))
        taken.extend(map(loop.carry, firsts))
        rows = [loop.row(stack, x.type) for stack, x in zip(stacks, body.inputs[1 + count :])]
        builder.loop_state.update(x.node for x, stack in zip(rows, stacks) if stack.node in builder.loop_state)
        builder.newest = loop.position.node
        return walker.call(body, [loop.position, *taken, *rows])

    part = builder.apart(build, lambda node: loop.stays(node))
    carries = {x.node.detail: following for x, following in zip(taken, part.results) if x.size}
    carries |= loop.frames(part)
    rows, places = [x for x in part.results[count:] if x.size], loop.places(carries, part)
    captures = [x for x in _captures([part], [*carries.values(), *rows]) if x not in loop.inputs]
    inputs = [*loop.inputs, *captures]
    outputs = [*(Output(x, places[slot]) for slot, x in carries.items()), *map(Output, rows)]
    row_slots = range(len(inputs), len(inputs) + len(rows))

    moves = {slot: place for slot, place in places.items() if place != slot}
    growing = frozenset([*loop.growing, *(() if loop.is_fixed else row_slots)])
    passes = Passes(looping.count, looping.reverse, tuple(carries), moves, growing)
    bound = [*(_claim(x) if slot in carries else x for slot, x in enumerate(loop.operands)), *map(_flat, captures)]
    node = Node("repeat", tuple(bound), (), BOOL, Control((_closed(part, inputs, outputs),), passes))
    if part.checks and not looping.repeats:
        builder.checks[node] = None

    results, unread = [], iter(row_slots)
    for x, row in zip(equation.results[count:], part.results[count:]):
        shape, dtype = x.type if loop.is_fixed else ((), INT64)
        is_stored = math.prod(x.type.shape[1:]) > 0
        results.append(
            _result(builder, node, next(unread), shape, dtype) if is_stored else builder.full(shape, 0, dtype)
        )
        if is_stored and dtype == BOOL and row.node in builder.loop_state:  # The gradient will make the same choices.
            builder.loop_state.add(results[-1].node)
    return [*(_result(builder, node, x.node.detail, x.shape, x.dtype) if x.size else x for x in taken), *results]


# Branches


def _is_trifling(parts: Sequence[Part], results: Sequence[Strided]) -> bool:
    """Whether to compute both sides and select takes less time than one wrong guess by the processor."""
    nodes = [node for part in parts for node in part.nodes]
    return (
        sum(x.size for x in results) <= _MOST_SELECTED
        and sum(node.size for node in nodes) <= _MOST_TRIFLES
        and all(node.op in _TRIFLES or (node.op in UPDATES and len(node.inputs) == 2) for node in nodes)
    )


def _is_correction(builder: Builder, condition: Strided, parts: Sequence[Part]) -> bool:
    """Whether just one side does anything, on a test of a loop's own state, as in `if height < 0: speed = -speed`.

    The processor mostly guesses such a test right, and goes on. To select, every pass would have to wait for it.
    """
    if all(part.nodes for part in parts) or not any(part.nodes for part in parts):
        return False
    behind = [condition.node]
    for node in itertools.islice(behind, _MOST_SEARCHED):
        if node.op != "gather":  # Data are hard to guess, whatever their index is.
            behind += [x.node for x in node.inputs if x.node not in behind]
    return not builder.loop_state.isdisjoint(behind)


def lower_branch(walker: Walker, equation: Equation, operands: Sequence[Strided]) -> list[Strided]:
    """A result that a side gets by writing into an array, or by leaving it alone, is made in that array's place."""
    builder, (condition,) = walker.builder, operands
    if (known := uniform_value(condition)) is not None:
        return walker.call(equation.regions[0 if known else 1], [])
    parts = [
        builder.apart(lambda side=side: walker.call(side, []), lambda node: node.op not in SOURCES)  # type: ignore[misc]
        for side in equation.regions
    ]
    pairs = list(zip(*(part.results for part in parts)))
    differing = [pair for pair in dict.fromkeys(pairs) if pair[0].size and pair[0] != pair[1]]
    if _is_correction(builder, condition, parts):
        builder.loop_state.add(condition.node)
    elif _is_trifling(parts, [x for x, _ in differing]):
        return [builder.map("where", [condition, *x], x[0].dtype) if x in differing else x[0] for x in pairs]
    captures = _captures(parts, [x for pair in differing for x in pair])
    inputs = [Node("input", (), (), BOOL), *captures]

    unclaimed = {node: slot for slot, node in enumerate(captures, 1)}
    places: dict[tuple[Strided, ...], int | None] = {}
    for pair in differing:
        origins = [node for node in map(_origin, pair, parts) if node in unclaimed]
        places[pair] = unclaimed.pop(origins[0]) if origins else None
    regions = [
        _closed(part, inputs, [Output(pair[i], places[pair]) for pair in differing]) for i, part in enumerate(parts)
    ]
    bound = [_flat(node) if node in unclaimed else _claim(node.view) for node in captures]
    node = Node("branch", (condition, *bound), (), BOOL, Control(tuple(regions)))
    if any(part.checks for part in parts):
        builder.checks[node] = None

    fresh = itertools.count(len(inputs))
    results = {
        pair: _result(builder, node, places[pair] or next(fresh), pair[0].shape, pair[0].dtype) for pair in differing
    }
    return [results.get(pair, pair[0]) for pair in pairs]
