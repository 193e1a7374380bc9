"""The fast path for float64 scalars: the same ops and the same tape, with the general cases left out."""

from __future__ import annotations

import operator
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from numpy import float64

from tapegrad.autograd.modes import current_trace, current_witnesses, is_grad_enabled
from tapegrad.autograd.op import Op
from tapegrad.autograd.tape import FRESH, NOTES, RELEASED, WALKED, Constant, Entry, next_number
from tapegrad.backends.dtypes import FLOAT64
from tapegrad.backends.namespace import NumPyNamespace


class _ScalarNamespace(NumPyNamespace):
    """On two numbers, NumPy's functions take ten times as long as Python's operators."""

    def __init__(self) -> None:
        super().__init__()
        self.where = lambda condition, a, b: float64(a if condition else b)
        self.power, self.remainder, self.floor_divide = operator.pow, operator.mod, operator.floordiv
        self.maximum = lambda a, b: float64(a if a > b or a != a else b)


SCALARS = _ScalarNamespace()


class ScalarEntry:
    """An `Entry` for `out = op(a)` or `op(a, b)`, whose operands have the entries `left` and `right`."""

    __slots__ = ("a", "b", "grad", "left", "number", "op", "out", "right", "state", *NOTES)
    shape, ndim, dtype, holds_arrays, tensor = (), 0, FLOAT64, False, None
    a: Any
    b: Any
    out: Any
    grad: Any
    left: Entry | None
    right: Entry | None
    op: Op
    number: int
    state: int

    @property
    def parents(self) -> tuple[Entry | None, ...]:
        return (self.left, self.right)[: self.op.arity]

    @property
    def args(self) -> tuple[Any, ...]:
        return (self.a, self.b)[: self.op.arity]

    def release(self) -> None:
        self.state = RELEASED

    refusal = Entry.refusal


def with_fast_path(tensor_type: Any, op: Op, general: Callable[..., Any], swap: bool = False) -> Callable[..., Any]:
    """`general`, a function of one or two operands, made quick for a float64 scalar and a number."""
    new, forward, is_unary = object.__new__, op.forward, op.arity == 1

    def function(x: Any, y: Any = None, /) -> Any:
        if (
            not isinstance(x, tensor_type)
            or type(a := x._data) is not float64
            or current_trace()
            or current_witnesses()
        ):
            return general(x, y)
        left, right, b = x._entry, None, y
        if isinstance(y, tensor_type):
            right, b = y._entry, y._data
            if type(b) is not float64 or is_unary:
                return general(x, y)
        elif (type(y) is not float and type(y) is not int and type(y) is not float64) is not is_unary:
            return general(x, y)
        if swap:
            a, b, left, right = b, a, right, left
        result: Any = new(tensor_type)
        result._data = out = forward(SCALARS, a) if is_unary else forward(SCALARS, a, b)
        result._grad = None
        if (left is None and right is None) or not is_grad_enabled():
            result._entry = None
            return result
        result._entry = entry = ScalarEntry()
        entry.op, entry.a, entry.b = op, a, b
        entry.left, entry.right, entry.out = left, right, out
        entry.number, entry.state, entry.grad = next_number(), FRESH, None
        if (left is None or right is None) and isinstance(y, tensor_type):
            _note_name(entry, int(right is None), y if (right is None) != swap else x)
        return result

    return function


def _note_name(entry: Any, place: int, operand: Any) -> None:
    if (name := getattr(operand, "_name", None)) is not None:
        entry.constants = {place: Constant(name, (), FLOAT64, id(operand))}


def replay_scalars(entry: Any, gradient: Any, queue: list[Any], totals: dict[Any, Any], release: bool) -> bool:
    """Does the work of `replay` for `entry`, and for those after it while it can. False if it did none."""
    if type(gradient) is not float64 or entry.state == RELEASED:
        return False
    while True:
        entry.grad = gradient
        if release:
            entry.state = WALKED
        rules, a, b, parent = entry.op.rules, entry.a, entry.b, entry.left
        if parent is not None:
            if b is None:
                share = rules[0](SCALARS, gradient, entry.out, a)
            else:
                share = rules[0](SCALARS, gradient, entry.out, a, b)
            if parent in totals:
                totals[parent] += share
            else:
                totals[parent] = share
                if parent.op:
                    heappush(queue, (-parent.number, parent))
        parent = entry.right
        if parent is not None:
            share = rules[1](SCALARS, gradient, entry.out, a, b)
            if parent in totals:
                totals[parent] += share
            else:
                totals[parent] = share
                if parent.op:
                    heappush(queue, (-parent.number, parent))
        if not queue:
            return True
        entry = queue[0][1]
        if type(entry) is not ScalarEntry or entry.state == RELEASED or type(totals[entry]) is not float64:
            return True
        gradient = totals.pop(heappop(queue)[1])
