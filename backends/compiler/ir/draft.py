"""A graph while it is being traced."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.graph import Constant, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

_EQUATION_BYTES = 300  # of the Python objects for one


class Draft:
    """The inputs and equations so far. A tracer for each device adds to them."""

    def __init__(self) -> None:
        self.inputs: list[Variable] = []
        self.equations: list[Equation] = []
        self.size = 0  # the number of primitives, with those of a region counted at each use
        self.tracers: dict[str, Any] = {}
        self.kernels: dict[Callable[..., Any], dict[Any, Any]] = {}  # the regions that have been traced for each
        self.interruptions = 0  # how often code has run that is not a pure kernel, such as a user's gradient rule
        self._constants: dict[tuple[Any, ...], Constant] = {}
        self._constant_bytes = 0
        self._next_review = limits.MOST_NODES

    @property
    def nbytes(self) -> int:
        """About how much memory the graph takes, at most."""
        return _EQUATION_BYTES * self.size + self._constant_bytes

    def add(self, equation: Equation, size: int = 1) -> None:
        self.equations.append(equation)
        self.size += size
        if self.size > self._next_review:
            self._next_review = self.size + limits.MOST_NODES // 64
            self.review_length()

    def review_length(self) -> None:
        """Is called now and then, once there are more primitives than there may be nodes."""
        if self.size > limits.MOST_PRIMITIVES_PER_NODE * limits.MOST_NODES:
            raise limits.too_long()

    def variable(self, x: Symbol) -> Variable:
        if self.tracers.get(x.xp.device) is not x.xp:
            raise TraceError(
                "this tensor was made inside a jitted function and has no values outside that call; "
                "return it from the function to keep it"
            )
        return x.variable

    def constant(self, array: np.ndarray) -> Constant:
        """The array's values as they are now. Equal arrays share one copy."""
        key = array.shape, array.dtype, array.tobytes()
        constant = self._constants.get(key)
        if constant is None:
            constant = self._constants[key] = Constant(Type(array.shape, array.dtype), key[2])
            self._constant_bytes += array.nbytes
        return constant

    def known_value(self, x: Variable) -> np.ndarray | None:
        """The values of `x`, if they are known to be the same on every run. To know that takes a `Preview`."""
        return None

    def enclose(self, start: int, arguments: Sequence[Variable], results: Sequence[Variable]) -> Graph:
        """Moves the equations from number `start` on into a new region, which has an input for each argument."""
        inputs = [Variable(x.type) for x in arguments]
        region = _substitute(Graph(inputs, self.equations[start:], results), dict(zip(arguments, inputs)))
        del self.equations[start:]
        return region

    def finish(self, results: Sequence[Variable], replaces: Sequence[int | None] = ()) -> Graph:
        return Graph(self.inputs, self.equations, results, (), replaces)

    def close(self) -> None:
        """Ends the trace. A symbol that outlives it raises when it is used, and does not keep the graph alive."""
        self.inputs, self.equations, self.tracers, self.kernels, self._constants = [], [], {}, {}, {}


def _substitute(region: Graph, new: Mapping[Any, Variable]) -> Graph:
    """The region with other variables in place of some that it reads from outside, and with its `captures` listed."""
    own: set[Operand] = set(region.inputs)
    reads: list[Operand] = []
    equations = []
    for primitive, inputs, results, settings, regions in region.equations:
        if regions:
            regions = tuple([_substitute(inner, new) if inner.captures else inner for inner in regions])
        equations.append(Equation(primitive, tuple([new.get(x, x) for x in inputs]), results, settings, regions))
        reads += equations[-1].uses()
        own.update(results)
    ends = [new.get(x, x) for x in region.results]
    captures = dict.fromkeys([x for x in (*reads, *ends) if x not in own and isinstance(x, Variable)])
    return Graph(region.inputs, equations, ends, tuple(captures))
