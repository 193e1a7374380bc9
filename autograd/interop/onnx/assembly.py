"""Puts the traces of a function together as one ONNX graph, with its inputs, weights, checks and outputs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from tapegrad.autograd.interop.onnx.conditions import Condition
from tapegrad.autograd.interop.onnx.free_axes import Start
from tapegrad.autograd.interop.onnx.frozen_trace import Frozen, Given, Output
from tapegrad.autograd.interop.onnx.onnx_nodes import Value, element_type
from tapegrad.autograd.interop.onnx.protobuf import Dimensions
from tapegrad.autograd.interop.onnx.rules.control_nodes import all_checks, choose
from tapegrad.autograd.interop.onnx.size_cases import Case, Coverage
from tapegrad.autograd.interop.onnx.translator import Translator
from tapegrad.backends.arrays.dtypes import FLOAT64, UINT64, is_complex, real_dtype
from tapegrad.backends.compiler.ir.lengths import Length


class Assembly:
    """`weight_names` has a name for the id of each tensor that the function may read."""

    def __init__(self, start: Start, coverage: Coverage, opset: int, weight_names: Mapping[int, str]) -> None:
        self._start, self._cases, self._weight_names = start, coverage.cases, weight_names
        self._xp = xp = Translator(opset)
        self._weights: dict[int, Value] = {}
        self.main = xp.main
        self.written: list[Value] = []  # the weights that the function changes

        self._take_inputs()
        if not coverage.is_complete:
            served = functools.reduce(operator.or_, map(self._serves, self._cases))
            xp.check(~served, f"the model was not exported for this {' and '.join(start.names)}")
        outputs = self._outputs(self._cases)
        if xp.body.checks:  # they must be needed for something
            zero = all_checks(xp, xp.body)
            outputs = [xp("Reshape", x, xp("Shape", x) + zero) for x in outputs]
        xp.body.outputs = outputs

    def _take_inputs(self) -> None:
        xp, firsts = self._xp, dict[int, tuple[Value, int]]()
        for x in self._start.inputs:
            xp.body.inputs.append(value := Value(xp, real_dtype(x.dtype) if is_complex(x) else x.dtype))
            for axis, number in x.free.items():
                first = firsts.setdefault(number, (value, axis))
                if first[0] is not value or first[1] != axis:  # runtimes do not compare axes that have one name
                    message = f"axis {axis} of {x.name} must be as long as the other {self._start.names[number]} axes"
                    xp.check(xp.length_of(value, axis) != xp.length_of(*first), message)
        xp.axes = [firsts[number] for number in sorted(firsts)]

    def _serves(self, case: Case) -> Value:
        def hold(conditions: list[Condition]) -> Value:
            truths = [x.holds(self._xp.number(x.formula)) for x in conditions]
            return functools.reduce(operator.and_, truths) if truths else self._xp.constant(True)

        return functools.reduce(operator.or_, map(hold, case.alternatives))

    def _given(self, given: Given) -> Value:
        xp = self._xp
        if given.array is None:  # tapegrad's generator is a hash of a counter, so only that needs to be random
            with xp.outermost():
                (start,) = xp.several(
                    "RandomUniform", [], [FLOAT64], dtype=element_type(FLOAT64), shape=[1], high=2.0**53
                )
                return xp.reshape(xp.astype(start, UINT64), ())
        if given.tensor is None:
            return xp.constant(given.array)
        if (key := id(given.tensor)) not in self._weights:
            self._weights[key] = Value(xp, given.array.dtype, self._weight_names.get(key, "tensor"), given.array)
            self.written += [self._weights[key]] * given.is_written
        return self._weights[key]

    def _outputs(self, cases: Sequence[Case]) -> list[Value]:
        if not cases[1:]:
            return self._of_trace(cases[0].traces[0])
        sides = functools.partial(self._outputs, cases[:1]), functools.partial(self._outputs, cases[1:])
        return choose(self._xp, self._serves(cases[0]), *sides)

    def _of_trace(self, trace: Frozen) -> list[Value]:
        xp, outputs = self._xp, []
        xp.line_of = trace.line_of
        results = iter(xp.call(trace.graph, [*xp.main.inputs, *map(self._given, trace.given)]))
        for output, usual in zip(trace.outputs, self._start.trace.outputs):
            x = next(results)
            if output.rows is not None:
                x = xp("Slice", x, xp.integers([0]), xp.reshape(next(results), (1,)))
            if len(output.variable.type.shape) != len(usual.variable.type.shape):
                x = xp.reshape(x, usual.variable.type.shape)
            outputs.append(x)
        return outputs

    def input_dimensions(self) -> dict[str, Dimensions]:
        names = self._start.names
        return {
            x.name: [names[x.free[axis]] if axis in x.free else n for axis, n in enumerate(x.shape)]
            + [2] * is_complex(x)
            for x in self._start.inputs
        }

    def output_dimensions(self) -> list[Dimensions]:
        shapes = [list(map(self._dimensions, case.traces[0].outputs)) for case in self._cases]
        return [
            [n if all(len(x) != len(first) or x[axis] == n for x in others) else None for axis, n in enumerate(first)]
            for first, *others in zip(*shapes)
        ]

    def _dimensions(self, output: Output) -> Dimensions:
        names = {f"n{number}": name for number, name in enumerate(self._start.names)}
        shape: list[Any] = [names.get(repr(n)) if isinstance(n, Length) else n for n in output.variable.type.shape]
        return shape if output.rows is None else [None, *shape[1:]]
