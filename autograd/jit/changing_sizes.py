"""Lengths that differ from call to call, such as a batch size, and so stay unknown while a function is traced.

A function's first program has its shapes built in. Once an argument has had another length, the next trace gets a
`LiveLength` in that place. Each question that the trace or the compiler asks of a size becomes a guard in the launcher.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_ours
from tapegrad.autograd.recording.layouts import BASIC_INDEXES
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.graph import Variable
from tapegrad.backends.compiler.ir.lengths import Length, Terms, Unknowns, forget_shapes, value_of
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.jit.trace import Trace

T = TypeVar("T")

_LEAST = 2  # An axis of length 1 broadcasts, so it takes a program of its own.
_TINY = 8  # Such lengths gain much from being built in, so they must change twice.


class LiveLength(Length, Live):
    """A `Length` to the compiler. To the traced Python code it is an int that the launcher works out on each call."""

    unknowns: Sizes

    @property
    def _trace(self) -> Trace:  # type: ignore[override]
        return self.unknowns.trace

    @property
    def _value(self) -> int:
        return self.example

    @property
    def _variable(self) -> str:  # type: ignore[override]
        return self._trace.script.let(repr(self))

    @property
    def _path(self) -> str:  # type: ignore[override]
        return self.unknowns.name_of(self)

    def rebind(self, value: Any, variable: str) -> None:
        """Does nothing, since a length's value follows from the unknowns."""

    def symbol(self) -> Symbol:
        return self._trace.xp.asarray(self)

    def __index__(self) -> int:
        self.unknowns.note_need(self)
        return super().__index__()

    _pin = __index__

    def __hash__(self) -> int:
        self._check_caller()
        return self._hash

    def __repr__(self) -> str:
        self._check_caller()
        return super().__repr__()

    def _check_caller(self) -> None:
        """An int has another hash and another text. Interpreted code never asks for those of a length."""
        if self.unknowns.is_exposed and not is_ours(sys._getframe(2)):
            self._trace.draft.has_refused = True
            raise TraceError("code with no source uses a length as a key, or makes text of it")

    def _has_formula_with(self, other: Any) -> bool:
        return type(other) in (int, bool, LiveLength)  # with one of NumPy's ints, the result would be one too

    def _as_int(self, operation: Callable[[Any, Any], Any], other: Any, is_second: bool = False) -> Any:
        template = f"{self._trace.script.constant(operation)}({{}}, {{}})" if self.unknowns.is_asking else ""
        result = self._derive(template, operation, *((other, self) if is_second else (self, other)))
        return super()._as_int(operation, other, is_second) if result is NotImplemented else result

    def _derive(self, template: str, compute: Callable[..., Any], *operands: Any) -> Any:
        if self.unknowns.is_asking:
            return super()._derive(template, compute, *operands)
        return compute(*(x.example if type(x) is LiveLength else x for x in operands))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if self.unknowns.is_asking and not any(type(x) is np.ndarray for x in operands):
            return super().__array_ufunc__(ufunc, method, *operands, **options)
        return getattr(ufunc, method)(*(x._pin() if type(x) is LiveLength else x for x in operands), **options)


BASIC_INDEXES.add(LiveLength)  # it gives a view, as an int does


def is_fixed(count: Any) -> bool:
    """Whether a count can be the length of an array: it is known before the program starts."""
    return type(count) in (int, LiveLength)


