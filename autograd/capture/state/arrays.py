"""Real NumPy arrays in traced code. Each stays real for as long as it can, so that work on constants is done once.

An array from outside is guarded by its values if NumPy computes on it, and is an input if it meets traced values. An
array that gets traced values written to it must be a stand-in from the start, which takes another trace.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.lessons import learn
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.arguments import Arguments, Copy
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.operands import roaming
from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_LARGEST_CONSTANT = 16  # elements


def _root(array: np.ndarray) -> np.ndarray:
    return array.base if isinstance(array.base, np.ndarray) else array


class Arrays:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._outside, self._lessons = interpreter, interpreter.outside, interpreter.lessons
        self._origins: dict[
            int, tuple[Any, Any]
        ] = {}  # for the owner of some memory: a reference to it, and its lesson
        self._used: dict[int, np.ndarray] = {}  # of those from outside
        self._copies: list[tuple[np.ndarray, Tensor, Any]] = []  # each with the tensor's first symbol

    def new(self, result: Any) -> Any:
        """Notes the arrays that NumPy has just returned to traced code. Returns them, or stand-ins for them."""
        if type(result) is tuple and any(type(x) is np.ndarray for x in result):
            return tuple(map(self.new, result))
        if type(result) is not np.ndarray or result in self._outside or self._origin(_root(result)) is not None:
            return result
        site = self._interpreter.site
        if site in self._lessons.traced and result.dtype in SUPPORTED:
            return self.traced(result)
        self._origins[id(_root(result))] = weakref.ref(_root(result)), site
        self._outside.born(_root(result))
        return result

    def _origin(self, root: np.ndarray) -> Any:
        reference, lesson = self._origins.get(id(root), (type(None), None))
        return lesson if reference() is root else None

    def operand(self, array: np.ndarray, meets_traced: bool) -> Any:
        """What native code should get in place of an array."""
        self._interpreter.aliases.note_use(array)
        if array not in self._outside:
            return array
        if id(array) in self._interpreter.effects.changers:
            return self._interpreter.early.needed(self._interpreter.effects.lazily(np.copy, array))
        self._used[id(array)] = array
        if type(array) is np.ndarray and array.dtype in SUPPORTED:
            is_large = meets_traced and array.size > _LARGEST_CONSTANT and array.dtype != bool
            if is_large or self._outside.is_refilled(array):
                return self._outside.array_as_input(array)
        self._outside.pin(array)
        self._origins.setdefault(id(_root(array)), (weakref.ref(_root(array)), id(array)))
        return array

    def note_read(self, array: np.ndarray) -> None:
        """For an array that the launcher reads before the program, which must therefore not write to it."""
        self._interpreter.aliases.note_use(array)
        if array in self._outside:
            self._used[id(array)] = array[...]
            self._origins.setdefault(id(_root(array)), (weakref.ref(_root(array)), id(array)))

    def traced(self, array: np.ndarray) -> Plain:
        """A stand-in with an array's values, say for a traced index."""
        found = self.operand(array, meets_traced=True)
        return found if type(found) is Plain else Plain(roaming(Tensor(found)))

    def stack_of(self, items: Any, stack: Callable[[Any], Any]) -> Plain | None:
        """`stack(items)` as an input, for a list of arrays from outside. None if the function changes the list."""
        interpreter, outside = self._interpreter, self._outside
        if (
            outside.has_stores(items)
            or id(items) in interpreter.effects.changers
            or interpreter.site in self._lessons.plain
        ):
            return None
        self._used |= {id(x): x[...] for x in items}
        outside.was_read.add(id(items))
        expression = f"{interpreter.trace.script.constant(stack)}({interpreter.trace.script.constant(items)})"
        with interpreter.trace.entered():
            return Arguments(interpreter.trace).bind(stack(items), expression, f"`{outside.path(items)}`")

    def viewable(self, array: np.ndarray) -> Plain:
        """`traced`, for taking views of. If either is then written to, the array must be a stand-in from the start."""
        found = self.traced(array)
        if id(array) not in self._outside.arrays:
            self._copies.append((array, found._tensor, found._tensor._data))
        return found

    def before_write(self, array: np.ndarray, is_traced: bool) -> None:
        """Makes sure that NumPy may simply write to an array."""
        self._interpreter.aliases.note_use(array, is_write=True)
        lesson = id(array) if array in self._outside else self._origin(_root(array))
        is_shared = self._outside.regions and not self._outside.is_own(_root(array))
        is_copied = any(_root(x) is _root(array) for x, _, _ in self._copies)
        if is_traced or is_shared or is_copied or type(lesson) is int:
            refusal = "it writes traced values to a NumPy array that cannot be followed; use tg.zeros, or a .copy()"
            if lesson is None or array.dtype not in SUPPORTED:
                raise TraceError(refusal)
            learn(self._lessons.traced, [lesson], refusal)

    def check_writes(self) -> None:
        """An array that has been written to through a stand-in must have been one from the start."""
        for array, tensor, first in self._copies:
            if tensor._data is not first:
                self.before_write(array, is_traced=True)
        for key, x in self._outside.arrays.items():
            if x.given._tensor._data is not x.before and key not in self._lessons.traced:
                learn(self._lessons.traced, [key], "")

    def constants(self) -> list[Copy]:
        """The arrays from outside that the trace has read."""
        script, path = self._interpreter.trace.script, self._outside.path
        return [Copy(None, x, None, script.constant(x), f"`{path(x)}`") for x in self._used.values()]
