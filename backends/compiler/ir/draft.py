"""A graph while it is being traced."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.ancestry import ancestry
from tapegrad.backends.compiler.ir.graph import COMPOSITE, Constant, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

_EQUATION_BYTES = 300  # of the Python objects for one


class Home(Protocol):
    """The region of a loop or a branch, while it is traced."""

    equations: list[Equation]


class Draft:
    """The inputs and equations so far. A tracer for each device adds to them.

    `equations` are the program's, or those of the region that is its `home` for the moment. `homes` has the region of
    each variable that is not the program's own, and `sources` has the equation of each of those that is no input.
    """

    def __init__(self) -> None:
        self.inputs: list[Variable] = []
        self.equations: list[Equation] = []
        self.outermost = self.equations
        self.past: list[Equation] = []  # those of earlier programs, from which this one may take what it needs
        self._hidden_tracers: dict[str, Any] = {}
        self._aside: list[Equation] = []
        self.home: Home | None = None
        self.has_failed = False  # whether an error has cut the trace of a region short
        self.homes: dict[Operand, Any] = {}
        self.sources: dict[Operand, Equation] = {}
        self.size = 0  # the number of primitives, with those of a region counted at each use
        self.tracers: dict[str, Any] = {}
        self.kernels: dict[Callable[..., Any], dict[Any, Any]] = {}  # the regions that have been traced for each
        self.interruptions = 0  # how often code has run that is not a pure kernel, such as a user's gradient rule
        self.settled: Callable[[Callable[[], Any]], Any] = operator.call  # makes a choice that depends on lengths
        self._constants: dict[tuple[Any, ...], Constant] = {}
        self._constant_bytes = 0
        self._next_review = limits.MOST_NODES

    @property
    def nbytes(self) -> int:
        """About how much memory the graph takes, at most."""
        return _EQUATION_BYTES * self.size + self._constant_bytes

    def add(self, equation: Equation, size: int = 1) -> None:
        self.equations.append(equation)
        if self.home is not None:
            for x in equation.results:
                self.homes[x], self.sources[x] = self.home, equation
        self.size += size
        if self.size > self._next_review:
            self._next_review = self.size + limits.MOST_NODES // 64
            self.review_length()

    @contextlib.contextmanager
    def inside(self, home: Home | None) -> Iterator[None]:
        """Sends new equations to a region, or with None to the program, until the end of a `with` block."""
        before = self.home, self.equations
        self.home, self.equations = home, self.outermost if home is None else home.equations
        try:
            yield
        except Exception:
            self.has_failed |= home is not None
            raise
        finally:
            self.home, self.equations = before

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Keeps the equations of a `with` block out of this program. A later one may still take them."""
        start = len(self.equations)
        yield
        self._aside += self.equations[start:]
        del self.equations[start:]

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

    def check_outermost(self, x: Symbol) -> None:
        if x.variable in self.homes:
            raise TraceError(
                "this tensor was made inside a loop or a branch, and has no values outside it; "
                "return it from there, in the carry or as a result"
            )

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

    def was_known(self, x: Variable) -> bool:
        """Whether `known_value` may have relied on the values of `x`."""
        return False

    def enclose(self, start: int, arguments: Sequence[Variable], results: Sequence[Variable]) -> Graph:
        """Moves the equations from number `start` on into a new region, which has an input for each argument."""
        inputs = [Variable(x.type) for x in arguments]
        region = _substitute(Graph(inputs, self.equations[start:], results), dict(zip(arguments, inputs)))
        del self.equations[start:]
        return region

    def finish(self, results: Sequence[Variable], replaces: Sequence[int | None] = ()) -> Graph:
        equations = self.equations
        if self.past:
            inputs = set(self.inputs)
            missing, equations = ancestry(results, [*self.past, *equations], inputs.__contains__)
            if not inputs.issuperset(missing):
                raise TraceError("its backward pass needs a value that was not kept; call backward inside the function")
            # A loop that runs again, for one more stack, may give some of the inputs too.
            equations = [
                x._replace(results=[Variable(y.type) if y in inputs else y for y in x.results]) for x in equations
            ]
        equations = [_unshared(x, {}) if x.regions else x for x in equations] if self.homes else equations
        return Graph(self.inputs, equations, results, (), replaces)

    def close(self, may_resume: bool = False) -> None:
        """Ends the trace. A symbol that outlives it raises when it is used, and does not keep the graph alive."""
        if may_resume:
            self.past, self._hidden_tracers = [*self.past, *self.equations, *self._aside], self.tracers
        else:
            self.kernels, self._constants, self.homes, self.sources = {}, {}, {}, {}
        self.inputs, self.equations, self._aside, self.tracers = [], [], [], {}
        self.outermost = self.equations

    def resume(self) -> None:
        """Starts another program, which may read the variables of the last."""
        self.tracers = self._hidden_tracers


def _unshared(equation: Equation, new: Mapping[Any, Variable]) -> Equation:
    """The equation, reading the `new` variables, and with variables of their own in its regions.

    While a program is traced, a region that repeats some of another's work holds the very same equations.
    """
    primitive, inputs, results, settings, regions = equation
    regions = tuple([x if primitive == COMPOSITE and not x.captures else _copy(x, new) for x in regions])
    return Equation(primitive, tuple([new.get(x, x) for x in inputs]), tuple(results), settings, regions)


def _copy(region: Graph, outer: Mapping[Any, Variable]) -> Graph:
    new: dict[Any, Variable] = {x: outer.get(x, x) for x in region.captures}
    new |= {x: Variable(x.type) for x in region.inputs}
    equations = []
    for equation in region.equations:
        new |= {x: Variable(x.type) for x in equation.results}
        equations.append(_unshared(equation, new)._replace(results=tuple([new[x] for x in equation.results])))
    inputs, captures = [new[x] for x in region.inputs], tuple([new[x] for x in region.captures])
    return Graph(inputs, equations, [new.get(x, x) for x in region.results], captures)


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
