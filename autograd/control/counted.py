"""`scan` and `fori_loop`: loops whose number of passes is known when they start."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd import pytrees, trees
from tapegrad.autograd.control.carries import Layout, as_body, delivered, described, kinds_of, snapshot
from tapegrad.autograd.control.conditional import is_known, while_loop
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.interop.pandas_labels import in_transform
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.ops.shapes import RESHAPE
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.short_errors import ShortErrors
from tapegrad.autograd.recording.weak import strong, weak
from tapegrad.autograd.transforms.checkpoint import checkpoint, is_checkpointed
from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.compiler.ir.lengths import Length, as_whole
from tapegrad.backends.compiler.ir.symbols import TraceError

Tensors = list[Tensor]
Step = Callable[[Any, Tensors, Tensors], tuple[Tensors, Tensors]]
"""One pass: from its position, the carry and a row of each scanned array to the next carry and the new rows."""

_FEWEST_FOR_BLOCKS = 16


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each row `x` of `xs`. Returns the last carry, and all the `y` stacked.

    The carry, `xs` and `y` may be nested lists, tuples, dicts and dataclasses of arrays, or None. The carry must keep
    its shapes and dtypes. With no `xs`, give the `length`. With `reverse` the last row comes first, and each `y` still
    goes to the place of its `x`. Under `jit`, `f` is traced once. `unroll` is accepted as in JAX, and has no effect.

    >>> total, running = tg.scan(lambda total, x: (total + x, total + x), 0.0, np.array([1.0, 2.0, 3.0]))
    >>> print(total, running)
    6.0 [1. 3. 6.]
    """
    f, rows = as_body("scan", "f", f), _lists_as_arrays(xs)
    carry, given = Layout("scan", "carry", init), Layout("scan", "xs", rows, pytrees.has_axes)
    made: list[Layout] = []  # that of the first y
    arrays = given.flatten(rows)

    def step(position: Any, state: Tensors, x: Tensors) -> tuple[Tensors, Tensors]:
        kinds, pair = kinds_of(state), f(carry.fill(state), given.fill(x))
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            found = f"a {type(pair).__name__}" + (f" of {len(pair)}" if isinstance(pair, (tuple, list)) else "")
            raise TypeError(f"scan: the function must return a pair (carry, y), not {found}; y may be None")
        if not made:
            made.append(Layout("scan", "y", pair[1]))
        return carry.next_carry(kinds, pair[0]), made[0].flatten(pair[1])

    count = _length(given, arrays, length)
    with ShortErrors(), in_transform():
        if count or current_trace():
            state, stacks = run_passes(step, carry.flatten(init), arrays, count, bool(reverse))
        else:
            state, stacks = carry.flatten(init), _empty_stacks(step, carry.flatten(init), arrays)
    return delivered((carry.fill(list(map(strong, state))), made[0].fill(stacks)), (init, xs))


def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: Any = None
) -> Any:
    """Runs `carry = body_fun(i, carry)` for each `i` in `range(lower, upper)`, and returns the last carry.

    The carry is as for `scan`. Under `jit`, `i` is a tensor that computes as a Python int does, and the bounds may be
    tensors too.

    >>> print(tg.fori_loop(1, 5, lambda i, product: product * i, 1))
    24
    """
    for name, bound in (("lower", lower), ("upper", upper)):
        if (
            type(bound) is not int
            and not isinstance(bound, Length)
            and ((x := as_tensor(bound)).shape or x.dtype.kind not in "iu")
        ):
            raise TypeError(f"fori_loop: {name} must be one integer, but is {described(x.shape, x.dtype)}")
    body_fun, carry = as_body("fori_loop", "body_fun", body_fun), Layout("fori_loop", "carry", init_val)

    def advance(i: Any, state: Tensors) -> Tensors:
        return carry.next_carry(kinds_of(state), body_fun(i, carry.fill(state)))

    with ShortErrors(), in_transform():
        if is_known(lower) and is_known(upper):
            first, last = as_whole(lower), as_whole(upper)
            step: Step = lambda position, state, _: (advance(position + first, state), [])  # noqa: E731
            state, _ = run_passes(step, carry.flatten(init_val), [], max(0, last - first), False)
        else:
            start = weak(snapshot(as_tensor(lower, INT64))), carry.flatten(init_val)
            end = snapshot(as_tensor(upper))  # the body may write to the bound
            _, state = while_loop(lambda pair: pair[0] < end, lambda pair: (pair[0] + 1, advance(*pair)), start)
    return delivered(carry.fill(list(map(strong, state))), (lower, upper, init_val))


def _lists_as_arrays(xs: Any, field: pytrees.Field | None = None) -> Any:
    """Numbers have no rows, so a list of them is meant as an array."""
    if pytrees.is_static(field):
        return xs
    if type(xs) is list and xs and all(isinstance(x, (int, float)) for x in trees.leaves(xs)):
        return as_tensor(xs)
    if (items := pytrees.parts(xs)) is None:
        return xs
    return pytrees.with_parts(xs, {k: _lists_as_arrays(x, pytrees.field_of(xs, k, field)) for k, x in items.items()})


