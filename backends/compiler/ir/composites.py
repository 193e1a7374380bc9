"""Traces an op as one equation that has the op's name, and its kernel as a region.

A kernel is a pure function of its arguments. So it is traced once for each combination of types and settings, and
later uses share that region.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tapegrad.backends.compiler.ir.draft import Draft
from tapegrad.backends.compiler.ir.graph import COMPOSITE, INPUT, OMITTED, Equation, Graph, Variable
from tapegrad.backends.compiler.ir.lengths import Length
from tapegrad.backends.compiler.ir.symbols import Symbol

if TYPE_CHECKING:
    from tapegrad.backends.compiler.ir.tracer import Tracer

_PLAIN = frozenset({int, bool, str, type(None), type(...)})
_UNKNOWN = object()  # in a description: something that might make the kernel do otherwise the next time


class _Traced(NamedTuple):
    """All that is needed to use an op again."""

    settings: tuple[str, tuple[Any, ...]]
    regions: tuple[Graph]
    tracers: list[Any]  # of each result, which say on what device it is
    is_tuple: bool
    size: int


def trace_op(xp: Tracer, name: str, kernel: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """`kernel(xp, *arguments)`. Its equations are made first, and then moved into a region if they deserve one."""
    draft: Draft = xp.draft
    call = None
    if earlier := draft.kernels.get(kernel):
        call = _Call(xp, name, arguments)
        if traced := earlier.get(call.key):
            return _use(draft, traced, call.inputs, traced.size)

    start, size, interruptions = len(draft.equations), draft.size, draft.interruptions
    result = kernel(xp, *arguments)
    if draft.interruptions != interruptions or _is_one_primitive(draft.equations[start:]):
        return result
    results = result if type(result) is tuple else (result,)
    if not results or any(type(x) is not Symbol for x in results):
        return result

    call = call or _Call(xp, name, arguments)
    region = draft.enclose(start, call.inputs, [draft.variable(x) for x in results])
    settings = name, tuple(map(_as_setting, arguments))
    traced = _Traced(settings, (region,), [x.xp for x in results], results is result, draft.size - size)
    if call.is_known and not region.captures:
        draft.kernels.setdefault(kernel, {})[call.key] = traced
    return _use(draft, traced, call.inputs, 0)


def _is_one_primitive(equations: list[Equation]) -> bool:
    """The casts that bring its operands to one dtype do not count."""
    if len(equations) > 1:
        equations = [x for x in equations if x.primitive != "astype"]
    return not equations or (len(equations) == 1 and not equations[0].regions)


def _use(draft: Draft, traced: _Traced, inputs: list[Variable], size: int) -> Any:
    results = tuple([Variable(x.type) for x in traced.regions[0].results])
    draft.add(Equation(COMPOSITE, tuple(inputs), results, traced.settings, traced.regions), size)
    return tuple(map(Symbol, traced.tracers, results)) if traced.is_tuple else Symbol(traced.tracers[0], results[0])


class _Call:
    """The variables among an op's arguments, and a `key` that has all else that its kernel can see of them."""

    __slots__ = ("_draft", "_places", "inputs", "is_known", "key")

    def __init__(self, xp: Tracer, name: str, arguments: Sequence[Any]) -> None:
        self._draft: Draft = xp.draft
        self._places: dict[Variable, int] = {}
        self.inputs: list[Variable] = []
        self.is_known = True
        self.key = (xp, name, *map(self._describe, arguments))

    def _describe(self, x: Any) -> object:
        kind = type(x)
        if kind is Symbol:
            variable = self._draft.variable(x)
            self.inputs.append(variable)
            # The region for f(x, x) reads just one of its inputs, so it cannot serve f(x, y).
            return x.xp, variable.type, self._places.setdefault(variable, len(self._places))
        if kind in _PLAIN or issubclass(kind, Length):
            return kind, x
        if issubclass(kind, tuple):
            return kind, *map(self._describe, x)
        if _is_value(kind):
            return kind, repr(x)  # which tells 0.0 from -0.0
        if hasattr(x, "dtype") and not hasattr(x, "size"):  # the outline of an array whose values were not saved
            return kind, x.shape, x.dtype
        self.is_known = False
        return _UNKNOWN


def _is_value(kind: type) -> bool:
    return kind in _PLAIN or issubclass(kind, (float, Length, slice, np.dtype, enum.Enum))


def _as_setting(x: Any) -> Any:
    if issubclass(type(x), tuple):
        return tuple(map(_as_setting, x))
    return INPUT if type(x) is Symbol else x if _is_value(type(x)) else OMITTED
