"""A record of Python values that a trace depends on: how to tell that each is unchanged, and to put it back."""

from __future__ import annotations

import array
import contextlib
import operator
import types
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Mapping, MappingView
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit import watch
from tapegrad.autograd.jit.members import own_attributes
from tapegrad.autograd.jit.script import Script, same
from tapegrad.autograd.jit.stream_positions import Stream
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.transforms.transformed import Transformed
from tapegrad.backends.compiler.ir.symbols import Symbol

MISSING: Any = object()
CONTAINERS = (list, dict, set, deque, bytearray, array.array, types.MappingProxyType, MappingView)
_LARGE_ARRAY = 1 << 17  # elements
_SHORT_LIST = 8  # items: up to here, comparing them one by one beats calling a function


class _Check(NamedTuple):
    condition: str
    path: str
    restore: Callable[[], object]
    is_announced: bool = False  # the holder is watched, so this can fail only after the version has changed
    flag: str = ""  # its expression, if it is a bool that can be assigned to
    is_set_up: Callable[[], bool] = bool  # whether a change is just the making of state on first use


class Changes(NamedTuple):
    """What a trace did to the values in a snapshot."""

    refused: list[str]  # paths
    flags: list[tuple[str, str]]  # the path of each bool, and a statement that repeats it, as for `model.train()`
    has_set_up: bool  # it made state on first use, which is kept; the snapshot is out of date


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, Mapping) else list(container)


def _has_contents(container: Any, before: list[Any]) -> bool:
    now = _contents(container)
    return len(now) == len(before) and (all(map(operator.is_, now, before)) or same(tuple(now), tuple(before)))


def _is_real(value: Any) -> bool:
    """Whether it means anything after the trace."""
    return not any(
        isinstance(x, Proxy) or (isinstance(x, Tensor) and type(x._data) is Symbol) for x in trees.leaves(value)
    )


def _has_gained_state(container: dict[Any, Any], before: dict[Any, Any]) -> bool:
    def is_state(x: Any) -> bool:
        return all(map(is_state, x.values())) if type(x) is watch.WatchedDict else type(x) is Tensor and _is_real(x)

    is_kept = all(container.get(key) is value for key, value in before.items())
    return is_kept and all(is_state(value) for key, value in container.items() if key not in before)


