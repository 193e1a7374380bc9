"""The fast path for scalars, and for small arrays of one shape and dtype.

It has the same ops and the same tape as `apply` and `replay`, with the general cases left out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any
from weakref import ref

from numpy import float64, ndarray

from tapegrad.autograd.modes import current_trace, current_witnesses, is_grad_enabled
from tapegrad.autograd.op import Op
from tapegrad.autograd.tape import FRESH, NOTES, RELEASED, WALKED, Constant, Entry, next_number
from tapegrad.backends.dtypes import FLOAT64
from tapegrad.backends.namespace import DEVICE_ARRAYS, NUMPY, NumPyNamespace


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
    shape: Any = ()
    dtype: Any = FLOAT64
    tensor: Any = None
    ndim, holds_arrays = 0, False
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


class SmallEntry(ScalarEntry):
    """The same for arrays. Each operand is a number, or has an entry and the result's shape and dtype."""

    __slots__ = ("dtype", "holds_arrays", "shape", "tensor")

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.shape)

    def release(self) -> None:
        self.state, self.out = RELEASED, None
        if self.left is not None:
            self.a = None
        if self.right is not None:
            self.b = None


def _for_small_arrays(tensor_type: Any, op: Op, general: Callable[..., Any], swap: bool) -> Callable[..., Any]:
    new, forward, is_unary, least_fused = object.__new__, op.forward, op.arity == 1, op.least_fused
    by_number, by_both = op.needs[swap], op.needs[0] | op.needs[-1]

    def function(x: Any, y: Any, a: Any) -> Any:
        left, right, b, needs, shape = x._entry, None, y, by_number, a.shape
        if left is None or not shape or a.size >= least_fused or not is_grad_enabled():
            return general(x, y)
        if isinstance(y, tensor_type):
            right, b, needs = y._entry, y._data, by_both
            if right is None or type(b) is not ndarray or b.shape != shape or b.dtype is not a.dtype or is_unary:
                return general(x, y)
        elif y is not None if is_unary else type(y) is not float and type(y) is not int:
            return general(x, y)
        if swap:
            a, b, left, right = b, a, right, left
        result: Any = new(tensor_type)
        result._data = out = forward(NUMPY, a) if is_unary else forward(NUMPY, a, b)
        result._grad = None
        result._entry = entry = SmallEntry()
        entry.op, entry.left, entry.right = op, left, right
        entry.out = out if needs & 1 else None
        entry.a = a if needs & 2 or left is None else None
        entry.b = b if needs & 4 or right is None else None
        entry.holds_arrays = needs & (1 if left is None else 3) != 0 or (needs & 4 != 0 and right is not None)
        entry.shape, entry.dtype, entry.tensor = shape, out.dtype, ref(result)
        entry.number, entry.state, entry.grad = next_number(), FRESH, None
        return result

    return function


def with_fast_path(tensor_type: Any, op: Op, general: Callable[..., Any], swap: bool = False) -> Callable[..., Any]:
    """`general`, a function of one or two operands, made quick for a float64 scalar and a number."""
    new, forward, is_unary = object.__new__, op.forward, op.arity == 1
    on_small_arrays = _for_small_arrays(tensor_type, op, general, swap)

    def function(x: Any, y: Any = None, /) -> Any:
        if not isinstance(x, tensor_type) or current_trace() or current_witnesses():
            return general(x, y)
        if type(a := x._data) is not float64:
            return on_small_arrays(x, y, a) if type(a) is ndarray else general(x, y)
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
            return general(x, y) if DEVICE_ARRAYS else result  # only that knows whether the result roams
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


def replay_run(entry: Any, gradient: Any, queue: list[Any], totals: dict[Any, Any], release: bool) -> bool:
    """Does the work of `replay` for `entry`, and for those after it while it can. False if it did none."""
    kind = type(entry)
    xp, values = (SCALARS, float64) if kind is ScalarEntry else (NUMPY, ndarray)
    if type(gradient) is not values or entry.state == RELEASED:
        return False
    while True:
        op, a, b, out, parent = entry.op, entry.a, entry.b, entry.out, entry.left
        if release:
            entry.state = WALKED
        if xp is SCALARS:
            entry.grad = gradient
        else:
            if (tensor := entry.tensor()) is not None and tensor._entry is entry:
                tensor._grad = gradient
            if release and entry.holds_arrays:
                entry.release()
        if parent is not None:
            share = op.rules[0](xp, gradient, out, a) if op.arity == 1 else op.rules[0](xp, gradient, out, a, b)
            if xp is NUMPY and share.dtype is not gradient.dtype:
                share = share.astype(gradient.dtype)
            if parent in totals:
                totals[parent] = totals[parent] + share
            else:
                totals[parent] = share
                if parent.op:
                    heappush(queue, (-parent.number, parent))
        parent = entry.right  # as for the left one; a loop or a call here would slow every scalar op
        if parent is not None:
            share = op.rules[1](xp, gradient, out, a, b)
            if xp is NUMPY and share.dtype is not gradient.dtype:
                share = share.astype(gradient.dtype)
            if parent in totals:
                totals[parent] = totals[parent] + share
            else:
                totals[parent] = share
                if parent.op:
                    heappush(queue, (-parent.number, parent))
        if not queue:
            return True
        entry = queue[0][1]
        if type(entry) is not kind or entry.state == RELEASED or type(totals[entry]) is not values:
            return True
        gradient = totals.pop(heappop(queue)[1])
