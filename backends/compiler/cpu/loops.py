"""Generates the nested loops of a fused elementwise or reducing kernel.

One axis is vectorised: its loop takes several positions at a time, one in each lane. Each value is computed in the
outermost loop that has all that it depends on. LLVM's optimizer does not run, so nothing else would do either job.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, DType
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.cpu.llvm_text import INT32, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.operators import OPERATIONS
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.cpu.transposed_copies import emit_transposing, runs_of
from tapegrad.backends.compiler.ir.kernels import Kernel, Step, neutral_value, total_dtype
from tapegrad.backends.compiler.ir.nodes import UPDATES


class Choices(NamedTuple):
    """How a kernel's loops are written. With the same choices, its sums are rounded in the same way."""

    axis: int | None  # the vectorised one
    lanes: int
    order: tuple[int, ...]  # the axes, from the outermost loop inwards
    totals: tuple[DType, ...]  # the dtype in which each reduction is accumulated


def choices_for(kernel: Kernel, target: Target) -> Choices:
    axis, lanes = choose_vectors(kernel, target)
    # Kept axes go outside reduced ones, so that totals stay in registers. Among the axes of its own kind, the
    # vectorised one goes innermost, or outermost if it is so short that its loop would turn at most twice.
    inward = 1 if axis is not None and kernel.shape[axis] > 2 * lanes else -1
    order = sorted(range(len(kernel.shape)), key=lambda i: (i in kernel.reduced, inward * (i == axis)))
    terms = math.prod(kernel.shape[i] for i in kernel.reduced) // (lanes if axis in kernel.reduced else 1)
    totals = [total_dtype(step, terms) for step in kernel.steps if step.op in REDUCTIONS]
    return Choices(axis, lanes, tuple(order), tuple(totals))


def most_lanes(kernel: Kernel, target: Target) -> int:
    """How many elements one turn of a kernel's loop takes, if its axis is long."""
    return _register_lanes(kernel, target) * _registers(kernel)


def _registers(kernel: Kernel) -> int:
    """Several registers of totals hide the latency of an addition."""
    return 4 if kernel.reduced and len(kernel.steps) < 12 else 1


def _register_lanes(kernel: Kernel, target: Target) -> int:
    return target.lanes(FLOAT32 if any(step.dtype.itemsize == 4 for step in kernel.steps) else FLOAT64)


def meeting_writes(kernel: Kernel, axis: int) -> list[Step]:
    """The updates by which two positions along an axis may write to one element."""
    return [step for step in kernel.steps if step.op in UPDATES and kernel.accesses[step.detail].strides[axis] == 0]


