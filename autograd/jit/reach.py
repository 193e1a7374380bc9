"""Finds the Python values that a function can read, before it runs, and puts them in a snapshot.

It follows the paths that the user's code spells out, such as `self.config.scale`. A value that is
used in any other way (passed on, called, iterated) *escapes*: then all its items are followed, and
those of its attributes whose names appear anywhere in the code on an object that is not known.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import io
import os
import random
import sys
import time
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tapegrad.autograd.jit.bytecode import Path, names_in
from tapegrad.autograd.jit.origins import is_ours, is_users
from tapegrad.autograd.jit.snapshot import CONTAINERS, MISSING, Snapshot
from tapegrad.autograd.tensor import Tensor
from tapegrad.autograd.watch import Watched
from tapegrad.backends.compiler.symbolic import TraceError

_ATOMS = (type(None), int, float, complex, str, bytes, range, slice, np.generic, np.dtype, np.ufunc, Tensor)
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "replace", "setattr"}
_NOT_RUN_LATER = {"__init__", "__post_init__", "__new__", "__repr__", "__str__", "__init_subclass__", "__del__"}
_UNREPEATABLE = [time.time, time.time_ns, time.perf_counter, time.monotonic, os.urandom, builtins.input]


def _holds_state(value: Any, depth: int = 8) -> bool:
    if isinstance(value, (list, tuple, dict)) and depth:
        return any(_holds_state(x, depth - 1) for x in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, (Tensor, Watched))


@functools.cache
def _names_in_methods(kind: type) -> set[str]:
    """The attributes that the methods of one of our classes may read."""
    methods = [x for name, x in vars(kind).items() if isinstance(x, types.FunctionType) and name not in _NOT_RUN_LATER]
    return {name for method in methods for name in method.__code__.co_names} - {*getattr(kind, "_guards_itself", ())}


class Reach:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.seen: dict[int, Any] = {}
        self._analysed: set[tuple[int, ...]] = set()
        self._loose: set[str] = set()
        self._objects: list[tuple[Any, str, set[str]]] = []  # escaped, with the names already followed
        self._pending: list[tuple[Any, str]] = []

    def escape(self, value: Any, path: str) -> None:
        if value is not MISSING and not isinstance(value, _ATOMS) and id(value) not in self.seen:
            self.seen[id(value)] = value
            self._pending.append((value, path))

    def finish(self) -> None:
        """Follows everything until nothing new turns up."""
        known = -1
        while self._pending or known != len(self._loose):
            while self._pending:
                self._open(*self._pending.pop())
            known = len(self._loose)
            for thing, path, done in list(self._objects):
                for name in sorted(self._names_of(thing) - done):
                    done.add(name)
                    self.escape(self.attribute(thing, name, f"{path}.{name}"), f"{path}.{name}")

    def function(self, function: Any, known: dict[str, Any] | None = None) -> None:
        """Follows what a function names. `known` gives the objects that some of its parameters hold."""
        known = known or {}
        key = (id(function), *map(id, known.values()))
        if key in self._analysed:
            return
        self._analysed.add(key)
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        if not is_users(function):
            inner = [function.__wrapped__] if hasattr(function, "__wrapped__") else map(_cell_value, cells.values())
            for value in (*known.values(), *inner):
                self.escape(value, function.__name__)
            return

        paths, attributes, rebound = names_in(code, code.co_filename)
        self._loose |= attributes | _REFLECTION.intersection(code.co_names)
        self.escape(
            (function.__defaults__, *(function.__kwdefaults__ or {}).values()), f"a default of {function.__name__}"
        )
        for name, value in known.items():
            if name in rebound or "super" in code.co_names:
                self.escape(value, name)
        for path in paths:
            value, name = MISSING, path.variable
            if path.scope == "module":
                value = sys.modules.get(name, MISSING)
            elif path.scope == "global":
                value = function.__globals__.get(name, vars(builtins).get(name, MISSING))
                if name in function.__globals__ or path.is_assigned:
                    self.snapshot.item(function.__globals__, name, function.__globals__.get(name, MISSING), name)
            elif name in cells and (value := _cell_value(cells[name])) is not MISSING:
                self.snapshot.cell(cells[name], value, name)
            elif name not in rebound:
                value = known.get(name, MISSING)
            if name in rebound:  # it may hold another object by the time that this path is read
                self._loose.update(key for kind, key in path.steps if kind == ".")
            self._follow(value, path, code)

    def _follow(self, value: Any, path: Path, code: types.CodeType) -> None:
        text = path.variable
        for at, (kind, key) in enumerate(path.steps):
            if isinstance(value, np.ndarray) and key in ("shape", "ndim", "dtype", "size"):
                return
            is_item = kind == "[" and isinstance(value, (dict, list, tuple)) and not is_users(type(value))
            if value is MISSING or isinstance(value, (*_ATOMS, np.ndarray)) or (kind == "[" and not is_item):
                self._loose.update(key for kind, key in path.steps[at:] if kind == ".")
                return self.escape(value, text)
            if kind == ".":
                holder, text = value, f"{text}.{key}"
                value = self.attribute(holder, key, text)
                if key == "__dict__":
                    self.escape(holder, text)
            else:
                value, text = self._item(value, key, text), f"{text}[{key!r}]"
        unseeded = path.is_called_bare and any(
            value is x for x in (np.random.default_rng, np.random.RandomState, random.Random)
        )
        if unseeded or any(value is x for x in _UNREPEATABLE):
            raise TraceError(
                f"`{text}` at {code.co_filename}, line {path.line} gives a new value each time, but would run only "
                "once; pass the value as an argument, or use tg.rand and tg.randn"
            )
        if not path.is_assigned:
            self.escape(value, text)
        return None

    def _item(self, holder: Any, key: Any, path: str) -> Any:
        if not (isinstance(holder, dict) or (type(key) is int and -len(holder) <= key < len(holder))):
            self.escape(holder, path)
            return MISSING
        value = holder.get(key, MISSING) if isinstance(holder, dict) else holder[key]
        if not isinstance(holder, tuple):
            self.snapshot.item(holder, key, value, f"{path}[{key!r}]")
        return value

    def attribute(self, holder: Any, name: str, path: str) -> Any:
        """Takes note of `holder.name`. Returns its value, or MISSING if code computes it."""
        if isinstance(holder, types.ModuleType):
            value = vars(holder).get(name, MISSING)
            if is_users(holder):
                self.snapshot.attribute(holder, name, value, path)
            return np.random if holder is np and name == "random" else value
        found = inspect.getattr_static(holder, name, MISSING)
        is_own = name in getattr(holder, "__dict__", ()) and not isinstance(holder, type)
        if is_own or isinstance(found, types.MemberDescriptorType) or not hasattr(type(found), "__get__"):
            if found is MISSING and hasattr(type(holder), "__getattr__"):
                self.escape(holder, path.rpartition(".")[0])
            value = getattr(holder, name, MISSING)
            if found is not MISSING or value is MISSING or isinstance(value, _ATOMS):
                self.snapshot.attribute(holder, name, value, path)
            return value

        # A method or a property, whose result depends on what it reads in turn.
        code = next((getattr(found, part) for part in ("fget", "__func__", "func") if hasattr(found, part)), found)
        if isinstance(code, types.FunctionType) and is_users(code):
            owner = holder if isinstance(holder, type) else type(holder)
            if code is found:
                self.snapshot.attribute(owner, name, code, path)
            is_bound = not isinstance(found, staticmethod) and (owner is not holder or code is not found)
            self._method(code, owner if isinstance(found, classmethod) else holder if is_bound else MISSING)
        else:
            self.escape(code, path)
            self.escape(holder, path.rpartition(".")[0])
            if not isinstance(holder, (type, Watched)) and not is_users(type(holder)):
                self._opaque(holder, path.rpartition(".")[0])
        return MISSING

    def _method(self, function: types.FunctionType, receiver: Any) -> None:
        code = function.__code__
        if receiver is not MISSING and not code.co_argcount:  # a decorator's `*args`
            self.escape(receiver, "self")
        self.function(
            function, {code.co_varnames[0]: receiver} if receiver is not MISSING and code.co_argcount else None
        )

    def _opaque(self, thing: Any, path: str) -> None:
        """Another library's method may read any of its object's own data."""
        if not hasattr(thing, "equals"):
            for name, value in list(getattr(thing, "__dict__", {}).items()):
                if isinstance(value, (*_ATOMS, np.ndarray, list, tuple)):
                    self.escape(self.attribute(thing, name, f"{path}.{name}"), f"{path}.{name}")

    def _open(self, value: Any, path: str) -> None:
        if isinstance(value, types.FunctionType):
            self.function(value)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            if isinstance(getattr(value, "__func__", None), types.FunctionType):
                self._method(value.__func__, value.__self__)  # type: ignore[union-attr, arg-type]
            else:
                self.escape(value.__self__, path)
        elif isinstance(value, functools.partial):
            self.escape((value.func, value.args, *value.keywords.values()), path)
        elif isinstance(value, np.ndarray) or (hasattr(type(value), "equals") and hasattr(type(value), "__array__")):
            self.snapshot.array(value, path)
        elif isinstance(value, (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)):
            self.snapshot.generator(value, f"`{path}`")
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase) and not is_users(type(value)):
            raise TraceError(f"`{path}` is an iterator, which would advance only once; take its next item outside")
        elif isinstance(value, (*CONTAINERS, tuple, frozenset)):
            if isinstance(value, CONTAINERS):
                self.snapshot.contents(value, path)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if not isinstance(item, _ATOMS):
                    self.escape(item, f"{path}[{key!r}]" if isinstance(key, (str, int)) else f"{path}[...]")
            if is_users(type(value)):
                self._object(value, path)
        elif not isinstance(value, (type, types.ModuleType)) or is_users(value):
            self._object(value, path)

    def _object(self, thing: Any, path: str) -> None:
        self._objects.append((thing, path, set()))
        if isinstance(thing, Watched) and not hasattr(thing, "_guards_itself"):
            self.snapshot.attribute_names(thing, path)

    def _names_of(self, thing: Any) -> set[str]:
        """The attributes of an escaped object that may be used."""
        own = set(getattr(thing, "__dict__", ()))
        names = own & (self._loose | {"__wrapped__"})
        if not self._loose.isdisjoint(_REFLECTION) and not isinstance(thing, (type, types.ModuleType)):
            names = own - {*getattr(thing, "_guards_itself", ())} | names
        for kind in thing.__mro__ if isinstance(thing, type) else type(thing).__mro__:
            if is_ours(kind):
                used = _names_in_methods(kind)
                names |= {name for name in used if name in own or _is_users_method(thing, name)}
            elif is_users(kind):
                for name, member in vars(kind).items():
                    implicit = name.startswith("__") and isinstance(member, types.FunctionType)
                    if name in self._loose or (implicit and (isinstance(thing, type) or name not in _NOT_RUN_LATER)):
                        names.add(name)
                        if isinstance(member, types.FunctionType) and member is not inspect.getattr_static(thing, name):
                            self.function(member)  # overridden, but `super()` can reach it
                    elif isinstance(member, types.MemberDescriptorType) and not self._loose.isdisjoint(_REFLECTION):
                        names.add(name)
        if isinstance(thing, Watched) and not hasattr(thing, "_guards_itself"):
            names |= {name for name, value in vars(thing).items() if _holds_state(value)}
        return names - {"__dict__", "__class__"}


def _is_users_method(thing: Any, name: str) -> bool:
    member = inspect.getattr_static(thing, name, None)
    return isinstance(member, types.FunctionType) and is_users(member)


def _cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
