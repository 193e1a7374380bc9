"""The fast path for elementwise ops on scalars, or on small arrays of one shape and dtype.

It has the same ops and the same tape as `apply` and `replay`, with the general cases left out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any
from weakref import ref

from numpy import float64, ndarray

from tapegrad.autograd.core.context import current_trace, current_witnesses, is_grad_enabled
from tapegrad.autograd.core.entry import FRESH, NOTES, RELEASED, WALKED, Entry, next_number
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording.originals import as_constant
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY, NumPyNamespace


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

    __slots__ = ("grad", "left", "number", "op", "right", "saved", "state", *NOTES)
    shape: Any = ()
    dtype: Any = FLOAT64
    tensor: Any = None
    ndim, holds_arrays = 0, False
    saved: tuple[Any, Any, Any]  # out, a and b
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
    def out(self) -> Any:
        return self.saved[0]

    @property
    def args(self) -> tuple[Any, ...]:
        return self.saved[1 : 1 + self.op.arity]

    def release(self) -> None:
        self.state = RELEASED

    refusal = Entry.refusal


class SmallEntry(ScalarEntry):
    """The same for arrays. Each operand is a number, or has the result's shape and dtype."""

    __slots__ = ("dtype", "holds_arrays", "shape", "tensor")
    grad = None

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.shape)

    def release(self) -> None:
        _, a, b = self.saved
        self.state = RELEASED
        self.saved = None, None if type(a) is ndarray else a, None if type(b) is ndarray else b


def _kept(needs: int, arrays: int) -> tuple[bool, ...]:
    """Whether to keep `out`, `a` and `b`, and whether any of those is an array. Both sets are as in `Op.needs`."""
    return *[(needs | ~arrays) & bit != 0 for bit in (1, 2, 4)], needs & arrays != 0


def with_fast_path(tensor_type: Any, op: Op, general: Callable[..., Any], swap: bool = False) -> Callable[..., Any]:
    """`general`, a function of one or two operands, made quick for two that are alike, or for one and a number."""
    new, forward, is_unary = object.__new__, op.forward, op.arity == 1
    numbers = {type(None)} if is_unary else {float, int}
    # What to keep if `x` needs a gradient and `y` is a number, and if both are arrays and `x`, `y` or both need one.
    by_x, by_y = op.needs[swap], op.needs[swap - 1]
    with_number = _kept(by_x, 1 | 2 << swap)
    with_x, with_y, with_both = _kept(by_x, 7), _kept(by_y, 7), _kept(by_x | by_y, 7)

    def function(x: Any, y: Any = None, /) -> Any:
        if not isinstance(x, tensor_type) or current_trace() or current_witnesses():
            return general(x, y)
        a, left = x._data, x._entry
        if type(a) is float64:
            if type(y) in numbers or (type(y) is float64 and not is_unary):
                b, right = y, None
            elif isinstance(y, tensor_type) and type(b := y._data) is float64 and not is_unary:
                right = y._entry
            else:
                return general(x, y)
            if swap:
                a, b, left, right = b, a, right, left
            result: Any = new(tensor_type)
            result._data = out = forward(SCALARS, a) if is_unary else forward(SCALARS, a, b)
            if (left is None and right is None) or not is_grad_enabled():
                result._entry = result._grad = None
                return general(x, y) if DEVICE_ARRAYS else result  # only that knows whether the result roams
            entry: Any = ScalarEntry()
            entry.saved, entry.grad = (out, a, b), None
            if (left is None or right is None) and isinstance(y, tensor_type):
                _note_name(entry, int(right is None), y if (right is None) != swap else x)
        else:
            if type(a) is not ndarray or a.size >= op.least_fused or not is_grad_enabled():
                return general(x, y)
            if x._base is not None:
                a = compact(a)
            entry = SmallEntry()
            entry.shape = shape = a.shape
            entry.dtype = dtype = a.dtype
            if type(y) in numbers and left and shape:
                b, right = y, None
                keeps_out, keeps_a, keeps_b, entry.holds_arrays = with_number
            elif isinstance(y, tensor_type) and type(b := y._data) is ndarray and not is_unary and shape:
                right = y._entry
                if b.shape != shape or b.dtype is not dtype:
                    return general(x, y)
                if y._base is not None:
                    b = compact(b)
                if left and right:
                    keeps_out, keeps_a, keeps_b, entry.holds_arrays = with_both
                elif left or right:
                    keeps_out, keeps_a, keeps_b, entry.holds_arrays = with_x if left else with_y
                    entry.constants = [as_constant(int(not right) ^ swap, y if left else x)]
                else:
                    return general(x, y)
            else:
                return general(x, y)
            if swap:
                a, b, left, right = b, a, right, left
            result = new(tensor_type)
            result._data = out = forward(NUMPY, a) if is_unary else forward(NUMPY, a, b)
            entry.saved = out if keeps_out else None, a if keeps_a else None, b if keeps_b else None
            entry.tensor = ref(result)
        result._entry, result._grad = entry, None
        entry.op, entry.left, entry.right = op, left, right
        entry.number, entry.state = next_number(), FRESH
        return result

    return function


def _note_name(entry: Any, place: int, operand: Any) -> None:
    if getattr(operand, "_name", None) is not None:
        entry.constants = [as_constant(place, operand)]


def replay_run(entry: Any, gradient: Any, queue: list[Any], totals: dict[Any, Any], release: bool) -> bool:
    """Does the work of `replay` for `entry`, and for those after it while it can. False if it did none."""
    kind = type(entry)
    is_scalar = kind is ScalarEntry
    xp, values = (SCALARS, float64) if is_scalar else (NUMPY, ndarray)
    if type(gradient) is not values or entry.state == RELEASED:
        return False
    while True:
        out, a, b = entry.saved
        op, parent = entry.op, entry.left
        if release:
            entry.state = WALKED
        if is_scalar:
            entry.grad = gradient
        else:
            if (tensor := entry.tensor()) is not None and tensor._entry is entry:
                tensor._grad = gradient
            if entry.holds_arrays and release:
                entry.release()
        if parent is not None:
            share = op.rules[0](xp, gradient, out, a) if op.arity == 1 else op.rules[0](xp, gradient, out, a, b)
            if not is_scalar and share.dtype is not gradient.dtype:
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
            if not is_scalar and share.dtype is not gradient.dtype:
                share = share.astype(gradient.dtype)
            if parent in totals:
                totals[parent] = totals[parent] + share
            else:
                totals[parent] = share
                if parent.op:
                    heappush(queue, (-parent.number, parent))
        if not queue:
            return True
        entry = (place := heappop(queue))[1]
        gradient = totals.pop(entry)
        if type(entry) is not kind or type(gradient) is not values or entry.state == RELEASED:
            heappush(queue, place)
            totals[entry] = gradient
            return True
