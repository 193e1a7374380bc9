"""Calls of code that runs as it is: our own ops, and functions known to be pure. They get guarded arguments."""

from __future__ import annotations

import collections
import copy
import functools
import itertools
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.calls.of_lengths import as_numpy_rounds, call_on_numbers
from tapegrad.autograd.capture.calls.survey import guard_all
from tapegrad.autograd.capture.flow import rows, runs, selections
from tapegrad.autograd.capture.flow.forms import Species
from tapegrad.autograd.capture.language import attributes, python_arithmetic, traced_numbers
from tapegrad.autograd.capture.language.keys import as_key
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.state.freezing import leaves_within
from tapegrad.autograd.capture.values import ATOMS, Late, Method, is_a, is_labelled, is_traced, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_core, is_ours
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_HOLDERS = (
    functools.partial,
    functools.wraps,
    functools.update_wrapper,
    types.MethodType,
    types.SimpleNamespace,
    slice,
    property,
    staticmethod,
    id,
    callable,
)
"""They keep their arguments, or ignore what is in them."""
_COLLECTORS = (
    list,
    tuple,
    dict,
    map,
    filter,
    functools.reduce,
    copy.copy,
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
)
"""They go through their arguments, and do not look into the items."""
_STACKERS = {
    "stack",
    "array",
    "asarray",
    "vstack",
    "concatenate",
    "hstack",
    "sum",
    "mean",
    "max",
    "min",
    "std",
    "var",
    "prod",
}


def prepared(
    interpreter: Interpreter, x: Any, meets_traced: bool, keeps_numbers: bool = False, is_trusted: bool = False
) -> Any:
    """What native code should get in place of `x`. All that it can read through that is guarded.

    Code that `is_trusted` is ours, and tells the interpreter of any call of the user's functions.
    """
    outside = interpreter.outside
    if meets_traced and sparse_operands.is_scipys(x):
        return x if keeps_numbers else sparse_operands.stand_in(interpreter, x)
    if type(x) is Late:
        x = interpreter.early.needed(x)
        if type(x) is Late:
            x = interpreter.early.needed(interpreter.effects.lazily(np.asarray, x))
    if is_a(x, Live):
        return x._pin() if type(x) is Live and type(x._value) is int and not keeps_numbers else x
    if traced_numbers.is_traced_number(x) and not keeps_numbers:
        return x._tensor
    if is_a(x, (*ATOMS, Tensor, Proxy, type, types.ModuleType, Iterator)) or is_core(type(x)):
        return x
    if is_a(x, np.ndarray):
        return interpreter.arrays.operand(x, meets_traced)
    if type(x) is slice:
        return slice(*[prepared(interpreter, y, False, keeps_numbers) for y in leaves(x)])
    if is_a(x, (*purity.CONTAINERS, tuple, frozenset)):
        now = interpreter.contents(x)
        pairs = list(now.items() if is_a(now, dict) else enumerate(now))
        parts = [prepared(interpreter, item, meets_traced, keeps_numbers, is_trusted) for _, item in pairs]
        if all(a is b for a, b in zip(parts, x.values() if is_a(x, dict) else x)):
            return x
        kind = type(x) if trees.children(x) is not None else dict if is_a(x, dict) else list
        return trees.rebuild(kind, [key for key, _ in pairs], parts)
    if is_labelled(x):
        if x in outside:
            outside.pin(x)
    elif not is_trusted:
        if is_a(x, (types.FunctionType, types.MethodType, functools.partial)):
            return interpreter.follow(x)
        guard_all(interpreter, x)
    elif hasattr(type(x), "__array__") and x in outside:
        return prepared(interpreter, interpreter.call_opaque(np.asarray, x), meets_traced)
    return x


def call_core(
    interpreter: Interpreter,
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    passes_on: bool = False,
    is_prepared: bool = False,
) -> Any:
    """One of our own ops. One that `passes_on` its arguments, as a transform does, leaves numbers as they are."""
    if (result := _of_stacked(interpreter, function, args, kwargs)) is not NotImplemented:
        return result
    if not is_prepared:
        args, kwargs = prepared(interpreter, (args, kwargs), True, passes_on, is_trusted=True)
    if function is Tensor.backward:
        interpreter.before_backward(args[0])
    frame = interpreter.frame
    try:
        result = selections.call(interpreter, function, args, kwargs)
    finally:
        interpreter.frame = frame
    interpreter.effects.close_log()  # it may have been a `scan` or the like
    return as_numpy_rounds(interpreter, function, args, result) if interpreter.trace.sizes.arrays else result


