"""Reads and sets the items of dicts."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.language import attributes
from tapegrad.autograd.capture.language.keys import as_key, place_of_item
from tapegrad.autograd.capture.language.traced_numbers import is_traced_number
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, is_a
from tapegrad.autograd.jit.floats import Live
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def of_dict(interpreter: Interpreter, holder: dict[Any, Any], key: Any) -> Any:
    value = lookup(interpreter, holder, key)
    if value is not MISSING:
        return value
    if isinstance(holder, collections.defaultdict) and holder.default_factory:
        value = interpreter.call(interpreter.outside.note(holder.default_factory, "default_factory"))
        put_in_dict(interpreter, holder, key, value)
        return value
    if hasattr(type(holder), "__missing__") and not is_a(holder, collections.defaultdict):
        return interpreter.call(attributes.special(interpreter, holder, "__missing__"), key)
    raise KeyError(as_key(interpreter, key))


def lookup(interpreter: Interpreter, holder: dict[Any, Any], key: Any) -> Any:
    """A dict's item, or MISSING."""
    outside, effects = interpreter.outside, interpreter.effects
    is_table = is_a(key, Live) and holder in outside and all(is_a(x, ATOMS) for x in dict.values(holder))
    if is_table and not outside.has_stores(holder):  # by step number, say
        if not interpreter.decide(effects.lazily(dict.__contains__, holder, key)):
            return MISSING
        return interpreter.early.needed(effects.lazily(dict.get, holder, key))
    return interpreter.outside.load(place_of_item(interpreter, holder, as_key(interpreter, key)))


def put_in_dict(interpreter: Interpreter, holder: dict[Any, Any], key: Any, value: Any) -> None:
    outside = interpreter.outside
    is_late_key = type(key) is Late or is_a(key, Live) or is_traced_number(key)
    if is_late_key and holder in outside and not outside.has_stores(holder):  # a log by step number, say
        interpreter.effects.call(
            getattr(holder, "__delitem__" if value is MISSING else "__setitem__"),
            (key, value)[: 1 + (value is not MISSING)],
            {},
            keeps=True,
        )
        return
    place = place_of_item(interpreter, holder, as_key(interpreter, key))
    if value is MISSING and outside.load(place) is MISSING:
        raise KeyError(key)
    if value is MISSING and outside.regions and not outside.is_own(holder):
        raise TraceError("it deletes an item of a dict")
    outside.store(place, value)
