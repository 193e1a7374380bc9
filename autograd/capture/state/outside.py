"""The Python state that a trace reads and writes. Whatever it reads from outside becomes a guard or an input.

An object is *outside* if it was there before the call: it was found in an argument, a global, a closure, or another
object that is outside. Any other was made by the traced code, and needs no guard.

A store is really made, so that all code sees it, and is taken back when the trace ends.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import itertools
import operator
import types
import warnings
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.state.places import Place, Region
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, Maybe, Unknown, is_a, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.arguments import Arguments, Copy
from tapegrad.autograd.jit.floats import live
from tapegrad.autograd.jit.origins import is_users
from tapegrad.autograd.jit.script import is_value, same
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.sparse_kinds import Sparse, is_scipy_sparse
from tapegrad.backends.arrays.dtypes import SUPPORTED

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_EXCHANGEABLE = (list, dict, set, deque, defaultdict, Counter, types.SimpleNamespace)
_NEVER_EXCHANGED = (Watched, Tensor, np.ndarray, tuple, enum.Enum, *ATOMS)
_LARGE_ARRAY = 1 << 17  # elements
_LONG_CONTAINER = 24  # items: up to here, each is a place of its own


def _is_input(x: Any) -> bool:
    """Whether a program can take it as an input, and so serve for other values."""
    if type(x) is np.ndarray:
        return x.dtype in SUPPORTED
    return type(x) in (int, float, complex) or is_a(x, (np.inexact, np.integer, Tensor))


def _has_contents(container: Any, before: tuple[Any, ...]) -> bool:
    now = _contents(container)
    return len(now) == len(before) and (all(a is b for a, b in zip(now, before)) or same(now, before))


def _keys(mapping: dict[Any, Any]) -> list[Any]:
    """An `OrderedDict` keeps an order of its own."""
    return list(OrderedDict.keys(mapping) if isinstance(mapping, OrderedDict) else dict.keys(mapping))


def _contents(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, Mapping) else tuple(container)


class Outside:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._trace, self._lessons = interpreter, interpreter.trace, interpreter.lessons
        self._script = self._trace.script
        self.objects: dict[int, Any] = {}
        self.paths: dict[int, str] = {}
        self.tensors: dict[int, tuple[Tensor, str]] = {}
        self.inputs = Arguments(self._trace, self.admit_object)  # the values that may differ on each call
        self.inputs.shared = self._lessons.shared
        self.arrays: dict[int, Copy] = {}  # those that are inputs, and the same object on each call
        self.arguments = Arguments(self._trace, self.admit_object)  # those of the call
        self.sparse: dict[str, Sparse] = {}  # the stand-in for each of the launcher's sparse arrays
        self.was_read: set[int] = set()
        self.regions: list[Region] = []
        self.is_stale = False  # whether the trace has taken for a constant something that it changes
        self._loaded: dict[Hashable, Any] = {}
        self._constant: set[Hashable] = set()
        self._originals: dict[Hashable, tuple[Place, Any]] = {}
        self._orders: dict[int, tuple[Any, list[Any]]] = {}  # a dict's keys before the first was deleted
        self._births: dict[int, tuple[Any, int]] = {}
        self._numbers = itertools.count(1)

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self.objects

    def path(self, thing: Any) -> str:
        return self.paths.get(id(thing)) or getattr(type(thing), "__name__", "an object")

    def note(self, value: Any, path: str, is_guarded: bool = False) -> Any:
        """Marks an object as outside, and with it the parts that it can never lose. Returns it.

        It `is_guarded` if the launcher checks that it finds the object in the same place.
        """
        if not is_guarded:
            self._script.pin(value)
        if is_a(value, ATOMS) or value is MISSING or id(value) in self.objects or is_a(value, Proxy):
            return value
        self.objects[id(value)], self.paths[id(value)] = value, path
        parts: Any = ()
        if is_a(value, Tensor):
            self.tensors[id(value)] = value, path
        elif is_a(value, (tuple, frozenset)):
            parts = tuple.__iter__(value) if is_a(value, tuple) else value
        elif is_a(value, (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)):
            parts = value.__self__, getattr(value, "__func__", None)
        elif is_a(value, functools.partial):
            parts = value.func, value.args, value.keywords, getattr(value, "__wrapped__", None)
        elif is_a(value, types.FunctionType):
            parts = (getattr(value, "__wrapped__", None),)
        elif is_a(value, slice):
            parts = value.start, value.stop, value.step
        for part in parts:
            self.note(part, path)
        return value

    # Loads and stores

    def load(self, place: Place, is_checked: bool = True) -> Any:
        """What the place holds, or its stand-in, or MISSING."""
        self._note_load(place.key)
        self._interpreter.aliases.note_use(place.holder)
        value = place.get()
        if id(place.holder) in self.objects and place.key not in self._trace.stored:
            if place.key not in self._loaded:
                self.was_read.add(id(place.holder))
                self._loaded[place.key] = self._admitted(place, value)
            value = self._loaded[place.key]
        if type(value) is Unknown and is_checked:
            value.give_up()
        return self._interpreter.resolved(value) if type(value) is Maybe and is_checked else value

    def _note_load(self, key: Hashable) -> None:
        for region in reversed(self.regions):
            if key in region.before:
                break
            region.read_first.add(key)

    def note_native_read(self, groups: list[dict[str, Any]]) -> None:
        """An optimizer reads its settings itself, but a loop must know of that."""
        for group in groups if self.regions else ():
            for name in group:
                self._note_load((id(group), name))

    def hold(self, place: Place) -> Any:
        """`load`, for native code, which will read the real value and no stand-in."""
        value = place.get()
        if id(place.holder) not in self.objects or place.key in self._trace.stored:
            return self.load(place)
        condition = (
            place.absence(self._script)
            if value is MISSING
            else self._script.unchanged(place.expression(self._script), value)
        )
        self._script.guard(condition, f"`{place.path}`")
        return value if value is MISSING else self.note(value, place.path, is_guarded=True)

    def _admitted(self, place: Place, value: Any) -> Any:
        if value is MISSING:
            self._script.guard(place.absence(self._script), f"`{place.path}`")
            return value
        if id(place.holder) in self._script.exchangeable:  # what is in a new object is new too
            self._lessons.changing.add(place.key)
        return self.admit(value, place.expression(self._script), place.key, place.path)

    def admit(self, value: Any, expression: str, key: Hashable, path: str) -> Any:
        """A value that the launcher finds at `expression`. It is a constant, until another turns up there."""
        if is_a(value, Iterator) and not purity.is_seen_into(value) and self._lessons.has_changed(key, id(value)):
            variable = self._script.let(expression)  # such as each epoch's new one, of which only `next` is asked
            self._script.guard(f"type({variable}) is {self._script.constant(type(value))}", f"the type of `{path}`")
            return Late(iter, (), {}, variable=variable, value=value)
        if is_a(value, Sparse) and self._lessons.has_changed(key, id(value)):
            return sparse_operands.bound(self._interpreter, value, expression, f"`{path}`")
        is_state = key in self._lessons.rebound  # a container that the function replaces is copied in and out
        if not is_state and self.is_exchanged(value, expression, key, path):
            return value
        parts = leaves(value) if type(value) is tuple or is_state else [value]
        if parts and all(x is None or _is_input(x) for x in parts) and any(map(_is_input, parts)):
            if self._lessons.has_changed(key, [repr(x) if is_a(x, ATOMS) else id(x) for x in parts]):
                return self.as_input(value, expression, path)
            self._constant.add(key)
        elif type(value) in (list, dict):
            self._constant.add(key)
        self._script.guard(self._script.unchanged(expression, value), f"`{path}`")
        self.note(value, path, is_guarded=True)
        return self.array_as_input(value) if type(value) is np.ndarray and id(value) in self._lessons.traced else value

    def admit_object(self, value: Any, expression: str, path: str) -> Any:
        """Guards an argument that is passed to the function as it is, with no stand-in."""
        if is_a(value, Sparse):
            return sparse_operands.bound(self._interpreter, value, expression, path)
        if not self.is_exchanged(value, expression, (path, object), path):
            self._script.guard(self._script.unchanged(expression, value), path)
        return self.note(value, path, is_guarded=True)

    def is_exchanged(self, value: Any, expression: str, key: Hashable, path: str) -> bool:
        """Whether a container or an object has had another in its place, as each epoch's new list of losses has.

        The launcher then takes whichever it finds there, and checks only what the function reads of it.
        """
        is_simple = type(value) in _EXCHANGEABLE or (
            purity.is_seen_into(value)
            and is_users(type(value))
            and not is_a(value, _NEVER_EXCHANGED)
            and not callable(value)
        )
        if not (is_simple or is_scipy_sparse(value)) or value in self or not self._lessons.has_changed(key, id(value)):
            return False
        variable = self._script.let(expression)
        self._script.guard(f"type({variable}) is {self._script.constant(type(value))}", f"the type of `{path}`")
        self.note(value, path)
        self._script.exchangeable[id(value)] = variable
        return True

    def guard_exchanged(self) -> None:
        """Comes last. An object that takes another's place may not be one that the function reaches in another way."""
        script = self._script
        if variables := list(script.exchangeable.values()):
            others, found = self.objects.keys() - script.exchangeable.keys(), ", ".join(f"id({x})" for x in variables)
            script.guard(
                f"len({{{found}}} - {script.constant(others)}) == {len(variables)}", "the identity of an object"
            )

    def as_input(self, value: Any, expression: str, path: str) -> Any:
        if type(value) is int or is_a(value, np.integer):
            variable = self._script.let(expression)
            self._script.guard(f"type({variable}) is {self._script.constant(type(value))}", f"the type of `{path}`")
            return live(self._trace, value, variable, f"`{path}`")
        return self.inputs.bind(value, expression, f"`{path}`")

    def store(self, place: Place, value: Any) -> None:
        """Puts a value in a place, or with MISSING empties it."""
        old, stored = place.get(), self._trace.stored
        self._interpreter.aliases.note_use(place.holder, is_write=True)
        if self.regions and not self.is_own(place.holder):
            self.regions[-1].before.setdefault(place.key, (place, old, place.key in stored))
        if id(place.holder) in self.objects:
            parts = leaves(old)
            is_same = old is value or (is_value(old) and same(old, value))
            if place.key in self._constant and not is_same and parts and all(map(_is_input, parts)):
                self._lessons.changing.add(place.key)
                self._lessons.rebound.add(place.key)
                self.is_stale = True
            if value is MISSING and type(place) is Place and is_a(place.holder, dict):
                self._orders.setdefault(id(place.holder), (place.holder, _keys(place.holder)))
            self._originals.setdefault(place.key, (place, old))
            self._trace.note_store(place.key)
            if not self.regions:
                self._interpreter.effects.store(place, value)
        if value is not MISSING or old is not MISSING:
            place.put(value)

    def take_back(self) -> None:
        for place, value in reversed(self._originals.values()):
            if place.get() is not value:
                place.put(value)
        for mapping, order in self._orders.values():
            now = _keys(mapping)
            order = [key for key in order if dict.__contains__(mapping, key)]
            in_place = len(list(itertools.takewhile(bool, map(operator.is_, now, order))))
            for place in [Place(mapping, key, "") for key in order[in_place:]]:
                value = place.get()
                place.put(MISSING)
                place.put(value)

    def has_stores(self, holder: Any) -> bool:
        return any(place.holder is holder for place, _ in self._originals.values())

    def stored_places(self) -> list[Place]:
        return [place for place, _ in self._originals.values()]

    def forget_loads(self) -> None:
        """Makes later loads read their places again, after a call that might have changed anything."""
        self._loaded.clear()
        self._script.forget()

    # Whole containers

    def contents(self, container: Any, is_exact: bool) -> Any:
        """A container with the same items, or stand-ins for them, that native code may read."""
        kind, path = type(container), self.path(container)
        if container not in self:
            if self.regions and kind in (dict, list) and not self.is_own(container):
                for name in container if kind is dict else range(len(container)):
                    self.load(Place(container, name, path))
            return container
        self.was_read.add(id(container))
        name = self._script.constant(container)
        has_places = is_a(container, (dict, list)) and (
            len(container) <= _LONG_CONTAINER or self._is_written(container)
        )
        if not has_places:
            before = self._script.constant(_contents(container))
            self._script.guard(
                f"{self._script.constant(_has_contents)}({name}, {before})", f"`{path}`", once=(id(container),)
            )
            for x in _contents(container):
                self.note(x, f"{path}[...]")
            return container
        read = self.hold if is_exact else self.load
        if is_a(container, list):
            self.guard_length(container)
            return [read(Place(container, i, f"{path}[{i}]")) for i in range(len(container))]
        self.guard_keys(container)
        return {
            key: read(Place(container, key, f"{path}[{key!r}]" if is_a(key, ATOMS) else f"{path}[...]"))
            for key in _keys(container)
        }

    def _is_written(self, container: Any) -> bool:
        return any(type(key) is tuple and key[0] == id(container) for key in self._originals)

    def guard_keys(self, mapping: dict[Any, Any]) -> None:
        """Guards that a dict has the keys that it had before the trace stored to it."""
        changed = {
            key[1]: old for key, (_, old) in self._originals.items() if type(key) is tuple and key[0] == id(mapping)
        }
        _, order = self._orders.get(id(mapping), (None, _keys(mapping)))
        keys = [key for key in order if changed.get(key) is not MISSING]
        keys += [key for key, old in changed.items() if old is not MISSING and key not in order]
        script, path = self._script, self.path(mapping)
        found = (
            f"(*{script.constant(_keys)}({script.constant(mapping)}),)"
            if type(mapping) is not dict
            else f"(*{script.constant(mapping)},)"
        )
        if all(type(key) is str for key in keys):
            script.guard(
                f"[{found[1:-2]}] == {script.constant(keys)}", f"the keys of `{path}`", once=(id(mapping), "keys")
            )
        else:
            script.guard(
                f"same({found}, {script.constant(tuple(keys))})", f"the keys of `{path}`", once=(id(mapping), "keys")
            )
        for key in keys:
            self.note(key, f"a key of {path}")

    def guard_length(self, container: Any) -> None:
        condition = f"len({self._script.constant(container)}) == {len(container)}"
        self._script.guard(condition, f"the length of `{self.path(container)}`")

    def length(self, container: Any, is_growing: bool) -> Any:
        self.was_read.add(id(container))
        if is_growing:
            self._lessons.changing.add((id(container), len))
        expression, path = f"len({self._script.constant(container)})", f"len({self.path(container)})"
        return self.admit(len(container), expression, (id(container), len), path)

    # Arrays

    def guard_layout(self, array: np.ndarray) -> None:
        name = self._script.constant(array)
        condition = f"{name}.shape == {array.shape} and {name}.dtype == {self._script.constant(array.dtype)}"
        self._script.guard(condition, f"the shape of `{self.path(array)}`")

    def array_as_input(self, array: np.ndarray) -> Any:
        if id(array) not in self.arrays:
            self.guard_layout(array)
            binder = Arguments(self._trace)
            binder.bind(array, self._script.constant(array), f"`{self.path(array)}`")
            self.arrays[id(array)] = binder.arrays[0]
        return self.arrays[id(array)].given

    def is_refilled(self, array: np.ndarray) -> bool:
        """Whether it has had other values in another trace."""
        key = id(array), np.ndarray
        if key not in self._loaded:
            self._loaded[key] = array.dtype in SUPPORTED and self._lessons.has_changed(key, zlib.crc32(array.tobytes()))
        return self._loaded[key]

    def pin(self, data: Any) -> None:
        """Guards the values in an array or a pandas object, from which the trace may compute anything."""
        script, path = self._script, self.path(data)
        if (id(data), Outside.pin) in self._loaded:
            return
        self._loaded[id(data), Outside.pin] = True
        if data.size > _LARGE_ARRAY:
            warnings.warn(
                f"jit: `{path}` is a large array, and each call must check that it has not changed; "
                "make it a Tensor, or pass it as an argument",
                stacklevel=1,
            )
        if isinstance(data, np.ndarray):
            self.guard_layout(data)
            script.guard(f"{script.constant(data)}.tobytes() == {script.constant(data.tobytes())}", f"`{path}`")
            for x in data.flat if data.dtype == object else ():
                self.note(x, path)
        else:
            script.guard(f"{script.constant(data)}.equals({script.constant(data.copy())})", f"`{path}`")

    # Loops and branches

    def born(self, thing: Any) -> Any:
        """Notes that an object is new, so that a loop or a branch that makes it may also change it. Returns it."""
        if self.regions:
            self._births[id(thing)] = thing, next(self._numbers)
        return thing

    def is_own(self, thing: Any, region: Region | None = None) -> bool:
        """Whether it was made in a region, by default the innermost."""
        return self._births.get(id(thing), (None, 0))[1] >= (region or self.regions[-1]).number

    @contextlib.contextmanager
    def region(self, is_loop: bool = False) -> Iterator[Region]:
        region = Region(next(self._numbers), is_loop)
        self.regions.append(region)
        try:
            yield region
        finally:
            self.regions.pop()
            for key, (place, old, was_stored) in reversed(region.before.items()):
                region.after[key] = place, place.get()
                if place.get() is not old:
                    place.put(old)
                if not was_stored:
                    self._trace.stored.discard(key)
            region.before.clear()
            self._trace.forget_settings()
