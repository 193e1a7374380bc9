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
from tapegrad.autograd.recording.forward_seam import intercept, without_gradient
from tapegrad.autograd.recording.keepsakes import ALLOWANCE, running_line
from tapegrad.autograd.recording.originals import computed_from
from tapegrad.backends.arrays.dtypes import FLOAT64, NUMPY_TYPES
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.dispatch import fused


def apply(op: Op, *arguments: Any, xp: Namespace | None = None) -> Any:
    """Computes `op` on its operands and settings, and records it if an operand needs a gradient.

    The plain case is real NumPy tensors and Python numbers, with nothing attached to the context. Any other goes to the
    seam, `intercept`. That prepares the operands, and comes back here with the namespace `xp` to compute in.
    """
    if current_context().intercepts and xp is None:
        return intercept(apply, op, *arguments)

    # 1. Take the values out of the tensors, and note the entry that each came from.
    args = [*arguments]
    parents: list[Entry | None] = [None] * op.arity
    size = -1  # of the largest array. It stays -1 in scalar code, which then skips the work that only arrays need
    for i in op.places:
        x = arguments[i]
        if isinstance(x, Tensor):
            args[i] = x._data
            if op.has_rule[i]:
                parents[i] = x._entry
            if type(args[i]) is not float64 or not parents[i]:  # a recorded float64 scalar needs no checks
                if xp is not None:  # the seam has made them already
                    size = 0
                elif type(args[i]) not in NUMPY_TYPES or x._roams or args[i].dtype in op.unusual_dtypes:
                    return intercept(apply, op, *arguments)  # it may need another device or another dtype
                elif args[i].size > size:
                    size = args[i].size
        elif type(x) not in op.number_types and xp is None:  # a list or an array, which must become a tensor
            return intercept(apply, op, *arguments)
    if not any(parents) and size < 0:  # there is no tensor at all
        return intercept(apply, op, *arguments)

    # 2. Compute.
    try:
        if xp is not None:
            out = xp.run(op, *args)
        elif size < op.least_fused:
            out = op.forward(NUMPY, *args)
        else:
            out = fused(op.forward, args, op.row_axes)  # the same kernel, compiled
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
        if dtype.char not in "fdFD":  # neither floats nor complex numbers
            return without_gradient(op, args, out)

    # 3. Record.
    if not is_grad_enabled():
        return wrap(out)
    if not any(parents):  # no operand needs a gradient, so the result gets no entry
        return computed_from(op, arguments, args, wrap(out))
    entry = new_entry(shape, dtype, op, tuple(parents), tuple(args), out)
    result = wrap(out, entry)
    if size >= 0 or shape:  # in scalar code there is no array to drop
        drop_unread(op, arguments, parents, args, entry, result)
    if ALLOWANCE.lines:
        entry.line = running_line()  # for pictures
    return result
