"""Goes through a typed graph's equations in order, and has a rule make the ONNX nodes for each."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.interop.onnx.onnx_nodes import Node, Nodes, Unsupported, Value
from tapegrad.autograd.interop.onnx.rules import control_nodes, library_work
from tapegrad.autograd.interop.onnx.rules.along_axes import ALONG_AXES, any_along
from tapegrad.autograd.interop.onnx.rules.layer_nodes import COMPOSITES, PATTERNS, resize_freely
from tapegrad.autograd.interop.onnx.rules.reads_and_writes import MOVING, pad_freely
from tapegrad.autograd.interop.onnx.rules.recurrent_nodes import recurrent_layer
from tapegrad.autograd.interop.onnx.rules.scalar_maths import ELEMENTWISE
from tapegrad.autograd.interop.onnx.rules.special_series import special
from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.graph import BRANCH, COMPOSITE, INPUT, LOOP, Constant, Equation, Graph, Operand, Type
from tapegrad.backends.compiler.ir.lengths import Length
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.backends.compiler.lowering.primitive_rules import NumPyCall

_ROUTINES: dict[str, Callable[..., Value]] = {
    "fourier_lines": library_work.fourier_lines,
    "resize": resize_freely,
    "pad": pad_freely,
}


def _routine(xp: Nodes, out: Type, *arguments: Any) -> Value:
    (routine,) = (x for x in arguments if isinstance(x, Routine))
    if routine.name not in _ROUTINES:
        raise Unsupported(library_work.NO_OPERATOR)
    return _ROUTINES[routine.name](xp, out, *[x for x in arguments if x is not routine])


_OF_EQUATIONS: dict[str, Callable[..., Sequence[Value]]] = {
    LOOP: lambda xp, equation: recurrent_layer(xp, equation) or control_nodes.loop(xp, equation),
    BRANCH: control_nodes.branch,
    "fail_if": control_nodes.fail_if,
    "check_range": control_nodes.check_range,
}
_OF_OPERANDS: dict[str, Callable[..., Any]] = {
    **MOVING,
    **ALONG_AXES,
    "linalg": library_work.linalg,
    "routine": _routine,
    "special": lambda xp, out, *arguments: special(xp, *arguments),
}


def _name_of_call(settings: Sequence[Any]) -> str:
    """The name of the function that a primitive calls, looking through whatever wraps it."""
    function, *rest = settings
    while hasattr(function, "func"):
        function = function.func
    if isinstance(function, NumPyCall):
        return _name_of_call(function.settings) if function.name in ("linalg", "routine") else function.name
    name = str(getattr(function, "__name__", function))
    return str(rest[0]) if name in ("scipy.special", "element_loop") else name.removeprefix("transposed_")


class Translator(Nodes):
    """It is also an `xp` for the elementwise primitives, so that one rule can be written in terms of others.

    `sources` has the equation of each variable, and `line_of` gives the user's line for an equation.
    """

    any = any_along

    def __init__(self, opset: int) -> None:
        super().__init__(opset)
        self.sources: dict[Operand, Equation] = {}
        self.line_of: Callable[[Equation], str] = lambda equation: ""
        self.truth = self.constant(True)  # inside a branch, one that is no constant
        self._values: dict[Operand, Value] = {}
        self._open: list[Equation] = []  # the one that is being translated, and those around it

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name not in ELEMENTWISE:
            raise AttributeError(name)
        return functools.partial(self._elementwise, name)

    def _elementwise(self, name: str, *operands: Any) -> Value:
        """Numbers take the dtype of the values that they meet."""
        dtype = next(x.dtype for x in operands[name == "where" :] if isinstance(x, Value))
        operands = tuple([self.astype(self.number(x), dtype) if isinstance(x, Length) else x for x in operands])
        return ELEMENTWISE[name](self, *[x if isinstance(x, Value) else self.constant(x, dtype) for x in operands])

    def read(self, operands: Iterable[Operand]) -> list[Value]:
        found = []
        for x in operands:
            if isinstance(x, Constant) and x not in self._values:
                self._bind([x], [self.constant(np.frombuffer(x.data, x.type.dtype).reshape(x.type.shape))])
            found.append(self._values[x])
        return found

    def _bind(self, variables: Sequence[Operand], values: Sequence[Value]) -> None:
        for x, value in zip(variables, values, strict=True):
            assert value.dtype == x.type.dtype, f"a rule gave {value.dtype} for {x.type}"
            self._values[x], value.shape = value, x.type.shape

    def call(self, region: Graph, operands: Sequence[Value]) -> list[Value]:
        """The results of a graph or region, whose nodes are made anew for these operands."""
        self._bind(region.inputs, operands)
        for equation in region.equations:
            self._open.append(equation)
            try:
                results = self._translated(equation)
            except Unsupported as reason:
                outputs = [Value(self, x.type.dtype) for x in equation.results]
                results = self.append(Node("", self.read(equation.inputs), outputs, refusal=self._refusal(reason)))
            self._open.pop()
            self._bind(equation.results, results)
            self.sources.update(dict.fromkeys(equation.results, equation))
        return self.read(region.results)

    def _translated(self, equation: Equation) -> Sequence[Value]:
        primitive, operands, settings = equation.primitive, self.read(equation.inputs), equation.settings
        if primitive in _OF_EQUATIONS:
            return _OF_EQUATIONS[primitive](self, equation)
        if all(0 in [n for n in x.type.shape if type(n) is int] for x in equation.results):
            return [self.full(x.type.shape, 0, x.type.dtype) for x in equation.results]
        out = equation.results[0].type
        for rule in PATTERNS.get(equation.name, ()):
            if (result := rule(self, equation)) is not None:
                return [result]
        if primitive == COMPOSITE:
            result = self._as_operator(equation, operands)
            return self.call(equation.regions[0], operands) if result is None else [result]
        if primitive in ELEMENTWISE:
            return [ELEMENTWISE[primitive](self, *operands)]
        if primitive in _OF_OPERANDS:
            results = _OF_OPERANDS[primitive](self, out, *operands, *settings)
            return [results] if isinstance(results, Value) else results
        raise Unsupported(library_work.NO_OPERATOR)

    def _as_operator(self, equation: Equation, operands: Sequence[Value]) -> Value | None:
        """The result of a composite op, if a rule can do without its kernel."""
        out, (name, settings), unread = equation.results[0].type, equation.settings, iter(operands)
        if name not in COMPOSITES or equation.regions[0].captures:
            return None
        if out.dtype.kind != "f" or any(x.dtype != out.dtype for x in operands):
            return None
        return COMPOSITES[name](self, out, *[next(unread) if x is INPUT else x for x in settings])

    def has_operator_for(self, equation: Equation, unknowns: int) -> bool:
        """Whether an ONNX operator fits a composite op.

        It tries the rule on blank values, so the nodes of this translator are of no use afterwards.
        """
        operands, self.axes = [Value(self, x.type.dtype) for x in equation.inputs], [(Value(self, INT64), 0)] * unknowns
        self._bind(equation.inputs, operands)
        return equation.primitive == COMPOSITE and self._as_operator(equation, operands) is not None

    def line(self) -> str:
        return next(filter(None, map(self.line_of, reversed(self._open))), "")

    def place(self) -> str:
        """The line without its folder, which is not for the readers of the file."""
        return os.path.basename(self.line())

    def _refusal(self, reason: Unsupported) -> TraceError:
        equation = next((x for x in self._open if x.primitive == COMPOSITE), self._open[-1])
        name = equation.name
        if name in ("linalg", "routine", "special", "host_call"):
            name = _name_of_call(equation.settings)
        return TraceError(f"onnx.export: `{name}` cannot be exported, since {reason} ({self.line()})")