def _length(layout: Layout, arrays: Tensors, length: int | None) -> int:
    if length is not None and not hasattr(length, "__index__"):
        raise TypeError(f"scan: length must be an integer, but is a {length.__class__.__name__}; convert it with int()")
    lengths = {} if length is None else {as_whole(length): "length"}
    for path, x in zip(layout.paths, arrays):
        if not x.shape:
            raise ValueError(f"scan: {path} is a scalar, and has no rows; pass an array, or close over it")
        lengths.setdefault(next((n for n in lengths if n == x.shape[0]), x.shape[0]), path)
    if len(lengths) != 1 or min(lengths) < 0:
        found = " and ".join(f"{count} for {path}" for count, path in lengths.items()) or "none"
        raise ValueError(f"scan: expected one number of rows, but got {found}; give xs of one length, or a length")
    return min(lengths)


def run_passes(step: Step, state: Tensors, arrays: Tensors, count: int, reverse: bool) -> tuple[Tensors, Tensors]:
    in_blocks = is_checkpointed() and count >= _FEWEST_FOR_BLOCKS
    return (_in_blocks if in_blocks else _in_one_go)(step, state, arrays, count, reverse)


def _in_one_go(step: Step, state: Tensors, arrays: Tensors, count: int, reverse: bool) -> tuple[Tensors, Tensors]:
    if current_trace():
        from tapegrad.autograd.control.traced_loop import trace_scan

        return trace_scan(step, state, arrays, count, reverse)
    rows, order = [], -1 if reverse else 1
    for position in range(count)[::order]:
        state, row = step(position, state, [apply(GETITEM, x, (position,)) for x in arrays])
        rows.append(row)
    return state, [_stacked(parts, order) for parts in zip(*rows)]


def _stacked(rows: tuple[Tensor, ...], order: int) -> Tensor:
    """The last pass decides the dtype, since in the first ones a carry may still have been a Python number."""
    if len(shapes := dict.fromkeys(x.shape for x in rows)) > 1:
        raise ValueError(f"scan: each y must have the same shape, but got {' and '.join(map(str, shapes))}")
    dtypes = [dtype for _, dtype, is_weak in kinds_of(rows) if not is_weak]
    stacked = stack(list(map(strong, rows[::order])))
    if dtypes and not np.can_cast(stacked.dtype, dtypes[-1], "same_kind"):
        raise TypeError(f"scan: each y must have the same dtype, but got {stacked.dtype} and {dtypes[-1]}")
    return as_tensor(stacked, dtypes[-1] if dtypes else None)


def _in_blocks(step: Step, state: Tensors, arrays: Tensors, count: int, reverse: bool) -> tuple[Tensors, Tensors]:
    """A loop over √count blocks, each under a checkpoint. The backward pass then holds only one block's arrays."""
    size = math.isqrt(count)
    whole = count // size * size

    def block(start: Any, length: int, state: Tensors, rows: Tensors) -> tuple[Tensors, Tensors]:
        return checkpoint(_in_one_go, lambda i, *given: step(start + i, *given), state, rows, length, reverse)

    def one_block(number: Any, state: Tensors, rows: Tensors) -> tuple[Tensors, Tensors]:
        return block(number * size, size, state, rows)

    def blocks(state: Tensors) -> tuple[Tensors, Tensors]:
        parts = [apply(RESHAPE, x[:whole], (whole // size, size, *x.shape[1:])) for x in arrays]
        state, stacks = _in_one_go(one_block, state, parts, whole // size, reverse)
        return state, [apply(RESHAPE, x, (whole, *x.shape[2:])) for x in stacks]

    def rest(state: Tensors) -> tuple[Tensors, Tensors]:
        return block(whole, count - whole, state, [x[whole:] for x in arrays])

    if whole == count:
        return blocks(state)
    if reverse:
        state, lasts = rest(state)
        state, firsts = blocks(state)
    else:
        state, firsts = blocks(state)
        state, lasts = rest(state)
    return state, [concatenate(pair) for pair in zip(firsts, lasts)]


def _empty_stacks(step: Step, state: Tensors, arrays: Tensors) -> Tensors:
    """With no pass to show the shapes of the rows, the function is run on symbols, which changes no tensor."""
    from tapegrad.autograd.jit.trace import Trace

    trace = Trace()
    try:
        with trace.running():
            _, stacks = _in_one_go(step, state, arrays, 0, False)
    except TraceError as error:
        raise ValueError(
            f"scan: with no rows, it must trace the function to learn the shape of y, but {error}"
        ) from None
    finally:
        trace.forget_call()  # or `vmap` would take the tensors that the function read to outlive it
        trace.draft.close()
    return [zeros(x.shape, x.dtype, device=x.device) for x in stacks]
