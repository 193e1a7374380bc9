"""Loops, branches and checks, as Loop and If.

A runtime drops the nodes that no output needs. So a body that makes checks gives their sum as one more output, which
becomes a check of the graph around it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.interop.onnx.onnx_nodes import Body, Value
from tapegrad.backends.arrays.dtypes import BOOL, INT64, DType
from tapegrad.backends.compiler.ir.graph import Count, Equation, Looping
from tapegrad.backends.compiler.lowering import expansions

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator


def all_checks(xp: Translator, body: Body) -> Value:
    return functools.reduce(operator.add, body.checks) if body.checks else xp.number(0)


def _scalar(xp: Translator, dtype: DType) -> Value:
    value = Value(xp, dtype)
    value.shape = ()
    return value


def repeat(
    xp: Translator, count: Any, carries: Sequence[Value], step: Callable[..., Sequence[Value]], is_while: bool = False
) -> list[Value]:
    """The last carries and the stacks, from `step(position, *carries)`, which gives the next carries and new rows.

    A loop that `is_while` goes on for as long as its first carry is true.
    """
    position, flag, taken = _scalar(xp, INT64), _scalar(xp, BOOL), [Value(xp, x.dtype) for x in carries]
    with xp.inside(position, flag, *taken) as body:
        given = list(step(position, *taken))
        body.outputs = [given[0] if is_while else flag, *given]
        if body.checks:
            body.inputs.append(_scalar(xp, INT64))
            body.outputs.insert(1 + len(carries), body.inputs[-1] + all_checks(xp, body))
    limit = count if count is None or isinstance(count, Value) else xp.number(count)
    inputs = [limit, carries[0] if is_while else xp.constant(True), *carries, *[xp.number(0)] * bool(body.checks)]
    results = (
        list(xp.several("Loop", inputs, [x.dtype for x in body.outputs[1:]], body=body)) if body.outputs[1:] else []
    )
    if body.checks:
        xp.body.checks.append(results.pop(len(carries)))
    return results


def choose(xp: Translator, condition: Value, *sides: Callable[[], Sequence[Value]]) -> list[Value]:
    """The results of the first function if the condition holds, and else those of the second."""
    bodies, outer_truth = [], xp.truth
    for side in sides:
        with xp.inside() as body:
            xp.truth = xp("Equal", condition, condition)
            body.outputs, xp.truth = list(side()), outer_truth
            bodies.append((body, all_checks(xp, body)))
    if has_checks := any(body.checks for body, _ in bodies):
        for body, total in bodies:
            body.outputs.append(total)
    (first, _), (second, _) = bodies
    if not first.outputs:
        return []
    results = list(
        xp.several("If", [condition], [x.dtype for x in first.outputs], then_branch=first, else_branch=second)
    )
    if has_checks:
        xp.body.checks.append(results.pop())
    return results


def loop(xp: Translator, equation: Equation) -> list[Value]:
    looping: Looping = equation.settings[0]
    operands, start = xp.read(equation.inputs), looping.first_carry
    carries, scanned = operands[start : start + looping.carries], operands[start + looping.carries :]
    is_while = looping.count is Count.WHILE
    count = None if is_while else operands[0] if start else xp.number(looping.count)

    def step(number: Value, *taken: Value) -> list[Value]:
        position = count - 1 - number if count is not None and looping.reverse else number
        return xp.call(equation.regions[0], [position, *taken, *[xp("Gather", x, position) for x in scanned]])

    results = repeat(xp, count, carries, step, is_while)
    if looping.reverse:
        backwards = [xp.integers([x]) for x in (-1, -(2**63), 0, -1)]
        results[looping.carries :] = [xp("Slice", x, *backwards) for x in results[looping.carries :]]
    return results


def branch(xp: Translator, equation: Equation) -> list[Value]:
    (condition,) = xp.read(equation.inputs)
    if condition.array is not None:
        return xp.call(equation.regions[not condition.array], [])
    return choose(xp, condition, *[functools.partial(xp.call, side, []) for side in equation.regions])


def fail_if(xp: Translator, equation: Equation) -> list[Value]:
    (failed,) = xp.read(equation.inputs[:1])
    # A runtime would work out a constant when it loads the file, whether or not the branch around it is taken.
    xp.check(failed if failed.array is None else failed & xp.truth, f"the model raises an error here ({xp.place()})")
    return [failed]


def check_range(xp: Translator, equation: Equation) -> list[Value]:
    (x,), (low, high, message) = xp.read(equation.inputs), equation.settings
    numbers = xp.astype(x, INT64) if x.dtype.kind in "biu" else x
    xp.check(xp.any(expansions.is_outside(xp, numbers, low, high)), message.format("?"))
    return [x]
