"""Finds what a function names: each variable that it reads, with the attributes and items that follow."""

from __future__ import annotations

import dis
import functools
import types
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Path(NamedTuple):
    """Such as `config.layers[0]`: the variable "config", then the steps (".", "layers") and ("[", 0)."""

    scope: str  # "global", "local" (or a closure's), or "module" for an import
    variable: str
    steps: tuple[tuple[str, Any], ...]
    line: int
    is_assigned: bool = False  # the end of the path is written, not read


@dataclass
class Usage:
    """What code does with values that no path describes, as in `f(x).scale`."""

    attributes: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)  # those that need not exist: assigned, or asked for by `getattr`
    is_reflective: bool = False  # it may use attributes that it does not spell out
    tests_identity: bool = False  # with `id`, or with `is` against anything but a constant

    def include(self, other: Usage) -> None:
        self.attributes |= other.attributes
        self.optional |= other.optional
        self.is_reflective |= other.is_reflective
        self.tests_identity |= other.tests_identity

    def include_path(self, path: Path, start: int = 0) -> None:
        """Adds the steps of a path whose value is not known from `start` on."""
        self.attributes.update(key for kind, key in path.steps[start:] if kind == ".")
        if path.is_assigned and path.steps[start:]:
            self.optional.add(path.steps[-1][1])


class Names(NamedTuple):
    paths: list[Path]
    usage: Usage
    rebound: set[str]  # local variables that are assigned to
    words: set[str]  # every global and attribute name


_READS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_WRITES = ("STORE_ATTR", "DELETE_ATTR")
_PADDING = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP", "NOT_TAKEN")
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
_REFLECTION = frozenset(
    {"vars", "__dict__", "__getattribute__", "asdict", "astuple", "attrgetter", "methodcaller", "replace", "deepcopy"}
)


class _Reader:
    """A cursor over the instructions of one code object."""

    def __init__(self, code: types.CodeType) -> None:
        self.at = 0
        self.instructions: list[dis.Instruction] = []
        self._joins: set[int] = set()
        for instruction in dis.get_instructions(code):
            if instruction.is_jump_target:
                self._joins.add(len(self.instructions))
            if instruction.opname not in _PADDING:
                self.instructions.append(instruction)

    def ahead(self, count: int) -> tuple[str, Any]:
        """A later instruction. Where control flow joins, the stack may come from elsewhere, so it shows nothing."""
        if self.at + count >= len(self.instructions) or self._joins.intersection(range(self.at, self.at + count + 1)):
            return "", None
        instruction = self.instructions[self.at + count]
        if (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]"):
            return "BINARY_SUBSCR", None
        return instruction.opname.replace("LOAD_SMALL_INT", "LOAD_CONST"), instruction.argval

    def extend(self, path: Path) -> Path:
        """Reads the attributes and constant subscripts that follow a variable."""
        while not path.is_assigned:
            name, argument = self.ahead(0)
            if name in ("LOAD_ATTR", "LOAD_METHOD", *_WRITES):
                path = path._replace(steps=(*path.steps, (".", argument)), is_assigned=name in _WRITES)
                self.at += 1
            elif name == "LOAD_CONST" and self.ahead(1)[0] == "BINARY_SUBSCR":
                path = path._replace(steps=(*path.steps, ("[", argument)))
                self.at += 2
            else:
                break
        return path

    def literal_attribute(self) -> str | None:
        """After `getattr`: its second argument, if that is a literal and the first is a dotted name."""
        name, argument = self.ahead(0)
        if not name.startswith("LOAD_") or not isinstance(argument, str):
            return None
        count = 1
        while self.ahead(count)[0] == "LOAD_ATTR":
            count += 1
        name, argument = self.ahead(count)
        # In `getattr(x, "layer" + suffix)` the literal is only the start of the argument.
        rest = [self.ahead(count + i)[0] for i in (1, 2)]
        is_whole = rest[0] == "CALL" or (rest[0].startswith("LOAD_") and "ATTR" not in rest[0] and rest[1] == "CALL")
        return argument if name == "LOAD_CONST" and isinstance(argument, str) and is_whole else None


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> Names:
    """What `code` and the functions written inside it name."""
    names = Names([], Usage(is_reflective=not _REFLECTION.isdisjoint(code.co_names)), set(), set(code.co_names))
    names.usage.tests_identity = "id" in code.co_names
    reader = _Reader(code)
    while reader.at < len(reader.instructions):
        instruction = reader.instructions[reader.at]
        reader.at += 1
        name, argument = instruction.opname, instruction.argval
        line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        if name in (*_READS, *_WRITES):
            names.usage.include_path(Path("local", "", ((".", argument),), line, name in _WRITES))
        elif name == "IS_OP":
            names.usage.tests_identity |= reader.instructions[reader.at - 2].opname != "LOAD_CONST"
        elif name == "IMPORT_NAME":
            names.paths.append(Path("module", argument, (), line))
        elif name == "LOAD_GLOBAL" and argument in _BY_NAME:
            if (attribute := reader.literal_attribute()) is None:
                names.usage.is_reflective = True
            else:
                names.usage.include(Usage({attribute}, {attribute}))
        elif name.endswith(("_GLOBAL", "_DEREF", "_NAME")) or "_FAST" in name:
            scope = "global" if name.endswith(("_GLOBAL", "_NAME")) else "local"
            # From Python 3.13, one instruction may load or store two variables.
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
            for place, variable in enumerate(argument if isinstance(argument, tuple) else [argument]):
                path = Path(scope, variable, (), line, is_assigned=verbs[place] != "LOAD")
                if path.is_assigned:
                    names.rebound.add(variable)
                names.paths.append(reader.extend(path) if place + 1 == len(verbs) else path)

    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            _include_inner(names, inner)
    return names


def _include_inner(names: Names, code: types.CodeType) -> None:
    inner = names_in(code)
    names.usage.include(inner.usage)
    names.words.update(inner.words)
    names.rebound.update(inner.rebound.intersection(code.co_freevars))
    for path in inner.paths:
        if path.scope != "local" or path.variable in code.co_freevars:
            names.paths.append(path)
        else:
            names.usage.include_path(path)
