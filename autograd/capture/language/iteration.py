"""Python's protocol for going through an object, item by item."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow import rows
from tapegrad.autograd.capture.language import attributes, brackets
from tapegrad.autograd.capture.state.places import Place
from tapegrad.autograd.capture.values import MISSING, Late, is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def iterate(interpreter: Interpreter, x: Any) -> Iterator[Any]:
    if method := attributes.own_method(interpreter, x, "__iter__"):
        iterator = interpreter.call(method)
        return (
            _stepping(interpreter, iterator)
            if attributes.own_method(interpreter, iterator, "__next__")
            else iterate(interpreter, iterator)
        )
    if type(x) is Late and (tail := interpreter.early.tail(x)) is not None:
        return iter(tail)
    if type(x) is Late and x.variable and is_a(x.value, Iterator) and not is_a(x.value, io.IOBase):
        return _stepping(interpreter, x)  # it may have no end
    if type(x) is Late:
        found = interpreter.early.needed(x)
        return iterate(
            interpreter,
            interpreter.early.needed(interpreter.effects.lazily(tuple, x)) if type(found) is Late else found,
        )
    if type(x) is list and x in interpreter.outside and id(x) not in interpreter.effects.changers:
        return _items(interpreter, x, interpreter.contents(x))
    if is_a(x, (*purity.CONTAINERS, tuple)):
        return iter(interpreter.contents(x))
    if type(x) is np.ndarray and x.ndim:
        return rows.as_rows(interpreter, x) or iter(x)
    if is_a(x, Iterator) and x in interpreter.outside:
        return _stepping(interpreter, x)
    if is_a(x, Iterator) and interpreter.outside.regions and not interpreter.outside.is_own(x):
        raise TraceError("it takes items from an iterator that was made before it")
    if attributes.own_method(interpreter, x, "__getitem__"):
        return _indexing(interpreter, x)
    if x in interpreter.outside and not is_a(x, (Tensor, frozenset, type)):
        return iterate(
            interpreter,
            interpreter.call_pure(tuple, (x,), {}) if hasattr(x, "equals") else interpreter.call_opaque(tuple, x),
        )
    return interpreter.outside.born(iter(x))


def _items(interpreter: Interpreter, items: list[Any], before: list[Any]) -> Iterator[Any]:
    """The loop over a list from outside may store to items that are yet to come."""
    for position, item in enumerate(before):
        place = Place(items, position, f"{interpreter.outside.path(items)}[{position}]")
        yield interpreter.outside.load(place) if place.key in interpreter.trace.stored else item
        if id(items) in interpreter.effects.changers:
            raise TraceError(
                f"it goes on through `{interpreter.outside.path(items)}` after changing it; loop over a copy"
            )


def _stepping(interpreter: Interpreter, iterator: Any) -> Iterator[Any]:
    while (item := interpreter.call(next, iterator, MISSING)) is not MISSING:
        yield item


def _indexing(interpreter: Interpreter, x: Any) -> Iterator[Any]:
    with contextlib.suppress(IndexError):
        yield from (brackets.get(interpreter, x, position) for position in range(sys.maxsize))
