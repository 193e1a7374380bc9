"""The places that Python code stores values in, and the record of what a compiled loop or branch does to them."""

from __future__ import annotations

import operator
import types
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from tapegrad.autograd.capture.values import MISSING
from tapegrad.autograd.jit.script import Script


class Place:
    """An item of a dict or a list. `holder` says whether it is outside state, and `path` is its name in a message."""

    __slots__ = ("holder", "key", "name", "path")

    def __init__(self, holder: Any, name: Any, path: str) -> None:
        self.holder, self.name, self.path = holder, name, path
        self.key: Hashable = id(holder), name

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return dict.get(self.holder, self.name, MISSING)
        return (
            list.__getitem__(self.holder, self.name) if -len(self.holder) <= self.name < len(self.holder) else MISSING
        )

    def put(self, value: Any) -> None:
        self.setter(value)(self.holder, self.name, *[value] * (value is not MISSING))

    def setter(self, value: Any) -> Any:
        """A function of the holder, the name and, unless it deletes, the value. It runs none of the user's code."""
        name = "__delitem__" if value is MISSING else "__setitem__"
        return next(vars(x)[name] for x in type(self.holder).__mro__ if name in vars(x) and _is_built_in(x, name))

    def expression(self, script: Script) -> str:
        kind = type(self.holder)
        if kind in (dict, list):
            return f"{script.constant(self.holder)}[{script.literal(self.name)}]"
        read = dict.get if issubclass(kind, dict) else list.__getitem__
        missing = f", {script.constant(MISSING)}" * (read is dict.get)
        return f"{script.constant(read)}({script.constant(self.holder)}, {script.literal(self.name)}{missing})"

    def absence(self, script: Script) -> str:
        holder = script.constant(self.holder)
        if isinstance(self.holder, list):
            return f"not -len({holder}) <= {self.name} < len({holder})"
        if type(self.holder) is dict:
            return f"{script.literal(self.name)} not in {holder}"
        return f"not {script.constant(dict.__contains__)}({holder}, {script.literal(self.name)})"


def _is_built_in(kind: type, name: str) -> bool:
    return type(vars(kind)[name]) is not types.FunctionType or kind.__module__.startswith("tapegrad.")


class Attribute(Place):
    """An object's own attribute, or a class's. It is the same place as the item of that name in `vars(holder)`."""

    __slots__ = ("_slot",)

    def __init__(self, holder: Any, name: str, path: str, slot: Any = None) -> None:
        super().__init__(holder, name, path)
        self._slot = slot
        if slot is None and not isinstance(holder, type):
            self.key = id(own_attributes(holder)), name

    def get(self) -> Any:
        if self._slot is None:
            return own_attributes(self.holder).get(self.name, MISSING)
        try:
            return self._slot.__get__(self.holder)
        except AttributeError:
            return MISSING

    def setter(self, value: Any) -> Any:
        base = type if isinstance(self.holder, type) else object
        return base.__delattr__ if value is MISSING else base.__setattr__

    def expression(self, script: Script) -> str:
        holder = script.constant(self.holder)
        if isinstance(self.holder, type):
            return f"vars({holder})[{self.name!r}]"
        if self._slot is None and hasattr(type(self.holder), "_keeps_its_dict"):
            return f"{self._attributes(script)}[{self.name!r}]"
        if type(self.holder).__getattribute__ is not object.__getattribute__:
            return f"{script.constant(object.__getattribute__)}({holder}, {self.name!r})"
        return f"{holder}.{self.name}" if self.name.isidentifier() else f"getattr({holder}, {self.name!r})"

    def absence(self, script: Script) -> str:
        if self._slot is not None:
            return f"not hasattr({script.constant(self.holder)}, {self.name!r})"
        return f"{self.name!r} not in {self._attributes(script)}"

    def _attributes(self, script: Script) -> str:
        is_fixed = hasattr(type(self.holder), "_keeps_its_dict")  # then the guards can skip a step
        return script.constant(own_attributes(self.holder)) if is_fixed else f"{script.constant(self.holder)}.__dict__"


def own_attributes(thing: Any) -> Any:
    if isinstance(thing, type):
        return vars(thing)
    return object.__getattribute__(thing, "__dict__") if type(thing).__dictoffset__ else {}


def attributes_of(thing: Any) -> list[tuple[str, Any]]:
    """Its own, with those in slots."""
    slots = [
        name
        for kind in type(thing).__mro__
        for name, member in vars(kind).items()
        if "__slots__" in vars(kind) and type(member) is types.MemberDescriptorType
    ]
    return [*own_attributes(thing).items(), *((slot, getattr(thing, slot)) for slot in slots if hasattr(thing, slot))]


class Variable(Place):
    """A function's own variable, or one of a function around it. The holder is a cell."""

    __slots__ = ()

    def __init__(self, cell: types.CellType, path: str) -> None:
        self.holder, self.name, self.path, self.key = cell, "cell_contents", path, id(cell)

    def get(self) -> Any:
        try:
            return self.holder.cell_contents
        except ValueError:
            return MISSING

    def setter(self, value: Any) -> Any:
        return delattr if value is MISSING else setattr

    def expression(self, script: Script) -> str:
        return f"{script.constant(self.holder)}.cell_contents"

    def absence(self, script: Script) -> str:
        return f"{script.constant(operator.eq)}({script.constant(self.holder)}, {script.constant(types.CellType())})"


@dataclass(eq=False)
class Region:
    """One trace of a loop's body or of a side of a branch. Its stores are taken back when it ends."""

    number: int  # an object is the region's own if it was born at this number or later
    is_loop: bool
    before: dict[Hashable, tuple[Place, Any, bool]] = field(default_factory=dict)  # and whether that had been stored
    after: dict[Hashable, tuple[Place, Any]] = field(default_factory=dict)  # filled in at the end
    read_first: set[Hashable] = field(default_factory=set)
    appends: dict[int, tuple[list[Any], list[Any]]] = field(default_factory=dict)  # to lists from outside the region
    passes: tuple[int, Any] | None = None  # for a loop that surely makes them all: their number, and the position
    draws: list[Any] = field(default_factory=list)  # the calls that the launcher makes beforehand for each pass
    has_calls: bool = False  # whether it prints, or the like
    inspected: set[int] = field(default_factory=set)  # the lists of which it has read more than the last item
