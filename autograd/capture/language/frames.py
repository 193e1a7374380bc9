"""One run of an interpreted function: its variables, and how it is being left."""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.state.places import Place, Variable
from tapegrad.autograd.capture.values import MISSING
from tapegrad.autograd.jit.origins import is_library

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

CONTINUE, BREAK, RETURN, RESULT = ".continue", ".break", ".return", ".result"
EXITS = (CONTINUE, BREAK, RETURN)
"""Variables that no code can name. Each is a bool, which is traced if a traced `if` has the statement inside it."""


class Frame:
    """`site` is the node that it is running. In our own library's code (`is_library`), less needs watching."""

    def __init__(
        self, interpreter: Interpreter, code: types.CodeType, names: dict[str, Any], cells: dict[str, Any]
    ) -> None:
        self._interpreter, self._outside = interpreter, interpreter.outside
        self.code, self.names, self.cells = code, names, cells
        self.is_library = is_library(names.get("__name__"))
        self.site: Any = None
        self.first_argument: Any = MISSING

    def declare(self, names: Iterable[str]) -> None:
        for name in names:
            self.cells[name] = self._outside.born(types.CellType(*[False] * (name in EXITS)))

    def inner(self, targets: Iterable[ast.AST]) -> Frame:
        """The frame of a comprehension, which has variables of its own and sees all of these."""
        frame = Frame(self._interpreter, self.code, self.names, dict(self.cells))
        frame.first_argument, frame.site = self.first_argument, self.site
        frame.declare(x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name))
        return frame

    def place(self, name: str) -> Place:
        return Variable(self.cells[name], name) if name in self.cells else Place(self.names, name, name)

    def get(self, name: str) -> Any:
        if name in self.cells:
            value = self._outside.load(self.place(name))
            if value is MISSING:
                raise UnboundLocalError(
                    f"cannot access local variable '{name}' where it is not associated with a value"
                )
            return value
        if self.is_library:  # it does not rebind its own globals
            value = self.names.get(name, MISSING)
            value = self._outside.note(value, name) if value is not MISSING else value
        else:
            value = self._outside.load(self.place(name))
        if value is MISSING:
            fallback = self.names.get("__builtins__", builtins)
            value = (fallback if isinstance(fallback, dict) else vars(fallback)).get(name, MISSING)
        if value is MISSING:
            raise NameError(f"name '{name}' is not defined", name=name)
        return value

    def set(self, name: str, value: Any) -> None:
        self._outside.store(self.place(name), value)

    def exit(self, name: str) -> Any:
        """One of the `EXITS`."""
        return self.cells[name].cell_contents


def bind_arguments(
    parameters: ast.arguments, args: tuple[Any, ...], kwargs: dict[str, Any], default: Any
) -> dict[str, Any] | None:
    """The value of each parameter, or None if the call does not fit. `default(name, place)` gives one, or MISSING."""
    positional = [x.arg for x in (*parameters.posonlyargs, *parameters.args)]
    by_name = [x.arg for x in (*parameters.args, *parameters.kwonlyargs)]
    values = dict(zip(positional, args))
    spare = {key: x for key, x in kwargs.items() if key not in by_name}
    is_repeated = any(key in values and key in by_name for key in kwargs)
    if is_repeated or (spare and not parameters.kwarg) or (len(args) > len(positional) and not parameters.vararg):
        return None
    values |= {key: x for key, x in kwargs.items() if key in by_name}
    for place, key in [*enumerate(positional, -len(positional)), *((None, x.arg) for x in parameters.kwonlyargs)]:
        if key not in values:
            values[key] = default(key, place)
            if values[key] is MISSING:
                return None
    if parameters.vararg:
        values[parameters.vararg.arg] = args[len(positional) :]
    if parameters.kwarg:
        values[parameters.kwarg.arg] = spare
    return values
