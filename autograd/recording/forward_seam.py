"""The seam of `apply`: what it does for an op that is not plain.

Plain data, pandas, complex numbers, the default dtype, devices, batches, traces, witnesses and forward mode all
attach here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.size import Size
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.batching import JOIN
from tapegrad.autograd.recording.devices import settle
from tapegrad.autograd.recording.errors import explained
from tapegrad.autograd.recording.operands import as_operand, as_tensor, is_number
from tapegrad.autograd.recording.originals import converted_from
from tapegrad.autograd.recording.single_precision import in_single_precision, may_widen
from tapegrad.autograd.recording.sparse_kinds import Sparse, is_sparse
from tapegrad.autograd.recording.weak import Weak, apply_to_weak
from tapegrad.backends.arrays.batches import Batched, batched, levels_in
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import FLOAT32, SUPPORTED, Array, is_complex
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def intercept(apply: Callable[..., Any], op: Op, *given: Any, among_batches: bool = False) -> Any:
    """Chooses the namespace, makes each operand a tensor or a number that suits it, and calls `apply` with those.

    `among_batches` says that a setting, such as an index, may be a batch even if no operand is.
    """
    for i in op.places:
        if not isinstance(given[i], Tensor) and type(given[i]) not in op.number_types and is_sparse(given[i]):
            return Sparse.in_place_of(op, *given)
    context = current_context()
    if context.in_transform and (labelled := context.in_transform(apply, op, given)) is not None:
        return labelled
    if DEFAULT.of_tensors is FLOAT32 and may_widen(op, given):
        return in_single_precision(functools.partial(intercept, apply, among_batches=among_batches), op, given)
    for i in op.places:
        if given[i] is None:
            raise TypeError(f"{op.name}: operand {i} is None, not a number or an array (an unset .grad?)")
        if type(given[i]) is Weak:
            return apply_to_weak(apply, op, given)
    if context.lanes is not None:
        return context.lanes.apply(functools.partial(intercept, apply, among_batches=among_batches), op, given)
    trace, witnesses, result_roams = context.trace, context.witnesses, False
    xp: Any = NUMPY if trace is None else trace.xp
    if DEVICE_ARRAYS:
        xp, given, result_roams = settle(op, given)

    arguments, borrowed = [*given], []
    for i in op.places:
        x = arguments[i]
        if not isinstance(x, Tensor):
            if type(x) is Size:  # NumPy would take a subclass of int for an int64, and widen float32
                x = arguments[i] = int(x)
            if is_number(x) and _may_stay_a_number(op, arguments, i):
                continue
            x = as_operand(x)
        if isinstance(x, Tensor):
            arguments[i] = x = x if trace is None else trace.adopt(x)
            among_batches = among_batches or type(x._data) is Batched
            continue
        data = xp.asarray(x if x.shape else x[()])
        if type(data) is np.ndarray and witnesses:
            data = data.copy()
        elif type(data) is np.ndarray:
            borrowed.append((i, data))
        arguments[i] = converted_from(x, wrap(data))

    if any(map(is_complex, arguments[: op.arity])):
        op = _for_complex(op, arguments)
    if witnesses and op.name in ("setitem", "add_at"):
        arguments[-1] = False  # they may not reuse memory that a witness keeps
    if witnesses or among_batches or context.levels:
        args = [x._data if isinstance(x, Tensor) else x for x in arguments]
        among_batches = op is JOIN or bool(levels_in(args))
        if not witnesses:
            del args  # a write may reuse only the memory that nothing else holds
    outcome = apply(op, *arguments, xp=batched(xp) if among_batches else xp)

    follower = context.follower if trace is None else None
    for result in outcome if op.results else (outcome,):
        entry = result._entry
        if entry is None:
            result._roams = result_roams
        elif among_batches or type(result._data) is Batched:
            entry.attachments().levels = levels_in([result._data])
        for place, data in borrowed:
            _stop_sharing(op, result, place, data)
        for witness in witnesses:
            witness(op, args, result._data, entry)
        if follower and entry is not None:
            follower.note(entry)
    if follower:
        follower.keep_up()
    return outcome


def _may_stay_a_number(op: Op, arguments: Sequence[Any], place: int) -> bool:
    """A number yields to the dtype of the other operands, so it stays one unless all are numbers."""
    is_last = place + 1 == op.arity
    return bool(op.number_types) and not (is_last and all(map(is_number, arguments[:place])))


def _for_complex(op: Op, arguments: list[Any]) -> Op:
    """The op to apply. A complex number among its operands becomes a tensor, in the precision of the others."""
    if not op.for_complex:
        raise TypeError(f"{op.name}: not defined for complex numbers; take .real, .imag or abs() first")
    for i in op.places:
        if is_number(x := arguments[i]) and is_complex(x):
            dtype = np.result_type(*[y.dtype for y in arguments[: op.arity] if isinstance(y, Tensor)], 1j)
            if DEVICE_ARRAYS or current_context().trace:
                arguments[i] = as_tensor(x, dtype).to(_device_of(arguments))._live()
            else:  # the same, in a tenth of the time
                arguments[i] = wrap(dtype.type(x))
    return op.for_complex if isinstance(op.for_complex, Op) else op


def _device_of(arguments: Sequence[Any]) -> str:
    return next(x.device for x in arguments if isinstance(x, Tensor))


def _stop_sharing(op: Op, result: Tensor, place: int, data: np.ndarray) -> None:
    """The user may refill a plain array, so neither the result nor the tape may go on sharing its memory."""
    entry = result._entry
    if type(result._data) is np.ndarray and np.may_share_memory(result._data, data):
        result._data = result._data.copy()
        if entry is not None and entry.out is not None:
            entry.out = result._data
    entry = entry.parents[0] if entry and op.results else entry
    if entry is not None and entry.args[place] is data:
        entry.args[place] = data.copy()


def without_gradient(op: Op, args: Sequence[Any], out: Array) -> Tensor:
    """The result of an op that has given integers or booleans, or else an error."""
    if out.dtype not in SUPPORTED:
        raise explained(op, args, TypeError())
    return wrap(out)