class Sizes(Unknowns):
    """Those of one trace. `seen` has the first few lengths that each axis of each argument has had, in all traces.

    Without it every shape is built in. After its program has been compiled, a size just acts as the int that it is now.
    """

    def __init__(self, trace: Trace, seen: dict[Hashable, list[int]] | None) -> None:
        super().__init__()
        self.trace, self._seen, self.is_asking = trace, seen, True
        self.is_exposed = False  # whether some of the user's code has run that is not interpreted
        self.arrays: set[Variable] = set()  # the inputs that NumPy has made from lengths alone
        self.given: list[int] = []  # the lengths of all arguments, known or not
        self.names: dict[int, str] = {}  # of each unknown that is not a quotient
        self.needs: dict[int, str] = {}  # for those that code has needed as an int, the user's line
        self._partial_needs: dict[int, str] = {}  # the same, where it has needed only a formula, such as `n0 // 4`
        self.checks: list[tuple[Callable[[], Any], Any]] = []  # see `settled`
        self._alike: dict[Hashable, Length] = {}
        self._firsts: dict[int, int] = {}
        self._uses: Counter[str] = Counter()
        self._likely: list[LiveLength] = []

    def make(self, terms: Terms) -> LiveLength:
        return LiveLength(self, terms)

    def shape(self, shape: Shape, expression: str, path: str, likely: Shape = ()) -> Shape:
        """The shape for the trace of what the launcher finds at `expression`, which it guards."""
        script, self._uses[path] = self.trace.script, self._uses[path] + 1
        lengths = (
            likely
            if tuple(map(value_of, likely)) == shape
            else [
                self._length(
                    n, (path, self._uses[path], len(shape), axis), f"{expression}[{axis}]", f"axis {axis} of {path}"
                )
                for axis, n in enumerate(shape)
            ]
        )
        script.guard(f"{expression} == {tuple(lengths)}", f"the shape of {path}")
        self.given += lengths
        return tuple(lengths)

    def _length(self, length: int, key: Hashable, expression: str, name: str) -> Any:
        if self._seen is None:
            return length
        seen = self._seen.setdefault(key, [])
        if length not in seen and len(seen) < 3:
            seen.append(length)
        if likely := [x for x in self._likely if x.example == length]:
            return likely[0]
        if length < _LEAST or len(seen) < 2 + (max(seen) <= _TINY):
            return length
        history = *seen, length  # Axes that have always been as long as each other are taken to stay so.
        for a, b in itertools.combinations(self.lengths, 2):  # as when the labels of a batch of texts are flattened
            if (seen[0], length) == (
                self._firsts.get(a.number, 0) * self._firsts.get(b.number, 0),
                a.example * b.example,
            ):
                return a * b
        if history not in self._alike:
            size = self._alike[history] = self._new(length, expression, name)
            self._firsts[size.number] = seen[0]
        return self._alike[history]

    def _new(self, length: int, expression: str, name: str) -> Length:
        self.lengths.append(size := self.new(length, _LEAST))
        self.names[size.number] = name
        self.define(f"{size!r} = {expression}")
        self.trace.script.guard(f"{size!r} >= {_LEAST}", name)
        return size

    def of_int(self, x: Any) -> Any:
        """What to use as a length in place of an int that may differ on each call."""
        if type(x) is not Live or type(x._value) is not int:
            return x
        if self._seen is None or x._value < _LEAST:
            return x._pin()
        if x._variable not in self._alike:
            self._alike[x._variable] = self._new(x._value, x._variable, x._path)
        return self._alike[x._variable]

    @contextlib.contextmanager
    def expecting(self, sizes: list[LiveLength]) -> Iterator[None]:
        """A block that binds arrays which were made from these sizes, and so probably have them as lengths."""
        self._likely = sizes
        try:
            yield
        finally:
            self._likely = []

    # Questions

    def define(self, line: str) -> None:
        if self.is_asking:
            self.trace.script.lines.append(line)

    def require(self, difference: Length, relation: str, answer: bool) -> None:
        if self.is_asking:
            self.trace.script.guard(f"{'not ' * (not answer)}{difference!r} {relation} 0", self.name_of(difference))

    def name_of(self, size: Length) -> str:
        return self.names[min(self._sources(size))]

    def _sources(self, x: Any) -> set[int]:
        """The unknowns that a number is computed from, other than quotients."""
        numbers = {i for factors in x.terms for i in factors} if isinstance(x, Length) else set()
        operands = [y for unknown, *pair in self.quotients.values() if unknown.number in numbers for y in pair]
        return (numbers & self.names.keys()).union(*map(self._sources, operands))

    def note_need(self, size: LiveLength) -> None:
        if self.is_asking:
            interpreter = self.trace.interpreter
            is_whole = {factors for factors in size.terms if factors} in [{(number,)} for number in self.names]
            for number in self._sources(size):
                (self.needs if is_whole else self._partial_needs).setdefault(
                    number, interpreter.line() if interpreter else "in the compiler"
                )

    def settled(self, choose: Callable[[], T]) -> T:
        """Makes a choice without guarding each question that it asks.

        Instead it is made again for each new size, and must come out the same.
        """
        if not self.lengths:
            return choose()
        self.is_asking = False
        try:
            self.checks.append((choose, choose()))
        finally:
            self.is_asking = True
        return self.checks[-1][1]

    # After the trace

    @property
    def first_lengths(self) -> tuple[int, ...]:
        """The lengths that the function was first called with."""
        return tuple([self._firsts.get(x.number, 0) for x in self.lengths])

    def finish(self) -> Callable[[], bool]:
        """Comes after the compiler's last question. Gives a test of whether the `settled` choices hold."""
        checks, self.checks, self.is_asking, self.is_exposed = self.checks, [], False, False
        if self.lengths:
            forget_shapes()
        return lambda: all(choose() == choice for choose, choice in checks)

    def resume(self, values: tuple[int, ...], expression: str) -> None:
        """For the trace of a backward pass, whose launcher finds the `lengths` at `expression`."""
        self._seen, self.is_asking = None, True
        if self.lengths:
            forget_shapes()
            self.trace.draft.kernels.clear()
            self.assume(values)
            self.define(f"{tuple(self.lengths)} = {expression}")
            for formula, (unknown, _, _) in self.quotients.items():
                self.define(f"{unknown!r} = {formula}")

    def describe(self) -> list[str]:
        """A line for each unknown length, for `explain`."""
        return [f"n{number} is {name}, {self._fate(number)}" for number, name in self.names.items()]

    def _fate(self, number: int) -> str:
        if line := self.needs.get(number):
            return f"but is built in, since code needs it as an int ({line})"
        if line := self._partial_needs.get(number):
            return f"which may differ, but a number made from it is built in, since code needs that as an int ({line})"
        return "which may differ on each call"
