"""`apply`: every operation on tensors passes through here, to be computed and put on the tape."""

from __future__ import annotations

from typing import Any

from numpy import float64, ndarray

from tapegrad.autograd.core.context import current_context, is_grad_enabled
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.saving import drop_unread
from tapegrad.autograd.core.several import several_results
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.errors import explained
from tapegrad.autograd.recording.forward_seam import intercept, unrecorded
from tapegrad.backends.arrays.dtypes import FLOAT64, NUMPY_TYPES
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def apply(op: Op, *arguments: Any, xp: Any = None) -> Any:
    """Computes `op` on its operands and settings, and records it if an operand needs a gradient.

    The plain case is NumPy tensors and Python numbers, with nothing attached to the context. Any other goes to the
    seam, `intercept`. That prepares the operands, and comes back here with the namespace `xp` to compute in.
    """
    if current_context().intercepts and xp is None:
        return intercept(apply, op, *arguments)

    # 1. Take the values out of the tensors, and note the entry that each came from.
    args = [*arguments]
    parents: list[Entry | None] = [None] * op.arity
    size = -1  # of the largest operand. Numbers, and float64 scalars that are on the tape, do not count
    for i in op.places:
        if isinstance(arguments[i], Tensor):
            args[i] = arguments[i]._data
            if op.has_rule[i]:
                parents[i] = arguments[i]._entry
            if type(args[i]) is not float64 or not parents[i]:
                if (type(args[i]) not in NUMPY_TYPES or arguments[i]._roams) and xp is None:
                    return intercept(apply, op, *arguments)
                if args[i].size > size:
                    size = args[i].size
        elif type(arguments[i]) not in op.number_types and xp is None:
            return intercept(apply, op, *arguments)
    if not any(parents) and size < 0:  # there is no tensor at all
        return intercept(apply, op, *arguments)

    # 2. Compute. `run` calls the same kernel, but may compile it first.
    try:
        out = op.forward(NUMPY, *args) if xp is None and size < op.least_fused else (xp or NUMPY).run(op, *args)
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        raise explained(op, args, error) from None
    if type(out) is float64:
        shape, dtype = (), FLOAT64
    elif op.results:
        return several_results(op, arguments, parents, args, out)
    else:
        shape, dtype = out.shape, out.dtype
        if not shape and type(out) is ndarray:
            out = out[()]  # a NumPy scalar
        if dtype.kind != "f":
            return unrecorded(op, arguments, args, out)

    # 3. Record.
    if not any(parents) or not is_grad_enabled():
        return unrecorded(op, arguments, args, out)
    entry = new_entry(shape, dtype, op, tuple(parents), tuple(args), out)
    result = wrap(out, entry)
    if size >= 0 or shape:
        drop_unread(op, arguments, parents, args, entry, result)
    return result
