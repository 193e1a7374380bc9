"""Runs an extern on each item of its stack, and gives it the arrays of one item to read and write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value
from tapegrad.backends.compiler.ir.kernels import Kernel


class Item(NamedTuple):
    """An array in memory, with strides in elements. A number has no axes."""

    start: Pointer
    shape: Shape
    strides: Shape

    @property
    def dtype(self) -> DType:
        return self.start.dtype

    @property
    def transposed(self) -> Item:
        return Item(self.start, self.shape[::-1], self.strides[::-1])

    def at(self, *index: Index) -> Pointer:
        pointer = self.start
        for place, stride in zip(index, self.strides):
            pointer += place if stride == 1 else 0 if stride == 0 else place * stride
        return pointer

    def moved(self, *index: Index) -> Item:
        """The array that starts at this index. Its shape is not made smaller."""
        return self._replace(start=self.at(*index))

    def item(self, place: Index) -> Item:
        """The array at one place of the first axis."""
        return Item(self.at(place), self.shape[1:], self.strides[1:])

    def reversed(self, axis: int) -> Item:
        strides = tuple([-stride if i == axis else stride for i, stride in enumerate(self.strides)])
        return Item(self.start + (self.shape[axis] - 1) * self.strides[axis], self.shape, strides)

    def load(self, *index: Index, lanes: int = 1) -> Value:
        """The element at this index, or a vector of those that follow it along the last axis."""
        first = self.at(*index)
        if lanes == 1 or self.strides[-1] == 1:
            return first.load(lanes)
        return as_vector([first[lane * self.strides[-1]] for lane in range(lanes)])

    def store(self, value: Value, *index: Index) -> None:
        """The inverse of `load`. It converts the value to the array's dtype."""
        first, value = self.at(*index), value.astype(self.dtype)
        if value.lanes == 1 or self.strides[-1] == 1:
            first.store(value)
        else:
            for lane in range(value.lanes):
                first[lane * self.strides[-1]] = value.shuffle([lane])


def as_vector(numbers: Sequence[Value]) -> Value:
    function, dtype, lanes = numbers[0].function, numbers[0].dtype, len(numbers)
    vector = Value(function, dtype, lanes, "poison")
    for lane, number in enumerate(numbers):
        vector = function.emit(dtype, lanes, f"insertelement {vector}, {number}, i32 {lane}")
    return vector


def emit_extern(function: Function, kernel: Kernel, pointers: Sequence[Pointer]) -> None:
    """The kernel's loops are those over the stack."""
    extern, depth = kernel.function, len(kernel.shape)
    function.is_hasty = False

    def run(index: tuple[Index, ...]) -> None:
        if len(index) < depth:
            for place in function.range(0, kernel.shape[len(index)]):
                run((*index, place))
            return
        stacks = [Item(*each) for each in zip(pointers, kernel.shapes, [x.strides for x in kernel.accesses])]
        extern.emit(
            function, *[Item(x.at(*index), x.shape[depth:], x.strides[depth:]) for x in stacks], *extern.settings
        )

    run(())
