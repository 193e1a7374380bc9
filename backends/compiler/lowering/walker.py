"""Goes through a graph's equations in order, and has a rule make the nodes for each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.graph import Constant, Equation, Graph, Operand, Type
from tapegrad.backends.compiler.ir.nodes import Strided
from tapegrad.backends.compiler.ir.tracer import trace
from tapegrad.backends.compiler.lowering.builder import Builder

Rule = Callable[..., Strided | Sequence[Strided]]
"""`rule(walker, equation, operands, *settings)` gives the equation's result, or a list of its results."""


class Walker:
    """`values` says where each variable's elements lie among the nodes of the `builder`.

    The variables of a region that several equations share get new values at each.
    """

    def __init__(self, rules: Mapping[str, Rule], folds_all: bool = False) -> None:
        self.builder, self._rules = Builder(folds_all), rules
        self.values: dict[Operand, Strided] = {}
        self.last_joined: tuple[Strided | None, list[tuple[Shape, Strided]]] = None, []  # with each piece's corner
        self._trace_once = functools.lru_cache(None, typed=True)(trace)

    def read(self, operands: Iterable[Operand]) -> list[Strided]:
        values = self.values
        return [values.get(x) or self._constant(x) for x in operands]

    def _constant(self, x: Operand) -> Strided:
        assert isinstance(x, Constant), "a variable is read before it has a value"
        return self.values.setdefault(x, self.builder.stored(x.data, *x.type))

    def lower(self, equations: Iterable[Equation]) -> None:
        for equation in equations:
            primitive, inputs, results, settings, _ = equation
            made = self._rules[primitive](self, equation, self.read(inputs), *settings)
            if isinstance(made, Strided):
                self.values[results[0]] = made
            else:
                self.values.update(zip(results, made))

    def call(self, region: Graph, operands: Sequence[Strided]) -> list[Strided]:
        """The results of a graph or region, whose nodes are made anew for these operands."""
        self.values.update(zip(region.inputs, operands))
        self.lower(region.equations)
        return self.read(region.results)

    def expand(self, kernel: Callable[..., Any], operands: Sequence[Strided], *settings: Any) -> Strided:
        """`kernel(xp, *operands, *settings)`, for a rule that is best written in simpler primitives."""
        graph, _ = self._trace_once(kernel, *[Type(x.shape, x.dtype) for x in operands], *settings)
        return self.call(graph, operands)[0]
