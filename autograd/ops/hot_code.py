"""Gives an elementwise op that has been used many times a quicker form of `apply`, and of its turn in `replay`.

On scalars and small arrays, half of the time goes on lists, loops and calls that are the same for each use of an op.
The quicker forms are derived from the source of those two functions, so there is no second version to keep right.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.backward import replay
from tapegrad.autograd.core.entry import new_entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.saving import drop_unread
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.unrolling import Inliner, Tree, Unroller, substituted
from tapegrad.autograd.recording.grads import keep_gradient
from tapegrad.backends.arrays.threads import state_lock

HOT = 100
"""Uses of an op. By then the plain forms have lost about as much time as deriving the others takes."""

_REPLAY: Any = inspect.unwrap(replay)
_INLINED = (new_entry, wrap, drop_unread, keep_gradient)
# They are read now, since an upgrade may change the files while a notebook runs. A frozen program has none.
_SOURCES = {f: sys.modules[f.__module__].__loader__.get_source(f.__module__) for f in (*_INLINED, apply, _REPLAY)}

_uses: Counter[Op] = Counter()
_functions: defaultdict[Op, list[FunctionType]] = defaultdict(list)
_turns: dict[Op, Tree] = {}  # for each hot op, `replay`'s loop over its operands


def _counted(op: Op) -> Op:
    _uses[op] += 1
    if _uses[op] == HOT and all(_SOURCES.values()):
        heat(op)
    return op


_GLOBALS = {name: x for f in (new_entry, wrap, drop_unread, apply) for name, x in f.__globals__.items()}
_GLOBALS["_counted"] = _counted


def function_of(op: Op, is_reflected: bool = False) -> Callable[..., Tensor]:
    """`apply(op, ...)` as a function of the operands. A reflected one takes its two in the other order."""
    plain: Any = lambda x, /: apply(_counted(op), x)  # noqa: E731
    if op.arity == 2:
        plain = (lambda b, a, /: apply(_counted(op), a, b)) if is_reflected else lambda a, b, /: apply(_counted(op), a, b)
    function = FunctionType(plain.__code__.replace(co_name=op.name), _GLOBALS, closure=plain.__closure__)
    function.__qualname__ = op.name
    _functions[op].append(function)
    return function


def heat(op: Op) -> None:
    """Swaps the quicker forms in, by giving the functions other code."""
    with state_lock:
        _heat_apply(op)
        _heat_replay(op)


def _heat_apply(op: Op) -> None:
    body = Unroller(op, ("arguments", "args", "parents"), _as_lambda).visit(_inlined(apply)).body
    for function in _functions[op]:
        names = function.__code__.co_varnames[: op.arity]
        closure = _parsed(f"def closure(op):\n global apply\n def apply({', '.join(names)}, /): xp = None", body[0])
        operands = {f"arguments_{i}": ast.Name(name, ast.Load()) for i, name in enumerate(sorted(names))}
        closure.body[-1].body += substituted(body, operands)
        function.__code__ = _function_in(_compiled(closure, apply))


def _heat_replay(op: Op) -> None:
    """Puts `if rules is <the op's>: <the loop, unrolled>` before the loop over the operands, for each hot op."""
    definition = _inlined(_REPLAY)
    steps = next(x for x in definition.body if isinstance(x, ast.While)).body
    place, loop = next((i, x) for i, x in enumerate(steps) if isinstance(x, ast.For))
    unpacking = "".join(f"args_{i}, " for i in op.places)
    _turns[op] = _parsed(f"if rules is _rules_of_{op.name}: {unpacking} = args", loop)
    _turns[op].body += Unroller(op, ("args",), _as_lambda).visit(loop)
    for turn in reversed(_turns.values()):
        turn.orelse, steps[place] = [steps[place]], turn
    _REPLAY.__globals__.update(keep_gradient.__globals__ | _REPLAY.__globals__ | {f"_rules_of_{op.name}": op.rules})
    _REPLAY.__code__ = _compiled(definition, _REPLAY)


@functools.cache
def _definition(function: Callable[..., Any]) -> Tree:
    found: Tree = next(x for x in ast.parse(_SOURCES[function]).body if getattr(x, "name", None) == function.__name__)
    found.decorator_list = []
    return found


def _inlined(function: Callable[..., Any]) -> Tree:
    return Inliner({f.__name__: _definition(f) for f in _INLINED}).visit(substituted(_definition(function), {}))


def _as_lambda(kernel: Any) -> Tree:
    """The syntax tree of a kernel or a rule, if it is a lambda that uses nothing but its parameters."""
    code = getattr(kernel, "__code__", None)
    if code is None or code.co_name != "<lambda>":
        return None
    for found in _lambdas(code.co_filename):
        names = {x.id for x in ast.walk(found) if isinstance(x, ast.Name)} if found.lineno == code.co_firstlineno else None
        if names is not None and names <= set(code.co_varnames) and _compiled(ast.Expr(found), kernel) == code:
            return found
    return None


@functools.cache
def _lambdas(file: str) -> list[ast.Lambda]:
    return [x for x in ast.walk(ast.parse("".join(linecache.getlines(file)))) if isinstance(x, ast.Lambda)]


def _parsed(statement: str, place: Tree) -> Tree:
    return substituted(ast.parse(statement).body[0], {}, place)


def _compiled(definition: Tree, original: Callable[..., Any]) -> CodeType:
    module = ast.fix_missing_locations(ast.Module([definition], []))
    return _function_in(compile(module, original.__code__.co_filename, "exec"))


def _function_in(code: CodeType) -> CodeType:
    return next(x for x in code.co_consts if isinstance(x, CodeType))
