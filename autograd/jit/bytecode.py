"""Finds what a function names: each variable that it reads, with the attributes and items that follow."""

from __future__ import annotations

import dis
import functools
import types
from typing import Any, NamedTuple


class Path(NamedTuple):
    """Such as `config.layers[0]`: the variable "config", then the steps (".", "layers") and ("[", 0)."""

    scope: str  # "global", "local" (or a closure's), or "module" for an import
    variable: str
    steps: tuple[tuple[str, Any], ...]
    line: int
    is_assigned: bool = False  # the end of the path is written, not read
    is_called_bare: bool = False  # it is called, with no arguments


class Names(NamedTuple):
    paths: list[Path]
    attributes: set[str]  # those used on values that no path describes, as in `f(x).scale`
    rebound: set[str]  # local variables that are assigned to


_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
_ATTRIBUTE_WRITES = ("STORE_ATTR", "DELETE_ATTR")
_PADDING = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP")


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType, filename: str) -> Names:
    """What `code` and the functions written inside it name. Equal code objects may differ in `filename`."""
    names = Names([], set(), set())
    everything = list(dis.get_instructions(code))
    # Where control flow joins, the value on the stack may come from elsewhere, so a path ends there.
    joins: set[int] = set()
    instructions: list[dis.Instruction] = []
    for instruction in everything:
        if instruction.is_jump_target:
            joins.add(len(instructions))
        if instruction.opname not in _PADDING:
            instructions.append(instruction)

    at = 0
    while at < len(instructions):
        instruction, at = instructions[at], at + 1
        name, argument = instruction.opname, instruction.argval
        line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        if name in (*_ATTRIBUTE_READS, *_ATTRIBUTE_WRITES, "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            names.attributes.add(argument)
        elif name == "IMPORT_NAME":
            names.paths.append(Path("module", argument, (), line))
        elif name.endswith(("_GLOBAL", "_DEREF", "_NAME")) or "_FAST" in name:
            scope = "global" if name.endswith(("_GLOBAL", "_NAME")) else "local"
            # From Python 3.13, one instruction may load or store two variables.
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
            for place, variable in enumerate(argument if isinstance(argument, tuple) else [argument]):
                if verbs[place : place + 1] != ["LOAD"]:
                    names.rebound.add(variable)
                    names.paths.append(Path(scope, variable, (), line, is_assigned=True))
                elif place + 1 < len(verbs):
                    names.paths.append(Path(scope, variable, (), line))
                else:
                    path, at = _follow(Path(scope, variable, (), line), instructions, at, joins)
                    names.paths.append(path)

    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            paths, attributes, rebound = names_in(inner, filename)
            names.attributes.update(attributes)
            names.rebound.update(rebound.intersection(inner.co_freevars))
            for path in paths:
                if path.scope != "local" or path.variable in inner.co_freevars:
                    names.paths.append(path)
                else:
                    names.attributes.update(key for kind, key in path.steps if kind == ".")
    return names


def _follow(path: Path, instructions: list[dis.Instruction], at: int, joins: set[int]) -> tuple[Path, int]:
    while at + 1 < len(instructions) and at not in joins:
        first, second = instructions[at : at + 2]
        is_subscript = second.opname == "BINARY_SUBSCR" or (second.opname, second.argrepr) == ("BINARY_OP", "[]")
        if first.opname in (*_ATTRIBUTE_READS, *_ATTRIBUTE_WRITES):
            path, at = path._replace(steps=(*path.steps, (".", first.argval))), at + 1
            if first.opname in _ATTRIBUTE_WRITES:
                return path._replace(is_assigned=True), at
        elif first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and is_subscript and at + 1 not in joins:
            path, at = path._replace(steps=(*path.steps, ("[", first.argval))), at + 2
        else:
            return path._replace(is_called_bare=first.opname == "CALL" and first.arg == 0), at
    return path, at
