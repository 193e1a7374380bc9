"""Tells whether two traces compute the same, though one has axes of length 1 that the other has squeezed away."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from tapegrad.autograd.interop.onnx.frozen_trace import Frozen
from tapegrad.backends.arrays.namespace import UFUNCS
from tapegrad.backends.compiler.ir.graph import COMPOSITE, Constant, Equation, Graph, Operand
from tapegrad.backends.compiler.ir.indices import OpenRange
from tapegrad.backends.compiler.ir.lengths import Length, value_of

_ELEMENTWISE = {*UFUNCS, "where", "astype", "special"}


def are_alike(a: Frozen, b: Frozen, lengths: Sequence[int]) -> bool:
    """Whether the two give the same elements, and make the same checks, if the unknowns have these values."""
    numbering = _Numbering()
    return numbering.of_trace(a, lengths) == numbering.of_trace(b, lengths)


def _plain(x: Any) -> Hashable:
    """A setting or a type, with numbers for its lengths."""
    if isinstance(x, OpenRange):
        start, length, step = map(value_of, x)
        return range(start, start + max(length, 0) * step, step)
    if isinstance(x, tuple):
        return tuple(map(_plain, x))
    return value_of(x) if isinstance(x, Length) else getattr(x, "__code__", x)


def _keeps_order(equation: Equation) -> bool:
    """Whether its result has the elements of its input, in the same order."""
    if equation.primitive not in ("asarray", "later", "reshape", "broadcast_to", "transpose", "getitem"):
        return False
    (x, *arrays), (result,) = equation.inputs, equation.results
    if arrays or value_of(x.type.size) != value_of(result.type.size):
        return False
    if equation.primitive == "transpose":
        long = [axis for axis in equation.settings[0] if value_of(x.type.shape[axis]) > 1]
        return long == sorted(long)
    return equation.primitive != "getitem" or all(getattr(item, "step", 1) > 0 for item in equation.settings[0])


class _Numbering:
    """Gives the same number to the arrays whose elements are computed in the same way."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._of: dict[Operand, int] = {}
        self._checks: list[int] = []

    def _number(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def of_trace(self, trace: Frozen, lengths: Sequence[int]) -> Hashable:
        trace.sizes.assume(lengths)
        inputs = [self._number("input", place) for place in range(len(trace.graph.inputs) - len(trace.given))]
        for array, tensor, _ in trace.given:
            inputs.append(self._number(id(tensor) if tensor is not None or array is None else array.tobytes()))
        return self._of_region(trace.graph, inputs), tuple([x.path for x in trace.outputs])

    def _read(self, operands: Sequence[Operand]) -> tuple[int, ...]:
        return tuple([self._number(x.type.dtype, x.data) if isinstance(x, Constant) else self._of[x] for x in operands])

    def _of_region(self, region: Graph, inputs: Sequence[int]) -> Hashable:
        outer, self._checks = self._checks, []
        results, checks, self._checks = self._results(region, inputs), tuple(self._checks), outer
        return results, checks

    def _results(self, region: Graph, inputs: Sequence[int]) -> tuple[int, ...]:
        self._of.update(zip(region.inputs, inputs))
        for equation in region.equations:
            self._of.update(zip(equation.results, self._of_equation(equation)))
        return self._read(region.results)

    def _of_equation(self, equation: Equation) -> Sequence[int]:
        primitive, operands = equation.primitive, self._read(equation.inputs)
        if primitive == COMPOSITE:
            return self._results(equation.regions[0], operands)
        if _keeps_order(equation):
            return operands
        shapes: list[Any] = [_plain(x.type.shape) for x in (*equation.results, *equation.inputs)]
        if primitive in _ELEMENTWISE:
            long = [axis for axis in range(-len(shapes[0]), 0) if shapes[0][axis] > 1]
            shapes = [tuple([shape[axis] if -axis <= len(shape) else 1 for axis in long]) for shape in shapes]
        elif primitive in ("setitem", "add_at"):  # the value is broadcast
            shapes[2] = tuple(itertools.dropwhile(lambda n: n == 1, shapes[2]))
        head = self._number(primitive, operands, _plain(equation.settings), *shapes)
        regions = [self._of_region(x, [self._number(head, i) for i in range(len(x.inputs))]) for x in equation.regions]
        whole = self._number(head, "with", *regions)
        if regions or primitive in ("fail_if", "check_range"):
            self._checks.append(whole)
        return [self._number(whole, "result", i) for i in range(len(equation.results))]