def choose_vectors(kernel: Kernel, target: Target) -> tuple[int | None, int]:
    """The axis that is cheapest to vectorise, or None if scalar code is cheaper, and how many lanes to use."""
    lanes = _register_lanes(kernel, target)
    best, least = None, float(len(kernel.steps))
    scattered = [x for x in kernel.accesses if x.scattered]
    for axis, length in enumerate(map(int, kernel.shape)):
        meeting = meeting_writes(kernel, axis)
        if length == 1 or any(step.op == "set" for step in meeting):
            continue  # Two lanes might write to one address.
        # An access whose lanes are not neighbours in memory goes one lane at a time. Costs are in steps per element.
        apart = sum([x.strides[axis] not in (0, 1) for x in kernel.accesses] + [not x.strides[axis] for x in scattered])
        cost = -(-length // lanes) * (len(kernel.steps) + 2 * lanes * (apart + len(meeting))) / length
        if cost <= least:
            best, least = axis, cost
    if best is None:
        return None, 1
    return best, min(lanes * _registers(kernel), 1 << (int(kernel.shape[best]) - 1).bit_length())


class _Nest:
    """Writes one kernel's loops.

    For each step, `depths` has the number of loops around it, and `values` its result in the code that is being
    written.
    """

    def __init__(self, function: Function, kernel: Kernel, choices: Choices) -> None:
        self.function, self.kernel = function, kernel
        self.axis, self.lanes, self.order, self.total_dtypes = choices
        self.reductions = [step for step in kernel.steps if step.op in REDUCTIONS]
        self.depths: list[int] = []
        for step in kernel.steps:
            depth = max((self.depths[i] for i in step.operands), default=0)
            if step.op == "load":
                strides = kernel.accesses[step.detail].strides
                depth = max([depth, *(at + 1 for at, axis in enumerate(self.order) if strides[axis] != 0)])
            self.depths.append(len(self.order) if step.op in UPDATES or step.op in REDUCTIONS else depth)
        self.values: list[Any] = [None] * len(kernel.steps)

    def enter(self, depth: int, pointers: Sequence[Pointer], active: Index, totals: list[Value]) -> list[Value]:
        """Writes the code inside `depth` loops, and returns the new totals.

        `active` is the number of lanes that hold real elements, or a mask of them. The totals start just outside the
        first reduced loop, and are stored when that has ended.
        """
        owns_totals = depth == len(self.order) - len(self.kernel.reduced)
        if owns_totals:
            totals = list(map(self.identity, self.reductions, self.total_dtypes))
        for place, step in enumerate(self.kernel.steps):
            if self.depths[place] == depth and step.op not in REDUCTIONS:
                self.values[place] = self.compute(step, pointers, active)
        if depth == len(self.order):
            totals = [self.accumulate(step, total, active) for step, total in zip(self.reductions, totals)]
        else:
            totals = self.sweep(depth, pointers, active, totals)
        if not owns_totals:
            return totals
        for step, total in zip(self.reductions, totals):
            while self.axis in self.kernel.reduced and total.lanes > 1:  # Each lane has a part of the one total.
                half = total.lanes // 2
                total = _combine(step, total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
            self.address(step, pointers, []).store(total.astype(step.dtype), active if total.lanes > 1 else None)
        return []

    def sweep(self, depth: int, pointers: Sequence[Pointer], active: Index, totals: list[Value]) -> list[Value]:
        """Writes the loop at this depth, and then one more turn with fewer lanes for any elements left over."""
        axis = self.order[depth]
        width = self.lanes if axis == self.axis else 1
        length: Index = self.kernel.shape[axis]

        def turn(i: Index, *totals: Value, active: Index = active) -> list[Value]:
            strides = [x.strides[axis] for x in self.kernel.accesses]
            moves = {stride: i * (stride * width) if stride != 0 else 0 for stride in dict.fromkeys(strides)}
            return self.enter(depth + 1, [p + moves[s] for p, s in zip(pointers, strides)], active, list(totals))

        function = self.function
        if isinstance(length, int):
            whole, left = divmod(length, width)
            totals = function.loop(whole, turn, totals)
            return turn(whole, *totals, active=left) if left else totals
        if width == 1:
            return function.loop(length, turn, totals)
        count, rest = length >> (width.bit_length() - 1), length & (width - 1)
        mask = function.vector(range(width), INT32) < rest.astype(INT32)
        so_far = function.branch(count > 0, lambda: function.loop(count, turn, totals), totals)
        return function.branch(rest > 0, lambda: turn(count, *so_far, active=mask), so_far)

    def address(self, step: Step, pointers: Sequence[Pointer], offsets: Sequence[Value]) -> Pointer:
        """Where a step reads or writes: one address if its lanes are neighbours or all alike, or else one for each."""
        pointer = pointers[step.detail] + (offsets[0] if offsets else 0)
        access = self.kernel.accesses[step.detail]
        stride: Index = 0 if self.axis is None else access.strides[self.axis]
        if isinstance(stride, Value):
            return pointer + self.function.vector(range(self.lanes), INT64) * stride
        if stride and (stride != 1 or pointer.lanes > 1 or access.buffer is None):
            return pointer + self.function.vector([lane * stride for lane in range(self.lanes)], INT64)
        return pointer

    def width(self, step: Step, pointer: Pointer) -> int:
        """How many lanes a load has. One that does not move along the vectorised axis stays a scalar."""
        moves = self.axis is not None and self.kernel.accesses[step.detail].strides[self.axis] != 0
        return self.lanes if moves else pointer.lanes

    def takes_every_other(self, step: Step, active: Index) -> bool:
        """As for a part of complex numbers. Two whole loads, which overlap to stay inside, beat one for each lane."""
        stride = 0 if self.axis is None else self.kernel.accesses[step.detail].strides[self.axis]
        return isinstance(stride, int) and stride == 2 and isinstance(active, int) and active == self.lanes

    def compute(self, step: Step, pointers: Sequence[Pointer], active: Index) -> Value | None:
        """Writes a step that is not a reduction. Returns its value, or None for a store."""
        operands = [self.values[i] for i in step.operands]
        if step.op == "constant":
            return self.function.constant(step.detail, step.dtype)
        if step.op == "cast":
            return operands[0].astype(step.dtype)
        if step.op == "load":
            pointer = self.address(step, pointers, operands)
            if self.kernel.accesses[step.detail].buffer is None:  # Such an access stands for its own position.
                return pointer.address()
            lanes = self.width(step, pointer)
            if not operands and self.takes_every_other(step, active):
                first, second = (x.load(lanes) for x in (pointers[step.detail], pointers[step.detail] + (lanes - 1)))
                return first.shuffle([2 * i + (2 * i >= lanes) for i in range(lanes)], second)
            return pointer.load(lanes, active if lanes > 1 else None)
        if step.op not in UPDATES:
            return OPERATIONS[step.op](*operands)
        if self.axis is not None and step in meeting_writes(self.kernel, self.axis):
            self.add_in_turn(pointers[step.detail], active, *operands)
            return None
        pointer, value = self.address(step, pointers, operands[1:]), operands[0].splat(self.lanes)
        pointer.store(
            OPERATIONS["add"](pointer.load(self.lanes, active), value) if step.op == "add_to" else value, active
        )
        return None

    def add_in_turn(self, start: Pointer, active: Index, terms: Value, offsets: Value | None = None) -> None:
        """Adds each lane to memory before it takes the next, which may go to the same element."""

        def add(lane: int) -> None:
            pointer = start if offsets is None else start + _lane(offsets, lane)
            pointer.store(OPERATIONS["add"](pointer.load(), _lane(terms, lane)))

        for lane in range(self.lanes if isinstance(active, Value) else active):
            if isinstance(active, Value):
                self.function.branch(_lane(active, lane), functools.partial(add, lane))
            else:
                add(lane)

    def identity(self, step: Step, dtype: DType) -> Value:
        """The total that a reduction starts from."""
        return self.function.constant(neutral_value(step.op, dtype), dtype, self.lanes)

    def accumulate(self, step: Step, total: Value, active: Index) -> Value:
        """The total with one more term. Lanes past the end of a reduced axis keep what they had."""
        result = _combine(step, total, self.values[step.operands[0]].astype(total.dtype))
        if self.axis not in self.kernel.reduced or active == self.lanes:
            return result
        mask = active if isinstance(active, Value) else self.function.first_lanes(active, self.lanes)
        return mask.select(result, total)


def _lane(x: Value, lane: int) -> Value:
    return x.shuffle([lane]) if x.lanes > 1 else x


def _combine(step: Step, total: Value, value: Value) -> Value:
    return OPERATIONS[REDUCTIONS[step.op]](value, total)


def emit_loop(function: Function, kernel: Kernel, pointers: Sequence[Pointer], choices: Choices | None = None) -> None:
    """Writes a "loop" kernel, given the address of each access at its first point.

    If the `choices` are given, its lengths and strides may be values. No such length may be 0, and no such stride.
    """
    if choices is None:
        kernel = kernel.coalesced()
    if runs := runs_of(kernel):
        emit_transposing(function, kernel, runs, pointers)
    else:
        nest = _Nest(function, kernel, choices or choices_for(kernel, function.target))
        nest.enter(0, pointers, nest.lanes, [])