class Snapshot:
    def __init__(self, script: Script, is_for_every_call: bool = True) -> None:
        self.script, self._is_for_every_call = script, is_for_every_call
        self._checks: dict[Hashable, _Check] = {}
        self._streams: list[tuple[Stream, Any, str]] = []

    def attribute(self, holder: Any, name: str, value: Any, path: str) -> None:
        owner = self.script.constant(holder)
        read = f"{owner}.{name}" if name.isidentifier() else f"getattr({owner}, {name!r})"
        condition = f"not hasattr({owner}, {name!r})" if value is MISSING else self.script.unchanged(read, value)
        was_own = name in own_attributes(holder)
        is_inherited = (
            not was_own and getattr(holder if isinstance(holder, type) else type(holder), name, MISSING) is value
        )

        def restore() -> None:
            delattr(holder, name) if value is MISSING or is_inherited else setattr(holder, name, value)

        announced = isinstance(holder, watch.Watched) and was_own
        flag = read if type(value) is bool and name.isidentifier() and not is_inherited else ""
        self._checks.setdefault((id(holder), ".", name), _Check(condition, path, restore, announced, flag))

    def member(self, holder: Any, name: str, member: Any, path: str) -> None:
        """That a method or property has not been replaced, on its class or on the object."""
        kinds = (holder if isinstance(holder, type) else type(holder)).__mro__
        constant = self.script.constant
        if type(member) in (types.FunctionType, Transformed) and not isinstance(holder, (type, watch.Watched)):
            condition = f"{constant(holder)}.{name}.__func__ is {constant(member)}"
        elif type(member) in (types.FunctionType, Transformed, property):
            holder, condition = kinds[0], f"{constant(kinds[0])}.{name} is {constant(member)}"
        else:
            holder = next(kind for kind in kinds if name in vars(kind))
            condition = f"{constant(vars(holder))}[{name!r}] is {constant(member)}"
        self._checks.setdefault((id(holder), ".", name), _Check(condition, path, bool))

    def cached_property(self, holder: Any, name: str, path: str) -> None:
        """That it has not been computed yet."""
        own = vars(holder)
        condition = f"{name!r} not in {self.script.constant(own)}"
        check = _Check(condition, path, lambda: own.pop(name), is_set_up=lambda: _is_real(own[name]))
        self._checks.setdefault((id(holder), ".", name), check)

    def attribute_names(self, holder: Any, path: str) -> None:
        """That no attribute is added."""
        names = set(vars(holder))

        def restore() -> None:
            for name in vars(holder).keys() - names:
                delattr(holder, name)

        condition = f"len(vars({self.script.constant(holder)})) == {len(names)}"
        check = _Check(condition, f"vars({path})", restore, isinstance(holder, watch.Watched))
        self._checks.setdefault((id(holder), "names"), check)

    def item(self, holder: Any, key: Any, value: Any, path: str) -> None:
        read = f"{self.script.constant(holder)}[{self.script.literal(key)}]"
        absent = f"{self.script.literal(key)} not in {self.script.constant(holder)}"

        def restore() -> None:
            holder.pop(key) if value is MISSING else operator.setitem(holder, key, value)

        condition = absent if value is MISSING else self.script.unchanged(read, value)
        flag = read if type(value) is bool else ""
        check = _Check(condition, path, restore, isinstance(holder, watch.WatchedDict), flag)
        self._checks.setdefault((id(holder), "[", key), check)

    def contents(self, container: Any, path: str) -> None:
        owner, before = self.script.constant(container), _contents(container)
        kept: Any = dict(container) if isinstance(container, dict) else before
        if type(container) is list and len(before) <= _SHORT_LIST:
            items = [f"({self.script.unchanged(f'{owner}[{i}]', x)})" for i, x in enumerate(before)]
            condition = " and ".join([f"len({owner}) == {len(before)}", *items])
        else:
            condition = f"{self.script.constant(_has_contents)}({owner}, {self.script.constant(before)})"

        def restore() -> None:
            container.clear()
            (getattr(container, "update", None) or container.extend)(kept)

        check = _Check(condition, path, restore)
        if isinstance(container, watch.WatchedDict):
            check = check._replace(is_announced=True, is_set_up=lambda: _has_gained_state(container, kept))
        self._checks.setdefault((id(container), "contents"), check)

    def array(self, data: Any, path: str) -> None:
        """The values in a NumPy array or a pandas object, from which the trace may have computed anything."""
        if data.size > _LARGE_ARRAY and self._is_for_every_call:
            warnings.warn(
                f"jit: `{path}` is a large array, and each call must check that it has not changed; "
                "make it a Tensor, or pass it as an argument",
                stacklevel=1,
            )
        owner, before = self.script.constant(data), data.copy()
        if isinstance(data, np.ndarray):
            condition = f"{owner}.shape == {data.shape} and {owner}.tobytes() == {self.script.constant(data.tobytes())}"
        else:
            condition = f"{owner}.equals({self.script.constant(before)})"

        def restore() -> None:
            np.copyto(data, before) if isinstance(data, np.ndarray) else data._update_inplace(before)

        self._checks.setdefault((id(data), "values"), _Check(condition, path, restore))

    def stream(self, stream: Stream, path: str) -> None:
        self._streams.append((stream, stream.tell(), path))

    def rewind_streams(self) -> list[str]:
        """Puts back the generators and files that have moved, and returns their paths."""
        moved = [(x, state, path) for x, state, path in self._streams if _differ(x.tell(), state)]
        for stream, state, _ in moved:
            stream.seek(state)
        return [path for _, _, path in moved]

    def undo_changes(self) -> Changes:
        """Puts back whatever has changed, as far as it can."""
        failed = [check for check in self._checks.values() if not self._evaluate(check.condition)]
        changed = [check for check in failed if not check.is_set_up()]
        refused, flags = [], []
        for check in changed:
            if check.flag and type(value := self._evaluate(check.flag)) is bool:
                flags.append((check.path, f"{check.flag} = {value}"))
            else:
                refused.append(check.path)
        for check in changed:
            with contextlib.suppress(Exception):
                check.restore()
        return Changes(refused, flags, has_set_up=len(changed) < len(failed))

    def _evaluate(self, expression: str) -> Any:
        try:
            return eval(expression, self.script.names)
        except Exception:
            return None

    def write_guards(self) -> None:
        script, announced = self.script, []
        for check in self._checks.values():
            script.guard(check.condition, f"`{check.path}`")
            if check.is_announced:
                announced.append(script.lines.pop())
        if announced:
            version, seen = script.constant(watch.version), script.constant([None])
            script.lines.append(f"if {version}[0] != {seen}[0]:")
            script.lines += [f"    {line}" for line in (f"now = {version}[0]", *announced, f"{seen}[0] = now")]


def _differ(a: Any, b: Any) -> bool:
    """Compares two states of a stream, which may hold arrays."""
    if isinstance(a, dict):
        return any(_differ(a[key], b[key]) for key in a)
    return not np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(a != b)
