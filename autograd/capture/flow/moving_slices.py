"""Slices such as `x[t : t + 3]`, whose place differs from pass to pass or call to call, but not their length."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.values import is_a, is_traced
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.recording.roles import is_scalar
from tapegrad.autograd.recording.views import tied
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.dtypes import INT64

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


class Line(NamedTuple):
    """An int that is `offset` plus a multiple of each of some traced ints. `factors` has those by their ids."""

    factors: dict[int, int]
    offset: int

    def plus(self, other: Line, times: int) -> Line:
        keys = self.factors.keys() | other.factors.keys()
        factors = {key: self.factors.get(key, 0) + times * other.factors.get(key, 0) for key in keys}
        return Line({key: x for key, x in factors.items() if x}, self.offset + times * other.offset)


class Lines:
    """How the traced ints follow from each other."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, Line]] = {}

    def at(self, x: Any) -> Line | None:
        """None unless it is an int."""
        if is_a(x, Live) and type(x._value) is int:
            return self._known.setdefault(id(x), (x, Line({id(x): 1}, 0)))[1]
        if type(x) is int or is_a(x, np.integer):
            return Line({}, int(x))
        tensor = x._tensor if type(x) is Plain else x
        if not is_a(tensor, Tensor) or tensor.shape or tensor.dtype != INT64 or not is_scalar(tensor):
            return None
        return self._known.setdefault(id(x), (x, Line({id(x): 1}, 0)))[1]

    def note(self, function: Any, operands: Sequence[Any], result: Any) -> None:
        if function not in (operator.add, operator.sub, operator.mul) or self.at(result) is None:
            return
        a, b = map(self.at, operands)
        if a is None or b is None:
            return
        if function is not operator.mul:
            self._known[id(result)] = result, a.plus(b, 1 if function is operator.add else -1)
        elif not a.factors or not b.factors:
            self._known[id(result)] = result, Line({}, 0).plus(*(a, b.offset) if a.factors else (b, a.offset))


def narrowed(interpreter: Interpreter, x: Any, key: Any) -> tuple[Any, Any]:
    """A view of `x` with each such slice of the key applied, and the rest of the key."""
    parts = list(key) if type(key) is tuple else [key]
    if any(getattr(part, "ndim", 0) for part in parts):
        return x, key
    for place, part in enumerate(parts):
        if type(part) is slice:
            is_from_end = any(y is ... for y in parts[:place])
            axes = sum(y is not None for y in (parts[place:] if is_from_end else parts[:place]))
            axis = x.ndim - axes if is_from_end else axes
            if 0 <= axis < x.ndim and (places := _places(interpreter, part, x.shape[axis])) is not None:
                base = (x._tensor if type(x) is Plain else x)._live()
                view = tied(GETITEM, base, (slice(None),) * axis + (places._data,))
                x, parts[place] = Plain(view) if type(x) is Plain else view, slice(None)
    return x, tuple(parts) if type(key) is tuple else parts[0]


def _places(interpreter: Interpreter, window: slice, size: int) -> Tensor | None:
    """The indexes that the slice stands for, if it moves, and lies inside the axis."""
    start, stop, step = window.start, window.stop, 1 if window.step is None else window.step
    if type(step) is not int or step < 1:
        return None
    if type(start) is Live and type(stop) is Live and isinstance(start, (int, np.integer)):
        if not 0 <= start < stop or not stop <= size:
            return None
        length = operator.index(stop - start)
    elif is_traced(start) and (first := interpreter.lines.at(start)) and (last := interpreter.lines.at(stop)):
        length = last.offset - first.offset
        is_fixed = first.factors == last.factors and 0 < length <= size
        if not is_fixed or interpreter.site in interpreter.lessons.plain:
            return None
        is_inside = (as_number(start)._tensor >= 0) & (as_number(stop)._tensor <= size)
        interpreter.expect(is_inside, [interpreter.site], "a slice reaches past an end of its array")
    else:
        return None
    return strong(as_number(start)._tensor) + np.arange(0, length, step)
