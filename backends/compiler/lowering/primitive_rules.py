"""How each primitive of the typed graph becomes nodes.

A rule takes the walker, the equation, its operands as strided views, and its settings. The tracer has made sure
that these fit together, and the equation has the types of the results.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tapegrad.backends.arrays.dtypes import BOOL, Array, DType, Shape
from tapegrad.backends.arrays.namespace import (
    LOGICAL,
    NATIVE_SPECIAL,
    REDUCTIONS,
    UFUNCS,
    UnexpectedNaNError,
    Window,
    window_layout,
)
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.compiler.ir.graph import BRANCH, COMPOSITE, LOOP, Equation, Type
from tapegrad.backends.compiler.ir.indices import Index, OpenRange
from tapegrad.backends.compiler.ir.nodes import Strided, dense_strides, long_axes, uniform_value
from tapegrad.backends.compiler.lowering import expansions
from tapegrad.backends.compiler.lowering.addresses import locate
from tapegrad.backends.compiler.lowering.builder import memory_order
from tapegrad.backends.compiler.lowering.control_rules import lower_branch, lower_loop
from tapegrad.backends.compiler.lowering.powers import is_multiplied, multiplied
from tapegrad.backends.compiler.lowering.walker import Rule, Walker

Operands = Sequence[Strided]

_MOST_REJOINED = 5  # pieces


def _cast(walker: Walker, x: Strided, dtype: DType) -> Strided:
    return x if x.dtype == dtype else walker.builder.map("cast", [x], dtype)


def _expanded(kernel: Callable[..., Any], *more: Any) -> Rule:
    """The rule for a primitive that is `kernel(xp, *operands, *more, *settings)`."""
    return lambda walker, equation, operands, *settings: walker.expand(kernel, operands, *more, *settings)


# Work that is left to NumPy or CuPy


@dataclass(frozen=True)
class NumPyCall:
    """A primitive with its settings, to be called as eager code would. Equal calls share a node."""

    name: str
    settings: tuple[Any, ...]

    @property
    def takes_gpu_arrays(self) -> bool:
        return self.name != "routine" or self.settings[0].on_gpu is not None

    def __call__(self, *arrays: Array) -> Any:
        xp = namespace_of(arrays[0])
        if self.name == "linalg":
            return xp.linalg(*self.settings, *arrays)
        if self.name == "routine":
            return xp.routine(self.settings[0], arrays, *self.settings[1:])
        return getattr(xp, self.name)(*arrays, *self.settings)


def _on_host(walker: Walker, equation: Equation, operands: Operands, *settings: Any) -> list[Strided]:
    return walker.builder.host(NumPyCall(equation.primitive, settings), operands, [x.type for x in equation.results])


def _host_call(
    walker: Walker, equation: Equation, operands: Operands, function: Callable[..., Any], *results: Type
) -> list[Strided]:
    return walker.builder.host(function, operands, results)


def _check_range(walker: Walker, equation: Equation, operands: Operands, low: int, high: int, message: str) -> Strided:
    builder, (x,) = walker.builder, operands
    if builder.bounds.lies_within(x, low, high):
        return x
    outside = walker.expand(expansions.is_outside, operands, low, high)
    if x.size:
        failed = builder.reduce("max", outside, tuple(range(len(x.shape)))).pick(())
        builder.check(failed, operands, NumPyCall("check_range", equation.settings))
    # Whatever runs before the check must stay inside its buffers.
    return builder.map("where", [outside, builder.full((), 0, x.dtype), x], x.dtype)


def _fail_if(walker: Walker, equation: Equation, operands: Operands, complain: Callable[..., Any]) -> Strided:
    walker.builder.check(operands[0], operands[1:], complain)
    return operands[0]


def _raise_for_nan() -> None:
    raise UnexpectedNaNError


def _expect_no_nan(walker: Walker, equation: Equation, operands: Operands) -> Strided:
    builder, (x,) = walker.builder, operands
    if x.size:
        failed = builder.reduce("max", builder.map("not_equal", [x, x], BOOL), tuple(range(len(x.shape))))
        builder.check(failed.pick(()), [], _raise_for_nan)
    return x


# Elementwise


def _elementwise(walker: Walker, equation: Equation, operands: Operands) -> Strided:
    return walker.builder.map(equation.primitive, operands, equation.results[0].type.dtype)


def _special(walker: Walker, equation: Equation, operands: Operands, name: str, *order: int) -> Strided | Operands:
    if name in NATIVE_SPECIAL:
        return walker.builder.map(name, operands, operands[0].dtype)
    from tapegrad.backends.compiler.lowering.polygamma import HIGHEST_ORDER, polygamma  # `fractions` is slow to load

    if name == "digamma" or (name == "polygamma" and order[0] <= HIGHEST_ORDER):
        return walker.expand(polygamma, operands, *order)
    return _on_host(walker, equation, operands, name, *order)


def _power(walker: Walker, equation: Equation, operands: Operands) -> Strided | Operands:
    (shape, dtype), exponent = equation.results[0].type, uniform_value(operands[1])
    if exponent is not None and (is_multiplied(exponent) if dtype.kind == "f" else exponent >= 0):
        return walker.expand(multiplied, operands[:1], exponent.item()).broadcast(shape)
    return (_elementwise if dtype.kind == "f" else _on_host)(walker, equation, operands)


def _floor_divide(walker: Walker, equation: Equation, operands: Operands) -> Strided:
    builder, dtype = walker.builder, operands[0].dtype
    if dtype.kind == "f":
        return walker.expand(expansions.floor_divide_floats, operands)
    if not operands[1].shape and uniform_value(operands[1]) == 1:  # as in the length of a range
        return operands[0]
    excess = walker.expand(expansions.overshoot, operands)
    return builder.map("subtract", [builder.map("divide", operands, dtype), excess], dtype)


def _later(walker: Walker, equation: Equation, operands: Operands) -> Strided:
    """Makes it depend on the newest node. That also keeps later work from being shared with earlier."""
    (x,), newest = operands, walker.builder.newest
    if newest is None:
        return x
    return walker.builder.map("where", [_cast(walker, newest.view.pick(()), BOOL), x, x], x.dtype)


# Reductions and products


def _reduce(walker: Walker, equation: Equation, operands: Operands, axes: Shape, keepdims: bool) -> Strided:
    x = _cast(walker, operands[0], equation.results[0].type.dtype)
    result = walker.builder.reduce(equation.primitive, x, axes)
    return result if keepdims else result.pick([i for i in range(len(x.shape)) if i not in axes])


def _matmul(walker: Walker, equation: Equation, operands: Operands) -> Strided:
    """A vector counts as one row on the left, and as one column on the right."""
    builder, (a, b) = walker.builder, operands
    left = builder.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    right = builder.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    product = builder.matmul(left, right)
    return product.pick([*range(len(product.shape) - 2), *[-2] * (left is a), *[-1] * (right is b)])


# Rearranging, reading and writing


def _windows(walker: Walker, equation: Equation, operands: Operands, windows: Sequence[Window]) -> Strided:
    (x,) = operands
    return Strided(x.node, *window_layout(x.shape, x.strides, windows), x.offset)


def _sliced(walker: Walker, index: tuple[OpenRange, ...], x: Strided) -> Strided:
    return locate(walker, x, index, [])[0]


def _add_windows(
    walker: Walker, equation: Equation, operands: Operands, shape: Shape, windows: Sequence[Window]
) -> Strided:
    """Cuts the windows into parts that are too short to overlap, so that one write adds a part of them all."""
    builder, (values,) = walker.builder, operands
    place = Strided(values.node, *window_layout(shape, dense_strides(shape), windows), 0)
    if all((size - 1) * dilation < step for _, size, step, dilation in windows):
        is_covered = values.size == math.prod(shape) > 0  # then nothing need be cleared
        base = builder.empty(shape, values.dtype) if is_covered else builder.full(shape, 0, values.dtype)
        return builder.update("set", base, place, values, None)
    total, parts = builder.full(shape, 0, values.dtype), []
    for _, size, step, dilation in windows:
        longest = (step - 1) // dilation + 1
        parts.append([OpenRange(first, min(longest, size - first), 1) for first in range(0, size, longest)])
    for part in itertools.product(*parts):
        index = (*(OpenRange(0, n, 1) for n in values.shape[: len(shape)]), *part)
        cut = functools.partial(_sliced, walker, index)
        total = builder.update("add_to", total, cut(place), builder.part(values, cut), None)
    return total


def _concatenate(walker: Walker, equation: Equation, parts: Operands, axis: int) -> Strided:
    """Images that all have their channels last are joined in that order."""
    shape, dtype = equation.results[0].type
    if 0 in shape:
        return walker.builder.full(shape, 0, dtype)
    axes = list(range(len(shape)))
    if len(shape) < 4 or not all(all(x.strides) and len(long_axes(x.shape)) == len(shape) for x in parts):
        return _joined(walker, equation, parts, axis, shape, dtype)
    order = memory_order(parts, axes)
    lengths = tuple([shape[i] for i in order])
    return _joined(walker, equation, [x.pick(order) for x in parts], order.index(axis), lengths, dtype).placed(
        order, shape
    )


def _joined(walker: Walker, equation: Equation, parts: Operands, axis: int, shape: Shape, dtype: DType) -> Strided:
    pieces, start, (last, last_pieces) = [], 0, walker.last_joined
    for part in parts:
        # Padding joins along each axis in turn. The pieces of the first join can go straight to their final places.
        is_taken_apart = part == last and part.dtype == dtype and len(last_pieces) <= _MOST_REJOINED
        for corner, piece in last_pieces if is_taken_apart else [((0,) * len(shape), part)]:
            pieces.append(((*corner[:axis], start + corner[axis], *corner[axis + 1 :]), _cast(walker, piece, dtype)))
        start += part.shape[axis]
    result = walker.builder.empty(shape, dtype)
    for corner, piece in sorted(pieces, key=lambda each: each[1].node.op != "constant"):  # so they can leave a loop
        index = tuple([OpenRange(first, length, 1) for first, length in zip(corner, piece.shape)])
        result = _update("set", walker, equation, [result, piece], index)
    if sum(piece.size > 0 for _, piece in pieces) > 1:
        walker.last_joined = result, pieces
    return result


def _getitem(walker: Walker, equation: Equation, operands: Operands, index: Index) -> Strided:
    place, offsets = locate(walker, operands[0], index, operands[1:])
    return place if offsets is None else walker.builder.map("gather", [place, offsets], place.dtype)


def _update(op: str, walker: Walker, equation: Equation, operands: Operands, index: Index) -> Strided:
    base, value, *arrays = operands
    place, offsets = locate(walker, Strided(base.node, base.shape, dense_strides(base.shape), 0), index, arrays)
    return walker.builder.update(op, base, place, value.broadcast(place.shape), offsets)


LOWERING_RULES: dict[str, Rule] = {
    **{name: _elementwise for name in (*UFUNCS, "where") if name not in LOGICAL},
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(["argsort", "cumsum", "cumprod", "horner", "linalg", "routine"], _on_host),
    "host_call": _host_call,
    "check_range": _check_range,
    "fail_if": _fail_if,
    "expect_no_nan": _expect_no_nan,
    "asarray": lambda walker, equation, operands: operands[0],
    "arange": lambda walker, equation, operands, count: walker.builder.iota(count),
    "astype": lambda walker, equation, operands, dtype: _cast(walker, operands[0], dtype),
    "special": _special,
    "power": _power,
    "floor_divide": _floor_divide,
    "remainder": _expanded(expansions.remainder),
    "heaviside": _expanded(expansions.heaviside),
    "later": _later,
    "argmax": _expanded(expansions.first_extreme, "max"),
    "argmin": _expanded(expansions.first_extreme, "min"),
    "matmul": _matmul,
    "reshape": lambda walker, equation, operands, shape: walker.builder.reshape(operands[0], shape),
    "transpose": lambda walker, equation, operands, axes: operands[0].pick(axes),
    "broadcast_to": lambda walker, equation, operands, shape: operands[0].broadcast(shape),
    "windows": _windows,
    "add_windows": _add_windows,
    "concatenate": _concatenate,
    "getitem": _getitem,
    "setitem": functools.partial(_update, "set"),
    "add_at": functools.partial(_update, "add_to"),
    LOOP: lower_loop,
    BRANCH: lower_branch,
    COMPOSITE: lambda walker, equation, operands, *settings: walker.call(equation.regions[0], operands),
}
