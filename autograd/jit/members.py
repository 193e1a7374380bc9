"""Which attributes of an object may be used, when code holds it under a name that we cannot follow."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.bytecode import Usage
from tapegrad.autograd.jit.origins import is_ours, is_users
from tapegrad.autograd.jit.script import is_value
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.transforms.transformed import Transformed

_MAKING = {"__init__", "__post_init__", "__new__"}
_IRRELEVANT = {"__repr__", "__str__", "__init_subclass__", "__del__", "__annotate__", "__annotate_func__"}


def own_attributes(thing: Any) -> Mapping[str, Any]:
    return vars(thing) if type(thing).__dictoffset__ else {}


def is_layer(thing: Any) -> bool:
    """Whether our code may search its attributes for parameters."""
    return isinstance(thing, Watched) and not hasattr(type(thing), "_guards_itself")


def usable_attributes(thing: Any, usage: Usage) -> set[str]:
    own, kinds = own_attributes(thing), _kinds(thing)
    names = own.keys() & {*usage.attributes, "__wrapped__"}
    is_namespace = isinstance(thing, (type, types.ModuleType))
    if is_namespace or isinstance(thing, types.SimpleNamespace) or is_users(type(thing)) or is_layer(thing):
        names |= usage.optional
    if usage.is_reflective:
        names |= {name for name in own if not name.startswith("__")} - {*getattr(type(thing), "_guards_itself", ())}
    for kind in kinds:
        if is_ours(kind):
            names |= {name for name in _read_by_methods(kind) if name in own or _is_overridden(thing, name)}
        elif is_users(kind):
            names.update(_usable_members(thing, kind, usage))
    if is_layer(thing):
        names |= {name for name, value in own.items() if _holds_state(value) or name in own.get("_buffers", ())}
    elif not is_namespace and any(map(_is_foreign, kinds)):
        names.update(_foreign_data(thing))
    return names - {"__dict__", "__class__"}


def overridden_methods(thing: Any, names: set[str]) -> Iterator[Any]:
    """The user's methods of those names that only `super()` can reach."""
    for name in names:
        _, *hidden = [vars(kind)[name] for kind in _kinds(thing) if name in vars(kind)] or [None]
        yield from hidden


def functions_of(member: Any) -> list[Any]:
    """The code behind a method, property or other descriptor."""
    parts = [getattr(member, part, None) for part in ("fget", "fset", "__func__", "func")]
    return [part for part in parts if part is not None] or [member]


def _kinds(thing: Any) -> tuple[type, ...]:
    return thing.__mro__ if isinstance(thing, type) else type(thing).__mro__


def _is_foreign(kind: type) -> bool:
    is_plain = kind.__module__ in ("builtins", "types", "abc", "typing", "argparse", "enum")
    return not (is_plain or is_ours(kind) or is_users(kind))


def _foreign_data(thing: Any) -> Iterator[str]:
    """Another library's methods may read any of its object's data. Their dicts are mostly caches."""
    slots = [name for kind in _kinds(thing) for name in vars(kind).get("__slots__", ()) if not name.startswith("__")]
    data = (np.ndarray, list, types.FunctionType, Transformed, *([dict] if isinstance(thing, Mapping) else []))
    for name, value in {**{name: getattr(thing, name, None) for name in slots}, **own_attributes(thing)}.items():
        is_delegate = callable(value) and name.startswith("_") and not isinstance(value, (type, types.MethodType))
        if is_value(value) or isinstance(value, data) or is_delegate:
            yield name


def _usable_members(thing: Any, kind: type, usage: Usage) -> Iterator[str]:
    for name, member in vars(kind).items():
        if not name.startswith("__"):
            if usage.is_reflective or name in usage.attributes:
                yield name
        elif isinstance(member, (types.FunctionType, Transformed)) and name not in _IRRELEVANT:
            if isinstance(thing, type) or name not in _MAKING:
                yield name  # Python calls it without the code naming it
        elif name in usage.attributes:
            yield name


@functools.cache
def _read_by_methods(kind: type) -> set[str]:
    """The attributes that the methods of one of our classes may read."""
    members = [member for name, member in vars(kind).items() if name not in _MAKING | _IRRELEVANT]
    pending = [x.__code__ for member in members for x in functions_of(member) if isinstance(x, types.FunctionType)]
    names: set[str] = set()
    while pending:
        code = pending.pop()
        names.update(code.co_names)
        pending += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    return names - {*getattr(kind, "_guards_itself", ())}


def _is_overridden(thing: Any, name: str) -> bool:
    return not name.startswith("__") and any(name in vars(kind) and is_users(kind) for kind in _kinds(thing))


def _holds_state(value: Any, depth: int = 8) -> bool:
    """Whether it is or holds a layer or a parameter. A plain tensor, such as a logged loss, is neither."""
    if isinstance(value, (list, tuple, dict)) and depth:
        return any(_holds_state(x, depth - 1) for x in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, Watched) or (
        isinstance(value, Tensor) and type(value) is not Tensor and value._base is None
    )
