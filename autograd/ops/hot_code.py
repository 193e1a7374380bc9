"""Gives an elementwise op that has been used many times a quicker form of `apply`, and of its turn in `replay`.

On scalars and small arrays, half of the time goes on lists, loops and calls that are the same for each use of an op.
The quicker forms are derived from the source of those two functions, so there is no second version to keep right.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import linecache
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.backward import replay
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.entry import new_entry
from tapegrad.autograd.core.grads import keep_gradient
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.saving import drop_unread
from tapegrad.autograd.core.tensor import wrap
from tapegrad.autograd.ops.unrolling import Inliner, Tree, Unroller, substituted

HOT = 5000
"""Uses of an op. By then the plain forms have lost about as much time as deriving the others takes."""

_REPLAY: Any = inspect.unwrap(replay)  # type: ignore[has-type, unused-ignore]  # it is in a cycle of stubs
_INLINED = (new_entry, wrap, drop_unread, keep_gradient)
# They are read now, since an upgrade may change the files while a notebook runs. A frozen program has none.
_SOURCES = {f: f.__globals__["__spec__"].loader.get_source(f.__module__) for f in (*_INLINED, apply, _REPLAY)}

_GLOBALS = {name: x for f in (new_entry, wrap, drop_unread, apply) for name, x in f.__globals__.items()}
_functions: defaultdict[Op, list[FunctionType]] = defaultdict(list)
uses: dict[Op, int] = {}
_turns: dict[Op, Tree] = {}  # for each hot op, `replay`'s loop over its operands
_lock = threading.Lock()  # not `state_lock`, which a jitted function may hold while it waits for this thread


def swappable(function: Any, op: Op) -> FunctionType:
    """A copy of a function that calls `apply` for this op, with the globals that the derived code will need."""
    copy = FunctionType(function.__code__.replace(co_name=op.name), _GLOBALS, closure=function.__closure__)
    copy.__qualname__ = op.name
    _functions[op].append(copy)
    uses[op] = 0
    return copy


def heat_what_is_used() -> None:
    """For when an op has become hot. The others that the program uses much will soon follow, so they come along."""
    # Under `jit` and the like, the quicker forms would go straight to the seam.
    if all(_SOURCES.values()) and not current_context().intercepts and not _lock.locked():
        with contextlib.suppress(RecursionError):  # the program may have left too little of the stack
            return heat([op for op in _functions if uses[op] >= HOT // 10])
    for op in _functions:
        uses[op] = 0  # so that there is another chance


_GLOBALS.update(HOT=HOT, uses=uses, heat_what_is_used=heat_what_is_used)


def heat(ops: Iterable[Op]) -> None:
    """Swaps the quicker forms in, by giving the functions other code."""
    with _lock:
        definition = substituted(_inlined(_REPLAY), {})
        steps = next(x for x in definition.body if isinstance(x, ast.While)).body
        place, loop = next((i, x) for i, x in enumerate(steps) if isinstance(x, ast.For))
        for op in ops:
            if op not in _turns:
                _heat_functions(op)
                _turns[op] = _turn(op, loop)
        for turn in reversed(_turns.values()):  # a chain of `if` and `elif`, which ends in the loop itself
            turn.orelse, steps[place] = [steps[place]], turn
        _REPLAY.__globals__.update(keep_gradient.__globals__ | _REPLAY.__globals__)
        _REPLAY.__code__ = _compiled(definition, _REPLAY)


def _heat_functions(op: Op) -> None:
    lists = {name: [f"{name}_{i}" for i in op.places] for name in ("args", "parents")}
    lists["arguments"] = sorted(_functions[op][0].__code__.co_varnames[: op.arity])
    body = Unroller(op, lists, _as_lambda).visit(substituted(_inlined(apply), {})).body
    for function in _functions[op]:
        parameters = ", ".join(function.__code__.co_varnames[: op.arity])
        closure = _parsed(f"def closure(op):\n global apply\n def apply({parameters}, /): xp = None", body[0])
        closure.body[-1].body += body
        function.__code__ = _function_in(_compiled(closure, apply))


def _turn(op: Op, loop: Tree) -> Tree:
    """`replay`'s loop over the operands, unrolled, under an `if` that holds when its rules are this op's."""
    _REPLAY.__globals__[f"_rules_of_{op.name}"] = op.rules
    names = [f"args_{i}" for i in op.places]
    turn = _parsed(f"if rules is _rules_of_{op.name}: [{', '.join(names)}] = args", loop)
    turn.body += Unroller(op, {"args": names}, _as_lambda).visit(loop)
    return turn


@functools.cache
def _definition(function: Callable[..., Any]) -> Tree:
    found: Tree = next(x for x in ast.parse(_SOURCES[function]).body if getattr(x, "name", None) == function.__name__)
    found.decorator_list = []
    return found


@functools.cache
def _inlined(function: Callable[..., Any]) -> Tree:
    return Inliner({f.__name__: _definition(f) for f in _INLINED}).visit(substituted(_definition(function), {}))


def _as_lambda(kernel: Any) -> Tree:
    """The syntax tree of a kernel or a rule, if it is a lambda that uses nothing but its parameters."""
    code = getattr(kernel, "__code__", None)
    if code is None or code.co_name != "<lambda>":
        return None
    for found in (x for x in _lambdas(code.co_filename) if x.lineno == code.co_firstlineno):
        names = {x.id for x in ast.walk(found) if isinstance(x, ast.Name)}
        if names <= set(code.co_varnames) and _compiled(ast.Expr(found), kernel) == code:  # so the file is unchanged
            return found
    return None


@functools.cache
def _lambdas(file: str) -> list[ast.Lambda]:
    try:
        return [x for x in ast.walk(ast.parse("".join(linecache.getlines(file)))) if isinstance(x, ast.Lambda)]
    except SyntaxError:  # somebody is editing the file
        return []


def _parsed(statement: str, place: Tree) -> Tree:
    return substituted(ast.parse(statement).body[0], {}, place)


def _compiled(definition: Tree, original: Callable[..., Any]) -> CodeType:
    module = ast.fix_missing_locations(ast.Module([definition], []))
    return _function_in(compile(module, original.__code__.co_filename, "exec"))


def _function_in(code: CodeType) -> CodeType:
    """From Python 3.14 on, a function's annotations have code of their own, which comes first."""
    return next(x for x in code.co_consts if isinstance(x, CodeType) and x.co_name != "__annotate__")
