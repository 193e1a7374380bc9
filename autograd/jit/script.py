"""The Python function that launches one compiled program, written a line at a time.

A small step runs for microseconds, so the checks before it are straight-line code, not a list to interpret.
"""

from __future__ import annotations

import types
from typing import Any, NamedTuple

import numpy as np


class Miss(NamedTuple):
    """What a launcher returns if its trace does not hold for a call. `passed` lines ran before it knew."""

    passed: int
    cause: str


def same(a: Any, b: Any) -> bool:
    """Whether two immutable values are interchangeable, as 1 and 1.0, or 0.0 and -0.0, are not."""
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(x is y or (is_value(y) and same(x, y)) for x, y in zip(a, b))
    if isinstance(a, slice):
        return same((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if type(a) is float and a:
        return a == b or (a != a and b != b)
    return repr(a) == repr(b) if isinstance(a, (float, complex, np.inexact)) else bool(a == b)


_BOUND = (types.BuiltinMethodType, types.MethodWrapperType)
_VALUES = (int, float, complex, str, bytes, tuple, frozenset, range, slice, np.generic, np.dtype, types.MethodType)


def is_value(x: Any) -> bool:
    """Whether an equal object would do as well as this very one."""
    return issubclass(type(x), _VALUES)  # not isinstance, which a proxy can fool


class Script:
    def __init__(self) -> None:
        self.names: dict[str, Any] = {"same": same, "__name__": __name__}
        self.lines: list[str] = []
        self.source = ""
        self.exchangeable: dict[int, str] = {}  # for an object in whose place a call may have another, its variable
        self.numbers: dict[str, Any] = {}  # what stands for each variable that has been computed from floats
        self._constants: dict[int, str] = {}
        self._variables: dict[str, str] = {}
        self._guarded: set[Any] = set()
        self._dropped: set[str] = set()

    def constant(self, thing: Any) -> str:
        """A name for an object."""
        if thing is None or type(thing) is bool:
            return str(thing)
        if id(thing) in self.exchangeable:
            return self.exchangeable[id(thing)]
        if type(thing) in _BOUND and id(thing.__self__) in self.exchangeable:
            return f"{self.exchangeable[id(thing.__self__)]}.{thing.__name__}"
        name = self._constants.setdefault(id(thing), f"c{len(self._constants)}")
        self.names[name] = thing
        return name

    def pin(self, thing: Any) -> None:
        """From here on, the launcher must have this very object, and not another like it."""
        if variable := self.exchangeable.get(id(thing)):
            self.guard(
                f"{variable} is {self.constant([thing])}[0]", "the identity of an object", once=(variable, "pin")
            )

    def literal(self, key: Any) -> str:
        """A key, as a reader would write it where that is possible."""
        return repr(key) if type(key) in (str, int) else self.constant(key)

    def let(self, expression: str) -> str:
        """A variable that holds the value of an expression, which is computed once."""
        if expression.isidentifier():
            return expression
        if expression not in self._variables:
            self._variables[expression] = f"v{len(self.lines)}"
            self.lines.append(f"{self._variables[expression]} = {expression}")
        return self._variables[expression]

    def miss(self, cause: str) -> str:
        return self.constant(Miss(len(self.lines), cause))

    def guard(self, condition: str, cause: str, once: Any = None) -> None:
        """Adds a test to the launcher, unless it has that test already. `once` identifies it in place of its text."""
        if (once or condition) not in self._guarded:
            self._guarded.add(once or condition)
            self.lines.append(f"if not ({condition}): return {self.miss(cause)}")

    def has_guard(self, once: Any) -> bool:
        return once in self._guarded

    def drop(self, condition: str) -> None:
        """Takes back a guard that has turned out not to be needed."""
        self._dropped.add(f"if not ({condition}")

    def forget(self) -> None:
        """Makes later lines read and test everything again, after a line that may change anything."""
        self._variables.clear()
        self._guarded.clear()

    def unchanged(self, expression: str, value: Any) -> str:
        """The condition that an expression still gives `value`."""
        name = self.constant(value)
        by_value = is_value(value) and type(value) is not bool
        return f"{expression} is {name}" + (f" or same({expression}, {name})" if by_value else "")

    def define(self, parameters: str, guards: list[str], rest: list[str]) -> Any:
        """Makes a function. A guard that raises, say on a deleted attribute, is a guard that fails."""
        failure = f"except Exception: return {self.miss('an object that it uses')}"
        guards = [line for line in guards if line.rpartition("): return ")[0] not in self._dropped]
        body = ["try:", *(f"    {line}" for line in guards or ["pass"]), failure, *rest]
        source = "\n    ".join([f"def launch({parameters}):", *body])
        self.source = source
        exec(compile(source, "<tapegrad.jit>", "exec"), self.names)
        return self.names.pop("launch")
