"""`apply`: every operation on tensors passes through here, to be computed and put on the tape."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from tapegrad.autograd.devices import settle
from tapegrad.autograd.modes import current_trace, current_witnesses, is_grad_enabled
from tapegrad.autograd.op import Op
from tapegrad.autograd.operands import as_operand, roaming
from tapegrad.autograd.tape import Constant, Entry
from tapegrad.autograd.tensor import Size, Tensor, wrap
from tapegrad.backends.batched import BATCHING, Batched, batched, levels_in
from tapegrad.backends.compiler.symbolic import LateNumber
from tapegrad.backends.dtypes import SUPPORTED
from tapegrad.backends.namespace import DEVICE_ARRAYS, NUMPY


def apply(op: Op, *arguments: Any) -> Tensor:
    """Computes `op` on its operands and settings, and records it if an operand needs a gradient."""
    trace = current_trace()
    xp: Any = NUMPY if trace is None else trace.xp
    if DEVICE_ARRAYS:
        xp, arguments, result_roams = settle(op, arguments)
    args: list[Any] = list(arguments)
    parents: list[Entry | None] = [None] * op.arity
    borrowed = numbers = needs = 0
    needs_gradient = False
    for i in range(op.arity):
        x = args[i]
        if not isinstance(x, Tensor):
            if type(x) is Size:  # NumPy would take a subclass of int for an int64, and widen float32
                x = args[i] = int(x)
            if type(x) is float or type(x) is int or type(x) is bool or isinstance(x, LateNumber):
                numbers += 1
                if numbers < op.arity and op.takes_numbers:
                    continue  # it stays a number, which yields to the dtype of the other operands
            x = as_operand(x)
            if not isinstance(x, Tensor):
                args[i] = xp.asarray(x if x.shape else x[()])
                borrowed |= 2 << i
                continue
        if trace is not None:
            x = trace.adopt(x)
        args[i] = x._data
        if x._entry is not None and op.rules[i] is not None:
            parents[i], needs, needs_gradient = x._entry, needs | op.needs[i], True

    if BATCHING and levels_in(args):
        xp = batched(xp)
    if witnesses := current_witnesses():
        args = _undisturbed(op, args, borrowed if trace is None else 0)
        operands = tuple(args)
    try:
        out = op.forward(xp, *args)
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        raise op.explain(args, error) from None
    if type(out) is np.ndarray:
        if not out.shape:
            out = out[()]
        elif borrowed and any(np.may_share_memory(out, x) for i, x in enumerate(args) if borrowed & (2 << i)):
            out = out.copy()
    result = wrap(out)
    if not needs_gradient or not is_grad_enabled() or out.dtype.kind != "f":
        if out.dtype not in SUPPORTED:
            raise op.explain(args, TypeError())
        for witness in witnesses:
            witness(op, operands, out, None)
        return roaming(result) if DEVICE_ARRAYS and result_roams else result

    # Keep the arrays that the rules will read. The user may refill a plain array, so that is copied.
    holds_arrays = bool(needs & 1 and out.shape)
    constants = {}
    for i in range(op.arity):
        shape = getattr(args[i], "shape", None)
        if parents[i] is None and shape is not None and ((name := getattr(arguments[i], "_name", None)) or shape):
            constants[i] = Constant(name, shape, args[i].dtype, id(args[i]))
        if shape:
            if not needs & (2 << i):
                args[i] = parents[i]
                continue
            holds_arrays = True
            if borrowed & (2 << i) and trace is None:
                args[i] = args[i].copy()
    kept = out if needs & 1 or not out.shape else None
    result._entry = entry = Entry(out.shape, out.dtype, op, parents, args, kept, holds_arrays)
    entry.tensor = weakref.ref(result)
    if constants:
        entry.constants = constants
    if type(out) is Batched:
        entry.levels = out.levels
    for witness in witnesses:
        witness(op, operands, out, entry)
    return result


def _undisturbed(op: Op, args: list[Any], borrowed: int) -> list[Any]:
    """Arguments that will still be as they are after the op, for a witness to keep."""
    if op.name in ("setitem", "add_at"):
        args[-1] = False  # they may not reuse their operand's memory
    return [x.copy() if borrowed & (2 << i) else x for i, x in enumerate(args)]