def _of_stacked(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`np.stack(rows)` and the like, for a list that a compiled loop has filled. It is one array already."""
    for x in args[:1]:
        interpreter.note_read(x)
    name = getattr(function, "__name__", "")
    if name == "cat" or (name in ("stack", "concatenate") and "dim" in kwargs):  # as PyTorch spells them
        name, kwargs = (
            "concatenate" if name == "cat" else name,
            {"axis" if key == "dim" else key: x for key, x in kwargs.items()},
        )
    if not args or not runs.has_runs(args[0]) or name not in _STACKERS:
        return NotImplemented
    last, is_joined = (
        args[0][-1],
        name in ("concatenate", "vstack", "hstack") or (name == "stack" and (args[1:] or kwargs)),
    )
    is_open = (
        type(last) is runs.Run and last.is_open and not is_joined and (last.site, len) not in interpreter.lessons.plain
    )
    found = runs.stacked(args[0], interpreter.arrays.traced, is_open, may_nest=True)
    if found is None:
        return NotImplemented
    is_plain = found[1] is not Species.TENSOR and not is_ours(function)
    if is_open:
        rows = selections.first_rows(
            interpreter, found[0], runs.traced_length(args[0])._tensor, (last.site, len), is_plain
        )
        is_done = name in ("stack", "array", "asarray") and not args[1:] and not kwargs
        return rows if is_done else interpreter.call(function, rows, *args[1:], **kwargs)
    table, axis = found[0].copy(), (args[1:2] or [kwargs.get("axis", 0)])[0]
    if name == "stack" and kwargs.keys() <= {"axis"}:
        table = FUNCTIONS["moveaxis"](table, 0, axis)
    elif name == "vstack" and table.ndim <= 2:
        table = table.reshape(len(table), -1)
    elif name in ("concatenate", "vstack", "hstack"):
        if (
            axis != 0
            or kwargs.keys() - {"axis"}
            or (name == "hstack" and table.ndim > 2)
            or (name == "concatenate" and table.ndim < 2)
        ):
            return NotImplemented
        table = table.reshape(-1, *table.shape[2:])
    else:
        return interpreter.call(function, Plain(table._off_tape()) if is_plain else table, *args[1:], **kwargs)
    return Plain(table._off_tape()) if is_plain else table


def as_text(interpreter: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function that makes a string. That is put off until after the program, unless it can be made now."""
    if all(is_a(x, ATOMS) for x in leaves_within(interpreter.outside, (args, kwargs))):
        return function(*args, **kwargs)
    args, kwargs = interpreter.effects.freezer.shown((args, kwargs))
    return interpreter.effects.lazily(function, *args, **kwargs)


def call_pure(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outside, effects = interpreter.outside, interpreter.effects
    receiver, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if (
        any(function is x for x in _HOLDERS)
        or (is_a(function, type) and issubclass(function, BaseException))
        or is_a(receiver, BaseException)
    ):
        return outside.born(function(*args, **kwargs))
    if any(function is x for x in _COLLECTORS) or purity.module_of(function) == "itertools":
        return _collect(interpreter, function, args, kwargs)
    if is_a(receiver, str) and name in ("format", "join", "format_map"):
        args = (
            (list(interpreter.iterate(args[0])),)
            if name == "join" and len(args) == 1 and type(args[0]) is not Late
            else args
        )
        return as_text(interpreter, function, *args, **kwargs)
    if is_a(receiver, np.ndarray) or is_labelled(receiver):
        return call_pure(interpreter, Method(name), (receiver, *args), kwargs)
    if (result := _of_stacked(interpreter, function, args, kwargs)) is not NotImplemented:
        return result

    parts = leaves_within(outside, (args, kwargs))
    if any(
        type(x) is Late or id(x) in effects.changers or (is_a(x, list) and interpreter.is_growing(x)) for x in parts
    ):
        return effects.lazily(function, *args, **kwargs)
    has_traced, has_live = any(map(is_traced, leaves((args, kwargs)))), any(is_a(x, Live) for x in parts)
    is_writer = name in purity.ARRAY_WRITERS and (
        type(function) is Method or name not in ("sort", "partition", "resize")
    )
    outputs = args[function.nin :] if is_a(function, np.ufunc) else ()
    for target in (*args[: int(is_writer)], *outputs, *leaves(kwargs.get("out"))):
        if is_a(target, np.ndarray):
            interpreter.arrays.before_write(target, has_traced or has_live)
    if has_traced and purity.module_of(function) == "math":
        result = python_arithmetic.through_math(function, args)
        return effects.lazily(function, *args, **kwargs) if result is NotImplemented else result

    given, keywords = prepared(interpreter, (args, kwargs), has_traced, keeps_numbers=True)
    parts = leaves((given, keywords))
    if not any(map(is_traced, parts)):
        if any(is_a(x, Live) for x in parts) and all(
            is_a(x, (*ATOMS, Live, np.ndarray, type, frozenset, set)) for x in parts
        ):
            return call_on_numbers(interpreter, function, given, keywords)
        return interpreter.arrays.new(function(*given, **keywords))
    if any(is_a(x, Tensor) for x in parts):
        given, keywords = prepared(interpreter, (given, keywords), True)
    else:
        given, keywords = trees.map_leaves(
            lambda x: (
                traced_numbers.as_number(x)
                if is_a(x, Live) and type(x._value) is int and is_a(function, np.ufunc)
                else x
            ),
            (given, keywords),
        )
    if type(function) is Method and is_a(given[0], np.ndarray):
        given = (interpreter.arrays.traced(given[0]), *given[1:])
    draft = interpreter.trace.draft
    had_refused = draft.has_refused
    try:
        result = selections.call(interpreter, function, given, keywords)
        return (
            as_numpy_rounds(interpreter, function, given, result)
            if interpreter.trace.sizes.arrays and not keywords
            else result
        )
    except (TraceError, TypeError, ValueError) as error:
        refusal = error if isinstance(error, TraceError) else error.__cause__
        if not isinstance(refusal, TraceError) or is_writer or "out" in kwargs:
            raise
        late = effects.lazily(function, *args, **kwargs)
        late.refusal, draft.has_refused = refusal, had_refused
        return late


def _collect(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def argument(x: Any) -> Any:
        if function is copy.copy and purity.is_seen_into(x) and not is_core(type(x)):
            interpreter.contents(attributes.get(interpreter, x, "__dict__", {}), is_exact=True)
            return x
        if is_a(x, purity.CONTAINERS):
            return interpreter.contents(x)
        if callable(x) and function is not collections.defaultdict and not hasattr(type(x), "__iter__"):
            return interpreter.follow(x)
        if function is dict and hasattr(x, "keys"):
            return dict(interpreter.pairs(x))
        is_iterable = type(x) is Late or hasattr(type(x), "__iter__") or hasattr(type(x), "__getitem__")
        if is_iterable and function is not copy.copy and not is_a(x, (*ATOMS, tuple)):
            return interpreter.iterate(x)
        return prepared(interpreter, x, False) if not is_a(x, (tuple, Plain)) and not callable(x) else x

    if (
        function in (list, tuple)
        and len(args) == 1
        and (type(args[0]) is Late or id(args[0]) in interpreter.effects.changers)
    ):
        return interpreter.effects.lazily(function, *args)
    if function is list and len(args) == 1 and runs.has_runs(args[0]):
        interpreter.note_read(args[0])
        runs.check_not_written(args[0])
        return interpreter.outside.born(list(args[0]))
    if function is itertools.count and not kwargs and len(args) < 3:
        return rows.counting(interpreter, *args)
    if args and (function is itertools.starmap or function == itertools.chain.from_iterable):  # these look into items
        args = (*args[:-1], map(interpreter.iterate, interpreter.iterate(args[-1])))
    elif function in (dict, collections.OrderedDict) and len(args) == 1 and not hasattr(args[0], "keys"):
        pairs = [tuple(interpreter.iterate(pair)) for pair in interpreter.iterate(args[0])]
        args = ([(as_key(interpreter, key), x) for key, x in pairs],)
    elif function is filter and len(args) == 2:
        test, source = args[0] or bool, interpreter.iterate(args[1])
        return interpreter.outside.born(x for x in source if interpreter.decide(interpreter.call(test, x)))
    keywords = (
        kwargs if function in (dict, collections.OrderedDict) else {key: argument(x) for key, x in kwargs.items()}
    )
    return interpreter.outside.born(function(*map(argument, args), **keywords))
