"""Finds the Python values that a function can read, before it runs, and puts them in a snapshot.

It follows the paths that the user's code spells out, such as `self.config.scale`. A value that is
used in any other way (passed on, called, iterated) *escapes*: then all its items are followed, and
those of its attributes whose names appear anywhere in the code on an object that is not known.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import random
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit import members
from tapegrad.autograd.jit.bytecode import Path, Usage, names_in
from tapegrad.autograd.jit.effects import SUSPECTS
from tapegrad.autograd.jit.origins import has_settings, is_users
from tapegrad.autograd.jit.refusals import Refusal, place
from tapegrad.autograd.jit.script import is_value, same
from tapegrad.autograd.jit.snapshot import CONTAINERS, MISSING, Snapshot
from tapegrad.autograd.jit.stream_positions import as_stream
from tapegrad.autograd.recording.operands import Proxy

_ATOMS = (type(None), int, float, complex, str, bytes, range, slice, np.generic, np.dtype, np.ufunc, Tensor, Proxy)
_LAYOUT = ("shape", "ndim", "dtype", "size")


class Reach:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.seen: dict[int, Any] = {}
        self.tensors: dict[int, tuple[Tensor, str]] = {}
        self.is_suspect = False  # it may read a clock or the like
        self.unloaded: set[str] = set()  # modules that it may import, and whose variables cannot be followed yet
        self.mentions: list[tuple[str, str, bool]] = []  # a path, where the code has it, and whether it is assigned
        self._usage = Usage()
        self._keys: set[int] = set()
        self._analysed: set[tuple[int, ...]] = set()
        self._objects: list[tuple[Any, str, set[str]]] = []  # escaped, with the names already followed
        self._pending: list[tuple[Any, str]] = []

    def escape(self, value: Any, path: str) -> None:
        if isinstance(value, Tensor):
            self.tensors.setdefault(id(value), (value, path))
        elif value is not MISSING and not isinstance(value, _ATOMS) and id(value) not in self.seen:
            self.seen[id(value)] = value
            self._pending.append((value, path))

    def finish(self) -> None:
        """Follows everything until nothing new turns up."""
        analysed = -1
        while self._pending or analysed != len(self._analysed):
            while self._pending:
                self._open(*self._pending.pop())
            analysed = len(self._analysed)
            for thing, path, done in self._objects:
                names = members.usable_attributes(thing, self._usage) - done
                done |= names
                for name in sorted(names):
                    self.escape(self.attribute(thing, name, f"{path}.{name}"), f"{path}.{name}")
                for member in members.overridden_methods(thing, names):
                    self.escape(tuple(members.functions_of(member)), path)
                if self._usage.is_reflective and _has_plain_attributes(thing):
                    self.snapshot.attribute_names(thing, path)

    def recognisable(self) -> set[int]:
        """The ids of the tensors that the code could tell from a stand-in, as in `velocity[p]` or `p is bias`."""
        return set(self.tensors) if self._usage.tests_identity else self._keys & self.tensors.keys()

    def where(self, path: str) -> str:
        """The line of the user's that most likely changed the value at `path`, if any names it."""
        words = re.findall(r"\w+", path)

        def likeness(mention: tuple[str, str, bool]) -> tuple[bool, int]:
            own = re.findall(r"\w+", mention[0])
            return mention[2] and own[-1] == words[-1], len(set(own).intersection(words))

        best = max(self.mentions, key=likeness, default=None)
        return best[1] if best and likeness(best)[1] else ""

    # Code

    def function(self, function: Any, known: dict[str, Any] | None = None) -> None:
        """Follows what a function names. `known` gives the objects that some of its parameters hold."""
        known = known or {}
        key = (id(function), *map(id, known.values()))
        if key in self._analysed:
            return
        self._analysed.add(key)
        code, name = function.__code__, function.__name__
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        if not is_users(function):  # it may still be a wrapper of the user's code
            inner = [function.__wrapped__] if hasattr(function, "__wrapped__") else map(_cell_value, cells.values())
            for value in (*known.values(), *inner, *getattr(function, "registry", {}).values()):
                self.escape(value, name)
            return

        paths, usage, rebound, words = names_in(code)
        self._usage.include(usage)
        self.is_suspect |= not SUSPECTS.isdisjoint(words)
        if function.__module__ != "__main__":  # IPython's autoreload swaps the code of imported functions
            self.snapshot.attribute(function, "__code__", code, f"the code of {name}")
        self.escape((function.__defaults__, *(function.__kwdefaults__ or {}).values()), f"{name}.__defaults__")
        for parameter, value in known.items():
            if parameter in rebound or "super" in words:
                self.escape(value, parameter)
        for path in paths:
            self.mentions.append((_text(path), place(code, path.line), path.is_assigned))
            if path.variable in rebound:  # it may hold another object by the time that this path is read
                self._usage.include_path(path)
            self._follow(self._variable(function, path, cells, known), path)

    def _variable(self, function: Any, path: Path, cells: dict[str, types.CellType], known: dict[str, Any]) -> Any:
        name, variables = path.variable, function.__globals__
        if path.scope == "module":
            self._import(name, variables.get("__package__") or "")
            return MISSING
        if path.scope == "global":
            if name in variables or path.is_assigned:
                self.snapshot.item(variables, name, variables.get(name, MISSING), name)
            return variables.get(name, vars(builtins).get(name, MISSING))
        if name in cells and (value := _cell_value(cells[name])) is not MISSING:
            self.snapshot.attribute(cells[name], "cell_contents", value, name)
            return value
        return known.get(name, MISSING)

    def _import(self, name: str, package: str) -> None:
        """Follows the modules that an import inside a function may mean, be it absolute or relative."""
        names = {name, name.partition(".")[0], f"{package}.{name}".strip(".")}
        self.unloaded |= {each for each in names if each not in sys.modules}
        for each in names - self.unloaded:
            self.escape(sys.modules[each], each)

    def _follow(self, value: Any, path: Path) -> None:
        for at, (kind, key) in enumerate(path.steps):
            if isinstance(value, np.ndarray) and kind == "." and key in _LAYOUT:
                return
            is_item = isinstance(value, (dict, list, tuple)) and not is_users(type(value))
            if value is MISSING or isinstance(value, (*_ATOMS, np.ndarray)) or (kind == "[" and not is_item):
                self._usage.include_path(path, at)
                self.escape(value, _text(path, at))
                return
            if kind == "[":
                value = self._item(value, key, _text(path, at))
            else:
                value = self.attribute(value, key, _text(path, at + 1))
        if not path.is_assigned:
            self.escape(value, _text(path))

    # Single values

    def _item(self, holder: Any, key: Any, path: str) -> Any:
        is_present = (
            key in holder if isinstance(holder, dict) else type(key) is int and -len(holder) <= key < len(holder)
        )
        if not is_present:
            self.escape(holder, path)
            return MISSING
        if not isinstance(holder, tuple):
            self.snapshot.item(holder, key, holder[key], f"{path}[{key!r}]")
        return holder[key]

    def attribute(self, holder: Any, name: str, path: str) -> Any:
        """Takes note of `holder.name`. Returns its value, or MISSING if code computes it."""
        if isinstance(holder, types.ModuleType):
            value = np.random if holder is np and name == "random" else vars(holder).get(name, MISSING)
            if has_settings(holder) and (value is not MISSING or not hasattr(holder, "__getattr__")):
                self.snapshot.attribute(holder, name, value, path)
            return value
        found, holders_path = inspect.getattr_static(holder, name, MISSING), path.rpartition(".")[0]
        if found is MISSING and hasattr(type(holder), "__getattr__"):
            return self._dynamic_attribute(holder, name, path)
        is_own = name in members.own_attributes(holder) and not isinstance(holder, type)
        if is_own or isinstance(found, types.MemberDescriptorType) or not hasattr(type(found), "__get__"):
            value = getattr(holder, name, MISSING)
            self.snapshot.attribute(holder, name, value, path)
            return value

        # A method or a property, whose result depends on what it reads in turn.
        owner = holder if isinstance(holder, type) else type(holder)
        if any(name in vars(kind) and is_users(kind) for kind in owner.__mro__):
            if isinstance(found, functools.cached_property) and owner is not holder:
                self.snapshot.cached_property(holder, name, path)
            else:
                self.snapshot.member(holder, name, found, path)
        is_bound = not isinstance(found, staticmethod) and owner is not holder
        receiver = owner if isinstance(found, classmethod) else holder if is_bound else MISSING
        self.escape(tuple(getattr(found, "args", ())), path)  # a partialmethod's
        for code in members.functions_of(found):
            if isinstance(code, types.FunctionType) and is_users(code):
                self._method(code, receiver)
            else:
                self.escape(code, path)
                self.escape(holder, holders_path)
        return MISSING

    def _dynamic_attribute(self, holder: Any, name: str, path: str) -> Any:
        """One that `__getattr__` supplies, as in a dict whose keys are attributes too."""
        if isinstance(holder, dict) and name in holder and getattr(holder, name) is dict.get(holder, name):
            self.snapshot.attribute(holder, name, getattr(holder, name), path)
            return getattr(holder, name)
        self.escape(holder, path.rpartition(".")[0])
        self._usage.include(Usage({name}))
        if isinstance(holder, dict):  # asking for a missing key might add it
            return MISSING
        try:
            value, again = getattr(holder, name), getattr(holder, name)
        except Exception:
            return MISSING
        if value is again or (is_value(value) and same(value, again)):
            self.snapshot.attribute(holder, name, value, path)
        return value

    def _method(self, function: types.FunctionType, receiver: Any) -> None:
        code = function.__code__
        if receiver is not MISSING and code.co_argcount:
            self.function(function, {code.co_varnames[0]: receiver})
        else:
            self.escape(receiver, "self")  # into a decorator's `*args`
            self.function(function)

    # Escaped values

    def _open(self, value: Any, path: str) -> None:
        kind = type(value)
        if callable(value) and not is_users(kind):  # it may go by another name in the code
            self.is_suspect |= getattr(value, "__name__", "") in SUSPECTS
        if isinstance(value, types.FunctionType):
            self.function(value)
            if is_users(value):
                self._object(value, path)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)):
            if isinstance(function := getattr(value, "__func__", None), types.FunctionType):
                self._method(function, value.__self__)
            else:
                self.escape((function, value.__self__), path)
        elif isinstance(value, functools.partial):
            self.escape((value.func, value.args, *value.keywords.values()), path)
        elif isinstance(value, np.ndarray) or (hasattr(kind, "equals") and hasattr(kind, "__array__")):
            self.snapshot.array(value, path)
            if isinstance(value, np.ndarray) and value.dtype == object:
                self.escape(tuple(value.flat), path)
        elif isinstance(value, (types.ModuleType, type)):
            if is_users(value):
                self._object(value, path)
        elif (stream := as_stream(value)) is not None:
            self.snapshot.stream(stream, path)
        elif isinstance(value, random.SystemRandom):
            self.is_suspect = True
        elif isinstance(value, Iterator) and not is_users(kind) and not hasattr(kind, "write"):
            message = f"`{path}` is an iterator, which would advance only once; take its next item outside"
            raise Refusal(message, self.where(path))
        elif isinstance(value, (*CONTAINERS, tuple, frozenset)):
            self._container(value, path)
        elif kind.__module__ != "logging":
            self._object(value, path)

    def _container(self, container: Any, path: str) -> None:
        if isinstance(container, CONTAINERS):
            self.snapshot.contents(container, path)
        for key, item in container.items() if isinstance(container, Mapping) else enumerate(container):
            self.escape(key, f"a key of {path}")
            self._keys.add(id(item if isinstance(container, (set, frozenset)) else key))
            if isinstance(item, Tensor) or not isinstance(item, _ATOMS):
                self.escape(item, f"{path}[{key!r}]" if isinstance(key, (str, int)) else f"{path}[...]")
        if is_users(type(container)):
            self._object(container, path)

    def _object(self, thing: Any, path: str) -> None:
        self._objects.append((thing, path, set()))
        if members.is_layer(thing):
            self.snapshot.attribute_names(thing, path)


def _has_plain_attributes(thing: Any) -> bool:
    is_open = isinstance(thing, types.SimpleNamespace) or is_users(type(thing))
    return is_open and not isinstance(thing, type) and bool(type(thing).__dictoffset__)


def _text(path: Path, length: int | None = None) -> str:
    return path.variable + "".join(f".{key}" if kind == "." else f"[{key!r}]" for kind, key in path.steps[:length])


def _cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
