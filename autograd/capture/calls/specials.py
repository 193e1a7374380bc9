"""The built-in functions that the interpreter does itself, since they reach into objects or meet stand-ins."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import operator
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.calls import builtin_iterators, builtin_numbers, builtin_objects, purity, samplers
from tapegrad.autograd.capture.calls.substitutes import SUBSTITUTING, substitute_for
from tapegrad.autograd.capture.flow import rows
from tapegrad.autograd.capture.language import brackets, operations
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.values import MISSING, is_traced

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_HANDLERS: dict[int, Callable[..., Any]] = {
    id(len): brackets.length,
    id(bool): operations.truth,
    id(abs): operations.absolute,
    id(zip): rows.zipped,
    id(enumerate): rows.enumerated,
    id(itertools.pairwise): rows.in_pairs,
    id(typing.cast): lambda interpreter, kind, x: x,
    id(operator.getitem): brackets.get,
    id(operator.setitem): brackets.put,
    id(operator.delitem): functools.partial(brackets.put, value=MISSING),
    id(operator.iadd): lambda interpreter, a, b: operations.binary(interpreter, ast.Add, a, b, in_place=True),
    **builtin_objects.HANDLERS,
    **builtin_iterators.HANDLERS,
    **builtin_numbers.HANDLERS,
}


def call(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NotImplemented if the call needs nothing special."""
    if SUBSTITUTING.get() and (substitute := substitute_for(function, args, kwargs)):
        return interpreter.call_core(substitute, args, kwargs)
    handler = _HANDLERS.get(id(function))
    if type(function) in (operator.attrgetter, operator.methodcaller) and len(args) == 1 and not kwargs:
        return builtin_objects.reach_into(interpreter, function, args[0])
    if sparse_operands.is_builder(function, (args, kwargs)):
        return sparse_operands.before_program(interpreter, function, args, kwargs)
    if handler is None and getattr(function, "__name__", "") == "shuffle" and len(args) == 1 and not kwargs:
        return samplers.shuffle(interpreter, function, args[0])
    if handler is None and any(map(is_traced, (*args, *kwargs.values()))) and purity.is_sampler(function):
        return samplers.scaled_draw(interpreter, function, args, kwargs)
    if handler is not None and kwargs and not _takes(handler, args, kwargs):
        return NotImplemented
    return NotImplemented if handler is None else handler(interpreter, *args, **kwargs)


def _takes(handler: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a handler accepts these arguments. Its parameters may have other names than the built-in function's."""
    try:
        inspect.signature(handler).bind(None, *args, **kwargs)
    except TypeError:
        return False
    return True
