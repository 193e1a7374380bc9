"""The user's code that another library runs: a callback, the body of a generator, or a function behind a cache."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterable
from typing import Any

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.language.syntax import cells_of, nested_code
from tapegrad.autograd.capture.state.places import own_attributes
from tapegrad.autograd.capture.values import ATOMS, is_a
from tapegrad.autograd.jit.origins import is_users
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.operands import Proxy


def with_values(function: Any, defaults: Any, values: dict[str, Any]) -> types.FunctionType:
    """A copy of a function, which has variables of its own for these values."""
    pairs = cells_of(function).items()
    cells = tuple([types.CellType(values[name]) if name in values else cell for name, cell in pairs])
    made = types.FunctionType(function.__code__, function.__globals__, None, defaults, cells)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def changed_variable(function: Any, values: dict[str, Any]) -> str:
    """One of these variables of its closure that a function may change, or an empty string."""
    steps = [step for code in nested_code(function.__code__) for step in dis.get_instructions(code)]
    rebound = {x.argval for x in steps if x.opname == "STORE_DEREF"}
    may_write = any(
        x.opname in ("STORE_SUBSCR", "STORE_ATTR") or str(x.argval) in purity.CHANGING_METHODS for x in steps
    )
    holders = {name for name, x in values.items() if is_a(x, purity.CONTAINERS) or type(x).__dictoffset__}
    return next((name for name in values if name in rebound or (may_write and name in holders)), "")


class Reach:
    """What the user's code behind some objects may read: the `objects` by id, and the `names` that it asks of them."""

    def __init__(self, start: Iterable[Any]) -> None:
        self.objects: dict[int, Any] = {}
        self.names: set[str] = set()
        for x in start:
            if callable(x) or type(x) is types.GeneratorType:
                self._visit(x)
        size = None
        while size != (size := (len(self.objects), len(self.names))):
            for x in list(self.objects.values()):
                self._visit_members(x)

    def _visit(self, x: Any) -> None:
        if id(x) in self.objects or is_a(x, (*ATOMS, Proxy)):
            return
        self.objects[id(x)] = x
        if type(x) is types.GeneratorType and x.gi_frame and is_users(x.gi_frame):
            self._visit_code(x.gi_code, x.gi_frame.f_globals, [*x.gi_frame.f_locals.values(), x.gi_yieldfrom])
        elif type(x) is types.FunctionType:
            if is_users(x):
                self._visit_code(x.__code__, x.__globals__, [*(x.__closure__ or ()), *(x.__defaults__ or ())])
        elif type(x) is types.CellType and x != types.CellType():
            self._visit(x.cell_contents)
        elif type(x) is types.MethodType:
            if type(x.__func__) is types.FunctionType and is_users(x.__func__):
                self._visit(x.__func__)
                self._visit(x.__self__)
        elif type(x) is functools.partial:
            for part in (x.func, *x.args, *x.keywords.values()):
                self._visit(part)
        elif callable(x) and not is_a(x, type):
            self._visit(own_attributes(x).get("__wrapped__"))

    def _visit_code(self, code: types.CodeType, names: dict[str, Any], held: list[Any]) -> None:
        used = {name for each in nested_code(code) for name in each.co_names}
        self.names |= used | {x for each in nested_code(code) for x in each.co_consts if type(x) is str}
        self.objects[id(names)] = names
        for x in (*held, *(names.get(name) for name in used)):
            self._visit(x)

    def _visit_members(self, x: Any) -> None:
        if purity.is_seen_into(x) and not is_a(x, (Watched, type)) and is_users(type(x)):
            for members in (own_attributes(x), *map(vars, type(x).__mro__)):
                for name in self.names.intersection(members):
                    self._visit(members[name])
