"""`apply`: every operation on tensors passes through here, to be computed and put on the tape."""

from __future__ import annotations

from typing import Any

from numpy import ndarray

from tapegrad.autograd.core.context import current_context, is_grad_enabled
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.saving import save_what_rules_read
from tapegrad.autograd.core.several import several_results
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.errors import explained
from tapegrad.autograd.recording.forward_seam import intercept, unrecorded
from tapegrad.backends.arrays.dtypes import NUMPY_TYPES
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def apply(op: Op, *arguments: Any, xp: Any = None) -> Any:
    """Computes `op` on its operands and settings, and records it if an operand needs a gradient.

    The plain case is NumPy tensors and Python numbers, with nothing attached to the context. Any other goes to the
    seam, `intercept`. That prepares the operands, and comes back here with the namespace `xp` to compute in.
    """
    # 1. Take the arrays out of the tensors, and note where each came from.
    args = [*arguments]
    parents: list[Entry | None] = [None] * op.arity
    is_plain = not current_context().intercepts
    size, has_tensor, has_more_than_scalars = 0, False, False
    for i in op.places:
        x = arguments[i]
        if isinstance(x, Tensor):
            args[i] = data = x._data
            if op.rules[i]:
                parents[i] = x._entry
            has_tensor = True
            if type(data) not in NUMPY_TYPES or x._roams:
                is_plain = False
            if data.ndim or not parents[i]:
                has_more_than_scalars = True
                if data.size > size:
                    size = data.size
        elif type(x) not in op.number_types:
            is_plain = False
    if xp is None:
        if not (is_plain and has_tensor):
            return intercept(apply, op, *arguments)
        xp = NUMPY

    # 2. Compute. `xp.run` calls the same kernel, but may compile it first.
    try:
        out = op.forward(xp, *args) if xp is NUMPY and size < op.least_fused else xp.run(op, *args)
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        raise explained(op, args, error) from None
    if op.results:
        return several_results(op, arguments, parents, args, out)
    shape, dtype = out.shape, out.dtype
    if not shape and type(out) is ndarray:
        out = out[()]  # a NumPy scalar

    # 3. Record.
    if not (any(parents) and dtype.kind == "f" and is_grad_enabled()):
        return unrecorded(op, arguments, args, out)
    entry = Entry(shape, dtype, op, parents, args, out)
    result = wrap(out, entry)
    if shape or has_more_than_scalars:
        save_what_rules_read(op, arguments, parents, args, entry, result)
    return result
