"""The built-in methods of lists, dicts, sets and the like."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow import runs
from tapegrad.autograd.capture.language.dicts import lookup, of_dict, put_in_dict
from tapegrad.autograd.capture.language.keys import as_key
from tapegrad.autograd.capture.language.lists import append, of_sequence
from tapegrad.autograd.capture.values import MISSING, Late, is_a
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def call_method(interpreter: Interpreter, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A built-in method of a list, a dict, a set or the like."""
    holder, name, outside, effects = method.__self__, method.__name__, interpreter.outside, interpreter.effects
    interpreter.aliases.note_use(holder, is_write=name in purity.CHANGING_METHODS)
    if is_a(holder, dict) and id(holder) not in effects.changers:
        result = _dict_method(interpreter, holder, name, *args, **kwargs)
        if result is not NotImplemented:
            return result
    if name == "append" and is_a(holder, list) and len(args) == 1:
        return append(interpreter, holder, args[0])
    if name == "__getitem__" and is_a(holder, list):
        return of_sequence(interpreter, holder, *args)
    if name in ("extend", "extendleft", "update", "__iadd__") and len(args) == 1 and type(args[0]) is not Late:
        args = (dict(interpreter.pairs(args[0])) if is_a(args[0], dict) else list(interpreter.iterate(args[0])),)
    if name in ("extend", "__iadd__") and is_a(holder, list) and outside.regions and type(args[0]) is list:
        for item in args[0]:
            append(interpreter, holder, item)
        return holder if name == "__iadd__" else None
    interpreter.note_read(holder)
    if name not in purity.CHANGING_METHODS:
        if id(holder) in effects.changers:
            return effects.lazily(method, *args, **kwargs)
        if name in ("index", "count"):
            return interpreter.call_pure(getattr(interpreter.prepared(holder, False), name), args, kwargs)
        copy = interpreter.contents(holder)
        args = tuple([interpreter.contents(x) if is_a(x, purity.CONTAINERS) else x for x in args])
        return outside.born((method if copy is holder else getattr(copy, name))(*args, **kwargs))
    if holder in outside:
        has_result = name.startswith(("pop", "setdefault"))
        interpreter.statement = interpreter.statement if has_result else interpreter.site
        result = effects.call(method, args, kwargs, keeps=True)
        return result if has_result else holder if name.startswith("__i") and name != "__init__" else None
    if outside.regions and not outside.is_own(holder):
        raise TraceError(f"it changes a {type(holder).__name__} with `{name}`")
    if type(holder) is list:
        runs.expand(holder)
    if name == "sort" and is_a(holder, list):
        return list.__setitem__(
            holder, slice(None), list(interpreter.iterate(interpreter.call(sorted, holder, **kwargs)))
        )
    if is_a(holder, set):
        args = tuple([as_key(interpreter, x) for x in args])
    return method(*args, **{key: interpreter.follow(x) if callable(x) else x for key, x in kwargs.items()})


def _dict_method(interpreter: Interpreter, holder: dict[Any, Any], name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in ("keys", "values", "items"):
        return getattr(collections.OrderedDict if is_a(holder, collections.OrderedDict) else dict, name)(holder)
    if name in ("get", "setdefault", "pop") and args:
        key, default = args[0], args[1] if len(args) > 1 else None
        value = lookup(interpreter, holder, key)
        if (name == "setdefault" and value is MISSING) or (name == "pop" and (value is not MISSING or len(args) == 1)):
            put_in_dict(interpreter, holder, key, default if name == "setdefault" else MISSING)
        return default if value is MISSING else value
    if name in ("update", "__ior__"):
        for source in (*args, kwargs):
            is_mapping = hasattr(source, "keys")
            for key, value in interpreter.pairs(source) if is_mapping else list(interpreter.iterate(source)):
                put_in_dict(interpreter, holder, key, value)
        return holder if name == "__ior__" else None
    if name == "clear":
        for key in list(interpreter.contents(holder)):
            put_in_dict(interpreter, holder, key, MISSING)
        return None
    if name in ("__setitem__", "__delitem__"):
        return put_in_dict(interpreter, holder, *(*args, MISSING)[:2])
    if name == "__getitem__":
        return of_dict(interpreter, holder, *args)
    return lookup(interpreter, holder, *args) is not MISSING if name == "__contains__" else NotImplemented
