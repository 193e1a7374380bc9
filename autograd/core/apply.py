"""`apply`: every operation on tensors passes through here, to be computed and put on the tape."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np
from numpy import ndarray

from tapegrad.autograd.core.context import current_trace, current_witnesses, is_grad_enabled
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Size, Tensor, wrap
from tapegrad.autograd.recording.devices import settle
from tapegrad.autograd.recording.operands import as_operand, is_number, roaming
from tapegrad.autograd.recording.originals import as_constant, converted_from, note_op
from tapegrad.backends.arrays.batches import BATCHING, Batched, batched, levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.dispatch import fused


def apply(op: Op, *arguments: Any, xp: Any = None) -> Tensor:
    """Computes `op` on its operands and settings, and records it if an operand needs a gradient.

    Sets of operands are bits, as in `Op.needs`. Only `_apply_to_anything` passes `xp`.
    """
    if xp is None:
        if DEVICE_ARRAYS or current_trace() or current_witnesses():
            return _apply_to_anything(op, arguments)
        xp = NUMPY

    args = [*arguments]
    parents: list[Entry | None] = [None] * op.arity
    arrays = needs = size = 0
    for i, bit, rule in op.operands:
        x = args[i]
        if isinstance(x, Tensor):
            data = args[i] = x._data
            if data.ndim:
                arrays |= bit
            if data.size > size:
                size, largest = data.size, x
            if rule and (parent := x._entry):
                parents[i] = parent
                needs |= op.needs[i]
        elif not _stays_a_number(op, arguments, i):
            return _apply_to_anything(op, arguments)

    if BATCHING and levels_in(args):
        xp = batched(xp)
    try:
        if size < op.least_fused or xp is not NUMPY:
            out = op.forward(xp, *args)
        else:
            out = fused(op.forward, args, op.row_axes)
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        raise op.explain(args, error) from None
    shape = out.shape
    dtype = out.dtype
    if shape:
        arrays |= 1
    elif type(out) is ndarray:
        out = out[()]
    if dtype.kind != "f" or not any(parents) or not is_grad_enabled():
        if dtype not in SUPPORTED:
            raise op.explain(args, TypeError())
        result = wrap(out)
        if size > 1 and dtype.kind == "f" and is_grad_enabled():
            note_op(op.name, largest, result)
        return result

    # Keep the scalars, and the arrays that the rules will read.
    unread = arrays & ~needs
    entry = Entry(shape, dtype, op, parents, args, None if unread & 1 else out, unread != arrays)
    for i, bit, _ in op.operands:
        if parents[i] is None and (arrays & bit or getattr(arguments[i], "_name", None)):
            entry.constants.append(as_constant(i, arguments[i]))
        if unread & bit:
            args[i] = parents[i]
        elif arrays & bit and arguments[i]._base is not None:
            args[i] = compact(args[i])  # or each row that a loop saves would keep its own version of the whole array
    if BATCHING and type(out) is Batched:
        entry.levels = out.levels
    result = wrap(out, entry)
    entry.tensor = ref(result)
    return result


def _stays_a_number(op: Op, arguments: Any, i: int) -> bool:
    """A number yields to the dtype of the other operands, so it stays one unless all are numbers."""
    is_last = i + 1 == op.arity
    return op.takes_numbers and is_number(arguments[i]) and not (is_last and all(map(is_number, arguments[:i])))


def _apply_to_anything(op: Op, given: tuple[Any, ...]) -> Tensor:
    """`apply` for plain data, on a GPU, inside a trace, or before witnesses."""
    trace, witnesses, result_roams = current_trace(), current_witnesses(), False
    xp: Any = NUMPY if trace is None else trace.xp
    if DEVICE_ARRAYS:
        xp, given, result_roams = settle(op, given)
    arguments, borrowed = [*given], []
    for i in range(op.arity):
        if type(arguments[i]) is Size:  # NumPy would take a subclass of int for an int64, and widen float32
            arguments[i] = int(arguments[i])
        if not isinstance(x := arguments[i], Tensor):
            if _stays_a_number(op, arguments, i):
                continue
            x = as_operand(x)
        if isinstance(x, Tensor):
            arguments[i] = x if trace is None else trace.adopt(x)
            continue
        data = xp.asarray(x if x.shape else x[()])
        if type(data) is ndarray and witnesses:
            data = data.copy()
        elif type(data) is ndarray:
            borrowed.append((i, data))
        arguments[i] = converted_from(x, wrap(data))
    if witnesses:
        if op.name in ("setitem", "add_at"):
            arguments[-1] = False  # they may not reuse memory that a witness keeps
        operands = tuple([x._data if isinstance(x, Tensor) else x for x in arguments])

    result = apply(op, *arguments, xp=xp)
    entry = result._entry
    for i, data in borrowed:  # the user may refill a plain array, so nothing may go on sharing it
        if type(result._data) is ndarray and np.may_share_memory(result._data, data):
            result._data = result._data.copy()
            if entry is not None and entry.out is not None:
                entry.out = result._data
        if entry is not None and entry.args[i] is data:
            entry.args[i] = data.copy()
    for witness in witnesses:
        witness(op, operands, result._data, entry)
    return roaming(result) if result_roams and entry is None else result
