"""A record of Python values that a trace depends on: how to tell that each is unchanged, and to put it back."""

from __future__ import annotations

import contextlib
import operator
import random
import types
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd import watch
from tapegrad.autograd.jit.script import Script, is_value, same

MISSING: Any = object()
CONTAINERS = (list, dict, set, deque, bytearray)
_LARGE_ARRAY = 1 << 20  # bytes


class _Check(NamedTuple):
    condition: str
    path: str
    restore: Callable[[], object]
    is_announced: bool  # the holder is watched, so this can fail only after the version has changed


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _has_contents(container: Any, before: list[Any]) -> bool:
    now = _contents(container)
    return len(now) == len(before) and (
        all(map(operator.is_, now, before)) or all(a is b or (is_value(b) and same(a, b)) for a, b in zip(now, before))
    )


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, (np.random.Generator, np.random.BitGenerator)):
        return repr((generator.bit_generator if isinstance(generator, np.random.Generator) else generator).state)
    if hasattr(generator, "get_state"):
        return [np.asarray(part).tobytes() for part in generator.get_state()]
    return generator.getstate()


class Snapshot:
    def __init__(self, script: Script) -> None:
        self.script = script
        self._checks: dict[Hashable, _Check] = {}
        self._generators: list[tuple[Any, Any, str]] = []

    def _add(
        self, key: Hashable, condition: str, path: str, restore: Callable[[], object], announced: bool = False
    ) -> None:
        self._checks.setdefault(key, _Check(condition, path, restore, announced))

    def attribute(self, holder: Any, name: str, value: Any, path: str) -> None:
        owner = self.script.constant(holder)
        if value is MISSING:
            condition = f"not hasattr({owner}, {name!r})"
        else:
            read = f"{owner}.{name}" if name.isidentifier() else f"getattr({owner}, {name!r})"
            condition = self.script.unchanged(read, value)
        announced = isinstance(holder, watch.Watched) and name in vars(holder)

        def restore() -> None:
            delattr(holder, name) if value is MISSING else setattr(holder, name, value)

        self._add((id(holder), ".", name), condition, path, restore, announced)

    def attribute_names(self, holder: Any, path: str) -> None:
        """That no attribute is added."""
        names = set(vars(holder))
        condition = f"len(vars({self.script.constant(holder)})) == {len(names)}"

        def restore() -> None:
            for name in vars(holder).keys() - names:
                delattr(holder, name)

        self._add(
            (id(holder), "names"), condition, f"the attributes of {path}", restore, isinstance(holder, watch.Watched)
        )

    def item(self, holder: Any, key: Any, value: Any, path: str) -> None:
        owner, index = self.script.constant(holder), repr(key) if type(key) in (str, int) else self.script.constant(key)
        condition = f"{index} not in {owner}" if value is MISSING else self.script.unchanged(f"{owner}[{index}]", value)

        def restore() -> None:
            holder.pop(key) if value is MISSING else operator.setitem(holder, key, value)

        self._add((id(holder), "[", key), condition, path, restore, isinstance(holder, watch.WatchedDict))

    def cell(self, cell: types.CellType, value: Any, path: str) -> None:
        self.attribute(cell, "cell_contents", value, path)

    def contents(self, container: Any, path: str) -> None:
        owner, before = self.script.constant(container), _contents(container)
        kept = dict(container) if isinstance(container, dict) else before
        if type(container) is list and len(before) <= 8:
            items = [f"({self.script.unchanged(f'{owner}[{i}]', x)})" for i, x in enumerate(before)]
            condition = " and ".join([f"len({owner}) == {len(before)}", *items])
        else:
            condition = f"{self.script.constant(_has_contents)}({owner}, {self.script.constant(before)})"

        def restore() -> None:
            container.clear()
            (getattr(container, "update", None) or container.extend)(kept)

        self._add((id(container), "contents"), condition, path, restore, isinstance(container, watch.WatchedDict))

    def array(self, array: Any, path: str) -> None:
        """The values in a NumPy array or a pandas object, from which the trace may have computed anything."""
        owner, before = self.script.constant(array), array.copy()
        if isinstance(array, np.ndarray):
            condition = (
                f"{owner}.shape == {array.shape} and {owner}.tobytes() == {self.script.constant(array.tobytes())}"
            )
        else:
            condition = f"{owner}.equals({self.script.constant(before)})"
        if np.size(array) * 8 > _LARGE_ARRAY:
            warnings.warn(
                f"jit: `{path}` is a large array, and each call must check that it has not changed; "
                "make it a Tensor, or pass it as an argument",
                stacklevel=1,
            )
        self._add((id(array), "values"), condition, path, lambda: np.copyto(array, before))

    def generator(self, generator: Any, path: str) -> None:
        self._generators.append((generator, _generator_state(generator), path))

    def global_generators(self) -> None:
        self.generator(random, "Python's random generator")
        self.generator(np.random, "NumPy's random generator")

    def drawn_from(self) -> list[str]:
        return [path for generator, state, path in self._generators if _generator_state(generator) != state]

    def undo_changes(self) -> list[str]:
        """Puts back whatever has changed, as far as it can, and returns the paths of those values."""
        changed = [check for check in self._checks.values() if not self._holds(check)]
        for check in changed:
            with contextlib.suppress(Exception):
                check.restore()
        return [check.path for check in changed]

    def _holds(self, check: _Check) -> bool:
        try:
            return bool(eval(check.condition, self.script.names))
        except Exception:
            return False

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
