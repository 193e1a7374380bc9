"""`apply`: every operation on tensors passes through here, to be computed and put on the tape."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np
from numpy import ndarray

from tapegrad.autograd.devices import settle
from tapegrad.autograd.modes import current_trace, current_witnesses, is_grad_enabled
from tapegrad.autograd.op import Op
from tapegrad.autograd.operands import as_operand, is_number, roaming
from tapegrad.autograd.tape import Constant, Entry
from tapegrad.autograd.tensor import Size, Tensor, wrap
from tapegrad.backends.batched import BATCHING, Batched, batched, levels_in
from tapegrad.backends.dtypes import SUPPORTED, Array
from tapegrad.backends.namespace import DEVICE_ARRAYS, NUMPY


def apply(op: Op, *arguments: Any) -> Tensor:
    """Computes `op` on its operands and settings, and records it if an operand needs a gradient."""
    trace, witnesses = current_trace(), current_witnesses()
    xp: Any = NUMPY if trace is None else trace.xp
    if DEVICE_ARRAYS:
        xp, arguments, result_roams = settle(op, arguments)

    args: list[Any] = [*arguments]
    parents: list[Entry | None] = []
    arrays: list[int] = []  # the positions of the operands that are not Python numbers
    borrowed = needs = size = 0
    needs_gradient = False
    for i, rule in enumerate(op.rules):
        x, parent = args[i], None
        if not isinstance(x, Tensor):
            if type(x) is Size:  # NumPy would take a subclass of int for an int64, and widen float32
                x = args[i] = int(x)
            # A number stays one, which yields to the dtype of the other operands, unless all are numbers.
            is_kept = op.takes_numbers and (arrays or i + 1 < op.arity) and is_number(x)
            x = None if is_kept else as_operand(x)
        if x is not None:
            if not isinstance(x, Tensor):
                data = xp.asarray(x if x.shape else x[()])
                borrowed |= 2 << i
            else:
                if trace is not None:
                    x = trace.adopt(x)
                data = x._data
                if rule is not None and (parent := x._entry) is not None:
                    needs, needs_gradient = needs | op.needs[i], True
            args[i] = data
            arrays.append(i)
            if data.size > size:
                size = data.size
        parents.append(parent)

    if BATCHING and levels_in(args):
        xp = batched(xp)
    if witnesses:
        args = _undisturbed(op, args, borrowed if trace is None else 0)
        operands = tuple(args)
    try:
        if size < op.least_fused or xp is not NUMPY:
            out = op.forward(xp, *args)
        else:
            out = op.run_fused(op.forward, args, args[op.arity :])
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        raise op.explain(args, error) from None
    shape, dtype = out.shape, out.dtype
    if type(out) is ndarray:
        if not shape:
            out = out[()]
        elif borrowed:
            out = _unshared(out, args, borrowed)
    result = wrap(out)
    if not needs_gradient or dtype.kind != "f" or not is_grad_enabled():
        if dtype not in SUPPORTED:
            raise op.explain(args, TypeError())
        for witness in witnesses:
            witness(op, operands, out, None)
        return roaming(result) if DEVICE_ARRAYS and result_roams else result

    # Keep the arrays that the rules will read. The user may refill a plain array, so that is copied.
    entry = result._entry = Entry(shape, dtype, op, parents, args, out if needs & 1 or not shape else None)
    entry.tensor, entry.holds_arrays = ref(result), needs & 1 == 1 and shape != ()
    for i in arrays:
        data = args[i]
        if parents[i] is None:
            _note_constant(entry, i, data, getattr(arguments[i], "_name", None))
        if not data.ndim:
            continue
        if needs & (2 << i):
            entry.holds_arrays = True
            if borrowed & (2 << i) and trace is None:
                args[i] = data.copy()
        else:
            args[i] = parents[i]
    if type(out) is Batched:
        entry.levels = out.levels
    for witness in witnesses:
        witness(op, operands, out, entry)
    return result


def _unshared(out: ndarray, args: list[Any], borrowed: int) -> ndarray:
    """A result that is no view of the user's own arrays."""
    is_shared = any(np.may_share_memory(out, x) for i, x in enumerate(args) if borrowed & (2 << i))
    return out.copy() if is_shared else out


def _note_constant(entry: Entry, place: int, data: Array, name: str | None) -> None:
    if data.ndim or name:
        entry.constants = {**getattr(entry, "constants", {}), place: Constant(name, data.shape, data.dtype, id(data))}


def _undisturbed(op: Op, args: list[Any], borrowed: int) -> list[Any]:
    """Arguments that will still be as they are after the op, for a witness to keep."""
    if op.name in ("setitem", "add_at"):
        args[-1] = False  # they may not reuse their operand's memory
    return [x.copy() if borrowed & (2 << i) else x for i, x in enumerate(args)]
