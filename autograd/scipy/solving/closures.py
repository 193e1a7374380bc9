"""Takes a user's function apart into its code and the values that it closes over, and puts it together again.

A loss function mostly defines its right-hand side anew on each call, around that call's parameters. To `jit` that is
another function each time. But its *outline* stays the same, and the values can be a program's arguments.
"""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tapegrad.autograd.capture.language.syntax import nested_code
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.jit.origins import is_users
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.transforms.transformed import Transformed


@dataclass(frozen=True)
class Outline:
    """`kind` says how to make the thing from its `parts`. What is `held` follows from the `identity`."""

    kind: str
    identity: Hashable = None
    parts: tuple[Outline, ...] = ()
    held: Any = field(default=None, compare=False)


_VALUE = Outline("value")


def take_apart(x: Any, values: list[Any], around: tuple[Any, ...] = ()) -> Outline:
    """The outline of `x`, whose values are appended to the list. `around` has the functions that lead to it."""

    def parts(*items: Any) -> tuple[Outline, ...]:
        return tuple([take_apart(item, values, (*around, x)) for item in items])

    kind = type(x)
    if kind in (tuple, list) and any(callable(item) or type(item) is tuple for item in x):
        return Outline("tuple" if kind is tuple else "list", None, parts(*x))
    if kind is functools.partial:
        return Outline("partial", None, parts(x.func, x.args, x.keywords))
    if kind is types.MethodType:
        return Outline("method", None, parts(x.__func__, x.__self__))
    if kind is Transformed:
        return Outline("transformed", (x.transform, repr(x.options)), parts(x.__wrapped__), x.options)
    if kind is types.FunctionType and x not in around and _can_be_remade(x):
        code, contents = x.__code__, [cell.cell_contents for cell in x.__closure__ or ()]
        identity = code, code.co_filename, id(x.__globals__)
        return Outline("function", identity, parts(x.__defaults__, x.__kwdefaults__, *contents), x.__globals__)
    values.append(x)
    # These last, so each has a cache of its own, and the eighth model is compiled as promptly as the first.
    is_lasting = isinstance(x, Watched) or (kind is types.FunctionType and not _is_local(x))
    return Outline("value", id(x)) if is_lasting else _VALUE


def put_together(outline: Outline, values: Iterator[Any]) -> Any:
    """The function or value that an outline describes. While `jit` traces, the `values` are stand-ins."""
    identity: Any = outline.identity
    parts = [put_together(part, values) for part in outline.parts]
    match outline.kind:
        case "tuple":
            return tuple(parts)
        case "list":
            return parts
        case "partial":
            return functools.partial(parts[0], *parts[1], **parts[2])
        case "method":
            return types.MethodType(*parts)
        case "transformed":
            return identity[0](parts[0], *outline.held)
        case "function":
            function = types.FunctionType(
                identity[0], outline.held, None, parts[0], tuple(map(types.CellType, parts[2:]))
            )
            function.__kwdefaults__ = parts[1]
            interpreter = current_trace().interpreter  # type: ignore[union-attr]
            interpreter.made[id(function)] = function
            interpreter.outside.note(outline.held, "globals()")
            return function
    return next(values)


def _is_local(function: types.FunctionType) -> bool:
    """Whether it may have been made for this call."""
    return "<" in function.__code__.co_qualname


def _can_be_remade(function: types.FunctionType) -> bool:
    is_complete = all(cell != types.CellType() for cell in function.__closure__ or ())
    return _is_local(function) and is_complete and is_users(function) and not _rebinds(function.__code__)


@functools.lru_cache(256)
def _rebinds(code: types.CodeType) -> bool:
    """Whether it has a `nonlocal` that it assigns to, which a copy would do to a variable of its own."""
    steps = (step for each in nested_code(code) for step in dis.get_instructions(each))
    return any(x.opname in ("STORE_DEREF", "DELETE_DEREF") and x.argval in code.co_freevars for x in steps)
