"""Writes a part of a kernel as a function of its own, so that it is compiled once however often it is used."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Address, Function, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.target import Library, host

_SHARED: dict[Hashable, tuple[int, Library]] = {}


def call_specialised(function: Function, body: Callable[..., None], *arguments: Any) -> None:
    """Calls `body(function, *arguments)` as a function of its own, which a module compiles only once.

    The values and pointers among the arguments, also inside tuples, become its parameters. Everything else is built
    into its code, so calls share a function if they agree on that.
    """
    function.call(_define(function.module, body, arguments), _parameters(arguments))


def call_shared(function: Function, body: Callable[..., None], *arguments: Any) -> None:
    """Like `call_specialised`, but the whole process shares the code, and keeps it. So it must have few variants."""
    if function.target != host():
        return call_specialised(function, body, *arguments)
    if (key := _key(body, arguments)) not in _SHARED:
        name = _define(module := Module(function.target), body, arguments)
        library = module.load()
        _SHARED.setdefault(key, (library.address(name), library))
    return function.call(function.constant(Address(_SHARED[key][0]), INT64), _parameters(arguments))


def _define(module: Module, body: Callable[..., None], arguments: tuple[Any, ...]) -> str:
    def write(callee: Function, *parameters: Value | Pointer) -> None:
        remaining = iter(parameters)
        body(callee, *_replaced(arguments, lambda _: next(remaining)))

    kinds = [x.dtype if isinstance(x, Pointer) else (x.dtype,) for x in _parameters(arguments)]
    return module.define(write, *kinds, key=_key(body, arguments))


def _key(body: Callable[..., None], arguments: tuple[Any, ...]) -> Hashable:
    return body, _replaced(arguments, lambda x: (type(x), x.dtype.char))


def _parameters(arguments: tuple[Any, ...]) -> list[Value | Pointer]:
    found: list[Value | Pointer] = []
    _replaced(arguments, found.append)
    return found


def _replaced(tree: Any, replace: Callable[[Value | Pointer], Any]) -> Any:
    """Nested tuples, with `replace(x)` in the place of each value and pointer."""
    if isinstance(tree, (Value, Pointer)):
        return replace(tree)
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [_replaced(item, replace) for item in tree])
    return tree
