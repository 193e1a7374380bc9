"""Hands the rows that a loop has just written straight to the passes that read them.

In `u[t + 1] = f(u[t])`, each pass would wait for the row of the one before to go to memory and come back. So the few
rows that a pass touches, its *window*, become a small carry, which stays in registers. A pass reads one new row of the
array into the window, and writes back the one that no later pass will touch.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.compiler.ir.graph import INPUT, LOOP, Constant, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.indices import OpenRange, sliced
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.simplify.editing import Carry, Loop, Sources, emit, rewrite

LARGEST_WINDOW = 32
"""In elements. A larger one would not stay in registers."""

_ARRAYS_BEFORE_INDEX = {"getitem": 1, "setitem": 2, "add_at": 2}


class _Line(NamedTuple):
    """The integer `slope * position + offset`."""

    slope: int
    offset: int


class _Touch(NamedTuple):
    """An equation that reads or writes one row along an `axis`. That is item number `place` of its index."""

    equation: Equation
    place: int
    axis: int
    row: _Line


def carry_recent_rows(graph: Graph) -> Graph:
    return rewrite(graph, _rule)


def _rule(equation: Equation, sources: Sources) -> list[Equation] | None:
    if equation.primitive != LOOP or not (loop := Loop.of(equation)).fixed_count:
        return None
    lines = _lines(loop)
    for carry in loop.carries:
        touches = _touches(loop, carry, lines) if carry.current.type.shape else []
        if touches and (better := _with_window(loop, carry, touches)):
            return better
    return None


def _lines(loop: Loop) -> dict[Operand, _Line]:
    """The variables that are sums of the position and of constants."""
    lines: dict[Operand, _Line] = {loop.position: _Line(1, 0)}
    for primitive, inputs, results, _, _ in loop.body:
        if primitive in ("add", "subtract") and results[0].type == loop.position.type:
            a, b = (
                _Line(0, *np.frombuffer(x.data, INT64).tolist()) if isinstance(x, Constant) else lines.get(x)
                for x in inputs
            )
            if a and b:
                sign = 1 if primitive == "add" else -1
                lines[results[0]] = _Line(a.slope + sign * b.slope, a.offset + sign * b.offset)
    return lines


def _touches(loop: Loop, carry: Carry, lines: dict[Operand, _Line]) -> list[_Touch]:
    """All that a pass does with a carry, or nothing unless it only reads and writes rows of its newest version."""
    versions: list[Operand] = [carry.current]
    touches = []
    for equation in loop.body:
        if not (uses := [x for x in equation.uses() if x in versions]):
            continue
        primitive, inputs, results, settings, _ = equation
        is_one_row = len(inputs) - 1 == _ARRAYS_BEFORE_INDEX.get(primitive) and inputs[-1] in lines
        if not is_one_row or uses != versions[-1:] or inputs[0] is not versions[-1]:
            return []
        place = settings[0].index(INPUT)
        axis = sum(item is not None and item is not ... for item in settings[0][:place])
        touches.append(_Touch(equation, place, axis, lines[inputs[-1]]))
        if primitive != "getitem":
            versions += results
    others = [*(x.next for x in loop.carries if x is not carry), *(x.row for x in loop.stacks)]
    return touches if carry.next is versions[-1] and not any(x in versions for x in others) else []


def _integer(number: int) -> Constant:
    return Constant(Type((), INT64), np.int64(number).tobytes())


def _with_window(loop: Loop, carry: Carry, touches: list[_Touch]) -> list[Equation] | None:
    _, _, axis, (slope, _) = touches[0]
    if abs(slope) != 1 or any((x.axis, x.row.slope) != (axis, slope) for x in touches):
        return None
    shape, direction = carry.current.type.shape, -slope if loop.looping.reverse else slope
    first, last = (0, slope * ((loop.fixed_count or 0) - 1))[:: -1 if loop.looping.reverse else 1]
    low, high = min(x.row.offset for x in touches), max(x.row.offset for x in touches)
    written = [direction * x.row.offset for x in touches if x.equation.primitive != "getitem"]
    read = [direction * x.row.offset for x in touches if x.equation.primitive != "setitem"]
    if (
        not (written and read and max(written) > min(read))
        or min(first, last) + low < 0
        or max(first, last) + high >= shape[axis]
        or not 0 < (high - low + 1) * carry.current.type.size <= LARGEST_WINDOW * shape[axis]
    ):
        return None

    def along(*items: Any) -> tuple[Any, ...]:
        return (*(sliced(length, slice(None)) for length in shape[:axis]), *items)

    def row_at(offset: int) -> Variable:
        return emit(body, "add" if slope > 0 else "subtract", [_integer(offset), loop.position])

    # A pass starts with all of its window but the row that enters, and ends with all but the one that leaves.
    entering, leaving = (high, low)[::direction]
    at_start, at_end = (range(low, high), range(low + 1, high + 1))[::direction]
    before: list[Equation] = []
    body: list[Equation] = []
    start = emit(before, "getitem", [carry.first], along(_moved(at_start, first)))
    recent, final, array = Variable(start.type), Variable(start.type), Variable(carry.last.type)
    new_row = emit(body, "getitem", [carry.current, row_at(entering)], along(INPUT, None))
    window = emit(body, "concatenate", [recent, new_row][::direction], axis)
    by_equation = {id(x.equation): x for x in touches}
    for equation in loop.body:
        if (touch := by_equation.get(id(equation))) is None:
            body.append(equation)
            continue
        (index,) = equation.settings
        index = (*index[: touch.place], touch.row.offset - low, *index[touch.place + 1 :])
        if equation.primitive == "getitem":
            body.append(Equation("getitem", (window,), equation.results, (index,)))
        else:
            window = emit(body, equation.primitive, [window, equation.inputs[1]], index)
    old_row = emit(body, "getitem", [window], along(leaving - low))
    following = emit(body, "setitem", [carry.current, old_row, row_at(leaving)], along(INPUT))
    loop.carries[loop.carries.index(carry)] = carry._replace(next=following, last=array)
    loop.carries.append(Carry(start, recent, emit(body, "getitem", [window], along(_moved(at_end, -low))), final))
    loop.body = body
    return [
        *before,
        loop.equation(),
        Equation("setitem", (array, final), (carry.last,), (along(_moved(at_end, last)),)),
    ]


def _moved(rows: range, distance: int) -> range | OpenRange:
    if has_unknown(distance):
        return OpenRange(rows.start + distance, len(rows), 1)
    return range(rows.start + distance, rows.stop + distance)
