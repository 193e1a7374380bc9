"""A function gets copies of the arrays and containers among its arguments. What it writes reaches the caller."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tapegrad.autograd.capture.lessons import learn
from tapegrad.autograd.capture.values import MISSING, Late, is_a
from tapegrad.autograd.jit.arguments import Copy, parts_of
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.records import is_record
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def write_containers(interpreter: Interpreter, copies: Sequence[Copy]) -> None:
    """A list that keeps growing, or a container that has another name, is followed as a global is."""
    outside, script, steps = interpreter.outside, interpreter.trace.script, interpreter.effects.steps
    count = len(steps)
    for x in copies:
        now = parts_of(x.given)
        if is_a(x.given, list) and len(now) != len(x.before):
            if interpreter.lessons.has_changed((id(x.original), x.path), len(x.before)):
                learn(interpreter.lessons.shared, [id(x.original)], f"the function changes {x.path}")
            steps.append(Late(operator.setitem, (x.given, slice(None), list(x.given)), {}))
            continue
        if is_a(x.given, dict) and list(now)[: len(x.before)] != list(x.before):  # its order has changed
            steps.append(Late(type(x.given).clear, (x.given,), {}))
            x = x._replace(before={})
        put, delete = (
            (object.__setattr__, object.__delattr__) if is_record(x.given) else (operator.setitem, operator.delitem)
        )
        steps += [Late(delete, (x.given, key), {}) for key in x.before if key not in now]
        steps += [Late(put, (x.given, key, y), {}) for key, y in now.items() if x.before.get(key, MISSING) is not y]
    changeable = [x for x in copies if not is_a(x.given, tuple) and x.variable != "kwargs"]
    others = {key for key, x in outside.objects.items() if (is_a(x, (list, dict)) or is_record(x))}
    if len(steps) == count:
        others = {
            key for key in others if outside.has_stores(outside.objects[key]) or key in interpreter.effects.changers
        }
    if changeable and (others or len(steps) > count):
        keys = [id(x.original) for x in changeable]
        if repeated := [key for key in keys if key in others or keys.count(key) > 1]:
            learn(interpreter.lessons.shared, repeated, "the function changes a container that it has under two names")
        found = ", ".join(f"id({x.variable})" for x in changeable)
        script.guard(f"len({{{found}}} - {script.constant(others)}) == {len(keys)}", "the identity of an argument")


def write_arrays(interpreter: Interpreter, copies: Sequence[Copy], constants: Sequence[Copy]) -> None:
    """`constants` are those that it reads but that are no inputs."""
    script = interpreter.trace.script
    written = [x for x in copies if x.given._tensor._data is not x.before]
    for x, other in itertools.product(written, [*copies, *constants]):
        if x.variable != other.variable:
            if np.may_share_memory(x.original, other.original):
                raise TraceError(f"it writes to {x.path}, which may share its memory with {other.path}; use just one")
            condition = f"not {script.constant(np.may_share_memory)}({x.variable}, {other.variable})"
            script.guard(condition, f"the memory of {x.path}")
    for x in written:
        if not x.original.flags.writeable:
            raise ValueError("assignment destination is read-only")
        script.guard(f"{x.variable}.flags.writeable", x.path)
        target = Late(None, (), {}, variable=x.variable)
        interpreter.effects.steps.append(Late(np.copyto, (target, Plain(x.given._tensor)), {"casting": "unsafe"}))
